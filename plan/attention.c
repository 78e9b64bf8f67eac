/* attention.c: expands the attention op to matmul(softmax(f(matmul(q, kT))), v).
 *
 * The scores are [sequences, Hkv, Lq, G, Lk], so the G heads that share a head of k and v are rows of one
 * product. A ragged batch is one sequence, in which each request has some of the rows.
 */
#include "plan/attention.h"

#include "jit/attention.h"

#include <float.h>
#include <math.h>

enum { SCORE_RANK = 5, BATCH_AXES = 2 };

typedef struct {
    composer *x;
    const wf_node *node;
    wf_attention_shape shape;
    int leading; /* axes of the result before its last three */
    wf_size sequences;
} expander;

static wf_ref arg(const expander *a, int which) { return wf_attention_arg(a->node, which); }
static bool has(const expander *a, int which) { return arg(a, which) != WF_NO_REF; }
static wf_size from_end(const expander *a, int which, int back)
{
    return wf_size_from_end(node_of(a->x, arg(a, which)), back);
}

void wf_mark_virtual(composer *x, wf_ref first, wf_ref last)
{
    for (wf_ref ref = first; ref <= last; ref++) {
        wf_primitive *prim = wf_prim(x->p, ref);
        bool is_virtual = prim->node.op == WF_OP_SCORES || prim->node.op == WF_OP_PAGED;
        for (int i = 0; i < prim->node.arity && !prim->anchor; i++)
            is_virtual |= wf_prim(x->p, prim->node.args[i])->is_virtual;
        prim->is_virtual = is_virtual;
        prim->index64 &= !is_virtual;
    }
}

wf_ref wf_add_attend(composer *x, const wf_node *like, wf_ref scores, wf_ref v, int batch_axes,
                     const wf_ref *lists, wf_attention_shape shape)
{
    wf_node node = {WF_OP_ATTEND,       .arity = 2,           .args = {scores, v}, .dtype = WF_F32,
                    .rank = like->rank, .shape = like->shape, .axis = batch_axes};
    for (int part = WF_PART_WINDOW; part < WF_ATTENTION_PARTS; part++) {
        wf_ref list = lists ? lists[part - WF_PART_WINDOW] : WF_NO_REF;
        shape.steps[part] = list == WF_NO_REF ? WF_NONE : node.arity; /* until it is lowered */
        if (list != WF_NO_REF)
            node.args[node.arity++] = list;
    }
    wf_ref o = add(x, node);
    wf_ref lse = add(x, (wf_node){WF_OP_LSE, .arity = 1, .args = {o}, .dtype = WF_F32, .rank = like->rank,
                                  .shape = with_length(x, like, like->rank - 1, 1)});
    wf_prim(x->p, o)->attention = wf_arena_copy(x->p->arena, &shape, 1, sizeof shape);
    wf_prim(x->p, o)->anchor = wf_prim(x->p, lse)->anchor = true;
    return o;
}

/* ---- Operands ---- */

/* With the result's leading axes before its last `kept`, unless it is the same for all of them. */
static wf_ref for_each_sequence(const expander *a, wf_ref value, int kept, wf_size *sequences)
{
    wf_node node = view_of(a->x, WF_OP_EXPAND, value);
    *sequences = wf_size_product(a->x->p->sizes, node.shape, (int)wf_max(0, node.rank - kept));
    if (*sequences == 1 || *sequences == a->sequences)
        return value;
    wf_size *shape = copy_shape(a->x, a->node);
    for (int back = 1; back <= kept; back++)
        shape[a->leading + kept - back] = wf_size_from_end(&node, back);
    node.rank = (uint8_t)(a->leading + kept);
    node.shape = shape;
    *sequences = a->sequences;
    return add_view(a->x, node);
}

static wf_ref queries(const expander *a)
{
    const wf_attention_shape *s = &a->shape;
    wf_ref q = cast(a->x, arg(a, WF_Q), s->dtype);
    q = reshaped(a->x, q, SCORE_RANK, (wf_size[]){a->sequences, s->queries, s->heads, s->group, s->depth});
    return permuted(a->x, q, (uint8_t[]){0, 2, 1, 3, 4});
}

/* As [sequences, Hkv, 1, Lk, size]. */
static wf_ref keys_or_values(const expander *a, int which)
{
    const wf_attention_shape *s = &a->shape;
    wf_size size = from_end(a, which, 1), sequences = 1;
    wf_ref rows = cast(a->x, arg(a, which), s->dtype);
    if (s->is_ragged) {
        rows = reshaped(a->x, rows, 4, (wf_size[]){s->pool, s->page_size, s->heads, size});
        wf_node paged = view_of(a->x, WF_OP_PAGED, rows);
        paged.shape = wf_arena_copy(a->x->p->arena, (wf_size[]){1, s->keys, s->heads, size}, 4, sizeof size);
        rows = add_view(a->x, paged);
    } else {
        rows = for_each_sequence(a, rows, 3, &sequences);
    }
    rows = reshaped(a->x, rows, SCORE_RANK, (wf_size[]){sequences, s->keys, s->heads, 1, size});
    return permuted(a->x, rows, (uint8_t[]){0, 2, 3, 1, 4});
}

/* From a shape that broadcasts to [.., H, Lq, Lk], to one that broadcasts to the scores. */
static wf_ref like_scores(const expander *a, int which, wf_dtype dtype)
{
    wf_size shape[] = {1, 1, 1, from_end(a, which, 2), from_end(a, which, 1)};
    wf_ref value = for_each_sequence(a, cast(a->x, arg(a, which), dtype), 3, &shape[0]);
    if (from_end(a, which, 3) != 1) {
        shape[1] = a->shape.heads;
        shape[2] = a->shape.group;
    }
    return permuted(a->x, reshaped(a->x, value, SCORE_RANK, shape), (uint8_t[]){0, 1, 3, 2, 4});
}

static wf_ref number(const expander *a, int which)
{
    wf_ref value = cast(a->x, arg(a, which), WF_F32);
    return node_of(a->x, value)->rank ? reshaped(a->x, value, 0, NULL) : value;
}

static wf_ref scores(const expander *a)
{
    composer *x = a->x;
    const wf_attention_shape *s = &a->shape;
    wf_size shape[] = {a->sequences, s->heads, s->queries, s->group, s->keys};
    wf_node product = {WF_OP_SCORES, .arity = 2, .dtype = WF_F32, .operand_dtype = s->dtype,
                       .rank = SCORE_RANK};
    product.shape = wf_arena_copy(x->p->arena, shape, SCORE_RANK, sizeof *shape);
    product.args[0] = queries(a);
    product.args[1] = permuted(x, keys_or_values(a, WF_K), (uint8_t[]){0, 1, 2, 4, 3});
    wf_ref score = add(x, product);
    score = binary(x, WF_OP_MUL, score, number(a, WF_SCORE_SCALE));
    if (has(a, WF_SOFTCAP)) {
        wf_ref cap = number(a, WF_SOFTCAP);
        score = binary(x, WF_OP_MUL, score, unary(x, WF_OP_RECIP, cap));
        score = binary(x, WF_OP_MUL, unary(x, WF_OP_TANH, score), cap);
    }
    if (has(a, WF_BIAS))
        score = binary(x, WF_OP_ADD, score, like_scores(a, WF_BIAS, WF_F32));
    if (has(a, WF_MASK)) {
        wf_ref hidden = constant(x, WF_F32, -INFINITY);
        score = ternary(x, WF_OP_WHERE, like_scores(a, WF_MASK, WF_BOOL), score, hidden);
    }
    return score;
}

/* As i32 with one axis. What is beyond that range stays out of every range. */
static wf_ref list(const expander *a, int which)
{
    composer *x = a->x;
    wf_ref value = arg(a, which);
    if (value == WF_NO_REF)
        return value;
    if (type_of(x, value) == WF_I64 || type_of(x, value) == WF_U32) {
        value = cast(x, value, WF_I64);
        value = binary(x, WF_OP_MAXIMUM, value, integer(x, -1));
        value = binary(x, WF_OP_MINIMUM, value, integer(x, INT32_MAX));
    }
    value = cast(x, value, WF_I32);
    wf_size length = wf_prim(x->p, value)->elements;
    if (which == WF_KV_LEN && !a->shape.is_ragged)
        value = for_each_sequence(a, value, 0, &length);
    return reshaped(x, value, 1, &length);
}

static wf_attention_shape shape_of(const expander *a)
{
    wf_sizes *sizes = a->x->p->sizes;
    wf_attention_shape s = {.requests = a->sequences,
                            .heads = from_end(a, WF_K, 2),
                            .queries = from_end(a, WF_Q, 3),
                            .keys = from_end(a, WF_K, 3),
                            .depth = (int)from_end(a, WF_K, 1),
                            .width = (int)from_end(a, WF_V, 1),
                            .dtype = a->node->operand_dtype,
                            .is_ragged = has(a, WF_Q_START)};
    s.is_causal = has(a, WF_CAUSAL) && s.queries != 1;
    wf_size_divides(sizes, from_end(a, WF_Q, 2), s.heads, &s.group);
    if (!s.is_ragged)
        return s;
    s.requests = wf_size_sub(sizes, from_end(a, WF_Q_START, 1), 1);
    s.pool = from_end(a, WF_K, has(a, WF_PAGES) ? 4 : 3);
    s.page_size = has(a, WF_PAGES) ? from_end(a, WF_K, 3) : 1;
    s.listed = has(a, WF_PAGES) ? from_end(a, WF_PAGES, 1) : s.pool;
    s.keys = wf_size_mul(sizes, s.listed, s.page_size);
    if (has(a, WF_PAGES)) /* a list may name a page many times, so no tensor bounds the product */
        s.keys = wf_size_min(sizes, s.keys, WF_MAX_PAGED_KEYS);
    for (int i = WF_BIAS; i <= WF_MASK && s.keys != 0; i++)
        s.keys = has(a, i) && from_end(a, i, 1) != 1 ? from_end(a, i, 1) : s.keys;
    return s;
}

/* ---- The result ---- */

/* A sink is one more weight in the sum, so it follows from the result without it. */
static void add_sink(const expander *a, wf_ref *o, wf_ref *lse)
{
    composer *x = a->x;
    wf_ref sink = reshaped(x, cast(x, arg(a, WF_SINK), WF_F32), 2, (wf_size[]){from_end(a, WF_SINK, 1), 1});
    wf_ref peak = binary(x, WF_OP_MAXIMUM, *lse, sink);
    peak = binary(x, WF_OP_MAXIMUM, peak, constant(x, WF_F32, -FLT_MAX));
    wf_ref own = unary(x, WF_OP_EXP_OF_NEGATIVE, binary(x, WF_OP_SUB, *lse, peak));
    wf_ref total =
        binary(x, WF_OP_ADD, own, unary(x, WF_OP_EXP_OF_NEGATIVE, binary(x, WF_OP_SUB, sink, peak)));
    *lse = binary(x, WF_OP_ADD, peak, unary(x, WF_OP_LOG, total));
    total = binary(x, WF_OP_MAXIMUM, total, constant(x, WF_F32, 1)); /* it is less only if it is 0 */
    *o = binary(x, WF_OP_MUL, *o, binary(x, WF_OP_DIV, own, total));
}

wf_ref wf_expand_attention(composer *x, const wf_node *node)
{
    expander a = {x, node, .leading = node->rank - 3};
    a.sequences = wf_size_product(x->p->sizes, node->shape, a.leading);
    a.shape = shape_of(&a);
    wf_ref o, lse;
    if (a.shape.keys == 0 || a.shape.requests == 0) {
        wf_node column = *node;
        column.shape = with_length(x, node, node->rank - 1, 1);
        o = filled(x, *node, 0);
        lse = filled(x, column, -INFINITY);
    } else {
        static const int listed[] = {WF_WINDOW, WF_Q_START, WF_KV_START, WF_KV_LEN, WF_PAGES};
        wf_ref lists[WF_COUNT(listed)], first = x->p->graph.count;
        for (size_t i = 0; i < WF_COUNT(listed); i++)
            lists[i] = list(&a, listed[i]);
        wf_ref score = scores(&a), v = keys_or_values(&a, WF_V);
        wf_mark_virtual(x, first, v);
        o = wf_add_attend(x, node, score, v, BATCH_AXES, lists, a.shape);
        lse = o + 1;
    }
    if (has(&a, WF_SINK))
        add_sink(&a, &o, &lse);
    x->lse[x->origin] = reshaped(x, lse, node->rank - 1, node->shape);
    return o;
}
