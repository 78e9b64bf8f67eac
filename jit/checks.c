/* checks.c: the checks on dtypes, shapes and sizes that the recording rules share. */
#include "jit/notation.h"
#include "jit/recorder.h"

#include <stdio.h>

static const char *for_message(wf_recorder *r, wf_text *text)
{
    char clipped[300];
    int length = snprintf(clipped, sizeof clipped, "%.256s%s", text->failed ? "?" : text->data,
                          text->length > 256 ? "..." : "");
    bool failed = text->failed;
    wf_text_free(text);
    wf_insist(r, failed ? wf_out_of_memory() : WF_OK);
    return wf_arena_copy(&r->dag.arena, clipped, (size_t)length + 1, 1);
}

const char *wf_size_text(wf_recorder *r, wf_size size)
{
    wf_text text = {0};
    wf_print_size(&text, &r->dag, size);
    return for_message(r, &text);
}

const char *wf_shape_text(wf_recorder *r, int rank, const wf_size *shape)
{
    wf_text text = {0};
    wf_print_shape(&text, &r->dag, rank, shape);
    return for_message(r, &text);
}

void wf_check_dtype(wf_recorder *r, wf_dtype dtype)
{
    if (!wf_dtype_name(dtype))
        wf_refuse(r, WF_ERR_DTYPE, "%d is not a wf_dtype", (int)dtype);
}

void wf_check_plain(wf_recorder *r, wf_dtype dtype)
{
    wf_check_dtype(r, dtype);
    if (wf_dtypes[dtype].kind == WF_KIND_BLOCK)
        wf_refuse(r, WF_ERR_DTYPE,
                  "%s is a block type, which only views, gather, results and intrinsics take; use dequantize "
                  "to read "
                  "its values, or bitcast for its bytes",
                  wf_dtypes[dtype].name);
}

void wf_check_rank(wf_recorder *r, int rank, const void *list)
{
    if (rank > WF_MAX_RANK)
        wf_refuse(r, WF_ERR_LIMIT, "the rank is %d, and may be at most %d; merge some axes", rank,
                  WF_MAX_RANK);
    if (rank < 0 || (rank > 0 && !list))
        wf_refuse(r, WF_ERR_ARGUMENT, "the rank is negative, or its list is null");
}

wf_size wf_check_size(wf_recorder *r, wf_size size)
{
    size = wf_unstamp_size(r, size);
    if (!wf_size_is_valid(r->dag.sizes, size))
        wf_refuse(r, WF_ERR_LIMIT, "%lld is neither a size of this trace nor a number below 2^62",
                  (long long)size);
    return size;
}

void wf_check_shape(wf_recorder *r, wf_dtype dtype, int rank, const wf_size *shape)
{
    wf_check_rank(r, rank, shape);
    for (int i = 0; i < rank; i++)
        wf_check_size(r, shape[i]);
    int64_t elements = 1;
    for (int i = 0; i < rank; i++) {
        if (shape[i] < 0)
            wf_refuse(r, WF_ERR_SHAPE, "the shape %s has a negative size", wf_shape_text(r, rank, shape));
        if (WF_SIZE_IS_DYNAMIC(shape[i]))
            wf_require(r, 0, shape[i], "a size may not be negative");
        else if (shape[i] > 0) /* an empty tensor still has strides */
            wf_size_compute(WF_SIZE_MUL, elements, shape[i], &elements);
    }
    if (elements > WF_MAX_ELEMENTS)
        wf_refuse(r, WF_ERR_LIMIT, "the shape %s has more than 2^48 elements", wf_shape_text(r, rank, shape));
    if (wf_dtypes[dtype].kind == WF_KIND_BLOCK)
        wf_require_blocks(r, dtype, rank ? shape[rank - 1] : 1, "the last axis");
}

int wf_check_axis(wf_recorder *r, int axis, int rank)
{
    if (rank == 0)
        wf_refuse(r, WF_ERR_SHAPE, "a value of rank 0 has no axis; reshape it to [1] first");
    if (axis < -rank || axis >= rank)
        wf_refuse(r, WF_ERR_SHAPE, "axis %d is out of range for rank %d; use %d to %d", axis, rank, -rank,
                  rank - 1);
    return axis < 0 ? axis + rank : axis;
}

void wf_check_broadcast(wf_recorder *r, const char *what, const wf_node *node, int rank, const wf_size *shape)
{
    bool fits = node->rank <= rank;
    for (int i = 1; fits && i <= node->rank; i++)
        fits = node->shape[node->rank - i] == 1 || node->shape[node->rank - i] == shape[rank - i];
    if (!fits)
        wf_refuse(r, WF_ERR_SHAPE, "%s has shape %s, which does not broadcast to %s", what,
                  wf_shape_text(r, node->rank, node->shape), wf_shape_text(r, rank, shape));
}

void wf_require(wf_recorder *r, wf_size a, wf_size b, const char *what)
{
    if (wf_size_at_most(r->dag.sizes, a, b))
        return;
    wf_size slack = wf_size_sub(r->dag.sizes, b, a);
    uint64_t hash = wf_mix(0, (uint64_t)slack);
    for (uint32_t probe = 0, found; wf_lookup_next(&r->requirement_lookup, hash, &probe, &found);)
        if (r->dag.requirements.at[found].size == slack)
            return;

    char message[WF_MAX_MESSAGE];
    const char *low = wf_size_text(r, a), *high = wf_size_text(r, b);
    if (!WF_SIZE_IS_DYNAMIC(slack))
        wf_refuse(r, WF_ERR_SHAPE, "%s, which needs %s <= %s", what, low, high);
    int length = snprintf(message, sizeof message, "%s: %s, which needs %s <= %s", r->doing, what, low, high);
    wf_requirement requirement = {slack, wf_arena_copy(&r->dag.arena, message, (size_t)length + 1, 1)};
    wf_journal(r, &slack, sizeof slack);
    wf_lookup_add(&r->requirement_lookup, &r->dag.arena, hash, r->dag.requirements.count);
    *WF_PUSH(&r->dag.arena, r->dag.requirements) = requirement;
}

bool wf_require_equal(wf_recorder *r, wf_size a, wf_size b, const char *what)
{
    if (a == b)
        return true;
    if (wf_size_at(r->dag.sizes, a, r->default_dims) != wf_size_at(r->dag.sizes, b, r->default_dims))
        return false;
    wf_require(r, a, b, what);
    wf_require(r, b, a, what);
    return true;
}

void wf_require_blocks(wf_recorder *r, wf_dtype dtype, wf_size size, const char *what)
{
    int block = wf_dtypes[dtype].elements;
    wf_size whole = wf_size_mul(r->dag.sizes, wf_size_div(r->dag.sizes, size, block), block);
    if (!wf_require_equal(r, whole, size, "blocks must stay whole"))
        wf_refuse(r, WF_ERR_SHAPE, "%s is %s, but %s comes in blocks, so it must be a multiple of %d", what,
                  wf_size_text(r, size), wf_dtypes[dtype].name, block);
}
