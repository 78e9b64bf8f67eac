/* position.c: from pieces and symbolic indices to integer instructions. */
#include "emit/emitter.h"

static wf_ir param(wf_emitter *e, wf_parameter wanted)
{
    for (const wf_parameter *p = e->params->at; p < e->params->at + e->params->count; p++)
        if (p->kind == wanted.kind && p->value == wanted.value && p->type == wanted.type)
            return p->ir;
    wanted.ir = wf_ir_new_param(e->b, wanted.type);
    *WF_PUSH(e->schedule->arena, *e->params) = wanted;
    return wanted.ir;
}

wf_ir wf_size_ir(wf_emitter *e, wf_size size, wf_type type)
{
    if (!WF_SIZE_IS_DYNAMIC(size))
        return wf_ir_int(e->b, type, size);
    return param(e, (wf_parameter){.kind = WF_ARG_SIZE, .type = type, .value = size});
}

/* Granlund and Montgomery, "Division by invariant integers using multiplication" (1994), figure 4.1: the form
 * that is right for every dividend. The host supplies the multiplier and the shift. */
static wf_ir divide(wf_emitter *e, wf_ir x, wf_size divisor)
{
    if (!WF_SIZE_IS_DYNAMIC(divisor))
        return wf_ir_div(e->b, x, divisor);
    wf_ir multiplier =
        param(e, (wf_parameter){.kind = WF_ARG_MULTIPLIER, .type = e->index_type, .value = divisor});
    wf_ir shift = param(e, (wf_parameter){.kind = WF_ARG_SHIFT, .type = WF_I32, .value = divisor});
    shift = wf_ir_resize(e->b, shift, e->index_type);
    wf_ir first_shift = wf_ir_min(e->b, shift, wf_ir_int(e->b, e->index_type, 1));
    wf_ir high = wf_ir_mul_high(e->b, x, multiplier);
    wf_ir sum = wf_ir_add(e->b, high, wf_ir_shr(e->b, wf_ir_sub(e->b, x, high), first_shift));
    return wf_ir_shr(e->b, sum, wf_ir_sub(e->b, shift, first_shift));
}

static wf_ir remainder_of(wf_emitter *e, wf_ir x, wf_size modulus)
{
    if (!WF_SIZE_IS_DYNAMIC(modulus))
        return wf_ir_mod(e->b, x, modulus);
    wf_ir size = wf_size_ir(e, modulus, e->index_type);
    return wf_ir_sub(e->b, x, wf_ir_mul(e->b, divide(e, x, modulus), size));
}

static void **cell(wf_emitter *e, const void *object, int64_t detail)
{
    int64_t key[] = {(intptr_t)object, detail};
    return wf_table_at(&e->memo, key, sizeof key, sizeof(void *));
}

wf_index wf_variable(wf_emitter *e, wf_ir value, wf_size extent)
{
    void **known = cell(e, value, extent);
    if (*known)
        return *known;
    wf_index x = wf_index_variable(e->ix, WF_VAR_EMITTED + (int)e->variables.count, extent);
    *WF_PUSH(e->arena, e->variables) = value;
    wf_remember(e, known, (void *)x);
    return x;
}

static wf_ir atom_ir(wf_emitter *e, const wf_atom *atom)
{
    void **known = cell(e, atom, 0);
    if (*known)
        return *known;
    wf_ir x;
    if (atom->of) {
        x = divide(e, wf_index_ir(e, atom->of), atom->divisor);
        x = atom->modulus ? remainder_of(e, x, atom->modulus) : x;
    } else {
        x = wf_ir_resize(e->b, e->variables.at[atom->variable - WF_VAR_EMITTED], e->index_type);
    }
    wf_remember(e, known, x);
    return x;
}

wf_ir wf_index_ir(wf_emitter *e, wf_index x)
{
    void **known = cell(e, x, 0);
    if (*known)
        return *known;
    wf_ir sum;
    if (x->offset) {
        sum = wf_index_ir(e, wf_index_base(e->ix, x));
        sum = wf_ir_add(e->b, sum, wf_ir_int(e->b, e->index_type, x->offset));
    } else {
        sum = wf_size_ir(e, x->shift, e->index_type);
        for (int i = 0; i < x->count; i++) {
            wf_ir scale = wf_size_ir(e, x->terms[i].scale, e->index_type);
            sum = wf_ir_add(e->b, sum, wf_ir_mul(e->b, atom_ir(e, x->terms[i].atom), scale));
        }
    }
    wf_remember(e, known, sum);
    return sum;
}

wf_ir wf_below(wf_emitter *e, wf_index x, wf_size bound)
{
    wf_truth truth = wf_index_below(e->ix, &x, &bound);
    if (truth != WF_SOMETIMES)
        return truth == WF_ALWAYS ? NULL : wf_ir_int(e->b, WF_BOOL, 0);
    if (x->offset > 0 && !x->shift && !WF_SIZE_IS_DYNAMIC(bound)) { /* saves an addition */
        bound -= x->offset;
        x = wf_index_base(e->ix, x);
    }
    void **known = cell(e, x, bound ? bound : -1);
    if (!*known) {
        wf_ir limit = wf_size_ir(e, bound, e->index_type);
        wf_remember(e, known, wf_ir_below(e->b, wf_index_ir(e, x), limit));
    }
    return *known;
}

wf_piece *wf_new_piece(wf_emitter *e, wf_piece *outer, int count, wf_ir active)
{
    wf_piece *piece = WF_NEW(e->arena, wf_piece, 1);
    piece->outer = outer;
    piece->count = count;
    piece->active = outer ? wf_both(e, outer->active, active) : active;
    piece->values = WF_NEW(e->arena, void *, e->plan->steps.count);
    piece->loads = WF_NEW(e->arena, void *, e->plan->steps.count);
    for (int v = 0; outer && v < WF_PLAN_VARS; v++)
        for (int i = 0; i < count; i++)
            piece->at[v][i] = outer->at[v][outer->count == 1 ? 0 : i];
    return piece;
}

void wf_bind(wf_emitter *e, wf_piece *piece, int variable, wf_index first, int step)
{
    piece->binds |= 1u << variable;
    for (int i = 0; i < piece->count; i++)
        piece->at[variable][i] = wf_index_affine(e->ix, first, 1, (wf_size)i * step);
}

wf_index wf_confined(wf_emitter *e, wf_index x, wf_size extent)
{
    return wf_variable(e, wf_index_ir(e, x), extent);
}

wf_index wf_chunk_start(wf_emitter *e, wf_index chunk, int vector, wf_size length)
{
    wf_size chunks;
    if (!WF_SIZE_IS_DYNAMIC(length) || wf_size_divides(e->sizes, length, vector, &chunks))
        return wf_index_affine(e->ix, wf_confined(e, chunk, wf_size_div(e->sizes, length, vector)), vector,
                               0);
    return wf_confined(e, wf_index_affine(e->ix, chunk, vector, 0),
                       wf_size_sub(e->sizes, length, vector - 1));
}

wf_piece *wf_owner(const wf_emitter *e, wf_piece *piece, uint32_t step)
{
    while (piece->outer && !(e->plan->facts[step].uses & piece->binds))
        piece = piece->outer;
    return piece;
}

typedef struct {
    wf_emitter *e;
    wf_piece *piece;
    int element;
} element_place;

static wf_index bind_element(void *user, const wf_atom *variable)
{
    element_place *at = user;
    if (variable->variable < WF_PLAN_VARS)
        return at->piece->at[variable->variable][at->element];
    const wf_chunk *rows = wf_value_of(at->e, at->piece, (uint32_t)(variable->variable - WF_VAR_STEP));
    return wf_variable(at->e, wf_value_at(rows, at->element), variable->extent);
}

wf_index wf_index_at(wf_emitter *e, wf_piece *piece, wf_index x, int element)
{
    element_place place = {e, piece, element};
    return wf_index_substitute(e->ix, x, bind_element, &place);
}
