/* traps.c: inputs on which the obvious formula, or the hardware's own instruction, gives a wrong answer. */
#include <math.h>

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
    }
    return check_status();
}
