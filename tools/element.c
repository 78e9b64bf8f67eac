#include "element.h"

#include <math.h>
#include <string.h>

#define NARROW(stored, fraction, exponent_bias, top, not_a_number, infinite) \
    {stored, 0, 0, fraction, exponent_bias, top, not_a_number, infinite, 0, 0, 0}
#define BLOCK(at, count, typical) \
    {.npy = "|u1", .scales_at = (at), .scale_count = (count), .unscaled = (typical)}

const element_format *format_of(wf_dtype dtype)
{
    static const element_format formats[] = {
        [WF_F64] = {.npy = "<f8", .fraction_bits = 52},
        [WF_F32] = {.npy = "<f4", .fraction_bits = 23},
        [WF_F16] = NARROW("<f2", 10, 15, 0x7BFF, 0x7E00, true),
        [WF_BF16] = NARROW("<f4", 7, 127, 0x7F7F, 0x7FC0, true),
        [WF_F8E4M3FN] = NARROW("<f4", 3, 7, 0x7E, 0x7F, false),
        [WF_F8E4M3FNUZ] = NARROW("<f4", 3, 8, 0x7F, 0x80, false),
        [WF_F8E5M2] = NARROW("<f4", 2, 15, 0x7B, 0x7E, true),
        [WF_F8E5M2FNUZ] = NARROW("<f4", 2, 16, 0x7F, 0x80, false),
        [WF_I64] = {.npy = "<i8", .min = INT64_MIN, .max = INT64_MAX},
        [WF_I32] = {.npy = "<i4", .min = INT32_MIN, .max = INT32_MAX},
        [WF_I16] = {.npy = "<i2", .min = INT16_MIN, .max = INT16_MAX},
        [WF_U32] = {.npy = "<u4", .max = UINT32_MAX},
        [WF_U16] = {.npy = "<u2", .max = UINT16_MAX},
        [WF_I8] = {.npy = "|i1", .min = INT8_MIN, .max = INT8_MAX},
        [WF_U8] = {.npy = "|u1", .max = UINT8_MAX},
        [WF_BOOL] = {.npy = "|b1", .max = 1},
        [WF_PTQ1_0] = BLOCK(26, 1, 1),
        [WF_Q8_1] = BLOCK(0, 1, 64),
        [WF_Q8_0] = BLOCK(0, 1, 64),
        [WF_Q4_0] = BLOCK(0, 1, 4),
        [WF_Q4_1] = BLOCK(0, 2, 8),
        [WF_Q5_0] = BLOCK(0, 1, 8),
        [WF_Q5_1] = BLOCK(0, 2, 16),
        [WF_Q2_K] = BLOCK(80, 2, 16),
        [WF_Q3_K] = BLOCK(108, 1, 32),
        [WF_Q4_K] = BLOCK(0, 2, 256),
        [WF_Q5_K] = BLOCK(0, 2, 512),
        [WF_Q6_K] = BLOCK(208, 1, 1024),
        [WF_IQ4_NL] = BLOCK(0, 1, 64),
        [WF_IQ4_XS] = BLOCK(0, 1, 1024),
        [WF_MXFP4] = BLOCK(0, 0, 4),
        [WF_TQ1_0] = BLOCK(52, 1, 1),
        [WF_TQ2_0] = BLOCK(64, 1, 1),
    };
    return &formats[dtype];
}

static unsigned sign_bit(wf_dtype dtype) { return 1u << (8 * wf_dtype_bytes(dtype) - 1); }

/* The exponent of the binade that holds `magnitude`; the subnormals share the lowest. */
static int binade(const element_format *f, double magnitude)
{
    int exponent = magnitude == 0 ? 1 - f->bias : ilogb(magnitude);
    return exponent < 1 - f->bias ? 1 - f->bias : exponent;
}

static double decode(wf_dtype dtype, unsigned code)
{
    const element_format *f = format_of(dtype);
    unsigned magnitude = code & ~sign_bit(dtype), one = 1u << f->fraction_bits;
    double sign = code & sign_bit(dtype) ? -1 : 1;
    if (code == f->nan || magnitude > f->largest)
        return f->has_infinity && magnitude == f->largest + 1 ? sign * INFINITY : NAN;
    int field = (int)(magnitude / one);
    unsigned significand = field ? one + magnitude % one : magnitude;
    return sign * ldexp(significand, (field ? field : 1) - f->bias - f->fraction_bits);
}

static unsigned encode(wf_dtype dtype, double value)
{
    const element_format *f = format_of(dtype);
    unsigned sign = signbit(value) ? sign_bit(dtype) : 0;
    if (!isfinite(value))
        return isinf(value) && f->has_infinity ? sign | (f->largest + 1) : f->nan;
    /* Codes count up through the binades, so a significand that rounds up carries into the exponent. */
    int exponent = binade(f, fabs(value));
    unsigned code = ((unsigned)(exponent + f->bias - 1) << f->fraction_bits) +
                    (unsigned)rint(ldexp(fabs(value), f->fraction_bits - exponent));
    if (code > f->largest)
        code = wf_dtype_bytes(dtype) == 1 ? f->largest : f->largest + 1;
    return (sign | code) == f->nan ? 0 : sign | code; /* where -0 would be the NaN */
}

double spacing(wf_dtype dtype, double value)
{
    const element_format *f = format_of(dtype);
    return ldexp(1, binade(f, fabs(value)) - f->fraction_bits);
}

/* Hosts that drive these GPUs are little-endian. */
int64_t load_integer(wf_dtype dtype, const void *from)
{
    int64_t bits = 0;
    memcpy(&bits, from, wf_dtype_bytes(dtype));
    const element_format *f = format_of(dtype);
    return f->min < 0 && bits > f->max ? bits + 2 * f->min : bits;
}

void store_integer(wf_dtype dtype, void *to, int64_t value) { memcpy(to, &value, wf_dtype_bytes(dtype)); }

double load_float(wf_dtype dtype, const void *from)
{
    union {
        int64_t bits;
        double f64;
        float f32;
    } item = {load_integer(dtype, from)};
    if (!is_float(dtype))
        return (double)item.bits;
    return dtype == WF_F64 ? item.f64 : dtype == WF_F32 ? item.f32 : decode(dtype, item.bits);
}

void store_float(wf_dtype dtype, void *to, double value)
{
    if (dtype == WF_F64)
        memcpy(to, &value, sizeof value);
    else if (dtype == WF_F32)
        memcpy(to, &(float){(float)value}, sizeof(float));
    else
        store_integer(dtype, to, encode(dtype, value));
}
