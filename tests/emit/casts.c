/* casts.c: every pair of dtypes, every code of the narrow floats, and every boundary between two of their
 * codes. */
#include <math.h>

#include "tests/emit/harness.h"

/* Casts through `to` and on to `then`, and releases the input. */
static void check_cast(array input, wf_dtype to, wf_dtype then)
{
    number *want = malloc(input.columns * sizeof *want);
    for (size_t i = 0; i < input.columns; i++)
        want[i] = cast_to(then, cast_to(to, get(input, i), !is_float(input.dtype)), !is_float(to));
    char expression[64];
    sprintf(expression, "cast(cast(a, %s), %s)", wf_dtype_name(to), wf_dtype_name(then));
    for (const char *const *device = devices(); *device; device++)
        EXPECT((setting){.device = *device}, expression, &input, 1, want);
    free(want);
    free(input.bytes);
}

static array all_codes(wf_dtype t)
{
    array codes = new_array(t, 1, (size_t)1 << (8 * size_of(t)));
    for (size_t i = 0; i < codes.columns; i++)
        memcpy(codes.bytes + i * (size_t)size_of(t), &i, (size_t)size_of(t));
    return codes;
}

static number neighbour(wf_dtype t, number value, int direction)
{
    if (!is_float(t))
        return value + direction;
    return t == WF_F32 ? nextafterf((float)value, (float)direction * INFINITY)
                       : nextafter((double)value, (double)direction * INFINITY);
}

/* For each code of `narrow`, the tie above it and the two values of `from` beside that tie. Past the last
 * finite code, the tie is where the next one would have made it. */
static array boundaries(wf_dtype from, wf_dtype narrow)
{
    array codes = all_codes(narrow);
    array values = new_array(from, 1, 3 * codes.columns);
    size_t half = codes.columns / 2, count = 0;
    for (size_t i = 0; i < half && isfinite(get(codes, i)); i++) {
        bool last = i + 1 == half || !isfinite(get(codes, i + 1));
        number tie = get(codes, i) + fabsl(get(codes, last ? i - 1 : i + 1) - get(codes, i)) / 2;
        if (!is_float(from) && (tie < 1 || tie > 0x1p63))
            continue;
        for (int sign = -1; sign <= 1; sign += 2)
            for (int direction = -1; direction <= 1; direction++)
                set(values, count++, sign * (direction ? neighbour(from, tie, direction) : tie));
    }
    values.columns = count;
    free(codes.bytes);
    return values;
}

/* The edge values of every dtype, and random ones, as far as `t` holds them. */
static array assorted(wf_dtype t, size_t count)
{
    array values = size_of(t) == 1 ? all_codes(t) : new_array(t, 1, count);
    size_t i = 0;
    for (wf_dtype other = WF_F64; other <= WF_BOOL && size_of(t) > 1; other++) {
        number edges[MAX_EDGE_VALUES];
        for (size_t k = edge_values(other, edges); k-- > 0;)
            set(values, i++, edges[k]);
    }
    while (size_of(t) > 1 && i < count)
        set(values, i++, random_value(t));
    return values;
}

/* Rounding by carries can turn these into zeros or infinities. */
static array awkward_nans(void)
{
    static const uint32_t bits[] = {0x7FFFFFFF, 0x7F800001, 0xFFFFFFFF, 0xFF800001,
                                    0x7FFF8000, 0x7F808000, 0x7FC00000, 0xFFBFFFFF};
    array values = new_array(WF_F32, 1, 64 * COUNT(bits));
    for (size_t i = 0; i < 64; i++)
        memcpy(values.bytes + i * sizeof bits, bits, sizeof bits);
    return values;
}

int main(void)
{
    for (wf_dtype from = WF_F64; from <= WF_BOOL; from++)
        for (wf_dtype to = WF_F64; to <= WF_BOOL; to++)
            if (!is_float(from) || size_of(from) >= 4 || to == WF_F32 || to == from || to == WF_BF16)
                check_cast(assorted(from, to % 2 ? 1024 : 1021), to, to);
    for (wf_dtype narrow = WF_F16; narrow <= WF_F8E5M2FNUZ; narrow++) {
        check_cast(all_codes(narrow), WF_F32, WF_F32);
        check_cast(boundaries(WF_F32, narrow), narrow, narrow);
        check_cast(boundaries(WF_F64, narrow), narrow, narrow);
        check_cast(boundaries(WF_I64, narrow), narrow, narrow);
        check_cast(boundaries(WF_I32, narrow), narrow, narrow);
        check_cast(assorted(WF_F32, 1024), narrow, WF_F32);
        check_cast(awkward_nans(), narrow, narrow);
    }
    return check_status();
}
