/* facts.c: what can be read off a plan's steps. */
#include "plan/planner.h"

#include <math.h>

bool wf_is_access(const wf_step *step) { return step->kind == WF_STEP_LOAD || step->kind == WF_STEP_STORE; }

bool wf_writes(const wf_step *step)
{
    return step->kind == WF_STEP_STORE || step->kind == WF_STEP_COLUMN_SUM;
}

bool wf_writes_slot(const wf_plan *plan, uint32_t slot)
{
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (wf_writes(&plan->steps.at[i]) && plan->steps.at[i].slot == slot)
            return true;
    return false;
}

bool wf_stores_along_row(const wf_plan *plan)
{
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->steps.at[i].kind == WF_STEP_STORE && !plan->steps.at[i].per_row)
            return true;
    return false;
}

bool wf_has_storing_pass(const wf_plan *plan)
{
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->steps.at[i].kind == WF_STEP_STORE && !plan->steps.at[i].per_row &&
            (plan->facts[i].level == plan->passes || plan->form != WF_REDUCTION_PLAN))
            return true;
    return false;
}

void wf_need(const wf_plan *plan, bool *needed, uint32_t number)
{
    if (number == WF_NONE || needed[number])
        return;
    const wf_step *step = &plan->steps.at[number];
    needed[number] = true;
    wf_need(plan, needed, step->guard);
    for (uint32_t i = 0; i < step->arity && !wf_skeleton_computes(step); i++)
        wf_need(plan, needed, step->args[i]);
}

static bool makes_plain_nans(const wf_step *step)
{
    if (wf_dtypes[step->type].kind != WF_KIND_FLOAT)
        return true;
    switch (step->kind) {
    case WF_STEP_CONSTANT: return !isnan(step->number.f);
    case WF_STEP_LOAD: return step->dtype == WF_BF16;
    case WF_STEP_OP:
        if (step->op == WF_OP_FROM_BITS)
            return step->dtype == WF_BF16;
        return !step->intrinsic && step->type == WF_F32 && wf_dtypes[step->dtype].bytes != 1;
    case WF_STEP_REDUCE: return step->type == WF_F32;
    default: return false;
    }
}

static void derive_step(wf_plan *plan, uint32_t number)
{
    const wf_step *step = &plan->steps.at[number];
    wf_step_facts *facts = &plan->facts[number];
    facts->uses = step->index ? step->index->uses & ~(uint32_t)WF_GATHERED : 0;
    facts->level = facts->depth = 0;
    facts->plain_nans = makes_plain_nans(step);
    for (uint32_t i = 0; i <= step->arity; i++) {
        uint32_t needed = i < step->arity ? step->args[i] : step->guard;
        if (needed == WF_NONE)
            continue;
        const wf_step_facts *from = &plan->facts[needed];
        facts->uses |= from->uses;
        facts->level = (int)wf_max(facts->level, from->level);
        facts->depth = (int)wf_max(facts->depth, from->depth);
        facts->plain_nans &= from->plain_nans || wf_dtypes[step->type].kind != WF_KIND_FLOAT;
    }
    if (step->kind == WF_STEP_LOAD)
        facts->depth++;
    if (step->kind == WF_STEP_RESULT || step->kind == WF_STEP_REDUCE || step->kind == WF_STEP_PRODUCT)
        facts->uses = WF_KEPT;
    if (step->kind == WF_STEP_ORDERED)
        facts->uses = WF_KEPT | WF_REDUCED;
    if (step->kind == WF_STEP_SCORES)
        facts->uses = WF_BATCH | WF_ROW | WF_COLUMN;
    if (step->kind == WF_STEP_ATTEND || step->kind == WF_STEP_LSE)
        facts->uses = step->kind == WF_STEP_LSE ? WF_KEPT : WF_KEPT | WF_REDUCED;
    if (step->kind == WF_STEP_REDUCE) {
        facts->level =
            facts->softmax_max == WF_NONE ? facts->level + 1 : plan->facts[facts->softmax_max].level;
        plan->passes = (int)wf_max(plan->passes, facts->level);
    }
}

static void derive_steps(wf_plan *plan)
{
    plan->passes = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        derive_step(plan, i);
}

void wf_derive_facts(wf_planner *p, wf_plan *plan)
{
    plan->facts = WF_NEW(p->arena, wf_step_facts, plan->steps.count);
    for (uint32_t i = 0; i < plan->steps.count; i++)
        plan->facts[i].softmax_max = WF_NONE;
    derive_steps(plan);
}

/* The maximum m of x if the step is sum(exp(x - m)), or WF_NONE. */
static uint32_t softmax_max_of(const wf_plan *plan, const wf_step *sum)
{
    const wf_step *steps = plan->steps.at, *exp = &steps[sum->args[0]];
    if (sum->kind != WF_STEP_REDUCE || sum->op != WF_OP_SUM || exp->kind != WF_STEP_OP ||
        (exp->op != WF_OP_EXP && exp->op != WF_OP_EXP_OF_NEGATIVE))
        return WF_NONE;
    const wf_step *sub = &steps[exp->args[0]], *maximum = &steps[sub->args[1]];
    bool matches = sub->kind == WF_STEP_OP && sub->op == WF_OP_SUB && maximum->kind == WF_STEP_REDUCE &&
                   (maximum->op == WF_OP_SOFTMAX_MAX || maximum->op == WF_OP_MAX) &&
                   maximum->args[0] == sub->args[0];
    return matches ? sub->args[1] : WF_NONE;
}

void wf_merge_softmax_passes(wf_plan *plan)
{
    for (uint32_t i = 0; i < plan->steps.count; i++)
        plan->facts[i].softmax_max = softmax_max_of(plan, &plan->steps.at[i]);
    derive_steps(plan);
}

bool wf_axis_of(const wf_atom *atom, int variable, wf_axis *axis)
{
    *axis = (wf_axis){1, 0};
    if (!atom->of)
        return atom->variable == variable;
    *axis = (wf_axis){atom->divisor, atom->modulus};
    wf_index of = atom->of;
    return of->count == 1 && !of->offset && !of->shift && of->terms[0].scale == 1 &&
           of->terms[0].atom->variable == variable;
}

static wf_index at_row_start(void *user, const wf_atom *variable)
{
    return variable->variable == WF_VAR_REDUCED
               ? wf_index_constant(user, 0)
               : wf_index_variable(user, variable->variable, variable->extent);
}

wf_index wf_row_start(wf_indices *ix, wf_index x) { return wf_index_substitute(ix, x, at_row_start, ix); }

wf_size wf_innermost_scale(wf_index x, int variable)
{
    wf_axis axis;
    for (int i = 0; i < x->count; i++)
        if (wf_axis_of(x->terms[i].atom, variable, &axis) && axis.stride == 1)
            return x->terms[i].scale;
    return 0;
}

int wf_runs_across(const wf_step *step)
{
    if (!wf_is_access(step) || !(step->index->uses & WF_REDUCED) ||
        !(step->index->uses & (WF_KEPT | WF_GATHERED)))
        return 0;
    return (wf_innermost_scale(step->index, WF_VAR_KEPT) == 1) -
           (wf_innermost_scale(step->index, WF_VAR_REDUCED) == 1);
}
