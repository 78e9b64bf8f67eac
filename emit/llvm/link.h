/* link.h: links the objects of a program's kernels into one code object, in memory. */
#ifndef WF_EMIT_LLVM_LINK_H
#define WF_EMIT_LLVM_LINK_H

#include "base/elf.h"
#include "base/memory.h"

/* Each object must define all that it uses. The result lives in `arena`, which has no `on_failure`. */
wf_status wf_link(const wf_bytes *objects, size_t count, wf_arena *arena, wf_bytes *linked);

#endif
