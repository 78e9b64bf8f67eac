/* cost.h: the one cost model. A geometry says what a launch asks of a chip, and the chip's row turns that
 * into time. Tiling, splitting, fusing and keeping values are all decided by comparing such times. It is a
 * model: docs/cost-model.md says how it was checked. */
#ifndef WF_PLAN_COST_H
#define WF_PLAN_COST_H

#include "plan/plan.h"

/* Totals for the whole grid at the typical dims, unless a field says otherwise. */
typedef struct wf_demand {
    double distinct_bytes; /* the cache lines that are read, and those that are written */
    double memory_bytes;   /* what memory moves: those, less what is cached, and more what is fetched twice */
    double cache_bytes;    /* that pass from the L2 cache to the compute units */
    double stored_bytes; /* that pass the other way. Each instruction sends all the sectors that it touches */
    double requests;     /* to the first-level caches: one for each line that a wave's access touches */
    double instructions; /* vector instructions that waves issue */
    double matrix_cycles; /* for which they keep one SIMD's matrix pipe busy */
    double lds_cycles;    /* for which they keep one compute unit's LDS busy */

    double groups;
    int block;
    int registers, lds_bytes;                   /* that a thread and a workgroup hold */
    double round_trips, cached_trips, barriers; /* that one workgroup waits for, one after another */
    bool stalls; /* a workgroup has no load in flight while it waits at its barriers */
    double code; /* roughly, the kernel's instructions */
} wf_demand;

/* One step's part of a demand, and how many values it works out. */
typedef struct {
    double values, instructions, requests, cache_bytes, stored_bytes;
} wf_step_demand;

enum { WF_BASE_REGISTERS = 16 }; /* for indices and addresses */
#define WF_LAUNCH_SECONDS 1.55e-6

#define WF_BOUNDS(X) \
    X(MEMORY, "memory") X(VECTOR, "vector") X(MATRIX, "matrix") X(LDS, "lds") X(LATENCY, "latency")
#define WF_BOUND_ID(id, text) WF_BOUND_##id,
typedef enum { WF_BOUNDS(WF_BOUND_ID) WF_BOUND_COUNT } wf_bound;

typedef struct {
    double seconds;              /* the launch included */
    double each[WF_BOUND_COUNT]; /* if nothing else took any time; latency includes the launch */
    wf_bound bound;
    double fill; /* the share of the chip's wave slots that the launch uses */
} wf_estimate;

wf_estimate wf_estimate_demand(const wf_target *target, const wf_demand *demand);

/* What geometries are compared by: the seconds of their launches, with surcharges. Long code takes long to
 * compile, and work that hides behind the launch's bound still takes from whatever else the chip runs. */
double wf_score(const wf_target *target, const wf_demand *demands, int count);
/* Adds work that runs beside it in the same grid. */
void wf_add_demand(wf_demand *total, const wf_demand *more);
/* The share of `bytes` that the last cache still holds when they are wanted again. */
double wf_cached_share(const wf_target *target, double bytes);
/* That run on one compute unit at the same time. */
double wf_groups_per_unit(const wf_target *target, const wf_demand *demand);

/* At the schedule's dims. If `by_step` is not NULL, each step's part is added to its entry there. */
wf_demand wf_plan_demand(wf_schedule *s, const wf_plan *plan, int pass, wf_step_demand *by_step);

/* For one value of a pointwise op, on operands of `type`. */
double wf_op_instructions(const wf_target *target, int op, wf_dtype type);
/* The vector instructions that one value of the step takes. For a load or a store: to unpack or pack it. */
double wf_step_instructions(const wf_target *target, const wf_plan *plan, uint32_t number);

#endif
