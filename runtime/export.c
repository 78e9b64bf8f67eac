/* export.c: wf_export, which writes every variant of a program to a file. */
#include <stdlib.h>
#include <string.h>

#include "base/handle.h"
#include "runtime/compile.h"
#include "runtime/format.h"
#include "runtime/public.h"

/* Variants are shared with traces of other names, so what is written is a shallow copy with this one's plan.
 */
static wf_status variant_to_export(wf_program_handle *handle, int id, wf_variant *copy, char **plan)
{
    const wf_compiled *compiled = handle->compiled;
    wf_variant *variant = compiled->tuned[id];
    if (!variant)
        WF_TRY(wf_variant_for(handle, id, NULL, &variant));
    copy->executable = variant->executable;
    copy->tuning = variant->tuning;
    if (!compiled->dag)
        return WF_OK;
    WF_TRY(wf_plan_for_file(compiled, id, variant, plan));
    copy->executable.explanation = *plan;
    return WF_OK;
}

static wf_status build_all_variants(wf_program_handle *handle)
{
    bool wanted[WF_VARIANT_IDS];
    for (int id = 0; id < WF_VARIANT_IDS; id++)
        wanted[id] = wf_variant_exists(&handle->compiled->signature, handle->compiled->target, id);
    return wf_add_variants(handle, wanted);
}

static wf_status add_all_variants(wf_text *file, wf_program_handle *handle, const char *text)
{
    const wf_compiled *compiled = handle->compiled;
    wf_variant *variants[WF_VARIANT_IDS] = {0}, *copies = wf_calloc(WF_VARIANT_IDS, sizeof *copies);
    char *plans[WF_VARIANT_IDS] = {0};
    wf_status status = copies ? build_all_variants(handle) : wf_out_of_memory();
    for (int id = 0; copies && id < WF_VARIANT_IDS && status == WF_OK; id++)
        if (wf_variant_exists(&compiled->signature, compiled->target, id))
            status = variant_to_export(handle, id, variants[id] = &copies[id], &plans[id]);
    if (status == WF_OK)
        status = wf_file_add(file, compiled, text, variants);
    for (int id = 0; id < WF_VARIANT_IDS; id++)
        free(plans[id]);
    free(copies);
    return status;
}

static wf_status add_target(wf_text *file, wf_program_handle *handle, const char *name, const char *text)
{
    const wf_compiled *own = handle->compiled;
    const wf_target *target;
    if (!name || strcmp(name, "ref") == 0)
        return wf_fail(WF_ERR_ARGUMENT, "wf_export needs a chip, such as %s, not %s", wf_targets[0].name,
                       name ? name : "null");
    WF_TRY(wf_find_target(name, &target));
    if (wf_same_chip(target, own->target))
        return add_all_variants(file, handle, text);
    if (!own->compiler)
        return wf_fail(WF_ERR_UNSUPPORTED, "an imported program cannot be exported for %s; compile its trace",
                       name);
    /* A program that lives for this call alone, and borrows the DAG and the signature. */
    wf_program_handle other = {.compiled = wf_compiled_new()};
    if (!other.compiled)
        return wf_out_of_memory();
    other.compiled->compiler = own->compiler;
    other.compiled->dag = own->dag;
    other.compiled->digest = own->digest;
    other.compiled->signature = own->signature;
    other.compiled->target = target;
    other.compiled->flags = own->flags;
    wf_status status = add_all_variants(file, &other, text);
    other.compiled->compiler = NULL;
    wf_compiled_release(other.compiled);
    return status;
}

wf_status wf_export(wf_program *program, const char *const *targets, size_t target_count, void **bytes,
                    size_t *length)
{
    WF_REQUIRE(bytes);
    WF_REQUIRE(length);
    *bytes = NULL;
    *length = 0;
    wf_program_handle *handle = wf_handle_get(WF_HANDLE_PROGRAM, program);
    if (!handle)
        return WF_ERR_HANDLE;
    const char *own = wf_compiled_target(handle->compiled);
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
        status = add_target(&file, handle, targets[i], text);
    free(text);
    if (status == WF_OK) {
        wf_file_seal(file.data, file.length);
        *length = file.length;
        *bytes = wf_text_take(&file);
    }
    wf_text_free(&file);
    return status;
}
