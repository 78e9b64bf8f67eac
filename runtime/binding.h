/* binding.h: a program meets the arguments of one launch.
 *
 * Everything that can be wrong with them is found here, before the first kernel is queued. A binding lives on
 * the stack, and allocates only for a program with hundreds of buffers or sizes.
 */
#ifndef WF_RUNTIME_BINDING_H
#define WF_RUNTIME_BINDING_H

#include "runtime/program.h"

enum { WF_BINDING_WORDS = 768, WF_VECTOR_BYTES = 16 };

struct wf_binding {
    const wf_signature *signature;
    const int64_t *dims;
    int64_t *values; /* of the signature's rows */
    int64_t *spans;  /* per buffer: the bytes from its pointer to the end of its last element */
    int variant_id;

    wf_variant *variant;
    int64_t *variant_values;
    size_t workspace_bytes;

    wf_launch_args args; /* set by the caller; `workspace` is the one in use */

    wf_arena overflow;
    size_t used;
    int64_t words[WF_BINDING_WORDS];
};

/* The steps, in order. After wf_bind_dims, whether it failed or not, wf_unbind is due. */
wf_status wf_bind_dims(wf_binding *b, const wf_signature *signature, const int64_t *dims, size_t dim_count);
/* Checks the pointers and scalars of `args`, and moves to an unaligned variant if the target needs one. */
wf_status wf_bind_arguments(wf_binding *b, const wf_target *target);
/* May be called again, with another variant. */
wf_status wf_bind_variant(wf_binding *b, wf_variant *variant);
/* With no variant bound, as for the reference evaluator, any output may lie exactly on an input. */
wf_status wf_check_overlaps(const wf_binding *b);
void wf_unbind(wf_binding *b);

/* Dims and variant in one step, for looking at a program without launching it. wf_unbind is due. */
wf_status wf_bind_program(wf_binding *b, wf_program_handle *handle, const int64_t *dims, size_t dim_count);

/* The grid of one launch of the bound variant; x is 0 if there is no work. */
void wf_launch_grid(const wf_binding *b, const wf_kernel_launch *launch, uint32_t grid[3]);

static inline bool wf_is_written(const wf_buffer *buffer) { return buffer->is_output || buffer->is_stored; }

#endif
