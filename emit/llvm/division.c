/* division.c: div, floordiv and mod of floats. The hardware's exact division takes about 11 instructions, so
 * a divisor that a whole chunk shares is inverted once, in ways that still give the same bits. */
#include <math.h>

#include "emit/llvm/arithmetic.h"

enum { WORTH_INVERTING = 4 }; /* elements */

static wf_ir quotient(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    (void)op, (void)type;
    return f_div(b, x[0], x[1]);
}

static wf_ir fast_quotient(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    (void)op, (void)type;
    return f_mul(b, x[0], wf_approximate(b, WF_APPROX_RCP, x[1]));
}

/* Python's: the remainder takes the divisor's sign, and the quotient is the whole number that goes with it.
 */
static wf_ir floored_division(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    (void)type;
    wf_ir zero = wf_real_like(x[0], 0);
    wf_ir one = wf_real_like(x[0], 1);
    wf_ir rest = wf_call_library(b, "fmod", 2, x);
    wf_ir divides = fcmp(b, LLVMRealOEQ, rest, zero);
    wf_ir negative_rest = fcmp(b, LLVMRealOLT, rest, zero);
    wf_ir signs_differ = binary(b, LLVMXor, negative_rest, fcmp(b, LLVMRealOLT, x[1], zero));
    if (op == WF_OP_MOD) {
        wf_ir moved = wf_ir_select(b, signs_differ, f_add(b, rest, x[1]), rest);
        return wf_ir_select(b, divides, f_copysign(b, zero, x[1]), moved);
    }
    wf_ir near = f_div(b, f_sub(b, x[0], rest), x[1]);
    wf_ir too_high = wf_ir_and(b, signs_differ, wf_ir_not(b, divides));
    near = wf_ir_select(b, too_high, f_sub(b, near, one), near);
    wf_ir whole = WF_INTRINSIC(b, "llvm.floor", near);
    wf_ir too_low = fcmp(b, LLVMRealOGT, f_sub(b, near, whole), wf_real_like(near, 0.5));
    whole = wf_ir_select(b, too_low, f_add(b, whole, one), whole);
    wf_ir plain = f_div(b, x[0], x[1]);
    wf_ir is_zero = fcmp(b, LLVMRealOEQ, near, zero);
    whole = wf_ir_select(b, is_zero, f_copysign(b, zero, plain), whole);
    return wf_ir_select(b, fcmp(b, LLVMRealOEQ, x[1], zero), plain, whole);
}

/* Four instructions an element, and no branch.
 *
 * high + low is 1 / d to about 2^-80, so the fma gives x / d rounded to f64 from a value that close. A
 * quotient of two floats either lies on a rounding boundary of f32, and then comes out exactly, or is at
 * least 2^-49 of itself away from one. So the second rounding is that of the true quotient. `high` is cut
 * short to give `low` its sign, which keeps infinities and zeros whole. */
static wf_chunk divide_through_f64(wf_builder *b, wf_chunk x, wf_ir divisor)
{
    wf_ir d = convert(b, LLVMFPExt, divisor, b->f64);
    wf_ir one = wf_real_like(d, 1);
    wf_ir inverse = f_div(b, one, d);
    wf_ir high = f_scale(b, inverse, 1 - 0x1p-30);
    wf_ir low = f_mul(b, f_fma(b, f_neg(b, d), high, one), inverse);
    low = wf_ir_select(b, is_nan(b, low), high, low); /* d is zero or infinite */
    for (int i = 0; i < x.count; i++) {
        wf_ir wide = convert(b, LLVMFPExt, x.at[i], b->f64);
        x.at[i] = convert(b, LLVMFPTrunc, f_fma(b, wide, high, f_mul(b, wide, low)), b->f32);
    }
    return x;
}

/* Whether d is within [2^-60, 2^60] and each |x| is 0 or within [2^-64, 2^64). */
static wf_ir in_safe_range(wf_builder *b, wf_chunk x, wf_ir d)
{
    wf_ir total = NULL;
    wf_ir least = NULL;
    for (int i = 0; i < x.count; i++) {
        wf_ir magnitude = f_abs(b, x.at[i]);
        /* The shift drops the sign, and the subtraction wraps a zero round to the top. */
        wf_ir key = binary_by(b, LLVMAdd, binary_by(b, LLVMShl, reinterpret(b, x.at[i], b->i32), 1), -1);
        total = i ? f_add(b, total, magnitude) : magnitude;
        least = i ? wf_ir_min(b, least, key) : key;
    }
    wf_ir safe = fcmp(b, LLVMRealOGE, d, wf_real_like(d, 0x1p-60));
    safe = wf_ir_and(b, safe, fcmp(b, LLVMRealOLE, d, wf_real_like(d, 0x1p60)));
    safe = wf_ir_and(b, safe, fcmp(b, LLVMRealOLT, total, wf_real_like(d, 0x1p64)));
    return wf_ir_and(b, safe, icmp(b, LLVMIntUGE, least, word(b, (127U - 64) << 24)));
}

/* Markstein's correction, where nothing can overflow or underflow; the full division elsewhere.
 *
 * x / d less the corrected quotient is under 3 * 2^-25 ulp before the last rounding. The few pairs of
 * mantissas whose quotient comes that near a rounding boundary can be listed, and all of them round the right
 * way. */
static wf_chunk divide_by_correction(wf_builder *b, const wf_chunk *operands)
{
    wf_chunk x = operands[0];
    wf_ir d = operands[1].at[0];
    wf_ir inverse = f_div(b, wf_real_like(d, 1), d);
    wf_ir safe = in_safe_range(b, x, d);
    for (int i = 0; i < x.count; i++) {
        wf_ir rough = f_mul(b, x.at[i], inverse);
        wf_ir excess = f_fma(b, rough, d, f_neg(b, x.at[i]));
        x.at[i] = f_fma(b, f_neg(b, excess), inverse, rough); /* these signs keep that of a zero */
    }
    wf_block before = wf_ir_current_block(b);
    wf_block slow = wf_ir_new_block(b);
    wf_block after = wf_ir_new_block(b);
    wf_ir_branch(b, safe, after, slow);
    wf_ir_enter(b, slow);
    wf_chunk full = wf_apply(b, WF_IN_A_LOOP, quotient, WF_OP_DIV, WF_F32, operands);
    slow = wf_ir_current_block(b);
    wf_ir_jump(b, after);
    wf_ir_enter(b, after);
    for (int i = 0; i < x.count; i++) {
        x.at[i] = wf_ir_phi(b, x.at[i], before);
        wf_ir_phi_add(b, x.at[i], full.at[i], slow);
    }
    return x;
}

wf_chunk wf_real_division(wf_builder *b, wf_op op, wf_type type, const wf_chunk *operands)
{
    if (op != WF_OP_DIV)
        return wf_apply(b, WF_IN_A_LOOP, floored_division, op, type, operands);
    wf_ir divisor = operands[1].at[0];
    bool shared = operands[1].count == 1;
    double constant = shared ? wf_constant_value(divisor) : NAN;
    int exponent = 0;
    if (fabs(frexp(constant, &exponent)) == 0.5 && exponent > -126 && exponent < 126)
        return wf_ir_op(b, WF_OP_MUL, type,
                        (wf_chunk[]){operands[0], {1, {wf_real_like(divisor, 1 / constant)}}});
    if (type == WF_F32 && b->fast_math)
        return wf_apply(b, WF_IN_PAIRS, fast_quotient, op, type, operands);
    bool many = shared && operands[0].count >= WORTH_INVERTING;
    if (type == WF_F32 && b->target->fast_f64 && (many || !isnan(constant)))
        return divide_through_f64(b, operands[0], divisor);
    if (type == WF_F32 && many && !(constant <= 0))
        return divide_by_correction(b, operands);
    return wf_apply(b, WF_SINGLY, quotient, op, type, operands);
}
