/* attention.c: finds a workgroup's request, its rows and the keys that they see, from lists on the device. */
#include "emit/kernels/attention.h"

#include "jit/attention.h"

static bool has(const wf_attender *a, wf_attention_part part) { return a->shape->steps[part] != WF_NONE; }
static wf_size all_rows(const wf_attender *a)
{
    return wf_size_mul(a->e->sizes, a->shape->queries, a->shape->group);
}
static int tile_rows(const wf_attender *a) { return a->t->waves * a->t->wave_rows; }
static wf_ir plus(const wf_attender *a, wf_ir x, int64_t y) { return wf_ir_add(a->e->b, x, index_of(a, y)); }

/* ---- For the other files ---- */

wf_ir wf_list_entry(const wf_attender *a, wf_attention_part part, wf_ir place, wf_size length)
{
    wf_piece *piece = wf_new_piece(a->e, a->e->root, 1, NULL);
    wf_bind(a->e, piece, WF_VAR_PLACE, wf_variable(a->e, place, length), 0);
    uint32_t trail = a->e->trail.count;
    wf_ir entry = wf_value_of(a->e, piece, a->shape->steps[part])->at[0];
    wf_forget(a->e,
              trail); /* a list of one entry would otherwise be loaded in one round, and not in the next */
    return entry;
}

/* The last query sits at the last key. */
wf_interval wf_keys_of_row(const wf_attender *a, wf_ir row)
{
    wf_emitter *e = a->e;
    row = wf_ir_min(e->b, row, plus(a, a->rows.end, -1));
    wf_ir query = wf_index_ir(e, wf_index_div(e->ix, wf_variable(e, row, all_rows(a)), a->shape->group));
    wf_ir ahead = wf_ir_add(e->b, wf_ir_sub(e->b, query, a->first_query), a->length);
    wf_interval keys = {index_of(a, 0), a->length};
    if (a->window)
        keys.first = excess(a, excess(a, ahead, a->queries), a->window);
    if (a->shape->is_causal)
        keys.end = excess(a, plus(a, ahead, 1), a->queries);
    if (a->shape->is_ragged)
        keys.end = wf_ir_min(e->b, keys.end, index_of(a, a->shape->keys));
    return keys;
}

wf_interval wf_keys_of_rows(const wf_attender *a, wf_interval rows)
{
    wf_builder *b = a->e->b;
    wf_interval keys = {wf_keys_of_row(a, rows.first).first, NULL};
    keys.end = wf_keys_of_row(a, plus(a, rows.end, -1)).end;
    if (!a->keys.end)
        return keys;
    keys.first = larger(a, keys.first, a->keys.first);
    keys.end = wf_ir_min(b, keys.end, a->keys.end);
    keys.end = wf_ir_select(b, wf_ir_below(b, rows.first, rows.end), keys.end, index_of(a, 0));
    return keys;
}

wf_interval wf_rounds_of(const wf_attender *a, wf_interval keys, int each)
{
    wf_builder *b = a->e->b;
    wf_interval rounds = {wf_ir_div(b, keys.first, each), NULL};
    rounds.end = wf_ir_div(b, plus(a, keys.end, each - 1), each);
    rounds.end = wf_ir_select(b, wf_ir_below(b, keys.first, keys.end), rounds.end, rounds.first);
    return rounds;
}

wf_piece *wf_row_piece(const wf_attender *a, wf_ir row, wf_ir end)
{
    wf_piece *piece = wf_new_piece(a->e, a->batch, 1, wf_ir_below(a->e->b, row, end));
    wf_bind(a->e, piece, WF_VAR_ROW, wf_variable(a->e, row, all_rows(a)), 0);
    return piece;
}

void wf_hoist(const wf_attender *a, wf_piece *piece, wf_attention_part part, uint32_t fixed)
{
    bool *needed = wf_no_steps(a->e);
    wf_need(a->e->plan, needed, a->shape->steps[part]);
    for (uint32_t i = 0; i < a->e->plan->steps.count; i++)
        if (needed[i] && !(a->e->plan->facts[i].uses & ~fixed))
            wf_value_of(a->e, piece, i);
}

wf_chunk wf_scores_of(const wf_attender *a, wf_piece *row, uint32_t step, wf_index key, wf_chunk products,
                      wf_ir active)
{
    wf_emitter *e = a->e;
    wf_piece *piece = wf_new_piece(e, row, products.count, active);
    wf_bind(e, piece, WF_VAR_COLUMN, key, 1);
    piece->values[a->shape->steps[WF_PART_PRODUCT]] = wf_arena_copy(e->arena, &products, 1, sizeof products);
    return wf_spread(wf_value_of(e, piece, step), products.count);
}

wf_update wf_begin_update(wf_emitter *e, wf_ir condition, wf_chunk *values, int count)
{
    wf_chunk *before = wf_arena_copy(e->arena, values, (size_t)count, sizeof *values);
    return (wf_update){wf_begin_if(e, condition), values, before, count};
}

void wf_end_update(wf_emitter *e, const wf_update *u)
{
    wf_block last = wf_end_if(e, u->region);
    for (int c = 0; c < u->count; c++)
        for (int i = 0; i < u->before[c].count; i++)
            if (u->values[c].at[i] != u->before[c].at[i])
                u->values[c].at[i] = wf_after_if(e, u->region, last, u->values[c].at[i], u->before[c].at[i]);
}

/* ---- Requests ---- */

/* An entry that is the same in all lanes. A negative one comes out as 2^31 or more. */
static wf_ir shared_entry(const wf_attender *a, wf_attention_part part, wf_ir place, wf_size length)
{
    return wf_ir_resize(a->e->b, wf_ir_uniform(a->e->b, wf_list_entry(a, part, place, length)),
                        a->e->index_type);
}

static wf_ir from_zero_to(const wf_attender *a, wf_ir entry, wf_ir most)
{
    wf_ir is_valid = wf_ir_below(a->e->b, entry, index_of(a, INT64_C(1) << 31));
    return wf_ir_min(a->e->b, wf_ir_select(a->e->b, is_valid, entry, index_of(a, 0)), most);
}

static wf_ir query_start(const wf_attender *a, wf_ir place)
{
    wf_ir entry = wf_list_entry(a, WF_PART_Q_START, place, wf_size_add(a->e->sizes, a->shape->requests, 1));
    return from_zero_to(a, wf_ir_resize(a->e->b, entry, a->e->index_type), index_of(a, a->shape->queries));
}

static wf_ir tiles_before(const wf_attender *a, wf_ir query)
{
    return wf_ir_div(a->e->b, wf_ir_mul(a->e->b, query, index_of(a, a->shape->group)), tile_rows(a));
}

/* Slot 0 has the rows before the first request, and the last slot those after the last. Slot s starts at the
 * largest q_start[j] with j < s, and its tiles at tiles_before(that) + s. So entry j puts every slot from
 * max(j + 1, tile + 1 - tiles_before(q_start[j])) on past this tile. */
static wf_ir find_slot(const wf_attender *a, wf_ir tile)
{
    wf_emitter *e = a->e;
    wf_ir entries = plus(a, index_of(a, a->shape->requests), 1);
    wf_chunk slot = wf_single(entries);
    wf_loop loop = wf_begin_loop(e, wf_index_ir(e, a->lane), entries, false, &slot, 1);
    wf_ir last = excess(a, tile, tiles_before(a, query_start(a, loop.counter)));
    slot.at[0] = wf_ir_min(e->b, slot.at[0], larger(a, loop.counter, last));
    wf_end_loop(e, &loop, index_of(a, e->target->wave_size));
    return wf_ir_wave_reduce(e->b, WF_COMBINE_MIN, e->index_type, slot.at[0], e->target->wave_size);
}

static wf_ir start_of_slot(const wf_attender *a, wf_ir slot)
{
    wf_emitter *e = a->e;
    wf_chunk start = wf_single(index_of(a, 0));
    wf_loop loop = wf_begin_loop(e, wf_index_ir(e, a->lane), slot, false, &start, 1);
    start.at[0] = larger(a, start.at[0], query_start(a, loop.counter));
    wf_end_loop(e, &loop, index_of(a, e->target->wave_size));
    return wf_ir_wave_reduce(e->b, WF_COMBINE_MAX, e->index_type, start.at[0], e->target->wave_size);
}

/* The keys that k, or the list of pages, holds from `start` on. */
static wf_ir room_after(const wf_attender *a, wf_ir start)
{
    wf_builder *b = a->e->b;
    wf_ir room = wf_ir_sub(b, index_of(a, a->shape->listed), start);
    if (!has(a, WF_PART_PAGE))
        return room;
    wf_ir most = wf_ir_int(b, WF_I64, WF_MAX_PAGED_KEYS);
    wf_ir size = wf_ir_min(b, wf_size_ir(a->e, a->shape->page_size, WF_I64), most);
    room = wf_ir_mul(b, wf_ir_min(b, wf_ir_resize(b, room, WF_I64), most), size);
    return wf_ir_resize(b, wf_ir_min(b, room, most), a->e->index_type);
}

static void find_ragged_keys(wf_attender *a, wf_ir request)
{
    wf_emitter *e = a->e;
    wf_size requests = a->shape->requests;
    wf_chunk found = {2, {index_of(a, 0), index_of(a, 0)}};
    wf_update update = wf_begin_update(e, wf_ir_below(e->b, request, index_of(a, requests)), &found, 1);
    wf_ir start = shared_entry(a, WF_PART_KV_START, request, requests);
    wf_ir length = shared_entry(a, WF_PART_KV_LEN, request, requests);
    found.at[0] = wf_ir_min(e->b, start, index_of(a, a->shape->listed));
    found.at[1] = from_zero_to(a, length, room_after(a, found.at[0]));
    wf_end_update(e, &update);
    a->start = found.at[0];
    a->length = found.at[1];
}

/* Gives the tile's number among those of its request. */
static wf_ir find_ragged_request(wf_attender *a, wf_ir tile)
{
    wf_builder *b = a->e->b;
    wf_ir slot = find_slot(a, tile), requests = index_of(a, a->shape->requests);
    a->first_query = start_of_slot(a, slot);
    wf_ir next = query_start(a, wf_ir_min(b, slot, requests));
    next = wf_ir_select(b, wf_ir_below(b, requests, slot), index_of(a, a->shape->queries), next);
    a->queries = excess(a, next, a->first_query);
    find_ragged_keys(a, plus(a, slot, -1));
    return wf_ir_sub(b, wf_ir_sub(b, tile, slot), tiles_before(a, a->first_query));
}

static void find_dense_request(wf_attender *a)
{
    a->first_query = index_of(a, 0);
    a->queries = index_of(a, a->shape->queries);
    a->length = index_of(a, a->shape->keys);
    if (!has(a, WF_PART_KV_LEN))
        return;
    wf_ir length = shared_entry(a, WF_PART_KV_LEN, wf_index_ir(a->e, a->request), a->shape->requests);
    a->length = from_zero_to(a, length, a->length);
}

/* ---- The workgroup ---- */

static wf_index take(wf_emitter *e, wf_index *number, wf_size extent)
{
    wf_index digit = wf_confined(e, wf_index_mod(e->ix, *number, extent), extent);
    *number = wf_index_div(e->ix, *number, extent);
    return digit;
}

/* Heads change fastest, so that on a chip of several dies each keeps to one cache. The last rows see the most
 * keys, so they start first. */
static void find_rows(wf_attender *a, wf_ir group)
{
    wf_emitter *e = a->e;
    const wf_attention_shape *shape = a->shape;
    wf_size tiles = e->plan->geometry.attention.tiles;
    wf_index rest = wf_variable(e, wf_ir_resize(e->b, group, e->index_type), e->plan->geometry.groups);
    a->first_column = wf_index_affine(e->ix, take(e, &rest, a->t->parts), a->t->columns, 0);
    a->head = take(e, &rest, shape->heads);
    a->split = take(e, &rest, splits_in_use(a));
    wf_ir tile = wf_index_ir(e, take(e, &rest, tiles));
    tile = wf_ir_sub(e->b, plus(a, index_of(a, tiles), -1), tile);
    a->request = wf_confined(e, rest, shape->is_ragged ? 1 : shape->requests);
    a->batch = wf_new_piece(e, e->root, 1, NULL);
    wf_bind(e, a->batch, WF_VAR_BATCH, wf_index_mul_add(e->ix, a->request, shape->heads, a->head), 0);
    if (shape->is_ragged)
        tile = find_ragged_request(a, tile);
    else
        find_dense_request(a);

    wf_ir heads = index_of(a, shape->group), first = wf_ir_mul(e->b, a->first_query, heads);
    wf_ir end = wf_ir_add(e->b, first, wf_ir_mul(e->b, a->queries, heads));
    a->rows.first = wf_ir_add(e->b, first, wf_ir_mul(e->b, tile, index_of(a, tile_rows(a))));
    a->rows.end = wf_ir_min(e->b, plus(a, a->rows.first, tile_rows(a)), end);
}

/* The splits take equal shares of the rounds that the tile has. */
static void find_keys(wf_attender *a)
{
    wf_builder *b = a->e->b;
    int each = a->t->keys;
    if (has(a, WF_PART_WINDOW))
        a->window = shared_entry(a, WF_PART_WINDOW, index_of(a, 0), 1);
    a->keys = wf_keys_of_rows(a, a->rows);
    if (a->t->splits == 1)
        return;
    wf_interval rounds = wf_rounds_of(a, a->keys, each);
    wf_size splits = splits_in_use(a), most = wf_size_add(a->e->sizes, a->shape->keys, a->t->splits);
    wf_ir count = wf_ir_add(b, wf_ir_sub(b, rounds.end, rounds.first), plus(a, index_of(a, splits), -1));
    wf_ir share = wf_index_ir(a->e, wf_index_div(a->e->ix, wf_variable(a->e, count, most), splits));
    share = larger(a, wf_ir_mul(b, share, index_of(a, each)), index_of(a, WF_LEAST_SPLIT_KEYS));
    wf_ir first = wf_ir_mul(b, share, wf_index_ir(a->e, a->split));
    first = wf_ir_add(b, first, wf_ir_mul(b, rounds.first, index_of(a, each)));
    a->keys.first = larger(a, a->keys.first, first);
    a->keys.end = wf_ir_min(b, a->keys.end, wf_ir_add(b, first, share));
}

void wf_emit_attention(wf_emitter *e, wf_ir group)
{
    const wf_attention_geometry *g = &e->plan->geometry.attention;
    wf_attender a = {.e = e, .shape = &g->shape, .t = &g->tiling};
    if (e->launch->pass) {
        wf_merge_splits(&a, group);
        return;
    }
    a.lane = wf_index_mod(e->ix, wf_thread_index(e), e->target->wave_size);
    find_rows(&a, group);
    wf_region region =
        wf_begin_if(e, a.shape->is_ragged ? wf_ir_below(e->b, a.rows.first, a.rows.end) : NULL);
    find_keys(&a);
    a.wave_rows = a.rows;
    if (a.t->waves > 1) {
        wf_ir wave = wf_ir_uniform(e->b, wf_ir_div(e->b, wf_ir_thread(e->b), e->target->wave_size));
        wf_ir before = wf_ir_mul(e->b, wf_ir_resize(e->b, wave, e->index_type), index_of(&a, a.t->wave_rows));
        a.wave_rows.first = wf_ir_add(e->b, a.rows.first, before);
        a.wave_rows.end = wf_ir_min(e->b, plus(&a, a.wave_rows.first, a.t->wave_rows), a.rows.end);
    }
    if (a.t->instruction)
        wf_attend_on_matrix_cores(&a);
    else
        wf_attend_on_vector_unit(&a, a.t->fragments, a.t->keys);
    wf_end_if(e, region);
}
