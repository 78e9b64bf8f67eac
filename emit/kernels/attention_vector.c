/* attention_vector.c: attention on the vector unit. A team of lanes shares a few rows, and each lane has some
 * columns of q and of the sums. It serves f32, heads too large for the matrix cores' registers, and the rare
 * rows that those must leave to it. */
#include "emit/kernels/attention.h"

#include <float.h>
#include <math.h>

enum { PEAK, MASS, SUMS }; /* a row's state */

typedef struct {
    const wf_attender *a;
    int rows, keys;
    int vector, depth_runs, column_runs;
    wf_index member;
    wf_piece *pieces[WF_MOST_TEAM_ROWS];
    wf_interval seen[WF_MOST_TEAM_ROWS];
    wf_chunk *queries, *state;
} team;

static wf_chunk *state_of(const team *m, int row) { return &m->state[(size_t)row * (SUMS + m->column_runs)]; }

static wf_index column_of(const team *m, int run)
{
    return wf_index_affine(m->a->e->ix, m->member, m->vector, (wf_size)run * m->a->t->team * m->vector);
}

static wf_chunk *values_of(const team *m, const wf_runs *runs)
{
    int count = wf_run_count(m->a, runs);
    wf_chunk *values = WF_NEW(m->a->e->arena, wf_chunk, count);
    for (int i = 0; i < count; i++)
        values[i] = wf_run_values(m->a, runs, i);
    return values;
}

static void load_queries(team *m)
{
    const wf_attender *a = m->a;
    wf_runs q = {WF_PART_Q, m->vector, {0}, {0}};
    wf_hoist(a, a->batch, WF_PART_K, WF_BATCH);
    wf_hoist(a, a->batch, WF_PART_V, WF_BATCH);
    for (int r = 0; r < m->rows; r++) {
        wf_hoist(a, m->pieces[r], WF_PART_SCORE, WF_BATCH | WF_ROW);
        for (int i = 0; i < m->depth_runs; i++)
            wf_add_query_run(a, &q, m->pieces[r], column_of(m, i));
    }
    wf_load_runs(a, &q, 0, m->rows * m->depth_runs);
    m->queries = values_of(m, &q);
}

static wf_ir score_of(const team *m, int row, wf_index key, const wf_chunk *k)
{
    const wf_attender *a = m->a;
    wf_builder *b = a->e->b;
    wf_ir product = wf_ir_dot(b, WF_F32, &m->queries[(size_t)row * m->depth_runs], k, m->depth_runs);
    product = a->t->team > 1 ? wf_ir_wave_reduce(b, WF_COMBINE_SUM, WF_F32, product, a->t->team) : product;
    wf_ir number = wf_index_ir(a->e, key), sees = wf_ir_below(b, number, m->seen[row].end);
    if (a->window)
        sees = wf_ir_and(b, sees, wf_ir_not(b, wf_ir_below(b, number, m->seen[row].first)));
    wf_chunk score =
        wf_scores_of(a, m->pieces[row], a->shape->steps[WF_PART_SCORE], key, wf_single(product), sees);
    return wf_ir_select(b, sees, score.at[0], real_of(a, -INFINITY));
}

static void accumulate(const team *m, wf_chunk *state, wf_chunk scores, const wf_chunk *v)
{
    const wf_attender *a = m->a;
    wf_builder *b = a->e->b;
    wf_ir peak = peak_of(a, state[PEAK].at[0], wf_ir_fold(b, WF_COMBINE_SOFTMAX_MAX, WF_F32, &scores, 1));
    wf_chunk decay = weights_of(a, state[PEAK], peak), weights = weights_of(a, scores, peak);
    state[PEAK] = wf_single(peak);
    state[MASS] = multiply_add(a, state[MASS], decay.at[0],
                               wf_single(wf_ir_fold(b, WF_COMBINE_SUM, WF_F32, &weights, 1)));
    for (int i = 0; i < m->column_runs; i++) {
        wf_chunk *sums = &state[SUMS + i];
        *sums = on_chunks(a, WF_OP_MUL, *sums, decay);
        for (int j = 0; j < m->keys; j++) {
            wf_chunk more = multiply_add(a, v[j * m->column_runs + i], weights.at[j], *sums);
            wf_chunk is_hidden = wf_single(on_reals(a, WF_OP_EQ, scores.at[j], real_of(a, -INFINITY)));
            *sums = a->shape->is_strict
                        ? more
                        : wf_ir_op(b, WF_OP_WHERE, WF_F32, (wf_chunk[]){is_hidden, *sums, more});
        }
    }
}

static void attend_round(const team *m, wf_round *round)
{
    const wf_attender *a = m->a;
    wf_indices *ix = a->e->ix;
    wf_runs k = {WF_PART_K, m->vector, {0}, {0}}, v = {WF_PART_V, m->vector, {0}, {0}};
    for (int j = 0; j < m->keys; j++) {
        wf_key key = wf_find_key(a, round, wf_index_constant(ix, j));
        for (int i = 0; i < m->depth_runs; i++)
            wf_add_key_run(a, &k, key, column_of(m, i), NULL);
        for (int i = 0; i < m->column_runs; i++)
            wf_add_key_run(a, &v, key, wf_index_mul_add(ix, a->first_column, 1, column_of(m, i)), NULL);
    }
    wf_load_runs(a, &k, 0, m->keys * m->depth_runs);
    wf_load_runs(a, &v, 0, m->keys * m->column_runs);
    const wf_chunk *keys = values_of(m, &k), *values = values_of(m, &v);
    for (int r = 0; r < m->rows; r++) {
        wf_chunk scores = {.count = m->keys};
        for (int j = 0; j < m->keys; j++)
            scores.at[j] =
                score_of(m, r, wf_index_affine(ix, round->first_key, 1, j), &keys[(size_t)j * m->depth_runs]);
        accumulate(m, state_of(m, r), scores, values);
    }
}

static void start_rows(team *m, wf_ir first)
{
    const wf_attender *a = m->a;
    wf_emitter *e = a->e;
    wf_chunk zero = wf_single(real_of(a, 0));
    for (int r = 0; r < m->rows; r++) {
        wf_ir row =
            wf_index_ir(e, wf_index_affine(e->ix, wf_index_div(e->ix, a->lane, a->t->team), m->rows, r));
        row = wf_ir_add(e->b, first, row);
        m->pieces[r] = wf_row_piece(a, row, a->wave_rows.end);
        m->seen[r] = wf_keys_of_row(a, row);
        wf_chunk *state = state_of(m, r);
        state[PEAK] = wf_single(real_of(a, -FLT_MAX));
        state[MASS] = zero;
        for (int i = 0; i < m->column_runs; i++)
            state[SUMS + i] = wf_spread(&zero, m->vector);
    }
}

static void attend_keys(team *m, wf_interval keys)
{
    const wf_attender *a = m->a;
    wf_emitter *e = a->e;
    int count = m->rows * (SUMS + m->column_runs);
    wf_update update = wf_begin_update(e, wf_ir_below(e->b, keys.first, keys.end), m->state, count);
    load_queries(m);
    wf_interval rounds = wf_rounds_of(a, keys, m->keys);
    wf_loop loop = wf_begin_loop(e, rounds.first, rounds.end, true, m->state, count);
    wf_round round = wf_open_round(a, loop.counter, m->keys, keys);
    attend_round(m, &round);
    wf_end_loop(e, &loop, index_of(a, 1));
    wf_end_update(e, &update);
}

static void finish_rows(const team *m)
{
    wf_emitter *e = m->a->e;
    wf_sums *chunks = WF_NEW(e->arena, wf_sums, m->column_runs);
    for (int r = 0; r < m->rows; r++) {
        const wf_chunk *state = state_of(m, r);
        for (int i = 0; i < m->column_runs; i++)
            chunks[i] = (wf_sums){column_of(m, i), state[SUMS + i]};
        wf_row_result result = {state[PEAK].at[0], state[MASS].at[0], 1, wf_below(e, m->member, 1), chunks,
                                m->column_runs};
        wf_finish_row(m->a, m->pieces[r], &result);
    }
}

void wf_attend_on_vector_unit(const wf_attender *a, int rows, int keys)
{
    wf_emitter *e = a->e;
    team m = {a, rows, keys, WF_UNIT_BYTES / wf_dtypes[a->shape->dtype].bytes,
              .member = wf_index_mod(e->ix, a->lane, a->t->team)};
    int stride = m.vector * a->t->team, at_once = e->target->wave_size / a->t->team * rows;
    int columns = a->t->columns < a->shape->width ? a->t->columns : a->shape->width;
    m.depth_runs = (a->shape->depth + stride - 1) / stride;
    m.column_runs = (columns + stride - 1) / stride;
    m.state = WF_NEW(e->arena, wf_chunk, (size_t)rows * (SUMS + m.column_runs));
    wf_loop loop = wf_begin_loop(e, a->wave_rows.first, a->wave_rows.end, false, NULL, 0);
    wf_interval own = {loop.counter, wf_ir_add(e->b, loop.counter, index_of(a, at_once))};
    own.end = wf_ir_min(e->b, own.end, a->wave_rows.end);
    start_rows(&m, own.first);
    attend_keys(&m, wf_keys_of_rows(a, own));
    finish_rows(&m);
    wf_end_loop(e, &loop, index_of(a, at_once));
}
