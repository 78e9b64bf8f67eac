/* fuse.c: gives each anchor a plan. Anchors are taken in order. Each tries the last plan that it depends on,
 * then a few later ones, and otherwise starts a plan at the end, so the order of plans is always valid. */
#include "jit/intrinsic.h"
#include "plan/planner.h"

#include <string.h>

enum { LOOK_BACK = 8 };

static const uint8_t row_major[WF_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};

static bool unfused(const wf_planner *p) { return p->request->flags & WF_UNFUSED; }

static wf_size reduced_length(const wf_planner *p, const wf_node *node)
{
    return wf_prim(p, node->args[0])->node.shape[node->axis];
}

static wf_size inner_length(wf_planner *p, const wf_node *node)
{
    return wf_size_product(p->sizes, node->shape + node->axis + 1, node->rank - node->axis - 1);
}

/* Finds the last plan behind a node, and follows that plan's order of axes through permutes. */
static void inherit(wf_planner *p, wf_primitive *prim)
{
    const wf_node *node = &prim->node;
    memcpy(prim->order, row_major, sizeof row_major);
    for (int i = 0; i < node->arity; i++) {
        const wf_primitive *operand = wf_prim(p, node->args[i]);
        wf_plan *behind = operand->anchor ? operand->home : operand->after;
        if (!behind || (prim->after && prim->after->stage >= behind->stage))
            continue;
        prim->after = behind;
        bool same_axes = operand->node.rank == node->rank && node->op != WF_OP_RESHAPE && !operand->anchor;
        memcpy(prim->order, same_axes ? operand->order : row_major, sizeof row_major);
    }
    if (node->op == WF_OP_PERMUTE) {
        uint8_t moved_to[WF_MAX_RANK];
        for (int i = 0; i < node->rank; i++)
            moved_to[node->axes[i]] = (uint8_t)i;
        for (int i = 0; i < node->rank; i++)
            prim->order[i] = moved_to[prim->order[i]];
    }
}

/* The order in which a store walks its buffer's memory from start to end. */
static void memory_order(const wf_planner *p, const wf_node *node, uint8_t *order)
{
    memcpy(order, row_major, sizeof row_major);
    if (node->op != WF_OP_STORE || node->arity == 2)
        return;
    const wf_layout *layout = &p->layouts[node->decl];
    if (layout->type.rank != node->rank ||
        (node->rank && memcmp(layout->type.shape, node->shape, node->rank * sizeof(wf_size)) != 0))
        return;
    for (int i = 1; i < node->rank; i++) {
        int64_t stride = wf_typical(p->schedule, layout->strides[i]);
        int at = i;
        for (; at > 0 && wf_typical(p->schedule, layout->strides[order[at - 1]]) < stride; at--)
            order[at] = order[at - 1];
        order[at] = (uint8_t)i;
    }
}

static wf_reason why_not_store(const wf_planner *p, const wf_plan *plan, const wf_primitive *prim)
{
    const wf_layout *layout = &p->layouts[prim->node.decl];
    /* A plain store may share a plan with reads of the same elements; hazard.c has the last word. */
    bool may_share = !prim->staged && prim->node.arity == 1;
    if (plan->stage + may_share < layout->read_until || plan->stage < layout->written_until)
        return WF_REASON_STILL_READ;
    return WF_REASON_NONE;
}

static wf_reason why_not_join(wf_planner *p, const wf_plan *plan, const wf_primitive *prim)
{
    const wf_node *node = &prim->node;
    bool depends = plan == prim->after;
    if (unfused(p) && (plan->founder != prim->origin || plan->founder == WF_NO_REF))
        return WF_REASON_UNFUSED;
    if (wf_reduces(node->op)) {
        if (plan->kind == WF_INTRINSIC_PLAN)
            return WF_REASON_AFTER_INTRINSIC;
        bool same = prim->elements == plan->kept && reduced_length(p, node) == plan->reduced &&
                    inner_length(p, node) == plan->inner;
        if (p->request->flags & WF_BATCH_INVARIANT)
            same &= plan->last_axis == (node->axis == node->rank - 1);
        return same ? WF_REASON_NONE : WF_REASON_OTHER_AXIS;
    }
    if (plan->kind == WF_INTRINSIC_PLAN && !depends)
        return WF_REASON_INTRINSIC;
    if (prim->elements != wf_size_mul(p->sizes, plan->kept, plan->reduced) &&
        !(depends && prim->elements == plan->kept) && !wf_rides_along(p, plan, prim))
        return WF_REASON_OTHER_SPACE;
    return node->op == WF_OP_STORE ? why_not_store(p, plan, prim) : WF_REASON_NONE;
}

static wf_reason join(wf_planner *p, wf_plan *plan, wf_ref ref)
{
    const wf_primitive *prim = wf_prim(p, ref);
    wf_reason reason = why_not_join(p, plan, prim);
    if (reason)
        return reason;
    if (wf_reduces(prim->node.op))
        return wf_lower_anchor(p, plan, ref, row_major);
    uint8_t order[WF_MAX_RANK];
    memory_order(p, &prim->node, order);
    if (plan->kind == WF_ELEMENTWISE_PLAN && plan != prim->after)
        return wf_lower_anchor(p, plan, ref, order);
    return wf_lower_anchor(p, plan, ref, plan == prim->after ? prim->order : row_major);
}

static wf_plan *new_plan(wf_planner *p, const wf_primitive *founder, wf_plan_kind kind, wf_reason reason)
{
    wf_plan *plan = WF_NEW(p->arena, wf_plan, 1);
    *plan = (wf_plan){.kind = kind,
                      .kept = founder->elements,
                      .reduced = 1,
                      .inner = 1,
                      .partials = WF_NONE,
                      .number = p->schedule->plans.count,
                      .stage = p->stages++,
                      .founder = founder->origin,
                      .reason = reason};

    *WF_PUSH(p->arena, p->schedule->plans) = plan;
    return plan;
}

static void found(wf_planner *p, wf_plan *plan, wf_ref ref, const uint8_t *order)
{
    enum { ROOM_FOR_STORES = 4 };
    plan->steps = p->draft;
    wf_lower_anchor(p, plan, ref, order);
    p->draft = plan->steps;
    plan->steps.capacity = plan->steps.count + ROOM_FOR_STORES;
    plan->steps.at = WF_NEW(p->arena, wf_step, plan->steps.capacity);
    memcpy(plan->steps.at, p->draft.at, p->draft.count * sizeof(wf_step));
    p->draft.count = 0;
}

static uint32_t first_candidate(const wf_planner *p)
{
    return p->schedule->plans.count > LOOK_BACK ? p->schedule->plans.count - LOOK_BACK : 0;
}

/* A sum down the columns of a row plan's space, as in a norm's weight gradient, need not read it all again:
 * each team of that plan adds up the rows that it visits, and only those tallies are left to add. */
static bool tally(wf_planner *p, wf_ref ref)
{
    wf_primitive sum = *wf_prim(p, ref);
    wf_plan *plan = sum.after;
    if (sum.node.op != WF_OP_SUM || !plan || plan->kind != WF_ROW_NORM_PLAN || plan->inner != 1 ||
        unfused(p) || reduced_length(p, &sum.node) != plan->kept || sum.elements != plan->reduced ||
        inner_length(p, &sum.node) != plan->reduced)
        return false;
    wf_size teams = wf_tally_count(p, plan);
    if (!teams)
        return false;
    wf_size *shapes =
        wf_arena_copy(p->arena, (wf_size[]){teams, plan->reduced, 1, plan->reduced}, 4, sizeof teams);
    wf_node node = {.op = WF_OP_TALLY,
                    .arity = 1,
                    .args = {sum.node.args[0]},
                    .dtype = sum.node.dtype,
                    .rank = 2,
                    .shape = shapes};
    wf_ref tallies = wf_add_primitive(p, node, node.dtype, sum.origin);
    if (wf_lower_anchor(p, plan, tallies, row_major))
        return false;

    /* The sum keeps its own shape for its users, so it reads the tallies through a reshape. */
    wf_size *shape = wf_arena_copy(p->arena, sum.node.shape, sum.node.rank, sizeof teams);
    shape[sum.node.axis] = teams;
    node = (wf_node){.op = WF_OP_RESHAPE,
                     .arity = 1,
                     .args = {tallies},
                     .dtype = node.dtype,
                     .rank = sum.node.rank,
                     .shape = shape};
    wf_ref reshaped = wf_add_primitive(p, node, node.dtype, sum.origin);
    wf_prim(p, ref)->node.args[0] = reshaped;
    return true;
}

static wf_status ask_geometry(wf_planner *p, const wf_primitive *prim, wf_intrinsic_geometry *geometry)
{
    const wf_target *target = p->request->target;
    const wf_intrinsic *intrinsic = prim->node.intrinsic;
    wf_call_site site;
    wf_call_site_init(&site, intrinsic, prim->operand_types, prim->node.number.i, p->sizes,
                      p->request->typical_dims);
    site.call.target = target->name;
    site.call.wave_size = target->wave_size;
    site.call.compute_units = target->compute_units;
    site.call.lds_bytes = target->lds_per_group;
    site.call.flags = p->request->flags;
    intrinsic->geometry(&site.call, geometry);
    if (!geometry->entry || geometry->groups < 0 || geometry->block < 1 || geometry->block > 1024 ||
        geometry->lds_bytes < 0 || geometry->lds_bytes > target->lds_per_group)
        return wf_fail(
            WF_ERR_ARGUMENT,
            "the geometry rule of %s must give an entry, 1 to 1024 threads and at most %d bytes of LDS",
            intrinsic->name, target->lds_per_group);
    geometry->entry = wf_arena_copy(p->arena, geometry->entry, strlen(geometry->entry) + 1, 1);
    return WF_OK;
}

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

static bool may_host(const wf_planner *p, const wf_plan *host, const wf_plan *plan)
{
    if (plan->kind == WF_INTRINSIC_PLAN)
        return host->intrinsic == plan->intrinsic && host->call.block == plan->call.block;
    return plan->kind == WF_ELEMENTWISE_PLAN && wf_typical(p->schedule, plan->kept) <= WF_SMALL_MAP &&
           (host->kind == WF_ELEMENTWISE_PLAN || (host->intrinsic && host->call.block % 64 == 0));
}

/* Moves the newest plan into an earlier launch, side by side with its plans in the grid: calls of one
 * intrinsic, as for gate and up, and maps so small that a launch would cost more than their work. */
static void share_launch(wf_planner *p, wf_plan *plan)
{
    wf_plan *const *plans = p->schedule->plans.at;
    if (unfused(p) || wf_too_large_to_share(plan))
        return;
    uint32_t earliest = earliest_stage(p, plan);
    for (uint32_t i = first_candidate(p); i < plan->number; i++) {
        if (plans[i]->stage < earliest || plans[i]->host || !may_host(p, plans[i], plan) ||
            wf_too_large_to_share(plans[i]) || plans[i]->guests == WF_MAX_SIBLINGS - 1)
            continue;
        plan->host = plans[i];
        plan->stage = plans[i]->stage;
        plans[i]->guests++;
        p->stages--;
        return;
    }
}

static wf_status place_call(wf_planner *p, wf_ref ref)
{
    const wf_primitive *prim = wf_prim(p, ref);
    wf_plan *plan = new_plan(p, prim, WF_INTRINSIC_PLAN, WF_REASON_INTRINSIC);
    plan->intrinsic = prim->node.intrinsic;
    WF_TRY(ask_geometry(p, prim, &plan->call));
    found(p, plan, ref, row_major);
    share_launch(p, plan);
    return WF_OK;
}

static void place(wf_planner *p, wf_ref ref)
{
    wf_plan *after = wf_prim(p, ref)->after;
    wf_reason reason = after ? join(p, after, ref) : WF_REASON_NONE;
    if (after && !reason)
        return;
    if (reason == WF_REASON_OTHER_AXIS && tally(p, ref))
        reason = WF_REASON_TALLIED;
    for (uint32_t i = p->schedule->plans.count; i-- > first_candidate(p);) {
        wf_plan *plan = p->schedule->plans.at[i];
        if (after && plan->stage <= after->stage)
            continue;
        wf_reason why = join(p, plan, ref);
        if (!why)
            return;
        reason = reason ? reason : why;
    }

    const wf_primitive *prim = wf_prim(p, ref);
    const wf_node *node = &prim->node;
    wf_plan *plan = new_plan(p, prim, WF_ELEMENTWISE_PLAN, reason);
    if (wf_reduces(node->op)) {
        plan->kind = WF_ROW_NORM_PLAN; /* until the strides have been looked at */
        plan->reduced = reduced_length(p, node);
        plan->inner = inner_length(p, node);
        plan->last_axis = node->axis == node->rank - 1;
    }
    uint8_t order[WF_MAX_RANK];
    memory_order(p, node, order);
    found(p, plan, ref, order);
    share_launch(p, plan);
}

static void note_accesses(wf_planner *p, const wf_plan *plan)
{
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        if (!wf_is_access(step) || plan->slots.at[step->slot].kind != WF_SLOT_BUFFER)
            continue;
        wf_layout *layout = &p->layouts[plan->slots.at[step->slot].number];
        uint32_t *until = step->kind == WF_STEP_LOAD ? &layout->read_until : &layout->written_until;
        *until = (uint32_t)wf_max(*until, plan->stage + 1);
    }
}

wf_status wf_fuse(wf_planner *p)
{
    for (uint32_t i = 0; i < p->dag->buffers.count; i++)
        p->layouts[i].read_until = p->layouts[i].written_until = 0;
    for (wf_ref ref = 0, count = p->graph.count; ref < count; ref++) {
        wf_primitive *prim = wf_prim(p, ref);
        if (!prim->users)
            continue;
        inherit(p, prim);
        if (!prim->anchor)
            continue;
        wf_plan *after = prim->after;
        if (wf_is_kernel_call(&prim->node))
            WF_TRY(place_call(p, ref));
        else
            place(p, ref);
        note_accesses(p, wf_prim(p, ref)->home);
        if (after && after->kind == WF_ROW_NORM_PLAN) /* it may have taken a tally */
            note_accesses(p, after);
    }
    return WF_OK;
}
