/* power.c: pow, exact wherever the result fits the type.
 *
 * The vendor's library is an ulp or so off, even for 2^k and 10^k, and a cast to an integer then shows it. We
 * keep its special cases and correct its result z by the factor 2^(y log2 x - log2 z), with both logarithms
 * in twice the type's precision.
 */
#include <math.h>

#include "emit/llvm/arithmetic.h"

/* A number that is the sum of two floats, the second within a few ulp of the first. */
typedef struct {
    wf_ir high, low;
} wide;

static wide wide_product(wf_builder *b, wide x, wide y)
{
    wf_ir high = f_mul(b, x.high, y.high);
    wf_ir low = f_fma(b, x.high, y.high, f_neg(b, high));
    return (wide){high, f_fma(b, x.high, y.low, f_fma(b, x.low, y.high, low))};
}

/* x must be zero, or larger than y. */
static wide wide_sum(wf_builder *b, wide x, wide y)
{
    wf_ir high = f_add(b, x.high, y.high);
    wf_ir lost = f_sub(b, y.high, f_sub(b, high, x.high));
    return (wide){high, f_add(b, lost, f_add(b, x.low, y.low))};
}

static wide widen(wf_ir x) { return (wide){x, wf_real_like(x, -0.0)}; }

/* 2 log2(e) / n: a coefficient of log2((1 + s) / (1 - s)). */
static wide coefficient(wf_type type, wf_ir like, int n)
{
    const double top = 2 * M_LOG2E, top_rest = 4.0710547481862066e-17;
    double high = type == WF_F32 ? (float)(top / n) : top / n;
    return (wide){wf_real_like(like, high), wf_real_like(like, (fma(-high, n, top) + top_rest) / n)};
}

/* The m of |x| = m 2^exponent, between the roots of 1/2 and of 2. Arbitrary unless x is finite and not 0. */
static wf_ir split(wf_builder *b, wf_type type, wf_ir x, wf_ir *exponent)
{
    enum { LIFT = 64 };
    bool single = type == WF_F32;
    int fraction_bits = single ? 23 : 52;
    LLVMTypeRef integer = single ? b->i32 : b->i64;
    wf_ir size = f_abs(b, x);
    wf_ir is_denormal = fcmp(b, LLVMRealOLT, size, wf_real_like(x, single ? 0x1p-126 : 0x1p-1022));
    wf_ir bits =
        reinterpret(b, wf_ir_select(b, is_denormal, f_scale(b, size, ldexp(1, LIFT)), size), integer);
    wf_ir above = binary(b, LLVMSub, bits, reinterpret(b, wf_real_like(x, M_SQRT1_2), integer));
    wf_ir whole = binary_by(b, LLVMAShr, above, fraction_bits);
    wf_ir lift = wf_ir_select(b, is_denormal, word(b, LIFT), word(b, 0));
    *exponent = convert(b, LLVMSIToFP, binary(b, LLVMSub, resize(b, whole, b->i32, true), lift), type_of(x));
    return reinterpret(b, binary(b, LLVMSub, bits, binary_by(b, LLVMShl, whole, fraction_bits)), type_of(x));
}

/* (m - 1) / (m + 1) */
static wide series_argument(wf_builder *b, wf_ir m)
{
    wf_ir one = wf_real_like(m, 1);
    wf_ir top = f_sub(b, m, one);
    wf_ir bottom = f_add(b, m, one);
    wf_ir lost = f_sub(b, m, f_sub(b, bottom, one));
    wf_ir inverse = f_div(b, one, bottom);
    wf_ir high = f_mul(b, top, inverse);
    wf_ir minus_high = f_neg(b, high);
    wf_ir rest = f_fma(b, minus_high, lost, f_fma(b, minus_high, bottom, top));
    return (wide){high, f_mul(b, rest, inverse)};
}

/* log2 |x|. Only the first two terms of the series are large enough to need a low part. */
static wide wide_log2(wf_builder *b, wf_type type, wf_ir x)
{
    wf_ir exponent = NULL;
    wide s = series_argument(b, split(b, type, x, &exponent));
    wide square = wide_product(b, s, s);
    int last = type == WF_F32 ? 13 : 25;
    wf_ir tail = coefficient(type, x, last).high;
    for (int n = last - 2; n > 3; n -= 2)
        tail = f_fma(b, tail, square.high, coefficient(type, x, n).high);
    wide sum = wide_sum(b, coefficient(type, x, 3), widen(f_mul(b, tail, square.high)));
    sum = wide_sum(b, coefficient(type, x, 1), wide_product(b, sum, square));
    return wide_sum(b, widen(exponent), wide_product(b, sum, s));
}

wf_ir wf_real_power(wf_builder *b, wf_type type, const wf_ir *x)
{
    wf_ir rough = wf_call_library(b, "pow", 2, x);
    wide of_base = wide_log2(b, type, x[0]);
    wide of_rough = wide_log2(b, type, rough);
    wf_ir high = f_fma(b, x[1], of_base.high, f_neg(b, of_rough.high));
    wf_ir low = f_fma(b, x[1], of_base.low, f_neg(b, of_rough.low));
    wf_ir error = f_scale(b, f_add(b, high, low), M_LN2);
    /* False for a result that is 0, infinite or NaN, and for an infinite exponent. */
    wf_ir size = f_abs(b, rough);
    wf_ir is_ordinary = fcmp(b, LLVMRealOLT, f_abs(b, f_mul(b, rough, error)), size);
    return wf_ir_select(b, is_ordinary, f_fma(b, rough, error, rough), rough);
}
