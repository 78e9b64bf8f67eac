/* attention.h: how the planner holds attention.
 *
 * It is the anchor ATTEND(scores, v, lists..), which stands for matmul(softmax(scores), v). The scores are
 * any pointwise work on SCORES(q, kT). They, and the PAGED views of a pool, are virtual: they may be far
 * larger than any memory, and are never stored. The plan keeps the rows of the result, and its `reduced` axis
 * is the result's last, so that the anchor LSE is an ordinary value for each row.
 */
#ifndef WF_PLAN_ATTENTION_H
#define WF_PLAN_ATTENTION_H

#include "plan/compose.h"

/* attention.c: the op. `node` has primitives for operands. */
wf_ref wf_expand_attention(composer *x, const wf_node *node);
/* The scores have `batch_axes` leading axes that k or v has too. `lists` follow wf_attention_part from
 * WF_PART_WINDOW on, with WF_NO_REF for none. The next primitive is the LSE. */
wf_ref wf_add_attend(composer *x, const wf_node *like, wf_ref scores, wf_ref v, int batch_axes,
                     const wf_ref *lists, wf_attention_shape shape);
/* Marks the SCORES and PAGED primitives from `first` to `last`, and all there that is made of them. */
void wf_mark_virtual(composer *x, wf_ref first, wf_ref last);

/* attention_pattern.c: a product of the DAG, which is now the primitive `product`, as attention if it is
 * that. */
wf_ref wf_match_attention(composer *x, wf_ref product);

#endif
