/* sampling.c: filters and draws. A filter is one threshold for each row, and top-k with top-p after it is
 * still one. Masses are summed in f64, where f32 weights hardly ever round. */
#include "plan/rows.h"

#include <math.h>

enum { LONGEST_SORTED_ROW = 256 };

static wf_ref either(composer *x, wf_ref a, wf_ref b) { return binary(x, WF_OP_BIT_OR, a, b); }
static wf_ref both(composer *x, wf_ref a, wf_ref b) { return binary(x, WF_OP_BIT_AND, a, b); }
static wf_ref negated(composer *x, wf_ref a) { return unary(x, WF_OP_LOGICAL_NOT, a); }

/* As [rows, 1]. */
static wf_ref for_each_row(composer *x, wf_ref bound, wf_dtype type, wf_ref value)
{
    wf_node like = *node_of(x, value);
    bound = broadcast_to(x, cast(x, bound, type), like.rank, with_length(x, &like, like.rank - 1, 1));
    return IN_SHAPE(x, bound, row_count(x, value), 1);
}

/* ---- Filters ---- */

/* All are [rows, ..]. A bound that does not apply is WF_NO_REF. */
typedef struct {
    wf_ref value, k, top_p;
} filter;

static wf_ref is_above(composer *x, wf_ref a, wf_ref b)
{
    if (wf_dtypes[type_of(x, a)].kind != WF_KIND_FLOAT)
        return binary(x, WF_OP_LT, b, a);
    wf_ref is_nan = binary(x, WF_OP_NE, a, a), only_nan = both(x, is_nan, binary(x, WF_OP_EQ, b, b));
    return either(x, only_nan, binary(x, WF_OP_LT, b, a));
}

static wf_ref mass_of(composer *x, wf_ref value)
{
    wf_ref is_finite = with_number(x, WF_OP_LT, value, INFINITY);
    return cast(x, or_zero(x, both(x, is_finite, is_positive(x, value)), value), WF_F64);
}

/* Whether a token stays that has so much mass above it. */
static wf_ref is_within(composer *x, wf_ref above, wf_ref top_p, wf_ref total)
{
    wf_ref all = negated(x, with_number(x, WF_OP_LT, top_p, 1));
    all = either(x, all, with_number(x, WF_OP_EQ, above, 0));
    return either(x, all, binary(x, WF_OP_LT, above, binary(x, WF_OP_MUL, top_p, total)));
}

/* For a short row, which so stays in one launch, and for values too wide for a threshold's keys. */
static wf_ref stays_by_sorting(composer *x, filter f)
{
    wf_size length = row_length(x, f.value);
    wf_ref places = wf_top_places(x, f.value, length), last;
    if (f.top_p == WF_NO_REF) {
        last = with_number(x, WF_OP_SUB, f.k, 1);
    } else {
        wf_ref masses = mass_of(x, taken_along(x, f.value, places, 1)), sums = wf_running_sums(x, masses, 1);
        last = row_sums(x, cast(x, is_within(x, sums, f.top_p, row_sums(x, masses)), WF_I64));
    }
    last = binary(x, WF_OP_MINIMUM, last, size_value(x, wf_size_sub(x->p->sizes, length, 1)));
    last = row_sums(x, or_zero(x, binary(x, WF_OP_EQ, places_in(x, WF_I64, length), last), places));
    return negated(x, is_above(x, taken_along(x, f.value, last, 1), f.value));
}

static wf_ref stays_by_threshold(composer *x, filter f)
{
    wf_ref key = wf_rank_key(x, f.value);
    wf_node node = view_of(x, WF_OP_THRESHOLD, key);
    node.axis = 1;
    node.shape = with_length(x, &node, 1, 1);
    node.number.i = (f.k != WF_NO_REF) * WF_BY_COUNT + (f.top_p != WF_NO_REF) * WF_BY_MASS;
    if (f.k != WF_NO_REF)
        node.args[node.arity++] = cast(x, f.k, WF_F64);
    if (f.top_p != WF_NO_REF)
        node.args[node.arity++] = f.top_p;
    return negated(x, binary(x, WF_OP_LT, key, add(x, node)));
}

static wf_ref keep(composer *x, const wf_node *node)
{
    const wf_node *inner = &x->p->dag->nodes.at[x->p->dag->nodes.at[x->origin].args[0]];
    wf_ref value = node->args[0];
    wf_size length = row_length(x, value);
    bool is_short = length <= LONGEST_SORTED_ROW, is_wide = wf_dtypes[node->dtype].bytes == 8;
    filter f = {.k = WF_NO_REF, .top_p = WF_NO_REF};
    if (node->op == WF_OP_KEEP_TOP_K)
        f.k = for_each_row(x, node->args[1], WF_I64, value);
    else
        f.top_p = for_each_row(x, node->args[1], WF_F64, value);
    if (node->op == WF_OP_KEEP_TOP_P && inner->op == WF_OP_KEEP_TOP_K && inner->operand_dtype == WF_F32 &&
        !is_short) {
        f.k = for_each_row(x, x->expanded[inner->args[1]], WF_I64, value);
        value = x->expanded[inner->args[0]];
    }
    f.value = IN_SHAPE(x, value, row_count(x, value), length);
    wf_ref stays = (is_short || is_wide ? stays_by_sorting : stays_by_threshold)(x, f);
    if (f.k != WF_NO_REF)
        stays = both(x, stays, is_positive(x, f.k));
    if (f.top_p != WF_NO_REF) {
        wf_ref counts = is_above(x, f.value, constant(x, node->dtype, 0));
        stays = both(x, stays, both(x, counts, is_positive(x, f.top_p)));
    }
    return as_rows_of(x, or_zero(x, stays, f.value), value, length);
}

/* A softmax's largest weight is exp(0), which leaves its scale. A filter that keeps anything keeps that. */
wf_ref wf_known_maximum(composer *x, wf_ref source)
{
    enum { MOST_FILTERS = 2 };
    const wf_node *nodes = x->p->dag->nodes.at;
    wf_ref bounds[MOST_FILTERS];
    int count = 0;
    for (; count < MOST_FILTERS &&
           (nodes[source].op == WF_OP_KEEP_TOP_K || nodes[source].op == WF_OP_KEEP_TOP_P);
         source = nodes[source].args[0])
        bounds[count++] = x->expanded[nodes[source].args[1]];
    if (nodes[source].op != WF_OP_SOFTMAX)
        return WF_NO_REF;
    wf_ref largest = node_of(x, x->expanded[source])->args[1];
    while (count)
        largest = or_zero(x, is_positive(x, bounds[--count]), largest);
    return largest;
}

/* ---- Draws ---- */

/* The first place of any weight whose running sum passes the target; else the last of any weight; else 0. */
static wf_ref first_past(composer *x, wf_ref weights, wf_ref sums, wf_ref target)
{
    wf_ref place = places_in(x, WF_I64, row_length(x, weights)), top = integer(x, INT64_MAX);
    wf_ref passes = binary(x, WF_OP_LT, target, sums);
    passes = either(x, passes, with_number(x, WF_OP_EQ, sums, INFINITY));
    wf_ref merit = ternary(x, WF_OP_WHERE, passes, binary(x, WF_OP_SUB, top, place), place);
    merit = reduced(x, WF_OP_MAX, or_zero(x, is_positive(x, weights), merit), last_axis(x, weights));
    return binary(x, WF_OP_MINIMUM, merit, binary(x, WF_OP_SUB, top, merit));
}

/* A long row draws a segment by the segments' sums, and then within it. The sums are padded to a segment's
 * length, so that one plan does both. */
static wf_ref draw(composer *x, wf_ref value, wf_ref u)
{
    enum { SHORTEST_SEGMENT = 256 };
    wf_size rows = row_count(x, value), length = row_length(x, value);
    wf_segments s = wf_cut_row(x, length, SHORTEST_SEGMENT);
    wf_ref flat = IN_SHAPE(x, value, rows, length);
    wf_ref weights = cast(x, or_zero(x, is_positive(x, flat), flat), WF_F64),
           parts = in_segments(x, weights, s);
    if (s.count > 1)
        weights = zero_padded(x, IN_SHAPE(x, row_sums(x, parts), rows, s.count), s.length);
    wf_ref sums = wf_scan(x, weights), total = row_sums(x, weights);
    wf_ref target = binary(x, WF_OP_MUL, for_each_row(x, u, WF_F64, value), total);
    wf_ref place = first_past(x, weights, sums, target);
    if (s.count > 1) {
        wf_ref is_earlier = binary(x, WF_OP_LT, places_in(x, WF_I64, s.length), place);
        target = binary(x, WF_OP_SUB, target, row_sums(x, or_zero(x, is_earlier, weights)));
        weights = IN_SHAPE(x, taken_along(x, parts, IN_SHAPE(x, place, rows, 1, 1), 1), rows, s.length);
        wf_ref within = first_past(x, weights, wf_scan(x, weights), target);
        place = binary(x, WF_OP_ADD, within, binary(x, WF_OP_MUL, place, size_value(x, s.length)));
    }
    return as_rows_of(x, place, value, 1);
}

/* topk and argtopk of one operand share their work. */
static wf_ref top_places(composer *x, const wf_node *node)
{
    wf_ref *known = &x->ranked[x->p->dag->nodes.at[x->origin].args[0]];
    if (!*known || row_length(x, *known) != node->shape[node->axis])
        *known = wf_top_places(x, node->args[0], node->shape[node->axis]);
    return *known;
}

static wf_ref expand(composer *x, wf_node node)
{
    if (node.op == WF_OP_SAMPLE)
        return draw(x, node.args[0], node.args[1]);
    node.args[0] = cast(x, node.args[0], node.operand_dtype);
    switch (node.op) {
    case WF_OP_CUMSUM: return wf_running_sums(x, node.args[0], node.axis);
    case WF_OP_ARGTOPK: return top_places(x, &node);
    case WF_OP_TOPK: return taken_along(x, node.args[0], top_places(x, &node), node.axis);
    default: return keep(x, &node);
    }
}

wf_ref wf_expand_row(composer *x, wf_node node)
{
    if (node.op == WF_OP_UNIFORM)
        return wf_uniform_numbers(x, &node);
    wf_ref first = x->p->graph.count, result = expand(x, node);
    wf_widen_indices(x->p, first, wf_prim(x->p, node.args[0])->elements, WF_ROW_GROWTH);
    return result;
}
