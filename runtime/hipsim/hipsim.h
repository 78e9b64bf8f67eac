/* hipsim.h: what hipsim offers beyond HIP: testing how a program handles errors, and ending a long kernel. */
#ifndef WF_HIPSIM_HIPSIM_H
#define WF_HIPSIM_HIPSIM_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The nth HIP call from now returns `error` (1 is the next, 0 is none). Returns what was left of the
 * countdown before. */
__attribute__((visibility("default"))) long hipsimFailCall(long nth, unsigned error);

/* How many allocations, modules, streams, events, graphs and user objects exist. */
__attribute__((visibility("default"))) long hipsimLiveObjects(void);

/* While this thread runs a kernel, it asks `interrupted` about ten times a second, and true ends the kernel
 * early, with no error. NULL asks nothing. Returns whether a kernel was ended since the last such call. */
__attribute__((visibility("default"))) bool hipsimWatch(bool (*interrupted)(void *user), void *user);

#ifdef __cplusplus
}
#endif

#endif
