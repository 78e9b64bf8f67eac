/* explain.c: wf_explain, and the views that need plans. An executable keeps none, so the variant is planned
 * again, without LLVM. Planning is deterministic, and the names are then this trace's own. */
#include <math.h>
#include <stdlib.h>

#include "base/float_mode.h"
#include "base/handle.h"
#include "jit/notation.h"
#include "plan/review.h"
#include "runtime/binding.h"
#include "runtime/block.h"
#include "runtime/compile.h"
#include "runtime/public.h"

/* It may allocate from the schedule's arena. */
typedef void reader(const wf_review *review, void *result);

typedef struct {
    jmp_buf out_of_memory;
    wf_arena arena;
    int64_t typical_dims[WF_MAX_DIMS];
    wf_request request;
    wf_schedule schedule;
} replanning;

static wf_status replan(replanning *r, const wf_dag *dag, const wf_executable *e, const int64_t *dims,
                        reader *read, void *result)
{
    wf_schedule *s = &r->schedule;
    if (setjmp(r->out_of_memory))
        return wf_out_of_memory();
    wf_schedule_init(s, dag, &r->request, &r->arena);
    for (size_t i = 0; i < e->spill_count && i < dag->nodes.count; i++)
        s->spills[i] = e->spills[i];
    WF_TRY(wf_plan_dag(s));
    if (s->launches.count != e->launches.count)
        return wf_fail(WF_ERR_COMPILE,
                       "planning again gave %u launches, not %u; does an intrinsic's "
                       "geometry change from call to call?",
                       s->launches.count, e->launches.count);
    s->dims = dims ? dims : s->dims;
    wf_review review = wf_review_schedule(s);
    for (uint32_t i = 0; i < e->launches.count; i++)
        review.launches[i].kernel = e->kernels.at[e->launches.at[i].kernel].name;
    read(&review, result);
    return WF_OK;
}

static wf_status review_variant(const wf_compiled *compiled, int id, const wf_variant *variant,
                                const int64_t *dims, reader *read, void *result)
{
    if (!compiled->target)
        return wf_fail(WF_ERR_UNSUPPORTED, "a program for ref has no estimates; compile for a chip");
    if (!compiled->dag)
        return wf_fail(WF_ERR_UNSUPPORTED, "a program file has no estimates; compile its trace to see them");
    WF_STANDARD_FLOATS;
    replanning r = {.arena.on_failure = &r.out_of_memory};
    r.request = wf_variant_request(compiled, id, variant->tuning, r.typical_dims);
    wf_status status = replan(&r, compiled->dag, &variant->executable, dims, read, result);
    wf_arena_free(&r.arena);
    return status;
}

/* ---- As text ---- */

static void read_plan(const wf_review *review, void *text) { wf_explain_launches(review, text); }
static void read_steps(const wf_review *review, void *text) { wf_print_schedule(review->s, text); }
static void read_summary(const wf_review *review, void *text) { wf_summarise(review, text); }

static void read_plan_for_file(const wf_review *review, void *text)
{
    wf_explain_dims(review->s, "a program file holds its plan only at", text);
    wf_text_printf(text, "%s", review->s->dag->dims.count ? "\n" : "");
    wf_explain_launches(review, text);
}

wf_status wf_show_plans(const wf_compiled *compiled, const wf_binding *b, wf_view view, wf_text *text)
{
    reader *read = view == WF_VIEW_PLAN ? read_plan : view == WF_VIEW_STEPS ? read_steps : read_summary;
    return review_variant(compiled, b->variant_id, b->variant, b->dims, read, text);
}

wf_status wf_plan_for_file(const wf_compiled *compiled, int id, const wf_variant *variant, char **plan)
{
    wf_text text = {0};
    wf_status status = review_variant(compiled, id, variant, NULL, read_plan_for_file, &text);
    *plan = status == WF_OK ? wf_text_take(&text) : NULL;
    wf_text_free(&text);
    return status == WF_OK && !*plan ? wf_out_of_memory() : status;
}

/* ---- As data ---- */

typedef struct {
    wf_block out;
    wf_text scratch;
} answer;

/* Moves the scratch text into the block. */
static const char *place_scratch(answer *a)
{
    const char *placed =
        wf_place_text(&a->out, a->scratch.failed || !a->scratch.length ? "" : a->scratch.data);
    a->scratch.length = 0;
    return placed;
}

static wf_value_report place_value(answer *a, const wf_dag *dag, wf_ref ref)
{
    const wf_node *node = &dag->nodes.at[ref];
    wf_value_report value = {.op = wf_node_op(node), .line = node->line, .operand_count = node->arity};
    value.name = wf_place_text(&a->out, dag->names[ref]);
    value.operands = wf_place(&a->out, node->args, node->arity * sizeof *node->args);
    wf_text_printf(&a->scratch, "%s", wf_dtypes[node->dtype].name);
    wf_print_shape(&a->scratch, dag, node->rank, node->shape);
    value.type = place_scratch(a);
    return value;
}

static wf_launch_report place_launch(wf_block *out, const wf_launch_review *l)
{
    const wf_estimate *e = &l->estimate;
    wf_launch_report launch = {.seconds = e->seconds,
                               .bound = wf_bound_name(e->bound),
                               .memory_seconds = e->each[WF_BOUND_MEMORY],
                               .vector_seconds = e->each[WF_BOUND_VECTOR],
                               .matrix_seconds = e->each[WF_BOUND_MATRIX],
                               .lds_seconds = e->each[WF_BOUND_LDS],
                               .latency_seconds = e->each[WF_BOUND_LATENCY],
                               .fill = e->fill,
                               .bytes = (uint64_t)fmin(round(l->demand.distinct_bytes), (double)INT64_MAX),
                               .value_count = l->nodes.count,
                               .line_count = l->lines.count,
                               .redone_count = l->repeats.count};
    launch.values = wf_place(out, l->nodes.at, l->nodes.count * sizeof *l->nodes.at);
    launch.lines = wf_place(out, l->lines.at, l->lines.count * sizeof *l->lines.at);
    launch.redone = wf_place_list(out, l->repeats.count);
    for (uint32_t i = 0; i < l->repeats.count; i++) {
        const wf_repeat *repeat = &l->repeats.at[i];
        wf_redone_work work = {repeat->node, repeat->first, repeat->times, repeat->share};
        wf_place_item(out, (const void *)launch.redone, i, &work, sizeof work);
    }
    return launch;
}

static void place_report(answer *a, const wf_review *review)
{
    const wf_schedule *s = review->s;
    wf_report report = {sizeof report, review->seconds, .launch_count = s->launches.count,
                        .value_count = s->dag->nodes.count};
    a->out.used = 0;
    void *head = wf_place(&a->out, NULL, sizeof report);
    report.launches = wf_place_list(&a->out, s->launches.count);
    report.values = wf_place_list(&a->out, s->dag->nodes.count);
    for (uint32_t i = 0; i < s->launches.count; i++) {
        wf_launch_report launch = place_launch(&a->out, &review->launches[i]);
        wf_place_item(&a->out, (const void *)report.launches, i, &launch, sizeof launch);
    }
    for (wf_ref ref = 0; ref < s->dag->nodes.count; ref++) {
        wf_value_report value = place_value(a, s->dag, ref);
        wf_place_item(&a->out, (const void *)report.values, ref, &value, sizeof value);
    }
    if (head)
        memcpy(head, &report, sizeof report);
}

/* Leaves NULL if memory runs out. */
static void read_report(const wf_review *review, void *result)
{
    answer a = {0};
    place_report(&a, review);
    a.out.start = a.scratch.failed ? NULL : wf_calloc(1, a.out.used);
    if (a.out.start)
        place_report(&a, review); /* the scratch text has grown large enough */
    wf_text_free(&a.scratch);
    *(wf_report **)result = (wf_report *)a.out.start;
}

wf_status wf_explain(wf_program *program, const int64_t *dims, size_t dim_count, wf_report **report)
{
    WF_REQUIRE(report);
    *report = NULL;
    wf_program_handle *handle = wf_handle_get(WF_HANDLE_PROGRAM, program);
    if (!handle)
        return WF_ERR_HANDLE;
    wf_binding b;
    wf_status status = wf_bind_program(&b, handle, dims, dim_count);
    if (status == WF_OK)
        status =
            review_variant(handle->compiled, b.variant_id, b.variant, b.dims, read_report, (void *)report);
    wf_unbind(&b);
    return status == WF_OK && !*report ? wf_out_of_memory() : status;
}
