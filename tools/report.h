/* report.h: describing a program on standard output, as JSON or as text. */
#ifndef WF_TOOLS_REPORT_H
#define WF_TOOLS_REPORT_H

#include "wavefuse.h"

#include <stdio.h>

/* JSON goes to this file from now on; NULL is standard output. It never holds a <, so it can lie in a page.
 */
void json_redirect(FILE *file);
/* Members of the open object have a key; items of the open array, and the outermost object, have NULL. */
void json_open(const char *key, char bracket);
void json_close(char bracket);
void json_string(const char *key, const char *value);
void json_integer(const char *key, uint64_t value);
void json_integers(const char *key, const uint32_t *values, size_t count);
void json_number(const char *key, double value);
void json_bool(const char *key, bool value);

/* What the simulator counted in a launch, kept beyond its callback. */
typedef struct {
    bool counted;
    wf_counts counts;
} launch_counts;

void keep_counts(launch_counts *kept, const wf_counts *counts);
void free_counts(launch_counts *kept);

#define EVERY_LAUNCH SIZE_MAX

/* `report` may be NULL. `counts` has an item for each launch, or is NULL. `only` is one launch's index, or
 * EVERY_LAUNCH. Launches that have no work are left out. */
void json_program(const wf_program_info *info, const wf_report *report, const launch_counts *counts,
                  size_t only);
void print_program(const wf_program_info *info, const wf_report *report, const launch_counts *counts,
                   size_t only);

/* A name from a trace, with %XX for each byte that a file system or a terminal could take as more than text.
 */
char *safe_name(const char *name);
/* "[2, 3]". Both are for free(). */
char *shape_text(int rank, const int64_t *shape);

#endif
