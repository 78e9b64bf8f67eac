/* bounds.c: a running error analysis, element by element.
 *
 * Beside the reference's value of each node it keeps a radius that a right kernel stays within. 0 means the
 * same bits, and infinity means that nothing can be said, as when an uncertain value meets a comparison at
 * its threshold. A value that is not finite, or not a float, has one of those two. No bound depends on the
 * order of a sum, and none is fitted to a failure: each follows from the accuracy that docs/numerics.md
 * promises.
 */
#include "base/error.h"
#include "jit/attention.h"
#include "jit/intrinsic.h"
#include "jit/number.h"
#include "tests/graphs/graphs.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { NORM_ULPS = 16 };

typedef struct {
    wf_tensor value, radius; /* dense; the radius has no data if all is exact */
} estimate;

typedef struct {
    const arguments *args;
    const wf_dag *dag;
    wf_arena *arena;
    estimate *nodes;
} analysis;

typedef struct {
    double ulp, tiny, least_normal, huge;
} precision;

static precision precision_of(wf_dtype dtype)
{
    return dtype == WF_F64 ? (precision){DBL_EPSILON, DBL_TRUE_MIN, DBL_MIN, DBL_MAX}
                           : (precision){FLT_EPSILON, FLT_TRUE_MIN, FLT_MIN, FLT_MAX};
}

/* ---- Tensors, and single nodes through the reference ---- */

static size_t count_of(const wf_tensor *t)
{
    size_t count = 1;
    for (int i = 0; i < WF_MAX_RANK; i++)
        count *= (size_t)t->shape[i];
    return count;
}

static wf_tensor zeros(const analysis *a, wf_tensor_type type, wf_dtype dtype)
{
    type = type_at(a->dag, type, a->args->dims);
    type.dtype = dtype;
    wf_tensor model = wf_tensor_over(NULL, &type, (int64_t[WF_MAX_RANK]){0});
    return wf_dense_like(or_die(wf_arena_alloc(a->arena, count_of(&model), (size_t)wf_dtypes[dtype].bytes)),
                         dtype, &model);
}

static wf_tensor_type type_of(const analysis *a, wf_ref ref) { return wf_type_of(&a->dag->nodes.at[ref]); }

static wf_tensor radius_of(const analysis *a, wf_ref ref)
{
    return a->nodes[ref].radius.data ? a->nodes[ref].radius : zeros(a, type_of(a, ref), WF_F64);
}

static void fill(const wf_tensor *radius, double value)
{
    for (size_t i = 0; i < count_of(radius); i++)
        ((double *)radius->data)[i] = value;
}

static bool is_exact(const wf_tensor *radius)
{
    for (size_t i = 0; radius->data && i < count_of(radius); i++)
        if (((const double *)radius->data)[i] != 0)
            return false;
    return true;
}

/* A DAG of a few nodes over dense tensors, which shares the real one's sizes. */
typedef struct {
    wf_node nodes[WF_NODE_OPERANDS + 2];
    wf_buffer buffers[WF_NODE_OPERANDS + 2];
    void *data[WF_NODE_OPERANDS + 2];
    uint32_t count;
} small_dag;

static wf_ref add_tensor(const analysis *a, small_dag *s, wf_tensor_type type, const wf_tensor *t)
{
    wf_buffer *buffer = &s->buffers[s->count];
    buffer->type = type_at(a->dag, type, a->args->dims);
    buffer->type.dtype = t->dtype;
    for (int i = type.rank; i-- > 0;)
        buffer->strides[i] = i == type.rank - 1 ? 1 : buffer->strides[i + 1] * buffer->type.shape[i + 1];
    s->data[s->count] = t->data;
    s->nodes[s->count] = (wf_node){.op = WF_OP_INPUT,
                                   .dtype = t->dtype,
                                   .rank = (uint8_t)type.rank,
                                   .shape = buffer->type.shape,
                                   .decl = s->count};
    return s->count++;
}

static void run_small(const analysis *a, small_dag *s, wf_result result)
{
    wf_dag dag = *a->dag;
    dag.nodes.at = s->nodes;
    dag.buffers.at = s->buffers;
    dag.nodes.count = dag.buffers.count = s->count;
    dag.results.at = &result;
    dag.results.count = 1;
    or_die(wf_dag_evaluate(&dag, s->data, a->args->scalars, a->args->dims) == WF_OK ? s : NULL);
}

/* The result of the last node goes to the buffer of the same number. */
static wf_ref add_node(const analysis *a, small_dag *s, wf_node node, const wf_tensor *operands,
                       const wf_tensor *result)
{
    for (int i = 0; i < node.arity; i++)
        node.args[i] = add_tensor(a, s, type_of(a, node.args[i]), &operands[i]);
    wf_ref number = add_tensor(a, s, wf_type_of(&node), result);
    s->nodes[number] = node;
    return number;
}

/* The node on these operands, as a tensor of `dtype`. An lse is given the operands of its attention. */
static wf_tensor run_node(const analysis *a, wf_node node, const wf_tensor *operands, wf_dtype dtype)
{
    small_dag s = {0};
    wf_tensor result = zeros(a, wf_type_of(&node), dtype);
    wf_ref last;
    if (node.op == WF_OP_ATTENTION_LSE) {
        node.args[0] =
            add_node(a, &s, a->dag->nodes.at[node.args[0]], operands, &a->nodes[node.args[0]].value);
        last = add_tensor(a, &s, wf_type_of(&node), &result);
        s.nodes[last] = node;
    } else {
        last = add_node(a, &s, node, operands, &result);
    }
    run_small(a, &s, (wf_result){last, last, WF_NO_REF, false});
    return result;
}

/* ---- Pointwise ---- */

typedef struct {
    wf_number value;
    double radius;
} uncertain;

static uncertain element(const estimate *e, const int64_t *index, wf_dtype dtype)
{
    wf_number value, radius = {.f = 0};
    wf_read_row(&e->value, index, 1, dtype, &value);
    if (e->radius.data)
        wf_read_row(&e->radius, index, 1, WF_F64, &radius);
    return (uncertain){value, radius.f};
}

/* The points of x's range where a monotonic operation can be extreme or undefined: its ends, and both zeros.
 */
static int corners(uncertain x, wf_dtype dtype, wf_number *points)
{
    points[0] = x.value;
    if (x.radius == 0)
        return 1;
    /* Rounding is monotonic, so no value of the dtype that is in range lies beyond these. */
    points[0] = wf_number_cast((wf_number){.f = x.value.f - x.radius}, WF_F64, dtype);
    points[1] = wf_number_cast((wf_number){.f = x.value.f + x.radius}, WF_F64, dtype);
    points[2].f = 0.0;
    points[3].f = -0.0;
    return points[0].f <= 0 && points[1].f >= 0 ? 4 : 2;
}

static wf_number apply(const wf_node *node, const wf_dtype *from, const wf_number *x)
{
    if (node->op == WF_OP_CAST)
        return wf_number_cast(x[0], from[0], node->dtype);
    wf_number y[3] = {0};
    for (int i = 0; i < node->arity; i++) {
        bool is_test = i == 0 && (node->op == WF_OP_WHERE || node->op == WF_OP_LOGICAL_NOT);
        y[i] = wf_number_cast(x[i], from[i], is_test ? WF_BOOL : node->operand_dtype);
    }
    return wf_number_apply(node->op, node->operand_dtype, y[0], y[1], y[2]);
}

static double distance(wf_dtype dtype, wf_number a, wf_number b)
{
    if (a.i == b.i || (wf_dtype_is_float(dtype) && isnan(a.f) && isnan(b.f)))
        return 0;
    if (!wf_dtype_is_float(dtype) || !isfinite(a.f) || !isfinite(b.f))
        return INFINITY;
    return nextafter(fabs(a.f - b.f), INFINITY);
}

/* How far the operands' radii can move the result. */
static double spread(const wf_node *node, const wf_dtype *from, const uncertain *x, wf_number y)
{
    wf_number points[3][4] = {0};
    int counts[3] = {1, 1, 1};
    for (int i = 0; i < node->arity; i++)
        counts[i] = corners(x[i], from[i], points[i]);
    double radius = 0;
    for (int k = 0; k < counts[0] * counts[1] * counts[2]; k++) {
        wf_number corner[] = {points[0][k % counts[0]], points[1][k / counts[0] % counts[1]],
                              points[2][k / counts[0] / counts[1]]};
        radius = fmax(radius, distance(node->dtype, apply(node, from, corner), y));
    }
    return radius;
}

/* Whether an ordering of the operands could go either way. */
static bool may_tie(const wf_node *node, const wf_dtype *from, const uncertain *x)
{
    wf_node order = *node;
    wf_number centres[3] = {x[0].value, x[1].value};
    order.op = WF_OP_LT;
    double less = spread(&order, from, x, apply(&order, from, centres));
    order.op = WF_OP_LE;
    return less + spread(&order, from, x, apply(&order, from, centres)) > 0;
}

/* What the manual allows a function, for x and a result of magnitude y, and an ulp more for the reference. */
static double function_error(const wf_node *node, double x, double y)
{
    bool single = node->operand_dtype == WF_F32, may_flush = false;
    double ulps = 2, tail = x == 0 || y == 0 ? 0 : fabs(log(y) - log(fabs(x)));
    switch (node->op) {
    case WF_OP_EXP:
    case WF_OP_LOG:
    case WF_OP_TANH:
    case WF_OP_ERF: ulps = single ? 3 : 2; break;
    case WF_OP_POW: ulps = single ? 4 : 2; break;
    case WF_OP_SIGMOID: ulps = single ? 6 : 4; break;
    case WF_OP_SILU:
        ulps = single ? 8 : 4;
        may_flush = !single;
        break;
    case WF_OP_GELU:
    case WF_OP_GELU_TANH:
        ulps = (node->op == WF_OP_GELU ? 10 : 6) + 4 * tail;
        may_flush = true;
        break;
    default: break;
    }
    precision p = precision_of(node->operand_dtype);
    bool flushes = may_flush && y < 2 * p.least_normal * fmax(1, fabs(x));
    return (ulps + 1) * (p.ulp * y + p.tiny) + (flushes ? y : 0);
}

static double pointwise_radius(const wf_node *node, const wf_dtype *from, uncertain *x, wf_number y)
{
    if (node->op == WF_OP_WHERE && x[0].radius == 0)
        x[wf_number_cast(x[0].value, from[0], WF_BOOL).i ? 2 : 1].radius = 0;
    double radius = x[0].radius + x[1].radius + x[2].radius;
    if (radius > 0 && radius < INFINITY) {
        switch (node->op) {
        case WF_OP_SIN:
        case WF_OP_COS:
        case WF_OP_SILU:
        case WF_OP_GELU:
        case WF_OP_GELU_TANH:
            radius = fmax(1.13 * radius, spread(node, from, x, y));
            break; /* the steepest slope */
        case WF_OP_MOD: return INFINITY;
        case WF_OP_EQ:
        case WF_OP_NE: return may_tie(node, from, x) ? INFINITY : 0;
        default: radius = spread(node, from, x, y);
        }
    }
    if (!(wf_ops[node->op].flags & WF_INEXACT) || !wf_dtype_is_float(node->dtype) || !isfinite(y.f))
        return radius;
    radius += function_error(node, wf_number_cast(x[0].value, from[0], WF_F64).f, fabs(y.f) + radius);
    return fabs(y.f) + radius <= precision_of(node->operand_dtype).huge ? radius : INFINITY;
}

static void bound_pointwise(const analysis *a, const wf_node *node, const estimate *out)
{
    for (wf_walk walk = wf_walk_of(&out->value, 1); wf_walk_on(&walk);) {
        uncertain x[3] = {0};
        wf_dtype from[3] = {0};
        for (int i = 0; i < node->arity; i++) {
            from[i] = a->nodes[node->args[i]].value.dtype;
            x[i] = element(&a->nodes[node->args[i]], walk.index, from[i]);
        }
        wf_number radius = {
            .f = pointwise_radius(node, from, x, element(out, walk.index, out->value.dtype).value)};
        wf_write_row(&out->radius, walk.index, 1, &radius);
    }
}

/* ---- Rows ---- */

typedef struct {
    int64_t count;
    wf_number *x, *radius;
    /* `magnitude` sums the finite elements, each with its radius. */
    double magnitude, total_radius, widest;
    bool whole, finite;
} row;

static row new_row(const analysis *a, int64_t count)
{
    wf_number *room = or_die(WF_NEW(a->arena, wf_number, 2 * (size_t)count));
    return (row){.count = count, .x = room, .radius = room + count};
}

static void add_to_row(row *r, int64_t i)
{
    r->finite &= isfinite(r->x[i].f) != 0;
    r->whole &= r->x[i].f == floor(r->x[i].f);
    r->magnitude += (isfinite(r->x[i].f) ? fabs(r->x[i].f) : 0) + r->radius[i].f;
    r->total_radius += r->radius[i].f;
    r->widest = fmax(r->widest, r->radius[i].f);
}

/* With `axis` moved last, and rounded as `dtype` would. */
static void read_row(row *r, const estimate *e, int axis, const int64_t *index, wf_dtype dtype)
{
    wf_tensor value = wf_swap_with_last(e->value, axis), radius = wf_swap_with_last(e->radius, axis);
    wf_read_row(&value, index, r->count, dtype, r->x);
    wf_numbers_cast(r->x, (size_t)r->count, dtype, WF_F64);
    if (radius.data)
        wf_read_row(&radius, index, r->count, WF_F64, r->radius);
    *r = (row){.count = r->count, .x = r->x, .radius = r->radius, .whole = true, .finite = true};
    for (int64_t i = 0; i < r->count; i++)
        add_to_row(r, i);
}

/* n - 1 additions in any order, each off by at most half an ulp of the magnitude. */
static double sum_radius(const row *r, precision p)
{
    if (!(r->magnitude < p.huge / 2))
        return INFINITY;
    if (r->finite && r->magnitude == 0 && r->count > 0 && signbit(r->x[0].f))
        return p.tiny; /* zeros that are all negative may sum to either zero */
    if (!r->finite || (r->whole && r->widest == 0 && r->magnitude <= 1 / p.ulp))
        return 0;
    return r->total_radius + (double)r->count * p.ulp * r->magnitude;
}

static double reduction_radius(const wf_node *node, const row *r, double y)
{
    precision p = precision_of(node->operand_dtype);
    if (r->widest == INFINITY || !wf_dtype_is_float(node->operand_dtype))
        return r->widest;
    if (node->op == WF_OP_ARGMAX) {
        int64_t best = (int64_t)y;
        for (int64_t i = 0; i < r->count; i++) {
            double slack = r->radius[i].f + r->radius[best].f;
            if (i != best && slack > 0 && r->x[i].f + slack >= r->x[best].f)
                return INFINITY;
        }
        return 0;
    }
    if (node->op == WF_OP_MAX || node->op == WF_OP_MIN)
        return isfinite(y) ? r->widest : 0;
    double radius = sum_radius(r, p);
    return node->op == WF_OP_MEAN && isfinite(y) ? radius / (double)r->count + 2 * p.ulp * fabs(y) + p.tiny
                                                 : radius;
}

static void bound_reduction(const analysis *a, const wf_node *node, const estimate *out)
{
    int axis = wf_tensor_axis(node->rank, node->axis);
    const estimate *x = &a->nodes[node->args[0]];
    estimate moved = {wf_swap_with_last(out->value, axis), wf_swap_with_last(out->radius, axis)};
    row r = new_row(a, x->value.shape[axis]);
    for (wf_walk walk = wf_walk_of(&moved.value, 1); wf_walk_on(&walk);) {
        read_row(&r, x, axis, walk.index, node->operand_dtype);
        wf_number radius = {.f = reduction_radius(node, &r, element(&moved, walk.index, WF_F64).value.f)};
        wf_write_row(&moved.radius, walk.index, 1, &radius);
    }
}

/* Subtracting the maximum costs an ulp of the difference, which exp turns into a relative error. */
static void softmax_radii(const wf_node *node, const row *x, row *y)
{
    precision p = precision_of(node->operand_dtype);
    double largest = -INFINITY;
    for (int64_t i = 0; i < x->count; i++)
        largest = fmax(largest, x->x[i].f);
    for (int64_t i = 0; i < x->count; i++) {
        double shift = fmin(largest - x->x[i].f, p.huge);
        double error = 2 * x->widest + 2 * p.ulp * shift + ((double)x->count + NORM_ULPS) * p.ulp;
        if (x->widest > 1)
            y->radius[i].f = INFINITY;
        else if (!isfinite(y->x[i].f) || !isfinite(x->x[i].f))
            y->radius[i].f = 0;
        else
            y->radius[i].f =
                node->op == WF_OP_SOFTMAX ? y->x[i].f * expm1(fmin(error, 4)) + p.least_normal : error;
    }
}

/* `rows` are x, the weight and the bias. By the triangle inequality, the root mean square moves no more than
 * the element that moves most. */
static void norm_radii(const wf_node *node, const row *rows, row *y)
{
    precision p = precision_of(node->operand_dtype);
    const row *x = &rows[0];
    double n = (double)x->count, mean = 0, shift = 0, squares = 0, rounding = (n + NORM_ULPS) * p.ulp;
    bool has_nan = false;
    for (int64_t i = 0; node->op == WF_OP_LAYERNORM && i < x->count; i++)
        mean += x->x[i].f / n;
    if (node->op == WF_OP_LAYERNORM)
        shift = (x->total_radius + rounding * x->magnitude) / n + p.tiny;
    for (int64_t i = 0; i < x->count; i++) {
        squares += (x->x[i].f - mean) * (x->x[i].f - mean);
        has_nan |= isnan(x->x[i].f) && x->radius[i].f == 0;
    }
    double root = sqrt(squares / n + node->number.f);
    double least_root = root * (1 - rounding) - x->widest - shift - 2 * sqrt(p.tiny);
    bool tame = x->finite && squares + x->magnitude < p.huge / 4 && least_root > root / 2;
    for (int64_t i = 0; i < x->count; i++) {
        double d = fabs(x->x[i].f - mean), w = node->arity > 1 ? fabs(rows[1].x[i].f) : 1;
        double most_w = w + (node->arity > 1 ? rows[1].radius[i].f : 0);
        double most = (d + x->radius[i].f + shift) / least_root * most_w;
        double radius = most - d / root * w + (node->arity > 2 ? rows[2].radius[i].f : 0) +
                        NORM_ULPS * p.ulp * (most + fabs(y->x[i].f)) + 4 * p.tiny * (1 + most_w);
        y->radius[i].f = has_nan ? 0 : tame && most + fabs(y->x[i].f) + radius < p.huge ? radius : INFINITY;
    }
}

static void bound_norm(const analysis *a, const wf_node *node, const estimate *out)
{
    int64_t count = out->value.shape[WF_LAST_AXIS];
    row rows[3], y = new_row(a, count);
    for (int i = 0; i < 3; i++)
        rows[i] = new_row(a, count);
    for (wf_walk walk = wf_walk_of(&out->value, count); wf_walk_on(&walk);) {
        for (int i = 0; i < node->arity; i++)
            read_row(&rows[i], &a->nodes[node->args[i]], WF_LAST_AXIS, walk.index, node->operand_dtype);
        read_row(&y, out, WF_LAST_AXIS, walk.index, node->operand_dtype);
        (node->op == WF_OP_SOFTMAX || node->op == WF_OP_LOG_SOFTMAX ? softmax_radii : norm_radii)(node, rows,
                                                                                                  &y);
        wf_write_row(&out->radius, walk.index, count, y.radius);
    }
}

/* ---- Products ---- */

/* A line of an operand after its rounding. A chip may flush the denormals of f16 and bf16. */
static void read_operand(row *r, const estimate *e, int axis, const int64_t *index, wf_dtype dtype)
{
    double least_normal = dtype == WF_F16 ? 0x1p-14 : dtype == WF_BF16 ? FLT_MIN : 0;
    read_row(r, e, axis, index, e->value.dtype);
    for (int64_t i = 0; i < r->count; i++) {
        uncertain x = {r->x[i], r->radius[i].f};
        wf_node cast = {.op = WF_OP_CAST, .arity = 1, .dtype = dtype};
        r->x[i] = dtype == WF_I8 ? x.value : wf_number_cast(x.value, WF_F64, dtype);
        if (x.radius > 0 && x.radius < INFINITY)
            x.radius = spread(&cast, (wf_dtype[]){WF_F64}, &x, r->x[i]);
        double size = fabs(r->x[i].f);
        r->radius[i].f = size - x.radius < least_normal ? fmax(x.radius, size) : x.radius;
    }
}

/* Each of k additions may be cut off, and not rounded, at an ulp of the sum of the magnitudes. */
static double product_radius(const wf_node *node, const row *x, const row *y, bool has_scales)
{
    precision p = precision_of(node->dtype);
    double magnitude = 0, moved = 0;
    bool finite = true, exact = true;
    for (int64_t i = 0; i < x->count; i++) {
        double a = fabs(x->x[i].f), b = fabs(y->x[i].f), ra = x->radius[i].f, rb = y->radius[i].f;
        finite &= isfinite(a) && isfinite(b);
        exact &= ra == 0 && rb == 0;
        moved += a * rb + b * ra + ra * rb;
        magnitude += isfinite(a) && isfinite(b) ? a * b + (a && b ? p.tiny : 0) : 0;
    }
    if (!(magnitude < p.huge / 2) || (has_scales && !finite))
        return INFINITY;
    if (!finite || node->dtype == WF_I32 || (exact && magnitude == 0))
        return exact ? 0 : INFINITY;
    double radius = moved + (double)(x->count + 1) * (p.ulp * (magnitude + moved) + p.least_normal);
    return magnitude + radius < p.huge / 2 ? radius : INFINITY;
}

/* Two block types are scaled after they are summed, so a scale that is not finite meets other zeros. */
static bool is_decoded(const analysis *a, wf_ref ref)
{
    const wf_node *node = &a->dag->nodes.at[ref];
    return wf_ops[node->op].kind == WF_CLASS_VIEW ? is_decoded(a, node->args[0])
                                                  : node->op == WF_OP_DEQUANTIZE;
}

static void bound_product(const analysis *a, const wf_node *node, const estimate *out)
{
    enum { ROW_AXIS = WF_LAST_AXIS - 1 };
    const estimate *left = &a->nodes[node->args[0]], *right = &a->nodes[node->args[1]];
    int64_t columns = out->value.shape[WF_LAST_AXIS], depth = left->value.shape[WF_LAST_AXIS];
    row x = new_row(a, depth), radii = new_row(a, columns),
        *y = or_die(WF_NEW(a->arena, row, (size_t)columns + 1));
    for (int64_t j = 0; j < columns; j++)
        y[j] = new_row(a, depth);
    for (wf_walk walk = wf_walk_of(&out->value, columns); wf_walk_on(&walk);) {
        for (wf_walk at = walk; walk.index[ROW_AXIS] == 0 && at.index[ROW_AXIS] < columns;
             at.index[ROW_AXIS]++)
            read_operand(&y[at.index[ROW_AXIS]], right, ROW_AXIS, at.index, node->operand_dtype);
        read_operand(&x, left, WF_LAST_AXIS, walk.index, node->operand_dtype);
        for (int64_t j = 0; j < columns; j++)
            radii.radius[j].f =
                product_radius(node, &x, &y[j], is_decoded(a, node->args[0]) && is_decoded(a, node->args[1]));
        wf_write_row(&out->radius, walk.index, columns, radii.radius);
    }
}

/* ---- Scans, selections and draws ---- */

/* Each running sum is bounded as the sum of its part of the row is. */
static void bound_scan(const analysis *a, const wf_node *node, const estimate *out)
{
    int axis = wf_tensor_axis(node->rank, node->axis);
    wf_tensor radii = wf_swap_with_last(out->radius, axis);
    row whole = new_row(a, radii.shape[WF_LAST_AXIS]);
    for (wf_walk walk = wf_walk_of(&radii, whole.count); wf_walk_on(&walk);) {
        read_row(&whole, &a->nodes[node->args[0]], axis, walk.index, node->operand_dtype);
        row part = {.x = whole.x, .radius = whole.radius, .whole = true, .finite = true};
        while (part.count < whole.count) {
            add_to_row(&part, part.count++);
            whole.radius[part.count - 1].f = reduction_radius(node, &part, 0);
        }
        wf_write_row(&radii, walk.index, whole.count, whole.radius);
    }
}

/* As with `sum`, whether a running sum overflows then depends on its order. */
static bool masses_overflow(const wf_tensor *t)
{
    double sum = 0;
    for (size_t i = 0; t->dtype == WF_F64 && i < count_of(t); i++) {
        double x = ((const double *)t->data)[i];
        sum = (i % (size_t)t->shape[WF_LAST_AXIS] ? sum : 0) + (isfinite(x) && x > 0 ? x : 0);
        if (isinf(sum))
            return true;
    }
    return false;
}

/* The masses are summed in f64, so only a result that a bound so close by would change is open. */
static void bound_by_mass(const analysis *a, const wf_node *node, const estimate *out)
{
    wf_tensor operands[] = {a->nodes[node->args[0]].value, zeros(a, type_of(a, node->args[1]), WF_F64)};
    double slack = 2 * DBL_EPSILON * (double)operands[0].shape[WF_LAST_AXIS];
    size_t bytes = (size_t)wf_dtypes[out->value.dtype].bytes;
    for (int sign = -1; sign <= 1; sign += 2) {
        wf_copy_tensor(&operands[1], &a->nodes[node->args[1]].value);
        for (double *bound = (double *)operands[1].data;
             bound < (double *)operands[1].data + count_of(&operands[1]); bound++)
            *bound *= 1 + sign * slack;
        wf_tensor other = run_node(a, *node, operands, out->value.dtype);
        for (size_t i = 0; i < count_of(&other); i++)
            if (memcmp(other.data + i * bytes, out->value.data + i * bytes, bytes) != 0)
                ((double *)out->radius.data)[i] = INFINITY;
    }
}

static void bound_rows(const analysis *a, const wf_node *node, const estimate *out)
{
    if (node->op == WF_OP_CUMSUM)
        bound_scan(a, node, out);
    else if (a->nodes[node->args[0]].radius.data || a->nodes[node->args[node->arity - 1]].radius.data ||
             ((node->op == WF_OP_KEEP_TOP_P || node->op == WF_OP_SAMPLE) &&
              masses_overflow(&a->nodes[node->args[0]].value)))
        fill(&out->radius, INFINITY);
    else
        bound_by_mass(a, node, out);
}

/* ---- Views and intrinsics ---- */

static void bound_view(const analysis *a, const wf_node *node, estimate *out)
{
    bool is_indexed = node->op == WF_OP_GATHER || node->op == WF_OP_TAKE_ALONG;
    if (node->op == WF_OP_STORED || (is_indexed && a->nodes[node->args[1]].radius.data)) {
        fill(&out->radius, INFINITY);
        return;
    }
    wf_tensor operands[2];
    for (int i = 0; i < node->arity; i++)
        operands[i] = is_indexed && i == 1 ? a->nodes[node->args[i]].value : radius_of(a, node->args[i]);
    wf_node on_radii = *node;
    on_radii.dtype = WF_F64;
    out->radius = run_node(a, on_radii, operands, WF_F64);
}

/* The largest magnitude; not a number, or infinite, if any element is. */
static double largest_of(const analysis *a, wf_ref ref)
{
    wf_node widen = a->dag->nodes.at[ref];
    bool is_block = wf_dtypes[widen.dtype].kind == WF_KIND_BLOCK;
    widen = (wf_node){.op = is_block ? WF_OP_DEQUANTIZE : WF_OP_CAST,
                      .arity = 1,
                      .args = {ref},
                      .rank = widen.rank,
                      .shape = widen.shape,
                      .dtype = is_block ? WF_F32 : WF_F64};
    wf_tensor values = run_node(a, widen, &a->nodes[ref].value, WF_F64);
    double largest = 0;
    for (size_t i = 0; i < count_of(&values) && !isnan(largest); i++)
        largest = fabs(((double *)values.data)[i]) <= largest ? largest : fabs(((double *)values.data)[i]);
    return largest;
}

/* Those of one operand are exact. The others are sums of products, which are bounded by their largest terms.
 */
static double call_radius(const analysis *a, const wf_node *node)
{
    for (int i = 0; i < node->arity; i++)
        if (a->nodes[node->args[i]].radius.data)
            return INFINITY;
    if (node->arity == 1)
        return 0;
    precision p = precision_of(node->dtype);
    wf_tensor_type second = type_at(a->dag, type_of(a, node->args[1]), a->args->dims);
    double k = (double)second.shape[second.rank - 1],
           stages = strcmp(node->intrinsic->name, "transform") ? 1 : 3;
    double growth = pow(k * largest_of(a, node->args[1]), stages),
           most = largest_of(a, node->args[0]) * growth;
    return most < p.huge / 4 && growth < p.huge
               ? stages * (k + 1) * p.ulp * most + p.least_normal * (1 + growth)
               : INFINITY;
}

/* A result is a mean of values, under weights that are rounded to the operands' dtype and are off by as much
 * as their scores. A chip may flush that dtype's denormals. This knows no bias, sink or scale above 1. */
static double attention_radius(const analysis *a, const wf_node *node, bool is_lse)
{
    for (int i = 0; i < node->arity; i++)
        if (a->nodes[node->args[i]].radius.data)
            return INFINITY;
    wf_tensor_type k = type_at(a->dag, type_of(a, node->args[WF_K]), a->args->dims);
    double keys = (double)k.shape[k.rank - 3], size = (double)k.shape[k.rank - 1];
    double q_most = largest_of(a, node->args[WF_Q]), k_most = largest_of(a, node->args[WF_K]);
    double v_most = largest_of(a, node->args[WF_V]), score = size * q_most * k_most;
    double flushed = node->operand_dtype == WF_F16 ? 0x1p-14 : FLT_MIN;
    double of_score = (size + NORM_ULPS) * FLT_EPSILON * (1 + score) + size * flushed * (q_most + k_most);
    double of_weight = wf_relative_step(node->operand_dtype) + 2 * of_score + keys * (FLT_EPSILON + flushed);
    if (!(of_weight < 0.25 && keys * v_most < FLT_MAX / 4))
        return INFINITY;
    return is_lse ? of_weight : 2 * of_weight * v_most + flushed;
}

/* ---- The whole DAG ---- */

/* Nothing is promised of a NaN's bits. */
static bool shows_nan(const analysis *a, const wf_node *node)
{
    return node->op == WF_OP_BITCAST && wf_dtype_is_float(node->operand_dtype) &&
           isnan(largest_of(a, node->args[0]));
}

static estimate estimate_node(const analysis *a, const wf_node *node)
{
    wf_tensor operands[WF_NODE_OPERANDS];
    wf_op_class kind = wf_ops[node->op].kind;
    const wf_node *source = node->op == WF_OP_ATTENTION_LSE ? &a->dag->nodes.at[node->args[0]] : node;
    bool exact = kind != WF_CLASS_CALL && kind != WF_CLASS_ATTENTION &&
                 !(wf_ops[node->op].flags & WF_INEXACT) && !shows_nan(a, node);
    for (int i = 0; i < source->arity; i++) {
        operands[i] = a->nodes[source->args[i]].value;
        exact &= !a->nodes[source->args[i]].radius.data;
    }
    estimate out = {0};
    if (node->op == WF_OP_INPUT) {
        out.value = zeros(a, wf_type_of(node), wf_dtypes[node->dtype].compute);
        wf_copy_tensor(&out.value, &a->args->tensors[node->decl]);
    } else {
        out.value = run_node(a, *node, operands, wf_dtypes[node->dtype].compute);
    }
    if (exact)
        return out;
    out.radius = zeros(a, wf_type_of(node), WF_F64);
    switch (kind) {
    case WF_CLASS_POINTWISE: bound_pointwise(a, node, &out); break;
    case WF_CLASS_REDUCTION: bound_reduction(a, node, &out); break;
    case WF_CLASS_NORM: bound_norm(a, node, &out); break;
    case WF_CLASS_PRODUCT: bound_product(a, node, &out); break;
    case WF_CLASS_ROW: bound_rows(a, node, &out); break;
    case WF_CLASS_VIEW: bound_view(a, node, &out); break;
    case WF_CLASS_ATTENTION: fill(&out.radius, attention_radius(a, source, source != node)); break;
    case WF_CLASS_BYTES: fill(&out.radius, INFINITY); break;
    default: fill(&out.radius, call_radius(a, node));
    }
    if (is_exact(&out.radius))
        out.radius.data = NULL;
    return out;
}

/* Whether it is open which element lands in some row. */
/* A sum of exact values is exact, as its order is fixed. Any other may be anything. */
static void widen_inexact(const wf_tensor *bound)
{
    for (wf_walk walk = wf_walk_of(bound, 1); wf_walk_on(&walk);)
        if (*(double *)wf_address(bound, walk.index) != 0)
            *(double *)wf_address(bound, walk.index) = INFINITY;
}

static void bound_result(const analysis *a, const wf_result *result, wf_tensor *bound)
{
    wf_tensor_type type = a->dag->buffers.at[result->buffer].type;
    const wf_node *value = &a->dag->nodes.at[result->value];
    wf_node cast = {.op = WF_OP_CAST,
                    .arity = 1,
                    .args = {result->value},
                    .dtype = result->adds ? wf_dtypes[type.dtype].compute : type.dtype,
                    .rank = value->rank,
                    .shape = value->shape};
    wf_tensor radius = wf_dtypes[type.dtype].kind == WF_KIND_BLOCK ? a->nodes[result->value].radius
                                                                   : estimate_node(a, &cast).radius;
    bool ambiguous = result->index != WF_NO_REF && a->nodes[result->index].radius.data;
    if (!radius.data && !ambiguous && !bound->data)
        return;
    *bound = bound->data ? *bound : zeros(a, type, WF_F64);
    radius = radius.data ? radius : zeros(a, wf_type_of(value), WF_F64);
    small_dag s = {0};
    wf_result on_radii = {.buffer = add_tensor(a, &s, type, bound), .index = WF_NO_REF, .adds = result->adds};
    on_radii.value = add_tensor(a, &s, wf_type_of(value), &radius);
    if (result->index != WF_NO_REF)
        on_radii.index = add_tensor(a, &s, type_of(a, result->index), &a->nodes[result->index].value);
    run_small(a, &s, on_radii);
    if (ambiguous)
        fill(bound, INFINITY);
    else if (result->adds)
        widen_inexact(bound);
}

wf_tensor *error_bounds(const arguments *before, wf_arena *arena)
{
    const wf_dag *dag = before->dag;
    analysis a = {before, dag, arena, or_die(WF_NEW(arena, estimate, dag->nodes.count))};
    wf_tensor *bounds = or_die(WF_NEW(arena, wf_tensor, dag->buffers.count));
    for (wf_ref ref = 0; ref < dag->nodes.count; ref++)
        a.nodes[ref] = estimate_node(&a, &dag->nodes.at[ref]);
    for (uint32_t i = 0; i < dag->results.count; i++)
        bound_result(&a, &dag->results.at[i], &bounds[dag->results.at[i].buffer]);
    return bounds;
}
