/* emitter.h: what the skeletons of kernels/ share. core/ implements it.
 *
 * A skeleton decides which elements a thread takes and describes them as pieces. The plan's steps are then
 * evaluated piece by piece. Positions stay symbolic until the last moment, so that neighbouring addresses are
 * recognised, whatever views lie between, and become wide accesses.
 */
#ifndef WF_EMIT_EMITTER_H
#define WF_EMIT_EMITTER_H

#include "emit/executable.h"
#include "emit/ir.h"
#include "plan/plan.h"

/* A kernel argument, in terms that hold for every launch that shares the kernel. */
typedef struct {
    wf_arg_kind kind; /* WF_ARG_BUFFER stands for any slot */
    wf_type type;
    int64_t value;  /* a size, or a slot */
    uint32_t range; /* whose slot */
    wf_ir ir;       /* while the kernel is built */
} wf_parameter;

typedef WF_ARRAY(wf_parameter) wf_parameters;

/* Up to WF_MAX_CHUNK elements of the space that one thread works on together. A step is evaluated in the
 * outermost piece that binds its variables, so what holds for a whole row is computed once. */
typedef struct wf_piece {
    struct wf_piece *outer;
    uint32_t binds;
    int count;
    wf_index at[WF_PLAN_VARS][WF_MAX_CHUNK];
    wf_ir active;       /* NULL if the elements always exist */
    wf_index lds_chunk; /* if not NULL, which chunk of the row-invariant operands in LDS is this piece's */
    bool shifted;       /* its first element is aligned in the accesses that have the fact `aligned` */
    void **values;      /* per step: a wf_chunk */
    void **loads;       /* per step: a wf_pending */
} wf_piece;

typedef struct {
    wf_builder *b;
    const wf_schedule *schedule;
    const wf_planned_launch *launch;
    wf_arena *arena; /* for this kernel alone */
    wf_indices *ix;
    wf_sizes *sizes;
    const wf_target *target;

    const wf_grid_range *range;
    const wf_plan *plan; /* the range's */
    wf_ir *slots;        /* their pointers and scalars */
    wf_type index_type;
    wf_piece *root;
    wf_ir *row_invariants;   /* per step: the LDS that holds it */
    wf_ir call_lds;          /* for calls and products: as much as any of the stage asks for */
    const wf_atom *stepping; /* if not NULL, a loop's counter that all lanes share: see wf_flush */
    bool will_reread;        /* a later pass loads the same again, so it should stay in the cache */

    wf_parameters *params;
    WF_ARRAY(wf_ir) variables;
    WF_ARRAY(wf_ir *) fetched; /* where the raw bits of each load so far are kept */
    wf_table memo;
    WF_ARRAY(void **) trail; /* what has been memoised, so that it can be forgotten when its block ends */
} wf_emitter;

/* ---- control.c ---- */

void wf_remember(wf_emitter *e, void **cell, void *value);
/* Forgets all but the first `count` things remembered. */
void wf_forget(wf_emitter *e, uint32_t count);

typedef struct {
    wf_block from, end;
    uint32_t trail;
} wf_region;

/* A NULL condition is true. wf_end_if returns the block that the body ended in. */
wf_region wf_begin_if(wf_emitter *e, wf_ir condition);
wf_block wf_end_if(wf_emitter *e, wf_region region);
/* Right after a region whose body ended in `last`: the value from the body, or the other if it was skipped.
 */
wf_ir wf_after_if(wf_emitter *e, wf_region region, wf_block last, wf_ir taken, wf_ir otherwise);
/* Equal conditions give the same value, so that accesses under them can share a branch. */
wf_ir wf_both(wf_emitter *e, wf_ir x, wf_ir y);

typedef struct {
    wf_ir counter, first, end;
    wf_region region; /* skipped if there is no round at all */
    wf_block head;
    uint32_t trail;
    wf_chunk *carried, *initial, *phis;
    int count;
} wf_loop;

/* for (counter = first; counter < end; counter += step), with `count` chunks carried round in place.
 * `entered` promises at least one round. wf_end_loop gives the counter that failed the test. */
wf_loop wf_begin_loop(wf_emitter *e, wf_ir first, wf_ir end, bool entered, wf_chunk *carried, int count);
wf_ir wf_end_loop(wf_emitter *e, const wf_loop *loop, wf_ir step);

/* ---- position.c ---- */

typedef WF_ARRAY(wf_piece *) wf_pieces;

wf_ir wf_size_ir(wf_emitter *e, wf_size size, wf_type type);
/* A run-time integer as an index. It need be below `extent` only where the index is used. */
wf_index wf_variable(wf_emitter *e, wf_ir value, wf_size extent);
wf_ir wf_index_ir(wf_emitter *e, wf_index x);
/* x < bound, or NULL if that always holds. */
wf_ir wf_below(wf_emitter *e, wf_index x, wf_size bound);

/* A piece of `count` elements, at first where `outer` is. */
wf_piece *wf_new_piece(wf_emitter *e, wf_piece *outer, int count, wf_ir active);
/* Puts the elements at first, first + step, ... */
void wf_bind(wf_emitter *e, wf_piece *piece, int variable, wf_index first, int step);
/* The same value, with the promise that it is below `extent` wherever it is used. */
wf_index wf_confined(wf_emitter *e, wf_index x, wf_size extent);
/* Where a chunk starts, with the promise that all of it is inside `length`. */
wf_index wf_chunk_start(wf_emitter *e, wf_index chunk, int vector, wf_size length);
/* The piece in which a step is evaluated. */
wf_piece *wf_owner(const wf_emitter *e, wf_piece *piece, uint32_t step);
/* A plan's index at one element of a piece. */
wf_index wf_index_at(wf_emitter *e, wf_piece *piece, wf_index x, int element);

/* ---- values.c ---- */

/* A count of 1 means the same value for the whole piece. */
const wf_chunk *wf_value_of(wf_emitter *e, wf_piece *piece, uint32_t number);
static inline wf_ir wf_value_at(const wf_chunk *chunk, int i) { return chunk->at[chunk->count == 1 ? 0 : i]; }
static inline wf_chunk wf_single(wf_ir value) { return (wf_chunk){1, {value}}; }
static inline wf_chunk wf_spread(const wf_chunk *chunk, int count)
{
    wf_chunk spread = {.count = count};
    for (int i = 0; i < count; i++)
        spread.at[i] = wf_value_at(chunk, i);
    return spread;
}
bool wf_is_constant_bool(wf_emitter *e, wf_ir x, bool value);

/* A set of steps, as one flag each. wf_need adds to it. */
bool *wf_no_steps(wf_emitter *e);
/* The stores whose values are known after `first` to `last` passes, and what they need. */
bool *wf_needed_by_some_stores(wf_emitter *e, bool per_row, int first, int last);
bool *wf_needed_by_stores(wf_emitter *e, bool per_row);
/* Issues every load among `needed` that can be known after `level` passes, for all pieces, before any is
 * used. */
void wf_prefetch(wf_emitter *e, wf_piece *const *pieces, int count, const bool *needed, int level);
/* Does the stores among `needed`: loads, computes and only then stores. */
void wf_store_pieces(wf_emitter *e, wf_piece *const *pieces, int count, const bool *needed);

/* ---- transfer.c: loads or stores, gathered element by element and issued as wide accesses ---- */

typedef struct wf_batch wf_batch;
typedef struct wf_pending wf_pending;

wf_batch *wf_new_batch(wf_emitter *e);
wf_pending *wf_batch_load(wf_batch *batch, wf_piece *piece, const wf_step *load, wf_step_facts facts);
void wf_batch_store(wf_batch *batch, wf_piece *piece, const wf_step *store, wf_step_facts facts,
                    const wf_chunk *values);
void wf_flush(wf_batch *batch);
wf_chunk wf_loaded(wf_emitter *e, wf_pending *pending);

/* ---- pipeline.c: loads that a loop issues one round before it uses them ---- */

typedef struct {
    uint32_t first, count; /* in e->fetched */
    wf_chunk *raw;         /* one for each load, for the loop to carry */
} wf_pipeline;

/* Before the loop: takes the loads that were issued since e->fetched.count was `first`, and gives room for
 * `before` more carried chunks in front of theirs. */
wf_chunk *wf_start_pipeline(wf_emitter *e, wf_pipeline *pipeline, uint32_t first, uint32_t before);
/* In the loop, once the same loads have been issued for the next round, from `next` on: the first loads now
 * stand for this round's. */
void wf_advance_pipeline(wf_emitter *e, wf_pipeline *pipeline, uint32_t next);
/* Lets `to` use the loads that were issued for `from`. */
void wf_share_loads(const wf_emitter *e, wf_pieces to, wf_pieces from);

/* ---- row_invariant.c: for rows with `row_invariant_bytes` ---- */

/* Loads the operands into LDS. Every thread of the workgroup must get here. */
void wf_fill_row_invariants(wf_emitter *e, wf_index thread);
wf_chunk wf_read_row_invariant(wf_emitter *e, const wf_piece *piece, uint32_t number);

/* ---- last_key.c ---- */

wf_chunk wf_is_last_key(wf_emitter *e, wf_piece *piece, const wf_step *step, const wf_chunk *keys);

/* ---- kernels/call.c and kernels/scatter.c ---- */

/* `count` elements of a call's operand, and of its result, each in its own type. */
wf_chunk wf_call_operand(wf_emitter *e, int operand, wf_index first, int count);
void wf_call_result(wf_emitter *e, wf_index first, wf_chunk values);
void wf_emit_scatter_kernel(wf_emitter *e, const wf_hooks *hooks);

/* ---- The skeletons. `group` numbers the workgroup. ---- */

#define WF_SKELETON(id, name, ...) void wf_emit_##name(wf_emitter *e, wf_ir group);
WF_GEOMETRIES(WF_SKELETON)

#endif
