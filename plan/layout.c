/* layout.c: how far tensors reach in memory, which decides between 32- and 64-bit indices. */
#include "plan/planner.h"

#include <string.h>

wf_size wf_in_units(wf_sizes *sizes, wf_dtype dtype, wf_size elements)
{
    wf_size blocks;
    if (!wf_size_divides(sizes, elements, wf_dtypes[dtype].elements, &blocks))
        blocks = wf_size_div(sizes, elements, wf_dtypes[dtype].elements);
    return wf_size_mul(sizes, blocks, wf_dtypes[dtype].bytes / wf_dtypes[wf_bits_dtype(dtype)].bytes);
}

bool wf_needs_index64(const wf_planner *p, wf_size bytes)
{
    return WF_SIZE_IS_DYNAMIC(bytes) ? p->request->index64 : bytes >= WF_NARROW_LIMIT;
}

void wf_widen_indices(wf_planner *p, wf_ref first, wf_size elements, int growth)
{
    wf_size allowed = wf_size_mul(p->sizes, elements, growth);
    for (wf_primitive *prim = wf_prim(p, first); prim < p->graph.at + p->graph.count; prim++) {
        wf_size bytes = wf_size_mul(p->sizes, prim->elements, wf_dtypes[prim->stored].bytes);
        prim->index64 |= WF_SIZE_IS_DYNAMIC(bytes) && !wf_size_at_most(p->sizes, bytes, allowed);
    }
}

static wf_layout layout_of(wf_sizes *sizes, const wf_buffer *buffer)
{
    wf_layout layout = {.type = buffer->type};
    memcpy(layout.strides, buffer->strides, sizeof layout.strides);
    if (wf_is_block(buffer->type.dtype)) {
        int last = layout.type.rank - 1;
        layout.type.dtype = wf_bits_dtype(buffer->type.dtype);
        layout.type.shape[last] = wf_in_units(sizes, buffer->type.dtype, buffer->type.shape[last]);
        for (int i = 0; i < last; i++)
            layout.strides[i] = wf_in_units(sizes, buffer->type.dtype, buffer->strides[i]);
    }
    return layout;
}

static wf_size span_bytes(wf_sizes *sizes, const wf_layout *layout)
{
    wf_size span = 1;
    for (int i = 0; i < layout->type.rank; i++) {
        wf_size last = wf_size_sub(sizes, layout->type.shape[i], 1);
        span = wf_size_add(sizes, span, wf_size_mul(sizes, last, layout->strides[i]));
    }
    return wf_size_mul(sizes, span, wf_dtypes[layout->type.dtype].bytes);
}

void wf_read_layouts(wf_planner *p)
{
    p->layouts = WF_NEW(p->arena, wf_layout, p->dag->buffers.count);
    for (uint32_t i = 0; i < p->dag->buffers.count; i++) {
        p->layouts[i] = layout_of(p->sizes, &p->dag->buffers.at[i]);
        p->layouts[i].index64 = wf_needs_index64(p, span_bytes(p->sizes, &p->layouts[i]));
    }
}

static wf_size larger_dynamic(wf_sizes *sizes, wf_size largest, wf_size bytes)
{
    return WF_SIZE_IS_DYNAMIC(bytes) ? wf_size_max(sizes, largest, bytes) : largest;
}

wf_size wf_largest_extent(const wf_dag *dag, wf_sizes *sizes)
{
    wf_size largest = 0, latest = 0;
    for (uint32_t i = 0; i < dag->buffers.count; i++) {
        wf_layout layout = layout_of(sizes, &dag->buffers.at[i]);
        largest = larger_dynamic(sizes, largest, span_bytes(sizes, &layout));
    }
    /* Any node may end up in the workspace, and an indexed store runs over every index. */
    for (uint32_t i = 0; i < dag->nodes.count; i++) {
        wf_size elements = wf_size_product(sizes, dag->nodes.at[i].shape, dag->nodes.at[i].rank);
        if (elements != latest)
            largest = larger_dynamic(sizes, largest, wf_size_mul(sizes, elements, WF_GROWTH));
        latest = elements;
        if (wf_reads_rows(dag->nodes.at[i].op)) {
            const wf_node *rows = &dag->nodes.at[dag->nodes.at[i].args[0]];
            elements = wf_size_product(sizes, rows->shape, rows->rank);
            largest = larger_dynamic(sizes, largest, wf_size_mul(sizes, elements, WF_ROW_GROWTH));
        }
    }
    for (uint32_t i = 0; i < dag->results.count; i++) {
        const wf_result *result = &dag->results.at[i];
        if (result->index == WF_NO_REF)
            continue;
        const wf_node *index = &dag->nodes.at[result->index];
        const wf_tensor_type *table = &dag->buffers.at[result->buffer].type;
        wf_size width = wf_size_product(sizes, table->shape + 1, table->rank - 1);
        wf_size row_bytes = wf_size_max(sizes, wf_size_mul(sizes, width, WF_GROWTH), WF_KEY_GROWTH);
        wf_size rows = wf_size_product(sizes, index->shape, index->rank);
        largest = larger_dynamic(sizes, largest, wf_size_mul(sizes, rows, row_bytes));
    }
    return largest;
}
