#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What is still allocated is left to the system, so no exit handlers run: a leak checker would object. */
static _Noreturn void stop(int status)
{
    fflush(stdout);
    _exit(status);
}

void die(int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    stop(status);
}

void must(wf_status status)
{
    switch (status) {
    case WF_OK: return;
    case WF_ERR_ARGUMENT:
    case WF_ERR_DTYPE:
    case WF_ERR_SHAPE:
    case WF_ERR_SYNTAX:
    case WF_ERR_LIMIT:
    case WF_ERR_FORMAT: die(EXIT_BAD_INPUT, "%s", wf_last_error());
    default: die(EXIT_FAILED, "%s", wf_last_error());
    }
}

void must_support(wf_status status) { must(status == WF_ERR_UNSUPPORTED ? WF_ERR_ARGUMENT : status); }

int finish(int status)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        die(EXIT_FAILED, "cannot write to standard output: %s", strerror(errno));
    return status;
}

static void *resize(void *memory, size_t bytes)
{
    void *resized = realloc(memory, bytes);
    if (!resized)
        die(EXIT_FAILED, "out of memory for %zu bytes", bytes);
    return resized;
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        die(EXIT_FAILED, "out of memory for %.0f bytes", (double)count * (double)size);
    return memory;
}

char *formatted(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = NULL;
    if (vasprintf(&text, format, args) < 0)
        die(EXIT_FAILED, "out of memory");
    va_end(args);
    return text;
}

/* ---- Files ---- */

/* A file is known by its inode, so that no other path or link to it passes for another file. */
typedef struct {
    const char *path;
    struct stat status;
} input_file;

static input_file *inputs;
static size_t input_count;

void protect_input(const char *path)
{
    input_file file = {.path = path};
    int failed = strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &file.status) : stat(path, &file.status);
    if (failed || !S_ISREG(file.status.st_mode))
        return;
    inputs = resize(inputs, (input_count + 1) * sizeof *inputs);
    inputs[input_count++] = file;
}

void refuse_to_overwrite(const char *path, const char *option)
{
    struct stat status;
    if (!path || stat(path, &status) != 0)
        return;
    for (size_t i = 0; i < input_count; i++)
        if (inputs[i].status.st_dev == status.st_dev && inputs[i].status.st_ino == status.st_ino)
            die(EXIT_BAD_INPUT, "writing %s would overwrite the input %s; give %s another path", path,
                strcmp(inputs[i].path, "-") == 0 ? "on standard input" : inputs[i].path, option);
}

void *read_file(const char *path, size_t limit, size_t *length)
{
    protect_input(path);
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!file)
        die(EXIT_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    char *bytes = NULL;
    *length = 0;
    for (size_t capacity = 1 << 16; !feof(file); capacity *= 2) {
        bytes = resize(bytes, capacity);
        *length += fread(bytes + *length, 1, capacity - *length, file);
        if (ferror(file))
            die(EXIT_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
        if (*length > limit)
            die(EXIT_BAD_INPUT, "%s is longer than the limit of %zu bytes", path, limit);
    }
    if (file != stdin)
        fclose(file);
    return bytes;
}

void write_file(const char *path, const void *bytes, size_t length)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        die(EXIT_BAD_INPUT, "cannot write %s: %s", path, strerror(errno));
    if (fwrite(bytes, 1, length, file) != length || fclose(file) != 0)
        die(EXIT_FAILED, "cannot write %s: %s", path, strerror(errno));
}

void make_folder(const char *path)
{
    char *prefix = formatted("%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(prefix, 0777); /* most exist already; what matters is tested below */
        *slash = '/';
    }
    int cause = errno == EEXIST ? ENOTDIR : errno;
    if (!*path || access(prefix, F_OK) != 0)
        die(EXIT_BAD_INPUT, "cannot make the folder '%s': %s", path, strerror(cause));
    free(prefix);
}

/* ---- Arguments ---- */

bool take_flag(arguments *args, const char *name, bool *flag)
{
    if (strcmp(*args->next, name) != 0)
        return false;
    args->next++;
    *flag = true;
    return true;
}

bool take_bit(arguments *args, const char *name, uint32_t *flags, uint32_t bit)
{
    bool given = false;
    if (take_flag(args, name, &given))
        *flags |= bit;
    return given;
}

bool take_value(arguments *args, const char *name, const char **value)
{
    const char *text = value_for(*args->next, name);
    if (!text) {
        if (strcmp(*args->next, name) != 0)
            return false;
        text = *++args->next;
        if (!text)
            die(EXIT_BAD_INPUT, "%s needs a value; see --help", name);
    }
    args->next++;
    *value = text;
    return true;
}

bool take_count(arguments *args, const char *name, int64_t limit, int64_t *count)
{
    const char *text = NULL;
    if (!take_value(args, name, &text))
        return false;
    if (!parse_integer(text, count) || *count < 0 || *count > limit)
        die(EXIT_BAD_INPUT, "%s takes a whole number from 0 to %" PRId64 ", not '%s'", name, limit, text);
    return true;
}

bool take_list(arguments *args, const char *name, string_list *list)
{
    const char *text = NULL;
    if (!take_value(args, name, &text))
        return false;
    list->at = resize(list->at, (list->count + 1) * sizeof *list->at);
    list->at[list->count++] = text;
    return true;
}

const char *value_for(const char *assignment, const char *name)
{
    size_t length = strlen(name);
    return strncmp(assignment, name, length) == 0 && assignment[length] == '=' ? assignment + length + 1
                                                                               : NULL;
}

bool parse_integer(const char *text, int64_t *value)
{
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return errno == 0 && end != text && *end == '\0';
}
