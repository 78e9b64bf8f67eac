/* map.c: spreads pointwise work over the chip. The space is flat, so one row fills as many workgroups as many
 * rows do. The digits in its indices say where a chunk must not cross, and where a concat's parts lie. */
#include "plan/geometry/kinds.h"

#include <math.h>

enum {
    MAX_PARTS = 8,
    MAX_COPIED_STEPS = 768, /* unrolled, that are emitted twice for the sake of a seam */
    MAX_UNROLLED_STEPS = 4 * WF_PLAN_STEPS,
    MAX_ELEMENTS = 16, /* in all of a thread's chunks, if it has several */
    THREAD_INSTRUCTIONS = 10
};

wf_index wf_part_position(wf_indices *ix, const wf_map_geometry *map, wf_index position, int part)
{
    if (map->parts == 1)
        return position;
    wf_size run = wf_size_mul(ix->sizes, map->parted.stride, map->parted.extent / map->parts);
    wf_index runs = wf_index_affine(ix, wf_index_div(ix, position, run), map->parts, part);
    return wf_index_mul_add(ix, runs, run, wf_index_mod(ix, position, run));
}

int wf_parts(const wf_plan *plan)
{
    return plan->geometry.kind == WF_GEOMETRY_MAP ? plan->geometry.map.parts : 1;
}

static wf_size part_size(wf_planner *p, const wf_plan *plan)
{
    return wf_size_div(p->sizes, plan->kept, wf_parts(plan));
}

typedef struct {
    wf_indices *ix;
    wf_index kept;
} part_binding;

static wf_index bind_part(void *user, const wf_atom *variable)
{
    part_binding *b = user;
    return variable->variable == WF_VAR_KEPT ? b->kept
                                             : wf_index_variable(b->ix, variable->variable, variable->extent);
}

wf_index wf_in_part(wf_indices *ix, const wf_plan *plan, wf_index x, int part)
{
    if (wf_parts(plan) == 1)
        return x;
    wf_index position =
        wf_index_variable(ix, WF_VAR_KEPT, wf_size_div(ix->sizes, plan->kept, wf_parts(plan)));
    part_binding binding = {ix, wf_part_position(ix, &plan->geometry.map, position, part)};
    return wf_index_substitute(ix, x, bind_part, &binding);
}

bool wf_whole_axis(wf_planner *p, const wf_plan *plan, const wf_atom *atom, wf_axis *axis)
{
    wf_size rest;
    if (!wf_axis_of(atom, WF_VAR_KEPT, axis) || !wf_size_divides(p->sizes, plan->kept, axis->stride, &rest))
        return false;
    if (!axis->extent)
        axis->extent = rest;
    return wf_size_divides(p->sizes, rest, axis->extent, &rest);
}

/* If a thread takes the same place in every part of a concat, it never asks which part it is in, and what the
 * parts have in common (RoPE's two halves) is loaded once. */
int wf_concat_parts(wf_planner *p, const wf_plan *plan, wf_axis *parted)
{
    int64_t length = 0;
    for (uint32_t i = 0; i < plan->steps.count && !plan->choices.spills; i++) {
        const wf_step *step = &plan->steps.at[i];
        wf_axis axis;
        if (step->kind != WF_STEP_BELOW || step->index->count != 1 || step->index->terms[0].scale != 1 ||
            step->index->shift || WF_SIZE_IS_DYNAMIC(step->bound) ||
            !wf_whole_axis(p, plan, step->index->terms[0].atom, &axis) || WF_SIZE_IS_DYNAMIC(axis.extent))
            continue;
        if (length && (axis.stride != parted->stride || axis.extent != parted->extent))
            continue;
        int64_t shorter = wf_gcd(length ? length : axis.extent, step->bound - step->index->offset);
        if (axis.extent / shorter <= MAX_PARTS &&
            axis.extent / shorter * plan->steps.count <= WF_PLAN_STEPS) {
            length = shorter;
            *parted = axis;
        }
    }
    return length ? (int)(parted->extent / length) : 1;
}

wf_size wf_shortest_run(wf_planner *p, const wf_plan *plan, int vector)
{
    wf_size size = part_size(p, plan), shortest = size, quotient;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        if (!plan->steps.at[i].index)
            continue;
        wf_index x = wf_in_part(p->ix, plan, plan->steps.at[i].index, 0);
        for (int t = 0; t < x->count; t++) {
            wf_axis axis;
            if (!wf_axis_of(x->terms[t].atom, WF_VAR_KEPT, &axis))
                continue;
            wf_size run = axis.stride == 1 ? axis.extent : axis.stride;
            if (run && (vector == 1 || !wf_size_divides(p->sizes, run, vector, &quotient)) &&
                wf_size_divides(p->sizes, size, run, &quotient) &&
                (shortest == size || wf_typical(p->schedule, run) < wf_typical(p->schedule, shortest)))
                shortest = run;
        }
    }
    return shortest;
}

/* The axis just outside a load's contiguous run, if the load does not move along it. */
static bool broadcast_axis(wf_planner *p, const wf_plan *plan, wf_index x, wf_axis *gap)
{
    wf_size next = part_size(p, plan);
    wf_axis axis;
    gap->stride = 0;
    for (int t = 0; t < x->count; t++) {
        if (!wf_axis_of(x->terms[t].atom, WF_VAR_KEPT, &axis))
            return false;
        if (axis.stride == 1)
            gap->stride = axis.extent;
        else if (axis.stride < next)
            next = axis.stride;
    }
    return !WF_SIZE_IS_DYNAMIC(gap->stride) && wf_size_divides(p->sizes, part_size(p, plan), next, NULL) &&
           wf_size_divides(p->sizes, next, gap->stride, &gap->extent) && !WF_SIZE_IS_DYNAMIC(gap->extent);
}

/* An axis that operands are broadcast over, as RoPE's tables are over the heads. If a thread's chunks lie
 * along it, the thread loads and computes those operands once for all of them. Its stride is 0 if there is
 * none. */
static wf_axis shared_axis(wf_planner *p, const wf_plan *plan)
{
    wf_axis shared = {0}, gap;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        if (step->index && step->index->uses & WF_KEPT &&
            broadcast_axis(p, plan, wf_in_part(p->ix, plan, step->index, 0), &gap) && gap.extent > 1 &&
            (!shared.stride || gap.stride == shared.stride))
            shared = (wf_axis){gap.stride, wf_gcd(shared.extent, gap.extent)};
    }
    return shared;
}

static wf_demand demand_of(const wf_profile *profile, const wf_geometry *g)
{
    const wf_plan *plan = profile->plan;
    const wf_map_geometry *map = &g->map;
    bool shares = map->chunk_stride != g->block;
    int wave = profile->target->wave_size, loaded = 0;
    int64_t period = wf_typical(profile->s, map->period);
    wf_sweep sweep = {{{map->vector, wave, (double)period}, {shares ? map->unroll : 1, 1, 0}}, false};
    wf_sweep tail = {{{1, (int)wf_max(1, period % map->vector), 0}, {1, 1, 0}}, false};
    wf_demand d = {.groups = (double)wf_typical(profile->s, g->groups),
                   .block = g->block,
                   .round_trips = profile->depth};
    double waves = d.groups * ceil((double)g->block / wave), chunks = waves * map->parts * map->unroll;
    double tails = period % map->vector ? fmin(1, (double)wave * map->vector / (double)period) : 0;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        wf_touch_step(profile, i, 0, &d);
        wf_sweep_step(profile, i, &sweep, plan->facts[i].uses ? chunks / sweep.sides[1].vector : waves, &d);
        if (tails > 0 && plan->facts[i].uses)
            wf_sweep_step(profile, i, &tail, chunks * tails, &d);
        loaded += step->kind == WF_STEP_LOAD ? wf_dtypes[step->dtype].bytes : 0;
    }
    d.instructions += waves * THREAD_INSTRUCTIONS;
    d.cached_trips = profile->depth * tails * map->unroll;
    d.registers = WF_BASE_REGISTERS + map->vector * (2 + loaded * map->unroll * map->parts / 4);
    d.code = d.instructions / waves;
    return d;
}

static wf_profile profile_of(wf_schedule *s, const wf_plan *plan, wf_size shared_stride)
{
    return wf_profile_plan(s, plan, (wf_direction){WF_VAR_KEPT, 1},
                           (wf_direction){WF_VAR_KEPT, wf_max(1, shared_stride)});
}

wf_demand wf_map_demand(wf_schedule *s, const wf_plan *plan, int pass, wf_step_demand *by_step)
{
    (void)pass;
    wf_profile profile = profile_of(s, plan, plan->geometry.map.chunk_stride * plan->geometry.map.vector);
    profile.by_step = by_step;
    return demand_of(&profile, &plan->geometry);
}

static wf_size threads_of(wf_planner *p, const wf_plan *plan)
{
    wf_size rows = wf_size_div(p->sizes, part_size(p, plan), plan->geometry.map.period);
    return wf_size_mul(p->sizes, rows, wf_threads_per_period(p->sizes, &plan->geometry.map));
}

/* Offers the draft's chunks with each block, and with more of them to a thread. */
static void offer_chunks(wf_planner *p, wf_plan *plan, const wf_profile *profile, wf_axis shared,
                         double handicap, wf_contest *contest)
{
    enum { CHUNKS_PER_LINE = 8 };
    wf_geometry *g = &plan->geometry;
    wf_map_geometry *map = &g->map;
    int64_t threads = wf_typical(p->schedule, threads_of(p, plan));
    int64_t most =
        plan->choices.spills
            ? 1
            : wf_min(MAX_ELEMENTS, MAX_UNROLLED_STEPS / (map->parts * plan->steps.count)) / map->vector;
    bool may_share = map->period == part_size(p, plan) && shared.stride % map->vector == 0 &&
                     shared.stride / map->vector >= CHUNKS_PER_LINE;
    for (g->block = wf_first_block(plan); g->block <= wf_last_block(profile->target, plan); g->block *= 2)
        for (map->unroll = 1; map->unroll <= wf_max(1, most); map->unroll *= 2)
            for (int shares = 0; shares <= (may_share && map->unroll > 1 && shared.extent % map->unroll == 0);
                 shares++) {
                map->chunk_stride = shares ? shared.stride / map->vector : g->block;
                g->groups = wf_ceil_div(threads, (int64_t)g->block * map->unroll);
                if (map->unroll > 1 && g->groups < profile->target->compute_units)
                    continue;
                wf_demand d = demand_of(profile, g);
                wf_offer(contest, g, handicap * wf_score(profile->target, &d, 1));
            }
}

/* A fixed seam in rows this short is in most waves, which would run the code for both cases. */
static bool is_in_most_waves(const wf_planner *p, const wf_plan *plan, const wf_step *test)
{
    wf_index x = test->index;
    return x->count == 1 && !x->shift && !WF_SIZE_IS_DYNAMIC(test->bound) &&
           !WF_SIZE_IS_DYNAMIC(x->terms[0].atom->extent) &&
           x->terms[0].atom->extent < 2L * p->request->target->wave_size * plan->geometry.map.vector;
}

/* Across a concat's seam each element has a condition of its own, and so a load of its own. */
static void mark_seams(wf_planner *p, wf_plan *plan)
{
    const wf_map_geometry *g = &plan->geometry.map;
    if ((int64_t)plan->steps.count * g->parts * g->unroll * g->vector > MAX_COPIED_STEPS)
        return;
    bool *guards = WF_NEW(p->arena, bool, plan->steps.count);
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->steps.at[i].kind == WF_STEP_LOAD)
            wf_need(plan, guards, plan->steps.at[i].guard);
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *test = &plan->steps.at[i];
        plan->facts[i].seam = guards[i] && test->kind == WF_STEP_BELOW &&
                              !(test->index->uses & WF_GATHERED) && !is_in_most_waves(p, plan, test);
    }
}

wf_size wf_threads_per_period(wf_sizes *sizes, const wf_map_geometry *map)
{
    wf_size chunks;
    if (wf_size_divides(sizes, map->period, map->vector, &chunks))
        return chunks;
    chunks = wf_size_div(sizes, map->period, map->vector);
    wf_size tail = wf_size_sub(sizes, map->period, wf_size_mul(sizes, chunks, map->vector));
    return wf_size_max(sizes, chunks, tail);
}

void wf_propose_map(wf_planner *p, wf_plan *plan, wf_contest *contest)
{
    wf_map_geometry *map = &wf_draft(plan, WF_GEOMETRY_MAP)->map;
    map->parts = wf_concat_parts(p, plan, &map->parted);
    wf_size size = part_size(p, plan);
    wf_axis shared = shared_axis(p, plan);
    wf_profile profile = profile_of(p->schedule, plan, shared.stride);
    int64_t fits = MAX_UNROLLED_STEPS / (map->parts * plan->steps.count);
    int natural = (int)wf_min(wf_natural_vector(plan, WF_VAR_KEPT),
                              wf_floor_pow2(WF_SIZE_IS_DYNAMIC(size) ? fits : wf_min(fits, size)));
    for (map->vector = natural; map->vector >= 1; map->vector /= 2) {
        /* Chunks either cross the places where an index jumps, and fetch that tensor's elements singly, or
         * keep within runs, which then have tails. */
        double handicap = wf_narrowness(map->vector, natural);
        map->period = wf_shortest_run(p, plan, map->vector);
        bool has_runs = map->period != size && map->vector > 1;
        if (has_runs && wf_typical(p->schedule, map->period) >= 2L * map->vector)
            offer_chunks(p, plan, &profile, shared, handicap, contest);
        map->period = size;
        offer_chunks(p, plan, &profile, shared, has_runs ? handicap * wf_narrowness(1, 2) : handicap,
                     contest);
    }
}

void wf_finish_map(wf_planner *p, wf_plan *plan)
{
    wf_geometry *g = &plan->geometry;
    g->groups = wf_size_ceil_div(p->sizes, threads_of(p, plan), (wf_size)g->block * g->map.unroll);
    mark_seams(p, plan);
    wf_mark_streaming(p, plan);
}

void wf_explain_map(const wf_schedule *s, const wf_plan *plan, wf_text *text)
{
    const wf_map_geometry *g = &plan->geometry.map;
    int64_t elements = wf_typical(s, plan->kept);
    wf_text_printf(text, "%" PRId64 " element%s; a thread takes %d chunk%s of %d", elements,
                   wf_plural(elements), g->unroll, wf_plural(g->unroll), g->vector);
    if (g->parts > 1)
        wf_text_printf(text, " in each of the %d parts of a concat", g->parts);
}

void wf_print_map_geometry(const wf_schedule *s, const wf_geometry *g, wf_text *text)
{
    WF_PRINT_FIELD(g->map, vector);
    WF_PRINT_FIELD(g->map, unroll);
    WF_PRINT_FIELD(g->map, chunk_stride);
    WF_PRINT_FIELD(g->map, period);
    if (g->map.parts > 1) {
        WF_PRINT_FIELD(g->map, parts);
        WF_PRINT_FIELD(g->map.parted, stride);
        WF_PRINT_FIELD(g->map.parted, extent);
    }
}
