/* threshold.c: the least key of a row that top-k and top-p keep, in two launches. emit/kernels/threshold.c
 * has the method. */
#include "plan/geometry/kinds.h"

void wf_propose_threshold(wf_planner *p, wf_plan *plan, wf_contest *contest)
{
    enum { WIDEST_CHUNK = 4 };
    wf_geometry *g = wf_draft(plan, WF_GEOMETRY_THRESHOLD);
    wf_threshold_geometry *t = &g->threshold;
    int held = (int)wf_min(WF_LARGEST_TILE / WF_BINS,
                           wf_ceil_pow2(wf_ceil_div(wf_typical(p->schedule, plan->reduced), WF_BINS)));
    for (t->vector = (int)wf_min(held, WIDEST_CHUNK);
         !wf_size_divides(p->sizes, plan->reduced, t->vector, NULL);)
        t->vector /= 2;
    t->tile = held * WF_BINS;
    t->tiles = wf_size_ceil_div(p->sizes, plan->reduced, t->tile);
    g->block = WF_BINS;
    g->groups = wf_size_mul(p->sizes, plan->kept, t->tiles);
    g->later_groups = plan->kept;
    g->scratch_bytes = wf_size_mul(p->sizes, g->groups, wf_tile_bytes(t));
    g->grid2d = WF_SIZE_IS_DYNAMIC(g->groups);
    wf_offer(contest, g, 0);
}

void wf_finish_threshold(wf_planner *p, wf_plan *plan)
{
    plan->index64 |= WF_SIZE_IS_DYNAMIC(plan->reduced) || wf_needs_index64(p, plan->geometry.scratch_bytes);
}

wf_demand wf_threshold_demand(wf_schedule *s, const wf_plan *plan, int pass, wf_step_demand *by_step)
{
    enum { KEY_INSTRUCTIONS = 24, ROUND_INSTRUCTIONS = 250, ROUNDS = 8, BARRIERS = 4, TABLES_AT_ONCE = 8 };
    (void)by_step;
    const wf_target *target = s->request->target;
    const wf_threshold_geometry *t = &plan->geometry.threshold;
    wf_demand d = wf_demand_of_one_sweep(s, plan, 1);
    double tiles = d.groups, bytes = tiles * (pass ? WF_BINS * (int)sizeof(int64_t) : wf_tile_bytes(t));
    if (pass) {
        d = (wf_demand){
            .groups = (double)wf_typical(s, plan->kept), .block = d.block, .registers = d.registers};
        d.round_trips = ROUNDS + tiles / d.groups / TABLES_AT_ONCE;
    }
    d.instructions += pass ? d.groups * d.block / target->wave_size * ROUNDS * ROUND_INSTRUCTIONS
                           : tiles * t->tile / target->wave_size * KEY_INSTRUCTIONS;
    d.barriers = pass ? ROUNDS * BARRIERS : BARRIERS;
    d.cache_bytes += bytes;
    d.memory_bytes += bytes * (1 - wf_cached_share(target, bytes));
    return d;
}

void wf_explain_threshold(const wf_schedule *s, const wf_plan *plan, wf_text *text)
{
    int64_t rows = wf_typical(s, plan->kept);
    wf_text_printf(text,
                   "%" PRId64 " row%s of %" PRId64
                   "; each tile of %d is grouped by exponent, and the next launch "
                   "searches the one group that holds the threshold",
                   rows, wf_plural(rows), wf_typical(s, plan->reduced), plan->geometry.threshold.tile);
}

void wf_print_threshold_geometry(const wf_schedule *s, const wf_geometry *g, wf_text *text)
{
    WF_PRINT_FIELD(g->threshold, vector);
    WF_PRINT_FIELD(g->threshold, tile);
    WF_PRINT_FIELD(g->threshold, tiles);
}
