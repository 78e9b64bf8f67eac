/* bytes.c: the same bits as another type: floats as integers, integers in parts, and parts joined. */
#include "emit/llvm/arithmetic.h"
#include "emit/llvm/harden.h"

enum { WORD_BYTES = 4, IN_ORDER = 0x3210 };

wf_chunk wf_ir_bits(wf_builder *b, wf_dtype format, wf_chunk x)
{
    for (int i = 0; i < x.count; i++) {
        wf_ir raw = wf_pack(b, format, &(wf_chunk){1, {x.at[i]}}, false);
        x.at[i] = format == WF_F64 ? reinterpret(b, raw, b->i64) : resize(b, raw, b->i32, false);
    }
    return x;
}

wf_chunk wf_ir_from_bits(wf_builder *b, wf_dtype format, wf_chunk x)
{
    int bytes = wf_dtypes[format].bytes;
    for (int i = 0; i < x.count; i++) {
        wf_ir raw = bytes < WORD_BYTES ? resize(b, x.at[i], wf_raw_type(b, bytes), false)
                                       : reinterpret(b, x.at[i], wf_raw_type(b, bytes));
        x.at[i] = wf_ir_unpack(b, format, 1, raw).at[0];
    }
    return x;
}

/* ---- Joining ---- */

typedef struct {
    wf_ir word;
    unsigned byte;
} source;

static bool has_opcode(wf_ir x, LLVMOpcode opcode) { return wf_llvm.GetInstructionOpcode(x) == opcode; }

/* Where the low `bytes` of x lie. Parts that were unpacked from one load are so joined by undoing that. */
static source source_of(wf_builder *b, wf_ir x, int bytes)
{
    wf_ir narrow = has_opcode(x, LLVMZExt) || has_opcode(x, LLVMSExt) ? wf_llvm.GetOperand(x, 0) : x;
    if (!has_opcode(narrow, LLVMTrunc) || type_of(narrow) != wf_raw_type(b, bytes) ||
        type_of(wf_llvm.GetOperand(narrow, 0)) != b->i32)
        return (source){x, 0};
    x = wf_llvm.GetOperand(narrow, 0);
    for (int byte = 1; has_opcode(x, LLVMLShr) && byte + bytes <= WORD_BYTES; byte++)
        if (wf_llvm.GetOperand(x, 1) == word(b, 8U * (unsigned)byte))
            return (source){wf_llvm.GetOperand(x, 0), (unsigned)byte};
    return (source){x, 0};
}

/* A word that starts with these bytes. One instruction picks from two words. */
static wf_ir gathered(wf_builder *b, const source *bytes, int count)
{
    wf_ir low = bytes[0].word, high = bytes[count - 1].word;
    unsigned picks = 0;
    for (int i = 0; i < count; i++) {
        if (bytes[i].word != low && bytes[i].word != high) {
            low = gathered(b, bytes, 2);
            return b->chip->pick_bytes(b, low, gathered(b, bytes + 2, 2), 0x5410);
        }
        picks |= (bytes[i].byte + (bytes[i].word == low ? 0 : WORD_BYTES)) << 4 * i;
    }
    return picks == IN_ORDER % (1U << 4 * count) ? low : b->chip->pick_bytes(b, low, high, picks);
}

/* The condition of `condition ? x : 0`, which is what a gather makes; or NULL. */
static wf_ir zero_unless(wf_ir x)
{
    bool matches = wf_llvm.IsASelectInst(x) && wf_llvm.GetOperand(x, 2) == int_like(x, 0);
    return matches ? wf_llvm.GetOperand(x, 0) : NULL;
}

static wf_ir join(wf_builder *b, wf_type type, wf_ir *parts, int count)
{
    if (type == WF_I64)
        return reinterpret(b, wf_vector(b, parts, count), b->i64);
    wf_ir condition = zero_unless(parts[0]);
    for (int i = 1; i < count; i++)
        condition = zero_unless(parts[i]) == condition ? condition : NULL;
    if (condition) {
        for (int i = 0; i < count; i++)
            parts[i] = wf_llvm.GetOperand(parts[i], 1);
        return wf_ir_select(b, condition, join(b, type, parts, count), word(b, 0));
    }
    source bytes[WORD_BYTES] = {0};
    int total = wf_dtypes[type].bytes, each = total / count;
    for (int i = 0; i < total; i++) {
        bytes[i] = source_of(b, parts[i / each], each);
        bytes[i].byte += (unsigned)(i % each);
    }
    return wf_wrap(b, type, gathered(b, bytes, total));
}

/* ---- Over chunks ---- */

/* The word is hidden, or LLVM would move the masks that made it onto each of its parts. */
static wf_ir part(wf_builder *b, wf_type type, wf_ir *x, int count)
{
    (void)count;
    wf_ir bit = wf_ir_mul(b, x[1], word(b, 8U * (unsigned)wf_dtypes[type].bytes));
    wf_ir whole = wf_llvm.IsConstant(x[0]) ? x[0] : wf_opaque(b, x[0]);
    return wf_wrap(b, type, resize(b, wf_ir_shr(b, whole, bit), b->i32, false));
}

static wf_ir pick(wf_builder *b, wf_type type, wf_ir *x, int count)
{
    (void)type;
    (void)count;
    return b->chip->look_up_bytes(b, x[0], x[1], x[2]);
}

/* Neighbours with the same operands, as the bytes of one word have, share the result. */
static wf_chunk each(wf_builder *b, wf_ir (*formula)(wf_builder *, wf_type, wf_ir *, int), wf_type type,
                     const wf_chunk *operands, int count)
{
    wf_chunk result = {.count = 1};
    for (int k = 0; k < count; k++)
        result.count = operands[k].count > result.count ? operands[k].count : result.count;
    for (int i = 0; i < result.count; i++) {
        wf_ir x[WORD_BYTES] = {0};
        bool same = i > 0;
        for (int k = 0; k < count; k++) {
            x[k] = chunk_at(&operands[k], i);
            same = same && x[k] == chunk_at(&operands[k], i - 1);
        }
        result.at[i] = same ? result.at[i - 1] : formula(b, type, x, count);
    }
    return result;
}

wf_chunk wf_ir_join(wf_builder *b, wf_type type, const wf_chunk *parts, int count)
{
    return each(b, join, type, parts, count);
}

wf_chunk wf_ir_part(wf_builder *b, wf_type type, const wf_chunk *operands)
{
    return each(b, part, type, operands, 2);
}
wf_chunk wf_ir_pick(wf_builder *b, const wf_chunk *operands) { return each(b, pick, WF_I32, operands, 3); }
