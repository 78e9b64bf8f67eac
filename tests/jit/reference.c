/* The reference evaluator, against values worked out by hand or with Python. */
#include "base/error.h"
#include "jit/number.h"
#include "tests/check.h"
#include "tests/dags.h"

#include <math.h>

/* `x` is an f64 vector of the inputs, and the expression's elements are compared as f64. */
typedef struct {
    const char *expression, *inputs, *results;
    double tolerance;
} example;

static const example examples[] = {
    /* Casts. */
    {"cast(x, bf16)", "0x1.01p0 0x1.03p0 0x1.018p0 nan 0x1.0100000001p0", "1 0x1.04p0 0x1.02p0 nan 0x1.02p0",
     0},
    {"cast(x, f16)", "65519.99 65520 0x1p-25 0x1.01p-25 -1e-30", "65504 inf 0 0x1p-24 -0", 0},
    {"cast(x, f8e4m3fn)", "448 465 -1e300 inf 0x1p-10 0x3p-10", "448 448 -448 nan 0 0x1p-8", 0},
    {"cast(x, f8e4m3fnuz)", "1 240 1000 -0 -1e-6 -inf", "1 240 240 0 0 nan", 0},
    {"cast(x, f8e5m2)", "1e9 -inf 1.125 1.375", "57344 -inf 1 1.5", 0},
    {"cast(x, f8e5m2fnuz)", "1e9 inf 0x1p-17", "57344 nan 0x1p-17", 0},
    {"cast(x, i8)", "1.9 -1.9 200 -inf nan", "1 -1 127 -128 0", 0},
    {"cast(x, u8)", "-3 255.5", "0 255", 0},
    {"cast(x, i64)", "0x1p63 -1e300", "0x1p63 -0x1p63", 0},
    {"cast(x, bool)", "-0 1e-300 nan", "0 1 1", 0},
    {"cast(cast(x, i32), i8)", "200 -129", "-56 127", 0},
    {"cast(add(cast(x, i64), 1), bf16)", "0x1.01p60", "0x1.02p60", 0},
    {"cast(add(cast(x, i64), -1), f32)", "-0x1.000001p60", "-0x1.000002p60", 0},
    /* A narrow float stays unrounded between operations, and a literal is never rounded to one. */
    {"add(cast(x, bf16), 0x1p-12)", "1", "0x1.001p0", 0},
    {"mul(cast(x, f16), 0.1)", "1", "0x1.99999ap-4", 0},
    {"mul(x, 0.1)", "1", "0.1", 0},
    /* Exact arithmetic. */
    {"fma(cast(x, f32), 0x1.fffffcp-1, -1)", "0x1.000002p0", "-0x1p-46", 0},
    {"modulate(cast(x, f32), 0x1p-25, -1)", "1", "0", 0},
    {"round(x)", "0.5 1.5 2.5 -0.4", "0 2 2 -0", 0},
    {"maximum(x, -0.0)", "0 -0 nan -1", "0 -0 nan -0", 0},
    {"minimum(0, x)", "0 -0 nan", "0 -0 nan", 0},
    {"relu(x)", "-0 -2 nan", "0 0 nan", 0},
    {"clamp(x, 3, 1)", "2 nan", "1 nan", 0},
    {"floordiv(x, 0.1)", "1 -1 -0 inf", "9 -10 -0 nan", 0},
    {"floordiv(1, x)", "0 -inf inf", "inf -1 0", 0},
    {"mod(x, -3)", "7 -7 6 inf", "-2 -1 -0 nan", 0},
    {"ne(x, x)", "nan 1", "1 0", 0},
    {"where(x, 1, 2)", "nan -0 1e-300", "1 2 1", 0},
    {"floordiv(-7, cast(x, i32))", "2 -2 0", "-4 3 0", 0},
    {"mod(-7, cast(x, i32))", "2 -2 0", "1 -1 0", 0},
    {"floordiv(cast(x, i64), -1)", "-0x1p63 5", "-0x1p63 -5", 0},
    {"abs(cast(x, i8))", "-128 -5", "-128 5", 0},
    {"mul(cast(x, u8), 3)", "100", "44", 0},
    {"lt(cast(x, u8), 300)", "100", "1", 0},
    {"shl(1, cast(x, i8))", "7 8 -1", "-128 0 0", 0},
    {"shr(-8, cast(x, i32))", "1 32 -1", "-4 -1 -1", 0},
    {"pow(cast(x, i32), -3)", "1 -1 2 0", "1 -1 0 0", 0},
    {"pow(3, cast(x, i8))", "0 5", "1 -13", 0},
    {"add(cast(x, bool), true)", "0 1", "1 1", 0},
    /* Functions. */
    {"tanh(cast(x, f32))", "50 inf", "1 1", 0},
    {"gelu_tanh(cast(x, f32))", "12 100 inf -inf", "12 100 inf nan", 0},
    {"gelu_tanh(x)", "1", "0.8411919906082768", 1e-15},
    {"gelu(x)", "1 -10", "0.8413447460685429 -7.619853024160526e-23", 1e-15},
    {"silu(x)", "1 -1e4 -inf", "0.7310585786300049 -0 nan", 1e-15},
    /* Reductions and norms. */
    {"max(reshape(x, [3, 2]))", "nan 1 1 nan -inf -5", "nan nan -5", 0},
    {"min(reshape(x, [2, 2]), axis=0)", "0 4 -0 3", "-0 3", 0},
    {"argmax(reshape(x, [3, 3]))", "1 5 5 1 nan nan -0 0 -1", "1 1 0", 0},
    {"sum(cast(x, f32))", "0x1p24 1 1 -0x1p24", "2", 0},
    {"sum(cast(x, u8))", "200 200", "400", 0},
    {"sum(slice(x, axis=0, stop=0))", "1", "0", 0},
    {"mean(slice(x, axis=0, stop=0))", "1", "nan", 0},
    {"layernorm(cast(x, f32))", "10000 10001 10002 10003", "-1.341635 -0.447212 0.447212 1.341635", 1e-6},
    {"layernorm(x, eps=1e-300)", "0.1 0.1 0.1", "0 0 0", 0},
    {"layernorm(reshape(x, [4, 2]))", "inf 1 1 -inf inf inf 1 nan", "nan nan nan nan nan nan nan nan", 0},
    {"layernorm(x, 2, x, eps=0)", "1 3", "-1 5", 0},
    {"rmsnorm(x, x, eps=3)", "1 -1", "0.5 0.5", 0},
    {"softmax(reshape(x, [2, 3]))", "-inf 900 900 -inf -inf -inf", "0 0.5 0.5 nan nan nan", 0},
    {"log_softmax(x)", "-inf 0 -1000", "-inf 0 -1000", 0},
    /* Views. */
    {"permute(reshape(x, [1, 2, 3]), [2, 0, 1])", "1 2 3 4 5 6", "1 4 2 5 3 6", 0},
    {"expand(reshape(x, [2, 1]), [2, 2])", "1 2", "1 1 2 2", 0},
    {"slice(x, axis=0, start=-4, step=2)", "1 2 3 4 5", "2 4", 0},
    {"concat(reshape(x, [2, 1]), iota([2, 2], axis=0), axis=1)", "7 8", "7 0 0 8 1 1", 0},
    {"gather(iota([3, 2], axis=0), cast(x, i8))", "2 -1 3 1", "2 2 0 0 0 0 1 1", 0},
};

static int read_numbers(const char *text, double *numbers)
{
    int count = 0;
    for (char *end; *text; text = end)
        numbers[count++] = strtod(text, &end);
    return count;
}

static void check_example(const example *e)
{
    double x[16], want[16], got[16];
    char text[256];
    int count = read_numbers(e->results, want);
    snprintf(text, sizeof text, "x = input f64[%d]; output y = reshape(cast(%s, f64), [%d])",
             read_numbers(e->inputs, x), e->expression, count);
    wf_dag *dag = dag_from_text(text);
    if (!CHECKF(dag && wf_dag_evaluate(dag, (void *[]){x, got}, NULL, NULL) == WF_OK, "%s: %s", text,
                wf_last_error()))
        count = 0;
    for (int i = 0; i < count; i++) {
        bool near = got[i] == want[i] || fabs(got[i] - want[i]) <= e->tolerance * fabs(want[i]);
        CHECKF(isnan(want[i]) ? isnan(got[i]) : near && !signbit(got[i]) == !signbit(want[i]),
               "%s: element %d is %a, not %a", e->expression, i, got[i], want[i]);
    }
    wf_dag_free(dag);
}

static unsigned encode(wf_dtype dtype, double x)
{
    uint16_t code = 0;
    wf_numbers_store(&(wf_number){.f = x}, 1, dtype, (char *)&code, 0);
    return code;
}

static double decode(wf_dtype dtype, unsigned code)
{
    wf_number x;
    wf_numbers_load(&x, 1, dtype, (const char *)&(uint16_t){(uint16_t)code}, 0);
    return x.f;
}

/* Every code comes back, and each boundary between two neighbours falls to the even one. */
static void test_every_code(wf_dtype dtype, unsigned one, double largest)
{
    unsigned sign = 1u << (8 * wf_dtypes[dtype].bytes - 1), code = 0;
    CHECK_EQ(encode(dtype, 1), one);
    for (; decode(dtype, code) < largest; code++) {
        double low = decode(dtype, code), high = decode(dtype, code + 1), middle = (low + high) / 2;
        CHECK(low < high && encode(dtype, high) == code + 1 && encode(dtype, -high) == sign + code + 1);
        CHECK(encode(dtype, nextafter(middle, 0)) == code &&
              encode(dtype, nextafter(middle, high)) == code + 1);
        CHECK_EQ(encode(dtype, middle), code + code % 2);
    }
    CHECK(decode(dtype, code) == largest && !isfinite(decode(dtype, code + 1)));
}

static void test_memory(void)
{
    wf_dag *dag =
        dag_from_text("dim n = 2; x = input i32[n, 2] strides [1, n]; i = input i32[3]; k = scalar i8 = 1\n"
                      "table = input i32[3]\n"
                      "store x = permute(reshape(x, [2, n]), [1, 0]); output old = x strides [3, 1]\n"
                      "store i = 0; store table[i] = add(slice(i, axis=0), k); store table[0] = n");
    int32_t x[] = {1, 3, 2, 4}, index[] = {2, -1, 3}, table[] = {7, 7, 7}, old[] = {9, 9, 9, 9, 9};
    CHECK_EQ(wf_dag_evaluate(dag, (void *[]){x, index, table, old}, &(wf_number){.i = 10}, NULL), WF_OK);
    CHECK(memcmp(x, (int32_t[]){1, 2, 3, 4}, sizeof x) == 0);
    CHECK(memcmp(old, (int32_t[]){1, 2, 9, 3, 4}, sizeof old) == 0);
    CHECK(memcmp(table, (int32_t[]){2, 7, 12}, sizeof table) == 0);
    wf_dag_free(dag);

    dag = dag_from_text("dim n = 4; x = input f32[n, 2]; output y = rmsnorm(x); output z = max(x, axis=0)");
    CHECK_EQ(wf_dag_evaluate(dag, (void *[]){NULL, NULL, x}, NULL, (int64_t[]){0}), WF_ERR_SHAPE);
    CHECK_CONTAINS(wf_last_error(), "needs 1 <= n");
    wf_dag_free(dag);
}

int main(void)
{
    for (size_t i = 0; i < WF_COUNT(examples); i++)
        check_example(&examples[i]);
    test_every_code(WF_F16, 0x3C00, 65504);
    test_every_code(WF_BF16, 0x3F80, 0x1.FEp127);
    test_every_code(WF_F8E4M3FN, 0x38, 448);
    test_every_code(WF_F8E4M3FNUZ, 0x40, 240);
    test_every_code(WF_F8E5M2, 0x3C, 57344);
    test_every_code(WF_F8E5M2FNUZ, 0x40, 57344);
    test_memory();
    CHECK(wf_dtype_bytes(WF_BF16) == 2 && wf_dtype_elements(WF_BF16) == 1);
    CHECK(wf_dtype_bytes(WF_PTQ1_0) == 28 && wf_dtype_elements(WF_PTQ1_0) == 128);
    CHECK(!wf_dtype_bytes((wf_dtype)WF_DTYPE_COUNT) && !wf_dtype_elements((wf_dtype)-1));
    return check_status();
}
