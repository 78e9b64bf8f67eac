/* narrow.c: computes only the rows that a slice or a gather uses.
 *
 * Pointwise work is done only where it is asked for, but a reduction is done for all of its rows. So where
 * nothing but a small selection uses a reduction, the selection moves in front of it.
 */
#include "plan/compose.h"

#include <math.h>

enum { DEEPEST = 200 };

typedef struct {
    wf_ref selection, result;
    int axis;
} moved;

typedef struct {
    composer x;
    wf_ref *owner; /* the selected value that all of a primitive's uses go through, or WF_NO_REF */
    moved *memo;
    wf_ref selection, root;
    wf_node how; /* the slice, or a gather with a flat index */
    wf_size length;
} narrower;

static bool is_selection(const wf_node *node) { return node->op == WF_OP_SLICE || node->op == WF_OP_GATHER; }

static wf_ref select_here(narrower *n, wf_ref ref, int axis)
{
    if (n->how.op == WF_OP_SLICE)
        return sliced(&n->x, ref, axis, n->how.start, n->length, n->how.step);
    ref = axis_moved(&n->x, ref, axis, 0);
    wf_node node = view_of(&n->x, WF_OP_GATHER, ref);
    node.args[node.arity++] = n->how.args[1];
    node.shape = with_length(&n->x, &node, 0, n->length);
    return axis_moved(&n->x, add_view(&n->x, node), 0, axis);
}

/* The axis of a reshape's operand that is the same as this one of its result, or -1. */
static int axis_before_reshape(wf_planner *p, const wf_node *node, const wf_node *operand, int axis)
{
    wf_size before = wf_size_product(p->sizes, node->shape, axis);
    for (int i = 0; i < operand->rank; i++)
        if (operand->shape[i] == node->shape[axis] && wf_size_product(p->sizes, operand->shape, i) == before)
            return i;
    return -1;
}

enum { UNTOUCHED = -2, BLOCKED = -1 };

/* The operand's axis that runs with this axis of the node. */
static int axis_of_operand(wf_planner *p, const wf_node *node, int number, int axis)
{
    const wf_node *operand = &wf_prim(p, node->args[number])->node;
    wf_op_class kind = wf_op_row(node->op)->kind;
    if (kind == WF_CLASS_POINTWISE || node->op == WF_OP_EXPAND) {
        int own = axis - (node->rank - operand->rank);
        return own < 0 || operand->shape[own] == 1 ? UNTOUCHED : own;
    }
    if (kind == WF_CLASS_REDUCTION || node->op == WF_OP_SLICE || node->op == WF_OP_CONCAT)
        return axis == node->axis || operand->shape[axis] != node->shape[axis] ? BLOCKED : axis;
    if (node->op == WF_OP_GATHER && axis < wf_prim(p, node->args[1])->node.rank)
        return number ? axis : UNTOUCHED;
    if (node->op == WF_OP_MATMUL && axis >= node->rank - 2) /* a has the rows, and b the columns */
        return axis - (node->rank - 2) == number ? operand->rank - 2 + number : UNTOUCHED;
    if (node->op == WF_OP_RESHAPE)
        return axis_before_reshape(p, node, operand, axis);
    return node->op == WF_OP_PERMUTE ? node->axes[axis] : BLOCKED;
}

static wf_ref narrowed(narrower *n, wf_ref ref, int axis, int depth)
{
    wf_planner *p = n->x.p;
    if (n->memo[ref].selection == n->selection && n->memo[ref].axis == axis)
        return n->memo[ref].result;
    wf_primitive prim = *wf_prim(p, ref);
    int axes[WF_NODE_OPERANDS];
    bool passes = prim.node.arity && n->owner[ref] == n->root && depth < DEEPEST;
    for (int i = 0; i < prim.node.arity; i++) {
        axes[i] = axis_of_operand(p, &prim.node, i, axis);
        passes &= axes[i] != BLOCKED;
    }
    for (int i = 0; passes && i < prim.node.arity; i++)
        if (axes[i] != UNTOUCHED)
            prim.node.args[i] = narrowed(n, prim.node.args[i], axes[i], depth + 1);
    n->x.origin = prim.origin;
    prim.node.shape = with_length(&n->x, &prim.node, axis, n->length);
    wf_ref result =
        passes ? wf_add_primitive(p, prim.node, prim.stored, prim.origin) : select_here(n, ref, axis);
    n->memo[ref] = (moved){n->selection, result, axis};
    return result;
}

static void move_selection(narrower *n, wf_ref ref)
{
    composer *x = &n->x;
    wf_node node = n->how = *node_of(x, ref);
    wf_ref origin = x->origin = wf_prim(x->p, ref)->origin;
    n->selection = ref;
    n->root = node.args[0];
    if (node.op == WF_OP_SLICE) {
        n->length = node.shape[node.axis];
        replace(x, ref, narrowed(n, n->root, node.axis, 0));
        return;
    }
    n->length = wf_prim(x->p, node.args[1])->elements;
    n->how.args[1] = reshaped(x, node.args[1], 1, &n->length);
    wf_ref rows = narrowed(n, n->root, 0, 0);
    /* A row that does not exist is zeros, and not what zeros would have made. */
    x->origin = origin;
    wf_node flags = *node_of(x, n->root);
    flags.dtype = WF_BOOL;
    wf_ref exists = select_here(n, filled(x, flags, 1), 0);
    replace(x, ref, ternary(x, WF_OP_WHERE, exists, rows, constant(x, node.dtype, 0)));
}

void wf_narrow_selections(wf_planner *p)
{
    uint32_t count = p->graph.count;
    narrower n = {.x.p = p, .owner = WF_NEW(p->arena, wf_ref, count), .memo = WF_NEW(p->arena, moved, count)};
    double *selected =
        WF_NEW(p->arena, double, count); /* elements, or more than all if any user is no selection */
    uint32_t *seen = WF_NEW(p->arena, uint32_t, count);
    bool *pays = WF_NEW(p->arena, bool, count);
    for (uint32_t i = p->order.count; i-- > 0;) {
        wf_ref ref = p->order.at[i];
        const wf_primitive *prim = wf_prim(p, ref);
        double elements = (double)wf_typical(p->schedule, prim->elements);
        if (!seen[ref] || 2 * selected[ref] <= elements)
            n.owner[ref] = seen[ref] ? ref : WF_NO_REF;
        if (n.owner[ref] != WF_NO_REF && (wf_reduces(prim->node.op) || prim->node.op == WF_OP_MATMUL))
            pays[n.owner[ref]] = true;
        for (int a = 0; a < prim->node.arity; a++) {
            wf_ref arg = prim->node.args[a];
            selected[arg] += a == 0 && is_selection(&prim->node) ? elements : INFINITY;
            n.owner[arg] = !seen[arg]++ || n.owner[arg] == n.owner[ref] ? n.owner[ref] : WF_NO_REF;
        }
    }
    for (uint32_t i = p->order.count; i-- > 0;) {
        const wf_node *node = &wf_prim(p, p->order.at[i])->node;
        if (is_selection(node) && pays[node->args[0]])
            move_selection(&n, p->order.at[i]);
    }
}
