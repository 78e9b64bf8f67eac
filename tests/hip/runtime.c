/* Programs on HIP: the cost of a launch, several devices, errors, tuning, and graphs. */
#include <pthread.h>

#include "tests/runtime/counted.h"
#include "tests/runtime/gpu.h"

static wf_device *gpu;
static hipStream_t stream;

static void a_warm_launch_neither_locks_nor_allocates(void)
{
    wf_program *p = compile(LONG_SUM, "gfx942", 0);
    float *x = on_device(gpu, LONG_ROW, 1), *y = on_device(gpu, 1, 0);
    OK(wf_prepare(p, gpu, ARGS(.stream = stream)));
    long before[] = {allocations, locks, hipsimLiveObjects()};
    OK(wf_launch(p, gpu, ARGS(BUFFERS(x, y), .stream = stream)));
    CHECK_EQ(allocations, before[0]);
    CHECK_EQ(locks, before[1]);
    CHECK_EQ(hipsimLiveObjects(), before[2]);
    OK(wf_device_wait(gpu, stream));
    CHECK(value_at(gpu, y) == LONG_ROW);
    OK(wf_device_release(gpu, x));
    OK(wf_device_release(gpu, y));
    wf_program_free(p);
}

/* Unfused, this is two launches with a workspace between them. */
#define TWO_STEPS "x = input f32[1]\ny = add(mul(x, 2), 1)\noutput y\n"

typedef struct {
    wf_program *program;
    wf_device *device;
    hipStream_t stream;
    float *x;
} job;

static void *run_two_steps(void *argument)
{
    job *j = argument;
    fill(gpu, j->x, 2, 3);
    OK(wf_launch(j->program, j->device, ARGS(BUFFERS(j->x, j->x + 1), .stream = j->stream)));
    OK(wf_device_wait(j->device, j->stream));
    CHECK(value_at(gpu, j->x + 1) == 7);
    return NULL;
}

static void run_on_a_new_thread(job *j)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_two_steps, j) == 0 && pthread_join(thread, NULL) == 0);
}

static void threads_share_a_workspace_if_they_share_the_stream(hipStream_t handle, long more)
{
    job j = {compile(TWO_STEPS, "gfx942", WF_UNFUSED), open_device("hip"), handle, on_device(gpu, 2, 0)};
    run_two_steps(&j);
    long before = hipsimLiveObjects();
    run_on_a_new_thread(&j);
    CHECK_EQ(hipsimLiveObjects(), before + more);
    OK(wf_device_release(gpu, j.x));
    wf_device_close(j.device);
    wf_program_free(j.program);
}

/* Streams come and go, while one stays in use and another is captured. */
static void workspaces_are_bounded(void)
{
    job steady = {compile(TWO_STEPS, "gfx942", WF_UNFUSED), open_device("hip"), stream, on_device(gpu, 2, 0)};
    job passing = steady;
    hipStream_t capturing;
    hipGraph_t graph;
    hipGraphExec_t executable;
    HIP(hipStreamCreateWithFlags(&capturing, hipStreamNonBlocking));
    HIP(hipStreamBeginCapture(capturing, hipStreamCaptureModeGlobal));
    OK(wf_launch(steady.program, steady.device, ARGS(BUFFERS(steady.x, steady.x + 1), .stream = capturing)));
    long before = hipsimLiveObjects();
    run_two_steps(&steady);
    for (int i = 0; i < 200; i++) {
        HIP(hipStreamCreate(&passing.stream));
        run_on_a_new_thread(&passing);
        HIP(hipStreamDestroy(passing.stream));
        long allocated = hipsimLiveObjects();
        hipsimFailCall(LONG_MAX, hipErrorUnknown);
        OK(wf_prepare(steady.program, steady.device, ARGS(.stream = stream)));
        CHECK_EQ(LONG_MAX - hipsimFailCall(0, 0), 1); /* of the calls that can fail, only the capture query */
        CHECK_EQ(hipsimLiveObjects(), allocated);
    }
    CHECK_EQ(hipsimLiveObjects(), before + 64);
    if (!HIP(hipStreamEndCapture(capturing, &graph)) ||
        !HIP(hipGraphInstantiate(&executable, graph, NULL, NULL, 0)))
        exit(1);
    wf_device_close(steady.device);
    wf_program_free(steady.program);
    fill(gpu, steady.x, 2, 5);
    HIP(hipGraphLaunch(executable, stream));
    CHECK(value_at(gpu, steady.x + 1) == 11);
    HIP(hipGraphExecDestroy(executable));
    HIP(hipGraphDestroy(graph));
    HIP(hipStreamDestroy(capturing));
    OK(wf_device_release(gpu, steady.x));
}

/* The cache makes room while a capture is open. It unloads the plain program, and spares the captured one. */
static void eviction_spares_a_capture(void)
{
    float *x = on_device(gpu, 2, 1);
    MUST(wf_cache_clear(WF_CACHE_MEMORY));
    wf_program *plain = compile(ADD_ONE, "gfx942", 0), *captured = compile(TWO_STEPS, "gfx942", 0);
    OK(wf_launch(plain, gpu, ARGS(BUFFERS(x, x), .stream = stream)));
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    OK(wf_launch(captured, gpu, ARGS(BUFFERS(x, x + 1), .stream = stream)));
    wf_program_free(plain);
    wf_program_free(captured);
    long before = hipsimLiveObjects();
    for (int i = 0; i < 256; i++) {
        char text[64];
        (void)snprintf(text, sizeof text, "output y = iota([%d], axis=0)", i);
        wf_program_free(compile(text, "ref", 0));
    }
    CHECK_EQ(hipsimLiveObjects(), before - 1);
    hipGraph_t graph;
    hipGraphExec_t executable;
    if (!HIP(hipStreamEndCapture(stream, &graph)) ||
        !HIP(hipGraphInstantiate(&executable, graph, NULL, NULL, 0)))
        exit(1);
    HIP(hipGraphLaunch(executable, stream));
    CHECK(value_at(gpu, x + 1) == 5);
    HIP(hipGraphExecDestroy(executable));
    HIP(hipGraphDestroy(graph));
    OK(wf_device_release(gpu, x));
}

static void one_program_serves_both_xnack_settings(void)
{
    long before = hipsimLiveObjects();
    wf_program *p = compile(ADD_ONE, "gfx90a", 0);
    for (int round = 0; round < 4; round++) {
        wf_device *device = open_device(round % 2 ? "hip:2" : "hip:1");
        float *x = on_device(device, 2, (float)round);
        OK(wf_launch(p, device, ARGS(BUFFERS(x, x))));
        CHECK(value_at(device, x + 1) == (float)round + 1);
        OK(wf_device_release(device, x));
        wf_device_close(device);
        int current;
        CHECK(hipGetDevice(&current) == hipSuccess && current == 0);
    }
    CHECK_EQ(hipsimLiveObjects(), before);
    wf_program_free(p);
}

static void each_hip_error_reaches_the_caller(void)
{
    wf_program *p = compile(LONG_SUM, "gfx942", 0);
    float *x = on_device(gpu, LONG_ROW, 1), *y = on_device(gpu, 1, 0);
    long nth = 0;
    for (bool reached = true; reached;) {
        long objects = hipsimLiveObjects();
        wf_device *device = open_device("hip");
        hipsimFailCall(++nth, hipErrorUnknown);
        wf_status status = wf_launch(p, device, ARGS(BUFFERS(x, y), .stream = stream));
        reached = hipsimFailCall(0, 0) == 0;
        CHECKF(status == (reached ? WF_ERR_DEVICE : WF_OK), "call %ld: status %d", nth, status);
        fill(gpu, y, 1, 0);
        OK(wf_launch(p, device, ARGS(BUFFERS(x, y), .stream = stream)));
        CHECK(value_at(gpu, y) == LONG_ROW);
        wf_device_close(device);
        CHECKF(hipsimLiveObjects() == objects, "call %ld leaks", nth);
        HIP(hipThreadExchangeStreamCaptureMode(&(hipStreamCaptureMode){hipStreamCaptureModeGlobal}));
    }
    CHECK(nth > 8);
    OK(wf_device_release(gpu, x));
    OK(wf_device_release(gpu, y));
    wf_program_free(p);
}

static void count_tunings(wf_log_level level, const char *message, void *count)
{
    *(int *)count += level == WF_LOG_INFO && strstr(message, "tuning") != NULL;
}

static void tuning_happens_once_and_spares_the_data(void)
{
    const char *in_place = "x = input f32[8, 512]\nstore x = add(x, mean(x))\n";
    float *x = on_device(gpu, 8 * 512, 1);
    int tunings = 0;
    wf_set_log(count_tunings, &tunings);
    MUST(wf_cache_clear(WF_CACHE_MEMORY));
    long objects = hipsimLiveObjects();
    for (int process = 0; process < 2; process++) {
        wf_program *p = compile(in_place, "gfx942", WF_AUTOTUNE);
        for (int i = 0; i < 2; i++)
            OK(wf_launch(p, gpu, ARGS(BUFFERS(x), .stream = stream)));
        wf_program_free(p);
        MUST(wf_cache_clear(WF_CACHE_MEMORY));
    }
    wf_set_log(NULL, NULL);
    CHECK_EQ(tunings, 1);
    CHECK_EQ(hipsimLiveObjects(), objects);
    CHECK(value_at(gpu, x + 4095) == 16);
    OK(wf_device_release(gpu, x));
    wf_program *p;
    REFUSED(try_compile(in_place, "gfx942", WF_AUTOTUNE | WF_BATCH_INVARIANT, &p), WF_ERR_ARGUMENT,
            "only one");
}

/* hipsim reports two stores to one row as a race. `index` is a formula of the input i, which holds 6, 4, 2,
 * 0. */
static void tuning_never_races(const char *type, const char *index)
{
    char text[256];
    (void)snprintf(text, sizeof text,
                   "c = input f32[8, 256]\ni = input %s\nv = input f32[4, 256]\nk = %s\nstore c[k] = v\n",
                   type, index);
    float *c = on_device(gpu, 8 * 256, 0), *v = on_device(gpu, 4 * 256, 5), *i = on_device(gpu, 8, 0);
    int32_t narrow[] = {6, 4, 2, 0};
    int64_t wide[] = {6, 4, 2, 0};
    MUST(strstr(type, "i64") ? wf_device_write(gpu, i, wide, sizeof wide)
                             : wf_device_write(gpu, i, narrow, sizeof narrow));
    int tunings = 0;
    wf_set_log(count_tunings, &tunings);
    wf_program *p = compile(text, "gfx942", WF_AUTOTUNE | WF_NO_CACHE);
    OK(wf_launch(p, gpu, ARGS(BUFFERS(c, i, v), .stream = stream)));
    OK(wf_device_wait(gpu, stream));
    wf_set_log(NULL, NULL);
    CHECKF(tunings == 1 && value_at(gpu, c + 2 * 256) == 5, "%s", text);
    wf_program_free(p);
    OK(wf_device_release(gpu, c));
    OK(wf_device_release(gpu, v));
    OK(wf_device_release(gpu, i));
}

/* Everything happens inside the capture: compiling, loading, growing the workspace, and releasing every
 * handle. */
static void a_graph_outlives_our_handles(uint32_t flags)
{
    float *x = on_device(gpu, 3 * LONG_ROW, 1), *y = on_device(gpu, 4, 0);
    wf_device *device = open_device("hip");
    wf_program *bystander = compile(ADD_ONE, "gfx942", WF_NO_CACHE);
    OK(wf_launch(bystander, device, ARGS(BUFFERS(y, y))));

    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    wf_program *p = compile(LONG_SUM, "gfx942", flags);
    OK(wf_launch(p, device, ARGS(BUFFERS(x, y), DIMS(1), .stream = stream)));
    OK(wf_launch(p, device, ARGS(BUFFERS(x, y + 1), DIMS(3), .stream = stream)));
    wf_program_free(p);
    wf_program_free(bystander);
    MUST(wf_cache_clear(WF_CACHE_MEMORY));
    wf_device_close(device);
    hipGraph_t graph;
    hipGraphExec_t executable;
    if (!HIP(hipStreamEndCapture(stream, &graph)) ||
        !HIP(hipGraphInstantiate(&executable, graph, NULL, NULL, 0)))
        exit(1);

    CHECK(value_at(gpu, y + 3) == 0);
    for (int value = 5; value <= 6; value++) {
        fill(gpu, x, 3 * LONG_ROW, (float)value);
        HIP(hipGraphLaunch(executable, stream));
        HIP(hipStreamSynchronize(stream));
        CHECK(value_at(gpu, y) == (float)value * LONG_ROW && value_at(gpu, y + 3) == (float)value * LONG_ROW);
    }
    HIP(hipGraphExecDestroy(executable));
    HIP(hipGraphDestroy(graph));
    OK(wf_device_release(gpu, x));
    OK(wf_device_release(gpu, y));
}

int main(void)
{
    use_empty_cache();
    use_chips("gfx942,gfx90a:sramecc+:xnack-,gfx90a:sramecc+:xnack+");
    gpu = open_device("auto");
    wf_device_info info = {.size = sizeof info};
    CHECK(wf_device_describe(gpu, &info) == WF_OK && strcmp(info.name, "hip:0") == 0 && !info.fallback);
    HIP(hipStreamCreate(&stream));
    a_warm_launch_neither_locks_nor_allocates();
    one_program_serves_both_xnack_settings();
    each_hip_error_reaches_the_caller();
    tuning_happens_once_and_spares_the_data();
    tuning_never_races("i32[4]", "reshape(i, [4])");
    tuning_never_races("i64[2, 2]", "sub(cast(reshape(i, [4]), i32), 2)");
    tuning_never_races("i32[4]", "iota([4], axis=0)");
    tuning_never_races("i32[4]", "floordiv(i, 2)");
    threads_share_a_workspace_if_they_share_the_stream(stream, 0);
    threads_share_a_workspace_if_they_share_the_stream(hipStreamPerThread, 1);
    workspaces_are_bounded();
    eviction_spares_a_capture();
    a_graph_outlives_our_handles(WF_NO_CACHE);
    a_graph_outlives_our_handles(WF_AUTOTUNE);
    HIP(hipStreamDestroy(stream));
    wf_device_close(gpu);
    return check_status();
}
