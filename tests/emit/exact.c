/* exact.c: the operations that must be right to the bit, on every pair of edge values and on random ones. */
#include <math.h>

#include "tests/emit/harness.h"

enum { RANDOM_CASES = 1500 };

/* ---- What each should give ---- */

static number extreme(number a, number b, bool maximum)
{
    if (isnan(a) || isnan(b))
        return NAN;
    bool b_is_less = b < a || (b == a && signbit(b));
    return b_is_less == maximum ? a : b;
}

/* As CPython's float_divmod, with IEEE results for a zero divisor, as in NumPy. Every step rounds to the
 * dtype. */
static number real_divmod(wf_dtype t, number a, number b, bool quotient)
{
#define ROUNDED(x, op, y) \
    (t == WF_F32 ? (number)((float)(x)op(float)(y)) : (number)((double)(x)op(double)(y)))
    if (b == 0)
        return quotient ? a / b : NAN;
    number rest = fmodl(a, b);
    number ratio = ROUNDED(ROUNDED(a, -, rest), /, b);
    if (rest == 0) {
        rest = copysignl(0, b);
    } else if ((b < 0) != (rest < 0)) {
        rest = ROUNDED(rest, +, b);
        ratio = ROUNDED(ratio, -, 1);
    }
    if (!quotient)
        return rest;
    if (ratio == 0)
        return copysignl(0, a / b);
    return ROUNDED(ratio, -, floorl(ratio)) > 0.5 ? floorl(ratio) + 1 : floorl(ratio);
}

static number real_result(wf_op op, wf_dtype t, number a, number b, number c)
{
    switch (op) {
    case WF_OP_NEG: return -a;
    case WF_OP_ABS: return fabsl(a);
    case WF_OP_SQRT: return t == WF_F32 ? sqrtf((float)a) : sqrt((double)a);
    case WF_OP_RECIP: return ROUNDED(1, /, a);
    case WF_OP_ADD: return ROUNDED(a, +, b);
    case WF_OP_SUB: return ROUNDED(a, -, b);
    case WF_OP_MUL: return ROUNDED(a, *, b);
    case WF_OP_DIV: return ROUNDED(a, /, b);
    case WF_OP_FLOORDIV:
    case WF_OP_MOD: return real_divmod(t, a, b, op == WF_OP_FLOORDIV);
    default: return t == WF_F32 ? fmaf((float)a, (float)b, (float)c) : fma((double)a, (double)b, (double)c);
    }
}

static uint64_t power(int64_t base, int64_t exponent)
{
    if (exponent < 0)
        return base == 1 || base == -1 ? (uint64_t)(exponent % 2 ? base : 1) : 0;
    if (exponent == 0)
        return 1;
    uint64_t root = power(base, exponent / 2);
    return root * root * (exponent % 2 ? (uint64_t)base : 1);
}

static __int128 floor_quotient(__int128 a, __int128 b) { return (a - (a % b + b) % b) / b; }

static uint64_t integer_result(wf_op op, wf_dtype t, int64_t a, int64_t b, int64_t c)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    bool shifts_out = b < 0 || b >= 8 * size_of(t);
    switch (op) {
    case WF_OP_NEG: return -x;
    case WF_OP_ABS: return a < 0 ? -x : x;
    case WF_OP_ADD: return x + y;
    case WF_OP_SUB: return x - y;
    case WF_OP_MUL: return x * y;
    case WF_OP_POW: return power(a, b);
    case WF_OP_FLOORDIV: return b ? (uint64_t)floor_quotient(a, b) : 0;
    case WF_OP_MOD: return b ? (uint64_t)(a - floor_quotient(a, b) * b) : 0;
    case WF_OP_BIT_AND: return x & y;
    case WF_OP_BIT_OR: return x | y;
    case WF_OP_BIT_XOR: return x ^ y;
    case WF_OP_SHL: return shifts_out ? 0 : x << b;
    case WF_OP_SHR: return (uint64_t)floor_quotient(a, (__int128)1 << (shifts_out ? 64 : b));
    default: return x * y + (uint64_t)c;
    }
}

static number result(wf_op op, wf_dtype t, number a, number b, number c)
{
    wf_dtype computed = t == WF_F64 ? t : WF_F32;
    switch (op) {
    case WF_OP_FLOOR: return floorl(a);
    case WF_OP_CEIL: return ceill(a);
    case WF_OP_ROUND: return rintl(a);
    case WF_OP_RELU: return extreme(a, 0, true);
    case WF_OP_LOGICAL_NOT: return a == 0;
    case WF_OP_MAXIMUM: return extreme(a, b, true);
    case WF_OP_MINIMUM: return extreme(a, b, false);
    case WF_OP_CLAMP: return extreme(extreme(a, b, true), c, false);
    case WF_OP_WHERE: return a != 0 ? b : c;
    case WF_OP_EQ: return a == b;
    case WF_OP_NE: return a != b;
    case WF_OP_LT: return a < b;
    case WF_OP_LE: return a <= b;
    case WF_OP_GT: return a > b;
    case WF_OP_GE: return a >= b;
    default:
        if (is_float(t))
            return real_result(op, computed, a, b, c);
        return cast_to(t, (int64_t)integer_result(op, t, (int64_t)a, (int64_t)b, (int64_t)c), true);
    }
}

/* ---- The cases ---- */

enum { FLOATS = 1, INTEGERS = 2, BOOLS = 4, NUMBERS = FLOATS | INTEGERS, ALL = NUMBERS | BOOLS };

static const struct {
    wf_op op;
    unsigned takes;
} ops[] = {
    {WF_OP_NEG, NUMBERS},
    {WF_OP_ABS, NUMBERS},
    {WF_OP_SQRT, FLOATS},
    {WF_OP_RECIP, FLOATS},
    {WF_OP_FLOOR, NUMBERS},
    {WF_OP_CEIL, NUMBERS},
    {WF_OP_ROUND, NUMBERS},
    {WF_OP_RELU, NUMBERS},
    {WF_OP_LOGICAL_NOT, ALL},
    {WF_OP_ADD, ALL},
    {WF_OP_SUB, NUMBERS},
    {WF_OP_MUL, ALL},
    {WF_OP_DIV, FLOATS},
    {WF_OP_POW, INTEGERS},
    {WF_OP_MAXIMUM, ALL},
    {WF_OP_MINIMUM, ALL},
    {WF_OP_FLOORDIV, NUMBERS},
    {WF_OP_MOD, NUMBERS},
    {WF_OP_EQ, ALL},
    {WF_OP_NE, ALL},
    {WF_OP_LT, ALL},
    {WF_OP_LE, ALL},
    {WF_OP_GT, ALL},
    {WF_OP_GE, ALL},
    {WF_OP_BIT_AND, INTEGERS | BOOLS},
    {WF_OP_BIT_OR, INTEGERS | BOOLS},
    {WF_OP_BIT_XOR, INTEGERS | BOOLS},
    {WF_OP_SHL, INTEGERS},
    {WF_OP_SHR, INTEGERS},
    {WF_OP_FMA, NUMBERS},
    {WF_OP_CLAMP, NUMBERS},
    {WF_OP_WHERE, ALL},
};

static int arity(wf_op op) { return op < WF_OP_ADD ? 1 : op < WF_OP_FMA ? 2 : 3; }

static void make_operands(wf_dtype t, array *inputs)
{
    number edges[MAX_EDGE_VALUES];
    size_t n = edge_values(t, edges);
    size_t count = (n * n + RANDOM_CASES + 15) / 16 * 16;
    for (int k = 0; k < 3; k++)
        inputs[k] = new_array(t, 1, count);
    for (size_t i = 0; i < count; i++) {
        set(inputs[0], i, i < n * n ? edges[i / n] : random_value(t));
        set(inputs[1], i, i < n * n ? edges[i % n] : random_value(t));
        set(inputs[2], i, i < n * n ? edges[random_bits() % n] : random_value(t));
    }
}

/* With `literal`, that stands for the second operand, which lets the emitter take short cuts. */
static void check_op(wf_op op, const array *inputs, const char *literal)
{
    wf_dtype t = inputs[0].dtype;
    size_t count = inputs[0].columns;
    number *want = malloc(count * sizeof *want);
    bool gives_bool = op == WF_OP_LOGICAL_NOT || (op >= WF_OP_EQ && op <= WF_OP_GE);
    for (size_t i = 0; i < count; i++) {
        number b = literal ? cast_to(t, strtold(literal, NULL), false) : get(inputs[1], i);
        want[i] =
            cast_to(gives_bool ? WF_BOOL : t, result(op, t, get(inputs[0], i), b, get(inputs[2], i)), false);
    }
    char expression[64];
    const char *const operands[] = {"", "a", "a, b", op == WF_OP_WHERE ? "ne(a, 0), b, c" : "a, b, c"};
    if (literal)
        sprintf(expression, "%s(a, %s)", wf_op_name(op), literal);
    else
        sprintf(expression, "%s(%s)", wf_op_name(op), operands[arity(op)]);
    for (const char *const *device = devices(); *device; device++)
        EXPECT((setting){.device = *device}, expression, inputs, literal ? 1 : arity(op), want);
    free(want);
}

static void check_literals(const array *inputs)
{
    static const wf_op real_ops[] = {WF_OP_DIV, WF_OP_MAXIMUM, WF_OP_MINIMUM};
    static const char *const reals[] = {"0.0", "-0.0", "0.25", "-6.0"};
    static const wf_op integer_ops[] = {WF_OP_FLOORDIV, WF_OP_POW, WF_OP_SHL};
    static const char *const integers[] = {"0", "-1", "7", "64"};
    bool real = is_float(inputs[0].dtype);
    for (size_t i = 0; i < COUNT(real_ops); i++)
        for (size_t k = 0; k < COUNT(reals); k++)
            check_op(real ? real_ops[i] : integer_ops[i], inputs, real ? reals[k] : integers[k]);
}

static void check_dtype(wf_dtype t)
{
    array inputs[3];
    make_operands(t, inputs);
    unsigned kind = is_float(t) ? FLOATS : t == WF_BOOL ? BOOLS : INTEGERS;
    bool narrow = is_float(t) && size_of(t) < 4; /* computed as f32, so only the rounding is new */
    for (size_t i = 0; i < COUNT(ops); i++) {
        wf_op op = ops[i].op;
        if (ops[i].takes & kind &&
            (!narrow || op == WF_OP_ADD || op == WF_OP_MUL || op == WF_OP_DIV || op == WF_OP_FMA))
            check_op(op, inputs, NULL);
    }
    if (t == WF_F32 || t == WF_I32)
        check_literals(inputs);
    for (int k = 0; k < 3; k++)
        free(inputs[k].bytes);
}

/* A mantissa x for which x / d is as near to a rounding boundary as a quotient can be, or else d. For an odd
 * d it solves m d = x 2^shift + miss, with m an odd number of 25 bits. */
static uint64_t hard_dividend(uint64_t d)
{
    uint64_t inverse = d;
    for (int i = 0; i < 5; i++)
        inverse *= 2 - d * inverse;
    unsigned shift = 24 + random_bits() % 2;
    uint64_t miss = 2 * (random_bits() % 4) - 3;
    uint64_t m = (miss * inverse) % (UINT64_C(1) << shift) | 1 << 24;
    return (m * d - miss) >> shift;
}

typedef enum { EDGES, DENORMAL_TIES, NEAR_TIES, SOME_ZEROS, ANYTHING, DIVIDEND_KINDS } dividend_kind;

static number dividend(dividend_kind kind, number d)
{
    number edges[MAX_EDGE_VALUES];
    size_t n = kind == EDGES ? edge_values(WF_F32, edges) : 0;
    switch (kind) {
    case EDGES: return edges[random_bits() % n];
    case DENORMAL_TIES: return ((number)(random_bits() % 4096) + 0.5) * 0x1p-149 * d;
    case NEAR_TIES: return d >= 1 && d < 0x1p24 ? (number)hard_dividend((uint64_t)d) : d;
    case SOME_ZEROS: return (number)(random_bits() % 3) * (random_bits() % 2 ? -1 : 1);
    default: return random_value(WF_F32);
    }
}

/* A divisor that a whole row shares takes other paths, which may depend on the range of 16 neighbours. */
static void check_shared_divisor(void)
{
    enum { ROWS = 512, COLUMNS = 160 };
    static number want[ROWS * COLUMNS];
    number edges[MAX_EDGE_VALUES];
    size_t n = edge_values(WF_F32, edges);
    array inputs[] = {new_array(WF_F32, ROWS, COLUMNS), new_array(WF_F32, ROWS, 1)};
    for (size_t row = 0; row < ROWS; row++) {
        const number divisors[] = {random_value(WF_F32), 2 * (number)row,
                                   (number)(random_bits() >> 40 | 0x800001)};
        set(inputs[1], row, row < n ? edges[row] : divisors[row % COUNT(divisors)]);
        number d = get(inputs[1], row);
        for (size_t i = row * COLUMNS; i < (row + 1) * COLUMNS; i++) {
            set(inputs[0], i, dividend(i / 16 % DIVIDEND_KINDS, d));
            want[i] = (float)get(inputs[0], i) / (float)d;
        }
    }
    for (const char *const *device = devices(); *device; device++)
        EXPECT((setting){.device = *device}, "div(a, b)", inputs, 2, want);
    free(inputs[0].bytes);
    free(inputs[1].bytes);
}

static void check_no_contraction(void)
{
    array inputs[3];
    make_operands(WF_F32, inputs);
    number *want = malloc(inputs[0].columns * sizeof *want);
    for (size_t i = 0; i < inputs[0].columns; i++)
        want[i] = (float)get(inputs[0], i) * (float)get(inputs[1], i) + (float)get(inputs[2], i);
    for (const char *const *device = devices(); *device; device++)
        EXPECT((setting){.device = *device}, "add(mul(a, b), c)", inputs, 3, want);
    for (int k = 0; k < 3; k++)
        free(inputs[k].bytes);
    free(want);
}

int main(void)
{
    for (wf_dtype t = WF_F64; t <= WF_BOOL; t++)
        check_dtype(t);
    check_shared_divisor();
    check_no_contraction();
    return check_status();
}
