#include "runtime/program.h"

#include <stdlib.h>

#include "base/handle.h"
#include "base/parallel.h"
#include "runtime/modules.h"
#include "runtime/public.h"

wf_variant *wf_variant_new(void)
{
    wf_variant *variant = wf_calloc(1, sizeof *variant);
    if (variant)
        atomic_init(&variant->references, 1);
    return variant;
}

void wf_variant_release(wf_variant *variant)
{
    if (!variant || atomic_fetch_sub(&variant->references, 1) > 1)
        return;
    wf_unload_variant(variant);
    wf_arena_free(&variant->executable.arena);
    free(variant);
}

wf_compiled *wf_compiled_new(void)
{
    wf_compiled *compiled = wf_calloc(1, sizeof *compiled);
    if (compiled)
        atomic_init(&compiled->references, 1);
    return compiled;
}

void wf_compiled_release(wf_compiled *compiled)
{
    if (!compiled || atomic_fetch_sub(&compiled->references, 1) > 1)
        return;
    for (int id = 0; id < WF_VARIANT_IDS; id++) {
        wf_variant_release(compiled->variants[id]);
        wf_variant_release(compiled->tuned[id]);
    }
    if (compiled->compiler)
        compiled->compiler->release(compiled->dag);
    wf_arena_free(&compiled->arena);
    free(compiled);
}

wf_status wf_program_new(wf_compiled *compiled, wf_program **program, wf_program_handle **handle)
{
    *handle = wf_malloc(sizeof **handle);
    if (*handle)
        **handle = (wf_program_handle){.compiled = compiled};
    *program = *handle ? wf_handle_new(WF_HANDLE_PROGRAM, *handle) : NULL;
    if (*program)
        return WF_OK;
    free(*handle);
    wf_compiled_release(compiled);
    return wf_out_of_memory();
}

void wf_program_free(wf_program *program)
{
    wf_program_handle *handle = wf_handle_drop(WF_HANDLE_PROGRAM, program);
    if (handle)
        wf_compiled_release(handle->compiled);
    free(handle);
}

static wf_status add_variant(wf_program_handle *handle, int id, const int64_t *dims)
{
    wf_compiled *compiled = handle->compiled;
    if (compiled->variants[id])
        return WF_OK;
    if (!compiled->compiler)
        return wf_fail(WF_ERR_UNSUPPORTED, "the program file lacks the \"%s\" variant; export it again",
                       wf_variant_name(id));
    double start = wf_seconds();
    wf_variant *variant;
    wf_origin origin;
    WF_TRY(compiled->compiler->obtain(compiled, id, dims, &variant, &origin));
    origin.ms = (wf_seconds() - start) * 1e3;
    handle->origins[id] = origin;
    compiled->variants[id] = variant;
    return WF_OK;
}

wf_status wf_variant_for(wf_program_handle *handle, int id, const int64_t *dims, wf_variant **variant)
{
    wf_compiled *compiled = handle->compiled;
    *variant = compiled->variants[id];
    if (*variant)
        return WF_OK;
    wf_claim_take(&compiled->lock);
    wf_status status = add_variant(handle, id, dims);
    wf_claim_release(&compiled->lock);
    *variant = compiled->variants[id];
    return status;
}

typedef struct {
    wf_program_handle *handle;
    int ids[WF_VARIANT_IDS];
} missing_variants;

static wf_status add_missing(void *argument, size_t number)
{
    const missing_variants *missing = argument;
    return add_variant(missing->handle, missing->ids[number], NULL);
}

wf_status wf_add_variants(wf_program_handle *handle, const bool wanted[WF_VARIANT_IDS])
{
    missing_variants missing = {.handle = handle};
    size_t count = 0;
    wf_claim_take(&handle->compiled->lock);
    for (int id = 0; id < WF_VARIANT_IDS; id++)
        if (wanted[id] && !handle->compiled->variants[id])
            missing.ids[count++] = id;
    wf_status status = wf_in_parallel(count, add_missing, &missing);
    wf_claim_release(&handle->compiled->lock);
    return status;
}
