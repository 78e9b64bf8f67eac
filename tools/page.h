/* page.h: jitdump --html. */
#ifndef WF_TOOLS_PAGE_H
#define WF_TOOLS_PAGE_H

#include "job.h"

/* `first` is the launch that the page opens on, or EVERY_LAUNCH to leave that to the page. */
void write_page(const char *path, const job *j, wf_program *program, size_t first);

#endif
