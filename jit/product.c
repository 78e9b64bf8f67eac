/* product.c: the dtype and shape of a matrix product. */
#include "jit/number.h"
#include "jit/recorder.h"

static _Noreturn void refuse(wf_recorder *r, wf_status status, const wf_node *a, const wf_node *b,
                             const char *why)
{
    wf_refuse(r, status, "a is %s%s and b is %s%s, but %s", wf_dtypes[a->dtype].name,
              wf_shape_text(r, a->rank, a->shape), wf_dtypes[b->dtype].name,
              wf_shape_text(r, b->rank, b->shape), why);
}

static wf_dtype operand_dtype(wf_recorder *r, const wf_node *a, const wf_node *b)
{
    if (wf_dtypes[a->dtype].kind == WF_KIND_BLOCK || wf_dtypes[b->dtype].kind == WF_KIND_BLOCK)
        refuse(r, WF_ERR_DTYPE, a, b, "a block type cannot be multiplied as it is; dequantize it first");
    wf_dtype dtype = wf_promote(a->dtype, b->dtype);
    if (!wf_dtype_is_float(dtype) && dtype != WF_I8)
        refuse(r, WF_ERR_DTYPE, a, b, "they must promote to a float or to i8; cast them first");
    return dtype;
}

uint64_t wf_rule_product(wf_recorder *r, const wf_recording *step)
{
    wf_node node = {.op = WF_OP_MATMUL, .arity = 2};
    for (int i = 0; i < 2; i++)
        node.args[i] = wf_ref_of(r, step->operands[i]);
    const wf_node *a = wf_node_at(r, node.args[0]), *b = wf_node_at(r, node.args[1]);
    if (a->rank < 2 || b->rank < 2)
        refuse(r, WF_ERR_SHAPE, a, b, "each needs two axes or more; reshape a vector to [1, k] or [k, 1]");
    if (a->shape[a->rank - 1] != b->shape[b->rank - 2])
        refuse(r, WF_ERR_SHAPE, a, b,
               "the last axis of a must equal the last but one of b; permute b if it is stored as [n, k]");

    wf_size shape[WF_MAX_RANK];
    node.rank = a->rank > b->rank ? a->rank : b->rank;
    node.shape = shape;
    node.axis = a->rank - 1;
    shape[node.rank - 1] = b->shape[b->rank - 1];
    shape[node.rank - 2] = a->shape[a->rank - 2];
    for (int back = 3; back <= node.rank; back++) {
        wf_size x = back <= a->rank ? a->shape[a->rank - back] : 1;
        wf_size y = back <= b->rank ? b->shape[b->rank - back] : 1;
        if (x != y && x != 1 && y != 1)
            refuse(r, WF_ERR_SHAPE, a, b, "the axes before their last two must be equal or 1");
        shape[node.rank - back] = x == 1 ? y : x;
    }
    node.dtype = node.operand_dtype = operand_dtype(r, a, b);
    if (wf_dtypes[node.dtype].bytes == 1)
        node.dtype = node.dtype == WF_I8 ? WF_I32 : WF_F32;
    wf_check_shape(r, node.dtype, node.rank, shape);
    return wf_value_of(r, wf_intern(r, node));
}
