/* column_sums.c: a sum down the columns of a plan's rows, as in a norm's weight gradient, need not read them
 * all again. Each team of that plan adds up the rows that it visits, and only their sums are left to add. */
#include "plan/planner.h"

#include <string.h>

bool wf_start_column_sums(wf_planner *p, wf_ref ref)
{
    wf_primitive sum = *wf_prim(p, ref);
    wf_plan *plan = sum.fused.after;
    if (sum.node.op != WF_OP_SUM || !plan || plan->form != WF_REDUCTION_PLAN || plan->inner != 1 ||
        p->request->flags & WF_UNFUSED || wf_reduced_length(p, &sum.node) != plan->kept ||
        sum.elements != plan->reduced || wf_inner_length(p, &sum.node) != plan->reduced)
        return false;
    wf_size teams = wf_summing_teams(p, plan);
    if (!teams)
        return false;
    wf_size *shapes =
        wf_arena_copy(p->arena, (wf_size[]){teams, plan->reduced, 1, plan->reduced}, 4, sizeof teams);
    wf_node node = {.op = WF_OP_COLUMN_SUM,
                    .arity = 1,
                    .args = {sum.node.args[0]},
                    .dtype = sum.node.dtype,
                    .rank = 2,
                    .shape = shapes};
    wf_ref partial_sums = wf_add_primitive(p, node, node.dtype, sum.origin);
    if (wf_lower_anchor(p, plan, partial_sums, wf_row_major))
        return false;

    /* The sum keeps its own shape for its users, so it reads those of the teams through a reshape. */
    wf_size *shape = wf_arena_copy(p->arena, sum.node.shape, sum.node.rank, sizeof teams);
    shape[sum.node.axis] = teams;
    node = (wf_node){.op = WF_OP_RESHAPE,
                     .arity = 1,
                     .args = {partial_sums},
                     .dtype = node.dtype,
                     .rank = sum.node.rank,
                     .shape = shape};
    wf_ref reshaped = wf_add_primitive(p, node, node.dtype, sum.origin);
    wf_prim(p, ref)->node.args[0] = reshaped;
    *WF_PUSH(p->arena, p->column_sums) = (wf_column_sum){ref, sum.node.args[0]};
    return true;
}

void wf_undo_column_sums(wf_planner *p)
{
    for (uint32_t i = 0; i < p->column_sums.count; i++)
        wf_prim(p, p->column_sums.at[i].sum)->node.args[0] = p->column_sums.at[i].operand;
    memset(&p->column_sums, 0, sizeof p->column_sums);
}
