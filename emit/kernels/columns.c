/* columns.c: reductions down columns. Neighbouring threads take neighbouring chunks, so the members of a team
 * are a row of the workgroup apart. */
#include "emit/core/team.h"

static void emit_column_share(wf_team *t, wf_index group, wf_column_share share)
{
    wf_emitter *e = t->e;
    const wf_team_geometry *g = t->g;
    int teams = e->plan->geometry.block / g->size;
    t->member = wf_index_div(e->ix, t->thread, teams);
    t->exchange = NULL;
    wf_index chunk = wf_index_mul_add(e->ix, group, teams, wf_index_mod(e->ix, t->thread, teams));
    wf_ir exists = wf_below(e, chunk, share.chunks);
    wf_index column = wf_index_affine(e->ix, chunk, share.vector, share.first);
    if (share.chunks != share.per_period &&
        wf_size_mul(e->sizes, share.per_period, share.vector) != e->plan->geometry.columns.period) {
        column =
            wf_index_affine(e->ix, wf_index_mod(e->ix, chunk, share.per_period), share.vector, share.first);
        column = wf_index_mul_add(e->ix, wf_index_div(e->ix, chunk, share.per_period),
                                  e->plan->geometry.columns.period, column);
    }

    /* A thread without columns must stay for the barriers, if there are any. */
    wf_region region = wf_begin_if(e, g->size == 1 ? exists : NULL);
    t->row = wf_new_piece(e, e->root, share.vector, g->size == 1 ? NULL : exists);
    wf_bind(e, t->row, WF_VAR_KEPT, column, 1);
    wf_emit_passes(t);
    wf_end_if(e, region);
}

void wf_emit_columns(wf_emitter *e, wf_ir group_number)
{
    wf_team *t = &(wf_team){0};
    wf_index group = wf_start_team(t, e, &e->plan->geometry.columns.team, group_number);
    wf_column_share whole = wf_share_columns(e->sizes, e->plan, false),
                    tail = wf_share_columns(e->sizes, e->plan, true);
    if (tail.groups == 0) {
        emit_column_share(t, group, whole);
        return;
    }
    wf_ir number = wf_index_ir(e, group), first_of_tail = wf_size_ir(e, whole.groups, e->index_type);
    wf_ir in_whole = wf_ir_below(e->b, number, first_of_tail);
    wf_region region = wf_begin_if(e, in_whole);
    emit_column_share(t, wf_variable(e, number, whole.groups), whole);
    wf_end_if(e, region);
    region = wf_begin_if(e, wf_ir_not(e->b, in_whole));
    emit_column_share(t, wf_variable(e, wf_ir_sub(e->b, number, first_of_tail), tail.groups), tail);
    wf_end_if(e, region);
}
