/* rows.c: reductions along rows, a team of threads to each. */
#include "emit/core/team.h"

static void bind_row(wf_team *t, wf_index row, wf_ir exists)
{
    t->row = wf_new_piece(t->e, t->e->root, 1, exists);
    wf_bind(t->e, t->row, WF_VAR_KEPT, row, 0);
}

/* The row `number`, with the loads among `needed` issued. They are appended to e->fetched. */
static wf_pieces fetch_row(wf_team *t, wf_ir number, wf_ir exists, const bool *needed)
{
    bind_row(t, wf_variable(t->e, number, t->e->plan->kept), exists);
    wf_pieces row = wf_whole_row(t);
    wf_prefetch_row(t, row, needed, 0);
    return row;
}

static const wf_step **column_sum_steps(wf_emitter *e, uint32_t *count)
{
    const wf_step **steps = WF_NEW(e->arena, const wf_step *, e->plan->steps.count);
    *count = 0;
    for (uint32_t i = 0; i < e->plan->steps.count; i++)
        if (e->plan->steps.at[i].kind == WF_STEP_COLUMN_SUM)
            steps[(*count)++] = &e->plan->steps.at[i];
    return steps;
}

/* One running sum for each of the steps and each piece of a row, in that order. */
typedef struct {
    const wf_step **steps;
    wf_chunk *at;
    uint32_t count;
} column_sums;

static void store_column_sums(wf_team *t, const column_sums *sums, wf_index team)
{
    bind_row(t, team, NULL);
    wf_pieces row = wf_whole_row(t);
    wf_batch *batch = wf_new_batch(t->e);
    for (uint32_t i = 0; i < sums->count; i++)
        wf_batch_store(batch, row.at[i % row.count], sums->steps[i / row.count], (wf_step_facts){0},
                       &sums->at[i]);
    wf_flush(batch);
}

/* Few teams share a compute unit, so each keeps its next row in flight while it works on this one: the loop
 * carries those raw loads beside the sums. What is the same for all rows is loaded once. */
static void emit_summing(wf_team *t, wf_index team)
{
    wf_emitter *e = t->e;
    const wf_plan *plan = e->plan;
    bool *fixed = wf_needed_along_row(t), *ahead = wf_needed_along_row(t);
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        ahead[i] &= plan->facts[i].uses == (WF_KEPT | WF_REDUCED) && plan->steps.at[i].guard == WF_NONE;
        fixed[i] &= !(plan->facts[i].uses & WF_KEPT);
    }
    wf_ir first = wf_index_ir(e, team), rows = wf_size_ir(e, plan->kept, e->index_type);
    wf_ir teams = wf_size_ir(e, plan->geometry.rows.summing_teams, e->index_type);
    wf_pieces constant = fetch_row(t, first, NULL, fixed);
    uint32_t start = e->fetched.count;
    wf_pieces fetched = fetch_row(t, first, NULL, ahead);

    wf_pipeline pipeline;
    column_sums sums = {0};
    sums.steps = column_sum_steps(e, &sums.count);
    sums.count *= fetched.count;
    sums.at = wf_start_pipeline(e, &pipeline, start, sums.count);
    for (uint32_t i = 0; i < sums.count; i++) {
        wf_chunk zero = wf_single(wf_ir_constant(e->b, sums.steps[i / fetched.count]->type, (wf_number){0}));
        sums.at[i] = wf_spread(&zero, fetched.at[i % fetched.count]->count);
    }
    wf_loop loop = wf_begin_loop(e, first, rows, true, sums.at, (int)(sums.count + pipeline.count));
    wf_ir next = wf_ir_add(e->b, loop.counter, teams);
    fetch_row(t, next, wf_ir_below(e->b, next, rows), ahead);
    wf_advance_pipeline(e, &pipeline, start + pipeline.count);

    wf_pieces row = fetch_row(t, loop.counter, NULL, wf_no_steps(e));
    wf_share_loads(e, row, constant);
    wf_share_loads(e, row, fetched);
    int first_level = wf_reduce_in_registers(t, row);
    for (uint32_t i = 0; i < sums.count; i++) { /* before the stores, which may overwrite what this loads */
        const wf_step *step = sums.steps[i / row.count];
        const wf_chunk *x = wf_value_of(e, row.at[i % row.count], step->args[0]);
        sums.at[i] = wf_ir_combine(e->b, WF_COMBINE_SUM, step->type, sums.at[i], *x);
    }
    wf_store_from_registers(t, row, first_level);
    /* With two passes, each one's barrier keeps the other's LDS from being overwritten too soon. */
    if (t->g->size > e->target->wave_size && plan->passes == 1)
        wf_ir_barrier(e->b);
    wf_end_loop(e, &loop, teams);
    store_column_sums(t, &sums, team);
}

/* Teams without a row stay until the row-invariant operands are in LDS. The others' loads are in flight
 * meanwhile.
 */
static void emit_sharing(wf_team *t, wf_index team, wf_ir exists)
{
    wf_emitter *e = t->e;
    bool *ahead = wf_needed_along_row(t);
    for (uint32_t i = 0; i < e->plan->steps.count; i++) /* not those that need another load's result */
        ahead[i] &= e->plan->facts[i].depth == 1;
    bind_row(t, team, exists);
    wf_piece *whole = t->row;
    wf_pieces fetched = wf_whole_row(t);
    wf_prefetch_row(t, fetched, ahead, 0);
    wf_fill_row_invariants(e, t->thread);

    wf_region region = wf_begin_if(e, exists);
    bind_row(t, team, NULL);
    t->row->loads = whole->loads;
    wf_pieces row = wf_whole_row(t);
    wf_share_loads(e, row, fetched);
    wf_store_from_registers(t, row, wf_reduce_in_registers(t, row));
    wf_end_if(e, region);
}

void wf_emit_rows(wf_emitter *e, wf_ir group_number)
{
    const wf_rows_geometry *rows = &e->plan->geometry.rows;
    const wf_team_geometry *g = &rows->team;
    wf_team *t = &(wf_team){0};
    wf_index group = wf_start_team(t, e, g, group_number);
    t->member = wf_index_mod(e->ix, t->thread, g->size);
    wf_index team = wf_index_div(e->ix, t->thread, g->size);
    if (g->size == e->target->wave_size && e->plan->geometry.block > g->size)
        team = wf_variable(e, wf_ir_uniform(e->b, wf_ir_resize(e->b, wf_index_ir(e, team), WF_I32)),
                           e->plan->geometry.block / g->size);
    team = wf_index_mul_add(e->ix, group, e->plan->geometry.block / g->size, team);

    wf_ir exists = wf_below(e, team, rows->summing_teams ? rows->summing_teams : e->plan->kept);
    if (rows->row_invariant_bytes) {
        emit_sharing(t, team, exists);
        return;
    }
    /* Teams that share a block lie within waves and use no barrier, so those without a row can leave. */
    wf_region region = wf_begin_if(e, exists);
    if (rows->summing_teams) {
        emit_summing(t, team);
    } else {
        bind_row(t, team, NULL);
        wf_emit_passes(t);
    }
    wf_end_if(e, region);
}
