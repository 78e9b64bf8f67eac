/* last_key.c: the step by which a store with few keys finds out whether a later key is the same. It works out
 * all the keys again, in a loop. */
#include "emit/emitter.h"

enum { KEYS_AT_ONCE = 4 };

static bool is_fixed(wf_size size) { return !WF_SIZE_IS_DYNAMIC(size); }

/* The longest aligned runs of a map's lanes that are in one row, and so take the same branches. They share
 * the search. */
static int lanes_in_row(const wf_emitter *e, const wf_step *step)
{
    const wf_plan *plan = e->plan;
    const wf_map_geometry *g = &plan->geometry.map;
    if (plan->geometry.kind != WF_GEOMETRY_MAP || !wf_size_divides(e->sizes, g->period, g->vector, NULL))
        return 1;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->facts[i].seam)
            return 1;
    wf_size parted = g->parts > 1 ? wf_size_mul(e->sizes, g->parted.stride, g->parted.extent) : 1;
    int64_t lanes = wf_gcd(e->target->wave_size, plan->geometry.block);
    if (g->unroll > 1)
        lanes = is_fixed(g->chunk_stride) ? wf_gcd(lanes, g->chunk_stride) : 1;
    for (const wf_term *term = step->index->terms; term < step->index->terms + step->index->count; term++) {
        wf_axis axis;
        wf_size threads;
        if (!wf_axis_of(term->atom, WF_VAR_KEPT, &axis) || !is_fixed(axis.stride) ||
            !wf_size_divides(e->sizes, axis.stride, parted, NULL) ||
            !wf_size_divides(e->sizes, axis.stride, (wf_size)g->vector * g->parts, &threads))
            return 1;
        lanes = wf_gcd(lanes, threads);
    }
    return (int)lanes;
}

/* For each of `keys`, the last place that has it, among every `lanes`th from this lane's own on. */
static wf_chunk find_last_places(wf_emitter *e, const wf_step *step, const wf_chunk *keys, int lanes)
{
    wf_builder *b = e->b;
    int at_once = lanes * KEYS_AT_ONCE <= e->target->wave_size ? KEYS_AT_ONCE : 1;
    wf_ir zero = wf_ir_int(b, e->index_type, 0), count = wf_size_ir(e, step->bound, e->index_type);
    wf_ir lane = wf_ir_resize(b, wf_ir_mod(b, wf_ir_thread(b), lanes), e->index_type);
    wf_ir end = wf_ir_sub(b, count, wf_ir_int(b, e->index_type, 1)), places[KEYS_AT_ONCE];
    wf_chunk none = wf_single(zero), last = wf_spread(&none, keys->count);
    wf_loop loop = wf_begin_loop(e, zero, count, false, &last, 1);
    wf_piece *piece = wf_new_piece(e, e->root, at_once, NULL);
    piece->binds |= WF_OPERAND;
    for (int i = 0; i < at_once; i++) {
        wf_ir first = wf_ir_add(b, loop.counter, wf_ir_int(b, e->index_type, (int64_t)i * lanes));
        places[i] = wf_ir_min(b, wf_ir_add(b, first, lane), end);
        piece->at[WF_VAR_OPERAND][i] = wf_variable(e, places[i], step->bound);
    }
    const wf_chunk *others = wf_value_of(e, piece, (uint32_t)step->number.i);
    for (int i = 0; i < at_once; i++)
        for (int k = 0; k < keys->count; k++)
            last.at[k] =
                wf_ir_select(b, wf_ir_equal(b, wf_value_at(others, i), keys->at[k]), places[i], last.at[k]);
    wf_end_loop(e, &loop, wf_ir_int(b, e->index_type, (int64_t)at_once * lanes));
    return last;
}

wf_chunk wf_is_last_key(wf_emitter *e, wf_piece *piece, const wf_step *step, const wf_chunk *keys)
{
    int lanes = lanes_in_row(e, step);
    wf_chunk last = find_last_places(e, step, keys, lanes), is_last = {.count = piece->count};
    for (int k = 0; lanes > 1 && k < last.count; k++)
        last.at[k] = wf_ir_wave_reduce(e->b, WF_COMBINE_MAX, e->index_type, last.at[k], lanes);
    wf_index before = NULL;
    for (int i = 0; i < piece->count; i++) { /* equal conditions let the stores be merged */
        wf_index place = wf_index_at(e, piece, step->index, i);
        is_last.at[i] = i && place == before
                            ? is_last.at[i - 1]
                            : wf_ir_equal(e->b, wf_index_ir(e, place), wf_value_at(&last, i));
        before = place;
    }
    return is_last;
}
