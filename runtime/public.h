/* public.h: what the public entry points share: structs that grow, required pointers, and the clock. */
#ifndef WF_RUNTIME_PUBLIC_H
#define WF_RUNTIME_PUBLIC_H

#include "base/error.h"

/* Copies a caller's struct that starts with its size. Fields that the caller's header lacks become zero, and
 * fields that ours lacks must be zero. `type` names it in messages. */
wf_status wf_struct_in(void *ours, size_t size, const void *theirs, const char *type);
/* Fills as much of a caller's struct as it has, and leaves its size alone. */
wf_status wf_struct_out(void *theirs, const void *ours, size_t size, const char *type);

#define WF_REQUIRE(pointer)                                                          \
    do {                                                                             \
        if (!(pointer))                                                              \
            return wf_fail(WF_ERR_ARGUMENT, "%s: `%s` is null", __func__, #pointer); \
    } while (0)

/* For a release, whose status nobody is left to take. */
static inline void wf_warn_unless_ok(wf_status status)
{
    if (status != WF_OK)
        wf_log(WF_LOG_WARNING, "%s", wf_last_error());
}

/* On the monotonic clock. */
double wf_seconds(void);

#endif
