/* memory_cache.c: the programs compiled most recently, so that recording a trace again costs a look-up. */
#include <stdlib.h>

#include "runtime/cache.h"

/* At most this many programs, and this many nodes in all besides the newest program's. */
enum { CAPACITY = 256, MAX_NODES = 1 << 18 };

typedef struct {
    wf_body *body;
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

static wf_body *find(wf_digest digest, const wf_target *target, uint32_t flags)
{
    for (size_t i = 0; i < cache.count; i++) {
        if (cache.tags[i] != digest.low)
            continue;
        wf_body *body = cache.entries[i].body;
        if (body->digest.high == digest.high && body->target == target && body->flags == flags) {
            cache.entries[i].used_at = ++cache.clock;
            body->references++;
            return body;
        }
    }
    return NULL;
}

static wf_body *remove_oldest(void)
{
    size_t oldest = 0;
    for (size_t i = 1; i < cache.count; i++)
        if (cache.entries[i].used_at < cache.entries[oldest].used_at)
            oldest = i;
    wf_body *body = cache.entries[oldest].body;
    cache.count--;
    cache.tags[oldest] = cache.tags[cache.count];
    cache.entries[oldest] = cache.entries[cache.count];
    cache.entries[cache.count].body = NULL;
    cache.nodes -= body->dag->nodes.count;
    return body;
}

/* Releasing a body may call the driver, so it happens outside the lock. */
static void unlock_and_release(wf_body **bodies, size_t count)
{
    wf_unlock(&cache.lock);
    for (size_t i = 0; i < count; i++)
        wf_body_release(bodies[i]);
}

wf_body *wf_memory_find(wf_digest digest, const wf_target *target, uint32_t flags)
{
    wf_lock(&cache.lock);
    wf_body *body = find(digest, target, flags);
    wf_unlock(&cache.lock);
    return body;
}

wf_variant *wf_memory_find_variant(wf_digest key, int slot)
{
    wf_variant *found = NULL;
    wf_lock(&cache.lock);
    for (size_t i = 0; i < cache.count && !found; i++) {
        wf_variant *variant = cache.entries[i].body->variants[slot];
        if (variant && wf_digest_equal(variant->key, key)) {
            variant->references++;
            found = variant;
        }
    }
    wf_unlock(&cache.lock);
    return found;
}

wf_body *wf_memory_add(wf_body *body)
{
    wf_body *evicted[CAPACITY];
    size_t count = 0;
    wf_lock(&cache.lock);
    wf_body *found = find(body->digest, body->target, body->flags);
    if (!found) {
        while (cache.count == CAPACITY || cache.nodes > MAX_NODES)
            evicted[count++] = remove_oldest();
        cache.tags[cache.count] = body->digest.low;
        cache.entries[cache.count++] = (entry){body, ++cache.clock};
        cache.nodes += body->dag->nodes.count;
        body->references += 2; /* the cache's and the caller's */
    }
    unlock_and_release(evicted, count);
    return found ? found : body;
}

void wf_memory_clear(void)
{
    wf_body *evicted[CAPACITY];
    size_t count = 0;
    wf_lock(&cache.lock);
    while (cache.count)
        evicted[count++] = remove_oldest();
    unlock_and_release(evicted, count);
}
