/* ordered.c: how scans, sorts and thresholds fuse. A scan or a sort is a step along the row of a plan with
 * reductions. Where only the start of its rows is used, as by top-k, the work on that start can join too: the
 * threads that hold those places do it. A threshold has a plan to itself. */
#include "plan/planner.h"

wf_reason wf_why_not_order(wf_planner *p, const wf_plan *plan, const wf_primitive *prim)
{
    if (prim->node.op == WF_OP_THRESHOLD || plan->form == WF_THRESHOLD_PLAN)
        return WF_REASON_THRESHOLD;
    bool joins = plan == prim->fused.after && plan->inner == 1 &&
                 (plan->form == WF_REDUCTION_PLAN || plan->form == WF_ORDERED_PLAN) &&
                 plan->reduced == wf_reduced_length(p, &prim->node) &&
                 prim->elements == wf_size_mul(p->sizes, plan->kept, plan->reduced);
    for (uint32_t i = 0; i < plan->steps.count; i++)
        joins &= plan->steps.at[i].kind != WF_STEP_COLUMN_SUM;
    return joins ? WF_REASON_NONE : WF_REASON_OTHER_AXIS;
}

bool wf_runs_over_start(wf_planner *p, const wf_plan *plan, const wf_primitive *prim)
{
    const wf_node *node = &prim->node;
    if (plan->used == plan->period || plan != prim->fused.after || node->rank == 0)
        return false;
    if (wf_reduces(node->op))
        return wf_dtypes[node->dtype].kind == WF_KIND_FLOAT && node->axis == node->rank - 1 &&
               plan->period == plan->reduced && wf_reduced_length(p, node) == plan->used &&
               prim->elements == plan->kept;
    wf_size periods = wf_size_product(p->sizes, node->shape, node->rank - 1);
    return node->op == WF_OP_STORE && node->arity == 1 && node->shape[node->rank - 1] == plan->used &&
           wf_size_mul(p->sizes, periods, plan->period) == wf_size_mul(p->sizes, plan->kept, plan->reduced);
}
