/* loader.c: modules and their functions. A module belongs to one device, and to an image that HIP does not
 * copy. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "runtime/hipsim/state.h"

typedef struct {
    wf_hipsim_object object;
    wf_sim_module *simulated;
    const char *code; /* the client's bytes; NULL if they came from a file */
    size_t bytes;
    wf_digest digest;
} module;

typedef struct {
    wf_hipsim_object object;
    module *owner;
    const wf_sim_kernel *kernel;
} function;

static void finalise(void *object)
{
    module *m = object;
    for (wf_hipsim_object *item = wf_hipsim_objects[WF_HIPSIM_FUNCTION], *next; item; item = next) {
        next = item->next;
        if (((function *)item)->owner == m)
            wf_hipsim_delete(item);
    }
    for (wf_hipsim_object *item = wf_hipsim_objects[WF_HIPSIM_MEMORY], *next; item; item = next) {
        next = item->next;
        if (((wf_hipsim_memory *)item)->module == m->object.handle)
            wf_hipsim_delete(item);
    }
    wf_sim_unload(m->simulated);
}

static wf_hip_error load(wf_hip_module *handle, const char *image, size_t limit, bool borrowed)
{
    const char *code;
    size_t bytes;
    HIP_TRY(wf_hipsim_select_code(image, limit, &wf_hipsim_devices[wf_hipsim_current], &code, &bytes));
    wf_sim_module *simulated;
    wf_status status = wf_sim_load(code, bytes, &simulated);
    if (status != WF_OK)
        return status == WF_ERR_MEMORY ? wf_hipErrorOutOfMemory : wf_hipErrorInvalidImage;
    module *m = wf_hipsim_new(WF_HIPSIM_MODULE, sizeof *m);
    if (!m) {
        wf_sim_unload(simulated);
        return wf_hipsim_no_memory();
    }
    m->object.finalise = finalise;
    m->simulated = simulated;
    m->code = borrowed ? code : NULL;
    m->bytes = bytes;
    m->digest = wf_digest_of(code, bytes);
    *handle = m->object.handle;
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_load(wf_hip_module *handle, const void *image)
{
    REQUIRE(handle && image);
    return load(handle, image, SIZE_MAX, true);
}

wf_hip_error wf_hipsim_load_file(wf_hip_module *handle, const char *path)
{
    REQUIRE(handle && path);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return FAIL(wf_hipErrorFileNotFound, "cannot open %s", path);
    struct stat facts;
    size_t bytes = fstat(file, &facts) == 0 ? (size_t)facts.st_size : 0;
    void *image = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (image == MAP_FAILED)
        return FAIL(wf_hipErrorInvalidImage, "%s is empty or cannot be read", path);
    wf_hip_error error = load(handle, image, bytes, false);
    munmap(image, bytes);
    return error;
}

static bool is_mapped(const char *start, size_t bytes)
{
    size_t into_page = (uintptr_t)start % (size_t)getpagesize();
    return msync((char *)start - into_page, into_page + bytes, MS_ASYNC) == 0;
}

static wf_hip_error check_image(const module *m)
{
    if (!m->code)
        return wf_hipSuccess;
    wf_digest now = is_mapped(m->code, m->bytes) ? wf_digest_of(m->code, m->bytes) : (wf_digest){0};
    if (!wf_digest_equal(now, m->digest))
        return FAIL(wf_hipErrorInvalidImage,
                    "the module's image was freed or changed; HIP does not copy it, so it "
                    "must stay as it is until hipModuleUnload");
    return wf_hipSuccess;
}

static wf_hip_error check_usable(const module *m, int device)
{
    if (!m)
        return wf_hipsim_bad_handle(WF_HIPSIM_MODULE);
    if (m->object.device != device)
        return FAIL(wf_hipErrorInvalidDevice, "the module was loaded on device %d, not %d", m->object.device,
                    device);
    return check_image(m);
}

wf_hip_error wf_hipsim_unload(wf_hip_module handle)
{
    HIP_TRY(wf_hipsim_disturb(WF_HIPSIM_UNSAFE, wf_hipErrorStreamCaptureUnsupported));
    module *m = wf_hipsim_find(handle, WF_HIPSIM_MODULE);
    if (!m)
        return wf_hipsim_bad_handle(WF_HIPSIM_MODULE);
    wf_hip_error error = check_image(m);
    wf_hipsim_delete(&m->object);
    return error;
}

static function *function_for(module *m, const wf_sim_kernel *kernel)
{
    FOR_EACH (function, known, WF_HIPSIM_FUNCTION)
        if (known->kernel == kernel)
            return known;
    function *f = wf_hipsim_new(WF_HIPSIM_FUNCTION, sizeof *f);
    if (f) {
        f->owner = m;
        f->kernel = kernel;
    }
    return f;
}

wf_hip_error wf_hipsim_get_function(wf_hip_function *function_handle, wf_hip_module handle, const char *name)
{
    REQUIRE(function_handle && name && *name);
    module *m = wf_hipsim_find(handle, WF_HIPSIM_MODULE);
    HIP_TRY(check_usable(m, wf_hipsim_current));
    const wf_sim_kernel *kernel = wf_sim_find_kernel(m->simulated, name);
    if (!kernel)
        return FAIL(wf_hipErrorNotFound, "the module has no kernel named %s", name);
    const function *f = function_for(m, kernel);
    if (!f)
        return wf_hipsim_no_memory();
    *function_handle = f->object.handle;
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_get_global(void **address, size_t *bytes, wf_hip_module handle, const char *name)
{
    REQUIRE((address || bytes) && name && *name);
    const module *m = wf_hipsim_find(handle, WF_HIPSIM_MODULE);
    HIP_TRY(check_usable(m, wf_hipsim_current));
    size_t size;
    void *variable = wf_sim_find_global(m->simulated, name, &size);
    if (!variable)
        return FAIL(wf_hipErrorNotFound, "the module has no variable named %s", name);
    if (!wf_hipsim_memory_at(variable)) {
        wf_hipsim_memory *memory = wf_hipsim_new(WF_HIPSIM_MEMORY, sizeof *memory);
        if (!memory)
            return wf_hipsim_no_memory();
        memory->base = variable;
        memory->bytes = size;
        memory->module = handle;
    }
    if (address)
        *address = variable;
    if (bytes)
        *bytes = size;
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_get_kernel(wf_hip_function handle, int device, const wf_sim_kernel **kernel)
{
    const function *f = wf_hipsim_find(handle, WF_HIPSIM_FUNCTION);
    if (!f)
        return wf_hipsim_bad_handle(WF_HIPSIM_FUNCTION);
    *kernel = f->kernel;
    return check_usable(f->owner, device);
}
