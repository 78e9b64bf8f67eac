/* columns.c: reductions in which a thread takes several at once. That suits memory that runs across the
 * reduced axis, and all-pairs work, where one load then serves them all. */
#include "plan/geometry/teams.h"

#include <math.h>

enum {
    BLOCK = 256,
    LONGEST_CHUNK = 8,
    LONG_PERIOD = 64,
    FEW_COLUMNS = 64, /* so few may take the largest block, to have whole rows and large teams at once */
    SECTOR_ELEMENTS = 8,
    MAX_UNROLL = 32,
    UNROLLED_STEPS = 512,
    EXCHANGE_INSTRUCTIONS = 10 /* for one value, in each round of combining a team's results through LDS */
};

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

static wf_team_layout layout_of(const wf_workload *w, const wf_geometry *g)
{
    const wf_team_geometry *team = &g->columns.team;
    int wave = w->profile.target->wave_size, lanes = (int)wf_min(g->block / team->size, wave);
    double rounds = team->size > 1 ? ceil(log2(team->size) / 2) + 1 : 0;
    int64_t period = wf_typical(w->profile.s, g->columns.period),
            width = g->block / team->size * team->vector;
    bool shares_sectors = width < period && (period % SECTOR_ELEMENTS || width % SECTOR_ELEMENTS);
    return (wf_team_layout){
        .g = g,
        .team = team,
        .sweep = {{{1, wave / lanes, 0}, {team->vector, lanes, (double)period}}, false},
        .chunks = (double)w->length,
        .rows_per_team = 1,
        .lds_bytes = (team->size > 1) * g->block * (team->vector + 1) * w->widest,
        .shared_sectors = shares_sectors ? fmin(1, (double)SECTOR_ELEMENTS / (double)width) : 0,
        .combine_instructions = fmin(rounds, 2) * team->vector * EXCHANGE_INSTRUCTIONS,
        .combine_barriers = rounds * (1 + team->vector / 4.0) * w->reductions / w->streamed_passes};
}

wf_demand wf_columns_demand(wf_schedule *s, const wf_plan *plan, int pass, wf_step_demand *by_step)
{
    wf_workload w = wf_measure(s, plan);
    w.profile.by_step = by_step;
    wf_team_layout layout = layout_of(&w, &plan->geometry);
    layout.pass = pass;
    return wf_team_demand(&w, &layout);
}

static int longest_chunk(const wf_workload *w)
{
    const wf_plan *plan = w->profile.plan;
    int vector = (int)wf_min(wf_natural_vector(plan, WF_VAR_KEPT), w->reductions > 4 ? 2 : LONGEST_CHUNK);
    return (int)wf_min(vector,
                       wf_floor_pow2(wf_typical(w->profile.s, plan->inner == 1 ? plan->kept : plan->inner)));
}

static void offer(const wf_workload *w, const wf_geometry *g, wf_contest *contest)
{
    wf_team_layout layout = layout_of(w, g);
    if (g->block <= BLOCK || layout.lds_bytes <= w->profile.target->lds_per_group / 2)
        wf_offer(contest, g,
                 wf_narrowness(g->columns.team.vector, longest_chunk(w)) * wf_team_score(w, layout));
}

static void count_groups(const wf_workload *w, wf_geometry *g)
{
    const wf_team_geometry *team = &g->columns.team;
    int64_t period = wf_typical(w->profile.s, g->columns.period), periods = wf_ceil_div(w->rows, period);
    g->groups = wf_ceil_div(periods * (period / team->vector), g->block / team->size) +
                wf_ceil_div(periods * (period % team->vector), g->block / team->size);
}

/* Offers the draft's team with the whole column in registers, and streamed. */
static void offer_team(wf_planner *p, const wf_workload *w, wf_geometry *g, bool may_stream,
                       wf_contest *contest)
{
    const wf_plan *plan = w->profile.plan;
    wf_team_geometry *team = &g->columns.team;
    int64_t per_thread = wf_ceil_div(w->length, team->size);
    int64_t fits = wf_min(WF_LIVE_REGISTERS / w->live, UNROLLED_STEPS / wf_max(w->work, 1)) / team->vector;
    fits = plan->choices.spills ? 1 : wf_max(1, wf_min(fits, MAX_UNROLL));
    count_groups(w, g);
    g->splits = 1;
    team->in_registers =
        per_thread <= fits && wf_size_at_most(p->sizes, plan->reduced, per_thread * team->size);
    team->unroll = (int)per_thread;
    if (team->in_registers)
        offer(w, g, contest);
    if (team->in_registers || !may_stream)
        return;
    for (team->unroll = (int)wf_floor_pow2(wf_min(wf_min(fits, 8), per_thread)); team->unroll;
         team->unroll /= 4)
        wf_offer_splits(w, g, team, w->length, offer, contest);
}

/* The order of additions follows from the column's length and nothing else. */
static void offer_batch_invariant(const wf_workload *w, wf_geometry *g, wf_contest *contest)
{
    enum { LARGEST_TEAM = 32, UNROLL = 4, PER_THREAD = 8, PER_SPLIT = 2048, TYPICAL_LENGTH = 4096 };
    wf_team_geometry *team = &g->columns.team;
    bool dynamic = WF_SIZE_IS_DYNAMIC(w->profile.plan->reduced);
    int64_t length = dynamic ? TYPICAL_LENGTH : w->length;
    team->size = (int)wf_min(LARGEST_TEAM, wf_floor_pow2(length / PER_THREAD));
    team->unroll = (int)wf_min(UNROLL, wf_ceil_div(length, team->size));
    team->in_registers = !dynamic && length <= (int64_t)team->size * team->unroll;
    g->splits =
        dynamic ? 1
                : wf_even_splits(team, length, wf_min(length / PER_SPLIT, (int64_t)PER_THREAD * team->size));
    g->block = BLOCK;
    count_groups(w, g);
    offer(w, g, contest);
}

bool wf_suits_columns(const wf_workload *w)
{
    for (uint32_t i = 0; i < w->profile.plan->steps.count; i++)
        if (w->profile.plan->steps.at[i].kind == WF_STEP_COLUMN_SUM)
            return false;
    return w->rows > 1 && (w->across || !w->along || w->length <= LONGEST_CHUNK);
}

void wf_propose_columns(wf_planner *p, wf_plan *plan, wf_contest *contest)
{
    wf_geometry *g = wf_draft(plan, WF_GEOMETRY_COLUMNS);
    wf_team_geometry *team = &g->columns.team;
    wf_workload w = wf_measure(p->schedule, plan);
    if (plan->choices.batch_invariant ? plan->last_axis : !wf_suits_columns(&w))
        return;
    g->columns.period = plan->inner == 1 ? plan->kept : plan->inner;
    /* Columns past the last whole chunk get workgroups of their own, if there are enough before them. */
    bool may_have_tail = (w.profile.target->unaligned_access || !w.across) &&
                         wf_typical(p->schedule, g->columns.period) >= LONG_PERIOD;
    bool is_tall = w.rows <= FEW_COLUMNS && w.length > (int64_t)WF_MAX_BLOCK * MAX_UNROLL;
    int last_block = plan->choices.block ? plan->choices.block : is_tall ? WF_MAX_BLOCK : BLOCK;
    int longest = 0; /* shorter chunks serve only to keep a column in registers */
    for (team->vector = longest_chunk(&w); team->vector; team->vector /= 2) {
        if (!may_have_tail && !wf_size_divides(p->sizes, g->columns.period, team->vector, NULL))
            continue;
        longest = longest ? longest : team->vector;
        if (plan->choices.batch_invariant) {
            offer_batch_invariant(&w, g, contest);
            continue;
        }
        for (team->size = 1; team->size <= wf_min(BLOCK / 2, wf_max(1, w.length / 2)); team->size *= 2)
            for (g->block = wf_first_block(plan); g->block <= last_block; g->block *= 4)
                if (team->size <= g->block && g->block == wf_floor_pow2(g->block) &&
                    (team->size == 1 || g->block > WF_MIN_BLOCK || plan->choices.block))
                    offer_team(p, &w, g, team->vector == longest, contest);
    }
}

void wf_finish_columns(wf_planner *p, wf_plan *plan)
{
    wf_geometry *g = &plan->geometry;
    g->groups = wf_size_add(p->sizes, wf_share_columns(p->sizes, plan, false).groups,
                            wf_share_columns(p->sizes, plan, true).groups);
    wf_finish_teams(p, plan, &g->columns.team, plan->reduced);
    wf_mark_streaming(p, plan);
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
