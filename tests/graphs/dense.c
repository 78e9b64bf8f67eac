/* dense.c: a trace of many short, exact expressions over the same few inputs.
 *
 * LLVM's code generator rewrites small groups of instructions by what it knows of their bits, and that is
 * where it has been wrong. So these expressions are rich in what it looks for: masks, shifts and limits as
 * constants, bytes widened to words, sums of products, zeros of both signs, and operands that are the same in
 * every lane.
 */
#include "jit/number.h"
#include "tests/graphs/graphs.h"
#include "tests/random.h"

#include "base/text.h"

enum { COPIES = 5, TABLE_ROWS = 37 };

typedef struct {
    uint64_t seed;
    wf_text body;
    bool inputs[WF_DTYPE_COUNT][COPIES], scalars[WF_DTYPE_COUNT], table;
    bool other_integers; /* i16, u16 and u32 take the place of i8, u8 and i64 */
    wf_dtype narrow[2];  /* the narrow dtypes that this trace favours, so that its expressions share loads */
    int scalar_percent;
} generator;

#define CHANCE(percent) random_chance(&g->seed, percent)
#define BETWEEN(least, most) random_in(&g->seed, least, most)
#define ONE_OF(...) RANDOM_OF(&g->seed, ((const char *const[]){__VA_ARGS__}))
#define DTYPE_OF(...) RANDOM_OF(&g->seed, ((const wf_dtype[]){__VA_ARGS__}))
#define SAY(...) wf_text_printf(&g->body, __VA_ARGS__)

static int bits_of(wf_dtype dtype) { return 8 * wf_dtypes[dtype].bytes; }

/* ---- Leaves ---- */

static uint64_t any_bits(generator *g, int bits)
{
    static const int widths[] = {1, 4, 7, 8, 8, 15, 16, 16, 23, 24, 24, 24, 31, 32, 32, 33, 40, 48, 63};
    int width = RANDOM_OF(&g->seed, widths) % bits;
    uint64_t mask = (UINT64_C(1) << width) - 1;
    switch (BETWEEN(0, 9)) {
    case 0: return mask + 1;
    case 1: return ~mask;
    case 2: return mask << 8 * BETWEEN(0, bits / 8 - 1);
    case 3: return UINT64_C(0xFF) << 8 * BETWEEN(0, bits / 8 - 1);
    case 4: return random_bits(&g->seed) & mask;
    case 5:
    case 6: return (uint64_t)BETWEEN(-3, 10);
    default: return mask;
    }
}

static void constant(generator *g, wf_dtype dtype)
{
    if (wf_dtype_is_float(dtype))
        SAY("%s", CHANCE(50) ? ONE_OF("0.0", "0.0", "-0.0", "1.0", "-1.0", "0.5", "2.0", "4.0")
                             : ONE_OF("-2.0", "3.0", "0.1", "127.0", "-128.0", "255.0", "448.0", "65504.0",
                                      "2147483648.0", "16777216.0", "1e-40", "1e38", "inf", "-inf", "nan"));
    else
        SAY("%lld",
            (long long)wf_number_cast((wf_number){.i = (int64_t)any_bits(g, bits_of(dtype))}, WF_I64, dtype)
                .i);
}

static void input(generator *g, wf_dtype dtype)
{
    int copy = BETWEEN(0, COPIES - 1);
    g->inputs[dtype][copy] = true;
    SAY("%s_%d", wf_dtype_name(dtype), copy);
}

static void leaf(generator *g, wf_dtype dtype)
{
    wf_dtype narrow = g->narrow[wf_dtype_is_float(dtype)];
    if (CHANCE(g->scalar_percent)) {
        g->scalars[dtype] = true;
        SAY("cast(s_%s, %s)", wf_dtype_name(dtype), wf_dtype_name(dtype));
    } else if (CHANCE(3)) {
        SAY("cast(place, %s)", wf_dtype_name(dtype));
    } else if (bits_of(dtype) >= 32 && CHANCE(40)) {
        SAY("cast(");
        input(g, CHANCE(60) ? narrow : DTYPE_OF(WF_I8, WF_U8, WF_I32, WF_BOOL));
        SAY(", %s)", wf_dtype_name(dtype));
    } else {
        input(g, dtype);
    }
}

/* ---- Expressions: each has the dtype asked for ---- */

static void expression(generator *g, wf_dtype dtype, int depth);

static wf_dtype any_dtype(generator *g)
{
    wf_dtype dtype = DTYPE_OF(WF_I32, WF_I32, WF_I32, WF_I32, WF_I32, WF_I64, WF_I64, WF_I64, WF_I64, WF_I8,
                              WF_U8, WF_F32, WF_F32, WF_F32, WF_F64, WF_F16, WF_F16, WF_BF16, g->narrow[1]);
    if (!g->other_integers)
        return dtype;
    return dtype == WF_I8 ? WF_I16 : dtype == WF_U8 ? WF_U16 : dtype == WF_I64 ? WF_U32 : dtype;
}

/* Some of the operands are constants, but never all. */
static void operands(generator *g, wf_dtype dtype, int depth, int count)
{
    int variable = CHANCE(75) ? 0 : BETWEEN(0, count - 1);
    for (int i = 0; i < count; i++) {
        if (i != variable && CHANCE(45))
            constant(g, dtype);
        else
            expression(g, dtype, depth - (i == variable ? 1 : BETWEEN(1, 2)));
        SAY(i + 1 < count ? ", " : ")");
    }
}

static void call(generator *g, const char *op, wf_dtype dtype, int depth, int count)
{
    SAY("%s(", op);
    operands(g, dtype, depth, count);
}

static void cast(generator *g, wf_dtype from, wf_dtype to, int depth)
{
    SAY("cast(");
    expression(g, from, depth - 1);
    SAY(", %s)", wf_dtype_name(to));
}

static void truth(generator *g, int depth)
{
    if (depth > 1 && CHANCE(25)) {
        SAY("%s(", ONE_OF("bit_and", "bit_or", "bit_xor", "eq"));
        expression(g, WF_BOOL, depth - 1);
        SAY(CHANCE(30) ? ", logical_not(" : ", abs(");
        expression(g, WF_BOOL, depth - 1);
        SAY("))");
    } else {
        const char *op = ONE_OF("eq", "ne", "lt", "le", "gt", "ge");
        call(g, op, any_dtype(g), depth, 2);
    }
}

/* An op whose second operand is a small constant: a shift, an exponent or a divisor. */
static void by_constant(generator *g, const char *op, wf_dtype dtype, int depth, int number)
{
    SAY("%s(", op);
    expression(g, dtype, depth - 1);
    SAY(", %d)", number);
}

/* A product of two values that may be narrow, with something added. */
static void multiply_add(generator *g, wf_dtype dtype, int depth)
{
    SAY("%s(", ONE_OF("add", "add", "add", "sub"));
    call(g, "mul", dtype, BETWEEN(1, 2), 2);
    SAY(", ");
    if (depth > 1 && CHANCE(50))
        multiply_add(g, dtype, depth - 1);
    else
        expression(g, dtype, depth - 1);
    SAY(")");
}

static void integer(generator *g, wf_dtype dtype, int depth)
{
    int kind = BETWEEN(0, 199), bits = bits_of(dtype);
    if (kind < 60)
        call(g, ONE_OF("bit_and", "bit_and", "bit_or", "bit_or", "bit_xor"), dtype, depth, 2);
    else if (kind < 110)
        call(g, ONE_OF("add", "add", "sub", "mul", "mul"), dtype, depth, 2);
    else if (kind < 122)
        multiply_add(g, dtype, depth);
    else if (kind < 157) {
        int count = CHANCE(60) ? 8 * BETWEEN(1, 8) - CHANCE(25) : BETWEEN(0, bits);
        by_constant(g, ONE_OF("shl", "shr"), dtype, depth, count % (bits + 1));
    } else if (kind < 175)
        call(g, ONE_OF("maximum", "minimum", "maximum", "minimum", "shl", "shr"), dtype, depth, 2);
    else if (kind < 183)
        call(g, ONE_OF("neg", "abs", "relu"), dtype, depth, 1);
    else if (kind < 192)
        call(g, ONE_OF("clamp", "clamp", "fma"), dtype, depth, 3);
    else if (kind < 198) {
        int number = CHANCE(70) ? BETWEEN(2, 9) : BETWEEN(10, 127);
        by_constant(g, number < 4 && CHANCE(50) ? "pow" : ONE_OF("floordiv", "mod"), dtype, depth, number);
    } else /* these are loops, so what follows is in another block than its other operands */
        call(g, ONE_OF("pow", "pow", "floordiv", "mod"), dtype, depth, 2);
}

static void real(generator *g, wf_dtype dtype, int depth)
{
    int kind = BETWEEN(0, 99);
    if (kind < 45)
        call(g, ONE_OF("add", "sub", "mul"), dtype, depth, 2);
    else if (kind < 58)
        call(g, ONE_OF("maximum", "minimum"), dtype, depth, 2);
    else if (kind < 82)
        call(g, ONE_OF("neg", "neg", "abs", "abs", "relu", "floor", "ceil", "round"), dtype, depth, 1);
    else if (kind < 94)
        call(g, ONE_OF("fma", "clamp"), dtype, depth, 3);
    else if (kind < 98)
        call(g, "div", dtype, depth, 2);
    else
        call(g, ONE_OF("sqrt", "recip"), dtype, depth, 1);
}

static void expression(generator *g, wf_dtype dtype, int depth)
{
    if (depth <= 0) {
        leaf(g, dtype);
    } else if (dtype == WF_BOOL) {
        truth(g, depth);
    } else if (CHANCE(14)) {
        cast(g, CHANCE(12) ? WF_BOOL : any_dtype(g), dtype, depth);
    } else if (CHANCE(7)) {
        SAY("where(");
        expression(g, WF_BOOL, depth - 1);
        SAY(", ");
        operands(g, dtype, depth, 2);
    } else {
        (wf_dtype_is_float(dtype) ? real : integer)(g, dtype, depth);
    }
}

/* ---- The trace ---- */

/* An integer may also be a row of a table, which takes it through our own address arithmetic. */
static void add_output(generator *g, int number, int elements)
{
    wf_dtype dtype = CHANCE(5) ? WF_BOOL : any_dtype(g);
    bool is_row = wf_dtypes[dtype].kind == WF_KIND_INT && CHANCE(3);
    g->table |= is_row;
    SAY("output y%d = expand(%s", number, is_row ? "gather(table, " : "");
    expression(g, dtype, BETWEEN(2, 4));
    SAY("%s, [%d])\n", is_row ? ")" : "", elements);
}

static void declare(const generator *g, wf_text *text, int elements)
{
    wf_text_printf(text, "place = iota([%d], axis=0)\n", elements);
    if (g->table)
        wf_text_printf(text, "table = input i32[%d] strides [3]\n", TABLE_ROWS);
    for (wf_dtype dtype = WF_F64; wf_dtype_name(dtype); dtype++) {
        const char *name = wf_dtype_name(dtype);
        if (g->scalars[dtype])
            wf_text_printf(text, "s_%s = scalar %s = 1\n", name, name);
        for (int copy = 0; copy < COPIES; copy++)
            if (g->inputs[dtype][copy])
                wf_text_printf(text, "%s_%d = input %s[%d]\n", name, copy, name, elements);
    }
}

char *generate_dense(uint64_t seed)
{
    bool other_integers = seed % 3 == 0;
    generator *g = &(generator){.seed = random_bits(&seed), .other_integers = other_integers};
    g->narrow[0] = other_integers ? DTYPE_OF(WF_I16, WF_U16) : DTYPE_OF(WF_I8, WF_U8);
    g->narrow[1] =
        CHANCE(80) ? DTYPE_OF(WF_F16, WF_F16, WF_BF16) : (wf_dtype)BETWEEN(WF_F8E4M3FN, WF_F8E5M2FNUZ);
    g->scalar_percent = CHANCE(70) ? 4 : CHANCE(50) ? 30 : 90;
    /* The fewer the expressions, the more elements a thread takes. An odd count adds a tail. */
    int count = CHANCE(12) ? BETWEEN(1, 8) : 23, elements = CHANCE(3) ? 67 : 64;
    for (int i = 0; i < count; i++)
        add_output(g, i, elements);
    wf_text text = {0};
    declare(g, &text, elements);
    wf_text_printf(&text, "%s", (char *)or_die(g->body.data));
    wf_text_free(&g->body);
    return or_die(wf_text_take(&text));
}
