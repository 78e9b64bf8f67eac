/* row_invariant.c: operands that are the same for all rows, such as a norm's weight, kept in LDS for a
 * workgroup.
 *
 * They are held in their compute type, so they are unpacked once too. A chunk of over 16 bytes is cut into
 * planes, in each of which neighbouring lanes are neighbours, so no two of them ask the same bank.
 */
#include "emit/emitter.h"

enum { PLANE_BYTES = 16 };

/* The access to the part of a chunk that starts at `element`. */
static wf_access plane_access(wf_emitter *e, uint32_t number, wf_index chunk, int element)
{
    const wf_team_geometry *g = &e->plan->geometry.rows.team;
    wf_dtype type = e->plan->steps.at[number].type;
    int size = wf_dtypes[type].bytes, count = g->vector * size < PLANE_BYTES ? g->vector : PLANE_BYTES / size;
    wf_ir offset = wf_index_ir(e, wf_index_affine(e->ix, chunk, (wf_size)count * size, 0));
    return (wf_access){.base = e->row_invariants[number],
                       .offset = wf_ir_resize(e->b, offset, WF_I32),
                       .extra = (int64_t)element * size * g->size * g->unroll,
                       .dtype = type,
                       .count = count,
                       .align = count * size};
}

static void write_row_invariant(wf_emitter *e, uint32_t number, wf_index chunk, const wf_chunk *values)
{
    for (int done = 0; done < e->plan->geometry.rows.team.vector;) {
        wf_access access = plane_access(e, number, chunk, done);
        wf_chunk part = {.count = access.count};
        for (int i = 0; i < access.count; i++)
            part.at[i] = wf_value_at(values, done++);
        wf_ir_store(e->b, &access, part, false);
    }
}

void wf_fill_row_invariants(wf_emitter *e, wf_index thread)
{
    const wf_plan *plan = e->plan;
    const wf_team_geometry *g = &plan->geometry.rows.team;
    int chunks = g->size * g->unroll;
    bool *invariant = wf_no_steps(e);
    e->row_invariants = WF_NEW(e->arena, wf_ir, plan->steps.count);
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        invariant[i] = wf_is_row_invariant(plan, i);
        if (invariant[i])
            e->row_invariants[i] =
                wf_ir_shared(e->b, chunks * g->vector * wf_dtypes[plan->steps.at[i].type].bytes);
    }

    wf_region fillers = wf_begin_if(e, wf_below(e, thread, chunks));
    wf_index chunk = wf_variable(e, wf_index_ir(e, thread), chunks);
    wf_piece *piece = wf_new_piece(e, e->root, g->vector, wf_below(e, chunk, plan->reduced / g->vector));
    wf_bind(e, piece, WF_VAR_REDUCED, wf_index_affine(e->ix, chunk, g->vector, 0), 1);
    wf_prefetch(e, &piece, 1, invariant, 0);
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (invariant[i])
            write_row_invariant(e, i, chunk, wf_value_of(e, piece, i));
    wf_end_if(e, fillers);
    wf_ir_barrier(e->b);
}

wf_chunk wf_read_row_invariant(wf_emitter *e, const wf_piece *piece, uint32_t number)
{
    wf_chunk values = {0};
    while (values.count < piece->count) {
        wf_access access = plane_access(e, number, piece->lds_chunk, values.count);
        wf_chunk part = wf_ir_unpack(e->b, access.dtype, access.count, wf_ir_load(e->b, &access));
        for (int i = 0; i < access.count; i++)
            values.at[values.count++] = wf_value_at(&part, i);
    }
    return values;
}
