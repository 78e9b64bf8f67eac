/* harden.h: keeps a kernel away from the patterns that LLVM's AMDGPU back end or ptxas compiles wrongly. */
#ifndef WF_EMIT_LLVM_HARDEN_H
#define WF_EMIT_LLVM_HARDEN_H

#include "emit/llvm/builder.h"

/* The same value, of which the code generator knows nothing. It costs no instruction. */
wf_ir wf_opaque(wf_builder *b, wf_ir x);
/* x | y, for operands that may turn out to have a word of all ones. */
wf_ir wf_safe_or(wf_builder *b, wf_ir x, wf_ir y);
/* Runs last, so that it also covers our addresses, the math library and an intrinsic's code. */
void wf_harden(wf_builder *b);

#endif
