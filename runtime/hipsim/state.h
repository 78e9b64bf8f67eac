/* state.h: what hipsim's files share.
 *
 * One lock is held for the whole of each HIP call, and work runs as soon as it is queued, so every stream is
 * always idle. A kernel's fault is kept until the next call that waits, which is where HIP would report it.
 */
#ifndef WF_HIPSIM_STATE_H
#define WF_HIPSIM_STATE_H

#include <pthread.h>

#include "base/error.h"
#include "base/target.h"
#include "runtime/hipsim/api.h"
#include "runtime/sim/sim.h"

/* Gives `error`. The reason waits in wf_last_error(), for hipGetErrorString. */
#define FAIL(error, ...) (wf_fail(WF_ERR_DEVICE, __VA_ARGS__), (wf_hip_error)(error))
#define HIP_TRY(call)                      \
    do {                                   \
        wf_hip_error hip_try_error = call; \
        if (hip_try_error)                 \
            return hip_try_error;          \
    } while (0)
#define REQUIRE(condition) HIP_TRY((condition) ? 0 : FAIL(wf_hipErrorInvalidValue, "needs %s", #condition))

/* ---- object.c ---- */

typedef enum {
    WF_HIPSIM_MEMORY,
    WF_HIPSIM_STREAM,
    WF_HIPSIM_EVENT,
    WF_HIPSIM_GRAPH,
    WF_HIPSIM_GRAPH_EXEC,
    WF_HIPSIM_MODULE,
    WF_HIPSIM_FUNCTION,
    WF_HIPSIM_USER_OBJECT,
    WF_HIPSIM_KINDS
} wf_hipsim_kind;

/* The first member of everything that a client can name. A handle is a serial number that is never used
 * again, so a stale one is always recognised. */
typedef struct wf_hipsim_object {
    struct wf_hipsim_object *next;
    void *handle;
    wf_hipsim_kind kind;
    int device;                     /* the one that was current when it was made */
    void (*finalise)(void *object); /* may be NULL */
} wf_hipsim_object;

extern wf_hipsim_object *wf_hipsim_objects[WF_HIPSIM_KINDS];
#define FOR_EACH(type, item, of_kind) \
    for (type *item = (type *)wf_hipsim_objects[of_kind]; item; item = (type *)item->object.next)

void *wf_hipsim_new(wf_hipsim_kind kind, size_t bytes);        /* zeroed; NULL if memory ran out */
void *wf_hipsim_find(const void *handle, wf_hipsim_kind kind); /* NULL if there is none */
void wf_hipsim_delete(wf_hipsim_object *object);
wf_hip_error wf_hipsim_destroy(const void *handle, wf_hipsim_kind kind);
wf_hip_error wf_hipsim_reset(void);
wf_hip_error wf_hipsim_bad_handle(wf_hipsim_kind kind);
wf_hip_error wf_hipsim_no_memory(void);

/* ---- devices.c ---- */

enum { WF_HIPSIM_MAX_BLOCK = 1024 };
#define WF_HIPSIM_MEMORY_BYTES ((size_t)64 << 30)

typedef struct {
    const wf_target *chip;
    bool sramecc, xnack;
    char id[64];        /* the name, and features as in ":sramecc+:xnack-" */
    wf_hip_error fault; /* of work that has run, not yet reported */
    char fault_reason[WF_MAX_MESSAGE];
} wf_hipsim_device;

extern wf_hipsim_device wf_hipsim_devices[];
extern int wf_hipsim_device_count;
extern _Thread_local int wf_hipsim_current;

wf_hip_error wf_hipsim_init(unsigned flags);
wf_hip_error wf_hipsim_get_device(int *device);
wf_hip_error wf_hipsim_set_device(int device);
wf_hip_error wf_hipsim_attribute(int *value, unsigned which, int device);
wf_hip_error wf_hipsim_properties(char *properties, wf_hip_layout layout, int device);
/* Work that fails leaves its fault here, unless an earlier one is waiting. */
void wf_hipsim_keep_fault(int device, wf_hip_error error);
wf_hip_error wf_hipsim_take_fault(int device);

/* ---- stream.c and capture.c ---- */

/* A launch, copy or fill. It is plain data, which a graph copies: the first member of `bytes` bytes. */
typedef struct wf_hipsim_work {
    wf_hip_error (*run)(const struct wf_hipsim_work *work, int device);
    size_t bytes;
} wf_hipsim_work;

typedef struct wf_hipsim_stream {
    wf_hipsim_object object;
    bool blocking;                   /* ordered with the null stream */
    struct wf_hipsim_graph *capture; /* NULL unless it is capturing */
    size_t captured;                 /* the end of its own last work in that graph */
    size_t joined;                   /* how much of that another stream has waited for */
} wf_hipsim_stream;

typedef struct {
    wf_hipsim_object object;
    bool timed, recorded;
    double milliseconds;
    void *graph, *stream; /* handles, if it was last recorded in a capture */
    size_t captured;      /* the stream's, at that time */
} wf_hipsim_event;

/* In place of a stream, for the calls that take none and return when the work is done. */
#define BLOCKING ((wf_hip_stream)3)

/* The null stream and the per-thread stream come back as a stream of the current device that has no handle.
 */
wf_hip_error wf_hipsim_get_stream(wf_hip_stream handle, wf_hipsim_stream **stream);
bool wf_hipsim_is_null_stream(wf_hip_stream handle);
wf_hip_error wf_hipsim_submit(const wf_hipsim_work *work, wf_hip_stream handle);
int wf_hipsim_stream_device(wf_hip_stream handle); /* -1 if there is no such stream */
wf_hip_error wf_hipsim_new_stream(wf_hip_stream *handle, unsigned flags);
wf_hip_error wf_hipsim_destroy_stream(wf_hip_stream handle);
wf_hip_error wf_hipsim_wait_for_stream(wf_hip_stream handle);
wf_hip_error wf_hipsim_wait_for_device(void);
wf_hip_error wf_hipsim_new_event(wf_hip_event *handle, unsigned flags);
wf_hip_error wf_hipsim_record(wf_hip_event event_handle, wf_hip_stream stream_handle);
wf_hip_error wf_hipsim_follow_event(wf_hip_stream stream_handle, wf_hip_event event_handle);
wf_hip_error wf_hipsim_wait_for_event(wf_hip_event handle);
wf_hip_error wf_hipsim_elapsed(float *milliseconds, wf_hip_event start_handle, wf_hip_event stop_handle);

/* Which captures a call ruins. */
typedef enum {
    WF_HIPSIM_UNSAFE,      /* those that the calling thread's capture mode protects */
    WF_HIPSIM_NULL_STREAM, /* those on blocking streams of the current device */
    WF_HIPSIM_SYNCHRONOUS  /* all */
} wf_hipsim_hazard;

/* If there are any such captures, invalidates them and fails with `error`. */
wf_hip_error wf_hipsim_disturb(wf_hipsim_hazard hazard, wf_hip_error error);
wf_hip_error wf_hipsim_invalidate(wf_hipsim_stream *stream, wf_hip_error error, const char *reason);
wf_hip_error wf_hipsim_capture(wf_hipsim_stream *stream, const wf_hipsim_work *work);
void wf_hipsim_capture_event(wf_hipsim_stream *stream, wf_hipsim_event *event);
/* The stream that recorded the event, if it did so in a capture that is still going on. */
wf_hipsim_stream *wf_hipsim_capturer_of(const wf_hipsim_event *event);
wf_hip_error wf_hipsim_join(wf_hipsim_stream *stream, wf_hipsim_stream *other, size_t captured);
void wf_hipsim_abandon_capture(wf_hipsim_stream *stream);
wf_hip_error wf_hipsim_begin_capture(wf_hip_stream handle, unsigned mode);
wf_hip_error wf_hipsim_end_capture(wf_hip_stream handle, wf_hip_graph *graph_handle);
wf_hip_error wf_hipsim_capture_info(wf_hip_stream handle, unsigned *state, unsigned long long *id,
                                    wf_hip_graph *graph_handle);
wf_hip_error wf_hipsim_new_user_object(wf_hip_user_object *handle, void *user, void (*destroy)(void *),
                                       unsigned count, unsigned flags);
wf_hip_error wf_hipsim_release_user_object(wf_hip_user_object handle, unsigned count);
wf_hip_error wf_hipsim_retain_user_object(wf_hip_graph graph_handle, wf_hip_user_object handle,
                                          unsigned count, unsigned flags);
wf_hip_error wf_hipsim_exchange_mode(unsigned *mode);
wf_hip_error wf_hipsim_instantiate(wf_hip_graph_exec *exec_handle, wf_hip_graph graph_handle);
wf_hip_error wf_hipsim_replay(wf_hip_graph_exec exec_handle, wf_hip_stream stream_handle);

/* ---- allocations.c ---- */

typedef struct {
    wf_hipsim_object object;
    char *base;
    size_t bytes;
    bool on_host; /* every device reaches it */
    void *module; /* the handle of the module whose variable this is, or NULL */
} wf_hipsim_memory;

wf_hip_error wf_hipsim_alloc(void **address, size_t bytes, bool on_host);
wf_hip_error wf_hipsim_free(void *address);
wf_hip_error wf_hipsim_memory_info(size_t *left, size_t *total);
wf_hip_error wf_hipsim_pointer_attributes(unsigned count, const unsigned *which, void **values,
                                          const void *address);
wf_hipsim_memory *wf_hipsim_memory_at(const void *address); /* NULL if it is not HIP's */
wf_hip_error wf_hipsim_copy(void *to, const void *from, size_t bytes, unsigned kind, wf_hip_stream stream);
wf_hip_error wf_hipsim_fill(void *to, int byte, size_t bytes, wf_hip_stream stream);
/* What a kernel on `device` may touch; NULL if memory ran out. Release with free(). */
wf_sim_range *wf_hipsim_ranges(int device, size_t *count);

/* ---- bundle.c, loader.c and dispatch.c ---- */

/* Finds the code object for `device` in an ELF file or an offload bundle, of at most `limit` bytes. */
wf_hip_error wf_hipsim_select_code(const char *image, size_t limit, const wf_hipsim_device *device,
                                   const char **code, size_t *bytes);

typedef struct {
    unsigned grid[3], block[3], lds_bytes;
} wf_hipsim_shape;

wf_hip_error wf_hipsim_load(wf_hip_module *handle, const void *image);
wf_hip_error wf_hipsim_load_file(wf_hip_module *handle, const char *path);
wf_hip_error wf_hipsim_unload(wf_hip_module handle);
wf_hip_error wf_hipsim_get_function(wf_hip_function *function_handle, wf_hip_module handle, const char *name);
wf_hip_error wf_hipsim_get_global(void **address, size_t *bytes, wf_hip_module handle, const char *name);
/* Fails unless the function's module is loaded on `device`, with its image intact. */
wf_hip_error wf_hipsim_get_kernel(wf_hip_function handle, int device, const wf_sim_kernel **kernel);
wf_hip_error wf_hipsim_launch(wf_hip_function function, wf_hipsim_shape shape, wf_hip_stream stream,
                              void **params, void **extra);

#endif
