/* number.h: single numbers on the host, for the reference evaluator and for folding. The emitter uses none of
 * it.
 *
 * A wf_number of some dtype holds exactly a value of that dtype's compute type.
 */
#ifndef WF_JIT_NUMBER_H
#define WF_JIT_NUMBER_H

#include "jit/dtype.h"
#include "jit/op.h"

static inline bool wf_dtype_is_float(wf_dtype dtype) { return wf_dtypes[dtype].kind == WF_KIND_FLOAT; }

/* As the `cast` operation. */
wf_number wf_number_cast(wf_number x, wf_dtype from, wf_dtype to);
void wf_numbers_cast(wf_number *x, size_t count, wf_dtype from, wf_dtype to);

/* From and to memory that is `stride` bytes apart. Storing rounds to a narrow float. */
void wf_numbers_load(wf_number *x, size_t count, wf_dtype dtype, const char *memory, ptrdiff_t stride);
void wf_numbers_store(const wf_number *x, size_t count, wf_dtype dtype, char *memory, ptrdiff_t stride);

/* A pointwise operation other than `cast`, on operands of the compute type `dtype`, but for the condition of
 * `where` and the operand of `logical_not`, which are bool. Operands that it lacks are ignored. */
wf_number wf_number_apply(wf_opcode op, wf_dtype dtype, wf_number a, wf_number b, wf_number c);

/* From one value of a float or block type to the next, relative to it; 0 for the others. */
double wf_relative_step(wf_dtype dtype);

#endif
