/* unit.h: a program's kernels on their way through LLVM and the linker. */
#ifndef WF_EMIT_UNIT_H
#define WF_EMIT_UNIT_H

#include "base/text.h"
#include "emit/executable.h"
#include "emit/ir.h"

typedef struct wf_unit wf_unit;

/* `flags` are the compile flags. LLVM is loaded when the first kernel begins. */
wf_status wf_unit_new(const wf_target *target, uint32_t flags, bool keep_ir, wf_unit **unit);
/* Safe at any point, also with a kernel half built. */
void wf_unit_free(wf_unit *unit);

typedef struct {
    const char *name;
    int block;
    int waves_per_simd; /* the least occupancy to allocate registers for, or 0 */
} wf_kernel_signature;

/* Starts a kernel, with the builder at its entry. Kernels are built one at a time, and are numbered from 0. A
 * failure on the way is kept in the builder and reported at the end, which also adds the return. */
wf_status wf_unit_begin_kernel(wf_unit *unit, const wf_kernel_signature *signature, wf_builder **b);
wf_status wf_unit_end_kernel(wf_unit *unit, wf_builder *b);

/* Generates code for the kernels that have none yet. */
wf_status wf_unit_compile(wf_unit *unit);
/* Fills in the counts of a compiled kernel, where the target's code has them. */
wf_status wf_unit_resources(const wf_unit *unit, uint32_t number, wf_kernel_info *info);
/* Compiled kernels share objects. This names a kernel's, by the number of the first kernel in it. */
uint32_t wf_unit_object(const wf_unit *unit, uint32_t number);
/* Fills the executable's code, and its IR if that is kept. `numbers` has one for each of its kernels, and
 * holds all of an object's kernels or none. Its arena has no `on_failure` during this call. */
wf_status wf_unit_link(const wf_unit *unit, const uint32_t *numbers, wf_executable *executable);

/* For a cache's key: appends the size and time of each outside file that shapes the code, and loads none. */
void wf_toolchain_identity(const wf_target *target, wf_text *key);

/* The disassembly of a code object, with kernel names and branch labels; PTX is returned as it is. */
wf_status wf_disassemble(const wf_target *target, const void *code, size_t code_bytes, char **text);

#endif
