/* hip_library.h: finds the HIP runtime and binds its functions. */
#ifndef WF_RUNTIME_HIP_LIBRARY_H
#define WF_RUNTIME_HIP_LIBRARY_H

#include "runtime/drivers/hip_api.h"
#include "wavefuse.h"

#define WF_HIP_POINTER(result, name, parameters) __typeof__(result parameters) *name;
typedef struct {
    WF_HIP_CALLS(WF_HIP_POINTER)
    WF_HIP_USER_OBJECT_CALLS(WF_HIP_POINTER) /* NULL in a release where we cannot rely on them */
    wf_hip_get_properties *hipGetDeviceProperties;
    wf_hip_layout layout;                                             /* of what that function writes */
    bool (*hipsimWatch)(bool (*interrupted)(void *user), void *user); /* NULL in the real HIP */
    int version; /* major * 10^7 + minor * 10^5 + patch */
} wf_hip_library;

/* Takes the library that WAVEFUSE_HIP_LIBRARY names, else the copy that the process has loaded, else an
 * installed one. It stays loaded: HIP starts threads, and does not survive dlclose. */
wf_status wf_hip_bind(wf_hip_library *hip);

#endif
