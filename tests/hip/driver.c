/* driver.c: wavefuse inside a HIP program, through its public header: the host's devices, streams and
 * captures are respected, and HIP's errors reach the caller with nothing leaked. */
#include <elf.h>

#include "tests/hip/client.h"
#include "wavefuse.h"

#define OK(call) CHECKF((call) == WF_OK, "%s: %s", #call, wf_last_error())

static const char plus_one[] = "x = input f32[2]\ny = add(x, 1)\noutput y\n";
/* Two launches, with a workspace between them. */
static const char centred[] = "x = input f32[2]\ny = sub(mul(x, 3), sum(x))\noutput y\n";

static wf_program *compile(const char *text, const char *target)
{
    wf_trace *trace = NULL;
    wf_program *program = NULL;
    wf_compile_options options = {.size = sizeof options, .target = target, .flags = WF_UNFUSED};
    if (!OK(wf_trace_parse(text, strlen(text), "test", &trace)) || !OK(wf_compile(trace, &options, &program)))
        exit(1);
    wf_trace_free(trace);
    return program;
}

/* What the host has on one device. `memory` holds x and then y. */
typedef struct {
    wf_device *device;
    hipStream_t stream;
    float *memory;
} place;

static place set_up(int ordinal)
{
    place p = {0};
    char name[16];
    int before = current_device();
    snprintf(name, sizeof name, "hip:%d", ordinal);
    if (!OK(wf_device_open(name, &p.device)))
        exit(1);
    HIP(hipSetDevice(ordinal));
    HIP(hipStreamCreateWithFlags(&p.stream, hipStreamNonBlocking));
    HIP(hipMalloc((void **)&p.memory, 4 * sizeof(float)));
    HIP(hipMemcpy(p.memory, (float[]){1, 2, 0, 0}, 4 * sizeof(float), hipMemcpyHostToDevice));
    HIP(hipSetDevice(before));
    return p;
}

static void tear_down(place *p)
{
    wf_device_close(p->device);
    HIP(hipStreamDestroy(p->stream));
    HIP(hipFree(p->memory));
}

static wf_status launch(wf_program *program, const place *p)
{
    void *buffers[] = {p->memory, p->memory + 2};
    wf_launch_args args = {.size = sizeof args, .buffers = buffers, .buffer_count = 2, .stream = p->stream};
    return wf_launch(program, p->device, &args);
}

static void check_result(const place *p, float first, float second)
{
    float y[2] = {0};
    OK(wf_device_wait(p->device, p->stream));
    OK(wf_device_read(p->device, y, p->memory + 2, sizeof y));
    CHECKF(y[0] == first && y[1] == second, "y is [%g, %g], not [%g, %g]", y[0], y[1], first, second);
}

/* Both devices are one processor, with different features. */
static void one_program_on_two_devices(void)
{
    place places[] = {set_up(0), set_up(1)};
    wf_program *program = compile(plus_one, wf_device_target(places[0].device));
    for (int current = 0; current < 2; current++) {
        HIP(hipSetDevice(current));
        for (int i = 0; i < 2; i++) {
            HIP(hipMemset(places[i].memory + 2, 0, 2 * sizeof(float)));
            OK(launch(program, &places[i]));
            check_result(&places[i], 2, 3);
            CHECK_EQ(current_device(), current);
        }
    }
    HIP(hipGetLastError());

    char *code = NULL;
    if (OK(wf_show(program, NULL, 0, WF_VIEW_CODE, &code, NULL)))
        CHECK_EQ(code[EI_ABIVERSION], 3); /* code object version 5 */
    wf_free(code);

    place crossed = places[0];
    crossed.stream = places[1].stream;
    CHECK_EQ(launch(program, &crossed), WF_ERR_DEVICE);
    CHECK_CONTAINS(wf_last_error(), "belongs to hip:1");
    HIP(hipGetLastError());

    wf_program_free(program);
    tear_down(&places[0]);
    tear_down(&places[1]);
}

static void the_wrong_chip(void)
{
    place p = set_up(0);
    wf_program *program = compile(plus_one, "gfx942");
    CHECK(launch(program, &p) != WF_OK);
    CHECK_CONTAINS(wf_last_error(), "gfx1151");
    wf_program_free(program);
    tear_down(&p);
}

static void a_fault_reaches_the_wait(void)
{
    place p = set_up(0), stray = p;
    wf_program *program = compile(plus_one, "gfx942");
    stray.memory++;
    OK(launch(program, &stray));
    CHECK_EQ(wf_device_wait(p.device, p.stream), WF_ERR_DEVICE);
    CHECK_CONTAINS(wf_last_error(), "out of bounds");
    wf_program_free(program);
    tear_down(&p);
}

typedef struct {
    place place;
    wf_program *program;
    float x;
} worker;

static void *work(void *argument)
{
    worker *w = argument;
    for (int round = 0; round < 20; round++, w->x++) {
        OK(wf_device_write(w->place.device, w->place.memory, (float[]){w->x, 1}, 2 * sizeof(float)));
        OK(launch(w->program, &w->place));
        check_result(&w->place, 2 * w->x - 1, 2 - w->x);
    }
    CHECK_EQ(current_device(), 0);
    return NULL;
}

/* Threads share a program and a device, and each has a stream. */
static void several_streams(void)
{
    enum { THREADS = 4 };
    worker workers[THREADS];
    pthread_t threads[THREADS];
    place shared = set_up(1);
    wf_program *program = compile(centred, "gfx942");
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){set_up(1), program, 100.0f * (float)i};
        wf_device_close(workers[i].place.device);
        workers[i].place.device = shared.device;
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        workers[i].place.device = NULL;
        tear_down(&workers[i].place);
    }
    wf_program_free(program);
    tear_down(&shared);
}

static void *whole_life(void *unused)
{
    wf_device *device = NULL;
    OK(wf_device_open("hip", &device));
    place p = {.device = device};
    wf_program *program = compile(centred, "gfx942");
    OK(wf_device_alloc(device, 4 * sizeof(float), (void **)&p.memory));
    OK(wf_device_write(device, p.memory, (float[]){1, 2}, 2 * sizeof(float)));
    OK(launch(program, &p));
    check_result(&p, 0, 3);
    wf_program_free(program);
    OK(wf_device_release(device, p.memory));
    wf_device_close(device);
    return unused;
}

/* Nothing is warmed up, and our handles go before the capture ends. */
static void capture(const char *text, float first, float second)
{
    place p = set_up(0);
    HIP(hipStreamBeginCapture(p.stream, hipStreamCaptureModeGlobal));
    wf_program *program = compile(text, "gfx942");
    OK(launch(program, &p));
    CHECK_EQ(wf_device_wait(p.device, p.stream), WF_ERR_ARGUMENT);
    on_another_thread(whole_life, NULL);
    wf_program_free(program);
    OK(wf_cache_clear(WF_CACHE_MEMORY));
    wf_device_close(p.device);
    hipGraphExec_t graph = end_capture(p.stream);

    OK(wf_device_open("hip", &p.device));
    check_result(&p, 0, 0);
    HIP(hipMemcpy(p.memory, (float[]){5, 6}, 2 * sizeof(float), hipMemcpyHostToDevice));
    HIP(hipGraphLaunch(graph, p.stream));
    check_result(&p, first, second);
    HIP(hipGraphExecDestroy(graph));
    tear_down(&p);
}

/* Captured code stays for the life of the process. */
static void captures(void)
{
    capture(plus_one, 6, 7);
    capture(centred, 4, 7);
    _exit(check_status());
}

typedef struct {
    wf_program *program;
    const place *place;
} timed_launch;

static wf_status queue(void *user)
{
    timed_launch *t = user;
    return launch(t->program, t->place);
}

/* Stops at the first failure, and releases everything. */
static wf_status use_device_1(wf_program *program, hipStream_t stream, float y[2])
{
    place p = {.stream = stream};
    double seconds = 0;
    wf_status status = wf_device_open("hip:1", &p.device);
    if (status != WF_OK)
        return status;
    if ((status = wf_device_alloc(p.device, 4 * sizeof(float), (void **)&p.memory)) == WF_OK &&
        (status = wf_device_write(p.device, p.memory, (float[]){1, 2}, 2 * sizeof(float))) == WF_OK &&
        (status = wf_device_time(p.device, stream, queue, &(timed_launch){program, &p}, &seconds)) == WF_OK &&
        (status = wf_device_wait(p.device, stream)) == WF_OK && CHECK(seconds > 0))
        status = wf_device_read(p.device, y, p.memory + 2, 2 * sizeof(float));
    if (status != WF_OK)
        CHECK_CONTAINS(wf_last_error(), "injected");
    if (p.memory)
        wf_device_release(p.device, p.memory);
    wf_device_close(p.device);
    return status;
}

static void every_call_fails_in_turn(void)
{
    place host = set_up(1);
    long before = hipsimLiveObjects(), reported = 0, left = 0;
    for (long nth = 1; !left; nth++) {
        wf_program *program = compile(centred, "gfx942");
        float y[2] = {-1, -1};
        HIP(hipSetDevice(0));
        hipsimFailCall(nth, hipErrorUnknown);
        wf_status status = use_device_1(program, host.stream, y);
        wf_program_free(program);
        left = hipsimFailCall(0, hipSuccess);
        CHECKF(status != WF_OK || (y[0] == 0 && y[1] == 3), "call %ld failed, and the result is wrong", nth);
        CHECKF(hipsimLiveObjects() == before, "call %ld failed, and something leaked", nth);
        CHECKF(hipGetLastError() == hipSuccess, "call %ld failed, and left its error to the host", nth);
        reported += status != WF_OK;
    }
    CHECK(reported >= 40);
    tear_down(&host);
}

static void out_of_memory(void)
{
    place p = set_up(0);
    void *memory = NULL;
    CHECK_EQ(wf_device_alloc(p.device, (size_t)1 << 40, &memory), WF_ERR_MEMORY);
    tear_down(&p);
}

int main(void)
{
    unsetenv("WAVEFUSE_HIP_LIBRARY");
    on_devices("gfx90a:sramecc+:xnack-,gfx90a:sramecc-:xnack+", one_program_on_two_devices);
    on_devices("gfx942:xnack+,gfx942", one_program_on_two_devices);
    on_devices("gfx1151,gfx1151", one_program_on_two_devices);
    on_devices("gfx1151", the_wrong_chip);
    on_devices("gfx942", a_fault_reaches_the_wait);
    on_devices("gfx1151,gfx942", several_streams);
    on_devices("gfx942", captures);
    on_devices("gfx1151,gfx942", every_call_fails_in_turn);
    on_devices("gfx942", out_of_memory);
    return check_status();
}
