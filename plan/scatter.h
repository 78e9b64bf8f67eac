/* scatter.h: the kernels that keep the equal indices of a store apart. The planner calls them as it does a
 * hand-written kernel, so the work around them fuses, but emit/kernels/scatter.c writes their code.
 *
 * A key is an element of the store's index, and its place is where it stands in that index. There are n.
 */
#ifndef WF_PLAN_SCATTER_H
#define WF_PLAN_SCATTER_H

#include "wavefuse.h"

/* keep_last(keys[n]): the keys, with -1 for each that comes again later. The attribute is the table's rows. A
 * workgroup looks after a span of rows, with a word of LDS for each, and reads all keys. */
extern const wf_intrinsic wf_keep_last;
enum { WF_KEEP_COUNT, WF_KEEP_SPAN, WF_KEEP_AT_ONCE };

/* merge_runs(keys[n], places[n]): [n, 2], the pairs with each group of sorted runs merged. Equal keys keep
 * their order. The attribute is the length of a run, a power of two, and is negative if all runs are one
 * group. */
extern const wf_intrinsic wf_merge_runs;
enum { WF_MERGE_COUNT, WF_MERGE_RUN, WF_MERGE_GROUP /* 0 for all */ };

/* sum_equals(sorted keys[n], places[n], values[n, width]): [n, width]. At the first of equal keys, the sum of
 * the values at their places. The attribute is the table's rows, and a key outside them has no sum. */
extern const wf_intrinsic wf_sum_equals;
enum { WF_SUM_COUNT, WF_SUM_ROWS, WF_SUM_CHUNKS, WF_SUM_VECTOR };

static inline bool wf_is_scatter_kernel(const wf_intrinsic *intrinsic)
{
    return intrinsic == &wf_keep_last || intrinsic == &wf_merge_runs || intrinsic == &wf_sum_equals;
}

#endif
