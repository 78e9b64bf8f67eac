/* cache.h: the two caches. Memory holds whole programs, by trace; the disk holds one file per variant. */
#ifndef WF_RUNTIME_CACHE_H
#define WF_RUNTIME_CACHE_H

#include "base/text.h"
#include "runtime/program.h"

/* keys.c */

/* Of all that decides the variant's code, but for the compiler. Names and default values are left out, so
 * traces that differ only in those share their code. */
wf_status wf_variant_key(const wf_compiled *compiled, int id, wf_digest *key);
/* A variant from the disk cache, or NULL with the reason in `miss`; and its opposite. `winner_on` is NULL for
 * the planner's variant, else the description of the device whose fastest variant is meant. Only running out
 * of memory is an error: the cache may fail in any other way. */
wf_status wf_find_cached(const wf_compiled *compiled, int id, wf_digest key, const char *winner_on,
                         wf_variant **variant, const char **miss);
wf_status wf_keep_cached(const wf_compiled *compiled, int id, wf_digest key, const char *winner_on,
                         wf_variant *variant);

/* in_memory.c. What it gives is a new reference, or NULL if there is none. */

wf_variant *wf_memory_find_variant(wf_digest key, int id);
wf_compiled *wf_memory_find(wf_digest digest, const wf_target *target, uint32_t flags);
/* Gives `compiled`, or the equal one that another thread added first. */
wf_compiled *wf_memory_add(wf_compiled *compiled);
void wf_memory_clear(void);

/* on_disk.c. Any number of processes may share the folder, and may die at any point. */

/* Starts a key with what identifies this build of the library. False if the disk cache is off. */
bool wf_disk_begin_key(wf_text *key);
/* The entry's bytes, for free(), or NULL if it cannot be read. */
wf_status wf_disk_read(wf_digest key, void **bytes, size_t *length);
wf_status wf_disk_write(wf_digest key, const void *bytes, size_t length);

/* For wf_cache_describe; indexed by wf_origin.source. */
extern atomic_uint_fast64_t wf_cache_events[WF_FROM_COMPILER + 1];

#endif
