/* control.c: branches and loops. A value that is memoised inside one is forgotten where it ends, so whatever
 * a memo returns dominates its use. */
#include "emit/emitter.h"

void wf_remember(wf_emitter *e, void **cell, void *value)
{
    *WF_PUSH(e->arena, e->trail) = cell;
    *cell = value;
}

void wf_forget(wf_emitter *e, uint32_t count)
{
    while (e->trail.count > count)
        *e->trail.at[--e->trail.count] = NULL;
}

wf_ir wf_both(wf_emitter *e, wf_ir x, wf_ir y)
{
    if (!x || !y)
        return x ? x : y;
    int64_t key[] = {(intptr_t)x, (intptr_t)y, WF_OP_BIT_AND};
    void **known = wf_table_at(&e->memo, key, sizeof key, sizeof(void *));
    if (!*known)
        wf_remember(e, known, wf_ir_and(e->b, x, y));
    return *known;
}

wf_region wf_begin_if(wf_emitter *e, wf_ir condition)
{
    if (!condition)
        return (wf_region){0};
    wf_block body = wf_ir_new_block(e->b);
    wf_region region = {wf_ir_current_block(e->b), wf_ir_new_block(e->b), e->trail.count};
    wf_ir_branch(e->b, condition, body, region.end);
    wf_ir_enter(e->b, body);
    return region;
}

wf_block wf_end_if(wf_emitter *e, wf_region region)
{
    wf_block last = wf_ir_current_block(e->b);
    if (region.end) {
        wf_ir_jump(e->b, region.end);
        wf_ir_enter(e->b, region.end);
        wf_forget(e, region.trail);
    }
    return last;
}

wf_ir wf_after_if(wf_emitter *e, wf_region region, wf_block last, wf_ir taken, wf_ir otherwise)
{
    if (!region.end)
        return taken;
    wf_ir phi = wf_ir_phi(e->b, taken, last);
    wf_ir_phi_add(e->b, phi, otherwise, region.from);
    return phi;
}

/* The test stands before the loop and at its foot. With it at the head, AMDGPU's structuriser would copy
 * every carried value twice in each round. */
wf_loop wf_begin_loop(wf_emitter *e, wf_ir first, wf_ir end, bool entered, wf_chunk *carried, int count)
{
    wf_loop loop = {.first = first, .end = end, .carried = carried, .count = count};
    loop.initial = wf_arena_copy(e->arena, carried, (size_t)count, sizeof *carried);
    loop.region = wf_begin_if(e, entered ? NULL : wf_ir_below(e->b, first, end));
    loop.trail = e->trail.count;

    wf_block before = wf_ir_current_block(e->b);
    loop.head = wf_ir_new_block(e->b);
    wf_ir_jump(e->b, loop.head);
    wf_ir_enter(e->b, loop.head);
    loop.counter = wf_ir_phi(e->b, first, before);
    for (int c = 0; c < count; c++)
        for (int i = 0; i < carried[c].count; i++)
            carried[c].at[i] = wf_ir_phi(e->b, carried[c].at[i], before);
    loop.phis = wf_arena_copy(e->arena, carried, (size_t)count, sizeof *carried);
    return loop;
}

wf_ir wf_end_loop(wf_emitter *e, const wf_loop *loop, wf_ir step)
{
    wf_ir next = wf_ir_add(e->b, loop->counter, step);
    wf_block foot = wf_ir_current_block(e->b), after = wf_ir_new_block(e->b);
    wf_ir_phi_add(e->b, loop->counter, next, foot);
    wf_ir_branch(e->b, wf_ir_below(e->b, next, loop->end), loop->head, after);
    wf_ir_enter(e->b, after);
    wf_forget(e, loop->trail);
    wf_end_if(e, loop->region);
    for (int c = 0; c < loop->count; c++) {
        wf_chunk *x = &loop->carried[c];
        *x = wf_spread(x, loop->phis[c].count);
        for (int i = 0; i < x->count; i++) {
            wf_ir_phi_add(e->b, loop->phis[c].at[i], x->at[i], foot);
            x->at[i] = wf_after_if(e, loop->region, after, x->at[i], loop->initial[c].at[i]);
        }
    }
    return wf_after_if(e, loop->region, after, next, loop->first);
}
