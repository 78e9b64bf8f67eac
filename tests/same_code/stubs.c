/* stubs.c: every call of HIP and CUDA that recorder.c does not define does nothing, and succeeds. */
#include "runtime/drivers/cuda_api.h"
#include "runtime/drivers/hip_api.h"

static unsigned succeed(void) { return 0; }

#define CUDA_STUB(name, parameters) unsigned name(void) __attribute__((weak, alias("succeed")));
#define HIP_STUB(result, name, parameters) CUDA_STUB(name, parameters)
WF_CUDA_CALLS(CUDA_STUB)
WF_HIP_CALLS(HIP_STUB)
/* What earlier commits bind. */
CUDA_STUB(hipStreamIsCapturing, ()) CUDA_STUB(cuStreamIsCapturing, ())
