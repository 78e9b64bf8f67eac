/* op.h: the operations a node can hold: those of wf_op, and after them the ones with builders of their own.
 *
 * A row feeds the builder's checks, the parser, the printer and the manual. Its parameters are the call as
 * trace text has it: the parser knows each by its name, and one with `=` may be left out.
 */
#ifndef WF_JIT_OP_H
#define WF_JIT_OP_H

#include "wavefuse.h"

enum { WF_NODE_OPERANDS = 14 }; /* attention has the most */

/* What an operation takes and gives. Without any of the first five, the result has the promoted dtype. */
enum {
    WF_GIVES_FLOAT = 1, /* integers and bool become f32 */
    WF_GIVES_BOOL = 2,
    WF_NO_BOOL = 4,
    WF_NO_FLOAT = 8,
    WF_NO_WRAP = 16, /* an integer literal must fit the dtype, since wrapping it would change the answer */
    WF_COMMUTES = 32,
    WF_INEXACT = 64,        /* within an error bound of the reference, and not bit for bit, on floats */
    WF_HAS_FAST_FORM = 128, /* exact, but in f32 under WF_FAST_MATH */
    WF_JUMPS = 256, /* a float result is not continuous in the operands, so a small error may become large */
    WF_YIELDS_NAME = 512 /* it came after the first release, so a user's intrinsic may have its name */
};

// clang-format off
#define WF_FUNCTION (WF_GIVES_FLOAT | WF_INEXACT)
#define WF_PUBLIC_OPS(X) /* id, text, class, most operands, parameters, flags, meaning */ \
    X(NEG,         "neg",         POINTWISE, 1, "x", WF_NO_BOOL, "-x") \
    X(ABS,         "abs",         POINTWISE, 1, "x", 0, "magnitude") \
    X(EXP,         "exp",         POINTWISE, 1, "x", WF_FUNCTION, "e to the x") \
    X(EXP2,        "exp2",        POINTWISE, 1, "x", WF_FUNCTION, "2 to the x") \
    X(LOG,         "log",         POINTWISE, 1, "x", WF_FUNCTION, "natural logarithm") \
    X(LOG2,        "log2",        POINTWISE, 1, "x", WF_FUNCTION, "logarithm to base 2") \
    X(SQRT,        "sqrt",        POINTWISE, 1, "x", WF_GIVES_FLOAT | WF_HAS_FAST_FORM, "square root") \
    X(RSQRT,       "rsqrt",       POINTWISE, 1, "x", WF_FUNCTION, "1 / sqrt(x)") \
    X(RECIP,       "recip",       POINTWISE, 1, "x", WF_GIVES_FLOAT | WF_HAS_FAST_FORM, "1 / x") \
    X(SIN,         "sin",         POINTWISE, 1, "x", WF_FUNCTION, "sine") \
    X(COS,         "cos",         POINTWISE, 1, "x", WF_FUNCTION, "cosine") \
    X(TANH,        "tanh",        POINTWISE, 1, "x", WF_FUNCTION, "hyperbolic tangent") \
    X(ERF,         "erf",         POINTWISE, 1, "x", WF_FUNCTION, "error function") \
    X(FLOOR,       "floor",       POINTWISE, 1, "x", WF_JUMPS, "rounds down") \
    X(CEIL,        "ceil",        POINTWISE, 1, "x", WF_JUMPS, "rounds up") \
    X(ROUND,       "round",       POINTWISE, 1, "x", WF_JUMPS, "rounds to nearest, ties to even") \
    X(SIGMOID,     "sigmoid",     POINTWISE, 1, "x", WF_FUNCTION, "1 / (1 + exp(-x))") \
    X(RELU,        "relu",        POINTWISE, 1, "x", 0, "maximum(x, 0)") \
    X(SILU,        "silu",        POINTWISE, 1, "x", WF_FUNCTION, "x sigmoid(x)") \
    X(GELU,        "gelu",        POINTWISE, 1, "x", WF_FUNCTION, "x (1 + erf(x / sqrt(2))) / 2") \
    X(GELU_TANH,   "gelu_tanh",   POINTWISE, 1, "x", WF_FUNCTION, "the tanh form of gelu") \
    X(LOGICAL_NOT, "logical_not", POINTWISE, 1, "x", WF_GIVES_BOOL, "x == 0") \
    X(SOFTMAX,     "softmax",     NORM,      1, "x", WF_FUNCTION, "exp(x) / sum(exp(x))") \
    X(LOG_SOFTMAX, "log_softmax", NORM,      1, "x", WF_FUNCTION, "x - log(sum(exp(x)))") \
    X(ADD,         "add",         POINTWISE, 2, "a, b", WF_COMMUTES, "a + b; or, for bool") \
    X(SUB,         "sub",         POINTWISE, 2, "a, b", WF_NO_BOOL, "a - b") \
    X(MUL,         "mul",         POINTWISE, 2, "a, b", WF_COMMUTES, "a b; and, for bool") \
    X(DIV,         "div",         POINTWISE, 2, "a, b", WF_GIVES_FLOAT | WF_HAS_FAST_FORM, "a / b") \
    X(POW,         "pow",         POINTWISE, 2, "a, b", WF_NO_BOOL | WF_NO_WRAP | WF_INEXACT, "a to the b") \
    X(MAXIMUM,     "maximum",     POINTWISE, 2, "a, b", WF_COMMUTES | WF_NO_WRAP, "the larger, or NaN") \
    X(MINIMUM,     "minimum",     POINTWISE, 2, "a, b", WF_COMMUTES | WF_NO_WRAP, "the smaller, or NaN") \
    X(FLOORDIV,    "floordiv",    POINTWISE, 2, "a, b", WF_NO_BOOL | WF_NO_WRAP | WF_JUMPS, "Python's a // b") \
    X(MOD,         "mod",         POINTWISE, 2, "a, b", WF_NO_BOOL | WF_NO_WRAP | WF_JUMPS, "Python's a % b") \
    X(EQ,          "eq",          POINTWISE, 2, "a, b", WF_GIVES_BOOL | WF_COMMUTES, "a == b") \
    X(NE,          "ne",          POINTWISE, 2, "a, b", WF_GIVES_BOOL | WF_COMMUTES, "a != b") \
    X(LT,          "lt",          POINTWISE, 2, "a, b", WF_GIVES_BOOL, "a < b") \
    X(LE,          "le",          POINTWISE, 2, "a, b", WF_GIVES_BOOL, "a <= b") \
    X(GT,          "gt",          POINTWISE, 2, "a, b", WF_GIVES_BOOL, "a > b") \
    X(GE,          "ge",          POINTWISE, 2, "a, b", WF_GIVES_BOOL, "a >= b") \
    X(BIT_AND,     "bit_and",     POINTWISE, 2, "a, b", WF_NO_FLOAT | WF_COMMUTES, "bitwise and") \
    X(BIT_OR,      "bit_or",      POINTWISE, 2, "a, b", WF_NO_FLOAT | WF_COMMUTES, "bitwise or") \
    X(BIT_XOR,     "bit_xor",     POINTWISE, 2, "a, b", WF_NO_FLOAT | WF_COMMUTES, "bitwise exclusive or") \
    X(SHL,         "shl",         POINTWISE, 2, "a, b", WF_NO_FLOAT | WF_NO_BOOL | WF_NO_WRAP, "a << b") \
    X(SHR,         "shr",         POINTWISE, 2, "a, b", WF_NO_FLOAT | WF_NO_BOOL | WF_NO_WRAP, "a >> b") \
    X(FMA,         "fma",         POINTWISE, 3, "a, b, c", WF_NO_BOOL, "a b + c, rounded once") \
    X(CLAMP,       "clamp",       POINTWISE, 3, "x, lo, hi", WF_NO_WRAP, "minimum(maximum(x, lo), hi)") \
    X(WHERE,       "where",       POINTWISE, 3, "c, a, b", WF_NO_WRAP, "a where c != 0, else b") \
    X(MODULATE,    "modulate",    POINTWISE, 3, "x, scale, shift", WF_NO_BOOL, "x (1 + scale) + shift") \
    X(SUM,         "sum",         REDUCTION, 1, "x, axis=-1", WF_INEXACT, "the sum; i64 for integers and bool") \
    X(MEAN,        "mean",        REDUCTION, 1, "x, axis=-1", WF_FUNCTION, "sum / length") \
    X(MAX,         "max",         REDUCTION, 1, "x, axis=-1", 0, "the largest, or NaN") \
    X(MIN,         "min",         REDUCTION, 1, "x, axis=-1", 0, "the smallest, or NaN") \
    X(ARGMAX,      "argmax",      REDUCTION, 1, "x, axis=-1", 0, "the i64 index of the first NaN or largest")

/* A row without parameters cannot be called by its name. */
#define WF_INNER_OPS(X) \
    X(CAST,      "cast",      POINTWISE, 1, "x, dtype", 0, "converts, rounding once") \
    X(RMSNORM,   "rmsnorm",   NORM, 2, "x, w=1, eps=1e-5", WF_FUNCTION, "x w / sqrt(mean(x x) + eps)") \
    X(LAYERNORM, "layernorm", NORM, 3, "x, w=1, b=0, eps=1e-5", WF_FUNCTION, "rmsnorm(x - mean(x), w) + b") \
    X(MATMUL,    "matmul",    PRODUCT, 2, "a, b", WF_INEXACT | WF_YIELDS_NAME, "NumPy's a @ b, for rank 2 and up") \
    X(BITCAST,   "bitcast",   BYTES, 1, "x, dtype", WF_YIELDS_NAME, "the same bytes; another width scales the last axis") \
    X(DEQUANTIZE, "dequantize", BYTES, 1, "a", 0, "the f32 values of a block type") \
    X(ATTENTION, "attention", ATTENTION, WF_NODE_OPERANDS, "q, k, v, scale=auto, causal=false, window=-1, softcap=0, " \
      "bias=none, mask=none, sink=none, q_start=none, kv_start=none, kv_len=none, pages=none", \
      WF_FUNCTION | WF_YIELDS_NAME, "softmax(scale q k) v: see [Attention](attention.md)") \
    X(ATTENTION_LSE, "attention_lse", ATTENTION, 1, "o", WF_FUNCTION | WF_YIELDS_NAME, "log(sum(exp(score))) for each query of o") \
    X(CUMSUM,    "cumsum",    ROW, 1, "x, axis=-1", WF_INEXACT | WF_YIELDS_NAME, "running sums; i64 for integers and bool") \
    X(TOPK,      "topk",      ROW, 1, "x, k", WF_YIELDS_NAME, "the k largest, in falling order") \
    X(ARGTOPK,   "argtopk",   ROW, 1, "x, k", WF_YIELDS_NAME, "their i64 places") \
    X(KEEP_TOP_K, "keep_top_k", ROW, 2, "p, k", WF_JUMPS | WF_YIELDS_NAME, "p where fewer than k are larger, else 0") \
    X(KEEP_TOP_P, "keep_top_p", ROW, 2, "p, top_p", WF_FUNCTION | WF_JUMPS | WF_YIELDS_NAME, "p where the larger ones hold less than top_p of the sum, else 0") \
    X(SAMPLE,    "sample",    ROW, 2, "p, u", WF_INEXACT | WF_YIELDS_NAME, "the first i64 place whose running sum passes u times the sum") \
    X(UNIFORM,   "uniform",   ROW, 2, "shape, seed, offset", WF_YIELDS_NAME, "random f32 in [0, 1)") \
    X(INPUT,     "input",     LEAF, 0, NULL, 0, NULL) \
    X(SCALAR,    "scalar",    LEAF, 0, NULL, 0, NULL) \
    X(CONSTANT,  "constant",  LEAF, 0, NULL, 0, NULL) \
    X(SIZE,      "size",      LEAF, 0, "formula", 0, "a size as an integer operand") \
    X(IOTA,      "iota",      LEAF, 0, "shape, axis", 0, "each element's index along the axis") \
    X(RESHAPE,   "reshape",   VIEW, 1, "x, shape", 0, "the same elements in row-major order; one size may be -1") \
    X(PERMUTE,   "permute",   VIEW, 1, "x, axes", 0, "axis i of the result is axis axes[i] of x") \
    X(EXPAND,    "expand",    VIEW, 1, "x, shape", 0, "broadcasts; a size of -1 stays as it is") \
    X(SLICE,     "slice",     VIEW, 1, "x, axis, start=0, stop=end, step=1", 0, "Python's start:stop:step") \
    X(CONCAT,    "concat",    VIEW, 2, "parts..., axis", 0, "joins along the axis") \
    X(GATHER,    "gather",    VIEW, 2, "table, index, axis=0", 0, "NumPy's take, with zeros out of range") \
    X(TAKE_ALONG, "take_along", VIEW, 2, "x, index, axis=-1", WF_YIELDS_NAME, "NumPy's take_along_axis, with zeros out of range") \
    X(STORED,    "stored",    VIEW, 1, "x", WF_YIELDS_NAME, "the input x after the stores that are recorded so far") \
    X(CALL,      "call",      CALL, WF_MAX_OPERANDS, NULL, 0, NULL)
// clang-format on

/* A wf_op, or one of the values below. These are never stored, so they may move when wf_op grows. */
typedef uint8_t wf_opcode;

#define WF_OP_ID(id, ...) WF_OP_##id,
enum { WF_LAST_PUBLIC_OP = WF_OP_ARGMAX, WF_INNER_OPS(WF_OP_ID) WF_OP_COUNT };
#undef WF_OP_ID

typedef enum {
    WF_CLASS_LEAF,
    WF_CLASS_POINTWISE, /* cast included */
    WF_CLASS_REDUCTION,
    WF_CLASS_NORM,
    WF_CLASS_VIEW, /* concat and gather included */
    WF_CLASS_PRODUCT,
    WF_CLASS_BYTES, /* the last axis is read as it lies in memory */
    WF_CLASS_ATTENTION,
    WF_CLASS_ROW, /* scans, selections, draws and their random numbers */
    WF_CLASS_CALL
} wf_op_class;

typedef struct {
    const char *name;
    wf_op_class kind;
    int arity; /* the most operands of a node */
    const char *parameters;
    unsigned flags;
} wf_op_info;

extern const wf_op_info wf_ops[WF_OP_COUNT];

static inline bool wf_reads_rows(wf_opcode op)
{
    return wf_ops[op].kind == WF_CLASS_ROW && op != WF_OP_UNIFORM;
}

/* The operation that trace text calls by this name, in any case; WF_OP_CALL if there is none. */
wf_opcode wf_find_op(const char *name);

#endif
