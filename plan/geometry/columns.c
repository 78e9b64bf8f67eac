/* columns.c: reductions whose memory runs across the reduced axis. */
#include "plan/geometry/kinds.h"

enum {
    BLOCK = 256,
    CHUNKS_PER_LINE = 8, /* threads side by side that use a whole cache line */
    LONG_PERIOD = 64,
    LONG_LOOP = 64,
    UNROLLED_STEPS = 256
};

static bool runs_across(const wf_plan *plan)
{
    if (plan->choices.batch_invariant)
        return !plan->last_axis;
    int votes = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        if (plan->steps.at[i].kind == WF_STEP_COLUMN_SUM)
            return false;
        votes += wf_runs_across(&plan->steps.at[i]);
    }
    return votes ? votes > 0 : plan->inner != 1;
}

wf_column_share wf_share_columns(wf_sizes *sizes, const wf_plan *plan, bool tail)
{
    const wf_columns_geometry *g = &plan->geometry.columns;
    wf_size chunks = wf_size_div(sizes, g->period, g->team.vector);
    wf_size covered = wf_size_mul(sizes, chunks, g->team.vector);
    wf_column_share share = {.vector = g->team.vector, .per_period = chunks};
    if (tail)
        share = (wf_column_share){1, covered, wf_size_sub(sizes, g->period, covered), 0, 0};
    share.chunks = wf_size_mul(sizes, wf_size_div(sizes, plan->kept, g->period), share.per_period);
    share.groups = wf_size_ceil_div(sizes, share.chunks, plan->geometry.block / g->team.size);
    return share;
}

static int choose_vector(wf_planner *p, const wf_plan *plan, const wf_workload *w)
{
    wf_size period = plan->geometry.columns.period;
    int vector = (int)wf_min(wf_natural_vector(plan, WF_VAR_KEPT), w->reductions > 4 ? 2 : 8);
    /* A narrow result is stored just once, so it is no reason for longer chunks, and fewer workgroups. */
    vector = (int)wf_min(vector, wf_natural_vector(plan, WF_VAR_REDUCED));
    /* Columns past the last whole chunk get workgroups of their own, if there are enough before them. */
    bool may_have_tail =
        p->request->target->unaligned_access && wf_typical(p->schedule, period) >= LONG_PERIOD;
    while (!may_have_tail && !wf_size_divides(p->sizes, period, vector, NULL))
        vector /= 2;
    return vector;
}

/* A column that fits is fetched in one go; a longer one four chunks at a time. */
static int choose_unroll(wf_planner *p, const wf_plan *plan, const wf_workload *w)
{
    const wf_team_geometry *team = &plan->geometry.columns.team;
    int64_t per_thread = wf_ceil_div(w->length, team->size);
    int64_t fits = wf_min(WF_LIVE_REGISTERS / w->live, UNROLLED_STEPS / wf_max(w->work, 1)) / team->vector;
    fits = plan->choices.batch_invariant ? 4 : plan->choices.spills ? 1 : wf_max(1, fits);
    if (per_thread <= wf_min(fits, 16) && wf_size_at_most(p->sizes, plan->reduced, per_thread * team->size))
        return (int)per_thread;
    return (int)wf_min(wf_min(fits, 4), wf_floor_pow2(w->length / team->size));
}

bool wf_choose_columns(wf_planner *p, wf_plan *plan)
{
    if (!runs_across(plan))
        return false;
    wf_geometry *g = &plan->geometry;
    wf_team_geometry *team = &g->columns.team;
    wf_workload w = wf_measure(p, plan);
    g->columns.period = plan->inner == 1 ? plan->kept : plan->inner;
    team->vector = choose_vector(p, plan, &w);
    int64_t chunks = plan->choices.batch_invariant ? w.rows : wf_max(1, w.rows / team->vector);
    int64_t to_fill = wf_ceil_pow2(wf_ceil_div(w.filled, chunks));
    team->size = (int)wf_min(wf_min(to_fill, wf_floor_pow2(w.length / 8)),
                             BLOCK / wf_min(CHUNKS_PER_LINE, wf_ceil_pow2(chunks)));
    team->unroll = choose_unroll(p, plan, &w);
    g->block = team->size == 1 && chunks < w.filled ? WF_MIN_BLOCK : BLOCK;
    for (int tail = 0; tail < 2; tail++)
        g->groups = wf_size_add(p->sizes, g->groups, wf_share_columns(p->sizes, plan, tail).groups);

    int64_t per_thread = wf_ceil_div(w.length, team->size);
    int64_t wanted = per_thread > LONG_LOOP ? 2 * w.filled / (chunks * team->size) : 1;
    wf_share_rounds(p, plan, team, plan->reduced, w.length,
                    wf_min(wf_min(wanted, per_thread / 16), 8L * team->size));
    team->in_registers = g->splits == 1 && team->rounds == 1;
    wf_finish_teams(plan, team);
    return true;
}

void wf_explain_columns(const wf_schedule *s, const wf_plan *plan, wf_text *text)
{
    wf_explain_teams(s, plan, &plan->geometry.columns.team, "column", text);
}

void wf_print_columns_geometry(const wf_schedule *s, const wf_geometry *g, wf_text *text)
{
    wf_print_teams(s, &g->columns.team, text);
    WF_PRINT_FIELD(g->columns, period);
}
