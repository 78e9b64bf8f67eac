/* alone.h: for tests of how the compiler lives in a process. A library is opened once in a process, so each
 * case runs in one of its own, whose output must stay empty. */
#ifndef WF_TESTS_EMIT_ALONE_H
#define WF_TESTS_EMIT_ALONE_H

#include <sys/wait.h>

#include "tests/emit/harness.h"

#define ONE_KERNEL "x = input f32[64]\ny = add(x, 1)\noutput y\n"
#define TWO_KERNELS ONE_KERNEL "a = input f32[262144]\nb = sum(a)\noutput b\n"

/* Never from a cache. The program is released unless `kept` takes it. */
static inline wf_status compile(const char *text, const char *target, uint32_t flags, wf_program **kept)
{
    wf_trace *trace = NULL;
    wf_program *program = NULL;
    wf_compile_options options = {.size = sizeof options, .target = target, .flags = flags | WF_NO_CACHE};
    CHECK_EQ(wf_trace_parse(text, strlen(text), "test", &trace), WF_OK);
    wf_status status = wf_compile(trace, &options, &program);
    if (kept)
        *kept = program;
    else if (program)
        wf_program_free(program);
    wf_trace_free(trace);
    return status;
}

static inline void refused(const char *text, const char *target, uint32_t flags, wf_status status,
                           const char *words)
{
    CHECK_EQ(compile(text, target, flags, NULL), status);
    CHECK_CONTAINS(wf_last_error(), words);
}

static inline void adds_one(uint32_t flags)
{
    array x = array_of(WF_F32, (number[]){1, 2}, 2);
    for (const char *const *device = devices(); *device; device++)
        EXPECT((setting){*device, flags | WF_NO_CACHE, 0}, "add(a, 1)", &x, 1, (number[]){2, 3});
    free(x.bytes);
}

/* Only a hang comes near this. */
enum { SECONDS_TO_HANG = 300 };

static inline void run_alone(const char *name, void (*test)(void))
{
    FILE *output = tmpfile();
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(output), STDOUT_FILENO);
        dup2(fileno(output), STDERR_FILENO);
        check_failures = 0;
        alarm(SECONDS_TO_HANG);
        test();
        exit(check_status());
    }
    int status = 0;
    char text[4096] = "";
    waitpid(child, &status, 0);
    fseek(output, 0, SEEK_SET);
    size_t length = fread(text, 1, sizeof text - 1, output);
    CHECKF(status == 0 && length == 0, "%s ended with status %#x and said:\n%s", name, (unsigned)status,
           text);
    fclose(output);
}
#define RUN(test) run_alone(#test, test)

#endif
