/* launches.c: the launches that each stage takes, and which of them can share a kernel. */
#include "plan/planner.h"

#include <string.h>

static void absorb(wf_digest *digest, const void *bytes, size_t length)
{
    wf_digest pair[] = {*digest, wf_digest_of(bytes, length)};
    *digest = wf_digest_of(pair, sizeof pair);
}

wf_digest wf_plan_digest(const wf_plan *plan)
{
    int64_t facts[] = {plan->kept, plan->reduced, plan->index64, plan->partials, (intptr_t)plan->intrinsic};
    wf_digest digest = wf_digest_of(facts, sizeof facts);
    wf_geometry geometry;
    memcpy(&geometry, &plan->geometry, sizeof geometry);
    if (plan->intrinsic) {
        absorb(&digest, geometry.call.entry, strlen(geometry.call.entry));
        absorb(&digest, plan->operands, sizeof plan->operands);
        geometry.call.entry = NULL;
    }
    absorb(&digest, &geometry, sizeof geometry);
    absorb(&digest, plan->steps.at, plan->steps.count * sizeof(wf_step));
    for (uint32_t slot = 0; slot < plan->slots.count; slot++)
        absorb(&digest, &plan->slots.at[slot].kind, sizeof(wf_slot_kind));
    return digest;
}

wf_digest wf_launch_digest(const wf_planned_launch *launch)
{
    wf_digest digest = {(uint64_t)launch->pass, launch->grid2d};
    for (uint32_t i = 0; i < launch->ranges.count; i++) {
        wf_digest plan = wf_plan_digest(launch->ranges.at[i].plan);
        absorb(&digest, &plan, sizeof plan);
    }
    return digest;
}

static void add_range(wf_planner *p, wf_planned_launch *launch, const wf_plan *plan, bool alike)
{
    int splits = launch->pass < plan->passes || wf_has_storing_pass(plan) ? plan->geometry.splits : 1;
    wf_size groups = wf_size_mul(p->sizes, wf_groups_in_pass(plan, launch->pass), splits);
    *WF_PUSH(p->arena, launch->ranges) = (wf_grid_range){plan, splits, groups, alike};
    launch->groups = wf_size_add(p->sizes, launch->groups, groups);
    launch->grid2d |= plan->geometry.grid2d || (plan->index64 && WF_SIZE_IS_DYNAMIC(groups));
}

/* Plans with equal code lie next to each other in the grid. */
static wf_planned_launch launch_of(wf_planner *p, const wf_stage *stage, const wf_digest *digests, int pass)
{
    wf_planned_launch launch = {.pass = pass, .backwards = pass % 2};
    bool *listed = WF_NEW(p->arena, bool, stage->plans.count);
    for (uint32_t i = 0; i < stage->plans.count; i++) {
        if (listed[i] || pass >= wf_launch_count(stage->plans.at[i]))
            continue;
        for (uint32_t j = i; j < stage->plans.count; j++)
            if (wf_digest_equal(digests[i], digests[j])) {
                add_range(p, &launch, stage->plans.at[j], j > i);
                listed[j] = true;
            }
    }
    if (!WF_SIZE_IS_DYNAMIC(launch.groups))
        launch.grid2d = launch.groups >= INT32_MAX / stage->plans.at[0]->geometry.block;
    else /* each may fit a grid, and yet not all together */
        launch.grid2d |= launch.ranges.count > 1;
    return launch;
}

void wf_list_launches(wf_planner *p)
{
    wf_schedule *s = p->schedule;
    for (uint32_t i = 0; i < s->stages.count; i++) {
        const wf_stage *stage = &s->stages.at[i];
        wf_digest *digests = WF_NEW(p->arena, wf_digest, stage->plans.count);
        int passes = 1;
        for (uint32_t j = 0; j < stage->plans.count; j++) {
            digests[j] = wf_plan_digest(stage->plans.at[j]);
            passes = (int)wf_max(passes, wf_launch_count(stage->plans.at[j]));
        }
        for (int pass = 0; pass < passes; pass++)
            *WF_PUSH(p->arena, s->launches) = launch_of(p, stage, digests, pass);
    }
}
