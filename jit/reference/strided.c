#include "jit/reference/strided.h"

#include "base/error.h"
#include "jit/number.h"
#include "jit/size.h"

#include <string.h>

static wf_tensor without_strides(void *data, const wf_tensor_type *type)
{
    wf_tensor tensor = {.data = data, .dtype = type->dtype};
    for (int i = 0, first = wf_tensor_axis(type->rank, 0); i < WF_MAX_RANK; i++)
        tensor.shape[i] = i < first ? 1 : type->shape[i - first];
    tensor.shape[WF_LAST_AXIS] /= wf_dtypes[type->dtype].elements;
    return tensor;
}

wf_tensor wf_tensor_over(void *data, const wf_tensor_type *type, const int64_t *strides)
{
    const wf_dtype_info *info = &wf_dtypes[type->dtype];
    wf_tensor tensor = without_strides(data, type);
    for (int i = 0; i < type->rank && !wf_is_empty(&tensor); i++) {
        int axis = wf_tensor_axis(type->rank, i);
        if (tensor.shape[axis] > 1)
            tensor.strides[axis] =
                (axis == WF_LAST_AXIS ? strides[i] : strides[i] / info->elements) * info->bytes;
    }
    return tensor;
}

/* Returns the size in bytes, which saturates. */
static int64_t set_dense_strides(wf_tensor *tensor)
{
    int64_t bytes = wf_is_empty(tensor) ? 0 : wf_dtypes[tensor->dtype].bytes;
    for (int i = WF_MAX_RANK; i-- > 0;) {
        tensor->strides[i] = tensor->shape[i] > 1 ? bytes : 0;
        wf_size_compute(WF_SIZE_MUL, bytes, tensor->shape[i], &bytes);
    }
    return bytes;
}

wf_tensor wf_dense_like(void *data, wf_dtype dtype, const wf_tensor *model)
{
    wf_tensor tensor = *model;
    tensor.data = data;
    tensor.dtype = dtype;
    set_dense_strides(&tensor);
    return tensor;
}

wf_status wf_new_tensor(const wf_tensor_type *type, wf_tensor *tensor)
{
    *tensor = without_strides(NULL, type);
    int64_t bytes = set_dense_strides(tensor);
    tensor->data = wf_calloc((size_t)bytes, 1);
    if (!tensor->data)
        return wf_fail(WF_ERR_MEMORY, "out of host memory: the reference needs %lld bytes for one value",
                       (long long)bytes);
    return WF_OK;
}

bool wf_is_empty(const wf_tensor *tensor)
{
    for (int i = 0; i < WF_MAX_RANK; i++)
        if (tensor->shape[i] == 0)
            return true;
    return false;
}

wf_tensor wf_swap_with_last(wf_tensor tensor, int axis)
{
    wf_tensor swapped = tensor;
    swapped.shape[axis] = tensor.shape[WF_LAST_AXIS];
    swapped.strides[axis] = tensor.strides[WF_LAST_AXIS];
    swapped.shape[WF_LAST_AXIS] = tensor.shape[axis];
    swapped.strides[WF_LAST_AXIS] = tensor.strides[axis];
    return swapped;
}

wf_tensor wf_inner_axes(wf_tensor tensor, int count)
{
    for (int i = 0; i < WF_MAX_RANK - count; i++) {
        tensor.shape[i] = 1;
        tensor.strides[i] = 0;
    }
    return tensor;
}

char *wf_address(const wf_tensor *tensor, const int64_t *index)
{
    int64_t offset = 0;
    for (int i = 0; i < WF_MAX_RANK; i++)
        offset += index[i] * tensor->strides[i];
    return tensor->data + offset;
}

void wf_read_row(const wf_tensor *tensor, const int64_t *index, int64_t count, wf_dtype dtype, wf_number *x)
{
    if (count == 0)
        return;
    wf_numbers_load(x, (size_t)count, tensor->dtype, wf_address(tensor, index),
                    tensor->strides[WF_LAST_AXIS]);
    wf_numbers_cast(x, (size_t)count, tensor->dtype, dtype);
}

void wf_write_row(const wf_tensor *tensor, const int64_t *index, int64_t count, const wf_number *x)
{
    wf_numbers_store(x, (size_t)count, tensor->dtype, wf_address(tensor, index),
                     tensor->strides[WF_LAST_AXIS]);
}

void wf_copy_tensor(const wf_tensor *to, const wf_tensor *from)
{
    bool as_bytes = to->dtype == from->dtype && to->dtype != WF_BOOL;
    /* Writing rounds a float to a narrow one by itself. */
    wf_dtype via = wf_dtype_is_float(from->dtype) && wf_dtype_is_float(to->dtype)
                       ? wf_dtypes[from->dtype].compute
                       : to->dtype;
    wf_number x[WF_RUN];
    for (wf_walk walk = wf_walk_of(to, WF_RUN); wf_walk_on(&walk);) {
        if (as_bytes) {
            char *target = wf_address(to, walk.index), *source = wf_address(from, walk.index);
            for (int64_t i = 0; i < walk.count; i++)
                memcpy(target + i * to->strides[WF_LAST_AXIS], source + i * from->strides[WF_LAST_AXIS],
                       (size_t)wf_dtypes[to->dtype].bytes);
        } else {
            wf_read_row(from, walk.index, walk.count, via, x);
            wf_write_row(to, walk.index, walk.count, x);
        }
    }
}

bool wf_walk_on(wf_walk *walk)
{
    const int64_t *shape = walk->tensor->shape;
    if (walk->count == 0 && wf_is_empty(walk->tensor))
        return false;
    walk->index[WF_LAST_AXIS] += walk->count;
    for (int axis = WF_LAST_AXIS; walk->index[axis] == shape[axis]; walk->index[--axis]++) {
        if (axis == 0)
            return false;
        walk->index[axis] = 0;
    }
    int64_t left = shape[WF_LAST_AXIS] - walk->index[WF_LAST_AXIS];
    walk->count = left < walk->run ? left : walk->run;
    return true;
}
