#include "emit/kernel.h"

static wf_type slot_type(const wf_schedule *schedule, wf_slot slot)
{
    if (slot.kind != WF_SLOT_SCALAR)
        return WF_POINTER;
    wf_dtype type = wf_dtypes[schedule->dag->scalars.at[slot.number].dtype].compute;
    return wf_dtypes[type].bytes == 1 ? WF_I32 : (wf_type)type;
}

/* The kernel's first parameters are the slots of each plan in turn. */
static void enter_plan(wf_emitter *e, int plan_number)
{
    uint32_t first = 0;
    for (int i = 0; i < plan_number; i++)
        first += e->launch->stage->plans[i]->slots.count;
    e->plan = e->launch->stage->plans[plan_number];
    e->index_type = e->plan->index64 ? WF_I64 : WF_I32;
    e->root = wf_new_piece(e, NULL, 1, NULL);
    e->slots = WF_NEW(e->arena, wf_ir, e->plan->slots.count);
    for (uint32_t slot = 0; slot < e->plan->slots.count; slot++)
        e->slots[slot] = e->params->at[first + slot].ir;
}

/* Plans that differ only in their slots, as gate and up do, are emitted once, and each workgroup picks its
 * own. Gives the workgroup's number within its plan. */
static wf_ir enter_own_plan(wf_emitter *e, wf_ir group, wf_type group_type)
{
    enter_plan(e, 0);
    uint32_t slots = e->plan->slots.count;
    for (uint32_t i = 1; i < (uint32_t)e->launch->stage->plan_count; i++) {
        wf_ir groups = wf_size_ir(e, wf_groups_in_pass(e->plan, e->launch->pass), group_type);
        wf_ir found = wf_ir_below(e->b, group, groups);
        group = wf_ir_select(e->b, found, group, wf_ir_sub(e->b, group, groups));
        for (uint32_t slot = 0; slot < slots; slot++)
            e->slots[slot] = wf_ir_select(e->b, found, e->slots[slot], e->params->at[i * slots + slot].ir);
    }
    return group;
}

static void emit_plan(wf_emitter *e, wf_ir group)
{
#define SKELETON(id, name, ...) wf_emit_##name,
    static void (*const skeletons[])(wf_emitter *, wf_ir) = {WF_GEOMETRIES(SKELETON)};
    skeletons[e->plan->geometry.kind](e, group);
}

/* The plans of a launch lie one after another in the grid, and share their LDS. */
static void emit_plans(wf_emitter *e, wf_ir group, wf_type group_type)
{
    const wf_planned_launch *launch = e->launch;
    int lds_bytes = 0, last = launch->stage->plan_count - 1;
    for (int i = 0; i <= last; i++) {
        const wf_geometry *g = &launch->stage->plans[i]->geometry;
        int bytes = g->kind == WF_GEOMETRY_CALL      ? g->call.lds_bytes
                    : g->kind == WF_GEOMETRY_PRODUCT ? g->product.lds_bytes
                                                     : 0;
        lds_bytes = bytes > lds_bytes ? bytes : lds_bytes;
    }
    e->call_lds = lds_bytes ? wf_ir_shared(e->b, lds_bytes) : NULL;
    if (launch->alike) {
        emit_plan(e, enter_own_plan(e, group, group_type));
        return;
    }
    wf_block done = wf_ir_new_block(e->b);
    for (int i = 0; i < last; i++) {
        enter_plan(e, i);
        wf_ir groups = wf_size_ir(e, wf_groups_in_pass(e->plan, e->launch->pass), group_type);
        wf_region own = wf_begin_if(e, wf_ir_below(e->b, group, groups));
        emit_plan(e, group);
        wf_ir_jump(e->b, done);
        wf_ir_enter(e->b, own.end);
        wf_forget(e, own.trail);
        group = wf_ir_sub(e->b, group, groups);
    }
    enter_plan(e, last);
    emit_plan(e, group);
    wf_ir_jump(e->b, done);
    wf_ir_enter(e->b, done);
}

static void emit_body(wf_emitter *e)
{
    wf_ir group = wf_ir_group(e->b, 0), exists = NULL;
    if (e->launch->grid2d) {
        wf_ir y = wf_ir_resize(e->b, wf_ir_group(e->b, 1), WF_I64);
        y = wf_ir_mul(e->b, y, wf_ir_int(e->b, WF_I64, WF_GRID_WIDTH));
        group = wf_ir_add(e->b, y, wf_ir_resize(e->b, group, WF_I64));
        exists = wf_ir_below(e->b, group, wf_size_ir(e, e->launch->groups, WF_I64));
    }
    wf_region region = wf_begin_if(e, exists);
    emit_plans(e, group, e->launch->grid2d ? WF_I64 : WF_I32);
    wf_end_if(e, region);
}

wf_status wf_emit_kernel(wf_unit *unit, wf_schedule *schedule, const wf_planned_launch *launch,
                         const char *name, wf_arena *scratch, wf_parameters *params)
{
    const wf_stage *stage = launch->stage;
    const wf_plan *first = stage->plans[0];
    wf_kernel_signature signature = {name, first->geometry.block,
                                     first->intrinsic ? first->geometry.call.waves_per_simd : 0};
    wf_arena_free(scratch);
    wf_emitter e = {.schedule = schedule,
                    .launch = launch,
                    .arena = scratch,
                    .ix = &schedule->ix,
                    .sizes = schedule->ix.sizes,
                    .target = schedule->request->target,
                    .params = params,
                    .memo.arena = scratch};
    WF_TRY(wf_unit_begin_kernel(unit, &signature, &e.b));
    for (int i = 0; i < stage->plan_count; i++)
        for (uint32_t slot = 0; slot < stage->plans[i]->slots.count; slot++) {
            wf_type type = slot_type(schedule, stage->plans[i]->slots.at[slot]);
            *WF_PUSH(schedule->arena, *params) =
                (wf_parameter){WF_ARG_BUFFER, type, slot, i, wf_ir_new_param(e.b, type)};
        }
    emit_body(&e);
    return wf_unit_end_kernel(unit, e.b);
}
