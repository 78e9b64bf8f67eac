/* The recording API: sticky errors, handles, digests, the registry, long traces and failed allocations. */
#include "base/error.h"
#include "jit/intrinsic.h"
#include "tests/check.h"
#include "tests/dags.h"

static wf_value vector(wf_trace *t, const char *name)
{
    return wf_input(t, name, WF_F32, 1, (wf_size[]){4}, NULL);
}

/* Checks that the call before it failed, and starts again. */
static wf_value check_failed(wf_trace **t, wf_status status, const char *message)
{
    CHECK_EQ(vector(*t, "later"), WF_NO_VALUE);
    wf_fail(WF_ERR_IO, "something else");
    CHECK_EQ(wf_trace_status(*t), status);
    CHECK_CONTAINS(wf_last_error(), message);
    wf_trace_free(*t);
    *t = wf_trace_new();
    return vector(*t, "x");
}

static void test_bad_arguments(void)
{
    wf_trace *t = wf_trace_new();
    wf_value stale = vector(t, "x");
    wf_unary(t, WF_OP_ADD, stale);
    wf_value x = check_failed(&t, WF_ERR_ARGUMENT, "wf_unary: add goes through wf_binary");
    wf_binary(t, WF_OP_ADD, x, stale);
    x = check_failed(&t, WF_ERR_HANDLE, "not a value of this trace");
    wf_unary(t, WF_OP_NEG, x + 1);
    x = check_failed(&t, WF_ERR_HANDLE, "not a value of this trace");
    for (int use = 0; use < 7; use++) {
        wf_trace *other = wf_trace_new();
        wf_size own = wf_dim(t, "n", 2), foreign = wf_dim(other, "m", 2);
        wf_trace_free(other);
        switch (use) {
        case 0: wf_input(t, "a", WF_F32, 1, &foreign, NULL); break;
        case 1: wf_input(t, "a", WF_F32, 1, &own, &foreign); break;
        case 2: wf_iota(t, 1, &foreign, 0); break;
        case 3: wf_slice(t, x, 0, 0, foreign, 1); break;
        case 4: wf_size_op(t, WF_OP_ADD, own, foreign); break;
        case 5: wf_size_value(t, foreign); break;
        default: wf_output(t, "y", x, &foreign); break;
        }
        x = check_failed(&t, WF_ERR_HANDLE, "a size is not of this trace");
    }
    wf_reduce(t, (wf_op)999, x, 0);
    x = check_failed(&t, WF_ERR_ARGUMENT, "999 is not a wf_op");
    wf_cast(t, x, (wf_dtype)99);
    x = check_failed(&t, WF_ERR_DTYPE, "99 is not a wf_dtype");
    wf_reshape(t, x, 2, NULL);
    x = check_failed(&t, WF_ERR_ARGUMENT, "null");
    wf_expand(t, x, 1, (wf_size[]){WF_SIZE_TOKEN});
    x = check_failed(&t, WF_ERR_LIMIT, "neither a size of this trace");
    wf_output(t, "../y", x, NULL);
    x = check_failed(&t, WF_ERR_ARGUMENT, "a name is an ASCII letter");
    wf_call(t, "dequantise", 1, &x, NULL);
    check_failed(&t, WF_ERR_ARGUMENT, "did you mean 'dequantize'?");
    wf_concat(t, 0, NULL, 0);
    check_failed(&t, WF_ERR_ARGUMENT, "at least one part");
    wf_size_op(t, WF_OP_POW, 2, 3);
    check_failed(&t, WF_ERR_ARGUMENT, "arithmetic on sizes takes");
    vector(t, NULL);
    check_failed(&t, WF_ERR_ARGUMENT, "the name is null");
    wf_trace_free(t);
}

static void test_handles(void)
{
    wf_trace *stale = wf_trace_new();
    wf_trace_free(stale);
    wf_trace *live = wf_trace_new(), *bad[] = {NULL, stale, (wf_trace *)&live};
    for (size_t i = 0; i < WF_COUNT(bad); i++) {
        CHECK_EQ(vector(bad[i], "x"), WF_NO_VALUE);
        CHECK_EQ(wf_trace_status(bad[i]), WF_ERR_HANDLE);
        wf_trace_free(bad[i]);
    }
    CHECK_EQ(wf_trace_status(live), WF_OK);
    wf_trace_free(live);

    static wf_trace *many[3000];
    for (size_t i = 0; i < WF_COUNT(many); i++)
        many[i] = wf_trace_new();
    for (size_t i = 0; i < WF_COUNT(many); i++) {
        CHECK(vector(many[i], "x") != WF_NO_VALUE);
        wf_trace_free(many[i]);
    }
}

/* The digest of the recording, then that of its structure. */
static void take_digests(const char *text, wf_digest *digests)
{
    wf_trace *t = NULL;
    wf_dag *dag = dag_from_text(text);
    CHECK(dag && wf_trace_parse(text, strlen(text), NULL, &t) == WF_OK &&
          wf_trace_digest(t, digests) == WF_OK);
    digests[1] = dag->structure;
    wf_trace_free(t);
    wf_dag_free(dag);
}

static void test_digests(void)
{
    static const char format[] = "dim n = %s; x = input %s; t = scalar f32 = %s; %s";
    static const char *const traces[][4] = {
        {"8", "f32[n, 4]", "1", "output y = sub(x, t)"},
        /* The same structure. */
        {"9", "f32[n, 4]", "1", "output y = sub(x, t)"},
        {"8", "f32[n, 4]", "2", "output y = sub(x, t)"},
        {"8", "f32[n, 4]", "1", "dead = exp(x); output z = sub(x, t)"},
        /* Each another. */
        {"8", "f16[n, 4]", "1", "output y = sub(x, t)"},
        {"8", "f32[n + 1, 4]", "1", "output y = sub(x, t)"},
        {"8", "f32[n + 2, 4]", "1", "output y = sub(x, t)"},
        {"8", "f32[n, 4] strides [8, 1]", "1", "output y = sub(x, t)"},
        {"8", "f32[n, 4]", "1", "output y = sub(x, t) strides [8, 1]"},
        {"8", "f32[n, 4]", "1", "output y = sub(t, x)"},
        {"8", "f32[n, 4]", "1", "store x = sub(x, t)"},
        {"8", "f32[n, 4]", "1", "require n <= 9; output y = sub(x, t)"},
        {"8", "f32[n, 4]", "1", "output y = mul(x, 0.0)"},
        {"8", "f32[n, 4]", "1", "output y = mul(x, -0.0)"},
        {"8", "f32[n, 4]", "1", "output y = rmsnorm(x, eps=1)"},
        {"8", "f32[n, 4]", "1", "output y = rmsnorm(x, eps=2)"},
    };
    wf_digest digests[WF_COUNT(traces)][2], again[2];
    for (size_t i = 0; i < WF_COUNT(traces); i++) {
        char text[256];
        snprintf(text, sizeof text, format, traces[i][0], traces[i][1], traces[i][2], traces[i][3]);
        take_digests(text, digests[i]);
        take_digests(text, again);
        CHECK(memcmp(again, digests[i], sizeof again) == 0);
        for (size_t k = 0; k < i; k++)
            CHECKF(digests[i][0].low != digests[k][0].low &&
                       (digests[i][1].low == digests[k][1].low) == (i < 4),
                   "traces %zu and %zu", k, i);
    }
}

static void test_long_chain(void)
{
    enum { LENGTH = 200000 };
    wf_trace *t = wf_trace_new();
    wf_value x = vector(t, "x");
    for (int i = 0; i < LENGTH; i++)
        x = wf_binary(t, WF_OP_ADD, x, wf_float(t, 1));
    wf_output(t, "y", x, NULL);
    wf_dag *dag;
    float in[4] = {0, 1, 2, 3}, out[4];
    if (CHECK(wf_trace_finish(t, &dag) == WF_OK)) {
        CHECK_EQ(dag->nodes.count, LENGTH + 2);
        CHECK(wf_dag_evaluate(dag, (void *[]){in, out}, NULL, NULL) == WF_OK && out[3] == LENGTH + 3);
        CHECK(survives_printing(dag));
    }
    wf_dag_free(dag);
    wf_trace_free(t);
}

static wf_status infer_scaled_sum(const wf_intrinsic_call *call, wf_tensor_type *result, char *why,
                                  size_t why_bytes)
{
    *result = call->operands[0];
    snprintf(why, why_bytes, "it takes f32");
    return result->dtype == WF_F32 ? WF_OK : WF_ERR_DTYPE;
}

static wf_status scaled_sum(const wf_intrinsic_call *call, const void *const *operands, void *result)
{
    const float *a = operands[0], *b = operands[1];
    for (int64_t i = 0; i < call->operands[1].shape[0]; i++)
        ((float *)result)[i] = a[i] + b[i] * (float)call->attribute;
    return WF_OK;
}

static void test_registry(void)
{
    char name[] = "scaled_sum", code[] = "first";
    wf_bitcode bitcode = {"gfx942", code, sizeof code};
    wf_intrinsic intrinsic = {.size = sizeof intrinsic,
                              .name = name,
                              .operand_count = 2,
                              .attribute = "by",
                              .attribute_default = 2,
                              .infer = infer_scaled_sum,
                              .reference = scaled_sum,
                              .bitcode = &bitcode,
                              .bitcode_count = 1};
    CHECK_EQ(wf_register_intrinsic(&intrinsic), WF_OK);
    CHECK_EQ(wf_register_intrinsic(&intrinsic), WF_ERR_ARGUMENT);
    name[0] = code[0] = 'X';
    const wf_intrinsic *kept = wf_find_intrinsic("scaled_sum");
    CHECK(kept && strcmp(wf_intrinsic_bitcode(kept, "gfx942")->bytes, "first") == 0);
    CHECK(!wf_intrinsic_bitcode(kept, "gfx90a"));

    wf_digest alone = wf_intrinsic_digest(kept);
    intrinsic.inner = intrinsic.outer = "scaled_sum";
    CHECK_EQ(wf_register_intrinsic(&intrinsic), WF_OK);
    CHECK(wf_find_fused_intrinsic(kept, kept) == wf_find_intrinsic(name));
    CHECK(wf_intrinsic_digest(kept).low != alone.low);
    intrinsic.name = "of_first_release";
    intrinsic.size = offsetof(wf_intrinsic, outer) + sizeof intrinsic.outer;
    intrinsic.exact = true;
    CHECK(wf_register_intrinsic(&intrinsic) == WF_OK && !wf_find_intrinsic(intrinsic.name)->exact);
    intrinsic.name = "add";
    CHECK_EQ(wf_register_intrinsic(&intrinsic), WF_ERR_ARGUMENT);
    CHECK_EQ(wf_register_intrinsic(NULL), WF_ERR_ARGUMENT);

    wf_dag *dag = dag_from_text("x = input f32[2]; output y = scaled_sum(scaled_sum(x, 0.5), x, by=10)");
    float in[2] = {1, 2}, out[2];
    CHECK(wf_dag_evaluate(dag, (void *[]){in, out}, NULL, NULL) == WF_OK && out[0] == 12 && out[1] == 23);
    CHECK(survives_printing(dag));
    wf_dag_free(dag);
    CHECK(!dag_from_text("x = input i32[2]; output y = scaled_sum(x, x)"));
    CHECK_CONTAINS(wf_last_error(), "t:1:30: scaled_sum: it takes f32");
}

static wf_status use_everything(void)
{
    static const char text[] =
        "dim n = 2; x = input f32[n, 64]\n"
        "output y = softmax(hadamard(concat(x, slice(x, axis=0, start=1), axis=0), size=64))\n"
        "store x = max(x, axis=0)";
    static float x[2 * 64], y[3 * 64];
    wf_dag *dag;
    char *printed = NULL;
    WF_TRY(dag_from_bytes(text, strlen(text), &dag));
    wf_status status = wf_dag_print(dag, &printed);
    if (status == WF_OK)
        status = wf_dag_evaluate(dag, (void *[]){x, y}, NULL, NULL);
    free(printed);
    wf_dag_free(dag);
    return status;
}

/* First of all, so that it covers the loading of the built-in intrinsics. Leaks show under the sanitizer. */
static void test_failed_allocations(void)
{
    for (long nth = 1;; nth++) {
        wf_fail_allocation(nth);
        wf_status status = use_everything();
        bool failed_one = wf_fail_allocation(0) == 0;
        CHECKF(status == (failed_one ? WF_ERR_MEMORY : WF_OK), "allocation %ld: %s", nth, wf_last_error());
        if (!failed_one) {
            CHECK(nth > 10);
            return;
        }
    }
}

int main(void)
{
    test_failed_allocations();
    test_bad_arguments();
    test_handles();
    test_digests();
    test_long_chain();
    test_registry();
    return check_status();
}
