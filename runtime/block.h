/* block.h: an answer that one wf_free releases. It is laid out twice: once to measure it, and once to fill
 * it.
 */
#ifndef WF_RUNTIME_BLOCK_H
#define WF_RUNTIME_BLOCK_H

#include <stdint.h>
#include <string.h>

typedef struct {
    char *start; /* NULL while measuring */
    size_t used;
} wf_block;

/* Copies `bytes` from `from`, or leaves them zero if that is NULL. */
static inline void *wf_place(wf_block *out, const void *from, size_t bytes)
{
    char *at = out->start ? out->start + out->used : NULL;
    out->used += (bytes + 7) & ~(size_t)7;
    return at && from ? memcpy(at, from, bytes) : at;
}

static inline const char *wf_place_text(wf_block *out, const char *text)
{
    return wf_place(out, text, strlen(text) + 1);
}

/* A list holds pointers, so that its items can grow. */
static inline void *wf_place_list(wf_block *out, uint32_t count)
{
    return wf_place(out, NULL, count * sizeof(void *));
}

/* Places an item, and points the list's entry at it. */
static inline void wf_place_item(wf_block *out, const void *list, uint32_t index, const void *item,
                                 size_t bytes)
{
    const void *copy = wf_place(out, item, bytes);
    if (list)
        memcpy((char *)list + index * sizeof copy, (const void *)&copy, sizeof copy);
}

#endif
