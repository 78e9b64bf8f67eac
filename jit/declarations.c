/* declarations.c: what a trace takes and gives: dims, inputs, scalars, outputs and stores. */
#include "jit/name.h"
#include "jit/number.h"
#include "jit/recorder.h"

#include <stdio.h>
#include <string.h>

uint64_t wf_rule_dim(wf_recorder *r, const wf_recording *step)
{
    wf_symbol *symbol = wf_add_symbol(r, step->name, WF_NO_REF);
    if (r->dag.dims.count == WF_MAX_DIMS)
        wf_refuse(r, WF_ERR_LIMIT, "a trace may have %d dims", WF_MAX_DIMS);
    if (step->number.i < 0 || step->number.i > WF_MAX_ELEMENTS)
        wf_refuse(r, step->number.i < 0 ? WF_ERR_ARGUMENT : WF_ERR_LIMIT,
                  "the default of %s is %lld, and must be from 0 to 2^48", symbol->name,
                  (long long)step->number.i);
    wf_journal(r, &step->number, sizeof step->number);
    symbol->dim = wf_size_dim(r->dag.sizes, (int)r->dag.dims.count);
    r->default_dims[r->dag.dims.count] = step->number.i;
    *WF_PUSH(&r->dag.arena, r->dag.dims) = (wf_dim_decl){symbol->name, step->number.i};
    return (uint64_t)wf_stamp_size(r, symbol->dim);
}

uint64_t wf_rule_size_op(wf_recorder *r, const wf_recording *step)
{
    if (step->op == WF_OP_FLOORDIV && step->stop == 0)
        wf_refuse(r, WF_ERR_ARGUMENT, "division by zero");
    wf_size a = wf_unstamp_size(r, step->start), b = wf_unstamp_size(r, step->stop);
    return (uint64_t)wf_stamp_size(r, wf_size_apply(r->dag.sizes, step->op, a, b));
}

uint64_t wf_rule_require(wf_recorder *r, const wf_recording *step)
{
    wf_require(r, step->start, step->stop, "the trace has a condition on its dims");
    return 0;
}

uint64_t wf_rule_name(wf_recorder *r, const wf_recording *step)
{
    wf_add_symbol(r, step->name, wf_ref_of(r, step->operands[0]));
    return 0;
}

uint64_t wf_rule_label(wf_recorder *r, const wf_recording *step)
{
    wf_ref value = wf_ref_of(r, step->operands[0]);
    wf_insist(r, wf_check_name(step->name));
    char name[WF_MAX_NAME + sizeof ".4294967295"];
    snprintf(name, sizeof name, "%s", step->name);
    wf_symbol *plain = wf_find_symbol(r, name);
    if (plain && plain->value == value)
        return step->operands[0];
    while (plain && wf_find_symbol(r, name))
        snprintf(name, sizeof name, "%s.%u", step->name, ++plain->repeats);
    wf_add_symbol(r, name, value);
    return step->operands[0];
}

static void check_room(wf_recorder *r, uint32_t count, const char *what)
{
    if (count == WF_MAX_DECLARATIONS)
        wf_refuse(r, WF_ERR_LIMIT, "a trace may have %d %s; split it", WF_MAX_DECLARATIONS, what);
}

uint64_t wf_rule_scalar(wf_recorder *r, const wf_recording *step)
{
    wf_check_plain(r, step->dtype);
    check_room(r, r->dag.scalars.count, "scalars");
    wf_node node = {
        .op = WF_OP_SCALAR, .tier = WF_TIER_SCALAR, .dtype = step->dtype, .decl = r->dag.scalars.count};
    node.operand_dtype = wf_dtypes[node.dtype].compute;
    wf_ref ref = wf_intern(r, node);
    const char *name = wf_add_symbol(r, step->name, ref)->name;
    if (!wf_dtype_is_float(node.dtype) &&
        wf_number_cast(step->number, WF_I64, node.dtype).i != step->number.i)
        wf_refuse(r, WF_ERR_ARGUMENT, "the default of %s is %lld, which does not fit %s", name,
                  (long long)step->number.i, wf_dtypes[node.dtype].name);
    wf_journal(r, &step->number, sizeof step->number);
    *WF_PUSH(&r->dag.arena, r->dag.scalars) = (wf_scalar_decl){name, node.dtype, step->number};
    return wf_value_of(r, ref);
}

/* ---- Buffers ---- */

static void check_strides(wf_recorder *r, const wf_buffer *buffer)
{
    const wf_tensor_type *type = &buffer->type;
    int64_t span = 0, reach;
    for (int i = 0; i < type->rank; i++) {
        wf_size stride = buffer->strides[i];
        if (stride < 0)
            wf_refuse(r, WF_ERR_SHAPE, "%s has the stride %lld, and none may be negative", buffer->name,
                      (long long)stride);
        wf_require(r, 0, stride, "a stride may not be negative");
        if (!WF_SIZE_IS_DYNAMIC(stride)) {
            bool known = !WF_SIZE_IS_DYNAMIC(type->shape[i]) && type->shape[i] > 1;
            wf_size_compute(WF_SIZE_MUL, stride, known ? type->shape[i] - 1 : 1, &reach);
            wf_size_compute(WF_SIZE_ADD, span, reach, &span);
        }
        if (wf_dtypes[type->dtype].kind == WF_KIND_BLOCK && i < type->rank - 1)
            wf_require_blocks(r, type->dtype, stride, "a stride");
        else if (wf_dtypes[type->dtype].kind == WF_KIND_BLOCK && stride != 1)
            wf_refuse(r, WF_ERR_SHAPE, "%s comes in blocks, so its last stride must be 1",
                      wf_dtypes[type->dtype].name);
    }
    if (span > WF_MAX_ELEMENTS * WF_MAX_RANK)
        wf_refuse(r, WF_ERR_LIMIT, "the strides of %s span more than 2^51 elements", buffer->name);
}

static wf_buffer *add_buffer(wf_recorder *r, const char *name, const wf_tensor_type *type,
                             const wf_size *strides)
{
    check_room(r, r->dag.buffers.count, "inputs and outputs");
    *WF_PUSH(&r->dag.arena, r->stored_whole) = false;
    wf_buffer *buffer = WF_PUSH(&r->dag.arena, r->dag.buffers);
    buffer->name = name;
    buffer->type = *type;
    for (int i = type->rank; i-- > 0;)
        buffer->strides[i] =
            i == type->rank - 1 ? 1 : wf_size_mul(r->dag.sizes, buffer->strides[i + 1], type->shape[i + 1]);
    size_t bytes = (size_t)type->rank * sizeof(wf_size);
    buffer->is_dense = true;
    for (int i = 0; strides && i < type->rank; i++) {
        wf_size stride = wf_check_size(r, strides[i]);
        buffer->is_dense &= stride == buffer->strides[i];
        buffer->strides[i] = stride;
    }
    if (!buffer->is_dense)
        check_strides(r, buffer);
    wf_journal(r, buffer->strides, bytes);
    return buffer;
}

uint64_t wf_rule_input(wf_recorder *r, const wf_recording *step)
{
    wf_check_dtype(r, step->dtype);
    wf_tensor_type type = wf_given_shape(r, step->dtype, step);
    wf_check_shape(r, type.dtype, type.rank, type.shape);
    wf_node node = {
        .op = WF_OP_INPUT, .tier = WF_TIER_RANK_0, .dtype = step->dtype, .decl = r->dag.buffers.count};
    node.operand_dtype = wf_dtypes[node.dtype].compute;
    node.rank = (uint8_t)step->rank;
    node.shape = type.shape;
    wf_ref ref = wf_intern(r, node);
    add_buffer(r, wf_add_symbol(r, step->name, ref)->name, &type, step->strides);
    return wf_value_of(r, ref);
}

/* No two elements share memory if each stride clears the span of the axes with smaller ones. */
static void check_no_overlap(wf_recorder *r, const wf_buffer *buffer)
{
    if (buffer->is_dense)
        return;
    wf_sizes *sizes = r->dag.sizes;
    const wf_tensor_type *type = &buffer->type;
    int64_t dims[WF_MAX_DIMS]; /* to order the axes by; a dim of 0 or 1 would make ties */
    for (uint32_t i = 0; i < r->dag.dims.count; i++)
        dims[i] = r->default_dims[i] > 2 ? r->default_dims[i] : 2;
    int order[WF_MAX_RANK], count = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] == 0)
            return;
        if (type->shape[axis] == 1)
            continue;
        int at = count++;
        int64_t stride = wf_size_at(sizes, buffer->strides[axis], dims);
        for (; at > 0 && wf_size_at(sizes, buffer->strides[order[at - 1]], dims) >= stride; at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
    wf_size span = 1;
    for (int i = 0; i < count; i++) {
        wf_size stride = buffer->strides[order[i]], size = type->shape[order[i]];
        if (wf_size_at(sizes, span, r->default_dims) > wf_size_at(sizes, stride, r->default_dims) &&
            wf_size_at(sizes, size, r->default_dims) > 1)
            wf_refuse(r, WF_ERR_SHAPE,
                      "%s is written, but with shape %s and strides %s its elements may overlap",
                      buffer->name, wf_shape_text(r, type->rank, type->shape),
                      wf_shape_text(r, type->rank, buffer->strides));
        /* At least one of span <= stride, size <= 1, and an empty tensor. */
        wf_size slack = wf_size_sub(sizes, stride, span), steps = wf_size_sub(sizes, size, 1);
        if (!wf_size_at_most(sizes, 0, slack)) {
            wf_size elements = wf_size_product(sizes, type->shape, type->rank);
            wf_size excuse = wf_size_min(sizes, steps, elements);
            wf_require(r, wf_size_min(sizes, wf_size_sub(sizes, 0, slack), excuse), 0,
                       "the elements of a buffer that is written may not overlap");
        }
        span = wf_size_add(sizes, span, wf_size_mul(sizes, stride, steps));
    }
}

/* ---- Results ---- */

static void add_result(wf_recorder *r, wf_result result)
{
    check_room(r, r->dag.results.count, "outputs and stores");
    wf_journal(r, &result, sizeof result);
    *WF_PUSH(&r->dag.arena, r->dag.results) = result;
}

static _Noreturn void refuse_stored_output(wf_recorder *r, const char *name)
{
    wf_refuse(r, WF_ERR_ARGUMENT,
              "'%s' would name both an output and a stored input; give the output another name", name);
}

uint64_t wf_rule_output(wf_recorder *r, const wf_recording *step)
{
    wf_ref value = wf_ref_of(r, step->operands[0]);
    wf_symbol *symbol = step->name ? wf_find_symbol(r, step->name) : NULL;
    if (!symbol || symbol->value != value)
        symbol = wf_add_symbol(r, step->name, value);
    if (symbol->is_output)
        wf_refuse(r, WF_ERR_ARGUMENT, "'%s' is already an output", symbol->name);
    symbol->is_output = true;
    wf_journal(r, symbol->name, strlen(symbol->name));

    value = wf_settle(r, value);
    const wf_node *x = wf_node_at(r, value);
    if (x->op == WF_OP_INPUT && r->dag.buffers.at[x->decl].is_stored &&
        r->dag.buffers.at[x->decl].name == symbol->name)
        refuse_stored_output(r, symbol->name);
    wf_tensor_type type = wf_type_of(x);
    wf_buffer *buffer = add_buffer(r, symbol->name, &type, step->strides);
    buffer->is_output = true;
    check_no_overlap(r, buffer);
    add_result(r, (wf_result){r->dag.buffers.count - 1, value, WF_NO_REF, false});
    return 0;
}

/* The operands are the input, the value, and perhaps an index. With the op `add`, the store adds. */
uint64_t wf_rule_store(wf_recorder *r, const wf_recording *step)
{
    wf_ref target = wf_ref_of(r, step->operands[0]), value = wf_ref_of(r, step->operands[1]);
    wf_ref index = step->count > 2 ? wf_ref_of(r, step->operands[2]) : WF_NO_REF;
    const wf_node *input = wf_node_at(r, target), *x = wf_node_at(r, value);
    if (input->op != WF_OP_INPUT)
        wf_refuse(r, WF_ERR_ARGUMENT,
                  "only an input can be written, and this is the result of %s; use an output",
                  wf_ops[input->op].name);
    wf_buffer *buffer = &r->dag.buffers.at[input->decl];
    if (buffer->is_stored && (index == WF_NO_REF || r->stored_whole.at[input->decl]))
        wf_refuse(r, WF_ERR_ARGUMENT, "%s is already stored to; only stores with an index may share an input",
                  buffer->name);
    if (wf_find_symbol(r, buffer->name)->is_output)
        refuse_stored_output(r, buffer->name);
    if (x->dtype != input->dtype &&
        (wf_dtypes[x->dtype].kind == WF_KIND_BLOCK || wf_dtypes[input->dtype].kind == WF_KIND_BLOCK))
        wf_refuse(r, WF_ERR_DTYPE,
                  "%s is %s but the value is %s, and a block type converts only by an intrinsic",
                  buffer->name, wf_dtypes[input->dtype].name, wf_dtypes[x->dtype].name);
    bool adds = step->op == WF_OP_ADD;
    if (adds && wf_dtypes[input->dtype].kind == WF_KIND_BLOCK)
        wf_refuse(r, WF_ERR_DTYPE, "%s is %s, and a block type cannot be added to; keep the sums in floats",
                  buffer->name, wf_dtypes[input->dtype].name);
    wf_tensor_type written = index == WF_NO_REF ? buffer->type : wf_gathered_type(r, target, index);
    wf_check_broadcast(r, "the value", x, written.rank, written.shape);
    check_no_overlap(r, buffer);
    buffer->is_stored = true;
    r->stored_whole.at[input->decl] = index == WF_NO_REF;
    add_result(r, (wf_result){input->decl, value, index, adds});
    return 0;
}
