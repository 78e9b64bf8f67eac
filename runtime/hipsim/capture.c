/* capture.c: stream capture, and the graphs that it makes. A graph is its work in the order of capture, which
 * is one of the orders that its dependencies allow. */
#include <stdlib.h>

#include "base/text.h"
#include "runtime/hipsim/state.h"

typedef struct wf_hipsim_graph {
    wf_hipsim_object object;
    wf_text work;         /* wf_hipsim_work records, back to back */
    wf_text user_objects; /* their handles, one for each reference that it holds */
    /* While it is being captured: */
    wf_hipsim_stream *origin;
    pthread_t thread;
    unsigned mode;
    bool invalidated;
} graph;

static _Thread_local unsigned thread_mode = wf_hipStreamCaptureModeGlobal;

typedef struct {
    wf_hipsim_object object;
    size_t references;
    void (*destroy)(void *user);
    void *user;
} user_object;

wf_hip_error wf_hipsim_new_user_object(wf_hip_user_object *handle, void *user, void (*destroy)(void *),
                                       unsigned count, unsigned flags)
{
    REQUIRE(handle && destroy && count && flags == wf_hipUserObjectNoDestructorSync);
    user_object *u = wf_hipsim_new(WF_HIPSIM_USER_OBJECT, sizeof *u);
    if (!u)
        return wf_hipsim_no_memory();
    *u = (user_object){u->object, count, destroy, user};
    *handle = u->object.handle;
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_release_user_object(wf_hip_user_object handle, unsigned count)
{
    user_object *u = wf_hipsim_find(handle, WF_HIPSIM_USER_OBJECT);
    if (!u)
        return wf_hipsim_bad_handle(WF_HIPSIM_USER_OBJECT);
    REQUIRE(count && count <= u->references);
    u->references -= count;
    if (u->references == 0) {
        u->destroy(u->user);
        wf_hipsim_delete(&u->object);
    }
    return wf_hipSuccess;
}

static wf_hip_error hold(graph *g, wf_hip_user_object handle, bool moved)
{
    user_object *u = wf_hipsim_find(handle, WF_HIPSIM_USER_OBJECT);
    if (!u)
        return wf_hipsim_bad_handle(WF_HIPSIM_USER_OBJECT);
    wf_text_append(&g->user_objects, (const void *)&handle, sizeof(void *));
    if (g->user_objects.failed)
        return wf_hipsim_no_memory();
    u->references += !moved;
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_retain_user_object(wf_hip_graph graph_handle, wf_hip_user_object handle,
                                          unsigned count, unsigned flags)
{
    graph *g = wf_hipsim_find(graph_handle, WF_HIPSIM_GRAPH);
    if (!g)
        return wf_hipsim_bad_handle(WF_HIPSIM_GRAPH);
    REQUIRE(count && flags <= wf_hipGraphUserObjectMove);
    while (count--)
        HIP_TRY(hold(g, handle, flags));
    return wf_hipSuccess;
}

/* NULL past the last. */
static wf_hip_user_object held_by(const graph *g, size_t i)
{
    return i < g->user_objects.length / sizeof(void *) ? ((void **)g->user_objects.data)[i] : NULL;
}

static void finalise(void *object)
{
    graph *g = object;
    for (size_t i = 0; held_by(g, i); i++)
        wf_hipsim_release_user_object(held_by(g, i), 1);
    wf_text_free(&g->user_objects);
    wf_text_free(&g->work);
}

static graph *new_graph(wf_hipsim_kind kind, int device)
{
    graph *g = wf_hipsim_new(kind, sizeof *g);
    if (g) {
        g->object.finalise = finalise;
        g->object.device = device;
    }
    return g;
}

static bool is_ruined_by(const wf_hipsim_stream *stream, wf_hipsim_hazard hazard)
{
    const graph *g = stream->capture;
    if (hazard == WF_HIPSIM_SYNCHRONOUS)
        return true;
    if (hazard == WF_HIPSIM_NULL_STREAM)
        return stream->blocking && stream->object.device == wf_hipsim_current;
    if (thread_mode == wf_hipStreamCaptureModeRelaxed || g->mode == wf_hipStreamCaptureModeRelaxed)
        return false;
    return pthread_equal(g->thread, pthread_self()) ||
           (thread_mode == wf_hipStreamCaptureModeGlobal && g->mode == wf_hipStreamCaptureModeGlobal);
}

wf_hip_error wf_hipsim_invalidate(wf_hipsim_stream *stream, wf_hip_error error, const char *reason)
{
    stream->capture->invalidated = true;
    return FAIL(error, "a stream capture is invalidated: %s", reason);
}

wf_hip_error wf_hipsim_disturb(wf_hipsim_hazard hazard, wf_hip_error error)
{
    static const char *const reasons[] = {
        [WF_HIPSIM_UNSAFE] = "during one, this call needs the thread's capture mode to be relaxed",
        [WF_HIPSIM_NULL_STREAM] = "it is on a blocking stream, and the null stream was used",
        [WF_HIPSIM_SYNCHRONOUS] = "this call is not allowed during one, in any mode",
    };
    wf_hip_error result = wf_hipSuccess;
    FOR_EACH (wf_hipsim_stream, stream, WF_HIPSIM_STREAM)
        if (stream->capture && is_ruined_by(stream, hazard))
            result = wf_hipsim_invalidate(stream, error, reasons[hazard]);
    return result;
}

static wf_hip_error check_valid(const graph *g)
{
    if (g->invalidated)
        return FAIL(wf_hipErrorStreamCaptureInvalidated, "an earlier call has invalidated the capture");
    return g->work.failed ? wf_hipsim_no_memory() : wf_hipSuccess;
}

wf_hip_error wf_hipsim_capture(wf_hipsim_stream *stream, const wf_hipsim_work *work)
{
    wf_text_append(&stream->capture->work, work, work->bytes);
    stream->captured = stream->capture->work.length;
    return check_valid(stream->capture);
}

void wf_hipsim_capture_event(wf_hipsim_stream *stream, wf_hipsim_event *event)
{
    event->graph = stream->capture ? stream->capture->object.handle : NULL;
    event->stream = stream->object.handle;
    event->captured = stream->captured;
}

wf_hipsim_stream *wf_hipsim_capturer_of(const wf_hipsim_event *event)
{
    wf_hipsim_stream *stream = wf_hipsim_find(event->stream, WF_HIPSIM_STREAM);
    return stream && stream->capture && stream->capture->object.handle == event->graph ? stream : NULL;
}

/* `stream` waits for what `other` had captured, and so becomes part of its capture. */
wf_hip_error wf_hipsim_join(wf_hipsim_stream *stream, wf_hipsim_stream *other, size_t captured)
{
    if (!stream->object.handle)
        return FAIL(wf_hipErrorInvalidHandle, "a default stream cannot join a capture");
    if (stream->capture && stream->capture != other->capture)
        return wf_hipsim_invalidate(stream, wf_hipErrorStreamCaptureMerge, "it waited for another capture");
    stream->capture = other->capture;
    if (stream == other)
        return wf_hipSuccess;
    other->joined = captured > other->joined ? captured : other->joined;
    return wf_hipSuccess;
}

/* Ends the capture on every stream. Returns whether one of them has work that nothing waits for. */
static bool release_streams(graph *g)
{
    bool unjoined = false;
    FOR_EACH (wf_hipsim_stream, stream, WF_HIPSIM_STREAM) {
        if (stream->capture != g)
            continue;
        unjoined |= stream != g->origin && stream->joined < stream->captured;
        stream->capture = NULL;
        stream->captured = stream->joined = 0;
    }
    g->origin = NULL;
    return unjoined;
}

void wf_hipsim_abandon_capture(wf_hipsim_stream *stream)
{
    graph *g = stream->capture;
    if (stream == g->origin) {
        release_streams(g);
        wf_hipsim_delete(&g->object);
    }
}

wf_hip_error wf_hipsim_begin_capture(wf_hip_stream handle, unsigned mode)
{
    wf_hipsim_stream *stream;
    HIP_TRY(wf_hipsim_get_stream(handle, &stream));
    if (!stream->object.handle)
        return FAIL(wf_hipErrorStreamCaptureUnsupported, "a default stream cannot capture");
    REQUIRE(mode <= wf_hipStreamCaptureModeRelaxed);
    if (stream->capture)
        return FAIL(wf_hipErrorIllegalState, "the stream is capturing already");
    graph *g = stream->capture = new_graph(WF_HIPSIM_GRAPH, stream->object.device);
    if (!g)
        return wf_hipsim_no_memory();
    g->origin = stream;
    g->thread = pthread_self();
    g->mode = mode;
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_end_capture(wf_hip_stream handle, wf_hip_graph *graph_handle)
{
    REQUIRE(graph_handle);
    *graph_handle = NULL;
    wf_hipsim_stream *stream;
    HIP_TRY(wf_hipsim_get_stream(handle, &stream));
    graph *g = stream->capture;
    if (!g)
        return FAIL(wf_hipErrorIllegalState, "the stream is not capturing");
    if (stream != g->origin)
        return FAIL(wf_hipErrorStreamCaptureUnmatched, "another stream began this capture");
    if (g->mode != wf_hipStreamCaptureModeRelaxed && !pthread_equal(g->thread, pthread_self()))
        return FAIL(wf_hipErrorStreamCaptureWrongThread, "another thread began this capture");

    wf_hip_error error = check_valid(g);
    if (release_streams(g) && !error)
        error = FAIL(wf_hipErrorStreamCaptureUnjoined, "nothing waits for a stream that joined the capture");
    if (error)
        wf_hipsim_delete(&g->object);
    else
        *graph_handle = g->object.handle;
    return error;
}

wf_hip_error wf_hipsim_capture_info(wf_hip_stream handle, unsigned *state, unsigned long long *id,
                                    wf_hip_graph *graph_handle)
{
    REQUIRE(state);
    wf_hipsim_stream *stream;
    HIP_TRY(wf_hipsim_get_stream(handle, &stream));
    FOR_EACH (wf_hipsim_stream, other, WF_HIPSIM_STREAM)
        if (wf_hipsim_is_null_stream(handle) && other->capture && other->blocking)
            return FAIL(wf_hipErrorStreamCaptureImplicit, "a blocking stream is capturing");
    if (!stream->capture)
        *state = wf_hipStreamCaptureStatusNone;
    else
        *state = stream->capture->invalidated ? wf_hipStreamCaptureStatusInvalidated
                                              : wf_hipStreamCaptureStatusActive;
    if (*state == wf_hipStreamCaptureStatusActive && id)
        *id = (uintptr_t)stream->capture->object.handle;
    if (*state == wf_hipStreamCaptureStatusActive && graph_handle)
        *graph_handle = stream->capture->object.handle;
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_exchange_mode(unsigned *mode)
{
    REQUIRE(mode && *mode <= wf_hipStreamCaptureModeRelaxed);
    unsigned old = thread_mode;
    thread_mode = *mode;
    *mode = old;
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_instantiate(wf_hip_graph_exec *exec_handle, wf_hip_graph graph_handle)
{
    REQUIRE(exec_handle);
    const graph *g = wf_hipsim_find(graph_handle, WF_HIPSIM_GRAPH);
    if (!g)
        return wf_hipsim_bad_handle(WF_HIPSIM_GRAPH);
    graph *exec = new_graph(WF_HIPSIM_GRAPH_EXEC, g->object.device);
    if (!exec)
        return wf_hipsim_no_memory();
    if (g->work.length)
        wf_text_append(&exec->work, g->work.data, g->work.length);
    wf_hip_error error = exec->work.failed ? wf_hipsim_no_memory() : wf_hipSuccess;
    for (size_t i = 0; held_by(g, i) && !error; i++)
        error = hold(exec, held_by(g, i), false);
    if (error)
        wf_hipsim_delete(&exec->object);
    else
        *exec_handle = exec->object.handle;
    return error;
}

wf_hip_error wf_hipsim_replay(wf_hip_graph_exec exec_handle, wf_hip_stream stream_handle)
{
    const graph *exec = wf_hipsim_find(exec_handle, WF_HIPSIM_GRAPH_EXEC);
    if (!exec)
        return wf_hipsim_bad_handle(WF_HIPSIM_GRAPH_EXEC);
    for (size_t at = 0; at < exec->work.length;) {
        const wf_hipsim_work *work = (const void *)(exec->work.data + at);
        HIP_TRY(wf_hipsim_submit(work, stream_handle));
        at += work->bytes;
    }
    return wf_hipSuccess;
}
