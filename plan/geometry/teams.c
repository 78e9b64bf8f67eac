/* teams.c: what rows and columns share. A team of threads shares each reduction. The values stay in
 * registers if they can, and are read again for each pass otherwise. Few long reductions are split over
 * workgroups, at the price of a launch for each pass; partial results are combined in a fixed order. */
#include "plan/geometry/teams.h"

#include <math.h>

enum {
    PREFETCH_BYTES = 192, /* that a thread may load ahead of the pass that needs them */
    THREAD_INSTRUCTIONS = 16,
    LOOP_INSTRUCTIONS = 6,
    REBASE_INSTRUCTIONS = 10 /* for an online softmax to move its sum to a new maximum */
};

int wf_live_registers(wf_arena *arena, const wf_plan *plan)
{
    /* A step runs in the first pass that needs it, and lives until the last. */
    int *first = WF_NEW(arena, int, plan->steps.count), *last = WF_NEW(arena, int, plan->steps.count);
    int passes = plan->passes, most = 1;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        first[i] = passes;
    for (uint32_t i = plan->steps.count; i-- > 0;) {
        const wf_step *step = &plan->steps.at[i];
        int pass = step->kind == WF_STEP_REDUCE ? plan->facts[i].level - 1 : first[i];
        for (uint32_t a = 0; a < step->arity; a++) {
            first[step->args[a]] = (int)wf_min(first[step->args[a]], pass);
            last[step->args[a]] = (int)wf_max(last[step->args[a]], pass);
        }
    }
    for (int pass = 0; pass < passes; pass++) {
        int live = 0;
        for (uint32_t i = 0; i < plan->steps.count; i++)
            if (plan->facts[i].uses & WF_REDUCED &&
                (plan->steps.at[i].kind == WF_STEP_COLUMN_SUM || (first[i] <= pass && last[i] > pass)))
                live += wf_dtypes[plan->steps.at[i].type].bytes == 8 ? 2 : 1;
        most = (int)wf_max(most, live);
    }
    return most;
}

/* For each step, a bit for each pass of a streamed plan that needs it. Very late passes share the last bit.
 */
static uint32_t *streamed_passes(wf_arena *arena, const wf_plan *plan)
{
    uint32_t *passes = WF_NEW(arena, uint32_t, plan->steps.count);
    int64_t storing = wf_max(0, plan->passes - !wf_has_storing_pass(plan));
    for (uint32_t i = plan->steps.count; i-- > 0;) {
        const wf_step *step = &plan->steps.at[i];
        if (step->kind == WF_STEP_REDUCE)
            passes[i] = 1U << wf_min(31, plan->facts[i].level - 1);
        else if (wf_writes(step))
            passes[i] = 1U << wf_min(31, step->per_row ? plan->passes : storing);
        for (uint32_t a = 0; a < step->arity; a++)
            passes[step->args[a]] |= passes[i];
        if (step->guard != WF_NONE)
            passes[step->guard] |= passes[i];
    }
    return passes;
}

wf_workload wf_measure(wf_schedule *s, const wf_plan *plan)
{
    wf_plan streamed = *plan;
    streamed.facts = wf_arena_copy(s->arena, plan->facts, plan->steps.count, sizeof *plan->facts);
    wf_merge_softmax_passes(&streamed);
    wf_workload w = {.profile = wf_profile_plan(s, plan, (wf_direction){WF_VAR_REDUCED, 1},
                                                (wf_direction){WF_VAR_KEPT, 1}),
                     .rows = wf_typical(s, plan->kept),
                     .length = wf_typical(s, plan->reduced),
                     .live = wf_live_registers(s->arena, plan),
                     .streamed_passes = streamed.passes,
                     .passes_of = streamed_passes(s->arena, &streamed),
                     .has_storing_pass = wf_has_storing_pass(&streamed)};
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        w.work += (plan->facts[i].uses & WF_REDUCED) != 0;
        w.instructions += plan->facts[i].uses & WF_REDUCED ? w.profile.steps[i].instructions : 0;
        w.reductions += step->kind == WF_STEP_REDUCE;
        w.widest =
            (int)wf_max(w.widest, step->kind == WF_STEP_REDUCE ? wf_max(4, wf_dtypes[step->type].bytes) : 0);
        const wf_motion *m = w.profile.steps[i].along;
        if (wf_is_access(step) && m[0].stride && m[1].stride) {
            w.across |= m[1].stride < m[0].stride;
            w.along |= m[1].stride > m[0].stride;
        }
        w.online += streamed.facts[i].softmax_max != WF_NONE;
        if (step->kind == WF_STEP_LOAD && plan->facts[i].uses & WF_REDUCED) {
            w.bytes += wf_dtypes[step->dtype].bytes;
            w.row_bytes += w.profile.steps[i].distinct_bytes / (double)w.rows;
        }
    }
    return w;
}

/* ---- Demand ---- */

/* The passes that a launch makes over the row, a bit each. */
static uint32_t passes_in_launch(const wf_workload *w, const wf_team_layout *t)
{
    uint32_t all =
        w->streamed_passes >= 31 ? UINT32_MAX : (1U << (w->streamed_passes + w->has_storing_pass)) - 1;
    return t->g->splits > 1 ? all & 1U << wf_min(31, t->pass) : all;
}

/* The share of a row that has left the cache when the next pass wants it. */
static double lost_share(const wf_workload *w, const wf_team_layout *t, const wf_demand *d)
{
    double rows = (double)w->rows,
           groups_at_once = wf_groups_per_unit(w->profile.target, d) * w->profile.target->compute_units;
    double together = fmin(1, groups_at_once / d->groups), cache = (double)w->profile.target->cache_bytes;
    if (t->g->splits == 1)
        return 1 - wf_cached_share(w->profile.target, rows * together * w->row_bytes);
    /* The next pass of a split starts with the workgroups that ended last, so it finds a part of any amount:
     * the more, the shorter they were. */
    double bytes = rows * w->row_bytes;
    return 1 -
           fmax(wf_cached_share(w->profile.target, bytes), fmin(1, cache / 3 / bytes) * (1 - together / 2));
}

static void add_steps(const wf_workload *w, const wf_team_layout *t, double waves, double chunks,
                      wf_demand *d)
{
    const wf_plan *plan = w->profile.plan;
    uint32_t in_launch = passes_in_launch(w, t);
    double lost = lost_share(w, t, d);
    wf_sweep tail = t->sweep;
    tail.sides[0].vector = 1;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        bool along_row = plan->facts[i].uses & WF_REDUCED || step->kind == WF_STEP_REDUCE;
        int times = t->team->in_registers ? 1 : __builtin_popcount(w->passes_of[i] & in_launch);
        bool is_last = t->g->splits == 1 || t->pass == w->streamed_passes;
        if (!along_row)
            times = wf_writes(step) ? is_last : 1;
        if (!times)
            continue;
        bool read_before = t->g->splits > 1 && w->passes_of[i] & (in_launch - 1);
        wf_touch_step(
            &w->profile, i,
            along_row ? (times - 1) * lost - read_before * (1 - lost) * w->profile.steps[i].from_memory : 0,
            d);
        /* Workgroups that stream drift apart, so a sector that two write is read and written once more. */
        if (along_row && wf_writes(step) && !t->team->in_registers)
            d->memory_bytes += 2 * t->shared_sectors * w->profile.steps[i].distinct_bytes;
        double visits =
            plan->facts[i].uses & WF_KEPT && step->kind != WF_STEP_COLUMN_SUM ? t->rows_per_team : 1;
        double patches = waves * visits * times;
        if (t->shared_by > 0 && wf_is_row_invariant(plan, i)) {
            d->lds_cycles += patches * chunks * t->team->vector * w->profile.target->wave_size / 32;
            patches /= t->shared_by;
        }
        if (step->kind == WF_STEP_REDUCE)
            d->instructions += patches * chunks * t->team->vector;
        else
            wf_sweep_step(&w->profile, i, &t->sweep, along_row ? patches * chunks : patches, d);
        if (along_row && t->tail_pieces > 0)
            wf_sweep_step(&w->profile, i, &tail, patches * t->tail_pieces, d);
    }
}

wf_demand wf_team_demand(const wf_workload *w, const wf_team_layout *t)
{
    const wf_team_geometry *team = t->team;
    const wf_profile *profile = &w->profile;
    uint32_t in_launch = passes_in_launch(w, t);
    int splits = in_launch ? t->g->splits : 1, held = team->vector * team->unroll;
    bool fetched_at_once = w->bytes * held <= PREFETCH_BYTES;
    wf_demand d = {.groups = (double)wf_typical(profile->s, t->g->groups) * splits,
                   .block = t->g->block,
                   .lds_bytes = t->lds_bytes};
    d.registers = WF_BASE_REGISTERS + 2 * team->vector +
                  (team->in_registers ? w->live * held
                                      : w->bytes * held / 4 + w->reductions * t->sweep.sides[1].vector);

    double waves = d.groups * ceil((double)d.block / profile->target->wave_size);
    double chunks = team->in_registers ? team->unroll : ceil(t->chunks / ((double)team->size * t->g->splits));
    add_steps(w, t, waves, chunks, &d);

    int sweeps = team->in_registers ? 1 : __builtin_popcount(in_launch);
    double rounds = team->in_registers ? 1 : floor(chunks / team->unroll) + fmod(chunks, team->unroll);
    int combines = team->in_registers ? profile->plan->passes
                   : t->g->splits > 1 ? t->pass + (t->pass < w->streamed_passes)
                                      : w->streamed_passes;
    double per_row = THREAD_INSTRUCTIONS + w->reductions * t->combine_instructions;
    if (!team->in_registers)
        per_row += sweeps * rounds * (LOOP_INSTRUCTIONS + w->online * REBASE_INSTRUCTIONS);
    d.instructions += waves * t->rows_per_team * per_row;
    d.stalls = team->in_registers && t->lds_bytes && t->rows_per_team == 1;
    d.barriers = t->rows_per_team * combines * t->combine_barriers;
    /* A load waits for memory only if its lines are new. */
    double trips = profile->depth + (t->rows_per_team - 1) / 2,
           fresh = fmin(1, 2 * d.memory_bytes / fmax(1, d.cache_bytes));
    if (team->in_registers)
        trips += fetched_at_once ? 0 : team->unroll / 2.0;
    else if (sweeps)
        trips += rounds - 1;
    d.round_trips = fresh * trips;
    d.cached_trips = (1 - fresh) * trips + (t->pass > 0 && (rounds > 1 || !sweeps));
    if (!team->in_registers && sweeps)
        d.cached_trips += rounds * (sweeps - 1) + (t->tail_pieces > 0) * sweeps;
    d.code =
        (double)w->work * (held + 4 * t->tail_pieces) * (team->in_registers ? 1 : w->streamed_passes + 1);
    return d;
}

double wf_team_score(const wf_workload *w, wf_team_layout t)
{
    enum { MOST_PASSES = 8 }; /* the rest are taken to be like these */
    wf_demand demands[MOST_PASSES];
    int launches = t.g->splits > 1 ? w->streamed_passes + 1 : 1, count = (int)wf_min(launches, MOST_PASSES);
    for (t.pass = 0; t.pass < count; t.pass++)
        demands[t.pass] = wf_team_demand(w, &t);
    return wf_score(w->profile.target, demands, count) * launches / count;
}

/* ---- Splits ---- */

int wf_even_splits(const wf_team_geometry *team, int64_t chunks, int64_t splits)
{
    int64_t rounds = wf_max(1, wf_ceil_div(chunks, (int64_t)team->size * team->unroll));
    return (int)wf_ceil_div(rounds, wf_ceil_div(rounds, wf_max(1, splits)));
}

void wf_offer_splits(const wf_workload *w, wf_geometry *g, const wf_team_geometry *team, int64_t chunks,
                     void (*offer)(const wf_workload *, const wf_geometry *, wf_contest *),
                     wf_contest *contest)
{
    enum { PARTIALS_PER_THREAD = 4, MOST_GROUPS_PER_UNIT = 32 };
    int64_t most = wf_min((int64_t)PARTIALS_PER_THREAD * team->size, wf_ceil_div(chunks, 2L * team->size));
    g->splits = 1;
    offer(w, g, contest);
    for (int per_unit = 1; per_unit <= MOST_GROUPS_PER_UNIT && !w->fits_registers; per_unit *= 2) {
        int64_t wanted = (int64_t)w->profile.target->compute_units * per_unit / g->groups;
        int splits = wf_even_splits(team, chunks, wf_min(wanted, most));
        if (splits > g->splits) {
            g->splits = splits;
            offer(w, g, contest);
        }
    }
}

void wf_finish_teams(wf_planner *p, wf_plan *plan, wf_team_geometry *team, wf_size chunks)
{
    wf_size round = (wf_size)team->size * team->unroll;
    wf_size rounds = wf_size_at_most(p->sizes, chunks, round) ? 1 : wf_size_ceil_div(p->sizes, chunks, round);
    team->rounds = wf_size_ceil_div(p->sizes, rounds, plan->geometry.splits);
    team->prefetch_bytes = PREFETCH_BYTES / (team->vector * team->unroll);
    team->finishers = team->size;
    if (!team->in_registers)
        wf_merge_softmax_passes(plan);
    /* A geometry for few long rows may meet very many short ones, whose threads and partial results then far
     * outnumber their elements. */
    plan->geometry.grid2d = WF_SIZE_IS_DYNAMIC(plan->reduced);
    plan->index64 |= plan->geometry.splits > 1 && plan->geometry.grid2d && WF_SIZE_IS_DYNAMIC(plan->kept);
}

void wf_explain_teams(const wf_schedule *s, const wf_plan *plan, const wf_team_geometry *team,
                      const char *line, wf_text *text)
{
    int64_t lines = wf_typical(s, plan->kept);
    wf_text_printf(text, "%" PRId64 " %s%s of %" PRId64 "; %d thread%s a %s, with %d chunk%s of %d each",
                   lines, line, wf_plural(lines), wf_typical(s, plan->reduced), team->size,
                   wf_plural(team->size), line, team->unroll, wf_plural(team->unroll), team->vector);
    if (team->in_registers)
        wf_text_printf(text, "; the %s is read once and stays in registers", line);
    else
        wf_text_printf(text, " at a time; the %s is streamed, in %d reducing pass%s", line, plan->passes,
                       plan->passes == 1 ? "" : "es");
    if (plan->geometry.splits > 1)
        wf_text_printf(text, ", split over %d workgroups", plan->geometry.splits);
}

void wf_print_teams(const wf_schedule *s, const wf_team_geometry *team, wf_text *text)
{
    wf_print_field(s, "team", team->size, text);
    WF_PRINT_FIELD(*team, vector);
    WF_PRINT_FIELD(*team, unroll);
    WF_PRINT_FIELD(*team, rounds);
    WF_PRINT_FIELD(*team, in_registers);
    WF_PRINT_FIELD(*team, prefetch_bytes);
    WF_PRINT_FIELD(*team, finishers);
}
