/* functions.c: the error bounds of docs/numerics.md, against long double, also with the hardware's
 * approximate instructions pushed about within theirs. With an argument, prints the worst error of each
 * function. */
#include <math.h>

#include "tests/emit/harness.h"

static number sigmoid(number x) { return 1 / (1 + expl(-x)); }
static number gelu_tanh_argument(number x) { return 2 * sqrtl(2 / M_PIl) * (x + 0.044715L * x * x * x); }

static number truth(wf_op op, number x, number y)
{
    switch (op) {
    case WF_OP_EXP: return expl(x);
    case WF_OP_EXP2: return exp2l(x);
    case WF_OP_LOG: return logl(x);
    case WF_OP_LOG2: return log2l(x);
    case WF_OP_SQRT: return sqrtl(x);
    case WF_OP_RSQRT: return 1 / sqrtl(x);
    case WF_OP_RECIP: return 1 / x;
    case WF_OP_SIN: return sinl(x);
    case WF_OP_COS: return cosl(x);
    case WF_OP_TANH: return tanhl(x);
    case WF_OP_ERF: return erfl(x);
    case WF_OP_SIGMOID: return sigmoid(x);
    case WF_OP_SILU: return x * sigmoid(x);
    case WF_OP_GELU: return x * erfcl(-x / sqrtl(2)) / 2;
    case WF_OP_GELU_TANH: return x * sigmoid(gelu_tanh_argument(x));
    case WF_OP_DIV: return x / y;
    default: return powl(x, y);
    }
}

typedef struct {
    wf_op op;
    double ulps;
    double growth; /* more ulps for each unit of |log(result / x)| in a left tail, or of |log(result)| */
    bool flushes;  /* a result may be 0 if it, or its ratio to x, is below twice the least normal number */
} bound;

static const bound f32_bounds[] = {
    {WF_OP_EXP, 3, 0, false},  {WF_OP_EXP2, 2, 0, false},     {WF_OP_LOG, 3, 0, false},
    {WF_OP_LOG2, 2, 0, false}, {WF_OP_RSQRT, 2, 0, false},    {WF_OP_SIN, 2, 0, false},
    {WF_OP_COS, 2, 0, false},  {WF_OP_TANH, 3, 0, false},     {WF_OP_ERF, 3, 0, false},
    {WF_OP_POW, 2, 0, false},  {WF_OP_SIGMOID, 6, 0, false},  {WF_OP_SILU, 8, 0, false},
    {WF_OP_GELU, 10, 4, true}, {WF_OP_GELU_TANH, 6, 4, true},
};
static const bound f64_bounds[] = {
    {WF_OP_EXP, 2, 0, false},  {WF_OP_EXP2, 2, 0, false},     {WF_OP_LOG, 2, 0, false},
    {WF_OP_LOG2, 2, 0, false}, {WF_OP_RSQRT, 2, 0, false},    {WF_OP_SIN, 2, 0, false},
    {WF_OP_COS, 2, 0, false},  {WF_OP_TANH, 2, 0, false},     {WF_OP_ERF, 2, 0, false},
    {WF_OP_POW, 2, 0, false},  {WF_OP_SIGMOID, 4, 0, false},  {WF_OP_SILU, 4, 0, true},
    {WF_OP_GELU, 10, 4, true}, {WF_OP_GELU_TANH, 6, 4, true},
};
static const bound fast_bounds[] = {
    {WF_OP_DIV, 4, 0, true},     {WF_OP_RECIP, 2, 0, true}, {WF_OP_SQRT, 2, 0, true},
    {WF_OP_RSQRT, 2, 0, true},   {WF_OP_EXP, 3, 2, true},   {WF_OP_EXP2, 2, 0, true},
    {WF_OP_SIGMOID, 6, 2, true}, {WF_OP_SILU, 6, 2, true},
};

/* How much of what the bound allows has been used. */
static double share_of_bound(const bound *limit, wf_dtype t, number x, number got, number want)
{
    int digits = t == WF_F32 ? 24 : 53, lowest = t == WF_F32 ? -126 : -1022,
        highest = t == WF_F32 ? 128 : 1024;
    if (isnan(want) || isnan(got) || isinf(want) || (want == 0 && (x == 0 || isinf(x))))
        return same(got, cast_to(t, want, false)) ? 0 : INFINITY;
    bool gated = limit->op == WF_OP_SILU || limit->op == WF_OP_GELU || limit->op == WF_OP_GELU_TANH;
    number factor = fabsl(gated ? want / x : want);
    if (limit->flushes && fminl(factor, fabsl(want)) < ldexpl(2, lowest) &&
        fabsl(got) <= 2 * fabsl(want) + ldexpl(1, lowest))
        return 0;
    number overflow = ldexpl(1, highest);
    got = fminl(fmaxl(got, -overflow), overflow);
    want = fminl(fmaxl(want, -overflow), overflow);
    int exponent = want == 0 || ilogbl(want) < lowest ? lowest : ilogbl(want);
    number ulps = ldexpl(fabsl(got - want), digits - 1 - exponent);
    return (double)(ulps / (limit->ulps + (limit->growth ? limit->growth * fabsl(logl(factor)) : 0)));
}

/* Fast maths promises nothing for denormals, nor for a divisor whose reciprocal is one. */
static number sample(wf_dtype t, bool fast, number value)
{
    bool extreme = isfinite(value) && value != 0 && (fabsl(value) < 0x1p-126 || fabsl(value) > 0x1p125);
    return cast_to(t, fast && extreme ? 1 : value, false);
}

static void make_operands(wf_dtype t, bool fast, size_t count, array *inputs)
{
    static const number ranges[] = {1.2L, 6, 15, 110, 760};
    number edges[MAX_EDGE_VALUES];
    size_t n = edge_values(t, edges);
    inputs[0] = new_array(t, 1, count);
    inputs[1] = new_array(t, 1, count);
    for (size_t i = 0; i < count; i++) {
        number spread = (number)(int64_t)random_bits() * 0x1p-63L * ranges[random_bits() % COUNT(ranges)];
        set(inputs[0], i, sample(t, fast, i < n * n ? edges[i % n] : i % 4 ? spread : random_value(t)));
        set(inputs[1], i, sample(t, fast, i < n * n ? edges[i / n] : random_value(t)));
    }
}

static void check_bound(const bound *limit, uint32_t flags, const array *inputs, const char *exponent,
                        bool report)
{
    wf_dtype t = inputs[0].dtype;
    size_t count = inputs[0].columns;
    bool binary = limit->op >= WF_OP_ADD;
    char expression[64];
    sprintf(expression, "%s(a%s%s)", wf_op_name(limit->op), binary ? ", " : "",
            exponent ? exponent
            : binary ? "b"
                     : "");
    number *want = malloc(count * sizeof *want);
    for (size_t i = 0; i < count; i++)
        want[i] = truth(limit->op, get(inputs[0], i), exponent ? strtold(exponent, NULL) : get(inputs[1], i));
    for (const char *const *device = devices(); *device; device++) {
        for (uint64_t seed = 0; seed < 2; seed++) {
            array got = evaluate((setting){*device, flags, seed}, expression, inputs, 2);
            double worst = 0;
            size_t at = 0;
            for (size_t i = 0; i < count; i++) {
                double share = share_of_bound(limit, t, get(inputs[0], i), get(got, i), want[i]);
                at = share <= worst ? at : i;
                worst = share <= worst ? worst : share;
            }
            if (!CHECK(worst <= 1) || report)
                printf("%s %s%s on %s%s: %.2f of %g ulp, at %.9Lg, %.9Lg: %.9Lg for %.9Lg\n",
                       wf_dtype_name(t), flags ? "fast " : "", expression, *device, seed ? ", perturbed" : "",
                       worst * limit->ulps, limit->ulps, get(inputs[0], at), get(inputs[1], at), get(got, at),
                       want[at]);
            free(got.bytes);
        }
    }
    free(want);
}

static void check_bounds(wf_dtype t, uint32_t flags, const bound *bounds, size_t count, size_t samples,
                         bool report)
{
    static const char *const exponents[] = {"2", "3", "0.5"};
    array inputs[2];
    make_operands(t, flags, samples, inputs);
    for (size_t i = 0; i < count; i++) {
        check_bound(&bounds[i], flags, inputs, NULL, report);
        for (size_t k = 0; k < COUNT(exponents) && bounds[i].op == WF_OP_POW; k++)
            check_bound(&bounds[i], flags, inputs, exponents[k], report);
    }
    free(inputs[0].bytes);
    free(inputs[1].bytes);
}

enum { MAX_POWERS = 8192 };

typedef struct {
    number base[MAX_POWERS], exponent[MAX_POWERS], power[MAX_POWERS];
    size_t count;
} powers;

/* Each root^k that the dtype holds, as such and as (root^2)^(k / 2), for k = 0, step, 2 step and so on. */
static void add_powers(powers *p, wf_dtype t, number root, int step)
{
    number power = 1;
    for (int k = 0; cast_to(t, power, false) == power && fmal(power, root, -power * root) == 0; k += step) {
        for (int n = 1; n <= (root > 0 && k < 64 && k > -64 ? 2 : 1) && CHECK(p->count < MAX_POWERS); n++) {
            p->base[p->count] = n == 1 ? root : root * root;
            p->exponent[p->count] = (number)k / n;
            p->power[p->count++] = power;
        }
        power = step > 0 ? power * root : power / root;
    }
}

static void check_powers(wf_dtype t, const powers *p, bool of_two)
{
    array inputs[] = {array_of(t, p->base, p->count), array_of(t, p->exponent, p->count),
                      array_of(t, p->power, p->count)};
    for (const char *const *device = devices(); *device; device++) {
        EXPECT((setting){*device, 0, 1}, "pow(a, b)", inputs, 3, p->power);
        if (of_two) {
            EXPECT((setting){*device, 0, 0}, "exp2(mul(log2(a), b))", inputs, 3, p->power);
            EXPECT((setting){*device, 0, 0}, "div(log2(c), log2(a))", inputs, 3, p->exponent);
        }
    }
    for (size_t i = 0; i < COUNT(inputs); i++)
        free(inputs[i].bytes);
}

static void check_exact_powers(wf_dtype t)
{
    static powers p;
    p.count = 0;
    add_powers(&p, t, 2, 1);
    add_powers(&p, t, 2, -1);
    check_powers(t, &p, true);
    p.count = 0;
    for (int root = 3; root < 100; root += 1 + root / 16) {
        add_powers(&p, t, root, 1);
        add_powers(&p, t, -root / 128.0L, 1);
    }
    check_powers(t, &p, false);
}

/* The argument is the number of samples. */
int main(int argc, char **argv)
{
    size_t samples = argc > 1 ? strtoul(argv[1], NULL, 10) : 12288;
    check_bounds(WF_F32, 0, f32_bounds, COUNT(f32_bounds), samples, argc > 1);
    check_bounds(WF_F64, 0, f64_bounds, COUNT(f64_bounds), samples / 2, argc > 1);
    check_bounds(WF_F32, WF_FAST_MATH, fast_bounds, COUNT(fast_bounds), samples / 2, argc > 1);
    check_exact_powers(WF_F32);
    check_exact_powers(WF_F64);
    return check_status();
}
