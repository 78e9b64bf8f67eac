/* bytes.c: the types of the operations that read a tensor's bytes: bitcast and dequantize. */
#include "jit/recorder.h"

static wf_ref add_node(wf_recorder *r, wf_opcode op, wf_ref x, const wf_tensor_type *type)
{
    wf_check_shape(r, type->dtype, type->rank, type->shape);
    return wf_intern(r, (wf_node){.op = op,
                                  .arity = 1,
                                  .args = {x},
                                  .tier = WF_TIER_RANK_0,
                                  .dtype = type->dtype,
                                  .operand_dtype = wf_node_at(r, x)->dtype,
                                  .rank = (uint8_t)type->rank,
                                  .shape = type->shape});
}

/* The length of the last axis once its bytes are read as `dtype`. */
static wf_size scaled_length(wf_recorder *r, const wf_tensor_type *type, wf_dtype dtype)
{
    wf_sizes *sizes = r->dag.sizes;
    const wf_dtype_info *from = &wf_dtypes[type->dtype], *to = &wf_dtypes[dtype];
    if (type->rank == 0)
        wf_refuse(r, WF_ERR_SHAPE,
                  "%s and %s differ in width, and rank 0 has no axis to scale; reshape to [1] first",
                  from->name, to->name);
    wf_size bytes =
        wf_size_mul(sizes, wf_size_div(sizes, type->shape[type->rank - 1], from->elements), from->bytes);
    wf_size items = wf_size_div(sizes, bytes, to->bytes);
    if (!wf_require_equal(r, wf_size_mul(sizes, items, to->bytes), bytes,
                          "no byte of the last axis may be left over"))
        wf_refuse(r, WF_ERR_SHAPE,
                  "the last axis of %s%s has %s bytes, but %s needs a multiple of %d; slice or reshape it",
                  from->name, wf_shape_text(r, type->rank, type->shape), wf_size_text(r, bytes), to->name,
                  to->bytes);
    return wf_size_mul(sizes, items, to->elements);
}

static wf_ref bitcast(wf_recorder *r, wf_ref x, wf_dtype dtype)
{
    wf_check_dtype(r, dtype);
    wf_tensor_type type = wf_type_of(wf_node_at(r, x));
    const wf_dtype_info *from = &wf_dtypes[type.dtype], *to = &wf_dtypes[dtype];
    if (from->bytes != to->bytes || from->elements != to->elements)
        type.shape[type.rank ? type.rank - 1 : 0] = scaled_length(r, &type, dtype);
    type.dtype = dtype;
    return add_node(r, WF_OP_BITCAST, x, &type);
}

static wf_ref dequantize(wf_recorder *r, wf_ref x)
{
    wf_tensor_type type = wf_type_of(wf_node_at(r, x));
    if (!wf_is_block(type.dtype))
        wf_refuse(r, WF_ERR_DTYPE,
                  "it takes a block type, not %s; use cast, or bitcast bytes to their block type",
                  wf_dtypes[type.dtype].name);
    type.dtype = WF_F32;
    return add_node(r, WF_OP_DEQUANTIZE, x, &type);
}

uint64_t wf_rule_bytes(wf_recorder *r, const wf_recording *step)
{
    if (step->count != 1 || !step->operands || step->attribute) /* by way of wf_call */
        wf_refuse(r, WF_ERR_ARGUMENT, "it takes one operand and no attribute");
    wf_ref x = wf_settle(r, wf_ref_of(r, step->operands[0]));
    return wf_value_of(r, step->op == WF_OP_BITCAST ? bitcast(r, x, step->dtype) : dequantize(r, x));
}
