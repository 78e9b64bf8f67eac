/* fold.c: pointwise nodes that need not be computed. A fold changes no type, and no bit but a NaN's payload.
 */
#include "jit/number.h"
#include "jit/recorder.h"

#include <float.h>
#include <math.h>

static wf_ref constant(wf_recorder *r, wf_dtype dtype, wf_tier tier, wf_number number)
{
    if (wf_dtype_is_float(dtype) && isnan(number.f))
        number.f = NAN;
    tier = dtype == WF_BOOL ? WF_TIER_LITERAL : tier; /* `true` can then stand for any true constant */
    return wf_intern(r, (wf_node){.op = WF_OP_CONSTANT,
                                  .tier = (uint8_t)tier,
                                  .dtype = dtype,
                                  .operand_dtype = wf_dtypes[dtype].compute,
                                  .number = number});
}

wf_ref wf_literal(wf_recorder *r, wf_dtype dtype, wf_number number)
{
    return constant(r, dtype, WF_TIER_LITERAL, number);
}

/* Operand i as the node sees it, if it is a constant. */
static bool constant_operand(const wf_recorder *r, const wf_node *node, int i, wf_number *number)
{
    const wf_node *x = wf_node_at(r, node->args[i]);
    if (x->op != WF_OP_CONSTANT)
        return false;
    bool is_test = i == 0 && (node->op == WF_OP_WHERE || node->op == WF_OP_LOGICAL_NOT);
    *number = wf_number_cast(x->number, x->dtype, is_test ? WF_BOOL : node->operand_dtype);
    return true;
}

static wf_ref fold_constants(wf_recorder *r, const wf_node *node)
{
    wf_number x[3] = {0};
    for (int i = 0; i < node->arity; i++)
        if (!constant_operand(r, node, i, &x[i]))
            return WF_NO_REF;
    if (node->op == WF_OP_CAST)
        return constant(r, node->dtype, node->tier, wf_number_cast(x[0], node->operand_dtype, node->dtype));
    /* A function would have this host's last bits, and a constant of a narrow dtype is always rounded to it.
     */
    if ((wf_ops[node->op].flags & WF_INEXACT && wf_dtype_is_float(node->dtype)) ||
        wf_dtype_is_narrow(node->dtype))
        return WF_NO_REF;
    return constant(r, node->dtype, node->tier,
                    wf_number_apply(node->op, node->operand_dtype, x[0], x[1], x[2]));
}

/* Whether operand i is this constant, down to the sign of a zero. */
static bool operand_is(const wf_recorder *r, const wf_node *node, int i, double value)
{
    wf_number x;
    return constant_operand(r, node, i, &x) &&
           x.i == wf_number_cast((wf_number){.f = value}, WF_F64, node->operand_dtype).i;
}

/* An operand whose values are the node's, or WF_NO_REF. */
static wf_ref same_values(const wf_recorder *r, const wf_node *node)
{
    wf_ref a = node->args[0], b = node->args[1];
    const wf_node *x = wf_node_at(r, a);
    switch (node->op) {
    case WF_OP_CAST: /* a narrow float is held unrounded, unless it comes straight from memory or a cast */
        return !wf_dtype_is_narrow(x->dtype) || x->op == WF_OP_INPUT || x->op == WF_OP_CAST ? a : WF_NO_REF;
    case WF_OP_NEG: return x->op == WF_OP_NEG ? x->args[0] : WF_NO_REF;
    case WF_OP_FLOOR:
    case WF_OP_CEIL:
    case WF_OP_ROUND: return wf_dtype_is_float(node->dtype) ? WF_NO_REF : a;
    case WF_OP_ABS:
    case WF_OP_RELU: return wf_dtypes[node->dtype].is_unsigned ? a : WF_NO_REF;
    case WF_OP_ADD: return operand_is(r, node, 1, -0.0) ? a : operand_is(r, node, 0, -0.0) ? b : WF_NO_REF;
    case WF_OP_SUB: return operand_is(r, node, 1, 0) ? a : WF_NO_REF;
    case WF_OP_MUL: return operand_is(r, node, 1, 1) ? a : operand_is(r, node, 0, 1) ? b : WF_NO_REF;
    case WF_OP_DIV:
    case WF_OP_POW: return operand_is(r, node, 1, 1) ? a : WF_NO_REF;
    case WF_OP_WHERE: return b == node->args[2] && x->rank == 0 ? b : WF_NO_REF;
    default: return WF_NO_REF;
    }
}

/* x / 2^k is x * 2^-k, and the correctly rounded x^2 is x * x. */
static void cheapen(wf_recorder *r, wf_node *node)
{
    wf_number divisor;
    int exponent;
    if (node->op == WF_OP_POW && operand_is(r, node, 1, 2) &&
        wf_node_at(r, node->args[0])->dtype == node->dtype &&
        wf_node_at(r, node->args[0])->tier == node->tier) {
        node->op = WF_OP_MUL;
        node->args[1] = node->args[0];
    } else if (node->op == WF_OP_DIV && wf_node_at(r, node->args[1])->tier == WF_TIER_LITERAL &&
               constant_operand(r, node, 1, &divisor) && fabs(frexp(divisor.f, &exponent)) == 0.5 &&
               fabs(divisor.f) >= FLT_MIN && fabs(divisor.f) <= 1 / FLT_MIN) {
        node->op = WF_OP_MUL;
        node->args[1] = wf_literal(r, WF_F64, (wf_number){.f = 1 / divisor.f});
    }
}

wf_ref wf_fold(wf_recorder *r, wf_node node)
{
    wf_ref folded = fold_constants(r, &node);
    if (folded != WF_NO_REF)
        return folded;
    folded = same_values(r, &node);
    if (folded != WF_NO_REF && wf_node_at(r, folded)->dtype == node.dtype &&
        wf_node_at(r, folded)->tier == node.tier)
        return folded;
    cheapen(r, &node);
    return wf_intern(r, node);
}
