/* The types that the builder infers, what it folds, and what it refuses. */
#include "jit/notation.h"
#include "tests/check.h"
#include "tests/dags.h"

static const char prelude[] =
    "dim n = 8; dim m = 3\n"
    "d = input f64[4]; f = input f32[4]; h = input f16[4]; b = input bf16[4]\n"
    "e4 = input f8e4m3fn[4]; e5 = input f8e5m2[4]\n"
    "l = input i64[4]; i = input i32[4]; c = input i8[4]; u = input u8[4]; p = input bool[4]\n"
    "d0 = input f64[]; h0 = input f16[]; t = scalar f32 = 1; k = scalar i64 = 1\n"
    "x = input f32[n, 6]; z = input f32[2, 3, 4]; w = input ptq1_0[n, 256]\n";

static wf_status record(const char *format, const char *expression, wf_dag **dag)
{
    char line[256], text[1024];
    snprintf(line, sizeof line, format, expression);
    return dag_from_bytes(text, (size_t)snprintf(text, sizeof text, "%s%s", prelude, line), dag);
}

static void check_result(const char *expression, const char *want, bool as_call)
{
    wf_dag *dag;
    if (!CHECKF(record("output y = %s", expression, &dag) == WF_OK, "%s: %s", expression, wf_last_error()))
        return;
    wf_ref ref = dag->results.at[0].value;
    const wf_node *node = &dag->nodes.at[ref];
    wf_text got = {0};
    if (as_call && wf_has_statement(node)) {
        wf_print_call(&got, dag, node);
    } else if (as_call) {
        wf_text_printf(&got, "%s", dag->names[ref]);
    } else {
        wf_text_printf(&got, "%s", wf_dtype_name(node->dtype));
        wf_print_shape(&got, dag, node->rank, node->shape);
    }
    CHECKF(strcmp(got.data, want) == 0, "%s is %s, not %s", expression, got.data, want);
    CHECKF(survives_printing(dag), "%s changes when printed", expression);
    wf_text_free(&got);
    wf_dag_free(dag);
}

static const char *const types[][2] = {
    {"add(h, b)", "f32[4]"},
    {"add(h, d)", "f64[4]"},
    {"add(l, h)", "f16[4]"},
    {"add(c, u)", "i32[4]"},
    {"add(p, u)", "u8[4]"},
    {"add(e4, e4)", "f8e4m3fn[4]"},
    {"add(e4, e5)", "f32[4]"},
    {"add(e4, b)", "bf16[4]"},
    {"mul(b, 0.1)", "bf16[4]"},
    {"mul(b, t)", "bf16[4]"},
    {"mul(b, div(3, t))", "bf16[4]"},
    {"mul(b, rsqrt(n))", "bf16[4]"},
    {"mul(b, d0)", "bf16[4]"},
    {"mul(h0, t)", "f16[]"},
    {"mul(h0, d0)", "f64[]"},
    {"mul(i, 0.5)", "f32[4]"},
    {"mul(i, d0)", "f64[4]"},
    {"add(c, k)", "i8[4]"},
    {"add(p, 1)", "i64[4]"},
    {"add(p, true)", "bool[4]"},
    {"div(i, l)", "f32[4]"},
    {"exp(p)", "f32[4]"},
    {"floordiv(c, 3)", "i8[4]"},
    {"lt(h, 1)", "bool[4]"},
    {"logical_not(d)", "bool[4]"},
    {"where(d, 1.0, 0)", "f32[4]"},
    {"where(p, h, -inf)", "f16[4]"},
    {"exp(1)", "f32[]"},
    {"expand(0.5, [n])", "f32[n]"},
    {"add(z, f)", "f32[2, 3, 4]"},
    {"add(reshape(x, [n, 6, 1]), f)", "f32[n, 6, 4]"},
    {"sum(p)", "i64[1]"},
    {"sum(b)", "bf16[1]"},
    {"mean(c)", "f32[1]"},
    {"max(u)", "u8[1]"},
    {"argmax(z, axis=-2)", "i64[2, 1, 4]"},
    {"rmsnorm(b, f)", "f32[4]"},
    {"layernorm(b, b=h0)", "bf16[4]"},
    {"softmax(i)", "f32[4]"},
    {"reshape(x, [-1, 2])", "f32[3 * n, 2]"},
    {"reshape(x, [-1, 4])", "f32[(6 * n) // 4, 4]"},
    {"reshape(x, [2, n, -1])", "f32[2, n, 3]"},
    {"permute(z, [-1, 0, 1])", "f32[4, 2, 3]"},
    {"expand(x, [m, -1, 6])", "f32[m, n, 6]"},
    {"slice(z, axis=2, start=-3, stop=99, step=2)", "f32[2, 3, 2]"},
    {"slice(z, axis=2, start=3, stop=1)", "f32[2, 3, 0]"},
    {"slice(z, axis=2, start=-99, stop=-1)", "f32[2, 3, 3]"},
    {"slice(x, axis=0, start=1)", "f32[n - 1, 6]"},
    {"slice(x, axis=0, stop=m)", "f32[m, 6]"},
    {"slice(x, axis=0, start=-m, stop=9223372036854775807)", "f32[m, 6]"},
    {"slice(x, axis=0, step=2)", "f32[(n + 1) // 2, 6]"},
    {"concat(x, x, x, axis=0)", "f32[3 * n, 6]"},
    {"concat(i, h, d, axis=0)", "f64[12]"},
    {"iota([n, 2], axis=0)", "i32[n, 2]"},
    {"gather(z, reshape(u, [2, 2]))", "f32[2, 2, 3, 4]"},
    {"gather(x, k)", "f32[6]"},
    {"gather(w, i)", "ptq1_0[4, 256]"},
    {"slice(w, axis=1, start=128)", "ptq1_0[n, 128]"},
    {"dequantize(reshape(w, [-1]))", "f32[256 * n]"},
};

static const char *const folds[][2] = {
    {"mul(f, 1)", "f"},
    {"mul(i, 1.0)", "mul(i, 1.0)"},
    {"add(f, -0.0)", "f"},
    {"add(f, 0)", "add(f, 0)"}, /* -0 + 0 is +0 */
    {"sub(f, -0.0)", "sub(f, -0.0)"},
    {"add(i, 0)", "i"},
    {"mul(f, 0)", "mul(f, 0)"},
    {"neg(neg(b))", "b"},
    {"round(i)", "i"},
    {"div(f, 8)", "mul(f, 0.125)"},
    {"div(f, 3)", "div(f, 3)"},
    {"pow(b, 2)", "mul(b, b)"},
    {"pow(i, 2.0)", "pow(i, 2.0)"},
    {"mul(d, div(1, sqrt(2)))", "mul(d, 0.7071067811865475)"},
    {"add(f, cast(1.001953125, bf16))", "add(f, cast(1.0, bf16))"},
    {"cast(b, bf16)", "b"},
    {"cast(neg(b), bf16)", "cast(v1, bf16)"},
    {"sub(add(f, h), add(h, f))", "sub(v2, v2)"},
    {"reshape(reshape(z, [24]), [2, 3, 4])", "z"},
    {"permute(permute(z, [1, 2, 0]), [1, 2, 0])", "permute(z, [2, 0, 1])"},
    {"slice(x, axis=0)", "x"},
    {"concat(slice(f, axis=0, stop=0), f, axis=0)", "f"},
    {"add(l, size(2 * n - n - n))", "l"},
};

static const struct {
    const char *line;
    wf_status status;
    const char *message;
} refusals[] = {
    {"y = add(x, f)", WF_ERR_SHAPE, "shapes [n, 6] and [4] do not broadcast"},
    {"y = add(iota([n], 0), iota([m], 0))", WF_ERR_SHAPE, "n is not m"},
    {"y = bit_and(f, 1)", WF_ERR_DTYPE, "takes integers, not f32"},
    {"y = neg(p)", WF_ERR_DTYPE, "does not take bool"},
    {"y = minimum(u, 300)", WF_ERR_DTYPE, "300 does not fit u8"},
    {"y = add(w, 1)", WF_ERR_DTYPE, "ptq1_0 is a block type"},
    {"y = cast(f, q8_1)", WF_ERR_DTYPE, "q8_1 is a block type"},
    {"y = sum(z, axis=3)", WF_ERR_SHAPE, "axis 3 is out of range for rank 3"},
    {"y = sum(t)", WF_ERR_SHAPE, "rank 0"},
    {"y = max(slice(f, axis=0, stop=0))", WF_ERR_SHAPE, "empty axis"},
    {"y = rmsnorm(f, z)", WF_ERR_SHAPE, "the weight has shape [2, 3, 4]"},
    {"y = rmsnorm(f, eps=-1)", WF_ERR_ARGUMENT, "eps"},
    {"y = reshape(z, [5, -1])", WF_ERR_SHAPE, "[2, 3, 4] has 24 elements"},
    {"y = reshape(z, [-1, -1])", WF_ERR_SHAPE, "only one size"},
    {"y = reshape(z, [-4, -6])", WF_ERR_SHAPE, "negative"},
    {"y = reshape(w, [-1, 64])", WF_ERR_SHAPE, "multiple of 128"},
    {"y = permute(z, [0, 1, 1])", WF_ERR_SHAPE, "listed twice"},
    {"y = permute(w, [1, 0])", WF_ERR_SHAPE, "must stay last"},
    {"y = expand(f, [8])", WF_ERR_SHAPE, "does not broadcast to [8]"},
    {"y = slice(f, axis=0, step=0)", WF_ERR_ARGUMENT, "the step is 0"},
    {"y = slice(w, axis=1, start=64, stop=192)", WF_ERR_SHAPE, "the start is 64"},
    {"y = concat(x, z, axis=0)", WF_ERR_SHAPE, "may differ on axis 0 alone"},
    {"y = gather(x, f)", WF_ERR_DTYPE, "the index is f32"},
    {"y = gather(z, iota([1, 1, 1, 1, 1, 1, 1], 0))", WF_ERR_LIMIT, "the rank is 9"},
    {"y = input u8[16777216, 16777217]", WF_ERR_LIMIT, "2^48"},
    {"y = input u8[0, 4294967296, 4294967296]", WF_ERR_LIMIT, "2^48"},
    {"y = add(iota([33554432, 1], 0), iota([33554432], 0))", WF_ERR_LIMIT, "2^48"},
    {"y = input u8[4] strides [-1]", WF_ERR_SHAPE, "negative"},
    {"y = input u8[4096] strides [4000000000000000000]", WF_ERR_LIMIT, "span"},
    {"y = scalar u8 = 256", WF_ERR_ARGUMENT, "does not fit u8"},
    {"output y = z strides [4, 4, 1]", WF_ERR_SHAPE, "may overlap"},
    {"output y = x strides [0, 1]", WF_ERR_SHAPE, "may overlap"},
    {"y = input f32[4] strides [0]; store y = f", WF_ERR_SHAPE, "may overlap"},
    {"output f = h", WF_ERR_ARGUMENT, "'f' is already defined"},
    {"output f, f", WF_ERR_ARGUMENT, "already an output"},
    {"output f; store f = 1", WF_ERR_ARGUMENT, "both an output and a stored input"},
    {"store f = 1; output f", WF_ERR_ARGUMENT, "both an output and a stored input"},
    {"y = neg(f); store y = f", WF_ERR_ARGUMENT, "only an input"},
    {"store f = z", WF_ERR_SHAPE, "does not broadcast to [4]"},
    {"store f = 1; store f[0] = 2", WF_ERR_ARGUMENT, "already stored"},
    {"store w = 0", WF_ERR_DTYPE, "block type"},
    {"require 2 <= 1", WF_ERR_SHAPE, "2 <= 1"},
};

int main(void)
{
    for (size_t i = 0; i < WF_COUNT(types); i++)
        check_result(types[i][0], types[i][1], false);
    for (size_t i = 0; i < WF_COUNT(folds); i++)
        check_result(folds[i][0], folds[i][1], true);
    for (size_t i = 0; i < WF_COUNT(refusals); i++) {
        wf_dag *dag;
        CHECKF(record("%s", refusals[i].line, &dag) == refusals[i].status, "%s: %s", refusals[i].line,
               wf_last_error());
        CHECK_CONTAINS(wf_last_error(), refusals[i].message);
    }
    return check_status();
}
