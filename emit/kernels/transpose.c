/* transpose.c: pointwise work in which each thread loads a square along one side and stores it along the
 * other. */
#include "emit/emitter.h"

/* One side of a transpose: the first is the fastest axis of the space. */
typedef struct {
    wf_size length, stride;
    int vector;
    wf_index chunk; /* this thread's */
} side;

static wf_piece *piece_at(wf_emitter *e, wf_index first, int count)
{
    wf_piece *piece = wf_new_piece(e, e->root, count, NULL);
    wf_bind(e, piece, WF_VAR_KEPT, first, 1);
    return piece;
}

/* Squares that hang over an edge are done an element at a time. */
static void emit_edge(wf_emitter *e, const side *sides, wf_index plane)
{
    int elements = sides[0].vector * sides[1].vector;
    wf_loop loop =
        wf_begin_loop(e, wf_ir_int(e->b, WF_I32, 0), wf_ir_int(e->b, WF_I32, elements), true, NULL, 0);
    wf_index element = wf_variable(e, loop.counter, elements);
    wf_index within[] = {wf_index_mod(e->ix, element, sides[0].vector),
                         wf_index_div(e->ix, element, sides[0].vector)};
    wf_ir inside = NULL;
    for (int s = 0; s < 2; s++) {
        wf_index at = wf_index_mul_add(e->ix, sides[s].chunk, sides[s].vector, within[s]);
        inside = wf_both(e, inside, wf_below(e, at, sides[s].length));
        plane = wf_index_mul_add(e->ix, wf_confined(e, at, sides[s].length), sides[s].stride, plane);
    }
    wf_region region = wf_begin_if(e, inside);
    wf_piece *piece = piece_at(e, plane, 1);
    wf_store_pieces(e, &piece, 1, wf_needed_by_stores(e, false));
    wf_end_if(e, region);
    wf_end_loop(e, &loop, wf_ir_int(e->b, WF_I32, 1));
}

static void emit_square(wf_emitter *e, const side *sides, wf_index plane)
{
    for (int s = 0; s < 2; s++)
        plane = wf_index_mul_add(e->ix, wf_chunk_start(e, sides[s].chunk, sides[s].vector, sides[s].length),
                                 sides[s].stride, plane);
    wf_piece *rows[WF_MAX_CHUNK];
    for (int row = 0; row < sides[1].vector; row++)
        rows[row] = piece_at(e, wf_index_affine(e->ix, plane, 1, wf_size_mul(e->sizes, sides[1].stride, row)),
                             sides[0].vector);
    wf_store_pieces(e, rows, sides[1].vector, wf_needed_by_stores(e, false));
}

void wf_emit_transpose(wf_emitter *e, wf_ir group_number)
{
    const wf_geometry *g = &e->plan->geometry;
    const wf_transpose_geometry *t = &g->transpose;
    wf_index group = wf_variable(e, group_number, g->groups);
    wf_index thread = wf_variable(e, wf_ir_thread(e->b), g->block);
    side sides[2];
    for (int s = 0; s < 2; s++)
        sides[s] = (side){t->sides[s].axis.extent, t->sides[s].axis.stride, t->sides[s].vector, NULL};
    int tile_threads = t->sides[0].lanes * t->sides[1].lanes;
    wf_index rest =
        wf_index_mul_add(e->ix, group, g->block / tile_threads, wf_index_div(e->ix, thread, tile_threads));
    wf_ir whole = NULL, starts_inside = NULL;
    bool has_edge = false;
    for (int s = 0; s < 2; s++) {
        wf_size chunks,
            tiles = wf_size_ceil_div(e->sizes, sides[s].length, (wf_size)sides[s].vector * t->sides[s].lanes);
        sides[s].chunk = wf_index_mul_add(e->ix, wf_index_mod(e->ix, rest, tiles), t->sides[s].lanes,
                                          wf_index_mod(e->ix, thread, t->sides[s].lanes));
        rest = wf_index_div(e->ix, rest, tiles);
        thread = wf_index_div(e->ix, thread, t->sides[s].lanes);
        has_edge |= !wf_size_divides(e->sizes, sides[s].length, sides[s].vector, &chunks);
        whole = wf_both(e, whole,
                        wf_below(e, sides[s].chunk, wf_size_div(e->sizes, sides[s].length, sides[s].vector)));
        chunks = wf_size_ceil_div(e->sizes, sides[s].length, sides[s].vector);
        starts_inside = wf_both(e, starts_inside, wf_below(e, sides[s].chunk, chunks));
    }

    /* What is left numbers the plane: its place between the two sides, and outside them. */
    wf_size planes =
        wf_size_div(e->sizes, e->plan->kept, wf_size_mul(e->sizes, sides[0].length, sides[1].length));
    wf_size between = wf_size_div(e->sizes, sides[1].stride, sides[0].length);
    wf_region any = wf_begin_if(e, wf_both(e, starts_inside, wf_below(e, rest, planes)));
    rest = wf_confined(e, rest, planes);
    wf_index plane = wf_index_affine(e->ix, wf_index_mod(e->ix, rest, between), sides[0].length, 0);
    plane = wf_index_mul_add(e->ix, wf_index_div(e->ix, rest, between),
                             wf_size_mul(e->sizes, sides[1].stride, sides[1].length), plane);

    wf_region region = wf_begin_if(e, has_edge ? whole : NULL);
    emit_square(e, sides, plane);
    wf_end_if(e, region);
    if (has_edge && whole) {
        region = wf_begin_if(e, wf_ir_not(e->b, whole));
        emit_edge(e, sides, plane);
        wf_end_if(e, region);
    }
    wf_end_if(e, any);
}
