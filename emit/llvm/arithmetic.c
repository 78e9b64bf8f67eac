/* arithmetic.c: how an operation spreads over a chunk, and the float operations that are exact.
 *
 * No instruction here carries a fast-math flag, so LLVM neither contracts nor reassociates.
 */
#include "emit/llvm/arithmetic.h"

#include <math.h>

enum { MAX_ARITY = 3 };

/* ---- Spreading a formula over a chunk ---- */

static int arity(wf_op op)
{
    switch (op) {
    case WF_OP_FMA:
    case WF_OP_WHERE: return 3;
    default: return op >= WF_OP_ADD && op <= WF_OP_SHR ? 2 : 1;
    }
}

static wf_ir apply_at(wf_builder *b, wf_formula *formula, wf_op op, wf_type type, const wf_chunk *operands,
                      int i, bool pair)
{
    wf_ir x[MAX_ARITY] = {0};
    for (int k = 0; k < arity(op); k++) {
        x[k] = chunk_at(&operands[k], i);
        if (pair)
            x[k] = wf_pair(b, x[k], chunk_at(&operands[k], i + 1));
    }
    return formula(b, op, type, x);
}

/* Registers cannot be indexed, so each turn works on the first elements and then rotates the chunks. The
 * results queue up behind the operand that gives the chunk its length. */
static wf_chunk apply_in_a_loop(wf_builder *b, wf_formula *formula, wf_op op, wf_type type,
                                const wf_chunk *operands, int count)
{
    wf_block before = wf_ir_current_block(b);
    wf_block loop = wf_ir_new_block(b);
    wf_ir_jump(b, loop);
    wf_ir_enter(b, loop);
    wf_ir turn = wf_ir_phi(b, word(b, 0), before);
    wf_chunk queues[MAX_ARITY] = {0};
    for (int k = 0; k < arity(op); k++) {
        queues[k] = operands[k];
        for (int i = 0; i < count && operands[k].count > 1; i++)
            queues[k].at[i] = wf_ir_phi(b, operands[k].at[i], before);
    }
    wf_ir value = apply_at(b, formula, op, type, queues, 0, false);
    wf_block last = wf_ir_current_block(b);
    wf_chunk result = {.count = count};
    for (int k = 0; k < arity(op); k++) {
        for (int i = 0; i < count && queues[k].count > 1; i++) {
            result.at[i] = i + 1 < count ? queues[k].at[i + 1] : value;
            wf_ir_phi_add(b, queues[k].at[i], result.at[i], last);
        }
    }
    wf_ir next = binary_by(b, LLVMAdd, turn, 1);
    wf_ir_phi_add(b, turn, next, last);
    wf_block after = wf_ir_new_block(b);
    wf_ir_branch(b, wf_ir_below(b, next, word(b, (uint32_t)count)), loop, after);
    wf_ir_enter(b, after);
    return result;
}

wf_chunk wf_apply(wf_builder *b, wf_unrolling how, wf_formula *formula, wf_op op, wf_type type,
                  const wf_chunk *operands)
{
    wf_chunk result = {.count = 1};
    for (int k = 0; k < arity(op); k++)
        if (operands[k].count > result.count)
            result.count = operands[k].count;
    if (how == WF_IN_A_LOOP && result.count > 1)
        return apply_in_a_loop(b, formula, op, type, operands, result.count);
    int i = 0;
    for (; how == WF_IN_PAIRS && type == WF_F32 && b->target->packed_f32 && i + 1 < result.count; i += 2) {
        wf_ir pair = apply_at(b, formula, op, type, operands, i, true);
        result.at[i] = wf_element(b, pair, 0);
        result.at[i + 1] = wf_element(b, pair, 1);
    }
    for (; i < result.count; i++)
        result.at[i] = apply_at(b, formula, op, type, operands, i, false);
    return result;
}

wf_ir wf_each(wf_builder *b, wf_ir (*f)(wf_builder *b, wf_ir x), wf_ir x)
{
    if (!is_vector(x))
        return f(b, x);
    wf_ir low = f(b, wf_element(b, x, 0));
    return wf_pair(b, low, f(b, wf_element(b, x, 1)));
}

wf_ir wf_approximate(wf_builder *b, wf_approx function, wf_ir x)
{
    wf_ir results[2];
    int count = is_vector(x) ? 2 : 1;
    for (int i = 0; i < count; i++) {
        wf_ir element = wf_element(b, x, i);
        results[i] = WF_CALL(b, b->chip->approx[function], b->f32, element);
    }
    return wf_vector(b, results, count);
}

/* ---- Exact float operations ---- */

double wf_constant_value(wf_ir x)
{
    LLVMBool inexact = false;
    return wf_llvm.IsAConstantFP(x) ? wf_llvm.ConstRealGetDouble(x, &inexact) : NAN;
}

/* Against a constant, one comparison that a NaN passes is enough. The constant wins a tie, which is wrong
 * only if it is the zero that should lose. */
static wf_ir extreme(wf_builder *b, bool maximum, wf_ir x, wf_ir y)
{
    if (wf_llvm.IsAConstantFP(x) && !wf_llvm.IsAConstantFP(y))
        return extreme(b, maximum, y, x);
    double bound = wf_constant_value(y);
    bool native = b->target->nan_extremes && type_of(x) == b->f32;
    if (native || isnan(bound) || (bound == 0 && (signbit(bound) != 0) == maximum))
        return WF_INTRINSIC(b, maximum ? "llvm.maximum" : "llvm.minimum", x, y);
    return wf_ir_select(b, fcmp(b, maximum ? LLVMRealUGT : LLVMRealULT, x, y), x, y);
}

/* The x of a value that `extreme` made by comparing x with a constant, and that constant; else NULL. */
static wf_ir before_bound(wf_ir value, LLVMRealPredicate passes, double *bound)
{
    if (!value || !wf_llvm.IsASelectInst(value))
        return NULL;
    wf_ir test = wf_llvm.GetOperand(value, 0);
    wf_ir x = wf_llvm.GetOperand(value, 1);
    wf_ir y = wf_llvm.GetOperand(value, 2);
    *bound = wf_constant_value(y);
    bool matches = wf_llvm.IsAFCmpInst(test) && wf_llvm.GetFCmpPredicate(test) == passes &&
                   wf_llvm.GetOperand(test, 0) == x && wf_llvm.GetOperand(test, 1) == y;
    return matches ? x : NULL;
}

wf_ir wf_before_clamp(wf_ir value, double limit)
{
    double low = NAN;
    double high = NAN;
    wf_ir x = before_bound(before_bound(value, LLVMRealULT, &high), LLVMRealUGT, &low);
    return low == -limit && high == limit ? x : NULL;
}

static wf_ir exact(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    (void)type;
    switch (op) {
    case WF_OP_NEG: return f_neg(b, x[0]);
    case WF_OP_ABS: return f_abs(b, x[0]);
    case WF_OP_SQRT: return WF_INTRINSIC(b, "llvm.sqrt", x[0]);
    case WF_OP_RECIP: return f_div(b, wf_real_like(x[0], 1), x[0]);
    case WF_OP_FLOOR: return WF_INTRINSIC(b, "llvm.floor", x[0]);
    case WF_OP_CEIL: return WF_INTRINSIC(b, "llvm.ceil", x[0]);
    case WF_OP_ROUND: return WF_INTRINSIC(b, "llvm.roundeven", x[0]);
    case WF_OP_RELU: return extreme(b, true, x[0], wf_real_like(x[0], 0));
    case WF_OP_ADD: return f_add(b, x[0], x[1]);
    case WF_OP_SUB: return f_sub(b, x[0], x[1]);
    case WF_OP_MUL: return f_mul(b, x[0], x[1]);
    case WF_OP_MAXIMUM: return extreme(b, true, x[0], x[1]);
    case WF_OP_MINIMUM: return extreme(b, false, x[0], x[1]);
    case WF_OP_EQ: return fcmp(b, LLVMRealOEQ, x[0], x[1]);
    case WF_OP_NE: return fcmp(b, LLVMRealUNE, x[0], x[1]);
    case WF_OP_LT: return fcmp(b, LLVMRealOLT, x[0], x[1]);
    case WF_OP_LE: return fcmp(b, LLVMRealOLE, x[0], x[1]);
    case WF_OP_GT: return fcmp(b, LLVMRealOGT, x[0], x[1]);
    case WF_OP_GE: return fcmp(b, LLVMRealOGE, x[0], x[1]);
    case WF_OP_FMA: return f_fma(b, x[0], x[1], x[2]);
    default: wf_builder_fail(b, WF_ERR_DTYPE, "operation %d does not take floats", op); return x[0];
    }
}

static wf_ir fast(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    (void)type;
    return wf_approximate(b, op == WF_OP_SQRT ? WF_APPROX_SQRT : WF_APPROX_RCP, x[0]);
}

static wf_chunk real_op(wf_builder *b, wf_op op, wf_type type, const wf_chunk *operands)
{
    switch (op) {
    case WF_OP_NEG: /* a packed instruction negates a pair for free, but not its halves */
    case WF_OP_ADD:
    case WF_OP_SUB:
    case WF_OP_MUL:
    case WF_OP_FMA: return wf_apply(b, WF_IN_PAIRS, exact, op, type, operands);
    case WF_OP_SQRT:
    case WF_OP_RECIP:
        return wf_apply(b, WF_SINGLY, type == WF_F32 && b->fast_math ? fast : exact, op, type, operands);
    case WF_OP_DIV:
    case WF_OP_FLOORDIV:
    case WF_OP_MOD: return wf_real_division(b, op, type, operands);
    case WF_OP_EXP:
    case WF_OP_EXP2:
    case WF_OP_LOG:
    case WF_OP_LOG2:
    case WF_OP_RSQRT:
    case WF_OP_SIN:
    case WF_OP_COS:
    case WF_OP_TANH:
    case WF_OP_ERF:
    case WF_OP_SIGMOID:
    case WF_OP_SILU:
    case WF_OP_GELU:
    case WF_OP_GELU_TANH:
    case WF_OP_POW: return wf_real_function(b, op, type, operands);
    default: return wf_apply(b, WF_SINGLY, exact, op, type, operands);
    }
}

static wf_ir logic(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    (void)type;
    return op == WF_OP_WHERE ? wf_ir_select(b, x[0], x[1], x[2]) : wf_ir_not(b, x[0]);
}

wf_chunk wf_ir_op(wf_builder *b, wf_op op, wf_type type, const wf_chunk *operands)
{
    if (op == WF_OP_WHERE || op == WF_OP_LOGICAL_NOT)
        return wf_apply(b, WF_SINGLY, logic, op, type, operands);
    return is_real(type) ? real_op(b, op, type, operands) : wf_integer_op(b, op, type, operands);
}
