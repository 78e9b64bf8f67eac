#include "plan/index.h"

#include <string.h>

enum { MAX_TERMS = 32 };

/* A sum being worked on. Terms are sorted by atom; up to `terms` plus those in use, it is the table's key. */
typedef struct {
    int64_t offset;
    wf_size shift;
    int64_t count;
    wf_term terms[MAX_TERMS];
} draft;

int64_t wf_gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

static void start(draft *d) { d->offset = d->shift = d->count = 0; }

static wf_index intern(wf_indices *ix, const draft *d)
{
    size_t bytes = offsetof(draft, terms) + (size_t)d->count * sizeof(wf_term);
    struct wf_sum *sum = wf_table_at(&ix->sums, d, bytes, sizeof *sum);
    if (sum->terms)
        return sum;
    *sum = (struct wf_sum){.offset = d->offset, .shift = d->shift, .count = (int)d->count};
    sum->terms = wf_arena_copy(ix->sums.arena, d->terms, (size_t)d->count, sizeof(wf_term));
    for (int i = 0; i < sum->count; i++)
        sum->uses |= sum->terms[i].atom->uses;
    return sum;
}

static void add_constant(wf_indices *ix, draft *d, wf_size value)
{
    if (WF_SIZE_IS_DYNAMIC(value)) {
        value = wf_size_add(ix->sizes, d->shift, value);
        d->shift = WF_SIZE_IS_DYNAMIC(value) ? value : 0;
    }
    if (!WF_SIZE_IS_DYNAMIC(value))
        d->offset = wf_size_add(ix->sizes, d->offset, value);
}

/* A bound that x stays below. */
static wf_size extent_of(wf_indices *ix, wf_index x)
{
    wf_size extent = wf_size_add(ix->sizes, x->shift, x->offset + 1);
    for (int i = 0; i < x->count; i++) {
        wf_size largest = wf_size_sub(ix->sizes, x->terms[i].atom->extent, 1);
        extent = wf_size_add(ix->sizes, extent, wf_size_mul(ix->sizes, x->terms[i].scale, largest));
    }
    return extent;
}

static wf_atom *digit_atom(wf_indices *ix, wf_index of, wf_size divisor, wf_size modulus)
{
    int64_t key[] = {(intptr_t)of, divisor, modulus};
    wf_atom *atom = wf_table_at(&ix->atoms, key, sizeof key, sizeof *atom);
    if (atom->number)
        return atom;
    wf_size extent = modulus;
    if (!modulus && !wf_size_divides(ix->sizes, extent_of(ix, of), divisor, &extent))
        extent = wf_size_ceil_div(ix->sizes, extent_of(ix, of), divisor);
    *atom = (wf_atom){WF_NO_VAR, of, divisor, modulus, extent, ix->atoms.count, of->uses, 0, NULL};
    return atom;
}

static void add_term(wf_indices *ix, draft *d, wf_atom *atom, wf_size scale)
{
    if (scale == 0)
        return;
    if (d->count == MAX_TERMS) { /* too long to be worth understanding: make one atom of the terms so far */
        draft terms = *d;
        terms.offset = terms.shift = 0;
        d->terms[0] = (wf_term){1, digit_atom(ix, intern(ix, &terms), 1, 0)};
        d->count = 1;
    }
    int at = 0;
    while (at < d->count && d->terms[at].atom->number < atom->number)
        at++;
    if (at < d->count && d->terms[at].atom == atom) {
        d->terms[at].scale = wf_size_add(ix->sizes, d->terms[at].scale, scale);
        return;
    }
    memmove(&d->terms[at + 1], &d->terms[at], (size_t)(d->count++ - at) * sizeof(wf_term));
    d->terms[at] = (wf_term){scale, atom};
}

static void add_scaled(wf_indices *ix, draft *d, wf_index x, wf_size scale)
{
    if (x->offset)
        add_constant(ix, d, wf_size_mul(ix->sizes, x->offset, scale));
    if (x->shift)
        add_constant(ix, d, wf_size_mul(ix->sizes, x->shift, scale));
    for (int i = 0; i < x->count; i++)
        add_term(ix, d, x->terms[i].atom, wf_size_mul(ix->sizes, x->terms[i].scale, scale));
}

wf_index wf_index_of_atom(wf_indices *ix, wf_atom *atom)
{
    draft d;
    start(&d);
    add_term(ix, &d, atom, 1);
    return intern(ix, &d);
}

static wf_index digit(wf_indices *ix, wf_index x, wf_size divisor, wf_size modulus)
{
    x = wf_index_div(ix, x, divisor);
    return modulus ? wf_index_mod(ix, x, modulus) : x;
}

static void remove_term(draft *d, int at)
{
    memmove(&d->terms[at], &d->terms[at + 1], (size_t)(--d->count - at) * sizeof(wf_term));
}

/* Joins one pair of neighbouring digits: x % m + m * (x / m) is x. This undoes a reshape. */
static bool join_digits(wf_indices *ix, draft *d)
{
    for (int i = 0; i < d->count; i++) {
        wf_term low = d->terms[i];
        for (int j = 0; low.atom->modulus && j < d->count; j++) {
            wf_term high = d->terms[j];
            if (j == i || high.atom->of != low.atom->of ||
                high.atom->divisor != wf_size_mul(ix->sizes, low.atom->divisor, low.atom->modulus) ||
                high.scale != wf_size_mul(ix->sizes, low.scale, low.atom->modulus))
                continue;
            remove_term(d, i > j ? i : j);
            remove_term(d, i > j ? j : i);
            wf_size modulus = wf_size_mul(ix->sizes, low.atom->modulus, high.atom->modulus);
            add_scaled(ix, d, digit(ix, low.atom->of, low.atom->divisor, modulus), low.scale);
            return true;
        }
    }
    return false;
}

static wf_index finish(wf_indices *ix, draft *d)
{
    for (int round = 0; round < MAX_TERMS && join_digits(ix, d); round++)
        ;
    return intern(ix, d);
}

wf_index wf_index_constant(wf_indices *ix, wf_size value)
{
    draft d;
    start(&d);
    add_constant(ix, &d, value);
    if (!ix->zero && !value)
        ix->zero = intern(ix, &d);
    return value ? intern(ix, &d) : ix->zero;
}

wf_index wf_index_variable(wf_indices *ix, int variable, wf_size extent)
{
    if (extent == 1)
        return wf_index_constant(ix, 0);
    int64_t key[] = {variable, extent};
    wf_atom *atom = wf_table_at(&ix->atoms, key, sizeof key, sizeof *atom);
    if (!atom->number) {
        uint32_t uses = variable < WF_PLAN_VARS ? 1u << variable : WF_GATHERED;
        *atom = (wf_atom){.variable = variable, .extent = extent, .number = ix->atoms.count, .uses = uses};
    }
    return wf_index_of_atom(ix, atom);
}

static bool is_zero(wf_index x) { return !x->count && !x->offset && !x->shift; }

wf_index wf_index_mul_add(wf_indices *ix, wf_index x, wf_size scale, wf_index y)
{
    if (is_zero(x))
        return y;
    if (scale == 1 && is_zero(y))
        return x;
    draft d;
    start(&d);
    add_scaled(ix, &d, x, scale);
    add_scaled(ix, &d, y, 1);
    return finish(ix, &d);
}

wf_index wf_index_affine(wf_indices *ix, wf_index x, wf_size scale, wf_size constant)
{
    return wf_index_mul_add(ix, x, scale, wf_index_constant(ix, constant));
}

wf_index wf_index_base(wf_indices *ix, wf_index x) { return wf_index_affine(ix, x, 1, -x->offset); }

/* x = unit * whole + rest, with rest >= 0. */
typedef struct {
    wf_index whole, rest;
} parts;

static bool split(wf_indices *ix, wf_index x, wf_size unit, parts *out)
{
    draft whole, rest;
    start(&whole);
    start(&rest);
    wf_size quotient;
    if (!WF_SIZE_IS_DYNAMIC(unit)) {
        rest.offset = (x->offset % unit + unit) % unit;
        whole.offset = (x->offset - rest.offset) / unit;
    } else if (x->offset >= 0) {
        rest.offset = x->offset;
    } else {
        return false;
    }
    if (x->shift && wf_size_divides(ix->sizes, x->shift, unit, &quotient))
        add_constant(ix, &whole, quotient);
    else if (wf_size_at_most(ix->sizes, 0, x->shift))
        rest.shift = x->shift;
    else
        return false;
    for (int i = 0; i < x->count; i++) {
        if (wf_size_divides(ix->sizes, x->terms[i].scale, unit, &quotient))
            add_term(ix, &whole, x->terms[i].atom, quotient);
        else
            add_term(ix, &rest, x->terms[i].atom, x->terms[i].scale);
    }
    *out = (parts){intern(ix, &whole), intern(ix, &rest)};
    return true;
}

static bool stays_below(wf_indices *ix, wf_index x, wf_size bound)
{
    return wf_size_at_most(ix->sizes, extent_of(ix, x), bound);
}

/* Finds a factor of `size` that x splits by with rest < factor, as 8 in (8 a + 3) / 128 = a / 16. */
static bool find_factor(wf_indices *ix, wf_index x, wf_size size, wf_size *factor, wf_size *cofactor,
                        parts *out)
{
    for (int i = 0; i < x->count; i++) {
        wf_size scale = x->terms[i].scale;
        *factor = WF_SIZE_IS_DYNAMIC(scale) || WF_SIZE_IS_DYNAMIC(size) ? scale : wf_gcd(scale, size);
        if (*factor != 1 && wf_size_divides(ix->sizes, size, *factor, cofactor) &&
            split(ix, x, *factor, out) && stays_below(ix, out->rest, *factor))
            return true;
    }
    return false;
}

/* The digit that x is, if it is nothing else. */
static const wf_atom *lone_digit(wf_index x)
{
    bool lone = x->count == 1 && !x->offset && !x->shift && x->terms[0].scale == 1;
    return lone && x->terms[0].atom->of ? x->terms[0].atom : NULL;
}

static wf_index div_rest(wf_indices *ix, wf_index x, wf_size divisor)
{
    wf_size factor, cofactor;
    parts p;
    if (stays_below(ix, x, divisor))
        return wf_index_constant(ix, 0);
    if (find_factor(ix, x, divisor, &factor, &cofactor, &p))
        return wf_index_div(ix, p.whole, cofactor);
    const wf_atom *inner = lone_digit(x);
    cofactor = 0;
    if (inner && (!inner->modulus || wf_size_divides(ix->sizes, inner->modulus, divisor, &cofactor)))
        return digit(ix, inner->of, wf_size_mul(ix->sizes, inner->divisor, divisor), cofactor);
    return wf_index_of_atom(ix, digit_atom(ix, x, divisor, 0));
}

wf_index wf_index_div(wf_indices *ix, wf_index x, wf_size divisor)
{
    parts p;
    if (divisor <= 1)
        return x;
    if (!split(ix, x, divisor, &p))
        return wf_index_of_atom(ix, digit_atom(ix, x, divisor, 0));
    return wf_index_mul_add(ix, p.whole, 1, div_rest(ix, p.rest, divisor));
}

wf_index wf_index_mod(wf_indices *ix, wf_index x, wf_size modulus)
{
    wf_size factor, cofactor;
    parts p;
    if (modulus <= 1)
        return wf_index_constant(ix, 0);
    if (!split(ix, x, modulus, &p))
        return wf_index_of_atom(ix, digit_atom(ix, x, 1, modulus));
    x = p.rest;
    if (stays_below(ix, x, modulus))
        return x;
    if (find_factor(ix, x, modulus, &factor, &cofactor, &p))
        return wf_index_mul_add(ix, wf_index_mod(ix, p.whole, cofactor), factor, p.rest);
    const wf_atom *inner = lone_digit(x);
    if (inner && (!inner->modulus || wf_size_divides(ix->sizes, inner->modulus, modulus, &cofactor)))
        return wf_index_of_atom(ix, digit_atom(ix, inner->of, inner->divisor, modulus));
    return wf_index_of_atom(ix, digit_atom(ix, x, 1, modulus));
}

wf_index wf_index_flatten(wf_indices *ix, const wf_index *position, const wf_size *shape, int rank)
{
    wf_index flat = wf_index_constant(ix, 0);
    for (int i = 0; i < rank; i++)
        flat = wf_index_mul_add(ix, flat, shape[i], position[i]);
    return flat;
}

void wf_index_unflatten(wf_indices *ix, wf_index flat, const wf_size *shape, int rank, wf_index *position)
{
    int first = 0; /* the outermost real axis takes what is left, with no modulus */
    while (first < rank && shape[first] == 1)
        first++;
    for (int i = rank - 1; i >= 0; i--) {
        position[i] = i == first ? flat : wf_index_mod(ix, flat, shape[i]);
        if (i > first)
            flat = wf_index_div(ix, flat, shape[i]);
    }
}

/* The callback may itself substitute, so each run carries its own number for the memo. */
static wf_index rebuild(wf_indices *ix, wf_index x, wf_substitution value, void *user, uint32_t run)
{
    wf_index sum = wf_index_affine(ix, wf_index_constant(ix, x->shift), 1, x->offset);
    for (int i = 0; i < x->count; i++) {
        wf_atom *atom = x->terms[i].atom;
        if (atom->rebuilt_by != run) {
            atom->rebuilt =
                atom->of ? digit(ix, rebuild(ix, atom->of, value, user, run), atom->divisor, atom->modulus)
                         : value(user, atom);
            atom->rebuilt_by = run;
        }
        sum = wf_index_mul_add(ix, atom->rebuilt, x->terms[i].scale, sum);
    }
    return sum;
}

wf_index wf_index_substitute(wf_indices *ix, wf_index x, wf_substitution value, void *user)
{
    return rebuild(ix, x, value, user, ++ix->substitutions);
}

wf_truth wf_index_below(wf_indices *ix, wf_index *x, wf_size *bound)
{
    if (stays_below(ix, *x, *bound))
        return WF_ALWAYS;
    if (wf_size_at_most(ix->sizes, *bound, wf_size_add(ix->sizes, (*x)->shift, (*x)->offset)))
        return WF_NEVER;
    wf_size factor, cofactor;
    parts p;
    while (find_factor(ix, *x, *bound, &factor, &cofactor, &p)) {
        *x = p.whole;
        *bound = cofactor;
    }
    return WF_SOMETIMES;
}

int wf_index_alignment(wf_indices *ix, wf_index x, int limit)
{
    parts p;
    while (limit > 1 && !(split(ix, x, limit, &p) && is_zero(p.rest)))
        limit /= 2;
    return limit;
}
