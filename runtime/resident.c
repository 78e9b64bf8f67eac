#include "runtime/resident.h"

#include <stdlib.h>

/* How many workspaces a device keeps for plain launches, unless more threads than that launch at once. */
enum { KEPT_WORKSPACES = 64 };

/* HIP's and CUDA's name for a stream that is another one in each thread. */
#define PER_THREAD_STREAM ((void *)2)

/* Whose launches may use a workspace one after another, with nothing but the stream's order between them. */
typedef struct {
    void *stream;
    pthread_t thread; /* 0 for any */
    bool captured;
} owner;

/* An entry stays in its device's list until that is closed. Only the thread that set `busy` changes it. */
struct wf_workspace {
    wf_workspace *next;
    atomic_bool busy, captured;
    void *_Atomic stream;
    _Atomic pthread_t thread;
    _Atomic uint64_t used_at; /* the device's count of misses */
    void *memory;
    size_t bytes;
};

/* Guards changes to the lists of modules, which link variants and devices both ways. */
static wf_claim lock;
/* Closed devices that graphs may still use. */
static wf_device_state *retained;

/* Nobody is left to take the status of a release. */
static void report(wf_status status)
{
    if (status != WF_OK)
        wf_log(WF_LOG_WARNING, "%s", wf_last_error());
}

/* ---- Modules ---- */

static wf_module *find_module(wf_variant *variant, const wf_device_state *device)
{
    wf_module *module = variant->modules;
    while (module && module->device != device)
        module = module->next_of_variant;
    return module;
}

static wf_module *vacant_module(wf_variant *variant)
{
    wf_module *module = find_module(variant, NULL);
    if (module)
        return module;
    module = wf_calloc(1, sizeof *module + variant->executable.kernels.count * sizeof(void *));
    if (module) {
        module->variant = variant;
        module->next_of_variant = variant->modules;
        variant->modules = module;
    }
    return module;
}

static wf_status load(wf_device_state *device, wf_variant *variant)
{
    const wf_executable *e = &variant->executable;
    wf_driver *driver = device->driver;
    wf_module *module = vacant_module(variant);
    if (!module)
        return wf_out_of_memory();
    WF_TRY(driver->calls->load(driver, e->code, e->code_bytes, &module->handle));
    for (uint32_t i = 0; i < e->kernels.count; i++) {
        wf_status status =
            driver->calls->function(driver, module->handle, e->kernels.at[i].name, &module->functions[i]);
        if (status != WF_OK) {
            (void)driver->calls->unload(driver, module->handle);
            return status;
        }
    }
    wf_defer_fork();
    module->link_of_device = &device->modules;
    module->next_of_device = device->modules;
    if (device->modules)
        device->modules->link_of_device = &module->next_of_device;
    device->modules = module;
    module->device = device;
    wf_allow_fork();
    return WF_OK;
}

static wf_status unload(wf_module *module)
{
    wf_driver *driver = module->device->driver;
    wf_defer_fork();
    *module->link_of_device = module->next_of_device;
    if (module->next_of_device)
        module->next_of_device->link_of_device = module->link_of_device;
    module->device = NULL;
    wf_allow_fork();
    return driver->calls->unload(driver, module->handle);
}

wf_status wf_module_for(wf_device_state *device, wf_variant *variant, wf_module **module)
{
    *module = find_module(variant, device);
    if (*module)
        return WF_OK;
    wf_claim_take(&lock);
    wf_status status = find_module(variant, device) ? WF_OK : load(device, variant);
    wf_claim_release(&lock);
    *module = find_module(variant, device);
    return status;
}

void wf_module_captured(wf_module *module)
{
    if (!atomic_exchange(&module->captured, true))
        module->variant->references++; /* never given back */
}

void wf_unload_variant(wf_variant *variant)
{
    for (wf_module *module = variant->modules, *next; module; module = next) {
        next = module->next_of_variant;
        wf_claim_take(&lock);
        wf_status status = module->device ? unload(module) : WF_OK;
        wf_claim_release(&lock);
        report(status);
        free(module);
    }
}

/* ---- Workspace ---- */

static bool belongs_to(const wf_workspace *w, owner o)
{
    return w->stream == o.stream && w->thread == o.thread && w->captured == o.captured;
}

static void give_to(wf_workspace *w, owner o)
{
    w->captured = o.captured;
    w->thread = o.thread;
    w->stream = o.stream;
}

static bool claim(wf_workspace *w) { return !atomic_exchange(&w->busy, true); }

void wf_return_workspace(wf_workspace *w)
{
    if (w)
        atomic_store_explicit(&w->busy, false, memory_order_release);
}

static wf_workspace *claim_own(wf_device_state *device, owner o, size_t least_bytes)
{
    for (wf_workspace *w = device->workspaces; w; w = w->next) {
        if (!belongs_to(w, o) || !claim(w))
            continue;
        if (belongs_to(w, o) && w->bytes >= least_bytes)
            return w;
        wf_return_workspace(w);
    }
    return NULL;
}

/* NULL while there is room for another, or if all are in use. */
static wf_workspace *claim_oldest(wf_device_state *device)
{
    for (;;) {
        wf_workspace *oldest = NULL;
        int count = 0;
        for (wf_workspace *w = device->workspaces; w; w = w->next) {
            count += !w->captured;
            if (!w->captured && !w->busy && (!oldest || w->used_at < oldest->used_at))
                oldest = w;
        }
        if (count < KEPT_WORKSPACES || !oldest)
            return NULL;
        if (!claim(oldest))
            continue;
        if (!oldest->captured)
            return oldest;
        wf_return_workspace(oldest);
    }
}

static wf_workspace *claim_new(wf_device_state *device)
{
    wf_workspace *w = wf_malloc(sizeof *w);
    if (!w)
        return NULL;
    *w = (wf_workspace){.next = device->workspaces, .busy = true};
    while (!atomic_compare_exchange_weak(&device->workspaces, &w->next, w))
        continue;
    return w;
}

static wf_status empty_workspace(wf_driver *driver, wf_workspace *w)
{
    void *memory = w->memory;
    w->memory = NULL;
    w->bytes = 0;
    return memory ? driver->calls->release(driver, memory) : WF_OK;
}

/* Half as much again as before, so that a batch that creeps up does not allocate at every step. */
static wf_status grow_workspace(wf_driver *driver, wf_workspace *w, size_t bytes)
{
    size_t ample = w->bytes + w->bytes / 2;
    if (w->memory)
        WF_TRY(driver->calls->wait(driver, w->stream));
    WF_TRY(empty_workspace(driver, w));
    void *memory;
    bytes = bytes > ample ? bytes : ample;
    WF_TRY(driver->calls->alloc(driver, bytes, &memory));
    w->memory = memory;
    w->bytes = bytes;
    return WF_OK;
}

/* The last owner's stream may be gone, so we cannot wait for it. Releasing its memory does that. */
static wf_status claim_another(wf_device_state *device, owner o, wf_workspace **w)
{
    device->workspace_misses++;
    *w = o.captured ? NULL : claim_oldest(device);
    if (*w)
        wf_log(WF_LOG_INFO, "%s releases the workspace that was used least recently", device->name);
    else if (!(*w = claim_new(device)))
        return wf_out_of_memory();
    give_to(*w, (owner){o.stream, o.thread, false});
    return empty_workspace(device->driver, *w);
}

wf_status wf_borrow_workspace(wf_device_state *device, void *stream, bool capturing, size_t bytes,
                              wf_workspace **workspace, void **memory)
{
    owner plain = {stream, stream == PER_THREAD_STREAM ? pthread_self() : 0, false};
    owner graphs = {stream, pthread_self(), true};
    *workspace = capturing ? claim_own(device, graphs, bytes) : NULL;
    if (!*workspace) /* growing would wait, which ruins a capture */
        *workspace = claim_own(device, plain, capturing ? bytes : 0);
    if (!*workspace)
        WF_TRY(claim_another(device, capturing ? graphs : plain, workspace));
    wf_workspace *w = *workspace;
    if (w->bytes < bytes)
        WF_TRY(grow_workspace(device->driver, w, bytes));
    if (capturing)
        give_to(w, graphs);
    atomic_store_explicit(&w->used_at, device->workspace_misses, memory_order_relaxed);
    *memory = w->memory;
    return WF_OK;
}

static void release_workspaces(wf_device_state *device)
{
    wf_workspace *kept = NULL;
    for (wf_workspace *w = device->workspaces, *next; w; w = next) {
        next = w->next;
        if (w->captured) {
            w->next = kept;
            kept = w;
            continue;
        }
        report(empty_workspace(device->driver, w));
        free(w);
    }
    device->workspaces = kept;
}

void wf_retire_device(wf_device_state *device)
{
    release_workspaces(device);
    wf_status status = WF_OK;
    wf_claim_take(&lock);
    for (wf_module *module = device->modules, *next; module; module = next) {
        next = module->next_of_device;
        if (!module->captured && unload(module) != WF_OK)
            status = WF_ERR_DEVICE;
    }
    bool captured = device->modules || device->workspaces;
    if (captured) {
        device->next_retained = retained;
        retained = device;
    }
    wf_claim_release(&lock);
    report(status);
    if (!captured) {
        device->driver->calls->close(device->driver);
        free(device);
    }
}
