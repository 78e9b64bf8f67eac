/* scans.c: running sums. Few long rows are cut into segments, so that they spread over the chip: one launch
 * sums each segment, and the next scans each from the sum of those before it. No workgroup waits for another.
 */
#include "plan/rows.h"

#include <math.h>

wf_segments wf_cut_row(composer *x, wf_size length, int64_t shortest)
{
    enum { ALIGNMENT = 8, INVARIANT_COUNT = 256 };
    wf_sizes *sizes = x->p->sizes;
    bool is_dynamic = WF_SIZE_IS_DYNAMIC(length);
    int64_t count = INVARIANT_COUNT;
    if (!is_dynamic || !(x->p->request->flags & WF_BATCH_INVARIANT)) {
        int64_t typical = wf_typical(x->p->schedule, length);
        int64_t each = wf_max(shortest, wf_ceil_pow2((int64_t)ceil(sqrt((double)typical))));
        if (typical <= WF_LONGEST_HELD_ROW)
            return (wf_segments){1, length};
        count = wf_ceil_div(typical, each);
        if (!is_dynamic)
            return (wf_segments){count, each};
    }
    wf_size chunks =
        wf_size_max(sizes, wf_size_ceil_div(sizes, length, count * ALIGNMENT), wf_ceil_div(count, ALIGNMENT));
    return (wf_segments){count, wf_size_mul(sizes, chunks, ALIGNMENT)};
}

wf_ref wf_scan(composer *x, wf_ref value) { return in_order(x, WF_OP_CUMSUM, value, 0, 0); }

static wf_ref scan_segments(composer *x, wf_ref value, wf_segments s)
{
    wf_size length = row_length(x, value), whole = wf_size_mul(x->p->sizes, s.count, s.length);
    wf_ref parts = in_segments(x, value, s);
    /* The sums are padded to a segment's length, so that the plan that scans can also add them up. */
    wf_ref sums = zero_padded(x, IN_SHAPE(x, row_sums(x, parts), row_count(x, value), 1, s.count), s.length);
    wf_ref place = places_in(x, WF_I64, s.length),
           segment = IN_SHAPE(x, places_in(x, WF_I64, s.count), s.count, 1);
    wf_ref before = row_sums(x, or_zero(x, binary(x, WF_OP_LT, place, segment), sums));
    parts = binary(x, WF_OP_ADD, parts, or_zero(x, with_number(x, WF_OP_EQ, place, 0), before));
    return first_of_row(x, as_rows_of(x, in_order(x, WF_OP_CUMSUM, parts, whole, length), value, whole),
                        length);
}

wf_ref wf_running_sums(composer *x, wf_ref value, int axis)
{
    enum { SHORTEST_SEGMENT = 2048 };
    const wf_request *request = x->p->request;
    int last = last_axis(x, value);
    value = axis_moved(x, value, axis, last);
    wf_segments s = wf_cut_row(x, row_length(x, value), SHORTEST_SEGMENT);
    bool fills_chip = !(request->flags & WF_BATCH_INVARIANT) &&
                      wf_typical(x->p->schedule, row_count(x, value)) >= request->target->compute_units;
    return axis_moved(x, s.count == 1 || fills_chip ? wf_scan(x, value) : scan_segments(x, value, s), last,
                      axis);
}
