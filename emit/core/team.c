#include "emit/core/team.h"

#include <math.h>

static wf_combine combine_for(int op)
{
    switch (op) {
    case WF_OP_MAX: return WF_COMBINE_MAX;
    case WF_OP_MIN: return WF_COMBINE_MIN;
    case WF_OP_SOFTMAX_MAX: return WF_COMBINE_SOFTMAX_MAX;
    default: return WF_COMBINE_SUM;
    }
}

wf_pass wf_start_pass(wf_team *t, int number)
{
    const wf_plan *plan = t->e->plan;
    wf_pass pass = {.number = number,
                    .reductions = WF_NEW(t->e->arena, wf_reduction, plan->anchors),
                    .running = WF_NEW(t->e->arena, wf_chunk, plan->anchors)};
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const wf_step *step = &plan->steps.at[i];
        if (step->kind != WF_STEP_REDUCE || plan->facts[i].level != number + 1)
            continue;
        wf_reduction reduction = {i, combine_for(step->op), step->type, -1};
        for (int earlier = 0; earlier < pass.count; earlier++)
            if (pass.reductions[earlier].step == plan->facts[i].softmax_max)
                reduction.softmax_max = earlier;
        pass.reductions[pass.count++] = reduction;
    }
    return pass;
}

static wf_chunk number(wf_team *t, wf_type type, double value)
{
    return wf_single(wf_ir_constant(t->e->b, type, (wf_number){.f = value}));
}

static wf_chunk identity(wf_team *t, const wf_reduction *r)
{
    bool lowest = r->how != WF_COMBINE_MIN;
    if (wf_dtypes[r->type].kind == WF_KIND_FLOAT)
        return number(t, r->type, r->how == WF_COMBINE_SUM ? 0 : lowest ? -INFINITY : INFINITY);
    int64_t top = wf_largest_integer(r->type), bottom = wf_least_integer(r->type);
    return wf_single(wf_ir_constant(t->e->b, r->type,
                                    (wf_number){.i = r->how == WF_COMBINE_SUM ? 0
                                                     : lowest                 ? bottom
                                                                              : top}));
}

void wf_clear_pass(wf_team *t, wf_pass *pass)
{
    for (int i = 0; i < pass->count; i++) {
        wf_chunk start = identity(t, &pass->reductions[i]);
        pass->running[i] = wf_spread(&start, t->row->count);
    }
}

static wf_chunk binary(wf_team *t, wf_op op, wf_type type, wf_chunk x, wf_chunk y)
{
    return wf_ir_op(t->e->b, op, type, (wf_chunk[]){x, y});
}

static wf_chunk or_identity(wf_team *t, const wf_reduction *r, wf_ir active, wf_chunk x)
{
    return active
               ? wf_ir_op(t->e->b, WF_OP_WHERE, r->type, (wf_chunk[]){wf_single(active), x, identity(t, r)})
               : x;
}

static void add_to(wf_team *t, const wf_reduction *r, wf_chunk *running, wf_chunk x)
{
    *running = running->count ? wf_ir_combine(t->e->b, r->how, r->type, *running, x) : x;
}

static wf_chunk fold(wf_team *t, const wf_reduction *r, const wf_chunk *x, int count, bool squares)
{
    wf_builder *b = t->e->b;
    if (t->columns)
        return squares ? binary(t, WF_OP_MUL, r->type, *x, *x) : *x;
    return wf_single(squares ? wf_ir_dot(b, r->type, x, x, count) : wf_ir_fold(b, r->how, r->type, x, count));
}

/* Adds one chunk per piece. Along a row, neighbouring pieces that always exist are folded in one go. */
static void fold_pieces(wf_team *t, const wf_reduction *r, wf_chunk *running, wf_piece *const *pieces,
                        int count, wf_chunk *chunks, bool squares)
{
    for (int p = 0; p < count; p++)
        chunks[p] = wf_spread(&chunks[p], pieces[p]->count);
    for (int first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && !t->columns && pieces[end]->active == pieces[first]->active;)
            end++;
        add_to(t, r, running,
               or_identity(t, r, pieces[first]->active, fold(t, r, chunks + first, end - first, squares)));
    }
}

/* The maximum, or 0 while nothing above -inf has been seen, so that -inf - -inf never comes up. */
static wf_chunk finite_max(wf_team *t, wf_type type, wf_chunk maximum)
{
    wf_chunk empty = binary(t, WF_OP_EQ, type, maximum, number(t, type, -INFINITY));
    return wf_ir_op(t->e->b, WF_OP_WHERE, type, (wf_chunk[]){empty, number(t, type, 0), maximum});
}

static wf_chunk weight(wf_team *t, wf_type type, wf_chunk x, wf_chunk maximum)
{
    return wf_ir_exp_of_negative(t->e->b, type, binary(t, WF_OP_SUB, type, x, maximum));
}

/* A sum of exp(x - from), as a sum of exp(x - to). */
static wf_chunk rebase(wf_team *t, wf_type type, wf_chunk sum, wf_chunk from, wf_chunk to)
{
    return binary(t, WF_OP_MUL, type, sum, weight(t, type, from, to));
}

static wf_chunk *snapshot(wf_team *t, const wf_pass *pass)
{
    return wf_arena_copy(t->e->arena, pass->running, (size_t)pass->count, sizeof(wf_chunk));
}

void wf_accumulate(wf_team *t, wf_pass *pass, wf_piece *const *pieces, int count)
{
    wf_emitter *e = t->e;
    const wf_chunk *before = snapshot(t, pass);
    wf_chunk *chunks = WF_NEW(e->arena, wf_chunk, (size_t)count);
    for (int i = 0; i < pass->count && count; i++) {
        const wf_reduction *r = &pass->reductions[i];
        const wf_step *step =
            &e->plan->steps.at[r->softmax_max < 0 ? r->step : pass->reductions[r->softmax_max].step];
        for (int p = 0; p < count; p++)
            chunks[p] = *wf_value_of(e, pieces[p], step->args[0]);
        if (r->softmax_max >= 0) {
            wf_chunk maximum = finite_max(t, r->type, pass->running[r->softmax_max]);
            if (before[i].count)
                pass->running[i] = rebase(t, r->type, before[i], before[r->softmax_max], maximum);
            for (int p = 0; p < count; p++)
                chunks[p] = weight(t, r->type, chunks[p], maximum);
        }
        fold_pieces(t, r, &pass->running[i], pieces, count, chunks, step->op == WF_OP_SUM_OF_SQUARES);
    }
}

void wf_accumulate_partials(wf_team *t, wf_pass *pass, wf_piece *const *pieces, int count,
                            const wf_chunk *partials)
{
    for (int i = 0; i < pass->count; i++) {
        const wf_reduction *r = &pass->reductions[i];
        wf_chunk *chunks =
            wf_arena_copy(t->e->arena, partials + (ptrdiff_t)i * count, (size_t)count, sizeof *chunks);
        if (r->softmax_max >= 0) {
            wf_chunk maximum = finite_max(t, r->type, pass->running[r->softmax_max]);
            for (int p = 0; p < count; p++)
                chunks[p] = rebase(t, r->type, chunks[p], partials[r->softmax_max * count + p], maximum);
        }
        fold_pieces(t, r, &pass->running[i], pieces, count, chunks, false);
    }
}

static int shared_bytes(wf_type type) { return wf_dtypes[type].bytes == 8 ? 8 : 4; }

static int widest_reduction(const wf_plan *plan)
{
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->steps.at[i].kind == WF_STEP_REDUCE && shared_bytes(plan->steps.at[i].type) == 8)
            return 8;
    return 4;
}

static wf_ir shared_offset(wf_team *t, wf_index place, wf_type type, int extra)
{
    int bytes = shared_bytes(type);
    wf_index offset = wf_index_affine(t->e->ix, place, bytes, (wf_size)extra * bytes);
    return wf_ir_resize(t->e->b, wf_index_ir(t->e, offset), WF_I32);
}

/* The waves' results, which each wave reads whole: a few directly, more by one to a lane. */
static wf_chunk read_waves(wf_team *t, const wf_reduction *r, wf_ir array, int waves)
{
    wf_emitter *e = t->e;
    if (waves <= 4) {
        wf_chunk all = {.count = waves};
        for (int w = 0; w < waves; w++)
            all.at[w] = wf_ir_shared_load(e->b, array,
                                          shared_offset(t, wf_index_constant(e->ix, w), r->type, 0), r->type);
        return wf_single(wf_ir_fold(e->b, r->how, r->type, &all, 1));
    }
    int width = 1 << (32 - __builtin_clz((unsigned)waves - 1));
    wf_index wave = wf_index_mod(e->ix, t->thread, width);
    wf_ir exists = wf_below(e, wave, waves), offset = shared_offset(t, wave, r->type, 0);
    if (exists)
        offset = wf_ir_select(e->b, exists, offset, wf_ir_int(e->b, WF_I32, 0));
    wf_chunk x = or_identity(t, r, exists, wf_single(wf_ir_shared_load(e->b, array, offset, r->type)));
    return wf_single(wf_ir_wave_reduce(e->b, r->how, r->type, x.at[0], width));
}

/* Each reduction has LDS of its own, so one barrier serves all, and none is needed before the next. */
static void combine_rows(wf_team *t, wf_pass *pass, const bool *chosen, int width)
{
    wf_emitter *e = t->e;
    int wave = e->target->wave_size, waves = width / wave;
    for (int i = 0; i < pass->count; i++)
        if (chosen[i])
            pass->running[i] =
                wf_single(wf_ir_wave_reduce(e->b, pass->reductions[i].how, pass->reductions[i].type,
                                            pass->running[i].at[0], waves ? wave : width));
    if (waves <= 1)
        return;
    wf_ir *arrays = WF_NEW(e->arena, wf_ir, (size_t)pass->count);
    wf_region leader = wf_begin_if(e, wf_below(e, wf_index_mod(e->ix, t->thread, wave), 1));
    for (int i = 0; i < pass->count; i++) {
        if (!chosen[i])
            continue;
        arrays[i] = wf_ir_shared(e->b, waves * shared_bytes(pass->reductions[i].type));
        wf_ir offset = shared_offset(t, wf_index_div(e->ix, t->thread, wave), pass->reductions[i].type, 0);
        wf_ir_shared_store(e->b, arrays[i], offset, pass->running[i].at[0]);
    }
    wf_end_if(e, leader);
    wf_ir_barrier(e->b);
    for (int i = 0; i < pass->count; i++)
        if (chosen[i])
            pass->running[i] = read_waves(t, &pass->reductions[i], arrays[i], waves);
}

/* The exchange is laid out [column of the chunk][thread], so that a wave's lanes fall in different banks. */
static void write_exchange(wf_team *t, const wf_reduction *r, const wf_chunk *x)
{
    const wf_geometry *g = &t->e->plan->geometry;
    for (int c = 0; c < t->row->count; c++)
        wf_ir_shared_store(t->e->b, t->exchange, shared_offset(t, t->thread, r->type, c * g->block),
                           wf_value_at(x, c));
}

static wf_chunk read_exchange(wf_team *t, const wf_reduction *r, wf_index thread, int further)
{
    const wf_geometry *g = &t->e->plan->geometry;
    wf_chunk x = {.count = t->row->count};
    for (int c = 0; c < t->row->count; c++)
        x.at[c] = wf_ir_shared_load(t->e->b, t->exchange,
                                    shared_offset(t, thread, r->type, c * g->block + further), r->type);
    return x;
}

/* Members of a column's team are a row of the block apart. In each round a quarter of them take over the
 * results of the rest, until the first holds the total. */
static void combine_column(wf_team *t, const wf_reduction *r, wf_chunk *running)
{
    wf_emitter *e = t->e;
    const wf_geometry *g = &e->plan->geometry;
    int teams = g->block / t->g->size;
    if (t->g->size == 1)
        return;
    if (t->exchange)
        wf_ir_barrier(e->b);
    else
        t->exchange = wf_ir_shared(e->b, g->block * t->row->count * widest_reduction(e->plan));
    write_exchange(t, r, running);
    wf_ir_barrier(e->b);
    for (int threads = g->block, partners; threads > teams;) {
        partners = threads / teams >= 4 ? 4 : 2;
        threads /= partners;
        wf_region takers = wf_begin_if(e, wf_below(e, t->thread, threads));
        wf_chunk total = {0};
        for (int partner = 0; partner < partners; partner++)
            add_to(t, r, &total, read_exchange(t, r, t->thread, partner * threads));
        write_exchange(t, r, &total);
        wf_end_if(e, takers);
        wf_ir_barrier(e->b);
    }
    *running = read_exchange(t, r, wf_index_mod(e->ix, t->thread, teams), 0);
}

void wf_combine_team(wf_team *t, wf_pass *pass, int width)
{
    const wf_chunk *own = snapshot(t, pass);
    bool *chosen = WF_NEW(t->e->arena, bool, (size_t)pass->count);
    /* An online softmax's sums wait for the team's maximum, and are brought to it first. */
    for (int online = 0; online < 2; online++) {
        bool any = false;
        for (int i = 0; i < pass->count; i++) {
            const wf_reduction *r = &pass->reductions[i];
            chosen[i] = (r->softmax_max >= 0) == online;
            any |= chosen[i];
            if (chosen[i] && online)
                pass->running[i] = rebase(t, r->type, own[i], own[r->softmax_max],
                                          finite_max(t, r->type, pass->running[r->softmax_max]));
            if (chosen[i] && t->columns)
                combine_column(t, r, &pass->running[i]);
        }
        if (any && !t->columns)
            combine_rows(t, pass, chosen, width);
    }
}

void wf_publish(wf_team *t, const wf_pass *pass)
{
    wf_chunk *values = snapshot(t, pass);
    for (int i = 0; i < pass->count; i++) {
        const wf_reduction *r = &pass->reductions[i];
        if (r->softmax_max >= 0) { /* NaN if the whole row is -inf, as the formula has it */
            wf_chunk maximum = values[r->softmax_max];
            values[i] =
                binary(t, WF_OP_ADD, r->type, values[i], binary(t, WF_OP_SUB, r->type, maximum, maximum));
        }
        wf_remember(t->e, &t->row->values[r->step], &values[i]);
    }
}
