/* generate.c: a random trace. Each step proposes a few lines, and keeps them if the builder takes them and
 * their result is small enough, so none of the builder's rules is repeated here. */
#include "jit/notation.h"
#include "jit/number.h"
#include "tests/dags.h"
#include "tests/graphs/graphs.h"
#include "tests/random.h"

#include <stdarg.h>

enum { MAX_VALUES = 256, PALETTE = 4 };

/* A size as text, and its value at the default dims. */
typedef struct {
    const char *text;
    int64_t value;
} extent;

typedef struct {
    const char *name;
    wf_dtype dtype;
    int rank;
    extent shape[WF_MAX_RANK];
    bool is_input, is_used;
} value;

typedef struct {
    uint64_t seed;
    wf_arena arena;
    wf_text text;
    value values[MAX_VALUES];
    int count, names;
    extent palette[PALETTE];
    wf_dtype main_dtype;
    int64_t budget; /* elements of one value */
    bool only_exact, is_large;
} generator;

#define CHANCE(percent) random_chance(&g->seed, percent)
#define BETWEEN(least, most) random_in(&g->seed, least, most)
#define ONE_OF(array) RANDOM_OF(&g->seed, array)

/* C leaves the order of arguments open, so a call to this has at most one argument that draws a random
 * number. */
static WF_PRINTF(2) const char *format(generator *g, const char *pattern, ...)
{
    char text[4096];
    va_list args;
    va_start(args, pattern);
    vsnprintf(text, sizeof text, pattern, args);
    va_end(args);
    return or_die(wf_arena_copy(&g->arena, text, strlen(text) + 1, 1));
}

static extent number(generator *g, int64_t n) { return (extent){format(g, "%lld", (long long)n), n}; }

static const char *list(generator *g, const extent *items, int count)
{
    const char *text = "";
    for (int i = 0; i < count; i++)
        text = format(g, "%s%s%s", text, i ? ", " : "", items[i].text);
    return format(g, "[%s]", text);
}

static extent times(generator *g, extent a, extent b)
{
    return (extent){format(g, "(%s) * (%s)", a.text, b.text), a.value * b.value};
}

static void shuffle(generator *g, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = BETWEEN(0, i);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

/* ---- Lines ---- */

/* Keeps the line if the trace is still sound with `probe` after it, and gives that trace. */
static wf_dag *try_line(generator *g, const char *line, const char *probe)
{
    size_t before = g->text.length;
    wf_text_printf(&g->text, "%s\n%s", line, probe);
    wf_dag *dag = dag_from_text(or_die(g->text.data));
    g->text.length = dag ? g->text.length - strlen(probe) : before;
    g->text.data[g->text.length] = '\0';
    return dag;
}

static bool add_line(generator *g, const char *line)
{
    wf_dag *dag = try_line(g, line, "output probe = 0");
    wf_dag_free(dag);
    return dag != NULL;
}

/* NULL if it is refused or too large. */
static value *define(generator *g, const char *prefix, const char *expression)
{
    size_t before = g->text.length;
    value v = {.name = format(g, "%s%d", prefix, g->names++),
               .is_input = strncmp(expression, "input", 5) == 0};
    wf_dag *dag = try_line(g, format(g, "%s = %s", v.name, expression),
                           format(g, "output probe = reshape(%s, [-1]), type = %s", v.name, v.name));
    if (!dag)
        return NULL;
    const wf_tensor_type *type = &dag->buffers.at[dag->buffers.count - 1].type;
    int64_t dims[WF_MAX_DIMS], elements = 1;
    for (uint32_t i = 0; i < dag->dims.count; i++)
        dims[i] = dag->dims.at[i].default_value;
    v.dtype = type->dtype;
    v.rank = type->rank;
    for (int i = 0; i < v.rank; i++) {
        wf_text size = {0};
        wf_print_size(&size, dag, type->shape[i]);
        v.shape[i] = (extent){format(g, "%s", size.data), wf_size_at(dag->sizes, type->shape[i], dims)};
        elements *= v.shape[i].value ? v.shape[i].value : 1;
        wf_text_free(&size);
    }
    wf_dag_free(dag);
    if (elements > g->budget || g->count == MAX_VALUES) {
        g->text.data[g->text.length = before] = '\0';
        return NULL;
    }
    g->values[g->count] = v;
    return &g->values[g->count++];
}

static const char *use(value *v)
{
    if (!v)
        return "1";
    v->is_used = true;
    return v->name;
}

/* ---- Leaves ---- */

static wf_dtype dtype_that(generator *g, bool is_block)
{
    for (;;) {
        wf_dtype dtype = (wf_dtype)BETWEEN(0, WF_DTYPE_COUNT - 1);
        if (wf_is_block(dtype) == is_block)
            return dtype;
    }
}

static wf_dtype any_dtype(generator *g) { return dtype_that(g, false); }
static wf_dtype likely_dtype(generator *g) { return CHANCE(70) ? g->main_dtype : any_dtype(g); }

static extent any_extent(generator *g) { return CHANCE(85) ? ONE_OF(g->palette) : number(g, BETWEEN(1, 4)); }

/* Axes in any order, with gaps; one that is only read may also repeat its elements. */
static const char *strides(generator *g, const value *v, bool only_read)
{
    if (v->rank == 0 || CHANCE(72))
        return "";
    int order[WF_MAX_RANK];
    bool permuted = CHANCE(50);
    shuffle(g, order, v->rank);
    extent steps[WF_MAX_RANK], step = number(g, CHANCE(15) ? BETWEEN(2, 3) : 1);
    for (int i = v->rank; i-- > 0;) {
        int axis = permuted ? order[i] : i, gap = CHANCE(35) ? ONE_OF(((int[]){1, 3, 8, 16})) : 0;
        steps[axis] = only_read && CHANCE(8) ? number(g, BETWEEN(0, 1)) : step;
        step = times(g, step, v->shape[axis]);
        step.text = format(g, "%s + %d", step.text, gap);
    }
    return format(g, " strides %s", list(g, steps, v->rank));
}

static value *input(generator *g, const char *prefix, const value *like)
{
    const char *layout = wf_dtypes[like->dtype].kind == WF_KIND_BLOCK ? "" : strides(g, like, true);
    return define(
        g, prefix,
        format(g, "input %s%s%s", wf_dtype_name(like->dtype), list(g, like->shape, like->rank), layout));
}

static value *any_input(generator *g)
{
    static const int ranks[] = {0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 4, 4, 5, 8};
    value v = {.dtype = likely_dtype(g)};
    v.rank = ONE_OF(ranks);
    int64_t elements = 1;
    for (int i = v.rank; i-- > 0; elements *= v.shape[i].value ? v.shape[i].value : 1) {
        v.shape[i] = i >= v.rank - PALETTE && CHANCE(70) ? g->palette[v.rank - 1 - i] : any_extent(g);
        if (elements * v.shape[i].value > g->budget)
            v.shape[i] = number(g, 1);
    }
    return input(g, "x", &v);
}

/* Recent values are likelier, which makes chains. */
static value *pick(generator *g)
{
    return &g->values[CHANCE(60) ? g->count - 1 : BETWEEN(CHANCE(50) ? g->count / 2 : 0, g->count - 1)];
}

static const char *literal(generator *g, wf_dtype dtype)
{
    static const char *const integers[] = {"0", "1",  "2",  "3",  "-1",  "5",
                                           "7", "-3", "31", "32", "127", "1000003"};
    static const char *const floats[] = {"0.5", "0.1",  "-1.5", "3.0",  "1e-3",
                                         "2.0", "-0.0", "1.0",  "0.75", "100.0"};
    static const char *const extremes[] = {"inf",   "-inf",        "nan",        "1e38",
                                           "1e-40", "-2147483648", "4294967297", "true"};
    if (CHANCE(5))
        return ONE_OF(extremes);
    return CHANCE(wf_dtype_is_float(dtype) ? 70 : 10) ? ONE_OF(floats) : ONE_OF(integers);
}

static bool broadcasts_to(const value *v, const value *x)
{
    bool fits = v->rank <= x->rank;
    for (int back = 1; fits && back <= v->rank; back++)
        fits = !strcmp(v->shape[v->rank - back].text, "1") ||
               !strcmp(v->shape[v->rank - back].text, x->shape[x->rank - back].text);
    return fits;
}

/* Something that broadcasts with x; unless `may_grow`, to x's own shape. */
static const char *partner(generator *g, const value *x, bool may_grow)
{
    int kind = BETWEEN(0, 99);
    for (int tries = 0; kind < 45 && tries < 6; tries++) {
        value *v = &g->values[BETWEEN(0, g->count - 1)];
        if (v != x && (broadcasts_to(v, x) || (may_grow && broadcasts_to(x, v))))
            return use(v);
    }
    value v = *x;
    v.dtype = CHANCE(70) && !wf_is_block(x->dtype) ? x->dtype : likely_dtype(g);
    if (kind >= 97)
        return format(g, "size(%s)", any_extent(g).text);
    if (kind >= 90) {
        const char *name = format(g, "s%d", g->names++);
        return add_line(g,
                        format(g, "%s = scalar %s = %s", name, wf_dtype_name(v.dtype), literal(g, v.dtype)))
                   ? name
                   : "2";
    }
    if (kind >= 75)
        return literal(g, x->dtype);
    int dropped = CHANCE(30) ? BETWEEN(0, v.rank) : 0;
    v.rank -= dropped;
    for (int i = 0; i < v.rank; i++) {
        v.shape[i] = CHANCE(20) ? number(g, 1) : x->shape[i + dropped];
        if (may_grow && x->shape[i + dropped].value == 1 && CHANCE(30))
            v.shape[i] = any_extent(g);
    }
    if (kind >= 71 && v.rank > 0)
        return format(g, "iota(%s, axis=%d)", list(g, v.shape, v.rank), BETWEEN(0, v.rank - 1));
    return use(input(g, "x", &v));
}

/* data.c gives an input named index... distinct values, a few of them out of range. */
static value *index_input(generator *g)
{
    static const wf_dtype dtypes[] = {WF_I32, WF_I32, WF_I64, WF_I64, WF_I8, WF_U8, WF_I16, WF_U16, WF_U32};
    value v = {.dtype = ONE_OF(dtypes)};
    v.rank = CHANCE(70) ? 1 : BETWEEN(0, 2);
    for (int i = 0; i < v.rank; i++)
        v.shape[i] = any_extent(g);
    return input(g, "index", &v);
}

/* ---- Operations: each gives the text of a call on x ---- */

static wf_opcode any_op(generator *g, wf_op_class kind)
{
    static const wf_opcode common[] = {WF_OP_ADD, WF_OP_MUL, WF_OP_SUB, WF_OP_CAST};
    if (kind == WF_CLASS_POINTWISE && CHANCE(40))
        return ONE_OF(common);
    for (;;) {
        wf_opcode op = (wf_opcode)BETWEEN(0, WF_OP_COUNT - 1);
        if (wf_ops[op].kind == kind &&
            !(g->only_exact && kind == WF_CLASS_POINTWISE && wf_ops[op].flags & WF_INEXACT))
            return op;
    }
}

static const char *pointwise(generator *g, value *x)
{
    wf_opcode op = any_op(g, WF_CLASS_POINTWISE);
    const char *operands[3] = {x->name}, *text = "";
    if (op == WF_OP_CAST)
        return format(g, "cast(%s, %s)", x->name, wf_dtype_name(CHANCE(40) ? g->main_dtype : any_dtype(g)));
    bool wants_positive =
        op == WF_OP_LOG || op == WF_OP_LOG2 || op == WF_OP_SQRT || op == WF_OP_RSQRT || op == WF_OP_POW;
    if (wants_positive && CHANCE(75))
        operands[0] = format(g, "abs(%s)", x->name);
    if (op == WF_OP_WHERE && CHANCE(70))
        operands[0] = format(g, "gt(%s, %s)", x->name, partner(g, x, false));
    int arity = wf_ops[op].arity, first = CHANCE(70) ? 0 : BETWEEN(0, arity - 1);
    for (int i = 1; i < arity; i++)
        operands[i] = partner(g, x, true);
    for (int i = 0; i < arity; i++)
        text = format(g, "%s%s%s", text, i ? ", " : "", operands[(first + i) % arity]);
    return format(g, "%s(%s)", wf_ops[op].name, text);
}

static int any_axis(generator *g, const value *x) { return x->rank ? BETWEEN(-x->rank, x->rank - 1) : 0; }

static const char *reduction(generator *g, value *x)
{
    const char *name = CHANCE(25) ? "sum" : wf_ops[any_op(g, WF_CLASS_REDUCTION)].name;
    return format(g, "%s(%s, axis=%d)", name, x->name, CHANCE(40) ? -1 : any_axis(g, x));
}

static const char *norm(generator *g, value *x)
{
    static const char *const eps[] = {"", "", ", eps=1e-6", ", eps=0", ", eps=0.5"};
    wf_opcode op = any_op(g, WF_CLASS_NORM);
    const char *text = x->name;
    for (int i = BETWEEN(1, wf_ops[op].arity); i > 1; i--)
        text = format(g, "%s, %s", text, partner(g, x, false));
    return format(g, "%s(%s%s)", wf_ops[op].name, text, wf_ops[op].arity > 1 ? ONE_OF(eps) : "");
}

/* Merges neighbours, splits an axis, adds one, or reads the same elements with the sizes in another order. */
static const char *reshape(generator *g, value *x)
{
    extent shape[WF_MAX_RANK * 2 + 1];
    int rank = 0, order[WF_MAX_RANK];
    bool reorders = CHANCE(20);
    shuffle(g, order, x->rank);
    for (int i = 0; i < x->rank; i++) {
        extent size = x->shape[reorders ? order[i] : i];
        int factor = BETWEEN(2, 8);
        while (size.value % factor)
            factor--;
        if (rank > 0 && CHANCE(35)) {
            shape[rank - 1] = times(g, shape[rank - 1], size);
        } else if (CHANCE(factor > 1 ? 45 : 12)) {
            int at = BETWEEN(0, 1);
            shape[rank + at] = number(g, factor);
            shape[rank + 1 - at].text = format(g, "(%s) // %d", size.text, factor);
            shape[rank + 1 - at].value = size.value / factor;
            rank += 2;
        } else {
            shape[rank++] = size;
        }
    }
    if (rank == 0)
        shape[rank++] = number(g, 1);
    if (CHANCE(20))
        shape[BETWEEN(0, rank - 1)].text = "-1";
    return format(g, "reshape(%s, %s)", x->name, list(g, shape, rank));
}

static const char *permute(generator *g, value *x)
{
    int order[WF_MAX_RANK];
    extent axes[WF_MAX_RANK];
    shuffle(g, order, x->rank);
    for (int i = 0; i < x->rank; i++)
        axes[i] = number(g, x->rank == 2 ? 1 - i : order[i]);
    return format(g, "permute(%s, %s)", x->name, list(g, axes, x->rank));
}

static const char *expand(generator *g, value *x)
{
    extent shape[WF_MAX_RANK + 1] = {any_extent(g)};
    int added = CHANCE(50);
    for (int i = 0; i < x->rank; i++)
        shape[added + i] = strcmp(x->shape[i].text, "1") == 0 ? any_extent(g) : x->shape[i];
    return format(g, "expand(%s, %s)", x->name, list(g, shape, x->rank + added));
}

static const char *slice(generator *g, value *x)
{
    int axis = x->rank ? BETWEEN(0, x->rank - 1) : 0, size = x->rank ? (int)x->shape[axis].value : 0;
    int start = CHANCE(35) ? 0 : CHANCE(30) ? size / 2 : BETWEEN(0, size ? size - 1 : 0);
    const char *stop = CHANCE(40)   ? "end"
                       : CHANCE(15) ? any_extent(g).text
                       : CHANCE(20) ? "-1"
                                    : number(g, BETWEEN(start + 1, size + 1)).text;
    start -= CHANCE(15) ? size : 0;
    return format(g, "slice(%s, axis=%d, start=%d, stop=%s, step=%d)", x->name, axis, start, stop,
                  CHANCE(70) ? 1 : BETWEEN(2, 4));
}

static const char *concat(generator *g, value *x)
{
    int axis = x->rank ? BETWEEN(0, x->rank - 1) : 0;
    const char *parts = x->name;
    for (int more = CHANCE(75) ? 1 : BETWEEN(2, 5); more > 0; more--) {
        value other = *x;
        other.dtype = CHANCE(80) ? x->dtype : any_dtype(g);
        other.shape[axis] = any_extent(g);
        const char *part =
            CHANCE(50) ? use(input(g, "x", &other))
                       : format(g, "expand(%s, %s)", partner(g, x, false), list(g, x->shape, x->rank));
        parts = CHANCE(50) ? format(g, "%s, %s", parts, part) : format(g, "%s, %s", part, parts);
    }
    return format(g, "concat(%s, axis=%d)", parts, axis);
}

static const char *gather(generator *g, value *x)
{
    if (wf_dtypes[x->dtype].kind == WF_KIND_INT && CHANCE(60))
        return format(g, "gather(%s, %s)", use(any_input(g)), x->name);
    const char *index = use(index_input(g));
    if (x->rank > 0 && CHANCE(40))
        index = format(g, "mod(%s, size(%s))", index, x->shape[0].text);
    return format(g, "gather(%s, %s)", x->name, index);
}

/* An operand of this type: a new input, or now and then one that is picked from a table for each batch. */
static const char *factor(generator *g, const value *like)
{
    value table = *like,
          index = {.dtype = CHANCE(50) ? WF_I32 : WF_I64, .rank = 1, .shape = {like->shape[0]}};
    if (like->rank < 3 || CHANCE(50))
        return use(input(g, "x", like));
    table.shape[0] = number(g, BETWEEN(1, 5));
    const char *picks = use(input(g, "index", &index));
    picks = format(g, "mod(%s, %d)", picks, BETWEEN(2, 6));
    return format(g, "gather(%s, %s)", use(input(g, "x", &table)), picks);
}

/* x on either side, and sometimes in two products that meet again. */
static const char *product(generator *g, value *x)
{
    if (x->rank < 2)
        return format(g, "matmul(reshape(%s, [1, -1]), reshape(%s, [-1, 1]))", x->name, partner(g, x, false));
    bool is_left = CHANCE(75), takes = wf_dtype_is_float(x->dtype) || x->dtype == WF_I8;
    value other = *x;
    other.dtype = takes && CHANCE(85) ? x->dtype : likely_dtype(g);
    other.rank = CHANCE(40) ? 2 : x->rank;
    for (int i = 0; i < other.rank - 2; i++)
        other.shape[i] = CHANCE(20) ? number(g, 1) : x->shape[i];
    other.shape[other.rank - 1 - is_left] = x->shape[x->rank - 2 + is_left];
    other.shape[other.rank - 2 + is_left] = any_extent(g);
    const char *first = factor(g, &other);
    if (!is_left)
        return format(g, "matmul(%s, %s)", first, x->name);
    if (CHANCE(75))
        return format(g, "matmul(%s, %s)", x->name, first);
    return format(g, "mul(matmul(%s, %s), matmul(%s, %s))", x->name, first, x->name, factor(g, &other));
}

/* These need shapes of their own, so x is only added to one of their operands, where it fits. */
static const char *intrinsic(generator *g, value *x)
{
    int kind = BETWEEN(0, 4), k = BETWEEN(1, 9);
    value a = {.dtype = wf_dtype_is_float(g->main_dtype) && g->main_dtype != WF_F64 ? g->main_dtype : WF_F32,
               .rank = 2};
    a.shape[0] = number(g, BETWEEN(1, 20));
    a.shape[0] = CHANCE(50) ? any_extent(g) : a.shape[0];
    a.shape[1] = number(g, INT64_C(128) * BETWEEN(1, 2));
    value b = {.dtype = WF_PTQ1_0, .rank = 2, .shape = {number(g, BETWEEN(1, 19)), a.shape[1]}};
    if (kind == 0) {
        b = (value){.dtype = WF_F64, .rank = 2, .shape = {number(g, k), number(g, k)}};
        a = (value){.dtype = WF_F64, .rank = 4, .shape = {a.shape[0], b.shape[0], b.shape[0], b.shape[0]}};
    }
    const char *operand = use(input(g, "x", &a));
    if (CHANCE(50))
        operand = format(g, "add(%s, %s)", operand, broadcasts_to(x, &a) ? x->name : partner(g, &a, false));
    if (kind == 1 || (kind > 1 && CHANCE(25)))
        operand = format(g, "hadamard(%s, size=%d)", operand, 1 << BETWEEN(kind == 1 ? 1 : 5, 7));
    switch (kind) {
    case 0: return format(g, "transform(%s, %s)", operand, use(input(g, "x", &b)));
    case 1: return operand;
    case 2: return format(g, "quantize_q8_1(%s)", operand);
    case 3: return format(g, "ptq1_0_matmul(%s, quantize_q8_1(%s))", use(input(g, "x", &b)), operand);
    default: return use(input(g, "x", &b));
    }
}

static const char *dequantize(generator *g, value *x) { return format(g, "dequantize(%s)", x->name); }

static const char *bitcast(generator *g, value *x)
{
    return format(g, "bitcast(%s, %s)", x->name, wf_dtype_name(dtype_that(g, CHANCE(10))));
}

/* A new input of a block type, whose last axis may be a formula of a dim. */
static const char *weights(generator *g, value *x)
{
    (void)x;
    value w = {.dtype = dtype_that(g, true)};
    w.rank = BETWEEN(1, 3);
    for (int i = 0; i < w.rank; i++)
        w.shape[i] = CHANCE(35) ? any_extent(g) : number(g, BETWEEN(1, 3));
    w.shape[w.rank - 1] = times(g, w.shape[w.rank - 1], number(g, wf_dtypes[w.dtype].elements));
    value *blocks = input(g, "x", &w);
    return format(g, blocks && CHANCE(60) ? "dequantize(%s)" : "%s", use(blocks));
}

/* Two block types, with k along their blocks. */
static const char *block_product(generator *g, value *x)
{
    (void)x;
    value a = {.dtype = CHANCE(70) ? WF_Q8_1 : dtype_that(g, true), .rank = 3}, b = {.rank = 3};
    b.dtype = dtype_that(g, true);
    int longest = wf_dtypes[a.dtype].elements > wf_dtypes[b.dtype].elements ? wf_dtypes[a.dtype].elements
                                                                            : wf_dtypes[b.dtype].elements;
    a.shape[2] = b.shape[2] = number(g, (int64_t)longest * BETWEEN(1, longest > 32 ? 2 : 9));
    a.shape[0] = b.shape[0] = number(g, CHANCE(70) ? 1 : BETWEEN(2, 3));
    int most = (int)(g->budget / a.shape[0].value / a.shape[2].value);
    a.shape[1] = number(g, CHANCE(50) ? 1 : BETWEEN(1, most < 40 ? most : 40));
    b.shape[1] = number(g, BETWEEN(1, most < 70 ? most : 70));
    const char *left = use(input(g, "x", &a));
    return format(g, "matmul(dequantize(%s), permute(dequantize(%s), [0, 2, 1]))", left, factor(g, &b));
}

/* A number, or an input with a value for each row. */
static const char *per_row(generator *g, const value *x, wf_dtype dtype, const char *number)
{
    value v = *x;
    v.dtype = dtype;
    v.shape[v.rank - 1] = (extent){"1", 1};
    return CHANCE(60) ? number : format(g, "abs(%s)", use(input(g, "x", &v)));
}

static const char *along_row(generator *g, value *x)
{
    static const char *const shares[] = {"0.0", "0.1", "0.5", "0.9", "0.99", "1.0"};
    wf_opcode op = x->rank ? any_op(g, WF_CLASS_ROW) : WF_OP_UNIFORM;
    if (op == WF_OP_UNIFORM)
        return format(g, "uniform(%s, %s, 4294967294)", list(g, x->shape, x->rank), partner(g, x, false));
    if (op == WF_OP_CUMSUM)
        return format(g, "cumsum(%s, axis=%d)", x->name, any_axis(g, x));
    extent length = x->shape[x->rank - 1];
    int most = CHANCE(60) && length.value > 9 ? 9 : (int)length.value;
    const char *k = CHANCE(20) ? length.text : number(g, BETWEEN(0, most)).text, *name = wf_ops[op].name;
    if (op == WF_OP_TOPK || op == WF_OP_ARGTOPK)
        return format(g, "%s(%s, %s)", name, x->name, k);
    k = per_row(g, x, WF_I32, format(g, "size(%s)", k));
    const char *kept = format(g, "keep_top_k(%s, %s)", x->name, k), *share = ONE_OF(shares);
    if (op == WF_OP_KEEP_TOP_K)
        return kept;
    share = per_row(g, x, WF_F32, share);
    return format(g, "%s(%s, %s)", name, CHANCE(40) ? kept : x->name, share);
}

static const char *on_any_axis(generator *g, value *x)
{
    int axis = x->rank ? BETWEEN(0, x->rank - 1) : 0;
    if (CHANCE(40))
        return format(g, "gather(%s, %s, axis=%d)", x->name, use(index_input(g)), axis);
    value index = *x;
    index.dtype = CHANCE(50) ? WF_I32 : WF_I64;
    for (int i = 0; i < x->rank; i++)
        index.shape[i] = i == axis ? any_extent(g) : CHANCE(20) ? number(g, 1) : x->shape[i];
    return format(g, "take_along(%s, %s, axis=%d)", x->name, use(input(g, "index", &index)), axis);
}

/* Takes back all that it added, if the operation is refused. */
/* x is mostly the queries, if it has the axes for that. */
static const char *attention(generator *g, value *x)
{
    static const wf_dtype dtypes[] = {WF_F16, WF_BF16, WF_F32};
    static const int head_sizes[] = {1, 8, 20, 32, 64};
    if (g->only_exact)
        return pointwise(g, x);
    int kv_heads = BETWEEN(1, 2);
    value q = {.dtype = ONE_OF(dtypes), .rank = 3}, k = q;
    q.shape[0] = any_extent(g);
    q.shape[1] = number(g, (int64_t)kv_heads * BETWEEN(1, 3));
    q.shape[2] = number(g, ONE_OF(head_sizes));
    value *queries = x->rank >= 3 && CHANCE(70) ? x : input(g, "x", &q);
    if (!queries)
        return x->name;
    k.dtype = queries->dtype;
    k.shape[0] = any_extent(g);
    k.shape[1] = number(g, queries == x ? 1 : kv_heads);
    k.shape[2] = queries->shape[queries->rank - 1];
    const char *call = format(g, "attention(%s, %s", use(queries), use(input(g, "x", &k)));
    k.shape[2] = CHANCE(70) ? k.shape[2] : number(g, ONE_OF(head_sizes));
    call = format(g, "%s, %s", call, use(input(g, "x", &k)));
    call = CHANCE(50) ? format(g, "%s, causal=true", call) : call;
    call = CHANCE(25) ? format(g, "%s, window=%d", call, BETWEEN(0, 20)) : call;
    call = CHANCE(20) ? format(g, "%s, softcap=3", call) : call;
    value mask = {.dtype = WF_BOOL, .rank = 2, .shape = {queries->shape[queries->rank - 3], k.shape[0]}};
    call = CHANCE(25) ? format(g, "%s, mask=%s", call, use(input(g, "x", &mask))) : call;
    return format(g, CHANCE(25) ? "attention_lse(%s))" : "%s)", call);
}

/* A new input, after x has been stored in it or in some of its rows. */
static const char *stored(generator *g, value *x)
{
    const char *table = use(input(g, "x", x)), *rows = "";
    value index = {.dtype = WF_I32, .rank = 1, .shape = {x->shape[0]}};
    if (x->rank && CHANCE(60))
        rows = format(g, "[mod(%s, 5)]", use(input(g, "index", &index)));
    add_line(g, format(g, "store %s%s %s %s", table, rows, *rows && CHANCE(40) ? "+=" : "=", x->name));
    return format(g, "stored(%s)", table);
}

static bool add_operation(generator *g)
{
    static const struct {
        const char *(*call)(generator *g, value *x);
        int weight;
    } kinds[] = {{pointwise, 88},  {reduction, 26}, {norm, 12},    {reshape, 15},      {permute, 15},
                 {expand, 6},      {slice, 14},     {concat, 11},  {gather, 9},        {intrinsic, 4},
                 {product, 24},    {bitcast, 10},   {weights, 14}, {block_product, 6}, {along_row, 20},
                 {on_any_axis, 6}, {attention, 8},  {stored, 6}};
    size_t length = g->text.length, kind = 0;
    int count = g->count;
    for (int draw = BETWEEN(0, 293); (draw -= kinds[kind].weight) >= 0;)
        kind++;
    value *x = pick(g);
    const char *call =
        wf_dtypes[x->dtype].kind == WF_KIND_BLOCK && CHANCE(20) ? dequantize(g, x) : kinds[kind].call(g, x);
    if (define(g, "v", call)) {
        use(x);
        return true;
    }
    g->text.data[g->text.length = length] = '\0';
    g->count = count;
    return false;
}

/* ---- Results ---- */

static bool store_whole(generator *g, const value *v)
{
    for (int tries = 0; tries < 8; tries++) {
        const value *target = &g->values[BETWEEN(0, g->count - 1)];
        if (target->is_input && target != v && add_line(g, format(g, "store %s = %s", target->name, v->name)))
            return true;
    }
    return false;
}

static bool store_rows(generator *g, const value *v)
{
    value index = *v, table = *v;
    index.dtype = CHANCE(50) ? WF_I32 : WF_I64;
    index.rank = v->rank == 0 || CHANCE(15) ? 0 : v->rank > 1 && CHANCE(15) ? 2 : 1;
    table.dtype = CHANCE(70) ? v->dtype : any_dtype(g);
    table.rank = v->rank - index.rank + 1;
    table.shape[0] = index.rank && CHANCE(50) ? v->shape[0] : any_extent(g);
    for (int i = 1; i < table.rank && i < WF_MAX_RANK; i++)
        table.shape[i] = v->shape[index.rank + i - 1];
    const char *rows = use(input(g, "index", &index)), *sign = CHANCE(50) ? "=" : "+=";
    const value *target = &g->values[BETWEEN(0, g->count - 1)];
    if (target->is_input && add_line(g, format(g, "store %s[%s] %s %s", target->name, rows, sign, v->name)))
        return true;
    target = table.rank <= WF_MAX_RANK ? input(g, "x", &table) : NULL;
    if (!target || !add_line(g, format(g, "store %s[%s] %s %s", target->name, rows, sign, v->name)))
        return false;
    if (CHANCE(30)) /* a second store to the same table, or a read of what it held before */
        add_line(g, CHANCE(50)
                        ? format(g, "store %s[add(%s, 1)] %s 3", target->name, rows, CHANCE(50) ? "=" : "+=")
                        : format(g, "output old_%s = gather(%s, %s)", target->name, target->name, rows));
    return true;
}

static void add_results(generator *g)
{
    for (int i = 0, count = g->count; i < count; i++) {
        const value *v = &g->values[i];
        if (i < count - 1 && !CHANCE(v->is_input ? 2 : v->is_used ? 12 : 100))
            continue;
        if ((CHANCE(35) && store_whole(g, v)) || (CHANCE(10) && store_rows(g, v)))
            continue;
        if (!add_line(g, format(g, "output y%d = %s%s", i, v->name, strides(g, v, false))))
            add_line(g, format(g, "output y%d = %s", i, v->name));
    }
}

/* ---- The whole graph ---- */

static void choose_palette(generator *g)
{
    static const int small[] = {1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 19};
    static const int medium[] = {8, 16, 24, 31, 32, 33, 37, 48, 63, 64, 65, 96, 111, 128, 200, 256};
    static const int large[] = {257, 512, 769, 989, 1024, 1536, 2049, 4096, 5000, 16384, 32000, 70001};
    int widest = CHANCE(70) ? 0 : BETWEEN(1, 2), class = BETWEEN(g->is_large ? 80 : 0, 99);
    g->budget = class < 88 ? 4096 : class < 99 ? 32768 : 300000;
    for (int i = 0; i < PALETTE; i++) {
        int size = CHANCE(i == widest ? 70 : 20) ? ONE_OF(medium) : ONE_OF(small);
        for (int tries = 0; i == widest && tries < (class < 88 ? CHANCE(15) : 4); tries++) {
            int larger = ONE_OF(large);
            size = larger <= g->budget / 2 ? larger : size;
        }
        g->palette[i] = number(g, CHANCE(1) ? 0 : size);
        if (CHANCE(i == 1 ? 30 : 10)) {
            wf_text_printf(&g->text, "dim n%d = %s\n", i, g->palette[i].text);
            g->palette[i].text = format(g, "n%d", i);
        }
    }
}

char *generate_graph(uint64_t seed)
{
    static const wf_dtype main_dtypes[] = {WF_F32,  WF_F32, WF_F32, WF_F32, WF_BF16,
                                           WF_BF16, WF_F16, WF_F16, WF_F64, WF_I32};
    if (seed >= FIRST_DENSE_SEED)
        return generate_dense(seed);
    generator *g = or_die(calloc(1, sizeof *g));
    g->is_large = seed >= FIRST_LARGE_SEED;
    g->seed = random_bits(&seed);
    g->main_dtype = CHANCE(80) ? ONE_OF(main_dtypes) : any_dtype(g);
    g->only_exact = CHANCE(40);
    choose_palette(g);
    while (!any_input(g))
        continue;
    for (int left = CHANCE(g->is_large ? 0 : 96) ? BETWEEN(1, 5) : BETWEEN(6, 20), tries = 0;
         left > 0 && tries < 300; tries++)
        left -= add_operation(g);
    add_results(g);
    char *text = or_die(wf_text_take(&g->text));
    wf_arena_free(&g->arena);
    free(g);
    return text;
}
