/* geometry.h: how a plan's elements are spread over the threads of a chip.
 *
 * Each kind has a row below, a file in plan/geometry/ that chooses and describes it, and a file in
 * emit/kernels/ that builds its kernel. The kinds for a plan's form propose geometries, and the cost model
 * picks one.
 */
#ifndef WF_PLAN_GEOMETRY_H
#define WF_PLAN_GEOMETRY_H

#include "base/matrix.h"
#include "jit/dtype.h"
#include "jit/size.h"
#include "plan/attention_geometry.h"

#define WF_GEOMETRIES(X) /* id, name, the form of its plans, the name in wf_launch_info, kernels' names */ \
    X(TRANSPOSE, transpose, POINTWISE, "ElementwisePlan", "map")                                           \
    X(MAP, map, POINTWISE, "ElementwisePlan", "map")                                                       \
    X(COLUMNS, columns, REDUCTION, "ColumnPlan", "columns")                                                \
    X(ROWS, rows, REDUCTION, "RowNormPlan", "rows")                                                        \
    X(ORDERED, ordered, ORDERED, "ScanPlan", "scan")                                                       \
    X(THRESHOLD, threshold, THRESHOLD, "ThresholdPlan", "threshold")                                       \
    X(PRODUCT, product, PRODUCT, "MatmulPlan", "matmul")                                                   \
    X(ATTENTION, attention, ATTENTION, "AttentionPlan", "attention")                                       \
    X(CALL, call, CALL, "IntrinsicPlan", "intrinsic")

/* An axis of the iteration space: position = (kept / stride) % extent. */
typedef struct {
    wf_size stride, extent;
} wf_axis;

/* One flat space, in chunks. */
typedef struct {
    int vector;           /* neighbouring elements in a chunk */
    int unroll;           /* chunks that a thread holds at once */
    wf_size chunk_stride; /* chunks from one of those to the next */
    wf_size period;       /* no chunk crosses a multiple of this */
    wf_axis parted;       /* a thread takes the same place in each of `parts` equal parts of this axis */
    int parts;
} wf_map_geometry;

/* Each thread turns a small square in its registers. */
typedef struct {
    struct {
        wf_axis axis;
        int vector; /* the square's side */
        int lanes;  /* threads of a tile */
    } sides[2];     /* the first has a stride of 1 */
} wf_transpose_geometry;

/* What rows and columns have in common: a team of threads shares each reduction. */
typedef struct {
    int size;           /* threads */
    int vector, unroll; /* as in a map */
    wf_size rounds;     /* of size * unroll chunks, for each workgroup */
    bool in_registers;  /* the values stay there from pass to pass; else each pass loads them again */
    int prefetch_bytes; /* a thread loads all its chunks at once if each element takes no more than this */
    int finishers;      /* threads that combine the partial results of a split */
} wf_team_geometry;

/* Chunks lie along the reduced axis. */
typedef struct {
    wf_team_geometry team;
    wf_size summing_teams;   /* if not 0, only so many teams: each visits many rows and sums their columns */
    int shifted;             /* chunks start at the first element of each row that lies on 16 bytes */
    int row_invariant_bytes; /* if not 0, the LDS that holds the operands that are the same for all rows */
} wf_rows_geometry;

/* Chunks lie across the reduced axis, and each serves several reductions at once. */
typedef struct {
    wf_team_geometry team;
    wf_size period; /* no chunk crosses a multiple of this */
} wf_columns_geometry;

/* A thread's chunks are neighbours. Only a fixed row of up to this length is in registers, or can be sorted.
 */
enum { WF_LONGEST_HELD_ROW = 4096 };
typedef wf_team_geometry wf_ordered_geometry;

/* A workgroup has a thread for each bin. It takes a tile of a row, and in the second launch a whole row. */
enum { WF_BINS = 512, WF_LARGEST_TILE = 4096 };
typedef struct {
    int vector, tile;
    wf_size tiles;
} wf_threshold_geometry;

static inline int wf_tile_bytes(const wf_threshold_geometry *g)
{
    return WF_BINS * (int)sizeof(int64_t) + g->tile * (int)sizeof(int32_t);
}

enum { WF_PLAN_PRODUCTS = 2 };

/* Batch axes that b does not have count as rows. */
typedef struct {
    wf_size batch, lines[WF_SIDES], depth;
} wf_product_shape;

/* A workgroup makes one tile of a product, a round of k at a time. Every number is a power of two. */
typedef struct {
    int instruction;         /* a row of base/matrix.c */
    int fragments[WF_SIDES]; /* of a wave's part of the tile */
    int waves[WF_SIDES];
    int depth_waves; /* that have the same part, and share each round */
    int units;       /* of 16 bytes along k, in a round */
    int splits;      /* workgroups that share a tile's rounds. A second launch adds up their sums */
} wf_tiling;

typedef struct {
    wf_product_shape shape;
    wf_tiling tiling;
    wf_size tiles[WF_SIDES], rounds; /* the rounds of one workgroup */
    int band;                        /* workgroups go down so many columns of tiles together */
    /* For a, then each b: if not 0, its memory runs across k, and a thread loads so many lines at once. */
    int across[1 + WF_PLAN_PRODUCTS];
    int lds_bytes;
    int finished_fragments; /* a wave's rows of fragments that go through LDS to the epilogue together */
    /* If not 0, a gather picks each batch's b from so many. A first launch sorts the rows of all batches by
     * their pick, and a tile then takes rows that picked the same. */
    wf_size experts;
    uint32_t pick; /* the step that gives it */
} wf_product_geometry;

static inline const wf_matrix_instruction *wf_instruction_of(const wf_tiling *t)
{
    return &wf_matrix_instructions[t->instruction];
}
/* Beside a tile of quants, each unit has a scale, and may have an offset and a total. For each of those this
 * gives the bytes from one unit's to the next's, which are padded to fall in other banks. */
static inline int wf_factor_pitch(int lines) { return lines * (int)sizeof(float) + WF_UNIT_BYTES; }
static inline int wf_sums_per_unit(const wf_tiling *t)
{
    return WF_UNIT_BYTES / wf_dtypes[wf_sum_type(wf_instruction_of(t)->dtype)].bytes;
}
static inline int wf_tile_lines(const wf_tiling *t, int side)
{
    return wf_instruction_of(t)->layout->lines[side] * t->fragments[side] * t->waves[side];
}

/* What a hand-written kernel's rule gave. */
typedef wf_intrinsic_geometry wf_call_geometry;

#define WF_GEOMETRY_ID(id, ...) WF_GEOMETRY_##id,
typedef enum { WF_GEOMETRIES(WF_GEOMETRY_ID) WF_GEOMETRY_COUNT } wf_geometry_kind;

/* Compared as bytes, so it is cleared whole before it is filled. */
typedef struct {
    wf_geometry_kind kind;
    int block;      /* threads of a workgroup */
    wf_size groups; /* workgroups, not counting splits */
    int splits;     /* above 1, so many workgroups share each reduction, with a launch for each pass */
    bool grid2d;    /* the workgroups may outnumber what one axis of a grid holds */
    /* If not 0, the plan takes two launches, and the first hands the second so many bytes. */
    wf_size scratch_bytes, later_groups;
#define WF_GEOMETRY_MEMBER(id, name, ...) wf_##name##_geometry name;
    union {
        WF_GEOMETRIES(WF_GEOMETRY_MEMBER)
    };
} wf_geometry;

#endif
