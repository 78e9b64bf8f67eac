/* The harness itself: its graphs cover the language, its bounds are tight where they can be, and it shrinks.
 */
#include "tests/check.h"
#include "tests/dags.h"
#include "tests/graphs/graphs.h"

#include <math.h>

static void test_coverage(void)
{
    int ops[WF_OP_COUNT] = {0}, dtypes[WF_DTYPE_COUNT] = {0};
    for (uint64_t seed = 0; seed < 2000; seed++) {
        char *text = generate_graph(seed);
        wf_dag *dag = dag_from_text(text);
        CHECKF(dag && survives_printing(dag), "seed %d: %s", (int)seed, wf_last_error());
        for (wf_ref ref = 0; dag && ref < dag->nodes.count; ref++) {
            ops[dag->nodes.at[ref].op]++;
            dtypes[dag->nodes.at[ref].dtype]++;
        }
        wf_dag_free(dag);
        free(text);
    }
    for (int op = 0; op < WF_OP_COUNT; op++)
        CHECKF(ops[op] > 0, "no graph has %s", wf_ops[op].name);
    for (int dtype = 0; dtype < WF_DTYPE_COUNT; dtype++)
        CHECKF(dtypes[dtype] > 0, "no graph has %s", wf_dtypes[dtype].name);
}

/* The bound of the first element of an expression on x = [1, 2, 3, 4]. */
static double bound_of(const char *expression)
{
    char text[256];
    snprintf(text, sizeof text, "x = input f32[4]; output y = %s", expression);
    wf_dag *dag = or_die(dag_from_text(text));
    arguments a;
    make_arguments(&a, dag, (int64_t[1]){0}, 0);
    memcpy(a.buffers[0], (float[]){1, 2, 3, 4}, 4 * sizeof(float));
    const double *bounds = (const double *)error_bounds(&a, &a.arena)[1].data;
    double first = bounds ? *bounds : 0;
    wf_arena_free(&a.arena);
    wf_dag_free(dag);
    return first;
}

static void test_bounds(void)
{
    CHECK(bound_of("div(sqrt(x), 3)") == 0);
    CHECK(bound_of("sum(x)") == 0);
    CHECK(bound_of("sum(mul(x, 0.1))") > 0 && bound_of("sum(mul(x, 0.1))") < 1e-6);
    CHECK(bound_of("exp(x)") > 0 && bound_of("exp(x)") < 3e-6);
    CHECK(bound_of("layernorm(x)") > 0 && bound_of("layernorm(x)") < 3e-5);
    CHECK(bound_of("cast(exp(x), bf16)") == 0);
    CHECK(bound_of("argmax(softmax(x))") == 0);
    CHECK(bound_of("floor(exp2(x))") >= 1);
    CHECK(bound_of("eq(exp2(x), 2)") == INFINITY);
    CHECK(bound_of("recip(log(x))") == INFINITY);
}

static bool has_tanh(const char *text, void *user)
{
    (void)user;
    return strstr(text, "tanh(") != NULL;
}

static void test_shrinking(void)
{
    char *small = shrink_graph("x = input f32[64, 100] strides [128, 1]; w = input f32[100]\n"
                               "t = tanh(rmsnorm(x, w)); output y = sum(mul(t, x)); store w = 0",
                               has_tanh, NULL);
    CHECKF(strcmp(small, "version 1\nv2 = input f32[2, 2]\nt = tanh(v2)  # f32[2, 2]\noutput t\n") == 0, "%s",
           small);
    free(small);
}

int main(void)
{
    test_coverage();
    test_bounds();
    test_shrinking();
    return check_status();
}
