/* rows.c: the reference's scans, selections, draws and random numbers. Whatever ranks a row sorts it. */
#include "jit/reference/rows.h"

#include "base/error.h"
#include "jit/number.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    wf_number value;
    int64_t place;
    bool is_float;
} ranked;

static bool is_above(const ranked *a, const ranked *b)
{
    if (!a->is_float)
        return a->value.i > b->value.i;
    return isnan(a->value.f) ? !isnan(b->value.f) : a->value.f > b->value.f;
}

static int by_rank(const void *left, const void *right)
{
    const ranked *a = left, *b = right;
    return is_above(a, b) ? -1 : is_above(b, a) ? 1 : a->place < b->place ? -1 : 1;
}

static void sort(const wf_number *x, int64_t count, bool is_float, ranked *sorted)
{
    for (int64_t i = 0; i < count; i++)
        sorted[i] = (ranked){x[i], i, is_float};
    qsort(sorted, (size_t)count, sizeof *sorted, by_rank);
}

static void running_sums(wf_number *x, int64_t count, bool is_float)
{
    long double sum = 0;
    for (int64_t i = 0; i < count; i++)
        if (is_float)
            x[i].f = (double)(sum += x[i].f);
        else if (i)
            x[i].i = (int64_t)((uint64_t)x[i - 1].i + (uint64_t)x[i].i);
}

static void keep_top_k(wf_number *x, int64_t count, const ranked *sorted, int64_t k)
{
    for (int64_t i = 0, above = 0; i < count; i++) {
        above = i && is_above(&sorted[i - 1], &sorted[i]) ? i : above;
        if (above >= k)
            x[sorted[i].place] = (wf_number){0};
    }
}

static double mass_of(wf_number x) { return isfinite(x.f) && x.f > 0 ? x.f : 0; }

static void keep_top_p(wf_number *x, int64_t count, const ranked *sorted, double top_p)
{
    long double total = 0, sum = 0, above = 0;
    for (int64_t i = 0; i < count; i++)
        total += mass_of(x[i]);
    for (int64_t i = 0; i < count; sum += mass_of(sorted[i++].value)) {
        above = i && is_above(&sorted[i - 1], &sorted[i]) ? sum : above;
        bool stays = top_p >= 1 || (top_p > 0 && (above == 0 || above < top_p * (double)total));
        if (!stays || sorted[i].value.f <= 0)
            x[sorted[i].place].f = 0;
    }
}

static int64_t draw(const wf_number *x, int64_t count, double u)
{
    long double total = 0, sum = 0;
    int64_t last = 0;
    for (int64_t i = 0; i < count; i++)
        total += x[i].f > 0 ? x[i].f : 0;
    for (int64_t i = 0; i < count; i++) {
        if (!(x[i].f > 0))
            continue;
        sum += x[last = i].f;
        if (sum > u * (double)total || isinf(sum))
            break;
    }
    return last;
}

/* Leaves the result at the start of x. */
static void work_on_row(const wf_node *node, wf_number *x, int64_t count, wf_number bound, ranked *sorted)
{
    bool is_float = wf_dtype_is_float(node->operand_dtype);
    if (node->op != WF_OP_CUMSUM && node->op != WF_OP_SAMPLE)
        sort(x, count, is_float, sorted);
    switch (node->op) {
    case WF_OP_CUMSUM: running_sums(x, count, is_float); break;
    case WF_OP_SAMPLE: x[0].i = draw(x, count, bound.f); break;
    case WF_OP_KEEP_TOP_K: keep_top_k(x, count, sorted, bound.i); break;
    case WF_OP_KEEP_TOP_P: keep_top_p(x, count, sorted, bound.f); break;
    default:
        for (int64_t i = 0; i < count; i++)
            x[i] = node->op == WF_OP_TOPK ? sorted[i].value : (wf_number){.i = sorted[i].place};
    }
}

/* Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011). */
static uint32_t philox(uint64_t seed, uint64_t stream, uint64_t place)
{
    uint32_t c[] = {(uint32_t)(place / 4), (uint32_t)(place / 4 >> 32), (uint32_t)stream,
                    (uint32_t)(stream >> 32)};
    uint32_t key[] = {(uint32_t)seed, (uint32_t)(seed >> 32)};
    for (int round = 0; round < 10; round++, key[0] += 0x9E3779B9, key[1] += 0xBB67AE85) {
        uint64_t a = UINT64_C(0xD2511F53) * c[0], b = UINT64_C(0xCD9E8D57) * c[2];
        c[0] = (uint32_t)(b >> 32) ^ c[1] ^ key[0];
        c[1] = (uint32_t)b;
        c[2] = (uint32_t)(a >> 32) ^ c[3] ^ key[1];
        c[3] = (uint32_t)a;
    }
    return c[place % 4];
}

static void uniform(const wf_tensor *seeds, const wf_tensor *offsets, const wf_tensor *result)
{
    uint64_t number = 0, length = (uint64_t)result->shape[WF_LAST_AXIS];
    for (wf_walk walk = wf_walk_of(result, 1); wf_walk_on(&walk); number++) {
        wf_number seed, offset;
        wf_read_row(seeds, walk.index, 1, WF_I64, &seed);
        wf_read_row(offsets, walk.index, 1, WF_I64, &offset);
        uint32_t word = philox((uint64_t)seed.i, number / length, (uint64_t)offset.i + number % length);
        wf_write_row(result, walk.index, 1, &(wf_number){.f = ldexp(word >> 8, -24)});
    }
}

wf_status wf_evaluate_rows(const wf_node *node, const wf_tensor *first, const wf_tensor *last,
                           const wf_tensor *result, wf_interruption *interruption)
{
    if (node->op == WF_OP_UNIFORM) {
        uniform(first, last, result);
        return WF_OK;
    }
    int axis = wf_tensor_axis(node->rank, node->axis);
    wf_tensor from = wf_swap_with_last(*first, axis), to = wf_swap_with_last(*result, axis);
    int64_t count = from.shape[WF_LAST_AXIS], length = to.shape[WF_LAST_AXIS];
    wf_number *x = wf_calloc((size_t)count, sizeof *x + sizeof(ranked)), bound = {0};
    if (!x)
        return wf_out_of_memory();
    for (wf_walk walk = wf_walk_of(&to, length); wf_walk_on(&walk) && wf_may_work(interruption, count);) {
        wf_read_row(&from, walk.index, count, node->operand_dtype, x);
        if (node->arity == 2)
            wf_read_row(last, walk.index, 1, node->op == WF_OP_KEEP_TOP_K ? WF_I64 : WF_F64, &bound);
        work_on_row(node, x, count, bound, (ranked *)(x + count));
        wf_write_row(&to, walk.index, length, x);
    }
    free(x);
    return WF_OK;
}

void wf_take_along_tensor(const wf_tensor *x, const wf_tensor *index, int axis, const wf_tensor *result)
{
    for (wf_walk walk = wf_walk_of(result, 1); wf_walk_on(&walk);) {
        wf_walk from = walk;
        wf_number value;
        wf_read_row(index, walk.index, 1, WF_I64, &value);
        from.index[axis] = value.i;
        if (value.i < 0 || value.i >= x->shape[axis])
            continue;
        wf_read_row(x, from.index, 1, result->dtype, &value);
        wf_write_row(result, walk.index, 1, &value);
    }
}
