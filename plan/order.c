/* order.c: finds the primitives that some result needs, and the order in which fusion takes them.
 *
 * That is the trace's own order. What a rewrite has added comes just before its first user, and an output
 * comes just after its value, while the plan that has the value still has room for it.
 */
#include "plan/planner.h"
#include "plan/scatter.h"

#include <string.h>

static void count_users(wf_planner *p)
{
    WF_ARRAY(wf_ref) stack = {0};
    for (wf_ref ref = 0; ref < p->graph.count; ref++) {
        wf_primitive *prim = wf_prim(p, ref);
        memset(&prim->fused, 0, sizeof prim->fused);
        prim->anchor &= !prim->cut || prim->cut == WF_REASON_REDONE; /* other cuts are made afresh */
        prim->cut = prim->anchor ? prim->cut : WF_REASON_NONE;
        prim->users = prim->node.op == WF_OP_STORE && prim->elements != 0;
        if (prim->users)
            *WF_PUSH(p->arena, stack) = ref;
    }
    while (stack.count) {
        const wf_primitive *user = wf_prim(p, stack.at[--stack.count]);
        for (int i = 0; i < user->node.arity; i++)
            if (!wf_prim(p, user->node.args[i])->users++)
                *WF_PUSH(p->arena, stack) = user->node.args[i];
    }
}

typedef struct {
    wf_planner *p;
    bool *listed;
    wf_ref *first_output, *next_output; /* 0 for none: no store is the first primitive */
} lister;

static void list(lister *l, wf_ref ref)
{
    if (l->listed[ref])
        return;
    l->listed[ref] = true;
    const wf_node *node = &wf_prim(l->p, ref)->node;
    for (int i = 0; i < node->arity; i++)
        list(l, node->args[i]);
    *WF_PUSH(l->p->arena, l->p->order) = ref;
    for (wf_ref output = l->first_output[ref]; output; output = l->next_output[output])
        list(l, output);
}

/* The search for repeats in an input's keys goes first, so that their store can join its value's plan. */
static bool searches_an_input(const wf_planner *p, wf_ref ref)
{
    const wf_node *node = &wf_prim(p, ref)->node;
    if (node->op != WF_OP_CALL || node->intrinsic != &wf_keep_last)
        return false;
    do
        node = &wf_prim(p, node->args[0])->node;
    while (node->op == WF_OP_CAST || node->op == WF_OP_RESHAPE);
    return node->op == WF_OP_INPUT;
}

void wf_order_graph(wf_planner *p)
{
    uint32_t count = p->graph.count;
    lister l = {p, WF_NEW(p->arena, bool, count), WF_NEW(p->arena, wf_ref, count),
                WF_NEW(p->arena, wf_ref, count)};
    count_users(p);
    for (wf_ref ref = count; ref-- > 0;)
        if (wf_prim(p, ref)->users && wf_is_output(p, wf_prim(p, ref))) {
            l.next_output[ref] = l.first_output[wf_prim(p, ref)->node.args[0]];
            l.first_output[wf_prim(p, ref)->node.args[0]] = ref;
        }
    memset(&p->order, 0, sizeof p->order);
    for (wf_ref ref = 0; ref < count; ref++)
        if (wf_prim(p, ref)->users && searches_an_input(p, ref))
            list(&l, ref);
    for (wf_ref ref = 0; ref < count; ref++)
        if (wf_prim(p, ref)->users)
            list(&l, ref);
}
