/* ranks.c: the places of a row's k largest. As in argmax, a key holds a value above its inverted place, so
 * all keys differ and of equal values the first wins. A team sorts a run of keys. Of a longer row each run
 * keeps its k largest, and those are sorted again, or merged if they would not become much fewer. */
#include "plan/rows.h"

enum { SHORTEST_RUN = 64, MERGED_RUNS = 8, CHEAP_MERGE = 1 << 21 /* searches in a row */ };

/* An i32 that orders as the f32 does, with the zeros equal and NaN on top. */
static wf_ref ordered_bits(composer *x, wf_ref value)
{
    wf_ref bits = bits_of(x, binary(x, WF_OP_ADD, value, constant(x, WF_F32, 0)), WF_F32);
    wf_ref top = constant(x, WF_I32, INT32_MAX);
    wf_ref sign = binary(x, WF_OP_SHR, bits, constant(x, WF_I32, 31));
    wf_ref ordered = binary(x, WF_OP_BIT_XOR, bits, binary(x, WF_OP_BIT_AND, sign, top));
    return ternary(x, WF_OP_WHERE, binary(x, WF_OP_NE, value, value), top, ordered);
}

wf_ref wf_rank_key(composer *x, wf_ref value)
{
    if (type_of(x, value) == WF_U32)
        return with_number(x, WF_OP_BIT_XOR, cast(x, value, WF_I32), INT32_MIN);
    return type_of(x, value) == WF_F32 ? ordered_bits(x, value) : cast(x, value, WF_I32);
}

static wf_ref with_places(composer *x, wf_ref key)
{
    wf_ref places = with_number(x, WF_OP_BIT_XOR, places_in(x, WF_I64, row_length(x, key)), UINT32_MAX);
    return binary(x, WF_OP_BIT_OR, with_number(x, WF_OP_SHL, cast(x, key, WF_I64), 32), places);
}

static wf_ref sorted_runs(composer *x, wf_ref keys, wf_size rows, wf_size runs, int64_t run, int64_t kept)
{
    return first_of_row(x, in_order(x, WF_OP_SORT, IN_SHAPE(x, keys, rows, runs, run), 0, 0), kept);
}

static wf_ref sort_again_and_again(composer *x, wf_ref keys, wf_size k)
{
    for (wf_size length; (length = row_length(x, keys)) > WF_LONGEST_HELD_ROW;) {
        int64_t run = WF_LONGEST_HELD_ROW / (2L * MERGED_RUNS * k <= WF_LONGEST_HELD_ROW ? 2 : 1),
                runs = wf_ceil_div(length, run);
        wf_ref whole = padded(x, keys, runs * run, integer(x, INT64_MIN));
        keys = as_rows_of(x, sorted_runs(x, whole, row_count(x, keys), runs, run, k), keys, runs * k);
    }
    return in_order(x, WF_OP_SORT, keys, row_length(x, keys), k);
}

/* Gives [sets, runs * run]. A key goes to the place that counts the larger ones, found by bisecting each run.
 */
static wf_ref merge(composer *x, wf_ref keys, wf_size sets, wf_size runs, int64_t run)
{
    wf_size length = wf_size_mul(x->p->sizes, runs, run);
    wf_ref own = IN_SHAPE(x, keys, sets, length, 1), all = IN_SHAPE(x, keys, sets, 1, length);
    wf_ref before =
        with_number(x, WF_OP_MUL, IN_SHAPE(x, places_in(x, WF_I32, runs), 1, 1, runs), (double)run);
    before = with_number(x, WF_OP_SUB, before, 1);
    wf_ref larger = constant(x, WF_I32, 0);
    for (int64_t step = wf_floor_pow2(run); step; step /= 2) {
        wf_ref probe =
            with_number(x, WF_OP_MINIMUM, with_number(x, WF_OP_ADD, larger, (double)step), (double)run);
        wf_ref other = taken_along(x, all, binary(x, WF_OP_ADD, before, probe), 2);
        larger = ternary(x, WF_OP_WHERE, binary(x, WF_OP_LT, own, other), probe, larger);
    }
    wf_ref places = IN_SHAPE(x, row_sums(x, larger), sets, length);
    wf_node node = view_of(x, WF_OP_PLACE, IN_SHAPE(x, keys, sets, length));
    node.args[node.arity++] = places;
    return add(x, node);
}

/* The last merge takes however many runs are left, so this is right for a row of any length. */
static wf_ref sort_and_merge(composer *x, wf_ref key, wf_size k)
{
    wf_sizes *sizes = x->p->sizes;
    int64_t typical = wf_typical(x->p->schedule, row_length(x, key)),
            most = WF_SIZE_IS_DYNAMIC(k) ? INT64_MAX : k;
    int64_t run = wf_min(WF_LONGEST_HELD_ROW, wf_max(SHORTEST_RUN, wf_ceil_pow2(typical))), span = run;
    for (int64_t left; (left = wf_ceil_div(typical, span)) > 2L * MERGED_RUNS &&
                       left > CHEAP_MERGE / left / wf_min(span, most);)
        span *= MERGED_RUNS;
    wf_size rows = row_count(x, key), spans = wf_size_ceil_div(sizes, row_length(x, key), span);
    wf_ref keys =
        with_places(x, padded(x, key, wf_size_mul(sizes, spans, span), constant(x, WF_I32, INT32_MIN)));
    keys = sorted_runs(x, keys, rows, wf_size_mul(sizes, spans, span / run), run, wf_min(run, most));
    while (run < span) {
        run *= MERGED_RUNS;
        wf_size sets = wf_size_mul(sizes, rows, wf_size_mul(sizes, spans, span / run));
        keys = merge(x, keys, sets, MERGED_RUNS, row_length(x, keys));
        keys = first_of_row(x, keys, wf_min(row_length(x, keys), most));
    }
    keys = merge(x, keys, rows, spans, row_length(x, keys));
    return as_rows_of(x, keys, key, row_length(x, keys));
}

static wf_ref places_by_key(composer *x, wf_ref key, wf_size k)
{
    wf_size length = row_length(x, key);
    bool shrinks = !WF_SIZE_IS_DYNAMIC(length) && k <= WF_LONGEST_HELD_ROW / MERGED_RUNS;
    wf_ref keys = k == 1 ? reduced(x, WF_OP_MAX, with_places(x, key), last_axis(x, key))
                  : length <= WF_LONGEST_HELD_ROW || shrinks ? sort_again_and_again(x, with_places(x, key), k)
                                                             : sort_and_merge(x, key, k);
    keys = with_number(x, WF_OP_BIT_AND, first_of_row(x, keys, k), UINT32_MAX);
    return with_number(x, WF_OP_BIT_XOR, keys, UINT32_MAX);
}

static wf_ref ordered_wide_bits(composer *x, wf_ref value)
{
    wf_ref bits = bits_of(x, with_number(x, WF_OP_ADD, value, 0), WF_F64), top = integer(x, INT64_MAX);
    bits = binary(x, WF_OP_BIT_XOR, bits, binary(x, WF_OP_BIT_AND, with_number(x, WF_OP_SHR, bits, 63), top));
    return ternary(x, WF_OP_WHERE, binary(x, WF_OP_NE, value, value), top, bits);
}

/* A value of eight bytes leaves no room for its place. It is ordered by its low half, and then by its high.
 */
wf_ref wf_top_places(composer *x, wf_ref value, wf_size k)
{
    if (wf_dtypes[type_of(x, value)].bytes < 8)
        return places_by_key(x, wf_rank_key(x, value), k);
    int axis = last_axis(x, value);
    wf_ref key = type_of(x, value) == WF_F64 ? ordered_wide_bits(x, value) : value;
    wf_ref low = with_number(x, WF_OP_BIT_XOR, cast(x, key, WF_I32), INT32_MIN);
    wf_ref by_low = places_by_key(x, low, row_length(x, value));
    wf_ref high = cast(x, with_number(x, WF_OP_SHR, key, 32), WF_I32);
    return taken_along(x, by_low, places_by_key(x, taken_along(x, high, by_low, axis), k), axis);
}
