/* values.c: evaluates a plan's steps for a piece, each at most once. */
#include "emit/emitter.h"
#include "jit/intrinsic.h"

static wf_chunk collapsed(wf_chunk chunk)
{
    for (int i = 1; i < chunk.count; i++)
        if (chunk.at[i] != chunk.at[0])
            return chunk;
    return wf_single(chunk.at[0]);
}

bool wf_is_constant_bool(wf_emitter *e, wf_ir x, bool value) { return x == wf_ir_int(e->b, WF_BOOL, value); }

static wf_ir at_position(wf_emitter *e, const wf_step *step, wf_index x)
{
    if (step->kind == WF_STEP_BELOW) {
        wf_ir below = wf_below(e, x, step->bound);
        return below ? below : wf_ir_int(e->b, WF_BOOL, 1);
    }
    if (x->count == 0) /* a size as a number, which may be larger than any index */
        return wf_size_ir(e, wf_size_add(e->sizes, x->shift, x->offset), step->type);
    return wf_ir_resize(e->b, wf_index_ir(e, x), step->type);
}

static wf_chunk is_inside(wf_emitter *e, const wf_step *step, wf_chunk rows)
{
    wf_type given = e->plan->steps.at[step->args[0]].type, type = given == WF_I64 ? WF_I64 : e->index_type;
    if (type == WF_I64)
        rows = wf_ir_cast(e->b, given, WF_I64, rows);
    wf_ir bound = wf_size_ir(e, step->bound, type);
    for (int i = 0; i < rows.count; i++) /* unsigned, so a negative row is outside too */
        rows.at[i] = wf_ir_below(e->b, rows.at[i], bound);
    return rows;
}

static wf_chunk call_pointwise(wf_emitter *e, const wf_step *step, const wf_chunk *operands)
{
    const wf_bitcode *bitcode = wf_intrinsic_bitcode(step->intrinsic, e->target->name);
    wf_chunk result = {.count = 1};
    for (uint32_t a = 0; a < step->arity; a++)
        result.count = operands[a].count > result.count ? operands[a].count : result.count;
    for (int i = 0; i < result.count; i++) {
        wf_ir args[WF_MAX_OPERANDS];
        for (uint32_t a = 0; a < step->arity; a++)
            args[a] = wf_value_at(&operands[a], i);
        result.at[i] =
            wf_ir_call_pointwise(e->b, bitcode, step->intrinsic->name, step->type, args, (int)step->arity);
    }
    return result;
}

static wf_chunk apply(wf_emitter *e, const wf_step *step, const wf_chunk *const *args)
{
    wf_chunk operands[WF_MAX_OPERANDS] = {0};
    for (uint32_t i = 0; i < step->arity; i++)
        operands[i] = *args[i];
    wf_type type = e->plan->steps.at[step->args[step->arity - 1]].type;
    if (step->kind == WF_STEP_INSIDE)
        return is_inside(e, step, operands[0]);
    switch (step->op) {
    case WF_OP_CAST: return wf_ir_cast(e->b, type, step->dtype, operands[0]);
    case WF_OP_CALL: return call_pointwise(e, step, operands);
    case WF_OP_EXP_OF_NEGATIVE: return wf_ir_exp_of_negative(e->b, type, operands[0]);
    case WF_OP_BITS: return wf_ir_bits(e->b, (wf_dtype)step->number.i, operands[0]);
    case WF_OP_FROM_BITS: return wf_ir_from_bits(e->b, step->dtype, operands[0]);
    case WF_OP_JOIN: return wf_ir_join(e->b, step->type, operands, (int)step->arity);
    case WF_OP_PART: return wf_ir_part(e->b, step->type, operands);
    case WF_OP_PICK: return wf_ir_pick(e->b, operands);
    default: return wf_ir_op(e->b, (wf_op)step->op, type, operands);
    }
}

static bool is_in_lds(const wf_emitter *e, const wf_piece *piece, uint32_t number)
{
    return piece->lds_chunk && wf_is_row_invariant(e->plan, number);
}

static wf_chunk without_operands(wf_emitter *e, wf_piece *piece, uint32_t number)
{
    const wf_step *step = &e->plan->steps.at[number];
    if (step->kind == WF_STEP_CONSTANT)
        return wf_single(wf_ir_constant(e->b, step->type, step->number));
    if (step->kind == WF_STEP_SCALAR) {
        wf_chunk scalar = wf_single(e->slots[step->slot]);
        return wf_dtypes[step->type].bytes < 4 ? wf_ir_cast(e->b, WF_I32, step->type, scalar) : scalar;
    }
    if (is_in_lds(e, piece, number))
        return wf_read_row_invariant(e, piece, number);
    if (step->kind == WF_STEP_LOAD) {
        if (!piece->loads[number]) {
            wf_batch *batch = wf_new_batch(e);
            wf_pending *pending = wf_batch_load(batch, piece, step, e->plan->facts[number]);
            wf_flush(batch);
            wf_remember(e, &piece->loads[number], pending);
        }
        return wf_loaded(e, piece->loads[number]);
    }
    wf_chunk chunk = {.count = piece->count};
    for (int i = 0; i < piece->count; i++)
        chunk.at[i] = at_position(e, step, wf_index_at(e, piece, step->index, i));
    return chunk;
}

/* Elements with the same operands get the very same condition, so that their accesses can be merged. */
static void merge_conditions(const wf_step *step, const wf_chunk *const *args, wf_chunk *value)
{
    for (int i = 1; i < value->count; i++) {
        bool same = true;
        for (uint32_t a = 0; a < step->arity; a++)
            same &= wf_value_at(args[a], i) == wf_value_at(args[a], i - 1);
        if (same)
            value->at[i] = value->at[i - 1];
    }
}

/* Kept out of line, so that the recursion below has small frames. */
__attribute__((noinline)) static wf_chunk *compute(wf_emitter *e, wf_piece *piece, uint32_t number,
                                                   const wf_chunk *const *args)
{
    const wf_step *step = &e->plan->steps.at[number];
    wf_chunk *value = WF_NEW(e->arena, wf_chunk, 1);
    if (step->kind == WF_STEP_LAST_KEY) {
        *value = collapsed(wf_is_last_key(e, piece, step, args[0]));
        return value;
    }
    *value = collapsed(step->arity ? apply(e, step, args) : without_operands(e, piece, number));
    if (step->arity && step->type == WF_BOOL)
        merge_conditions(step, args, value);
    return value;
}

/* The operand that a `where` or an `and` comes down to when its condition is known, as it is in each part of
 * a concat; or WF_NONE. */
static uint32_t chosen_operand(wf_emitter *e, wf_piece *piece, const wf_step *step)
{
    bool is_and = step->op == WF_OP_BIT_AND && step->type == WF_BOOL;
    if (step->kind != WF_STEP_OP || (step->op != WF_OP_WHERE && !is_and))
        return WF_NONE;
    for (int i = 0; i <= is_and; i++) {
        const wf_chunk *condition = wf_value_of(e, piece, step->args[i]);
        if (condition->count == 1 && wf_is_constant_bool(e, condition->at[0], true))
            return step->args[1 - i];
        if (condition->count == 1 && wf_is_constant_bool(e, condition->at[0], false))
            return step->args[is_and ? i : 2];
    }
    return WF_NONE;
}

const wf_chunk *wf_value_of(wf_emitter *e, wf_piece *piece, uint32_t number)
{
    piece = wf_owner(e, piece, number);
    if (piece->values[number])
        return piece->values[number];
    const wf_step *step = &e->plan->steps.at[number];
    uint32_t chosen = chosen_operand(e, piece, step);
    if (chosen != WF_NONE)
        return wf_value_of(e, piece, chosen);
    if (step->kind == WF_STEP_OP &&
        step->op == WF_OP_JOIN) { /* its parts come in one access, if asked for together */
        bool *parts = wf_no_steps(e);
        wf_need(e->plan, parts, number);
        wf_prefetch(e, &piece, 1, parts, e->plan->facts[number].level);
    }
    const wf_chunk *args[WF_MAX_OPERANDS] = {0};
    for (uint32_t i = 0; i < step->arity; i++)
        args[i] = wf_value_of(e, piece, step->args[i]);
    wf_remember(e, &piece->values[number], compute(e, piece, number, args));
    return piece->values[number];
}

bool *wf_no_steps(wf_emitter *e) { return WF_NEW(e->arena, bool, e->plan->steps.count); }

bool *wf_needed_by_some_stores(wf_emitter *e, bool per_row, int first, int last)
{
    bool *needed = wf_no_steps(e);
    for (uint32_t i = 0; i < e->plan->steps.count; i++) {
        const wf_step *step = &e->plan->steps.at[i];
        int level = e->plan->facts[i].level;
        if (step->kind == WF_STEP_STORE && step->per_row == per_row && level >= first && level <= last)
            wf_need(e->plan, needed, i);
    }
    return needed;
}

bool *wf_needed_by_stores(wf_emitter *e, bool per_row)
{
    return wf_needed_by_some_stores(e, per_row, 0, e->plan->passes);
}

void wf_prefetch(wf_emitter *e, wf_piece *const *pieces, int count, const bool *needed, int level)
{
    const wf_plan *plan = e->plan;
    for (int depth = 1, deepest = 1; depth <= deepest; depth++) {
        wf_batch *batch = wf_new_batch(e);
        for (uint32_t i = 0; i < plan->steps.count; i++) {
            if (!needed[i] || plan->steps.at[i].kind != WF_STEP_LOAD || plan->facts[i].level > level)
                continue;
            deepest = plan->facts[i].depth > deepest ? plan->facts[i].depth : deepest;
            for (int p = 0; p < count && plan->facts[i].depth == depth; p++) {
                wf_piece *owner = wf_owner(e, pieces[p], i);
                if (!owner->loads[i] && !is_in_lds(e, owner, i))
                    wf_remember(e, &owner->loads[i],
                                wf_batch_load(batch, owner, &plan->steps.at[i], plan->facts[i]));
            }
        }
        wf_flush(batch);
    }
}

/* What a store that adds is to write. */
static wf_chunk added_to_memory(wf_emitter *e, wf_piece *piece, const wf_step *store, const wf_chunk *values)
{
    wf_batch *batch = wf_new_batch(e);
    wf_pending *pending = wf_batch_load(batch, piece, store, (wf_step_facts){0});
    wf_flush(batch);
    return wf_ir_op(e->b, WF_OP_ADD, store->type, (wf_chunk[]){wf_loaded(e, pending), *values});
}

void wf_store_pieces(wf_emitter *e, wf_piece *const *pieces, int count, const bool *needed)
{
    const wf_plan *plan = e->plan;
    wf_prefetch(e, pieces, count, needed, plan->passes);
    wf_batch *batch = wf_new_batch(e);
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        for (int p = 0; p < count && step->kind == WF_STEP_STORE && needed[i]; p++) {
            wf_step_facts facts = plan->facts[i];
            facts.plain_nans = plan->facts[step->args[0]].plain_nans && step->op != WF_OP_ADD;
            wf_chunk values = *wf_value_of(e, pieces[p], step->args[0]);
            if (step->op == WF_OP_ADD)
                values = added_to_memory(e, pieces[p], step, &values);
            wf_batch_store(batch, pieces[p], step, facts, &values);
        }
    }
    wf_flush(batch);
}
