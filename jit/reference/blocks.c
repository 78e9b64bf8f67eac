/* blocks.c: the value of one element of a block, byte by byte as docs/block-types.md has it. Kernels decode
 * four elements at a time by the formulas of plan/blocks.c, which share nothing with this file. */
#include "jit/number.h"
#include "jit/reference/strided.h"

#include <math.h>

typedef const uint8_t *bytes;

static float half(bytes at)
{
    wf_number x;
    wf_numbers_load(&x, 1, WF_F16, (const char *)at, 0);
    return (float)x.f;
}

static int bits(int byte, int first, int count) { return byte >> first & ((1 << count) - 1); }

/* Field i of `width` bits, where each `run` bytes give all their lowest fields, then the next, and so on. */
static int field(bytes at, int i, int width, int run)
{
    int per_run = run * 8 / width;
    return bits(at[i / per_run * run + i % run], i % per_run / run * width, width);
}

static int five_bits(bytes high, int i) { return field(high + 4, i, 4, 16) + 16 * field(high, i, 1, 1); }

/* One of the eight scales, or minimums, of Q4_K and Q5_K. */
static int six_bits(bytes at, int j, bool is_minimum)
{
    bytes own = at + (is_minimum ? 4 : 0);
    return j < 4 ? bits(own[j], 0, 6) : bits(at[j + 4], is_minimum ? 4 : 0, 4) + 16 * bits(own[j - 4], 6, 2);
}

static float with_six_bit_scales(bytes b, int i, int q)
{
    return half(b) * (float)six_bits(b + 4, i / 32, false) * (float)q -
           half(b + 2) * (float)six_bits(b + 4, i / 32, true);
}

static float q2_k(bytes b, int i)
{
    return half(b + 80) * (float)bits(b[i / 16], 0, 4) * (float)field(b + 16, i, 2, 32) -
           half(b + 82) * (float)bits(b[i / 16], 4, 4);
}

static float q3_k(bytes b, int i)
{
    int scale = field(b + 96, i / 16, 4, 8) + 16 * field(b + 104, i / 16, 2, 4) - 32;
    return half(b + 108) * (float)scale * (float)(field(b + 32, i, 2, 32) - (field(b, i, 1, 32) ? 0 : 4));
}

static float q6_k(bytes b, int i)
{
    int q = field(b, i, 4, 64) + 16 * field(b + 128, i, 2, 32) - 32;
    return half(b + 208) * (float)(int8_t)b[192 + i / 16] * (float)q;
}

static float nonlinear(bytes codes, int i)
{
    static const float levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    return levels[field(codes, i, 4, 16)];
}

static float iq4_xs(bytes b, int i)
{
    int scale = field(b + 4, i / 32, 4, 1) + 16 * field(b + 2, i / 32, 2, 1) - 32;
    return half(b) * (float)scale * nonlinear(b + 8, i);
}

/* A sign, two bits of exponent and one of fraction. GGUF reads -0 as 0, and the scale 255 as a number. */
static float mxfp4(bytes b, int i)
{
    int code = field(b + 1, i, 4, 16), exponent = bits(code, 1, 2), fraction = bits(code, 0, 1);
    int halves = exponent ? (2 + fraction) << (exponent - 1) : fraction;
    return ldexpf((float)(code >= 8 ? -halves : halves), b[0] - 128);
}

/* Three runs of bytes, each half as long as the one before, then an eighth of the first. */
static float ternary(bytes b, int i, int run)
{
    int runs[] = {run, run / 2, run / 8}, r = 0;
    for (; r < 2 && i >= 5 * runs[r]; r++) {
        i -= 5 * runs[r];
        b += runs[r];
    }
    int fraction = b[i % runs[r]];
    for (int place = 0; place < i / runs[r]; place++)
        fraction = fraction * 3 % 256;
    int digit = fraction * 3 / 256;
    return (float)(digit - 1);
}

static float value_of(wf_dtype dtype, bytes b, int i)
{
    switch (dtype) {
    case WF_Q8_0: return half(b) * (float)(int8_t)b[2 + i];
    case WF_Q8_1: return half(b) * (float)(int8_t)b[4 + i];
    case WF_Q4_0: return half(b) * (float)(field(b + 2, i, 4, 16) - 8);
    case WF_Q4_1: return half(b) * (float)field(b + 4, i, 4, 16) + half(b + 2);
    case WF_Q5_0: return half(b) * (float)(five_bits(b + 2, i) - 16);
    case WF_Q5_1: return half(b) * (float)five_bits(b + 4, i) + half(b + 2);
    case WF_Q2_K: return q2_k(b, i);
    case WF_Q3_K: return q3_k(b, i);
    case WF_Q4_K: return with_six_bit_scales(b, i, field(b + 16, i, 4, 32));
    case WF_Q5_K: return with_six_bit_scales(b, i, field(b + 48, i, 4, 32) + 16 * field(b + 16, i, 1, 32));
    case WF_Q6_K: return q6_k(b, i);
    case WF_IQ4_NL: return half(b) * nonlinear(b + 2, i);
    case WF_IQ4_XS: return iq4_xs(b, i);
    case WF_MXFP4: return mxfp4(b, i);
    case WF_TQ1_0: return half(b + 52) * ternary(b, i, 32);
    case WF_TQ2_0: return half(b + 64) * (float)(field(b, i, 2, 32) - 1);
    case WF_PTQ1_0: return half(b + 26) * ternary(b, i, 16);
    default: return NAN; /* not a block type */
    }
}

void wf_dequantize_tensor(const wf_tensor *to, const wf_tensor *blocks)
{
    float *values = (float *)to->data;
    for (wf_walk walk = wf_walk_of(blocks, 1); wf_walk_on(&walk);) {
        bytes block = (bytes)wf_address(blocks, walk.index);
        for (int i = 0; i < wf_dtypes[blocks->dtype].elements; i++)
            *values++ = value_of(blocks->dtype, block, i);
    }
}
