/* compose.h: shorthand for the passes that add primitives to the graph. Adding one may move the others, so
 * keep refs or copies of nodes, and no pointers. */
#ifndef WF_PLAN_COMPOSE_H
#define WF_PLAN_COMPOSE_H

#include "plan/planner.h"

typedef struct {
    wf_planner *p;
    wf_ref origin; /* the node of the DAG that new primitives stand for */

    /* For the expansion alone, and per node of the DAG. */
    wf_ref *expanded;
    uint32_t *users;
    bool *unrolled;     /* a short reduction that is better written out */
    wf_ref *rounded;    /* 0, or its last rounding for a product, which the next may share */
    wf_ref *ranked;     /* 0, or the places of its largest, likewise */
    wf_table indices;   /* of stores: see scatter.c */
    wf_ref *lse;        /* of an attention */
    bool *is_reloaded;  /* per result: stored() follows it */
    uint32_t *versions; /* per buffer: such stores so far */
} composer;

/* scatter.c: leaves an indexed store with keys that differ, or has it skip those that come again. */
void wf_separate_equal_keys(composer *x, wf_node *store, const wf_tensor_type *table);

static inline wf_dtype plain_dtype(wf_dtype dtype)
{
    return wf_is_block(dtype) ? wf_bits_dtype(dtype) : dtype;
}
static inline wf_dtype compute_type(wf_dtype dtype) { return wf_dtypes[plain_dtype(dtype)].compute; }

static inline const wf_node *node_of(const composer *x, wf_ref ref) { return &wf_prim(x->p, ref)->node; }

static inline wf_dtype type_of(const composer *x, wf_ref ref) { return node_of(x, ref)->dtype; }

static inline wf_ref add(composer *x, wf_node node)
{
    return wf_add_primitive(x->p, node, node.dtype, x->origin);
}

static inline wf_size *copy_shape(composer *x, const wf_node *node)
{
    return wf_arena_copy(x->p->arena, node->shape, node->rank, sizeof(wf_size));
}

static inline wf_ref constant(composer *x, wf_dtype type, double value)
{
    bool is_float = wf_dtypes[type].kind == WF_KIND_FLOAT;
    wf_number number = is_float ? (wf_number){.f = value} : (wf_number){.i = (int64_t)value};
    return add(x, (wf_node){.op = WF_OP_CONSTANT, .dtype = type, .number = number});
}

static inline wf_ref integer(composer *x, int64_t value)
{
    return add(x, (wf_node){.op = WF_OP_CONSTANT, .dtype = WF_I64, .number.i = value});
}

static inline wf_ref cast(composer *x, wf_ref value, wf_dtype to)
{
    const wf_node *from = node_of(x, value);
    if (from->dtype == to || wf_prim(x->p, value)->stored == to)
        return value;
    if (from->op == WF_OP_CONSTANT && to == WF_F32 &&
        from->dtype == WF_F64) /* a literal: most steps' operand */
        return constant(x, to, (float)from->number.f);
    wf_node node = {.op = WF_OP_CAST, .arity = 1, .args = {value}, .rank = from->rank, .shape = from->shape};
    node.dtype = compute_type(to);
    return wf_add_primitive(x->p, node, to, x->origin);
}

/* A pointwise primitive that gives values of `dtype`. */
static inline wf_ref apply_as(composer *x, int op, wf_dtype dtype, int arity, const wf_ref *args)
{
    wf_node node = {.op = (wf_opcode)op, .arity = (uint8_t)arity, .dtype = compute_type(dtype)};
    for (int i = 0; i < arity; i++) {
        node.args[i] = args[i];
        node.rank = (uint8_t)wf_max(node.rank, node_of(x, args[i])->rank);
    }
    wf_size *shape = WF_NEW(x->p->arena, wf_size, node.rank);
    for (int axis = 0; axis < node.rank; axis++) {
        shape[axis] = 1;
        for (int i = 0; i < arity; i++) {
            const wf_node *arg = node_of(x, args[i]);
            int own = axis - (node.rank - arg->rank);
            if (own >= 0 && arg->shape[own] != 1)
                shape[axis] = arg->shape[own];
        }
    }
    node.shape = shape;
    return wf_add_primitive(x->p, node, dtype, x->origin);
}

/* One whose operands, the last at least, have the type that it works in. */
static inline wf_ref apply(composer *x, int op, int arity, const wf_ref *args)
{
    bool compares = op == WF_OP_EQ || op == WF_OP_NE || op == WF_OP_LT;
    return apply_as(x, op, compares ? WF_BOOL : type_of(x, args[arity - 1]), arity, args);
}

/* The bits of a float, once it is rounded to `format`. */
static inline wf_ref bits_of(composer *x, wf_ref value, wf_dtype format)
{
    wf_ref bits = apply_as(x, WF_OP_BITS, wf_bits_dtype(format), 1, &value);
    wf_prim(x->p, bits)->node.number.i = format;
    return bits;
}

static inline wf_ref unary(composer *x, int op, wf_ref a) { return apply(x, op, 1, &a); }

static inline wf_ref binary(composer *x, int op, wf_ref a, wf_ref b)
{
    return apply(x, op, 2, (wf_ref[]){a, b});
}

static inline wf_ref ternary(composer *x, int op, wf_ref a, wf_ref b, wf_ref c)
{
    return apply(x, op, 3, (wf_ref[]){a, b, c});
}

static inline wf_ref filled(composer *x, wf_node like, double value)
{
    wf_ref fill = constant(x, like.dtype, value);
    return add(x, (wf_node){.op = WF_OP_EXPAND,
                            .arity = 1,
                            .args = {fill},
                            .dtype = like.dtype,
                            .rank = like.rank,
                            .shape = like.shape});
}

static inline wf_ref length_of(composer *x, wf_ref value, int axis)
{
    wf_size length = node_of(x, value)->shape[axis];
    if (!WF_SIZE_IS_DYNAMIC(length))
        return constant(x, type_of(x, value), (double)length);
    wf_ref size = add(x, (wf_node){.op = WF_OP_SIZE, .dtype = WF_I64, .start = length});
    return cast(x, size, type_of(x, value));
}

/* ---- Views ---- */

static inline wf_size *with_length(composer *x, const wf_node *node, int axis, wf_size length)
{
    wf_size *shape = copy_shape(x, node);
    shape[axis] = length;
    return shape;
}

/* A node of one operand, as yet of that operand's shape. */
static inline wf_node view_of(const composer *x, int op, wf_ref value)
{
    const wf_node *from = node_of(x, value);
    return (wf_node){.op = (wf_opcode)op,
                     .arity = 1,
                     .args = {value},
                     .dtype = from->dtype,
                     .rank = from->rank,
                     .shape = from->shape};
}

static inline wf_ref add_view(composer *x, wf_node node)
{
    return wf_add_primitive(x->p, node, wf_prim(x->p, node.args[0])->stored, x->origin);
}

static inline wf_ref reshaped(composer *x, wf_ref value, int rank, const wf_size *shape)
{
    wf_node node = view_of(x, WF_OP_RESHAPE, value);
    node.rank = (uint8_t)rank;
    node.shape = wf_arena_copy(x->p->arena, shape, (size_t)rank, sizeof *shape);
    return add_view(x, node);
}

static inline wf_ref permuted(composer *x, wf_ref value, const uint8_t *axes)
{
    wf_node node = view_of(x, WF_OP_PERMUTE, value);
    wf_size *shape = copy_shape(x, &node);
    for (int i = 0; i < node.rank; i++) {
        node.axes[i] = axes[i];
        shape[i] = node.shape[axes[i]];
    }
    node.shape = shape;
    return add_view(x, node);
}

static inline wf_ref axis_moved(composer *x, wf_ref value, int from, int to)
{
    uint8_t axes[WF_MAX_RANK];
    for (int i = 0; i < WF_MAX_RANK; i++)
        axes[i] = (uint8_t)(i == to ? from : i + (i >= from && i < to) - (i > to && i <= from));
    return from == to ? value : permuted(x, value, axes);
}

static inline wf_ref sliced(composer *x, wf_ref value, int axis, wf_size start, wf_size length, int64_t step)
{
    wf_node node = view_of(x, WF_OP_SLICE, value);
    node.shape = with_length(x, &node, axis, length);
    node.axis = axis;
    node.start = start;
    node.step = step;
    return add_view(x, node);
}

/* Has all users of `old` see `value`, which has as many elements. */
static inline void replace(composer *x, wf_ref old, wf_ref value)
{
    wf_primitive *prim = wf_prim(x->p, old);
    wf_node node = view_of(x, WF_OP_RESHAPE, value);
    node.rank = prim->node.rank;
    node.shape = prim->node.shape;
    prim->node = node;
    prim->anchor = false;
}

/* ---- Reductions ---- */

static inline wf_ref reduced(composer *x, int op, wf_ref value, int axis)
{
    wf_node node = view_of(x, op, value);
    wf_size length = node.shape[axis];
    if (length == 1)
        return op == WF_OP_SUM_OF_SQUARES ? binary(x, WF_OP_MUL, value, value) : value;
    node.axis = axis;
    node.shape = with_length(x, &node, axis, 1);
    return length == 0 ? filled(x, node, 0) : add(x, node);
}

/* A sum, a maximum or a minimum of a fixed length, as pointwise work on slices. */
static inline wf_ref written_out(composer *x, int op, wf_ref value, int axis)
{
    int pointwise = op == WF_OP_SUM ? WF_OP_ADD : op == WF_OP_MIN ? WF_OP_MINIMUM : WF_OP_MAXIMUM;
    wf_ref total = sliced(x, value, axis, 0, 1, 1);
    for (wf_size i = 1; i < node_of(x, value)->shape[axis]; i++)
        total = binary(x, pointwise, total, sliced(x, value, axis, i, 1, 1));
    return total;
}

#endif
