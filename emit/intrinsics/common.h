/* common.h: what host and device code share: small arithmetic, and the layout of the two block types. */
#ifndef WF_INTRINSICS_COMMON_H
#define WF_INTRINSICS_COMMON_H

#include "wavefuse.h"

#ifdef __AMDGCN__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

INLINE int min(int a, int b) { return a < b ? a : b; }
INLINE int max(int a, int b) { return a > b ? a : b; }
INLINE int ceil_div(int a, int b) { return (a + b - 1) / b; }
INLINE int round_up(int a, int b) { return ceil_div(a, b) * b; }

enum { PTQ1_0_ELEMENTS = WF_PTQ1_0_ELEMENTS, PTQ1_0_WORDS = WF_PTQ1_0_BYTES / 4 };
enum { Q8_1_ELEMENTS = WF_Q8_1_ELEMENTS, Q8_1_WORDS = WF_Q8_1_BYTES / 4 };
enum { Q8_1_PER_PTQ1_0 = PTQ1_0_ELEMENTS / Q8_1_ELEMENTS };

/* A weight is (digit - 1) * scale. A byte is a fraction in base 3, and holds five digits. */
typedef struct {
    uint8_t digits[26];
    _Float16 scale;
} ptq1_0_block;

/* A value is quant * scale. */
typedef struct {
    _Float16 scale, sum;
    int8_t quants[Q8_1_ELEMENTS];
} q8_1_block;

_Static_assert(sizeof(ptq1_0_block) == WF_PTQ1_0_BYTES && sizeof(q8_1_block) == WF_Q8_1_BYTES, "block sizes");

typedef struct {
    int byte, place;
} ptq1_0_position;

/* Bytes come in runs of 16, 8 and 2. A run holds the first digits of all its bytes, then the second, and so
 * on. */
INLINE ptq1_0_position ptq1_0_locate(int element)
{
    int first_byte = element < 80 ? 0 : element < 120 ? 16 : 24;
    int run_log2 = element < 80 ? 4 : element < 120 ? 3 : 1;
    int within = element - 5 * first_byte;
    return (ptq1_0_position){first_byte + (within & ((1 << run_log2) - 1)), within >> run_log2};
}

/* -1, 0 or 1. Only the low byte of `byte` counts. */
INLINE int ptq1_0_weight(uint32_t byte, int place)
{
    const uint64_t powers_of_three = 0x511B090301;
    uint8_t fraction = (uint8_t)((uint8_t)byte * (uint8_t)(powers_of_three >> 8 * place));
    return (fraction * 3 >> 8) - 1;
}

#endif
