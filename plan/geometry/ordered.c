/* ordered.c: rows that are scanned or sorted. Each thread of a team holds a few neighbouring elements. The
 * team follows from the row's length alone, and so does the order of additions. */
#include "plan/geometry/teams.h"

#include <math.h>

enum { HELD = WF_LONGEST_HELD_ROW / WF_MAX_BLOCK, STREAMING_TEAM = 256, SHARED_BLOCK = 128 };

static int count_steps(const wf_plan *plan, wf_step_kind kind, int op)
{
    int count = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        count += plan->steps.at[i].kind == kind && (op < 0 || plan->steps.at[i].op == op);
    return count;
}

void wf_propose_ordered(wf_planner *p, wf_plan *plan, wf_contest *contest)
{
    wf_geometry *g = wf_draft(plan, WF_GEOMETRY_ORDERED);
    wf_team_geometry *team = &g->ordered;
    bool is_unknown = WF_SIZE_IS_DYNAMIC(plan->reduced) && plan->choices.batch_invariant;
    int64_t size =
        is_unknown ? STREAMING_TEAM : wf_ceil_pow2(wf_ceil_div(wf_typical(p->schedule, plan->reduced), HELD));
    team->in_registers = plan->reduced <= WF_LONGEST_HELD_ROW;
    team->size = (int)(team->in_registers ? size : wf_min(size, STREAMING_TEAM));
    int held = team->in_registers || plan->choices.spills ? HELD : 2 * HELD;
    for (team->vector = held; !wf_size_divides(p->sizes, plan->reduced, team->vector, NULL);)
        team->vector /= 2;
    team->unroll = held / team->vector;
    team->rounds = wf_size_ceil_div(p->sizes, plan->reduced, (wf_size)team->size * held);
    g->block = team->size > p->request->target->wave_size ? team->size : SHARED_BLOCK;
    g->groups = wf_size_ceil_div(p->sizes, plan->kept, g->block / team->size);
    g->grid2d = WF_SIZE_IS_DYNAMIC(g->groups);
    wf_offer(contest, g, 0);
}

void wf_finish_ordered(wf_planner *p, wf_plan *plan) { (void)p, (void)plan; }

wf_demand wf_ordered_demand(wf_schedule *s, const wf_plan *plan, int pass, wf_step_demand *by_step)
{
    enum { COMBINE_INSTRUCTIONS = 5, EXCHANGE_INSTRUCTIONS = 8 }; /* in each stage of a scan, and of a sort */
    (void)pass, (void)by_step;
    const wf_team_geometry *team = &plan->geometry.ordered;
    int held = team->vector * team->unroll, sorts = count_steps(plan, WF_STEP_ORDERED, WF_OP_SORT);
    int combines = count_steps(plan, WF_STEP_REDUCE, -1) + count_steps(plan, WF_STEP_ORDERED, WF_OP_CUMSUM);
    double rounds = team->in_registers ? 1 : (double)wf_typical(s, team->rounds) * (plan->passes + 1);
    double levels = log2(team->size * held), stages = sorts * levels * (levels + 1) / 2;
    wf_demand d = wf_demand_of_one_sweep(s, plan, team->in_registers ? 1 : plan->passes + 1);
    double waves = d.groups * d.block / s->request->target->wave_size;
    d.instructions +=
        waves * (rounds * combines * levels * COMBINE_INSTRUCTIONS + stages * held * EXCHANGE_INSTRUCTIONS);
    d.lds_bytes = sorts ? d.block * held * (int)sizeof(int64_t) : 0;
    d.barriers = rounds * combines + stages;
    d.round_trips *= rounds;
    return d;
}

wf_demand wf_demand_of_one_sweep(wf_schedule *s, const wf_plan *plan, int times)
{
    wf_profile profile =
        wf_profile_plan(s, plan, (wf_direction){WF_VAR_REDUCED, 1}, (wf_direction){WF_VAR_KEPT, 1});
    wf_demand d = {.groups = (double)wf_typical(s, plan->geometry.groups),
                   .block = plan->geometry.block,
                   .registers = 3 * WF_BASE_REGISTERS,
                   .round_trips = profile.depth};
    double waves =
        (double)wf_typical(s, plan->kept) * (double)wf_typical(s, plan->reduced) / profile.target->wave_size;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        wf_touch_step(&profile, i, 0, &d);
        d.instructions +=
            plan->facts[i].uses & WF_REDUCED ? times * waves * profile.steps[i].instructions : 0;
    }
    return d;
}

void wf_explain_ordered(const wf_schedule *s, const wf_plan *plan, wf_text *text)
{
    wf_explain_teams(s, plan, &plan->geometry.ordered, "row", text);
    wf_text_printf(text, count_steps(plan, WF_STEP_ORDERED, WF_OP_SORT) ? "; it is sorted in LDS"
                                                                        : "; it is scanned");
}

void wf_print_ordered_geometry(const wf_schedule *s, const wf_geometry *g, wf_text *text)
{
    wf_print_teams(s, &g->ordered, text);
}
