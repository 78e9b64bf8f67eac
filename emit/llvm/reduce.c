/* reduce.c: sums and extremes, within a thread and across a wave. The order is fixed, so the bits are too. */
#include <math.h>

#include "emit/llvm/arithmetic.h"

/* The hardware's maximum and minimum. The flag spares an instruction that would quieten each operand, and
 * allows any result for a NaN. */
static wf_ir ignoring_nans(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    (void)type;
    wf_ir extreme = WF_INTRINSIC(b, op == WF_OP_MINIMUM ? "llvm.minnum" : "llvm.maxnum", x[0], x[1]);
    wf_llvm.SetFastMathFlags(extreme, LLVMFastMathNoNaNs);
    return extreme;
}

static wf_op op_of(wf_combine how)
{
    return how == WF_COMBINE_SUM ? WF_OP_ADD : how == WF_COMBINE_MIN ? WF_OP_MINIMUM : WF_OP_MAXIMUM;
}

wf_chunk wf_ir_combine(wf_builder *b, wf_combine how, wf_type type, wf_chunk x, wf_chunk y)
{
    wf_chunk operands[] = {x, y};
    if (how == WF_COMBINE_SOFTMAX_MAX && is_real(type))
        return wf_apply(b, WF_SINGLY, ignoring_nans, WF_OP_MAXIMUM, type, operands);
    return wf_ir_op(b, op_of(how), type, operands);
}

static wf_ir combine(wf_builder *b, wf_combine how, wf_type type, wf_ir x, wf_ir y)
{
    return wf_ir_combine(b, how, type, (wf_chunk){1, {x}}, (wf_chunk){1, {y}}).at[0];
}

/* ---- Within a thread ---- */

/* Running sums. Several let the hardware overlap one addition with the next, and pack two into one. */
enum { SUMS = 4 };

static wf_ir add_up(wf_builder *b, wf_type type, wf_chunk sums)
{
    while (sums.count > 1) {
        int half = sums.count / 2;
        wf_chunk low = {.count = half};
        wf_chunk high = {.count = half};
        for (int i = 0; i < half; i++) {
            low.at[i] = sums.at[i];
            high.at[i] = sums.at[half + i];
        }
        wf_chunk next = wf_ir_combine(b, WF_COMBINE_SUM, type, low, high);
        if (sums.count % 2)
            next.at[next.count++] = sums.at[sums.count - 1];
        sums = next;
    }
    return sums.at[0];
}

/* Adds terms[0], or terms[0] * terms[1], to the first of the running sums. */
static void accumulate(wf_builder *b, wf_type type, wf_chunk *terms, bool products, wf_chunk *sums)
{
    int count = terms[0].count;
    wf_chunk *so_far = &terms[products ? 2 : 1];
    *so_far = *sums;
    so_far->count = count;
    if (sums->count == 0) {
        *sums = products ? wf_ir_op(b, WF_OP_MUL, type, terms) : terms[0];
    } else {
        wf_chunk next = wf_ir_op(b, products ? WF_OP_FMA : WF_OP_ADD, type, terms);
        for (int i = 0; i < count; i++)
            sums->at[i] = next.at[i];
    }
    terms[0].count = terms[1].count = 0;
}

/* The sum of x, or of x * y. */
static wf_ir sum(wf_builder *b, wf_type type, const wf_chunk *x, const wf_chunk *y, int count)
{
    wf_chunk sums = {0};
    wf_chunk terms[3] = {0};
    int width = b->target->packed_f32 && type == WF_F32 ? SUMS : SUMS / 2;
    for (int c = 0; c < count; c++) {
        for (int i = 0; i < x[c].count || (y && i < y[c].count); i++) {
            terms[0].at[terms[0].count++] = chunk_at(&x[c], i);
            if (y)
                terms[1].at[terms[1].count++] = chunk_at(&y[c], i);
            if (terms[0].count == width)
                accumulate(b, type, terms, y != NULL, &sums);
        }
    }
    if (terms[0].count)
        accumulate(b, type, terms, y != NULL, &sums);
    return add_up(b, type, sums);
}

wf_ir wf_ir_dot(wf_builder *b, wf_type type, const wf_chunk *x, const wf_chunk *y, int count)
{
    return sum(b, type, x, y, count);
}

/* Whether a maximum or minimum that propagates NaN would take several instructions at each step. */
static bool nans_are_costly(wf_builder *b, wf_combine how, wf_type type)
{
    return (how == WF_COMBINE_MAX || how == WF_COMBINE_MIN) &&
           (type == WF_F64 || (type == WF_F32 && !b->target->nan_extremes));
}

wf_ir wf_ir_fold(wf_builder *b, wf_combine how, wf_type type, const wf_chunk *chunks, int count)
{
    if (how == WF_COMBINE_SUM)
        return sum(b, type, chunks, NULL, count);
    bool nans_apart = nans_are_costly(b, how, type);
    wf_ir best = NULL;
    for (int c = 0; c < count; c++) {
        for (int i = 0; i < chunks[c].count; i++) {
            wf_ir x[] = {best, chunks[c].at[i]};
            if (!best)
                best = x[1];
            else
                best = nans_apart ? ignoring_nans(b, op_of(how), type, x) : combine(b, how, type, x[0], x[1]);
        }
    }
    if (!nans_apart || (count == 1 && chunks[0].count == 1))
        return best;
    /* A sum of squares is NaN exactly if one of the elements is. */
    wf_ir any_nan = is_nan(b, sum(b, type, chunks, chunks, count));
    return wf_ir_select(b, any_nan, wf_real_like(best, NAN), best);
}

/* ---- Across a wave ---- */

/* A distance of 0 stands for the chip's final broadcast. */
static wf_ir move(wf_builder *b, wf_ir x, int distance, int width)
{
    LLVMTypeRef type = type_of(x);
    int count = type == b->i64 || type == b->f64 ? 2 : 1;
    wf_ir raw = type == b->i1 ? resize(b, x, b->i32, false) : reinterpret(b, x, wf_raw_type(b, 4 * count));
    wf_ir words[2];
    for (int i = 0; i < count; i++) {
        wf_ir part = wf_element(b, raw, i);
        words[i] = distance ? b->chip->exchange(b, part, distance, width) : b->chip->broadcast(b, part);
    }
    raw = wf_vector(b, words, count);
    return type == b->i1 ? resize(b, raw, type, false) : reinterpret(b, raw, type);
}

wf_ir wf_ir_from_lane(wf_builder *b, wf_ir x, wf_ir lane)
{
    int count = type_of(x) == b->i64 || type_of(x) == b->f64 ? 2 : 1;
    wf_ir raw = reinterpret(b, x, wf_raw_type(b, 4 * count)), words[2];
    lane = binary_by(b, LLVMAnd, lane, b->target->wave_size - 1);
    for (int i = 0; i < count; i++)
        words[i] = b->chip->from_lane(b, wf_element(b, raw, i), lane);
    return reinterpret(b, wf_vector(b, words, count), type_of(x));
}

/* Turns a float's bits into an integer that sorts the same way, and back. */
static wf_ir flip_negatives(wf_builder *b, wf_ir bits)
{
    wf_ir sign = binary_by(b, LLVMAShr, bits, wf_llvm.GetIntTypeWidth(type_of(bits)) - 1);
    return binary(b, LLVMXor, bits, binary_by(b, LLVMLShr, sign, 1));
}

/* As integers, with NaN beyond the infinity that wins, each step is one instruction and still propagates NaN.
 */
static wf_ir reduce_as_integers(wf_builder *b, wf_combine how, wf_type type, wf_ir x, int width)
{
    wf_type whole = type == WF_F64 ? WF_I64 : WF_I32;
    wf_ir winner = wf_real_like(x, copysign(NAN, how == WF_COMBINE_MAX ? 1 : -1));
    wf_ir bits = reinterpret(b, wf_ir_select(b, is_nan(b, x), winner, x), wf_llvm_type(b, whole));
    bits = flip_negatives(b, wf_ir_wave_reduce(b, how, whole, flip_negatives(b, bits), width));
    return reinterpret(b, bits, type_of(x));
}

wf_ir wf_ir_wave_reduce(wf_builder *b, wf_combine how, wf_type type, wf_ir x, int width)
{
    if (nans_are_costly(b, how, type) && width > 4)
        return reduce_as_integers(b, how, type, x, width);
    for (int distance = 1; distance < width; distance *= 2)
        x = combine(b, how, type, move(b, x, distance, width), x);
    return width == b->target->wave_size && b->chip->broadcast ? move(b, x, 0, width) : x;
}
