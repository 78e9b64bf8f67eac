/* transform(a, b): C[n][a][b][c] = sum over i, j, k of A[n][i][j][k] * B[i][a] * B[j][b] * B[k][c], in f64.
 */
#include "base/target.h"
#include "emit/intrinsics/rules.h"
#include "emit/intrinsics/transform/params.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static wf_status infer(const wf_intrinsic_call *call, wf_tensor_type *result, char *why, size_t why_bytes)
{
    const wf_tensor_type *a = &call->operands[0], *b = &call->operands[1];
    if (a->dtype != WF_F64 || b->dtype != WF_F64)
        return wf_rule_broken(WF_ERR_DTYPE, why, why_bytes,
                              "a and b must be f64, but are %s and %s; cast them", wf_dtype_name(a->dtype),
                              wf_dtype_name(b->dtype));
    if (a->rank < 3 || a->shape[a->rank - 2] != a->shape[a->rank - 1] ||
        a->shape[a->rank - 3] != a->shape[a->rank - 1])
        return wf_rule_broken(WF_ERR_SHAPE, why, why_bytes,
                              "a must be [..., K, K, K], with three equal last axes");
    wf_size k = a->shape[a->rank - 1];
    if (WF_SIZE_IS_DYNAMIC(k))
        return wf_rule_broken(WF_ERR_SHAPE, why, why_bytes,
                              "K must be fixed; only the batch may be a run-time size");
    if (k < 1 || k > MAX_K)
        return wf_rule_broken(WF_ERR_SHAPE, why, why_bytes, "K must be from 1 to %d, but is %" PRId64, MAX_K,
                              k);
    if (b->rank != 2 || b->shape[0] != k || b->shape[1] != k)
        return wf_rule_broken(WF_ERR_SHAPE, why, why_bytes,
                              "b must be K x K, here [%d, %d]; for other shapes, pass a matrix for each axis",
                              (int)k, (int)k);
    *result = *a;
    return WF_OK;
}

/* Contracts the slowest axis and makes the result the fastest, so three steps restore the order. The kernels
 * add in the same order. */
static void step(const double *x, const double *b, int k, double *y)
{
    for (int r = 0; r < k * k; r++)
        for (int j = 0; j < k; j++) {
            double sum = 0;
            for (int i = 0; i < k; i++)
                sum = fma(x[i * k * k + r], b[i * k + j], sum);
            y[r * k + j] = sum;
        }
}

static wf_status reference(const wf_intrinsic_call *call, const void *const *operands, void *result)
{
    int k = (int)call->operands[1].shape[0], size = k * k * k;
    double *between = calloc((size_t)size, sizeof *between);
    if (!between)
        return WF_ERR_MEMORY;
    int64_t count = wf_outer_count(call, &call->operands[0], 3);
    for (int64_t n = 0; n < count; n++) {
        double *c = (double *)result + n * size;
        step((const double *)operands[0] + n * size, operands[1], k, c);
        step(c, operands[1], k, between);
        step(between, operands[1], k, c);
    }
    free(between);
    return WF_OK;
}

typedef struct {
    const char *entry;
    int block, pack, round, width;
    bool staged;
} layout;

static int slab_bytes(int k) { return k * k * (int)sizeof(double); }

/* A tensor above 16^3 waits in registers, and passes through LDS four slabs at a time. */
static layout mfma_layout(int k)
{
    int waves = k < 12 ? 2 : k < 16 ? 4 : 8, pack = k < 12 ? 2 : 1;
    return (layout){"transform_mfma", 64 * waves * pack, pack, k > 16 ? 4 : k, .width = k % 2 ? 1 : 2};
}

/* A thread for every `width` columns of the K x K^2 matrix that A is. */
static layout fma_layout(const wf_intrinsic_call *call, int k)
{
    enum { PACKED_THREADS = 256, PACKED_BYTES = 16384 };
    layout l = {"transform_fma", .width = k % 2 || k > 16 ? 1 : 2, .staged = k > 16};
    int threads = k * k / l.width, most_slabs = call->lds_bytes / slab_bytes(k) - l.staged;
    l.pack = max(1, min(PACKED_THREADS / threads, PACKED_BYTES / (k * slab_bytes(k))));
    l.block = round_up(l.pack * threads, call->wave_size);
    l.round = ceil_div(k, ceil_div(k, most_slabs));
    return l;
}

static void geometry(const wf_intrinsic_call *call, wf_intrinsic_geometry *g)
{
    int k = (int)call->operands[1].shape[0];
    const wf_target *target;
    bool has_f64_mfma = wf_find_target(call->target, &target) == WF_OK && target->f64_matrix;
    layout l = has_f64_mfma && k >= 8 ? mfma_layout(k) : fma_layout(call, k);
    wf_size count = wf_outer_count(call, &call->operands[0], 3);
    *g = (wf_intrinsic_geometry){
        .entry = l.entry,
        .groups = wf_groups_for(call, count, l.pack),
        .block = l.block,
        .lds_bytes = (l.pack * l.round + l.staged) * slab_bytes(k),
        .params = {[PARAM_K] = k,
                   [PARAM_COUNT] = count,
                   [PARAM_BLOCK] = l.block,
                   [PARAM_PACK] = l.pack,
                   [PARAM_ROUND] = l.round,
                   [PARAM_WIDTH] = l.width,
                   [PARAM_STAGED] = l.staged},
    };
}

const wf_intrinsic wf_transform_intrinsic = {
    .size = sizeof(wf_intrinsic),
    .name = "transform",
    .operand_count = 2,
    .infer = infer,
    .reference = reference,
    .geometry = geometry,
};
