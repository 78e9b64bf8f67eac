/* builder.h: one kernel under construction, and the shorthand that the files of this folder write it in.
 *
 * A kernel has a module of its own, in a context that it shares with the rest of its batch (unit.c). The
 * float helpers take a scalar or a pair (a vector of two floats, for the packed instructions) alike.
 */
#ifndef WF_EMIT_LLVM_BUILDER_H
#define WF_EMIT_LLVM_BUILDER_H

#include "base/error.h"
#include "emit/llvm/api.h"
#include "emit/llvm/chip.h"
#include "emit/unit.h"

enum { WF_GLOBAL_SPACE = 1, WF_SHARED_SPACE = 3, WF_REMEMBERED_CHUNKS = 32 };

/* The module flag that asks for version 5 code objects, which HIP loads from ROCm 5.3 on. */
#define WF_VERSION_FLAG "amdhsa_code_object_version"
enum { WF_CODE_OBJECT_VERSION = 500 };

typedef struct {
    wf_dtype dtype;
    wf_ir raw;
    wf_chunk values;
} wf_unpacked;

struct wf_builder {
    const wf_target *target;
    const wf_chip *chip;
    bool fast_math;
    int block, waves_per_simd;

    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef at;
    wf_ir kernel; /* it has no parameters until wf_builder_finish */
    const char *name;
    unsigned param_count;
    LLVMTypeRef none, i1, i8, i16, i32, i64, f16, f32, f64;

    bool calls_library; /* ocml or libdevice must be linked in */
    bool has_tiles;     /* has loops whose many addresses the code generator would not hoist */
    bool hand_written;  /* holds an intrinsic's code, and so needs the whole optimiser */

    /* The latest chunks unpacked, so that storing one needs no second rounding. */
    wf_unpacked unpacked[WF_REMEMBERED_CHUNKS];
    unsigned unpacked_count;

    wf_status status; /* the first failure, and its message */
    char message[WF_MAX_MESSAGE];
};

/* NULL if memory ran out. */
wf_builder *wf_builder_new(LLVMContextRef context, const wf_target *target, uint32_t flags,
                           const wf_kernel_signature *signature);
/* Adds the return, and gives the kernel its name and its parameters. */
void wf_builder_finish(wf_builder *b);
/* Due before the context is released, which takes the module with it. The status and message stay. */
void wf_builder_close(wf_builder *b);
/* From now on, an error that LLVM reports in the context is this builder's. */
void wf_builder_take_diagnostics(wf_builder *b);
WF_PRINTF(3) void wf_builder_fail(wf_builder *b, wf_status status, const char *format, ...);

LLVMTypeRef wf_llvm_type(wf_builder *b, wf_type type);
void wf_set_attribute(wf_builder *b, wf_ir function, const char *name, const char *value);
/* Calls a function by name, and declares it at first use. */
wf_ir wf_call_named(wf_builder *b, const char *name, LLVMTypeRef result, int count, const wf_ir *args);
/* The same for an intrinsic that is overloaded on its first argument's type, and returns that type. */
wf_ir wf_call_overloaded(wf_builder *b, const char *name, int count, const wf_ir *args);
/* Whether x is a call of a function whose name starts so. */
bool wf_calls(wf_ir x, const char *prefix);

#define WF_ARGS(...) (int)(sizeof((wf_ir[]){__VA_ARGS__}) / sizeof(wf_ir)), ((wf_ir[]){__VA_ARGS__})
#define WF_CALL(b, name, result, ...) wf_call_named(b, name, result, WF_ARGS(__VA_ARGS__))
#define WF_INTRINSIC(b, name, ...) wf_call_overloaded(b, name, WF_ARGS(__VA_ARGS__))

/* A float constant of the same type as `x`, scalar or pair. */
wf_ir wf_real_like(wf_ir x, double value);
wf_ir wf_pair(wf_builder *b, wf_ir low, wf_ir high);
/* Element i of a vector; a scalar is its own every element. */
wf_ir wf_element(wf_builder *b, wf_ir x, int i);
/* The scalar or vector with these elements. */
wf_ir wf_vector(wf_builder *b, const wf_ir *elements, int count);

static inline bool is_real(wf_type type) { return type == WF_F32 || type == WF_F64; }
static inline LLVMTypeRef type_of(wf_ir x) { return wf_llvm.TypeOf(x); }
static inline bool is_vector(wf_ir x) { return wf_llvm.GetTypeKind(type_of(x)) == LLVMVectorTypeKind; }
static inline wf_ir chunk_at(const wf_chunk *x, int i) { return x->at[x->count == 1 ? 0 : i]; }

static inline wf_ir int_like(wf_ir x, int64_t value)
{
    return wf_llvm.ConstInt(type_of(x), (uint64_t)value, value < 0);
}
static inline wf_ir word(wf_builder *b, uint32_t value) { return wf_llvm.ConstInt(b->i32, value, false); }
static inline wf_ir truth(wf_builder *b, bool value) { return wf_llvm.ConstInt(b->i1, value, false); }

static inline wf_ir binary(wf_builder *b, LLVMOpcode op, wf_ir x, wf_ir y)
{
    return wf_llvm.BuildBinOp(b->at, op, x, y, "");
}
/* An integer operation whose second operand is a constant. */
static inline wf_ir binary_by(wf_builder *b, LLVMOpcode op, wf_ir x, int64_t y)
{
    return binary(b, op, x, int_like(x, y));
}
static inline wf_ir convert(wf_builder *b, LLVMOpcode op, wf_ir x, LLVMTypeRef to)
{
    return wf_llvm.BuildCast(b->at, op, x, to, "");
}
static inline wf_ir reinterpret(wf_builder *b, wf_ir x, LLVMTypeRef as)
{
    return convert(b, LLVMBitCast, x, as);
}
static inline wf_ir resize(wf_builder *b, wf_ir x, LLVMTypeRef to, bool is_signed)
{
    return wf_llvm.BuildIntCast2(b->at, x, to, is_signed, "");
}
static inline wf_ir icmp(wf_builder *b, LLVMIntPredicate is, wf_ir x, wf_ir y)
{
    return wf_llvm.BuildICmp(b->at, is, x, y, "");
}
static inline wf_ir fcmp(wf_builder *b, LLVMRealPredicate is, wf_ir x, wf_ir y)
{
    return wf_llvm.BuildFCmp(b->at, is, x, y, "");
}
static inline wf_ir is_nan(wf_builder *b, wf_ir x) { return fcmp(b, LLVMRealUNO, x, x); }

static inline wf_ir f_add(wf_builder *b, wf_ir x, wf_ir y) { return binary(b, LLVMFAdd, x, y); }
static inline wf_ir f_sub(wf_builder *b, wf_ir x, wf_ir y) { return binary(b, LLVMFSub, x, y); }
static inline wf_ir f_mul(wf_builder *b, wf_ir x, wf_ir y) { return binary(b, LLVMFMul, x, y); }
static inline wf_ir f_div(wf_builder *b, wf_ir x, wf_ir y) { return binary(b, LLVMFDiv, x, y); }
static inline wf_ir f_neg(wf_builder *b, wf_ir x) { return wf_llvm.BuildFNeg(b->at, x, ""); }
static inline wf_ir f_abs(wf_builder *b, wf_ir x) { return WF_INTRINSIC(b, "llvm.fabs", x); }
static inline wf_ir f_fma(wf_builder *b, wf_ir x, wf_ir y, wf_ir z)
{
    return WF_INTRINSIC(b, "llvm.fma", x, y, z);
}
static inline wf_ir f_scale(wf_builder *b, wf_ir x, double by) { return f_mul(b, x, wf_real_like(x, by)); }
static inline wf_ir f_copysign(wf_builder *b, wf_ir x, wf_ir sign)
{
    return WF_INTRINSIC(b, "llvm.copysign", x, sign);
}
/* These two give `bound` for a NaN. */
static inline wf_ir at_most(wf_builder *b, wf_ir x, double bound)
{
    return WF_INTRINSIC(b, "llvm.minnum", x, wf_real_like(x, bound));
}
static inline wf_ir at_least(wf_builder *b, wf_ir x, double bound)
{
    return WF_INTRINSIC(b, "llvm.maxnum", x, wf_real_like(x, bound));
}

#endif
