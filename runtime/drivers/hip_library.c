/* hip_library.c: which libamdhip64 we call. The host's copy comes before any other, because a second copy
 * would not know the host's streams and memory. */
#include "runtime/drivers/hip_library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/library.h"

static wf_status open_library(void **library)
{
    const char *chosen = secure_getenv("WAVEFUSE_HIP_LIBRARY");
    if (chosen && *chosen) {
        *library = wf_library_open(chosen);
        return *library ? WF_OK : wf_fail(WF_ERR_LIBRARY, "cannot open WAVEFUSE_HIP_LIBRARY: %s", dlerror());
    }
    *library = wf_library_of_host("libamdhip64");
    if (*library)
        return WF_OK;
    /* Loading HIP brings a whole LLVM into the process. Without a kernel driver (dxg is WSL's), spare it
     * that. */
    if (access("/dev/kfd", F_OK) != 0 && access("/dev/dxg", F_OK) != 0)
        return wf_fail(
            WF_ERR_NO_DEVICE,
            "no AMD GPU: this machine has no /dev/kfd; the device \"sim\" runs the same kernels without one");
    static const char *const files[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                        "libamdhip64.so", NULL};
    *library = wf_library_of_rocm(NULL, files);
    if (!*library)
        return wf_fail(
            WF_ERR_NO_DEVICE,
            "no AMD GPU can be used: libamdhip64.so was not found; install ROCm 5.3 or later, or set "
            "WAVEFUSE_HIP_LIBRARY to its path");
    return WF_OK;
}

static wf_status bind(void *library, const char *names, void *pointers)
{
    const char *missing = wf_library_bind(library, names, pointers);
    return missing
               ? wf_fail(WF_ERR_LIBRARY, "the HIP library has no %s; ROCm 5.3 or later is needed", missing)
               : WF_OK;
}

wf_status wf_hip_bind(wf_hip_library *hip)
{
#define NAME(result, name, parameters) WF_SYMBOL(name)
    void *library;
    *hip = (wf_hip_library){0};
    WF_TRY(open_library(&library));
    WF_TRY(bind(library, WF_HIP_CALLS(NAME), hip));
    hip->hipRuntimeGetVersion(&hip->version);
    if (hip->version >= WF_HIP_USER_OBJECTS_FROM)
        WF_TRY(bind(library, WF_HIP_USER_OBJECT_CALLS(NAME), (void *)&hip->hipUserObjectCreate));
    wf_library_bind(library, WF_SYMBOL(hipsimWatch), (void *)&hip->hipsimWatch);
    void *properties = (void *)&hip->hipGetDeviceProperties;
    bool older = wf_library_bind(library, WF_SYMBOL(hipGetDevicePropertiesR0600), properties) != NULL;
    hip->layout = older ? WF_HIP_R0000 : WF_HIP_R0600;
    return older ? bind(library, WF_SYMBOL(hipGetDeviceProperties), properties) : WF_OK;
}
