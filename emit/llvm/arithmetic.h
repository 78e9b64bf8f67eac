/* arithmetic.h: how the files that compute values call on each other. */
#ifndef WF_EMIT_LLVM_ARITHMETIC_H
#define WF_EMIT_LLVM_ARITHMETIC_H

#include "emit/llvm/builder.h"

/* One element of `op`, from one element of each operand. */
typedef wf_ir wf_formula(wf_builder *b, wf_op op, wf_type type, const wf_ir *x);

typedef enum {
    WF_SINGLY,
    WF_IN_PAIRS, /* the formula also takes pairs, and gets them where the chip has packed instructions */
    WF_IN_A_LOOP /* the formula is long: emit it once, so that compile time does not grow with the chunk */
} wf_unrolling;

wf_chunk wf_apply(wf_builder *b, wf_unrolling how, wf_formula *formula, wf_op op, wf_type type,
                  const wf_chunk *operands);

wf_chunk wf_integer_op(wf_builder *b, wf_op op, wf_type type, const wf_chunk *operands);
wf_chunk wf_real_division(wf_builder *b, wf_op op, wf_type type, const wf_chunk *operands);
/* The operations that have an error bound. */
wf_chunk wf_real_function(wf_builder *b, wf_op op, wf_type type, const wf_chunk *operands);
/* x[0] to the x[1], for one element. */
wf_ir wf_real_power(wf_builder *b, wf_type type, const wf_ir *x);

/* NaN unless x is a float constant. */
double wf_constant_value(wf_ir x);
/* The x of a value that is clamp(x, -limit, limit), where that is plain to see; else NULL. */
wf_ir wf_before_clamp(wf_ir value, double limit);
/* Applies `f` to a scalar, or to each half of a pair. */
wf_ir wf_each(wf_builder *b, wf_ir (*f)(wf_builder *b, wf_ir x), wf_ir x);
wf_ir wf_approximate(wf_builder *b, wf_approx function, wf_ir x);
/* A function of ocml or libdevice, by its name in C for doubles. */
wf_ir wf_call_library(wf_builder *b, const char *function, int count, const wf_ir *x);
/* Brings an i8 or u8, held in 32 bits, back into its range. */
wf_ir wf_wrap(wf_builder *b, wf_type type, wf_ir x);

/* Rounds to the raw bits that wf_ir_unpack takes. */
wf_ir wf_pack(wf_builder *b, wf_dtype dtype, const wf_chunk *values, bool plain_nans);
/* The raw bits that the values were lately unpacked from, or NULL. */
wf_ir wf_remembered_bits(wf_builder *b, wf_dtype dtype, const wf_chunk *values);
/* The type of the raw bits of `bytes` bytes: an integer, or a vector of words. */
LLVMTypeRef wf_raw_type(wf_builder *b, int bytes);
/* The word of byte `byte` of four words. */
wf_ir wf_gather_bytes(wf_builder *b, const wf_ir *words, unsigned byte);

/* Four floats to a word of fp8 codes, and the first `count` codes of a word to floats. */
wf_ir wf_pack_fp8(wf_builder *b, wf_dtype dtype, const wf_ir *x);
void wf_unpack_fp8(wf_builder *b, wf_dtype dtype, wf_ir codes, int count, wf_ir *x);

#endif
