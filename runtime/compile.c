/* compile.c: wf_compile. A variant is looked for in memory, then on disk, and is built last. */
#include "runtime/compile.h"

#include <inttypes.h>
#include <string.h>

#include "base/float_mode.h"
#include "emit/compiler.h"
#include "runtime/binding.h"
#include "runtime/cache/cache.h"
#include "runtime/public.h"

enum { ALL_FLAGS = WF_CODE_FLAGS | WF_NO_CACHE | WF_AUTOTUNE };

/* ---- Variants ---- */

wf_request wf_variant_request(const wf_compiled *compiled, int id, int tuning, int64_t dims[WF_MAX_DIMS])
{
    wf_typical_dims(&compiled->signature, id, dims);
    wf_request request = {.target = compiled->target,
                          .flags = compiled->flags & WF_CODE_FLAGS,
                          .typical_dims = dims,
                          .index64 = id & WF_VARIANT_INDEX64,
                          .unaligned = id & WF_VARIANT_UNALIGNED,
                          .tuning = tuning};
    memcpy(request.thinnest_dims, dims, compiled->signature.dim_count * sizeof *dims);
    wf_make_dims_thinnest(&compiled->signature, id, request.thinnest_dims);
    return request;
}

wf_status wf_build_variant(const wf_compiled *compiled, int id, int tuning, bool keep_ir,
                           wf_variant **variant)
{
    WF_STANDARD_FLOATS;
    int64_t dims[WF_MAX_DIMS];
    wf_request request = wf_variant_request(compiled, id, tuning, dims);
    *variant = wf_variant_new();
    if (!*variant)
        return wf_out_of_memory();
    (*variant)->tuning = tuning;
    wf_status status =
        compiled->target ? wf_build(compiled->dag, &request, keep_ir, &(*variant)->executable) : WF_OK;
    if (status != WF_OK) {
        wf_variant_release(*variant);
        *variant = NULL;
    }
    return status;
}

/* NULL if memory ran out. */
static const char *explain_compile(wf_compiled *compiled, int id, const int64_t *dims, const char *miss)
{
    bool first = true;
    for (int other = 0; other < WF_VARIANT_IDS; other++)
        first &= !compiled->variants[other];
    wf_text text = {0};
    if (first)
        wf_text_printf(&text, "this trace is new for %s with these flags", compiled->target->name);
    else
        wf_text_printf(&text, "first use of the \"%s\" variant", wf_variant_name(id));
    for (uint32_t i = 0; dims && i < compiled->signature.dim_count; i++)
        wf_text_printf(&text, "%s%s=%" PRId64, i ? " " : ", at ", compiled->signature.dims[i].name, dims[i]);
    wf_text_printf(&text, "; %s", miss);
    static pthread_mutex_t arenas = PTHREAD_MUTEX_INITIALIZER; /* variants are built in parallel */
    wf_lock(&arenas);
    const char *reason = text.failed ? NULL : wf_arena_copy(&compiled->arena, text.data, text.length + 1, 1);
    wf_unlock(&arenas);
    wf_text_free(&text);
    return reason;
}

static wf_status load_or_build(wf_compiled *compiled, int id, wf_digest key, const int64_t *dims,
                               wf_variant **variant, wf_origin *origin)
{
    const char *miss = NULL;
    WF_TRY(wf_find_cached(compiled, id, key, NULL, variant, &miss));
    if (*variant) {
        *origin = (wf_origin){.source = WF_FROM_DISK, .reason = "found in the disk cache"};
        wf_cache_events[WF_FROM_DISK]++;
        return WF_OK;
    }
    *origin = (wf_origin){.source = WF_FROM_COMPILER, .reason = explain_compile(compiled, id, dims, miss)};
    if (!origin->reason)
        return wf_out_of_memory();
    wf_log(WF_LOG_INFO, "compiling: %s", origin->reason);
    WF_TRY(wf_build_variant(compiled, id, 0, false, variant));
    wf_cache_events[WF_FROM_COMPILER]++;
    wf_status status = wf_keep_cached(compiled, id, key, NULL, *variant);
    if (status != WF_OK)
        wf_variant_release(*variant);
    return status;
}

static wf_status obtain(wf_compiled *compiled, int id, const int64_t *dims, wf_variant **variant,
                        wf_origin *origin)
{
    if (!compiled->target) {
        *origin = (wf_origin){.source = WF_FROM_COMPILER, .reason = "the reference evaluator needs no code"};
        return wf_build_variant(compiled, id, 0, false, variant);
    }
    wf_digest key;
    WF_TRY(wf_variant_key(compiled, id, &key));
    *origin = (wf_origin){.source = WF_FROM_MEMORY};
    *variant = compiled->flags & WF_NO_CACHE ? NULL : wf_memory_find_variant(key, id);
    if (*variant)
        return WF_OK;
    WF_TRY(load_or_build(compiled, id, key, dims, variant, origin));
    (*variant)->key = key;
    return WF_OK;
}

/* ---- Programs ---- */

/* Takes over the DAG, also on failure. */
static wf_status compiled_from(wf_dag *dag, wf_digest digest, const wf_target *target, uint32_t flags,
                               wf_compiled **compiled)
{
    static const wf_compiler compiler = {.obtain = obtain, .tune = wf_tune, .release = wf_dag_free};
    wf_compiled *made = wf_compiled_new();
    if (!made) {
        wf_dag_free(dag);
        return wf_out_of_memory();
    }
    made->compiler = &compiler;
    made->dag = dag;
    made->digest = digest;
    made->target = target;
    made->flags = flags;
    wf_status status = wf_derive_signature(dag, &made->arena, &made->signature);
    if (status == WF_OK)
        *compiled = made;
    else
        wf_compiled_release(made);
    return status;
}

static wf_status find_compiled(wf_trace *t, const wf_compile_options *options, wf_compiled **compiled)
{
    const char *name = options->target ? options->target : wf_targets[0].name;
    const wf_target *target = NULL;
    wf_digest digest;
    WF_TRY(wf_trace_digest(t, &digest));
    if (strcmp(name, "ref") != 0)
        WF_TRY(wf_find_target(name, &target));
    WF_TRY(wf_resize_target(&target, options->compute_units));
    bool cached = !(options->flags & WF_NO_CACHE);
    *compiled = cached ? wf_memory_find(digest, target, options->flags) : NULL;
    if (*compiled)
        return WF_OK;
    wf_dag *dag;
    wf_compiled *made = NULL;
    WF_TRY(wf_trace_finish(t, &dag));
    WF_TRY(compiled_from(dag, digest, target, options->flags, &made));
    wf_status status = wf_dump_trace(made, options);
    if (status == WF_OK)
        *compiled = cached ? wf_memory_add(made) : made;
    if (status != WF_OK || cached)
        wf_compiled_release(made);
    return status;
}

static wf_status first_variant(wf_program_handle *handle, const wf_compile_options *options, double start)
{
    wf_binding b;
    wf_variant *variant;
    wf_status status = wf_bind_dims(&b, &handle->compiled->signature, options->dims, options->dim_count);
    if (status == WF_OK)
        status = wf_variant_for(handle, b.variant_id, b.dims, &variant);
    if (status == WF_OK) {
        handle->origins[b.variant_id].ms = (wf_seconds() - start) * 1e3;
        if (handle->origins[b.variant_id].source == WF_FROM_MEMORY)
            wf_cache_events[WF_FROM_MEMORY]++;
    }
    wf_unbind(&b);
    return status;
}

wf_status wf_compile(wf_trace *t, const wf_compile_options *options, wf_program **program)
{
    WF_REQUIRE(program);
    *program = NULL;
    double start = wf_seconds();
    wf_compile_options chosen = {0};
    if (options)
        WF_TRY(wf_struct_in(&chosen, sizeof chosen, options, "wf_compile_options"));
    if (chosen.flags & ~(uint32_t)ALL_FLAGS)
        return wf_fail(WF_ERR_ARGUMENT, "the compile flags %#" PRIx32 " are unknown",
                       chosen.flags & ~(uint32_t)ALL_FLAGS);
    if (chosen.flags & WF_AUTOTUNE && chosen.flags & WF_BATCH_INVARIANT)
        return wf_fail(WF_ERR_ARGUMENT,
                       "WF_AUTOTUNE changes geometry by batch size, which WF_BATCH_INVARIANT "
                       "forbids; set only one");
    wf_compiled *compiled;
    wf_program_handle *handle;
    WF_TRY(find_compiled(t, &chosen, &compiled));
    WF_TRY(wf_program_new(compiled, program, &handle));
    wf_status status = first_variant(handle, &chosen, start);
    if (status != WF_OK) {
        wf_program_free(*program);
        *program = NULL;
    }
    return status;
}
