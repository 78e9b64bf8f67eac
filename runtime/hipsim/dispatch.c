/* dispatch.c: hipModuleLaunchKernel. It enforces every limit that any release from ROCm 5 to 7 has. */
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "runtime/hipsim/hipsim.h"
#include "runtime/hipsim/state.h"

typedef struct {
    wf_hipsim_work work;
    wf_hip_function function; /* a handle, as in HIP: a graph does not keep its module alive */
    wf_hipsim_shape shape;
    size_t kernarg_bytes;
    char kernarg[];
} launch;

static _Thread_local struct watch {
    bool (*interrupted)(void *user);
    void *user;
    bool has_ended_kernel;
} watch;

bool hipsimWatch(bool (*interrupted)(void *user), void *user)
{
    bool has_ended_kernel = watch.has_ended_kernel;
    watch = (struct watch){.interrupted = interrupted, .user = user};
    return has_ended_kernel;
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, 0) : otherwise;
}

static wf_hip_error run_launch(const wf_hipsim_work *work, int device)
{
    const launch *l = (const launch *)work;
    const wf_sim_kernel *kernel;
    HIP_TRY(wf_hipsim_get_kernel(l->function, device, &kernel));
    wf_sim_dispatch dispatch = {
        .dynamic_lds_bytes = l->shape.lds_bytes,
        .kernarg = l->kernarg,
        .kernarg_bytes = l->kernarg_bytes,
        .options = {.checks = setting("WAVEFUSE_SIM_CHECKS", 1) ? WF_SIM_CHECK_ALL : 0,
                    .shuffle_seed = setting("WAVEFUSE_SIM_SHUFFLE", 0),
                    .perturb_seed = setting("WAVEFUSE_SIM_PERTURB", 0),
                    .interrupted = watch.interrupted,
                    .progress_user = watch.user},
    };
    memcpy(dispatch.grid, l->shape.grid, sizeof dispatch.grid);
    memcpy(dispatch.block, l->shape.block, sizeof dispatch.block);
    wf_sim_range *ranges = wf_hipsim_ranges(device, &dispatch.range_count);
    if (!ranges)
        return wf_hipsim_no_memory();
    dispatch.ranges = ranges;
    wf_status status = wf_sim_launch(kernel, &dispatch, NULL);
    free(ranges);
    watch.has_ended_kernel |= status == WF_ERR_INTERRUPTED;
    if (status == WF_OK || status == WF_ERR_INTERRUPTED)
        return wf_hipSuccess;
    if (status == WF_ERR_MEMORY)
        return wf_hipErrorOutOfMemory;
    const char *stray = "out of bounds";
    return strncmp(wf_last_error(), stray, strlen(stray)) == 0 ? wf_hipErrorIllegalAddress
                                                               : wf_hipErrorLaunchFailure;
}

static wf_hip_error check_shape(const wf_sim_kernel *kernel, const wf_hipsim_shape *shape)
{
    uint64_t threads = 1;
    for (int i = 0; i < 3; i++) {
        unsigned grid = shape->grid[i], block = shape->block[i];
        if (grid == 0 || grid > (i == 0 ? INT32_MAX : UINT16_MAX) || block == 0 ||
            block > WF_HIPSIM_MAX_BLOCK)
            return FAIL(wf_hipErrorInvalidValue, "dimension %c has %u blocks of %u threads", "xyz"[i], grid,
                        block);
        if ((uint64_t)grid * block > UINT32_MAX)
            return FAIL(wf_hipErrorInvalidConfiguration, "dimension %c has 2^32 threads or more", "xyz"[i]);
        threads *= block;
    }
    if (threads > WF_HIPSIM_MAX_BLOCK)
        return FAIL(wf_hipErrorInvalidValue, "a block has more than %d threads", WF_HIPSIM_MAX_BLOCK);
    int lds_limit = wf_hipsim_devices[wf_hipsim_current].chip->lds_per_group;
    if ((int64_t)shape->lds_bytes + kernel->lds_bytes > lds_limit)
        return FAIL(wf_hipErrorInvalidValue, "a block has more than %d bytes of LDS", lds_limit);
    if (threads > kernel->max_block)
        return FAIL(wf_hipErrorLaunchFailure, "%s allows %u threads in a block", kernel->name,
                    kernel->max_block);
    return wf_hipSuccess;
}

/* HIP copies argument by argument, at the metadata's offsets, whichever way they are given. */
static wf_hip_error copy_arguments(const wf_sim_kernel *kernel, void **params, void **extra, launch *l)
{
    if (params && extra)
        return FAIL(wf_hipErrorInvalidValue, "give kernelParams or extra, not both");
    if (extra &&
        (extra[0] != WF_HIP_LAUNCH_PARAM_BUFFER_POINTER || extra[2] != WF_HIP_LAUNCH_PARAM_BUFFER_SIZE ||
         !extra[3] || extra[4] != WF_HIP_LAUNCH_PARAM_END))
        return FAIL(wf_hipErrorInvalidValue,
                    "extra must be {BUFFER_POINTER, buffer, BUFFER_SIZE, &size, END}");
    for (uint32_t i = 0, given = 0; i < kernel->argument_count; i++) {
        const wf_kernel_argument *argument = &kernel->arguments[i];
        if (argument->hidden)
            continue;
        size_t end = (size_t)argument->offset + argument->size;
        const char *value = params ? params[given++] : NULL;
        if (extra && extra[1] && end <= *(size_t *)extra[3])
            value = (const char *)extra[1] + argument->offset;
        if (!value || end > l->kernarg_bytes)
            return FAIL(wf_hipErrorInvalidValue, "argument %u of %s is missing", i, kernel->name);
        memcpy(l->kernarg + argument->offset, value, argument->size);
    }
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_launch(wf_hip_function function, wf_hipsim_shape shape, wf_hip_stream stream,
                              void **params, void **extra)
{
    int device = wf_hipsim_stream_device(stream);
    if (device < 0)
        return wf_hipErrorInvalidValue;
    if (device != wf_hipsim_current)
        return FAIL(wf_hipErrorInvalidHandle, "the stream is of device %d, but device %d is current", device,
                    wf_hipsim_current);
    const wf_sim_kernel *kernel;
    HIP_TRY(wf_hipsim_get_kernel(function, device, &kernel));
    HIP_TRY(check_shape(kernel, &shape));

    size_t bytes =
        (sizeof(launch) + kernel->kernarg_bytes + alignof(launch) - 1) / alignof(launch) * alignof(launch);
    launch *l = wf_calloc(1, bytes);
    if (!l)
        return wf_hipsim_no_memory();
    *l = (launch){{run_launch, bytes}, function, shape, kernel->kernarg_bytes};
    wf_hip_error error = copy_arguments(kernel, params, extra, l);
    if (!error)
        error = wf_hipsim_submit(&l->work, stream);
    free(l);
    return error;
}
