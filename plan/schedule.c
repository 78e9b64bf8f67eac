/* schedule.c: the planner's passes, in order. */
#include "plan/planner.h"

static wf_status make_plans(wf_planner *p)
{
    wf_schedule *s = p->schedule;
    p->graph.count = s->plans.count = s->stages.count = 0;
    WF_TRY(wf_expand_dag(p));
    wf_bound_anchors(p);
    WF_TRY(wf_fuse(p));
    wf_store_temporaries(p);
    for (uint32_t i = 0; i < s->plans.count; i++)
        wf_choose_geometry(p, s->plans.at[i]);
    return WF_OK;
}

void wf_schedule_init(wf_schedule *schedule, const wf_dag *dag, const wf_request *request, wf_arena *arena)
{
    *schedule = (wf_schedule){.dag = dag, .request = request, .arena = arena};
    schedule->ix = (wf_indices){wf_sizes_clone(dag->sizes, arena), .atoms.arena = arena, .sums.arena = arena};
    schedule->spills = WF_NEW(arena, uint8_t, dag->nodes.count);
}

wf_status wf_plan_dag(wf_schedule *schedule)
{
    const wf_dag *dag = schedule->dag;
    wf_planner p = {.schedule = schedule,
                    .dag = dag,
                    .request = schedule->request,
                    .arena = schedule->arena,
                    .tilings.arena = schedule->arena,
                    .ix = &schedule->ix,
                    .sizes = schedule->ix.sizes};
    schedule->launches.count = schedule->aliases.count = 0;
    schedule->workspace_bytes = 0;
    wf_read_layouts(&p);

    /* A store that could overtake a read is buffered, which moves other stores. If that keeps making new
     * hazards, all are buffered, and then there can be none. */
    WF_TRY(make_plans(&p));
    for (int round = 0; wf_find_hazards(&p); round++) {
        if (round == 3)
            return wf_fail(WF_ERR_COMPILE,
                           "a bug in wavefuse left a store ahead of a read; make the stores outputs");
        for (uint32_t i = 0; round == 2 && i < dag->buffers.count; i++)
            p.layouts[i].buffered = dag->buffers.at[i].is_stored;
        WF_TRY(make_plans(&p));
    }
    wf_find_safe_aliases(&p);
    wf_place_temporaries(&p);
    wf_list_launches(&p);
    WF_TRY(wf_sizes_status(p.sizes));
    return wf_verify_schedule(schedule);
}
