/* A file is a magic string, a version, the length of the header, a Python dict literal, and then the items.
 */
#include "npy.h"
#include "element.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, LENGTH_AT = MAGIC_BYTES + 2 };

static const char MALFORMED[] = "its header is malformed";

typedef struct {
    const unsigned char *at, *end;
} scanner;

static void skip_spaces(scanner *s)
{
    while (s->at < s->end && isspace(*s->at))
        s->at++;
}

static bool accept(scanner *s, const char *token)
{
    skip_spaces(s);
    size_t length = strlen(token);
    if ((size_t)(s->end - s->at) < length || memcmp(s->at, token, length) != 0)
        return false;
    s->at += length;
    return true;
}

/* The text between the quotes of a string. */
static bool accept_string(scanner *s, scanner *text)
{
    if (!accept(s, "'") && !accept(s, "\""))
        return false;
    *text = (scanner){s->at, memchr(s->at, s->at[-1], s->end - s->at)};
    if (!text->end)
        return false;
    s->at = text->end + 1;
    return true;
}

static bool is_text(scanner text, const char *word) { return accept(&text, word) && text.at == text.end; }

static bool accept_number(scanner *s, int64_t *number)
{
    skip_spaces(s);
    const unsigned char *start = s->at;
    for (*number = 0; s->at < s->end && isdigit(*s->at); s->at++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *s->at - '0', number))
            return false;
    return s->at != start;
}

static bool is_float_size(int64_t bytes)
{
    return bytes == 2 || bytes == 4 || bytes == 8 || bytes == sizeof(long double);
}

static bool is_numeric(char kind, int64_t bytes)
{
    switch (kind) {
    case 'b': return bytes == 1;
    case 'i':
    case 'u': return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8;
    case 'f': return bytes == 1 || is_float_size(bytes);
    case 'V': return bytes == 1 || bytes == 2;
    case 'c': return bytes % 2 == 0 && is_float_size(bytes / 2);
    default: return false;
    }
}

static const char *parse_descr(scanner *s, npy_array *array)
{
    static const char not_numeric[] = "its dtype is not numeric: save bools, integers or floats";
    scanner text;
    if (!accept_string(s, &text))
        return accept(s, "[") ? not_numeric : MALFORMED;
    array->big_endian = accept(&text, ">");
    if (!array->big_endian && !accept(&text, "<") && !accept(&text, "|"))
        accept(&text, "=");
    if (text.at == text.end)
        return MALFORMED;
    array->kind = (char)*text.at++;
    int64_t bytes = 0;
    if (!accept_number(&text, &bytes) || text.at != text.end || !is_numeric(array->kind, bytes))
        return not_numeric;
    array->item_bytes = (int)bytes;
    return NULL;
}

static const char *parse_order(scanner *s, npy_array *array)
{
    array->fortran_order = accept(s, "True");
    return array->fortran_order || accept(s, "False") ? NULL : MALFORMED;
}

static const char *parse_shape(scanner *s, npy_array *array)
{
    if (!accept(s, "("))
        return MALFORMED;
    for (array->rank = 0; !accept(s, ")"); array->rank++) {
        if (array->rank == NPY_MAX_RANK || !accept_number(s, &array->shape[array->rank]))
            return MALFORMED;
        accept(s, "L"); /* as Python 2 wrote them */
        accept(s, ",");
    }
    return NULL;
}

static const char *parse_header(scanner *s, npy_array *array)
{
    static const struct {
        const char *key;
        const char *(*parse)(scanner *, npy_array *);
    } fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    enum { FIELD_COUNT = sizeof fields / sizeof *fields };

    unsigned seen = 0;
    if (!accept(s, "{"))
        return MALFORMED;
    while (!accept(s, "}")) {
        scanner key;
        if (!accept_string(s, &key) || !accept(s, ":"))
            return MALFORMED;
        int field = 0;
        while (field < FIELD_COUNT && !is_text(key, fields[field].key))
            field++;
        const char *error = field < FIELD_COUNT ? fields[field].parse(s, array) : MALFORMED;
        if (error)
            return error;
        seen |= 1u << field;
        accept(s, ",");
    }
    return seen == (1u << FIELD_COUNT) - 1 ? NULL : MALFORMED;
}

/* Saturates, so that an empty array may have any other sizes. */
static size_t item_count(const npy_array *array)
{
    size_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        if (__builtin_mul_overflow(count, array->shape[axis], &count))
            count = SIZE_MAX;
    return count;
}

const char *npy_parse(const void *bytes, size_t length, npy_array *array)
{
    const unsigned char *file = bytes;
    *array = (npy_array){0};
    if (length >= 2 && memcmp(file, "PK", 2) == 0)
        return "it is a zip archive, such as .npz: save one array with numpy.save";
    if (length < LENGTH_AT || memcmp(file, MAGIC, MAGIC_BYTES) != 0)
        return "it is not a .npy file: save the array with numpy.save";
    int version = file[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return "its format version is not 1, 2 or 3";

    size_t header_at = LENGTH_AT + (version == 1 ? 2 : 4), header_bytes = 0;
    if (length >= header_at)
        memcpy(&header_bytes, file + LENGTH_AT, header_at - LENGTH_AT);
    if (length < header_at + header_bytes)
        return "it ends inside its header";
    scanner header = {file + header_at, file + header_at + header_bytes};
    const char *error = parse_header(&header, array);
    if (error)
        return error;

    array->data = header.end;
    array->count = item_count(array);
    if (array->count > (length - header_at - header_bytes) / array->item_bytes)
        return "it is cut short: its shape needs more data than it holds";
    return NULL;
}

static size_t fortran_position(const npy_array *array, size_t index)
{
    size_t position = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        position = position * array->shape[axis] + index % array->shape[axis];
        index /= array->shape[axis];
    }
    return position;
}

/* A complex item is two floats, each in the file's byte order. */
static int part_bytes(const npy_array *array) { return array->item_bytes / (array->kind == 'c' ? 2 : 1); }

void npy_item(const npy_array *array, size_t index, unsigned char *item)
{
    size_t position = array->fortran_order ? fortran_position(array, index) : index;
    const unsigned char *from = array->data + position * array->item_bytes;
    int reverse = array->big_endian ? part_bytes(array) - 1 : 0;
    for (int i = 0; i < array->item_bytes; i++)
        item[i] = from[i ^ reverse];
}

/* ml_dtypes saves bfloat16 as V2, float8_e5m2 as f1, and all its other types as V1. */
bool npy_float_dtype(const npy_array *array, wf_dtype *dtype)
{
    int bytes = part_bytes(array);
    *dtype = array->kind == 'V' ? WF_BF16
             : bytes == 1       ? WF_F8E5M2
             : bytes == 2       ? WF_F16
             : bytes == 4       ? WF_F32
                                : WF_F64;
    return strchr("fcV", array->kind) && bytes == wf_dtype_bytes(*dtype);
}

static long double float_value(const npy_array *array, const unsigned char *from)
{
    wf_dtype dtype;
    if (npy_float_dtype(array, &dtype))
        return load_float(dtype, from);
    long double value = 0;
    memcpy(&value, from, sizeof value);
    return value;
}

bool npy_value(const npy_array *array, size_t index, long double *value)
{
    unsigned char item[NPY_MAX_ITEM] = {0};
    npy_item(array, index, item);
    int bytes = part_bytes(array);
    if (array->kind == 'V' && bytes == 1)
        return false;
    if (strchr("fcV", array->kind)) {
        *value = float_value(array, item);
        return array->kind != 'c' || float_value(array, item + bytes) == 0;
    }
    if (array->kind == 'i' && item[bytes - 1] >= 0x80)
        memset(item + bytes, 0xFF, 8 - bytes);
    int64_t bits = load_integer(WF_I64, item);
    *value = array->kind == 'b' ? bits != 0 : array->kind == 'i' ? (long double)bits : (uint64_t)bits;
    return true;
}

size_t npy_header(char header[NPY_MAX_HEADER], const char *descr, int rank, const int64_t *shape)
{
    enum { HEADER_AT = LENGTH_AT + 2, ALIGNMENT = 64 };
    int length = HEADER_AT;
    length += sprintf(header + length, "{'descr': '%s', 'fortran_order': False, 'shape': (", descr);
    for (int axis = 0; axis < rank; axis++)
        length += sprintf(header + length, "%" PRId64 ", ", shape[axis]);
    length += sprintf(header + length, "), }");
    length += sprintf(header + length, "%*s\n", ALIGNMENT - 1 - length % ALIGNMENT, "");

    const unsigned char numbers[] = {1, 0, (length - HEADER_AT) & 0xFF, (length - HEADER_AT) >> 8};
    memcpy(header, MAGIC, MAGIC_BYTES);
    memcpy(header + MAGIC_BYTES, numbers, sizeof numbers);
    return length;
}
