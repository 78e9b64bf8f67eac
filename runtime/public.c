#include "runtime/public.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LARGEST_STRUCT = 1 << 16 };

const char *wf_version(void) { return WF_VERSION; }

void wf_free(void *memory) { free(memory); }

static wf_status size_of(const void *theirs, const char *type, size_t *size)
{
    if (!theirs)
        return wf_fail(WF_ERR_ARGUMENT, "the %s is null", type);
    memcpy(size, theirs, sizeof *size);
    /* A pointer's size is a slip, which would silently drop every field. */
    if (*size <= sizeof(void *) || *size > LARGEST_STRUCT || *size % sizeof *size)
        return wf_fail(WF_ERR_ARGUMENT, "%s.size is %zu; set it to sizeof(%s)", type, *size, type);
    return WF_OK;
}

wf_status wf_struct_in(void *ours, size_t size, const void *theirs, const char *type)
{
    size_t given = 0;
    WF_TRY(size_of(theirs, type, &given));
    for (size_t i = size; i < given; i++)
        if (((const char *)theirs)[i])
            return wf_fail(WF_ERR_UNSUPPORTED,
                           "the %s sets a field that wavefuse " WF_VERSION " lacks; upgrade it", type);
    if (given < size)
        memset(ours, 0, size);
    memcpy(ours, theirs, given < size ? given : size);
    return WF_OK;
}

wf_status wf_struct_out(void *theirs, const void *ours, size_t size, const char *type)
{
    size_t given = 0;
    WF_TRY(size_of(theirs, type, &given));
    memset(theirs, 0, given);
    memcpy(theirs, ours, given < size ? given : size);
    memcpy(theirs, &given, sizeof given);
    return WF_OK;
}

double wf_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
