#include "excerpt.h"
#include "cli.h"

#include <stdlib.h>
#include <string.h>

static const char *next_line(const char *at)
{
    at = strchrnul(at, '\n');
    return at + (*at == '\n');
}

static char *copy_of(const char *start, const char *end)
{
    return memcpy(allocate((size_t)(end - start) + 1, 1), start, (size_t)(end - start));
}

static const char *find_line(const char *at, const char *prefix)
{
    while (*at && strncmp(at, prefix, strlen(prefix)) != 0)
        at = next_line(at);
    return at;
}

char *next_section(const char **text, const char *prefix)
{
    const char *start = find_line(*text, prefix), *end = next_line(start);
    while (*end == ' ' || *end == '.') /* a label of the disassembly is not indented */
        end = next_line(end);
    *text = end;
    return copy_of(start, end);
}

char *kernel_section(const char *text, const char *kernel)
{
    char *label = formatted("%s:", kernel), *signature = formatted("%s(", kernel), *section = NULL;
    const char *start = strstr(text, signature);
    if (start) {
        while (start > text && start[-1] != '\n')
            start--;
        section = copy_of(start, next_line(find_line(start, "}")));
    } else {
        section = next_section(&text, label);
    }
    free(label);
    free(signature);
    return section;
}

static char *nth_section(const char *text, const char *prefix, size_t number)
{
    while (number--)
        free(next_section(&text, prefix));
    return next_section(&text, prefix);
}

char *excerpt(const char *text, wf_view view, const wf_program_info *info, size_t launch)
{
    switch (view) {
    case WF_VIEW_PLAN:
    case WF_VIEW_STEPS: return nth_section(text, "launch ", launch);
    case WF_VIEW_STATS: return nth_section(text, "wf_", launch);
    case WF_VIEW_IR:
    case WF_VIEW_ISA: return kernel_section(text, info->launches[launch]->kernel);
    default: return formatted("%s", text);
    }
}

/* Whether a line that starts with `label` lists the name, alone or before a remark in brackets. */
static bool lists(const char *section, const char *label, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = find_line(section, label); *line; line = find_line(next_line(line), label)) {
        const char *end = strchrnul(line, '\n');
        for (const char *item = line + strlen(label); item < end; item += strcspn(item, ",\n") + 1) {
            item += strspn(item, " ");
            if (strncmp(item, name, length) == 0 &&
                (strchr(",\n", item[length]) || strncmp(item + length, " (", 2) == 0))
                return true;
        }
    }
    return false;
}

size_t launch_of_buffer(const char *plan, const char *name, size_t launch_count)
{
    size_t found = launch_count;
    for (size_t i = 0; i < launch_count; i++) {
        char *section = next_section(&plan, "launch ");
        if (lists(section, "  writes ", name) || (found == launch_count && lists(section, "  reads ", name)))
            found = i;
        free(section);
    }
    return found;
}
