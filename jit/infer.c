/* infer.c: the dtype and shape of pointwise operations, reductions, norms and intrinsics.
 *
 * Promotion is PyTorch's, with scalars as one more tier between its Python numbers and its tensors of rank 0.
 */
#include "jit/intrinsic.h"
#include "jit/name.h"
#include "jit/number.h"
#include "jit/recorder.h"

#include <math.h>

/* ---- Promotion and broadcasting ---- */

wf_dtype wf_promote(wf_dtype a, wf_dtype b)
{
    const wf_dtype_info *x = &wf_dtypes[a], *y = &wf_dtypes[b];
    if (x->kind != y->kind)
        return x->kind > y->kind ? a : b;
    const wf_dtype_info *wide = x->bytes > y->bytes ? x : y, *narrow = wide == x ? y : x;
    if (a == b || (x->bytes != y->bytes && (narrow->is_unsigned || !wide->is_unsigned)))
        return wide == x ? a : b;
    return x->kind == WF_KIND_FLOAT ? WF_F32
           : wide->bytes == 4       ? WF_I64
                                    : WF_I32; /* neither holds the other */
}

static wf_dtype default_float(wf_tier tier) { return tier == WF_TIER_LITERAL ? WF_F64 : WF_F32; }

/* The promoted dtype of the operands from `first` on. The node's tier must be set. */
static wf_dtype promoted(const wf_recorder *r, const wf_node *node, int first)
{
    wf_dtype by_tier[WF_TIER_COUNT] = {WF_BOOL, WF_BOOL, WF_BOOL, WF_BOOL};
    for (int i = first; i < node->arity; i++) {
        const wf_node *operand = wf_node_at(r, node->args[i]);
        by_tier[operand->tier] = wf_promote(by_tier[operand->tier], operand->dtype);
    }
    if (by_tier[WF_TIER_LITERAL] == WF_F64)
        by_tier[WF_TIER_LITERAL] = default_float(node->tier);
    wf_dtype dtype = WF_BOOL;
    for (int tier = WF_TIER_COUNT; tier-- > 0;)
        if (wf_dtypes[by_tier[tier]].kind > wf_dtypes[dtype].kind)
            dtype = by_tier[tier];
    return dtype;
}

static void add_operand(wf_recorder *r, wf_node *node, wf_ref ref)
{
    const wf_node *operand = wf_node_at(r, ref);
    wf_check_plain(r, operand->dtype);
    node->args[node->arity++] = ref;
    node->tier = operand->tier > node->tier ? operand->tier : node->tier;
}

/* Gives the node the shape that its operands broadcast to: its first operand's, or else one built in `room`.
 */
static void broadcast(wf_recorder *r, wf_node *node, wf_tensor_type *room)
{
    const wf_node *first = wf_node_at(r, node->args[0]);
    node->rank = first->rank;
    node->shape = first->shape;
    for (int i = 1; i < node->arity; i++) {
        const wf_node *next = wf_node_at(r, node->args[i]);
        wf_tensor_type joint = {.rank = next->rank > node->rank ? next->rank : node->rank};
        bool grew = joint.rank > node->rank;
        for (int back = 1; back <= joint.rank; back++) {
            wf_size a = back <= node->rank ? node->shape[node->rank - back] : 1;
            wf_size b = back <= next->rank ? next->shape[next->rank - back] : 1;
            if (a != b && a != 1 && b != 1)
                wf_refuse(r, WF_ERR_SHAPE,
                          "shapes %s and %s do not broadcast: %s is not %s, and neither is 1",
                          wf_shape_text(r, node->rank, node->shape),
                          wf_shape_text(r, next->rank, next->shape), wf_size_text(r, a), wf_size_text(r, b));
            joint.shape[joint.rank - back] = a == 1 ? b : a;
            grew |= a == 1 && b != 1;
        }
        if (grew) {
            *room = joint;
            node->rank = (uint8_t)joint.rank;
            node->shape = room->shape;
        }
    }
    if (node->shape != first->shape)
        wf_check_shape(r, WF_BOOL, node->rank, node->shape);
}

/* ---- Pointwise ---- */

wf_ref wf_cast_node(wf_recorder *r, wf_ref ref, wf_dtype dtype)
{
    wf_node node = {.op = WF_OP_CAST, .dtype = dtype, .tier = WF_TIER_RANK_0};
    wf_check_plain(r, dtype);
    add_operand(r, &node, ref);
    const wf_node *x = wf_node_at(r, ref);
    node.operand_dtype = wf_dtypes[x->dtype].compute;
    node.rank = x->rank;
    node.shape = x->shape;
    return wf_fold(r, node);
}

wf_ref wf_settle(wf_recorder *r, wf_ref ref)
{
    return wf_is_float_literal(wf_node_at(r, ref)) ? wf_cast_node(r, ref, WF_F32) : ref;
}

static wf_dtype pointwise_dtype(wf_recorder *r, const wf_node *node)
{
    unsigned flags = wf_ops[node->op].flags;
    wf_dtype dtype = promoted(r, node, node->op == WF_OP_WHERE);
    if (flags & WF_GIVES_FLOAT && !wf_dtype_is_float(dtype))
        return default_float(node->tier);
    if (flags & WF_NO_BOOL && dtype == WF_BOOL)
        wf_refuse(r, WF_ERR_DTYPE, "it does not take bool; cast to an integer first");
    if (flags & WF_NO_FLOAT && wf_dtype_is_float(dtype))
        wf_refuse(r, WF_ERR_DTYPE, "it takes integers, not %s; cast first", wf_dtypes[dtype].name);
    return dtype;
}

/* The operation done in i64, and its result brought back to `dtype`. */
static wf_ref through_i64(wf_recorder *r, wf_node node, wf_dtype dtype)
{
    for (int i = 0; i < node.arity; i++)
        if (wf_node_at(r, node.args[i])->tier == node.tier)
            node.args[i] = wf_cast_node(r, node.args[i], WF_I64);
    node.tier = node.tier > WF_TIER_RANK_0 ? node.tier : WF_TIER_RANK_0;
    node.dtype = node.operand_dtype = WF_I64;
    return wf_cast_node(r, wf_fold(r, node), dtype);
}

uint64_t wf_rule_pointwise(wf_recorder *r, const wf_recording *step)
{
    if (step->op == WF_OP_CAST)
        return wf_value_of(r, wf_cast_node(r, wf_ref_of(r, step->operands[0]), step->dtype));
    wf_node node = {.op = step->op};
    wf_tensor_type room;
    for (int i = 0; i < step->count; i++)
        add_operand(r, &node, wf_ref_of(r, step->operands[i]));
    broadcast(r, &node, &room);
    wf_dtype dtype = pointwise_dtype(r, &node);
    bool compares = wf_ops[node.op].flags & WF_GIVES_BOOL;
    bool fits = wf_numbers_fit(r, &node, dtype);
    if (!fits && !compares)
        return wf_value_of(r, through_i64(r, node, dtype));
    node.operand_dtype = fits ? wf_dtypes[dtype].compute : WF_I64;
    node.dtype = compares ? WF_BOOL : dtype;
    return wf_value_of(r, wf_fold(r, node));
}

/* ---- Reductions and norms ---- */

uint64_t wf_rule_reduction(wf_recorder *r, const wf_recording *step)
{
    wf_node node = {.op = step->op};
    add_operand(r, &node, wf_ref_of(r, step->operands[0]));
    wf_tensor_type type = wf_type_of(wf_node_at(r, node.args[0]));
    node.axis = wf_check_axis(r, step->axis, type.rank);
    if (node.op != WF_OP_SUM && node.op != WF_OP_MEAN)
        wf_require(r, 1, type.shape[node.axis], "an empty axis has no largest or smallest element");
    else if (!wf_dtype_is_float(type.dtype))
        type.dtype = node.op == WF_OP_SUM ? WF_I64 : WF_F32;
    type.shape[node.axis] = 1;
    node.operand_dtype = wf_dtypes[type.dtype].compute;
    node.dtype = node.op == WF_OP_ARGMAX ? WF_I64 : type.dtype;
    node.rank = (uint8_t)type.rank;
    node.shape = type.shape;
    return wf_value_of(r, wf_intern(r, node));
}

uint64_t wf_rule_norm(wf_recorder *r, const wf_recording *step)
{
    wf_node node = {.op = step->op};
    add_operand(r, &node, wf_ref_of(r, step->operands[0]));
    node.rank = wf_node_at(r, node.args[0])->rank;
    node.shape = wf_node_at(r, node.args[0])->shape;
    node.axis = wf_check_axis(r, -1, node.rank);
    for (int i = 1; i < step->count; i++) {
        if (step->operands[i] == WF_NO_VALUE)
            continue;
        if (node.arity < i) /* a bias without a weight */
            add_operand(r, &node, wf_literal(r, WF_I64, (wf_number){.i = 1}));
        add_operand(r, &node, wf_ref_of(r, step->operands[i]));
        wf_check_broadcast(r, i == 1 ? "the weight" : "the bias", wf_node_at(r, node.args[i]), node.rank,
                           node.shape);
    }
    if (wf_ops[node.op].arity > 1) {
        if (!isfinite(step->number.f) || step->number.f < 0)
            wf_refuse(r, WF_ERR_ARGUMENT, "eps must be finite and not negative");
        node.number.f = fabs(step->number.f);
    }
    node.dtype = promoted(r, &node, 0);
    node.dtype = wf_dtype_is_float(node.dtype) ? node.dtype : WF_F32;
    node.operand_dtype = wf_dtypes[node.dtype].compute;
    return wf_value_of(r, wf_intern(r, node));
}

/* ---- Intrinsics ---- */

static const wf_intrinsic *find_intrinsic(wf_recorder *r, const char *name)
{
    wf_insist(r, wf_check_name(name));
    wf_insist(r, wf_load_intrinsics());
    const wf_intrinsic *intrinsic = wf_find_intrinsic(name);
    if (intrinsic)
        return intrinsic;
    wf_suggestion suggestion = {.word = name};
    wf_consider(&suggestion, wf_ops[WF_OP_DEQUANTIZE].name); /* wf_call takes it too */
    while ((intrinsic = wf_next_intrinsic(intrinsic)))
        wf_consider(&suggestion, intrinsic->name);
    wf_refuse(r, WF_ERR_ARGUMENT, "no intrinsic '%s' is registered%s", name, suggestion.hint);
}

static wf_tensor_type ask_intrinsic(wf_recorder *r, const wf_node *node)
{
    wf_tensor_type operands[WF_MAX_OPERANDS], result = {0};
    for (int i = 0; i < node->arity; i++) {
        wf_node operand = *wf_node_at(r, node->args[i]);
        if (!node->intrinsic->geometry) {
            wf_check_plain(r, operand.dtype);
            operand.rank = node->rank;
            operand.shape = node->shape;
        }
        operands[i] = wf_type_of(&operand);
    }
    wf_call_site site;
    char why[512] = "it does not take these operands";
    wf_call_site_init(&site, node->intrinsic, operands, node->number.i, r->dag.sizes, r->default_dims);
    wf_status status = node->intrinsic->infer(&site.call, &result, why, sizeof why);
    if (status != WF_OK)
        wf_refuse(r, status, "%.*s", (int)sizeof why, why);
    wf_check_dtype(r, result.dtype);
    return result;
}

uint64_t wf_rule_call(wf_recorder *r, const wf_recording *step)
{
    const wf_intrinsic *intrinsic = find_intrinsic(r, step->name);
    const wf_intrinsic *longer = wf_longer_form(intrinsic);
    r->doing = intrinsic->name;
    if (longer && step->count == longer->operand_count)
        intrinsic = longer;
    else if (longer && step->count != intrinsic->operand_count)
        wf_refuse(r, WF_ERR_ARGUMENT, "it takes %d or %d operands, not %d", intrinsic->operand_count,
                  longer->operand_count, step->count);
    if (step->count != intrinsic->operand_count || !step->operands)
        wf_refuse(r, WF_ERR_ARGUMENT, "it takes %d operands, not %d", intrinsic->operand_count,
                  step->operands ? step->count : 0);
    if (step->attribute && !intrinsic->attribute)
        wf_refuse(r, WF_ERR_ARGUMENT, "it has no attribute; pass NULL");
    wf_node node = {.op = WF_OP_CALL, .tier = WF_TIER_RANK_0, .intrinsic = intrinsic};
    node.number.i = step->attribute ? *step->attribute : intrinsic->attribute_default;
    for (int i = 0; i < step->count; i++)
        node.args[node.arity++] = wf_settle(r, wf_ref_of(r, step->operands[i]));

    wf_tensor_type room;
    if (!intrinsic->geometry)
        broadcast(r, &node, &room);
    wf_tensor_type result = ask_intrinsic(r, &node);
    if (intrinsic->geometry) {
        wf_check_shape(r, result.dtype, result.rank, result.shape);
        node.rank = (uint8_t)result.rank;
        node.shape = result.shape;
    } else {
        wf_check_plain(r, result.dtype);
    }
    node.dtype = result.dtype;
    node.operand_dtype = wf_dtypes[result.dtype].compute;
    return wf_value_of(r, wf_intern(r, node));
}
