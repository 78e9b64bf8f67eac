/* tensor.h: a buffer of a program, in host memory and laid out by its strides.
 *
 * An item is an element, or a block of a block type. Whatever is not an item (a margin on each side, and any
 * gaps that the strides leave) holds FILLER, so that a stray write shows. */
#ifndef WF_TOOLS_TENSOR_H
#define WF_TOOLS_TENSOR_H

#include "wavefuse.h"

/* Large in every dtype, and a NaN in none, so that an item which nothing wrote matches no reference. */
enum { FILLER = 0x7B };

typedef struct {
    const wf_buffer_info *info;
    unsigned char *storage;
    size_t storage_bytes, start; /* the first item is at storage + start */
    size_t item_count;
    int item_bytes;
} tensor;

/* The first item is `offset` elements past a multiple of 256 bytes. */
tensor tensor_new(const wf_buffer_info *info, int offset);
tensor tensor_copy(const tensor *t);
void tensor_free(tensor *t);

/* By row-major index. */
unsigned char *tensor_item(const tensor *t, size_t index);
/* An element's value, for a plain dtype or Q8_1. */
double tensor_element(const tensor *t, size_t index);
/* How many bytes outside the items no longer hold FILLER. */
size_t tensor_stray_bytes(const tensor *t);

/* Floats are about standard normal. The values depend on the seed and the buffer's name. */
void tensor_randomise(tensor *t, uint64_t seed, const wf_check_rule *rule);

/* What the integers of a file stand for. The first refuses those that may well be bits. */
typedef enum { READ_AS_EVIDENT, READ_BITS, READ_VALUES, READING_COUNT } reading;

void tensor_read(tensor *t, const char *path, reading how);
/* Of the file that tensor_write makes, for free(). */
char *tensor_path(const tensor *t, const char *folder);
void tensor_write(const tensor *t, const char *folder);

#endif
