/* attention_operands.c: finds each key's place in k and v, and loads runs of the three operands. */
#include "emit/kernels/attention.h"

static bool is_paged(const wf_attender *a) { return a->shape->steps[WF_PART_PAGE] != WF_NONE; }
static const wf_atom *atom_of(wf_index variable) { return variable->count ? variable->terms[0].atom : NULL; }

/* ---- Keys ---- */

static wf_ir within_round(const wf_attender *a, wf_ir key, wf_ir first_key, int keys)
{
    return wf_ir_resize(a->e->b, wf_ir_min(a->e->b, excess(a, key, first_key), index_of(a, keys)), WF_I32);
}

wf_round wf_open_round(const wf_attender *a, wf_ir number, int keys, wf_interval range)
{
    wf_emitter *e = a->e;
    const wf_attention_shape *shape = a->shape;
    wf_round round = {.number = wf_variable(e, number, wf_size_ceil_div(e->sizes, shape->keys, keys))};
    round.first_key = wf_index_affine(e->ix, round.number, keys, 0);
    wf_ir first_key = wf_index_ir(e, round.first_key);
    round.from = a->window ? within_round(a, range.first, first_key, keys) : NULL;
    round.until = within_round(a, range.end, first_key, keys);
    if (is_paged(a)) {
        wf_index last = wf_variable(e, wf_ir_sub(e->b, range.end, index_of(a, 1)), shape->keys);
        round.last_entry = wf_index_ir(e, wf_index_div(e->ix, last, shape->page_size));
    } else if (shape->is_ragged) {
        round.first_place = wf_variable(e, wf_ir_add(e->b, a->start, first_key), shape->pool);
    }
    return round;
}

static bool follows_only(wf_index x, const wf_atom *variable)
{
    for (int i = 0; i < x->count; i++)
        if (x->terms[i].atom->of ? !follows_only(x->terms[i].atom->of, variable)
                                 : x->terms[i].atom != variable)
            return false;
    return true;
}

static wf_page find_page(const wf_attender *a, wf_round *round, wf_index entry)
{
    wf_emitter *e = a->e;
    for (uint32_t i = 0; i < round->pages.count; i++)
        if (round->pages.at[i].entry == entry)
            return round->pages.at[i];
    wf_ir place = wf_ir_add(e->b, a->start, wf_ir_min(e->b, wf_index_ir(e, entry), round->last_entry));
    wf_ir number = wf_list_entry(a, WF_PART_PAGE, place, a->shape->listed);
    bool is_shared = follows_only(entry, atom_of(round->number));
    number = wf_ir_resize(e->b, is_shared ? wf_ir_uniform(e->b, number) : number, e->index_type);
    wf_ir pool = wf_ir_min(e->b, index_of(a, a->shape->pool), index_of(a, INT64_C(1) << 31));
    wf_page page = {entry, NULL, wf_ir_below(e->b, number, pool)};
    number = is_shared ? wf_ir_select(e->b, page.exists, number, index_of(a, 0)) : number;
    page.place = wf_variable(e, number, a->shape->pool);
    return *WF_PUSH(e->arena, round->pages) = page;
}

/* Where a whole wave is on one page, the scalar unit looks it up, and the lanes' offsets never change. */
wf_key wf_find_key(const wf_attender *a, wf_round *round, wf_index offset)
{
    wf_emitter *e = a->e;
    for (uint32_t i = 0; i < round->keys.count; i++)
        if (round->keys.at[i].offset == offset)
            return round->keys.at[i];
    wf_key key = {offset, wf_index_mul_add(e->ix, round->first_key, 1, offset),
                  .stepping = atom_of(round->number)};
    wf_ir until = round->until, own = wf_ir_resize(e->b, wf_index_ir(e, offset), WF_I32);
    if (is_paged(a)) {
        wf_page page = find_page(a, round, wf_index_div(e->ix, key.key, a->shape->page_size));
        key.place = page.place;
        key.stepping = follows_only(page.entry, key.stepping) ? atom_of(page.place) : NULL;
        until = wf_ir_select(e->b, page.exists, until, wf_ir_int(e->b, WF_I32, 0));
    } else if (round->first_place) {
        key.place = wf_index_mul_add(e->ix, round->first_place, 1, offset);
        key.stepping = atom_of(round->first_place);
    }
    key.active = wf_ir_below(e->b, own, until);
    if (round->from)
        key.active = wf_ir_and(e->b, key.active, wf_ir_not(e->b, wf_ir_below(e->b, own, round->from)));
    return *WF_PUSH(e->arena, round->keys) = key;
}

/* ---- Runs ---- */

static int head_size(const wf_attender *a, const wf_runs *runs)
{
    return runs->part == WF_PART_V ? a->shape->width : a->shape->depth;
}

/* No piece crosses the end of a head. */
static int piece_length(const wf_attender *a, const wf_runs *runs)
{
    return (int)wf_gcd(runs->length, head_size(a, runs));
}
static int pieces_per_run(const wf_attender *a, const wf_runs *runs)
{
    return runs->length / piece_length(a, runs);
}
int wf_run_count(const wf_attender *a, const wf_runs *runs)
{
    return (int)runs->pieces.count / pieces_per_run(a, runs);
}

static void add_run(const wf_attender *a, wf_runs *runs, wf_piece *outer, const wf_key *key, wf_index column,
                    wf_ir active)
{
    wf_emitter *e = a->e;
    for (int first = 0; first < runs->length; first += piece_length(a, runs)) {
        wf_index own = wf_index_affine(e->ix, column, 1, first);
        wf_ir is_inside = wf_below(e, own, head_size(a, runs));
        bool is_padding = wf_is_constant_bool(e, is_inside, false);
        wf_piece *piece = wf_new_piece(e, outer, piece_length(a, runs), wf_both(e, active, is_inside));
        piece->active = is_padding ? is_inside : piece->active;
        wf_bind(e, piece, WF_VAR_DEPTH, own, 1);
        if (key)
            wf_bind(e, piece, WF_VAR_COLUMN, key->key, 0);
        if (key && key->place)
            wf_bind(e, piece, WF_VAR_PLACE, key->place, 0);
        *WF_PUSH(e->arena, runs->pieces) = piece;
        *WF_PUSH(e->arena, runs->stepping) = key ? key->stepping : NULL;
    }
}

void wf_add_query_run(const wf_attender *a, wf_runs *runs, wf_piece *row, wf_index column)
{
    add_run(a, runs, row, NULL, column, NULL);
}

void wf_add_key_run(const wf_attender *a, wf_runs *runs, wf_key key, wf_index column, wf_ir wanted)
{
    add_run(a, runs, a->batch, &key, column, wf_both(a->e, key.active, wanted));
}

void wf_load_runs(const wf_attender *a, const wf_runs *runs, int first, int count)
{
    wf_emitter *e = a->e;
    bool *needed = wf_no_steps(e);
    wf_need(e->plan, needed, a->shape->steps[runs->part]);
    int end = (first + count) * pieces_per_run(a, runs);
    for (int from = first * pieces_per_run(a, runs), to = from; from < end; from = to) {
        while (to < end && runs->stepping.at[to] == runs->stepping.at[from])
            to++;
        e->stepping = runs->stepping.at[from];
        wf_prefetch(e, &runs->pieces.at[from], to - from, needed, 0);
    }
    e->stepping = NULL;
}

/* Where a piece is not active a load of its own gives zeros by itself, but other work may not. */
static wf_ir or_zero(const wf_attender *a, const wf_runs *runs, wf_piece *piece, wf_ir x)
{
    uint32_t step = a->shape->steps[runs->part];
    bool is_load = a->e->plan->steps.at[step].kind == WF_STEP_LOAD && wf_owner(a->e, piece, step) == piece;
    return is_load ? x : wf_ir_select(a->e->b, piece->active, x, wf_ir_zero_like(x));
}

static wf_chunk piece_values(const wf_attender *a, const wf_runs *runs, wf_piece *piece)
{
    return wf_spread(wf_value_of(a->e, piece, a->shape->steps[runs->part]), piece->count);
}

wf_chunk wf_run_values(const wf_attender *a, const wf_runs *runs, int number)
{
    wf_chunk values = {0};
    for (int p = 0; p < pieces_per_run(a, runs); p++) {
        wf_piece *piece = runs->pieces.at[number * pieces_per_run(a, runs) + p];
        wf_chunk own = piece_values(a, runs, piece);
        for (int i = 0; i < own.count; i++)
            values.at[values.count++] = or_zero(a, runs, piece, own.at[i]);
    }
    return values;
}

wf_ir wf_run_bits(const wf_attender *a, const wf_runs *runs, int number)
{
    bool is_whole = pieces_per_run(a, runs) == 1;
    wf_chunk values =
        is_whole ? piece_values(a, runs, runs->pieces.at[number]) : wf_run_values(a, runs, number);
    wf_ir raw = wf_ir_pack_exact(a->e->b, a->shape->dtype, &values);
    return is_whole ? or_zero(a, runs, runs->pieces.at[number], raw) : raw;
}
