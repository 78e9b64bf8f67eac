/* params.h: what the geometry rule of transform(a, x, y, z) tells its two kernels.
 *
 * The batch is seen as [outer, last]. A workgroup makes a chunk of one result's slabs, a slab being what has
 * one value of the first index, and runs through the terms that are added into it.
 */
#ifndef WF_INTRINSICS_TRANSFORM_TERMS_PARAMS_H
#define WF_INTRINSICS_TRANSFORM_TERMS_PARAMS_H

#include "emit/intrinsics/common.h"

enum {
    PARAM_FROM,  /* a byte for each axis: its length in a */
    PARAM_TO,    /* and in the result */
    PARAM_LAST,  /* the length of the batch's last axis */
    PARAM_SUMS,  /* whether that is summed */
    PARAM_SPANS, /* two bits for each operand: the parts of the batch that it is not broadcast over */
    PARAM_CHUNK, /* slabs */
    PARAM_BLOCK
};

enum { SPANS_LAST = 1, SPANS_OUTER = 2, SPAN_BITS = 2 };
enum { AXES = 3, MAX_LENGTH = 32, TILE = 16 };
enum { FMA_BLOCK = 256, FMA_SUMS = 16 }; /* threads, and the most results of each */

#endif
