/* dtype.h: what is known of each dtype. */
#ifndef WF_JIT_DTYPE_H
#define WF_JIT_DTYPE_H

#include "wavefuse.h"

enum { WF_DTYPE_COUNT = WF_TQ2_0 + 1 };

typedef enum { WF_KIND_BOOL, WF_KIND_INT, WF_KIND_FLOAT, WF_KIND_BLOCK } wf_dtype_kind;

typedef struct {
    const char *name;
    wf_dtype_kind kind;
    int bytes, elements; /* of one block; a plain dtype is a block of one element */
    wf_dtype compute; /* how a value is held between operations: f32 for the narrower floats, else itself */
    bool is_unsigned;
} wf_dtype_info;

extern const wf_dtype_info wf_dtypes[WF_DTYPE_COUNT];

static inline bool wf_dtype_is_narrow(wf_dtype dtype) { return wf_dtypes[dtype].compute != dtype; }
static inline bool wf_is_block(wf_dtype dtype) { return wf_dtypes[dtype].kind == WF_KIND_BLOCK; }

/* The integer that holds a plain dtype's bits. A block type is a row of the widest such, up to a word, that
 * its size is a multiple of, and is aligned to that. */
static inline wf_dtype wf_bits_dtype(wf_dtype dtype)
{
    int bytes = wf_dtypes[dtype].bytes;
    return bytes % 2 ? WF_U8 : bytes % 4 ? WF_U16 : bytes == 8 ? WF_I64 : WF_I32;
}

/* The range of an integer dtype, or of bool. */
static inline int64_t wf_largest_integer(wf_dtype dtype)
{
    int bits = dtype == WF_BOOL ? 1 : 8 * wf_dtypes[dtype].bytes - !wf_dtypes[dtype].is_unsigned;
    return INT64_MAX >> (63 - bits);
}
static inline int64_t wf_least_integer(wf_dtype dtype)
{
    return wf_dtypes[dtype].is_unsigned ? 0 : -wf_largest_integer(dtype) - 1;
}

#endif
