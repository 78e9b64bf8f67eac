/* wait_states.h: puts back the wait states that LLVM leaves out where paths meet. */
#ifndef WF_EMIT_LLVM_WAIT_STATES_H
#define WF_EMIT_LLVM_WAIT_STATES_H

#include "emit/llvm/builder.h"

/* Takes an object of one or more kernels, and may replace it. A failure goes to the builder. */
void wf_restore_wait_states(wf_builder *b, LLVMMemoryBufferRef *object);

#endif
