/* product_experts.c: sorts the rows of all batches by the expert that they picked, so that a tile's rows
 * share one matrix. The list has a row's number in each place, or the count of all rows where a tile has no
 * more.
 *
 * Workgroup e lists the rows of expert e, and the last one those that picked none. If r rows picked a lower
 * number, its tiles start at r / height + e. That leaves room for all, and takes no word between workgroups.
 */
#include "emit/kernels/product.h"

enum { LOWER, EQUAL, BEFORE, COUNTS, THREADS_AT_ONCE = 16 };

static wf_ir index_of(const wf_emitter *e, int64_t value) { return wf_ir_int(e->b, e->index_type, value); }

static wf_size all_rows(const wf_product *p)
{
    return wf_size_mul(p->e->sizes, p->g->shape.batch, p->g->shape.lines[WF_ROWS]);
}

static wf_access list_access(const wf_emitter *e, wf_ir place)
{
    int bytes = wf_dtypes[e->index_type].bytes;
    wf_ir offset = wf_ir_mul(e->b, wf_ir_resize(e->b, place, WF_I64), wf_ir_int(e->b, WF_I64, bytes));
    return (wf_access){e->slots[e->plan->partials], offset, .dtype = (wf_dtype)e->index_type, .count = 1,
                       .align = bytes};
}

wf_index wf_sorted_row(const wf_product *p, wf_index line, wf_ir *exists)
{
    wf_emitter *e = p->e;
    wf_access access = list_access(e, wf_index_ir(e, wf_index_mul_add(e->ix, p->first[WF_ROWS], 1, line)));
    wf_ir row = wf_ir_unpack(e->b, access.dtype, 1, wf_ir_load(e->b, &access)).at[0];
    *exists = wf_ir_below(e->b, row, wf_size_ir(e, all_rows(p), e->index_type));
    return wf_variable(e, row, all_rows(p));
}

static wf_ir pick_of(const wf_product *p, wf_ir batch)
{
    wf_emitter *e = p->e;
    wf_piece *piece = wf_new_piece(e, e->root, 1, NULL);
    wf_bind(e, piece, WF_VAR_BATCH, wf_variable(e, batch, p->g->shape.batch), 0);
    wf_ir exists = wf_value_of(e, piece, p->g->pick)->at[0];
    wf_ir pick = wf_value_of(e, piece, e->plan->steps.at[p->g->pick].args[0])->at[0];
    pick = wf_ir_resize(e->b, pick, e->index_type);
    return wf_ir_select(e->b, exists, pick, wf_size_ir(e, p->g->experts, e->index_type));
}

static void count_if(const wf_emitter *e, wf_chunk *count, wf_ir condition, wf_ir amount)
{
    count->at[0] = wf_ir_add(e->b, count->at[0], wf_ir_select(e->b, condition, amount, index_of(e, 0)));
}

/* Each thread takes one stretch of the batches. */
static wf_loop begin_batches(const wf_product *p, wf_chunk *carried, int count)
{
    wf_emitter *e = p->e;
    wf_size each = wf_size_ceil_div(e->sizes, p->g->shape.batch, e->plan->geometry.block);
    wf_ir first = wf_index_ir(e, wf_index_affine(e->ix, wf_thread_index(e), each, 0));
    wf_ir end = wf_ir_add(e->b, first, wf_size_ir(e, each, e->index_type));
    end = wf_ir_min(e->b, end, wf_size_ir(e, p->g->shape.batch, e->index_type));
    return wf_begin_loop(e, first, end, false, carried, count);
}

static wf_ir count_place(const wf_emitter *e, wf_ir thread, int count)
{
    int bytes = wf_dtypes[e->index_type].bytes;
    wf_ir offset = wf_ir_mul(e->b, thread, wf_ir_int(e->b, WF_I32, bytes));
    return wf_ir_add(e->b, offset, wf_ir_int(e->b, WF_I32, (int64_t)count * e->plan->geometry.block * bytes));
}

/* From each thread's counts to the workgroup's, and to the rows of this expert that earlier threads have. */
static void share_counts(wf_emitter *e, wf_chunk *counts)
{
    wf_ir thread = wf_ir_thread(e->b);
    for (int i = LOWER; i <= EQUAL; i++) {
        wf_ir_shared_store(e->b, e->call_lds, count_place(e, thread, i), counts[i].at[0]);
        counts[i] = wf_single(index_of(e, 0));
    }
    wf_ir_barrier(e->b);
    wf_loop loop = wf_begin_loop(e, wf_ir_int(e->b, WF_I32, 0),
                                 wf_ir_int(e->b, WF_I32, e->plan->geometry.block), true, counts, COUNTS);
    for (int t = 0; t < THREADS_AT_ONCE; t++) {
        wf_ir other = wf_ir_add(e->b, loop.counter, wf_ir_int(e->b, WF_I32, t)), theirs = NULL;
        for (int i = LOWER; i <= EQUAL; i++) {
            theirs = wf_ir_shared_load(e->b, e->call_lds, count_place(e, other, i), e->index_type);
            counts[i].at[0] = wf_ir_add(e->b, counts[i].at[0], theirs);
        }
        count_if(e, &counts[BEFORE], wf_ir_below(e->b, other, thread), theirs);
    }
    wf_end_loop(e, &loop, wf_ir_int(e->b, WF_I32, THREADS_AT_ONCE));
}

static void list(const wf_emitter *e, wf_ir place, wf_ir row)
{
    wf_access access = list_access(e, place);
    wf_ir_store(e->b, &access, wf_single(row), false);
}

static void list_own_rows(const wf_product *p, wf_ir expert, wf_ir first_place)
{
    wf_emitter *e = p->e;
    wf_ir rows = wf_size_ir(e, p->g->shape.lines[WF_ROWS], e->index_type);
    wf_chunk place = wf_single(first_place);
    wf_loop batches = begin_batches(p, &place, 1);
    wf_ir is_ours = wf_ir_equal(e->b, pick_of(p, batches.counter), expert);
    wf_region region = wf_begin_if(e, is_ours);
    wf_loop loop = wf_begin_loop(e, index_of(e, 0), rows, false, NULL, 0);
    wf_ir row = wf_ir_add(e->b, wf_ir_mul(e->b, batches.counter, rows), loop.counter);
    list(e, wf_ir_add(e->b, place.at[0], loop.counter), row);
    wf_end_loop(e, &loop, index_of(e, 1));
    wf_end_if(e, region);
    count_if(e, &place, is_ours, rows);
    wf_end_loop(e, &batches, index_of(e, 1));
}

/* Where the tiles of an expert start, if so many rows picked a lower one. */
static wf_ir first_place(const wf_product *p, wf_ir expert, wf_ir lower)
{
    int height = wf_tile_lines(&p->g->tiling, WF_ROWS);
    wf_ir tile = wf_ir_add(p->e->b, wf_ir_div(p->e->b, lower, height), expert);
    return wf_ir_mul(p->e->b, tile, index_of(p->e, height));
}

void wf_sort_rows(wf_product *p, wf_ir group)
{
    wf_emitter *e = p->e;
    wf_builder *b = e->b;
    wf_ir expert = wf_ir_resize(b, group, e->index_type),
          rows = wf_size_ir(e, p->g->shape.lines[WF_ROWS], e->index_type);
    wf_chunk zero = wf_single(index_of(e, 0)), counts[COUNTS] = {zero, zero, zero};
    wf_loop batches = begin_batches(p, counts, EQUAL + 1);
    wf_ir pick = pick_of(p, batches.counter);
    count_if(e, &counts[LOWER], wf_ir_below(b, pick, expert), rows);
    count_if(e, &counts[EQUAL], wf_ir_equal(b, pick, expert), rows);
    wf_end_loop(e, &batches, index_of(e, 1));
    share_counts(e, counts);

    wf_ir lower = counts[LOWER].at[0], equal = counts[EQUAL].at[0], first = first_place(p, expert, lower);
    list_own_rows(p, expert, wf_ir_add(b, first, counts[BEFORE].at[0]));
    wf_ir next = wf_ir_add(b, expert, index_of(e, 1)), end = first_place(p, next, wf_ir_add(b, lower, equal));
    wf_ir empty = wf_ir_add(b, first, equal);
    empty = wf_ir_add(b, empty, wf_index_ir(e, wf_thread_index(e)));
    wf_loop loop = wf_begin_loop(e, empty, end, false, NULL, 0);
    list(e, loop.counter, wf_size_ir(e, all_rows(p), e->index_type));
    wf_end_loop(e, &loop, index_of(e, e->plan->geometry.block));
}
