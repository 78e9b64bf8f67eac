/* map.c: spreads pointwise work over the chip. The space is flat, so one row fills as many workgroups as many
 * rows do. The digits in its indices say where a chunk must not cross, and where a concat's parts lie. */
#include "plan/geometry/kinds.h"

enum {
    MAX_PARTS = 8,
    MAX_COPIED_STEPS = 768,    /* unrolled, that are emitted twice for the sake of a seam */
    CACHE_BYTES_PER_CLOCK = 24 /* what a compute unit may access before that, and not memory, binds it */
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

wf_index wf_in_part(wf_planner *p, const wf_plan *plan, wf_index x, int part)
{
    if (wf_parts(plan) == 1)
        return x;
    wf_index position = wf_index_variable(p->ix, WF_VAR_KEPT, part_size(p, plan));
    part_binding binding = {p->ix, wf_part_position(p->ix, &plan->geometry.map, position, part)};
    return wf_index_substitute(p->ix, x, bind_part, &binding);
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
        wf_index x = wf_in_part(p, plan, plan->steps.at[i].index, 0);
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

/* If a thread's two chunks lie along an axis that large operands are broadcast over, as RoPE's tables are
 * over the heads, it loads those once for both. That doubles the code, so it is done only where the reloads
 * would bind. */
static bool share_loads(wf_planner *p, wf_plan *plan)
{
    wf_map_geometry *g = &plan->geometry.map;
    wf_axis first = {0}, gap;
    int shared = 0, all = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        if (!wf_is_access(step) || !(step->index->uses & WF_KEPT))
            continue;
        all += wf_dtypes[step->dtype].bytes;
        if (broadcast_axis(p, plan, wf_in_part(p, plan, step->index, 0), &gap) && gap.extent > 1 &&
            (!shared || gap.stride == first.stride)) {
            first = (wf_axis){gap.stride, wf_gcd(first.extent, gap.extent)};
            shared += wf_dtypes[step->dtype].bytes;
        }
    }
    const wf_target *target = p->request->target;
    double per_clock = target->bytes_per_second / target->clock_hz / target->compute_units;
    if (per_clock * all <= CACHE_BYTES_PER_CLOCK * (all - shared) || !shared || first.stride % g->vector ||
        first.stride / g->vector < 8 || first.extent % 2)
        return false;
    g->chunk_stride = first.stride / g->vector;
    return true;
}

static void choose_chunk(wf_planner *p, wf_plan *plan)
{
    wf_map_geometry *g = &plan->geometry.map;
    wf_size size = part_size(p, plan);
    g->vector = wf_natural_vector(plan, WF_VAR_KEPT);
    while (g->vector > 1 && g->vector * g->parts * plan->steps.count > 4 * WF_PLAN_STEPS)
        g->vector /= 2;
    g->period = wf_shortest_run(p, plan, g->vector);
    if (g->period != size && wf_typical(p->schedule, g->period) < 2 * (int64_t)g->vector) {
        /* Rows this short are mostly tail. Chunks cross them instead, and what jumps is fetched singly. */
        if (!WF_SIZE_IS_DYNAMIC(g->period) && g->period % 4 == 0)
            g->vector = (int)wf_gcd(g->vector, g->period);
        g->period = size;
    }
    if (!WF_SIZE_IS_DYNAMIC(size))
        g->vector = (int)wf_min(g->vector, wf_floor_pow2(size));
}

static int choose_unroll(wf_planner *p, wf_plan *plan, int64_t threads)
{
    enum { BUSY_THREADS_PER_UNIT = 2048, SHORT_WORK = 256 };
    const wf_map_geometry *g = &plan->geometry.map;
    if (plan->choices.thread_tuning)
        return 1 << plan->choices.thread_tuning;
    bool may_double = !plan->choices.spills && g->period == part_size(p, plan) &&
                      threads / p->request->target->compute_units >= BUSY_THREADS_PER_UNIT &&
                      (int64_t)g->vector * g->parts * plan->steps.count <= SHORT_WORK;
    return may_double && share_loads(p, plan) ? 2 : 1;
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

bool wf_choose_map(wf_planner *p, wf_plan *plan)
{
    wf_geometry *g = &plan->geometry;
    g->map.parts = wf_concat_parts(p, plan, &g->map.parted);
    choose_chunk(p, plan);
    wf_size rows = wf_size_div(p->sizes, part_size(p, plan), g->map.period);
    wf_size threads = wf_size_mul(p->sizes, rows, wf_threads_per_period(p->sizes, &g->map));
    g->block = wf_block_in_stage(p, plan, wf_block_for(p, plan, wf_typical(p->schedule, threads)));
    g->map.chunk_stride = g->block;
    g->map.unroll = choose_unroll(p, plan, wf_typical(p->schedule, threads));
    g->groups = wf_size_ceil_div(p->sizes, threads, (wf_size)g->block * g->map.unroll);
    mark_seams(p, plan);
    return true;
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
