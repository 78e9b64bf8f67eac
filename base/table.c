#include "base/table.h"

#include "base/hash.h"

#include <string.h>

struct wf_table_entry {
    struct wf_table_entry *next;
    uint32_t hash, key_bytes;
    char data[]; /* the record, then the key */
};

static void grow(wf_table *table)
{
    uint32_t capacity = table->capacity ? table->capacity * 4 : 64;
    struct wf_table_entry **buckets = WF_NEW(table->arena, struct wf_table_entry *, capacity);
    for (uint32_t i = 0; i < table->capacity; i++) {
        for (struct wf_table_entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            entry->next = buckets[entry->hash & (capacity - 1)];
            buckets[entry->hash & (capacity - 1)] = entry;
        }
    }
    table->buckets = buckets;
    table->capacity = capacity;
}

void *wf_table_at(wf_table *table, const void *key, size_t key_bytes, size_t record_bytes)
{
    if (table->count >= table->capacity)
        grow(table);
    uint32_t hash = (uint32_t)wf_digest_of(key, key_bytes).low;
    struct wf_table_entry **bucket = &table->buckets[hash & (table->capacity - 1)];
    for (struct wf_table_entry *entry = *bucket; entry; entry = entry->next)
        if (entry->hash == hash && entry->key_bytes == key_bytes &&
            memcmp(entry->data + record_bytes, key, key_bytes) == 0)
            return entry->data;

    struct wf_table_entry *entry = wf_arena_alloc(table->arena, 1, sizeof *entry + record_bytes + key_bytes);
    entry->next = *bucket;
    entry->hash = hash;
    entry->key_bytes = (uint32_t)key_bytes;
    memcpy(entry->data + record_bytes, key, key_bytes);
    *bucket = entry;
    table->count++;
    return entry->data;
}
