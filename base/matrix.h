/* matrix.h: the instructions that multiply matrices, each as one row of base/matrix.c. */
#ifndef WF_BASE_MATRIX_H
#define WF_BASE_MATRIX_H

#include "base/target.h"

/* Operands are read in units of 16 bytes along k. */
enum { WF_UNIT_BYTES = 16, WF_LANE_BITS = 6 };

/* The two sides of a result, and so the two operands: a's lines are its rows, and b's its columns. */
enum { WF_ROWS, WF_COLUMNS, WF_SIDES };

/* A function of a lane's number, or of a register's: the sum of the weights of its set bits. */
typedef uint8_t wf_bit_weights[WF_LANE_BITS];

/* A sum over k may be taken in any order that both operands share. So a lane reads whole units, and an
 * instruction that takes less than a unit is repeated over its parts. */
typedef struct {
    int lanes;           /* of a wave */
    int lines[WF_SIDES]; /* of a fragment, the part of an operand that one instruction takes */
    struct {
        wf_bit_weights line, unit;
    } reads[WF_SIDES]; /* where a lane reads */
    struct {
        wf_bit_weights lane, element;
    } results[WF_SIDES]; /* the row and the column of each of a lane's sums */
    int result_skew;     /* log2 of the units of one row that neighbouring lanes write at once; see wf_tile */
    bool transposed;     /* the instruction's A is our b, so that a lane's sums lie along a row */
    /* Its `lanes` are a part of a wave, which counts as a wave of its own. Each has a column of b to itself,
     * and so takes it straight from memory. */
    bool direct;
    bool shared_reads; /* lanes hand each other what they read, by ldmatrix */
} wf_matrix_layout;

typedef struct {
    const char *name; /* LLVM's, or NULL for multiply-adds on the vector unit */
    unsigned set;     /* the chips with this bit in `matrix_sets` have it; 0 stands for all */
    wf_dtype dtype;
    int operand_bytes; /* that a lane gives it of each operand */
    int cycles;        /* for which it keeps a SIMD's matrix pipe busy */
    const wf_matrix_layout *layout;
} wf_matrix_instruction;

extern const wf_matrix_instruction wf_matrix_instructions[];
extern const int wf_matrix_instruction_count;
/* With larger fragments, and so half as many to issue. Attention, whose softmax fills the issue slots, has a
 * use for them. */
extern const wf_matrix_instruction wf_large_instructions[];
extern const int wf_large_instruction_count;

static inline bool wf_has_instruction(const wf_target *target, const wf_matrix_instruction *in)
{
    return (in->layout->direct || in->layout->lanes == target->wave_size) &&
           (!in->set || in->set & target->matrix_sets);
}

/* The largest value of a function, plus 1. */
static inline int wf_weights_span(const wf_bit_weights weights)
{
    int span = 1;
    for (int bit = 0; bit < WF_LANE_BITS; bit++)
        span += weights[bit];
    return span;
}

/* A slice is the stretch of k that one read of each fragment covers. These give the units that a lane reads
 * of a slice, the instructions that they feed, the units of the whole slice, and a lane's sums. */
static inline int wf_units_read(const wf_matrix_instruction *in)
{
    return (in->operand_bytes + WF_UNIT_BYTES - 1) / WF_UNIT_BYTES;
}
static inline int wf_slice_parts(const wf_matrix_instruction *in)
{
    return wf_units_read(in) * WF_UNIT_BYTES / in->operand_bytes;
}
static inline int wf_slice_units(const wf_matrix_instruction *in)
{
    return wf_units_read(in) * wf_weights_span(in->layout->reads[WF_ROWS].unit);
}
static inline int wf_lane_sums(const wf_matrix_instruction *in)
{
    return in->layout->lines[WF_ROWS] * in->layout->lines[WF_COLUMNS] / in->layout->lanes;
}

/* What products of this dtype are summed in. */
static inline wf_dtype wf_sum_type(wf_dtype dtype)
{
    return dtype == WF_F64 ? WF_F64 : dtype == WF_I8 ? WF_I32 : WF_F32;
}

#endif
