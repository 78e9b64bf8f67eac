/* blocks.c: each block type as a formula over its bytes. docs/block-types.md has the layouts.
 *
 * Every value here has the shape [rows, blocks, n], for what one block has n of. Quants stay four to a word,
 * so that one instruction unpacks four of them, and nothing carries from one byte into the next.
 */
#include "plan/bytes.h"

#define EACH_BYTE(value) (0x01010101u * (value))

typedef struct {
    composer *x;
    wf_ref bytes; /* [rows, blocks, a block's size] */
} block;

/* The k values of a block are scale * (q - zero) - minimum. */
typedef struct {
    wf_ref quants;         /* i32 [..., k / 4]: four neighbours' q, as signed bytes, the first lowest */
    wf_ref scale, minimum; /* f32 [..., k / group]. The minimum may be WF_NO_REF */
    int group;             /* 16, 32, 128 or 256 */
    int zero;
    bool is_signed; /* q may be negative */
} block_parts;

/* ---- Reading ---- */

static wf_size count_of(block b, wf_ref value) { return node_of(b.x, value)->shape[2]; }

/* With other axes after the first two. */
static wf_ref arranged(block b, wf_ref value, int rank, const wf_size *inner)
{
    wf_size shape[WF_MAX_RANK] = {node_of(b.x, b.bytes)->shape[0], node_of(b.x, b.bytes)->shape[1]};
    for (int i = 0; i < rank; i++)
        shape[2 + i] = inner[i];
    return reshaped(b.x, value, 2 + rank, shape);
}

static wf_ref flat(block b, wf_ref value)
{
    const wf_node *node = node_of(b.x, value);
    return arranged(b, value, 1, &(wf_size){wf_size_product(b.x->p->sizes, node->shape + 2, node->rank - 2)});
}

/* `count` integers from byte `at` on. */
static wf_ref integers(block b, wf_dtype dtype, int at, int count)
{
    int unit = wf_dtypes[type_of(b.x, b.bytes)].bytes, size = wf_dtypes[dtype].bytes;
    wf_ref units = sliced(b.x, b.bytes, 2, at / unit, wf_ceil_div(at % unit + count * size, unit), 1);
    wf_size length = count_of(b, units) * unit / size;
    wf_ref all = wf_recast(b.x, units, dtype, length);
    return length == count ? all : sliced(b.x, all, 2, at % unit / size, count, 1);
}

static wf_ref words(block b, int at, int count) { return integers(b, WF_I32, at, count); }

static wf_ref half(block b, int at)
{
    wf_ref bits = integers(b, WF_U16, at, 1);
    return apply_as(b.x, WF_OP_FROM_BITS, WF_F16, 1, &bits);
}

/* ---- Unpacking ---- */

static wf_ref with(block b, int op, wf_ref value, uint32_t number)
{
    return binary(b.x, op, value, word(b.x, number));
}

/* (value >> shift) & mask */
static wf_ref masked(block b, wf_ref value, uint32_t shift, uint32_t mask)
{
    return with(b, WF_OP_BIT_AND, shift ? with(b, WF_OP_SHR, value, shift) : value, mask);
}

/* Fields of `width` bits, a byte for each. A run of words gives the lowest field of all its bytes, then the
 * next, and so on. */
static wf_ref fields(block b, wf_ref packed, uint32_t width, int run)
{
    wf_ref runs = arranged(b, packed, 3, (wf_size[]){count_of(b, packed) / run, 1, run});
    wf_ref shifts = with(b, WF_OP_MUL, counting(b.x, 8 / width, 2), width);
    return flat(b, masked(b, binary(b.x, WF_OP_SHR, runs, shifts), 0, EACH_BYTE((1u << width) - 1)));
}

/* The first eight fields of one integer, a word for each. */
static wf_ref eight_fields(block b, wf_ref packed, uint32_t width)
{
    wf_ref shifts = with(b, WF_OP_MUL, counting(b.x, 8, 1), width);
    return masked(b, binary(b.x, WF_OP_SHR, cast(b.x, packed, WF_I32), shifts), 0, (1u << width) - 1);
}

/* low + (high << width) */
static wf_ref topped(block b, wf_ref low, uint32_t width, wf_ref high)
{
    return binary(b.x, WF_OP_ADD, low, with(b, WF_OP_SHL, high, width));
}

static wf_ref nibbles(block b, int at) { return fields(b, words(b, at, 4), 4, 4); }

/* A word of 32 fifth bits, then nibbles. The product moves bit i of four to bit 8 i. */
static wf_ref five_bits(block b, int at)
{
    wf_ref spread = with(b, WF_OP_MUL, eight_fields(b, words(b, at, 1), 4), 0x204081);
    return topped(b, nibbles(b, at + 4), 4, masked(b, spread, 0, EACH_BYTE(1)));
}

static wf_ref picked(block b, uint32_t low, uint32_t high, wf_ref picks)
{
    wf_ref first = word(b.x, low);
    return ternary(b.x, WF_OP_PICK, first, word(b.x, high), picks);
}

/* Each byte, from 0 to 15, through a table. */
static wf_ref looked_up(block b, wf_ref codes, const int8_t table[16])
{
    uint32_t packed[4] = {0};
    for (int i = 0; i < 16; i++)
        packed[i / 4] |= (uint32_t)(uint8_t)table[i] << 8 * (i % 4);
    wf_ref within = masked(b, codes, 0, EACH_BYTE(7));
    wf_ref low = picked(b, packed[0], packed[1], within), high = picked(b, packed[2], packed[3], within);
    return ternary(b.x, WF_OP_PICK, low, high,
                   with(b, WF_OP_ADD, masked(b, codes, 1, EACH_BYTE(4)), 0x03020100));
}

static wf_ref bytes_of(block b, wf_ref packed)
{
    return wf_recast(b.x, packed, WF_U8, 4 * count_of(b, packed));
}

/* The f16 at byte `at`, times integers less `zero`. */
static wf_ref times_half(block b, int at, wf_ref factors, uint32_t zero)
{
    factors = zero ? with(b, WF_OP_SUB, cast(b.x, factors, WF_I32), zero) : factors;
    factors = cast(b.x, factors, WF_F32);
    return binary(b.x, WF_OP_MUL, half(b, at), factors);
}

/* ---- Types with one scale ---- */

static block_parts scaled(block b, int at, wf_ref quants, int zero)
{
    return (block_parts){.quants = quants, .scale = half(b, at), .minimum = WF_NO_REF, .zero = zero};
}

static block_parts with_sign(block_parts parts)
{
    parts.is_signed = true;
    return parts;
}

static block_parts with_offset(block b, wf_ref quants)
{
    block_parts parts = scaled(b, 0, quants, 0);
    parts.minimum = unary(b.x, WF_OP_NEG, half(b, 2));
    return parts;
}

static const int8_t nonlinear[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};

static block_parts q8_0(block b) { return with_sign(scaled(b, 0, words(b, 2, 8), 0)); }
static block_parts q8_1(block b) { return with_sign(scaled(b, 0, words(b, 4, 8), 0)); }
static block_parts q4_0(block b) { return scaled(b, 0, nibbles(b, 2), 8); }
static block_parts q4_1(block b) { return with_offset(b, nibbles(b, 4)); }
static block_parts q5_0(block b) { return scaled(b, 0, five_bits(b, 2), 16); }
static block_parts q5_1(block b) { return with_offset(b, five_bits(b, 4)); }
static block_parts tq2_0(block b) { return scaled(b, 64, fields(b, words(b, 0, 16), 2, 8), 1); }
static block_parts iq4_nl(block b)
{
    return with_sign(scaled(b, 0, looked_up(b, nibbles(b, 2), nonlinear), 0));
}

/* q is twice the 4-bit float, so the scale is 2^(e - 128), which is subnormal for e below 2. */
static block_parts mxfp4(block b)
{
    static const int8_t doubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    wf_ref e = cast(b.x, integers(b, WF_U8, 0, 1), WF_I32), is_small = with(b, WF_OP_LT, e, 2);
    wf_ref small = with(b, WF_OP_SHL, with(b, WF_OP_ADD, e, 1), 21);
    wf_ref bits =
        ternary(b.x, WF_OP_WHERE, is_small, small, with(b, WF_OP_SHL, with(b, WF_OP_SUB, e, 1), 23));
    wf_ref scale = apply_as(b.x, WF_OP_FROM_BITS, WF_F32, 1, &bits);
    return with_sign(
        (block_parts){.quants = looked_up(b, nibbles(b, 1), doubled), .scale = scale, .minimum = WF_NO_REF});
}

/* ---- Types with a scale for each 16 or 32 ---- */

static block_parts q2_k(block b)
{
    wf_ref both = cast(b.x, integers(b, WF_U8, 0, 16), WF_I32);
    block_parts parts = {.quants = fields(b, words(b, 16, 16), 2, 8)};
    parts.scale = times_half(b, 80, masked(b, both, 0, 15), 0);
    parts.minimum = times_half(b, 82, masked(b, both, 4, 15), 0);
    return parts;
}

static block_parts q3_k(block b)
{
    wf_ref low = fields(b, words(b, 32, 16), 2, 8), low_scales = fields(b, words(b, 96, 2), 4, 2);
    block_parts parts = {
        .quants = topped(b, low, 2, fields(b, words(b, 0, 8), 1, 8)), .minimum = WF_NO_REF, .zero = 4};
    parts.scale =
        times_half(b, 108, bytes_of(b, topped(b, low_scales, 4, fields(b, words(b, 104, 1), 2, 1))), 32);
    return parts;
}

/* The first four factors are the low six bits of a word's bytes. The other four are nibbles of the word at
 * byte 12, under the two bits that are left. */
static wf_ref six_bit_factors(block b, int at, uint32_t nibble)
{
    wf_ref own = words(b, at, 1), first = masked(b, own, 0, EACH_BYTE(63));
    wf_ref low = masked(b, words(b, 12, 1), nibble, EACH_BYTE(15));
    wf_ref second = binary(b.x, WF_OP_ADD, low, masked(b, own, 2, EACH_BYTE(48)));
    return bytes_of(b, ternary(b.x, WF_OP_WHERE, with(b, WF_OP_EQ, counting(b.x, 2, 1), 0), first, second));
}

static block_parts with_six_bit_factors(block b, wf_ref quants)
{
    wf_ref scale = times_half(b, 0, six_bit_factors(b, 4, 0), 0);
    return (block_parts){
        .quants = quants, .scale = scale, .minimum = times_half(b, 2, six_bit_factors(b, 8, 4), 0)};
}

static block_parts q4_k(block b) { return with_six_bit_factors(b, fields(b, words(b, 16, 32), 4, 8)); }

static block_parts q5_k(block b)
{
    wf_ref low = fields(b, words(b, 48, 32), 4, 8);
    return with_six_bit_factors(b, topped(b, low, 4, fields(b, words(b, 16, 8), 1, 8)));
}

static block_parts q6_k(block b)
{
    wf_ref low = fields(b, words(b, 0, 32), 4, 16);
    block_parts parts = {
        .quants = topped(b, low, 4, fields(b, words(b, 128, 16), 2, 8)), .minimum = WF_NO_REF, .zero = 32};
    parts.scale = times_half(b, 208, integers(b, WF_I8, 192, 16), 0);
    return parts;
}

static block_parts iq4_xs(block b)
{
    wf_ref low = eight_fields(b, words(b, 4, 1), 4);
    wf_ref scale = times_half(b, 0, topped(b, low, 4, eight_fields(b, integers(b, WF_U16, 2, 1), 2)), 32);
    wf_ref quants = looked_up(b, fields(b, words(b, 8, 32), 4, 4), nonlinear);
    return with_sign((block_parts){.quants = quants, .scale = scale, .minimum = WF_NO_REF});
}

/* ---- Ternary types: a byte is a fraction in base 3, and digit n leads once it is multiplied by 3^n ---- */

typedef struct {
    wf_ref packed, places; /* for each word of quants, the word that has its digits, and which of them */
} digits;

/* Appends `count` digits of a run of words: the first of each word, then the one `step` places on. */
static digits more_digits(block b, digits before, wf_ref run, int count, uint32_t step)
{
    wf_size length = count_of(b, run), shape[] = {count, length}, all = count * length;
    wf_node packed = view_of(b.x, WF_OP_EXPAND, arranged(b, run, 2, (wf_size[]){1, length}));
    packed.shape = with_length(b.x, &packed, 2, count);
    wf_node places = view_of(b.x, WF_OP_EXPAND, with(b, WF_OP_MUL, counting(b.x, count, 2), step));
    places.shape = wf_arena_copy(b.x->p->arena, shape, 2, sizeof *shape);
    digits own = {.packed = flat(b, add(b.x, packed))};
    own.places = reshaped(b.x, add(b.x, places), 1, &all);
    if (before.packed != WF_NO_REF) {
        own.packed = joined(b.x, before.packed, own.packed);
        own.places = joined(b.x, before.places, own.places);
    }
    return own;
}

/* A run of so many words and one of half as many, with five digits to a byte. */
static digits long_runs(block b, int run)
{
    digits first = more_digits(b, (digits){WF_NO_REF, WF_NO_REF}, words(b, 0, run), 5, 1);
    return more_digits(b, first, words(b, 4 * run, run / 2), 5, 1);
}

/* The even and the odd bytes are multiplied apart, with room to carry. */
static wf_ref leading_digits(block b, digits d)
{
    enum { EVEN = 0x00FF00FF };
    wf_ref power = picked(b, 0x1B090301, 81, with(b, WF_OP_ADD, d.places, 0x07070700)), tripled[2];
    for (uint32_t odd = 0; odd < 2; odd++) {
        wf_ref fractions = binary(b.x, WF_OP_MUL, masked(b, d.packed, 8 * odd, EVEN), power);
        tripled[odd] = with(b, WF_OP_MUL, masked(b, fractions, 0, EVEN), 3);
    }
    return ternary(b.x, WF_OP_PICK, tripled[0], tripled[1], word(b.x, 0x07030501));
}

static block_parts tq1_0(block b)
{
    digits d = long_runs(b, 8);
    return scaled(b, 52, leading_digits(b, more_digits(b, d, words(b, 48, 1), 4, 1)), 1);
}

/* Its last run has two bytes. They make a word with copies of themselves that are one digit ahead. */
static block_parts ptq1_0(block b)
{
    digits d = long_runs(b, 4);
    wf_ref last = words(b, 24, 1);
    wf_ref ahead = with(b, WF_OP_MUL, ternary(b.x, WF_OP_PICK, last, word(b.x, 0), word(b.x, 0x04010400)), 3);
    last = ternary(b.x, WF_OP_PICK, last, ahead, word(b.x, 0x06040100));
    return scaled(b, 26, leading_digits(b, more_digits(b, d, last, 2, 2)), 1);
}

/* ---- Any type ---- */

static block_parts (*const formulas[WF_DTYPE_COUNT])(block b) = {
    [WF_PTQ1_0] = ptq1_0, [WF_Q8_1] = q8_1,  [WF_Q8_0] = q8_0,     [WF_Q4_0] = q4_0,     [WF_Q4_1] = q4_1,
    [WF_Q5_0] = q5_0,     [WF_Q5_1] = q5_1,  [WF_Q2_K] = q2_k,     [WF_Q3_K] = q3_k,     [WF_Q4_K] = q4_k,
    [WF_Q5_K] = q5_k,     [WF_Q6_K] = q6_k,  [WF_IQ4_NL] = iq4_nl, [WF_IQ4_XS] = iq4_xs, [WF_MXFP4] = mxfp4,
    [WF_TQ1_0] = tq1_0,   [WF_TQ2_0] = tq2_0};

static block_parts decode(composer *x, wf_ref blocks, wf_dtype dtype)
{
    const wf_dtype_info *info = &wf_dtypes[dtype];
    block b = {x, wf_in_runs(x, blocks, wf_in_units(x->p->sizes, dtype, info->elements))};
    block_parts parts = formulas[dtype](b);
    parts.group = info->elements / (int)count_of(b, parts.scale);
    return parts;
}

/* Every product of a scale and a q is exact, so a fused multiply-add rounds as GGUF's two steps do. */
wf_ref wf_expand_dequantize(composer *x, const wf_node *source, const wf_node *node)
{
    block_parts parts = decode(x, node->args[0], source->operand_dtype);
    block b = {x, parts.scale};
    wf_size groups = count_of(b, parts.scale);
    wf_ref args[] = {arranged(b, parts.quants, 3, (wf_size[]){groups, parts.group / 4, 1}),
                     counting(x, 4, 1)};
    wf_ref q = cast(x, apply_as(x, WF_OP_PART, parts.is_signed ? WF_I8 : WF_U8, 2, args), WF_F32);
    q = parts.zero ? binary(x, WF_OP_SUB, q, constant(x, WF_F32, parts.zero)) : q;
    wf_size shared[] = {groups, 1, 1};
    wf_ref scale = arranged(b, parts.scale, 3, shared);
    wf_ref values =
        parts.minimum == WF_NO_REF
            ? binary(x, WF_OP_MUL, scale, q)
            : ternary(x, WF_OP_FMA, scale, q, unary(x, WF_OP_NEG, arranged(b, parts.minimum, 3, shared)));
    return wf_as_rows_of(x, values, node, node->shape[node->rank - 1]);
}
