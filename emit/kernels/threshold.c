/* threshold.c: the least key of a row that top-k and top-p keep, by a radix search that reads the row once.
 *
 * A rank is a key turned so that the largest comes first as an unsigned number. Its top nine bits, a float's
 * sign and exponent, are its bin. In the first launch a workgroup takes a tile of the row, and writes its
 * ranks grouped by bin, behind a table that has each bin's start, count and sum of mantissas. In the second a
 * workgroup takes a row. It finds the bin where the count or the mass reaches its bound, and three more
 * rounds, which read that bin alone, find the other bits. A tile leaves out the bins that come after k of its
 * own ranks, and of a bin whose ranks are all equal, as the zeros of a masked row are, it writes just one.
 *
 * The atomics add integers, and the values of a bin share an exponent, so its mass is exact. Only the order
 * of the ranks within a bin depends on timing, and nothing depends on that order.
 */
#include "emit/core/team.h"

#include <float.h>
#include <math.h>

enum {
    MANTISSA_BITS = FLT_MANT_DIG - 1,
    POSITIVE_BINS = WF_BINS / 2,
    COUNT_BITS = 13, /* of a count or a start in a tile */
    LOW_BITS = 7,    /* of a mantissa, whose sum shares a word with the count */
    MIXED_BIT = 62,  /* of a table's entry: the bin holds different ranks */
    DIGIT_BITS = 8,
    ROUNDS = 3,
    TABLES_AT_ONCE = 8,
    LANES_PER_TILE = 8,
    CHUNK = 4,
    CHUNKS_AT_ONCE = 4
};

typedef struct {
    wf_team team;
    wf_emitter *e;
    wf_builder *b;
    const wf_threshold_geometry *g;
    const wf_step *step;
    bool has_mass;
    wf_index row;
    wf_ir thread;
    wf_ir counts, sums, running; /* in LDS, with a place for each bin */
} finder;

static wf_ir word(const finder *f, int64_t value) { return wf_ir_int(f->b, WF_I32, value); }
static wf_ir wide(const finder *f, int64_t value) { return wf_ir_int(f->b, WF_I64, value); }
static wf_ir real(const finder *f, double value)
{
    return wf_ir_constant(f->b, WF_F64, (wf_number){.f = value});
}
static wf_ir scaled(const finder *f, wf_ir x, int64_t by) { return wf_ir_mul(f->b, x, word(f, by)); }
static wf_ir widened(const finder *f, wf_ir x, int shift)
{
    return wf_ir_mul(f->b, wf_ir_resize(f->b, x, WF_I64), wide(f, INT64_C(1) << shift));
}
static wf_ir field(const finder *f, wf_ir x, int first, int bits)
{
    return wf_ir_mod(f->b, wf_ir_div(f->b, x, INT64_C(1) << first), INT64_C(1) << bits);
}
static wf_ir bin_of(const finder *f, wf_ir rank) { return wf_ir_shr(f->b, rank, word(f, MANTISSA_BITS)); }
static wf_ir mantissa_of(const finder *f, wf_ir rank)
{
    return field(f, wf_ir_not(f->b, rank), 0, MANTISSA_BITS);
}
static wf_ir on_reals(const finder *f, wf_op op, wf_ir x, wf_ir y)
{
    return wf_ir_op(f->b, op, WF_F64, (wf_chunk[]){wf_single(x), wf_single(y)}).at[0];
}

static wf_ir as_real(const finder *f, wf_ir x)
{
    return wf_ir_cast(f->b, WF_I32, WF_F64, wf_single(x)).at[0];
}
static wf_ir bound_of(finder *f, uint32_t operand)
{
    return wf_value_of(f->e, f->team.row, f->step->args[operand])->at[0];
}

/* ---- The scratch: for each tile its table, and then its ranks ---- */

/* An access to tables (i64) or ranks (i32), in which the reduced variable is the whole index. */
static wf_step scratch_access(const finder *f, wf_type type)
{
    wf_size length = wf_size_div(f->e->sizes, f->e->plan->geometry.scratch_bytes, wf_dtypes[type].bytes);
    return (wf_step){.type = type,
                     .dtype = (wf_dtype)type,
                     .guard = WF_NONE,
                     .slot = f->e->plan->partials,
                     .index = wf_index_variable(f->e->ix, WF_VAR_REDUCED, length)};
}

static wf_piece *scratch_piece(finder *f, wf_type type, wf_index tile, wf_index place, int count,
                               wf_ir active)
{
    wf_indices *ix = f->e->ix;
    int bytes = wf_dtypes[type].bytes, table = type == WF_I32 ? WF_BINS * (int)sizeof(int64_t) / bytes : 0;
    tile = wf_index_mul_add(ix, f->row, f->g->tiles, tile);
    wf_piece *piece = wf_new_piece(f->e, f->e->root, count, active);
    wf_bind(f->e, piece, WF_VAR_REDUCED,
            wf_index_mul_add(ix, tile, wf_tile_bytes(f->g) / bytes, wf_index_affine(ix, place, 1, table)), 1);
    return piece;
}

static wf_pending *fetch(finder *f, wf_batch *batch, wf_type type, wf_piece *piece)
{
    wf_step load = scratch_access(f, type);
    return wf_batch_load(batch, piece, &load, (wf_step_facts){0});
}

static void put(finder *f, wf_type type, wf_index tile, wf_index place, wf_ir value)
{
    wf_batch *batch = wf_new_batch(f->e);
    wf_step store = scratch_access(f, type);
    wf_chunk values = wf_single(value);
    wf_batch_store(batch, scratch_piece(f, type, tile, place, 1, NULL), &store, (wf_step_facts){0}, &values);
    wf_flush(batch);
}

static void clear_bins(finder *f, wf_type sum_type)
{
    wf_ir_shared_store(f->b, f->counts, scaled(f, f->thread, 4), word(f, 0));
    if (f->has_mass)
        wf_ir_shared_store(f->b, f->sums, scaled(f, f->thread, wf_dtypes[sum_type].bytes),
                           wf_ir_int(f->b, sum_type, 0));
    wf_ir_barrier(f->b);
}

/* ---- The first launch ---- */

/* Past the row's end they are the last rank, which has no mass. */
static wf_chunk ranks_of_tile(finder *f, wf_index tile)
{
    wf_emitter *e = f->e;
    int vector = f->g->vector;
    wf_pieces list = {0};
    wf_index first =
        wf_index_mul_add(e->ix, tile, f->g->tile, wf_index_affine(e->ix, f->team.thread, vector, 0));
    for (int at = 0; at < f->g->tile; at += WF_BINS * vector) {
        wf_index place = wf_index_affine(e->ix, first, 1, at);
        wf_add_piece(&f->team, &list, place, vector, wf_below(e, place, e->plan->reduced));
    }
    bool *needed = wf_no_steps(e);
    wf_need(e->plan, needed, f->step->args[0]);
    wf_prefetch(e, list.at, (int)list.count, needed, 0);
    wf_chunk ranks = wf_spread(&(wf_chunk){1, {word(f, -1)}}, f->g->tile / WF_BINS);
    for (int i = 0; i < (int)list.count * vector; i++) {
        wf_piece *piece = list.at[i / vector];
        wf_ir rank = wf_ir_xor(f->b, wf_value_at(wf_value_of(e, piece, f->step->args[0]), i % vector),
                               word(f, INT32_MAX));
        ranks.at[i] = piece->active ? wf_ir_select(f->b, piece->active, rank, ranks.at[i]) : rank;
    }
    return ranks;
}

/* Gives the rank's turn within its bin. Two words hold count and sum, as not all chips add 64 bits quickly.
 */
static wf_ir count_rank(finder *f, wf_ir rank, wf_ir bin)
{
    wf_ir amount = word(f, 1);
    if (f->has_mass) {
        wf_ir mantissa = mantissa_of(f, rank);
        wf_ir_shared_add(f->b, f->sums, bin, wf_ir_shr(f->b, mantissa, word(f, LOW_BITS)));
        amount = wf_ir_or(f->b, amount, scaled(f, field(f, mantissa, 0, LOW_BITS), 1 << COUNT_BITS));
    }
    return field(f, wf_ir_shared_add(f->b, f->counts, bin, amount), 0, COUNT_BITS);
}

static void store_if(finder *f, wf_ir condition, wf_ir array, wf_ir offset, wf_ir value)
{
    wf_region region = wf_begin_if(f->e, condition);
    wf_ir_shared_store(f->b, array, offset, value);
    wf_end_if(f->e, region);
}

/* Writes this thread's entry. Leaves in `counts` where its bin starts, and in `mixed` how many ranks to
 * write. */
static void write_table(finder *f, wf_index tile, wf_ir mixed)
{
    wf_builder *b = f->b;
    wf_ir own = scaled(f, f->thread, 4), tally = wf_ir_shared_load(b, f->counts, own, WF_I32);
    wf_ir start = wf_scan_team(&f->team, WF_I32, field(f, tally, 0, COUNT_BITS), WF_BINS).before;
    wf_ir is_mixed = wf_ir_shared_load(b, mixed, own, WF_I32), entry = widened(f, start, 0);
    entry = wf_ir_or(b, entry, widened(f, tally, COUNT_BITS));
    entry = wf_ir_or(b, entry, widened(f, is_mixed, MIXED_BIT));
    if (f->has_mass)
        entry = wf_ir_add(b, entry,
                          widened(f, wf_ir_shared_load(b, f->sums, own, WF_I32), 2 * COUNT_BITS + LOW_BITS));
    put(f, WF_I64, tile, f->team.thread, entry);
    wf_ir written = wf_ir_add(b, scaled(f, is_mixed, WF_LARGEST_TILE), word(f, 1));
    if (f->step->number.i & WF_BY_COUNT) {
        wf_ir before = as_real(f, start);
        written = wf_ir_select(b, on_reals(f, WF_OP_LT, before, bound_of(f, 1)), written, word(f, 0));
    }
    wf_ir_shared_store(b, f->counts, own, start);
    wf_ir_shared_store(b, mixed, own, written);
    wf_ir_barrier(b);
}

static void group_tile(finder *f, wf_index tile)
{
    wf_builder *b = f->b;
    wf_ir firsts = wf_ir_shared(b, WF_BINS * (int)sizeof(int32_t)),
          mixed = wf_ir_shared(b, WF_BINS * (int)sizeof(int32_t));
    wf_chunk ranks = ranks_of_tile(f, tile), turns, bins;
    wf_ir_shared_store(b, mixed, scaled(f, f->thread, 4), word(f, 0));
    clear_bins(f, WF_I32);
    for (int i = 0; i < ranks.count; i++) {
        bins.at[i] = scaled(f, bin_of(f, ranks.at[i]), 4);
        turns.at[i] = count_rank(f, ranks.at[i], bins.at[i]);
    }
    for (int i = 0; i < ranks.count; i++)
        store_if(f, wf_ir_equal(b, turns.at[i], word(f, 0)), firsts, bins.at[i], ranks.at[i]);
    wf_ir_barrier(b);
    for (int i = 0; i < ranks.count; i++) {
        wf_ir is_same = wf_ir_equal(b, wf_ir_shared_load(b, firsts, bins.at[i], WF_I32), ranks.at[i]);
        store_if(f, wf_ir_not(b, is_same), mixed, bins.at[i], word(f, 1));
    }
    write_table(f, tile, mixed);
    for (int i = 0; i < ranks.count; i++) {
        wf_ir place = wf_ir_add(b, wf_ir_shared_load(b, f->counts, bins.at[i], WF_I32), turns.at[i]);
        wf_region wanted =
            wf_begin_if(f->e, wf_ir_below(b, turns.at[i], wf_ir_shared_load(b, mixed, bins.at[i], WF_I32)));
        put(f, WF_I32, tile, wf_variable(f->e, place, f->g->tile), ranks.at[i]);
        wf_end_if(f->e, wanted);
    }
}

/* ---- The second launch ---- */

enum { COUNT, MASS, MEASURES };

/* In f64: what this thread's bin holds, and all before it. */
typedef struct {
    wf_ir own[MEASURES], before[MEASURES], total_mass;
} tally;

/* A search looks for the first rank at which measure `by` reaches `goal`. It follows the later measures too.
 */
typedef struct {
    int by, end;
    wf_ir goal, bin, mass; /* once it has picked: the bin of that round, and the mass up to its end */
    wf_ir passed[MEASURES];
} search;

static wf_ir entry_field(const finder *f, wf_ir entry, int number)
{
    return wf_ir_resize(f->b, field(f, entry, number * COUNT_BITS, COUNT_BITS), WF_I32);
}

/* Only finite positive floats have any. */
static wf_ir mass_of(const finder *f, wf_ir bin, wf_ir count, wf_ir sum)
{
    enum {
        EXPONENT_OF_BIN_0 = DBL_MAX_EXP - 1 + FLT_MAX_EXP - MANTISSA_BITS,
        LAST_NORMAL_BIN = POSITIVE_BINS - 2
    };
    wf_builder *b = f->b;
    wf_ir leading_ones =
        wf_ir_select(b, wf_ir_below(b, bin, word(f, LAST_NORMAL_BIN + 1)), count, word(f, 0));
    wf_chunk units =
        wf_ir_cast(b, WF_I64, WF_F64, wf_single(wf_ir_add(b, sum, widened(f, leading_ones, MANTISSA_BITS))));
    wf_ir exponent = wf_ir_sub(b, word(f, EXPONENT_OF_BIN_0), wf_ir_min(b, bin, word(f, LAST_NORMAL_BIN)));
    wf_chunk unit = wf_ir_from_bits(b, WF_F64, wf_single(widened(f, exponent, DBL_MANT_DIG - 1)));
    wf_ir weighs = wf_ir_below(b, wf_ir_sub(b, bin, word(f, 1)), word(f, POSITIVE_BINS - 1));
    return wf_ir_select(b, weighs, on_reals(f, WF_OP_MUL, units.at[0], unit.at[0]), real(f, 0));
}

static tally scan_bins(finder *f, const search *s, wf_ir top_bin, wf_ir count, wf_ir sum)
{
    tally t = {0};
    for (int m = s->by; m < s->end; m++) {
        t.own[m] = m == MASS ? mass_of(f, top_bin, count, sum) : as_real(f, count);
        wf_scanned sums = wf_scan_team(&f->team, WF_F64, t.own[m], WF_BINS);
        t.before[m] = on_reals(f, WF_OP_ADD, s->passed[m], sums.before);
        t.total_mass = sums.total;
    }
    return t;
}

static tally add_up_tables(finder *f, const search *s)
{
    wf_emitter *e = f->e;
    wf_chunk totals[] = {wf_single(word(f, 0)), wf_single(wide(f, 0))};
    wf_loop loop = wf_begin_loop(e, word(f, 0), wf_size_ir(e, f->g->tiles, WF_I32), false, totals, MEASURES);
    wf_batch *batch = wf_new_batch(e);
    wf_pending *entries[TABLES_AT_ONCE];
    int count = f->g->tiles < TABLES_AT_ONCE ? (int)f->g->tiles : TABLES_AT_ONCE;
    for (int i = 0; i < count; i++) {
        wf_index tile = wf_index_affine(e->ix, wf_variable(e, loop.counter, f->g->tiles), 1, i);
        entries[i] = fetch(f, batch, WF_I64,
                           scratch_piece(f, WF_I64, tile, f->team.thread, 1, wf_below(e, tile, f->g->tiles)));
    }
    wf_flush(batch);
    for (int i = 0; i < count; i++) { /* a load that is masked gives zeros */
        wf_ir entry = wf_loaded(e, entries[i]).at[0];
        totals[COUNT].at[0] = wf_ir_add(f->b, totals[COUNT].at[0], entry_field(f, entry, 1));
        totals[MASS].at[0] =
            wf_ir_add(f->b, totals[MASS].at[0], field(f, entry, 2 * COUNT_BITS, MIXED_BIT - 2 * COUNT_BITS));
    }
    wf_end_loop(e, &loop, word(f, count));
    return scan_bins(f, s, f->thread, totals[COUNT].at[0], totals[MASS].at[0]);
}

static wf_ir running_place(const finder *f, wf_ir bin, int measure)
{
    return wf_ir_add(f->b, scaled(f, bin, sizeof(double)),
                     word(f, (int64_t)measure * WF_BINS * (int)sizeof(double)));
}

/* Takes the first bin that reaches the goal, or else `last`. */
static void pick(finder *f, search *s, const tally *t, wf_ir last)
{
    wf_builder *b = f->b;
    wf_ir after[MEASURES] = {0};
    for (int m = s->by; m < s->end; m++) {
        after[m] = on_reals(f, WF_OP_ADD, t->before[m], t->own[m]);
        wf_ir_shared_store(b, f->running, running_place(f, f->thread, m), t->before[m]);
    }
    wf_ir_shared_store(b, f->running, running_place(f, f->thread, MEASURES), after[s->end - 1]);
    wf_chunk bin = wf_single(wf_ir_select(b, on_reals(f, WF_OP_LT, after[s->by], s->goal), last, f->thread));
    wf_combine_team(&f->team, &(wf_pass){0, 1, &(wf_reduction){0, WF_COMBINE_MIN, WF_I32, -1}, &bin},
                    WF_BINS);
    s->bin = wf_ir_min(b, bin.at[0], last);
    for (int m = s->by; m < s->end; m++)
        s->passed[m] = wf_ir_shared_load(b, f->running, running_place(f, s->bin, m), WF_F64);
    s->mass = wf_ir_shared_load(b, f->running, running_place(f, s->bin, MEASURES), WF_F64);
}

/* The ranks from `first` on, for `span` of them, in bins of 2^shift. */
typedef struct {
    wf_ir first, span, shift;
} window;

static void count_in_window(finder *f, window w, wf_ir rank, wf_ir times, wf_ir exists)
{
    wf_builder *b = f->b;
    wf_ir distance = wf_ir_sub(b, rank, w.first);
    wf_region inside = wf_begin_if(f->e, wf_ir_and(b, exists, wf_ir_below(b, distance, w.span)));
    wf_ir bin = wf_ir_shr(b, distance, w.shift);
    wf_ir_shared_add(b, f->counts, scaled(f, bin, 4), times);
    if (f->has_mass) {
        wf_ir sum = widened(f, mantissa_of(f, rank), 0);
        sum = wf_ir_mul(b, sum, widened(f, times, 0));
        wf_ir_shared_add(b, f->sums, scaled(f, bin, sizeof(int64_t)), sum);
    }
    wf_end_if(f->e, inside);
}

/* The ranks that a tile wrote of one bin. Each counts so many times. */
typedef struct {
    wf_ir start, length, times;
} stretch;

static stretch stretch_of(finder *f, wf_index tile, wf_ir bin)
{
    wf_builder *b = f->b;
    wf_batch *batch = wf_new_batch(f->e);
    wf_pending *pending =
        fetch(f, batch, WF_I64, scratch_piece(f, WF_I64, tile, wf_variable(f->e, bin, WF_BINS), 1, NULL));
    wf_flush(batch);
    wf_ir entry = wf_loaded(f->e, pending).at[0], start = entry_field(f, entry, 0),
          count = entry_field(f, entry, 1);
    wf_ir is_plain = wf_ir_below(b, entry, wide(f, INT64_C(1) << MIXED_BIT));
    wf_ir length = wf_ir_select(b, is_plain, wf_ir_min(b, count, word(f, 1)), count);
    return (stretch){start, length, wf_ir_select(b, is_plain, count, word(f, 1))};
}

/* A few lanes read the whole chunks that hold the stretch. */
static void count_in_tile(finder *f, window w, wf_index tile)
{
    wf_emitter *e = f->e;
    wf_builder *b = f->b;
    stretch s = stretch_of(f, tile, bin_of(f, w.first));
    wf_ir end = wf_ir_div(b, wf_ir_add(b, wf_ir_add(b, s.start, s.length), word(f, CHUNK - 1)), CHUNK);
    wf_ir first = wf_ir_div(b, s.start, CHUNK), chunks[CHUNKS_AT_ONCE];
    wf_loop loop =
        wf_begin_loop(e, wf_ir_add(b, first, wf_ir_mod(b, f->thread, LANES_PER_TILE)), end, false, NULL, 0);
    wf_batch *batch = wf_new_batch(e);
    wf_pending *ranks[CHUNKS_AT_ONCE];
    for (int i = 0; i < CHUNKS_AT_ONCE; i++) {
        chunks[i] = wf_ir_add(b, loop.counter, word(f, (int64_t)i * LANES_PER_TILE));
        wf_index place = wf_index_affine(e->ix, wf_variable(e, chunks[i], f->g->tile / CHUNK), CHUNK, 0);
        ranks[i] = fetch(f, batch, WF_I32,
                         scratch_piece(f, WF_I32, tile, place, CHUNK, wf_ir_below(b, chunks[i], end)));
    }
    wf_flush(batch);
    for (int i = 0; i < CHUNKS_AT_ONCE; i++) {
        wf_chunk loaded = wf_loaded(e, ranks[i]);
        wf_ir turn = wf_ir_sub(b, scaled(f, chunks[i], CHUNK), s.start);
        for (int j = 0; j < CHUNK; j++)
            count_in_window(f, w, loaded.at[j], s.times,
                            wf_ir_below(b, wf_ir_add(b, turn, word(f, j)), s.length));
    }
    wf_end_loop(e, &loop, word(f, (int64_t)CHUNKS_AT_ONCE * LANES_PER_TILE));
}

static tally count_window(finder *f, const search *s, window w)
{
    wf_emitter *e = f->e;
    clear_bins(f, WF_I64);
    wf_loop loop = wf_begin_loop(e, wf_ir_div(f->b, f->thread, LANES_PER_TILE),
                                 wf_size_ir(e, f->g->tiles, WF_I32), false, NULL, 0);
    count_in_tile(f, w, wf_variable(e, loop.counter, f->g->tiles));
    wf_end_loop(e, &loop, word(f, WF_BINS / LANES_PER_TILE));
    wf_ir_barrier(f->b);
    wf_ir count = wf_ir_shared_load(f->b, f->counts, scaled(f, f->thread, 4), WF_I32);
    wf_ir sum =
        f->has_mass ? wf_ir_shared_load(f->b, f->sums, scaled(f, f->thread, sizeof(int64_t)), WF_I64) : NULL;
    return scan_bins(f, s, bin_of(f, w.first), count, sum);
}

/* Gives the rank; the last of all if the goal is never reached. */
static wf_ir find_rank(finder *f, search *s, const tally *tables)
{
    enum { FIRST = MEASURES, SPAN, UP_TO, CARRIED };
    wf_builder *b = f->b;
    pick(f, s, tables, word(f, WF_BINS - 1));
    wf_chunk c[CARRIED] = {wf_single(s->passed[COUNT]), wf_single(s->passed[MASS]),
                           wf_single(scaled(f, s->bin, 1 << MANTISSA_BITS)),
                           wf_single(word(f, 1 << MANTISSA_BITS)), wf_single(s->mass)};
    wf_loop loop = wf_begin_loop(f->e, word(f, 0), word(f, (int64_t)ROUNDS * DIGIT_BITS), true, c, CARRIED);
    window w = {c[FIRST].at[0], c[SPAN].at[0],
                wf_ir_sub(b, word(f, (ROUNDS - 1L) * DIGIT_BITS), loop.counter)};
    for (int m = 0; m < MEASURES; m++)
        s->passed[m] = c[m].at[0];
    tally t = count_window(f, s, w);
    pick(f, s, &t, wf_ir_shr(b, wf_ir_sub(b, w.span, word(f, 1)), w.shift));
    for (int m = 0; m < MEASURES; m++)
        c[m] = wf_single(s->passed[m]);
    c[SPAN] = wf_single(wf_ir_shr(b, word(f, 1 << (ROUNDS - 1) * DIGIT_BITS), loop.counter));
    c[FIRST] = wf_single(wf_ir_add(b, w.first, wf_ir_mul(b, s->bin, c[SPAN].at[0])));
    c[UP_TO] = wf_single(s->mass);
    wf_end_loop(f->e, &loop, word(f, DIGIT_BITS));
    s->mass = c[UP_TO].at[0];
    return c[FIRST].at[0];
}

/* Top-p takes its share of the mass that top-k has left. A share of 1, or of nothing, keeps all. */
static wf_ir find_threshold(finder *f)
{
    wf_builder *b = f->b;
    f->running = wf_ir_shared(b, (MEASURES + 1) * WF_BINS * (int)sizeof(double));
    search s = {f->step->number.i & WF_BY_COUNT ? COUNT : MASS, f->has_mass ? MEASURES : MASS,
                .passed = {real(f, 0), real(f, 0)}};
    tally tables = add_up_tables(f, &s);
    wf_ir rank = word(f, -1), mass = tables.total_mass;
    if (s.by == COUNT) {
        s.goal = bound_of(f, 1);
        rank = find_rank(f, &s, &tables);
        mass = s.mass;
        wf_ir_barrier(b);
    }
    if (f->has_mass) {
        wf_ir share = bound_of(f, f->step->arity - 1), goal = on_reals(f, WF_OP_MUL, share, mass);
        goal = on_reals(f, WF_OP_MAXIMUM, goal, real(f, DBL_MIN));
        s.goal = wf_ir_select(b, on_reals(f, WF_OP_LT, share, real(f, 1)), goal, real(f, INFINITY));
        s.by = MASS;
        rank = wf_ir_min(b, rank, find_rank(f, &s, &tables));
    }
    return wf_ir_xor(b, rank, word(f, INT32_MAX));
}

void wf_emit_threshold(wf_emitter *e, wf_ir group)
{
    const wf_plan *plan = e->plan;
    finder f = {.e = e,
                .b = e->b,
                .g = &plan->geometry.threshold,
                .step = plan->steps.at,
                .thread = wf_ir_thread(e->b)};
    while (f.step->kind != WF_STEP_REDUCE)
        f.step++;
    f.has_mass = f.step->number.i & WF_BY_MASS;
    f.counts = wf_ir_shared(e->b, WF_BINS * (int)sizeof(int32_t));
    f.sums = f.has_mass ? wf_ir_shared(e->b, WF_BINS * (int)sizeof(int64_t)) : NULL;
    wf_index number = wf_variable(e, group, wf_groups_in_pass(plan, e->launch->pass)),
             thread = wf_variable(e, f.thread, WF_BINS);
    f.row = e->launch->pass ? number : wf_index_div(e->ix, number, f.g->tiles);
    f.team = (wf_team){.e = e,
                       .thread = thread,
                       .member = thread,
                       .split = wf_index_constant(e->ix, 0),
                       .row = wf_new_piece(e, e->root, 1, NULL)};
    wf_bind(e, f.team.row, WF_VAR_KEPT, f.row, 0);
    if (!e->launch->pass) {
        group_tile(&f, wf_index_mod(e->ix, number, f.g->tiles));
        return;
    }
    wf_chunk *threshold = WF_NEW(e->arena, wf_chunk, 1);
    *threshold = wf_single(find_threshold(&f));
    wf_remember(e, &f.team.row->values[f.step - plan->steps.at], threshold);
    wf_store_per_row(&f.team);
}
