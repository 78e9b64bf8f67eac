/* attention.c: the dtypes and shapes of attention, and its defaults. docs/attention.md says what it means. */
#include "jit/attention.h"

#include "jit/number.h"
#include "jit/recorder.h"

#include <math.h>

const char *const wf_attention_keywords[] = {"q",       "k",        "v",      "scale", "causal",
                                             "window",  "softcap",  "bias",   "mask",  "sink",
                                             "q_start", "kv_start", "kv_len", "pages"};

typedef struct {
    wf_recorder *r;
    wf_ref args[WF_ATTENTION_OPERANDS];
} call;

static bool has(const call *c, int which) { return c->args[which] != WF_NO_REF; }
static const wf_node *arg(const call *c, int which) { return wf_node_at(c->r, c->args[which]); }

static _Noreturn void refuse(const call *c, wf_status status, int which, const char *why)
{
    const wf_node *x = arg(c, which);
    wf_refuse(c->r, status, "%s is %s%s, but %s", wf_attention_keywords[which], wf_dtypes[x->dtype].name,
              wf_shape_text(c->r, x->rank, x->shape), why);
}

static void check_broadcast(const call *c, int which, int rank, const wf_size *shape)
{
    if (has(c, which))
        wf_check_broadcast(c->r, wf_attention_keywords[which], arg(c, which), rank, shape);
}

static void check_dtypes(const call *c)
{
    for (int i = 0; i < WF_ATTENTION_OPERANDS; i++) {
        wf_dtype_kind kind = has(c, i) ? wf_dtypes[arg(c, i)->dtype].kind : WF_KIND_INT;
        if (kind == WF_KIND_BLOCK)
            refuse(c, WF_ERR_DTYPE, i, "a block type cannot be used as it is; dequantize it first");
        if ((i >= WF_Q_START || i == WF_WINDOW) && kind != WF_KIND_INT)
            refuse(c, WF_ERR_DTYPE, i, "it must be an integer");
    }
    wf_dtype dtype = arg(c, WF_Q)->dtype;
    if (dtype != WF_F32 && dtype != WF_F16 && dtype != WF_BF16)
        refuse(c, WF_ERR_DTYPE, WF_Q, "it must be f32, f16 or bf16; cast it first");
    if (has(c, WF_MASK) && arg(c, WF_MASK)->dtype != WF_BOOL)
        refuse(c, WF_ERR_DTYPE, WF_MASK, "it must be bool; give numbers to add as bias");
}

/* ---- q, k and v ---- */

static void check_heads(const call *c)
{
    const wf_node *q = arg(c, WF_Q), *k = arg(c, WF_K), *v = arg(c, WF_V);
    for (int i = WF_Q; i <= WF_V; i++) {
        wf_size size = wf_size_from_end(arg(c, i), 1);
        if (size < 1 || size > WF_MAX_HEAD_SIZE)
            refuse(c, WF_ERR_LIMIT, i, "a head size must be a number from 1 to 1024, and not a dim");
    }
    if (wf_size_from_end(q, 1) != wf_size_from_end(k, 1))
        refuse(c, WF_ERR_SHAPE, WF_K, "its head size, the last axis, must be that of q");
    for (int back = 2; back <= 3 + has(c, WF_PAGES); back++)
        if (wf_size_from_end(k, back) != wf_size_from_end(v, back))
            refuse(c, WF_ERR_SHAPE, WF_V, "it must have the keys and the heads of k");
    if (!wf_size_divides(c->r->dag.sizes, wf_size_from_end(q, 2), wf_size_from_end(k, 2), NULL))
        refuse(c, WF_ERR_SHAPE, WF_K, "its heads, the last axis but one, must divide those of q at all dims");
}

static void check_ranks(const call *c)
{
    bool is_ragged = has(c, WF_Q_START);
    if (!is_ragged && (has(c, WF_PAGES) || has(c, WF_KV_START)))
        wf_refuse(c->r, WF_ERR_ARGUMENT,
                  "kv_start and pages need q_start; for one query each, it is iota([requests + 1], axis=0)");
    for (int i = WF_Q; i <= WF_V; i++) {
        bool is_paged = i != WF_Q && has(c, WF_PAGES);
        if (is_ragged ? arg(c, i)->rank != 3 + is_paged : arg(c, i)->rank < 3)
            refuse(c, WF_ERR_SHAPE, i,
                   is_paged    ? "with pages it must be [pages, page size, heads, head size]"
                   : is_ragged ? "with q_start it must be [tokens, heads, head size]"
                               : "it must be [.., tokens, heads, head size]");
    }
}

static void check_dense(const call *c)
{
    const wf_node *q = arg(c, WF_Q);
    int leading = q->rank - 3;
    for (int i = WF_K; i <= WF_V; i++)
        for (int back = 4; back <= arg(c, i)->rank; back++) {
            wf_size size = wf_size_from_end(arg(c, i), back);
            if (back > q->rank || (size != 1 && size != wf_size_from_end(q, back)))
                refuse(c, WF_ERR_SHAPE, i, "the axes before its last three must broadcast to those of q");
        }
    check_broadcast(c, WF_KV_LEN, leading, q->shape);
    wf_tensor_type scores = wf_type_of(q);
    scores.shape[leading] = q->shape[leading + 1];
    scores.shape[leading + 1] = q->shape[leading];
    scores.shape[leading + 2] = wf_size_from_end(arg(c, WF_K), 3);
    check_broadcast(c, WF_BIAS, scores.rank, scores.shape);
    check_broadcast(c, WF_MASK, scores.rank, scores.shape);
}

/* ---- Ragged batches ---- */

static wf_ref sliced(wf_recorder *r, wf_ref list, wf_size start, wf_size stop)
{
    wf_value value = wf_value_of(r, list);
    wf_recording step = {WF_OP_SLICE,    .count = 1,   .operands = &value,
                         .start = start, .stop = stop, .step = 1};
    return (wf_ref)wf_rule_view(r, &step);
}

static wf_ref applied(wf_recorder *r, wf_opcode op, wf_ref a, wf_value b)
{
    wf_recording step = {op, .count = 2, .operands = (wf_value[]){wf_value_of(r, a), b}};
    return (wf_ref)wf_rule_pointwise(r, &step);
}

static wf_ref from_zero_to_i32_max(wf_recorder *r, wf_ref x)
{
    x = applied(r, WF_OP_MAXIMUM, x, wf_value_of(r, wf_literal(r, WF_I64, (wf_number){.i = 0})));
    return applied(r, WF_OP_MINIMUM, x, wf_value_of(r, wf_literal(r, WF_I64, (wf_number){.i = INT32_MAX})));
}

/* Each request's keys end where those of the next start. It is worked out in i64, where nothing wraps. */
static void derive_lengths(call *c, wf_size bounds)
{
    wf_recorder *r = c->r;
    if (arg(c, WF_KV_START)->shape[0] != bounds)
        refuse(c, WF_ERR_SHAPE, WF_KV_START, "without kv_len it must be as long as q_start");
    wf_ref list = from_zero_to_i32_max(r, wf_cast_node(r, c->args[WF_KV_START], WF_I64));
    wf_ref starts = sliced(r, list, 0, wf_size_sub(r->dag.sizes, bounds, 1));
    wf_ref ends = sliced(r, list, 1, bounds);
    wf_recording size = {WF_OP_SIZE, .start = has(c, WF_PAGES) ? arg(c, WF_K)->shape[1] : 1};
    wf_ref counts = applied(r, WF_OP_SUB, ends, wf_value_of(r, starts));
    c->args[WF_KV_LEN] = applied(r, WF_OP_MUL, counts, wf_rule_leaf(r, &size));
}

static void check_ragged(call *c)
{
    for (int i = WF_Q_START; i <= WF_PAGES; i++)
        if (has(c, i) && arg(c, i)->rank != 1)
            refuse(c, WF_ERR_SHAPE, i, "with q_start it must have one axis; reshape it to [-1]");
    wf_size bounds = arg(c, WF_Q_START)->shape[0], requests = wf_size_sub(c->r->dag.sizes, bounds, 1);
    wf_require(c->r, 1, bounds, "q_start has one entry more than there are requests");
    if (!has(c, WF_KV_START) && has(c, WF_PAGES))
        wf_refuse(c->r, WF_ERR_ARGUMENT, "pages needs kv_start, which says where each request's pages start");
    if (!has(c, WF_KV_START))
        c->args[WF_KV_START] = c->args[WF_Q_START];
    if (!has(c, WF_KV_LEN))
        derive_lengths(c, bounds);
    wf_require(c->r, requests, arg(c, WF_KV_START)->shape[0], "kv_start has an entry for each request");
    if (!wf_require_equal(c->r, requests, arg(c, WF_KV_LEN)->shape[0],
                          "kv_len has an entry for each request"))
        refuse(c, WF_ERR_SHAPE, WF_KV_LEN, "it must have one entry less than q_start");

    wf_size scores[] = {arg(c, WF_Q)->shape[1], arg(c, WF_Q)->shape[0], 1};
    for (int i = WF_BIAS; i <= WF_MASK; i++) {
        scores[2] = has(c, i) && scores[2] == 1 ? wf_size_from_end(arg(c, i), 1) : scores[2];
        check_broadcast(c, i, 3, scores);
    }
}

/* ---- Numbers ---- */

static double constant_of(const call *c, int which)
{
    const wf_node *x = arg(c, which);
    if (x->op != WF_OP_CONSTANT)
        refuse(c, WF_ERR_ARGUMENT, which, "it must be a number that is known when the trace is recorded");
    return wf_number_cast(x->number, x->dtype, WF_F64).f;
}

/* An option that is off is left out, so that equal calls are one node. */
static void settle_numbers(call *c)
{
    for (int i = WF_SCORE_SCALE; i <= WF_SOFTCAP; i++)
        if (has(c, i) && wf_size_product(c->r->dag.sizes, arg(c, i)->shape, arg(c, i)->rank) != 1)
            refuse(c, WF_ERR_SHAPE, i, "it must be one number");
    if (has(c, WF_SOFTCAP) && !(constant_of(c, WF_SOFTCAP) >= 0 && isfinite(constant_of(c, WF_SOFTCAP))))
        wf_refuse(c->r, WF_ERR_ARGUMENT, "softcap must be finite and above 0, or 0 for none");
    if (has(c, WF_SOFTCAP) && constant_of(c, WF_SOFTCAP) == 0)
        c->args[WF_SOFTCAP] = WF_NO_REF;
    if (has(c, WF_CAUSAL) && constant_of(c, WF_CAUSAL) == 0)
        c->args[WF_CAUSAL] = WF_NO_REF;
    if (has(c, WF_WINDOW) && arg(c, WF_WINDOW)->op == WF_OP_CONSTANT && constant_of(c, WF_WINDOW) < 0)
        c->args[WF_WINDOW] = WF_NO_REF;
    wf_number usual = {.f = 1 / sqrt((double)wf_size_from_end(arg(c, WF_Q), 1))};
    if (!has(c, WF_SCORE_SCALE))
        c->args[WF_SCORE_SCALE] = wf_literal(c->r, WF_F64, usual);
}

/* ---- The rules ---- */

static wf_ref attention(wf_recorder *r, const wf_recording *step)
{
    call c = {.r = r};
    for (int i = 0; i < WF_ATTENTION_OPERANDS; i++)
        c.args[i] = i <= WF_V || step->operands[i] ? wf_ref_of(r, step->operands[i]) : WF_NO_REF;
    check_dtypes(&c);
    check_ranks(&c);
    check_heads(&c);
    settle_numbers(&c);
    if (has(&c, WF_Q_START))
        check_ragged(&c);
    else
        check_dense(&c);
    wf_tensor_type type = wf_type_of(arg(&c, WF_Q));
    check_broadcast(&c, WF_SINK, 1, &type.shape[type.rank - 2]);
    type.shape[type.rank - 1] = wf_size_from_end(arg(&c, WF_V), 1);
    wf_check_shape(r, type.dtype, type.rank, type.shape);

    wf_node node = {WF_OP_ATTENTION, .rank = (uint8_t)type.rank, .shape = type.shape};
    node.dtype = node.operand_dtype = type.dtype;
    for (int i = 0; i < WF_ATTENTION_OPERANDS; i++)
        if (has(&c, i)) {
            node.args[node.arity++] = c.args[i];
            node.decl |= 1u << i;
        }
    return wf_intern(r, node);
}

static wf_ref lse(wf_recorder *r, wf_ref ref)
{
    const wf_node *o = wf_node_at(r, ref);
    if (o->op != WF_OP_ATTENTION)
        wf_refuse(r, WF_ERR_ARGUMENT, "it takes the result of attention itself, and this is the result of %s",
                  wf_ops[o->op].name);
    wf_node node = {WF_OP_ATTENTION_LSE, .arity = 1, .args = {ref}, .rank = o->rank - 1, .shape = o->shape};
    node.dtype = node.operand_dtype = WF_F32;
    return wf_intern(r, node);
}

uint64_t wf_rule_attention(wf_recorder *r, const wf_recording *step)
{
    return wf_value_of(r, step->op == WF_OP_ATTENTION ? attention(r, step)
                                                      : lse(r, wf_ref_of(r, step->operands[0])));
}

/* ---- The calls of wavefuse.h ---- */

static uint64_t refuse_options(wf_recorder *r, const wf_recording *step)
{
    (void)step;
    wf_refuse(r, WF_ERR_ARGUMENT, "set the `size` of the options to sizeof(wf_attention_options)");
}

wf_value wf_attention(wf_trace *t, wf_value q, wf_value k, wf_value v, const wf_attention_options *options)
{
    if (options && options->size != sizeof *options)
        return wf_record(t, "attention", refuse_options, NULL);
    wf_attention_options o = options ? *options : (wf_attention_options){0};
    wf_value causal = o.causal ? wf_cast(t, wf_int(t, 1), WF_BOOL) : WF_NO_VALUE;
    wf_value softcap = o.softcap != 0 ? wf_float(t, o.softcap) : WF_NO_VALUE;
    wf_value operands[] = {q,      k,      v,      o.scale,   causal,     o.window, softcap,
                           o.bias, o.mask, o.sink, o.q_start, o.kv_start, o.kv_len, o.pages};
    return wf_record_op(
        t, &(wf_recording){WF_OP_ATTENTION, .count = WF_ATTENTION_OPERANDS, .operands = operands});
}

wf_value wf_attention_lse(wf_trace *t, wf_value o)
{
    return wf_record_op(t, &(wf_recording){WF_OP_ATTENTION_LSE, .count = 1, .operands = &o});
}
