/* ordered.c: rows that are scanned or sorted, with any reductions before and after. Threads hold neighbouring
 * elements in the order of their numbers. A longer row is streamed, and each pass scans it again. No thread
 * leaves early, since all take part in the exchanges. */
#include "emit/core/team.h"

enum { KEY_BYTES = 8 };

typedef struct {
    wf_team team;
    wf_ir keys; /* the LDS that all sorts share */
} orderer;

static wf_ir word(const wf_emitter *e, int64_t value) { return wf_ir_int(e->b, WF_I32, value); }

static wf_pieces pieces_of_round(wf_team *t, wf_index round)
{
    const wf_team_geometry *g = t->g;
    wf_index turn = wf_index_mul_add(t->e->ix, round, g->size, t->member);
    wf_pieces list = {0};
    for (int u = 0; u < g->unroll; u++) {
        wf_index place =
            wf_index_affine(t->e->ix, turn, (wf_size)g->unroll * g->vector, (wf_size)u * g->vector);
        wf_add_piece(t, &list, place, g->vector, wf_below(t->e, place, t->e->plan->reduced));
    }
    return list;
}

/* Elements past the row's end come last, so what they hold reaches no other. */
static void scan(wf_team *t, wf_type type, wf_chunk *held, wf_chunk *carry)
{
    wf_builder *b = t->e->b;
    for (int i = 1; i < held->count; i++)
        held->at[i] =
            wf_ir_combine(b, WF_COMBINE_SUM, type, wf_single(held->at[i - 1]), wf_single(held->at[i])).at[0];
    wf_scanned sums = wf_scan_team(t, type, held->at[held->count - 1], t->g->size);
    wf_chunk before = wf_single(sums.before);
    if (carry) {
        before = wf_ir_combine(b, WF_COMBINE_SUM, type, *carry, before);
        *carry = wf_ir_combine(b, WF_COMBINE_SUM, type, *carry, wf_single(sums.total));
    }
    *held = wf_ir_combine(b, WF_COMBINE_SUM, type, before, *held);
}

/* Each thread's pairs are `stride` bytes apart; or, in the first stage of a merge, mirrored in their run. */
static void order_pairs(orderer *o, int pairs, wf_ir stride, wf_ir mirror)
{
    wf_emitter *e = o->team.e;
    wf_builder *b = e->b;
    wf_ir within = wf_ir_sub(b, stride, word(e, 1)), own = wf_ir_mul(b, wf_ir_thread(b), word(e, KEY_BYTES));
    wf_chunk places[2], keys[2] = {{.count = pairs}, {.count = pairs}};
    for (int i = 0; i < pairs; i++) {
        wf_ir pair = wf_ir_add(b, own, word(e, (int64_t)i * e->plan->geometry.block * KEY_BYTES));
        wf_ir twice = wf_ir_add(b, pair, pair);
        places[0].at[i] = wf_ir_sub(b, twice, wf_ir_and(b, pair, within));
        places[1].at[i] = wf_ir_xor(b, places[0].at[i], mirror);
        for (int side = 0; side < 2; side++)
            keys[side].at[i] = wf_ir_shared_load(b, o->keys, places[side].at[i], WF_I64);
    }
    wf_chunk swaps = wf_ir_op(b, WF_OP_LT, WF_I64, keys);
    for (int i = 0; i < pairs; i++)
        for (int side = 0; side < 2; side++)
            wf_ir_shared_store(b, o->keys, places[side].at[i],
                               wf_ir_select(b, swaps.at[i], keys[1 - side].at[i], keys[side].at[i]));
}

/* Batcher's bitonic network, in the form where every pair puts its larger key first. */
static void sort(orderer *o, wf_chunk *held)
{
    wf_emitter *e = o->team.e;
    wf_builder *b = e->b;
    int64_t bytes = (int64_t)held->count * KEY_BYTES;
    o->keys = o->keys ? o->keys : wf_ir_shared(b, e->plan->geometry.block * (int)bytes);
    wf_ir own = wf_ir_mul(b, wf_ir_thread(b), word(e, bytes));
    for (int i = 0; i < held->count; i++)
        wf_ir_shared_store(b, o->keys, wf_ir_add(b, own, word(e, (int64_t)i * KEY_BYTES)), held->at[i]);
    wf_ir_barrier(b);
    wf_loop merges = wf_begin_loop(e, word(e, KEY_BYTES), word(e, o->team.g->size * bytes), true, NULL, 0);
    wf_ir run = wf_ir_add(b, merges.counter, merges.counter);
    wf_chunk stage[] = {wf_single(merges.counter), wf_single(wf_ir_sub(b, run, word(e, KEY_BYTES)))};
    wf_loop stages = wf_begin_loop(e, word(e, KEY_BYTES), run, true, stage, 2);
    order_pairs(o, held->count / 2, stage[0].at[0], stage[1].at[0]);
    wf_ir_barrier(b);
    stage[0] = stage[1] = wf_single(wf_ir_shr(b, stage[0].at[0], word(e, 1)));
    wf_end_loop(e, &stages, stages.counter);
    wf_end_loop(e, &merges, merges.counter);
    for (int i = 0; i < held->count; i++)
        held->at[i] =
            wf_ir_shared_load(b, o->keys, wf_ir_add(b, own, word(e, (int64_t)i * KEY_BYTES)), WF_I64);
}

static void do_step(orderer *o, wf_pieces list, uint32_t number, wf_chunk *carry)
{
    wf_emitter *e = o->team.e;
    const wf_step *step = &e->plan->steps.at[number];
    int vector = o->team.g->vector;
    bool *needed = wf_no_steps(e), sorts = step->op == WF_OP_SORT;
    wf_need(e->plan, needed, step->args[0]);
    wf_prefetch(e, list.at, (int)list.count, needed, e->plan->passes);
    wf_chunk held = {.count = vector * o->team.g->unroll};
    for (int i = 0; i < held.count; i++) {
        wf_piece *piece = (uint32_t)(i / vector) < list.count ? list.at[i / vector] : NULL;
        wf_ir filler = wf_ir_constant(e->b, step->type, (wf_number){.i = sorts ? INT64_MIN : 0});
        held.at[i] = piece ? wf_value_at(wf_value_of(e, piece, step->args[0]), i % vector) : filler;
        if (sorts && piece && piece->active)
            held.at[i] = wf_ir_select(e->b, piece->active, held.at[i], filler);
    }
    if (sorts)
        sort(o, &held);
    else
        scan(&o->team, step->type, &held, carry);
    for (uint32_t p = 0; p < list.count; p++) {
        wf_chunk *value = WF_NEW(e->arena, wf_chunk, 1);
        for (; value->count < vector; value->count++)
            value->at[value->count] = held.at[(int)p * vector + value->count];
        wf_remember(e, &list.at[p]->values[number], value);
    }
}

static bool is_wanted(const wf_plan *plan, const bool *needed, uint32_t step)
{
    return needed[step] && plan->steps.at[step].kind == WF_STEP_ORDERED;
}

/* Gathers from the pieces, or stores them if there is no pass. A streamed row has a carry for each scan. */
static void visit(orderer *o, wf_pass *pass, wf_pieces list, const bool *needed, wf_chunk *carries)
{
    wf_emitter *e = o->team.e;
    for (uint32_t i = 0; i < e->plan->steps.count; i++)
        if (is_wanted(e->plan, needed, i) && !list.at[0]->values[i])
            do_step(o, list, i, carries ? carries++ : NULL);
    wf_prefetch(e, list.at, (int)list.count, needed, e->plan->passes);
    if (pass)
        wf_accumulate(&o->team, pass, list.at, (int)list.count);
    else
        wf_store_pieces(e, list.at, (int)list.count, needed);
}

static void stream(orderer *o, wf_pass *pass, const bool *needed)
{
    wf_team *t = &o->team;
    wf_emitter *e = t->e;
    const wf_plan *plan = e->plan;
    int reductions = pass ? pass->count : 0, count = reductions;
    wf_chunk *carried = WF_NEW(e->arena, wf_chunk, plan->anchors);
    if (pass) {
        pass->running = carried;
        wf_clear_pass(t, pass);
    }
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (is_wanted(plan, needed, i))
            carried[count++] = wf_single(wf_ir_constant(e->b, plan->steps.at[i].type, (wf_number){0}));
        else if (needed[i] && !(plan->facts[i].uses & WF_REDUCED) && plan->steps.at[i].kind != WF_STEP_STORE)
            wf_value_of(e, t->row, i);
    wf_ir rounds = wf_size_ir(e, t->g->rounds, e->index_type);
    wf_loop loop = wf_begin_loop(e, wf_ir_int(e->b, e->index_type, 0), rounds, false, carried, count);
    visit(o, pass, pieces_of_round(t, wf_variable(e, loop.counter, t->g->rounds)), needed,
          carried + reductions);
    if (count > reductions && t->g->size > e->target->wave_size) /* before the scans write their LDS again */
        wf_ir_barrier(e->b);
    wf_end_loop(e, &loop, wf_ir_int(e->b, e->index_type, 1));
}

static void make_pass(orderer *o, wf_pass *pass, wf_pieces row)
{
    const bool *needed = pass ? wf_needed_by_pass(&o->team, pass) : wf_needed_by_stores(o->team.e, false);
    if (o->team.g->in_registers)
        visit(o, pass, row, needed, NULL);
    else
        stream(o, pass, needed);
}

void wf_emit_ordered(wf_emitter *e, wf_ir group_number)
{
    const wf_team_geometry *g = &e->plan->geometry.ordered;
    orderer o = {0};
    wf_team *t = &o.team;
    wf_index group = wf_start_team(t, e, g, group_number);
    wf_index row = wf_index_mul_add(e->ix, group, e->plan->geometry.block / g->size,
                                    wf_index_div(e->ix, t->thread, g->size));
    t->member = wf_index_mod(e->ix, t->thread, g->size);
    t->row = wf_new_piece(e, e->root, 1, wf_below(e, row, e->plan->kept));
    wf_bind(e, t->row, WF_VAR_KEPT, row, 0);
    wf_pieces held = g->in_registers ? pieces_of_round(t, wf_index_constant(e->ix, 0)) : (wf_pieces){0};
    for (int number = 0; number < e->plan->passes; number++) {
        wf_pass pass = wf_start_pass(t, number);
        make_pass(&o, &pass, held);
        wf_combine_team(t, &pass, g->size);
        wf_publish(t, &pass);
    }
    if (wf_stores_along_row(e->plan))
        make_pass(&o, NULL, held);
    wf_store_per_row(t);
}
