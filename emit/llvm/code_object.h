/* code_object.h: what the compiler learns from a kernel's object, and what it asks of a linked one. */
#ifndef WF_EMIT_LLVM_CODE_OBJECT_H
#define WF_EMIT_LLVM_CODE_OBJECT_H

#include "base/elf.h"
#include "base/target.h"
#include "emit/executable.h"

/* Fills in what the object says of the kernel that `info` names. Fails if that asks for hidden arguments. */
wf_status wf_read_kernel_info(wf_bytes object, wf_kernel_info *info);

/* comgr checks neither the chip nor that every symbol is defined, so its success proves little. */
wf_status wf_check_code_object(wf_bytes file, const wf_target *target, size_t kernel_count);

#endif
