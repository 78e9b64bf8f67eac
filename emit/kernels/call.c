/* call.c: hand-written code, with the plan's steps inlined at each of
 * its loads and stores. Nothing is memoised from one of those to the next, for neither need dominate the
 * other. */
#include "emit/emitter.h"
#include "jit/intrinsic.h"

static wf_piece *piece_at(wf_emitter *e, int variable, wf_ir index, int count, wf_size elements)
{
    wf_size starts = wf_size_sub(e->sizes, elements, count - 1);
    wf_piece *piece = wf_new_piece(e, e->root, count, NULL);
    wf_bind(e, piece, variable, wf_variable(e, index, starts < 1 ? 1 : starts), 1);
    return piece;
}

static wf_chunk converted(wf_emitter *e, wf_type from, wf_type to, wf_chunk x)
{
    return from == to ? x : wf_ir_cast(e->b, from, (wf_dtype)to, x);
}

static wf_chunk load(void *user, int operand, wf_ir index, wf_type type, int count)
{
    wf_emitter *e = user;
    uint32_t trail = e->trail.count, step = (uint32_t)e->plan->operands[operand].step;
    wf_piece *piece = piece_at(e, WF_VAR_OPERAND, index, count, e->plan->operands[operand].elements);
    bool *needed = wf_no_steps(e);
    wf_need(e->plan, needed, step);
    wf_prefetch(e, &piece, 1, needed, 0);
    wf_chunk values = converted(e, e->plan->steps.at[step].type, type, *wf_value_of(e, piece, step));
    wf_forget(e, trail);
    return wf_spread(&values, count);
}

static void store(void *user, wf_ir index, wf_type type, wf_chunk values)
{
    wf_emitter *e = user;
    uint32_t trail = e->trail.count, step = 0;
    while (e->plan->steps.at[step].kind != WF_STEP_RESULT)
        step++;
    wf_piece *piece = piece_at(e, WF_VAR_KEPT, index, values.count, e->plan->kept);
    values = converted(e, type, e->plan->steps.at[step].type, values);
    wf_remember(e, &piece->values[step], &values);
    wf_store_pieces(e, &piece, 1, wf_needed_by_stores(e, false));
    wf_forget(e, trail);
}

void wf_emit_call(wf_emitter *e, wf_ir group)
{
    const wf_plan *plan = e->plan;
    wf_hooks hooks = {.user = e,
                      .group = wf_ir_resize(e->b, group, WF_I64),
                      .shared = e->call_lds,
                      .operand_count = plan->intrinsic->operand_count,
                      .load = load,
                      .store = store};
    for (int i = 0; i < WF_MAX_INTRINSIC_PARAMS; i++)
        hooks.params[i] = wf_size_ir(e, plan->geometry.call.params[i], WF_I64);
    wf_ir_inline_intrinsic(e->b, wf_intrinsic_bitcode(plan->intrinsic, e->target->name),
                           plan->geometry.call.entry, &hooks);
}
