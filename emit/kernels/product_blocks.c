/* product_blocks.c: one round of a product of two block types. Each group of 16 or 32 along k is summed in
 * integers, and then scaled into the f32 sums:
 *
 *     sum of (s q) (t (r - z) + o)  =  s (t (sum of q r - z sum of q) + o sum of q)
 */
#include "emit/kernels/product.h"

enum { MOST_FRAGMENTS = 8, MOST_SLICES = 2, UNIT_WORDS = 4 };

/* What a lane holds of one operand, for a stretch of k that is whole slices and whole groups. */
typedef struct {
    const wf_staging *from;
    int side;
    wf_fragment fragments[MOST_FRAGMENTS][MOST_SLICES];
} operand;

/* For each of a lane's sums in one fragment. `second` is the offset or minus the zero, or else the total. */
typedef struct {
    wf_chunk scale, second;
} factors;

static int span_units(const wf_product *p)
{
    return wf_slice_units(p->in) > WF_LONGEST_GROUP / WF_UNIT_BYTES ? wf_slice_units(p->in)
                                                                    : WF_LONGEST_GROUP / WF_UNIT_BYTES;
}

static void read_operand(const wf_product *p, operand *x, int unit)
{
    int slice = wf_slice_units(p->in);
    for (int i = 0; i < p->g->tiling.fragments[x->side]; i++)
        for (int s = 0; s * slice < span_units(p); s++)
            x->fragments[i][s] = wf_wave_fragment(p, x->side, x->from, i, unit + s * slice);
}

static wf_ir read_factor(const wf_product *p, const operand *x, wf_factor which, wf_index line, int unit,
                         int units)
{
    wf_ir value = NULL;
    for (int u = unit; u < unit + (which == WF_TOTAL ? units : 1); u++) {
        wf_ir own = x->from->direct_units ? wf_direct_factor(p->e, x->from, which, u)
                                          : wf_read_factor(p->e, x->from, which, line, wf_wave_unit(p, u));
        value = value ? wf_ir_combine(p->e->b, WF_COMBINE_SUM, WF_F32, wf_single(value), wf_single(own)).at[0]
                      : own;
    }
    return value;
}

static wf_chunk read_for_sums(const wf_product *p, const operand *x, wf_factor which, int fragment, int unit,
                              int units)
{
    wf_emitter *e = p->e;
    wf_index lane = wf_weighted(e, p->in->layout->results[x->side].lane, p->lane), lines[WF_MAX_CHUNK];
    lane = wf_index_mul_add(e->ix, wf_wave_line(p, x->side, fragment), 1, lane);
    wf_chunk values = {.count = wf_lane_sums(p->in)};
    for (int i = 0; i < values.count; i++) {
        wf_index own = wf_weighted(e, p->in->layout->results[x->side].element, wf_index_constant(e->ix, i));
        lines[i] = wf_index_mul_add(e->ix, own, 1, lane);
        int same = 0;
        while (lines[same] != lines[i])
            same++;
        values.at[i] = same < i ? values.at[same] : read_factor(p, x, which, lines[i], unit, units);
    }
    return values;
}

static factors read_factors(const wf_product *p, const wf_step *step, const operand *x, int fragment,
                            int unit)
{
    int units = (int)step->bound / WF_UNIT_BYTES;
    factors f = {read_for_sums(p, x, WF_SCALE, fragment, unit, units), {0}};
    int zero = wf_zero_of(p->e->plan, step);
    if (zero && p->in->layout->direct && x->side == WF_COLUMNS)
        f.second = wf_single(wf_ir_int(p->e->b, WF_F32, -zero));
    else if (step->arity > WF_OFFSET_ARG && (!zero || p->in->layout->direct))
        f.second =
            read_for_sums(p, x, step->number.i == x->side ? WF_OFFSET : WF_TOTAL, fragment, unit, units);
    return f;
}

/* The integer sums of units `first` to `end` of the span. Word w of a lane's fragment belongs to unit
 * w * slice / 4 of its slice. Where an instruction is longer than a group, the rows' other words are zeros.
 */
static wf_chunk sum_group(const wf_product *p, const wf_fragment *rows, const wf_fragment *columns, int first,
                          int end)
{
    wf_builder *b = p->e->b;
    int slice = wf_slice_units(p->in), words = UNIT_WORDS / wf_slice_parts(p->in);
    wf_ir sums = wf_ir_no_sums(b, p->in);
    for (int s = first / slice; s * slice < end; s++) {
        unsigned kept = 0;
        for (int w = 0; w < UNIT_WORDS; w++) {
            int unit = s * slice + w * slice / UNIT_WORDS;
            kept |= (unsigned)(unit >= first && unit < end) << w;
        }
        wf_fragment row = {{wf_ir_keep_words(b, rows[s].units[0], kept)}};
        for (int part = 0; part < wf_slice_parts(p->in); part++)
            if (kept >> part * words & ((1U << words) - 1))
                sums = wf_ir_multiply(b, p->in, &row, &columns[s], part, sums);
    }
    return wf_ir_cast(b, WF_I32, WF_F32, wf_ir_sums(b, p->in, sums));
}

/* A group's sums are whole numbers that an f32 holds, so taking the zero off them is exact. */
static wf_chunk scaled(const wf_product *p, const wf_step *step, const factors *sides, wf_chunk x,
                       wf_chunk sums)
{
    wf_builder *b = p->e->b;
    const factors *inner = &sides[step->number.i], *outer = &sides[!step->number.i];
    bool has_zero = inner->second.count && wf_zero_of(p->e->plan, step);
    if (has_zero)
        x = wf_ir_op(b, WF_OP_FMA, WF_F32, (wf_chunk[]){inner->second, outer->second, x});
    x = wf_ir_op(b, WF_OP_MUL, WF_F32, (wf_chunk[]){inner->scale, x});
    if (inner->second.count && !has_zero)
        x = wf_ir_op(b, WF_OP_FMA, WF_F32, (wf_chunk[]){inner->second, outer->second, x});
    return wf_ir_op(b, WF_OP_FMA, WF_F32, (wf_chunk[]){outer->scale, x, sums});
}

static void multiply_group(wf_product *p, int product, const operand *a, const operand *b, int span,
                           int first)
{
    wf_emitter *e = p->e;
    const wf_step *step = &e->plan->steps.at[p->steps[product]];
    const int *fragments = p->g->tiling.fragments, end = first + (int)step->bound / WF_UNIT_BYTES;
    factors columns[MOST_FRAGMENTS];
    for (int j = 0; j < fragments[WF_COLUMNS]; j++)
        columns[j] = read_factors(p, step, b, j, span + first);
    for (int i = 0; i < fragments[WF_ROWS]; i++) {
        factors row = read_factors(p, step, a, i, span + first);
        for (int j = 0; j < fragments[WF_COLUMNS]; j++) {
            wf_chunk *sums = wf_sums_at(p, i, product, j);
            wf_chunk whole = sum_group(p, a->fragments[i], b->fragments[j], first, end);
            *sums = scaled(p, step, (factors[]){row, columns[j]}, whole, *sums);
        }
        if (p->in->cycles)
            wf_ir_keep_order(e->b);
    }
}

void wf_multiply_blocks(wf_product *p, const wf_staging *operands)
{
    const wf_tiling *t = &p->g->tiling;
    for (int span = 0; span < t->units / t->depth_waves; span += span_units(p)) {
        operand a = {.from = &operands[0], .side = WF_ROWS};
        read_operand(p, &a, span);
        for (int i = 0; i < p->count; i++) {
            operand b = {.from = &operands[1 + i], .side = WF_COLUMNS};
            read_operand(p, &b, span);
            int units = (int)p->e->plan->steps.at[p->steps[i]].bound / WF_UNIT_BYTES;
            for (int first = 0; first < span_units(p); first += units)
                multiply_group(p, i, &a, &b, span, first);
        }
        wf_ir_keep_order(p->e->b);
    }
}
