/* rows.h: scans, selections and draws as primitives, and the shorthand that their files share.
 *
 * Kernels know only three things beyond reductions: the running sums of a row, the order of a short row, and
 * a row's threshold. Long rows, ranks and draws are made of those, so they fuse as anything else does.
 */
#ifndef WF_PLAN_ROWS_H
#define WF_PLAN_ROWS_H

#include "plan/compose.h"

/* ---- scans.c ---- */

/* A row as `count` segments of `length`, which is never the smaller. A count of 1 leaves it whole. */
typedef struct {
    wf_size count, length;
} wf_segments;

wf_segments wf_cut_row(composer *x, wf_size length, int64_t shortest);
/* By one team for each row, however long. */
wf_ref wf_scan(composer *x, wf_ref value);
wf_ref wf_running_sums(composer *x, wf_ref value, int axis);

/* ---- ranks.c ---- */

/* An i32 that orders as a value of up to four bytes does. */
wf_ref wf_rank_key(composer *x, wf_ref value);
wf_ref wf_top_places(composer *x, wf_ref value, wf_size k);

/* ---- sampling.c ---- */

/* Any node of WF_CLASS_ROW. */
wf_ref wf_expand_row(composer *x, wf_node node);
/* For a node of the DAG, the maximum of each row if that is known without a pass; else WF_NO_REF. */
wf_ref wf_known_maximum(composer *x, wf_ref source);

/* ---- philox.c ---- */

wf_ref wf_uniform_numbers(composer *x, const wf_node *node);

/* ---- Shorthand. All of it works on the last axis, unless it takes one. ---- */

static inline int last_axis(const composer *x, wf_ref value) { return node_of(x, value)->rank - 1; }
static inline wf_size row_length(const composer *x, wf_ref value)
{
    return node_of(x, value)->shape[last_axis(x, value)];
}

static inline wf_size row_count(const composer *x, wf_ref value)
{
    return wf_size_product(x->p->sizes, node_of(x, value)->shape, last_axis(x, value));
}

/* With a number as the second operand. */
static inline wf_ref with_number(composer *x, int op, wf_ref a, double b)
{
    return binary(x, op, a, constant(x, type_of(x, a), b));
}

static inline wf_ref is_positive(composer *x, wf_ref value)
{
    return binary(x, WF_OP_LT, constant(x, type_of(x, value), 0), value);
}

static inline wf_ref or_zero(composer *x, wf_ref condition, wf_ref value)
{
    return ternary(x, WF_OP_WHERE, condition, value, constant(x, type_of(x, value), 0));
}

static inline wf_ref size_value(composer *x, wf_size size)
{
    return WF_SIZE_IS_DYNAMIC(size) ? add(x, (wf_node){.op = WF_OP_SIZE, .dtype = WF_I64, .start = size})
                                    : integer(x, size);
}

static inline wf_ref places_in(composer *x, wf_dtype type, wf_size length)
{
    const wf_size *shape = wf_arena_copy(x->p->arena, &length, 1, sizeof length);
    return add(x, (wf_node){.op = WF_OP_IOTA, .dtype = type, .rank = 1, .shape = shape});
}

static inline wf_ref row_sums(composer *x, wf_ref value)
{
    return reduced(x, WF_OP_SUM, value, last_axis(x, value));
}

static inline wf_ref first_of_row(composer *x, wf_ref value, wf_size count)
{
    return count == row_length(x, value) ? value : sliced(x, value, last_axis(x, value), 0, count, 1);
}

#define IN_SHAPE(x, value, ...) \
    reshaped(x, value, WF_COUNT(((wf_size[]){__VA_ARGS__})), (wf_size[]){__VA_ARGS__})

/* With the leading axes of `like`, and rows of this length. */
static inline wf_ref as_rows_of(composer *x, wf_ref value, wf_ref like, wf_size length)
{
    wf_node node = *node_of(x, like);
    return reshaped(x, value, node.rank, with_length(x, &node, node.rank - 1, length));
}

static inline wf_ref broadcast_to(composer *x, wf_ref value, int rank, const wf_size *shape)
{
    wf_node node = view_of(x, WF_OP_EXPAND, value);
    node.rank = (uint8_t)rank;
    node.shape = wf_arena_copy(x->p->arena, shape, (size_t)rank, sizeof *shape);
    return add_view(x, node);
}

/* Fills each row up to `length` with a value of rank 0. */
static inline wf_ref padded(composer *x, wf_ref value, wf_size length, wf_ref fill)
{
    wf_node node = view_of(x, WF_OP_CONCAT, value);
    node.axis = node.rank - 1;
    wf_size missing = wf_size_sub(x->p->sizes, length, node.shape[node.axis]);
    if (missing == 0)
        return value;
    node.args[node.arity++] = broadcast_to(x, fill, node.rank, with_length(x, &node, node.axis, missing));
    node.shape = with_length(x, &node, node.axis, length);
    return add(x, node);
}

static inline wf_ref zero_padded(composer *x, wf_ref value, wf_size length)
{
    return padded(x, value, length, constant(x, type_of(x, value), 0));
}

/* As [rows, count, length], with zeros at the end. */
static inline wf_ref in_segments(composer *x, wf_ref value, wf_segments s)
{
    wf_size rows = row_count(x, value);
    return IN_SHAPE(x, zero_padded(x, value, wf_size_mul(x->p->sizes, s.count, s.length)), rows, s.count,
                    s.length);
}

static inline wf_ref taken_along(composer *x, wf_ref value, wf_ref index, int axis)
{
    wf_node node = view_of(x, WF_OP_TAKE_ALONG, value);
    wf_size *shape = copy_shape(x, node_of(x, index));
    for (int i = 0; i < node.rank; i++)
        shape[i] = i != axis && shape[i] == 1 ? node.shape[i] : shape[i];
    node.args[node.arity++] = index;
    node.shape = shape;
    node.axis = axis;
    return add_view(x, node);
}

/* A scan or a sort. Of each `period` elements, only the first `used` will be asked for. */
static inline wf_ref in_order(composer *x, int op, wf_ref value, wf_size period, wf_size used)
{
    wf_node node = view_of(x, op, value);
    node.axis = node.rank - 1;
    node.start = period;
    node.stop = used;
    return node.shape[node.axis] == 1 ? value : add(x, node);
}

#endif
