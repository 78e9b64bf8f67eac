/* page.c: fills page.html with one JSON object. The page's script turns it into text nodes, never into
 * markup.
 */
#include "page.h"
#include "excerpt.h"
#include "report.h"

#include <stdlib.h>
#include <string.h>

static const unsigned char TEMPLATE[] = {
#include "page.inc"
};
static const char MARK[] = "\"DATA\"";

/* The NULs of UTF-16 and UTF-32 are left out, so that ASCII shows. A program file gives its trace. */
static void json_source(const job *j, wf_program *program)
{
    char *printed = j->trace ? NULL : job_show(j, program, WF_VIEW_TRACE, NULL);
    char *text = allocate(j->file_length + 1, 1), *to = text;
    for (size_t i = 0; !printed && i < j->file_length; i++)
        if (j->file[i])
            *to++ = j->file[i];
    json_string("source", printed ? printed : text + strspn(text, "\xFE\xFF"));
    wf_free(printed);
    free(text);
}

static void json_sections(const char *key, const job *j, wf_program *program, wf_view view, size_t count)
{
    char *text = job_show(j, program, view, NULL);
    const char *rest = text;
    json_open(key, '[');
    for (size_t i = 0; i < count; i++) {
        char *section = next_section(&rest, "launch ");
        json_string(NULL, section);
        free(section);
    }
    json_close(']');
    wf_free(text);
}

static void json_kernels(const job *j, wf_program *program, const wf_program_info *info)
{
    char *isa = job_show(j, program, WF_VIEW_ISA, NULL);
    json_open("isa", '{');
    for (size_t i = 0; i < info->launch_count; i++) {
        const char *kernel = info->launches[i]->kernel;
        size_t first = 0;
        while (strcmp(info->launches[first]->kernel, kernel) != 0)
            first++;
        if (first < i)
            continue;
        char *section = kernel_section(isa, kernel);
        json_string(kernel, section);
        free(section);
    }
    json_close('}');
    wf_free(isa);
}

static void json_graph(const wf_report *report)
{
    json_open("graph", '[');
    for (size_t i = 0; report && i < report->value_count; i++) {
        const wf_value_report *value = report->values[i];
        json_open(NULL, '{');
        json_string("name", value->name);
        json_string("op", value->op);
        json_string("type", value->type);
        json_integer("line", value->line);
        json_integers("operands", value->operands, value->operand_count);
        json_close('}');
    }
    json_close(']');
}

static void json_page(const job *j, wf_program *program, size_t first)
{
    wf_program_info *info = job_inspect(j, program);
    wf_report *report = job_explain(j, program);
    json_open(NULL, '{');
    json_string("file", j->path);
    json_integer("first", first == EVERY_LAUNCH ? 0 : first + 1);
    json_open("dims", '{');
    for (size_t i = 0; i < info->dim_count; i++)
        json_integer(info->dims[i]->name, (uint64_t)j->dims[i]);
    json_close('}');
    json_program(info, report, NULL, EVERY_LAUNCH);
    json_graph(report);
    json_sections("plans", j, program, WF_VIEW_PLAN, info->launch_count);
    if (report)
        json_sections("steps", j, program, WF_VIEW_STEPS, info->launch_count);
    json_kernels(j, program, info);
    json_source(j, program);
    json_close('}');
    wf_free(report);
    wf_free(info);
}

void write_page(const char *path, const job *j, wf_program *program, size_t first)
{
    char *page = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&page, &length);
    if (!out)
        die(EXIT_FAILED, "out of memory");
    const char *start = (const char *)TEMPLATE, *mark = strstr(start, MARK);
    fwrite(start, 1, (size_t)(mark - start), out);
    json_redirect(out);
    json_page(j, program, first);
    json_redirect(NULL);
    if (fputs(mark + strlen(MARK), out) == EOF || ferror(out) || fclose(out) != 0)
        die(EXIT_FAILED, "out of memory");
    write_file(path, page, length);
    free(page);
}
