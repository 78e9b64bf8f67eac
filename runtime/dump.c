/* dump.c: WAVEFUSE_DUMP_DIR. Each trace is written there with the command that replays it. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"
#include "runtime/compile.h"
#include "runtime/files.h"

wf_status wf_dump_trace(const wf_compiled *compiled, const wf_compile_options *options)
{
    const char *folder = secure_getenv("WAVEFUSE_DUMP_DIR");
    if (!folder || !*folder)
        return WF_OK;
    char name[WF_MAX_FILE_NAME], *trace = NULL;
    wf_file_name(compiled->digest, ".trace", name);
    WF_TRY(wf_dag_print(compiled->dag, &trace));
    wf_text text = {0};
    wf_text_printf(&text,
                   "# From wavefuse " WF_VERSION ", compiled for %s. To replay it:\n# jitrun %s --check",
                   wf_compiled_target(compiled), name);
    if (compiled->target)
        wf_text_printf(&text, compiled->target->family == WF_NVPTX ? " --device cuda" : " --device sim:%s",
                       compiled->target->name);
    wf_text_printf(&text, "%s%s%s%s", compiled->flags & WF_UNFUSED ? " --unfused" : "",
                   compiled->flags & WF_BATCH_INVARIANT ? " --batch-invariant" : "",
                   compiled->flags & WF_FAST_MATH ? " --fast-math" : "",
                   compiled->flags & WF_LINK_WITH_COMGR ? " --link-with-comgr" : "");
    if (options->compute_units)
        wf_text_printf(&text, " --compute-units %" PRIu32, options->compute_units);
    for (size_t i = 0; options->dims && i < options->dim_count && i < compiled->signature.dim_count; i++)
        wf_text_printf(&text, " --set %s=%" PRId64, compiled->signature.dims[i].name, options->dims[i]);
    wf_text_printf(&text, "\n%s", trace);
    wf_status status =
        text.failed ? wf_out_of_memory() : wf_publish_file(folder, name, text.data, text.length);
    wf_text_free(&text);
    free(trace);
    if (status == WF_ERR_IO)
        wf_log(WF_LOG_WARNING, "the trace was not dumped: %s", wf_last_error());
    return status == WF_ERR_IO ? WF_OK : status;
}
