/* products.c: how matrix products fuse. A product's plan runs over its result, as a map does, so pointwise
 * work on the result joins it in the usual way. Its operands are steps over variables of their own. */
#include "plan/planner.h"

#include <string.h>

/* How far after two products their results may meet. */
enum { MEETING_DISTANCE = 256 };

int wf_batch_axes(const wf_planner *p, const wf_node *node)
{
    const wf_node *b = &wf_prim(p, node->args[1])->node;
    while (b->op == WF_OP_EXPAND || b->op == WF_OP_CAST)
        b = &wf_prim(p, b->args[0])->node;
    int axes = node->rank - 2, missing = node->rank - b->rank;
    while (axes > 0 && (axes <= missing || b->shape[axes - 1 - missing] == 1))
        axes--;
    return axes;
}

wf_product_shape wf_shape_of_product(wf_planner *p, const wf_node *node)
{
    int axes = wf_batch_axes(p, node);
    return (wf_product_shape){
        wf_size_product(p->sizes, node->shape, axes),
        {wf_size_product(p->sizes, node->shape + axes, node->rank - 1 - axes), node->shape[node->rank - 1]},
        wf_reduced_length(p, node)};
}

int wf_product_steps(const wf_plan *plan, uint32_t steps[WF_PLAN_PRODUCTS])
{
    int count = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->steps.at[i].kind == WF_STEP_PRODUCT)
            steps[count++] = i;
    return count;
}

const wf_step *wf_first_product(const wf_plan *plan)
{
    const wf_step *step = plan->steps.at;
    while (step->kind != WF_STEP_PRODUCT)
        step++;
    return step;
}

int wf_zero_of(const wf_plan *plan, const wf_step *product)
{
    const wf_step *last = &plan->steps.at[product->args[product->arity - 1]];
    return product->arity > WF_OFFSET_ARG && last->type == WF_I32 ? (int)last->number.i : 0;
}

bool wf_has_factor(const wf_plan *plan, int operand, wf_factor which, bool direct)
{
    uint32_t steps[WF_PLAN_PRODUCTS];
    bool has = which == WF_SCALE;
    for (int i = 0, count = wf_product_steps(plan, steps); i < count; i++) {
        const wf_step *step = &plan->steps.at[steps[i]];
        if (step->arity <= WF_OFFSET_ARG || (operand && operand != i + 1))
            continue;
        bool is_own = step->number.i == (operand ? WF_COLUMNS : WF_ROWS), is_zero = wf_zero_of(plan, step);
        has |= which == WF_OFFSET ? is_own && !is_zero : !is_own && (direct || !is_zero);
    }
    return has;
}

/* Whether pointwise work takes both results, as SwiGLU takes those of gate and up. */
static bool results_meet(const wf_planner *p, wf_ref first, wf_ref second)
{
    enum { FIRST = 1, SECOND = 2 };
    wf_ref end = (wf_ref)wf_min(p->graph.count, (int64_t)first + MEETING_DISTANCE);
    uint8_t from[MEETING_DISTANCE] = {FIRST};
    for (wf_ref ref = first + 1; ref < end; ref++) {
        const wf_primitive *prim = wf_prim(p, ref);
        bool in_place =
            wf_op_row(prim->node.op)->kind == WF_CLASS_POINTWISE || prim->node.op == WF_OP_RESHAPE;
        from[ref - first] = ref == second ? SECOND : 0;
        for (int i = 0; i < prim->node.arity && in_place && prim->users; i++)
            if (prim->node.args[i] >= first && prim->node.args[i] < ref) /* a rewrite may add later ones */
                from[ref - first] |= from[prim->node.args[i] - first];
        if (from[ref - first] == (FIRST | SECOND))
            return true;
    }
    return false;
}

/* Products that differ in no more than their columns can use one tiling. */
static bool tile_alike(wf_planner *p, const wf_plan *plan, const wf_node *node)
{
    if (plan->form != WF_PRODUCT_PLAN)
        return false;
    wf_product_shape shape = wf_shape_of_product(p, node);
    shape.lines[WF_COLUMNS] = plan->product.lines[WF_COLUMNS];
    return memcmp(&shape, &plan->product, sizeof shape) == 0 &&
           wf_prim(p, plan->first_anchor)->node.operand_dtype == node->operand_dtype;
}

bool wf_products_may_share_stage(wf_planner *p, const wf_plan *first, const wf_plan *plan)
{
    return tile_alike(p, first, &wf_prim(p, plan->first_anchor)->node) &&
           wf_first_product(first)->dtype == wf_first_product(plan)->dtype;
}

wf_reason wf_why_not_join_product(wf_planner *p, const wf_plan *plan, const wf_primitive *prim)
{
    const wf_node *node = &prim->node, *first = &wf_prim(p, plan->first_anchor)->node;
    uint32_t steps[WF_PLAN_PRODUCTS];
    bool joins = plan != prim->fused.after && tile_alike(p, plan, node) && node->args[0] == first->args[0] &&
                 node->rank == first->rank &&
                 memcmp(node->shape, first->shape, node->rank * sizeof(wf_size)) == 0 &&
                 wf_product_steps(plan, steps) < WF_PLAN_PRODUCTS &&
                 results_meet(p, plan->first_anchor, (wf_ref)(prim - p->graph.at));
    return joins ? WF_REASON_NONE : WF_REASON_PRODUCT;
}

wf_ref wf_operand_to_keep(const wf_planner *p, wf_ref ref)
{
    const wf_primitive *prim = wf_prim(p, ref);
    while (!prim->anchor && wf_op_row(prim->node.op)->kind == WF_CLASS_VIEW && prim->node.arity == 1)
        prim = wf_prim(p, ref = prim->node.args[0]);
    return prim->fused.after && !prim->fused.home && !wf_is_dequantized(p, ref) ? ref : WF_NO_REF;
}
