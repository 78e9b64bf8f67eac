/* explain.c: a launch, in words. Dynamic sizes are shown at the dims that the geometry was chosen for. */
#include "plan/geometry/kinds.h"

#include <stdlib.h>

enum { MAX_LISTED = 24, MAX_DETAILED = 1000 };

#define WF_REASON_TEXT(id, text) text,
static const char *const reasons[] = {WF_REASONS(WF_REASON_TEXT)};

static int by_number(const void *a, const void *b)
{
    return (*(const wf_ref *)a > *(const wf_ref *)b) - (*(const wf_ref *)a < *(const wf_ref *)b);
}

static void explain_members(const wf_schedule *s, const wf_plan *plan, wf_text *text)
{
    if (plan->members.count)
        qsort(plan->members.at, plan->members.count, sizeof(wf_ref), by_number);
    int listed = 0;
    wf_text_printf(text, "  fuses     ");
    for (uint32_t i = 0; i < plan->members.count; i++) {
        wf_ref ref = plan->members.at[i];
        const wf_node *node = &s->dag->nodes.at[ref];
        if (node->arity && (i == 0 || ref != plan->members.at[i - 1]) && listed++ < MAX_LISTED)
            wf_text_printf(text, "%s%s = %s", listed > 1 ? ", " : "", s->dag->names[ref],
                           node->op == WF_OP_CALL ? node->intrinsic->name : wf_ops[node->op].name);
    }
    if (listed > MAX_LISTED)
        wf_text_printf(text, " and %d more", listed - MAX_LISTED);
    wf_text_printf(text, "%s\n", listed ? "" : "nothing: it is a copy");
}

static void explain_temporary(const wf_schedule *s, const wf_temporary *temporary, wf_text *text)
{
    const char *part = NULL;
    switch (temporary->op) {
    case WF_OP_COLUMN_SUM: part = "partial sums"; break;
    case WF_OP_SUM_OF_SQUARES: part = "sum of squares"; break;
    case WF_OP_SOFTMAX_MAX: part = "max"; break;
    case WF_OP_RSQRT:
    case WF_OP_RECIP: part = "scale"; break;
    case WF_OP_SUM: part = "sum"; break;
    default: break;
    }
    if (temporary->op == s->dag->nodes.at[temporary->origin].op)
        part = NULL;
    wf_text_printf(text, "%s%s%s (workspace)", s->dag->names[temporary->origin], part ? "'s " : "",
                   part ? part : "");
}

static void explain_memory(const wf_schedule *s, const wf_plan *plan, bool written, wf_text *text)
{
    int listed = 0;
    for (uint32_t slot = 0; slot < plan->slots.count; slot++) {
        bool used = false;
        for (uint32_t i = 0; i < plan->steps.count; i++) {
            const wf_step *step = &plan->steps.at[i];
            used |= step->slot == slot && (written ? wf_writes(step) : step->kind == WF_STEP_LOAD);
        }
        if (!used)
            continue;
        uint32_t number = plan->slots.at[slot].number;
        wf_text_printf(text, "%s", listed++ ? ", " : written ? "  writes    " : "  reads     ");
        if (plan->slots.at[slot].kind == WF_SLOT_TEMPORARY)
            explain_temporary(s, &s->temporaries.at[number], text);
        else
            wf_text_printf(text, "%s%s", s->dag->buffers.at[number].name,
                           written && s->dag->buffers.at[number].is_stored ? " (in place)" : "");
    }
    if (listed)
        wf_text_printf(text, "\n");
}

static void explain_plan(const wf_schedule *s, const wf_plan *plan, wf_text *text)
{
    explain_members(s, plan, text);
    explain_memory(s, plan, false, text);
    explain_memory(s, plan, true, text);
    wf_text_printf(text, "  work      ");
    wf_geometries[plan->geometry.kind].explain(s, plan, text);
    wf_text_printf(text, "; %d-bit indices\n", plan->index64 ? 64 : 32);
}

void wf_explain_launch(const wf_schedule *schedule, uint32_t number, const char *kernel, wf_text *text)
{
    const wf_planned_launch *launch = &schedule->launches.at[number];
    const wf_plan *first = launch->ranges.at[0].plan;
    int64_t groups = wf_typical(schedule, launch->groups);
    wf_text_printf(text, "launch %u: %s, kernel %s\n", number + 1, wf_plan_name(first), kernel);
    if (launch->pass)
        wf_text_printf(text, "  boundary  a new launch, because it combines the partial results of all the "
                             "workgroups before it\n");
    else if (number)
        wf_text_printf(text, "  boundary  a new launch for %s, because %s\n",
                       schedule->dag->names[first->first_node], reasons[first->reason]);
    for (uint32_t i = 0; i < launch->ranges.count && !launch->pass && number < MAX_DETAILED; i++) {
        if (i)
            wf_text_printf(text, "  and beside it in the grid, an independent %s:\n",
                           wf_plan_name(launch->ranges.at[i].plan));
        explain_plan(schedule, launch->ranges.at[i].plan, text);
    }
    wf_text_printf(text, "  geometry  %" PRId64 " workgroup%s of %d threads\n", groups, wf_plural(groups),
                   first->geometry.block);
}
