/* object.c: the lists of live objects, by which every handle is checked. */
#include <stdlib.h>

#include "base/memory.h"
#include "runtime/hipsim/state.h"

wf_hipsim_object *wf_hipsim_objects[WF_HIPSIM_KINDS];

void *wf_hipsim_new(wf_hipsim_kind kind, size_t bytes)
{
    static uintptr_t serial = 0x1000; /* above the handles that have a meaning of their own */
    wf_hipsim_object *object = wf_calloc(1, bytes);
    if (!object)
        return NULL;
    serial += 16;
    void *handle = (void *)serial;
    *object = (wf_hipsim_object){wf_hipsim_objects[kind], handle, kind, wf_hipsim_current, NULL};
    wf_hipsim_objects[kind] = object;
    return object;
}

void *wf_hipsim_find(const void *handle, wf_hipsim_kind kind)
{
    wf_hipsim_object *object = wf_hipsim_objects[kind];
    while (object && object->handle != handle)
        object = object->next;
    return object;
}

void wf_hipsim_delete(wf_hipsim_object *object)
{
    wf_hipsim_object **link = &wf_hipsim_objects[object->kind];
    while (*link != object)
        link = &(*link)->next;
    *link = object->next;
    if (object->finalise)
        object->finalise(object);
    free(object);
}

wf_hip_error wf_hipsim_destroy(const void *handle, wf_hipsim_kind kind)
{
    wf_hipsim_object *object = wf_hipsim_find(handle, kind);
    if (!object)
        return wf_hipsim_bad_handle(kind);
    wf_hipsim_delete(object);
    return wf_hipSuccess;
}

/* As in HIP, the device's streams and memory go, and its modules, events and graphs stay. */
wf_hip_error wf_hipsim_reset(void)
{
    HIP_TRY(wf_hipsim_disturb(WF_HIPSIM_SYNCHRONOUS, wf_hipErrorStreamCaptureUnsupported));
    for (wf_hipsim_kind kind = WF_HIPSIM_MEMORY; kind <= WF_HIPSIM_STREAM; kind++) {
        for (wf_hipsim_object *object = wf_hipsim_objects[kind], *next; object; object = next) {
            next = object->next;
            if (object->device == wf_hipsim_current)
                wf_hipsim_delete(object);
        }
    }
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_bad_handle(wf_hipsim_kind kind)
{
    static const struct {
        const char *what;
        wf_hip_error error;
    } kinds[] = {
        [WF_HIPSIM_MEMORY] = {"allocation", wf_hipErrorInvalidValue},
        [WF_HIPSIM_STREAM] = {"stream", wf_hipErrorContextIsDestroyed},
        [WF_HIPSIM_EVENT] = {"event", wf_hipErrorInvalidHandle},
        [WF_HIPSIM_GRAPH] = {"graph", wf_hipErrorInvalidValue},
        [WF_HIPSIM_GRAPH_EXEC] = {"executable graph", wf_hipErrorInvalidValue},
        [WF_HIPSIM_MODULE] = {"module", wf_hipErrorInvalidHandle},
        [WF_HIPSIM_FUNCTION] = {"function's module", wf_hipErrorInvalidHandle},
        [WF_HIPSIM_USER_OBJECT] = {"user object", wf_hipErrorInvalidValue},
    };
    return FAIL(kinds[kind].error, "the %s never existed, or has been released", kinds[kind].what);
}

wf_hip_error wf_hipsim_no_memory(void) { return FAIL(wf_hipErrorOutOfMemory, "the host is out of memory"); }
