/* builtin.c: hands the built-in intrinsics to the registry, which knows nothing of them. */
#include "emit/intrinsics/builtin.h"

#include "jit/intrinsic.h"

#define ROW(name) {&wf_##name##_intrinsic, wf_##name##_bitcode, &wf_##name##_bitcode_count},
const wf_builtin wf_builtins[] = {WF_BUILTIN_INTRINSICS(ROW){0}};

__attribute__((constructor)) static void offer(void) { wf_offer_builtins(wf_builtins); }
