#include "plan/profile.h"

#include "plan/planner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDEST_ACCESS = 16,
    REQUEST_BYTES = 128, /* a first-level cache's line */
    FIRST_LEVEL_BYTES = 16 << 10,
    FAR = 1 << 24, /* the stride of what jumps about */
    ADDRESS_INSTRUCTIONS = 2,
    DIGIT_INSTRUCTIONS = 3
};

/* ---- Motion ---- */

static const wf_motion still = {INFINITY, 0, INFINITY, WIDEST_ACCESS};

typedef struct {
    wf_profile *profile;
    const int64_t *dims; /* odd, since the code may not count on a dim being a multiple of anything */
    wf_direction direction;
    int side;
} walk;

static double number_of(const walk *w, wf_size size)
{
    return (double)wf_size_at(w->profile->s->ix.sizes, size, w->dims);
}

static int aligned_to(int align, double multiple)
{
    return fabs(multiple) < (double)INT64_MAX ? (int)wf_gcd(align, (int64_t)multiple) : align;
}

static wf_motion index_motion(const walk *w, wf_index x);

static wf_motion atom_motion(const walk *w, const wf_atom *atom)
{
    if (atom->variable >= WF_VAR_STEP) {
        double hold = w->profile->steps[atom->variable - WF_VAR_STEP].along[w->side].hold;
        return isinf(hold) ? still : (wf_motion){hold, FAR, hold, 1};
    }
    if (!atom->of)
        return atom->variable == w->direction.variable
                   ? (wf_motion){1, number_of(w, w->direction.step), INFINITY, WIDEST_ACCESS}
                   : still;
    wf_motion of = index_motion(w, atom->of);
    double divisor = fmax(1, number_of(w, atom->divisor)), modulus = number_of(w, atom->modulus);
    if (!of.stride || (modulus > 0 && fmod(of.stride, divisor * modulus) == 0))
        return isinf(of.run) || !of.stride ? still : (wf_motion){of.run, 1, of.run, 1};
    wf_motion m = {fmin(of.hold * fmax(1, divisor / of.stride), of.run), fmax(1, of.stride / divisor), of.run,
                   divisor == 1 ? aligned_to(of.align, modulus) : 1};
    if (modulus > 0)
        m.run = fmin(m.run, fmax(1, m.hold * modulus / m.stride));
    return m;
}

/* A sum moves as its fastest term does, until another one moves. */
static wf_motion index_motion(const walk *w, wf_index x)
{
    wf_motion sum = still;
    int others = aligned_to(WIDEST_ACCESS, number_of(w, x->shift)), of_fastest = WIDEST_ACCESS;
    for (int i = 0; i < x->count; i++) {
        wf_motion m = atom_motion(w, x->terms[i].atom);
        double scale = number_of(w, x->terms[i].scale);
        if (m.hold < sum.hold) {
            others = (int)wf_min(others, of_fastest);
            of_fastest = aligned_to(WIDEST_ACCESS, scale);
            sum = (wf_motion){m.hold, m.stride * scale, fmin(m.run, sum.hold),
                              aligned_to(WIDEST_ACCESS, scale * m.align)};
        } else {
            others = aligned_to(others, scale);
            sum.stride += m.hold == sum.hold ? m.stride * scale : 0;
            sum.run = fmin(sum.run, m.hold == sum.hold ? m.run : m.hold);
        }
    }
    sum.align = (int)wf_min(sum.align, others);
    return sum;
}

static wf_motion step_motion(const walk *w, const wf_step *step, wf_index index)
{
    wf_motion m = index ? index_motion(w, index) : still;
    if (step->kind == WF_STEP_REDUCE || step->kind == WF_STEP_RESULT)
        m.hold = w->direction.variable == WF_VAR_KEPT ? 1 : INFINITY;
    else if (step->kind == WF_STEP_ORDERED)
        m.hold = 1;
    else if (!wf_writes(step))
        for (uint32_t a = 0; a < step->arity; a++)
            m.hold = fmin(m.hold, w->profile->steps[step->args[a]].along[w->side].hold);
    return m;
}

static double digits_in(wf_index x)
{
    double digits = 0;
    for (int i = 0; i < x->count; i++)
        digits += x->terms[i].atom->of ? 1 + digits_in(x->terms[i].atom->of) : 0;
    return digits;
}

/* ---- Cache lines ---- */

enum { MAX_REPEATS = 8 };

/* A set of addresses: `bytes` in a row, repeated so many times at each of some strides. */
typedef struct {
    double bytes;
    int count;
    struct {
        double times, stride;
    } repeats[MAX_REPEATS]; /* by rising stride */
} pattern;

static void repeat(pattern *p, double times, double stride)
{
    if (times <= 1 || stride <= 0)
        return;
    if (p->count == MAX_REPEATS) {
        p->repeats[MAX_REPEATS - 1].times *= times;
        return;
    }
    int at = p->count++;
    for (; at > 0 && p->repeats[at - 1].stride > stride; at--)
        p->repeats[at] = p->repeats[at - 1];
    p->repeats[at].times = times;
    p->repeats[at].stride = stride;
}

/* On average, if its runs may start at any multiple of `align` bytes. */
static double lines_of(const pattern *p, double line, double align)
{
    double run = p->bytes, runs = 1;
    for (int i = 0; i < p->count; i++) {
        if (p->repeats[i].stride <= fmax(run, line) && runs == 1) {
            run += (p->repeats[i].times - 1) * p->repeats[i].stride;
        } else {
            runs *= p->repeats[i].times;
            align = aligned_to((int)align, p->repeats[i].stride);
        }
    }
    return runs * (ceil(run / align) * align + line - align) / line;
}

static double span_of(const wf_schedule *s, wf_slot slot)
{
    if (slot.kind == WF_SLOT_TEMPORARY)
        return (double)wf_typical(s, s->temporaries.at[slot.number].bytes);
    const wf_buffer *buffer = &s->dag->buffers.at[slot.number];
    double span = 1;
    for (int i = 0; i < buffer->type.rank; i++)
        span +=
            (double)(wf_typical(s, buffer->type.shape[i]) - 1) * (double)wf_typical(s, buffer->strides[i]);
    return ceil(span / wf_dtypes[buffer->type.dtype].elements) * wf_dtypes[buffer->type.dtype].bytes;
}

/* How many values an atom takes. A gathered row takes no more than there are indices. */
static double values_of(const wf_profile *profile, const wf_atom *atom)
{
    double extent = (double)wf_typical(profile->s, atom->extent);
    if (atom->variable < WF_VAR_STEP)
        return extent;
    const wf_plan *plan = profile->plan;
    const wf_step *from = &plan->steps.at[atom->variable - WF_VAR_STEP];
    while (!from->index && from->arity)
        from = &plan->steps.at[from->args[0]];
    double indices = 1;
    for (int i = 0; from->index && i < from->index->count; i++)
        indices *= values_of(profile, from->index->terms[i].atom);
    return extent * -expm1(-indices / extent); /* drawn at random */
}

static double distinct_bytes(const wf_profile *profile, const wf_step *step)
{
    double line = profile->target->line_bytes, bytes = wf_dtypes[step->dtype].bytes;
    pattern p = {.bytes = bytes};
    for (int i = 0; i < step->index->count; i++) {
        const wf_term *term = &step->index->terms[i];
        repeat(&p, values_of(profile, term->atom), (double)wf_typical(profile->s, term->scale) * bytes);
    }
    double all = line * lines_of(&p, line, aligned_to((int)line, (double)step->index->offset * bytes));
    double rows = (double)wf_typical(profile->s, profile->plan->kept);
    return step->kind == WF_STEP_COLUMN_SUM ? all * (double)wf_typical(profile->s, step->bound) / rows : all;
}

static bool in_memory(const wf_step *step) { return step->kind == WF_STEP_LOAD || wf_writes(step); }

static bool same_terms(wf_index a, wf_index b)
{
    return a->count == b->count && a->shift == b->shift &&
           (!a->count || memcmp(a->terms, b->terms, (size_t)a->count * sizeof(wf_term)) == 0);
}

/* Several loads of one tensor touch no more than all of it, and close neighbours touch the same lines. */
static void share_lines(wf_profile *profile, uint32_t number, const double *alone)
{
    const wf_plan *plan = profile->plan;
    const wf_step *step = &plan->steps.at[number];
    wf_step_profile *own = &profile->steps[number];
    double together = 0, line = profile->target->line_bytes, sharers = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *other = &plan->steps.at[i];
        if (other->kind != step->kind || other->slot != step->slot)
            continue;
        together += alone[i];
        double apart =
            (double)llabs(other->index->offset - step->index->offset) * wf_dtypes[step->dtype].bytes;
        sharers += same_terms(other->index, step->index) && apart < line;
        own->neighbours += same_terms(other->index, step->index) && apart < WIDEST_ACCESS;
    }
    wf_slot slot = plan->slots.at[step->slot];
    double span = ceil(span_of(profile->s, slot) / line) * line;
    own->distinct_bytes = alone[number] * fmin(1 / sharers, span / together);
    own->from_memory = slot.kind == WF_SLOT_TEMPORARY ? 1 - wf_cached_share(profile->target, span) : 1;
}

/* A load in one part of a concat is done only there. So is all else if the emitter can tell the parts
 * apart: a thread takes them in turn, or they alternate within a chunk. */
static void find_shares(wf_profile *profile)
{
    const wf_plan *plan = profile->plan;
    bool told_apart = wf_parts(plan) > 1;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        told_apart |= plan->steps.at[i].kind == WF_STEP_BELOW && profile->steps[i].along[0].run <= 4;
    for (uint32_t i = plan->steps.count; i-- > 0;) {
        const wf_step *step = &plan->steps.at[i], *test = &plan->steps.at[step->args[0]];
        double share = profile->steps[i].share > 0 ? profile->steps[i].share : 1, first = share;
        bool is_concat = step->op == WF_OP_WHERE && test->kind == WF_STEP_BELOW && test->index->count == 1;
        if (is_concat)
            first = fmin(share, fmax(1, (double)(wf_typical(profile->s, test->bound) - test->index->offset)) /
                                    (double)wf_typical(profile->s, test->index->terms[0].atom->extent));
        double arms[WF_MAX_OPERANDS] = {share, first, is_concat ? fmax(share - first, share / 64) : share};
        for (uint32_t a = 0; a < step->arity; a++)
            profile->steps[step->args[a]].share =
                fmax(profile->steps[step->args[a]].share, is_concat ? arms[a] : share);
        profile->steps[i].share = step->kind == WF_STEP_LOAD || told_apart ? share : 1;
        if (told_apart && (is_concat || step->kind == WF_STEP_BELOW))
            profile->steps[i].instructions = profile->steps[i].digits = 0;
    }
}

wf_profile wf_profile_plan(wf_schedule *s, const wf_plan *plan, wf_direction first, wf_direction second)
{
    wf_profile profile = {
        s, s->request->target, plan, WF_NEW(s->arena, wf_step_profile, plan->steps.count), 0, NULL};
    double *alone = WF_NEW(s->arena, double, plan->steps.count);
    int64_t odd[WF_MAX_DIMS];
    for (uint32_t i = 0; i < s->dag->dims.count; i++)
        odd[i] = s->dims[i] | 1;
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        wf_step_profile *own = &profile.steps[i];
        wf_index index = step->index ? wf_in_part(&s->ix, plan, step->index, 0) : NULL;
        own->along[0] = step_motion(&(walk){&profile, odd, first, 0}, step, index);
        own->along[1] = step_motion(&(walk){&profile, odd, second, 1}, step, index);
        own->instructions = wf_step_instructions(profile.target, plan, i);
        own->digits = index ? digits_in(index) : 0;
        alone[i] = in_memory(step) ? distinct_bytes(&profile, step) : 0;
        profile.depth = (int)wf_max(profile.depth, plan->facts[i].depth);
    }
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (in_memory(&plan->steps.at[i]))
            share_lines(&profile, i, alone);
    find_shares(&profile);
    return profile;
}

void wf_touch_step(const wf_profile *profile, uint32_t step, double again, wf_demand *demand)
{
    const wf_step_profile *own = &profile->steps[step];
    demand->distinct_bytes += own->distinct_bytes;
    demand->memory_bytes += own->distinct_bytes * (own->from_memory + again);
}

/* ---- A wave's patch ---- */

/* Whether something that happens every so many places never does so inside a thread's own. */
static bool spares_chunks(const wf_sweep *sweep, int side, double every)
{
    double period = sweep->sides[side].period;
    return isinf(every) || every == 1 || fmod(every, sweep->sides[side].vector) == 0 ||
           (period > 0 && fmod(every, period) == 0);
}

static bool is_regular(const wf_step_profile *own, const wf_sweep *sweep, int side)
{
    const wf_motion *m = &own->along[side];
    return spares_chunks(sweep, side, m->run) &&
           (spares_chunks(sweep, side, m->hold) || fmod(sweep->sides[side].vector, m->hold) == 0);
}

static double values_in_thread(const wf_step_profile *own, const wf_sweep *sweep, int side)
{
    double vector = sweep->sides[side].vector;
    return vector > 1 && is_regular(own, sweep, side) ? fmax(1, vector / own->along[side].hold) : vector;
}

/* Repeats a pattern at `count` places that lie `apart` from one another along a side. */
static void spread(pattern *p, const wf_motion *m, double count, double apart, double bytes)
{
    double in_run = fmin(count, ceil(m->run / apart));
    repeat(p, fmin(in_run, ceil(in_run * apart / m->hold)), fmax(1, apart / m->hold) * m->stride * bytes);
    repeat(p, count / in_run, FAR);
}

double wf_access_width(const wf_profile *profile, uint32_t number, const wf_sweep *sweep)
{
    const wf_step *step = &profile->plan->steps.at[number];
    const wf_step_profile *own = &profile->steps[number];
    double bytes = wf_dtypes[step->dtype].bytes, elements = 1;
    int neighbours = own->neighbours * wf_parts(profile->plan), align = 1;
    for (int side = 0; side < 2; side++) {
        const wf_motion *m = &own->along[side];
        double values = values_in_thread(own, sweep, side), period = sweep->sides[side].period;
        if (!m->stride || m->stride > neighbours || !is_regular(own, sweep, side) ||
            values * m->stride <= elements)
            continue;
        elements = values * m->stride;
        align = aligned_to(aligned_to(m->align, elements), m->run > period ? period * m->stride : 0);
        align = own->neighbours > 1 && m->stride > 1 ? align : aligned_to(align, (double)step->index->offset);
        if (own->along[!side].stride == elements &&
            sweep->sides[!side].vector > 1) { /* its rows follow one another */
            elements *= sweep->sides[!side].vector;
            align = aligned_to(WIDEST_ACCESS, elements);
        }
    }
    if (sweep->shifted)
        align = profile->plan->facts[number].aligned ? WIDEST_ACCESS : 1;
    if (!profile->target->unaligned_access)
        elements = profile->s->request->unaligned ? 1 : fmin(elements, align);
    return fmin(WIDEST_ACCESS, elements * bytes);
}

/* What one store costs the L2 cache, in bytes. Nothing merges stores on their way, so each pays for every
 * line that it touches, and dearly for sectors that it writes in part. */
static double stored_bytes(const pattern *one, double sector, double start)
{
    const double PER_LINE = 128, PER_MISSING_BYTE = 1;
    double bytes = one->bytes;
    for (int i = 0; i < one->count; i++)
        bytes *= one->repeats[i].times;
    double missing = fmax(0, sector * lines_of(one, sector, fmin(start, sector)) - bytes);
    return bytes + PER_MISSING_BYTE * missing + PER_LINE * lines_of(one, REQUEST_BYTES, start);
}

static void sweep_access(const wf_profile *profile, uint32_t number, const wf_sweep *sweep, double values,
                         wf_step_demand *each)
{
    const wf_step_profile *own = &profile->steps[number];
    double bytes = wf_dtypes[profile->plan->steps.at[number].dtype].bytes,
           width = wf_access_width(profile, number, sweep);
    double accesses = values * bytes / width, sector = profile->target->line_bytes / 2.0;
    pattern one = {.bytes = width}, all = {.bytes = bytes};
    for (int side = 0; side < 2; side++) {
        spread(&one, &own->along[side], sweep->sides[side].lanes, sweep->sides[side].vector, bytes);
        spread(&all, &own->along[side], (double)sweep->sides[side].lanes * sweep->sides[side].vector, 1,
               bytes);
    }
    int align = (int)fmax(own->along[0].align, own->along[1].align);
    double start = align == WIDEST_ACCESS ? REQUEST_BYTES : fmin(align * bytes, sector);
    each->instructions += accesses + ADDRESS_INSTRUCTIONS;
    each->requests = accesses * fmin(lines_of(&one, REQUEST_BYTES, start),
                                     ceil(own->distinct_bytes * own->neighbours / REQUEST_BYTES));
    if (wf_writes(&profile->plan->steps.at[number]))
        each->stored_bytes = accesses * stored_bytes(&one, sector, start);
    else if (own->distinct_bytes * own->neighbours > FIRST_LEVEL_BYTES)
        each->cache_bytes =
            2 * sector * lines_of(&all, 2 * sector, fmin(start, 2 * sector)) / own->neighbours;
}

void wf_sweep_step(const wf_profile *profile, uint32_t number, const wf_sweep *sweep, double patches,
                   wf_demand *demand)
{
    const wf_step_profile *own = &profile->steps[number];
    double values = values_in_thread(own, sweep, 0) * values_in_thread(own, sweep, 1);
    wf_step_demand each = {.values = values * profile->target->wave_size,
                           .instructions = values * own->instructions};
    if (own->digits)
        each.instructions += own->digits * DIGIT_INSTRUCTIONS *
                             (is_regular(own, sweep, 0) && is_regular(own, sweep, 1) ? 1 : values);
    if (in_memory(&profile->plan->steps.at[number]))
        sweep_access(profile, number, sweep, values, &each);
    patches *= own->share;
    demand->instructions += patches * each.instructions;
    demand->stored_bytes += patches * each.stored_bytes;
    demand->requests += patches * each.requests;
    demand->cache_bytes += patches * each.cache_bytes;
    if (profile->by_step) {
        wf_step_demand *total = &profile->by_step[number];
        total->values += patches * each.values;
        total->instructions += patches * each.instructions;
        total->requests += patches * each.requests;
        total->cache_bytes += patches * each.cache_bytes;
    }
}
