#include "base/lookup.h"

static void place(wf_lookup *lookup, wf_lookup_cell cell)
{
    uint32_t at = cell.hash;
    while (lookup->cells[at & (lookup->capacity - 1)].item_plus_1)
        at++;
    lookup->cells[at & (lookup->capacity - 1)] = cell;
}

void wf_lookup_add(wf_lookup *lookup, wf_arena *arena, uint64_t hash, uint32_t item)
{
    if (lookup->count * 2 >= lookup->capacity) {
        wf_lookup old = *lookup;
        uint32_t capacity = old.capacity ? old.capacity * 2 : 32;
        lookup->cells = WF_NEW(arena, wf_lookup_cell, capacity);
        lookup->capacity = capacity;
        for (uint32_t i = 0; i < old.capacity; i++)
            if (old.cells[i].item_plus_1)
                place(lookup, old.cells[i]);
    }
    place(lookup, (wf_lookup_cell){(uint32_t)hash, item + 1});
    lookup->count++;
}
