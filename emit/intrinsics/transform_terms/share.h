/* share.h: one workgroup's share of the work, and each term's matrices, as both kernels see them. */
#ifndef WF_INTRINSICS_TRANSFORM_TERMS_SHARE_H
#define WF_INTRINSICS_TRANSFORM_TERMS_SHARE_H

#include "emit/intrinsics/device.h"
#include "emit/intrinsics/transform_terms/params.h"

enum { SMALLEST_BLOCK = 256, MAX_STAGED = MAX_LENGTH * MAX_LENGTH / SMALLEST_BLOCK };

typedef struct {
    wf_kernel k;
    int I, J, K, A, B, C; /* a is I x J x K, and the result A x B x C */
    int block, chunk;
    int first, slabs; /* of the result; there are `chunk`, or fewer at the end */
    int64_t result, outer, first_term, end_term;
    LDS double *lds;
} share;

INLINE int length_in(wf_kernel k, int param, int axis)
{
    return (int)(wf_param(k, param) >> 8 * axis & 0xFF);
}

INLINE share this_share(wf_kernel k)
{
    share s = {.k = k,
               .I = length_in(k, PARAM_FROM, 0),
               .J = length_in(k, PARAM_FROM, 1),
               .K = length_in(k, PARAM_FROM, 2),
               .A = length_in(k, PARAM_TO, 0),
               .B = length_in(k, PARAM_TO, 1),
               .C = length_in(k, PARAM_TO, 2),
               .block = (int)wf_param(k, PARAM_BLOCK),
               .chunk = (int)wf_param(k, PARAM_CHUNK),
               .lds = wf_shared(k)};
    uint64_t group = (uint64_t)wf_group(k), chunks = (uint64_t)ceil_div(s.A, s.chunk);
    uint64_t last = (uint64_t)wf_param(k, PARAM_LAST), result = group / chunks;
    bool sums = wf_param(k, PARAM_SUMS);
    s.first = (int)(group % chunks) * s.chunk;
    s.slabs = min(s.chunk, s.A - s.first);
    s.result = (int64_t)result;
    s.outer = (int64_t)(sums ? result : result / last);
    s.first_term = sums ? 0 : (int64_t)(result % last);
    s.end_term = sums ? (int64_t)last : s.first_term + 1;
    return s;
}

INLINE bool spans(share s, int operand, int part)
{
    return wf_param(s.k, PARAM_SPANS) >> SPAN_BITS * operand & part;
}

/* Which of the operand's tensors or matrices a term takes. */
INLINE int64_t item_of(share s, int operand, int64_t term)
{
    int64_t outer = spans(s, operand, SPANS_OUTER) ? s.outer : 0;
    return spans(s, operand, SPANS_LAST) ? outer * wf_param(s.k, PARAM_LAST) + term : outer;
}

INLINE double load_a(share s, int64_t term, int index)
{
    return wf_load_f64(s.k, 0, item_of(s, 0, term) * (s.I * s.J * s.K) + index);
}

/* `index` counts from the start of the chunk. */
INLINE void store_result(share s, int index, double value)
{
    wf_store_f64(s.k, (s.result * s.A + s.first) * (s.B * s.C) + index, value);
}

/* A term's matrices go through registers to the start of LDS, one after another. Of x, only the chunk's
 * columns do; past its last, that one is repeated. */

typedef double staged[AXES][MAX_STAGED];

INLINE int rows_of(share s, int axis) { return axis == 0 ? s.I : axis == 1 ? s.J : s.K; }
INLINE int columns_of(share s, int axis) { return axis == 0 ? s.chunk : axis == 1 ? s.B : s.C; }
INLINE int size_of(share s, int axis) { return rows_of(s, axis) * columns_of(s, axis); }

/* With AXES, the end of the last. */
INLINE LDS double *matrix(share s, int axis)
{
    return s.lds + (axis > 0) * size_of(s, 0) + (axis > 1) * size_of(s, 1) + (axis > 2) * size_of(s, 2);
}

INLINE void fetch_matrix(share s, int axis, int64_t term, double *to)
{
    int64_t start = item_of(s, 1 + axis, term) * (axis ? size_of(s, axis) : s.I * s.A);
    FOR_UNROLLED (int i = 0; i < ceil_div(size_of(s, axis), s.block); i++) {
        int at = i * s.block + wf_thread(s.k);
        int index = axis ? at : at / s.chunk * s.A + s.first + min(at % s.chunk, s.slabs - 1);
        if (at < size_of(s, axis))
            to[i] = wf_load_f64(s.k, 1 + axis, start + index);
    }
}

/* Does nothing after the last term. */
INLINE void fetch_matrices(share s, int64_t term, staged next)
{
    if (term >= s.end_term)
        return;
    fetch_matrix(s, 0, term, next[0]);
    fetch_matrix(s, 1, term, next[1]);
    fetch_matrix(s, 2, term, next[2]);
}

/* Puts a term's matrices in LDS, once all have finished with it, and sends for the next term's. */
INLINE void start_term(share s, int64_t term, staged next)
{
    barrier();
    FOR_UNROLLED (int axis = 0; axis < AXES; axis++)
        FOR_UNROLLED (int i = 0; i < MAX_STAGED; i++)
            if (i * s.block < size_of(s, axis) && i * s.block + wf_thread(s.k) < size_of(s, axis))
                matrix(s, axis)[i * s.block + wf_thread(s.k)] = next[axis][i];
    barrier();
    if (wf_param(s.k, PARAM_SUMS))
        fetch_matrices(s, term + 1, next);
}

#endif
