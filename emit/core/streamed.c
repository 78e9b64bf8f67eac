/* streamed.c: a row that each pass loads again, in a loop. If it is split over workgroups, each pass is a
 * launch of its own, and leaves partial results for the next. */
#include "emit/core/team.h"

/* No pass stands for the one that only stores. */
static bool stores_in(wf_team *t, const wf_pass *pass)
{
    return !pass || (pass->number == t->e->plan->passes - 1 && !wf_has_storing_pass(t->e->plan));
}

static bool *needed_in(wf_team *t, const wf_pass *pass)
{
    bool *needed = stores_in(t, pass) ? wf_needed_by_stores(t->e, false) : wf_no_steps(t->e);
    const bool *reduced = pass ? wf_needed_by_pass(t, pass) : needed;
    for (uint32_t i = 0; i < t->e->plan->steps.count; i++)
        needed[i] |= reduced[i];
    return needed;
}

static void visit(wf_team *t, wf_pass *pass, wf_pieces list, const bool *needed)
{
    wf_prefetch(t->e, list.at, (int)list.count, needed, t->e->plan->passes);
    if (pass)
        wf_accumulate(t, pass, list.at, (int)list.count);
    if (stores_in(t, pass))
        wf_store_pieces(t->e, list.at, (int)list.count, wf_needed_by_stores(t->e, false));
}

/* Visits `count` chunks at a time, from chunk `first` on, while all of them are before `end`. Returns where
 * it stopped. */
static wf_ir visit_loop(wf_team *t, wf_pass *pass, const bool *needed, wf_ir first, wf_ir end, int count)
{
    wf_emitter *e = t->e;
    int64_t team = t->g->size;
    wf_ir reach = wf_ir_int(e->b, e->index_type, (count - 1) * team);
    wf_loop loop = wf_begin_loop(e, wf_ir_add(e->b, first, reach), end, false, pass ? pass->running : NULL,
                                 pass ? pass->count : 0);
    wf_pieces list = {0};
    wf_add_chunks(t, &list, wf_variable(e, wf_ir_sub(e->b, loop.counter, reach), wf_whole_chunks(t)), count,
                  true);
    visit(t, pass, list, needed);
    return wf_ir_sub(e->b, wf_end_loop(e, &loop, wf_ir_int(e->b, e->index_type, count * team)), reach);
}

/* Whole rounds while they last, and then single chunks, so that no load needs a condition. */
static void visit_rounds(wf_team *t, wf_pass *pass, const bool *needed)
{
    wf_emitter *e = t->e;
    const wf_team_geometry *g = t->g;
    for (uint32_t i = 0; i < e->plan->steps.count; i++)
        if (needed[i] && !(e->plan->facts[i].uses & WF_REDUCED) && e->plan->steps.at[i].kind != WF_STEP_STORE)
            wf_value_of(e, t->row, i);
    if (pass)
        wf_clear_pass(t, pass);
    wf_size round = (wf_size)g->size * g->unroll, share = wf_size_mul(e->sizes, g->rounds, round);
    wf_ir end = wf_size_ir(e, wf_whole_chunks(t), e->index_type);
    if (t->e->plan->geometry.splits > 1)
        end = wf_ir_min(e->b, end, wf_index_ir(e, wf_index_affine(e->ix, t->split, share, share)));
    wf_ir next = wf_index_ir(e, wf_index_mul_add(e->ix, t->split, share, t->member));
    next = visit_loop(t, pass, needed, next, end, g->unroll);
    if (g->unroll > 1 && !wf_size_divides(e->sizes, wf_whole_chunks(t), round, NULL))
        visit_loop(t, pass, needed, next, end, 1);
}

/* `list` is the only round, if that has been fetched already. */
static void stream(wf_team *t, wf_pass *pass, wf_pieces list)
{
    const bool *needed = needed_in(t, pass);
    if (t->g->rounds != 1)
        visit_rounds(t, pass, needed);
    else if (!list.count)
        wf_add_round(t, &list, t->split);
    wf_add_tail(t, &list);
    visit(t, pass, list, needed);
}

/* An access to a reduction's partial results, in which the reduced variable counts splits. Those of one team
 * are neighbours where the team's members are. */
static wf_step partial_access(wf_team *t, const wf_reduction *r)
{
    wf_emitter *e = t->e;
    const wf_plan *plan = e->plan;
    wf_index row = wf_index_variable(e->ix, WF_VAR_KEPT, plan->kept);
    wf_index split = wf_index_variable(e->ix, WF_VAR_REDUCED, plan->geometry.splits);
    wf_index index = t->columns ? wf_index_mul_add(e->ix, split, plan->kept, row)
                                : wf_index_mul_add(e->ix, row, plan->geometry.splits, split);
    wf_size start =
        wf_size_div(e->sizes, wf_partials_offset(e->sizes, plan, r->step), wf_dtypes[r->type].bytes);
    return (wf_step){.type = r->type,
                     .dtype = r->type,
                     .guard = WF_NONE,
                     .slot = plan->partials,
                     .index = wf_index_affine(e->ix, index, 1, start)};
}

static void store_partials(wf_team *t, const wf_pass *pass)
{
    wf_region leader = wf_begin_if(t->e, wf_below(t->e, t->member, 1));
    wf_pieces own = {0};
    wf_add_piece(t, &own, t->split, 1, NULL);
    wf_batch *batch = wf_new_batch(t->e);
    for (int i = 0; i < pass->count; i++) {
        wf_step store = partial_access(t, &pass->reductions[i]);
        wf_batch_store(batch, own.at[0], &store, (wf_step_facts){0}, &pass->running[i]);
    }
    wf_flush(batch);
    wf_end_if(t->e, leader);
}

/* Every workgroup finishes the earlier passes for itself. */
static void finish_from_partials(wf_team *t, wf_pass *pass)
{
    wf_emitter *e = t->e;
    int width = t->g->finishers;
    wf_pieces list = {0};
    for (int first = 0; first < t->e->plan->geometry.splits; first += width) {
        wf_index split = wf_index_affine(e->ix, wf_index_mod(e->ix, t->member, width), 1, first);
        wf_add_piece(t, &list, split, 1, wf_below(e, split, t->e->plan->geometry.splits));
    }
    uint32_t count = (uint32_t)pass->count * list.count;
    wf_pending **pending = WF_NEW(e->arena, wf_pending *, count);
    wf_batch *batch = wf_new_batch(e);
    for (uint32_t i = 0; i < count; i++) {
        wf_step load = partial_access(t, &pass->reductions[i / list.count]);
        pending[i] = wf_batch_load(batch, list.at[i % list.count], &load, (wf_step_facts){0});
    }
    wf_flush(batch);
    wf_chunk *partials = WF_NEW(e->arena, wf_chunk, count);
    for (uint32_t i = 0; i < count; i++)
        partials[i] = wf_loaded(e, pending[i]);
    wf_accumulate_partials(t, pass, list.at, (int)list.count, partials);
    wf_combine_team(t, pass, width);
}

void wf_emit_streamed(wf_team *t)
{
    wf_emitter *e = t->e;
    const wf_team_geometry *g = t->g;
    int last = t->e->plan->passes - !wf_has_storing_pass(e->plan), own = e->launch->pass;
    wf_pieces early = {0};
    if (own && own <= last && g->rounds == 1) { /* in flight while the partial results are combined */
        e->will_reread = own < last;
        wf_add_round(t, &early, t->split);
        wf_pass pass = own < e->plan->passes ? wf_start_pass(t, own) : (wf_pass){0};
        wf_prefetch(e, early.at, (int)early.count, needed_in(t, own < e->plan->passes ? &pass : NULL), 0);
    }
    for (int number = 0; number < t->e->plan->passes; number++) {
        wf_pass pass = wf_start_pass(t, number);
        e->will_reread = number < last;
        if (number < own) {
            finish_from_partials(t, &pass);
        } else {
            stream(t, &pass, early);
            wf_combine_team(t, &pass, g->size);
            if (t->e->plan->geometry.splits > 1) {
                store_partials(t, &pass);
                return;
            }
        }
        wf_publish(t, &pass);
    }
    e->will_reread = false;
    if (last == t->e->plan->passes)
        stream(t, NULL, early);
    wf_store_per_row(t);
}
