/* transpose.c: pointwise work on tensors that are contiguous along different axes. A thread turns a small
 * square in its registers, and a tile of threads covers whole cache lines on both sides, without LDS or a
 * barrier. */
#include "plan/geometry/kinds.h"

#include <math.h>

enum {
    TILE_THREADS = 64,
    LONGEST_SIDE = 8,
    MAX_UNROLLED_STEPS = 768,
    THREAD_INSTRUCTIONS = 30,
    FEW_GROUPS = 16,
    MOST_INTERLEAVED = 4,
    MOST_REGISTERS = 80
};

/* An axis, other than the space's fastest, along which some tensor is contiguous, or is so but for a few
 * interleaved parts, as complex numbers have. */
static bool find_transposed_axis(wf_planner *p, const wf_plan *plan, wf_axis *axis)
{
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        if (!wf_is_access(step) || wf_innermost_scale(step->index, WF_VAR_KEPT) <= 1)
            continue;
        for (int t = 0; t < step->index->count; t++) {
            const wf_term *term = &step->index->terms[t];
            bool is_dense = term->scale >= 1 && term->scale <= MOST_INTERLEAVED &&
                            term->scale < wf_innermost_scale(step->index, WF_VAR_KEPT);
            if (is_dense && wf_whole_axis(p, plan, term->atom, axis) && axis->stride != 1)
                return true;
        }
    }
    return false;
}

static wf_profile profile_of(wf_schedule *s, const wf_plan *plan)
{
    return wf_profile_plan(s, plan, (wf_direction){WF_VAR_KEPT, 1},
                           (wf_direction){WF_VAR_KEPT, plan->geometry.transpose.sides[1].axis.stride});
}

static wf_demand demand_of(const wf_profile *profile, const wf_geometry *g)
{
    const wf_transpose_geometry *t = &g->transpose;
    int wave = profile->target->wave_size, along = (int)wf_min(t->sides[0].lanes, wave), square = 1;
    double loaded = 0; /* registers for each element: even a narrow load takes a whole one */
    int lanes[] = {along, (int)wf_min(t->sides[1].lanes, wave / along)};
    wf_demand d = {.groups = (double)wf_typical(profile->s, g->groups), .block = g->block};
    wf_sweep sweep = {0};
    double whole = 1; /* the share of tiles with no square that hangs over an edge */
    for (int i = 0; i < 2; i++) {
        int64_t length = wf_typical(profile->s, t->sides[i].axis.extent);
        sweep.sides[i].vector = t->sides[i].vector;
        sweep.sides[i].lanes = lanes[i];
        sweep.sides[i].period = (double)length;
        square *= t->sides[i].vector;
        whole *=
            length % t->sides[i].vector ? 1 - 1 / ceil((double)length / (t->sides[i].vector * lanes[i])) : 1;
    }
    double waves = d.groups * ceil((double)g->block / wave), tiles = (double)wave / (lanes[0] * lanes[1]);
    for (uint32_t i = 0; i < profile->plan->steps.count; i++) {
        const wf_step *step = &profile->plan->steps.at[i];
        wf_touch_step(profile, i, 0, &d);
        wf_sweep_step(profile, i, &sweep, waves, &d);
        if (step->kind == WF_STEP_LOAD && profile->steps[i].along[0].stride &&
            profile->steps[i].along[1].stride)
            loaded += wf_dtypes[step->dtype].bytes / fmin(4, wf_access_width(profile, i, &sweep));
    }
    d.requests *= tiles;
    d.cache_bytes *= tiles;
    d.stored_bytes *= tiles;
    d.code = d.instructions / waves;
    d.instructions += waves * THREAD_INSTRUCTIONS * (1 + (1 - whole) * square);
    /* An edge goes an element at a time. In a small grid, the slowest workgroup is what the launch takes. */
    double waiting = whole < 1 && d.groups < FEW_GROUPS * profile->target->compute_units ? 1 : 1 - whole;
    d.round_trips = profile->depth * (1 + waiting * square);
    d.registers = WF_BASE_REGISTERS + (int)(square * (loaded + 0.5));
    return d;
}

wf_demand wf_transpose_demand(wf_schedule *s, const wf_plan *plan, int pass, wf_step_demand *by_step)
{
    (void)pass;
    wf_profile profile = profile_of(s, plan);
    profile.by_step = by_step;
    return demand_of(&profile, &plan->geometry);
}

/* Offers the draft's squares in tiles of each shape. */
static void offer_tiles(wf_plan *plan, const wf_profile *profile, double handicap, wf_contest *contest)
{
    wf_geometry *g = &plan->geometry;
    wf_transpose_geometry *t = &g->transpose;
    int64_t squares[2], planes = wf_typical(profile->s, plan->kept);
    for (int i = 0; i < 2; i++) {
        int64_t length = wf_typical(profile->s, t->sides[i].axis.extent);
        squares[i] = wf_ceil_div(length, t->sides[i].vector);
        planes = wf_ceil_div(planes, length);
    }
    g->block = wf_last_block(profile->target, plan);
    for (int along = 1; along <= wf_min(TILE_THREADS, wf_ceil_pow2(squares[0])); along *= 2) {
        t->sides[0].lanes = along;
        t->sides[1].lanes = (int)wf_min(TILE_THREADS / along, wf_ceil_pow2(squares[1]));
        int threads = along * t->sides[1].lanes;
        int64_t tiles = planes * wf_ceil_div(squares[0], along) * wf_ceil_div(squares[1], t->sides[1].lanes);
        g->groups = wf_ceil_div(tiles * threads, g->block);
        wf_demand d = demand_of(profile, g);
        if (g->block % threads == 0 && d.registers <= MOST_REGISTERS)
            wf_offer(contest, g, handicap * wf_score(profile->target, &d, 1));
    }
}

void wf_propose_transpose(wf_planner *p, wf_plan *plan, wf_contest *contest)
{
    wf_transpose_geometry *t = &wf_draft(plan, WF_GEOMETRY_TRANSPOSE)->transpose;
    wf_axis across, parted;
    /* A map's parts keep a store in place from needing a second launch, which matters more if it is small. */
    if ((wf_concat_parts(p, plan, &parted) > 1 && wf_typical(p->schedule, plan->kept) <= WF_SMALL_MAP) ||
        !find_transposed_axis(p, plan, &across))
        return;
    wf_size period = wf_shortest_run(p, plan, 1);
    t->sides[0].axis =
        (wf_axis){1, wf_size_divides(p->sizes, across.stride, period, NULL) ? period : across.stride};
    t->sides[1].axis = across;
    wf_profile profile = profile_of(p->schedule, plan);
    int longest = (int)wf_min(LONGEST_SIDE, wf_natural_vector(plan, WF_VAR_KEPT)), first[2];
    for (int i = 0; i < 2; i++)
        first[i] = (int)wf_min(longest, wf_typical(p->schedule, t->sides[i].axis.extent));
    for (t->sides[0].vector = first[0]; t->sides[0].vector; t->sides[0].vector /= 2)
        for (t->sides[1].vector = first[1]; t->sides[1].vector; t->sides[1].vector /= 2) {
            int square = t->sides[0].vector * t->sides[1].vector;
            if (square == 1 || (square * plan->steps.count <= MAX_UNROLLED_STEPS))
                offer_tiles(plan, &profile, wf_narrowness(square, first[0] * first[1]), contest);
        }
}

void wf_finish_transpose(wf_planner *p, wf_plan *plan)
{
    wf_geometry *g = &plan->geometry;
    const wf_transpose_geometry *t = &g->transpose;
    wf_size tiles = wf_size_div(p->sizes, plan->kept,
                                wf_size_mul(p->sizes, t->sides[0].axis.extent, t->sides[1].axis.extent));
    for (int i = 0; i < 2; i++) {
        wf_size side = (wf_size)t->sides[i].vector * t->sides[i].lanes;
        tiles = wf_size_mul(p->sizes, tiles, wf_size_ceil_div(p->sizes, t->sides[i].axis.extent, side));
        g->grid2d |= WF_SIZE_IS_DYNAMIC(t->sides[i].axis.extent);
    }
    g->groups = wf_size_ceil_div(p->sizes, tiles, g->block / (t->sides[0].lanes * t->sides[1].lanes));
}

void wf_explain_transpose(const wf_schedule *s, const wf_plan *plan, wf_text *text)
{
    const wf_transpose_geometry *t = &plan->geometry.transpose;
    int64_t elements = wf_typical(s, plan->kept);
    wf_text_printf(text, "%" PRId64 " element%s; a thread transposes %d x %d of them in registers", elements,
                   wf_plural(elements), t->sides[1].vector, t->sides[0].vector);
}

void wf_print_transpose_geometry(const wf_schedule *s, const wf_geometry *g, wf_text *text)
{
    for (int i = 0; i < 2; i++) {
        wf_text_printf(text, " side%d:", i);
        WF_PRINT_FIELD(g->transpose.sides[i].axis, stride);
        WF_PRINT_FIELD(g->transpose.sides[i].axis, extent);
        WF_PRINT_FIELD(g->transpose.sides[i], vector);
        WF_PRINT_FIELD(g->transpose.sides[i], lanes);
    }
}
