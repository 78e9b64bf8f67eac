/* views.c: the shapes of views, and the leaves that are not declared. A view that changes nothing is its
 * operand. */
#include "jit/number.h"
#include "jit/recorder.h"

#include <string.h>

static wf_ref add_view(wf_recorder *r, wf_node node, const wf_tensor_type *type)
{
    wf_check_shape(r, type->dtype, type->rank, type->shape);
    node.tier = WF_TIER_RANK_0;
    node.dtype = type->dtype;
    node.operand_dtype = wf_dtypes[type->dtype].compute;
    node.rank = (uint8_t)type->rank;
    node.shape = type->shape;
    return wf_intern(r, node);
}

static bool has_shape(const wf_node *x, const wf_tensor_type *type)
{
    return x->rank == type->rank && memcmp(x->shape, type->shape, x->rank * sizeof(wf_size)) == 0;
}

wf_tensor_type wf_given_shape(wf_recorder *r, wf_dtype dtype, const wf_recording *step)
{
    wf_check_rank(r, step->rank, step->shape);
    wf_tensor_type type = {.dtype = dtype, .rank = step->rank};
    for (int i = 0; i < type.rank; i++)
        type.shape[i] = wf_check_size(r, step->shape[i]);
    return type;
}

uint64_t wf_rule_leaf(wf_recorder *r, const wf_recording *step)
{
    if (step->op == WF_OP_CONSTANT)
        return wf_value_of(r, wf_literal(r, step->dtype, step->number));
    if (step->op == WF_OP_IOTA) {
        wf_tensor_type type = wf_given_shape(r, WF_I32, step);
        wf_node node = {.op = WF_OP_IOTA, .axis = wf_check_axis(r, step->axis, type.rank)};
        wf_size length = type.shape[node.axis], longest = INT64_C(1) << 31;
        if (WF_SIZE_IS_DYNAMIC(length))
            wf_require(r, length, longest, "its indices must fit i32");
        else if (length > longest)
            type.dtype = WF_I64;
        return wf_value_of(r, add_view(r, node, &type));
    }
    wf_size size = wf_check_size(r, step->start);
    if (!WF_SIZE_IS_DYNAMIC(size))
        return wf_value_of(r, wf_literal(r, WF_I64, (wf_number){.i = size}));
    wf_node node = {.op = WF_OP_SIZE, .dtype = WF_I64, .operand_dtype = WF_I64, .start = size};
    return wf_value_of(r, wf_intern(r, node));
}

static wf_ref reshape(wf_recorder *r, wf_ref x, const wf_recording *step)
{
    wf_sizes *sizes = r->dag.sizes;
    wf_tensor_type from = wf_type_of(wf_node_at(r, x)), given = wf_given_shape(r, from.dtype, step),
                   to = given;
    wf_size elements = wf_size_product(sizes, from.shape, from.rank), *unknown = NULL;
    for (int i = 0; i < to.rank; i++) {
        if (to.shape[i] == -1 && unknown)
            wf_refuse(r, WF_ERR_SHAPE, "only one size of %s may be -1",
                      wf_shape_text(r, given.rank, given.shape));
        if (to.shape[i] == -1)
            *(unknown = &to.shape[i]) = 1;
    }
    wf_check_shape(r, WF_BOOL, to.rank, to.shape);
    if (unknown) {
        wf_size known = wf_size_product(sizes, to.shape, to.rank);
        if (known == 0)
            wf_refuse(r, WF_ERR_SHAPE, "beside a size of 0, the -1 could be anything; give that size");
        *unknown = wf_size_div(sizes, elements, known);
    }
    if (!wf_require_equal(r, elements, wf_size_product(sizes, to.shape, to.rank),
                          "the element count must stay"))
        wf_refuse(r, WF_ERR_SHAPE, "%s has %s elements, which do not make the shape %s",
                  wf_shape_text(r, from.rank, from.shape), wf_size_text(r, elements),
                  wf_shape_text(r, given.rank, given.shape));
    if (wf_node_at(r, x)->op == WF_OP_RESHAPE)
        x = wf_node_at(r, x)->args[0];
    if (has_shape(wf_node_at(r, x), &to))
        return x;
    return add_view(r, (wf_node){.op = WF_OP_RESHAPE, .arity = 1, .args = {x}}, &to);
}

static wf_ref permute(wf_recorder *r, wf_ref x, const wf_recording *step)
{
    const wf_node *from = wf_node_at(r, x);
    wf_check_rank(r, step->rank, step->axes);
    if (step->rank != from->rank)
        wf_refuse(r, WF_ERR_SHAPE, "it lists %d axes, but the shape is %s; list each axis once", step->rank,
                  wf_shape_text(r, from->rank, from->shape));
    bool merges = from->op == WF_OP_PERMUTE, moves = false, seen[WF_MAX_RANK] = {0};
    wf_node node = {.op = WF_OP_PERMUTE, .arity = 1, .args = {merges ? from->args[0] : x}};
    wf_tensor_type to = {.dtype = from->dtype, .rank = from->rank};
    for (int i = 0; i < to.rank; i++) {
        int axis = wf_check_axis(r, step->axes[i], to.rank);
        if (seen[axis])
            wf_refuse(r, WF_ERR_SHAPE, "axis %d is listed twice; list each axis once", axis);
        seen[axis] = true;
        to.shape[i] = from->shape[axis];
        node.axes[i] = merges ? from->axes[axis] : (uint8_t)axis;
        moves |= node.axes[i] != i;
    }
    if (wf_is_block(to.dtype) && node.axes[to.rank - 1] != to.rank - 1)
        wf_refuse(r, WF_ERR_SHAPE, "%s comes in blocks of the last axis, which must stay last",
                  wf_dtypes[to.dtype].name);
    return moves ? add_view(r, node, &to) : node.args[0];
}

static wf_ref expand(wf_recorder *r, wf_ref x, const wf_recording *step)
{
    const wf_node *from = wf_node_at(r, x);
    wf_tensor_type to = wf_given_shape(r, from->dtype, step);
    for (int back = 1; back <= from->rank && back <= to.rank; back++)
        if (to.shape[to.rank - back] == -1)
            to.shape[to.rank - back] = from->shape[from->rank - back];
    wf_check_broadcast(r, "the operand", from, to.rank, to.shape);
    if (has_shape(from, &to))
        return x;
    x = from->op == WF_OP_EXPAND ? from->args[0] : x;
    return add_view(r, (wf_node){.op = WF_OP_EXPAND, .arity = 1, .args = {x}}, &to);
}

/* Whether a <= b. Where that depends on the dims their defaults decide, and every launch must agree with
 * them. A minimum or maximum would serve all launches, but as a size it would broadcast with nothing. */
static bool decide_at_most(wf_recorder *r, wf_size a, wf_size b)
{
    wf_sizes *sizes = r->dag.sizes;
    bool holds = wf_size_at(sizes, a, r->default_dims) <= wf_size_at(sizes, b, r->default_dims);
    wf_require(r, holds ? a : b, holds ? b : a, "bounds must fall as they do at the default dims");
    return holds;
}

static wf_size slice_bound(wf_recorder *r, wf_size bound, wf_size size)
{
    if (bound == INT64_MAX || bound == INT64_MIN)
        return bound > 0 ? size : 0;
    bound = wf_check_size(r, bound);
    if (wf_size_at(r->dag.sizes, bound, r->default_dims) < 0) {
        wf_require(r, bound, -1, "a bound that counts from the end must stay negative");
        bound = wf_size_add(r->dag.sizes, bound, size);
    }
    bound = decide_at_most(r, 0, bound) ? bound : 0;
    return decide_at_most(r, bound, size) ? bound : size;
}

static wf_ref slice(wf_recorder *r, wf_ref x, const wf_recording *step)
{
    wf_sizes *sizes = r->dag.sizes;
    wf_tensor_type to = wf_type_of(wf_node_at(r, x));
    wf_node node = {.op = WF_OP_SLICE, .arity = 1, .args = {x}, .step = step->step};
    node.axis = wf_check_axis(r, step->axis, to.rank);
    if (node.step < 1 || node.step > WF_MAX_ELEMENTS)
        wf_refuse(r, WF_ERR_ARGUMENT, "the step is %lld, and must be from 1 to 2^48", (long long)node.step);
    node.start = slice_bound(r, step->start, to.shape[node.axis]);
    node.stop = slice_bound(r, step->stop, to.shape[node.axis]);
    node.stop = decide_at_most(r, node.start, node.stop) ? node.stop : node.start;
    wf_size length = wf_size_ceil_div(sizes, wf_size_sub(sizes, node.stop, node.start), node.step);
    if (wf_is_block(to.dtype) && node.axis == to.rank - 1) {
        if (node.step != 1)
            wf_refuse(r, WF_ERR_SHAPE, "%s comes in blocks, so the step must be 1", wf_dtypes[to.dtype].name);
        wf_require_blocks(r, to.dtype, node.start, "the start");
    }
    if (length == to.shape[node.axis])
        return x;
    if (length == 0 || length == 1) { /* no step is taken, so none can overflow a stride */
        node.step = 1;
        node.stop = wf_size_add(sizes, node.start, length);
    }
    to.shape[node.axis] = length;
    return add_view(r, node, &to);
}

static wf_ref concat_two(wf_recorder *r, wf_ref a, wf_ref b, int axis)
{
    wf_tensor_type to = wf_type_of(wf_node_at(r, a)), second = wf_type_of(wf_node_at(r, b));
    wf_size first_length = to.shape[axis];
    if (to.dtype == second.dtype && (first_length == 0 || second.shape[axis] == 0))
        return first_length == 0 ? b : a;
    to.dtype = wf_promote(to.dtype, second.dtype);
    to.shape[axis] = wf_size_add(r->dag.sizes, first_length, second.shape[axis]);
    return add_view(r, (wf_node){.op = WF_OP_CONCAT, .arity = 2, .args = {a, b}, .axis = axis}, &to);
}

/* A balanced tree, so that finding an element's part takes few comparisons. */
static wf_ref concat_tree(wf_recorder *r, const wf_value *parts, int count, int axis, wf_dtype dtype)
{
    if (count == 1) { /* an integer must not round to f32 on its way up to f64 */
        wf_ref part = wf_ref_of(r, parts[0]);
        return dtype == WF_F64 && !wf_dtype_is_float(wf_node_at(r, part)->dtype)
                   ? wf_cast_node(r, part, dtype)
                   : part;
    }
    wf_ref a = concat_tree(r, parts, count / 2, axis, dtype);
    wf_ref b = concat_tree(r, parts + count / 2, count - count / 2, axis, dtype);
    return concat_two(r, a, b, axis);
}

static wf_ref concat(wf_recorder *r, wf_ref x, const wf_recording *step)
{
    const wf_node *first = wf_node_at(r, x);
    int axis = wf_check_axis(r, step->axis, first->rank);
    wf_dtype dtype = first->dtype;
    for (int i = 1; i < step->count; i++) {
        const wf_node *part = wf_node_at(r, wf_ref_of(r, step->operands[i]));
        wf_tensor_type like_first = wf_type_of(part);
        like_first.shape[axis] = first->shape[axis];
        if (!has_shape(first, &like_first))
            wf_refuse(r, WF_ERR_SHAPE, "shapes %s and %s may differ on axis %d alone",
                      wf_shape_text(r, first->rank, first->shape), wf_shape_text(r, part->rank, part->shape),
                      axis);
        if (part->dtype != dtype && (wf_is_block(dtype) || wf_is_block(part->dtype)))
            wf_refuse(r, WF_ERR_DTYPE, "%s and %s do not mix: a block type joins only itself",
                      wf_dtypes[dtype].name, wf_dtypes[part->dtype].name);
        dtype = wf_promote(dtype, part->dtype);
    }
    return concat_tree(r, step->operands, step->count, axis, dtype);
}

wf_tensor_type wf_gathered_type(wf_recorder *r, wf_ref table_ref, wf_ref index_ref)
{
    const wf_node *table = wf_node_at(r, table_ref), *index = wf_node_at(r, index_ref);
    if (wf_dtypes[index->dtype].kind != WF_KIND_INT)
        wf_refuse(r, WF_ERR_DTYPE, "the index is %s; cast it to an integer", wf_dtypes[index->dtype].name);
    if (table->rank <= wf_is_block(table->dtype))
        wf_refuse(r, WF_ERR_SHAPE, "the table is %s%s, which has no rows to index",
                  wf_dtypes[table->dtype].name, wf_shape_text(r, table->rank, table->shape));
    wf_check_rank(r, index->rank + table->rank - 1, table->shape);
    wf_tensor_type type = wf_type_of(index);
    type.dtype = table->dtype;
    for (int i = 1; i < table->rank; i++)
        type.shape[type.rank++] = table->shape[i];
    wf_check_shape(r, type.dtype, type.rank, type.shape);
    return type;
}

static wf_ref gather(wf_recorder *r, wf_ref table, const wf_recording *step)
{
    wf_ref index = wf_ref_of(r, step->operands[1]);
    wf_tensor_type type = wf_gathered_type(r, table, index);
    return add_view(r, (wf_node){.op = WF_OP_GATHER, .arity = 2, .args = {table, index}}, &type);
}

uint64_t wf_rule_view(wf_recorder *r, const wf_recording *step)
{
    if (step->count < 1 || !step->operands)
        wf_refuse(r, WF_ERR_ARGUMENT, "it needs at least one part");
    wf_ref x = wf_settle(r, wf_ref_of(r, step->operands[0]));
    switch (step->op) {
    case WF_OP_RESHAPE: return wf_value_of(r, reshape(r, x, step));
    case WF_OP_PERMUTE: return wf_value_of(r, permute(r, x, step));
    case WF_OP_EXPAND: return wf_value_of(r, expand(r, x, step));
    case WF_OP_SLICE: return wf_value_of(r, slice(r, x, step));
    case WF_OP_STORED: return wf_rule_stored(r, step);
    case WF_OP_CONCAT: return wf_value_of(r, concat(r, x, step));
    case WF_OP_TAKE_ALONG: return wf_rule_take_along(r, step);
    default: return step->axis ? wf_rule_gather_on_axis(r, step) : wf_value_of(r, gather(r, x, step));
    }
}
