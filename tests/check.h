/* check.h: assertions for the C tests. A failed check prints where and why, and the test goes on. */
#ifndef WF_TESTS_CHECK_H
#define WF_TESTS_CHECK_H

#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_int check_failures;

__attribute__((format(printf, 4, 5))) static inline bool check_at(const char *file, int line, bool ok,
                                                                  const char *format, ...)
{
    if (ok)
        return true;
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s:%d: failed: ", file, line);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    check_failures++;
    return false;
}

static inline bool check_equal(const char *file, int line, const char *what, long long got, long long want)
{
    return check_at(file, line, got == want, "%s is %lld, not %lld", what, got, want);
}

static inline bool check_contains(const char *file, int line, const char *text, const char *part)
{
    return check_at(file, line, text && strstr(text, part), "\"%s\" lacks \"%s\"", text ? text : "", part);
}

#define CHECK(ok) check_at(__FILE__, __LINE__, (ok), "%s", #ok)
#define CHECKF(ok, ...) check_at(__FILE__, __LINE__, (ok), __VA_ARGS__)
#define CHECK_EQ(got, want) check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(want))
#define CHECK_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)

/* The value for main to return. */
static inline int check_status(void) { return check_failures != 0; }

#endif
