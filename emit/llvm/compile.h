/* compile.h: from finished kernels to objects. */
#ifndef WF_EMIT_LLVM_COMPILE_H
#define WF_EMIT_LLVM_COMPILE_H

#include "emit/llvm/builder.h"

/* Runs a pipeline, written as for `opt`, on a module of the builder's context, which keeps a failure. */
void wf_run_passes(wf_builder *b, LLVMModuleRef module, const char *pipeline);

typedef struct {
    wf_builder *builder;
    uint32_t holder;            /* the number of the kernel whose `object` has this one's code */
    LLVMMemoryBufferRef object; /* an ELF object or PTX; NULL but in a holder */
    char *ir;                   /* the optimised module's text, for LLVMDisposeMessage */
} wf_kernel_code;

/* The kernels from `first` to before `end`, which were built in one context. */
typedef struct {
    LLVMContextRef context;
    uint32_t first, end;
} wf_batch;

/* Optimises, generates code and closes the batch. Each batch may have a thread of its own. */
wf_status wf_compile_batch(wf_batch *batch, wf_kernel_code *kernels, bool keep_ir);
/* Releases the context, if that is still to do. Objects and texts stay. */
void wf_batch_close(wf_batch *batch, const wf_kernel_code *kernels);

#endif
