/* bench_host [COMPILES]: what the library costs the host. Prints one JSON object.
 *
 * Times are the thread's CPU time, as the median of 15 batches. A launch goes to a driver that does nothing,
 * which leaves our share of it. Memory is measured over COMPILES (10,000) different traces, compiled and
 * released.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/handle.h"
#include "runtime/device.h"

enum { BATCHES = 15, WIDTH = 4096 };

static wf_device *device;
static wf_program *program;

static void must(wf_status status)
{
    if (status == WF_OK)
        return;
    fprintf(stderr, "bench_host: %s\n", wf_last_error());
    exit(1);
}

static wf_program *compile_and_free(wf_trace *t)
{
    wf_program *made;
    must(wf_compile(t, NULL, &made));
    wf_trace_free(t);
    return made;
}

/* Ten nodes: four inputs, a scalar and five operations. */
static wf_program *record_and_compile(void)
{
    wf_trace *t = wf_trace_new();
    wf_size shape[] = {wf_dim(t, "n", 8192), WIDTH};
    wf_value x = wf_input(t, "x", WF_BF16, 2, shape, NULL);
    wf_value r = wf_input(t, "r", WF_BF16, 2, shape, NULL);
    wf_value w = wf_input(t, "w", WF_BF16, 1, shape + 1, NULL);
    wf_value gate = wf_input(t, "gate", WF_BF16, 2, shape, NULL);
    wf_value scaled = wf_binary(t, WF_OP_MUL, x, wf_scalar(t, "k", WF_F32, (wf_number){.f = 1}));
    wf_value sum = wf_binary(t, WF_OP_ADD, scaled, r);
    wf_value normed = wf_rmsnorm(t, sum, w, 1e-6);
    wf_store(t, r, sum);
    wf_output(t, "y", wf_binary(t, WF_OP_MUL, normed, wf_unary(t, WF_OP_SILU, gate)), NULL);
    return compile_and_free(t);
}

static void memory_hit(void) { wf_program_free(record_and_compile()); }

static void disk_hit(void)
{
    must(wf_cache_clear(WF_CACHE_MEMORY));
    memory_hit();
}

static void launch(void)
{
    static uint16_t memory[5][WIDTH];
    void *buffers[] = {memory[0], memory[1], memory[2], memory[3], memory[4]};
    wf_launch_args args = {
        .size = sizeof args, .buffers = buffers, .buffer_count = 5, .dims = &(int64_t){1}, .dim_count = 1};
    must(wf_launch(program, device, &args));
}

static wf_status do_nothing(wf_driver *driver, const wf_dispatch *dispatch)
{
    (void)driver, (void)dispatch;
    return WF_OK;
}

static double cpu_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int ascending(const void *x, const void *y)
{
    return (*(const double *)x > *(const double *)y) - (*(const double *)x < *(const double *)y);
}

static double microseconds(void (*job)(void), int repeats)
{
    double times[BATCHES];
    job();
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = cpu_microseconds();
        for (int i = 0; i < repeats; i++)
            job();
        times[batch] = (cpu_microseconds() - start) / repeats;
    }
    qsort(times, BATCHES, sizeof *times, ascending);
    return times[BATCHES / 2];
}

static long resident_kb(void)
{
    char line[128] = "", *resident;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file) || fclose(file) != 0)
        exit(1);
    (void)strtol(line, &resident, 10);
    return strtol(resident, NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

static void compile_range(long from, long to)
{
    for (long i = from; i < to; i++) {
        wf_trace *t = wf_trace_new();
        wf_value x = wf_input(t, "x", WF_F32, 1, &(wf_size){WIDTH}, NULL);
        wf_output(t, "y", wf_binary(t, WF_OP_ADD, x, wf_float(t, (double)i + 0.5)), NULL);
        wf_program_free(compile_and_free(t));
    }
}

int main(int count, char **arguments)
{
    long compiles = count > 1 ? strtol(arguments[1], NULL, 10) : 10000;
    char folder[] = "/tmp/wavefuse-bench-XXXXXX";
    if (!mkdtemp(folder))
        return 1;
    must(wf_cache_configure(folder, 1 << 20));
    printf("{\"disk_hit_us\": %.1f, ", microseconds(disk_hit, 100));
    printf("\"memory_hit_us\": %.2f, ", microseconds(memory_hit, 5000));

    must(wf_device_open("sim", &device));
    wf_driver *driver = ((wf_device_state *)wf_handle_get(WF_HANDLE_DEVICE, device))->driver;
    wf_driver_calls idle = *driver->calls;
    idle.launch = do_nothing;
    driver->calls = &idle;
    program = record_and_compile();
    printf("\"launch_us\": %.3f, ", microseconds(launch, 50000));
    wf_program_free(program);
    wf_device_close(device);

    /* The first tenth fills the caches. */
    compile_range(0, compiles / 10);
    long settled = resident_kb();
    compile_range(compiles / 10, compiles);
    printf("\"compiles\": %ld, \"resident_kb_after_a_tenth\": %ld, \"resident_kb_at_end\": %ld}\n", compiles,
           settled, resident_kb());
    must(wf_cache_clear(WF_CACHE_DISK));
    return rmdir(folder) != 0;
}
