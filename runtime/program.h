/* program.h: a program in memory: a signature, and a few variants that are each right for all dims.
 *
 * Handles share a body through the memory cache. All of a body is fixed once it is shared, except that an
 * empty variant slot may be filled, once; so a launch reads it without a lock.
 */
#ifndef WF_RUNTIME_PROGRAM_H
#define WF_RUNTIME_PROGRAM_H

#include <stdatomic.h>

#include "base/lock.h"
#include "base/target.h"
#include "emit/executable.h"
#include "jit/dag.h"

/* Classes of batch size. A trace whose batch is fixed has only the first. */
enum { WF_BATCH_ANY, WF_BATCH_TINY, WF_BATCH_MIDDLE, WF_BATCH_LARGE, WF_BATCH_HUGE, WF_BATCH_CLASSES };
/* Classes of the length that is reduced. A trace that reduces no dim has only the first. */
enum { WF_LENGTH_ANY, WF_LENGTH_CLASSES = 6 };
/* A variant's slot is wf_class_slot of its two classes, plus these flags. */
enum {
    WF_SLOT_WIDE = 1,
    WF_SLOT_UNALIGNED = 2,
    WF_SLOTS_PER_CLASS = 4,
    WF_SLOTS = WF_LENGTH_CLASSES * WF_BATCH_CLASSES * WF_SLOTS_PER_CLASS
};

static inline int wf_class_slot(int batch, int length)
{
    return (length * WF_BATCH_CLASSES + batch) * WF_SLOTS_PER_CLASS;
}

/* The least elements of one buffer that a launch has to move. */
typedef struct {
    wf_size read, written;
} wf_traffic;

/* What a launch needs to know of the trace. */
typedef struct {
    uint32_t buffer_count, scalar_count, dim_count, requirement_count, row_count;
    wf_buffer *buffers;
    wf_traffic *traffic; /* per buffer */
    wf_scalar_decl *scalars;
    wf_dim_decl *dims;
    wf_requirement *requirements;
    wf_size_row *rows;
    wf_size extent;                    /* of the largest dynamic tensor, in bytes */
    uint64_t batch_dims;               /* a bit for each dim that counts towards the batch, their product */
    int64_t class_ends[WF_BATCH_HUGE]; /* the largest batch of each class; huge has no end */
    uint64_t length_dims;              /* likewise for the length; no dim counts towards both */
} wf_signature;

typedef struct {
    wf_executable executable;
    wf_digest key;   /* of all that decides its code, but for the compiler; zero if it was imported */
    wf_digest trace; /* the digest of the trace whose names its explanation uses */
    int tuning;
    atomic_int references;
    struct wf_module *_Atomic modules; /* modules.c */
} wf_variant;

typedef struct wf_body wf_body;
typedef struct wf_use wf_use;
typedef struct wf_binding wf_binding;
typedef struct wf_device_state wf_device_state;

/* How a handle came by a variant. */
typedef struct {
    enum { WF_FROM_MEMORY, WF_FROM_DISK, WF_FROM_COMPILER } source;
    double ms;
    const char *reason; /* lives as long as the body */
} wf_origin;

/* What only a body that came from a trace can do. The runtime-only library has none of it. `obtain` and
 * `tune` are called with the body locked. */
typedef struct {
    wf_status (*obtain)(wf_body *body, int slot, const int64_t *dims, wf_variant **variant,
                        wf_origin *origin);
    wf_status (*tune)(wf_body *body, wf_device_state *device, const wf_binding *binding, wf_variant **winner);
    void (*release)(wf_dag *dag);
} wf_compiler;

struct wf_body {
    atomic_int references;
    const wf_target *target; /* NULL for ref */
    uint32_t flags;
    wf_signature signature;
    wf_variant *_Atomic variants[WF_SLOTS];
    wf_variant *_Atomic tuned[WF_SLOTS];
    wf_claim lock; /* held while a slot is filled, so that a variant is built once */
    wf_arena arena;

    const char *text; /* of an imported program */
    const wf_compiler *compiler;
    wf_dag *dag;
    wf_digest digest;
};

/* What a program handle stands for. */
struct wf_use {
    wf_body *body;
    wf_origin origins[WF_SLOTS]; /* under the body's lock */
};

/* These two give NULL if memory ran out, else one reference. */
wf_body *wf_body_new(void);
wf_variant *wf_variant_new(void);
void wf_body_release(wf_body *body);
void wf_variant_release(wf_variant *variant);

static inline const char *wf_body_target(const wf_body *body)
{
    return body->target ? body->target->name : "ref";
}

/* Makes a handle, which takes over the caller's reference; on failure, that is released. */
wf_status wf_program_new(wf_body *body, wf_program **program, wf_use **use);
/* The variant in a slot, which is built if need be. `dims` only go into the reason for that. */
wf_status wf_variant_for(wf_use *use, int slot, const int64_t *dims, wf_variant **variant);
const char *wf_slot_name(int slot);

#endif
