/* launches.c: which plans share a stage, and the launches that each stage takes. */
#include "plan/planner.h"

#include <string.h>

/* The first stage at which all that the plan reads has been written, and all that it writes has been read. */
static uint32_t earliest_stage(const wf_planner *p, const wf_plan *plan)
{
    int64_t stage = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        wf_slot slot = wf_is_access(step) ? plan->slots.at[step->slot] : (wf_slot){WF_SLOT_SCALAR, 0};
        if (slot.kind == WF_SLOT_TEMPORARY)
            stage = wf_max(stage, wf_prim(p, slot.number)->home->stage + 1);
        if (step->kind == WF_STEP_STORE)
            stage = wf_max(stage,
                           wf_max(p->layouts[slot.number].read_until, p->layouts[slot.number].written_until));
    }
    return (uint32_t)stage;
}

static bool may_follow(wf_planner *p, const wf_plan *first, const wf_plan *plan)
{
    if (plan->form == WF_PRODUCT_PLAN)
        return wf_products_may_share_stage(p, first, plan);
    if (plan->form == WF_CALL_PLAN)
        return first->intrinsic == plan->intrinsic && first->geometry.block == plan->geometry.block;
    return plan->form == WF_POINTWISE_PLAN && wf_typical(p->schedule, plan->kept) <= WF_SMALL_MAP &&
           (first->form == WF_POINTWISE_PLAN || (first->intrinsic && first->geometry.block % 64 == 0));
}

/* Moves the newest plan into an earlier stage, side by side with its plans in the grid: calls of one
 * intrinsic, as for gate and up, and maps so small that a launch would cost more than their work. */
void wf_share_stage(wf_planner *p, wf_plan *plan)
{
    if (p->request->flags & WF_UNFUSED || wf_too_large_to_share(plan))
        return;
    uint32_t earliest = earliest_stage(p, plan);
    for (uint32_t i = wf_first_candidate(p); i < plan->number; i++) {
        const wf_plan *first = p->schedule->plans.at[i];
        wf_stage *stage = wf_stage_of(p, first);
        if (first->stage < earliest || stage->plans[0] != first || !may_follow(p, first, plan) ||
            wf_too_large_to_share(first) || stage->plan_count == WF_STAGE_PLANS)
            continue;
        plan->stage = first->stage;
        stage->plans[stage->plan_count++] = plan;
        p->schedule->stages.count--;
        return;
    }
}

static void absorb(wf_digest *digest, const void *bytes, size_t length)
{
    wf_digest pair[] = {*digest, wf_digest_of(bytes, length)};
    *digest = wf_digest_of(pair, sizeof pair);
}

static wf_digest plan_digest(const wf_plan *plan)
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
    for (int i = 0; i < launch->stage->plan_count; i++) {
        wf_digest plan = plan_digest(launch->stage->plans[i]);
        absorb(&digest, &plan, sizeof plan);
    }
    return digest;
}

static wf_planned_launch launch_of(wf_planner *p, const wf_stage *stage, int pass)
{
    const wf_plan *first = stage->plans[0];
    wf_planned_launch launch = {.stage = stage, .pass = pass, .backwards = pass % 2, .alike = true};
    launch.splits = pass < first->passes || wf_stores_along_row(first) ? first->geometry.splits : 1;
    for (int i = 0; i < stage->plan_count; i++) {
        const wf_plan *plan = stage->plans[i];
        wf_size groups = wf_size_mul(p->sizes, wf_groups_in_pass(plan, pass), launch.splits);
        launch.groups = wf_size_add(p->sizes, launch.groups, groups);
        launch.grid2d |= plan->geometry.grid2d || (plan->index64 && WF_SIZE_IS_DYNAMIC(groups));
        launch.alike &= !i || wf_digest_equal(plan_digest(first), plan_digest(plan));
    }
    if (!WF_SIZE_IS_DYNAMIC(launch.groups))
        launch.grid2d = launch.groups >= INT32_MAX / first->geometry.block;
    return launch;
}

void wf_list_launches(wf_planner *p)
{
    wf_schedule *s = p->schedule;
    for (const wf_stage *stage = s->stages.at; stage < s->stages.at + s->stages.count; stage++) {
        const wf_plan *first = stage->plans[0];
        int last = first->geometry.splits > 1 ? first->passes : first->geometry.scratch_bytes != 0;
        for (int pass = 0; pass <= last; pass++)
            *WF_PUSH(p->arena, s->launches) = launch_of(p, stage, pass);
    }
}
