/* excerpt.h: one launch's part of a view. */
#ifndef WF_TOOLS_EXCERPT_H
#define WF_TOOLS_EXCERPT_H

#include "wavefuse.h"

/* The next line that starts with `prefix`, and the indented lines after it. Moves `text` past them. For
 * free(); it is empty if there is none. */
char *next_section(const char **text, const char *prefix);
/* One kernel of ISA, PTX or LLVM IR. Likewise. */
char *kernel_section(const char *text, const char *kernel);
/* The part of a view that is about one launch, or all of a view that has no such parts. For free(). */
char *excerpt(const char *text, wf_view view, const wf_program_info *info, size_t launch);
/* By the plan view: the last launch that writes a buffer, or else the first that reads it, or else the count.
 */
size_t launch_of_buffer(const char *plan, const char *name, size_t launch_count);

#endif
