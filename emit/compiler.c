#include "emit/compiler.h"

#include "emit/kernel.h"

#include <stdio.h>
#include <string.h>

enum { THRIFTIEST = 2 };

typedef struct {
    wf_parameters params;
    uint32_t number;
    const char *name; /* NULL until it is emitted */
} kernel;

/* Everything that must be released if memory runs out half way. */
typedef struct {
    jmp_buf out_of_memory;
    wf_arena arena, scratch;
    wf_text explanation;
    wf_unit *unit;
    wf_schedule schedule;
    wf_table kernels;
    wf_table tokens; /* from the schedule's sizes to the executable's */
    uint32_t dag_rows;
    wf_executable *executable;
} build;

/* The planner makes many sizes along the way. A launch evaluates every row, so only those in use are kept. */
static wf_size keep_size(build *b, wf_size size)
{
    if (!WF_SIZE_IS_DYNAMIC(size) || size - WF_SIZE_TOKEN < b->dag_rows)
        return size;
    wf_size *kept = wf_table_at(&b->tokens, &size, sizeof size, sizeof *kept);
    if (!*kept) {
        uint32_t count;
        wf_size_row row = wf_sizes_rows(b->schedule.ix.sizes, &count)[size - WF_SIZE_TOKEN];
        row.a = keep_size(b, row.a);
        row.b = keep_size(b, row.b);
        *kept = WF_SIZE_TOKEN + b->executable->sizes.count;
        *WF_PUSH(&b->executable->arena, b->executable->sizes) = row;
    }
    return *kept;
}

static wf_arg argument_for(build *b, const wf_planned_launch *launch, wf_parameter param)
{
    wf_arg arg = {.kind = param.kind,
                  .bytes = param.type == WF_POINTER ? 8 : (uint32_t)wf_dtypes[param.type].bytes};
    if (param.kind != WF_ARG_BUFFER) {
        arg.value = keep_size(b, param.value);
        return arg;
    }
    wf_slot slot = launch->stage->plans[param.plan_number]->slots.at[param.value];
    arg.kind = slot.kind == WF_SLOT_SCALAR ? WF_ARG_SCALAR : WF_ARG_BUFFER;
    arg.value = slot.number;
    if (slot.kind == WF_SLOT_TEMPORARY) {
        arg.kind = WF_ARG_WORKSPACE;
        arg.value = keep_size(b, b->schedule.temporaries.at[slot.number].offset);
    }
    return arg;
}

static wf_status emit_new_kernel(build *b, const wf_planned_launch *launch, kernel *k)
{
    wf_executable *executable = b->executable;
    char name[32];
    k->number = executable->kernels.count;
    int length = snprintf(name, sizeof name, "wf_%s_%u", wf_kernel_stem(launch->stage->plans[0]), k->number);
    k->name = wf_arena_copy(&executable->arena, name, (size_t)length + 1, 1);
    *WF_PUSH(&executable->arena, executable->kernels) =
        (wf_kernel_info){.name = k->name, .block = launch->stage->plans[0]->geometry.block};
    return wf_emit_kernel(b->unit, &b->schedule, launch, k->name, &b->scratch, &k->params);
}

static wf_status add_launch(build *b, uint32_t number)
{
    const wf_planned_launch *launch = &b->schedule.launches.at[number];
    wf_digest digest = wf_launch_digest(launch);
    kernel *k = wf_table_at(&b->kernels, &digest, sizeof digest, sizeof *k);
    if (!k->name)
        WF_TRY(emit_new_kernel(b, launch, k));

    wf_arg *args = WF_NEW(&b->executable->arena, wf_arg, k->params.count);
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < k->params.count; i++) {
        args[i] = argument_for(b, launch, k->params.at[i]);
        args[i].offset = (bytes + args[i].bytes - 1) / args[i].bytes * args[i].bytes;
        bytes = args[i].offset + args[i].bytes;
    }
    if (bytes > WF_MAX_ARG_BYTES)
        return wf_fail(WF_ERR_LIMIT,
                       "a kernel needs %u bytes of arguments, over the limit of %d; use fewer dims", bytes,
                       WF_MAX_ARG_BYTES);
    wf_kernel_launch added = {k->number,
                              wf_plan_name(launch->stage->plans[0]),
                              keep_size(b, launch->groups),
                              launch->grid2d,
                              k->params.count,
                              bytes,
                              args};
    *WF_PUSH(&b->executable->arena, b->executable->launches) = added;
    wf_explain_launch(&b->schedule, number, k->name, &b->explanation);
    return WF_OK;
}

static wf_status plan_and_emit(build *b, const wf_dag *dag, const wf_request *request, int thrift)
{
    wf_executable *executable = b->executable;
    wf_schedule *schedule = &b->schedule;
    wf_schedule_init(schedule, dag, request, &b->arena);
    memset(schedule->spills, thrift, dag->nodes.count);
    WF_TRY(wf_plan_dag(schedule));

    const wf_size_row *rows = wf_sizes_rows(dag->sizes, &b->dag_rows);
    for (uint32_t i = 0; i < b->dag_rows; i++)
        *WF_PUSH(&executable->arena, executable->sizes) = rows[i];
    executable->workspace_bytes = keep_size(b, schedule->workspace_bytes);
    for (uint32_t i = 0; i < schedule->aliases.count; i++)
        *WF_PUSH(&executable->arena, executable->aliases) =
            (wf_alias){schedule->aliases.at[i].output, schedule->aliases.at[i].input};

    if (schedule->launches.count)
        WF_TRY(wf_unit_new(request->target, request->flags, &b->unit));
    else
        wf_text_printf(&b->explanation, "no launch: every result is empty\n");
    for (uint32_t i = 0; i < schedule->launches.count && !wf_sizes_overflowed(schedule->ix.sizes); i++)
        WF_TRY(add_launch(b, i));
    WF_TRY(wf_sizes_status(schedule->ix.sizes));
    if (b->explanation.failed)
        return wf_out_of_memory();
    executable->explanation =
        wf_arena_copy(&executable->arena, b->explanation.data, b->explanation.length + 1, 1);
    return WF_OK;
}

static wf_status catching_failed_allocation(build *b, const wf_dag *dag, const wf_request *request,
                                            int thrift)
{
    if (setjmp(b->out_of_memory))
        return wf_out_of_memory();
    return plan_and_emit(b, dag, request, thrift);
}

static wf_status build_once(const wf_dag *dag, const wf_request *request, int thrift, bool keep_ir,
                            wf_executable *executable)
{
    build b = {.executable = executable};
    *executable = (wf_executable){0};
    b.arena.on_failure = b.scratch.on_failure = executable->arena.on_failure = &b.out_of_memory;
    b.kernels.arena = b.tokens.arena = &b.arena;
    wf_status status = catching_failed_allocation(&b, dag, request, thrift);
    executable->arena.on_failure = NULL;
    wf_arena_free(&b.arena);
    wf_arena_free(&b.scratch);
    wf_text_free(&b.explanation);
    if (status == WF_OK && b.unit)
        status = wf_unit_finish(b.unit, keep_ir, executable);
    if (b.unit)
        wf_unit_free(b.unit);
    if (status != WF_OK)
        wf_arena_free(&executable->arena);
    return status;
}

/* A hand-written kernel's registers are its author's to choose. */
static bool spills(const wf_executable *executable)
{
    for (uint32_t i = 0; i < executable->launches.count; i++) {
        const wf_kernel_launch *launch = &executable->launches.at[i];
        if (executable->kernels.at[launch->kernel].scratch_bytes &&
            strcmp(launch->plan, "IntrinsicPlan") != 0)
            return true;
    }
    return false;
}

wf_status wf_build(const wf_dag *dag, const wf_request *request, bool keep_ir, wf_executable *executable)
{
    /* The planner only estimates registers. Where it was wrong, it gets another try with less in flight. */
    for (int thrift = 0;; thrift++) {
        WF_TRY(build_once(dag, request, thrift, keep_ir, executable));
        if (thrift == THRIFTIEST || !spills(executable))
            return WF_OK;
        wf_log(WF_LOG_DEBUG, "a kernel spilled registers; planning again with smaller chunks");
        wf_arena_free(&executable->arena);
    }
}
