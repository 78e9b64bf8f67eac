/* bound.c: adds anchors until no node pulls in more than one kernel can hold, so that lowering an anchor into
 * an empty plan always succeeds, in bounded time and stack. Also marks what is cheaper to keep than to redo.
 *
 * Adding up the operands' costs is quick but counts a shared operand twice. So a node is counted exactly only
 * when that estimate passes the limit, which keeps the pass linear.
 */
#include "base/hash.h"
#include "plan/planner.h"

typedef struct {
    uint32_t nodes, leaves;
} cost;

enum { SEEN_CELLS = 2048 };

/* A node is kept once it is made from four tensors of its own size, or from one and four reductions. */
enum { TENSOR_WEIGHT = 4, REDUCTION_WEIGHT = 3, KEEP_AT = 16 };

typedef struct {
    int count, weight, reductions;
    wf_ref at[KEEP_AT / REDUCTION_WEIGHT + 1];
} sources;

typedef struct {
    wf_planner *p;
    cost *costs, total;
    sources *sources;
    uint32_t walk;
    struct {
        uint64_t key;
        uint32_t walk;
    } seen[SEEN_CELLS];
} bounder;

static bool fits(cost c) { return c.nodes <= WF_ANCHOR_NODES && c.leaves <= WF_ANCHOR_LEAVES; }

static bool is_leaf(const wf_primitive *prim)
{
    return prim->anchor || prim->node.op == WF_OP_INPUT || prim->node.op == WF_OP_SCALAR;
}

static bool first_visit(bounder *b, uint64_t key)
{
    size_t at = key % SEEN_CELLS;
    for (; b->seen[at].walk == b->walk; at = (at + 1) % SEEN_CELLS)
        if (b->seen[at].key == key)
            return false;
    b->seen[at].key = key;
    b->seen[at].walk = b->walk;
    return true;
}

static void count_operands(bounder *b, wf_ref ref, uint64_t path);

/* A node is lowered once for each chain of views that leads to it. `path` stands for that chain. */
static void count(bounder *b, wf_ref ref, uint64_t path)
{
    if (!fits(b->total) || !first_visit(b, wf_mix(path, ref)))
        return;
    b->total.nodes++;
    if (is_leaf(wf_prim(b->p, ref)))
        b->total.leaves += first_visit(b, wf_mix(0, ref));
    else
        count_operands(b, ref, path);
}

static void count_operands(bounder *b, wf_ref ref, uint64_t path)
{
    const wf_node *node = &wf_prim(b->p, ref)->node;
    bool moves = node->op == WF_OP_STORE || node->op == WF_OP_MATMUL || wf_is_kernel_call(node) ||
                 wf_op_row(node->op)->kind == WF_CLASS_VIEW;
    for (int i = 0; i < node->arity; i++)
        count(b, node->args[i], moves ? wf_mix(wf_mix(path, ref), (uint64_t)i + 1) : path);
}

static cost cost_of(bounder *b, wf_ref ref)
{
    const wf_node *node = &wf_prim(b->p, ref)->node;
    cost estimate = {1, 0};
    for (int i = 0; i < node->arity; i++) {
        cost operand = is_leaf(wf_prim(b->p, node->args[i])) ? (cost){1, 1} : b->costs[node->args[i]];
        estimate.nodes += operand.nodes;
        estimate.leaves += operand.leaves;
    }
    if (fits(estimate))
        return estimate;
    b->walk++;
    b->total = (cost){1, 0};
    count_operands(b, ref, UINT64_C(1) << 63);
    return b->total;
}

static void cut_heaviest_operand(bounder *b, wf_ref ref, wf_reason reason)
{
    const wf_node *node = &wf_prim(b->p, ref)->node;
    wf_ref heaviest = WF_NO_REF;
    for (int i = 0; i < node->arity; i++) {
        wf_ref arg = node->args[i];
        if (!is_leaf(wf_prim(b->p, arg)) &&
            (heaviest == WF_NO_REF || b->costs[arg].nodes > b->costs[heaviest].nodes))
            heaviest = arg;
    }
    wf_prim(b->p, heaviest)->anchor = true;
    wf_prim(b->p, heaviest)->cut = reason;
}

static void add_source(bounder *b, wf_ref ref, wf_ref source)
{
    sources *own = &b->sources[ref];
    const wf_primitive *prim = wf_prim(b->p, source);
    int weight = wf_reduces(prim->node.op)                        ? REDUCTION_WEIGHT
                 : prim->elements == wf_prim(b->p, ref)->elements ? TENSOR_WEIGHT
                                                                  : 0;
    for (int i = 0; i < own->count; i++)
        if (own->at[i] == source)
            return;
    if (weight && own->weight < KEEP_AT) {
        own->at[own->count++] = source;
        own->weight += weight;
        own->reductions += wf_reduces(prim->node.op);
    }
}

/* A residual stream would otherwise be worked out afresh, from ever more terms, by every layer. */
static void note_sources(bounder *b, wf_ref ref)
{
    wf_primitive *prim = wf_prim(b->p, ref);
    for (int i = 0; i < prim->node.arity; i++) {
        wf_ref arg = prim->node.args[i];
        wf_primitive *operand = wf_prim(b->p, arg);
        /* What is worked out from reductions and then broadcast, as a norm's scale is, costs little to store.
         */
        if (!is_leaf(operand) && operand->elements != prim->elements && b->sources[arg].reductions)
            operand->keep_per_row = true;
        if (is_leaf(operand) || operand->worth_keeping)
            add_source(b, ref, arg);
        else
            for (int j = 0; j < b->sources[arg].count; j++)
                add_source(b, ref, b->sources[arg].at[j]);
    }
    prim->worth_keeping = b->sources[ref].weight >= KEEP_AT && prim->users > 1;
}

void wf_bound_anchors(wf_planner *p)
{
    bounder *b = WF_NEW(p->arena, bounder, 1);
    b->p = p;
    b->costs = WF_NEW(p->arena, cost, p->graph.count);
    b->sources = WF_NEW(p->arena, sources, p->graph.count);
    for (wf_ref ref = 0; ref < p->graph.count; ref++) {
        if (!wf_prim(p, ref)->users)
            continue;
        while (!fits(b->costs[ref] = cost_of(b, ref))) {
            bool too_long = b->costs[ref].nodes > WF_ANCHOR_NODES;
            cut_heaviest_operand(b, ref, too_long ? WF_REASON_TOO_MANY_STEPS : WF_REASON_TOO_MANY_BUFFERS);
        }
        note_sources(b, ref);
    }
}
