/* hipsim.h: what hipsim offers beyond HIP, for testing how a program handles HIP's errors. */
#ifndef WF_HIPSIM_HIPSIM_H
#define WF_HIPSIM_HIPSIM_H

#ifdef __cplusplus
extern "C" {
#endif

/* The nth HIP call from now returns `error` (1 is the next, 0 is none). Returns what was left of the
 * countdown before. */
__attribute__((visibility("default"))) long hipsimFailCall(long nth, unsigned error);

/* How many allocations, modules, streams, events, graphs and user objects exist. */
__attribute__((visibility("default"))) long hipsimLiveObjects(void);

#ifdef __cplusplus
}
#endif

#endif
