/* rows.c: reductions whose memory runs along the reduced axis, as a norm's does. */
#include "plan/geometry/kinds.h"

enum {
    MAX_ELEMENTS = 32, /* that a thread holds of a row in registers */
    LONGEST_SUMMED_ROW = 8192,
    LARGE_TEAM_WAVES = 8,
    SHARING_BLOCK = 128 /* the fewest threads that are worth a barrier to share row-invariant operands */
};

/* Instructions for one row, roughly, with a surcharge on long kernels, which cost registers and compile time.
 */
static double row_cost(const wf_workload *w, int wave, int team, int64_t elements, int vector)
{
    int steps = __builtin_ctzll((uint64_t)wf_min(team, wave));
    double overhead = 8 + w->reductions * (4 + steps + (team > wave ? 8 : 0));
    double cost = team * ((double)elements * w->work + overhead) * (1 + (double)elements / 96);
    /* Waves that wait at barriers keep memory busy only if each thread has asked for enough. */
    if (team > wave && w->rows * team >= w->filled && elements * w->bytes < w->in_flight)
        cost *= 1.3;
    /* A team's run of memory should be at least half a cache line. */
    return team < 4 && elements > vector ? cost * (1 + 0.25 * (4 - team)) : cost;
}

/* Lanes swap values cheaply within rows of 16 and across a whole wave, but not in between. */
static int next_team(int team, int wave) { return team < 16 ? 2 * team : team < wave ? wave : team + wave; }

/* A team that waits at barriers anyway takes more waves and fewer chunks, while that idles no more lanes and
 * keeps memory busy. The kernel is shorter, so it needs fewer registers and compiles sooner. */
static void enlarge_team(wf_team_geometry *g, const wf_workload *w, int wave)
{
    for (int unroll = 1; unroll < g->unroll; unroll++) {
        int64_t team = wf_ceil_div(w->length / g->vector, (int64_t)unroll * wave) * wave;
        bool starves = w->rows * team >= w->filled && unroll * g->vector * w->bytes < w->in_flight;
        if (team <= (int64_t)LARGE_TEAM_WAVES * wave && team * unroll <= (int64_t)g->size * g->unroll &&
            !starves) {
            g->size = (int)team;
            g->unroll = unroll;
        }
    }
}

static bool keep_in_registers(wf_planner *p, wf_plan *plan, const wf_workload *w)
{
    wf_team_geometry *g = &plan->geometry.rows.team;
    int wave = p->request->target->wave_size;
    int64_t chunks = w->length / g->vector, tail = w->length % g->vector;
    int64_t most =
        wf_min(MAX_ELEMENTS, wf_min(WF_LIVE_REGISTERS / w->live, 4 * WF_PLAN_STEPS / wf_max(w->work, 1)));
    if (plan->geometry.rows.summing_teams)
        most = wf_max(most, LONGEST_SUMMED_ROW / WF_MAX_BLOCK);
    int tuning = plan->choices.batch_invariant ? 0 : plan->choices.thread_tuning;
    double best = 0;
    for (int team = 1; team <= WF_MAX_BLOCK; team = next_team(team, wave)) {
        int64_t unroll = wf_ceil_div(chunks, team);
        if (unroll * g->vector > wf_max(most, g->vector))
            continue;
        int64_t elements = unroll * g->vector + 4 * wf_ceil_div(tail, team);
        double cost = row_cost(w, wave, team, elements, g->vector);
        if (tuning)
            cost *= tuning == 1 ? (double)elements : team;
        if (!best || cost < best) {
            best = cost;
            g->size = team;
            g->unroll = (int)unroll;
        }
    }
    if (best > 0 && g->size > wave && !plan->choices.batch_invariant && !tuning)
        enlarge_team(g, w, wave);
    return best > 0;
}

static void stream_rows(wf_planner *p, wf_plan *plan, const wf_workload *w, bool few_registers)
{
    enum { SHORT_ROW = 1024, ELEMENTS_IN_FLIGHT = 16, BUSY_TEAM = 256, ROW_OF_LANES = 16 };
    wf_team_geometry *g = &plan->geometry.rows.team;
    int wave = p->request->target->wave_size;
    int64_t chunks = w->length / g->vector;
    g->unroll = w->length < SHORT_ROW || few_registers ? 1 : (int)wf_max(1, ELEMENTS_IN_FLIGHT / g->vector);
    bool splits = w->length > (int64_t)WF_MAX_BLOCK * MAX_ELEMENTS;
    int64_t largest = splits ? 4L * wave : w->rows * BUSY_TEAM >= w->filled ? BUSY_TEAM : WF_MAX_BLOCK;
    g->size = (int)wf_min(wf_max(wf_ceil_pow2(chunks / g->unroll), g->vector), largest);
    g->size = g->size > ROW_OF_LANES ? (int)wf_max(g->size, wave) : g->size;
    /* Rows of a split are cheap to share further: the launches are paid for. */
    int64_t wanted = splits && w->rows * g->size < w->filled ? 8 * w->filled / (w->rows * g->size) : 1;
    wf_share_rounds(p, plan, g, wf_size_div(p->sizes, plan->reduced, g->vector), chunks,
                    wf_min(wanted, 4L * g->size));
}

/* Rows that share a wave would each load the same weights through the cache, as much again as their own data.
 * The workgroup loads them once instead, a chunk to a thread, unless their LDS would cost occupancy. */
static void share_row_invariants(wf_planner *p, wf_plan *plan)
{
    wf_geometry *g = &plan->geometry;
    const wf_team_geometry *team = &g->rows.team;
    const wf_target *target = p->request->target;
    int64_t block = wf_max(g->block, SHARING_BLOCK), chunks = (int64_t)team->size * team->unroll, bytes = 0;
    if (!target->separate_lds || !team->in_registers || g->rows.summing_teams ||
        team->size >= target->wave_size || chunks > block ||
        wf_typical(p->schedule, plan->kept) * team->size < block)
        return;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (wf_is_row_invariant(plan, i))
            bytes += chunks * team->vector * wf_dtypes[plan->steps.at[i].type].bytes;
    if (bytes && bytes * wf_threads_per_unit(target) <= target->lds_per_unit * block) {
        g->rows.row_invariant_bytes = (int)bytes;
        g->block = (int)block;
    }
}

bool wf_choose_rows(wf_planner *p, wf_plan *plan)
{
    wf_geometry *g = &plan->geometry;
    wf_team_geometry *team = &g->rows.team;
    wf_workload w = wf_measure(p, plan);
    int wave = p->request->target->wave_size;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->steps.at[i].kind == WF_STEP_COLUMN_SUM)
            g->rows.summing_teams = plan->steps.at[i].bound;
    team->vector = plan->choices.batch_invariant ? 8 : wf_natural_vector(plan, WF_VAR_REDUCED);
    team->vector = (int)wf_min(team->vector, wf_floor_pow2(w.length));
    team->rounds = 1;
    bool few_registers = plan->choices.spills && !plan->choices.batch_invariant && !g->rows.summing_teams;
    team->in_registers =
        !WF_SIZE_IS_DYNAMIC(plan->reduced) && !few_registers && keep_in_registers(p, plan, &w);
    if (!team->in_registers)
        stream_rows(p, plan, &w, few_registers);

    wf_size teams = g->rows.summing_teams ? g->rows.summing_teams : plan->kept;
    g->block =
        team->size > wave ? team->size : wf_block_for(p, plan, wf_typical(p->schedule, teams) * team->size);
    share_row_invariants(p, plan);
    g->groups = wf_size_ceil_div(p->sizes, teams, g->block / team->size);
    wf_finish_teams(plan, team);
    if (team->size > wave && g->splits <= 2 * wave) /* each wave finishes for itself, which saves barriers */
        team->finishers = wave;
    return true;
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
    if (g->rows.summing_teams)
        WF_PRINT_FIELD(g->rows, summing_teams);
    if (g->rows.row_invariant_bytes)
        WF_PRINT_FIELD(g->rows, row_invariant_bytes);
}
