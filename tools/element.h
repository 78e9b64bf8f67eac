/* element.h: the elements of each dtype in host memory, which need not be aligned. */
#ifndef WF_TOOLS_ELEMENT_H
#define WF_TOOLS_ELEMENT_H

#include "wavefuse.h"

typedef struct {
    const char *npy;   /* the dtype in a .npy file that holds it without loss */
    int64_t min, max;  /* integers and bool */
    int fraction_bits; /* floats; the rest are for those narrower than f32 */
    int bias;
    unsigned largest, nan; /* the codes of the largest finite value and of a NaN */
    bool has_infinity;
    int scales_at, scale_count; /* block types: where their f16 factors lie */
    int unscaled;               /* and the typical magnitude of what those multiply */
} element_format;

const element_format *format_of(wf_dtype dtype);
static inline bool is_float(wf_dtype dtype) { return format_of(dtype)->fraction_bits != 0; }
static inline bool is_block(wf_dtype dtype) { return wf_dtype_elements(dtype) > 1; }

/* None of these takes a block type. */
double load_float(wf_dtype dtype, const void *from);
int64_t load_integer(wf_dtype dtype, const void *from);
/* Rounds to nearest-even, as `cast` does. */
void store_float(wf_dtype dtype, void *to, double value);
void store_integer(wf_dtype dtype, void *to, int64_t value);

/* The distance from `value` to the next larger magnitude of a float dtype narrower than f32. */
double spacing(wf_dtype dtype, double value);

#endif
