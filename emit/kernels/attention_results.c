/* attention_results.c: what becomes of a row's sums. They are divided by their mass and go on to the plan's
 * stores, or a split leaves them for a second launch, which merges them in a fixed order. */
#include "emit/kernels/attention.h"

enum { CHUNKS_AT_ONCE = 2 };

static void give(const wf_attender *a, wf_piece *piece, wf_attention_part part, wf_chunk values)
{
    piece->values[a->shape->steps[part]] = wf_arena_copy(a->e->arena, &values, 1, sizeof values);
}

/* ---- To the plan's stores ---- */

/* Cuts the sums into pieces that do not cross the end of the head. */
static wf_pieces pieces_of(const wf_attender *a, wf_piece *row, const wf_sums *chunk, wf_ir factor,
                           int longest)
{
    wf_emitter *e = a->e;
    wf_pieces pieces = {0};
    int length = (int)wf_gcd(wf_gcd(chunk->sums.count, longest), a->shape->width);
    wf_chunk scaled = on_chunks(a, WF_OP_MUL, chunk->sums, wf_single(factor)), own = {.count = length};
    for (int first = 0; first < scaled.count; first += length) {
        wf_index in_part = wf_index_affine(e->ix, chunk->column, 1, first);
        wf_index column = wf_index_mul_add(e->ix, a->first_column, 1, in_part);
        wf_ir in_head = wf_below(e, column, a->shape->width);
        if (wf_is_constant_bool(e, in_head, false))
            break;
        wf_ir is_ours =
            a->t->parts > 1 ? wf_below(e, in_part, e->launch->pass ? a->shape->width : a->t->columns) : NULL;
        wf_piece *piece = wf_new_piece(e, row, length, wf_both(e, in_head, is_ours));
        wf_bind(e, piece, WF_VAR_REDUCED, column, 1);
        for (int i = 0; i < length; i++)
            own.at[i] = scaled.at[first + i];
        give(a, piece, WF_PART_RESULT, own);
        *WF_PUSH(e->arena, pieces) = piece;
    }
    return pieces;
}

/* 0 for an empty row. If it is strict, only a row without keys is that. */
static wf_ir inverse_of(const wf_attender *a, wf_ir mass, bool is_strict)
{
    wf_emitter *e = a->e;
    wf_ir is_empty = is_strict ? wf_ir_equal(e->b, index_of(a, a->shape->keys), index_of(a, 0))
                               : on_reals(a, WF_OP_EQ, mass, real_of(a, 0));
    return wf_ir_select(e->b, is_empty, real_of(a, 0), on_reals(a, WF_OP_RECIP, mass, NULL));
}

static void store_row(const wf_attender *a, wf_piece *row, const wf_row_result *result, wf_ir leads)
{
    wf_emitter *e = a->e;
    const bool *along = wf_needed_by_stores(e, false), *once = wf_needed_by_stores(e, true);
    if (along[a->shape->steps[WF_PART_LSE]] || once[a->shape->steps[WF_PART_LSE]]) {
        wf_ir mass = on_reals(a, WF_OP_MUL, result->mass, real_of(a, result->unit));
        give(a, row, WF_PART_LSE,
             wf_single(on_reals(a, WF_OP_ADD, result->peak, on_reals(a, WF_OP_LOG, mass, NULL))));
    }
    wf_ir inverse = inverse_of(a, result->mass, a->shape->is_strict);
    wf_pieces pieces = {0};
    for (int c = 0; c < result->count; c++) {
        wf_pieces own = pieces_of(a, row, &result->chunks[c], inverse, WF_MAX_CHUNK);
        for (uint32_t i = 0; i < own.count; i++)
            *WF_PUSH(e->arena, pieces) = own.at[i];
        if ((c + 1) % CHUNKS_AT_ONCE == 0 || c + 1 == result->count) {
            wf_store_pieces(e, pieces.at, (int)pieces.count, along);
            pieces.count = 0;
        }
    }
    wf_region region = wf_begin_if(e, leads);
    wf_store_pieces(e, &row, 1, once);
    wf_end_if(e, region);
}

/* ---- The splits' scratch ---- */

static wf_access partial_access(const wf_attender *a, wf_index kept, wf_index split, wf_index column,
                                int count)
{
    wf_emitter *e = a->e;
    wf_ir record = wf_ir_resize(e->b, wf_index_ir(e, kept), WF_I64);
    wf_size record_bytes = wf_size_mul(e->sizes, splits_in_use(a), wf_partial_bytes(a->shape));
    record = wf_ir_mul(e->b, record, wf_size_ir(e, record_bytes, WF_I64));
    wf_index bytes = wf_index_mul_add(e->ix, split, wf_partial_bytes(a->shape),
                                      wf_index_affine(e->ix, column, sizeof(float), 0));
    wf_access access = {.base = wf_ir_advance(e->b, e->slots[e->plan->partials], record), .dtype = WF_F32};
    access.offset = wf_index_ir(e, wf_index_base(e->ix, bytes));
    access.extra = bytes->offset;
    access.count = count;
    access.align = count * (int)sizeof(float);
    return access;
}

static wf_access totals_access(const wf_attender *a, wf_index kept, wf_index split)
{
    wf_size column = (wf_partial_bytes(a->shape) - WF_UNIT_BYTES) / (wf_size)sizeof(float);
    return partial_access(a, kept, split, wf_index_constant(a->e->ix, column), 2);
}

/* The workgroups that share v's columns need not agree on the peak, and only the first leaves one. So they
 * leave means, which do not depend on it. */
static void store_split(const wf_attender *a, wf_piece *row, const wf_row_result *result, wf_ir leads)
{
    wf_emitter *e = a->e;
    wf_index kept = row->at[WF_VAR_KEPT][0];
    wf_ir unit = real_of(a, result->unit), inverse = inverse_of(a, result->mass, false);
    for (int c = 0; c < result->count; c++) {
        wf_pieces pieces = pieces_of(a, row, &result->chunks[c], inverse, WF_QUAD);
        for (wf_piece **piece = pieces.at; piece < pieces.at + pieces.count; piece++) {
            wf_region region = wf_begin_if(e, (*piece)->active);
            wf_access access =
                partial_access(a, kept, a->split, (*piece)->at[WF_VAR_REDUCED][0], (*piece)->count);
            wf_ir_store(e->b, &access, *wf_value_of(e, *piece, a->shape->steps[WF_PART_RESULT]), false);
            wf_end_if(e, region);
        }
    }
    wf_region region = wf_begin_if(e, leads);
    wf_access access = totals_access(a, kept, a->split);
    wf_ir_store(e->b, &access, (wf_chunk){2, {result->peak, on_reals(a, WF_OP_MUL, result->mass, unit)}},
                false);
    wf_end_if(e, region);
}

void wf_finish_row(const wf_attender *a, const wf_piece *row, const wf_row_result *result)
{
    wf_emitter *e = a->e;
    const wf_attention_shape *shape = a->shape;
    wf_region region = wf_begin_if(e, row->active);
    wf_index own = row->at[WF_VAR_ROW][0];
    wf_index position[] = {a->request, wf_index_div(e->ix, own, shape->group), a->head,
                           wf_index_mod(e->ix, own, shape->group)};
    wf_size sizes[] = {shape->requests, shape->queries, shape->heads, shape->group};
    wf_piece *kept = wf_new_piece(e, e->root, 1, NULL);
    wf_bind(e, kept, WF_VAR_KEPT, wf_index_flatten(e->ix, position, sizes, WF_COUNT(sizes)), 0);
    wf_ir leads = wf_both(e, result->leads, wf_below(e, a->first_column, 1));
    (a->t->splits > 1 ? store_split : store_row)(a, kept, result, leads);
    wf_end_if(e, region);
}

/* ---- The second launch ---- */

static wf_chunk load_partial(const wf_attender *a, wf_index kept, wf_index split, wf_index column, int count)
{
    wf_chunk sums = {0};
    while (sums.count < count) {
        wf_index own = wf_index_affine(a->e->ix, column, 1, sums.count);
        wf_access access = partial_access(a, kept, split, own, count < WF_QUAD ? count : WF_QUAD);
        wf_chunk part = wf_ir_unpack(a->e->b, WF_F32, access.count, wf_ir_load(a->e->b, &access));
        for (int i = 0; i < part.count; i++)
            sums.at[sums.count++] = part.at[i];
    }
    return sums;
}

/* Gives the split's peak and mass. A 1 rides behind its means, and sums to the mass. A split that is not in
 * use has the peak of the first, and zeros. */
static wf_chunk load_split(const wf_attender *a, wf_index kept, wf_index split, wf_index column,
                           wf_chunk *means)
{
    wf_emitter *e = a->e;
    wf_ir in_use = wf_below(e, split, splits_in_use(a));
    if (in_use)
        split =
            wf_variable(e, wf_ir_select(e->b, in_use, wf_index_ir(e, split), index_of(a, 0)), a->t->splits);
    wf_access access = totals_access(a, kept, split);
    wf_chunk totals = wf_ir_unpack(e->b, WF_F32, 2, wf_ir_load(e->b, &access));
    *means = load_partial(a, kept, split, column, wf_merged_vector(a->shape));
    means->at[means->count++] = real_of(a, 1);
    for (int i = 0; i < means->count && in_use; i++)
        means->at[i] = wf_ir_select(e->b, in_use, means->at[i], real_of(a, 0));
    return totals;
}

/* Each lane of a team takes every `team`th split. */
static wf_row_result merged(const wf_attender *a, wf_index kept, wf_index member, int team, wf_sums *chunk)
{
    wf_emitter *e = a->e;
    int vector = wf_merged_vector(a->shape);
    wf_chunk peaks = {.count = a->t->splits / team}, masses = peaks, parts[WF_SPLITS_PER_LANE];
    for (int i = 0; i < peaks.count; i++) {
        wf_index split = wf_index_affine(e->ix, member, 1, (wf_size)i * team);
        wf_chunk totals = load_split(a, kept, split, chunk->column, &parts[i]);
        peaks.at[i] = totals.at[0];
        masses.at[i] = totals.at[1];
    }
    wf_ir peak = wf_ir_fold(e->b, WF_COMBINE_SOFTMAX_MAX, WF_F32, &peaks, 1);
    peak = team > 1 ? wf_ir_wave_reduce(e->b, WF_COMBINE_SOFTMAX_MAX, WF_F32, peak, team) : peak;
    wf_chunk weights = on_chunks(a, WF_OP_MUL, weights_of(a, peaks, peak), masses),
             sums = on_chunks(a, WF_OP_MUL, parts[0], wf_single(weights.at[0]));
    for (int i = 1; i < peaks.count; i++)
        sums = multiply_add(a, parts[i], weights.at[i], sums);
    for (int i = 0; i < sums.count && team > 1; i++)
        sums.at[i] = wf_ir_wave_reduce(e->b, WF_COMBINE_SUM, WF_F32, sums.at[i], team);
    sums.count--;
    chunk->sums = sums;
    return (wf_row_result){.peak = peak, .mass = sums.at[vector], .unit = 1, .chunks = chunk, .count = 1};
}

void wf_merge_splits(wf_attender *a, wf_ir group)
{
    wf_emitter *e = a->e;
    const wf_geometry *g = &e->plan->geometry;
    int team = a->t->merging_team, vector = wf_merged_vector(a->shape), chunks = a->shape->width / vector;
    a->first_column = wf_index_constant(e->ix, 0);
    wf_index thread = wf_thread_index(e), member = wf_index_mod(e->ix, thread, team);
    wf_index item = wf_index_mul_add(e->ix, wf_variable(e, group, g->later_groups), g->block / team,
                                     wf_index_div(e->ix, thread, team));
    wf_region region = wf_begin_if(e, wf_below(e, item, wf_size_mul(e->sizes, e->plan->kept, chunks)));
    wf_piece *row = wf_new_piece(e, e->root, 1, NULL);
    wf_bind(e, row, WF_VAR_KEPT, wf_confined(e, wf_index_div(e->ix, item, chunks), e->plan->kept), 0);
    wf_sums chunk = {.column = wf_index_affine(e->ix, wf_index_mod(e->ix, item, chunks), vector, 0)};
    wf_row_result result = merged(a, row->at[WF_VAR_KEPT][0], member, team, &chunk);
    wf_region first = wf_begin_if(e, wf_below(e, member, 1));
    store_row(a, row, &result, wf_below(e, chunk.column, 1));
    wf_end_if(e, first);
    wf_end_if(e, region);
}
