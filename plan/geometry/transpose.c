/* transpose.c: pointwise work on tensors that are contiguous along different axes. A thread turns a small
 * square in its registers, and a tile is 8 x 8 threads, so both sides move whole cache lines without LDS or a
 * barrier. */
#include "plan/geometry/kinds.h"

enum { TILE_THREADS = 64, TILE_SIDE = 8, BLOCK = 256 };

/* An axis, other than the space's fastest, along which some tensor is contiguous. */
static bool find_transposed_axis(wf_planner *p, const wf_plan *plan, wf_axis *axis)
{
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        if (!wf_is_access(step) || wf_innermost_scale(step->index, WF_VAR_KEPT) <= 1)
            continue;
        for (int t = 0; t < step->index->count; t++) {
            const wf_term *term = &step->index->terms[t];
            if (term->scale == 1 && wf_whole_axis(p, plan, term->atom, axis) && axis->stride != 1)
                return true;
        }
    }
    return false;
}

/* The square is unrolled, so its side is paid for in compile time; a small tensor would not earn that back.
 */
static int square_side(const wf_planner *p, const wf_plan *plan)
{
    int64_t elements = wf_typical(p->schedule, plan->kept), steps = plan->steps.count;
    int side = steps <= 12 && elements >= 1 << 14 ? 8 : steps <= 48 && elements >= 1 << 11 ? 4 : 2;
    return (int)wf_min(wf_natural_vector(plan, WF_VAR_KEPT), side);
}

bool wf_choose_transpose(wf_planner *p, wf_plan *plan)
{
    wf_geometry *g = &plan->geometry;
    wf_transpose_geometry *t = &g->transpose;
    wf_axis across, parted;
    /* A map's parts keep a store in place from needing a second launch, which matters more if it is small. */
    if ((wf_concat_parts(p, plan, &parted) > 1 && wf_typical(p->schedule, plan->kept) <= WF_SMALL_MAP) ||
        !find_transposed_axis(p, plan, &across))
        return false;
    wf_size period = wf_shortest_run(p, plan, 1);
    if (!wf_size_divides(p->sizes, across.stride, period, NULL))
        period = across.stride;
    t->sides[0].axis = (wf_axis){1, period};
    t->sides[1].axis = across;

    int64_t squares[2];
    for (int i = 0; i < 2; i++) {
        int64_t length = wf_typical(p->schedule, t->sides[i].axis.extent);
        t->sides[i].vector = (int)wf_max(1, wf_min(square_side(p, plan), length));
        squares[i] = wf_ceil_pow2(wf_ceil_div(length, t->sides[i].vector));
    }
    t->sides[1].lanes = (int)wf_min(squares[1], TILE_THREADS / wf_min(squares[0], TILE_SIDE));
    t->sides[0].lanes = (int)wf_min(squares[0], TILE_THREADS / t->sides[1].lanes);

    wf_size tiles = wf_size_div(p->sizes, plan->kept, wf_size_mul(p->sizes, period, across.extent));
    for (int i = 0; i < 2; i++) {
        wf_size side = (wf_size)t->sides[i].vector * t->sides[i].lanes;
        tiles = wf_size_mul(p->sizes, tiles, wf_size_ceil_div(p->sizes, t->sides[i].axis.extent, side));
    }
    g->block = wf_block_in_stage(p, plan, BLOCK);
    g->groups = wf_size_ceil_div(p->sizes, tiles, g->block / (t->sides[0].lanes * t->sides[1].lanes));
    g->grid2d = WF_SIZE_IS_DYNAMIC(period) || WF_SIZE_IS_DYNAMIC(across.extent);
    return true;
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
