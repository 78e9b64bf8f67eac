/* Which workspace the cuda driver gives a launch, over a mock of NVIDIA's library. */
#include "tests/runtime/cuda_mock.h"
#include "tests/runtime/support.h"

static wf_device *gpu;
static wf_program *program;

static wf_status launch(void)
{
    static _Alignas(16) float x[4], y[4];
    return wf_launch(program, gpu, ARGS(BUFFERS(x, y), .stream = &cuda_mock));
}

/* The stream's handle is always the same. */
static int workspace_for(unsigned stream_id, uint64_t capture)
{
    cuda_mock.stream_id = stream_id;
    cuda_mock.capture = capture;
    return OK(launch()) ? cuda_mock.launched_on : 0;
}

static void a_reused_handle_is_another_stream(void)
{
    CHECK_EQ(workspace_for(7, 0), 1);
    CHECK_EQ(workspace_for(7, 0), 1);
    CHECK_EQ(workspace_for(8, 0), 2);
}

static void graphs_share_only_in_turn(void)
{
    CHECK_EQ(workspace_for(8, 1), 3);
    CHECK_EQ(workspace_for(8, 1), 3);
    CHECK_EQ(workspace_for(8, 2), 4);
    cuda_mock.destroy(cuda_mock.user);
    CHECK_EQ(workspace_for(8, 3), 4);
    cuda_mock.destroy(cuda_mock.user);
}

static void a_reset_ends_the_device_handle(void)
{
    int launches = cuda_mock.launches;
    cuda_mock.capture = 0;
    cuda_mock.context_id++;
    REFUSED(launch(), WF_ERR_DEVICE, "open it again");
    wf_device_close(gpu);
    CHECK(cuda_mock.launches == launches && cuda_mock.releases == 0 && cuda_mock.unloads == 0);
    gpu = open_device("cuda");
    CHECK_EQ(workspace_for(8, 0), 5);
    CHECK_EQ(workspace_for(8, 4), 6);
}

int main(void)
{
    gpu = open_device("cuda");
    program = compile("x = input f32[4]\ny = add(mul(x, 2), 1)\noutput y\n", "sm_90", WF_UNFUSED);
    a_reused_handle_is_another_stream();
    graphs_share_only_in_turn();
    a_reset_ends_the_device_handle();
    return check_status();
}
