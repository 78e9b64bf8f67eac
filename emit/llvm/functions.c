/* functions.c: the float functions that have an error bound, which docs/numerics.md states.
 *
 * The f32 activations are built here from the hardware's exp2 and reciprocal, without branches and mostly
 * from packed instructions. Everything else comes from the vendor's library. No formula may reach inf / inf
 * or inf - inf where the true result is tame. The polynomials are minimax fits, highest power first.
 */
#include <math.h>

#include "emit/llvm/arithmetic.h"

#define SQRT_2_OVER_PI 0.7978845608028654
#define GELU_CUBIC 0.044715

static wf_ir plus(wf_builder *b, wf_ir x, double y) { return f_add(b, x, wf_real_like(x, y)); }

static wf_ir affine(wf_builder *b, wf_ir x, double slope, double offset)
{
    return f_fma(b, x, wf_real_like(x, slope), wf_real_like(x, offset));
}

static wf_ir polynomial(wf_builder *b, wf_ir x, const float *coefficients, size_t count)
{
    wf_ir sum = wf_real_like(x, coefficients[0]);
    for (size_t i = 1; i < count; i++)
        sum = f_fma(b, sum, x, wf_real_like(x, coefficients[i]));
    return sum;
}

static wf_ir select_below(wf_builder *b, wf_ir x, double limit, wf_ir below, wf_ir otherwise)
{
    return wf_ir_select(b, fcmp(b, LLVMRealOLT, x, wf_real_like(x, limit)), below, otherwise);
}

/* ---- Exponentials ---- */

/* Adding this rounds to a whole number n, and leaves the exponent field of 2^n in the low bits. */
#define ROUNDER (0x1.8p23 + 127)

static wf_ir any_exponent(wf_builder *b, wf_ir n)
{
    return at_most(b, at_least(b, n, ROUNDER - 126), ROUNDER + 127);
}
static wf_ir no_positive_exponent(wf_builder *b, wf_ir n)
{
    return at_most(b, at_least(b, n, ROUNDER - 126), ROUNDER);
}

static wf_ir power_of_two(wf_builder *b, wf_ir n)
{
    return reinterpret(b, binary_by(b, LLVMShl, reinterpret(b, n, b->i32), 23), b->f32);
}

/* Splits 2^(x * log2_base) into a normal power of two and 2^rest. The rest is at most 1/2 unless `limit`
 * holds the power back, and it alone carries an infinity or a NaN. Both parts of log2(e) are positive. */
static wf_ir split_exponent(wf_builder *b, wf_ir x, double log2_base, wf_ir (*limit)(wf_builder *, wf_ir),
                            wf_ir *scale)
{
    double high = (float)log2_base;
    wf_ir n = wf_each(b, limit, affine(b, x, high, ROUNDER));
    *scale = wf_each(b, power_of_two, n);
    wf_ir rest = f_fma(b, x, wf_real_like(x, high), f_sub(b, wf_real_like(x, ROUNDER), n));
    return high == log2_base ? rest : f_fma(b, x, wf_real_like(x, log2_base - high), rest);
}

static wf_ir rough_exponential(wf_builder *b, wf_ir x, double log2_base)
{
    return wf_approximate(b, WF_APPROX_EXP2, log2_base == 1 ? x : f_scale(b, x, log2_base));
}

static wf_ir exponential(wf_builder *b, wf_ir x, double log2_base)
{
    if (b->fast_math)
        return rough_exponential(b, x, log2_base);
    wf_ir scale = NULL;
    wf_ir rest = split_exponent(b, x, log2_base, any_exponent, &scale);
    return f_mul(b, wf_approximate(b, WF_APPROX_EXP2, rest), scale);
}

/* 1 / (1 + 2^t) */
static wf_ir rough_logistic(wf_builder *b, wf_ir t)
{
    return wf_approximate(b, WF_APPROX_RCP, plus(b, wf_approximate(b, WF_APPROX_EXP2, t), 1));
}

/* factor * sigmoid(x), as factor / (scale + 2^-rest) * scale, which neither overflows nor flushes early. */
static wf_ir times_sigmoid(wf_builder *b, wf_ir factor, wf_ir x)
{
    wf_ir scale = NULL;
    wf_ir result = NULL;
    if (b->fast_math) {
        result = rough_logistic(b, f_scale(b, x, -M_LOG2E));
    } else {
        wf_ir rest = split_exponent(b, x, M_LOG2E, no_positive_exponent, &scale);
        wf_ir sum = f_add(b, wf_approximate(b, WF_APPROX_EXP2, f_neg(b, rest)), scale);
        result = wf_approximate(b, WF_APPROX_RCP, sum);
    }
    if (factor)
        result = f_mul(b, result, factor);
    return scale ? f_mul(b, result, scale) : result;
}

/* ---- Functions in two pieces ---- */

/* An odd function, from its value near zero and its magnitude from `limit` on. */
static wf_ir join_odd(wf_builder *b, wf_ir x, double limit, wf_ir near, wf_ir far)
{
    wf_ir results[2];
    int count = is_vector(x) ? 2 : 1;
    for (int i = 0; i < count; i++) {
        wf_ir x_i = wf_element(b, x, i);
        wf_ir near_i = wf_element(b, near, i);
        wf_ir far_i = wf_element(b, far, i);
        results[i] = f_copysign(b, select_below(b, f_abs(b, x_i), limit, near_i, far_i), x_i);
    }
    return wf_vector(b, results, count);
}

static wf_ir hyperbolic_tangent(wf_builder *b, wf_ir x)
{
    /* (tanh(x) / x - 1) / x^2 in x^2, below 0.75 */
    static const float series[] = {-0.0047694277F, 0.019664837F, -0.0533902273F, 0.133265212F, -0.333330691F};
    wf_ir square = f_mul(b, x, x);
    wf_ir near = f_fma(b, f_mul(b, polynomial(b, square, series, WF_COUNT(series)), square), x, x);
    wf_ir far = affine(b, rough_logistic(b, wf_each(b, f_abs, f_scale(b, x, 2 * M_LOG2E))), -2, 1);
    return join_odd(b, x, 0.75, near, far);
}

/* The normal distribution's mass beyond |x| * stretch, with an error relative to itself. */
static wf_ir normal_tail(wf_builder *b, wf_ir x, double stretch)
{
    /* tail(a) exp(a^2 / 2) / t in t = 1 / (1 + 5a / 16), for a up to 14 */
    static const float series[] = {0.0301261172F, -0.112979725F, 0.0988183245F, 0.0359605812F,
                                   0.0826991722F, 0.116955578F,  0.12367405F,   0.124745928F};
    wf_ir t = wf_approximate(b, WF_APPROX_RCP, affine(b, wf_each(b, f_abs, x), 0.3125 * stretch, 1));
    wf_ir ratio = f_mul(b, polynomial(b, t, series, WF_COUNT(series)), t);
    return f_mul(b, ratio, rough_exponential(b, f_mul(b, x, x), -0.5 * stretch * stretch * M_LOG2E));
}

static wf_ir error_function(wf_builder *b, wf_ir x)
{
    /* erf(x) / x - 1 in x^2, below 1 */
    static const float series[] = {-0.000563136826F, 0.00491753919F, -0.0267113019F,
                                   0.112801798F,     -0.37612325F,   0.128379121F};
    wf_ir near = f_fma(b, polynomial(b, f_mul(b, x, x), series, WF_COUNT(series)), x, x);
    return join_odd(b, x, 1, near, affine(b, normal_tail(b, x, M_SQRT2), -2, 1));
}

static wf_ir one_if_positive(wf_builder *b, wf_ir x)
{
    return plus(b, f_copysign(b, wf_real_like(x, 0.5), x), 0.5);
}

/* The distribution function is |1 - tail| on the right and |0 - tail| on the left. */
static wf_ir gelu(wf_builder *b, wf_ir x)
{
    wf_ir step = wf_each(b, one_if_positive, x);
    return f_mul(b, x, wf_each(b, f_abs, f_sub(b, step, normal_tail(b, x, 1))));
}

/* 2u * scale, for the u of 0.5 x (1 + tanh u) = x / (1 + exp(-2u)). The second form does not cancel. */
static wf_ir gelu_tanh_argument(wf_builder *b, wf_ir x, double scale)
{
    double linear = 2 * SQRT_2_OVER_PI * scale;
    return f_mul(b, affine(b, f_mul(b, x, x), linear * GELU_CUBIC, linear), x);
}

/* ---- The rest ---- */

static wf_ir reciprocal_root(wf_builder *b, wf_ir x)
{
    if (b->fast_math)
        return wf_approximate(b, WF_APPROX_RSQ, x);
    wf_ir lift = select_below(b, x, 0x1p-126, wf_real_like(x, 0x1p16), wf_real_like(x, 1));
    return f_mul(b, wf_approximate(b, WF_APPROX_RSQ, f_mul(b, f_mul(b, x, lift), lift)), lift);
}

static wf_ir own_f32(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    (void)type;
    switch (op) {
    case WF_OP_EXP: return exponential(b, x[0], M_LOG2E);
    case WF_OP_EXP2: return exponential(b, x[0], 1);
    case WF_OP_LOG: return WF_INTRINSIC(b, "llvm.log", x[0]);
    case WF_OP_LOG2: return WF_INTRINSIC(b, "llvm.log2", x[0]);
    case WF_OP_RSQRT: return reciprocal_root(b, x[0]);
    case WF_OP_TANH: return hyperbolic_tangent(b, x[0]);
    case WF_OP_ERF: return error_function(b, x[0]);
    case WF_OP_SIGMOID: return times_sigmoid(b, NULL, x[0]);
    case WF_OP_SILU: return times_sigmoid(b, x[0], x[0]);
    case WF_OP_GELU: return gelu(b, x[0]);
    default: return f_mul(b, x[0], rough_logistic(b, gelu_tanh_argument(b, x[0], -M_LOG2E)));
    }
}

/* factor * sigmoid(x), from an exponential that cannot overflow. */
static wf_ir times_library_sigmoid(wf_builder *b, wf_ir factor, wf_ir x)
{
    wf_ir argument = f_neg(b, f_abs(b, x));
    wf_ir small = wf_call_library(b, "exp", 1, &argument);
    wf_ir top = f_mul(b, factor, select_below(b, x, 0, small, wf_real_like(x, 1)));
    return f_div(b, top, plus(b, small, 1));
}

static wf_ir from_library(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    static const char *const names[] = {
        [WF_OP_EXP] = "exp",   [WF_OP_EXP2] = "exp2", [WF_OP_LOG] = "log",
        [WF_OP_LOG2] = "log2", [WF_OP_SIN] = "sin",   [WF_OP_COS] = "cos",
        [WF_OP_TANH] = "tanh", [WF_OP_ERF] = "erf",   [WF_OP_RSQRT] = "rsqrt",
    };
    switch (op) {
    case WF_OP_POW: return wf_real_power(b, type, x);
    case WF_OP_SIGMOID: return times_library_sigmoid(b, wf_real_like(x[0], 1), x[0]);
    case WF_OP_SILU: return times_library_sigmoid(b, x[0], x[0]);
    case WF_OP_GELU_TANH: return times_library_sigmoid(b, x[0], gelu_tanh_argument(b, x[0], 1));
    case WF_OP_GELU: {
        wf_ir argument = f_scale(b, x[0], -M_SQRT1_2);
        return f_mul(b, x[0], f_scale(b, wf_call_library(b, "erfc", 1, &argument), 0.5));
    }
    default: return wf_call_library(b, names[op], 1, x);
    }
}

/* The exponents that a multiplication or two serve, special values included. */
static bool small_power(wf_builder *b, wf_type type, const wf_chunk *operands, wf_chunk *result)
{
    wf_chunk factors[] = {operands[0], operands[0]};
    wf_ir exponent = operands[1].at[0];
    for (int n = 1; n <= 3 && operands[1].count == 1; n++) {
        if (exponent != wf_real_like(exponent, n))
            continue;
        while (--n)
            factors[0] = wf_ir_op(b, WF_OP_MUL, type, factors);
        *result = factors[0];
        return true;
    }
    return false;
}

wf_chunk wf_real_function(wf_builder *b, wf_op op, wf_type type, const wf_chunk *operands)
{
    wf_chunk result;
    if (op == WF_OP_POW && small_power(b, type, operands, &result))
        return result;
    bool is_log = op == WF_OP_LOG || op == WF_OP_LOG2;
    if (type == WF_F64 || op == WF_OP_SIN || op == WF_OP_COS || op == WF_OP_POW)
        return wf_apply(b, WF_IN_A_LOOP, from_library, op, type, operands);
    if (is_log || op == WF_OP_RSQRT)
        return wf_apply(b, WF_SINGLY, is_log && !b->chip->accurate_log ? from_library : own_f32, op, type,
                        operands);
    return wf_apply(b, WF_IN_PAIRS, own_f32, op, type, operands);
}

/* The rounding of x * log2(e) costs about as much as the subtraction that made x already has. */
static wf_ir softmax_exponential(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    (void)op, (void)type;
    return rough_exponential(b, x[0], M_LOG2E);
}

wf_chunk wf_ir_exp_of_negative(wf_builder *b, wf_type type, wf_chunk x)
{
    if (type == WF_F64)
        return wf_real_function(b, WF_OP_EXP, type, &x);
    return wf_apply(b, WF_IN_PAIRS, softmax_exponential, WF_OP_EXP, type, &x);
}
