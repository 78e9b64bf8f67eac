/* compiler.c: the compiler's driver. It plans a DAG, has each distinct launch emitted and compiled, and
 * writes down the launches as plain data. */
#include "emit/compiler.h"

#include "emit/kernel.h"

#include <string.h>

/* A plan that is planned again may fuse differently, and the plans that come of that may spill too. */
enum { MOST_SPILLS = 2, MOST_ROUNDS = 2 * MOST_SPILLS };

typedef struct {
    wf_parameters params;
    wf_kernel_info info; /* with no name until it is emitted */
    uint32_t in_unit, in_executable;
} kernel;

/* Everything that must be released if memory runs out half way. */
typedef struct {
    jmp_buf out_of_memory;
    wf_arena arena, scratch;
    wf_text text;
    wf_unit *unit;
    wf_schedule schedule;
    wf_table kernels; /* by digest, from every round */
    uint32_t emitted; /* how many the unit holds */
    WF_ARRAY(uint32_t) linked;
    wf_table tokens; /* from the schedule's sizes to the executable's */
    uint32_t dag_rows;
    wf_executable *executable;
} build;

/* ---- Kernels ---- */

static kernel *kernel_of(build *b, const wf_planned_launch *launch)
{
    wf_digest digest = wf_launch_digest(launch);
    return wf_table_at(&b->kernels, &digest, sizeof digest, sizeof(kernel));
}

/* Moves b->text into the executable. */
static const char *keep_text(build *b)
{
    wf_text_append(&b->text, "", 0);
    if (b->text.failed)
        longjmp(b->out_of_memory, 1);
    const char *kept = wf_arena_copy(&b->executable->arena, b->text.data, b->text.length + 1, 1);
    wf_text_free(&b->text);
    return kept;
}

static wf_status emit(build *b, const wf_planned_launch *launch, kernel *k)
{
    k->in_unit = b->emitted++;
    k->params = (wf_parameters){0};
    return wf_emit_kernel(b->unit, &b->schedule, launch, k->info.name, &b->scratch, &k->params);
}

static wf_status emit_if_new(build *b, const wf_planned_launch *launch)
{
    const wf_plan *first = launch->ranges.at[0].plan;
    kernel *k = kernel_of(b, launch);
    if (k->info.name)
        return WF_OK;
    k->in_executable = WF_NONE;
    wf_name_kernel(&b->schedule, launch, b->emitted, &b->text);
    k->info.name = keep_text(b);
    k->info.block = first->geometry.block;
    return emit(b, launch, k);
}

/* The planner only estimates registers. A plan whose kernel spills gets another try with less in flight. A
 * hand-written kernel's registers are its author's to choose. */
static bool note_spills(build *b, const wf_planned_launch *launch)
{
    bool noted = false;
    if (!kernel_of(b, launch)->info.scratch_bytes || launch->ranges.at[0].plan->intrinsic)
        return false;
    for (uint32_t i = 0; i < launch->ranges.count; i++) {
        const wf_plan *plan = launch->ranges.at[i].plan;
        if (plan->choices.spills == MOST_SPILLS)
            continue;
        wf_log(WF_LOG_DEBUG, "%s spilled registers; planning it again with smaller chunks",
               kernel_of(b, launch)->info.name);
        b->schedule.spills[plan->first_node] = (uint8_t)(plan->choices.spills + 1);
        noted = true;
    }
    return noted;
}

/* An object is linked whole. So a kernel that shares one with a kernel of a dropped plan is compiled again.
 */
static wf_status leave_dropped_kernels(build *b)
{
    const wf_schedule *s = &b->schedule;
    uint32_t count = b->emitted;
    bool *launched = WF_NEW(&b->arena, bool, count), *spoiled = WF_NEW(&b->arena, bool, count);
    for (uint32_t i = 0; i < s->launches.count; i++)
        launched[kernel_of(b, &s->launches.at[i])->in_unit] = true;
    for (uint32_t number = 0; number < count; number++)
        spoiled[wf_unit_object(b->unit, number)] |= !launched[number];
    for (uint32_t i = 0; i < s->launches.count; i++) {
        kernel *k = kernel_of(b, &s->launches.at[i]);
        if (k->in_unit < count && spoiled[wf_unit_object(b->unit, k->in_unit)])
            WF_TRY(emit(b, &s->launches.at[i], k));
    }
    return wf_unit_compile(b->unit);
}

static wf_status plan_and_compile(build *b)
{
    wf_schedule *s = &b->schedule;
    bool again = true;
    int round = 0;
    for (; again && round <= MOST_ROUNDS; round++) {
        WF_TRY(wf_plan_dag(s));
        const wf_planned_launch *launches = s->launches.at;
        for (uint32_t i = 0; i < s->launches.count && !wf_sizes_overflowed(s->ix.sizes); i++)
            WF_TRY(emit_if_new(b, &launches[i]));
        WF_TRY(wf_sizes_status(s->ix.sizes));
        WF_TRY(wf_unit_compile(b->unit));
        again = false;
        for (uint32_t i = 0; i < s->launches.count; i++) {
            kernel *k = kernel_of(b, &launches[i]);
            if (!k->info.code_bytes)
                WF_TRY(wf_unit_resources(b->unit, k->in_unit, &k->info));
            again |= round < MOST_ROUNDS && note_spills(b, &launches[i]);
        }
    }
    return round > 1 ? leave_dropped_kernels(b) : WF_OK;
}

/* ---- The executable ---- */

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
    wf_slot slot = launch->ranges.at[param.range].plan->slots.at[param.value];
    arg.kind = slot.kind == WF_SLOT_SCALAR ? WF_ARG_SCALAR : WF_ARG_BUFFER;
    arg.value = slot.number;
    if (slot.kind == WF_SLOT_TEMPORARY) {
        arg.kind = WF_ARG_WORKSPACE;
        arg.value = keep_size(b, b->schedule.temporaries.at[slot.number].offset);
    }
    return arg;
}

static wf_status add_launch(build *b, uint32_t number)
{
    const wf_planned_launch *launch = &b->schedule.launches.at[number];
    kernel *k = kernel_of(b, launch);
    if (k->in_executable == WF_NONE) {
        k->in_executable = b->executable->kernels.count;
        *WF_PUSH(&b->executable->arena, b->executable->kernels) = k->info;
        *WF_PUSH(&b->arena, b->linked) = k->in_unit;
    }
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
    wf_kernel_launch added = {k->in_executable,
                              wf_plan_name(launch->ranges.at[0].plan),
                              keep_size(b, launch->groups),
                              launch->grid2d,
                              k->params.count,
                              bytes,
                              args};
    *WF_PUSH(&b->executable->arena, b->executable->launches) = added;
    return WF_OK;
}

static wf_status fill_executable(build *b)
{
    wf_executable *executable = b->executable;
    const wf_schedule *s = &b->schedule;
    const wf_size_row *rows = wf_sizes_rows(s->dag->sizes, &b->dag_rows);
    for (uint32_t i = 0; i < b->dag_rows; i++)
        *WF_PUSH(&executable->arena, executable->sizes) = rows[i];
    executable->workspace_bytes = keep_size(b, s->workspace_bytes);
    for (uint32_t i = 0; i < s->aliases.count; i++)
        *WF_PUSH(&executable->arena, executable->aliases) =
            (wf_alias){s->aliases.at[i].output, s->aliases.at[i].input};
    for (uint32_t i = 0; i < s->launches.count; i++)
        WF_TRY(add_launch(b, i));
    for (wf_ref ref = 0; ref < s->dag->nodes.count; ref++)
        executable->spill_count = s->spills[ref] ? ref + 1 : executable->spill_count;
    executable->spills = wf_arena_copy(&executable->arena, s->spills, executable->spill_count, 1);
    return wf_sizes_status(s->ix.sizes);
}

static wf_status catching_failed_allocation(build *b, const wf_dag *dag, const wf_request *request)
{
    if (setjmp(b->out_of_memory))
        return wf_out_of_memory();
    wf_schedule_init(&b->schedule, dag, request, &b->arena);
    WF_TRY(plan_and_compile(b));
    return fill_executable(b);
}

wf_status wf_build(const wf_dag *dag, const wf_request *request, bool keep_ir, wf_executable *executable)
{
    build b = {.executable = executable};
    *executable = (wf_executable){0};
    WF_TRY(wf_unit_new(request->target, request->flags, keep_ir, &b.unit));
    b.arena.on_failure = b.scratch.on_failure = executable->arena.on_failure = &b.out_of_memory;
    b.kernels.arena = b.tokens.arena = &b.arena;
    wf_status status = catching_failed_allocation(&b, dag, request);
    executable->arena.on_failure = NULL;
    if (status == WF_OK)
        status = wf_unit_link(b.unit, b.linked.at, executable);
    wf_unit_free(b.unit);
    wf_arena_free(&b.arena);
    wf_arena_free(&b.scratch);
    wf_text_free(&b.text);
    if (status != WF_OK)
        wf_arena_free(&executable->arena);
    return status;
}
