/* map.c: pointwise work over one flat space, a few chunks to a thread. */
#include "emit/emitter.h"

/* Adds `count` elements from `first` on, in each part. */
static void add_pieces(wf_emitter *e, wf_pieces *list, wf_index first, int count, wf_ir active)
{
    const wf_map_geometry *g = &e->plan->geometry.map;
    for (int part = 0; part < g->parts; part++) {
        wf_piece *piece = wf_new_piece(e, e->root, count, active);
        wf_bind(e, piece, WF_VAR_KEPT, first, 1);
        for (int i = 0; i < count; i++)
            piece->at[WF_VAR_KEPT][i] = wf_part_position(e->ix, g, piece->at[WF_VAR_KEPT][i], part);
        *WF_PUSH(e->arena, *list) = piece;
    }
}

static void store_one(wf_emitter *e, wf_index position)
{
    wf_pieces list = {0};
    add_pieces(e, &list, position, 1, NULL);
    wf_store_pieces(e, list.at, (int)list.count, wf_needed_by_stores(e, false));
}

/* A concat's test that may change its answer within a piece. */
typedef struct {
    wf_piece *piece;
    uint32_t step;
    wf_chunk answer; /* for the whole piece, if it does not */
} seam;

typedef WF_ARRAY(seam) seams;

/* Whether the test's index climbs by constants along the piece, and may pass its bound on the way. */
static bool may_straddle(wf_emitter *e, wf_piece *piece, const wf_step *test)
{
    wf_index first = wf_index_at(e, piece, test->index, 0), last = first;
    for (int i = 1; i < piece->count; i++) {
        wf_index next = wf_index_at(e, piece, test->index, i);
        if (wf_index_base(e->ix, next) != wf_index_base(e->ix, first) || next->offset < last->offset)
            return false;
        last = next;
    }
    wf_size first_bound = test->bound, last_bound = test->bound;
    wf_truth truth = wf_index_below(e->ix, &first, &first_bound);
    return truth != wf_index_below(e->ix, &last, &last_bound) ||
           (truth == WF_SOMETIMES && (first != last || first_bound != last_bound));
}

/* Lists the seams that choose what is loaded. Gives whether every piece is clear of them; NULL if there are
 * none. */
static wf_ir find_seams(wf_emitter *e, wf_pieces list, seams *found)
{
    const wf_plan *plan = e->plan;
    wf_ir clear = NULL;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *test = &plan->steps.at[i];
        for (uint32_t p = 0; p < list.count && plan->facts[i].seam; p++) {
            wf_piece *piece = list.at[p];
            if (!may_straddle(e, piece, test))
                continue;
            wf_ir first = wf_index_ir(e, wf_index_at(e, piece, test->index, 0));
            wf_ir last = wf_index_ir(e, wf_index_at(e, piece, test->index, piece->count - 1));
            wf_ir bound = wf_size_ir(e, test->bound, e->index_type), below = wf_ir_below(e->b, first, bound);
            clear = wf_both(e, clear, wf_ir_equal(e->b, below, wf_ir_below(e->b, last, bound)));
            clear = wf_both(e, clear, wf_ir_below(e->b, first, last)); /* it may start negative, and wrap */
            *WF_PUSH(e->arena, *found) = (seam){piece, i, wf_single(below)};
        }
    }
    return clear;
}

/* Threads that are clear of all seams get a second copy of the code, in which a chunk has one condition and
 * loads wide. */
static void store_chunks(wf_emitter *e, wf_pieces list)
{
    const bool *needed = wf_needed_by_stores(e, false);
    seams found = {0};
    wf_ir clear = find_seams(e, list, &found);
    wf_region region = wf_begin_if(e, clear);
    for (uint32_t i = 0; i < found.count; i++)
        wf_remember(e, &found.at[i].piece->values[found.at[i].step], &found.at[i].answer);
    wf_store_pieces(e, list.at, (int)list.count, needed);
    wf_end_if(e, region);
    if (clear) {
        region = wf_begin_if(e, wf_ir_not(e->b, clear));
        wf_store_pieces(e, list.at, (int)list.count, needed);
        wf_end_if(e, region);
    }
}

typedef struct {
    wf_index row_start, chunk;
    wf_ir exists;
} place;

void wf_emit_map(wf_emitter *e, wf_ir group_number)
{
    int block = e->plan->geometry.block;
    wf_index group = wf_variable(e, group_number, e->plan->geometry.groups);
    wf_index thread = wf_variable(e, wf_ir_thread(e->b), block);
    const wf_map_geometry *g = &e->plan->geometry.map;
    wf_size per_row = wf_threads_per_period(e->sizes, g), chunks;
    wf_size rows = wf_size_div(e->sizes, e->plan->kept, wf_size_mul(e->sizes, g->period, g->parts));
    bool has_tail = !wf_size_divides(e->sizes, g->period, g->vector, &chunks);
    if (has_tail)
        chunks = wf_size_div(e->sizes, g->period, g->vector);

    wf_size threads = wf_size_mul(e->sizes, rows, per_row);
    wf_index first = wf_index_mul_add(e->ix, group, block, thread);
    first = wf_index_mul_add(e->ix, wf_index_div(e->ix, first, g->chunk_stride), g->chunk_stride * g->unroll,
                             wf_index_mod(e->ix, first, g->chunk_stride));
    bool together =
        wf_size_divides(e->sizes, threads, g->chunk_stride * g->unroll, NULL); /* all exist, or none */
    wf_region any = wf_begin_if(e, wf_below(e, first, threads));
    place *places = WF_NEW(e->arena, place, (size_t)g->unroll);
    wf_pieces list = {0};
    for (int u = 0; u < g->unroll; u++) {
        wf_index id = wf_index_affine(e->ix, first, 1, u * g->chunk_stride);
        place *at = &places[u];
        *at = (place){wf_index_constant(e->ix, 0), id, u && !together ? wf_below(e, id, threads) : NULL};
        if (!has_tail) {
            add_pieces(e, &list, wf_index_affine(e->ix, id, g->vector, 0), g->vector, at->exists);
            continue;
        }
        if (rows != 1) {
            at->row_start = wf_index_affine(e->ix, wf_index_div(e->ix, id, per_row), g->period, 0);
            at->chunk = wf_index_mod(e->ix, id, per_row);
        }
        wf_ir whole = chunks == per_row ? NULL : wf_below(e, at->chunk, chunks);
        wf_index start =
            wf_index_mul_add(e->ix, at->row_start, 1, wf_chunk_start(e, at->chunk, g->vector, g->period));
        add_pieces(e, &list, start, g->vector, wf_both(e, at->exists, whole));
    }
    store_chunks(e, list);

    for (int u = 0; has_tail && u < g->unroll; u++) {
        wf_index column =
            wf_index_affine(e->ix, places[u].chunk, 1, wf_size_mul(e->sizes, chunks, g->vector));
        wf_region tail = wf_begin_if(e, wf_both(e, places[u].exists, wf_below(e, column, g->period)));
        store_one(e, wf_index_mul_add(e->ix, places[u].row_start, 1, wf_confined(e, column, g->period)));
        wf_end_if(e, tail);
    }
    wf_end_if(e, any);
}
