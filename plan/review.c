/* review.c: each launch's estimate, the work that it redoes, and where in the trace it comes from. */
#include "plan/review.h"

#include <math.h>
#include <stdlib.h>

/* The model's counts are rough, so less than this is not called redone. */
static const double LEAST_TIMES = 1.5, LEAST_SHARE = 0.01;

/* The work on one primitive. */
typedef struct {
    double values, instructions; /* in the launch at hand */
    double values_before;
    uint32_t first;
} tally;

typedef struct {
    wf_schedule *s;
    tally *tallies;
    wf_numbers touched; /* the primitives that the launch at hand works on */
} reviewer;

const char *wf_bound_name(wf_bound bound)
{
#define NAME(id, text) text,
    static const char *const names[] = {WF_BOUNDS(NAME)};
    return names[bound];
}

static int by_number(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

void wf_sort_numbers(wf_numbers *numbers)
{
    uint32_t kept = 0;
    if (numbers->count)
        qsort(numbers->at, numbers->count, sizeof *numbers->at, by_number);
    for (uint32_t i = 0; i < numbers->count; i++)
        if (!kept || numbers->at[i] != numbers->at[kept - 1])
            numbers->at[kept++] = numbers->at[i];
    numbers->count = kept;
}

/* ---- Redone work ---- */

static double elements_of(const wf_schedule *s, wf_ref ref)
{
    return (double)wf_typical(s, wf_prim(s->planner, ref)->elements);
}

/* The work on one operand of a product is done again for each tile of the other. */
static void count_operand_work(wf_schedule *s, const wf_plan *plan, int side, wf_step_demand *steps)
{
    uint32_t products[WF_PLAN_PRODUCTS];
    bool *needed = WF_NEW(s->arena, bool, plan->steps.count);
    for (int i = wf_product_steps(plan, products); i-- > 0;)
        wf_need(plan, needed, plan->steps.at[products[i]].args[side]);
    double tiles = (double)wf_typical(s, plan->geometry.product.tiles[!side]);
    if (plan->geometry.product.experts && side == WF_COLUMNS) /* then the tiles are those of all batches */
        tiles /= (double)wf_typical(s, plan->product.batch);
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        if (!needed[i] || plan->primitives.at[i] == WF_NO_REF)
            continue;
        steps[i].values = tiles * elements_of(s, plan->primitives.at[i]);
        steps[i].instructions = steps[i].values / s->request->target->wave_size *
                                wf_step_instructions(s->request->target, plan, i);
    }
}

/* The model counts idle lanes too. This is how many lanes there are for each one that has work. */
static double lanes_per_element(const wf_schedule *s, const wf_plan *plan, const wf_step_demand *steps)
{
    double least = INFINITY;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        bool covers_space = step->kind == WF_STEP_REDUCE || (step->kind == WF_STEP_STORE && !step->per_row);
        double values = steps[step->kind == WF_STEP_REDUCE ? step->args[0] : i].values;
        least = covers_space && values > 0 ? fmin(least, values) : least;
    }
    double space = (double)wf_typical(s, plan->kept) * (double)wf_typical(s, plan->reduced);
    return isinf(least) ? 1 : fmax(1, least / space);
}

/* Every thread needs its own copy of a scalar, and of what follows from its row's reductions. */
static bool could_be_shared(const wf_plan *plan, uint32_t step)
{
    const wf_step_facts *facts = &plan->facts[step];
    return plan->steps.at[step].kind == WF_STEP_OP && facts->uses &&
           (!facts->level || facts->uses & WF_REDUCED);
}

static wf_demand count_work(reviewer *r, const wf_plan *plan, int pass)
{
    wf_schedule *s = r->s;
    wf_step_demand *steps = WF_NEW(s->arena, wf_step_demand, plan->steps.count);
    wf_demand demand = wf_plan_demand(s, plan, pass, steps);
    if (plan->form == WF_PRODUCT_PLAN && demand.lds_cycles > 0)
        for (int side = 0; side < WF_SIDES; side++)
            count_operand_work(s, plan, side, steps);
    double lanes = lanes_per_element(s, plan, steps);
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        wf_ref ref = plan->primitives.at[i];
        if (ref == WF_NO_REF || steps[i].values <= 0 || !could_be_shared(plan, i))
            continue;
        *WF_PUSH(s->arena, r->touched) = ref;
        r->tallies[ref].values += steps[i].values / lanes;
        r->tallies[ref].instructions += steps[i].instructions;
    }
    return demand;
}

/* A cast that the planner adds goes with the value that it converts. */
static wf_ref node_behind(const wf_schedule *s, wf_ref ref)
{
    const wf_primitive *prim = wf_prim(s->planner, ref);
    return wf_is_added_cast(s, prim) ? node_behind(s, prim->node.args[0]) : prim->origin;
}

static void add_repeat(wf_arena *arena, wf_launch_review *l, wf_repeat more)
{
    wf_repeat *same = l->repeats.at;
    while (same && same < l->repeats.at + l->repeats.count && same->node != more.node)
        same++;
    if (!same || same == l->repeats.at + l->repeats.count)
        *WF_PUSH(arena, l->repeats) = more;
    else if (more.share > same->share)
        *same = (wf_repeat){more.node, more.times, more.share + same->share, more.first, more.is_cast};
    else
        same->share += more.share;
}

static int by_falling_share(const void *left, const void *right)
{
    const wf_repeat *a = left, *b = right;
    return a->share != b->share ? (a->share < b->share ? 1 : -1) : by_number(&a->node, &b->node);
}

static void find_repeats(reviewer *r, uint32_t number, wf_launch_review *l)
{
    double counted = 0;
    wf_sort_numbers(&r->touched);
    for (uint32_t i = 0; i < r->touched.count; i++)
        counted += r->tallies[r->touched.at[i]].instructions;
    for (uint32_t i = 0; i < r->touched.count; i++) {
        wf_ref ref = r->touched.at[i];
        tally *t = &r->tallies[ref];
        double elements = elements_of(r->s, ref), all = t->values_before + t->values;
        double share =
            fmin(1, (all - elements) / t->values) * t->instructions / fmax(counted, l->demand.instructions);
        *t = (tally){t->values, .values_before = all, .first = t->values_before > 0 ? t->first : number};
        bool is_cast = wf_is_added_cast(r->s, wf_prim(r->s->planner, ref));
        if (all >= LEAST_TIMES * elements)
            add_repeat(r->s->arena, l,
                       (wf_repeat){node_behind(r->s, ref), t->values / elements, share, t->first, is_cast});
        t->values = 0;
    }
    r->touched.count = 0;
    if (l->repeats.count)
        qsort(l->repeats.at, l->repeats.count, sizeof *l->repeats.at, by_falling_share);
    while (l->repeats.count && !(l->repeats.at[l->repeats.count - 1].share >= LEAST_SHARE))
        l->repeats.count--;
    for (uint32_t i = 0; i < l->repeats.count; i++)
        l->redone += l->repeats.at[i].share;
}

/* ---- A launch ---- */

/* As when stages are formed: plans that share a grid take no less time than the slowest does alone. */
static void estimate_launch(reviewer *r, const wf_planned_launch *launch, wf_launch_review *l)
{
    const wf_schedule *s = r->s;
    wf_estimate slowest = {0};
    for (uint32_t i = 0; i < launch->ranges.count; i++) {
        const wf_grid_range *range = &launch->ranges.at[i];
        if (wf_size_at(s->ix.sizes, range->groups, s->dims) <= 0)
            continue;
        wf_demand demand = count_work(r, range->plan, launch->pass);
        wf_estimate alone = wf_estimate_demand(s->request->target, &demand);
        slowest = alone.seconds > slowest.seconds ? alone : slowest;
        if (range->plan->form <= WF_REDUCTION_PLAN && !range->alike)
            demand.lds_bytes += l->demand.lds_bytes;
        wf_add_demand(&l->demand, &demand);
    }
    l->estimate = wf_estimate_demand(s->request->target, &l->demand);
    l->estimate.seconds = fmax(l->estimate.seconds, slowest.seconds);
    for (wf_bound b = 0; b < WF_BOUND_COUNT; b++)
        l->estimate.each[b] = fmax(l->estimate.each[b], slowest.each[b]);
    for (wf_bound b = 0; b < WF_BOUND_COUNT; b++)
        l->estimate.bound = l->estimate.each[b] > l->estimate.each[l->estimate.bound] ? b : l->estimate.bound;
}

static void add_line(wf_schedule *s, wf_launch_review *l, uint32_t line)
{
    if (line)
        *WF_PUSH(s->arena, l->lines) = line;
}

static void find_source(wf_schedule *s, const wf_planned_launch *launch, wf_launch_review *l)
{
    for (uint32_t i = 0; i < launch->ranges.count; i++) {
        const wf_plan *plan = launch->ranges.at[i].plan;
        for (uint32_t j = 0; j < plan->members.count; j++)
            if (s->dag->nodes.at[plan->members.at[j]].arity)
                *WF_PUSH(s->arena, l->nodes) = plan->members.at[j];
        if (plan->intrinsic) /* the sort of an index may have no other line */
            add_line(s, l, s->dag->nodes.at[plan->first_node].line);
        for (uint32_t j = 0; j < plan->slots.count; j++)
            if (plan->slots.at[j].kind == WF_SLOT_BUFFER && wf_writes_slot(plan, j))
                add_line(s, l, s->dag->buffers.at[plan->slots.at[j].number].line);
    }
    wf_sort_numbers(&l->nodes);
    for (uint32_t i = 0; i < l->nodes.count; i++)
        add_line(s, l, s->dag->nodes.at[l->nodes.at[i]].line);
    wf_sort_numbers(&l->lines);
}

static void find_inner_primitives(wf_review *r)
{
    const wf_planner *p = r->s->planner;
    r->is_inner = WF_NEW(p->arena, bool, p->graph.count);
    r->homes = WF_NEW(p->arena, const wf_plan *, p->dag->nodes.count);
    for (uint32_t i = p->order.count; i-- > 0;) {
        wf_ref ref = p->order.at[i];
        const wf_primitive *prim = wf_prim(p, ref);
        int op = prim->node.op;
        bool passes_on =
            op == WF_OP_STORE || op == WF_OP_COPY || op == WF_OP_CAST || wf_op_row(op)->kind == WF_CLASS_VIEW;
        for (int a = 0; a < prim->node.arity; a++)
            if (wf_prim(p, prim->node.args[a])->origin == prim->origin)
                r->is_inner[prim->node.args[a]] |= !passes_on || r->is_inner[ref];
        if (prim->anchor && !passes_on && !r->is_inner[ref])
            r->homes[prim->origin] = prim->fused.home;
    }
}

wf_review wf_review_schedule(wf_schedule *s)
{
    wf_review review = {.s = s, .launches = WF_NEW(s->arena, wf_launch_review, s->launches.count)};
    reviewer r = {.s = s, .tallies = WF_NEW(s->arena, tally, s->planner->graph.count)};
    find_inner_primitives(&review);
    for (uint32_t i = 0; i < s->launches.count; i++) {
        wf_launch_review *l = &review.launches[i];
        find_source(s, &s->launches.at[i], l);
        l->groups = wf_size_at(s->ix.sizes, s->launches.at[i].groups, s->dims);
        l->estimate.bound = WF_BOUND_LATENCY;
        if (l->groups <= 0)
            continue;
        estimate_launch(&r, &s->launches.at[i], l);
        find_repeats(&r, i, l);
        review.seconds += l->estimate.seconds;
    }
    return review;
}
