/* convert.c: between raw bits and values, and casts. A cast to a narrow float is a pack and an unpack, so
 * each format's rounding is written once. */
#include <string.h>

#include "emit/llvm/arithmetic.h"

static int bytes_of(wf_dtype dtype) { return wf_dtypes[dtype].bytes; }
static bool is_narrow_float(wf_dtype dtype) { return wf_dtypes[dtype].compute != dtype; }

LLVMTypeRef wf_raw_type(wf_builder *b, int bytes)
{
    if (bytes <= 4)
        return wf_llvm.IntTypeInContext(b->context, 8U * (unsigned)bytes);
    return wf_llvm.VectorType(b->i32, ((unsigned)bytes + 3) / 4);
}

wf_ir wf_gather_bytes(wf_builder *b, const wf_ir *words, unsigned byte)
{
    unsigned both = (0x40 + (0x11 * byte)) * 0x101;
    wf_ir low = b->chip->pick_bytes(b, words[0], words[1], both);
    if (words[2] == words[1] && words[3] == words[1])
        return b->chip->pick_bytes(b, low, low, 0x1110);
    return b->chip->pick_bytes(b, low, b->chip->pick_bytes(b, words[2], words[3], both), 0x5410);
}

/* ---- Unpacking ---- */

static wf_ir unpack_element(wf_builder *b, wf_dtype dtype, wf_ir bits, int i)
{
    switch (dtype) {
    case WF_BF16:
        bits = i ? wf_ir_and(b, bits, word(b, 0xFFFF0000)) : binary_by(b, LLVMShl, bits, 16);
        return reinterpret(b, bits, b->f32);
    case WF_F16:
        return convert(b, LLVMFPExt, wf_element(b, reinterpret(b, bits, wf_llvm.VectorType(b->f16, 2)), i),
                       b->f32);
    case WF_BOOL: return icmp(b, LLVMIntNE, wf_ir_and(b, bits, word(b, 0xFFU << (8 * i))), word(b, 0));
    default:
        return wf_wrap(b, (wf_type)dtype, wf_ir_shr(b, bits, word(b, 8U * (unsigned)(i * bytes_of(dtype)))));
    }
}

static wf_chunk unpack_whole_words(wf_builder *b, wf_dtype dtype, int count, wf_ir raw)
{
    LLVMTypeRef type = wf_llvm_type(b, (wf_type)dtype);
    wf_ir all = reinterpret(b, raw, count > 1 ? wf_llvm.VectorType(type, (unsigned)count) : type);
    wf_chunk x = {.count = count};
    for (int i = 0; i < count; i++)
        x.at[i] = wf_element(b, all, i);
    return x;
}

wf_chunk wf_ir_unpack(wf_builder *b, wf_dtype dtype, int count, wf_ir raw)
{
    if (bytes_of(dtype) >= 4)
        return unpack_whole_words(b, dtype, count, raw);
    int per_word = 4 / bytes_of(dtype);
    wf_chunk x = {.count = count};
    for (int first = 0; first < count; first += per_word) {
        wf_ir bits = resize(b, wf_element(b, raw, first / per_word), b->i32, false);
        int n = count - first < per_word ? count - first : per_word;
        if (per_word == 4 && is_narrow_float(dtype))
            wf_unpack_fp8(b, dtype, bits, n, &x.at[first]);
        else
            for (int i = 0; i < n; i++)
                x.at[first + i] = unpack_element(b, dtype, bits, i);
    }
    if (dtype != WF_BOOL) /* its raw bytes need not be 0 or 1 */
        b->unpacked[b->unpacked_count++ % WF_REMEMBERED_CHUNKS] = (wf_unpacked){dtype, raw, x};
    return x;
}

/* ---- Packing ---- */

static wf_ir pack_word(wf_builder *b, wf_dtype dtype, wf_ir *x, bool plain_nans)
{
    switch (dtype) {
    case WF_BF16: return b->chip->pack_bf16(b, x[0], x[1], plain_nans);
    case WF_F16: {
        wf_ir low = b->chip->to_half(b, x[0]);
        return reinterpret(b, wf_pair(b, low, b->chip->to_half(b, x[1])), b->i32);
    }
    case WF_I16:
    case WF_U16: return b->chip->pick_bytes(b, x[0], x[1], 0x5410);
    case WF_I8:
    case WF_U8:
    case WF_BOOL:
        for (int i = 0; i < 4; i++)
            x[i] = resize(b, x[i], b->i32, false);
        return wf_gather_bytes(b, x, 0);
    default: return wf_pack_fp8(b, dtype, x);
    }
}

wf_ir wf_remembered_bits(wf_builder *b, wf_dtype dtype, const wf_chunk *values)
{
    for (int i = 0; i < WF_REMEMBERED_CHUNKS; i++) {
        const wf_unpacked *known = &b->unpacked[i];
        if (known->dtype == dtype && known->values.count == values->count &&
            memcmp((const void *)known->values.at, (const void *)values->at,
                   sizeof(wf_ir) * (size_t)values->count) == 0)
            return known->raw;
    }
    return NULL;
}

wf_ir wf_pack(wf_builder *b, wf_dtype dtype, const wf_chunk *values, bool plain_nans)
{
    int count = values->count;
    LLVMTypeRef type = wf_raw_type(b, count * bytes_of(dtype));
    if (bytes_of(dtype) >= 4)
        return reinterpret(b, wf_vector(b, values->at, count), type);
    wf_ir raw = wf_remembered_bits(b, dtype, values);
    if (raw)
        return raw;
    if (count == 1 && dtype == WF_F16)
        return reinterpret(b, b->chip->to_half(b, values->at[0]), type);
    if (count == 1 && !is_narrow_float(dtype))
        return resize(b, values->at[0], type, false);
    int per_word = 4 / bytes_of(dtype);
    int word_count = 0;
    wf_ir words[WF_MAX_CHUNK / 2] = {0};
    for (int first = 0; first < count; first += per_word) {
        wf_ir x[4]; /* a short word repeats its last element, which costs nothing more */
        for (int i = 0; i < 4; i++)
            x[i] = values->at[first + i < count ? first + i : count - 1];
        words[word_count++] = pack_word(b, dtype, x, plain_nans);
    }
    return word_count == 1 ? resize(b, words[0], type, false) : wf_vector(b, words, word_count);
}

/* ---- Casts ---- */

/* Rounding to odd keeps an inexact value off every tie of a narrower format, so a second rounding gives what
 * a single one would have. */
static wf_ir f64_to_odd_f32(wf_builder *b, wf_ir x)
{
    wf_ir nearest = convert(b, LLVMFPTrunc, x, b->f32);
    wf_ir back = f_abs(b, convert(b, LLVMFPExt, nearest, b->f64));
    wf_ir magnitude = f_abs(b, x);
    wf_ir too_far = resize(b, fcmp(b, LLVMRealOGT, back, magnitude), b->i32, false);
    wf_ir inexact = resize(b, fcmp(b, LLVMRealONE, back, magnitude), b->i32, false);
    return reinterpret(b, wf_ir_or(b, wf_ir_sub(b, reinterpret(b, nearest, b->i32), too_far), inexact),
                       b->f32);
}

/* Beyond 2^53 the low 11 bits fold into the one above them. */
static wf_ir i64_to_odd_f64(wf_builder *b, wf_ir x)
{
    wf_ir sticky = binary_by(b, LLVMAdd, binary_by(b, LLVMAnd, x, 0x7FF), 0x7FF);
    wf_ir folded = binary_by(b, LLVMAnd, wf_ir_or(b, x, sticky), -0x800);
    wf_ir fits = wf_ir_below(b, binary_by(b, LLVMAdd, x, INT64_C(1) << 53), int_like(x, INT64_C(1) << 54));
    return convert(b, LLVMSIToFP, wf_ir_select(b, fits, x, folded), b->f64);
}

static wf_ir saturate(wf_builder *b, wf_type from, wf_type to, wf_ir x)
{
    static const char *const names[2][2] = {{"llvm.fptosi.sat.i32.f32", "llvm.fptosi.sat.i32.f64"},
                                            {"llvm.fptosi.sat.i64.f32", "llvm.fptosi.sat.i64.f64"}};
    if (to == WF_U32)
        return WF_CALL(b, from == WF_F64 ? "llvm.fptoui.sat.i32.f64" : "llvm.fptoui.sat.i32.f32", b->i32, x);
    wf_ir whole = WF_CALL(b, names[to == WF_I64][from == WF_F64], wf_llvm_type(b, to), x);
    if (bytes_of(to) >= 4)
        return whole;
    whole = WF_INTRINSIC(b, "llvm.smax", whole, int_like(whole, wf_least_integer(to)));
    return WF_INTRINSIC(b, "llvm.smin", whole, int_like(whole, wf_largest_integer(to)));
}

static wf_ir cast_element(wf_builder *b, wf_type from, wf_type to, wf_ir x)
{
    LLVMTypeRef type = wf_llvm_type(b, to);
    if (from == to)
        return x;
    if (to == WF_BOOL)
        return is_real(from) ? fcmp(b, LLVMRealUNE, x, wf_real_like(x, 0))
                             : icmp(b, LLVMIntNE, x, int_like(x, 0));
    if (is_real(from))
        return is_real(to) ? convert(b, to == WF_F64 ? LLVMFPExt : LLVMFPTrunc, x, type)
                           : saturate(b, from, to, x);
    bool is_signed = from != WF_BOOL && from != WF_U32; /* a narrower unsigned integer has no top bit */
    if (is_real(to))
        return convert(b, is_signed ? LLVMSIToFP : LLVMUIToFP, x, type);
    return wf_wrap(b, to, resize(b, x, type, is_signed));
}

static wf_ir to_odd_f32(wf_builder *b, wf_type from, wf_ir x)
{
    switch (from) {
    case WF_I64: return f64_to_odd_f32(b, i64_to_odd_f64(b, x));
    case WF_I32:
    case WF_U32:
    case WF_F64: return f64_to_odd_f32(b, cast_element(b, from, WF_F64, x));
    default: return cast_element(b, from, WF_F32, x); /* exact */
    }
}

wf_chunk wf_ir_cast(wf_builder *b, wf_type from, wf_dtype to, wf_chunk x)
{
    bool narrow = is_narrow_float(to);
    for (int i = 0; i < x.count; i++)
        x.at[i] = narrow ? to_odd_f32(b, from, x.at[i]) : cast_element(b, from, (wf_type)to, x.at[i]);
    return narrow ? wf_ir_unpack(b, to, x.count, wf_pack(b, to, &x, !is_real(from))) : x;
}
