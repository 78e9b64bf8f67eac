#include "emit/kernel.h"

static wf_type slot_type(const wf_schedule *schedule, wf_slot slot)
{
    if (slot.kind != WF_SLOT_SCALAR)
        return WF_POINTER;
    wf_dtype type = wf_dtypes[schedule->dag->scalars.at[slot.number].dtype].compute;
    return wf_dtypes[type].bytes < 4 ? WF_I32 : (wf_type)type;
}

/* The kernel's first parameters are the slots of each range's plan in turn. Gives those of one, and after
 * them `group`. */
static wf_ir *slots_of(wf_emitter *e, uint32_t range, wf_ir group)
{
    const wf_parameter *first = e->params->at;
    for (uint32_t i = 0; i < range; i++)
        first += e->launch->ranges.at[i].plan->slots.count;
    uint32_t count = e->launch->ranges.at[range].plan->slots.count;
    wf_ir *slots = WF_NEW(e->arena, wf_ir, count + 1);
    for (uint32_t slot = 0; slot < count; slot++)
        slots[slot] = first[slot].ir;
    slots[count] = group;
    return slots;
}

static wf_ir groups_in(wf_emitter *e, uint32_t first, uint32_t end)
{
    wf_size groups = 0;
    for (uint32_t i = first; i < end; i++)
        groups = wf_size_add(e->sizes, groups, e->launch->ranges.at[i].groups);
    return wf_size_ir(e, groups, e->launch->grid2d ? WF_I64 : WF_I32);
}

/* Among ranges that share their code, as gate and up do, finds the workgroup's slots and its number there.
 * Selects would load the arguments of all, so many ranges are searched by branches. */
static wf_ir *pick_slots(wf_emitter *e, uint32_t first, uint32_t end, wf_ir group)
{
    enum { MOST_SELECTED = 4 };
    if (end - first == 1)
        return slots_of(e, first, group);
    uint32_t middle = (first + end) / 2;
    wf_ir before = groups_in(e, first, middle), is_early = wf_ir_below(e->b, group, before);
    bool branches = end - first > MOST_SELECTED;
    wf_region early = wf_begin_if(e, branches ? is_early : NULL);
    wf_ir *slots = pick_slots(e, first, middle, group);
    wf_block from_early = wf_ir_current_block(e->b), joined = branches ? wf_ir_new_block(e->b) : NULL;
    if (branches) {
        wf_ir_jump(e->b, joined);
        wf_ir_enter(e->b, early.end);
    }
    const wf_ir *late = pick_slots(e, middle, end, wf_ir_sub(e->b, group, before));
    wf_block from_late = wf_ir_current_block(e->b);
    if (branches) {
        wf_ir_jump(e->b, joined);
        wf_ir_enter(e->b, joined);
    }
    for (uint32_t i = 0; i <= e->plan->slots.count; i++) {
        slots[i] = branches ? wf_ir_phi(e->b, slots[i], from_early)
                            : wf_ir_select(e->b, is_early, slots[i], late[i]);
        if (branches)
            wf_ir_phi_add(e->b, slots[i], late[i], from_late);
    }
    return slots;
}

static void emit_alike(wf_emitter *e, uint32_t first, uint32_t end, wf_ir group)
{
#define SKELETON(id, name, ...) wf_emit_##name,
    static void (*const skeletons[])(wf_emitter *, wf_ir) = {WF_GEOMETRIES(SKELETON)};
    e->range = &e->launch->ranges.at[first];
    e->plan = e->range->plan;
    e->index_type = e->plan->index64 ? WF_I64 : WF_I32;
    e->root = wf_new_piece(e, NULL, 1, NULL);
    e->slots = pick_slots(e, first, end, group);
    skeletons[e->plan->geometry.kind](e, e->slots[e->plan->slots.count]);
}

/* The range nearest the middle that has code of its own, or `end`. */
static uint32_t next_body(const wf_planned_launch *launch, uint32_t first, uint32_t end)
{
    uint32_t found = end;
    for (uint32_t i = first + 1; i < end && (found == end || i <= (first + end) / 2); i++)
        found = launch->ranges.at[i].alike ? found : i;
    return found;
}

/* A workgroup finds its plan by a binary search. */
static void emit_ranges(wf_emitter *e, uint32_t first, uint32_t end, wf_ir group, wf_block done)
{
    uint32_t middle = next_body(e->launch, first, end);
    if (middle == end) {
        emit_alike(e, first, end, group);
        if (done)
            wf_ir_jump(e->b, done);
        return;
    }
    wf_ir before = groups_in(e, first, middle);
    wf_region early = wf_begin_if(e, wf_ir_below(e->b, group, before));
    emit_ranges(e, first, middle, group, done);
    wf_ir_enter(e->b, early.end);
    wf_forget(e, early.trail);
    emit_ranges(e, middle, end, wf_ir_sub(e->b, group, before), done);
}

static void emit_plans(wf_emitter *e, wf_ir group)
{
    uint32_t count = e->launch->ranges.count;
    int lds_bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        const wf_geometry *g = &e->launch->ranges.at[i].plan->geometry;
        int bytes = g->kind == WF_GEOMETRY_CALL        ? g->call.lds_bytes
                    : g->kind == WF_GEOMETRY_PRODUCT   ? g->product.lds_bytes
                    : g->kind == WF_GEOMETRY_ATTENTION ? g->attention.tiling.lds_bytes
                                                       : 0;
        lds_bytes = bytes > lds_bytes ? bytes : lds_bytes;
    }
    e->call_lds = lds_bytes ? wf_ir_shared(e->b, lds_bytes) : NULL;
    wf_block done = next_body(e->launch, 0, count) < count ? wf_ir_new_block(e->b) : NULL;
    emit_ranges(e, 0, count, group, done);
    if (done)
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
    emit_plans(e, group);
    wf_end_if(e, region);
}

wf_status wf_emit_kernel(wf_unit *unit, wf_schedule *schedule, const wf_planned_launch *launch,
                         const char *name, wf_arena *scratch, wf_parameters *params)
{
    const wf_plan *first = launch->ranges.at[0].plan;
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
    for (uint32_t i = 0; i < launch->ranges.count; i++)
        for (uint32_t slot = 0; slot < launch->ranges.at[i].plan->slots.count; slot++) {
            wf_type type = slot_type(schedule, launch->ranges.at[i].plan->slots.at[slot]);
            *WF_PUSH(schedule->arena, *params) =
                (wf_parameter){WF_ARG_BUFFER, type, slot, i, wf_ir_new_param(e.b, type)};
        }
    emit_body(&e);
    return wf_unit_end_kernel(unit, e.b);
}
