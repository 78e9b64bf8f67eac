/* in_memory.c: the programs compiled most recently, so that recording a trace again costs a look-up. */
#include <stdlib.h>

#include "runtime/cache/cache.h"

/* At most this many programs, and this many nodes in all besides the newest program's. */
enum { CAPACITY = 256, MAX_NODES = 1 << 18 };

typedef struct {
    wf_compiled *compiled;
    uint64_t used_at;
} entry;

/* The digests' low words stand apart, so that a look-up is a scan of a few cache lines. */
static struct {
    pthread_mutex_t lock;
    uint64_t tags[CAPACITY];
    entry entries[CAPACITY];
    size_t count, nodes;
    uint64_t clock;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static wf_compiled *find(wf_digest digest, const wf_target *target, uint32_t flags)
{
    for (size_t i = 0; i < cache.count; i++) {
        if (cache.tags[i] != digest.low)
            continue;
        wf_compiled *compiled = cache.entries[i].compiled;
        if (compiled->digest.high == digest.high && compiled->target == target && compiled->flags == flags) {
            cache.entries[i].used_at = ++cache.clock;
            compiled->references++;
            return compiled;
        }
    }
    return NULL;
}

static wf_compiled *remove_oldest(void)
{
    size_t oldest = 0;
    for (size_t i = 1; i < cache.count; i++)
        if (cache.entries[i].used_at < cache.entries[oldest].used_at)
            oldest = i;
    wf_compiled *compiled = cache.entries[oldest].compiled;
    cache.count--;
    cache.tags[oldest] = cache.tags[cache.count];
    cache.entries[oldest] = cache.entries[cache.count];
    cache.entries[cache.count].compiled = NULL;
    cache.nodes -= compiled->dag->nodes.count;
    return compiled;
}

/* Releasing a program may call the driver, so it happens outside the lock. */
static void unlock_and_release(wf_compiled **programs, size_t count)
{
    wf_unlock(&cache.lock);
    for (size_t i = 0; i < count; i++)
        wf_compiled_release(programs[i]);
}

wf_compiled *wf_memory_find(wf_digest digest, const wf_target *target, uint32_t flags)
{
    wf_lock(&cache.lock);
    wf_compiled *compiled = find(digest, target, flags);
    wf_unlock(&cache.lock);
    return compiled;
}

wf_variant *wf_memory_find_variant(wf_digest key, int id)
{
    wf_variant *found = NULL;
    wf_lock(&cache.lock);
    for (size_t i = 0; i < cache.count && !found; i++) {
        wf_variant *variant = cache.entries[i].compiled->variants[id];
        if (variant && wf_digest_equal(variant->key, key)) {
            variant->references++;
            found = variant;
        }
    }
    wf_unlock(&cache.lock);
    return found;
}

wf_compiled *wf_memory_add(wf_compiled *compiled)
{
    wf_compiled *evicted[CAPACITY];
    size_t count = 0;
    wf_lock(&cache.lock);
    wf_compiled *found = find(compiled->digest, compiled->target, compiled->flags);
    if (!found) {
        while (cache.count == CAPACITY || cache.nodes > MAX_NODES)
            evicted[count++] = remove_oldest();
        cache.tags[cache.count] = compiled->digest.low;
        cache.entries[cache.count++] = (entry){compiled, ++cache.clock};
        cache.nodes += compiled->dag->nodes.count;
        compiled->references += 2; /* the cache's and the caller's */
    }
    unlock_and_release(evicted, count);
    return found ? found : compiled;
}

void wf_memory_clear(void)
{
    wf_compiled *evicted[CAPACITY];
    size_t count = 0;
    wf_lock(&cache.lock);
    while (cache.count)
        evicted[count++] = remove_oldest();
    unlock_and_release(evicted, count);
}
