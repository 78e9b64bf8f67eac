/* docs/trace-language.md is true: its table of operations is the op table's, and its examples parse.
 * With the argument --print, this prints the table, to paste there after a change. */
#include "base/text.h"
#include "tests/check.h"
#include "tests/dags.h"

static void print_table(wf_text *text)
{
#define MEANING(id, name, class, arity, parameters, flags, meaning) [WF_OP_##id] = (meaning),
    static const char *const meanings[] = {WF_PUBLIC_OPS(MEANING) WF_INNER_OPS(MEANING)};
    static const char *const classes[] = {[WF_CLASS_ATTENTION] = "attention",
                                          [WF_CLASS_LEAF] = "source",
                                          [WF_CLASS_POINTWISE] = "pointwise",
                                          [WF_CLASS_REDUCTION] = "reduction",
                                          [WF_CLASS_NORM] = "norm",
                                          [WF_CLASS_VIEW] = "view",
                                          [WF_CLASS_ROW] = "row",
                                          [WF_CLASS_PRODUCT] = "product",
                                          [WF_CLASS_BYTES] = "bytes"};
    wf_text_printf(text, "| Call | Kind | Meaning | Dtypes | Exact |\n|---|---|---|---|---|\n");
    for (wf_op_class kind = 0; kind < WF_CLASS_CALL; kind++) {
        for (int op = 0; op < WF_OP_COUNT; op++) {
            const wf_op_info *info = &wf_ops[op];
            if (info->kind != kind || !info->parameters)
                continue;
            unsigned flags = info->flags;
            const char *dtypes = flags & WF_GIVES_FLOAT  ? "gives a float"
                                 : flags & WF_GIVES_BOOL ? "gives bool"
                                 : flags & WF_NO_FLOAT ? (flags & WF_NO_BOOL ? "integers" : "integers, bool")
                                 : flags & WF_NO_BOOL  ? "not bool"
                                                       : "";
            const char *exact = !(flags & WF_INEXACT) ? "yes" : flags & WF_GIVES_FLOAT ? "no" : "on integers";
            wf_text_printf(text, "| `%s(%s)` | %s | %s | %s | %s |\n", info->name, info->parameters,
                           classes[kind], meanings[op], dtypes, exact);
        }
    }
}

static void check_page(const char *table)
{
    static char page[1 << 16];
    FILE *file = fopen(WF_SOURCE_DIR "/docs/trace-language.md", "r");
    if (!CHECK(file))
        return;
    CHECK(fread(page, 1, sizeof page - 1, file) < sizeof page - 1);
    fclose(file);
    CHECKF(strstr(page, table), "the table of operations is out of date; run this test with --print");

    int examples = 0;
    for (const char *at = page; (at = strstr(at, "```python\n")); examples++) {
        at += strlen("```python\n");
        wf_dag *dag;
        CHECKF(dag_from_bytes(at, strcspn(at, "`"), &dag) == WF_OK && survives_printing(dag), "%s",
               wf_last_error());
        wf_dag_free(dag);
    }
    CHECK(examples > 0);
}

int main(int argc, char **argv)
{
    wf_text table = {0};
    print_table(&table);
    if (argc > 1 && strcmp(argv[1], "--print") == 0)
        fputs(table.data, stdout);
    else
        check_page(table.data);
    wf_text_free(&table);
    return check_status();
}
