/* scatter.c: the reference's `store x[index] += value`. The values for a row are summed in the order of their
 * indices, in the table's compute type, and the sum is added to the row. */
#include "base/error.h"
#include "base/memory.h"
#include "jit/number.h"
#include "jit/reference/strided.h"

#include <stdlib.h>

typedef struct {
    int64_t row, turn;
    char *values;
} addend;

static int by_row(const void *left, const void *right)
{
    const addend *a = left, *b = right;
    return a->row != b->row ? (a->row < b->row ? -1 : 1) : (a->turn < b->turn ? -1 : 1);
}

static void add_run(const wf_tensor *from, const wf_walk *walk, wf_dtype type, wf_number *sums)
{
    wf_number x[WF_RUN];
    wf_read_row(from, walk->index, walk->count, type, x);
    for (int64_t i = 0; i < walk->count; i++)
        sums[i] = wf_number_apply(WF_OP_ADD, type, sums[i], x[i], x[i]);
}

static void add_to_row(const wf_tensor *row, wf_tensor part, const addend *first, const addend *end)
{
    wf_dtype type = wf_dtypes[row->dtype].compute;
    for (wf_walk walk = wf_walk_of(row, WF_RUN); wf_walk_on(&walk);) {
        wf_number sums[WF_RUN];
        part.data = first->values;
        wf_read_row(&part, walk.index, walk.count, type, sums);
        for (const addend *a = first + 1; a < end; a++) {
            part.data = a->values;
            add_run(&part, &walk, type, sums);
        }
        add_run(row, &walk, type, sums);
        wf_write_row(row, walk.index, walk.count, sums);
    }
}

wf_status wf_add_to_rows(const wf_tensor *table, int rank, const wf_tensor *index, const wf_tensor *values)
{
    int axis = wf_tensor_axis(rank, 0), inner = rank - 1;
    size_t count = 1;
    for (int i = 0; i < WF_MAX_RANK; i++)
        count *= (size_t)index->shape[i];
    addend *addends = wf_calloc(count + 1, sizeof *addends), *end = addends;
    if (!addends)
        return wf_out_of_memory();
    for (wf_walk walk = wf_walk_of(index, 1); !wf_is_empty(table) && wf_walk_on(&walk);) {
        wf_number at;
        wf_read_row(index, walk.index, 1, WF_I64, &at);
        *end = (addend){at.i, end - addends, values->data};
        for (int i = inner; i < WF_MAX_RANK; i++)
            end->values += walk.index[i] * values->strides[i - inner];
        end += at.i >= 0 && at.i < table->shape[axis];
    }
    qsort(addends, (size_t)(end - addends), sizeof *addends, by_row);
    wf_tensor row = wf_inner_axes(*table, inner);
    for (const addend *first = addends, *next = first; first < end; first = next) {
        while (next < end && next->row == first->row)
            next++;
        row.data = table->data + first->row * table->strides[axis];
        add_to_row(&row, wf_inner_axes(*values, inner), first, next);
    }
    free(addends);
    return WF_OK;
}
