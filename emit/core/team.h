/* team.h: the threads that share a reduction, and how they combine what each has gathered.
 *
 * A thread's running result is a chunk: of one value in a RowNormPlan, and of one for each of its columns in
 * a ColumnPlan. Everything is combined in a fixed order, and every member ends up with the same bits.
 */
#ifndef WF_EMIT_CORE_TEAM_H
#define WF_EMIT_CORE_TEAM_H

#include "emit/emitter.h"

typedef struct {
    wf_emitter *e;
    const wf_team_geometry *g;
    bool columns;
    wf_index thread, member, split;
    wf_piece *row;  /* binds the kept variable */
    wf_ir exchange; /* a ColumnPlan's LDS */
} wf_team;

/* One reduction under way. */
typedef struct {
    uint32_t step;
    wf_combine how;
    wf_type type;
    int softmax_max; /* for an online softmax's sum: where its maximum is in the same list; else -1 */
} wf_reduction;

/* The reductions of one pass. A running result with a count of 0 has gathered nothing yet. */
typedef struct {
    int number, count;
    wf_reduction *reductions;
    wf_chunk *running;
} wf_pass;

wf_pass wf_start_pass(wf_team *t, int number);
/* Gives every running result its identity, so that a loop can carry it. */
void wf_clear_pass(wf_team *t, wf_pass *pass);
/* Adds the pieces' elements to the running results. */
void wf_accumulate(wf_team *t, wf_pass *pass, wf_piece *const *pieces, int count);
/* Starts from partial results: `partials` has, for each reduction, one chunk per piece. */
void wf_accumulate_partials(wf_team *t, wf_pass *pass, wf_piece *const *pieces, int count,
                            const wf_chunk *partials);
/* Combines the running results of each `width` members. */
void wf_combine_team(wf_team *t, wf_pass *pass, int width);
/* Makes the running results the values of their steps. */
void wf_publish(wf_team *t, const wf_pass *pass);

/* ---- passes.c: a pass over the row for each level of reductions, and a last one that stores ---- */

/* Gives the workgroup's number, not counting splits. The caller then sets `member` and `row`. */
wf_index wf_start_team(wf_team *t, wf_emitter *e, const wf_team_geometry *g, wf_ir group);
/* All passes, in registers or streamed. */
void wf_emit_passes(wf_team *t);

/* Elements along the reduced axis: in one chunk, and how many whole chunks there are. */
static inline int wf_chunk_length(const wf_team *t) { return t->columns ? 1 : t->g->vector; }
static inline wf_size wf_whole_chunks(const wf_team *t)
{
    return t->columns ? t->e->plan->reduced : wf_chunks_in_row(t->e->sizes, t->e->plan);
}

/* Adds a piece at `position` along the reduced axis: `length` elements of a row, or one of each column. NULL
 * if it never exists. */
wf_piece *wf_add_piece(wf_team *t, wf_pieces *list, wf_index position, int length, wf_ir active);
/* Add this thread's `count` chunks from number `first` on, its chunks of one round, and its share of the
 * elements after the last whole chunk. */
void wf_add_chunks(wf_team *t, wf_pieces *list, wf_index first, int count, bool all_exist);
void wf_add_round(wf_team *t, wf_pieces *list, wf_index round);
void wf_add_tail(wf_team *t, wf_pieces *list);
wf_pieces wf_whole_row(wf_team *t);

bool *wf_needed_by_pass(wf_team *t, const wf_pass *pass);
bool *wf_needed_along_row(wf_team *t);
/* Fetches for all pieces at once if that fits, and else leaves it to each piece. */
void wf_prefetch_row(wf_team *t, wf_pieces row, const bool *needed, int level);
/* Makes every pass but the last. Gives the lowest level whose stores are still to do. */
int wf_reduce_in_registers(wf_team *t, wf_pieces row);
void wf_store_from_registers(wf_team *t, wf_pieces row, int first_level);
void wf_store_per_row(wf_team *t);

/* ---- scan.c ---- */

typedef struct {
    wf_ir before, total;
} wf_scanned;

/* The sum of x over the members before this one, and over all `size` of them, a power of two. Every thread of
 * the workgroup must get here, and in a loop must pass another barrier before it comes again. */
wf_scanned wf_scan_team(wf_team *t, wf_type type, wf_ir x, int size);

/* ---- streamed.c ---- */

void wf_emit_streamed(wf_team *t);

#endif
