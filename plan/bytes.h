/* bytes.h: formulas over a tensor's bytes, for the expansion. A block type is a row of its wf_bits_dtype. */
#ifndef WF_PLAN_BYTES_H
#define WF_PLAN_BYTES_H

#include "plan/compose.h"

/* ---- bytes.c ---- */

/* `source` is the node in the DAG, and `node` is the same over primitives. */
wf_ref wf_expand_bitcast(composer *x, const wf_node *source, const wf_node *node);
/* The bytes of an integer's last axis, as `length` integers of another dtype. */
wf_ref wf_recast(composer *x, wf_ref value, wf_dtype to, wf_size length);
/* The integers that a bitcast made these narrow floats from, by way of views; or else `value` itself. */
wf_ref wf_before_bitcast(composer *x, wf_ref value, wf_dtype dtype);

/* [..., n] as [rows, n / size, size]. */
wf_ref wf_in_runs(composer *x, wf_ref value, wf_size size);
/* [rows, ...] with the shape of `like`, but for a last axis of `length`. */
wf_ref wf_as_rows_of(composer *x, wf_ref value, const wf_node *like, wf_size length);

static inline wf_ref word(composer *x, uint32_t bits) { return constant(x, WF_I32, (int32_t)bits); }

/* 0 to count - 1, along the first of `rank` axes. */
static inline wf_ref counting(composer *x, wf_size count, int rank)
{
    wf_node node = {.op = WF_OP_IOTA, .dtype = WF_I32, .rank = (uint8_t)rank};
    node.shape = wf_arena_copy(x->p->arena, (wf_size[]){count, 1}, (size_t)rank, sizeof(wf_size));
    return add(x, node);
}

static inline wf_ref joined(composer *x, wf_ref first, wf_ref second)
{
    wf_node node = view_of(x, WF_OP_CONCAT, first);
    node.args[node.arity++] = second;
    node.axis = node.rank - 1;
    node.shape =
        with_length(x, &node, node.axis, node.shape[node.axis] + node_of(x, second)->shape[node.axis]);
    return add(x, node);
}

/* ---- blocks.c ---- */

wf_ref wf_expand_dequantize(composer *x, const wf_node *source, const wf_node *node);

/* ---- quantize.c ---- */

/* Whether the call is to quantize_q8_1, and is to be a formula. */
bool wf_quantizes_by_formula(const wf_planner *p, const wf_node *call);
wf_ref wf_expand_quantize(composer *x, const wf_node *node);

#endif
