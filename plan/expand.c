/* expand.c: rewrites the DAG as primitives. Norms become reductions and pointwise work, conversions become
 * explicit, block types become integers, empty tensors go, and each result becomes a store. */
#include "jit/intrinsic.h"
#include "plan/attention.h"
#include "plan/bytes.h"
#include "plan/rows.h"
#include "plan/scatter.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

const wf_op_info *wf_op_row(int op)
{
#define ROW(id, text, class) {.name = (text), .kind = WF_CLASS_##class},
    static const wf_op_info own[] = {WF_PLANNER_OPS(ROW)};
    return op < WF_OP_COUNT ? &wf_ops[op] : &own[op - WF_OP_COUNT];
}

bool wf_is_kernel_call(const wf_node *node) { return node->op == WF_OP_CALL && node->intrinsic->geometry; }

wf_ref wf_add_primitive(wf_planner *p, wf_node node, wf_dtype stored, wf_ref origin)
{
    wf_size elements = wf_size_product(p->sizes, node.shape, node.rank);
    bool anchor = wf_reduces(node.op) || wf_orders(node.op) || node.op == WF_OP_PLACE ||
                  wf_is_kernel_call(&node) || node.op == WF_OP_COPY || node.op == WF_OP_COLUMN_SUM ||
                  node.op == WF_OP_STORE || node.op == WF_OP_MATMUL;
    *WF_PUSH(p->arena, p->graph) = (wf_primitive){
        .node = node,
        .stored = stored,
        .elements = elements,
        .origin = origin,
        .anchor = anchor,
        .index64 = wf_needs_index64(p, wf_size_mul(p->sizes, elements, wf_dtypes[stored].bytes)),
    };
    return p->graph.count - 1;
}

static wf_ref reduce(composer *x, int op, wf_ref value, int axis)
{
    wf_size length = node_of(x, value)->shape[axis];
    return x->unrolled[x->origin] && length > 1 ? written_out(x, op, value, axis)
                                                : reduced(x, op, value, axis);
}

static wf_ref mean(composer *x, wf_ref value, int axis)
{
    wf_ref sum = reduce(x, WF_OP_SUM, value, axis);
    return binary(x, WF_OP_DIV, sum, length_of(x, value, axis));
}

static wf_ref argmax(composer *x, wf_ref value, int axis)
{
    wf_node like = *node_of(x, value);
    wf_ref at = add(
        x,
        (wf_node){.op = WF_OP_IOTA, .dtype = WF_I64, .rank = like.rank, .shape = like.shape, .axis = axis});
    if (wf_dtypes[like.dtype].bytes == 8 || wf_needs_index64(x->p, like.shape[axis])) {
        wf_ref is_top = binary(x, WF_OP_EQ, value, reduce(x, WF_OP_MAX, value, axis));
        is_top = binary(x, WF_OP_BIT_OR, is_top, binary(x, WF_OP_NE, value, value));
        return reduce(x, WF_OP_MIN, ternary(x, WF_OP_WHERE, is_top, at, integer(x, INT64_MAX)), axis);
    }
    /* One pass: the value in the high half of a key, and in the low half its position, inverted. */
    wf_ref low = integer(x, UINT32_MAX);
    wf_ref key = cast(x, wf_rank_key(x, value), WF_I64);
    key = binary(x, WF_OP_SHL, key, integer(x, 32));
    key = binary(x, WF_OP_BIT_OR, key, binary(x, WF_OP_BIT_XOR, at, low));
    return binary(x, WF_OP_BIT_XOR, binary(x, WF_OP_BIT_AND, reduce(x, WF_OP_MAX, key, axis), low), low);
}

/* value / sqrt(variance), times the weight, plus the bias. */
static wf_ref normalise(composer *x, const wf_node *node, wf_ref value, wf_ref variance)
{
    value = binary(x, WF_OP_MUL, value, unary(x, WF_OP_RSQRT, variance));
    if (node->arity == 3)
        return ternary(x, WF_OP_FMA, value, node->args[1], node->args[2]);
    return node->arity == 2 ? binary(x, WF_OP_MUL, value, node->args[1]) : value;
}

static wf_ref rmsnorm(composer *x, const wf_node *node, wf_ref value)
{
    int axis = node_of(x, value)->rank - 1;
    wf_ref squares = reduce(x, WF_OP_SUM_OF_SQUARES, value, axis);
    wf_ref share = unary(x, WF_OP_RECIP, length_of(x, value, axis));
    wf_ref eps = constant(x, node->dtype, node->number.f);
    return normalise(x, node, value, ternary(x, WF_OP_FMA, squares, share, eps));
}

/* Whether the values have so few bits that a row of equal ones sums without rounding. */
static bool sums_exactly(composer *x, wf_ref value, int axis)
{
    enum { F16_BITS = 11, BF16_BITS = 8 };
    wf_dtype stored = wf_prim(x->p, value)->stored;
    wf_size length = node_of(x, value)->shape[axis];
    return (stored == WF_F16 || stored == WF_BF16) && !WF_SIZE_IS_DYNAMIC(length) && length > 0 &&
           length <= 1 << (FLT_MANT_DIG - (stored == WF_F16 ? F16_BITS : BF16_BITS));
}

/* For such values, two plain passes give a constant row exactly its value as its mean. A power of two keeps a
 * sum of bf16 from overflowing, and the quotient is corrected by its remainder. */
static wf_ref narrow_layernorm(composer *x, const wf_node *node, int axis)
{
    wf_ref value = node->args[0], terms = value;
    double length = (double)node_of(x, value)->shape[axis], scale = 1;
    if (wf_prim(x->p, value)->stored == WF_BF16) {
        while (length * scale > 1)
            scale /= 2;
        terms = binary(x, WF_OP_MUL, value, constant(x, WF_F32, scale));
    }
    wf_ref sum = reduce(x, WF_OP_SUM, terms, axis),
           inverse = constant(x, WF_F32, (float)(1 / (length * scale)));
    wf_ref rough = binary(x, WF_OP_MUL, sum, inverse);
    wf_ref remainder = ternary(x, WF_OP_FMA, rough, constant(x, WF_F32, -length * scale), sum);
    return rmsnorm(x, node, binary(x, WF_OP_SUB, value, ternary(x, WF_OP_FMA, remainder, inverse, rough)));
}

/* The corrected two-pass method. The first pass gives a rough mean that cannot overflow. The second sums the
 * distances from it as well as their squares, and so finds what rounding did to the first. A constant row
 * then has exactly its value as its mean. */
static wf_ref layernorm(composer *x, const wf_node *node)
{
    wf_ref value = node->args[0];
    int axis = node_of(x, value)->rank - 1;
    if (node->dtype == WF_F32 && sums_exactly(x, value, axis))
        return narrow_layernorm(x, node, axis);
    double largest = node->dtype == WF_F64 ? DBL_MAX : FLT_MAX;
    wf_ref share = unary(x, WF_OP_RECIP, length_of(x, value, axis));
    wf_ref rough = reduce(x, WF_OP_SUM, binary(x, WF_OP_MUL, value, share), axis);
    rough = binary(x, WF_OP_MAXIMUM, rough, constant(x, node->dtype, -largest));
    rough = binary(x, WF_OP_MINIMUM, rough, constant(x, node->dtype, largest));

    wf_ref distance = binary(x, WF_OP_SUB, value, rough);
    wf_ref error = binary(x, WF_OP_MUL, reduce(x, WF_OP_SUM, distance, axis), share);
    wf_ref variance = binary(x, WF_OP_MUL, reduce(x, WF_OP_SUM_OF_SQUARES, distance, axis), share);
    variance = unary(x, WF_OP_RELU, ternary(x, WF_OP_FMA, unary(x, WF_OP_NEG, error), error, variance));
    variance = binary(x, WF_OP_ADD, variance, constant(x, node->dtype, node->number.f));
    return normalise(x, node, binary(x, WF_OP_SUB, value, binary(x, WF_OP_ADD, rough, error)), variance);
}

static wf_ref softmax(composer *x, int op, wf_ref value)
{
    int axis = node_of(x, value)->rank - 1;
    wf_ref shifted = binary(x, WF_OP_SUB, value, reduce(x, WF_OP_SOFTMAX_MAX, value, axis));
    wf_ref weights = unary(x, WF_OP_EXP_OF_NEGATIVE, shifted);
    wf_ref total = reduce(x, WF_OP_SUM, weights, axis);
    if (op == WF_OP_LOG_SOFTMAX)
        return binary(x, WF_OP_SUB, shifted, unary(x, WF_OP_LOG, total));
    return binary(x, WF_OP_MUL, weights, unary(x, WF_OP_RECIP, total));
}

static wf_ref expand_arithmetic(composer *x, wf_node node)
{
    wf_ref *args = node.args;
    for (int i = 0; i < node.arity; i++) {
        bool tested = i == 0 && (node.op == WF_OP_WHERE || node.op == WF_OP_LOGICAL_NOT);
        args[i] = cast(x, args[i], tested ? WF_BOOL : compute_type(node.operand_dtype));
    }
    bool is_row_maximum = node.op == WF_OP_MAX && node.axis == node.rank - 1;
    wf_ref known = is_row_maximum ? wf_known_maximum(x, x->p->dag->nodes.at[x->origin].args[0]) : WF_NO_REF;
    if (known != WF_NO_REF)
        return known;
    switch (node.op) {
    case WF_OP_CLAMP: return binary(x, WF_OP_MINIMUM, binary(x, WF_OP_MAXIMUM, args[0], args[1]), args[2]);
    case WF_OP_MODULATE: {
        wf_ref scale = binary(x, WF_OP_ADD, constant(x, node.dtype, 1), args[1]);
        return binary(x, WF_OP_ADD, binary(x, WF_OP_MUL, args[0], scale), args[2]);
    }
    case WF_OP_SUM:
    case WF_OP_MAX:
    case WF_OP_MIN: return reduce(x, node.op, args[0], node.axis);
    case WF_OP_MEAN: return mean(x, args[0], node.axis);
    case WF_OP_ARGMAX: return argmax(x, args[0], node.axis);
    case WF_OP_RMSNORM: return rmsnorm(x, &node, args[0]);
    case WF_OP_LAYERNORM: return layernorm(x, &node);
    case WF_OP_SOFTMAX:
    case WF_OP_LOG_SOFTMAX: return softmax(x, node.op, args[0]);
    default: return add(x, node);
    }
}

static wf_ref expand_view(composer *x, wf_node node)
{
    if (node.op == WF_OP_CONCAT) {
        for (int i = 0; i < 2; i++)
            node.args[i] = cast(x, node.args[i], node.dtype);
        for (int i = 0; i < 2; i++)
            if (node_of(x, node.args[i])->shape[node.axis] == 0)
                return node.args[1 - i];
    }
    if ((node.op == WF_OP_GATHER || node.op == WF_OP_TAKE_ALONG) &&
        node_of(x, node.args[0])->shape[node.axis] == 0)
        return filled(x, node, 0);
    wf_dtype stored = wf_prim(x->p, node.args[0])->stored;
    if (node.op == WF_OP_CONCAT && stored != wf_prim(x->p, node.args[1])->stored)
        stored = node.dtype;
    return wf_add_primitive(x->p, node, stored, x->origin);
}

static wf_ref expand_call(composer *x, wf_node node)
{
    const wf_node *nodes = x->p->dag->nodes.at, *source = &nodes[x->origin], *inner = &nodes[source->args[0]];
    if (source->arity == 1 && inner->op == WF_OP_CALL && x->users[source->args[0]] == 1 &&
        !(x->p->request->flags & WF_UNFUSED)) {
        const wf_intrinsic *both = wf_find_fused_intrinsic(inner->intrinsic, source->intrinsic);
        if (both && wf_intrinsic_bitcode(both, x->p->request->target->name)) {
            source = inner;
            node.intrinsic = both;
            node.number = inner->number;
            node.arity = inner->arity;
        }
    }
    wf_tensor_type *types = WF_NEW(x->p->arena, wf_tensor_type, node.arity);
    for (int i = 0; i < node.arity; i++) {
        const wf_node *operand = &nodes[source->args[i]];
        node.args[i] = x->expanded[source->args[i]];
        types[i] = (wf_tensor_type){.dtype = operand->dtype, .rank = operand->rank};
        for (int axis = 0; axis < operand->rank; axis++)
            types[i].shape[axis] = operand->shape[axis];
    }
    wf_ref call = add(x, node);
    wf_prim(x->p, call)->operand_types = types;
    return call;
}

/* Each of many tiny matrices would take a workgroup, and leave its tile nearly empty. */
static bool are_many_and_tiny(composer *x, const wf_node *node)
{
    enum { LONGEST_SIDE = 4, LEAST_BATCH = 1024 };
    wf_product_shape shape = wf_shape_of_product(x->p, node);
    const wf_size sides[] = {shape.lines[WF_ROWS], shape.lines[WF_COLUMNS], shape.depth};
    for (size_t i = 0; i < WF_COUNT(sides); i++)
        if (WF_SIZE_IS_DYNAMIC(sides[i]) || sides[i] > LONGEST_SIDE)
            return false;
    return (node->operand_dtype == WF_F32 || node->operand_dtype == WF_F64) &&
           !(x->p->request->flags & WF_BATCH_INVARIANT) &&
           wf_typical(x->p->schedule, shape.batch) >= LEAST_BATCH;
}

/* The sum of each column of a times its row of b. */
static wf_ref product_written_out(composer *x, const wf_node *node)
{
    wf_ref a = node->args[0], b = node->args[1], total = WF_NO_REF;
    for (wf_size i = 0; i < wf_reduced_length(x->p, node); i++) {
        wf_ref column = sliced(x, a, node_of(x, a)->rank - 1, i, 1, 1);
        wf_ref term = binary(x, WF_OP_MUL, column, sliced(x, b, node_of(x, b)->rank - 2, i, 1, 1));
        total = binary(x, WF_OP_ADD, i ? total : constant(x, node->dtype, 0), term);
    }
    return total;
}

static wf_ref expand_product(composer *x, wf_node node, const wf_node *source)
{
    if (wf_reduced_length(x->p, &node) == 0)
        return filled(x, node, 0);
    for (int i = 0; i < 2; i++) {
        wf_ref *rounded = &x->rounded[source->args[i]];
        if (!*rounded || wf_prim(x->p, *rounded)->stored != node.operand_dtype)
            *rounded = cast(x, node.args[i], node.operand_dtype);
        node.args[i] = *rounded;
    }
    if (are_many_and_tiny(x, &node))
        return product_written_out(x, &node);
    return wf_match_attention(x, add(x, node));
}

static wf_ref expand_node(composer *x, const wf_node *source)
{
    wf_node node = *source;
    node.dtype = compute_type(source->dtype);
    for (int i = 0; i < node.arity; i++)
        node.args[i] = x->expanded[source->args[i]];
    if (wf_is_block(source->dtype)) {
        wf_size *shape = copy_shape(x, source);
        shape[node.rank - 1] = wf_in_units(x->p->sizes, source->dtype, shape[node.rank - 1]);
        node.shape = shape;
        if (node.op == WF_OP_SLICE && node.axis == node.rank - 1)
            node.start = wf_in_units(x->p->sizes, source->dtype, node.start);
    }
    if (wf_size_product(x->p->sizes, node.shape, node.rank) == 0)
        return filled(x, node, 0);
    switch (wf_ops[node.op].kind) {
    case WF_CLASS_LEAF:
        return wf_add_primitive(x->p, node, node.op == WF_OP_INPUT ? plain_dtype(source->dtype) : node.dtype,
                                x->origin);
    case WF_CLASS_VIEW: return expand_view(x, node);
    case WF_CLASS_ROW: return wf_expand_row(x, node);
    case WF_CLASS_PRODUCT: return expand_product(x, node, source);
    case WF_CLASS_ATTENTION:
        return node.op == WF_OP_ATTENTION ? wf_expand_attention(x, &node) : x->lse[source->args[0]];
    case WF_CLASS_BYTES:
        return (node.op == WF_OP_BITCAST ? wf_expand_bitcast : wf_expand_dequantize)(x, source, &node);
    case WF_CLASS_CALL:
        return wf_quantizes_by_formula(x->p, &node) ? wf_expand_quantize(x, &node) : expand_call(x, node);
    default: return node.op == WF_OP_CAST ? cast(x, node.args[0], source->dtype) : expand_arithmetic(x, node);
    }
}

static wf_ref copy_of(composer *x, wf_ref value, wf_dtype stored)
{
    wf_node from = *node_of(x, value);
    wf_node copy = {.op = WF_OP_COPY,
                    .arity = 1,
                    .args = {value},
                    .dtype = from.dtype,
                    .rank = from.rank,
                    .shape = from.shape};
    return wf_add_primitive(x->p, copy, stored, x->origin);
}

/* A narrow float may be written as the integer that has its bits. */
static wf_dtype written_as(const wf_layout *layout, wf_dtype type)
{
    return type == compute_type(layout->type.dtype) ? layout->type.dtype : type;
}

/* A store runs over its own shape, which a reshape may set apart from the buffer's. */
static wf_node store_node(composer *x, const wf_result *result)
{
    const wf_layout *layout = &x->p->layouts[result->buffer];
    wf_ref value = x->expanded[result->value];
    wf_dtype dtype = result->adds ? compute_type(layout->type.dtype) : layout->type.dtype;
    x->origin = result->value;
    if (type_of(x, value) != compute_type(layout->type.dtype))
        value = cast(x, value, dtype);
    if (!result->adds)
        value = wf_before_bitcast(x, value, dtype);
    if (layout->buffered)
        value = copy_of(x, value, result->adds ? dtype : written_as(layout, type_of(x, value)));
    wf_node node = {.op = WF_OP_STORE,
                    .arity = 1,
                    .args = {value},
                    .dtype = type_of(x, value),
                    .rank = (uint8_t)layout->type.rank,
                    .shape = layout->type.shape,
                    .decl = result->buffer};
    if (result->index != WF_NO_REF) {
        wf_ref index = x->expanded[result->index];
        node.args[node.arity++] = layout->buffered ? copy_of(x, index, type_of(x, index)) : index;
        int leading = node_of(x, index)->rank;
        wf_size *shape = WF_NEW(x->p->arena, wf_size, leading + node.rank);
        for (int i = 0; i < leading + node.rank - 1; i++)
            shape[i] = i < leading ? node_of(x, index)->shape[i] : node.shape[i - leading + 1];
        node.shape = shape;
        node.rank = (uint8_t)(leading + node.rank - 1);
        node.number.i = result->adds ? WF_ADDS_TO_ROWS : WF_OVERWRITES_ROWS;
        wf_separate_equal_keys(x, &node, &layout->type);
    } else if (wf_prim(x->p, value)->elements == wf_size_product(x->p->sizes, node.shape, node.rank)) {
        while (node_of(x, node.args[0])->op == WF_OP_RESHAPE)
            node.args[0] = node_of(x, node.args[0])->args[0];
        node.rank = node_of(x, node.args[0])->rank;
        node.shape = node_of(x, node.args[0])->shape;
    }
    return node;
}

/* ---- stored(x) ---- */

/* Marks the stores that are read back, and gives a flag for each buffer that has one. */
static bool *find_reloads(composer *x)
{
    const wf_dag *dag = x->p->dag;
    bool *early = WF_NEW(x->p->arena, bool, dag->buffers.count);
    for (const wf_node *node = dag->nodes.at; node < dag->nodes.at + dag->nodes.count; node++)
        if (node->op == WF_OP_STORED)
            x->is_reloaded[node->step] = early[dag->results.at[node->step].buffer] = true;
    return early;
}

/* Such a store is placed in the order of the trace, and not at the end. */
static wf_ref reload(composer *x, const wf_node *source)
{
    const wf_result *result = &x->p->dag->results.at[source->step];
    const wf_layout *layout = &x->p->layouts[result->buffer];
    wf_ref origin = x->origin, before = x->expanded[source->args[0]];
    wf_node node = store_node(x, result);
    x->origin = origin;
    if (wf_prim(x->p, before)->elements == 0 || wf_size_product(x->p->sizes, node.shape, node.rank) == 0)
        return before;
    wf_ref store = wf_add_primitive(x->p, node, written_as(layout, node.dtype), result->value);
    wf_prim(x->p, store)->buffered = layout->buffered;
    wf_prim(x->p, store)->version = ++x->versions[result->buffer];
    node = (wf_node){WF_OP_RELOAD,
                     .arity = 1,
                     .args = {store},
                     .dtype = compute_type(layout->type.dtype),
                     .rank = (uint8_t)layout->type.rank,
                     .shape = layout->type.shape,
                     .decl = result->buffer};
    return wf_add_primitive(x->p, node, layout->type.dtype, origin);
}

/* A store that is read back cannot wait for the readers of what it overwrites. So where it would overtake
 * one, they all read copies. */
static wf_ref expand_version(composer *x, const wf_node *source, const bool *early)
{
    bool is_input = source->op == WF_OP_INPUT;
    uint32_t buffer = is_input ? source->decl : x->p->dag->results.at[source->step].buffer;
    wf_ref value = is_input ? expand_node(x, source) : reload(x, source);
    bool copies = early[buffer] && x->p->layouts[buffer].buffered && wf_prim(x->p, value)->elements != 0;
    return copies ? copy_of(x, value, x->p->layouts[buffer].type.dtype) : value;
}

/* ---- Results ---- */

typedef struct {
    int64_t turn;
    uint32_t result;
    wf_node node;
} pending_store;

static int by_turn(const void *left, const void *right)
{
    const pending_store *a = left, *b = right;
    return a->turn != b->turn ? (a->turn < b->turn ? -1 : 1) : (a->result < b->result ? -1 : 1);
}

/* Outputs come first, from the largest down, so that a subset of their threads can store small ones. Then
 * come stores, and last the buffered ones: the later a store is placed, the more reads it knows of. */
static void add_stores(composer *x)
{
    const wf_dag *dag = x->p->dag;
    pending_store *stores = WF_NEW(x->p->arena, pending_store, dag->results.count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < dag->results.count; i++) {
        const wf_result *result = &dag->results.at[i];
        const wf_layout *layout = &x->p->layouts[result->buffer];
        wf_size elements = wf_size_product(x->p->sizes, layout->type.shape, layout->type.rank);
        int64_t turn = dag->buffers.at[result->buffer].is_output ? -wf_typical(x->p->schedule, elements)
                                                                 : 1 + layout->buffered;
        if (elements != 0 && !x->is_reloaded[i])
            stores[count++] = (pending_store){turn, i, store_node(x, result)};
    }
    qsort(stores, count, sizeof *stores, by_turn);
    for (const pending_store *s = stores; s < stores + count; s++) {
        const wf_layout *layout = &x->p->layouts[s->node.decl];
        wf_ref ref = wf_add_primitive(x->p, s->node, written_as(layout, s->node.dtype),
                                      dag->results.at[s->result].value);
        wf_prim(x->p, ref)->buffered = layout->buffered;
    }
}

static wf_status check_intrinsics(wf_planner *p)
{
    for (uint32_t i = 0; i < p->order.count; i++) {
        const wf_node *node = &wf_prim(p, p->order.at[i])->node;
        if (node->op == WF_OP_CALL && !wf_is_scatter_kernel(node->intrinsic) &&
            !wf_intrinsic_bitcode(node->intrinsic, p->request->target->name))
            return wf_fail(WF_ERR_UNSUPPORTED,
                           "the intrinsic %s has no kernel for %s; compile for a target that it has one for",
                           node->intrinsic->name, p->request->target->name);
    }
    return WF_OK;
}

/* A short reduction whose result goes on into another, as in pooling or a mixture of experts, would cost a
 * launch and a trip through memory. As pointwise work it costs nothing, unless its result is broadcast on the
 * way. */
static void choose_unrolled(composer *x)
{
    enum { FEEDS_REDUCTION = 1, BROADCAST = 2 };
    const wf_dag *dag = x->p->dag;
    uint8_t *fate = WF_NEW(x->p->arena, uint8_t, dag->nodes.count);
    x->unrolled = WF_NEW(x->p->arena, bool, dag->nodes.count);
    for (wf_ref ref = dag->nodes.count;
         ref-- > 0 && !(x->p->request->flags & (WF_UNFUSED | WF_BATCH_INVARIANT));) {
        const wf_node *node = &dag->nodes.at[ref];
        wf_op_class kind = wf_ops[node->op].kind;
        if (kind == WF_CLASS_REDUCTION)
            x->unrolled[ref] = fate[ref] == FEEDS_REDUCTION &&
                               dag->nodes.at[node->args[0]].shape[node->axis] <= WF_SHORT_REDUCTION;
        wf_size elements = wf_size_product(x->p->sizes, node->shape, node->rank);
        for (int i = 0; i < node->arity; i++) {
            const wf_node *operand = &dag->nodes.at[node->args[i]];
            if (kind == WF_CLASS_REDUCTION || (kind == WF_CLASS_NORM && i == 0))
                fate[node->args[i]] |= FEEDS_REDUCTION;
            else if (wf_size_product(x->p->sizes, operand->shape, operand->rank) != elements)
                fate[node->args[i]] |= BROADCAST;
            else
                fate[node->args[i]] |= fate[ref];
        }
    }
}

wf_status wf_expand_dag(wf_planner *p)
{
    const wf_dag *dag = p->dag;
    composer x = {.p = p, .expanded = WF_NEW(p->arena, wf_ref, dag->nodes.count)};
    x.rounded = WF_NEW(p->arena, wf_ref, dag->nodes.count);
    x.ranked = WF_NEW(p->arena, wf_ref, dag->nodes.count);
    x.indices.arena = p->arena;
    x.lse = WF_NEW(p->arena, wf_ref, dag->nodes.count);
    x.is_reloaded = WF_NEW(p->arena, bool, dag->results.count);
    x.users = WF_NEW(p->arena, uint32_t, dag->nodes.count);
    for (wf_ref ref = 0; ref < dag->nodes.count; ref++)
        for (int i = 0; i < dag->nodes.at[ref].arity; i++)
            x.users[dag->nodes.at[ref].args[i]]++;
    for (uint32_t i = 0; i < dag->results.count; i++)
        x.users[dag->results.at[i].value]++;

    x.versions = WF_NEW(p->arena, uint32_t, dag->buffers.count);
    const bool *early = find_reloads(&x);
    choose_unrolled(&x);

    for (x.origin = 0; x.origin < dag->nodes.count; x.origin++) {
        const wf_node *source = &dag->nodes.at[x.origin];
        bool is_version = source->op == WF_OP_INPUT || source->op == WF_OP_STORED;
        x.expanded[x.origin] = is_version ? expand_version(&x, source, early) : expand_node(&x, source);
        wf_primitive *last = wf_prim(p, x.expanded[x.origin]);
        wf_op_class kind = wf_ops[source->op].kind;
        if (p->request->flags & WF_UNFUSED && last->origin == x.origin && kind != WF_CLASS_LEAF &&
            kind != WF_CLASS_VIEW && source->op != WF_OP_BITCAST)
            last->anchor = true;
    }
    add_stores(&x);
    wf_order_graph(p);
    return check_intrinsics(p);
}
