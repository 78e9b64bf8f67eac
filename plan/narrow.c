/* narrow.c: computes only the rows that a slice or a gather uses.
 *
 * Pointwise work is done only where it is asked for, but a reduction is done for all of its rows. So where
 * nothing but a small selection uses a reduction, the selection moves in front of it.
 */
#include "plan/compose.h"

#include <math.h>

/* Each selection of a value gets its own copy of the work behind it. */
enum { DEEPEST = 200, MOST_SELECTIONS = 4 };

/* What its users ask of a primitive. */
typedef struct {
    uint32_t users;
    double selected; /* elements, or more than all unless every user is a selection along one axis */
    int selected_axis;
    wf_ref owner; /* the selected value whose selections all that is used of it follows from, or WF_NO_REF */
    int axis;     /* its axis that they then run along */
    bool pays;    /* it owns a reduction or a product */
    wf_ref selection, narrowed; /* its copy for the latest selection */
    int narrowed_axis;
} usage;

typedef struct {
    composer x;
    usage *usages;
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
    usage *own = &n->usages[ref];
    wf_primitive prim = *wf_prim(p, ref);
    n->x.origin = prim.origin;
    if (own->selection == n->selection && own->narrowed_axis == axis)
        return own->narrowed;
    own->selection = n->selection;
    own->narrowed_axis = axis;
    if (own->owner != n->root || depth == DEEPEST)
        return own->narrowed = select_here(n, ref, axis);
    wf_node node = prim.node;
    for (int i = 0; i < node.arity; i++) {
        int its_axis = axis_of_operand(p, &prim.node, i, axis);
        if (its_axis != UNTOUCHED)
            node.args[i] = narrowed(n, node.args[i], its_axis, depth + 1);
    }
    node.shape = with_length(&n->x, &node, axis, n->length);
    own->narrowed = wf_add_primitive(p, node, prim.stored, prim.origin);
    wf_prim(p, own->narrowed)->index64 |= prim.index64 && WF_SIZE_IS_DYNAMIC(prim.elements);
    return own->narrowed;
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
    wf_ref first = x->p->graph.count, rows = narrowed(n, n->root, 0, 0);
    /* A launch may gather more rows than there are. */
    if (!wf_size_at_most(x->p->sizes, n->length, node_of(x, n->root)->shape[0]))
        wf_widen_indices(x->p, first, wf_prim(x->p, ref)->elements, WF_GROWTH);
    /* A row that does not exist is zeros, and not what zeros would have made. */
    x->origin = origin;
    wf_node flags = *node_of(x, n->root);
    flags.dtype = WF_BOOL;
    wf_ref exists = select_here(n, filled(x, flags, 1), 0);
    replace(x, ref, ternary(x, WF_OP_WHERE, exists, rows, constant(x, node.dtype, 0)));
}

/* Several selections would each read a product's other operand again. */
static bool lets_pass(const narrower *n, wf_ref ref)
{
    const wf_node *node = node_of(&n->x, ref);
    const usage *own = &n->usages[ref];
    if (own->owner == WF_NO_REF || (node->op == WF_OP_MATMUL && n->usages[own->owner].users > 1))
        return false;
    for (int i = 0; i < node->arity; i++)
        if (axis_of_operand(n->x.p, node, i, own->axis) == BLOCKED)
            return false;
    return node->arity;
}

/* Once all users of the primitive have been visited. */
static void find_owner(narrower *n, wf_ref ref)
{
    wf_planner *p = n->x.p;
    const wf_node *node = node_of(&n->x, ref);
    usage *own = &n->usages[ref];
    double elements = (double)wf_typical(p->schedule, wf_prim(p, ref)->elements);
    if (!own->users) {
        own->owner = WF_NO_REF;
    } else if (own->users <= MOST_SELECTIONS && 2 * own->selected <= elements) {
        own->owner = ref;
        own->axis = own->selected_axis;
    }
    if (!lets_pass(n, ref))
        own->owner = WF_NO_REF;
    else if (wf_reduces(node->op) || node->op == WF_OP_MATMUL)
        n->usages[own->owner].pays = true;
    for (int i = 0; i < node->arity; i++) {
        usage *arg = &n->usages[node->args[i]];
        int axis = own->owner == WF_NO_REF ? BLOCKED : axis_of_operand(p, node, i, own->axis);
        bool is_first = !arg->users++, agrees = is_first || (arg->owner == own->owner && arg->axis == axis);
        bool selects = i == 0 && is_selection(node) && (is_first || arg->selected_axis == node->axis);
        arg->owner = axis >= 0 && agrees ? own->owner : WF_NO_REF;
        arg->axis = axis;
        arg->selected += selects ? elements : INFINITY;
        arg->selected_axis = node->axis;
    }
}

void wf_narrow_selections(wf_planner *p)
{
    narrower n = {.x.p = p, .usages = WF_NEW(p->arena, usage, p->graph.count)};
    for (uint32_t i = p->order.count; i-- > 0;)
        find_owner(&n, p->order.at[i]);
    for (uint32_t i = p->order.count; i-- > 0;) {
        const wf_node *node = &wf_prim(p, p->order.at[i])->node;
        if (is_selection(node) && n.usages[node->args[0]].pays)
            move_selection(&n, p->order.at[i]);
    }
}
