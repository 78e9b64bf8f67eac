/* Whose workspace is whose, across graphs and a device reset. hipsim counts memory to the byte. */
#include "tests/runtime/gpu.h"

/* Unfused, this is two launches with n floats of workspace between them. */
#define TWO_STEPS "dim n = 64\nx = input f32[n]\ny = add(mul(x, 2), 1)\noutput y\n"
enum { N = 64, MOST = 256, BLOCK = N * sizeof(float) };

static wf_device *gpu;
static wf_program *program;
static hipStream_t stream;
static float *x, *y;

static long bytes_in_use(void)
{
    size_t left, total;
    HIP(hipMemGetInfo(&left, &total));
    return (long)(total - left);
}

static void launch(hipStream_t on, int64_t n)
{
    OK(wf_launch(program, gpu, ARGS(BUFFERS(x, y), DIMS(n), .stream = on)));
}

static void begin_capture(void) { HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal)); }

/* As PyTorch does, it keeps only the executable graph. */
static hipGraphExec_t end_capture(void)
{
    hipGraph_t graph;
    hipGraphExec_t executable;
    if (!HIP(hipStreamEndCapture(stream, &graph)) ||
        !HIP(hipGraphInstantiate(&executable, graph, NULL, NULL, 0)))
        exit(1);
    HIP(hipGraphDestroy(graph));
    return executable;
}

static hipGraphExec_t capture(int64_t n)
{
    begin_capture();
    launch(stream, n);
    launch(stream, n);
    return end_capture();
}

static void replay_and_destroy(hipGraphExec_t executable)
{
    fill(gpu, y, N, 0);
    HIP(hipGraphLaunch(executable, stream));
    HIP(hipStreamSynchronize(stream));
    CHECK(value_at(gpu, y + N - 1) == 7);
    HIP(hipGraphExecDestroy(executable));
}

static void each_graph_has_its_own(void)
{
    long before = bytes_in_use();
    launch(stream, N);
    hipGraphExec_t first = capture(N), second = capture(N);
    CHECK_EQ(bytes_in_use() - before, 3 * BLOCK);
    replay_and_destroy(first);
    hipGraphExec_t third = capture(N);
    CHECK_EQ(bytes_in_use() - before, 3 * BLOCK);
    replay_and_destroy(second);
    replay_and_destroy(third);
}

static void each_branch_has_its_own(void)
{
    hipStream_t side;
    hipEvent_t event;
    HIP(hipStreamCreate(&side));
    HIP(hipEventCreate(&event));
    long before = bytes_in_use();
    begin_capture();
    HIP(hipEventRecord(event, stream));
    HIP(hipStreamWaitEvent(side, event, 0));
    launch(stream, N);
    launch(side, N);
    HIP(hipEventRecord(event, side));
    HIP(hipStreamWaitEvent(stream, event, 0));
    replay_and_destroy(end_capture());
    CHECK_EQ(bytes_in_use() - before, 2 * BLOCK);
    HIP(hipEventDestroy(event));
    HIP(hipStreamDestroy(side));
}

/* One graph lives on, while others come and go with their streams and device handles, each a little larger.
 */
static void captured_workspace_is_bounded(void)
{
    hipGraphExec_t lasting = capture(N);
    long before = bytes_in_use();
    for (int n = N; n <= MOST; n += 4) {
        replay_and_destroy(capture(n));
        HIP(hipStreamDestroy(stream));
        HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
        wf_device_close(gpu);
        gpu = open_device("hip");
    }
    CHECK_EQ(bytes_in_use() - before, (64 + 96 + 144 + 216 + 324) * sizeof(float));
    replay_and_destroy(lasting);
}

/* The first call after this one fails, then the second, and so on. No later graph may share with the first.
 */
static void a_failed_capture_loses_nothing(void)
{
    long before = bytes_in_use(), nth = 0;
    for (bool reached = true; reached;) {
        begin_capture();
        hipsimFailCall(++nth, hipErrorUnknown);
        wf_status status = wf_launch(program, gpu, ARGS(BUFFERS(x, y), .stream = stream));
        reached = hipsimFailCall(0, 0) == 0;
        CHECK_EQ(status, reached ? WF_ERR_DEVICE : WF_OK);
        HIP(hipThreadExchangeStreamCaptureMode(&(hipStreamCaptureMode){hipStreamCaptureModeGlobal}));
        launch(stream, N);
        hipGraphExec_t first = end_capture(), second = capture(N);
        CHECK_EQ(bytes_in_use() - before, 2 * BLOCK);
        replay_and_destroy(first);
        replay_and_destroy(second);
        wf_device_close(gpu);
        gpu = open_device("hip");
    }
}

/* A block grows by half if there is room, and else by what the launch needs. Each call runs out in turn. */
static void growth_needs_no_spare_room(void)
{
    long nth = 0, rescued = 0;
    for (bool reached = true; reached;) {
        launch(stream, N);
        long before = bytes_in_use();
        hipsimFailCall(++nth, hipErrorOutOfMemory);
        wf_status status = wf_launch(program, gpu, ARGS(BUFFERS(x, y), DIMS(N + 4), .stream = stream));
        reached = hipsimFailCall(0, 0) == 0;
        rescued += reached && status == WF_OK && bytes_in_use() - before == 4 * sizeof(float);
        HIP(hipThreadExchangeStreamCaptureMode(&(hipStreamCaptureMode){hipStreamCaptureModeGlobal}));
        wf_device_close(gpu);
        gpu = open_device("hip");
    }
    CHECK(rescued > 0);
}

static void a_lost_capture_is_refused(void)
{
    hipGraph_t graph;
    begin_capture();
    CHECK_EQ(hipDeviceSynchronize(), hipErrorStreamCaptureUnsupported);
    REFUSED(wf_launch(program, gpu, ARGS(BUFFERS(x, y), .stream = stream)), WF_ERR_DEVICE, "begin another");
    CHECK_EQ(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);
}

static void set_up(void)
{
    HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    x = on_device(gpu, MOST, 3);
    y = on_device(gpu, MOST, 0);
}

/* The host's new blocks are likely to lie where ours did. They must be neither written nor freed. */
static void after_a_reset(bool launch_again)
{
    float *theirs[16];
    launch(NULL, N);
    replay_and_destroy(capture(N));
    HIP(hipDeviceReset());
    for (size_t i = 0; i < WF_COUNT(theirs); i++)
        theirs[i] = on_device(gpu, N, -1);
    set_up();
    if (launch_again) {
        launch(NULL, N);
        CHECK(value_at(gpu, y) == 7);
        replay_and_destroy(capture(N));
    }
    wf_device_close(gpu);
    gpu = open_device("hip");
    HIP(hipPeekAtLastError());
    for (size_t i = 0; i < WF_COUNT(theirs); i++) {
        CHECK(value_at(gpu, theirs[i]) == -1);
        HIP(hipFree(theirs[i]));
    }
}
static void a_launch_after_a_reset(void) { after_a_reset(true); }
static void closing_after_a_reset(void) { after_a_reset(false); }

int main(void)
{
    void (*const tests[])(void) = {each_graph_has_its_own,        each_branch_has_its_own,
                                   captured_workspace_is_bounded, a_failed_capture_loses_nothing,
                                   a_lost_capture_is_refused,     a_launch_after_a_reset,
                                   closing_after_a_reset,         growth_needs_no_spare_room};
    use_chips("gfx942");
    program = compile(TWO_STEPS, "gfx942", WF_UNFUSED);
    gpu = open_device("hip");
    set_up();
    for (size_t i = 0; i < WF_COUNT(tests); i++) {
        (void)hipGetLastError();
        tests[i]();
        wf_device_close(gpu);
        CHECK_EQ(bytes_in_use(), 2 * MOST * sizeof(float)); /* no graph lives, so only x and y are left */
        gpu = open_device("hip");
    }
    return check_status();
}
