/* The transform of many terms on the f64 matrix cores. The passes, the lanes h and l and the padding are
 * those of
 * ../transform/mfma.device.c. The sums of pass 3 stay in registers from term to term.
 *
 * In passes 2 and 3 a wave's task is 16 rows of one slab of the result.
 */
#include "emit/intrinsics/transform_terms/share.h"

#if __has_builtin(__builtin_amdgcn_mfma_f64_16x16x4f64)
enum { MAX_STEPS = MAX_LENGTH / 4, MAX_TILES = MAX_LENGTH / TILE, MAX_TASKS = 4 };
/* Doubles of a that a lane may keep for all terms, and that it loads at once otherwise. */
enum { MOST_HELD = 32, MOST_STREAMED = 16 };

typedef struct {
    int h, l, wave, waves;
    int row_tile, tasks;
    int strips, batch; /* runs of 16 columns that the wave takes in pass 1, and how many at once */
    bool holds_a;
} place;

/* [q] is row 4q + h, at this lane's column. */
typedef struct {
    double x[MAX_STEPS], y[MAX_STEPS], z[MAX_TILES][MAX_STEPS];
} fragments;

INLINE int steps(int length) { return ceil_div(length, 4); }
INLINE int tiles(int length) { return ceil_div(length, TILE); }

INLINE place this_place(share s)
{
    int waves = s.block / WAVE, wave = wave_index(s.k), strips = ceil_div(tiles(s.J * s.K), waves);
    bool holds_a = wf_param(s.k, PARAM_SUMS) && !spans(s, 0, SPANS_LAST) && strips * steps(s.I) <= MOST_HELD;
    return (place){.h = wf_thread(s.k) % WAVE / TILE,
                   .l = wf_thread(s.k) % TILE,
                   .wave = wave,
                   .waves = waves,
                   .row_tile = wave % tiles(s.B),
                   .tasks = ceil_div(s.chunk * tiles(s.B), waves),
                   .strips = strips,
                   .batch = holds_a ? strips : min(strips, MOST_STREAMED / steps(s.I)),
                   .holds_a = holds_a};
}

INLINE wf_f64x4 mfma(double x, double y, wf_f64x4 sum)
{
    return __builtin_amdgcn_mfma_f64_16x16x4f64(x, y, sum, 0, 0, 0);
}

INLINE int slab_of(share s, place p, int task) { return (task * p.waves + p.wave) / tiles(s.B); }
INLINE int strip_start(place p, int strip) { return (strip * p.waves + p.wave) * TILE; }

/* from[4q + h][16 tile + l], and 0 past the last row. */
INLINE double fragment(place p, const LDS double *from, int rows, int columns, int tile, int q)
{
    double value = from[min(4 * q + p.h, rows - 1) * columns + min(TILE * tile + p.l, columns - 1)];
    return 4 * q + p.h < rows ? value : 0;
}

INLINE void read_fragments(share s, place p, int axis, int tile, double *to)
{
    FOR_UNROLLED (int q = 0; q < steps(rows_of(s, axis)); q++)
        to[q] = fragment(p, matrix(s, axis), rows_of(s, axis), columns_of(s, axis), tile, q);
}

INLINE void load_strips(share s, place p, int64_t term, int first, double *a)
{
    FOR_UNROLLED (int i = 0; i < p.batch * steps(s.I); i++) {
        int row = 4 * (i % steps(s.I)) + p.h, column = strip_start(p, first + i / steps(s.I)) + p.l;
        a[i] = row < s.I && column < s.J * s.K ? load_a(s, term, row * s.J * s.K + column) : 0;
    }
}

INLINE void contract_i(share s, place p, const fragments *f, int first, const double *a)
{
    FOR_UNROLLED (int strip = 0; strip < p.batch; strip++) {
        int start = strip_start(p, first + strip);
        if (start >= s.J * s.K)
            continue;
        wf_f64x4 sum = 0;
        FOR_UNROLLED (int q = 0; q < steps(s.I); q++)
            sum = mfma(f->x[q], a[strip * steps(s.I) + q], sum);
        FOR_UNROLLED (int e = 0; e < steps(s.chunk); e++)
            if (4 * e + p.h < s.chunk && start + p.l < s.J * s.K)
                s.lds[(4 * e + p.h) * s.J * s.K + start + p.l] = sum[e];
    }
}

INLINE void contract_j_and_k(share s, place p, const fragments *f, const LDS double *slab, wf_f64x4 *sums)
{
    wf_f64x4 turned[MAX_TILES] = {0};
    FOR_UNROLLED (int tile = 0; tile < tiles(s.K); tile++)
        FOR_UNROLLED (int q = 0; q < steps(s.J); q++)
            turned[tile] = mfma(fragment(p, slab, s.J, s.K, tile, q), f->y[q], turned[tile]);
    FOR_UNROLLED (int tile = 0; tile < tiles(s.C); tile++)
        FOR_UNROLLED (int q = 0; q < steps(s.K); q++)
            sums[tile] = mfma(4 * q + p.h < s.K ? turned[q / 4][q % 4] : 0, f->z[tile][q], sums[tile]);
}

INLINE void store_task(share s, place p, int slab, const wf_f64x4 *sums)
{
    FOR_UNROLLED (int tile = 0; tile < tiles(s.C); tile++)
        FOR_UNROLLED (int e = 0; e < min(4, steps(s.B)); e++) {
            int b = TILE * p.row_tile + 4 * e + p.h, c = TILE * tile + p.l;
            if (slab < s.slabs && b < s.B && c < s.C)
                store_result(s, (slab * s.B + b) * s.C + c, sums[tile][e]);
        }
}

/* The slabs take the place of the matrices in LDS. */
INLINE void add_term(share s, place p, int64_t term, double *a, wf_f64x4 (*sums)[MAX_TILES])
{
    fragments f;
    read_fragments(s, p, 0, 0, f.x);
    read_fragments(s, p, 1, p.row_tile, f.y);
    FOR_UNROLLED (int tile = 0; tile < tiles(s.C); tile++)
        read_fragments(s, p, 2, tile, f.z[tile]);
    barrier();
    FOR_ROLLED (int first = 0; first < p.strips; first += p.batch) {
        if (!p.holds_a)
            load_strips(s, p, term, first, a);
        contract_i(s, p, &f, first, a);
    }
    barrier();
    FOR_UNROLLED (int task = 0; task < p.tasks; task++)
        if (slab_of(s, p, task) < s.slabs)
            contract_j_and_k(s, p, &f, s.lds + slab_of(s, p, task) * s.J * s.K, sums[task]);
}

void terms_mfma(wf_kernel k)
{
    share s = this_share(k);
    place p = this_place(s);
    double a[MOST_HELD];
    wf_f64x4 sums[MAX_TASKS][MAX_TILES] = {0};
    staged next = {0};
    fetch_matrices(s, s.first_term, next);
    if (p.holds_a)
        load_strips(s, p, 0, 0, a);
    FOR_ROLLED (int64_t term = s.first_term; term < s.end_term; term++) {
        start_term(s, term, next);
        add_term(s, p, term, a, sums);
    }
    FOR_UNROLLED (int task = 0; task < p.tasks; task++)
        store_task(s, p, slab_of(s, p, task), sums[task]);
}
#endif
