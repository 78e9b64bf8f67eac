/* pointwise.c: what each pointwise operation means.
 *
 * f32 is worked in double and rounded after each step. For + - * / and sqrt that gives the bits of f32
 * arithmetic, since a double has more than twice the digits (Figueroa, "When is double rounding innocuous?").
 */
#include "jit/number.h"

#include <assert.h>
#include <tgmath.h>

/* ---- Floats ---- */

/* The functions, in a type wider than the result's. The forms chosen lose no digits in the negative tail. */
#define DEFINE_FUNCTIONS(name, real)                                                          \
    static double name(wf_opcode op, real x, real y)                                          \
    {                                                                                         \
        const real root_half = (real)M_SQRT1_2l, gelu_scale = (real)(M_2_SQRTPIl * M_SQRT2l); \
        switch (op) {                                                                         \
        case WF_OP_EXP: return (double)exp(x);                                                \
        case WF_OP_EXP2: return (double)exp2(x);                                              \
        case WF_OP_LOG: return (double)log(x);                                                \
        case WF_OP_LOG2: return (double)log2(x);                                              \
        case WF_OP_RSQRT: return (double)(1 / sqrt(x));                                       \
        case WF_OP_SIN: return (double)sin(x);                                                \
        case WF_OP_COS: return (double)cos(x);                                                \
        case WF_OP_TANH: return (double)tanh(x);                                              \
        case WF_OP_ERF: return (double)erf(x);                                                \
        case WF_OP_SIGMOID: return (double)(1 / (1 + exp(-x)));                               \
        case WF_OP_SILU: return (double)(x / (1 + exp(-x)));                                  \
        case WF_OP_GELU: return (double)(x / 2 * erfc(-x * root_half));                       \
        case WF_OP_GELU_TANH:                                                                 \
            return (double)(x / (1 + exp(-gelu_scale * (x + (real)0.044715L * x * x * x))));  \
        default: assert(op == WF_OP_POW); return (double)pow(x, y);                           \
        }                                                                                     \
    }
DEFINE_FUNCTIONS(function_for_f32, double)
DEFINE_FUNCTIONS(function_for_f64, long double)

static double fit(bool single, double x) { return single ? (float)x : x; }

static double maximum(double a, double b) { return isnan(a) || a > b || (a == b && !signbit(a)) ? a : b; }
static double minimum(double a, double b) { return -maximum(-a, -b); }

static bool signs_differ(double remainder, double b) { return remainder != 0 && (remainder < 0) != (b < 0); }

static double float_mod(double a, double b)
{
    double remainder = fmod(a, b);
    if (remainder == 0)
        return copysign(0.0, b);
    return signs_differ(remainder, b) ? remainder + b : remainder;
}

/* Python's steps: the quotient comes from the exact remainder, and is then snapped to an integer. */
static double float_floordiv(bool single, double a, double b)
{
    if (b == 0)
        return a / b;
    double remainder = fmod(a, b);
    double quotient = fit(single, fit(single, a - remainder) / b);
    if (signs_differ(remainder, b))
        quotient = fit(single, quotient - 1);
    if (quotient == 0)
        return copysign(0.0, a / b);
    double whole = floor(quotient);
    return fit(single, quotient - whole) > 0.5 ? whole + 1 : whole;
}

static double float_op(wf_opcode op, bool single, double a, double b, double c)
{
    switch (op) {
    case WF_OP_NEG: return -a;
    case WF_OP_ABS: return fabs(a);
    case WF_OP_SQRT: return sqrt(a);
    case WF_OP_RECIP: return 1 / a;
    case WF_OP_FLOOR: return floor(a);
    case WF_OP_CEIL: return ceil(a);
    case WF_OP_ROUND: return nearbyint(a);
    case WF_OP_RELU: return maximum(a, 0);
    case WF_OP_ADD: return a + b;
    case WF_OP_SUB: return a - b;
    case WF_OP_MUL: return a * b;
    case WF_OP_DIV: return a / b;
    case WF_OP_MAXIMUM: return maximum(a, b);
    case WF_OP_MINIMUM: return minimum(a, b);
    case WF_OP_FLOORDIV: return float_floordiv(single, a, b);
    case WF_OP_MOD: return float_mod(a, b);
    case WF_OP_FMA: return single ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
    case WF_OP_CLAMP: return minimum(maximum(a, b), c);
    case WF_OP_MODULATE: return fit(single, a * fit(single, 1 + b)) + c;
    default: return single ? function_for_f32(op, a, b) : function_for_f64(op, a, b);
    }
}

/* ---- Integers: worked modulo 2^64, and then wrapped to their own width ---- */

static uint64_t integer_pow(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        if (bits & 1)
            result *= square;
    return result;
}

static uint64_t integer_floordiv(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return (uint64_t)a * (uint64_t)b;
    return (uint64_t)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

static uint64_t integer_op(wf_opcode op, int64_t a, int64_t b, int64_t c)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b, z = (uint64_t)c;
    switch (op) {
    case WF_OP_NEG: return -x;
    case WF_OP_ABS: return a < 0 ? -x : x;
    case WF_OP_RELU: return a < 0 ? 0 : x;
    case WF_OP_ADD: return x + y;
    case WF_OP_SUB: return x - y;
    case WF_OP_MUL: return x * y;
    case WF_OP_POW: return integer_pow(a, b);
    case WF_OP_MAXIMUM: return a > b ? x : y;
    case WF_OP_MINIMUM: return a < b ? x : y;
    case WF_OP_FLOORDIV: return integer_floordiv(a, b);
    case WF_OP_MOD: return b == 0 ? 0 : x - integer_floordiv(a, b) * y;
    case WF_OP_BIT_AND: return x & y;
    case WF_OP_BIT_OR: return x | y;
    case WF_OP_BIT_XOR: return x ^ y;
    case WF_OP_SHL: return y < 64 ? x << y : 0;
    case WF_OP_SHR: return (uint64_t)(a >> (y < 64 ? y : 63));
    case WF_OP_FMA: return x * y + z;
    case WF_OP_CLAMP: return (a > b ? a : b) > c ? z : a > b ? x : y;
    case WF_OP_MODULATE: return x * (1 + y) + z;
    default: assert(op == WF_OP_FLOOR || op == WF_OP_CEIL || op == WF_OP_ROUND); return x;
    }
}

/* ---- Either ---- */

static bool compare(wf_opcode op, bool less, bool equal, bool greater)
{
    switch (op) {
    case WF_OP_EQ: return equal;
    case WF_OP_NE: return !equal;
    case WF_OP_LT: return less;
    case WF_OP_LE: return less || equal;
    case WF_OP_GT: return greater;
    default: assert(op == WF_OP_GE); return greater || equal;
    }
}

wf_number wf_number_apply(wf_opcode op, wf_dtype dtype, wf_number a, wf_number b, wf_number c)
{
    bool is_float = wf_dtype_is_float(dtype);
    if (op == WF_OP_WHERE)
        return a.i ? b : c;
    if (op == WF_OP_LOGICAL_NOT)
        return (wf_number){.i = !a.i};
    if (wf_ops[op].flags & WF_GIVES_BOOL)
        return (wf_number){.i = is_float ? compare(op, a.f < b.f, a.f == b.f, b.f < a.f)
                                         : compare(op, a.i < b.i, a.i == b.i, b.i < a.i)};
    if (is_float)
        return (wf_number){.f = fit(dtype == WF_F32, float_op(op, dtype == WF_F32, a.f, b.f, c.f))};
    return wf_number_cast((wf_number){.i = (int64_t)integer_op(op, a.i, b.i, c.i)}, WF_I64, dtype);
}
