/* npy.h: NumPy's .npy files, versions 1 to 3, with any numeric dtype, byte order and axis order. The bytes
 * are untrusted. Nothing here allocates or exits. */
#ifndef WF_TOOLS_NPY_H
#define WF_TOOLS_NPY_H

#include "wavefuse.h"

enum { NPY_MAX_RANK = 64, NPY_MAX_ITEM = 32, NPY_MAX_HEADER = 2048 };

/* A view into the file's bytes. */
typedef struct {
    char kind; /* NumPy's letter: b, i, u, f or c; or V, for a float of ml_dtypes */
    int item_bytes;
    bool big_endian, fortran_order;
    int rank;
    int64_t shape[NPY_MAX_RANK];
    size_t count;
    const unsigned char *data;
} npy_array;

/* NULL, or what is wrong with the file. */
const char *npy_parse(const void *bytes, size_t length, npy_array *array);

/* An item, by its row-major index: its little-endian bytes, and its value. A complex item has a value only if
 * its imaginary part is zero, and one of type V1 has none, as the file does not say which dtype it is. */
void npy_item(const npy_array *array, size_t index, unsigned char *item);
bool npy_value(const npy_array *array, size_t index, long double *value);

/* Whether an item, or each part of a complex one, is a float of one of our dtypes. */
bool npy_float_dtype(const npy_array *array, wf_dtype *dtype);

/* Writes what goes before row-major data of dtype `descr`, such as "<f4", and returns its length. */
size_t npy_header(char header[NPY_MAX_HEADER], const char *descr, int rank, const int64_t *shape);

#endif
