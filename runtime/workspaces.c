#include "runtime/workspaces.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/public.h"

/* How many workspaces a device keeps for plain launches, unless more threads than that launch at once. */
enum { KEPT_WORKSPACES = 64 };

/* ---- Blocks ---- */

typedef struct {
    void *memory;
    size_t bytes;
    uint64_t id; /* the driver's allocation_id */
} block;

static void forget_if_reset(wf_driver *driver, block *b)
{
    if (b->memory && driver->calls->allocation_id(driver, b->memory) != b->id)
        *b = (block){0};
}

static wf_status release(wf_driver *driver, block *b)
{
    forget_if_reset(driver, b);
    void *memory = b->memory;
    *b = (block){0};
    return memory ? driver->calls->release(driver, memory) : WF_OK;
}

/* At least half as much again as the block that was too small, so that a batch that creeps up does not
 * allocate at every step. On a device too full for that, just what is needed. */
static wf_status allocate(wf_driver *driver, block *b, size_t bytes, size_t outgrown)
{
    size_t ample = outgrown + outgrown / 2;
    void *memory;
    size_t asked = bytes > ample ? bytes : ample;
    wf_status status = driver->calls->alloc(driver, asked, &memory);
    if (status == WF_ERR_MEMORY && asked > bytes)
        return allocate(driver, b, bytes, 0);
    WF_TRY(status);
    *b = (block){memory, asked, driver->calls->allocation_id(driver, memory)};
    return WF_OK;
}

/* ---- For plain launches: a list for each device, searched without a lock ---- */

/* An entry stays in its device's list until that is closed. Only the thread that set `busy` changes it. */
struct wf_workspace {
    wf_workspace *next;
    atomic_bool busy;
    _Atomic uint64_t stream, used_at; /* the stream's id; the device's count of misses */
    block block;
};

static bool borrow(wf_workspace *w) { return !atomic_exchange(&w->busy, true); }

void wf_return_workspace(wf_workspace *w)
{
    if (w)
        atomic_store_explicit(&w->busy, false, memory_order_release);
}

static wf_workspace *borrow_own(wf_device_state *device, uint64_t stream)
{
    for (wf_workspace *w = device->workspaces; w; w = w->next) {
        if (w->stream != stream || !borrow(w))
            continue;
        if (w->stream == stream)
            return w;
        wf_return_workspace(w);
    }
    return NULL;
}

/* NULL while there is room for another, or if all are in use. */
static wf_workspace *borrow_oldest(wf_device_state *device)
{
    for (;;) {
        wf_workspace *oldest = NULL;
        int count = 0;
        for (wf_workspace *w = device->workspaces; w; w = w->next, count++)
            if (!w->busy && (!oldest || w->used_at < oldest->used_at))
                oldest = w;
        if (count < KEPT_WORKSPACES || !oldest)
            return NULL;
        if (borrow(oldest))
            return oldest;
    }
}

static wf_workspace *borrow_new(wf_device_state *device)
{
    wf_workspace *w = wf_malloc(sizeof *w);
    if (!w)
        return NULL;
    *w = (wf_workspace){.next = device->workspaces, .busy = true};
    while (!atomic_compare_exchange_weak(&device->workspaces, &w->next, w))
        continue;
    return w;
}

/* The last owner's stream may be gone, so we cannot wait for it. Releasing its memory does that. */
static wf_status borrow_another(wf_device_state *device, uint64_t stream, wf_workspace **w)
{
    device->workspace_misses++;
    *w = borrow_oldest(device);
    if (*w)
        wf_log(WF_LOG_INFO, "%s releases the workspace that was used least recently", device->name);
    else if (!(*w = borrow_new(device)))
        return wf_out_of_memory();
    (*w)->stream = stream;
    return release(device->driver, &(*w)->block);
}

static wf_status borrow_plain(wf_device_state *device, uint64_t stream, size_t bytes, wf_workspace **w)
{
    *w = borrow_own(device, stream);
    if (!*w)
        WF_TRY(borrow_another(device, stream, w));
    atomic_store_explicit(&(*w)->used_at, device->workspace_misses, memory_order_relaxed);
    block *b = &(*w)->block;
    forget_if_reset(device->driver, b);
    size_t had = b->bytes;
    if (had >= bytes)
        return WF_OK;
    WF_TRY(release(device->driver, b));
    return allocate(device->driver, b, bytes, had);
}

/* ---- For graphs: one list for the process, since graphs outlive our handles ----
 *
 * A destroyed graph's block goes to a later capture. It is not released while another graph lives on that
 * GPU: hipGraphExecUpdate copies pointers from one graph into another, and does not copy its references. */

typedef struct graph_workspace {
    struct graph_workspace *next;
    char device[WF_MAX_DEVICE_NAME];
    atomic_int references;    /* the driver gives these back, from any thread */
    uint64_t capture, stream; /* whose it is while it has references */
    pthread_t thread;
    block block;
} graph_workspace;

static wf_claim graphs_lock;
static graph_workspace *graph_workspaces;

static void graph_destroyed(void *workspace) { ((graph_workspace *)workspace)->references--; }

static bool is_on(const graph_workspace *w, const wf_device_state *device)
{
    return strcmp(w->device, device->name) == 0;
}

static bool is_for(const graph_workspace *w, const wf_stream_info *stream)
{
    return w->references && w->capture == stream->capture && w->stream == stream->id &&
           pthread_equal(w->thread, pthread_self());
}

/* The capture's own if that is large enough, else the smallest spare one that is. */
static graph_workspace *find_for_graph(wf_device_state *device, const wf_stream_info *stream, size_t bytes,
                                       size_t *outgrown)
{
    graph_workspace *best = NULL;
    for (graph_workspace *w = graph_workspaces; w; w = w->next) {
        if (!is_on(w, device) || (w->references && !is_for(w, stream)))
            continue;
        forget_if_reset(device->driver, &w->block);
        if (w->block.bytes < bytes)
            *outgrown = w->block.bytes > *outgrown ? w->block.bytes : *outgrown;
        else if (w->references)
            return w;
        else if (!best || w->block.bytes < best->block.bytes)
            best = w;
    }
    return best;
}

static wf_status give_to_graph(wf_device_state *device, const wf_stream_info *stream, size_t bytes,
                               void **memory)
{
    size_t outgrown = 0;
    graph_workspace *w = find_for_graph(device, stream, bytes, &outgrown);
    if (!w) {
        if (!(w = wf_calloc(1, sizeof *w)))
            return wf_out_of_memory();
        memcpy(w->device, device->name, sizeof w->device);
        w->next = graph_workspaces;
        graph_workspaces = w;
        WF_TRY(allocate(device->driver, &w->block, bytes, outgrown));
    }
    *memory = w->block.memory;
    if (is_for(w, stream))
        return WF_OK;
    w->thread = 0;
    w->references++;
    WF_TRY(device->driver->calls->watch_graph(device->driver, stream->graph, graph_destroyed, w));
    w->capture = stream->capture;
    w->stream = stream->id;
    w->thread = pthread_self();
    return WF_OK;
}

static void release_if_no_graph_lives(wf_device_state *device)
{
    for (graph_workspace *w = graph_workspaces; w; w = w->next)
        if (is_on(w, device) && w->references)
            return;
    for (graph_workspace **link = &graph_workspaces, *w; (w = *link);) {
        if (!is_on(w, device)) {
            link = &w->next;
            continue;
        }
        *link = w->next;
        wf_warn_unless_ok(release(device->driver, &w->block));
        free(w);
    }
}

/* ---- Both ---- */

wf_status wf_borrow_workspace(wf_device_state *device, const wf_stream_info *stream, size_t bytes,
                              wf_workspace **workspace, void **memory)
{
    if (stream->graph) {
        wf_claim_take(&graphs_lock);
        wf_status status = give_to_graph(device, stream, bytes, memory);
        wf_claim_release(&graphs_lock);
        return status;
    }
    WF_TRY(borrow_plain(device, stream->id, bytes, workspace));
    *memory = (*workspace)->block.memory;
    return WF_OK;
}

void wf_release_workspaces(wf_device_state *device)
{
    for (wf_workspace *w = atomic_exchange(&device->workspaces, NULL), *next; w; w = next) {
        next = w->next;
        wf_warn_unless_ok(release(device->driver, &w->block));
        free(w);
    }
    wf_claim_take(&graphs_lock);
    release_if_no_graph_lives(device);
    wf_claim_release(&graphs_lock);
}
