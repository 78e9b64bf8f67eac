/* size.c: arithmetic and proofs on sizes.
 *
 * A size is a polynomial over atoms: dims, and the quotients, minima and maxima that do not simplify. Its
 * rows spell it in one way only, ((term + term) + ...) with a term as ((atom * atom) * ...) * coefficient,
 * and equal rows are shared. So the rows are all that is stored, and a polynomial is read back from them.
 */
#include "jit/size.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/lookup.h"

#include <string.h>

/* MAX_WEIGHT bounds a formula written out as a tree, and so the time and stack of everything that walks one.
 */
enum { MAX_DEGREE = 9, MAX_TERMS = WF_MAX_DIMS + 8, MAX_WEIGHT = 8192, PROOF_DEPTH = 4 };

typedef struct {
    uint16_t weight;
    bool never_negative; /* known for atoms only */
} row_facts;

struct wf_sizes {
    wf_arena *arena;
    WF_ARRAY(wf_size_row) rows;
    WF_ARRAY(row_facts) facts;
    wf_lookup lookup;
    wf_status status;
};

typedef struct {
    int64_t coefficient;
    int degree;
    uint32_t atoms[MAX_DEGREE]; /* rows, ascending */
} term;

/* Terms are in graded lexicographic order, the leading one first, and none is zero. */
typedef struct {
    int count;
    bool overflowed;
    term terms[MAX_TERMS];
} polynomial;

/* ---- The table ---- */

wf_sizes *wf_sizes_new(wf_arena *arena)
{
    wf_sizes *sizes = WF_NEW(arena, wf_sizes, 1);
    if (sizes)
        sizes->arena = arena;
    return sizes;
}

wf_sizes *wf_sizes_clone(const wf_sizes *sizes, wf_arena *arena)
{
    wf_sizes *clone = wf_arena_copy(arena, sizes, 1, sizeof *sizes);
    uint32_t count = sizes->rows.count;
    clone->arena = arena;
    clone->rows.at = wf_arena_copy(arena, sizes->rows.at, count, sizeof(wf_size_row));
    clone->facts.at = wf_arena_copy(arena, sizes->facts.at, count, sizeof(row_facts));
    clone->rows.capacity = clone->facts.capacity = count;
    clone->lookup.cells =
        wf_arena_copy(arena, sizes->lookup.cells, sizes->lookup.capacity, sizeof(wf_lookup_cell));
    return clone;
}

const wf_size_row *wf_sizes_rows(const wf_sizes *sizes, uint32_t *count)
{
    *count = sizes->rows.count;
    return sizes->rows.at;
}

bool wf_sizes_overflowed(const wf_sizes *sizes) { return sizes->status != WF_OK; }

wf_status wf_sizes_status(const wf_sizes *sizes)
{
    switch (sizes->status) {
    case WF_OK: return WF_OK;
    case WF_ERR_MEMORY: return wf_out_of_memory();
    case WF_ERR_ARGUMENT:
        return wf_fail(WF_ERR_ARGUMENT,
                       "arithmetic on sizes takes add, sub, mul, floordiv, minimum or maximum, "
                       "and numbers or sizes of the same trace");
    default: return wf_fail(WF_ERR_LIMIT, "a size reaches 2^62, or its formula is too long");
    }
}

bool wf_size_is_valid(const wf_sizes *sizes, wf_size size)
{
    return size > -WF_SIZE_TOKEN && size < WF_SIZE_TOKEN + sizes->rows.count;
}

static wf_size give_up(wf_sizes *sizes, wf_status status)
{
    if (sizes->status == WF_OK)
        sizes->status = status;
    return 0;
}

static const wf_size_row *row_of(const wf_sizes *sizes, wf_size token)
{
    return &sizes->rows.at[token - WF_SIZE_TOKEN];
}

static bool is_row(const wf_sizes *sizes, wf_size size, wf_size_kind kind)
{
    return WF_SIZE_IS_DYNAMIC(size) && row_of(sizes, size)->kind == kind;
}

static int weight_of(const wf_sizes *sizes, wf_size size)
{
    return WF_SIZE_IS_DYNAMIC(size) ? sizes->facts.at[size - WF_SIZE_TOKEN].weight : 1;
}

static wf_size add_row(wf_sizes *sizes, wf_size_kind kind, wf_size a, wf_size b, bool never_negative)
{
    wf_size_row row = {kind, a, b};
    uint64_t hash = wf_mix(wf_mix(wf_mix(0, kind), (uint64_t)a), (uint64_t)b);
    for (uint32_t probe = 0, found; wf_lookup_next(&sizes->lookup, hash, &probe, &found);)
        if (memcmp(&sizes->rows.at[found], &row, sizeof row) == 0)
            return WF_SIZE_TOKEN + found;
    int weight = 1 + weight_of(sizes, a) + weight_of(sizes, b);
    if (weight > MAX_WEIGHT || sizes->status != WF_OK)
        return give_up(sizes, WF_ERR_LIMIT);
    *WF_PUSH(sizes->arena, sizes->facts) = (row_facts){(uint16_t)weight, never_negative};
    *WF_PUSH(sizes->arena, sizes->rows) = row;
    wf_lookup_add(&sizes->lookup, sizes->arena, hash, sizes->rows.count - 1);
    return WF_SIZE_TOKEN + sizes->rows.count - 1;
}

/* ---- Polynomials ---- */

static term number_term(int64_t number) { return (term){.coefficient = number}; }

static void clear(polynomial *p)
{
    p->count = 0;
    p->overflowed = false;
}

/* Negative if a comes first. */
static int compare_terms(const term *a, const term *b)
{
    if (a->degree != b->degree)
        return b->degree - a->degree;
    for (int i = 0; i < a->degree; i++)
        if (a->atoms[i] != b->atoms[i])
            return a->atoms[i] < b->atoms[i] ? -1 : 1;
    return 0;
}

static bool times_atom(term *t, uint32_t atom)
{
    if (t->degree == MAX_DEGREE)
        return false;
    int at = t->degree++;
    for (; at > 0 && t->atoms[at - 1] > atom; at--)
        t->atoms[at] = t->atoms[at - 1];
    t->atoms[at] = atom;
    return true;
}

static bool without_atom(term *t, uint32_t atom)
{
    for (int at = 0; at < t->degree; at++) {
        if (t->atoms[at] == atom) {
            memmove(&t->atoms[at], &t->atoms[at + 1], (size_t)(--t->degree - at) * sizeof atom);
            return true;
        }
    }
    return false;
}

static void add_term(polynomial *p, const term *t)
{
    if (t->coefficient == 0)
        return;
    int at = 0;
    while (at < p->count && compare_terms(&p->terms[at], t) < 0)
        at++;
    term *there = &p->terms[at];
    if (at < p->count && compare_terms(there, t) == 0) {
        p->overflowed |=
            !wf_size_compute(WF_SIZE_ADD, there->coefficient, t->coefficient, &there->coefficient);
        if (there->coefficient == 0)
            memmove(there, there + 1, (size_t)(--p->count - at) * sizeof *t);
    } else if (p->count == MAX_TERMS) {
        p->overflowed = true;
    } else {
        memmove(there + 1, there, (size_t)(p->count++ - at) * sizeof *t);
        *there = *t;
    }
}

/* p += factor * size */
static void accumulate(const wf_sizes *sizes, polynomial *p, term factor, wf_size size)
{
    for (bool more = true; more;) {
        more = is_row(sizes, size, WF_SIZE_ADD);
        wf_size product = more ? row_of(sizes, size)->b : size;
        term t = factor;
        for (bool longer = true; longer;) {
            longer = is_row(sizes, product, WF_SIZE_MUL);
            wf_size last = longer ? row_of(sizes, product)->b : product;
            if (WF_SIZE_IS_DYNAMIC(last))
                p->overflowed |= !times_atom(&t, (uint32_t)(last - WF_SIZE_TOKEN));
            else
                p->overflowed |= !wf_size_compute(WF_SIZE_MUL, t.coefficient, last, &t.coefficient);
            product = longer ? row_of(sizes, product)->a : 0;
        }
        add_term(p, &t);
        size = more ? row_of(sizes, size)->a : 0;
    }
}

static void read_size(const wf_sizes *sizes, polynomial *p, wf_size size)
{
    clear(p);
    accumulate(sizes, p, number_term(1), size);
}

static wf_size write_term(wf_sizes *sizes, const term *t)
{
    if (t->degree == 0)
        return t->coefficient;
    wf_size product = WF_SIZE_TOKEN + t->atoms[0];
    for (int i = 1; i < t->degree; i++)
        product = add_row(sizes, WF_SIZE_MUL, product, WF_SIZE_TOKEN + t->atoms[i], false);
    return t->coefficient == 1 ? product : add_row(sizes, WF_SIZE_MUL, product, t->coefficient, false);
}

static wf_size write_size(wf_sizes *sizes, const polynomial *p)
{
    if (p->overflowed)
        return give_up(sizes, WF_ERR_LIMIT);
    wf_size sum = p->count ? write_term(sizes, &p->terms[0]) : 0;
    for (int i = 1; i < p->count; i++)
        sum = add_row(sizes, WF_SIZE_ADD, sum, write_term(sizes, &p->terms[i]), false);
    return sum;
}

/* ---- Proofs ---- */

static bool atoms_never_negative(const wf_sizes *sizes, const term *t)
{
    for (int i = 0; i < t->degree; i++)
        if (!sizes->facts.at[t->atoms[i]].never_negative)
            return false;
    return true;
}

static bool proves_not_negative(const wf_sizes *sizes, const polynomial *p, int depth);

/* Tries the proof with term `at` replaced by cofactor * (bound + slack) / divisor. */
static bool proves_with(const wf_sizes *sizes, const polynomial *p, int at, term cofactor, wf_size bound,
                        int64_t slack, int64_t divisor, int depth)
{
    polynomial q;
    clear(&q);
    for (int i = 0; i < p->count; i++) {
        term t = i == at ? cofactor : p->terms[i];
        q.overflowed |=
            !wf_size_compute(WF_SIZE_MUL, t.coefficient, i == at ? slack : divisor, &t.coefficient);
        add_term(&q, &t);
    }
    accumulate(sizes, &q, cofactor, bound);
    return proves_not_negative(sizes, &q, depth - 1);
}

/* Replaces the last atom of a term by whichever of its bounds makes p no larger. */
static bool proves_by_bound(const wf_sizes *sizes, const polynomial *p, int at, int depth)
{
    term cofactor = p->terms[at];
    if (cofactor.degree == 0)
        return false;
    const wf_size_row *atom = &sizes->rows.at[cofactor.atoms[--cofactor.degree]];
    if (atom->kind == WF_SIZE_DIM || !atoms_never_negative(sizes, &cofactor))
        return false;
    bool subtracted = cofactor.coefficient < 0;
    if (atom->kind == WF_SIZE_DIV)
        return !WF_SIZE_IS_DYNAMIC(atom->b) && atom->b > 0 &&
               proves_with(sizes, p, at, cofactor, atom->a, subtracted ? 0 : 1 - atom->b, atom->b, depth);
    bool one_is_enough = subtracted == (atom->kind == WF_SIZE_MIN);
    if (proves_with(sizes, p, at, cofactor, atom->a, 0, 1, depth) == one_is_enough)
        return one_is_enough;
    return proves_with(sizes, p, at, cofactor, atom->b, 0, 1, depth);
}

static bool proves_not_negative(const wf_sizes *sizes, const polynomial *p, int depth)
{
    if (p->overflowed)
        return false;
    bool evident = true;
    for (int i = 0; i < p->count; i++)
        evident &= p->terms[i].coefficient > 0 && atoms_never_negative(sizes, &p->terms[i]);
    if (evident)
        return true;
    /* The search branches on every term, so long polynomials get a shallow one. */
    depth = p->count > 6 && depth > 1 ? 1 : depth;
    for (int i = 0; depth > 0 && i < p->count; i++)
        if (proves_by_bound(sizes, p, i, depth))
            return true;
    return false;
}

bool wf_size_at_most(wf_sizes *sizes, wf_size a, wf_size b)
{
    if (a == b || (!WF_SIZE_IS_DYNAMIC(a) && !WF_SIZE_IS_DYNAMIC(b)))
        return a <= b;
    polynomial difference;
    read_size(sizes, &difference, b);
    accumulate(sizes, &difference, number_term(-1), a);
    return proves_not_negative(sizes, &difference, PROOF_DEPTH);
}

bool wf_size_divides(wf_sizes *sizes, wf_size a, wf_size b, wf_size *quotient)
{
    if (b == 0)
        return false;
    polynomial rest, result;
    read_size(sizes, &result, b);
    term leader = result.terms[0];
    clear(&result);
    read_size(sizes, &rest, a);
    while (rest.count > 0) {
        term t = rest.terms[0];
        if (rest.overflowed || result.overflowed || t.coefficient % leader.coefficient != 0)
            return false;
        for (int i = 0; i < leader.degree; i++)
            if (!without_atom(&t, leader.atoms[i]))
                return false;
        t.coefficient /= leader.coefficient;
        add_term(&result, &t);
        t.coefficient = -t.coefficient;
        accumulate(sizes, &rest, t, b);
    }
    if (quotient)
        *quotient = write_size(sizes, &result);
    return true;
}

/* ---- Arithmetic ---- */

static bool both_numbers(wf_size a, wf_size b) { return !WF_SIZE_IS_DYNAMIC(a) && !WF_SIZE_IS_DYNAMIC(b); }

static wf_size compute(wf_sizes *sizes, wf_size_kind kind, int64_t a, int64_t b)
{
    int64_t result;
    return wf_size_compute(kind, a, b, &result) ? result : give_up(sizes, WF_ERR_LIMIT);
}

/* a + sign * b */
static wf_size combine(wf_sizes *sizes, wf_size a, int sign, wf_size b)
{
    if (both_numbers(a, b))
        return compute(sizes, WF_SIZE_ADD, a, sign * b);
    if (b == 0)
        return a;
    polynomial sum;
    read_size(sizes, &sum, a);
    accumulate(sizes, &sum, number_term(sign), b);
    return write_size(sizes, &sum);
}

wf_size wf_size_dim(wf_sizes *sizes, int dim) { return add_row(sizes, WF_SIZE_DIM, dim, 0, true); }
wf_size wf_size_add(wf_sizes *sizes, wf_size a, wf_size b) { return combine(sizes, a, 1, b); }
wf_size wf_size_sub(wf_sizes *sizes, wf_size a, wf_size b) { return combine(sizes, a, -1, b); }

wf_size wf_size_mul(wf_sizes *sizes, wf_size a, wf_size b)
{
    if (both_numbers(a, b))
        return compute(sizes, WF_SIZE_MUL, a, b);
    if (a == 1 || b == 1)
        return a == 1 ? b : a;
    polynomial left, product;
    read_size(sizes, &left, a);
    clear(&product);
    for (int i = 0; i < left.count; i++)
        accumulate(sizes, &product, left.terms[i], b);
    return write_size(sizes, &product);
}

static wf_size quotient_row(wf_sizes *sizes, wf_size a, wf_size b)
{
    if (both_numbers(a, b))
        return compute(sizes, WF_SIZE_DIV, a, b);
    return add_row(sizes, WF_SIZE_DIV, a, b, wf_size_at_most(sizes, 0, a) && wf_size_at_most(sizes, 0, b));
}

wf_size wf_size_div(wf_sizes *sizes, wf_size a, wf_size b)
{
    wf_size quotient = 0;
    if (both_numbers(a, b))
        return compute(sizes, WF_SIZE_DIV, a, b);
    if (b == 0 || wf_size_divides(sizes, a, b, &quotient))
        return quotient;
    if (WF_SIZE_IS_DYNAMIC(b))
        return quotient_row(sizes, a, b);

    /* (b * whole + rest) / b = whole + rest / b */
    polynomial whole, rest;
    read_size(sizes, &rest, a);
    clear(&whole);
    for (int i = rest.count; i-- > 0;) {
        term t = rest.terms[i];
        if (t.coefficient % b != 0)
            continue;
        t.coefficient = -t.coefficient;
        add_term(&rest, &t);
        t.coefficient /= -b;
        add_term(&whole, &t);
    }
    accumulate(sizes, &whole, number_term(1), quotient_row(sizes, write_size(sizes, &rest), b));
    return write_size(sizes, &whole);
}

wf_size wf_size_ceil_div(wf_sizes *sizes, wf_size a, wf_size b)
{
    wf_size quotient;
    if (wf_size_divides(sizes, a, b, &quotient))
        return quotient;
    return wf_size_div(sizes, wf_size_add(sizes, a, wf_size_sub(sizes, b, 1)), b);
}

static wf_size extreme(wf_sizes *sizes, wf_size_kind kind, wf_size a, wf_size b)
{
    bool smaller = kind == WF_SIZE_MIN;
    if (wf_size_at_most(sizes, a, b))
        return smaller ? a : b;
    if (wf_size_at_most(sizes, b, a))
        return smaller ? b : a;
    int not_negative = wf_size_at_most(sizes, 0, a) + wf_size_at_most(sizes, 0, b);
    return add_row(sizes, kind, a > b ? a : b, a > b ? b : a, not_negative >= (smaller ? 2 : 1));
}

wf_size wf_size_min(wf_sizes *sizes, wf_size a, wf_size b) { return extreme(sizes, WF_SIZE_MIN, a, b); }
wf_size wf_size_max(wf_sizes *sizes, wf_size a, wf_size b) { return extreme(sizes, WF_SIZE_MAX, a, b); }

wf_size wf_size_product(wf_sizes *sizes, const wf_size *factors, int count)
{
    wf_size product = 1;
    for (int i = count; i-- > 0;) /* from the last, so that the rows on the way are those of dense strides */
        product = wf_size_mul(sizes, product, factors[i]);
    return product;
}

/* Not inlined, so that none of its variables lives in the frame that calls setjmp. */
__attribute__((noinline)) static wf_size apply(wf_sizes *sizes, wf_op op, wf_size a, wf_size b)
{
    if (!wf_size_is_valid(sizes, a) || !wf_size_is_valid(sizes, b))
        return give_up(sizes, WF_ERR_ARGUMENT);
    switch (op) {
    case WF_OP_ADD: return wf_size_add(sizes, a, b);
    case WF_OP_SUB: return wf_size_sub(sizes, a, b);
    case WF_OP_MUL: return wf_size_mul(sizes, a, b);
    case WF_OP_FLOORDIV: return wf_size_div(sizes, a, b);
    case WF_OP_MINIMUM: return wf_size_min(sizes, a, b);
    case WF_OP_MAXIMUM: return wf_size_max(sizes, a, b);
    default: return give_up(sizes, WF_ERR_ARGUMENT);
    }
}

wf_size wf_size_apply(wf_sizes *sizes, wf_op op, wf_size a, wf_size b)
{
    jmp_buf here, *outer = sizes->arena->on_failure;
    sizes->arena->on_failure = &here;
    if (setjmp(here)) {
        sizes->arena->on_failure = outer;
        return give_up(sizes, WF_ERR_MEMORY);
    }
    wf_size result = apply(sizes, op, a, b);
    sizes->arena->on_failure = outer;
    return result;
}

int64_t wf_size_at(const wf_sizes *sizes, wf_size size, const int64_t *dims)
{
    if (!WF_SIZE_IS_DYNAMIC(size))
        return size;
    const wf_size_row *row = row_of(sizes, size);
    int64_t value;
    if (row->kind == WF_SIZE_DIM)
        wf_size_compute(WF_SIZE_DIM, dims[row->a], 0, &value);
    else
        wf_size_compute(row->kind, wf_size_at(sizes, row->a, dims), wf_size_at(sizes, row->b, dims), &value);
    return value;
}
