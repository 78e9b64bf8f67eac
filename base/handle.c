#include "base/handle.h"

#include "base/lock.h"
#include "base/memory.h"

#include <stdatomic.h>

/* A ticket is kind:4, serial:38, slot:22. Its kind puts it outside the addresses that a process can have. */
enum { SLOT_BITS = 22, KIND_SHIFT = 60, CHUNK_SLOTS = 1024, MAX_SLOTS = 1 << SLOT_BITS };

typedef struct {
    _Atomic uint64_t ticket; /* 0 while free */
    void *_Atomic object;
    uint32_t next_free;
} table_slot;

/* Chunks never move and are never released, which is what lets readers go without the lock. */
static table_slot *_Atomic chunks[MAX_SLOTS / CHUNK_SLOTS];

static struct {
    pthread_mutex_t lock;
    uint64_t serial;
    uint32_t used, first_free; /* first_free is MAX_SLOTS when the list is empty */
} table = {.lock = PTHREAD_MUTEX_INITIALIZER, .first_free = MAX_SLOTS};

static table_slot *slot_at(uint32_t index)
{
    table_slot *chunk = atomic_load_explicit(&chunks[index / CHUNK_SLOTS], memory_order_acquire);
    return chunk ? &chunk[index % CHUNK_SLOTS] : NULL;
}

static table_slot *slot_of(wf_handle_kind kind, uint64_t ticket)
{
    table_slot *slot = ticket >> KIND_SHIFT == kind ? slot_at(ticket % MAX_SLOTS) : NULL;
    return slot && atomic_load_explicit(&slot->ticket, memory_order_acquire) == ticket ? slot : NULL;
}

/* MAX_SLOTS if there is none. */
static uint32_t take_slot(void)
{
    uint32_t index = table.first_free;
    if (index != MAX_SLOTS) {
        table.first_free = slot_at(index)->next_free;
        return index;
    }
    if (table.used % CHUNK_SLOTS == 0) {
        table_slot *chunk = table.used < MAX_SLOTS ? wf_calloc(CHUNK_SLOTS, sizeof *chunk) : NULL;
        if (!chunk)
            return MAX_SLOTS;
        atomic_store_explicit(&chunks[table.used / CHUNK_SLOTS], chunk, memory_order_release);
    }
    return table.used++;
}

void *wf_handle_new(wf_handle_kind kind, void *object)
{
    wf_lock(&table.lock);
    uint32_t index = take_slot();
    uint64_t serial = ++table.serial % (UINT64_C(1) << (KIND_SHIFT - SLOT_BITS));
    wf_unlock(&table.lock);
    if (index == MAX_SLOTS) {
        wf_out_of_memory();
        return NULL;
    }
    uint64_t ticket = (uint64_t)kind << KIND_SHIFT | serial << SLOT_BITS | index;
    table_slot *slot = slot_at(index);
    atomic_store_explicit(&slot->object, object, memory_order_release);
    atomic_store_explicit(&slot->ticket, ticket, memory_order_release);
    return (void *)(uintptr_t)ticket; // NOLINT(performance-no-int-to-ptr)
}

void *wf_handle_get(wf_handle_kind kind, const void *handle)
{
    static const char *const names[] = {
        [WF_HANDLE_TRACE] = "trace", [WF_HANDLE_PROGRAM] = "program", [WF_HANDLE_DEVICE] = "device"};
    uint64_t ticket = (uintptr_t)handle;
    table_slot *slot = slot_of(kind, ticket);
    if (slot) {
        void *object = atomic_load_explicit(&slot->object, memory_order_acquire);
        if (atomic_load_explicit(&slot->ticket, memory_order_relaxed) == ticket) /* not reused meanwhile */
            return object;
    }
    if (!handle)
        wf_fail(WF_ERR_HANDLE, "the %s is null", names[kind]);
    else if (ticket >> KIND_SHIFT == kind)
        wf_fail(WF_ERR_HANDLE, "the %s was already released", names[kind]);
    else
        wf_fail(WF_ERR_HANDLE, "%p is not a %s from this library", handle, names[kind]);
    return NULL;
}

void *wf_handle_drop(wf_handle_kind kind, const void *handle)
{
    uint64_t ticket = (uintptr_t)handle;
    void *object = NULL;
    wf_lock(&table.lock);
    table_slot *slot = slot_of(kind, ticket);
    if (slot) {
        object = atomic_load_explicit(&slot->object, memory_order_relaxed);
        atomic_store_explicit(&slot->ticket, 0, memory_order_relaxed);
        slot->next_free = table.first_free;
        table.first_free = ticket % MAX_SLOTS;
    }
    wf_unlock(&table.lock);
    return object;
}
