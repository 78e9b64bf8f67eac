/* kinds.c: the table of geometries, and the rules that hold for all of them. */
#include "plan/geometry/kinds.h"

#include <string.h>

#define ROW(id, name, form, public_name, stem) \
    {#name,                                    \
     public_name,                              \
     stem,                                     \
     WF_##form##_PLAN,                         \
     wf_choose_##name,                         \
     wf_explain_##name,                        \
     wf_print_##name##_geometry},
const wf_geometry_row wf_geometries[] = {WF_GEOMETRIES(ROW)};

const char *wf_plan_name(const wf_plan *plan) { return wf_geometries[plan->geometry.kind].public_name; }
const char *wf_kernel_stem(const wf_plan *plan) { return wf_geometries[plan->geometry.kind].kernel_stem; }

int wf_block_for(const wf_planner *p, const wf_plan *plan, int64_t threads)
{
    const wf_target *target = p->request->target;
    int64_t largest = (plan->choices.double_block ? 8L : 4L) * target->wave_size;
    return (int)wf_min(wf_max(wf_floor_pow2(threads / target->compute_units), WF_MIN_BLOCK), largest);
}

int wf_block_in_stage(const wf_planner *p, const wf_plan *plan, int own)
{
    const wf_plan *first = wf_stage_of(p, plan)->plans[0];
    return first == plan ? own : first->geometry.block;
}

int wf_natural_vector(const wf_plan *plan, int variable)
{
    enum { CHUNK_BYTES = 64, LOADED_BYTES = 384, UNROLLED_STEPS = 1024 };
    int narrowest = 8, widest = 1, loaded = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        if (!(plan->facts[i].uses & 1u << variable))
            continue;
        widest = (int)wf_max(widest, wf_dtypes[step->type].bytes);
        if (wf_is_access(step) && step->index->uses & 1u << variable) {
            narrowest = (int)wf_min(narrowest, wf_dtypes[step->dtype].bytes);
            loaded += wf_dtypes[step->dtype].bytes;
        }
    }
    int vector = (int)wf_min(16 / narrowest, CHUNK_BYTES / widest);
    while (vector > 1 && (vector * loaded > LOADED_BYTES || vector * plan->steps.count > UNROLLED_STEPS))
        vector /= 2;
    return (int)wf_max(1, vector >> (2 * plan->choices.spills)); /* a quarter for each spill */
}

/* Data that is touched once, in a launch too large for the cache, should not displace what is reused. */
static void mark_streaming(wf_planner *p, wf_plan *plan)
{
    double elements =
        (double)wf_typical(p->schedule, plan->kept) * (double)wf_typical(p->schedule, plan->reduced);
    double bytes = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        if (!wf_is_access(step) || plan->slots.at[step->slot].kind != WF_SLOT_BUFFER || step->per_row)
            continue;
        const wf_tensor_type *type = &p->layouts[plan->slots.at[step->slot].number].type;
        wf_size size = wf_size_product(p->sizes, type->shape, type->rank);
        plan->facts[i].streaming = (double)wf_typical(p->schedule, size) >= elements;
        bytes += plan->facts[i].streaming ? elements * wf_dtypes[step->dtype].bytes : 0;
    }
    for (uint32_t i = 0; i < plan->steps.count; i++)
        plan->facts[i].streaming &= bytes > (double)p->request->target->cache_bytes;
}

void wf_choose_geometry(wf_planner *p, wf_plan *plan)
{
    wf_derive_facts(p, plan);
    if (plan->form == WF_CALL_PLAN) /* its rule was asked when the plan was made */
        return;
    for (wf_geometry_kind kind = 0; kind < WF_GEOMETRY_COUNT; kind++) {
        memset(&plan->geometry, 0, sizeof plan->geometry);
        plan->geometry.kind = kind;
        plan->geometry.splits = 1;
        if (wf_geometries[kind].form == plan->form && wf_geometries[kind].choose(p, plan))
            break;
    }
    if (plan->geometry.kind != WF_GEOMETRY_TRANSPOSE && plan->form != WF_PRODUCT_PLAN)
        mark_streaming(p, plan);
}
