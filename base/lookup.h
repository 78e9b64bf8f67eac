/* lookup.h: a hash index over the items of an array that lives elsewhere. */
#ifndef WF_BASE_LOOKUP_H
#define WF_BASE_LOOKUP_H

#include "base/memory.h"

#include <stdbool.h>

typedef struct {
    uint32_t hash, item_plus_1;
} wf_lookup_cell;

/* Start from {0}. */
typedef struct {
    wf_lookup_cell *cells;
    uint32_t count, capacity;
} wf_lookup;

/* Steps through the items that were added with this hash. `probe` starts at 0. */
static inline bool wf_lookup_next(const wf_lookup *lookup, uint64_t hash, uint32_t *probe, uint32_t *item)
{
    while (lookup->capacity) {
        wf_lookup_cell cell = lookup->cells[(hash + (*probe)++) & (lookup->capacity - 1)];
        if (!cell.item_plus_1)
            break;
        if (cell.hash == (uint32_t)hash) {
            *item = cell.item_plus_1 - 1;
            return true;
        }
    }
    return false;
}

/* The arena must have `on_failure` set. */
void wf_lookup_add(wf_lookup *lookup, wf_arena *arena, uint64_t hash, uint32_t item);

#endif
