/* integers.c: operations on integers and bool. Every input has a defined result: LLVM must never see a
 * division by zero or a shift that is too long. */
#include "emit/llvm/arithmetic.h"
#include "emit/llvm/harden.h"

static int bits_of(wf_type type) { return 8 * wf_dtypes[type].bytes; }

wf_ir wf_wrap(wf_builder *b, wf_type type, wf_ir x)
{
    if (bits_of(type) >= 32 || type == WF_BOOL)
        return x;
    return resize(b, resize(b, x, wf_raw_type(b, wf_dtypes[type].bytes), false), b->i32,
                  !wf_dtypes[type].is_unsigned);
}

static wf_ir is_negative(wf_builder *b, wf_ir x) { return icmp(b, LLVMIntSLT, x, int_like(x, 0)); }
static wf_ir is_value(wf_builder *b, wf_ir x, int64_t value) { return wf_ir_equal(b, x, int_like(x, value)); }
static wf_ir negate(wf_builder *b, wf_ir x) { return binary(b, LLVMSub, int_like(x, 0), x); }

static wf_ir shift(wf_builder *b, wf_op op, wf_type type, wf_ir x, wf_ir count)
{
    wf_ir longest = int_like(x, bits_of(type) - 1);
    wf_ir safe = wf_ir_min(b, count, longest);
    if (op == WF_OP_SHR && !wf_dtypes[type].is_unsigned)
        return binary(b, LLVMAShr, x, safe);
    wf_ir shifted = binary(b, op == WF_OP_SHL ? LLVMShl : LLVMLShr, x, safe);
    return wf_wrap(b, type, wf_ir_select(b, wf_ir_below(b, longest, count), int_like(x, 0), shifted));
}

/* Dividing by 1 in place of 0 or -1 gives the right remainder, and a quotient that is easily put right. */
static wf_ir floored_division(wf_builder *b, wf_op op, wf_type type, wf_ir x, wf_ir y)
{
    wf_ir special = wf_ir_below(b, binary_by(b, LLVMAdd, y, 1), int_like(y, 2));
    wf_ir divisor = wf_ir_select(b, special, int_like(y, 1), y);
    wf_ir quotient = binary(b, LLVMSDiv, x, divisor);
    wf_ir rest = wf_ir_sub(b, x, wf_ir_mul(b, quotient, divisor));
    wf_ir signs_differ = is_negative(b, binary(b, LLVMXor, rest, divisor));
    wf_ir too_high = wf_ir_and(b, signs_differ, icmp(b, LLVMIntNE, rest, int_like(x, 0)));
    if (op == WF_OP_MOD)
        return wf_ir_select(b, too_high, wf_ir_add(b, rest, divisor), rest);
    quotient = wf_ir_sub(b, quotient, resize(b, too_high, type_of(x), false));
    return wf_wrap(b, type, wf_ir_select(b, special, wf_ir_and(b, negate(b, x), y), quotient));
}

static wf_ir constant_power(wf_builder *b, wf_ir x, uint64_t exponent)
{
    wf_ir product = int_like(x, 1);
    for (; exponent; exponent >>= 1U) {
        if (exponent & 1U)
            product = wf_ir_mul(b, product, x);
        x = wf_ir_mul(b, x, x);
    }
    return product;
}

/* Squares and multiplies, a bit of the exponent each turn. */
static wf_ir unsigned_power(wf_builder *b, wf_ir x, wf_ir exponent)
{
    if (wf_llvm.IsAConstantInt(exponent))
        return constant_power(b, x, wf_llvm.ConstIntGetZExtValue(exponent));
    wf_block before = wf_ir_current_block(b);
    wf_block loop = wf_ir_new_block(b);
    wf_block after = wf_ir_new_block(b);
    wf_ir_jump(b, loop);
    wf_ir_enter(b, loop);
    wf_ir product = wf_ir_phi(b, int_like(x, 1), before);
    wf_ir square = wf_ir_phi(b, x, before);
    wf_ir bits = wf_ir_phi(b, exponent, before);
    wf_ir odd = resize(b, bits, b->i1, false);
    wf_ir next = wf_ir_select(b, odd, wf_ir_mul(b, product, square), product);
    wf_ir rest = binary_by(b, LLVMLShr, bits, 1);
    wf_ir_phi_add(b, product, next, loop);
    wf_ir_phi_add(b, square, wf_ir_mul(b, square, square), loop);
    wf_ir_phi_add(b, bits, rest, loop);
    wf_ir_branch(b, is_value(b, rest, 0), after, loop);
    wf_ir_enter(b, after);
    return next;
}

/* With a negative exponent only 1 and -1 survive, and for them the exponent's last bit decides. */
static wf_ir power(wf_builder *b, wf_type type, wf_ir x, wf_ir y)
{
    wf_ir inverse = is_negative(b, y);
    wf_ir product = unsigned_power(b, x, wf_ir_select(b, inverse, binary_by(b, LLVMAnd, y, 1), y));
    wf_ir is_one = is_value(b, x, 1);
    wf_ir is_unit = wf_ir_or(b, is_one, is_value(b, x, -1));
    wf_ir vanishes = wf_ir_and(b, inverse, wf_ir_not(b, is_unit));
    return wf_wrap(b, type, wf_ir_select(b, vanishes, int_like(x, 0), product));
}

/* A u8 or a u16 is zero-extended, so the signed operations serve for it too. */
static wf_ir integer(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    switch (op) {
    case WF_OP_FLOOR:
    case WF_OP_CEIL:
    case WF_OP_ROUND: return x[0];
    case WF_OP_NEG: return wf_wrap(b, type, negate(b, x[0]));
    case WF_OP_ABS: return wf_wrap(b, type, WF_INTRINSIC(b, "llvm.abs", x[0], truth(b, false)));
    case WF_OP_RELU: return WF_INTRINSIC(b, "llvm.smax", x[0], int_like(x[0], 0));
    case WF_OP_ADD: return wf_wrap(b, type, wf_ir_add(b, x[0], x[1]));
    case WF_OP_SUB: return wf_wrap(b, type, wf_ir_sub(b, x[0], x[1]));
    case WF_OP_MUL: return wf_wrap(b, type, wf_ir_mul(b, x[0], x[1]));
    case WF_OP_FMA: return wf_wrap(b, type, wf_ir_add(b, wf_ir_mul(b, x[0], x[1]), x[2]));
    case WF_OP_POW: return power(b, type, x[0], x[1]);
    case WF_OP_MAXIMUM: return WF_INTRINSIC(b, "llvm.smax", x[0], x[1]);
    case WF_OP_MINIMUM: return WF_INTRINSIC(b, "llvm.smin", x[0], x[1]);
    case WF_OP_FLOORDIV:
    case WF_OP_MOD: return floored_division(b, op, type, x[0], x[1]);
    case WF_OP_EQ: return icmp(b, LLVMIntEQ, x[0], x[1]);
    case WF_OP_NE: return icmp(b, LLVMIntNE, x[0], x[1]);
    case WF_OP_LT: return icmp(b, LLVMIntSLT, x[0], x[1]);
    case WF_OP_LE: return icmp(b, LLVMIntSLE, x[0], x[1]);
    case WF_OP_GT: return icmp(b, LLVMIntSGT, x[0], x[1]);
    case WF_OP_GE: return icmp(b, LLVMIntSGE, x[0], x[1]);
    case WF_OP_BIT_AND: return wf_ir_and(b, x[0], x[1]);
    case WF_OP_BIT_OR: return wf_safe_or(b, x[0], x[1]);
    case WF_OP_BIT_XOR: return binary(b, LLVMXor, x[0], x[1]);
    case WF_OP_SHL:
    case WF_OP_SHR: return shift(b, op, type, x[0], x[1]);
    default: wf_builder_fail(b, WF_ERR_DTYPE, "operation %d does not take integers", op); return x[0];
    }
}

/* LLVM 19 takes a dividend that it knows to start with ones for a short one, and divides it in f32. */
static wf_ir unsigned_division(wf_builder *b, wf_op op, wf_ir x, wf_ir y)
{
    x = wf_opaque(b, x);
    wf_ir by_zero = is_value(b, y, 0);
    wf_ir result =
        binary(b, op == WF_OP_MOD ? LLVMURem : LLVMUDiv, x, wf_ir_select(b, by_zero, int_like(y, 1), y));
    return wf_ir_select(b, by_zero, int_like(x, 0), result);
}

/* Where a u32's top bit must not be read as a sign. */
static wf_ir unsigned_word(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    switch (op) {
    case WF_OP_ABS:
    case WF_OP_RELU: return x[0];
    case WF_OP_POW: return unsigned_power(b, x[0], x[1]);
    case WF_OP_MAXIMUM: return WF_INTRINSIC(b, "llvm.umax", x[0], x[1]);
    case WF_OP_MINIMUM: return wf_ir_min(b, x[0], x[1]);
    case WF_OP_FLOORDIV:
    case WF_OP_MOD: return unsigned_division(b, op, x[0], x[1]);
    case WF_OP_LT: return icmp(b, LLVMIntULT, x[0], x[1]);
    case WF_OP_LE: return icmp(b, LLVMIntULE, x[0], x[1]);
    case WF_OP_GT: return icmp(b, LLVMIntUGT, x[0], x[1]);
    case WF_OP_GE: return icmp(b, LLVMIntUGE, x[0], x[1]);
    default: return integer(b, op, type, x);
    }
}

/* What has no form in logic is worked out on 0 and 1, and is true unless it comes to 0. */
static wf_ir boolean(wf_builder *b, wf_op op, wf_type type, const wf_ir *x)
{
    (void)type;
    switch (op) {
    case WF_OP_ADD:
    case WF_OP_MAXIMUM:
    case WF_OP_BIT_OR: return wf_ir_or(b, x[0], x[1]);
    case WF_OP_MUL:
    case WF_OP_MINIMUM:
    case WF_OP_BIT_AND: return wf_ir_and(b, x[0], x[1]);
    case WF_OP_NE:
    case WF_OP_BIT_XOR: return binary(b, LLVMXor, x[0], x[1]);
    default: break;
    }
    wf_ir wide[3] = {0};
    for (int k = 0; k < 3 && x[k]; k++)
        wide[k] = resize(b, x[k], b->i32, false);
    wf_ir result = integer(b, op, WF_U8, wide);
    return type_of(result) == b->i1 ? result : icmp(b, LLVMIntNE, result, word(b, 0));
}

wf_chunk wf_integer_op(wf_builder *b, wf_op op, wf_type type, const wf_chunk *operands)
{
    bool is_long = op == WF_OP_POW || (type == WF_I64 && (op == WF_OP_FLOORDIV || op == WF_OP_MOD));
    bool looped = is_long && !(operands[1].count == 1 && wf_llvm.IsAConstantInt(operands[1].at[0]));
    return wf_apply(b, looped ? WF_IN_A_LOOP : WF_SINGLY,
                    type == WF_BOOL  ? boolean
                    : type == WF_U32 ? unsigned_word
                                     : integer,
                    op, type, operands);
}
