/* opcodes.c: numbers the mnemonics of all families, and finds one by name. Built once, then read-only. */
#include "runtime/sim/instruction.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sim_opcode opcodes[WF_SIM_MAX_OPCODES]; /* sorted by name */
static size_t opcode_count;
static pthread_once_t built = PTHREAD_ONCE_INIT;

enum { MAX_PATTERN = 160 };

static void add_pattern(const sim_family *family, const void *row, const char *pattern)
{
    const char *open = strchr(pattern, '{');
    if (!open) {
        assert(opcode_count < WF_SIM_MAX_OPCODES && strlen(pattern) < sizeof opcodes->name);
        sim_opcode *opcode = &opcodes[opcode_count++];
        *opcode = (sim_opcode){.family = family, .row = row};
        memcpy(opcode->name, pattern, strlen(pattern));
        return;
    }
    const char *close = strchr(open, '}');
    for (const char *choice = open + 1; choice <= close; choice += strcspn(choice, ",}") + 1) {
        char chosen[MAX_PATTERN];
        snprintf(chosen, sizeof chosen, "%.*s%.*s%s", (int)(open - pattern), pattern,
                 (int)strcspn(choice, ",}"), choice, close + 1);
        add_pattern(family, row, chosen);
    }
}

static void add_row(const sim_family *family, const void *row)
{
    for (const char *word = *(const char *const *)row; *word; word += strspn(word, " ")) {
        char pattern[MAX_PATTERN];
        size_t length = strcspn(word, " ");
        snprintf(pattern, sizeof pattern, "%.*s", (int)length, word);
        add_pattern(family, row, pattern);
        word += length;
    }
}

/* An opcode starts with its name. */
static int by_name(const void *a, const void *b) { return strcmp(a, b); }

static void build(void)
{
    static const sim_family *const families[] = {
        &wf_sim_scalar_family, &wf_sim_control_family, &wf_sim_integer_family,
        &wf_sim_float_family,  &wf_sim_compare_family, &wf_sim_cross_lane_family,
        &wf_sim_matrix_family, &wf_sim_memory_family,  &wf_sim_scalar_load_family};
    opcode_count = 0; /* the child of a fork starts again, if another thread was here */
    for (size_t i = 0; i < WF_COUNT(families); i++)
        for (size_t row = 0; row < families[i]->row_count; row++)
            add_row(families[i], (const char *)families[i]->rows + row * families[i]->row_size);
    qsort(opcodes, opcode_count, sizeof *opcodes, by_name);
    for (size_t i = 0; i < opcode_count; i++) {
        assert(i == 0 || by_name(&opcodes[i - 1], &opcodes[i]) != 0);
        opcodes[i].number = (uint16_t)i;
    }
}

size_t wf_sim_opcode_count(void)
{
    pthread_once(&built, build);
    return opcode_count;
}

const char *wf_sim_opcode_name(size_t opcode)
{
    return opcode < wf_sim_opcode_count() ? opcodes[opcode].name : NULL;
}

const sim_opcode *wf_sim_find_opcode(const char *mnemonic)
{
    return bsearch(mnemonic, opcodes, wf_sim_opcode_count(), sizeof *opcodes, by_name);
}

const sim_opcode *wf_sim_opcode_at(size_t number) { return &opcodes[number]; }
