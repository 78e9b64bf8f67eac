#include "tensor.h"
#include "cli.h"
#include "element.h"
#include "npy.h"
#include "report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MARGIN = 256 };
enum { Q8_SUM_AT = 2, Q8_VALUES_AT = 4, MXFP4_BIAS = 128 };

static wf_dtype dtype_of(const tensor *t) { return t->info->type.dtype; }

tensor tensor_new(const wf_buffer_info *info, int offset)
{
    tensor t = {.info = info, .item_bytes = wf_dtype_bytes(info->type.dtype), .item_count = 1};
    for (int axis = 0; axis < info->type.rank; axis++)
        t.item_count *= info->type.shape[axis];
    t.item_count /= wf_dtype_elements(info->type.dtype);
    t.start = MARGIN + offset * t.item_bytes;
    t.storage_bytes = t.start + info->bytes + MARGIN;
    t.storage = memset(allocate(t.storage_bytes, 1), FILLER, t.storage_bytes);
    return t;
}

tensor tensor_copy(const tensor *t)
{
    tensor copy = *t;
    copy.storage = memcpy(allocate(t->storage_bytes, 1), t->storage, t->storage_bytes);
    return copy;
}

void tensor_free(tensor *t) { free(t->storage); }

unsigned char *tensor_item(const tensor *t, size_t index)
{
    size_t per_item = wf_dtype_elements(dtype_of(t)), element = index * per_item, position = 0;
    for (int axis = t->info->type.rank - 1; element; axis--) {
        position += element % t->info->type.shape[axis] * t->info->strides[axis];
        element /= t->info->type.shape[axis];
    }
    return t->storage + t->start + position / per_item * t->item_bytes;
}

double tensor_element(const tensor *t, size_t index)
{
    if (dtype_of(t) != WF_Q8_1)
        return load_float(dtype_of(t), tensor_item(t, index));
    const unsigned char *block = tensor_item(t, index / WF_Q8_1_ELEMENTS);
    return load_float(WF_F16, block) * (int8_t)block[Q8_VALUES_AT + index % WF_Q8_1_ELEMENTS];
}

size_t tensor_stray_bytes(const tensor *t)
{
    tensor rest = tensor_copy(t);
    for (size_t i = 0; i < t->item_count; i++)
        memset(tensor_item(&rest, i), FILLER, t->item_bytes);
    size_t stray = 0;
    for (size_t i = 0; i < rest.storage_bytes; i++)
        stray += rest.storage[i] != FILLER;
    tensor_free(&rest);
    return stray;
}

/* ---- Random values ---- */

static uint64_t random_bits(uint64_t *state) /* SplitMix64 */
{
    uint64_t z = *state += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

static int64_t random_in(uint64_t *state, int64_t low, int64_t high)
{
    return low + (int64_t)(random_bits(state) % (uint64_t)(high - low + 1));
}

/* A sum of four uniform values: bell-shaped, with variance 1, never 0, and the same with every libm. */
static double random_real(uint64_t *state)
{
    uint64_t bits = random_bits(state);
    int sum = 0;
    for (int i = 0; i < 4; i++)
        sum += (uint16_t)(bits >> 16 * i);
    return (sum - 131070.5) * (1.7320508075688772 / 65536);
}

/* Any bytes are valid weights. The scales keep a product with normal values near 1. */
static void randomise_weights(wf_dtype dtype, unsigned char *block, int64_t width, uint64_t *state)
{
    const element_format *f = format_of(dtype);
    for (int i = 0; i < wf_dtype_bytes(dtype); i++)
        block[i] = (unsigned char)random_bits(state);
    double scale = 1 / sqrt((double)width) / f->unscaled;
    for (int i = 0; i < f->scale_count; i++)
        store_float(WF_F16, block + f->scales_at + 2 * i, (double)random_in(state, 512, 1536) / 1024 * scale);
    if (dtype == WF_MXFP4)
        block[0] = (unsigned char)(MXFP4_BIAS + ilogb(scale) + random_in(state, 0, 1));
}

static void randomise_q8_1(unsigned char *block, uint64_t *state)
{
    double scale = (double)random_in(state, 512, 1536) / 65536;
    int sum = 0;
    for (int i = 0; i < WF_Q8_1_ELEMENTS; i++) {
        int q = (int)random_in(state, -127, 127);
        block[Q8_VALUES_AT + i] = (unsigned char)q;
        sum += q;
    }
    store_float(WF_F16, block, scale);
    store_float(WF_F16, block + Q8_SUM_AT, scale * sum);
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

/* One index in 16 is out of range. A store that overwrites gets each row at most once, as a cache does. */
static void randomise_indices(tensor *t, const wf_check_rule *rule, uint64_t *state)
{
    int64_t limit = format_of(dtype_of(t))->max;
    int64_t rows = rule->table_rows < limit ? rule->table_rows : limit;
    int64_t row = random_in(state, 0, rows - 1), step = random_in(state, 1, rows);
    while (common_divisor(rows, step) != 1)
        step++;
    for (size_t i = 0; i < t->item_count; i++) {
        row = rule->scatters ? (row + step) % rows : random_in(state, 0, rows - 1);
        bool outside = i % 16 == 15 || (rule->scatters && i >= (size_t)rows);
        store_integer(dtype_of(t), tensor_item(t, i), !outside ? row : i / 16 % 2 ? rows : -1);
    }
}

static void randomise(tensor *t, int64_t width, uint64_t seed, const wf_check_rule *rule)
{
    wf_dtype dtype = dtype_of(t);
    const element_format *format = format_of(dtype);
    uint64_t state = seed;
    for (const char *c = t->info->name; *c; c++)
        state = random_bits(&state) + (unsigned char)*c;
    if (rule->table_rows && dtype != WF_BOOL) {
        randomise_indices(t, rule, &state);
        return;
    }
    for (size_t i = 0; i < t->item_count; i++) {
        unsigned char *item = tensor_item(t, i);
        if (dtype == WF_Q8_1)
            randomise_q8_1(item, &state);
        else if (is_block(dtype))
            randomise_weights(dtype, item, width, &state);
        else if (is_float(dtype))
            store_float(dtype, item, random_real(&state));
        else if (t->item_bytes <= 2 || dtype == WF_U32)
            store_integer(dtype, item, random_in(&state, format->min, format->max));
        else
            store_integer(dtype, item, random_in(&state, -100, 100));
    }
}

/* Items that share memory, as under a stride of 0, may be far more than it holds. It is then filled instead.
 */
void tensor_randomise(tensor *t, uint64_t seed, const wf_check_rule *rule)
{
    const wf_tensor_type *type = &t->info->type;
    wf_buffer_info flat = {.name = t->info->name, .type = {type->dtype, 1, {INT64_MAX}}, .strides = {1}};
    tensor memory = *t;
    memory.info = &flat;
    memory.item_count = t->info->bytes / t->item_bytes;
    randomise(memory.item_count < t->item_count ? &memory : t, type->rank ? type->shape[type->rank - 1] : 1,
              seed, rule);
}

/* ---- Files ---- */

/* Rounds to odd, so that rounding again to a narrower float is as good as rounding once. */
static double on_the_way_down(long double value)
{
    double near = (double)value;
    uint64_t bits;
    memcpy(&bits, &near, sizeof bits);
    return near == value || bits % 2 ? near : nextafter(near, value > near ? INFINITY : -INFINITY);
}

/* Floats round to nearest and truncate to integers, as in NumPy. An integer that does not fit is refused. */
static bool store_value(wf_dtype dtype, void *item, long double value)
{
    if (is_float(dtype))
        store_float(dtype, item, dtype == WF_F64 ? (double)value : on_the_way_down(value));
    else if (dtype == WF_BOOL)
        store_integer(dtype, item, value != 0);
    else if (truncl(value) >= format_of(dtype)->min && truncl(value) <= format_of(dtype)->max)
        store_integer(dtype, item, (int64_t)value);
    else
        return false;
    return true;
}

/* A file, on its way into a tensor. */
typedef struct {
    const char *path;
    npy_array array;
    bool holds_bits; /* of the tensor's items, so nothing is converted */
} source;

static void check_block_file(const tensor *t, const source *s)
{
    size_t bytes = t->item_count * t->item_bytes;
    if (s->array.kind != 'u' || s->array.item_bytes != 1 || s->array.count != bytes)
        die(EXIT_BAD_INPUT, "%s holds %zu items of type %c%d, but %s is %s%s, which takes %zu bytes as uint8",
            s->path, s->array.count, s->array.kind, s->array.item_bytes, safe_name(t->info->name),
            wf_dtype_name(dtype_of(t)), shape_text(t->info->type.rank, t->info->type.shape), bytes);
}

static void check_shape(const tensor *t, const source *s)
{
    const wf_tensor_type *type = &t->info->type;
    if (s->array.rank != type->rank ||
        memcmp(s->array.shape, type->shape, type->rank * sizeof *type->shape) != 0)
        die(EXIT_BAD_INPUT, "%s has shape %s, but %s has shape %s; --set changes a dim", s->path,
            shape_text(s->array.rank, s->array.shape), safe_name(t->info->name),
            shape_text(type->rank, type->shape));
}

/* NumPy has no such dtype, so its values often travel as integers of the same width. */
static bool is_foreign_float(wf_dtype dtype)
{
    return dtype != WF_F32 && strcmp(format_of(dtype)->npy, "<f4") == 0;
}

static bool holds_bits(const tensor *t, const source *s, reading how)
{
    const npy_array *array = &s->array;
    const char *name = t->info->name, *dtype = wf_dtype_name(dtype_of(t));
    bool same_width = array->item_bytes == t->item_bytes, is_integer = strchr("iu", array->kind);
    if (how == READ_BITS && !(same_width && (is_integer || array->kind == 'V')))
        die(EXIT_BAD_INPUT, "%s holds items of type %c%d, but the bits of %s are integers of %d bytes",
            s->path, array->kind, array->item_bytes, dtype, t->item_bytes);
    if (how == READ_AS_EVIDENT && is_integer && same_width && is_foreign_float(dtype_of(t)))
        die(EXIT_BAD_INPUT,
            "%s holds %sint%d, which could be the raw bits of %s or integer values to convert; choose with "
            "--in-bits %s=%s or --in-values %s=%s",
            s->path, array->kind == 'u' ? "u" : "", 8 * array->item_bytes, dtype, name, s->path, name,
            s->path);
    wf_dtype stored;
    if (how != READ_BITS && array->kind == 'V' && array->item_bytes == 1) {
        if (!same_width || !is_float(dtype_of(t)))
            die(EXIT_BAD_INPUT,
                "%s holds bytes of a dtype that it does not name, as from ml_dtypes, and %s is %s, not fp8; "
                "save it with astype(float32)",
                s->path, name, dtype);
        return true;
    }
    return how == READ_BITS ||
           (array->kind != 'c' && npy_float_dtype(array, &stored) && stored == dtype_of(t));
}

static void read_item(const tensor *t, const source *s, size_t index, unsigned char *item)
{
    long double value = 0;
    if (is_block(dtype_of(t)))
        for (int i = 0; i < t->item_bytes; i++)
            npy_item(&s->array, index * t->item_bytes + i, item + i);
    else if (s->holds_bits)
        npy_item(&s->array, index, item);
    else if (!npy_value(&s->array, index, &value))
        die(EXIT_BAD_INPUT, "%s: item %zu has an imaginary part, and no dtype is complex", s->path, index);
    else if (!store_value(dtype_of(t), item, value))
        die(EXIT_BAD_INPUT, "%s: item %zu is %.20Lg, which does not fit %s", s->path, index, value,
            wf_dtype_name(dtype_of(t)));
}

/* Items that share memory must agree, or the later would replace the earlier. */
static void check_nothing_was_replaced(const tensor *t, const source *s)
{
    unsigned char *item = allocate(1, t->item_bytes);
    for (size_t i = 0; i < t->item_count; i++) {
        read_item(t, s, i, item);
        if (memcmp(item, tensor_item(t, i), t->item_bytes) != 0)
            die(EXIT_BAD_INPUT,
                "%s: item %zu differs from another that the strides of %s put in the same place; make them "
                "equal, or change the strides",
                s->path, i, safe_name(t->info->name));
    }
    free(item);
}

static bool is_row_major(const wf_buffer_info *info)
{
    int64_t stride = 1;
    for (int axis = info->type.rank; axis-- > 0; stride *= info->type.shape[axis])
        if (info->strides[axis] != stride)
            return false;
    return true;
}

void tensor_read(tensor *t, const char *path, reading how)
{
    /* Enough for the widest items and any sane header; it stops an endless file. */
    size_t limit = t->item_count * t->item_bytes * NPY_MAX_ITEM + ((size_t)1 << 31), length = 0;
    void *file = read_file(path, limit, &length);
    source s = {.path = path};
    const char *error = npy_parse(file, length, &s.array);
    if (error)
        die(EXIT_BAD_INPUT, "cannot read %s: %s", path, error);
    (is_block(dtype_of(t)) ? check_block_file : check_shape)(t, &s);
    s.holds_bits = is_block(dtype_of(t)) || holds_bits(t, &s, how);
    for (size_t i = 0; i < t->item_count; i++)
        read_item(t, &s, i, tensor_item(t, i));
    if (t->item_count && !is_row_major(t->info))
        check_nothing_was_replaced(t, &s);
    free(file);
}

char *tensor_path(const tensor *t, const char *folder)
{
    char *name = safe_name(t->info->name), *path = formatted("%s/%s.npy", folder, name);
    free(name);
    return path;
}

void tensor_write(const tensor *t, const char *folder)
{
    wf_tensor_type type = t->info->type;
    const element_format *format = format_of(type.dtype);
    bool widened = is_foreign_float(type.dtype);
    size_t item_bytes = widened ? sizeof(float) : (size_t)t->item_bytes;
    if (is_block(type.dtype))
        type.shape[type.rank - 1] = type.shape[type.rank - 1] / wf_dtype_elements(type.dtype) * t->item_bytes;

    char *file = allocate(NPY_MAX_HEADER + t->item_count * item_bytes, 1);
    char *to = file + npy_header(file, format->npy, type.rank, type.shape);
    for (size_t i = 0; i < t->item_count; i++, to += item_bytes) {
        if (widened)
            store_float(WF_F32, to, tensor_element(t, i));
        else
            memcpy(to, tensor_item(t, i), item_bytes);
    }
    char *path = tensor_path(t, folder);
    write_file(path, file, to - file);
    free(path);
    free(file);
}
