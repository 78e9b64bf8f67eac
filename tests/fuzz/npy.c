/* The .npy reader: every item of a file that it accepts lies inside the file. */
#include "tools/npy.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

bool fuzz_one(const uint8_t *bytes, size_t length)
{
    npy_array array;
    if (npy_parse(bytes, length, &array))
        return false;
    FUZZ_ASSERT(array.count <= (size_t)(bytes + length - array.data) / (size_t)array.item_bytes);
    for (size_t i = 0; i < array.count; i++) {
        unsigned char item[NPY_MAX_ITEM];
        long double value;
        npy_item(&array, i, item);
        FUZZ_ASSERT(npy_value(&array, i, &value) || array.kind == 'c' || array.kind == 'V');
    }
    return true;
}

void fuzz_samples(fuzz_sink *add)
{
    static const char *const dtypes[] = {"|b1", "|u1", ">i2", "<f2", "<V2",
                                         "<f1", "<f4", ">f8", "<i8", "<c8"};
    for (int i = 0; i < 2 * (int)(sizeof dtypes / sizeof *dtypes); i++) {
        char file[NPY_MAX_HEADER + 96] = {0};
        const char *dtype = dtypes[i / 2];
        int rank = i % 2 ? 3 : i % 4 / 2;
        size_t length = npy_header(file, dtype, rank, (int64_t[]){2, 3, 2});
        char *order = strstr(file + 10, "False");
        for (int k = 0; i % 3 == 0 && k < 5; k++)
            order[k] = "True "[k];
        add(file, length + (size_t)(dtype[2] - '0') * (rank == 3 ? 12 : (size_t)rank + 1));
    }
}
