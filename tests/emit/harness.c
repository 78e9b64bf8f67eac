#include "tests/emit/harness.h"

#include <float.h>
#include <math.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold an i64");

/* ---- The dtypes ---- */

typedef enum { IEEE, NO_INFINITY, UNSIGNED_ZERO } flavour;

static const struct format {
    int bytes, mantissa, bias;
    flavour flavour;
    number largest, smallest; /* `smallest` for integers only */
} formats[] = {
    [WF_F64] = {8, 52, 1023, IEEE, DBL_MAX, 0},
    [WF_F32] = {4, 23, 127, IEEE, FLT_MAX, 0},
    [WF_F16] = {2, 10, 15, IEEE, 65504, 0},
    [WF_BF16] = {2, 7, 127, IEEE, 0x1.FEp127, 0},
    [WF_F8E4M3FN] = {1, 3, 7, NO_INFINITY, 448, 0},
    [WF_F8E4M3FNUZ] = {1, 3, 8, UNSIGNED_ZERO, 240, 0},
    [WF_F8E5M2] = {1, 2, 15, IEEE, 57344, 0},
    [WF_F8E5M2FNUZ] = {1, 2, 16, UNSIGNED_ZERO, 57344, 0},
    [WF_I64] = {8, .largest = INT64_MAX, .smallest = INT64_MIN},
    [WF_I32] = {4, .largest = INT32_MAX, .smallest = INT32_MIN},
    [WF_I8] = {1, .largest = INT8_MAX, .smallest = INT8_MIN},
    [WF_U8] = {1, .largest = UINT8_MAX},
    [WF_BOOL] = {1, .largest = 1},
};

bool is_float(wf_dtype dtype) { return dtype < WF_I64; }
int size_of(wf_dtype dtype) { return formats[dtype].bytes; }
static uint64_t sign_bit(wf_dtype dtype) { return UINT64_C(1) << (8 * size_of(dtype) - 1); }

static number decode(wf_dtype dtype, uint64_t bits)
{
    const struct format *f = &formats[dtype];
    uint64_t sign = bits & sign_bit(dtype), rest = bits & (sign_bit(dtype) - 1);
    if (dtype == WF_BOOL)
        return (sign | rest) != 0;
    if (!is_float(dtype))
        return dtype == WF_U8 ? (number)(sign | rest) : (number)rest - (number)sign;
    if (f->flavour == UNSIGNED_ZERO && sign && !rest)
        return NAN;
    uint64_t one = UINT64_C(1) << f->mantissa, fraction = rest % one;
    int exponent = (int)(rest / one);
    number value =
        ldexpl(exponent ? one + fraction : fraction, (exponent ? exponent : 1) - f->bias - f->mantissa);
    if (value > f->largest)
        value = f->flavour == IEEE && !fraction ? INFINITY : NAN;
    return sign ? -value : value;
}

/* The exponent of the format's last place at this magnitude. */
static int last_place(const struct format *f, number value)
{
    int exponent = value == 0 ? INT32_MIN : ilogbl(value);
    return (exponent < 1 - f->bias ? 1 - f->bias : exponent) - f->mantissa;
}

/* `value` must be one of the dtype's. */
static uint64_t encode(wf_dtype dtype, number value)
{
    const struct format *f = &formats[dtype];
    if (!is_float(dtype))
        return (uint64_t)(int64_t)value;
    if (isnan(value))
        return f->flavour == UNSIGNED_ZERO ? sign_bit(dtype) : sign_bit(dtype) - 1;
    number magnitude = isinf(value) ? ldexpl(1, f->bias + 1) : fabsl(value);
    int place = last_place(f, magnitude);
    uint64_t bits =
        ((uint64_t)(place + f->mantissa + f->bias - 1) << f->mantissa) + (uint64_t)ldexpl(magnitude, -place);
    return signbit(value) ? bits | sign_bit(dtype) : bits;
}

number cast_to(wf_dtype dtype, number value, bool from_integer)
{
    const struct format *f = &formats[dtype];
    if (dtype == WF_BOOL)
        return value != 0;
    if (!is_float(dtype) && from_integer)
        return decode(dtype, (uint64_t)(int64_t)value);
    if (!is_float(dtype))
        return isnan(value) ? 0 : fminl(fmaxl(truncl(value), f->smallest), f->largest) + 0;
    if (!isfinite(value))
        return f->flavour == IEEE ? value : NAN;
    int place = last_place(f, value);
    number rounded = ldexpl(rintl(ldexpl(value, -place)), place);
    if (fabsl(rounded) > f->largest)
        return copysignl(f->bytes == 1 ? f->largest : INFINITY, value);
    return f->flavour == UNSIGNED_ZERO && rounded == 0 ? 0 : rounded;
}

bool same(number a, number b) { return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b); }

/* ---- Arrays ---- */

array new_array(wf_dtype dtype, size_t rows, size_t columns)
{
    return (array){dtype, rows, columns, calloc(rows * columns + 1, (size_t)size_of(dtype))};
}

array array_of(wf_dtype dtype, const number *values, size_t count)
{
    array a = new_array(dtype, 1, count);
    for (size_t i = 0; i < count; i++)
        set(a, i, values[i]);
    return a;
}

number get(array a, size_t i)
{
    uint64_t bits = 0;
    memcpy(&bits, a.bytes + i * (size_t)size_of(a.dtype), (size_t)size_of(a.dtype));
    return decode(a.dtype, bits);
}

void set(array a, size_t i, number value)
{
    uint64_t bits = encode(a.dtype, cast_to(a.dtype, value, false));
    memcpy(a.bytes + i * (size_t)size_of(a.dtype), &bits, (size_t)size_of(a.dtype));
}

/* ---- Values to try ---- */

uint64_t random_bits(void)
{
    static uint64_t state = 0x2545F4914F6CDD1D;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state;
}

size_t edge_values(wf_dtype dtype, number *values)
{
    const struct format *f = &formats[dtype];
    number tiny = ldexpl(1, 1 - f->bias), step = ldexpl(1, -f->mantissa);
    const number reals[] = {0,
                            tiny * step,
                            3 * tiny * step,
                            tiny * (1 - step),
                            tiny,
                            0.1L,
                            0.5,
                            1 - step / 2,
                            1,
                            1 + step,
                            1.5,
                            2 - step,
                            2,
                            2.5,
                            3,
                            6,
                            49,
                            50,
                            100,
                            1 / step + 1,
                            1 / tiny,
                            f->largest,
                            INFINITY};
    const number wholes[] = {
        0, 1, 2, 3, 7, 8, 31, 32, 33, 63, 64, 100, f->largest - 1, f->largest, f->largest + 1};
    size_t count = 0;
    for (size_t i = 0; i < (is_float(dtype) ? COUNT(reals) : COUNT(wholes)); i++) {
        number value = is_float(dtype) ? reals[i] : wholes[i];
        values[count++] = cast_to(dtype, value, false);
        values[count++] = cast_to(dtype, -value, false);
    }
    values[count++] = cast_to(dtype, NAN, false);
    return count;
}

number random_value(wf_dtype dtype)
{
    uint64_t bits = random_bits();
    if (random_bits() & 1)
        return decode(dtype, bits);
    return cast_to(dtype, ldexpl((number)(int64_t)bits, (int)(random_bits() % 10) - 65), false);
}

/* ---- Running ---- */

const char *const *devices(void)
{
    static const char *const simulated[] = {"sim:gfx942", "sim:gfx90a", "sim:gfx1151", NULL};
    static const char *chosen[2];
    chosen[0] = getenv("WAVEFUSE_TEST_DEVICE");
    return chosen[0] ? chosen : simulated;
}

static void insist(wf_status status, setting how, const char *trace)
{
    if (!CHECKF(status == WF_OK, "on %s: %s\n%s", how.device, wf_last_error(), trace))
        exit(1);
}

static size_t bytes_of(array a) { return a.rows * a.columns * (size_t)size_of(a.dtype); }

static wf_program *compile(setting how, wf_device *device, const char *text)
{
    wf_trace *trace = NULL;
    wf_program *program = NULL;
    wf_compile_options options = {
        .size = sizeof options, .target = wf_device_target(device), .flags = how.flags};
    insist(wf_trace_parse(text, strlen(text), "test", &trace), how, text);
    insist(wf_compile(trace, &options, &program), how, text);
    wf_trace_free(trace);
    return program;
}

array evaluate(setting how, const char *expression, const array *inputs, int count)
{
    char text[1024];
    int length = 0;
    for (int i = 0; i < count; i++)
        length += sprintf(text + length, "%c = input %s[%zu, %zu]\n", 'a' + i, wf_dtype_name(inputs[i].dtype),
                          inputs[i].rows, inputs[i].columns);
    sprintf(text + length, "y = %s\noutput y\n", expression);

    wf_device *device = NULL;
    wf_program_info *info = NULL;
    insist(wf_device_open(how.device, &device), how, text);
    wf_program *program = compile(how, device, text);
    insist(wf_inspect(program, NULL, 0, &info), how, text);
    const wf_tensor_type *type = &info->buffers[count]->type;
    array result = new_array(type->dtype, (size_t)type->shape[0], (size_t)type->shape[1]);
    wf_free(info);

    void *buffers[4];
    for (int i = 0; i <= count; i++) {
        array a = i < count ? inputs[i] : result;
        insist(wf_device_alloc(device, bytes_of(a), &buffers[i]), how, text);
        insist(wf_device_write(device, buffers[i], a.bytes, bytes_of(a)), how, text);
    }
    wf_simulation simulation = {.size = sizeof simulation, .threads = 1, .perturb_seed = how.perturb_seed};
    wf_launch_args args = {.size = sizeof args,
                           .buffers = buffers,
                           .buffer_count = (size_t)count + 1,
                           .simulation = &simulation};
    insist(wf_launch(program, device, &args), how, text);
    insist(wf_device_read(device, result.bytes, buffers[count], bytes_of(result)), how, text);
    for (int i = 0; i <= count; i++)
        wf_device_release(device, buffers[i]);
    wf_program_free(program);
    wf_device_close(device);
    return result;
}

wf_status run_trace(setting how, const char *text, void *const *buffers, size_t count, const int64_t *dim)
{
    wf_device *device = NULL;
    insist(wf_device_open(how.device, &device), how, text);
    wf_program *program = compile(how, device, text);
    wf_launch_args args = {.size = sizeof args,
                           .buffers = buffers,
                           .buffer_count = count,
                           .dims = dim,
                           .dim_count = dim != NULL};
    wf_status status = wf_launch(program, device, &args);
    wf_program_free(program);
    wf_device_close(device);
    return status;
}

bool agrees(setting how, const char *expression, const array *inputs, int count, const number *want)
{
    array got = evaluate(how, expression, inputs, count);
    size_t i = 0, total = got.rows * got.columns;
    while (i < total && same(get(got, i), want[i]))
        i++;
    if (i < total)
        fprintf(stderr, "on %s, element %zu of %s is %La, not %La\n", how.device, i, expression, get(got, i),
                want[i]);
    for (int k = 0; k < count && i < total && got.columns == inputs[0].columns; k++)
        fprintf(stderr, "    %c = %s %La\n", 'a' + k, wf_dtype_name(inputs[k].dtype),
                get(inputs[k], inputs[k].columns == 1 ? i / got.columns : i));
    free(got.bytes);
    return i == total;
}
