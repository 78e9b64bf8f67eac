/* data.c: seeded buffers for a trace, at any alignment, with special values among their elements. */
#include "base/error.h"
#include "jit/number.h"
#include "tests/graphs/graphs.h"
#include "tests/random.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { GUARD_BYTES = 64 };

/* Sums of whole numbers are exact in any order, so there a reduction that drops one element is caught too. */
typedef enum { WHOLE, SMOOTH, WIDE, MIXED } flavour;

typedef struct {
    flavour flavour;
    int special_per_1000;
    bool misaligned;
} style;

wf_tensor_type type_at(const wf_dag *dag, wf_tensor_type type, const int64_t *dims)
{
    for (int i = 0; i < type.rank; i++)
        type.shape[i] = wf_size_at(dag->sizes, type.shape[i], dims);
    return type;
}

/* An empty axis counts as 1, and a negative size or stride as too large. */
static double span_of(const wf_dag *dag, wf_tensor_type type, const wf_size *strides, const int64_t *dims)
{
    double elements = 1, span = 1;
    for (int i = 0; i < type.rank; i++) {
        int64_t size = wf_size_at(dag->sizes, type.shape[i], dims);
        int64_t stride = strides ? wf_size_at(dag->sizes, strides[i], dims) : 0;
        elements *= size < 0 || stride < 0 ? INFINITY : fmax((double)size, 1);
        span += (double)size * (double)stride;
    }
    return fmax(elements, span / 64);
}

bool fits_in(const wf_dag *dag, const int64_t *dims, int64_t elements)
{
    double most = 0;
    for (wf_ref ref = 0; ref < dag->nodes.count; ref++)
        most = fmax(most, span_of(dag, wf_type_of(&dag->nodes.at[ref]), NULL, dims));
    for (uint32_t i = 0; i < dag->buffers.count; i++)
        most = fmax(most, span_of(dag, dag->buffers.at[i].type, dag->buffers.at[i].strides, dims));
    return most <= (double)elements;
}

static wf_number draw(uint64_t *seed, const style *s, wf_dtype dtype)
{
    static const double floats[] = {0,       -0.0,      INFINITY, -INFINITY, NAN,     1,        -1,
                                    0.5,     2.5,       FLT_MAX,  -1e30,     FLT_MIN, 0x1p-149, -1e-40,
                                    DBL_MAX, 0x1p-1074, 0x1.01p0, 65520,     0x1p31,  -0x1p31,  0x1p63,
                                    127.5,   464,       88.8,     -104,      0x1p-25, 1e4};
    static const int64_t integers[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, -128, 127, 255,
                                       -1,        0,         31,        32,        63,   64,  16777217};
    if (s->flavour == MIXED)
        return draw(seed, &(style){random_chance(seed, 70) ? WIDE : WHOLE, s->special_per_1000, false},
                    dtype);
    bool special = random_in(seed, 0, 999) < s->special_per_1000;
    if (dtype == WF_BOOL)
        return (wf_number){.i = random_in(seed, 0, 1)};
    if (!wf_dtype_is_float(dtype)) {
        int64_t wide = (int64_t)random_bits(seed);
        wide >>= random_in(seed, 0, 63);
        return (wf_number){.i = special              ? RANDOM_OF(seed, integers)
                                : s->flavour == WIDE ? wide
                                                     : random_in(seed, -4, 9)};
    }
    if (special)
        return (wf_number){.f = RANDOM_OF(seed, floats)};
    if (s->flavour == WHOLE)
        return (wf_number){.f = random_in(seed, -6, 7)};
    double x = (double)(int64_t)random_bits(seed) * 0x1.8p-62;
    return (wf_number){.f = s->flavour == WIDE ? ldexp(x, random_in(seed, -24, 24)) : x};
}

/* Values from -1 up. Half of the time they are distinct. */
static void fill_indices(uint64_t *seed, wf_dtype dtype, char *memory, size_t count)
{
    size_t range = count + 3;
    wf_number *values = or_die(calloc(range, sizeof *values));
    for (size_t i = 0; i < range; i++) {
        size_t other = random_bits(seed) % (i + 1);
        values[i] = values[other];
        values[other].i = (int64_t)i - 1;
    }
    for (size_t i = random_chance(seed, 50) ? 0 : count; i < count; i++)
        values[i] = values[random_bits(seed) % count];
    wf_numbers_store(values, count, dtype, memory, wf_dtypes[dtype].bytes);
    free(values);
}

static void fill(uint64_t *seed, const style *s, const wf_buffer *buffer, char *memory, size_t bytes)
{
    wf_dtype dtype = buffer->type.dtype;
    size_t item = (size_t)wf_dtypes[dtype].bytes;
    if (wf_dtypes[dtype].kind == WF_KIND_INT && strncmp(buffer->name, "index", 5) == 0) {
        fill_indices(seed, dtype, memory, bytes / item);
        return;
    }
    for (size_t at = 0; at < bytes; at += item) {
        bool is_block =
            wf_dtypes[dtype].kind == WF_KIND_BLOCK; /* random bytes already, but for a finite scale */
        wf_number x = is_block ? draw(seed, &(style){.flavour = SMOOTH}, WF_F16) : draw(seed, s, dtype);
        wf_numbers_store(&x, 1, is_block ? WF_F16 : dtype, memory + at + (dtype == WF_PTQ1_0 ? item - 2 : 0),
                         0);
    }
}

static void make_buffer(arguments *a, uint32_t slot, const style *s, uint64_t seed)
{
    const wf_buffer *buffer = &a->dag->buffers.at[slot];
    for (const char *c = buffer->name; *c; c++)
        seed = wf_mix(seed, (uint64_t)*c);
    wf_tensor_type type = type_at(a->dag, buffer->type, a->dims);
    int64_t strides[WF_MAX_RANK];
    for (int i = 0; i < type.rank; i++)
        strides[i] = wf_size_at(a->dag->sizes, buffer->strides[i], a->dims);
    wf_tensor *tensor = &a->tensors[slot];
    *tensor = wf_tensor_over(NULL, &type, strides);

    const wf_dtype_info *info = &wf_dtypes[type.dtype];
    size_t bytes = wf_is_empty(tensor) ? 0 : (size_t)info->bytes;
    for (int i = 0; i < WF_MAX_RANK; i++)
        bytes += (size_t)((tensor->shape[i] - 1) * tensor->strides[i]);
    size_t offset = (size_t)random_in(&seed, 0, 7) * (size_t)wf_dtypes[wf_bits_dtype(type.dtype)].bytes;
    offset = GUARD_BYTES + (random_chance(&seed, 50) && s->misaligned ? offset : 0);
    a->block_bytes[slot] = (offset + bytes + GUARD_BYTES) / 8 * 8;
    a->blocks[slot] = or_die(wf_arena_alloc(&a->arena, a->block_bytes[slot], 1));
    a->buffers[slot] = tensor->data = a->blocks[slot] + offset;
    uint64_t noise = ~seed;
    for (size_t at = 0; at < a->block_bytes[slot]; at += 8)
        memcpy(a->blocks[slot] + at, &(uint64_t){random_bits(&noise)}, 8);
    if (!buffer->is_output)
        fill(&seed, s, buffer, tensor->data, bytes);
}

void make_arguments(arguments *a, const wf_dag *dag, const int64_t *dims, uint64_t seed)
{
    static const flavour flavours[] = {WHOLE, WHOLE, SMOOTH, SMOOTH, SMOOTH, WIDE};
    static const int specials[] = {0, 0, 0, 0, 2, 20, 250};
    bool dense = seed >= FIRST_DENSE_SEED;
    style s = {.flavour = RANDOM_OF(&seed, flavours)};
    s.special_per_1000 = RANDOM_OF(&seed, specials);
    s.misaligned = random_chance(&seed, 30);
    if (dense)
        s = (style){.flavour = MIXED, .special_per_1000 = 300};

    *a = (arguments){.dag = dag};
    memcpy(a->dims, dims, dag->dims.count * sizeof *dims);
    uint32_t count = dag->buffers.count;
    a->buffers = (void **)or_die(WF_NEW(&a->arena, void *, count));
    a->blocks = (char **)or_die(WF_NEW(&a->arena, char *, count));
    a->block_bytes = or_die(WF_NEW(&a->arena, size_t, count));
    a->tensors = or_die(WF_NEW(&a->arena, wf_tensor, count));
    a->scalars = or_die(WF_NEW(&a->arena, wf_number, dag->scalars.count));
    for (uint32_t i = 0; i < count; i++)
        make_buffer(a, i, &s, seed);
    for (uint32_t i = 0; i < dag->scalars.count; i++) {
        const wf_scalar_decl *scalar = &dag->scalars.at[i];
        wf_dtype wide = wf_dtype_is_float(scalar->dtype) ? WF_F64 : WF_I64;
        wf_number drawn =
            wf_number_cast(draw(&seed, &s, scalar->dtype), wide, wf_dtypes[scalar->dtype].compute);
        a->scalars[i] = random_chance(&seed, 50) ? drawn : scalar->default_value;
    }
}
