/* explain.c: a review in words: each launch, and a summary. Dynamic sizes are shown at the schedule's dims.
 */
#include "plan/geometry/kinds.h"
#include "plan/review.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LISTED = 24, MOST_REPEATS = 4, MOST_PLANS = 16, LINES_IN_SUMMARY = 3 };

#define WF_REASON_TEXT(id, text) text,
static const char *const reasons[] = {WF_REASONS(WF_REASON_TEXT)};

/* ---- Figures, which look the same in any locale ---- */

typedef struct {
    char text[32];
} figure;

static figure with_one_decimal(double value, const char *unit)
{
    figure f;
    double tenths = round(value * 10);
    (void)snprintf(f.text, sizeof f.text, "%.0f.%.0f%s", floor(tenths / 10), fmod(tenths, 10), unit);
    return f;
}

static figure time_of(double seconds) { return with_one_decimal(seconds * 1e6, " us"); }

static figure bytes_of(double bytes)
{
    static const char *const units[] = {" kB", " MB", " GB", " TB"};
    size_t unit = 0;
    for (bytes /= 1000; bytes >= 1000 && unit + 1 < WF_COUNT(units); unit++)
        bytes /= 1000;
    return with_one_decimal(bytes, units[unit]);
}

static figure percent_of(double share)
{
    figure f = {"<1%"};
    if (share <= 0 || share >= 0.01)
        (void)snprintf(f.text, sizeof f.text, "%.0f%%", 100 * share);
    return f;
}

static void explain_lines(const wf_numbers *lines, int most_runs, wf_text *text)
{
    for (uint32_t i = 0, last; i < lines->count; i = last + 1) {
        for (last = i; last + 1 < lines->count && lines->at[last + 1] == lines->at[last] + 1;)
            last++;
        if (!most_runs--) {
            wf_text_printf(text, " and %u more", lines->count - i);
            return;
        }
        wf_text_printf(text, "%s%u", i ? ", " : lines->count > 1 ? "lines " : "line ", lines->at[i]);
        if (last > i)
            wf_text_printf(text, "-%u", lines->at[last]);
    }
}

void wf_explain_dims(const wf_schedule *s, const char *before, wf_text *text)
{
    for (uint32_t i = 0; i < s->dag->dims.count; i++)
        wf_text_printf(text, "%s %s=%" PRId64, i ? "" : before, s->dag->dims.at[i].name, s->dims[i]);
}

/* ---- Names. A primitive may be only a part of the node that it comes from. ---- */

static const char *part_name(int op, int whole)
{
    switch (op) {
    case WF_OP_SUM_OF_SQUARES: return "sum of squares";
    case WF_OP_RSQRT:
    case WF_OP_RECIP: return "scale";
    case WF_OP_SUM: return whole == op ? "partial sums" : "sum";
    case WF_OP_SOFTMAX_MAX: return "max";
    default: return "intermediate values";
    }
}

static void explain_primitive(const wf_review *r, wf_ref ref, wf_text *text)
{
    const wf_primitive *prim = wf_prim(r->s->planner, ref);
    const char *name = r->s->dag->names[prim->origin];
    if (prim->node.op == WF_OP_COPY) {
        wf_text_printf(text, "a copy of ");
        explain_primitive(r, prim->node.args[0], text);
    } else if (wf_is_added_cast(r->s, prim)) {
        explain_primitive(r, prim->node.args[0], text);
        wf_text_printf(text, " as %s", wf_dtypes[prim->stored].name);
    } else if (prim->node.op == WF_OP_COLUMN_SUM) {
        wf_text_printf(text, "%s's partial sums", name);
    } else if (r->is_inner[ref]) {
        wf_text_printf(text, "%s's %s", name, part_name(prim->node.op, r->s->dag->nodes.at[prim->origin].op));
    } else {
        wf_text_printf(text, "%s", name);
    }
}

/* What comes before the name of a node whose value the plan does not reach. */
static const char *part_of_node(const wf_review *r, const wf_plan *plan, wf_ref node)
{
    bool casts = false, computes = false;
    for (uint32_t i = 0; i < plan->steps.count && r->homes[node] != plan; i++) {
        wf_ref ref = plan->primitives.at[i];
        const wf_primitive *prim = ref == WF_NO_REF ? NULL : wf_prim(r->s->planner, ref);
        if (!prim || prim->origin != node || plan->steps.at[i].kind == WF_STEP_LOAD)
            continue;
        if (!r->is_inner[ref] && prim->node.op != WF_OP_COLUMN_SUM)
            return "";
        *(wf_is_added_cast(r->s, prim) ? &casts : &computes) = true;
    }
    return computes ? "part of " : casts ? "a cast for " : "";
}

/* ---- A launch ---- */

static void explain_members(const wf_review *r, const wf_plan *plan, wf_text *text)
{
    const wf_dag *dag = r->s->dag;
    wf_numbers nodes = {0};
    for (uint32_t i = 0; i < plan->members.count; i++)
        if (dag->nodes.at[plan->members.at[i]].arity)
            *WF_PUSH(r->s->arena, nodes) = plan->members.at[i];
    wf_sort_numbers(&nodes);
    wf_text_printf(text, "  fuses     ");
    for (uint32_t i = 0; i < nodes.count && i < MOST_LISTED; i++)
        wf_text_printf(text, "%s%s%s = %s", i ? ", " : "", part_of_node(r, plan, nodes.at[i]),
                       dag->names[nodes.at[i]], wf_node_op(&dag->nodes.at[nodes.at[i]]));
    if (nodes.count > MOST_LISTED)
        wf_text_printf(text, " and %u more", nodes.count - MOST_LISTED);
    wf_text_printf(text, "%s\n", nodes.count ? "" : plan->intrinsic ? "nothing" : "nothing: it is a copy");
}

static void explain_memory(const wf_review *r, const wf_plan *plan, bool written, wf_text *text)
{
    const wf_dag *dag = r->s->dag;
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
        if (plan->slots.at[slot].kind == WF_SLOT_TEMPORARY) {
            explain_primitive(r, number, text);
            wf_text_printf(text, " (workspace)");
        } else {
            wf_text_printf(text, "%s%s", dag->buffers.at[number].name,
                           written && dag->buffers.at[number].is_stored ? " (in place)" : "");
        }
    }
    if (listed)
        wf_text_printf(text, "\n");
}

static void explain_plans(const wf_review *r, const wf_planned_launch *launch, wf_text *text)
{
    for (uint32_t i = 0; i < launch->ranges.count && i < MOST_PLANS; i++) {
        const wf_plan *plan = launch->ranges.at[i].plan;
        if (i)
            wf_text_printf(text, "  and beside it in the grid, an independent %s:\n", wf_plan_name(plan));
        explain_members(r, plan, text);
        if (launch->pass)
            continue;
        explain_memory(r, plan, false, text);
        explain_memory(r, plan, true, text);
        wf_text_printf(text, "  work      ");
        wf_geometries[plan->geometry.kind].explain(r->s, plan, text);
        wf_text_printf(text, "; %d-bit indices\n", plan->index64 ? 64 : 32);
    }
    if (launch->ranges.count > MOST_PLANS)
        wf_text_printf(text, "  and beside it in the grid, %u more\n", launch->ranges.count - MOST_PLANS);
}

static void explain_boundary(const wf_review *r, uint32_t number, wf_text *text)
{
    const wf_planned_launch *launch = &r->s->launches.at[number];
    const wf_plan *first = launch->ranges.at[0].plan;
    if (launch->pass && first->form == WF_PRODUCT_PLAN && first->geometry.product.experts) {
        wf_text_printf(text, "  boundary  a new launch, because it needs the rows sorted by their experts\n");
    } else if (launch->pass) {
        wf_text_printf(text, "  boundary  a new launch, because it combines the partial results of all the "
                             "workgroups before it\n");
    } else if (number) {
        wf_text_printf(text, "  boundary  a new launch for ");
        if (wf_is_added_cast(r->s, wf_prim(r->s->planner, first->first_anchor)))
            explain_primitive(r, first->first_anchor, text);
        else
            wf_text_printf(text, "%s", r->s->dag->names[first->first_node]);
        wf_text_printf(text, ", because %s\n", reasons[first->reason]);
    }
}

static void explain_repeats(const wf_review *r, uint32_t number, wf_text *text)
{
    const wf_launch_review *l = &r->launches[number];
    wf_text_printf(text, "  redone    %s of its vector instructions", percent_of(l->redone).text);
    for (uint32_t i = 0; i < l->repeats.count && i < MOST_REPEATS; i++) {
        const wf_repeat *repeat = &l->repeats.at[i];
        wf_text_printf(text, "%s%s%s = %s", i ? "; " : ": ", repeat->is_cast ? "a cast of " : "",
                       r->s->dag->names[repeat->node], wf_node_op(&r->s->dag->nodes.at[repeat->node]));
        if (round(repeat->times) > 1)
            wf_text_printf(text, ", %.0f times over", round(repeat->times));
        if (repeat->first != number)
            wf_text_printf(text, ", also in launch %u", repeat->first + 1);
    }
    if (l->repeats.count > MOST_REPEATS)
        wf_text_printf(text, "; and %u more", l->repeats.count - MOST_REPEATS);
    wf_text_printf(text, "\n");
}

static void explain_estimate(const wf_launch_review *l, bool is_opaque, wf_text *text)
{
    const wf_estimate *e = &l->estimate;
    wf_text_printf(text, "  estimate  %s by the model, bound by %s", time_of(e->seconds).text,
                   wf_bound_name(e->bound));
    int listed = 0;
    for (wf_bound b = 0; b < WF_BOUND_COUNT; b++)
        if (e->each[b] > 0)
            wf_text_printf(text, "%s%s %s", listed++ ? ", " : " (", wf_bound_name(b),
                           with_one_decimal(e->each[b] * 1e6, "").text);
    wf_text_printf(text, ")%s\n  bytes     %s of cache lines by the model; memory moves %s\n",
                   is_opaque ? "; it leaves out the hand-written kernel's own arithmetic" : "",
                   bytes_of(l->demand.distinct_bytes).text, bytes_of(l->demand.memory_bytes).text);
}

static void explain_launch(const wf_review *r, uint32_t number, wf_text *text)
{
    const wf_planned_launch *launch = &r->s->launches.at[number];
    const wf_launch_review *l = &r->launches[number];
    const wf_plan *first = launch->ranges.at[0].plan;
    wf_text_printf(text, "launch %u: %s, kernel %s\n", number + 1, wf_plan_name(first), l->kernel);
    explain_boundary(r, number, text);
    if (l->lines.count) {
        wf_text_printf(text, "  source    ");
        explain_lines(&l->lines, MOST_LISTED, text);
        wf_text_printf(text, "\n");
    }
    if (l->groups <= 0) {
        wf_text_printf(text, "  geometry  no workgroups, so it is skipped\n");
        return;
    }
    explain_plans(r, launch, text);
    wf_text_printf(text, "  geometry  %" PRId64 " workgroup%s of %d threads; the chip is %s full\n",
                   l->groups, wf_plural(l->groups), first->geometry.block, percent_of(l->estimate.fill).text);
    explain_estimate(l, first->intrinsic, text);
    if (l->repeats.count)
        explain_repeats(r, number, text);
}

void wf_explain_launches(const wf_review *r, wf_text *text)
{
    if (!r->s->launches.count)
        wf_text_printf(text, "no launch: every result is empty\n");
    for (uint32_t i = 0; i < r->s->launches.count; i++)
        explain_launch(r, i, text);
}

/* ---- The summary ---- */

/* The launches of one kernel. */
typedef struct {
    uint32_t count, first;
    double seconds;
} kernel_total;

typedef WF_ARRAY(kernel_total) kernel_totals;

static int by_falling_time(const void *left, const void *right)
{
    const kernel_total *a = left, *b = right;
    return a->seconds != b->seconds ? (a->seconds < b->seconds ? 1 : -1) : a->first < b->first ? -1 : 1;
}

static kernel_totals total_by_kernel(const wf_review *r)
{
    kernel_totals totals = {0};
    wf_table places = {.arena = r->s->arena};
    for (uint32_t i = 0; i < r->s->launches.count; i++) {
        const wf_launch_review *l = &r->launches[i];
        if (l->groups <= 0)
            continue;
        uint32_t *place = wf_table_at(&places, l->kernel, strlen(l->kernel), sizeof *place); /* plus 1 */
        if (!*place) {
            *WF_PUSH(r->s->arena, totals) = (kernel_total){.first = i};
            *place = totals.count;
        }
        totals.at[*place - 1].count++;
        totals.at[*place - 1].seconds += l->estimate.seconds;
    }
    if (totals.count)
        qsort(totals.at, totals.count, sizeof *totals.at, by_falling_time);
    return totals;
}

static void summarise_bounds(const wf_review *r, wf_text *text)
{
    double seconds[WF_BOUND_COUNT] = {0}, distinct = 0, moved = 0;
    for (uint32_t i = 0; i < r->s->launches.count; i++) {
        seconds[r->launches[i].estimate.bound] += r->launches[i].estimate.seconds;
        distinct += r->launches[i].demand.distinct_bytes;
        moved += r->launches[i].demand.memory_bytes;
    }
    int listed = 0;
    for (wf_bound b = 0; b < WF_BOUND_COUNT; b++)
        if (seconds[b] > 0)
            wf_text_printf(text, "%s%s %s", listed++ ? ", " : "  bound by  ", wf_bound_name(b),
                           percent_of(seconds[b] / r->seconds).text);
    wf_text_printf(text, " of that time\n  bytes     %s of cache lines; memory moves %s; %s of workspace\n",
                   bytes_of(distinct).text, bytes_of(moved).text,
                   bytes_of((double)wf_size_at(r->s->ix.sizes, r->s->workspace_bytes, r->s->dims)).text);
}

static void summarise_kernels(const wf_review *r, const kernel_totals *totals, wf_text *text)
{
    double rest = 0;
    wf_text_printf(text, "          time  share  launches  bound    full  redone  first  kernel\n");
    for (uint32_t i = 0; i < totals->count && i < MOST_LISTED; i++) {
        const kernel_total *t = &totals->at[i];
        const wf_launch_review *l = &r->launches[t->first];
        wf_text_printf(text, "  %12s  %5s  %8u  %-7s  %4s  %6s  %5u  %s%s", time_of(t->seconds).text,
                       percent_of(t->seconds / r->seconds).text, t->count, wf_bound_name(l->estimate.bound),
                       percent_of(l->estimate.fill).text, percent_of(l->redone).text, t->first + 1, l->kernel,
                       l->lines.count ? ", " : "");
        explain_lines(&l->lines, LINES_IN_SUMMARY, text);
        wf_text_printf(text, "\n");
    }
    for (uint32_t i = MOST_LISTED; i < totals->count; i++)
        rest += totals->at[i].seconds;
    if (totals->count > MOST_LISTED)
        wf_text_printf(text, "  %12s  %5s  in %u more\n", time_of(rest).text,
                       percent_of(rest / r->seconds).text, totals->count - MOST_LISTED);
}

void wf_summarise(const wf_review *r, wf_text *text)
{
    kernel_totals totals = total_by_kernel(r);
    uint32_t launches = 0;
    for (uint32_t i = 0; i < totals.count; i++)
        launches += totals.at[i].count;
    wf_text_printf(text, "summary for %s", r->s->request->target->name);
    wf_explain_dims(r->s, " at", text);
    wf_text_printf(text, ": %u launch%s of %u kernel%s, %s by the model\n", launches,
                   launches == 1 ? "" : "es", totals.count, wf_plural(totals.count),
                   time_of(r->seconds).text);
    if (!launches)
        return;
    summarise_bounds(r, text);
    summarise_kernels(r, &totals, text);
}
