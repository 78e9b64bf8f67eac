/* transfer.c: turns accesses to single elements into few wide ones.
 *
 * Elements that differ only in a constant offset, and have the same condition, form a group. Each gapless run
 * of a group is moved 16 bytes at a time, or as widely as the target's alignment rule allows. It does not
 * matter which step or piece asked for an element: that is what vectorises transposes and interleaved slices.
 * No byte is touched that was not asked for.
 */
#include "emit/emitter.h"

#include <stdlib.h>

enum { WIDEST = 16 };

/* One load instruction. */
typedef struct {
    wf_ir raw;
    wf_dtype dtype;
    int count;
    void *unpacked; /* a wf_chunk */
} fetch;

typedef struct {
    fetch *from; /* NULL if the element is never used */
    int lane;
} source;

struct wf_pending {
    int count;
    wf_type type;
    source at[WF_MAX_CHUNK];
};

typedef struct {
    wf_ir active, guard;
    uint32_t slot;
    wf_dtype dtype;
    wf_index base;
    bool streaming, plain_nans, done;
    int aligned_every; /* if not 0, the elements so far apart from `aligned_at` on start whole chunks */
    int64_t aligned_at;
    wf_ir offset, stepped; /* of `base`, in bytes, as in a wf_access */
    wf_ir advanced;        /* if not NULL, a pointer that has the stepped part, and leaves an i32 offset */
    uint32_t first, end;
} group;

typedef struct {
    uint32_t group, order;
    int64_t offset;
    source *destination; /* of a load */
    wf_ir value;         /* of a store */
} request;

struct wf_batch {
    wf_emitter *e;
    WF_ARRAY(group) groups;
    WF_ARRAY(request) requests;
};

wf_batch *wf_new_batch(wf_emitter *e)
{
    wf_batch *batch = WF_NEW(e->arena, wf_batch, 1);
    batch->e = e;
    return batch;
}

static uint32_t find_group(wf_batch *batch, group wanted)
{
    for (uint32_t i = batch->groups.count; i-- > 0;) {
        group *g = &batch->groups.at[i];
        if (g->base == wanted.base && g->slot == wanted.slot && g->dtype == wanted.dtype &&
            g->active == wanted.active && g->guard == wanted.guard &&
            g->aligned_every == wanted.aligned_every) {
            g->plain_nans &= wanted.plain_nans;
            return i;
        }
    }
    *WF_PUSH(batch->e->arena, batch->groups) = wanted;
    return batch->groups.count - 1;
}

/* NULL if the element's guard never holds. */
static request *add_request(wf_batch *batch, wf_piece *piece, const wf_step *step, wf_step_facts facts,
                            int element)
{
    wf_emitter *e = batch->e;
    wf_ir guard = step->guard == WF_NONE ? NULL : wf_value_at(wf_value_of(e, piece, step->guard), element);
    if (wf_is_constant_bool(e, guard, false) || wf_is_constant_bool(e, piece->active, false))
        return NULL;
    wf_index x = wf_index_at(e, piece, step->index, element);
    group wanted = {.active = piece->active,
                    .guard = wf_is_constant_bool(e, guard, true) ? NULL : guard,
                    .slot = step->slot,
                    .dtype = step->dtype,
                    .base = wf_index_base(e->ix, x),
                    .streaming = facts.streaming && !e->will_reread,
                    .plain_nans = facts.plain_nans,
                    .aligned_every = piece->shifted && facts.aligned ? piece->count : 0,
                    .aligned_at = x->offset - element};
    request added = {.group = find_group(batch, wanted), .order = batch->requests.count, .offset = x->offset};
    request *slot = WF_PUSH(e->arena, batch->requests);
    *slot = added;
    return slot;
}

wf_pending *wf_batch_load(wf_batch *batch, wf_piece *piece, const wf_step *load, wf_step_facts facts)
{
    wf_pending *pending = WF_NEW(batch->e->arena, wf_pending, 1);
    pending->count = piece->count;
    pending->type = load->type;
    for (int i = 0; i < piece->count; i++) {
        request *r = add_request(batch, piece, load, facts, i);
        if (r)
            r->destination = &pending->at[i];
    }
    return pending;
}

void wf_batch_store(wf_batch *batch, wf_piece *piece, const wf_step *store, wf_step_facts facts,
                    const wf_chunk *values)
{
    for (int i = 0; i < piece->count; i++) {
        request *r = add_request(batch, piece, store, facts, i);
        if (r)
            r->value = wf_value_at(values, i);
    }
}

static int by_address(const void *left, const void *right)
{
    const request *a = left, *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

/* The widest access that starts at `offset` and takes at most `run` elements. */
static wf_access widest_access(wf_emitter *e, const group *g, int64_t offset, int run)
{
    int size = wf_dtypes[g->dtype].bytes;
    wf_access access = {.base = g->advanced ? g->advanced : e->slots[g->slot],
                        .stepped = g->stepped,
                        .offset = g->offset,
                        .extra = offset * size,
                        .dtype = g->dtype,
                        .align = size,
                        .streaming = g->streaming};
    wf_index x = wf_index_affine(e->ix, g->base, 1, offset);
    /* Where the chip takes any address, one kernel serves every pointer, so nothing is assumed of them. */
    bool any_address = e->target->unaligned_access;
    if (e->plan->slots.at[g->slot].kind == WF_SLOT_TEMPORARY ||
        !(any_address || e->schedule->request->unaligned))
        access.align = size * wf_index_alignment(e->ix, x, WIDEST / size);
    if (g->aligned_every)
        access.align = size * (int)wf_gcd(wf_gcd(WIDEST / size, g->aligned_every), offset - g->aligned_at);
    int bytes = any_address ? WIDEST : access.align;
    while (bytes > run * size)
        bytes = bytes == WIDEST && any_address && size == 4 ? 12 : bytes == 12 ? 8 : bytes / 2;
    access.count = bytes / size;

    /* An offset register is unsigned, so an immediate can only be added to a base that is not negative. */
    if (offset < 0 || !wf_size_at_most(e->sizes, 0, g->base->shift)) {
        access.offset = wf_ir_add(e->b, g->offset, wf_ir_int(e->b, e->index_type, access.extra));
        access.extra = 0;
    }
    return access;
}

/* Emits one access for the requests from `first` on, and returns the first that it left. */
static uint32_t emit_access(wf_batch *batch, const group *g, uint32_t first, wf_ir mask)
{
    wf_emitter *e = batch->e;
    const request *requests = batch->requests.at;
    int64_t start = requests[first].offset;
    int run = 1;
    for (uint32_t i = first; i < g->end && requests[i].offset <= start + run && run < WF_MAX_CHUNK; i++)
        run = (int)(requests[i].offset - start) + 1;
    wf_access access = widest_access(e, g, start, run);

    fetch *loaded = requests[first].destination ? WF_NEW(e->arena, fetch, 1) : NULL;
    wf_chunk values = {.count = access.count};
    for (; first < g->end && requests[first].offset < start + access.count; first++) {
        int lane = (int)(requests[first].offset - start);
        values.at[lane] = requests[first].value;
        if (loaded)
            *requests[first].destination = (source){loaded, lane};
    }
    if (loaded) {
        wf_ir raw = mask ? wf_ir_masked_load(e->b, &access, mask) : wf_ir_load(e->b, &access);
        *loaded = (fetch){raw, g->dtype, access.count, NULL};
        *WF_PUSH(e->arena, e->fetched) = &loaded->raw;
    } else {
        wf_ir_store(e->b, &access, values, g->plain_nans);
    }
    return first;
}

/* Loads past the end of a row are masked where the chip can do that. A guard may fail for most waves, as in
 * the parts of a concat, and then a branch saves more. */
static bool is_maskable(const wf_batch *batch, const group *g)
{
    return batch->requests.at[g->first].destination && !g->guard &&
           (batch->e->index_type == WF_I32 || g->advanced) && wf_ir_can_mask_loads(batch->e->b);
}

/* Emits every group that has the same condition as group `first`, under one mask or behind one branch. */
static void emit_under_condition(wf_batch *batch, uint32_t first)
{
    wf_emitter *e = batch->e;
    group *groups = batch->groups.at;
    /* A masked load also keeps the two parts of a stepping address apart, which LLVM would add up. */
    wf_ir mask = groups[first].active || !e->stepping ? groups[first].active : wf_ir_int(e->b, WF_BOOL, 1);
    for (const group *g = &groups[first]; g < groups + batch->groups.count; g++)
        if (g->active == groups[first].active && g->guard == groups[first].guard && !is_maskable(batch, g))
            mask = NULL;
    wf_region region = wf_begin_if(e, mask ? NULL : wf_both(e, groups[first].active, groups[first].guard));
    uint32_t earlier = e->fetched.count;
    for (group *g = &groups[first]; g < groups + batch->groups.count; g++) {
        if (g->active != groups[first].active || g->guard != groups[first].guard)
            continue;
        for (uint32_t next = g->first; next < g->end;)
            next = emit_access(batch, g, next, mask);
        g->done = true;
    }
    wf_block inside = wf_end_if(e, region);
    for (uint32_t i = earlier; i < e->fetched.count; i++) {
        wf_ir *raw = e->fetched.at[i];
        *raw = wf_after_if(e, region, inside, *raw, wf_ir_zero_like(*raw));
    }
}

static bool only_steps(const wf_emitter *e, const wf_atom *atom)
{
    bool only = atom == e->stepping || atom->of;
    for (int i = 0; atom->of && i < atom->of->count; i++)
        only &= only_steps(e, atom->of->terms[i].atom);
    return only;
}

/* What a loop's counter adds to an address is kept apart, for the scalar unit. The lanes'
 * offsets are then the same in every round. */
static void locate(wf_emitter *e, group *g, int64_t least_offset, int64_t last_offset)
{
    wf_index own = wf_index_affine(e->ix, g->base, wf_dtypes[g->dtype].bytes, 0);
    if (e->stepping && least_offset >= 0 && wf_size_at_most(e->sizes, 0, own->shift)) {
        wf_index whole = own, shared = wf_index_constant(e->ix, 0);
        own = wf_index_constant(e->ix, whole->shift);
        for (const wf_term *term = whole->terms; term < whole->terms + whole->count; term++) {
            wf_index *sum = only_steps(e, term->atom) ? &shared : &own;
            *sum = wf_index_mul_add(e->ix, wf_index_of_atom(e->ix, term->atom), term->scale, *sum);
        }
        g->stepped = wf_index_ir(e, shared);
    }
    g->offset = wf_index_ir(e, own);
    /* Even in a tensor past 4 GiB, the lanes of a round may lie close together. */
    wf_size near = WF_NARROW_LIMIT / 2;
    own = wf_index_affine(e->ix, own, 1, last_offset * wf_dtypes[g->dtype].bytes);
    if (g->stepped && e->index_type == WF_I64 && wf_index_below(e->ix, &own, &near) == WF_ALWAYS) {
        g->advanced = wf_ir_advance(e->b, e->slots[g->slot], g->stepped);
        g->offset = wf_ir_resize(e->b, g->offset, WF_I32);
        g->stepped = NULL;
    }
}

void wf_flush(wf_batch *batch)
{
    wf_emitter *e = batch->e;
    if (!batch->requests.count)
        return;
    qsort(batch->requests.at, batch->requests.count, sizeof(request), by_address);
    for (uint32_t i = 0; i < batch->requests.count; i++) {
        group *g = &batch->groups.at[batch->requests.at[i].group];
        g->first = g->end ? g->first : i;
        g->end = i + 1;
    }
    for (group *g = batch->groups.at; g < batch->groups.at + batch->groups.count; g++)
        locate(e, g, batch->requests.at[g->first].offset, batch->requests.at[g->end - 1].offset);
    for (uint32_t i = 0; i < batch->groups.count; i++)
        if (!batch->groups.at[i].done)
            emit_under_condition(batch, i);
    /* A masked load needs a moment to set up, which LLVM may fill by waiting for the load before it. */
    const group *last = &batch->groups.at[batch->groups.count - 1];
    if (e->plan->form == WF_REDUCTION_PLAN && last->active != batch->groups.at[0].active &&
        is_maskable(batch, last))
        wf_ir_keep_order(e->b);
}

wf_chunk wf_loaded(wf_emitter *e, wf_pending *pending)
{
    wf_chunk chunk = {.count = pending->count};
    for (int i = 0; i < pending->count; i++) {
        fetch *f = pending->at[i].from;
        if (f && !f->unpacked) {
            wf_chunk *unpacked = WF_NEW(e->arena, wf_chunk, 1);
            *unpacked = wf_ir_unpack(e->b, f->dtype, f->count, f->raw);
            wf_remember(e, &f->unpacked, unpacked);
        }
        chunk.at[i] = f ? wf_value_at(f->unpacked, pending->at[i].lane)
                        : wf_ir_constant(e->b, pending->type, (wf_number){0});
    }
    return chunk;
}
