/* traps.c: inputs on which the obvious formula, or the hardware's own instruction, gives a wrong answer. */
#include <math.h>
#include <sys/mman.h>

#include "tests/emit/harness.h"

#define ROW(dtype, ...) array_of(dtype, (number[]){__VA_ARGS__}, COUNT(((number[]){__VA_ARGS__})))

/* These release the input. */
static void gives(setting how, const char *expression, array input, const number *want)
{
    EXPECT(how, expression, &input, 1, want);
    free(input.bytes);
}

static void gives_about(setting how, const char *expression, array input, const number *want)
{
    array got = evaluate(how, expression, &input, 1);
    bool good = true;
    for (size_t i = 0; good && i < got.rows * got.columns; i++)
        good = CHECKF(
            isnan(want[i]) ? isnan(get(got, i)) : fabsl(get(got, i) - want[i]) <= 2e-6 * fabsl(want[i]),
            "on %s, element %zu of %s is %Lg, not %Lg", how.device, i, expression, get(got, i), want[i]);
    free(got.bytes);
    free(input.bytes);
}

static void gives_bytes(setting how, const char *expression, array input, const void *want)
{
    array got = evaluate(how, expression, &input, 1);
    CHECKF(memcmp(got.bytes, want, got.columns * (size_t)size_of(got.dtype)) == 0,
           "on %s, %s has other bytes", how.device, expression);
    free(got.bytes);
    free(input.bytes);
}

static void check_cancellation_and_overflow(setting how)
{
    gives_about(how, "layernorm(a, eps=1e-5)", ROW(WF_F32, 10000, 10001, 10002, 10003),
                (number[]){-1.3416354, -0.4472118, 0.4472118, 1.3416354});
    gives(how, "tanh(a)", ROW(WF_F32, 50, INFINITY, -50, -INFINITY), (number[]){1, 1, -1, -1});
    gives(how, "gelu_tanh(a)", ROW(WF_F32, 12, 100, 0x1p100, -0x1p100), (number[]){12, 100, 0x1p100, -0.0});
    gives(how, "gelu(a)", ROW(WF_F32, 12, 100, 0x1p100, -0x1p100), (number[]){12, 100, 0x1p100, -0.0});
    gives(how, "silu(a)", ROW(WF_F32, 20, 100, 0x1p100, -0x1p100), (number[]){20, 100, 0x1p100, -0.0});
    gives(how, "sigmoid(a)", ROW(WF_F32, 0, 100, INFINITY, -INFINITY), (number[]){0.5, 1, 1, 0});
}

static void check_softmax(setting how)
{
    enum { WIDTH = 4096 };
    static number want[3 * WIDTH];
    array rows = new_array(WF_F32, 3, WIDTH);
    for (size_t i = 0; i < WIDTH; i++) {
        set(rows, i, i < WIDTH - 2 ? -INFINITY : 0);
        want[i] = i < WIDTH - 2 ? 0 : 0.5;
        set(rows, WIDTH + i, -INFINITY);
        set(rows, 2 * WIDTH + i, i == 1234 ? NAN : 1);
        want[WIDTH + i] = want[2 * WIDTH + i] = NAN;
    }
    gives_about(how, "softmax(a)", rows, want);
}

/* Row r has its one special element in column r, so that it starts in every lane and register in turn. */
static void check_extremes(setting how, wf_dtype t, size_t width)
{
    static const struct {
        const char *expression;
        number usual, special;
    } cases[] = {{"max(a)", 1, NAN},  {"min(a)", -INFINITY, NAN}, {"max(a)", -INFINITY, -5},
                 {"max(a)", -0.0, 0}, {"min(a)", 0, -0.0},        {"min(a)", -1, -2}};
    number *want = malloc(width * sizeof *want);
    for (size_t c = 0; c < COUNT(cases); c++) {
        array rows = new_array(t, width, width);
        for (size_t i = 0; i < width * width; i++)
            set(rows, i, i / width == i % width ? cases[c].special : cases[c].usual);
        for (size_t r = 0; r < width; r++)
            want[r] = cases[c].special;
        gives(how, cases[c].expression, rows, want);
    }
    free(want);
}

static void check_rounding(setting how)
{
    gives_bytes(how, "cast(a, bf16)", ROW(WF_F32, 0x1.01p0, 0x1.03p0, 0x1.018p0),
                (uint16_t[]){0x3F80, 0x3F82, 0x3F81});
    gives(how, "cast(cast(a, bf16), f32)", ROW(WF_F32, 1.001953125), (number[]){1});
    gives(how, "mul(a, -3)", ROW(WF_F16, 0), (number[]){-0.0});
    gives_bytes(how, "cast(a, f8e4m3fnuz)", ROW(WF_F32, 1, 240, -0.0, -1e-6, NAN),
                (uint8_t[]){0x40, 0x7F, 0, 0, 0x80});
    gives_bytes(how, "cast(a, f8e5m2fnuz)", ROW(WF_F32, 1), (uint8_t[]){0x40});
    gives_bytes(how, "cast(div(a, div(maximum(max(abs(a)), 1e-12), 448)), f8e4m3fn)", new_array(WF_F32, 1, 8),
                (uint8_t[8]){0});
}

/* ---- Patterns that LLVM miscompiles, unless emit/llvm/harden.c hides them ---- */

static void check_byte_products(setting how)
{
    array inputs[] = {ROW(WF_I8, 3, -5, 127, -128), ROW(WF_I8, 7, 2, -1, -128), ROW(WF_I32, 100, -1, 9, 0)};
    EXPECT(how, "add(mul(cast(a, i32), cast(b, i32)), sub(mul(cast(b, i32), cast(b, i32)), c))", inputs, 3,
           (number[]){-30, -5, -135, 32768});
    for (size_t i = 0; i < COUNT(inputs); i++)
        free(inputs[i].bytes);
}

static void check_masked_product(setting how)
{
    array inputs[] = {ROW(WF_I64, 0x3000005, -1), ROW(WF_I64, 1, 0x100000000)};
    EXPECT(how, "add(mul(bit_and(a, 0xffffff), 1000003), b)", inputs, 2,
           (number[]){5000016, 0xffffff * 1000003.0L + 0x100000000});
    free(inputs[0].bytes);
    free(inputs[1].bytes);
}

/* The `or` goes wrong only if its operand has another use. */
static void check_high_ones(setting how)
{
    uint8_t u[8] = {0, 1, 255, 16};
    int64_t x[8] = {0, 6, 0x100000000, 1}, m[8], y[8];
    CHECK_EQ(run_trace(how,
                       "u = input u8[8]; x = input i64[8]; m = sub(cast(u, i64), 256)\n"
                       "output m; output y = bit_or(x, m)",
                       (void *[]){u, x, m, y}, 4, NULL),
             WF_OK);
    for (size_t i = 0; i < COUNT(y); i++)
        CHECKF(y[i] == (x[i] | (u[i] - 256)), "on %s, element %zu is %lld", how.device, i, (long long)y[i]);
}

static void check_zero_minus(setting how)
{
    static const wf_dtype dtypes[] = {WF_F16, WF_BF16, WF_F32, WF_F64};
    for (size_t i = 0; i < COUNT(dtypes); i++)
        gives(how, "sub(0.0, a)", ROW(dtypes[i], 0, -0.0, 2, 0, 0, 0, 0, 0), (number[8]){0, 0, -2});
}

/* The product is then one of our own, in the address. Only the pages that are touched take memory. */
static void check_hashed_rows(setting how)
{
    enum { WIDTH = 96, F16_ONE = 0x3C00, F16_SEVEN = 0x4700 };
#define TABLE "t = input f16[16777216, 96]; h = input i64[8]\n"
    size_t bytes = sizeof(uint16_t[WIDTH]) << 24;
    uint16_t (*table)[WIDTH] =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!CHECK(table != MAP_FAILED))
        return;
    int64_t hashes[] = {0x3000005, 1, 2, 3, 4, 6, 7, 8};
    _Alignas(16) uint16_t rows[COUNT(hashes)][WIDTH];
    void *buffers[] = {table, hashes, rows};
    table[5][0] = F16_SEVEN;
    CHECK_EQ(run_trace(how, TABLE "output y = gather(t, bit_and(h, 0xffffff))", buffers, 3, NULL), WF_OK);
    CHECK_EQ(rows[0][0], F16_SEVEN);
    CHECK_EQ(run_trace(how, TABLE "store t[bit_and(h, 0xffffff)] = 1", buffers, 2, NULL), WF_OK);
    CHECK_EQ(table[5][0], F16_ONE);
    munmap(table, bytes);
}

/* ---- Sizes as values ---- */

#define REFUSED INT64_MIN

/* x is u8 200, i is i32 5, and k is an i64 scalar of 300. */
static void check_dims_as_operands(setting how)
{
    static const struct {
        const char *expression;
        int64_t n, want;
    } cases[] = {{"lt(x, n)", 300, 1},
                 {"eq(x, n)", 456, 0},
                 {"ge(i, n)", (INT64_C(1) << 32) + 1, 0},
                 {"gt(x, neg(n))", 1, 1},
                 {"lt(x, k)", 0, 1},
                 {"add(x, n)", 300, 244},
                 {"add(cast(i, i64), mul(n, n))", 1 << 20, (INT64_C(1) << 40) + 5},
                 {"minimum(x, n)", 255, 200},
                 {"minimum(x, n)", 256, REFUSED},
                 {"minimum(x, k)", 0, 200},
                 {"floordiv(x, add(n, 1))", 255, REFUSED},
                 {"floordiv(x, shl(1, n))", 8, 0},
                 {"mod(i, n)", (INT64_C(1) << 32) + 2, REFUSED},
                 {"shr(x, n)", 257, REFUSED},
                 {"where(lt(x, 0), x, n)", 255, 255},
                 {"where(lt(x, 0), x, n)", 300, REFUSED},
                 {"where(n, x, 1)", 256, 200},
                 {"maximum(x, mod(n, 1000))", 1201, 201},
                 {"maximum(x, mod(n, 1000))", 300, REFUSED},
                 {"minimum(x, floordiv(300, n))", 0, 0},
                 {"minimum(x, mod(300, n))", 0, 0},
                 {"minimum(x, sub(floordiv(n, n), 1))", 0, REFUSED}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        char text[256];
        sprintf(
            text,
            "dim n = 2; x = input u8[1]; i = input i32[1]; k = scalar i64 = 300; output y = cast(%s, i64)",
            cases[c].expression);
        int64_t y = REFUSED;
        wf_status status =
            run_trace(how, text, (void *[]){(uint8_t[]){200}, (int32_t[]){5}, &y}, 3, &cases[c].n);
        CHECKF(y == cases[c].want && status == (y == REFUSED ? WF_ERR_SHAPE : WF_OK),
               "on %s, %s at n = %lld gives %lld, status %d", how.device, cases[c].expression,
               (long long)cases[c].n, (long long)y, status);
    }
}

static void check_long_iota(setting how)
{
    static const char last[] = "dim n = 8; output y = cast(slice(iota([%s], axis=0), axis=0, start=-1), i64)";
    const int64_t longest = INT64_C(1) << 31;
    char text[128];
    int64_t y = 0;
    sprintf(text, last, "8589934592");
    CHECK(run_trace(how, text, (void *[]){&y}, 1, NULL) == WF_OK && y == 8589934591);
    sprintf(text, last, "n");
    CHECK(run_trace(how, text, (void *[]){&y}, 1, &longest) == WF_OK && y == longest - 1);
    CHECK_EQ(run_trace(how, text, (void *[]){&y}, 1, &(int64_t){longest + 1}), WF_ERR_SHAPE);
    CHECK_CONTAINS(wf_last_error(), "must fit i32");
}

/* ---- Rows whose mean is not exact, or does not exist ---- */

static void check_constant_rows(setting how, wf_dtype dtype, size_t width)
{
    static const number values[] = {2.7, 54321.9, 1.99, -1e-30, 3e-7, 1e-39, 1e-40, 3e38, INFINITY, NAN};
    array rows = new_array(dtype, COUNT(values), width);
    number *want = calloc(COUNT(values) * width, sizeof *want);
    for (size_t i = 0; i < COUNT(values) * width; i++) {
        set(rows, i, values[i / width]);
        want[i] = get(rows, i) == 0 ? get(rows, i) : isfinite(get(rows, i)) ? 0 : NAN;
    }
    gives(how, "layernorm(a, eps=1e-12)", rows, want);
    free(want);
}

static void check_on_any_device(setting how)
{
    check_byte_products(how);
    check_masked_product(how);
    check_zero_minus(how);
    check_constant_rows(how, WF_F32, 7);
    check_constant_rows(how, WF_F32, 768);
    check_constant_rows(how, WF_F32, 70001);
    check_constant_rows(how, WF_BF16, 100);
    check_constant_rows(how, WF_BF16, 65533); /* near the longest rows whose sums are exact */
    check_constant_rows(how, WF_F16, 8191);
    check_constant_rows(how, WF_F16, 20001);
    check_constant_rows(how, WF_F64, 768);
}

static void check_on_host_memory(setting how)
{
    check_high_ones(how);
    check_hashed_rows(how);
    check_dims_as_operands(how);
}

int main(void)
{
    for (const char *const *device = devices(); *device; device++) {
        setting how = {.device = *device};
        check_cancellation_and_overflow(how);
        check_softmax(how);
        check_rounding(how);
        check_extremes(how, WF_F32, 2);
        check_extremes(how, WF_F32, 100);
        check_extremes(how, WF_F32, 260);
        check_extremes(how, WF_F64, 128);
        check_extremes(how, WF_BF16, 24);
        check_on_any_device(how);
        if (strncmp(*device, "sim", 3) == 0) {
            check_on_host_memory(how);
            check_long_iota(how); /* ref would hold all of it */
        }
    }
    check_on_any_device((setting){.device = "ref"});
    check_on_host_memory((setting){.device = "ref"});
    return check_status();
}
