/* Trace text as people save it, the places and causes of its errors, and its limits. */
#include <locale.h>

#include "base/text.h"
#include "jit/text/lexer.h"
#include "tests/check.h"
#include "tests/dags.h"

static const char tidy[] = "dim n = 8\nx = input bf16[n, 4096]\nw = input f32[4096]\nt = scalar f32 = 1.5\n"
                           "y = rmsnorm(add(mul(x, t), -2), w, eps=1e-6)\noutput y\n";

static void check_reads_as_tidy(const char *what, const char *bytes, size_t length)
{
    wf_dag *want = dag_from_text(tidy), *got;
    if (CHECKF(dag_from_bytes(bytes, length, &got) == WF_OK, "%s: %s", what, wf_last_error()))
        CHECKF(same_dag(got, want) && got->scalars.at[0].default_value.f == 1.5 &&
                   got->dims.at[0].default_value == 8,
               "%s reads differently", what);
    wf_dag_free(got);
    wf_dag_free(want);
}

static void test_untidy_forms(void)
{
    static const char *const changes[][2] = {
        {"\n", "\r\n"},
        {"\n", "\r"},
        {"\n", " \t\n\n\n"},
        {"\n", "; "},
        {"\n", " # caf\xC3\xA9, caf\xE9, (\n"},
        {"dim", "\xEF\xBB\xBF"
                "dim"},
        {"dim", "version 1\n  DIM"},
        {"output y\n", "output y"},
        {"output y\n", "output y,\n\x1A"},
        {" ", "\t"},
        {" ", "\xC2\xA0"},
        {" ", "\xA0"},
        {"output y\n", "output y # \xF0\x9F\x98\x80 \xE2\x88"},
        {" = ", "="},
        {" = ", " = \\\n "},
        {", ", ", # why\n    "},
        {"]", ",]"},
        {"[4096]", "(4096,)"},
        {"bf16", "BF16"},
        {"bf16", "torch.bfloat16"},
        {"f32", "float32"},
        {"rmsnorm", "RMSNorm"},
        {"1e-6", "1E-6"},
        {"1e-6", "+.000_001"},
        {"eps=", ""},
        {"-2", "\xE2\x88\x92"
               "2"},
        {"4096", "0x1000"},
        {"4096", "4_096"},
        {"4096", "2 * (2047 + 1)"},
    };
    for (size_t i = 0; i < WF_COUNT(changes); i++) {
        wf_text text = {0};
        const char *rest = tidy;
        for (const char *at; (at = strstr(rest, changes[i][0])); rest = at + strlen(changes[i][0]))
            wf_text_printf(&text, "%.*s%s", (int)(at - rest), rest, changes[i][1]);
        wf_text_printf(&text, "%s", rest);
        CHECK(rest != tidy);
        check_reads_as_tidy(changes[i][1], text.data, text.length);
        wf_text_free(&text);
    }
}

/* The comment holds a surrogate pair, half of one, and a character with a line feed among its bytes. */
static void test_wide_encodings(void)
{
    static const uint16_t start[] = {0xFEFF, '#', 0xD83D, 0xDE00, 0xD800, 0x010A, '\r', '\n', 0xA0};
    enum { START = WF_COUNT(start) };
    for (int form = 0; form < 8; form++) {
        int unit = form & 1 ? 4 : 2, big_endian = form & 2, has_mark = form >> 2;
        char bytes[4 * (START + sizeof tidy)];
        size_t length = 0;
        for (int i = -START + !has_mark; i < (int)strlen(tidy); i++)
            for (int k = 0; k < unit; k++)
                bytes[length++] =
                    (char)((i < 0 ? start[START + i] : tidy[i]) >> 8 * (big_endian ? unit - 1 - k : k));
        check_reads_as_tidy(unit == 2 ? "UTF-16" : "UTF-32", bytes, length);
    }
}

static void test_decimal_comma(void)
{
    setenv("LOCPATH", WF_BUILD_DIR "/tests/locales", 1);
    if (!CHECK(setlocale(LC_NUMERIC, "comma")))
        return;
    char printed[8];
    snprintf(printed, sizeof printed, "%.1f", 1.5);
    CHECK_CONTAINS(printed, "1,5");
    check_reads_as_tidy("a decimal comma", tidy, strlen(tidy));
    wf_dag *dag = dag_from_text("x = input f32[1]; output y = mul(x, 2.5)");
    CHECK(dag->nodes.at[1].number.f == 2.5 && survives_printing(dag));
    wf_dag_free(dag);
    setlocale(LC_NUMERIC, "C");
}

static void test_errors(void)
{
    static const char *const errors[][2] = {
        {"", "t:2:1: the trace writes nothing"},
        {"y = rmsnrom(bias)", "t:2:5: unknown operation 'rmsnrom'; did you mean 'rmsnorm'?"},
        {"y = multiply(bias, 2)", "did you mean 'mul'?"},
        {"y = hadamart(bias)", "did you mean 'hadamard'?"},
        {"y = neg(\tbais)", "t:2:10: unknown name 'bais'; did you mean 'bias'?"},
        {"y = neg(q)", "unknown name 'q'; define it before its first use"},
        {"y = input bfloat[4]", "t:2:11: unknown dtype 'bfloat'; did you mean 'bfloat16'?"},
        {"y = inptu f32[4]", "t:2:5: unknown keyword 'inptu'; did you mean 'input'?"},
        {"ouput bias", "t:2:1: unknown keyword 'ouput'; did you mean 'output'?"},
        {"y = rmsnorm(bias, epsilon=1)",
         "t:2:19: rmsnorm: unknown keyword 'epsilon'; the call is rmsnorm(x, w=1, eps="},
        {"y = rmsnorm(bias, eps=0,001)", "t:2:25: rmsnorm: an argument without a keyword follows"},
        {"y = add(bias)", "t:2:5: add: missing argument 'b'"},
        {"y = neg(bias, 1)", "t:2:15: neg: too many arguments"},
        {"y = sum(bias, 0, axis=0)", "two values for 'axis'"},
        {"y = concat(bias, bias)", "missing argument 'axis'"},
        {"y = add(bias, 1\noutput y", "t:2:8: this '(' is not closed: on line 3"},
        {"y = neg(bias))", "t:2:14: expected the end of the line but found ')'"},
        {"y = bias * 2", "t:2:10: '*' works only in a size formula; write mul(a, b)"},
        {"y = add(bias, 1.5.2)", "t:2:15: '1.5.2' is not a number"},
        {"y = add(bias, 9223372036854775808)", "does not fit i64"},
        {"y = add(bias, 1e999)", "does not fit f64"},
        {"y = input f32[2.5]", "t:2:15: expected a whole number"},
        {"y = input f32[bias]", "'bias' is a value, not a size"},
        {"y = input f32[4 // 0]", "division by zero"},
        {"y = input f32[2, 2] strides [1]", "t:2:21: there are 1 strides for 2 axes"},
        {"y = input f32[1, 1, 1, 1, 1, 1, 1, 1, 1]", "the rank may be at most 8"},
        {"# \xC3\xA9\r\ny = neg(\xC3\xA9)",
         "t:3:9: expected a name, a number or a call but found a character that is not"},
        {"bias = neg(bias)", "t:2:1: definition: the name 'bias' is already defined"},
        {"nan = neg(bias)", "'nan' is a number"},
        {"y = neg(\n  add(bias, iota([3], 0)))", "t:3:3: add: shapes [4] and [3] do not broadcast"},
        {"output neg(bias)", "an output needs a name"},
        {"version 2", "this library reads version 1"},
    };
    for (size_t i = 0; i < WF_COUNT(errors); i++) {
        char text[256];
        snprintf(text, sizeof text, "bias = input f32[4]\n%s", errors[i][0]);
        CHECKF(!dag_from_text(text), "%s is accepted", errors[i][0]);
        CHECK_CONTAINS(wf_last_error(), errors[i][1]);
    }
}

static wf_status parse_repeated(const char *before, const char *open, int count, const char *middle,
                                const char *close)
{
    wf_text text = {0};
    wf_text_printf(&text, "x = input f32[4]\n%s", before);
    for (int i = 0; i < 2 * count; i++)
        wf_text_printf(&text, "%s%s", i == count ? middle : "", i < count ? open : close);
    wf_dag *dag;
    wf_status status = dag_from_bytes(text.data, text.length, &dag);
    wf_dag_free(dag);
    wf_text_free(&text);
    return status;
}

static void test_limits(void)
{
    CHECK_EQ(parse_repeated("output y = ", "abs(", WF_MAX_NESTING, "x", ")"), WF_OK);
    CHECK_EQ(parse_repeated("output y = ", "abs(", 100000, "x", ")"), WF_ERR_LIMIT);
    CHECK_EQ(parse_repeated("y = input f32", "(", 100000, "1", ")"), WF_ERR_LIMIT);
    CHECK_EQ(parse_repeated("output ", "y", WF_MAX_NAME, " = x", ""), WF_OK);
    CHECK_EQ(parse_repeated("output ", "y", WF_MAX_NAME + 1, " = x", ""), WF_ERR_LIMIT);
    CHECK_EQ(parse_repeated("output y = concat(", "x, ", 20000, "axis=0)", ""), WF_OK);
    CHECK_EQ(parse_repeated("dim n = 1; y = input f32[", "n * ", 100, "1]", ""), WF_ERR_LIMIT);
    wf_trace *t;
    CHECK_EQ(wf_trace_parse("", (size_t)WF_MAX_TEXT_BYTES + 1, "t", &t), WF_ERR_LIMIT);
}

static void test_printing(void)
{
    static const char text[] = "version 1\n"
                               "dim n = 8\n"
                               "require n - 1 >= 0\n"
                               "input = input f32[n, 3] strides [1, n]\n"
                               "v1 = input i32[2]\n"
                               "on = scalar bool = true\n"
                               "output = slice(input, axis=0, start=1, stop=n)  # f32[n - 1, 3]\n"
                               "sum = clamp(output, -inf, size(2 * n + 1))  # f32[n - 1, 3]\n"
                               "store input[v1] = 0.1\n"
                               "output sum strides [4, 1]\n"
                               "output again = sum\n";
    wf_trace *t;
    char *printed = NULL;
    CHECK(wf_trace_parse(text, strlen(text), NULL, &t) == WF_OK && wf_trace_print(t, &printed) == WF_OK);
    CHECKF(printed && strcmp(printed, text) == 0, "printed as\n%s", printed ? printed : wf_last_error());
    free(printed);
    wf_trace_free(t);

    wf_dag *dag = dag_from_text("v1 = input f32[4]; dead = exp(v1); output y = neg(abs(v1))");
    CHECK_EQ(dag->nodes.count, 3);
    CHECK(strcmp(dag->names[1], "v1_1") == 0 && survives_printing(dag));
    wf_dag_free(dag);
}

int main(void)
{
    test_untidy_forms();
    test_wide_encodings();
    test_decimal_comma();
    test_errors();
    test_limits();
    test_printing();
    return check_status();
}
