/* memory.h: every host allocation of the library, so that tests can make any one of them fail. */
#ifndef WF_BASE_MEMORY_H
#define WF_BASE_MEMORY_H

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

/* These return NULL on failure. Release with free(). */
void *wf_malloc(size_t bytes);
void *wf_calloc(size_t count, size_t size);
void *wf_realloc(void *memory, size_t bytes);

/* For tests: the nth allocation from now fails (1 is the next, 0 is none). Returns what was left of the
 * countdown before. */
long wf_fail_allocation(long nth);

/* Zeroed memory that is released all at once. A pass that allocates all over sets `on_failure`, and then
 * never sees NULL: the arena jumps there instead. Start from {0}. */
typedef struct {
    struct wf_arena_block *blocks;
    char *next, *end;
    jmp_buf *on_failure;
} wf_arena;

void *wf_arena_alloc(wf_arena *arena, size_t count, size_t size);
void *wf_arena_copy(wf_arena *arena, const void *items, size_t count, size_t size);
void wf_arena_free(wf_arena *arena);
#define WF_NEW(arena, type, count) ((type *)wf_arena_alloc(arena, count, sizeof(type)))

/* A growing array in an arena that has `on_failure` set. WF_PUSH gives the new last item, zeroed; it may move
 * the others. */
#define WF_ARRAY(type)            \
    struct {                      \
        type *at;                 \
        uint32_t count, capacity; \
    }
#define WF_PUSH(arena, array)                                                                             \
    ((array).at = wf_arena_grow(arena, (array).at, (array).count, &(array).capacity, sizeof *(array).at), \
     &(array).at[(array).count++])
void *wf_arena_grow(wf_arena *arena, void *items, uint32_t count, uint32_t *capacity, size_t size);

#endif
