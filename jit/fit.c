/* fit.c: a literal, a dim or a scalar that meets a tensor of a narrower integer dtype.
 *
 * Sums, products and bitwise operations may wrap it, since their result would wrap the same way. Comparisons
 * and the operations marked WF_NO_WRAP may not.
 */
#include "jit/number.h"
#include "jit/recorder.h"

#include <stdio.h>

enum { MOST_FORMULA_NODES = 16 };

static bool holds(wf_dtype dtype, int64_t x)
{
    return wf_number_cast((wf_number){.i = x}, WF_I64, dtype).i == x;
}

/* Both give 0 for a divisor of 0, which a formula that simplifies, such as n // n, would not. */
static wf_size divide(wf_sizes *sizes, wf_opcode op, wf_size a, wf_size b)
{
    wf_size is_not_zero = wf_size_min(sizes, wf_size_max(sizes, b, wf_size_sub(sizes, 0, b)), 1);
    wf_size quotient = wf_size_div(sizes, a, b);
    wf_size result = op == WF_OP_MOD ? wf_size_sub(sizes, a, wf_size_mul(sizes, quotient, b)) : quotient;
    return wf_size_mul(sizes, result, is_not_zero);
}

/* Arithmetic on dims and integer literals, as a size. False if it has no such form, or a long one. */
static bool as_size(wf_recorder *r, wf_ref ref, int *budget, wf_size *size)
{
    const wf_node *x = wf_node_at(r, ref);
    wf_size args[2] = {0};
    if (x->dtype != WF_I64 || x->arity > 2 || --*budget < 0)
        return false;
    for (int i = 0; i < x->arity; i++)
        if (!as_size(r, x->args[i], budget, &args[i]))
            return false;
    switch (x->op) {
    case WF_OP_SIZE: *size = x->start; return true;
    case WF_OP_CONSTANT: *size = x->number.i; return holds(WF_I32, x->number.i);
    case WF_OP_NEG: *size = wf_size_sub(r->dag.sizes, 0, args[0]); return true;
    case WF_OP_FLOORDIV:
    case WF_OP_MOD: *size = divide(r->dag.sizes, x->op, args[0], args[1]); return true;
    case WF_OP_ADD:
    case WF_OP_SUB:
    case WF_OP_MUL:
    case WF_OP_MINIMUM:
    case WF_OP_MAXIMUM: *size = wf_size_apply(r->dag.sizes, x->op, args[0], args[1]); return true;
    default: return false;
    }
}

static void require_fit(wf_recorder *r, wf_size size, wf_dtype dtype)
{
    char what[96];
    snprintf(what, sizeof what, "a size must fit %s, unless the other operand is cast to a wider dtype",
             wf_dtypes[dtype].name);
    wf_require(r, wf_least_integer(dtype), size, what);
    wf_require(r, size, wf_largest_integer(dtype), what);
}

static bool fits(wf_recorder *r, wf_ref ref, wf_dtype dtype, bool may_refuse)
{
    const wf_node *x = wf_node_at(r, ref);
    if (x->op == WF_OP_CONSTANT) {
        if (may_refuse && !holds(dtype, x->number.i))
            wf_refuse(r, WF_ERR_DTYPE, "%lld does not fit %s; cast the other operand to a wider dtype",
                      (long long)x->number.i, wf_dtypes[dtype].name);
        return holds(dtype, x->number.i);
    }
    if (x->tier > WF_TIER_SCALAR || wf_promote(x->dtype, dtype) == dtype)
        return true;
    wf_size size;
    if (!may_refuse || !as_size(r, ref, &(int){MOST_FORMULA_NODES}, &size))
        return false;
    require_fit(r, size, dtype);
    return true;
}

bool wf_numbers_fit(wf_recorder *r, const wf_node *node, wf_dtype dtype)
{
    unsigned flags = wf_ops[node->op].flags;
    bool all = true;
    if (wf_dtypes[dtype].kind == WF_KIND_INT && flags & (WF_NO_WRAP | WF_GIVES_BOOL))
        for (int i = node->op == WF_OP_WHERE; i < node->arity; i++)
            all &= fits(r, node->args[i], dtype, flags & WF_NO_WRAP);
    return all || node->op == WF_OP_WHERE; /* it computes nothing, so i64 would give the same */
}
