/* Our declarations of the CUDA driver's ABI, against NVIDIA's header. */
#if __has_include(<cuda.h>)
#define __CUDA_API_VERSION_INTERNAL // NOLINT: CUDA 13 declares the calls of CUDA 12 only then
#include <cuda.h>

#include "runtime/drivers/cuda_api.h"
#include "tests/check.h"

#define SAME_VALUE(name, value) CHECK_EQ(name, value);
#define SAME_TYPE(name, parameters) \
    CHECKF(__builtin_types_compatible_p(__typeof__(name), unsigned parameters), #name " differs");

int main(void)
{
    WF_CUDA_CONSTANTS(SAME_VALUE)
    WF_CUDA_CALLS(SAME_TYPE)
    return check_status();
}
#endif
