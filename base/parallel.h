/* parallel.h: numbered jobs on a few threads. No thread outlives the call that started it. */
#ifndef WF_BASE_PARALLEL_H
#define WF_BASE_PARALLEL_H

#include "base/error.h"

/* Runs job(user, i) for each i below `count`, on the calling thread and up to seven more. Once a job fails no
 * other starts, and the status and message are those of the lowest number that failed. Never call it inside a
 * section of lock.h. */
wf_status wf_in_parallel(size_t count, wf_status (*job)(void *user, size_t number), void *user);

#endif
