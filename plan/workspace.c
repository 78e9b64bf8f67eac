/* workspace.c: the values that pass from launch to launch, and where in the workspace they live. */
#include "plan/planner.h"

enum { LINE = 256, ALIGNMENT = 16, SEARCH = 32 };

/* Room for a tensor. Only its dynamic factor is rounded, so that tensors with the same dims have sizes that
 * add up to one term, and can be compared. */
static wf_size padded_bytes(wf_planner *p, const wf_size *shape, int rank, int64_t element_bytes)
{
    wf_size fixed = element_bytes, dynamic = 1;
    for (int i = 0; i < rank; i++) {
        wf_size *factor = WF_SIZE_IS_DYNAMIC(shape[i]) ? &dynamic : &fixed;
        *factor = wf_size_mul(p->sizes, *factor, shape[i]);
    }
    if (dynamic == 1)
        return wf_ceil_div(fixed, LINE) * LINE;
    int64_t step = ALIGNMENT / wf_gcd(fixed, ALIGNMENT);
    return wf_size_mul(p->sizes, wf_size_ceil_div(p->sizes, dynamic, step),
                       wf_size_mul(p->sizes, fixed, step));
}

static void store_at_home(wf_planner *p, wf_ref ref)
{
    wf_primitive *prim = wf_prim(p, ref);
    wf_size bytes = padded_bytes(p, prim->node.shape, prim->node.rank, wf_dtypes[prim->stored].bytes);
    p->schedule->temporaries.at[ref] = (wf_temporary){prim->origin, prim->node.op, bytes, 0};
    if (prim->node.op == WF_OP_COLUMN_SUM)
        return;
    uint32_t slot = wf_plan_slot(p, prim->home, WF_SLOT_TEMPORARY, ref);
    *WF_PUSH(p->arena, prim->home->steps) = (wf_step){
        .kind = WF_STEP_STORE,
        .type = prim->node.dtype,
        .dtype = prim->stored,
        .arity = 1,
        .args = {prim->home_step},
        .guard = WF_NONE,
        .slot = slot,
        .per_row = prim->per_row,
        .index = prim->home_position,
    };
}

/* Has each primitive that a later plan loads stored by the plan that computes it. */
void wf_store_temporaries(wf_planner *p)
{
    wf_schedule *s = p->schedule;
    s->temporaries.at = WF_NEW(p->arena, wf_temporary, p->graph.count);
    s->temporaries.count = s->temporaries.capacity = p->graph.count;
    for (uint32_t i = 0; i < s->plans.count; i++)
        for (uint32_t j = 0; j < s->plans.at[i]->slots.count; j++) {
            wf_slot slot = s->plans.at[i]->slots.at[j];
            if (slot.kind == WF_SLOT_TEMPORARY && !s->temporaries.at[slot.number].bytes)
                store_at_home(p, slot.number);
        }
}

wf_size wf_partials_offset(wf_sizes *sizes, const wf_plan *plan, uint32_t step)
{
    int64_t bytes = 0; /* per result, rounded so that every array starts aligned to 16 bytes */
    for (uint32_t i = 0; i < step; i++)
        if (plan->steps.at[i].kind == WF_STEP_REDUCE)
            bytes +=
                wf_ceil_div((int64_t)plan->geometry.splits * wf_dtypes[plan->steps.at[i].type].bytes, 16) *
                16;
    return wf_size_mul(sizes, plan->kept, bytes);
}

typedef struct {
    wf_planner *p;
    uint32_t *last_stage;
    bool *placed;
    WF_ARRAY(wf_temporary) holes;
} allocator;

static void allocate(allocator *a, uint32_t number)
{
    wf_schedule *s = a->p->schedule;
    wf_temporary *temporary = &s->temporaries.at[number];
    a->placed[number] = true;
    for (uint32_t i = a->holes.count; i-- > 0 && a->holes.count - i <= SEARCH;) {
        wf_temporary hole = a->holes.at[i];
        if (wf_size_at_most(a->p->sizes, temporary->bytes, hole.bytes)) {
            temporary->offset = hole.offset;
            temporary->bytes = hole.bytes;
            a->holes.at[i] = a->holes.at[--a->holes.count];
            return;
        }
    }
    temporary->offset = s->workspace_bytes;
    s->workspace_bytes = wf_size_add(a->p->sizes, s->workspace_bytes, temporary->bytes);
}

static void note_use(allocator *a, uint32_t number, uint32_t stage) { a->last_stage[number] = stage; }

static void claim(allocator *a, uint32_t number, uint32_t stage)
{
    (void)stage;
    if (!a->placed[number])
        allocate(a, number);
}

static void release(allocator *a, uint32_t number, uint32_t stage)
{
    if (a->last_stage[number] != stage)
        return;
    a->last_stage[number] = WF_NONE;
    *WF_PUSH(a->p->arena, a->holes) = a->p->schedule->temporaries.at[number];
}

static void for_temporaries(allocator *a, uint32_t number, void (*visit)(allocator *, uint32_t, uint32_t))
{
    const wf_stage *stage = &a->p->schedule->stages.at[number];
    for (int i = 0; i < stage->plan_count; i++)
        for (uint32_t j = 0; j < stage->plans[i]->slots.count; j++)
            if (stage->plans[i]->slots.at[j].kind == WF_SLOT_TEMPORARY)
                visit(a, stage->plans[i]->slots.at[j].number, number);
}

void wf_place_temporaries(wf_planner *p)
{
    wf_schedule *s = p->schedule;
    for (uint32_t i = 0; i < s->plans.count; i++) {
        wf_plan *plan = s->plans.at[i];
        if (plan->geometry.splits <= 1 && !plan->geometry.scratch_bytes)
            continue;
        plan->partials = wf_plan_slot(p, plan, WF_SLOT_TEMPORARY, s->temporaries.count);
        wf_size bytes = plan->geometry.scratch_bytes ? plan->geometry.scratch_bytes
                                                     : wf_partials_offset(p->sizes, plan, plan->steps.count);
        *WF_PUSH(p->arena, s->temporaries) = (wf_temporary){WF_NO_REF, WF_OP_COPY, bytes, 0};
    }
    allocator a = {.p = p, .last_stage = WF_NEW(p->arena, uint32_t, s->temporaries.count)};
    a.placed = WF_NEW(p->arena, bool, s->temporaries.count);
    for (uint32_t stage = 0; stage < s->stages.count; stage++)
        for_temporaries(&a, stage, note_use);
    for (uint32_t stage = 0; stage < s->stages.count; stage++) {
        for_temporaries(&a, stage, claim);
        for_temporaries(&a, stage, release);
    }
}
