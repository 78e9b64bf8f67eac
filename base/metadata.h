/* metadata.h: what the MessagePack notes of an AMDGPU object or code object say of its kernels. */
#ifndef WF_BASE_METADATA_H
#define WF_BASE_METADATA_H

#include "base/elf.h"
#include "base/memory.h"

typedef struct {
    const char *name; /* "" if the metadata gives none */
    const char *kind; /* .value_kind: "global_buffer", "by_value", "hidden_block_count_x", ... */
    uint32_t offset, size;
    bool hidden; /* the runtime fills it in */
} wf_kernel_argument;

/* A number that the note leaves out is 0. */
typedef struct {
    const char *symbol; /* of the descriptor */
    const wf_kernel_argument *arguments;
    uint32_t argument_count;
    uint32_t max_block, required_block[3];
    uint32_t vgprs, sgprs, lds_bytes, scratch_bytes;
} wf_kernel_metadata;

typedef WF_ARRAY(wf_kernel_metadata) wf_metadata;

/* Lists the kernels of every note, in the file's order. The result lives in `arena`. */
wf_status wf_read_metadata(const wf_elf *elf, wf_arena *arena, wf_metadata *kernels);

#endif
