/* regroup.c: other ways to group the additions of a reduction. Each is tried on plans that it might help, and
 * is kept if the model then likes the schedule better. All change the order of additions, so none is tried
 * under WF_BATCH_INVARIANT. */
#include "plan/compose.h"

#include <math.h>

static bool is_reduction_of(const wf_primitive *prim, const wf_plan *plan)
{
    return prim->fused.home == plan && wf_reduces(prim->node.op);
}

/* Calls `rewrite` on each of the plan's reductions, and says whether any changed. */
static bool for_reductions(wf_planner *p, const wf_plan *plan,
                           bool (*rewrite)(composer *, wf_ref, const void *), const void *how)
{
    bool changed = false;
    for (uint32_t i = 0; i < plan->steps.count && plan->form == WF_REDUCTION_PLAN; i++) {
        wf_ref ref = plan->primitives.at[i];
        if (plan->steps.at[i].kind == WF_STEP_REDUCE && is_reduction_of(wf_prim(p, ref), plan))
            changed |= rewrite(&(composer){.p = p, .origin = wf_prim(p, ref)->origin}, ref, how);
    }
    return changed;
}

static int outer_op(int op) { return op == WF_OP_SUM_OF_SQUARES ? WF_OP_SUM : op; }

/* ---- Stores that only share a reduction's loads, in a launch of their own ---- */

/* Such a store saves a read, but must follow the row, wherever that lies in its memory. */
bool wf_part_stores(wf_planner *p, const wf_plan *plan)
{
    bool is_scattered = false, changed = false;
    for (uint32_t i = 0; i < plan->steps.count && plan->form == WF_REDUCTION_PLAN; i++) {
        const wf_step *step = &plan->steps.at[i];
        is_scattered |= step->kind == WF_STEP_STORE && !step->per_row && !plan->facts[i].level &&
                        wf_innermost_scale(step->index, WF_VAR_REDUCED) != 1 &&
                        wf_innermost_scale(step->index, WF_VAR_KEPT) != 1;
    }
    for (wf_ref ref = 0; is_scattered && ref < p->graph.count; ref++) {
        wf_primitive *prim = wf_prim(p, ref);
        if (prim->node.op == WF_OP_STORE && prim->fused.home == plan && prim->fused.after != plan &&
            !prim->apart)
            changed = prim->apart = true;
    }
    return changed;
}

/* ---- A short reduction as pointwise work, which fuses with anything ---- */

static bool write_out(composer *x, wf_ref ref, const void *unused)
{
    (void)unused;
    wf_node node = *node_of(x, ref);
    wf_ref terms =
        node.op == WF_OP_SUM_OF_SQUARES ? binary(x, WF_OP_MUL, node.args[0], node.args[0]) : node.args[0];
    replace(x, ref, written_out(x, outer_op(node.op), terms, node.axis));
    return true;
}

bool wf_write_out_reductions(wf_planner *p, const wf_plan *plan)
{
    return plan->reduced <= WF_SHORT_REDUCTION && for_reductions(p, plan, write_out, NULL);
}

/* ---- Reductions over two axes as one, so that what follows can stay in their launch ---- */

static bool join_axes(composer *x, wf_ref ref, const void *unused)
{
    (void)unused;
    wf_node outer = *node_of(x, ref), inner = *node_of(x, outer.args[0]);
    if (!wf_reduces(inner.op) || outer_op(inner.op) != outer.op || wf_prim(x->p, outer.args[0])->users > 1)
        return false;
    int first = (int)wf_min(outer.axis, inner.axis), last = (int)wf_max(outer.axis, inner.axis);
    wf_ref terms = axis_moved(x, inner.args[0], first, last - 1);
    wf_node moved = *node_of(x, terms);
    wf_size *shape =
        with_length(x, &moved, last, wf_size_mul(x->p->sizes, moved.shape[last - 1], moved.shape[last]));
    shape[last - 1] = 1;
    replace(x, ref, reduced(x, inner.op, reshaped(x, terms, moved.rank, shape), last));
    return true;
}

bool wf_join_reductions(wf_planner *p, const wf_plan *plan)
{
    return for_reductions(p, plan, join_axes, NULL);
}

/* ---- Squared distances without waiting for their centre ---- */

enum { MOST_VIEWS = 8 };

typedef struct {
    wf_node at[MOST_VIEWS];
    int count;
} views;

static wf_ref under_views(const composer *x, wf_ref ref, views *passed)
{
    while ((node_of(x, ref)->op == WF_OP_RESHAPE || node_of(x, ref)->op == WF_OP_PERMUTE) &&
           passed->count < MOST_VIEWS) {
        passed->at[passed->count++] = *node_of(x, ref);
        ref = node_of(x, ref)->args[0];
    }
    return ref;
}

static wf_ref through_views(composer *x, wf_ref ref, const wf_node *like, const views *passed)
{
    wf_node node = view_of(x, WF_OP_EXPAND, ref);
    node.rank = like->rank;
    node.shape = like->shape;
    ref = add_view(x, node);
    for (int i = passed->count; i-- > 0;) {
        node = passed->at[i];
        node.args[0] = ref;
        ref = add_view(x, node);
    }
    return ref;
}

static bool is_square(const composer *x, const wf_node *node)
{
    if (node->op != WF_OP_POW)
        return node->op == WF_OP_MUL && node->args[0] == node->args[1];
    const wf_node *power = node_of(x, node->args[1]);
    power = power->op == WF_OP_CAST ? node_of(x, power->args[0]) : power;
    return power->op == WF_OP_CONSTANT &&
           (wf_dtypes[power->dtype].kind == WF_KIND_FLOAT ? power->number.f == 2 : power->number.i == 2);
}

/* Whether the plan subtracts, in this primitive, something that is the same all along the row. */
static bool subtracts_per_row(const wf_plan *plan, wf_ref ref)
{
    int found = 0, per_row = 0;
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->primitives.at[i] == ref && plan->steps.at[i].kind == WF_STEP_OP) {
            found++;
            per_row += !(plan->facts[plan->steps.at[i].args[1]].uses & WF_REDUCED);
        }
    return found && found == per_row;
}

static wf_ref is_finite(composer *x, wf_ref value)
{
    return binary(x, WF_OP_LT, unary(x, WF_OP_ABS, value), constant(x, type_of(x, value), INFINITY));
}

/* With c the row's own mean, e = sum(x - c) and d = c - m:
 *     sum(x - m) = e + n d        sum((x - m)^2) = sum((x - c)^2) + d (2 e + n d)
 * None of these sums needs m, so they can be taken in the launch that starts on m, and x is read once. */
static bool recentre(composer *x, wf_ref ref, const void *plan)
{
    wf_node node = *node_of(x, ref);
    views passed = {0};
    wf_ref terms = under_views(x, node.args[0], &passed);
    bool squares = node.op == WF_OP_SUM && is_square(x, node_of(x, terms));
    terms = squares ? under_views(x, node_of(x, terms)->args[0], &passed) : terms;
    wf_node distance = *node_of(x, terms);
    if (outer_op(node.op) != WF_OP_SUM || wf_dtypes[node.dtype].kind != WF_KIND_FLOAT ||
        distance.op != WF_OP_SUB || !subtracts_per_row(plan, terms))
        return false;
    const wf_plan *awaited = wf_prim(x->p, distance.args[1])->fused.after;
    if (!awaited || awaited == plan)
        return false;
    wf_ref values = through_views(x, distance.args[0], &distance, &passed), zero = constant(x, node.dtype, 0);
    wf_ref m = sliced(x, through_views(x, distance.args[1], &distance, &passed), node.axis, 0, 1, 1);
    wf_ref n = length_of(x, values, node.axis);
    wf_ref c = reduced(x, WF_OP_SUM, binary(x, WF_OP_MUL, values, unary(x, WF_OP_RECIP, n)), node.axis);
    c = ternary(x, WF_OP_WHERE, is_finite(x, c), c, zero);
    values = binary(x, WF_OP_SUB, values, c);
    wf_ref e = reduced(x, WF_OP_SUM, values, node.axis), d = binary(x, WF_OP_SUB, c, m);
    wf_ref total = ternary(x, WF_OP_FMA, n, d, e);
    if (squares || node.op == WF_OP_SUM_OF_SQUARES) {
        wf_ref own = reduced(x, WF_OP_SUM_OF_SQUARES, values, node.axis);
        total = unary(x, WF_OP_RELU, ternary(x, WF_OP_FMA, d, binary(x, WF_OP_ADD, total, e), own));
        /* An infinite x gives infinity, unless m is NaN or that same infinity. */
        wf_ref clash =
            ternary(x, WF_OP_WHERE, is_finite(x, m), zero, unary(x, WF_OP_ABS, binary(x, WF_OP_SUB, e, m)));
        total = ternary(x, WF_OP_WHERE, is_finite(x, own), total, binary(x, WF_OP_ADD, own, clash));
    }
    replace(x, ref, total);
    return true;
}

bool wf_recentre_reductions(wf_planner *p, const wf_plan *plan)
{
    return !WF_SIZE_IS_DYNAMIC(plan->reduced) && for_reductions(p, plan, recentre, plan);
}

/* ---- Reductions in the order of memory ---- */

/* The axes that the plan's space has in memory: those of `kept` and then those of `reduced`, each outermost
 * first. */
typedef struct {
    int count, kept, block; /* the first level runs over axis `block` */
    wf_size shape[WF_MAX_RANK];
    double strides[WF_MAX_RANK];
} digits;

static bool add_digits(wf_planner *p, wf_index x, int variable, wf_size whole, digits *d)
{
    for (bool found = true; whole != 1 && found;) {
        found = false;
        for (int t = 0; t < x->count && !found; t++) {
            wf_axis axis;
            wf_size extent;
            found = wf_axis_of(x->terms[t].atom, variable, &axis) && axis.stride != whole &&
                    d->count < WF_MAX_RANK - 1 && wf_size_divides(p->sizes, whole, axis.stride, &extent) &&
                    x->terms[t].atom->extent == extent;
            if (found) {
                d->shape[d->count] = extent;
                d->strides[d->count++] = (double)wf_typical(p->schedule, x->terms[t].scale);
                whole = axis.stride;
            }
        }
    }
    return whole == 1;
}

/* The first level takes the longest reduced axis, or as much of it as a team keeps in registers. */
static bool choose_block(wf_planner *p, digits *d)
{
    enum { ROW_BLOCK = 4096, COLUMN_BLOCK = 256, SHORTEST_BLOCK = 32 };
    d->block = d->kept;
    for (int i = d->kept; i < d->count; i++)
        d->block =
            wf_typical(p->schedule, d->shape[i]) > wf_typical(p->schedule, d->shape[d->block]) ? i : d->block;
    wf_size length = d->shape[d->block], block = d->strides[d->block] == 1 ? ROW_BLOCK : COLUMN_BLOCK;
    while (block >= SHORTEST_BLOCK && !wf_size_divides(p->sizes, length, block, NULL))
        block -= block > SHORTEST_BLOCK * 8 ? 8 : 1;
    if (block < SHORTEST_BLOCK || block == length)
        return d->count - d->kept > 1;
    for (int i = d->count++; i > d->block; i--) {
        d->shape[i] = d->shape[i - 1];
        d->strides[i] = d->strides[i - 1];
    }
    d->shape[d->block] = wf_size_div(p->sizes, length, block);
    d->strides[d->block] *= (double)block;
    d->shape[++d->block] = block;
    return true;
}

/* Reduces axis `block` of the digits, with all axes in the order of their strides. */
static wf_ref reduced_in_order(composer *x, const wf_node *node, const digits *d)
{
    uint8_t order[WF_MAX_RANK] = {0}, back[WF_MAX_RANK] = {0};
    for (int i = 0; i < d->count; i++) {
        for (int j = 0; j < d->count; j++)
            back[i] += d->strides[j] > d->strides[i] || (d->strides[j] == d->strides[i] && j < i);
        order[back[i]] = (uint8_t)i;
    }
    wf_ref terms = reshaped(x, axis_moved(x, node->args[0], node->axis, node->rank - 1), d->count, d->shape);
    return permuted(x, reduced(x, node->op, permuted(x, terms, order), back[d->block]), back);
}

/* The digits of the plan's first load that has them all; false if none does. */
static bool find_digits(wf_planner *p, const wf_plan *plan, digits *d)
{
    for (uint32_t i = 0; i < plan->steps.count && plan->form == WF_REDUCTION_PLAN; i++) {
        const wf_step *step = &plan->steps.at[i];
        *d = (digits){0};
        if (step->kind != WF_STEP_LOAD || !add_digits(p, step->index, WF_VAR_KEPT, plan->kept, d))
            continue;
        d->kept = d->block = d->count;
        if (add_digits(p, step->index, WF_VAR_REDUCED, plan->reduced, d))
            return true;
    }
    return false;
}

static bool reorder(composer *x, wf_ref ref, const void *how)
{
    wf_node node = *node_of(x, ref);
    replace(x, ref, reduced_in_order(x, &node, how));
    return true;
}

/* Neighbouring threads take neighbouring rows, which a permute may have moved far apart. */
bool wf_reorder_rows(wf_planner *p, const wf_plan *plan)
{
    digits d;
    bool in_order = true;
    if (!find_digits(p, plan, &d) || d.count != d.kept + 1)
        return false;
    for (int i = 1; i < d.kept; i++)
        in_order &= d.strides[i - 1] >= d.strides[i];
    return !in_order && for_reductions(p, plan, reorder, &d);
}

static bool in_two_levels(composer *x, wf_ref ref, const void *how)
{
    const digits *d = how;
    wf_node node = *node_of(x, ref);
    wf_ref blocks = reduced_in_order(x, &node, d);
    wf_size shape[] = {wf_prim(x->p, ref)->elements,
                       wf_size_product(x->p->sizes, node_of(x, blocks)->shape + d->kept, d->count - d->kept)};
    replace(x, ref, reduced(x, outer_op(node.op), reshaped(x, blocks, 2, shape), 1));
    return true;
}

/* For an axis that is scattered over memory, or a row that is read once for each pass. */
bool wf_split_reductions(wf_planner *p, const wf_plan *plan)
{
    digits d;
    if (!find_digits(p, plan, &d))
        return false;
    bool rereads = plan->passes > 1 && !plan->geometry.rows.team.in_registers;
    return (d.count - d.kept > 1 || rereads) && choose_block(p, &d) &&
           for_reductions(p, plan, in_two_levels, &d);
}
