/* kinds.c: the table of geometries, and the rules that hold for all of them. */
#include "plan/geometry/kinds.h"

#include <math.h>
#include <string.h>

#define ROW(id, name, form, public_name, stem) \
    {#name,                                    \
     public_name,                              \
     stem,                                     \
     WF_##form##_PLAN,                         \
     wf_propose_##name,                        \
     wf_finish_##name,                         \
     wf_##name##_demand,                       \
     wf_explain_##name,                        \
     wf_print_##name##_geometry},
const wf_geometry_row wf_geometries[] = {WF_GEOMETRIES(ROW)};

const char *wf_plan_name(const wf_plan *plan) { return wf_geometries[plan->geometry.kind].public_name; }
const char *wf_kernel_stem(const wf_plan *plan) { return wf_geometries[plan->geometry.kind].kernel_stem; }

wf_demand wf_plan_demand(wf_schedule *s, const wf_plan *plan, int pass, wf_step_demand *by_step)
{
    return wf_geometries[plan->geometry.kind].demand(s, plan, pass, by_step);
}

void wf_estimate_plan(wf_planner *p, wf_plan *plan)
{
    wf_demand *demands = WF_NEW(p->arena, wf_demand, (size_t)wf_launch_count(plan));
    plan->demands = demands;
    plan->seconds = 0;
    for (int pass = 0; pass < wf_launch_count(plan); pass++) {
        demands[pass] = wf_plan_demand(p->schedule, plan, pass, NULL);
        plan->seconds += wf_estimate_demand(p->request->target, &demands[pass]).seconds;
    }
}

wf_geometry *wf_draft(wf_plan *plan, wf_geometry_kind kind)
{
    memset(&plan->geometry, 0, sizeof plan->geometry);
    plan->geometry.kind = kind;
    plan->geometry.splits = 1;
    return &plan->geometry;
}

int wf_first_block(const wf_plan *plan) { return plan->choices.block ? plan->choices.block : WF_MIN_BLOCK; }

int wf_last_block(const wf_target *target, const wf_plan *plan)
{
    return plan->choices.block ? plan->choices.block : (plan->choices.tuning ? 8 : 4) * target->wave_size;
}

double wf_narrowness(int vector, int natural) { return 1 + 0.15 * log2((double)natural / vector); }

int wf_natural_vector(const wf_plan *plan, int variable)
{
    enum { CHUNK_BYTES = 64, LOADED_BYTES = 384, UNROLLED_STEPS = 1024 };
    int narrowest = 8, widest = 1, loaded = 0, sharing = 1;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        if (!(plan->facts[i].uses & 1u << variable))
            continue;
        widest = (int)wf_max(widest, wf_dtypes[step->type].bytes);
        if (step->kind == WF_STEP_OP &&
            step->op == WF_OP_PART) { /* neighbours share a word, and the work on it */
            narrowest = (int)wf_min(narrowest, wf_dtypes[step->dtype].bytes);
            sharing = (int)wf_max(sharing, 4 / wf_dtypes[step->dtype].bytes);
        }
        if (wf_is_access(step) && step->index->uses & 1u << variable) {
            narrowest = (int)wf_min(narrowest, wf_dtypes[step->dtype].bytes);
            loaded += wf_dtypes[step->dtype].bytes;
        }
    }
    int vector = (int)wf_min(16 / narrowest, CHUNK_BYTES / widest);
    while (vector > 1 && (vector * loaded > sharing * LOADED_BYTES ||
                          vector * (int)plan->steps.count > sharing * UNROLLED_STEPS))
        vector /= 2;
    return (int)wf_max(1, vector >> (2 * plan->choices.spills)); /* a quarter for each spill */
}

void wf_mark_streaming(wf_planner *p, wf_plan *plan)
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

/* Tuning t takes the geometry in place 2^(t - 1): the very next ones differ little from the best. */
enum { PLACES = (1 << (WF_TUNINGS - 2)) + 1 };

struct wf_contest {
    int block, places, count;
    struct {
        double score;
        wf_geometry geometry;
    } best[PLACES];
};

void wf_offer(wf_contest *c, const wf_geometry *g, double score)
{
    if ((c->block && g->block != c->block) || (c->count == c->places && score >= c->best[c->count - 1].score))
        return;
    c->count += c->count < c->places;
    int at = c->count - 1;
    for (; at > 0 && c->best[at - 1].score > score; at--)
        memcpy(&c->best[at], &c->best[at - 1], sizeof *c->best);
    c->best[at].score = score;
    memcpy(&c->best[at].geometry, g, sizeof *g);
}

/* A model repeats its layers, so most plans have been met before. A block of 0 marks one that has not. */
static wf_geometry *chosen_before(wf_planner *p, const wf_plan *plan)
{
    const wf_choices *c = &plan->choices;
    int64_t space[] = {plan->kept, plan->reduced, plan->inner, plan->last_axis,
                       plan->form, c->spills,     c->block};
    wf_digest key[] = {wf_digest_of(space, sizeof space),
                       wf_digest_of(&plan->attention, sizeof plan->attention),
                       wf_digest_of(plan->steps.at, plan->steps.count * sizeof(wf_step))};
    return wf_table_at(&p->chosen, key, sizeof key, sizeof(wf_geometry));
}

bool wf_choose_geometry(wf_planner *p, wf_plan *plan)
{
    wf_derive_facts(p, plan);
    bool has_own_memo = plan->form > WF_REDUCTION_PLAN && plan->form != WF_ATTENTION_PLAN;
    wf_geometry *chosen = has_own_memo ? &(wf_geometry){0} : chosen_before(p, plan);
    if (!chosen->block) {
        int tuning = plan->choices.tuning;
        wf_contest contest = {.block = plan->choices.block, .places = tuning ? (1 << (tuning - 1)) + 1 : 1};
        for (wf_geometry_kind kind = 0; kind < WF_GEOMETRY_COUNT; kind++)
            if (wf_geometries[kind].form == plan->form)
                wf_geometries[kind].propose(p, plan, &contest);
        if (!contest.count)
            return false;
        memcpy(chosen, &contest.best[contest.count - 1].geometry, sizeof *chosen);
    }
    memcpy(&plan->geometry, chosen, sizeof *chosen);
    wf_geometries[chosen->kind].finish(p, plan);
    wf_estimate_plan(p, plan);
    return true;
}
