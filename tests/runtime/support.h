/* support.h: what the runtime's tests share. */
#ifndef WF_TESTS_RUNTIME_SUPPORT_H
#define WF_TESTS_RUNTIME_SUPPORT_H

#include <ftw.h>
#include <limits.h>

#include "base/error.h"
#include "tests/check.h"
#include "wavefuse.h"

#define ADD_ONE "x = input f32[2]\ny = add(x, 1)\noutput y\n"
#define SCALE_ROWS "dim n = 8192\nx = input f32[n, 8]\nk = scalar f32 = 2\ny = mul(x, k)\noutput y\n"
/* One long row is split over workgroups, which takes a second launch and so a workspace. */
#define LONG_SUM "dim n = 1\nx = input f32[n, 131072]\ny = sum(x)\noutput y\n"
enum { LONG_ROW = 131072 };

static inline bool check_ok(const char *file, int line, const char *call, wf_status status)
{
    return check_at(file, line, status == WF_OK, "%s gave %d: %s", call, status, wf_last_error());
}

static inline void check_refused(const char *file, int line, wf_status status, wf_status wanted,
                                 const char *words)
{
    if (check_at(file, line, status == wanted, "status %d, not %d: %s", status, wanted,
                 status ? wf_last_error() : ""))
        check_contains(file, line, wf_last_error(), words);
}

#define OK(call) check_ok(__FILE__, __LINE__, #call, call)
#define REFUSED(call, status, words) check_refused(__FILE__, __LINE__, call, status, words)
/* For steps that the rest of a test cannot do without. */
#define MUST(call) (OK(call) ? (void)0 : exit(1))

static inline wf_status try_compile(const char *text, const char *target, uint32_t flags,
                                    wf_program **program)
{
    wf_trace *t;
    *program = NULL;
    WF_TRY(wf_trace_parse(text, strlen(text), "test", &t));
    wf_compile_options options = {.size = sizeof options, .target = target, .flags = flags};
    wf_status status = wf_compile(t, &options, program);
    wf_trace_free(t);
    return status;
}

static inline wf_program *compile(const char *text, const char *target, uint32_t flags)
{
    wf_program *program;
    MUST(try_compile(text, target, flags, &program));
    return program;
}

static inline wf_device *open_device(const char *name)
{
    wf_device *device;
    MUST(wf_device_open(name, &device));
    return device;
}

#define BUFFERS(...) .buffers = (void *[]){__VA_ARGS__}, .buffer_count = WF_COUNT(((void *[]){__VA_ARGS__}))
#define DIMS(...) .dims = (int64_t[]){__VA_ARGS__}, .dim_count = WF_COUNT(((int64_t[]){__VA_ARGS__}))
#define ARGS(...) (&(wf_launch_args){.size = sizeof(wf_launch_args), __VA_ARGS__})

/* At the default dims if `n` is negative. The answer lasts until this thread's next call. */
static inline const wf_program_info *inspect(wf_program *program, int64_t n)
{
    static wf_program_info *latest;
    wf_free(latest);
    MUST(wf_inspect(program, n < 0 ? NULL : &n, n < 0 ? 0 : 1, &latest));
    return latest;
}

static inline wf_cache_info cache_info(void)
{
    wf_cache_info info = {.size = sizeof info};
    MUST(wf_cache_describe(&info));
    return info;
}

/* Runs ADD_ONE on host memory. */
static inline bool adds_one(wf_program *program, wf_device *device)
{
    float x[] = {1, 2}, y[] = {0, 0};
    return OK(wf_launch(program, device, ARGS(BUFFERS(x, y)))) && CHECK(y[0] == 2 && y[1] == 3);
}

static inline float *filled(size_t count, float value)
{
    float *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    return values;
}

static inline int remove_one(const char *path, const struct stat *about, int kind, struct FTW *where)
{
    (void)about, (void)kind, (void)where;
    return remove(path);
}

static char scratch_folder[] = "/tmp/wavefuse-test-XXXXXX";

static inline void remove_scratch(void) { nftw(scratch_folder, remove_one, 16, FTW_DEPTH | FTW_PHYS); }

/* Gives the process an empty disk cache, in `scratch_folder`, until it exits. */
static inline void use_empty_cache(void)
{
    if (!mkdtemp(scratch_folder) || atexit(remove_scratch) != 0)
        exit(1);
    setenv("WAVEFUSE_CACHE_DIR", scratch_folder, 1);
    unsetenv("WAVEFUSE_CACHE_MB");
}

#endif
