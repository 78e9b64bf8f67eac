/* attention.h: what the files of attention's skeleton share.
 *
 * Rows, keys and lengths are unsigned values of the plan's index type. Whatever the lists hold, they are
 * brought into range before they are used.
 */
#ifndef WF_EMIT_KERNELS_ATTENTION_H
#define WF_EMIT_KERNELS_ATTENTION_H

#include "emit/core/tile.h"

typedef struct {
    wf_ir first, end;
} wf_interval;

/* One workgroup's work. */
typedef struct {
    wf_emitter *e;
    const wf_attention_shape *shape;
    const wf_attention_tiling *t;
    wf_index request, head, split, first_column, lane;
    wf_piece *batch;
    wf_interval rows, wave_rows;
    wf_ir first_query, queries; /* of the request */
    wf_ir start, length;        /* of its keys */
    wf_ir window;               /* NULL for none */
    wf_interval keys;           /* that its rows see, in this split */
} wf_attender;

/* ---- Shorthand ---- */

static inline wf_ir index_of(const wf_attender *a, wf_size size)
{
    return wf_size_ir(a->e, size, a->e->index_type);
}
static inline wf_size splits_in_use(const wf_attender *a) { return a->e->plan->geometry.attention.splits; }
static inline wf_ir larger(const wf_attender *a, wf_ir x, wf_ir y)
{
    return wf_ir_select(a->e->b, wf_ir_below(a->e->b, x, y), y, x);
}
/* x - y, or 0 */
static inline wf_ir excess(const wf_attender *a, wf_ir x, wf_ir y)
{
    return wf_ir_sub(a->e->b, x, wf_ir_min(a->e->b, x, y));
}
static inline wf_ir real_of(const wf_attender *a, double x)
{
    return wf_ir_constant(a->e->b, WF_F32, (wf_number){.f = x});
}
static inline wf_chunk on_chunks(const wf_attender *a, wf_op op, wf_chunk x, wf_chunk y)
{
    return wf_ir_op(a->e->b, op, WF_F32, (wf_chunk[]){x, y});
}
static inline wf_ir on_reals(const wf_attender *a, wf_op op, wf_ir x, wf_ir y)
{
    return on_chunks(a, op, wf_single(x), wf_single(y)).at[0];
}
static inline wf_chunk multiply_add(const wf_attender *a, wf_chunk x, wf_ir factor, wf_chunk y)
{
    return wf_ir_op(a->e->b, WF_OP_FMA, WF_F32, (wf_chunk[]){x, wf_single(factor), y});
}
static inline wf_ir peak_of(const wf_attender *a, wf_ir x, wf_ir y)
{
    return wf_ir_combine(a->e->b, WF_COMBINE_SOFTMAX_MAX, WF_F32, wf_single(x), wf_single(y)).at[0];
}
/* exp(x - peak) */
static inline wf_chunk weights_of(const wf_attender *a, wf_chunk x, wf_ir peak)
{
    return wf_ir_exp_of_negative(a->e->b, WF_F32, on_chunks(a, WF_OP_SUB, x, wf_single(peak)));
}

/* ---- attention.c: rows and their keys ---- */

/* An i32 of one of the lists, which has `length` entries. */
wf_ir wf_list_entry(const wf_attender *a, wf_attention_part part, wf_ir place, wf_size length);
/* A row beyond the workgroup's counts as its last. */
wf_interval wf_keys_of_row(const wf_attender *a, wf_ir row);
/* Those of the split that any of the rows sees. */
wf_interval wf_keys_of_rows(const wf_attender *a, wf_interval rows);
/* The rounds that hold the keys. */
wf_interval wf_rounds_of(const wf_attender *a, wf_interval keys, int each);
/* It is active below `end`. */
wf_piece *wf_row_piece(const wf_attender *a, wf_ir row, wf_ir end);
/* Works out what a part needs that depends on no variables but `fixed`, so that no loop does. */
void wf_hoist(const wf_attender *a, wf_piece *piece, wf_attention_part part, uint32_t fixed);
/* A step of the scores, from a row's products with neighbouring keys. */
wf_chunk wf_scores_of(const wf_attender *a, wf_piece *row, uint32_t step, wf_index key, wf_chunk products,
                      wf_ir active);

/* A branch in which some chunks may change. */
typedef struct {
    wf_region region;
    wf_chunk *values, *before;
    int count;
} wf_update;
wf_update wf_begin_update(wf_emitter *e, wf_ir condition, wf_chunk *values, int count);
void wf_end_update(wf_emitter *e, const wf_update *update);

/* ---- attention_operands.c: q, k and v ---- */

/* Where a key is. It is not active if it is outside the range, or on a page that the pool does not have. */
typedef struct {
    wf_index offset, key, place;
    wf_ir active;
    const wf_atom *stepping; /* see wf_emitter */
} wf_key;

typedef struct {
    wf_index entry, place;
    wf_ir exists;
} wf_page;

typedef struct {
    wf_index number, first_key, first_place;
    wf_ir from, until; /* i32: its keys that are in the range */
    wf_ir last_entry;  /* of the request's pages, that is in the range */
    WF_ARRAY(wf_key) keys;
    WF_ARRAY(wf_page) pages;
} wf_round;

/* The range has some key in this round. */
wf_round wf_open_round(const wf_attender *a, wf_ir number, int keys, wf_interval range);
wf_key wf_find_key(const wf_attender *a, wf_round *round, wf_index offset);

/* Runs of neighbouring elements of q, k or v. What is outside the operand reads as zeros. */
typedef struct {
    wf_attention_part part;
    int length; /* of a run */
    wf_pieces pieces;
    WF_ARRAY(const wf_atom *) stepping;
} wf_runs;

/* A run starts at a multiple of its length. `wanted` may be NULL. */
void wf_add_query_run(const wf_attender *a, wf_runs *runs, wf_piece *row, wf_index column);
void wf_add_key_run(const wf_attender *a, wf_runs *runs, wf_key key, wf_index column, wf_ir wanted);
int wf_run_count(const wf_attender *a, const wf_runs *runs);
/* Issues their loads, unless that has been done. */
void wf_load_runs(const wf_attender *a, const wf_runs *runs, int first, int count);
wf_chunk wf_run_values(const wf_attender *a, const wf_runs *runs, int number);
wf_ir wf_run_bits(const wf_attender *a, const wf_runs *runs, int number);

/* ---- attention_results.c ---- */

typedef struct {
    wf_index column; /* in the workgroup's part */
    wf_chunk sums;
} wf_sums;

/* A row's sums of weighted values. A weight is exp(score - peak) / unit, and `mass` is the sum of them. */
typedef struct {
    wf_ir peak, mass;
    double unit;
    wf_ir leads; /* in one of the lanes that share the row; NULL if there is only one */
    const wf_sums *chunks;
    int count;
} wf_row_result;

/* To the plan's stores, or to the splits' scratch; and from there. */
void wf_finish_row(const wf_attender *a, const wf_piece *row, const wf_row_result *result);
void wf_merge_splits(wf_attender *a, wf_ir group);

/* ---- The two ways to attend. Each takes the wave's rows. ---- */

void wf_attend_on_matrix_cores(const wf_attender *a);
/* A team takes `rows` rows and `keys` keys at a time. Nothing that a row does not see can reach its result.
 */
void wf_attend_on_vector_unit(const wf_attender *a, int rows, int keys);

#endif
