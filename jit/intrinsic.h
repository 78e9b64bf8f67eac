/* intrinsic.h: the registry of hand-written kernels. Entries are never moved or removed. */
#ifndef WF_JIT_INTRINSIC_H
#define WF_JIT_INTRINSIC_H

#include "base/hash.h"
#include "base/target.h"
#include "jit/size.h"

/* An intrinsic that ships with the library, and the code that the build made of its kernels. */
typedef struct {
    const wf_intrinsic *rules;
    const wf_bitcode *bitcode;
    const int *bitcode_count;
} wf_builtin;

/* A higher layer hands over its table as the library loads. It ends with a zeroed row, and is not read until
 * an intrinsic is first needed. */
void wf_offer_builtins(const wf_builtin *table);
/* Fails only if the built-in intrinsics cannot be registered; the look-ups below then find nothing. */
wf_status wf_load_intrinsics(void);
/* The one after `previous`, or the first for NULL. */
const wf_intrinsic *wf_next_intrinsic(const wf_intrinsic *previous);
const wf_intrinsic *wf_find_intrinsic(const char *name);
/* A built-in may have a second form, with the same name and more operands. NULL if it has none. */
const wf_intrinsic *wf_longer_form(const wf_intrinsic *intrinsic);
/* Covers its name, its code, and those of the fused intrinsics that may take its place. */
wf_digest wf_intrinsic_digest(const wf_intrinsic *intrinsic);
/* The intrinsic that computes outer(inner(...)), or NULL. */
const wf_intrinsic *wf_find_fused_intrinsic(const wf_intrinsic *inner, const wf_intrinsic *outer);
/* NULL if it has no kernel for the target. */
const wf_bitcode *wf_intrinsic_bitcode(const wf_intrinsic *intrinsic, const char *target);

/* What an intrinsic's rules are handed, with the state behind its callbacks. */
typedef struct {
    wf_intrinsic_call call;
    wf_sizes *sizes;
    const int64_t *typical_dims;
} wf_call_site;

/* Fills all but the target's part. */
void wf_call_site_init(wf_call_site *site, const wf_intrinsic *intrinsic, const wf_tensor_type *operands,
                       int64_t attribute, wf_sizes *sizes, const int64_t *typical_dims);
/* Fills the target's part, and calls the geometry rule. Its answer is not checked. */
wf_intrinsic_geometry wf_ask_geometry(wf_call_site *site, const wf_intrinsic *intrinsic,
                                      const wf_target *target, uint32_t flags);

#endif
