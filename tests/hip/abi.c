/* abi.c: what we declare of HIP, against HIP's own header. If this compiles, they agree. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <assert.h>
#include <hip/hip_runtime_api.h>

#include "runtime/hipsim/api.h"
#include "tests/check.h"

#define SAME_VALUE(name, value) static_assert((int)wf_##name == (int)name, #name);
WF_HIP_CONSTANTS(SAME_VALUE)
WF_HIPSIM_CONSTANTS(SAME_VALUE)
WF_HIPSIM_ERRORS(SAME_VALUE)

#define SAME_TYPE(result, name, parameters) \
    static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);
#define SAME_CALL(name, parameters, work) SAME_TYPE(wf_hip_error, name, parameters)
WF_HIP_CALLS(SAME_TYPE)
WF_HIPSIM_QUERIES(SAME_TYPE)
WF_HIPSIM_CALLS(SAME_CALL)
WF_HIPSIM_RELEASES(SAME_CALL)
#if HIP_VERSION_MAJOR >= 6
WF_HIP_USER_OBJECT_CONSTANTS(SAME_VALUE)
WF_HIP_USER_OBJECT_CALLS(SAME_TYPE)
WF_HIPSIM_USER_OBJECT_CALLS(SAME_CALL)
#endif
SAME_TYPE(wf_hip_error, hipGetDeviceProperties, (hipDeviceProp_t *, int))

#define SAME_OFFSET(type, field, offset) static_assert(offsetof(type, field) == (offset), #field);
#define IN_R0000(field, first, second) SAME_OFFSET(properties_r0000, field, first)
#define IN_R0600(field, first, second) SAME_OFFSET(hipDeviceProp_t, field, second)
#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
typedef hipDeviceProp_tR0000 properties_r0000;
WF_HIP_PROPERTIES(IN_R0600)
static_assert(sizeof(hipDeviceProp_t) == WF_HIP_R0600_SIZE, "the second layout's size");
#else
typedef hipDeviceProp_t properties_r0000;
#endif
WF_HIP_PROPERTIES(IN_R0000)
static_assert(sizeof(properties_r0000) == WF_HIP_R0000_SIZE, "the first layout's size");

/* Pointers cannot be compared in a constant expression. */
int main(void)
{
    CHECK(WF_HIP_LAUNCH_PARAM_BUFFER_POINTER == HIP_LAUNCH_PARAM_BUFFER_POINTER);
    CHECK(WF_HIP_LAUNCH_PARAM_BUFFER_SIZE == HIP_LAUNCH_PARAM_BUFFER_SIZE);
    CHECK(WF_HIP_LAUNCH_PARAM_END == HIP_LAUNCH_PARAM_END);
    CHECK(WF_HIP_STREAM_PER_THREAD == hipStreamPerThread);
#ifdef hipStreamLegacy
    CHECK(WF_HIP_STREAM_LEGACY == hipStreamLegacy);
#endif
    return check_status();
}
