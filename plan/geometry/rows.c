/* rows.c: reductions whose memory runs along the reduced axis, as a norm's does. */
#include "plan/geometry/teams.h"

#include <math.h>

enum {
    MAX_ELEMENTS = 32, /* that a thread holds of a row in registers, or has in flight of a streamed one */
    LONGEST_SUMMED_ROW = 8192,
    ROW_OF_LANES = 16, /* lanes swap values cheaply within so many and across a wave, but not in between */
    HEAVY_WORK = 40,   /* instructions for each element */
    LARGEST_SPLIT_TEAM = 256,
    SHARING_TEAMS = 16, /* fewer hardly pay for the barrier that sharing their operands takes */
    SHUFFLE_INSTRUCTIONS = 2,
    EXCHANGE_INSTRUCTIONS = 14 /* to combine the waves' results through LDS */
};

wf_size wf_chunks_in_row(wf_sizes *sizes, const wf_plan *plan)
{
    const wf_rows_geometry *g = &plan->geometry.rows;
    wf_size length = plan->reduced;
    if (g->shifted)
        length = wf_size_max(sizes, wf_size_sub(sizes, length, g->team.vector - 1), 0);
    return wf_size_div(sizes, length, g->team.vector);
}

static int64_t typical_chunks(const wf_workload *w, const wf_rows_geometry *g)
{
    return wf_max(0, w->length - (g->shifted ? g->team.vector - 1 : 0)) / g->team.vector;
}

static wf_team_layout layout_of(const wf_workload *w, const wf_geometry *g)
{
    const wf_team_geometry *team = &g->rows.team;
    int wave = w->profile.target->wave_size, lanes = (int)wf_min(team->size, wave);
    int64_t chunks = typical_chunks(w, &g->rows), teams = wf_typical(w->profile.s, g->rows.summing_teams);
    return (wf_team_layout){
        .g = g,
        .team = team,
        .sweep = {{{team->vector, lanes, 0}, {1, wave / lanes, 0}}, g->rows.shifted},
        .chunks = (double)chunks,
        .tail_pieces =
            ceil((double)(w->length - chunks * team->vector) / lanes) * lanes / team->size / g->splits,
        .rows_per_team = teams ? (double)wf_ceil_div(w->rows, teams) : 1,
        .lds_bytes = g->rows.row_invariant_bytes +
                     (team->size > wave) * w->reductions * (int)wf_max(16, team->size / wave * 8),
        .shared_by = g->rows.row_invariant_bytes ? (double)g->block / team->size : 0,
        .combine_instructions =
            SHUFFLE_INSTRUCTIONS * log2(lanes) + (team->size > wave) * EXCHANGE_INSTRUCTIONS,
        .combine_barriers =
            log2(lanes) / 4 + (team->size > wave || g->rows.row_invariant_bytes) * (1 + g->block / 256.0)};
}

wf_demand wf_rows_demand(wf_schedule *s, const wf_plan *plan, int pass, wf_step_demand *by_step)
{
    wf_workload w = wf_measure(s, plan);
    w.profile.by_step = by_step;
    wf_team_layout layout = layout_of(&w, &plan->geometry);
    layout.pass = pass;
    return wf_team_demand(&w, &layout);
}

static void offer(const wf_workload *w, const wf_geometry *g, wf_contest *contest)
{
    double handicap = wf_narrowness(g->rows.team.vector, wf_natural_vector(w->profile.plan, WF_VAR_REDUCED));
    wf_offer(contest, g, handicap * wf_team_score(w, layout_of(w, g)));
}

/* Rows that share a wave would each load the same weights through the cache, as much again as their own data.
 * The workgroup can load them once instead, a chunk to a thread. Gives the LDS for that, or 0. */
static int row_invariant_bytes(const wf_workload *w, const wf_geometry *g)
{
    const wf_target *target = w->profile.target;
    const wf_plan *plan = w->profile.plan;
    const wf_team_geometry *team = &g->rows.team;
    int64_t chunks = (int64_t)team->size * team->unroll, bytes = 0;
    if (!target->separate_lds || g->rows.summing_teams || team->size >= target->wave_size ||
        chunks > g->block || w->rows * team->size < g->block)
        return 0;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (wf_is_row_invariant(plan, i))
            bytes += chunks * team->vector * wf_dtypes[plan->steps.at[i].type].bytes;
    int64_t groups = (int64_t)target->simds * target->max_waves * target->wave_size / g->block;
    return bytes * groups <= target->lds_per_unit ? (int)bytes : 0;
}

/* Offers the draft's team in each block. One that spans waves has a block to itself. */
static void offer_blocks(const wf_workload *w, wf_geometry *g, wf_contest *contest)
{
    const wf_plan *plan = w->profile.plan;
    const wf_team_geometry *team = &g->rows.team;
    bool alone = team->size > w->profile.target->wave_size;
    int last = alone ? team->size : wf_last_block(w->profile.target, plan);
    if (team->size <= ROW_OF_LANES && !plan->choices.block)
        last = (int)wf_max(last, (int64_t)SHARING_TEAMS * team->size);
    int64_t teams = g->rows.summing_teams ? wf_typical(w->profile.s, g->rows.summing_teams) : w->rows;
    for (g->block = alone ? team->size : wf_first_block(plan); g->block <= last; g->block *= 2) {
        g->groups = wf_ceil_div(teams, g->block / team->size);
        g->rows.row_invariant_bytes = team->in_registers ? row_invariant_bytes(w, g) : 0;
        if (g->rows.row_invariant_bytes && g->block / team->size < SHARING_TEAMS && 2 * g->block <= last &&
            w->rows >= SHARING_TEAMS)
            continue;
        if (team->in_registers || !alone || team->size > LARGEST_SPLIT_TEAM || plan->choices.batch_invariant)
            offer(w, g, contest);
        else
            wf_offer_splits(w, g, team, typical_chunks(w, &g->rows), offer, contest);
    }
}

static int next_team(int team, int wave)
{
    return team < ROW_OF_LANES ? 2 * team : team < wave ? wave : team + wave;
}

static void offer_in_registers(wf_workload *w, wf_geometry *g, wf_contest *contest)
{
    wf_team_geometry *team = &g->rows.team;
    int64_t most =
        wf_min(MAX_ELEMENTS, wf_min(WF_LIVE_REGISTERS / w->live, 4 * WF_PLAN_STEPS / wf_max(w->work, 1)));
    if (g->rows.summing_teams)
        most = wf_max(most, LONGEST_SUMMED_ROW / WF_MAX_BLOCK);
    team->in_registers = true;
    team->unroll = 0;
    g->splits = 1;
    int wave = w->profile.target->wave_size;
    for (team->size = 1; team->size <= WF_MAX_BLOCK; team->size = next_team(team->size, wave)) {
        int64_t unroll = wf_max(1, wf_ceil_div(typical_chunks(w, &g->rows), team->size));
        bool asked_for = team->size == w->profile.plan->choices.block;
        if (unroll * team->vector > wf_max(most, team->vector) || (unroll == team->unroll && !asked_for))
            continue;
        team->unroll = (int)unroll;
        w->fits_registers = w->instructions < HEAVY_WORK;
        offer_blocks(w, g, contest);
    }
}

static void offer_streamed(const wf_workload *w, wf_geometry *g, wf_contest *contest)
{
    wf_team_geometry *team = &g->rows.team;
    int wave = w->profile.target->wave_size;
    int64_t chunks = wf_max(1, typical_chunks(w, &g->rows));
    int64_t most = w->profile.plan->choices.spills
                       ? 1
                       : wf_min(MAX_ELEMENTS, WF_PLAN_STEPS / wf_max(w->work, 1)) / team->vector;
    int64_t smallest = wf_max(team->vector, wf_min(4L * wave, wf_floor_pow2(chunks / 8)));
    int64_t largest = wf_max(smallest, wf_min(WF_MAX_BLOCK, wf_ceil_pow2(chunks)));
    if (w->profile.plan->choices.block > ROW_OF_LANES && largest > wave)
        smallest = largest = w->profile.plan->choices.block;
    team->in_registers = false;
    for (team->size = (int)smallest; team->size <= largest; team->size *= 2)
        for (team->unroll = 1; team->unroll <= wf_max(1, wf_min(most, wf_ceil_div(chunks, team->size)));
             team->unroll *= 2) {
            g->splits = 1;
            if (team->size <= ROW_OF_LANES || team->size >= wave || team->size == largest)
                offer_blocks(w, g, contest);
        }
}

/* The order of additions follows from the row's length and nothing else, so the model picks only the block.
 */
static void offer_batch_invariant(const wf_workload *w, wf_geometry *g, wf_contest *contest)
{
    enum { VECTOR = 8, CHUNKS = 2, STREAMING_TEAM = 256, ROUNDS_PER_SPLIT = 2 };
    wf_team_geometry *team = &g->rows.team;
    bool dynamic = WF_SIZE_IS_DYNAMIC(w->profile.plan->reduced);
    int wave = w->profile.target->wave_size;
    team->vector = dynamic ? VECTOR : (int)wf_min(VECTOR, wf_floor_pow2(w->length));
    int64_t chunks = w->length / team->vector;
    team->in_registers = !dynamic && w->length <= (int64_t)WF_MAX_BLOCK * CHUNKS * VECTOR;
    team->size = team->in_registers ? 1 : STREAMING_TEAM;
    while (team->in_registers && (int64_t)team->size * CHUNKS < chunks)
        team->size = next_team(team->size, wave);
    team->unroll = team->in_registers ? (int)wf_ceil_div(chunks, team->size) : CHUNKS;
    if (!dynamic && !team->in_registers)
        g->splits = wf_even_splits(
            team, chunks,
            wf_min(STREAMING_TEAM, chunks / ((int64_t)STREAMING_TEAM * CHUNKS * ROUNDS_PER_SPLIT)));
    offer_blocks(w, g, contest);
}

/* Where wide accesses must be aligned, and rows start anywhere, each row's chunks can start where the plan's
 * first such tensor is aligned. Marks the accesses that this aligns, and says whether there are any. */
static bool mark_aligned(wf_planner *p, wf_plan *plan, int vector, bool shifted)
{
    wf_index first = NULL, along = wf_index_variable(p->ix, WF_VAR_REDUCED, plan->reduced);
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        if (!first && wf_is_access(step) && step->index->uses == (WF_KEPT | WF_REDUCED)) {
            wf_index start = wf_row_start(p->ix, step->index);
            if (wf_index_mul_add(p->ix, along, 1, start) == step->index &&
                wf_index_alignment(p->ix, start, vector) < vector)
                first = step->index;
        }
        plan->facts[i].aligned = shifted && first && wf_is_access(step) && step->index == first;
    }
    return first;
}

void wf_propose_rows(wf_planner *p, wf_plan *plan, wf_contest *contest)
{
    wf_geometry *g = wf_draft(plan, WF_GEOMETRY_ROWS);
    wf_workload w = wf_measure(p->schedule, plan);
    if (plan->choices.batch_invariant) {
        if (plan->last_axis)
            offer_batch_invariant(&w, g, contest);
        return;
    }
    if (w.across && !w.along && wf_suits_columns(&w))
        return;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->steps.at[i].kind == WF_STEP_COLUMN_SUM)
            g->rows.summing_teams = plan->steps.at[i].bound;
    int natural = (int)wf_min(wf_natural_vector(plan, WF_VAR_REDUCED), wf_floor_pow2(w.length));
    bool misaligned = !w.profile.target->unaligned_access &&
                      (p->request->unaligned || mark_aligned(p, plan, natural, true));
    bool may_stay = !WF_SIZE_IS_DYNAMIC(plan->reduced) && (!plan->choices.spills || g->rows.summing_teams);
    bool may_shift =
        misaligned && !p->request->unaligned && !g->rows.summing_teams && w.length >= 4L * natural;
    for (int vector = natural; vector >= (misaligned ? 1 : wf_max(1, natural / 2)); vector /= 2)
        for (g->rows.shifted = 0; g->rows.shifted <= (may_shift && vector == natural); g->rows.shifted++) {
            g->rows.team.vector = vector;
            if (may_stay)
                offer_in_registers(&w, g, contest);
            if (!g->rows.summing_teams &&
                (!may_stay || w.length * w.live > WF_MAX_BLOCK || w.instructions >= HEAVY_WORK))
                offer_streamed(&w, g, contest);
        }
}

void wf_finish_rows(wf_planner *p, wf_plan *plan)
{
    wf_geometry *g = &plan->geometry;
    wf_team_geometry *team = &g->rows.team;
    int wave = p->request->target->wave_size;
    g->groups = wf_size_ceil_div(p->sizes, g->rows.summing_teams ? g->rows.summing_teams : plan->kept,
                                 g->block / team->size);
    wf_finish_teams(p, plan, team, wf_chunks_in_row(p->sizes, plan));
    if (team->size > wave && g->splits <= 2 * wave) /* each wave finishes for itself, which saves barriers */
        team->finishers = wave;
    mark_aligned(p, plan, team->vector, g->rows.shifted);
    wf_mark_streaming(p, plan);
}

wf_size wf_summing_teams(const wf_planner *p, const wf_plan *plan)
{
    if (WF_SIZE_IS_DYNAMIC(plan->reduced) || plan->reduced > LONGEST_SUMMED_ROW || plan->choices.spills ||
        plan->choices.batch_invariant)
        return 0;
    /* Enough teams to fill the chip, but each with enough rows that its sums are a small part of the traffic.
     */
    int64_t teams =
        p->request->target->compute_units * wf_min(256, wf_max(2, LONGEST_SUMMED_ROW / plan->reduced));
    return wf_typical(p->schedule, plan->kept) >= 8 * teams ? wf_size_min(p->sizes, plan->kept, teams) : 0;
}

void wf_explain_rows(const wf_schedule *s, const wf_plan *plan, wf_text *text)
{
    const wf_rows_geometry *g = &plan->geometry.rows;
    wf_explain_teams(s, plan, &g->team, "row", text);
    if (g->shifted)
        wf_text_printf(text, "; chunks start where each row is aligned");
    if (g->row_invariant_bytes)
        wf_text_printf(text, "; what all rows have in common is read once into %d bytes of LDS",
                       g->row_invariant_bytes);
    if (g->summing_teams)
        wf_text_printf(text, "; %" PRId64 " teams also sum the columns of the rows that they visit",
                       wf_typical(s, g->summing_teams));
}

void wf_print_rows_geometry(const wf_schedule *s, const wf_geometry *g, wf_text *text)
{
    wf_print_teams(s, &g->rows.team, text);
    if (g->rows.shifted)
        WF_PRINT_FIELD(g->rows, shifted);
    if (g->rows.summing_teams)
        WF_PRINT_FIELD(g->rows, summing_teams);
    if (g->rows.row_invariant_bytes)
        WF_PRINT_FIELD(g->rows, row_invariant_bytes);
}
