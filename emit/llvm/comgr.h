/* comgr.h: links objects through AMD's comgr, the reference for our own linker. */
#ifndef WF_EMIT_LLVM_COMGR_H
#define WF_EMIT_LLVM_COMGR_H

#include "base/elf.h"
#include "base/memory.h"
#include "base/target.h"

/* Opens the file that WAVEFUSE_COMGR_LIBRARY names, or else the copy that the host has loaded, the one beside
 * its HIP, or an installed one. The result lives in `arena`. */
wf_status wf_comgr_link(const wf_target *target, const wf_bytes *objects, size_t count, wf_arena *arena,
                        wf_bytes *linked);

#endif
