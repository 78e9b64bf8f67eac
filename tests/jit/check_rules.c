/* wf_check_rules as a C caller meets it. tests/tools/test_check.py has each operation's tolerance. */
#include "tests/check.h"
#include "wavefuse.h"

static const char text[] = "dim n = 50; output first = 1.5; table = input f32[n, 4]\n"
                           "read = input i32[8]; write = input i64[8]; mask = input bool[8]\n"
                           "rows = gather(slice(table, axis=0, start=10), where(mask, read, 0))\n"
                           "store table[write] = div(rows, 3); output sign = lt(exp(rows), 1)";
enum { TABLE, READ, WRITE, MASK, FIRST, SIGN, BUFFERS };

int main(void)
{
    wf_trace *t = NULL;
    wf_check_rule rules[BUFFERS] = {{.size = sizeof *rules}};
    CHECK_EQ(wf_trace_parse(text, strlen(text), "t", &t), WF_OK);
    CHECK_EQ(wf_check_rules(t, 0, NULL, 0, rules, BUFFERS), WF_OK);
    CHECK(rules[READ].table_rows == 40 && !rules[READ].scatters && !rules[MASK].table_rows);
    CHECK(rules[WRITE].table_rows == 50 && rules[WRITE].scatters);
    CHECK(!rules[TABLE].tolerance && !rules[TABLE].jumps && rules[SIGN].jumps && !rules[FIRST].jumps);

    CHECK_EQ(wf_check_rules(t, WF_FAST_MATH, (int64_t[]){11}, 1, rules, BUFFERS), WF_OK);
    CHECK(rules[READ].table_rows == 1 && rules[TABLE].tolerance == 1e-4);

    CHECK_EQ(wf_check_rules(t, 0, NULL, 0, rules, BUFFERS - 1), WF_ERR_ARGUMENT);
    CHECK_EQ(wf_check_rules(t, 0, (int64_t[]){1, 2}, 2, rules, BUFFERS), WF_ERR_ARGUMENT);
    CHECK_EQ(wf_check_rules(t, 0, NULL, 0, NULL, BUFFERS), WF_ERR_ARGUMENT);
    wf_trace_free(t);
    CHECK_EQ(wf_check_rules(t, 0, NULL, 0, rules, BUFFERS), WF_ERR_HANDLE);
    return check_status();
}
