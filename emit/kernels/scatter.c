/* scatter.c: the code of the kernels that plan/scatter.h describes. They see their tensors through the hooks
 * of a call. */
#include "plan/scatter.h"
#include "emit/emitter.h"

typedef struct {
    wf_emitter *e;
    wf_builder *b;
    const wf_hooks *hooks;
    const wf_size *params;
    wf_type key_type;
    wf_ir count; /* of keys */
} scatter;

enum { KEYS, PLACES, VALUES }; /* the operands */

static wf_ir number(const scatter *s, wf_size value) { return wf_size_ir(s->e, value, s->e->index_type); }
static wf_ir plus(const scatter *s, wf_ir x, int64_t y) { return wf_ir_add(s->b, x, number(s, y)); }
static wf_ir as_index(const scatter *s, wf_ir x) { return wf_ir_resize(s->b, x, s->e->index_type); }

static wf_ir element(const scatter *s, int operand, wf_ir at)
{
    return s->hooks->load(s->e, operand, at, s->key_type, 1).at[0];
}

static wf_ir thread_in_grid(const scatter *s)
{
    wf_ir first = wf_ir_mul(s->b, as_index(s, s->hooks->group), number(s, s->e->plan->geometry.block));
    return wf_ir_add(s->b, first, as_index(s, wf_ir_thread(s->b)));
}

/* ---- keep_last ---- */

typedef enum { CLEAR, CLAIM, WRITE } sweep;

static void visit_key(const scatter *s, sweep what, wf_ir place, wf_ir key)
{
    wf_builder *b = s->b;
    wf_ir span = wf_ir_int(b, s->key_type, s->params[WF_KEEP_SPAN]);
    wf_ir group = wf_ir_resize(b, s->hooks->group, s->key_type);
    wf_ir within = wf_ir_sub(b, key, wf_ir_mul(b, group, span)), ours = wf_ir_below(b, within, span);
    wf_ir offset = wf_ir_mul(b, wf_ir_resize(b, within, WF_I32), wf_ir_int(b, WF_I32, sizeof(int32_t)));
    wf_ir word = wf_ir_resize(b, place, WF_I32), exists = wf_ir_below(b, place, s->count), takes = ours;
    if (what == WRITE) { /* the first workgroup also takes the keys that are in no span */
        wf_ir end = wf_ir_mul(b, wf_size_ir(s->e, s->e->plan->geometry.groups, s->key_type), span);
        wf_ir stray = wf_ir_not(b, wf_ir_below(b, key, end));
        takes = wf_ir_or(b, ours, wf_ir_and(b, stray, wf_ir_equal(b, group, wf_ir_zero_like(group))));
    }
    wf_region region = wf_begin_if(s->e, wf_ir_and(b, exists, takes));
    if (what == CLEAR) {
        wf_ir_shared_store(b, s->hooks->shared, offset, wf_ir_zero_like(word));
    } else if (what == CLAIM) {
        wf_ir_shared_raise(b, s->hooks->shared, offset, word);
    } else {
        offset = wf_ir_select(b, ours, offset, wf_ir_zero_like(offset));
        wf_ir is_last = wf_ir_equal(b, wf_ir_shared_load(b, s->hooks->shared, offset, WF_I32), word);
        wf_ir kept = wf_ir_select(b, wf_ir_and(b, ours, is_last), key, wf_ir_int(b, s->key_type, -1));
        s->hooks->store(s->e, place, s->key_type, wf_single(kept));
    }
    wf_end_if(s->e, region);
}

static void sweep_keys(const scatter *s, sweep what)
{
    int block = s->e->plan->geometry.block, at_once = (int)s->params[WF_KEEP_AT_ONCE];
    wf_loop loop = wf_begin_loop(s->e, as_index(s, wf_ir_thread(s->b)), s->count, false, NULL, 0);
    wf_ir places[WF_MAX_CHUNK], keys[WF_MAX_CHUNK], last = plus(s, s->count, -1);
    for (int i = 0; i < at_once; i++) {
        places[i] = plus(s, loop.counter, (int64_t)i * block);
        keys[i] = element(s, KEYS, wf_ir_min(s->b, places[i], last));
    }
    for (int i = 0; i < at_once; i++)
        visit_key(s, what, places[i], keys[i]);
    wf_end_loop(s->e, &loop, number(s, (wf_size)at_once * block));
}

/* A maximum of integers is the same in any order. */
static void keep_last(const scatter *s)
{
    sweep_keys(s, CLEAR);
    wf_ir_barrier(s->b);
    sweep_keys(s, CLAIM);
    wf_ir_barrier(s->b);
    sweep_keys(s, WRITE);
}

/* ---- merge_runs. A thread takes one pair, and counts those of its group that go before it. ---- */

static wf_ir goes_before(const scatter *s, wf_ir at, wf_ir own_at, wf_ir own_key)
{
    wf_ir key = element(s, KEYS, at), equal = wf_ir_equal(s->b, key, own_key);
    wf_ir earlier = wf_ir_and(s->b, equal, wf_ir_below(s->b, at, own_at));
    return wf_ir_or(s->b, earlier, wf_ir_below(s->b, key, own_key));
}

/* A binary search of the run from `start` on, which the end of all keys may cut short. */
static wf_ir count_before(const scatter *s, wf_ir start, wf_ir own_at, wf_ir own_key)
{
    wf_builder *b = s->b;
    wf_size run = s->params[WF_MERGE_RUN];
    if (run == 1)
        return as_index(s, goes_before(s, start, own_at, own_key));
    wf_ir last = plus(s, wf_ir_min(b, plus(s, start, run), s->count), -1);
    wf_chunk found = wf_single(start);
    wf_loop loop =
        wf_begin_loop(s->e, number(s, 0), number(s, __builtin_ctzll((uint64_t)run) + 1), true, &found, 1);
    wf_ir next = wf_ir_add(b, found.at[0], wf_ir_shr(b, number(s, run), loop.counter));
    wf_ir probe = wf_ir_min(b, plus(s, next, -1), last), passes = goes_before(s, probe, own_at, own_key);
    found.at[0] = wf_ir_select(b, passes, plus(s, probe, 1), found.at[0]);
    wf_end_loop(s->e, &loop, number(s, 1));
    return wf_ir_sub(b, found.at[0], start);
}

static void merge_runs(const scatter *s)
{
    wf_builder *b = s->b;
    wf_size group = s->params[WF_MERGE_GROUP];
    wf_ir at = thread_in_grid(s);
    wf_region region = wf_begin_if(s->e, wf_ir_below(b, at, s->count));
    wf_chunk pair = {.count = 2};
    pair.at[0] = element(s, KEYS, at);
    pair.at[1] = element(s, PLACES, at);
    wf_ir first = group ? wf_ir_and(b, at, number(s, -group)) : number(s, 0);
    wf_ir end = group ? wf_ir_min(b, plus(s, first, group), s->count) : s->count;
    wf_chunk rank = wf_single(first);
    wf_loop runs = wf_begin_loop(s->e, first, end, true, &rank, 1);
    rank.at[0] = wf_ir_add(b, rank.at[0], count_before(s, runs.counter, at, pair.at[0]));
    wf_end_loop(s->e, &runs, number(s, s->params[WF_MERGE_RUN]));
    s->hooks->store(s->e, wf_ir_add(b, rank.at[0], rank.at[0]), s->key_type, pair);
    wf_end_if(s->e, region);
}

/* ---- sum_equals. A thread takes one chunk of one key's row. ---- */

static wf_ir starts_sum(const scatter *s, wf_ir at, wf_ir key)
{
    wf_builder *b = s->b;
    wf_ir is_first = wf_ir_equal(b, at, number(s, 0));
    wf_ir before = element(s, KEYS, wf_ir_select(b, is_first, at, plus(s, at, -1)));
    wf_ir is_new = wf_ir_or(b, is_first, wf_ir_not(b, wf_ir_equal(b, before, key)));
    wf_ir row = s->key_type == WF_I64 ? key : wf_ir_cast(b, s->key_type, WF_I64, wf_single(key)).at[0];
    return wf_ir_and(b, is_new, wf_ir_below(b, row, wf_size_ir(s->e, s->params[WF_SUM_ROWS], WF_I64)));
}

static void sum_equals(const scatter *s)
{
    wf_emitter *e = s->e;
    wf_builder *b = s->b;
    wf_size chunks = s->params[WF_SUM_CHUNKS], vector = s->params[WF_SUM_VECTOR];
    wf_size threads = wf_size_mul(e->sizes, s->params[WF_SUM_COUNT], chunks);
    wf_type type = e->plan->steps.at[e->plan->operands[VALUES].step].type;
    wf_ir id = thread_in_grid(s);
    wf_region region = wf_begin_if(e, wf_ir_below(b, id, number(s, threads)));
    wf_index thread = wf_variable(e, id, threads), chunk = wf_index_mod(e->ix, thread, chunks);
    wf_ir at = wf_index_ir(e, wf_index_div(e->ix, thread, chunks)), key = element(s, KEYS, at);

    wf_number nothing = wf_dtypes[type].kind == WF_KIND_FLOAT ? (wf_number){.f = -0.0} : (wf_number){0};
    wf_chunk zero = wf_single(wf_ir_constant(b, type, nothing)), sum = wf_spread(&zero, (int)vector);
    wf_ir first = wf_ir_select(b, starts_sum(s, at, key), at, s->count);
    wf_loop loop = wf_begin_loop(e, first, s->count, false, &sum, 1);
    wf_ir last = plus(s, s->count, -1), next = wf_ir_min(b, plus(s, loop.counter, 1), last);
    wf_ir goes_on = wf_ir_equal(b, element(s, KEYS, next), key);
    wf_index place = wf_variable(e, element(s, PLACES, loop.counter), s->params[WF_SUM_COUNT]);
    wf_index from = wf_index_affine(e->ix, wf_index_mul_add(e->ix, place, chunks, chunk), vector, 0);
    wf_chunk terms[] = {sum, wf_call_operand(e, VALUES, from, (int)vector)};
    sum = wf_ir_op(b, WF_OP_ADD, type, terms);
    wf_end_loop(e, &loop, wf_ir_select(b, goes_on, number(s, 1), s->count));
    wf_call_result(e, wf_index_affine(e->ix, thread, vector, 0), sum);
    wf_end_if(e, region);
}

void wf_emit_scatter_kernel(wf_emitter *e, const wf_hooks *hooks)
{
    const wf_plan *plan = e->plan;
    scatter s = {e,   e->b, hooks, plan->geometry.call.params, plan->steps.at[plan->operands[KEYS].step].type,
                 NULL};
    s.count = number(&s, plan->operands[KEYS].elements);
    (plan->intrinsic == &wf_keep_last    ? keep_last
     : plan->intrinsic == &wf_merge_runs ? merge_runs
                                         : sum_equals)(&s);
}
