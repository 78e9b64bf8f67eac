/* product.h: what the files of the matrix product's skeleton share. */
#ifndef WF_EMIT_KERNELS_PRODUCT_H
#define WF_EMIT_KERNELS_PRODUCT_H

#include "emit/core/tile.h"

/* One workgroup's tile. */
typedef struct {
    wf_emitter *e;
    const wf_product_geometry *g;
    const wf_matrix_instruction *in;
    int count;
    uint32_t steps[WF_PLAN_PRODUCTS];

    wf_index batch, split, first[WF_SIDES];
    wf_index lane, wave[WF_SIDES], depth_wave;
    wf_chunk *sums; /* one for each fragment: see wf_sums_at */
} wf_product;

static inline wf_chunk *wf_sums_at(const wf_product *p, int row, int product, int column)
{
    return &p->sums[(row * p->count + product) * p->g->tiling.fragments[WF_COLUMNS] + column];
}

/* product.c: where in the tile one of the wave's fragments and one of its units are, and a slice from there.
 */
wf_index wf_wave_line(const wf_product *p, int side, int fragment);
wf_index wf_wave_unit(const wf_product *p, int unit);
wf_fragment wf_wave_fragment(const wf_product *p, int side, const wf_staging *s, int fragment, int unit);

/* product_blocks.c */
void wf_multiply_blocks(wf_product *p, const wf_staging *operands);

/* product_results.c: from the tile's sums to the plan's stores, or to the splits' scratch; and from there. */
void wf_finish_tile(wf_product *p);
void wf_add_splits(wf_product *p, wf_ir group);

/* product_experts.c: the launch that sorts the rows, and which row of all batches a tile's line has. */
void wf_sort_rows(wf_product *p, wf_ir group);
wf_index wf_sorted_row(const wf_product *p, wf_index line, wf_ir *exists);

#endif
