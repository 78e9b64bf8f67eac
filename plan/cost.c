/* cost.c: from what a launch asks of a chip to the time that it takes. */
#include "plan/cost.h"

#include <math.h>

/* Fitted to timings on an H100 (docs/cost-model.md), and taken to hold for every chip. */
static const double OF_PEAK_BANDWIDTH = 0.89, OF_PEAK_ISSUE = 0.88;
static const double ROUND_TRIP_SECONDS = 0.4e-6, CACHED_TRIP_SECONDS = 0.1e-6;
static const double BARRIER_CYCLES = 40;
static const double DEPENDENT_CYCLES = 2.8; /* from one instruction of a wave to its next, at the least */
/* For one compute unit: */
static const double GROUP_CYCLES = 160; /* from the start of one workgroup to the next */
static const double REQUEST_CYCLES = 0.85;
static const double LOADED_BYTES_PER_CYCLE = 39, STORED_BYTES_PER_CYCLE = 33; /* from and to the L2 cache */
/* The share of a workgroup's life for which the chip is filling or draining. */
static const double RAGGED_ENDS = 0.2;
/* The time that memory idles if a compute unit holds just one workgroup that stalls. */
static const double STALLED_SHARE = 0.2;

double wf_groups_per_unit(const wf_target *target, const wf_demand *d)
{
    int granules = (d->registers + target->register_granule - 1) / target->register_granule;
    int per_simd =
        (int)fmin(target->max_waves, target->registers / fmax(1, granules * target->register_granule));
    double groups = floor(per_simd * target->simds / ceil((double)d->block / target->wave_size));
    return fmax(1, d->lds_bytes ? fmin(groups, floor((double)target->lds_per_unit / d->lds_bytes)) : groups);
}

static double cache_cycles(const wf_demand *d)
{
    return d->cache_bytes / LOADED_BYTES_PER_CYCLE + d->stored_bytes / STORED_BYTES_PER_CYCLE;
}

static double issue_cycles(const wf_target *target)
{
    return target->wave_size / (OF_PEAK_ISSUE * target->simd_lanes);
}

wf_estimate wf_estimate_demand(const wf_target *target, const wf_demand *d)
{
    double groups = fmax(d->groups, 1), waves = ceil((double)d->block / target->wave_size);
    double on_busiest = ceil(groups / target->compute_units), at_once = wf_groups_per_unit(target, d);
    double unit_seconds = on_busiest / groups / target->clock_hz; /* for one cycle of the grid's total */
    double simds = fmin(target->simds, waves * fmin(on_busiest, at_once));
    double own_cycles = d->instructions / (groups * waves) * fmax(DEPENDENT_CYCLES, issue_cycles(target));
    double life = d->round_trips * ROUND_TRIP_SECONDS + d->cached_trips * CACHED_TRIP_SECONDS +
                  (d->barriers * BARRIER_CYCLES + own_cycles) / target->clock_hz;

    wf_estimate e = {.fill = fmin(groups / target->compute_units, at_once) * waves /
                             (target->simds * target->max_waves)};
    e.each[WF_BOUND_MEMORY] = fmax(d->memory_bytes / (OF_PEAK_BANDWIDTH * target->bytes_per_second),
                                   fmax(cache_cycles(d), d->requests * REQUEST_CYCLES) * unit_seconds);
    e.each[WF_BOUND_MEMORY] *= 1 + d->stalls * STALLED_SHARE / (at_once * at_once);
    e.each[WF_BOUND_VECTOR] = d->instructions * issue_cycles(target) / simds * unit_seconds;
    e.each[WF_BOUND_MATRIX] = d->matrix_cycles / simds * unit_seconds;
    e.each[WF_BOUND_LDS] = d->lds_cycles * unit_seconds;
    e.each[WF_BOUND_LATENCY] =
        fmax(fmax(1, on_busiest / at_once) * life, on_busiest * GROUP_CYCLES / target->clock_hz);
    /* Bounds overlap, but not fully where two are close: they add up as fourth powers. */
    for (wf_bound b = 0; b < WF_BOUND_COUNT; b++)
        e.seconds += e.each[b] * e.each[b] * e.each[b] * e.each[b];
    e.seconds = WF_LAUNCH_SECONDS + RAGGED_ENDS * life + sqrt(sqrt(e.seconds));
    e.each[WF_BOUND_LATENCY] += WF_LAUNCH_SECONDS;
    for (wf_bound b = 0; b < WF_BOUND_COUNT; b++)
        e.bound = e.each[b] > e.each[e.bound] ? b : e.bound;
    return e;
}

double wf_score(const wf_target *target, const wf_demand *demands, int count)
{
    const double DOUBLING_CODE = 10000, WEIGHT_OF_WORK = 0.12, WORK_OF_A_GROUP = 16;
    double seconds = 0, cycles = 0, code = 0;
    for (const wf_demand *d = demands; d < demands + count; d++) {
        seconds += wf_estimate_demand(target, d).seconds;
        cycles += d->instructions * issue_cycles(target) / target->simds + d->requests + cache_cycles(d) +
                  d->groups * WORK_OF_A_GROUP;
        code = fmax(code, d->code);
    }
    return seconds * pow(cycles, WEIGHT_OF_WORK) * (1 + code / DOUBLING_CODE);
}

double wf_cached_share(const wf_target *target, double bytes)
{
    return fmin(1, fmax(0, 1.4 - 2.2 * bytes / (double)target->cache_bytes));
}

void wf_add_demand(wf_demand *total, const wf_demand *more)
{
    double share = more->groups / fmax(1, total->groups + more->groups);
    total->distinct_bytes += more->distinct_bytes;
    total->memory_bytes += more->memory_bytes;
    total->cache_bytes += more->cache_bytes;
    total->stored_bytes += more->stored_bytes;
    total->requests += more->requests;
    total->instructions += more->instructions;
    total->matrix_cycles += more->matrix_cycles;
    total->lds_cycles += more->lds_cycles;
    total->groups += more->groups;
    total->block = more->block;
    total->registers = more->registers > total->registers ? more->registers : total->registers;
    total->lds_bytes = more->lds_bytes > total->lds_bytes ? more->lds_bytes : total->lds_bytes;
    total->round_trips += share * (more->round_trips - total->round_trips);
    total->cached_trips += share * (more->cached_trips - total->cached_trips);
    total->barriers += share * (more->barriers - total->barriers);
    total->stalls |= more->stalls;
    total->code += more->code;
}

/* For f32, counted in our gfx942 code. */
static double float_instructions(int op)
{
    switch (op) {
    case WF_OP_NEG:
    case WF_OP_ABS:
    case WF_OP_JOIN:
    case WF_OP_PART:
    case WF_OP_BITS: return 0.25; /* mostly a modifier of the next instruction */
    case WF_OP_EXP_OF_NEGATIVE:
    case WF_OP_EXP2:
    case WF_OP_RSQRT: return 5;
    case WF_OP_EXP:
    case WF_OP_LOG2:
    case WF_OP_RECIP:
    case WF_OP_DIV: return 10;
    case WF_OP_SQRT:
    case WF_OP_LOG:
    case WF_OP_SIGMOID:
    case WF_OP_SILU: return 14;
    case WF_OP_TANH:
    case WF_OP_GELU_TANH:
    case WF_OP_ERF:
    case WF_OP_GELU:
    case WF_OP_CALL: return 20;
    case WF_OP_SIN:
    case WF_OP_COS:
    case WF_OP_FLOORDIV:
    case WF_OP_MOD: return 40;
    case WF_OP_POW: return 120;
    default: return 1;
    }
}

double wf_op_instructions(const wf_target *target, int op, wf_dtype type)
{
    enum { SLOW_F64 = 16, F64_SERIES = 3 };
    double count = float_instructions(op);
    if (type == WF_F64)
        return count * (count > 1 ? F64_SERIES : 1) * (target->slow_f64 ? SLOW_F64 : 1);
    return type == WF_I64 ? 2 * count : count;
}

double wf_step_instructions(const wf_target *target, const wf_plan *plan, uint32_t number)
{
    enum { SOFT_FP8 = 10 };
    const wf_step *step = &plan->steps.at[number];
    bool soft_fp8 = wf_dtypes[step->dtype].kind == WF_KIND_FLOAT && wf_dtypes[step->dtype].bytes == 1 &&
                    !(target->fp8_dtypes >> step->dtype & 1);
    double convert = soft_fp8 ? SOFT_FP8 : wf_dtypes[step->dtype].bytes < 4;
    if (step->kind == WF_STEP_LOAD || step->kind == WF_STEP_STORE)
        return convert;
    if (step->kind == WF_STEP_CONSTANT || step->kind == WF_STEP_SCALAR || step->kind == WF_STEP_RESULT)
        return 0;
    if (step->kind != WF_STEP_OP || step->op == WF_OP_CAST)
        return 1 + (step->kind == WF_STEP_OP ? convert : 0);
    const wf_step *last = &plan->steps.at[step->args[step->arity - 1]];
    bool is_division = step->op == WF_OP_DIV || step->op == WF_OP_FLOORDIV || step->op == WF_OP_MOD;
    bool is_simpler = last->kind == WF_STEP_CONSTANT ||
                      (last->op == WF_OP_CAST && !plan->facts[step->args[step->arity - 1]].uses);
    if (step->op == WF_OP_POW && is_simpler) {
        last = last->arity ? &plan->steps.at[last->args[0]] : last;
        double power = wf_dtypes[last->type].kind == WF_KIND_FLOAT ? last->number.f : (double)last->number.i;
        if (last->kind == WF_STEP_CONSTANT && (power == 2 || power == 3))
            return (power - 1) * wf_op_instructions(target, WF_OP_MUL, step->type);
    }
    return wf_op_instructions(target, step->op, last->type) / (is_division && is_simpler ? 3 : 1);
}
