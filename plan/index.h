/* index.h: the one index model. Every position in every tensor is a sum
 *
 *     offset + shift + scale * atom + scale * atom + ...
 *
 * where an atom is a variable or a digit, (index / divisor) % modulus, and `shift` is a dynamic size.
 * Strides, broadcasts and all views are cases of it. Indices are simplified as they are made, and interned:
 * equal pointers are equal positions. That is how the planner sees that a value is already in the right
 * thread, and how the emitter sees that addresses are neighbours. A missed simplification costs speed, never
 * a result.
 *
 * Scales and atoms are never negative. A whole index may be, but only where a guard says that it is not used.
 */
#ifndef WF_PLAN_INDEX_H
#define WF_PLAN_INDEX_H

#include "base/table.h"
#include "jit/size.h"

enum {
    WF_VAR_KEPT,    /* the element of a map or of an intrinsic's result, or which reduction this is */
    WF_VAR_REDUCED, /* the position along the reduced axis */
    WF_VAR_OPERAND, /* the element of an operand that an intrinsic or a `last_key` asks for */
    WF_VAR_BATCH,   /* for a product's operands: which pair of matrices, */
    WF_VAR_ROW,     /* the row of a, */
    WF_VAR_COLUMN,  /* the column of b, */
    WF_VAR_DEPTH,   /* and the position along the axis that they share */
    WF_VAR_PLACE,   /* for attention: an entry of a list, or the page or row of k that holds a key */
    WF_PLAN_VARS,
    WF_VAR_STEP = WF_PLAN_VARS, /* plus a step's number: that step's value, for a gather */
    WF_VAR_EMITTED = 1 << 24,   /* and up: the emitter's own */
    WF_NO_VAR = -1
};

#define WF_VAR_LETTERS "irebmnkp" /* as plans print them */

/* Sets of variables. */
enum {
    WF_KEPT = 1 << WF_VAR_KEPT,
    WF_REDUCED = 1 << WF_VAR_REDUCED,
    WF_OPERAND = 1 << WF_VAR_OPERAND,
    WF_BATCH = 1 << WF_VAR_BATCH,
    WF_ROW = 1 << WF_VAR_ROW,
    WF_COLUMN = 1 << WF_VAR_COLUMN,
    WF_DEPTH = 1 << WF_VAR_DEPTH,
    WF_PLACE = 1 << WF_VAR_PLACE,
    WF_GATHERED = 1 << WF_PLAN_VARS
};

typedef const struct wf_sum *wf_index;

typedef struct wf_atom {
    int variable; /* WF_NO_VAR for a digit */
    wf_index of;
    wf_size divisor, modulus; /* a modulus of 0 is none */
    wf_size extent;           /* the atom is below this */
    uint32_t number, uses;
    uint32_t rebuilt_by; /* substitution's memo */
    wf_index rebuilt;
} wf_atom;

typedef struct {
    wf_size scale;
    wf_atom *atom;
} wf_term;

struct wf_sum {
    int64_t offset;
    wf_size shift;
    const wf_term *terms;
    int count;
    uint32_t uses;
};

/* Start from {sizes, {arena}, {arena}}. */
typedef struct {
    wf_sizes *sizes;
    wf_table atoms, sums;
    wf_index zero;
    uint32_t substitutions;
} wf_indices;

wf_index wf_index_constant(wf_indices *ix, wf_size value);
wf_index wf_index_variable(wf_indices *ix, int variable, wf_size extent);
wf_index wf_index_of_atom(wf_indices *ix, wf_atom *atom);
/* x * scale + y */
wf_index wf_index_mul_add(wf_indices *ix, wf_index x, wf_size scale, wf_index y);
/* x * scale + constant */
wf_index wf_index_affine(wf_indices *ix, wf_index x, wf_size scale, wf_size constant);
wf_index wf_index_div(wf_indices *ix, wf_index x, wf_size divisor);
wf_index wf_index_mod(wf_indices *ix, wf_index x, wf_size modulus);

/* Between a position per axis and the row-major position in the whole shape. */
wf_index wf_index_flatten(wf_indices *ix, const wf_index *position, const wf_size *shape, int rank);
void wf_index_unflatten(wf_indices *ix, wf_index flat, const wf_size *shape, int rank, wf_index *position);

/* Replaces each variable by what `value` gives for it, and simplifies. */
typedef wf_index (*wf_substitution)(void *user, const wf_atom *variable);
wf_index wf_index_substitute(wf_indices *ix, wf_index x, wf_substitution value, void *user);

typedef enum { WF_NEVER, WF_ALWAYS, WF_SOMETIMES } wf_truth;

/* Decides x < bound if it can. Otherwise leaves the simplest equivalent test, which neighbours often share.
 */
wf_truth wf_index_below(wf_indices *ix, wf_index *x, wf_size *bound);
/* The largest power of two, up to `limit`, that always divides x. */
int wf_index_alignment(wf_indices *ix, wf_index x, int limit);
/* x without its offset. */
wf_index wf_index_base(wf_indices *ix, wf_index x);

int64_t wf_gcd(int64_t a, int64_t b);

#endif
