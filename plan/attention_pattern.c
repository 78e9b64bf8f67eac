/* attention_pattern.c: finds matmul(softmax(f(matmul(q, kT))), v) in a trace that spells it out. */
#include "jit/attention.h"
#include "plan/attention.h"

#include <string.h>

enum { MOST_NODES = 96 }; /* from one product to the other */

typedef struct {
    composer *x;
    const wf_node *nodes, *weights;
    wf_ref softmax, inner;
    bool is_reshaped;
    int budget;
} matcher;

/* Whether the node has a value for each query and key. Reshapes may regroup the axes before those. */
static bool is_like_weights(const matcher *m, const wf_node *node)
{
    wf_sizes *sizes = m->x->p->sizes;
    return node->rank >= 2 && wf_size_from_end(node, 1) == wf_size_from_end(m->weights, 1) &&
           wf_size_from_end(node, 2) == wf_size_from_end(m->weights, 2) &&
           wf_size_product(sizes, node->shape, node->rank) ==
               wf_size_product(sizes, m->weights->shape, m->weights->rank);
}

static bool stays_in_place(const matcher *m, const wf_node *node)
{
    bool is_pointwise =
        wf_ops[node->op].kind == WF_CLASS_POINTWISE || (node->op == WF_OP_CALL && !wf_is_kernel_call(node));
    return (is_pointwise || node->op == WF_OP_RESHAPE) && is_like_weights(m, node);
}

static wf_ref find_product(matcher *m, wf_ref ref)
{
    const wf_node *node = &m->nodes[ref];
    if (node->op == WF_OP_MATMUL && is_like_weights(m, node))
        return ref;
    wf_ref found = WF_NO_REF;
    for (int i = 0; i < node->arity && found == WF_NO_REF && stays_in_place(m, node) && m->budget-- > 0; i++)
        found = find_product(m, node->args[i]);
    return found;
}

/* The work on the scores must serve the softmax alone. */
static wf_reason why_not_private(matcher *m, wf_ref scores)
{
    bool *on_path = WF_NEW(m->x->p->arena, bool, scores - m->inner + 1);
    int64_t other_users = (int64_t)m->x->users[m->inner] - 1, count = 0;
    on_path[0] = true;
    for (wf_ref ref = m->inner + 1; ref <= scores; ref++) {
        const wf_node *node = &m->nodes[ref];
        int taken = 0;
        for (int i = 0; i < node->arity; i++)
            taken += node->args[i] >= m->inner && on_path[node->args[i] - m->inner];
        if (!taken || !stays_in_place(m, node))
            continue;
        on_path[ref - m->inner] = true;
        other_users += (int64_t)m->x->users[ref] - taken;
        m->is_reshaped |= node->op == WF_OP_RESHAPE;
        count++;
    }
    return other_users          ? WF_REASON_SCORES_USED
           : count > MOST_NODES ? WF_REASON_TOO_MANY_STEPS
                                : WF_REASON_NONE;
}

static bool may_multiply(const wf_node *product, wf_size head_size)
{
    wf_dtype dtype = product->operand_dtype;
    return (dtype == WF_F32 || dtype == WF_F16 || dtype == WF_BF16) && head_size >= 1 &&
           head_size <= WF_MAX_HEAD_SIZE;
}

static wf_reason why_not_attention(matcher *m, const wf_node *outer, bool is_shared)
{
    wf_ref scores = m->nodes[m->softmax].args[0];
    m->inner = find_product(m, scores);
    if (m->inner == WF_NO_REF || outer->rank != m->weights->rank ||
        memcmp(outer->shape, m->weights->shape, (outer->rank - 1u) * sizeof(wf_size)) != 0)
        return WF_REASON_NOT_SCORES;
    const wf_node *inner = &m->nodes[m->inner];
    if (!may_multiply(inner, wf_size_from_end(&m->nodes[inner->args[0]], 1)) ||
        !may_multiply(outer, wf_size_from_end(outer, 1)) || m->nodes[m->softmax].operand_dtype != WF_F32)
        return WF_REASON_HEADS;
    return is_shared ? WF_REASON_SCORES_USED : why_not_private(m, scores);
}

static wf_ref fuse(matcher *m, wf_ref product)
{
    composer *x = m->x;
    wf_ref inner_ref = x->expanded[m->inner];
    wf_prim(x->p, inner_ref)->node.op = WF_OP_SCORES;
    wf_prim(x->p, inner_ref)->anchor = false;
    wf_node inner = *node_of(x, inner_ref), outer = *node_of(x, product);
    int axes = m->is_reshaped || inner.rank != outer.rank
                   ? outer.rank - 2
                   : (int)wf_max(wf_batch_axes(x->p, &inner), wf_batch_axes(x->p, &outer));
    wf_attention_shape shape = {
        .requests = wf_size_product(x->p->sizes, outer.shape, axes),
        .heads = 1,
        .queries = wf_size_product(x->p->sizes, outer.shape + axes, outer.rank - 1 - axes),
        .group = 1,
        .keys = wf_size_from_end(&inner, 1),
        .depth = (int)wf_reduced_length(x->p, &inner),
        .width = (int)wf_size_from_end(&outer, 1),
        .dtype = inner.operand_dtype == outer.operand_dtype ? inner.operand_dtype : WF_F32,
        .is_strict = true};
    wf_ref scores = x->expanded[m->nodes[m->softmax].args[0]];
    wf_mark_virtual(x, inner_ref, scores);
    wf_ref first = x->p->graph.count;
    scores = reshaped(x, cast(x, scores, WF_F32), m->weights->rank, m->weights->shape);
    wf_mark_virtual(x, first, scores);
    return wf_add_attend(x, &outer, scores, outer.args[1], axes, NULL, shape);
}

wf_ref wf_match_attention(composer *x, wf_ref product)
{
    const wf_node *nodes = x->p->dag->nodes.at, *outer = &nodes[x->origin];
    matcher m = {x, nodes, &nodes[outer->args[0]], outer->args[0], .budget = MOST_NODES};
    bool is_shared = x->users[m.softmax] > 1;
    for (const wf_node *node = m.weights; m.budget-- > 0; node = &nodes[m.softmax]) {
        bool only_rounds =
            node->op == WF_OP_CAST && (node->dtype == outer->operand_dtype || node->dtype == WF_F32);
        if (!only_rounds && !(node->op == WF_OP_RESHAPE && is_like_weights(&m, &nodes[node->args[0]])))
            break;
        m.is_reshaped |= node->op == WF_OP_RESHAPE;
        m.softmax = node->args[0];
        is_shared |= x->users[m.softmax] > 1;
    }
    if (nodes[m.softmax].op != WF_OP_SOFTMAX || x->p->request->flags & WF_UNFUSED)
        return product;
    wf_reason reason = why_not_attention(&m, outer, is_shared);
    wf_prim(x->p, product)->not_attention = reason;
    return reason || node_of(x, x->expanded[m.inner])->op != WF_OP_MATMUL ? product : fuse(&m, product);
}
