/* number.c: conversions between dtypes, each rounded once. */
#include "jit/number.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

/* Codes are given without the sign, except that the FNUZ formats spend -0 on their one NaN. */
typedef struct {
    int fraction_bits, bias;
    unsigned sign, largest, infinity, nan; /* `infinity` is 0 if there is none */
} narrow_format;

static const narrow_format formats[] = {
    [WF_F16] = {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00}, [WF_BF16] = {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0},
    [WF_F8E4M3FN] = {3, 7, 0x80, 0x7E, 0, 0x7F},         [WF_F8E4M3FNUZ] = {3, 8, 0x80, 0x7F, 0, 0x80},
    [WF_F8E5M2] = {2, 15, 0x80, 0x7B, 0x7C, 0x7E},       [WF_F8E5M2FNUZ] = {2, 16, 0x80, 0x7F, 0, 0x80},
};

static double power_of_2(int exponent) { return (wf_number){.i = (int64_t)(exponent + 1023) << 52}.f; }

double wf_relative_step(wf_dtype dtype)
{
    enum { QUANTISED_BITS = 6 }; /* a block's largest value has one bit more, and its others fewer */
    if (wf_dtype_is_narrow(dtype))
        return power_of_2(-formats[dtype].fraction_bits);
    if (wf_dtypes[dtype].kind == WF_KIND_BLOCK)
        return power_of_2(-QUANTISED_BITS);
    return dtype == WF_F64 ? DBL_EPSILON : dtype == WF_F32 ? FLT_EPSILON : 0;
}

static double decode(wf_dtype dtype, unsigned code)
{
    const narrow_format *format = &formats[dtype];
    unsigned magnitude = code & (format->sign - 1), one = 1u << format->fraction_bits;
    int exponent = magnitude < one ? 1 : (int)(magnitude >> format->fraction_bits);
    unsigned significand = magnitude < one ? magnitude : one | (magnitude & (one - 1));
    double value = significand * power_of_2(exponent - format->bias - format->fraction_bits);
    if (code == format->nan || magnitude > format->largest)
        value = format->infinity && magnitude == format->infinity ? INFINITY : NAN;
    return copysign(value, (format->sign >> 1) - (double)(code & format->sign));
}

static unsigned encode(wf_dtype dtype, double x)
{
    const narrow_format *format = &formats[dtype];
    unsigned sign = signbit(x) ? format->sign : 0;
    if (!isfinite(x))
        return isinf(x) && format->infinity ? sign | format->infinity : format->nan;
    int least = 1 - format->bias, exponent = (int)((wf_number){.f = fabs(x)}.i >> 52) - 1023;
    exponent = exponent < least ? least : exponent;
    /* The significand's leading bit adds one to the exponent field, and so does a carry out of it. */
    unsigned significand = (unsigned)rint(fabs(x) * power_of_2(format->fraction_bits - exponent));
    unsigned magnitude = ((unsigned)(exponent - least) << format->fraction_bits) + significand;
    if (magnitude > format->largest)
        magnitude = wf_dtypes[dtype].bytes == 1 ? format->largest : format->infinity;
    return magnitude == 0 && format->nan == format->sign ? 0 : sign | magnitude;
}

static double float_to_float(double x, wf_dtype to)
{
    return to == WF_F64 ? x : to == WF_F32 ? (float)x : decode(to, encode(to, x));
}

static double integer_to_float(int64_t x, wf_dtype to)
{
    /* Folding the bits that a double cannot hold into one keeps it from rounding ahead of a narrower type. */
    const int64_t exact_below = INT64_C(1) << 53, low_bits = 0x7FF;
    if (to != WF_F64 && (x >= exact_below || x <= -exact_below) && (x & low_bits))
        x = (x & ~low_bits) | (low_bits + 1);
    return float_to_float((double)x, to);
}

static int64_t float_to_integer(double x, wf_dtype to)
{
    if (to == WF_BOOL)
        return x != 0;
    int64_t most = wf_largest_integer(to), least = wf_least_integer(to);
    return isnan(x) ? 0 : x >= (double)most ? most : x <= (double)least ? least : (int64_t)x;
}

static int64_t integer_to_integer(int64_t x, wf_dtype to)
{
    switch (to) {
    case WF_I32: return (int32_t)x;
    case WF_U32: return (uint32_t)x;
    case WF_I16: return (int16_t)x;
    case WF_U16: return (uint16_t)x;
    case WF_I8: return (int8_t)x;
    case WF_U8: return (uint8_t)x;
    case WF_BOOL: return x != 0;
    default: return x;
    }
}

wf_number wf_number_cast(wf_number x, wf_dtype from, wf_dtype to)
{
    if (wf_dtype_is_float(to))
        return (wf_number){.f =
                               wf_dtype_is_float(from) ? float_to_float(x.f, to) : integer_to_float(x.i, to)};
    return (wf_number){.i =
                           wf_dtype_is_float(from) ? float_to_integer(x.f, to) : integer_to_integer(x.i, to)};
}

void wf_numbers_cast(wf_number *x, size_t count, wf_dtype from, wf_dtype to)
{
    if (wf_dtypes[from].compute != to)
        for (size_t i = 0; i < count; i++)
            x[i] = wf_number_cast(x[i], from, to);
}

#define LOAD(type, field, expression)                      \
    for (size_t i = 0; i < count; i++, memory += stride) { \
        type stored;                                       \
        memcpy(&stored, memory, sizeof stored);            \
        x[i].field = expression;                           \
    }

void wf_numbers_load(wf_number *x, size_t count, wf_dtype dtype, const char *memory, ptrdiff_t stride)
{
    switch (dtype) {
    case WF_F64:
    case WF_I64: LOAD(int64_t, i, stored) break;
    case WF_F32: LOAD(float, f, stored) break;
    case WF_F16:
    case WF_BF16: LOAD(uint16_t, f, decode(dtype, stored)) break;
    case WF_I32: LOAD(int32_t, i, stored) break;
    case WF_U32: LOAD(uint32_t, i, stored) break;
    case WF_I16: LOAD(int16_t, i, stored) break;
    case WF_U16: LOAD(uint16_t, i, stored) break;
    case WF_I8:
    case WF_U8:
    case WF_BOOL: LOAD(uint8_t, i, integer_to_integer(stored, dtype)) break;
    default: assert(wf_dtype_is_narrow(dtype)); LOAD(uint8_t, f, decode(dtype, stored))
    }
}

#define STORE(type, expression)                            \
    for (size_t i = 0; i < count; i++, memory += stride) { \
        type stored = (type)(expression);                  \
        memcpy(memory, &stored, sizeof stored);            \
    }

void wf_numbers_store(const wf_number *x, size_t count, wf_dtype dtype, char *memory, ptrdiff_t stride)
{
    switch (dtype) {
    case WF_F64:
    case WF_I64: STORE(int64_t, x[i].i) break;
    case WF_F32: STORE(float, x[i].f) break;
    case WF_F16:
    case WF_BF16: STORE(uint16_t, encode(dtype, x[i].f)) break;
    case WF_I32:
    case WF_U32: STORE(uint32_t, x[i].i) break;
    case WF_I16:
    case WF_U16: STORE(uint16_t, x[i].i) break;
    case WF_I8:
    case WF_U8:
    case WF_BOOL: STORE(uint8_t, x[i].i) break;
    default: assert(wf_dtype_is_narrow(dtype)); STORE(uint8_t, encode(dtype, x[i].f))
    }
}
