#include "runtime/binding.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"

enum { MAX_GRID_HEIGHT = 65535 };

static int64_t *take_words(wf_binding *b, size_t count)
{
    if (count > WF_BINDING_WORDS - b->used)
        return WF_NEW(&b->overflow, int64_t, count);
    b->used += count;
    return b->words + b->used - count;
}

void wf_unbind(wf_binding *b) { wf_arena_free(&b->overflow); }

static wf_status too_large(void)
{
    return wf_fail(WF_ERR_LIMIT, "a size overflows 62 bits at these dims; use smaller ones");
}

static wf_status wrong_count(const char *what, size_t given, uint32_t wanted)
{
    return wf_fail(WF_ERR_ARGUMENT, "the program takes %" PRIu32 " %s, but was given %zu", wanted, what,
                   given);
}

static wf_status evaluate(wf_binding *b, const wf_size_row *rows, uint32_t count, int64_t **values)
{
    *values = take_words(b, count);
    if (!*values)
        return wf_out_of_memory();
    return wf_size_eval(rows, count, b->dims, *values) ? WF_OK : too_large();
}

static wf_status choose_dims(wf_binding *b, const int64_t *dims, size_t count)
{
    const wf_signature *s = b->signature;
    if (dims ? count != s->dim_count : count != 0)
        return wrong_count("dims", dims ? count : 0, s->dim_count);
    int64_t *chosen = take_words(b, s->dim_count);
    for (uint32_t i = 0; i < s->dim_count; i++) {
        chosen[i] = dims ? dims[i] : s->dims[i].default_value;
        if (chosen[i] < 0)
            return wf_fail(WF_ERR_SHAPE, "dim %s is %" PRId64 "; it cannot be negative", s->dims[i].name,
                           chosen[i]);
        if (WF_SIZE_IS_DYNAMIC(chosen[i]))
            return too_large();
    }
    b->dims = chosen;
    return WF_OK;
}

/* Names the dims' values, since the caller may have left them to their defaults. */
static wf_status refuse_dims(const wf_binding *b, bool defaults, const char *cause)
{
    char values[WF_MAX_MESSAGE / 4] = "";
    size_t length = 0;
    for (uint32_t i = 0; i < b->signature->dim_count && length < sizeof values; i++)
        length += (size_t)snprintf(values + length, sizeof values - length, " %s=%" PRId64,
                                   b->signature->dims[i].name, b->dims[i]);
    return wf_fail(WF_ERR_SHAPE, "at%s%s, %s", defaults ? " the default" : "", values, cause);
}

static wf_status measure(const wf_buffer *buffer, const int64_t *values, int64_t *span)
{
    int64_t elements = 1;
    bool empty = false, overflow = false;
    for (int axis = 0; axis < buffer->type.rank; axis++) {
        int64_t size = wf_size_lookup(values, buffer->type.shape[axis]), reach;
        int64_t stride = wf_size_lookup(values, buffer->strides[axis]);
        if (size < 0 || stride < 0)
            return wf_fail(WF_ERR_SHAPE, "%s has a negative %s on axis %d at these dims", buffer->name,
                           size < 0 ? "size" : "stride", axis);
        empty |= size == 0;
        overflow |= __builtin_mul_overflow(size - 1, stride, &reach);
        overflow |= __builtin_add_overflow(elements, reach, &elements);
    }
    const wf_dtype_info *dtype = &wf_dtypes[buffer->type.dtype];
    if (dtype->elements > 1)
        elements /= dtype->elements;
    overflow |= __builtin_mul_overflow(elements, dtype->bytes, span) || WF_SIZE_IS_DYNAMIC(*span);
    if (empty)
        *span = 0;
    return overflow && !empty ? too_large() : WF_OK;
}

wf_status wf_bind_dims(wf_binding *b, const wf_signature *signature, const int64_t *dims, size_t dim_count)
{
    b->signature = signature;
    b->variant = NULL;
    b->overflow = (wf_arena){0};
    b->used = 0;
    WF_TRY(choose_dims(b, dims, dim_count));
    WF_TRY(evaluate(b, signature->rows, signature->row_count, &b->values));
    for (uint32_t i = 0; i < signature->requirement_count; i++)
        if (wf_size_lookup(b->values, signature->requirements[i].size) < 0)
            return refuse_dims(b, !dims, signature->requirements[i].message);
    b->spans = take_words(b, signature->buffer_count);
    if (!b->spans)
        return wf_out_of_memory();
    for (uint32_t i = 0; i < signature->buffer_count; i++)
        WF_TRY(measure(&signature->buffers[i], b->values, &b->spans[i]));
    b->variant_id = wf_choose_variant(signature, b->dims, b->values);
    return WF_OK;
}

static wf_status check_pointer(const wf_buffer *buffer, const void *pointer, int64_t span)
{
    const wf_dtype_info *dtype = &wf_dtypes[buffer->type.dtype];
    uintptr_t alignment = (uintptr_t)wf_dtypes[wf_bits_dtype(buffer->type.dtype)].bytes;
    if (!pointer)
        return wf_fail(WF_ERR_ARGUMENT, "the pointer of %s is null, but its tensor is not empty",
                       buffer->name);
    if ((uintptr_t)pointer & (alignment - 1))
        return wf_fail(WF_ERR_ARGUMENT, "%s is at %p, but a pointer to %s must be aligned to %d bytes",
                       buffer->name, pointer, dtype->name, (int)alignment);
    if ((uintptr_t)pointer > UINTPTR_MAX - (uintptr_t)span)
        return wf_fail(WF_ERR_ARGUMENT, "%s, at %p, runs past the end of memory", buffer->name, pointer);
    return WF_OK;
}

wf_status wf_bind_arguments(wf_binding *b, const wf_target *target)
{
    const wf_signature *s = b->signature;
    const wf_launch_args *args = &b->args;
    if (args->scalars ? args->scalar_count != s->scalar_count : args->scalar_count != 0)
        return wrong_count("scalars", args->scalars ? args->scalar_count : 0, s->scalar_count);
    if ((args->buffers ? args->buffer_count : 0) != s->buffer_count)
        return wrong_count("buffers (inputs, then outputs)", args->buffers ? args->buffer_count : 0,
                           s->buffer_count);
    uintptr_t low_bits = 0;
    for (uint32_t i = 0; i < s->buffer_count; i++) {
        if (b->spans[i] == 0)
            continue;
        WF_TRY(check_pointer(&s->buffers[i], args->buffers[i], b->spans[i]));
        low_bits |= (uintptr_t)args->buffers[i];
    }
    if (target && !target->unaligned_access && low_bits % WF_VECTOR_BYTES)
        b->variant_id |= WF_VARIANT_UNALIGNED;
    return WF_OK;
}

/* HIP counts the threads of each grid axis in 32 bits, and some releases wrap without an error. */
static int64_t most_groups(const wf_kernel_launch *launch, int block)
{
    return launch->grid2d ? (int64_t)WF_GRID_WIDTH * MAX_GRID_HEIGHT
                          : UINT32_MAX / (uint32_t)(block > 2 ? block : 2);
}

wf_status wf_bind_variant(wf_binding *b, wf_variant *variant)
{
    const wf_executable *e = &variant->executable;
    b->variant = variant;
    WF_TRY(evaluate(b, e->sizes.at, e->sizes.count, &b->variant_values));
    int64_t workspace = wf_size_lookup(b->variant_values, e->workspace_bytes);
    b->workspace_bytes = workspace > 0 ? (size_t)workspace : 0;
    for (uint32_t i = 0; i < e->launches.count; i++) {
        const wf_kernel_launch *launch = &e->launches.at[i];
        const wf_kernel_info *kernel = &e->kernels.at[launch->kernel];
        int64_t groups = wf_size_lookup(b->variant_values, launch->groups);
        if (groups < 0 || groups > most_groups(launch, kernel->block))
            return wf_fail(WF_ERR_LIMIT,
                           "%s would need %" PRId64 " workgroups, more than a grid holds; split the batch",
                           kernel->name, groups);
    }
    return WF_OK;
}

wf_status wf_bind_program(wf_binding *b, wf_program_handle *handle, const int64_t *dims, size_t dim_count)
{
    WF_TRY(wf_bind_dims(b, &handle->compiled->signature, dims, dim_count));
    wf_variant *variant = handle->compiled->tuned[b->variant_id];
    if (!variant)
        WF_TRY(wf_variant_for(handle, b->variant_id, b->dims, &variant));
    return wf_bind_variant(b, variant);
}

void wf_launch_grid(const wf_binding *b, const wf_kernel_launch *launch, uint32_t grid[3])
{
    int64_t groups = wf_size_lookup(b->variant_values, launch->groups);
    bool folds = launch->grid2d && groups > WF_GRID_WIDTH;
    grid[0] = (uint32_t)(folds ? WF_GRID_WIDTH : groups);
    grid[1] = (uint32_t)(folds ? (groups + WF_GRID_WIDTH - 1) / WF_GRID_WIDTH : 1);
    grid[2] = 1;
}
