/* teams.c: what rows and columns share. A team of threads shares each reduction. The values stay in
 * registers if they can, and are read again for each pass otherwise. Few long reductions are split over
 * workgroups, at the price of a launch for each pass; partial results are combined in a fixed order. */
#include "plan/geometry/kinds.h"

/* From the first load of a workgroup that reduces through barriers to that of the next in its place. Fitted
 * to timings on an H100 and an H200. */
#define WORKGROUP_SECONDS 3.7e-6

/* What a thread may load ahead of the pass that needs it. */
enum { PREFETCH_BYTES = 192 };

static int live_registers(wf_planner *p, const wf_plan *plan)
{
    /* A step runs in the first pass that needs it, and lives until the last. */
    int *first = WF_NEW(p->arena, int, plan->steps.count), *last = WF_NEW(p->arena, int, plan->steps.count);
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

int wf_threads_per_unit(const wf_target *target)
{
    return target->simds * target->max_waves * target->wave_size;
}

wf_workload wf_measure(wf_planner *p, const wf_plan *plan)
{
    const wf_target *target = p->request->target;
    wf_workload w = {.rows = wf_max(1, wf_typical(p->schedule, plan->kept)),
                     .length = wf_max(1, wf_typical(p->schedule, plan->reduced)),
                     .live = live_registers(p, plan),
                     .filled = (int64_t)target->compute_units * 1024};
    int threads = target->compute_units * wf_threads_per_unit(target);
    w.in_flight = (int)(target->bytes_per_second * WORKGROUP_SECONDS / threads);
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        w.work += (plan->facts[i].uses & WF_REDUCED) != 0;
        w.reductions += plan->steps.at[i].kind == WF_STEP_REDUCE;
        if (plan->steps.at[i].kind == WF_STEP_LOAD && plan->facts[i].uses == (WF_KEPT | WF_REDUCED))
            w.bytes += wf_dtypes[plan->steps.at[i].dtype].bytes;
    }
    if (plan->choices.batch_invariant) /* a typical norm stands in for all but the length */
        w = (wf_workload){.rows = 256,
                          .length = WF_SIZE_IS_DYNAMIC(plan->reduced) ? 4096 : w.length,
                          .work = 8,
                          .reductions = 1,
                          .live = 4,
                          .filled = w.filled};
    return w;
}

void wf_share_rounds(wf_planner *p, wf_plan *plan, wf_team_geometry *team, wf_size positions, int64_t typical,
                     int64_t splits)
{
    wf_size round = (wf_size)team->size * team->unroll;
    wf_size rounds =
        wf_size_at_most(p->sizes, positions, round) ? 1 : wf_size_ceil_div(p->sizes, positions, round);
    int64_t typical_rounds = wf_max(1, wf_ceil_div(typical, round));
    plan->geometry.splits = (int)wf_ceil_div(typical_rounds, wf_ceil_div(typical_rounds, wf_max(1, splits)));
    team->rounds = wf_size_ceil_div(p->sizes, rounds, plan->geometry.splits);
}

void wf_finish_teams(wf_plan *plan, wf_team_geometry *team)
{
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
