/* compile.c: wf_compile and wf_export. A variant is looked for in memory, then on disk, and is built last. */
#include "runtime/compile.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/handle.h"
#include "emit/compiler.h"
#include "emit/unit.h"
#include "runtime/api.h"
#include "runtime/binding.h"
#include "runtime/cache.h"
#include "runtime/files.h"
#include "runtime/format.h"

enum {
    CODE_FLAGS = WF_UNFUSED | WF_BATCH_INVARIANT | WF_FAST_MATH | WF_LINK_WITH_COMGR,
    ALL_FLAGS = CODE_FLAGS | WF_NO_CACHE | WF_AUTOTUNE
};

/* ---- Variants ---- */

wf_status wf_build_variant(const wf_body *body, int slot, int tuning, bool keep_ir, wf_variant **variant)
{
    WF_STANDARD_FLOATS;
    int64_t dims[WF_MAX_DIMS];
    wf_typical_dims(&body->signature, slot, dims);
    wf_request request = {.target = body->target,
                          .flags = body->flags & CODE_FLAGS,
                          .typical_dims = dims,
                          .index64 = slot & WF_SLOT_WIDE,
                          .unaligned = slot & WF_SLOT_UNALIGNED,
                          .tuning = tuning};
    *variant = wf_variant_new();
    if (!*variant)
        return wf_out_of_memory();
    (*variant)->trace = body->digest;
    (*variant)->tuning = tuning;
    wf_status status = body->target ? wf_build(body->dag, &request, keep_ir, &(*variant)->executable) : WF_OK;
    if (status != WF_OK) {
        wf_variant_release(*variant);
        *variant = NULL;
    }
    return status;
}

wf_status wf_with_own_names(const wf_body *body, int slot, wf_variant *variant, wf_variant **own)
{
    if (body->dag && !wf_digest_equal(variant->trace, body->digest))
        return wf_build_variant(body, slot, variant->tuning, false, own);
    variant->references++;
    *own = variant;
    return WF_OK;
}

/* Names and default values are left out, so traces that differ only in those share their code. */
static wf_digest variant_key(const wf_body *body, int slot)
{
    struct {
        wf_digest structure, target;
        int64_t compute_units, flags, slot, dims[WF_MAX_DIMS];
    } parts = {body->dag->structure,
               wf_digest_of(body->target->name, strlen(body->target->name)),
               body->target->compute_units,
               body->flags & CODE_FLAGS,
               slot,
               {0}};
    wf_typical_dims(&body->signature, slot, parts.dims);
    return wf_digest_of(&parts, sizeof parts);
}

static wf_status disk_key(const wf_body *body, int slot, const char *winner_on, wf_digest *key, bool *usable)
{
    wf_text text = {0};
    *usable = !(body->flags & WF_NO_CACHE) && wf_disk_begin_key(&text);
    if (!*usable)
        return WF_OK;
    wf_toolchain_identity(body->target, &text);
    *key = variant_key(body, slot);
    wf_text_append(&text, key, sizeof *key);
    wf_text_printf(&text, "%s", winner_on ? winner_on : "");
    bool failed = text.failed;
    *key = failed ? (wf_digest){0} : wf_digest_of(text.data, text.length);
    wf_text_free(&text);
    return failed ? wf_out_of_memory() : WF_OK;
}

wf_status wf_find_cached(const wf_body *body, int slot, const char *winner_on, wf_variant **variant,
                         const char **miss)
{
    wf_digest key;
    bool usable;
    void *bytes = NULL;
    size_t length = 0;
    *variant = NULL;
    WF_TRY(disk_key(body, slot, winner_on, &key, &usable));
    if (usable)
        WF_TRY(wf_disk_read(key, &bytes, &length));
    if (!bytes) {
        *miss = usable ? "the disk cache has no entry for it from this build of wavefuse and LLVM"
                : body->flags & WF_NO_CACHE ? "WF_NO_CACHE is set"
                                            : "the disk cache is off";
        return WF_OK;
    }
    wf_body *entry = NULL;
    wf_status status = wf_file_read(bytes, length, &key, NULL, &entry);
    free(bytes);
    if (status == WF_OK) {
        *variant = atomic_exchange(&entry->variants[slot], NULL);
        wf_body_release(entry);
    }
    *miss = "its entry in the disk cache was damaged";
    return status == WF_ERR_MEMORY ? status : WF_OK;
}

wf_status wf_keep_cached(const wf_body *body, int slot, const char *winner_on, wf_variant *variant)
{
    wf_digest key;
    bool usable;
    WF_TRY(disk_key(body, slot, winner_on, &key, &usable));
    if (!usable)
        return WF_OK;
    wf_variant *variants[WF_SLOTS] = {0};
    variants[slot] = variant;
    wf_text file = {0};
    wf_file_begin(&file, key, 1);
    wf_status status = wf_file_add(&file, body, "", variants);
    if (status == WF_OK) {
        wf_file_seal(file.data, file.length);
        status = wf_disk_write(key, file.data, file.length);
    }
    wf_text_free(&file);
    if (status != WF_OK && status != WF_ERR_MEMORY)
        wf_log(WF_LOG_WARNING, "the disk cache was not updated: %s", wf_last_error());
    return status == WF_ERR_MEMORY ? status : WF_OK;
}

/* NULL if memory ran out. */
static const char *explain_compile(wf_body *body, int slot, const int64_t *dims, const char *miss)
{
    bool first = true;
    for (int other = 0; other < WF_SLOTS; other++)
        first &= !body->variants[other];
    wf_text text = {0};
    if (first)
        wf_text_printf(&text, "this trace is new for %s with these flags", body->target->name);
    else
        wf_text_printf(&text, "first use of the \"%s\" variant", wf_slot_name(slot));
    for (uint32_t i = 0; dims && i < body->signature.dim_count; i++)
        wf_text_printf(&text, "%s%s=%" PRId64, i ? " " : ", at ", body->signature.dims[i].name, dims[i]);
    wf_text_printf(&text, "; %s", miss);
    wf_defer_fork();
    const char *reason = text.failed ? NULL : wf_arena_copy(&body->arena, text.data, text.length + 1, 1);
    wf_allow_fork();
    wf_text_free(&text);
    return reason;
}

static wf_status load_or_build(wf_body *body, int slot, const int64_t *dims, wf_variant **variant,
                               wf_origin *origin)
{
    const char *miss = NULL;
    WF_TRY(wf_find_cached(body, slot, NULL, variant, &miss));
    if (*variant) {
        *origin = (wf_origin){.source = WF_FROM_DISK, .reason = "found in the disk cache"};
        wf_cache_events[WF_FROM_DISK]++;
        return WF_OK;
    }
    *origin = (wf_origin){.source = WF_FROM_COMPILER, .reason = explain_compile(body, slot, dims, miss)};
    if (!origin->reason)
        return wf_out_of_memory();
    wf_log(WF_LOG_INFO, "compiling: %s", origin->reason);
    WF_TRY(wf_build_variant(body, slot, 0, false, variant));
    wf_cache_events[WF_FROM_COMPILER]++;
    wf_status status = wf_keep_cached(body, slot, NULL, *variant);
    if (status != WF_OK)
        wf_variant_release(*variant);
    return status;
}

static wf_status obtain(wf_body *body, int slot, const int64_t *dims, wf_variant **variant, wf_origin *origin)
{
    if (!body->target) {
        *origin = (wf_origin){.source = WF_FROM_COMPILER, .reason = "the reference evaluator needs no code"};
        return wf_build_variant(body, slot, 0, false, variant);
    }
    wf_digest key = variant_key(body, slot);
    *origin = (wf_origin){.source = WF_FROM_MEMORY};
    *variant = body->flags & WF_NO_CACHE ? NULL : wf_memory_find_variant(key, slot);
    if (*variant)
        return WF_OK;
    WF_TRY(load_or_build(body, slot, dims, variant, origin));
    (*variant)->key = key;
    return WF_OK;
}

/* ---- Bodies ---- */

/* Takes over the DAG, also on failure. */
static wf_status body_from(wf_dag *dag, wf_digest digest, const wf_target *target, uint32_t flags,
                           wf_body **body)
{
    static const wf_compiler compiler = {.obtain = obtain, .tune = wf_tune, .release = wf_dag_free};
    wf_body *made = wf_body_new();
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
        *body = made;
    else
        wf_body_release(made);
    return status;
}

/* The trace is written before it is compiled, so that the file is there even if the compiler crashes. */
static wf_status dump_trace(const wf_body *body, const wf_compile_options *options)
{
    const char *folder = secure_getenv("WAVEFUSE_DUMP_DIR");
    if (!folder || !*folder)
        return WF_OK;
    char name[WF_MAX_FILE_NAME], *trace = NULL;
    wf_file_name(body->digest, ".trace", name);
    WF_TRY(wf_dag_print(body->dag, &trace));
    wf_text text = {0};
    wf_text_printf(&text,
                   "# From wavefuse " WF_VERSION ", compiled for %s. To replay it:\n# jitrun %s --check",
                   wf_body_target(body), name);
    if (body->target)
        wf_text_printf(&text, body->target->family == WF_NVPTX ? " --device cuda" : " --device sim:%s",
                       body->target->name);
    wf_text_printf(&text, "%s%s%s%s", body->flags & WF_UNFUSED ? " --unfused" : "",
                   body->flags & WF_BATCH_INVARIANT ? " --batch-invariant" : "",
                   body->flags & WF_FAST_MATH ? " --fast-math" : "",
                   body->flags & WF_LINK_WITH_COMGR ? " --link-with-comgr" : "");
    if (options->compute_units)
        wf_text_printf(&text, " --compute-units %" PRIu32, options->compute_units);
    for (size_t i = 0; options->dims && i < options->dim_count && i < body->signature.dim_count; i++)
        wf_text_printf(&text, " --set %s=%" PRId64, body->signature.dims[i].name, options->dims[i]);
    wf_text_printf(&text, "\n%s", trace);
    wf_status status =
        text.failed ? wf_out_of_memory() : wf_publish_file(folder, name, text.data, text.length);
    wf_text_free(&text);
    free(trace);
    if (status == WF_ERR_IO)
        wf_log(WF_LOG_WARNING, "the trace was not dumped: %s", wf_last_error());
    return status == WF_ERR_IO ? WF_OK : status;
}

static wf_status find_body(wf_trace *t, const wf_compile_options *options, wf_body **body)
{
    const char *name = options->target ? options->target : wf_targets[0].name;
    const wf_target *target = NULL;
    wf_digest digest;
    WF_TRY(wf_trace_digest(t, &digest));
    if (strcmp(name, "ref") != 0)
        WF_TRY(wf_find_target(name, &target));
    WF_TRY(wf_resize_target(&target, options->compute_units));
    bool cached = !(options->flags & WF_NO_CACHE);
    *body = cached ? wf_memory_find(digest, target, options->flags) : NULL;
    if (*body)
        return WF_OK;
    wf_dag *dag;
    wf_body *made = NULL;
    WF_TRY(wf_trace_finish(t, &dag));
    WF_TRY(body_from(dag, digest, target, options->flags, &made));
    wf_status status = dump_trace(made, options);
    if (status == WF_OK)
        *body = cached ? wf_memory_add(made) : made;
    if (status != WF_OK || cached)
        wf_body_release(made);
    return status;
}

static wf_status first_variant(wf_use *use, const wf_compile_options *options, double start)
{
    wf_binding b;
    wf_variant *variant;
    wf_status status = wf_bind_dims(&b, &use->body->signature, options->dims, options->dim_count);
    if (status == WF_OK)
        status = wf_variant_for(use, b.slot, b.dims, &variant);
    if (status == WF_OK) {
        use->origins[b.slot].ms = (wf_seconds() - start) * 1e3;
        if (use->origins[b.slot].source == WF_FROM_MEMORY)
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
    wf_body *body;
    wf_use *use;
    WF_TRY(find_body(t, &chosen, &body));
    WF_TRY(wf_program_new(body, program, &use));
    wf_status status = first_variant(use, &chosen, start);
    if (status != WF_OK) {
        wf_program_free(*program);
        *program = NULL;
    }
    return status;
}

/* ---- Export ---- */

static wf_status variant_to_export(wf_use *use, int slot, wf_variant **own)
{
    wf_variant *variant = use->body->tuned[slot];
    if (!variant)
        WF_TRY(wf_variant_for(use, slot, NULL, &variant));
    return wf_with_own_names(use->body, slot, variant, own);
}

static wf_status add_all_variants(wf_text *file, wf_use *use, const char *text)
{
    const wf_body *body = use->body;
    wf_variant *variants[WF_SLOTS] = {0};
    wf_status status = WF_OK;
    for (int slot = 0; slot < WF_SLOTS && status == WF_OK; slot++)
        if (wf_slot_exists(&body->signature, body->target, slot))
            status = variant_to_export(use, slot, &variants[slot]);
    if (status == WF_OK)
        status = wf_file_add(file, body, text, variants);
    for (int slot = 0; slot < WF_SLOTS; slot++)
        wf_variant_release(variants[slot]);
    return status;
}

static wf_status add_target(wf_text *file, wf_use *use, const char *name, const char *text)
{
    const wf_body *own = use->body;
    const wf_target *target;
    if (!name || strcmp(name, "ref") == 0)
        return wf_fail(WF_ERR_ARGUMENT, "wf_export needs a chip, such as %s, not %s", wf_targets[0].name,
                       name ? name : "null");
    WF_TRY(wf_find_target(name, &target));
    if (wf_same_chip(target, own->target))
        return add_all_variants(file, use, text);
    if (!own->compiler)
        return wf_fail(WF_ERR_UNSUPPORTED, "an imported program cannot be exported for %s; compile its trace",
                       name);
    /* A body that lives for this call alone, and borrows the DAG and the signature. */
    wf_use other = {.body = wf_body_new()};
    if (!other.body)
        return wf_out_of_memory();
    other.body->compiler = own->compiler;
    other.body->dag = own->dag;
    other.body->digest = own->digest;
    other.body->signature = own->signature;
    other.body->target = target;
    other.body->flags = own->flags;
    wf_status status = add_all_variants(file, &other, text);
    other.body->compiler = NULL;
    wf_body_release(other.body);
    return status;
}

wf_status wf_export(wf_program *program, const char *const *targets, size_t target_count, void **bytes,
                    size_t *length)
{
    WF_REQUIRE(bytes);
    WF_REQUIRE(length);
    *bytes = NULL;
    *length = 0;
    wf_use *use = wf_handle_get(WF_HANDLE_PROGRAM, program);
    if (!use)
        return WF_ERR_HANDLE;
    const char *own = wf_body_target(use->body);
    if (!targets || target_count == 0) {
        targets = &own;
        target_count = 1;
    }
    char *text;
    WF_TRY(wf_show(program, NULL, 0, WF_VIEW_TRACE, &text, NULL));
    wf_text file = {0};
    wf_file_begin(&file, (wf_digest){0}, target_count);
    wf_status status = WF_OK;
    for (size_t i = 0; i < target_count && status == WF_OK; i++)
        status = add_target(&file, use, targets[i], text);
    free(text);
    if (status == WF_OK) {
        wf_file_seal(file.data, file.length);
        *length = file.length;
        *bytes = wf_text_take(&file);
    }
    wf_text_free(&file);
    return status;
}
