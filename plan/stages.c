/* stages.c: puts the plans in their final order, and lets independent ones share a launch.
 *
 * Plans keep the order of fusion, except that one which frees more workspace than it takes goes as soon as it
 * can. Each then joins the earliest recent stage that the model says it gains from, or starts a new one.
 */
#include "plan/cost.h"
#include "plan/planner.h"

#include <math.h>

enum {
    LOOK_BACK = 16,
    MOST_TRIES = 3,
    MOST_PASSES = 4,
    MOST_SLOTS = 384,     /* three quarters of WF_MAX_ARG_BYTES, in pointers */
    SLOTS_FOR_SIZES = 12, /* set aside for each body of code with sizes that are arguments */
    MOST_BODIES = 128,
    MOST_STEPS = 640,
    SMALL_BYTES = 16 << 10
};

typedef WF_ARRAY(uint32_t) numbers;

typedef struct {
    numbers successors;
    uint32_t waiting_for, earliest_stage;
    bool placed;
} task;

/* What the plans of a stage add up to. */
typedef struct {
    wf_demand demand[MOST_PASSES];
    double longest[MOST_PASSES], freed;
    uint32_t slots, steps;
    WF_ARRAY(wf_digest) bodies;
} load;

typedef struct {
    wf_planner *p;
    wf_schedule *s;
    task *tasks;
    uint32_t *readers; /* of each temporary, that are not yet placed */
    WF_ARRAY(load) loads;
    wf_plan *copies; /* room for a stage on trial */
} scheduler;

/* ---- What must come before what ---- */

typedef struct {
    uint32_t writer; /* plus 1 */
    numbers readers;
} history;

static void depend(scheduler *c, uint32_t earlier, uint32_t later)
{
    if (earlier == later)
        return;
    *WF_PUSH(c->p->arena, c->tasks[earlier].successors) = later;
    c->tasks[later].waiting_for++;
}

static void find_dependences(scheduler *c)
{
    uint32_t buffers = c->p->dag->buffers.count;
    history *all = WF_NEW(c->p->arena, history, buffers + c->s->temporaries.count);
    for (uint32_t n = 0; n < c->s->plans.count; n++) {
        const wf_plan *plan = c->s->plans.at[n];
        for (uint32_t i = 0; i < plan->slots.count; i++) {
            wf_slot slot = plan->slots.at[i];
            if (slot.kind == WF_SLOT_SCALAR)
                continue;
            history *h = &all[slot.number + (slot.kind == WF_SLOT_TEMPORARY ? buffers : 0)];
            if (h->writer)
                depend(c, h->writer - 1, n);
            if (wf_writes_slot(plan, i)) {
                while (h->readers.count)
                    depend(c, h->readers.at[--h->readers.count], n);
                h->writer = n + 1;
            } else if (slot.kind == WF_SLOT_TEMPORARY) {
                c->readers[slot.number]++;
            } else if (c->p->dag->buffers.at[slot.number].is_stored) {
                *WF_PUSH(c->p->arena, h->readers) = n;
            }
        }
    }
}

/* The workspace that the plan takes, or that it is the last to read. */
static double workspace_of(const scheduler *c, const wf_plan *plan, bool taken)
{
    double bytes = 0;
    for (uint32_t i = 0; i < plan->slots.count; i++) {
        wf_slot slot = plan->slots.at[i];
        if (slot.kind == WF_SLOT_TEMPORARY && wf_writes_slot(plan, i) == taken &&
            (taken || c->readers[slot.number] == 1))
            bytes += (double)wf_typical(c->s, c->s->temporaries.at[slot.number].bytes);
    }
    return bytes;
}

/* ---- Sharing a launch ---- */

static double seconds_of(const scheduler *c, const load *l)
{
    double seconds = 0;
    for (int pass = 0; pass < MOST_PASSES && l->longest[pass] > 0; pass++)
        seconds +=
            fmax(l->longest[pass], wf_estimate_demand(c->p->request->target, &l->demand[pass]).seconds);
    return seconds;
}

/* False if the launch would be too large. Plans with equal code count for theirs once. */
static bool add_load(scheduler *c, load *l, const wf_plan *plan)
{
    wf_digest digest = wf_plan_digest(plan);
    uint32_t body = 0;
    while (body < l->bodies.count && !wf_digest_equal(l->bodies.at[body], digest))
        body++;
    bool is_new = body == l->bodies.count;
    if (is_new) {
        *WF_PUSH(c->p->arena, l->bodies) = digest;
        l->steps += plan->steps.count + (plan->form > WF_REDUCTION_PLAN ? MOST_STEPS / 5 : 0);
        l->slots += c->p->dag->dims.count ? SLOTS_FOR_SIZES : 0;
    }
    l->slots += plan->slots.count + (wf_launch_count(plan) > 1);
    for (int pass = 0; pass < wf_min(wf_launch_count(plan), MOST_PASSES); pass++) {
        wf_demand d = plan->demands[pass];
        int lds_bytes = l->demand[pass].lds_bytes;
        wf_add_demand(&l->demand[pass], &d);
        l->demand[pass].lds_bytes = plan->form > WF_REDUCTION_PLAN || !is_new
                                        ? (int)wf_max(lds_bytes, d.lds_bytes)
                                        : lds_bytes + d.lds_bytes;
        l->longest[pass] = fmax(l->longest[pass], wf_estimate_demand(c->p->request->target, &d).seconds);
    }
    return l->bodies.count <= MOST_BODIES && l->steps <= MOST_STEPS && l->slots <= MOST_SLOTS &&
           wf_launch_count(plan) <= MOST_PASSES &&
           l->demand[0].lds_bytes <= c->p->request->target->lds_per_group;
}

/* A hand-written kernel's registers and LDS would hold back any but its own kind and small maps. */
static bool may_follow(const scheduler *c, const wf_plan *first, const wf_plan *plan)
{
    if (plan->form >= WF_ORDERED_PLAN || first->form >= WF_ORDERED_PLAN)
        return false;
    if (plan->form == WF_PRODUCT_PLAN || first->form == WF_PRODUCT_PLAN)
        return plan->form == first->form && wf_products_may_share_stage(c->p, first, plan);
    if (plan->intrinsic)
        return first->intrinsic == plan->intrinsic;
    bool is_small_map = plan->form == WF_POINTWISE_PLAN && wf_typical(c->s, plan->kept) <= WF_SMALL_MAP;
    return first->geometry.block % c->p->request->target->wave_size == 0 &&
           (!first->intrinsic || is_small_map) && wf_launch_count(first) <= MOST_PASSES;
}

/* Gives copies of the stage's plans and of one more geometries that can share a launch. Products are tiled
 * afresh, and any other newcomer takes the stage's block. Gives the first copy that changed, or -1. */
static int fit_together(scheduler *c, const wf_stage *stage, wf_plan *copies)
{
    int last = (int)stage->plans.count;
    wf_plan *newcomer = &copies[last];
    if (newcomer->form == WF_PRODUCT_PLAN) {
        if (last == WF_STAGE_PRODUCTS)
            return -1;
        for (int i = 0; i < last; i++)
            copies[i] = *stage->plans.at[i];
        wf_tile_together(c->p, copies, last + 1);
        for (int i = 0; i <= last; i++)
            wf_estimate_plan(c->p, &copies[i]);
        return 0;
    }
    int parts = wf_parts(newcomer); /* by which a store in place was judged to be safe */
    newcomer->choices.block = stage->plans.at[0]->geometry.block;
    bool fits = newcomer->choices.block == newcomer->geometry.block ||
                (wf_choose_geometry(c->p, newcomer) && wf_parts(newcomer) == parts);
    return fits ? last : -1;
}

static bool join(scheduler *c, wf_plan *plan, uint32_t number)
{
    const double WORTH_OF_A_LAUNCH = 0.25, PRODUCTS_MAY_LOSE = 1.25;
    wf_stage *stage = &c->s->stages.at[number];
    int last = (int)stage->plans.count;
    c->copies[last] = *plan;
    int first = fit_together(c, stage, c->copies);
    load together = first > 0 ? c->loads.at[number] : (load){.freed = c->loads.at[number].freed};
    bool fits = first >= 0;
    for (int i = first; fits && i <= last; i++)
        fits = add_load(c, &together, &c->copies[i]);
    double apart = seconds_of(c, &c->loads.at[number]) + plan->seconds;
    /* The choice of a tiling weighs more than time, so products share unless they clearly lose. */
    apart *= plan->form == WF_PRODUCT_PLAN ? PRODUCTS_MAY_LOSE : 1;
    if (!fits || seconds_of(c, &together) > apart - WORTH_OF_A_LAUNCH * WF_LAUNCH_SECONDS)
        return false;
    *WF_PUSH(c->p->arena, stage->plans) = plan;
    for (int i = first; i <= last; i++)
        *stage->plans.at[i] = c->copies[i];
    plan->stage = number;
    c->loads.at[number] = together;
    return true;
}

static void give_stage(scheduler *c, wf_plan *plan)
{
    uint32_t count = c->s->stages.count, first = count;
    double taken = workspace_of(c, plan, true), freed = 0;
    /* In an earlier stage, its temporaries would lie beside those that have been freed since. */
    while (first > c->tasks[plan->number].earliest_stage && count - first < LOOK_BACK &&
           !(c->p->request->flags & WF_UNFUSED)) {
        freed += c->loads.at[first - 1].freed;
        if (fmin(taken, freed) > SMALL_BYTES)
            break;
        first--;
    }
    for (int tries = 0; first < count; first++) {
        const load *l = &c->loads.at[first];
        if ((tries >= MOST_TRIES && first + 1 < count) || l->slots + plan->slots.count >= MOST_SLOTS ||
            l->bodies.count == MOST_BODIES || !may_follow(c, c->s->stages.at[first].plans.at[0], plan))
            continue;
        if (join(c, plan, first))
            return;
        tries++;
    }
    plan->stage = count;
    wf_stage *stage = WF_PUSH(c->p->arena, c->s->stages);
    *stage = (wf_stage){0};
    *WF_PUSH(c->p->arena, stage->plans) = plan;
    *WF_PUSH(c->p->arena, c->loads) = (load){0};
    add_load(c, &c->loads.at[count], plan);
}

/* Adds to `ready` the plans that waited for this one alone. */
static void place(scheduler *c, wf_plan *plan, numbers *ready)
{
    task *own = &c->tasks[plan->number];
    give_stage(c, plan);
    own->placed = true;
    c->loads.at[plan->stage].freed += workspace_of(c, plan, false);
    for (uint32_t i = 0; i < plan->slots.count; i++)
        if (plan->slots.at[i].kind == WF_SLOT_TEMPORARY && !wf_writes_slot(plan, i))
            c->readers[plan->slots.at[i].number]--;
    for (uint32_t i = 0; i < own->successors.count; i++) {
        task *next = &c->tasks[own->successors.at[i]];
        next->earliest_stage = (uint32_t)wf_max(next->earliest_stage, plan->stage + 1);
        if (!--next->waiting_for)
            *WF_PUSH(c->p->arena, *ready) = own->successors.at[i];
    }
}

/* Takes from the latest of `ready` one that is worth placing out of turn; or gives WF_NONE. */
static uint32_t take_eager(const scheduler *c, numbers *ready)
{
    for (uint32_t i = ready->count; i-- > 0 && ready->count - i <= LOOK_BACK;) {
        uint32_t number = ready->at[i];
        const wf_plan *plan = c->s->plans.at[number];
        double freed = workspace_of(c, plan, false);
        if (c->tasks[number].placed || (freed > SMALL_BYTES && freed >= workspace_of(c, plan, true))) {
            ready->at[i] = ready->at[--ready->count];
            if (!c->tasks[number].placed)
                return number;
        }
    }
    return WF_NONE;
}

void wf_form_stages(wf_planner *p)
{
    wf_schedule *s = p->schedule;
    scheduler c = {
        p,   s,   WF_NEW(p->arena, task, s->plans.count), WF_NEW(p->arena, uint32_t, s->temporaries.count),
        {0}, NULL};
    c.copies = WF_NEW(p->arena, wf_plan, wf_min(s->plans.count, MOST_SLOTS));
    numbers ready = {0};
    find_dependences(&c);
    s->stages.count = 0;
    for (uint32_t i = 0; i < s->plans.count; i++)
        for (uint32_t next = i; next != WF_NONE && !c.tasks[next].placed; next = take_eager(&c, &ready))
            place(&c, s->plans.at[next], &ready);
    s->seconds = 0;
    for (uint32_t i = 0; i < c.loads.count; i++)
        s->seconds += seconds_of(&c, &c.loads.at[i]);
}
