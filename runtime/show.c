/* show.c: wf_show, the views of a program. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/handle.h"
#include "base/text.h"
#include "emit/unit.h"
#include "runtime/binding.h"
#include "runtime/compile.h"
#include "runtime/public.h"

static void append_string(wf_text *out, const char *text) { wf_text_printf(out, "%s", text ? text : ""); }

static wf_status show_trace(wf_text *out, const wf_compiled *compiled)
{
    char *printed = NULL;
    if (compiled->dag)
        WF_TRY(wf_dag_print(compiled->dag, &printed));
    append_string(out, printed ? printed : compiled->text);
    free(printed);
    return WF_OK;
}

/* Keeping the IR would slow every compile down, so the variant is built again. */
static wf_status show_ir(wf_text *out, const wf_compiled *compiled, const wf_binding *b)
{
    wf_variant *variant;
    WF_TRY(wf_build_variant(compiled, b->variant_id, b->variant->tuning, true, &variant));
    append_string(out, variant->executable.ir);
    wf_variant_release(variant);
    return WF_OK;
}

static wf_status show_isa(wf_text *out, const wf_compiled *compiled, const wf_executable *e)
{
    char *text = NULL;
    if (e->code_bytes)
        WF_TRY(wf_disassemble(compiled->target, e->code, e->code_bytes, &text));
    append_string(out, text);
    free(text);
    return WF_OK;
}

/* With one decimal, and a point in any locale. */
static void append_tenths(wf_text *out, double value)
{
    uint64_t tenths = (uint64_t)(value * 10 + 0.5);
    wf_text_printf(out, "%" PRIu64 ".%" PRIu64, tenths / 10, tenths % 10);
}

static void show_launch(wf_text *out, const wf_launch_info *l, const wf_target *target)
{
    uint64_t groups = (uint64_t)l->grid[0] * l->grid[1];
    wf_text_printf(out, "%s (%s)\n  %" PRIu64 " workgroups of %" PRIu32 " threads, ", l->kernel, l->plan,
                   groups, l->block[0]);
    append_tenths(out, (double)groups / target->compute_units);
    wf_text_printf(out, " for each of %d compute units\n", target->compute_units);
    if (l->vgprs == 0) {
        wf_text_printf(out, "  registers and occupancy are decided when the driver loads the code\n");
        return;
    }
    wf_text_printf(out,
                   "  %" PRIu32 " VGPRs, %" PRIu32 " SGPRs, %" PRIu32 " bytes of LDS, %" PRIu32
                   " of scratch, %" PRIu32 " of code\n  occupancy: %" PRIu32
                   " of %d waves per SIMD, limited by %s\n",
                   l->vgprs, l->sgprs, l->lds_bytes, l->scratch_bytes, l->code_bytes, l->waves_per_simd,
                   target->max_waves, l->occupancy_limit);
}

static wf_status show_stats(wf_text *out, wf_program *program, const wf_target *target, const wf_binding *b)
{
    wf_program_info *info;
    WF_TRY(wf_inspect(program, b->dims, b->signature->dim_count, &info));
    wf_text_printf(out, "%s, variant \"%s\": %zu launch%s, %zu bytes of workspace\n", info->target,
                   info->variant, info->launch_count, info->launch_count == 1 ? "" : "es",
                   info->workspace_bytes);
    for (size_t i = 0; i < info->launch_count; i++)
        show_launch(out, info->launches[i], target);
    wf_text_printf(out, "roofline (a model, not a measurement): ");
    append_tenths(out, (double)info->min_bytes / target->bytes_per_second * 1e6);
    wf_text_printf(out,
                   " us to move %" PRIu64 " bytes at the peak of %" PRIu64 " GB/s, without launch latency\n",
                   info->min_bytes, (uint64_t)(target->bytes_per_second / 1e9));
    free(info);
    return WF_OK;
}

static wf_status show_variant(wf_text *out, wf_program *program, const wf_compiled *compiled,
                              const wf_binding *b, wf_view view)
{
    const wf_executable *e = &b->variant->executable;
    if (!compiled->target)
        return wf_fail(WF_ERR_UNSUPPORTED,
                       "a program for ref has only its trace to show; compile for a chip");
    if (!compiled->dag && (view == WF_VIEW_STEPS || view == WF_VIEW_IR))
        return wf_fail(WF_ERR_UNSUPPORTED,
                       "a program file holds no steps or LLVM IR; compile its trace to see them");
    if (!compiled->dag && view == WF_VIEW_PLAN) {
        append_string(out, e->explanation);
        return WF_OK;
    }
    switch (view) {
    case WF_VIEW_PLAN:
    case WF_VIEW_STEPS:
    case WF_VIEW_SUMMARY: append_string(out, ""); return wf_show_plans(compiled, b, view, out);
    case WF_VIEW_IR: return show_ir(out, compiled, b);
    case WF_VIEW_ISA: return show_isa(out, compiled, e);
    case WF_VIEW_STATS: return show_stats(out, program, compiled->target, b);
    case WF_VIEW_CODE: wf_text_append(out, e->code_bytes ? e->code : "", e->code_bytes); return WF_OK;
    default: return wf_fail(WF_ERR_ARGUMENT, "%d is not a wf_view", (int)view);
    }
}

wf_status wf_show(wf_program *program, const int64_t *dims, size_t dim_count, wf_view view, char **text,
                  size_t *length)
{
    WF_REQUIRE(text);
    *text = NULL;
    wf_program_handle *handle = wf_handle_get(WF_HANDLE_PROGRAM, program);
    if (!handle)
        return WF_ERR_HANDLE;
    wf_text out = {0};
    wf_status status;
    if (view == WF_VIEW_TRACE) {
        status = show_trace(&out, handle->compiled);
    } else {
        wf_binding b;
        status = wf_bind_program(&b, handle, dims, dim_count);
        if (status == WF_OK)
            status = show_variant(&out, program, handle->compiled, &b, view);
        wf_unbind(&b);
    }
    if (length)
        *length = out.length;
    if (status == WF_OK) {
        *text = wf_text_take(&out);
        status = *text ? WF_OK : wf_out_of_memory();
    }
    wf_text_free(&out);
    return status;
}
