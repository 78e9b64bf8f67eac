/* scan.c: running sums across a team, in a fixed order. */
#include "emit/core/team.h"

static wf_ir plus(wf_emitter *e, wf_type type, wf_ir x, wf_ir y)
{
    return wf_ir_combine(e->b, WF_COMBINE_SUM, type, wf_single(x), wf_single(y)).at[0];
}

static wf_ir word_of(wf_emitter *e, wf_index x) { return wf_ir_resize(e->b, wf_index_ir(e, x), WF_I32); }

/* What the lane so far back has, or 0 if that is in another run of `width` lanes. */
static wf_ir from_earlier(wf_team *t, wf_type type, wf_ir x, int distance, int width)
{
    wf_builder *b = t->e->b;
    wf_ir back = wf_ir_int(b, WF_I32, distance);
    wf_ir is_first = wf_ir_below(b, word_of(t->e, wf_index_mod(t->e->ix, t->thread, width)), back);
    wf_ir theirs = wf_ir_from_lane(b, x, wf_ir_sub(b, word_of(t->e, t->thread), back));
    return wf_ir_select(b, is_first, wf_ir_constant(b, type, (wf_number){0}), theirs);
}

static wf_scanned scan_lanes(wf_team *t, wf_type type, wf_ir x, int width)
{
    wf_builder *b = t->e->b;
    for (int distance = 1; distance < width; distance *= 2)
        x = plus(t->e, type, from_earlier(t, type, x, distance, width), x);
    wf_ir before = from_earlier(t, type, x, 1, width);
    wf_ir last = wf_ir_or(b, word_of(t->e, t->thread), wf_ir_int(b, WF_I32, width - 1));
    return (wf_scanned){before, wf_ir_from_lane(b, x, last)};
}

wf_scanned wf_scan_team(wf_team *t, wf_type type, wf_ir x, int size)
{
    wf_emitter *e = t->e;
    int wave = e->target->wave_size, waves = size / wave, bytes = wf_dtypes[type].bytes;
    wf_scanned lanes = scan_lanes(t, type, x, waves ? wave : size);
    if (waves <= 1)
        return lanes;
    wf_ir totals = wf_ir_shared(e->b, waves * bytes);
    wf_index own = wf_index_div(e->ix, t->thread, wave), read = wf_index_mod(e->ix, t->thread, waves);
    wf_region leader = wf_begin_if(e, wf_below(e, wf_index_mod(e->ix, t->thread, wave), 1));
    wf_ir_shared_store(e->b, totals, word_of(e, wf_index_affine(e->ix, own, bytes, 0)), lanes.total);
    wf_end_if(e, leader);
    wf_ir_barrier(e->b);
    x = wf_ir_shared_load(e->b, totals, word_of(e, wf_index_affine(e->ix, read, bytes, 0)), type);
    wf_scanned all = scan_lanes(t, type, x, waves);
    return (wf_scanned){plus(e, type, wf_ir_from_lane(e->b, all.before, word_of(e, own)), lanes.before),
                        all.total};
}
