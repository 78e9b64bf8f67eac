/* product_results.c: what becomes of a product's sums. They pass through LDS, some rows at a time. That adds
 * up the waves that shared k, gives neighbouring threads neighbouring columns whatever the instruction's
 * layout, and makes the work on the result a short loop, however large the tile. All additions have a fixed
 * order. */
#include "emit/kernels/product.h"

enum { MOST_AT_ONCE = 4, SHORT_EPILOGUE = 12, SPLITS_AT_ONCE = 8 };

/* The rows that are in LDS. Each product has a tile, in which each wave along k has its own copy of them. */
typedef struct {
    wf_product *p;
    wf_tile tiles[WF_PLAN_PRODUCTS];
    int wave_rows, rows;
    wf_index number; /* of these rows among the wave's */
} phase;

static wf_dtype sum_type(const wf_product *p) { return p->e->plan->steps.at[p->steps[0]].type; }
static wf_ir number_of(const wf_product *p, int value) { return wf_ir_int(p->e->b, WF_I32, value); }

static void give_sums(const wf_product *p, wf_piece *piece, int product, wf_chunk sums)
{
    wf_remember(p->e, &piece->values[p->steps[product]], wf_arena_copy(p->e->arena, &sums, 1, sizeof sums));
}

/* ---- The splits' scratch ---- */

static wf_access split_access(const wf_product *p, wf_index split, int product, const wf_piece *piece)
{
    wf_emitter *e = p->e;
    int bytes = wf_dtypes[sum_type(p)].bytes;
    wf_index first = piece->at[WF_VAR_KEPT][0];
    wf_ir plane =
        wf_ir_resize(e->b, wf_index_ir(e, wf_index_affine(e->ix, split, p->count, product)), WF_I64);
    plane = wf_ir_mul(e->b, plane, wf_size_ir(e, wf_split_bytes(e->sizes, e->plan), WF_I64));
    wf_ir element = wf_ir_resize(e->b, wf_index_ir(e, first), WF_I64);
    wf_access access = {.dtype = sum_type(p), .count = piece->count};
    access.base = wf_ir_advance(e->b, e->slots[e->plan->partials], plane);
    access.offset = wf_ir_mul(e->b, element, wf_ir_int(e->b, WF_I64, bytes));
    access.align = bytes * wf_index_alignment(e->ix, first, piece->count);
    return access;
}

static void store_split(const wf_product *p, wf_piece *piece)
{
    wf_region region = wf_begin_if(p->e, piece->active);
    for (int i = 0; i < p->count; i++) {
        wf_access access = split_access(p, p->split, i, piece);
        wf_ir_store(p->e->b, &access, *wf_value_of(p->e, piece, p->steps[i]), false);
    }
    wf_end_if(p->e, region);
}

void wf_add_splits(wf_product *p, wf_ir group)
{
    wf_emitter *e = p->e;
    int vector = wf_split_vector(e->sizes, e->plan), splits = p->g->tiling.splits;
    int at_once = splits < SPLITS_AT_ONCE ? splits : SPLITS_AT_ONCE;
    wf_index chunk = wf_variable(e, group, e->plan->geometry.later_groups);
    chunk = wf_index_mul_add(e->ix, chunk, e->plan->geometry.block, wf_thread_index(e));
    wf_region region = wf_begin_if(e, wf_below(e, chunk, wf_size_div(e->sizes, e->plan->kept, vector)));
    wf_piece *piece = wf_new_piece(e, e->root, vector, NULL);
    wf_bind(e, piece, WF_VAR_KEPT, wf_chunk_start(e, chunk, vector, e->plan->kept), 1);

    wf_chunk sums[WF_PLAN_PRODUCTS], zero = wf_single(wf_ir_int(e->b, sum_type(p), 0));
    for (int i = 0; i < p->count; i++)
        sums[i] = wf_spread(&zero, vector);
    wf_loop loop = wf_begin_loop(e, number_of(p, 0), number_of(p, splits), true, sums, p->count);
    for (int i = 0; i < p->count * at_once; i++) {
        wf_index split = wf_index_affine(e->ix, wf_variable(e, loop.counter, splits), 1, i / p->count);
        wf_access access = split_access(p, split, i % p->count, piece);
        wf_chunk part = wf_ir_unpack(e->b, sum_type(p), vector, wf_ir_load(e->b, &access));
        sums[i % p->count] = wf_ir_combine(e->b, WF_COMBINE_SUM, sum_type(p), sums[i % p->count], part);
    }
    wf_end_loop(e, &loop, number_of(p, at_once));
    for (int i = 0; i < p->count; i++)
        give_sums(p, piece, i, sums[i]);
    wf_store_pieces(e, &piece, 1, wf_needed_by_stores(e, false));
    wf_end_if(e, region);
}

/* ---- Through LDS ---- */

static void write_rows(const phase *f, int number)
{
    const wf_product *p = f->p;
    wf_emitter *e = p->e;
    const int *lines = p->in->layout->lines, columns = p->g->tiling.fragments[WF_COLUMNS];
    wf_index first = wf_index_mul_add(e->ix, p->depth_wave, f->rows,
                                      wf_index_affine(e->ix, p->wave[WF_ROWS], f->wave_rows, 0));
    for (int i = 0; i < p->g->finished_fragments; i++)
        for (int j = 0; j < p->count * columns; j++) {
            wf_index row = wf_index_affine(e->ix, first, 1, (wf_size)i * lines[WF_ROWS]);
            wf_index column = wf_index_affine(e->ix, p->wave[WF_COLUMNS], columns, j % columns);
            const wf_chunk *sums =
                wf_sums_at(p, number * p->g->finished_fragments + i, j / columns, j % columns);
            wf_write_sums(e, p->in, &f->tiles[j / columns], p->lane, row,
                          wf_index_affine(e->ix, column, lines[WF_COLUMNS], 0), sum_type(p), sums);
        }
}

static wf_chunk read_sums(const phase *f, int product, wf_index row, wf_index column, int count)
{
    wf_emitter *e = f->p->e;
    wf_dtype type = sum_type(f->p);
    wf_chunk total = {0};
    wf_index byte = wf_index_affine(e->ix, column, wf_dtypes[type].bytes, 0);
    for (int w = 0; w < f->p->g->tiling.depth_waves; w++) {
        wf_lds_place place =
            wf_tile_place(e, &f->tiles[product], wf_index_affine(e->ix, row, 1, (wf_size)w * f->rows), byte);
        wf_chunk part =
            wf_ir_unpack(e->b, type, count, wf_ir_lds_read(e->b, place, count * wf_dtypes[type].bytes));
        total = w ? wf_ir_combine(e->b, WF_COMBINE_SUM, type, total, part) : part;
    }
    return total;
}

/* Which row of all batches this row of LDS is. */
static wf_index result_row(const phase *f, wf_index row, wf_ir *exists)
{
    const wf_product *p = f->p;
    wf_emitter *e = p->e;
    wf_size rows = p->g->shape.lines[WF_ROWS];
    wf_index line = wf_index_mul_add(e->ix, f->number, f->wave_rows, wf_index_mod(e->ix, row, f->wave_rows));
    line = wf_index_mul_add(e->ix, wf_index_div(e->ix, row, f->wave_rows),
                            (wf_size)p->g->tiling.fragments[WF_ROWS] * p->in->layout->lines[WF_ROWS], line);
    if (p->g->experts)
        return wf_sorted_row(p, line, exists);
    line = wf_index_mul_add(e->ix, p->first[WF_ROWS], 1, line);
    *exists = wf_below(e, line, rows);
    return wf_index_mul_add(e->ix, p->batch, rows, *exists ? wf_confined(e, line, rows) : line);
}

/* The piece for chunk `chunk` of a row in LDS, with its sums. It is active if it is all inside the result. */
static wf_piece *result_piece(const phase *f, wf_index row, wf_index chunk, int count)
{
    const wf_product *p = f->p;
    wf_emitter *e = p->e;
    wf_size columns = p->g->shape.lines[WF_COLUMNS];
    wf_ir exists;
    wf_index in_result = result_row(f, row, &exists);
    wf_index in_row = wf_index_mul_add(e->ix, wf_index_div(e->ix, p->first[WF_COLUMNS], count), 1, chunk);
    wf_ir is_whole = wf_below(e, in_row, wf_size_div(e->sizes, columns, count));
    wf_index column =
        is_whole ? wf_chunk_start(e, in_row, count, columns) : wf_index_affine(e->ix, in_row, count, 0);
    wf_piece *piece = wf_new_piece(e, e->root, count, wf_both(e, exists, is_whole));
    wf_bind(e, piece, WF_VAR_KEPT, wf_index_mul_add(e->ix, in_result, columns, column), 1);
    for (int i = 0; i < p->count; i++)
        give_sums(p, piece, i, read_sums(f, i, row, wf_index_affine(e->ix, chunk, count, 0), count));
    return piece;
}

static void finish(const wf_product *p, wf_piece *const *pieces, int count)
{
    if (p->g->tiling.splits == 1)
        wf_store_pieces(p->e, pieces, count, wf_needed_by_stores(p->e, false));
    for (int i = 0; p->g->tiling.splits > 1 && i < count; i++)
        store_split(p, pieces[i]);
}

static int chunks_at_once(const wf_product *p, int chunks)
{
    int steps = 0, each = chunks / p->e->plan->geometry.block;
    for (uint32_t i = 0; i < p->e->plan->steps.count; i++)
        steps += (p->e->plan->facts[i].uses & WF_KEPT) != 0;
    return steps > SHORT_EPILOGUE || each < 1 || p->e->plan->choices.spills ? 1
           : each < MOST_AT_ONCE                                            ? each
                                                                            : MOST_AT_ONCE;
}

static void finish_whole_chunks(const phase *f, int vector)
{
    wf_emitter *e = f->p->e;
    int per_row = f->tiles[0].pitch / WF_UNIT_BYTES, chunks = f->rows * per_row;
    int at_once = chunks_at_once(f->p, chunks);
    wf_items items = wf_begin_items(e, chunks / at_once);
    wf_piece *pieces[MOST_AT_ONCE];
    for (int i = 0; i < at_once; i++) {
        wf_index item = wf_index_affine(e->ix, items.item, 1, (wf_size)i * (chunks / at_once));
        pieces[i] =
            result_piece(f, wf_index_div(e->ix, item, per_row), wf_index_mod(e->ix, item, per_row), vector);
    }
    finish(f->p, pieces, at_once);
    wf_end_items(e, &items);
}

/* The columns after a row's last whole chunk, if they are in this tile. */
static void finish_last_columns(const phase *f, int vector)
{
    const wf_product *p = f->p;
    wf_emitter *e = p->e;
    int per_row = f->tiles[0].pitch / WF_UNIT_BYTES;
    wf_ir whole = wf_size_ir(e, wf_size_div(e->sizes, p->g->shape.lines[WF_COLUMNS], vector), e->index_type);
    wf_ir left = wf_ir_sub(e->b, whole, wf_index_ir(e, wf_index_div(e->ix, p->first[WF_COLUMNS], vector)));
    wf_region region = wf_begin_if(e, wf_ir_below(e->b, left, wf_ir_int(e->b, e->index_type, per_row)));
    wf_items items = wf_begin_items(e, f->rows * vector);
    wf_index column = wf_index_mul_add(e->ix, wf_variable(e, left, per_row), vector,
                                       wf_index_mod(e->ix, items.item, vector));
    wf_piece *piece = result_piece(f, wf_index_div(e->ix, items.item, vector), column, 1);
    finish(p, &piece, 1);
    wf_end_items(e, &items);
    wf_end_if(e, region);
}

void wf_finish_tile(wf_product *p)
{
    wf_emitter *e = p->e;
    const wf_tiling *t = &p->g->tiling;
    phase f = {.p = p, .wave_rows = p->g->finished_fragments * p->in->layout->lines[WF_ROWS]};
    f.rows = f.wave_rows * t->waves[WF_ROWS];
    for (int i = 0; i < p->count; i++)
        f.tiles[i] = (wf_tile){.start = i ? wf_tile_end(&f.tiles[i - 1]) : 0,
                               .lines = f.rows * t->depth_waves,
                               .pitch = wf_tile_lines(t, WF_COLUMNS) * wf_dtypes[sum_type(p)].bytes,
                               .skew = p->in->layout->result_skew};
    int phases = t->fragments[WF_ROWS] / p->g->finished_fragments, vector = wf_sums_per_unit(t);
    wf_size columns = p->g->shape.lines[WF_COLUMNS];
    wf_loop loop = wf_begin_loop(e, number_of(p, 0), number_of(p, phases), true, NULL, 0);
    f.number = wf_variable(e, loop.counter, phases);
    for (int i = 0; i < phases; i++) {
        wf_region region =
            wf_begin_if(e, phases > 1 ? wf_ir_equal(e->b, loop.counter, number_of(p, i)) : NULL);
        write_rows(&f, i);
        wf_end_if(e, region);
    }
    wf_ir_barrier(e->b);
    if (columns >= vector)
        finish_whole_chunks(&f, vector);
    if (!wf_size_divides(e->sizes, columns, vector, NULL))
        finish_last_columns(&f, vector);
    if (phases > 1)
        wf_ir_barrier(e->b);
    wf_end_loop(e, &loop, number_of(p, 1));
}
