/* keys.c: what a variant is cached under, and its entry on disk. */
#include <stdlib.h>
#include <string.h>

#include "emit/unit.h"
#include "runtime/cache/cache.h"
#include "runtime/compile.h"
#include "runtime/format.h"

/* Names and default values are left out, so traces that differ only in those share their code. */
wf_digest wf_variant_key(const wf_compiled *compiled, int id)
{
    struct {
        wf_digest structure, target;
        int64_t compute_units, flags, id, dims[WF_MAX_DIMS];
    } parts = {compiled->dag->structure,
               wf_digest_of(compiled->target->name, strlen(compiled->target->name)),
               compiled->target->compute_units,
               compiled->flags & WF_CODE_FLAGS,
               id,
               {0}};
    wf_typical_dims(&compiled->signature, id, parts.dims);
    return wf_digest_of(&parts, sizeof parts);
}

static wf_status disk_key(const wf_compiled *compiled, int id, const char *winner_on, wf_digest *key,
                          bool *usable)
{
    wf_text text = {0};
    *usable = !(compiled->flags & WF_NO_CACHE) && wf_disk_begin_key(&text);
    if (!*usable)
        return WF_OK;
    wf_toolchain_identity(compiled->target, &text);
    *key = wf_variant_key(compiled, id);
    wf_text_append(&text, key, sizeof *key);
    wf_text_printf(&text, "%s", winner_on ? winner_on : "");
    bool failed = text.failed;
    *key = failed ? (wf_digest){0} : wf_digest_of(text.data, text.length);
    wf_text_free(&text);
    return failed ? wf_out_of_memory() : WF_OK;
}

wf_status wf_find_cached(const wf_compiled *compiled, int id, const char *winner_on, wf_variant **variant,
                         const char **miss)
{
    wf_digest key;
    bool usable;
    void *bytes = NULL;
    size_t length = 0;
    *variant = NULL;
    WF_TRY(disk_key(compiled, id, winner_on, &key, &usable));
    if (usable)
        WF_TRY(wf_disk_read(key, &bytes, &length));
    if (!bytes) {
        *miss = usable ? "the disk cache has no entry for it from this build of wavefuse and LLVM"
                : compiled->flags & WF_NO_CACHE ? "WF_NO_CACHE is set"
                                                : "the disk cache is off";
        return WF_OK;
    }
    wf_compiled *entry = NULL;
    wf_status status = wf_file_read(bytes, length, &key, NULL, &entry);
    free(bytes);
    if (status == WF_OK) {
        *variant = atomic_exchange(&entry->variants[id], NULL);
        wf_compiled_release(entry);
    }
    *miss = "its entry in the disk cache was damaged";
    return status == WF_ERR_MEMORY ? status : WF_OK;
}

wf_status wf_keep_cached(const wf_compiled *compiled, int id, const char *winner_on, wf_variant *variant)
{
    wf_digest key;
    bool usable;
    WF_TRY(disk_key(compiled, id, winner_on, &key, &usable));
    if (!usable)
        return WF_OK;
    wf_variant *variants[WF_VARIANT_IDS] = {0};
    variants[id] = variant;
    wf_text file = {0};
    wf_file_begin(&file, key, 1);
    wf_status status = wf_file_add(&file, compiled, "", variants);
    if (status == WF_OK) {
        wf_file_seal(file.data, file.length);
        status = wf_disk_write(key, file.data, file.length);
    }
    wf_text_free(&file);
    if (status != WF_OK && status != WF_ERR_MEMORY)
        wf_log(WF_LOG_WARNING, "the disk cache was not updated: %s", wf_last_error());
    return status == WF_ERR_MEMORY ? status : WF_OK;
}
