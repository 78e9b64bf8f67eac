#include "base/memory.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static atomic_long countdown;

long wf_fail_allocation(long nth) { return atomic_exchange(&countdown, nth); }

static bool must_fail(void)
{
    return atomic_load_explicit(&countdown, memory_order_relaxed) > 0 && atomic_fetch_sub(&countdown, 1) == 1;
}

void *wf_malloc(size_t bytes) { return must_fail() ? NULL : malloc(bytes ? bytes : 1); }

void *wf_calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : calloc(count ? count : 1, size ? size : 1);
}

void *wf_realloc(void *memory, size_t bytes)
{
    return must_fail() ? NULL : realloc(memory, bytes ? bytes : 1);
}

struct wf_arena_block {
    struct wf_arena_block *next;
    size_t bytes;
    _Alignas(16) char data[];
};

enum { FIRST_BLOCK = 4096, LARGEST_BLOCK = 1 << 20 };

static bool add_block(wf_arena *arena, size_t at_least)
{
    size_t bytes = arena->blocks ? arena->blocks->bytes * 2 : FIRST_BLOCK;
    if (bytes > LARGEST_BLOCK)
        bytes = LARGEST_BLOCK;
    if (bytes < at_least)
        bytes = at_least;
    struct wf_arena_block *block = wf_malloc(sizeof *block + bytes);
    if (!block)
        return false;
    block->next = arena->blocks;
    block->bytes = bytes;
    arena->blocks = block;
    arena->next = block->data;
    arena->end = block->data + bytes;
    return true;
}

void *wf_arena_alloc(wf_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    bool ok = !__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2;
    bytes = (bytes + 15) & ~(size_t)15;
    if (ok && (!arena->next || bytes > (size_t)(arena->end - arena->next)))
        ok = add_block(arena, bytes);
    if (!ok) {
        if (arena->on_failure)
            longjmp(*arena->on_failure, 1);
        return NULL;
    }
    void *memory = arena->next;
    arena->next += bytes;
    return memset(memory, 0, bytes);
}

void *wf_arena_copy(wf_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = wf_arena_alloc(arena, count, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

void *wf_arena_grow(wf_arena *arena, void *items, uint32_t count, uint32_t *capacity, size_t size)
{
    if (count < *capacity) {
        memset((char *)items + count * size, 0, size);
        return items;
    }
    uint32_t larger = count ? count * 2 : 8;
    void *moved = wf_arena_alloc(arena, larger, size);
    *capacity = larger;
    return count ? memcpy(moved, items, count * size) : moved;
}

void wf_arena_free(wf_arena *arena)
{
    while (arena->blocks) {
        struct wf_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->next = arena->end = NULL;
}
