/* passes.c: a thread's share of a row, and the passes over a row that stays in its registers. */
#include "emit/core/team.h"

wf_piece *wf_add_piece(wf_team *t, wf_pieces *list, wf_index position, int length, wf_ir active)
{
    if (wf_is_constant_bool(t->e, active, false))
        return NULL;
    wf_piece *piece = wf_new_piece(t->e, t->row, t->columns ? t->row->count : length, active);
    wf_bind(t->e, piece, WF_VAR_REDUCED, position, !t->columns);
    *WF_PUSH(t->e->arena, *list) = piece;
    return piece;
}

/* How many of the row's elements come before its first chunk. */
static wf_index head_of_row(wf_team *t)
{
    wf_emitter *e = t->e;
    uint32_t i = 0;
    if (t->columns || !e->plan->geometry.rows.shifted)
        return wf_index_constant(e->ix, 0);
    while (!e->plan->facts[i].aligned)
        i++;
    wf_index start = wf_index_at(e, t->row, wf_row_start(e->ix, e->plan->steps.at[i].index), 0);
    wf_index head = wf_index_mod(e->ix, wf_index_affine(e->ix, start, t->g->vector - 1, 0), t->g->vector);
    return wf_confined(e, head, t->g->vector);
}

void wf_add_chunks(wf_team *t, wf_pieces *list, wf_index first, int count, bool all_exist)
{
    wf_emitter *e = t->e;
    for (int u = 0; u < count; u++) {
        wf_index chunk = wf_index_affine(e->ix, first, 1, (wf_size)u * t->g->size);
        wf_ir exists = all_exist ? NULL : wf_below(e, chunk, wf_whole_chunks(t));
        wf_piece *piece =
            wf_add_piece(t, list, wf_index_mul_add(e->ix, chunk, wf_chunk_length(t), head_of_row(t)),
                         wf_chunk_length(t), exists);
        if (piece && !t->columns)
            piece->shifted = e->plan->geometry.rows.shifted;
        if (piece && !t->columns && t->e->plan->geometry.rows.row_invariant_bytes)
            piece->lds_chunk = chunk;
    }
}

void wf_add_round(wf_team *t, wf_pieces *list, wf_index round)
{
    const wf_team_geometry *g = t->g;
    wf_add_chunks(t, list, wf_index_mul_add(t->e->ix, round, (wf_size)g->size * g->unroll, t->member),
                  g->unroll, false);
}

/* A shifted row has single elements on both sides of its chunks. */
static void add_head_and_tail(wf_team *t, wf_pieces *list)
{
    wf_emitter *e = t->e;
    wf_size covered = wf_size_mul(e->sizes, wf_whole_chunks(t), t->g->vector);
    wf_size single = wf_size_sub(e->sizes, e->plan->reduced, covered);
    for (int i = 0; i < 2 * (t->g->vector - 1); i += t->g->size) {
        wf_index number = wf_index_affine(e->ix, t->member, 1, i);
        wf_ir head = wf_index_ir(e, head_of_row(t)), before = wf_index_ir(e, number);
        wf_ir after = wf_index_ir(e, wf_index_affine(e->ix, number, 1, covered));
        wf_ir position = wf_ir_select(e->b, wf_ir_below(e->b, before, head), before, after);
        wf_ir exists = wf_below(e, number, single);
        wf_add_piece(t, list, wf_variable(e, position, e->plan->reduced), 1,
                     wf_both(e, exists, wf_below(e, t->split, 1)));
    }
}

void wf_add_tail(wf_team *t, wf_pieces *list)
{
    wf_emitter *e = t->e;
    wf_size length = e->plan->reduced, chunks;
    if (!t->columns && e->plan->geometry.rows.shifted) {
        add_head_and_tail(t, list);
        return;
    }
    if (wf_size_divides(e->sizes, length, wf_chunk_length(t), &chunks))
        return;
    wf_size start =
        wf_size_mul(e->sizes, wf_size_div(e->sizes, length, wf_chunk_length(t)), wf_chunk_length(t));
    for (int i = 0; i < wf_chunk_length(t) - 1; i += t->g->size) {
        wf_index position = wf_index_affine(e->ix, t->member, 1, wf_size_add(e->sizes, start, i));
        wf_ir exists = wf_below(e, position, length);
        wf_add_piece(t, list, position, 1, wf_both(e, exists, wf_below(e, t->split, 1)));
    }
}

bool *wf_needed_by_pass(wf_team *t, const wf_pass *pass)
{
    bool *needed = wf_no_steps(t->e);
    for (int i = 0; i < pass->count; i++)
        if (pass->reductions[i].softmax_max < 0)
            wf_need(t->e->plan, needed, t->e->plan->steps.at[pass->reductions[i].step].args[0]);
    return needed;
}

void wf_store_per_row(wf_team *t)
{
    const wf_plan *plan = t->e->plan;
    bool any = false;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        any |= plan->steps.at[i].per_row;
    if (!any)
        return;
    wf_ir first_member = wf_below(t->e, t->member, 1);
    wf_region leader = wf_begin_if(t->e, wf_both(t->e, first_member, wf_below(t->e, t->split, 1)));
    wf_store_pieces(t->e, &t->row, 1, wf_needed_by_stores(t->e, true));
    wf_end_if(t->e, leader);
}

/* ---- A row in registers ---- */

wf_pieces wf_whole_row(wf_team *t)
{
    wf_pieces list = {0};
    wf_add_round(t, &list, wf_index_constant(t->e->ix, 0));
    wf_add_tail(t, &list);
    return list;
}

bool *wf_needed_along_row(wf_team *t)
{
    const wf_plan *plan = t->e->plan;
    bool *needed = wf_needed_by_stores(t->e, false);
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->steps.at[i].kind == WF_STEP_REDUCE || plan->steps.at[i].kind == WF_STEP_COLUMN_SUM)
            wf_need(t->e->plan, needed, plan->steps.at[i].args[0]);
    return needed;
}

/* Neighbours in a row that share what is loaded, as quantized weights do, are taken to be four. */
static double bytes_per_element(const wf_team *t, const wf_step *load)
{
    bool shared =
        !t->columns && load->index->uses & WF_REDUCED && !wf_innermost_scale(load->index, WF_VAR_REDUCED);
    return wf_dtypes[load->dtype].bytes / (shared ? 4.0 : 1.0);
}

static bool fits_prefetched(const wf_team *t, const bool *needed)
{
    const wf_plan *plan = t->e->plan;
    double bytes = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (needed[i] && plan->steps.at[i].kind == WF_STEP_LOAD && plan->facts[i].uses & WF_REDUCED &&
            !(!t->columns && plan->geometry.rows.row_invariant_bytes && wf_is_row_invariant(plan, i)))
            bytes += bytes_per_element(t, &plan->steps.at[i]);
    return bytes <= t->g->prefetch_bytes;
}

void wf_prefetch_row(wf_team *t, wf_pieces row, const bool *needed, int level)
{
    if (fits_prefetched(t, needed))
        wf_prefetch(t->e, row.at, (int)row.count, needed, level);
}

static void store_along_row(wf_team *t, wf_pieces row, int first_level, int last_level)
{
    const bool *needed = wf_needed_by_some_stores(t->e, false, first_level, last_level);
    wf_prefetch_row(t, row, needed, last_level);
    for (uint32_t p = 0; p < row.count; p++)
        wf_store_pieces(t->e, &row.at[p], 1, needed);
}

int wf_reduce_in_registers(wf_team *t, wf_pieces row)
{
    const wf_plan *plan = t->e->plan;
    const bool *needed = wf_needed_along_row(t);
    wf_prefetch_row(t, row, needed, 0);
    /* Once nothing is left to load, what needs no reduction can go out while the reductions run. */
    bool all_loaded = fits_prefetched(t, needed);
    for (uint32_t i = 0; i < plan->steps.count; i++)
        all_loaded &= plan->steps.at[i].kind != WF_STEP_LOAD || plan->facts[i].level == 0;
    if (all_loaded)
        store_along_row(t, row, 0, 0);
    for (int number = 0; number < t->e->plan->passes; number++) {
        wf_pass pass = wf_start_pass(t, number);
        wf_prefetch_row(t, row, wf_needed_by_pass(t, &pass), number);
        wf_accumulate(t, &pass, row.at, (int)row.count);
        wf_combine_team(t, &pass, t->g->size);
        wf_publish(t, &pass);
    }
    return all_loaded;
}

void wf_store_from_registers(wf_team *t, wf_pieces row, int first_level)
{
    store_along_row(t, row, first_level, t->e->plan->passes);
    wf_store_per_row(t);
}

void wf_emit_passes(wf_team *t)
{
    if (!t->g->in_registers) {
        wf_emit_streamed(t);
        return;
    }
    wf_pieces row = wf_whole_row(t);
    wf_store_from_registers(t, row, wf_reduce_in_registers(t, row));
}

wf_index wf_start_team(wf_team *t, wf_emitter *e, const wf_team_geometry *g, wf_ir group)
{
    const wf_planned_launch *launch = e->launch;
    *t = (wf_team){.e = e, .g = g, .columns = e->plan->geometry.kind == WF_GEOMETRY_COLUMNS};
    if (launch->backwards) {
        wf_ir last =
            wf_size_ir(e, wf_size_sub(e->sizes, e->range->groups, 1), launch->grid2d ? WF_I64 : WF_I32);
        group = wf_ir_sub(e->b, last, group);
    }
    wf_index number = wf_variable(e, wf_ir_div(e->b, group, e->range->splits), e->plan->geometry.groups);
    t->split = wf_variable(e, wf_ir_mod(e->b, group, e->range->splits), e->range->splits);
    t->thread = wf_variable(e, wf_ir_thread(e->b), e->plan->geometry.block);
    return number;
}
