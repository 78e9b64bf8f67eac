/* bytes.c: bitcast, as floats to integers, integers joined or parted, and integers to floats. */
#include "plan/bytes.h"

wf_ref wf_in_runs(composer *x, wf_ref value, wf_size size)
{
    wf_sizes *sizes = x->p->sizes;
    const wf_node *node = node_of(x, value);
    wf_size rows = wf_size_product(sizes, node->shape, node->rank - 1);
    return reshaped(x, value, 3,
                    (wf_size[]){rows, wf_size_div(sizes, node->shape[node->rank - 1], size), size});
}

wf_ref wf_as_rows_of(composer *x, wf_ref value, const wf_node *like, wf_size length)
{
    const wf_node *node = node_of(x, value);
    int last = like->rank - 1;
    wf_size own = wf_size_product(x->p->sizes, node->shape + 1, node->rank - 1);
    value = reshaped(x, value, like->rank, with_length(x, like, last, own));
    /* k and k // 32 * 32 are equal at every launch, but a reshape between them would divide at run time. */
    return own == length ? value : sliced(x, value, last, 0, length, 1);
}

wf_ref wf_recast(composer *x, wf_ref value, wf_dtype to, wf_size length)
{
    wf_node from = *node_of(x, value);
    int have = wf_dtypes[from.dtype].bytes, want = wf_dtypes[to].bytes, last = from.rank - 1;
    if (have == want) {
        value = cast(x, value, to);
        return from.rank == 0 || from.shape[last] == length ? value : sliced(x, value, last, 0, length, 1);
    }
    if (have > want) {
        wf_ref args[] = {wf_in_runs(x, value, 1), counting(x, have / want, 1)};
        return wf_as_rows_of(x, apply_as(x, WF_OP_PART, to, 2, args), &from, length);
    }
    if (want == 8 && have < 4)
        return wf_recast(x, wf_recast(x, value, WF_I32, wf_size_mul(x->p->sizes, length, 2)), to, length);
    wf_ref parts[4];
    for (int i = 0; i < want / have; i++)
        parts[i] = sliced(x, value, last, i, length, want / have);
    return apply_as(x, WF_OP_JOIN, to, want / have, parts);
}

/* A narrow float loses a NaN's payload on its way through f32. So one that only views separate from memory,
 * or from a bitcast, is moved as an integer. WF_NO_REF for any other. */
static wf_ref as_moved(composer *x, wf_ref value, wf_dtype dtype, int *budget)
{
    wf_node node = *node_of(x, value);
    bool is_view = wf_op_row(node.op)->kind == WF_CLASS_VIEW;
    if (wf_prim(x->p, value)->stored != dtype || --*budget < 0)
        return WF_NO_REF;
    if (node.op == WF_OP_FROM_BITS)
        return node.args[0];
    for (int i = 0; is_view && i < (node.op == WF_OP_CONCAT ? 2 : 1); i++)
        if ((node.args[i] = as_moved(x, node.args[i], dtype, budget)) == WF_NO_REF)
            return WF_NO_REF;
    node.dtype = wf_bits_dtype(dtype);
    return is_view || node.op == WF_OP_INPUT ? add(x, node) : WF_NO_REF;
}

static wf_ref moved_bits(composer *x, wf_ref value, wf_dtype dtype)
{
    return wf_dtype_is_narrow(dtype) ? as_moved(x, value, dtype, &(int){WF_ANCHOR_NODES}) : WF_NO_REF;
}

wf_ref wf_before_bitcast(composer *x, wf_ref value, wf_dtype dtype)
{
    const wf_node *under = node_of(x, value);
    for (int depth = 0; wf_op_row(under->op)->kind == WF_CLASS_VIEW && depth < WF_ANCHOR_NODES; depth++)
        under = node_of(x, under->args[0]);
    wf_ref bits = under->op == WF_OP_FROM_BITS ? moved_bits(x, value, dtype) : WF_NO_REF;
    return bits == WF_NO_REF ? value : bits;
}

static wf_ref as_integers(composer *x, wf_ref value, wf_dtype dtype)
{
    if (wf_dtypes[dtype].kind != WF_KIND_FLOAT)
        return dtype == WF_BOOL ? cast(x, value, WF_U8) : value;
    wf_ref bits = moved_bits(x, value, dtype);
    return bits == WF_NO_REF ? bits_of(x, value, dtype) : bits;
}

wf_ref wf_expand_bitcast(composer *x, const wf_node *source, const wf_node *node)
{
    wf_dtype to = source->dtype;
    wf_dtype_kind kind = wf_dtypes[to].kind;
    wf_ref bits =
        wf_recast(x, as_integers(x, node->args[0], source->operand_dtype),
                  kind == WF_KIND_INT ? to : wf_bits_dtype(to), node->rank ? node->shape[node->rank - 1] : 1);
    return kind == WF_KIND_FLOAT ? apply_as(x, WF_OP_FROM_BITS, to, 1, &bits)
                                 : cast(x, bits, plain_dtype(to));
}
