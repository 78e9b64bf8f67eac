/* table.h: a hash table from byte strings to small zeroed records, in an arena that has `on_failure` set. */
#ifndef WF_BASE_TABLE_H
#define WF_BASE_TABLE_H

#include "base/memory.h"

typedef struct {
    wf_arena *arena;
    struct wf_table_entry **buckets;
    uint32_t count, capacity;
} wf_table;

/* The key's record, which never moves. It is all zeros the first time. A key must have no padding. */
void *wf_table_at(wf_table *table, const void *key, size_t key_bytes, size_t record_bytes);

#endif
