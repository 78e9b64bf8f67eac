/* allocations.c: device memory, which is host memory that we keep a list of. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "runtime/hipsim/state.h"

/* Fresh memory is not zero on a device. Beyond JUNK_BYTES it is left alone, so that the host need not back
 * it. */
enum { ALIGNMENT = 256, JUNK = 0xCD, JUNK_BYTES = 16 << 20 };

static size_t bytes_left(void)
{
    size_t left = WF_HIPSIM_MEMORY_BYTES;
    FOR_EACH (wf_hipsim_memory, memory, WF_HIPSIM_MEMORY)
        if (memory->object.device == wf_hipsim_current && !memory->module)
            left -= memory->bytes;
    return left;
}

static void finalise(void *memory) { free(((wf_hipsim_memory *)memory)->base); }

wf_hip_error wf_hipsim_alloc(void **address, size_t bytes, bool on_host)
{
    REQUIRE(address);
    *address = NULL;
    HIP_TRY(wf_hipsim_disturb(WF_HIPSIM_UNSAFE, wf_hipErrorStreamCaptureUnsupported));
    if (bytes == 0)
        return wf_hipSuccess;
    if (bytes > bytes_left())
        return FAIL(wf_hipErrorOutOfMemory, "%zu bytes were asked for and %zu are left", bytes, bytes_left());
    void *base;
    if (posix_memalign(&base, ALIGNMENT, bytes) != 0)
        return wf_hipsim_no_memory();
    wf_hipsim_memory *memory = wf_hipsim_new(WF_HIPSIM_MEMORY, sizeof *memory);
    if (!memory) {
        free(base);
        return wf_hipsim_no_memory();
    }
    memory->object.finalise = finalise;
    memory->base = *address = memset(base, JUNK, bytes < JUNK_BYTES ? bytes : JUNK_BYTES);
    memory->bytes = bytes;
    memory->on_host = on_host;
    return wf_hipSuccess;
}

wf_hipsim_memory *wf_hipsim_memory_at(const void *address)
{
    FOR_EACH (wf_hipsim_memory, memory, WF_HIPSIM_MEMORY)
        if ((uintptr_t)address - (uintptr_t)memory->base < memory->bytes)
            return memory;
    return NULL;
}

wf_hip_error wf_hipsim_free(void *address)
{
    HIP_TRY(wf_hipsim_disturb(WF_HIPSIM_UNSAFE, wf_hipErrorStreamCaptureUnsupported));
    if (!address)
        return wf_hipSuccess;
    wf_hipsim_memory *memory = wf_hipsim_memory_at(address);
    if (!memory || memory->base != address || memory->module)
        return wf_hipsim_bad_handle(WF_HIPSIM_MEMORY);
    wf_hipsim_delete(&memory->object);
    return wf_hipSuccess;
}

/* An address that is not HIP's has the id 0. */
wf_hip_error wf_hipsim_pointer_attributes(unsigned count, const unsigned *which, void **values,
                                          const void *address)
{
    REQUIRE(count && which && values && address);
    const wf_hipsim_memory *memory = wf_hipsim_memory_at(address);
    for (unsigned i = 0; i < count; i++) {
        if (which[i] != wf_HIP_POINTER_ATTRIBUTE_BUFFER_ID)
            return FAIL(wf_hipErrorInvalidValue, "hipsim does not model pointer attribute %u", which[i]);
        *(uint32_t *)values[i] = memory ? (uint32_t)(uintptr_t)memory->object.handle : 0;
    }
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_memory_info(size_t *left, size_t *total)
{
    REQUIRE(left && total);
    *left = bytes_left();
    *total = WF_HIPSIM_MEMORY_BYTES;
    return wf_hipSuccess;
}

wf_sim_range *wf_hipsim_ranges(int device, size_t *count)
{
    size_t most = 1;
    FOR_EACH (wf_hipsim_memory, memory, WF_HIPSIM_MEMORY)
        most++;
    wf_sim_range *ranges = wf_calloc(most, sizeof *ranges);
    *count = 0;
    FOR_EACH (wf_hipsim_memory, memory, WF_HIPSIM_MEMORY)
        if (ranges && !memory->module && (memory->on_host || memory->object.device == device))
            ranges[(*count)++] = (wf_sim_range){memory->base, memory->bytes, .writable = true};
    return ranges;
}

/* A copy, or without `from` a fill. */
typedef struct {
    wf_hipsim_work work;
    void *to;
    const void *from;
    size_t bytes;
    int byte;
    bool to_device, from_device;
} transfer;

static wf_hip_error check_span(const char *side, const char *start, size_t bytes, bool on_device)
{
    const wf_hipsim_memory *memory = wf_hipsim_memory_at(start);
    if (!memory && on_device)
        return FAIL(wf_hipErrorInvalidValue, "the %s, %p, is not device memory", side, (const void *)start);
    if (memory && bytes > memory->bytes - (size_t)(start - memory->base))
        return FAIL(wf_hipErrorInvalidValue, "%zu bytes at offset %td overrun the %s, which has %zu", bytes,
                    start - memory->base, side, memory->bytes);
    return wf_hipSuccess;
}

static wf_hip_error check_transfer(const transfer *t)
{
    HIP_TRY(check_span("destination", t->to, t->bytes, t->to_device));
    return check_span("source", t->from, t->bytes, t->from_device);
}

static wf_hip_error run_transfer(const wf_hipsim_work *work, int device)
{
    (void)device;
    const transfer *t = (const transfer *)work;
    HIP_TRY(check_transfer(t)); /* a graph may have outlived the memory */
    if (t->from)
        memmove(t->to, t->from, t->bytes);
    else
        memset(t->to, t->byte, t->bytes);
    return wf_hipSuccess;
}

static wf_hip_error submit_transfer(transfer t, wf_hip_stream stream)
{
    t.work = (wf_hipsim_work){run_transfer, sizeof t};
    HIP_TRY(check_transfer(&t));
    return wf_hipsim_submit(&t.work, stream);
}

wf_hip_error wf_hipsim_copy(void *to, const void *from, size_t bytes, unsigned kind, wf_hip_stream stream)
{
    if (bytes == 0)
        return wf_hipSuccess;
    REQUIRE(to && from);
    if (kind > wf_hipMemcpyDefault)
        return FAIL(wf_hipErrorInvalidMemcpyDirection, "%u is not a hipMemcpyKind", kind);
    transfer t = {.to = to, .from = from, .bytes = bytes};
    t.to_device =
        kind == wf_hipMemcpyHostToDevice || kind == wf_hipMemcpyDeviceToDevice || wf_hipsim_memory_at(to);
    t.from_device =
        kind == wf_hipMemcpyDeviceToHost || kind == wf_hipMemcpyDeviceToDevice || wf_hipsim_memory_at(from);
    return submit_transfer(t, stream);
}

wf_hip_error wf_hipsim_fill(void *to, int byte, size_t bytes, wf_hip_stream stream)
{
    if (bytes == 0)
        return wf_hipSuccess;
    return submit_transfer((transfer){.to = to, .bytes = bytes, .byte = byte, .to_device = true}, stream);
}
