/* Each of the library's allocations fails in turn. The caller must hear of it, and nothing may be left over.
 */
#include "base/memory.h"
#include "tests/runtime/counted.h"
#include "tests/runtime/support.h"

#define NORM "dim n = 2\nx = input bf16[n, 64]\nw = input f32[64]\ny = rmsnorm(add(x, 1), w)\noutput y\n"

typedef struct {
    wf_device *device;
    wf_program *program, *imported;
    wf_program_info *info;
    void *file;
    char *text;
} held;

static wf_status run_norm(wf_program *program, wf_device *device)
{
    uint16_t x[128] = {0};
    float w[64] = {[63] = 4}, y[128] = {0};
    /* Helper threads start by the clock, and the simulator does without one that it cannot allocate. */
    wf_simulation alone = {.size = sizeof alone, .threads = 1};
    WF_TRY(wf_launch(program, device, ARGS(BUFFERS(x, w, y), .simulation = &alone)));
    CHECK(y[127] > 3.99F && y[127] <= 4);
    return WF_OK;
}

static wf_status compile_and_run(held *h)
{
    WF_TRY(wf_device_open("sim", &h->device));
    WF_TRY(try_compile(NORM, "gfx942", 0, &h->program));
    WF_TRY(wf_inspect(h->program, NULL, 0, &h->info));
    return run_norm(h->program, h->device);
}

static wf_status export_and_evaluate(held *h)
{
    size_t length;
    WF_TRY(wf_device_open("ref", &h->device));
    WF_TRY(try_compile(NORM, "ref", 0, &h->program));
    WF_TRY(wf_export(h->program, (const char *[]){"gfx942"}, 1, &h->file, &length));
    WF_TRY(wf_import(h->file, length, NULL, &h->imported));
    return run_norm(h->imported, h->device);
}

static wf_status reserve_workspace(held *h)
{
    WF_TRY(wf_device_open("sim", &h->device));
    WF_TRY(try_compile(LONG_SUM, "gfx942", 0, &h->program));
    return wf_prepare(h->program, h->device, ARGS());
}

static wf_status show_all(held *h)
{
    WF_TRY(try_compile(ADD_ONE, "gfx942", 0, &h->program));
    for (wf_view view = WF_VIEW_TRACE; view <= WF_VIEW_SUMMARY; view++) {
        wf_free(h->text);
        WF_TRY(wf_show(h->program, NULL, 0, view, &h->text, NULL));
    }
    wf_report *report;
    WF_TRY(wf_explain(h->program, NULL, 0, &report));
    wf_free(report);
    return wf_cache_describe(&(wf_cache_info){.size = sizeof(wf_cache_info)});
}

/* Gives whether the nth allocation was reached. */
static bool attempt(wf_status (*job)(held *h), uint32_t caches, long nth)
{
    held h = {0};
    wf_fail_allocation(nth);
    wf_status status = job(&h);
    bool reached = wf_fail_allocation(0) == 0 && nth > 0;
    CHECKF(status == (reached ? WF_ERR_MEMORY : WF_OK), "allocation %ld: status %d, %s", nth, status,
           wf_last_error());
    wf_free(h.text);
    wf_free(h.file);
    wf_free(h.info);
    wf_program_free(h.imported);
    wf_program_free(h.program);
    wf_device_close(h.device);
    MUST(wf_cache_clear(caches));
    return reached;
}

static void fail_each_allocation(const char *name, wf_status (*job)(held *h), uint32_t caches)
{
    attempt(job, caches, 0); /* for what is set up once in a process */
    long nth = 0;
    for (bool reached = true; reached;) {
        long before = live_blocks;
        reached = attempt(job, caches, ++nth);
        CHECKF(live_blocks == before, "%s: allocation %ld leaks %ld blocks", name, nth, live_blocks - before);
    }
    CHECK(nth > 10);
    printf("%s: %ld allocations\n", name, nth - 1);
}

static void the_memory_cache_is_bounded(void)
{
    long settled = 0;
    for (int i = 0; i < 10000; i++) {
        char text[128];
        (void)snprintf(text, sizeof text, "x = input f32[2]\ny = add(x, %d)\noutput y\n", 10000 + i);
        wf_program_free(compile(text, "ref", 0));
        if (i == 1000)
            settled = live_blocks;
    }
    CHECK_EQ(live_blocks, settled);
}

int main(void)
{
    use_empty_cache();
    MUST(wf_cache_configure(NULL, 1 << 16)); /* so small that every write sweeps the folder */
    setenv("WAVEFUSE_DUMP_DIR", scratch_folder, 1);
    fail_each_allocation("a compile", compile_and_run, WF_CACHE_MEMORY | WF_CACHE_DISK);
    unsetenv("WAVEFUSE_DUMP_DIR");
    fail_each_allocation("a disk hit", compile_and_run, WF_CACHE_MEMORY);
    fail_each_allocation("a workspace", reserve_workspace, WF_CACHE_MEMORY);
    fail_each_allocation("an export", export_and_evaluate, WF_CACHE_MEMORY);
    fail_each_allocation("the views", show_all, WF_CACHE_MEMORY);
    the_memory_cache_is_bounded();
    return check_status();
}
