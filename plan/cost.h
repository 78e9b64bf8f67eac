/* cost.h: the one cost model. A geometry says what a launch asks of a chip, and the chip's row turns that
 * into time. Tiling, splitting, fusing and keeping values are all decided by comparing such times. It is a
 * model: docs/cost-model.md says how it was checked. */
#ifndef WF_PLAN_COST_H
#define WF_PLAN_COST_H

#include "plan/plan.h"

/* Totals for the whole grid at the typical dims, unless a field says otherwise. */
typedef struct {
    double memory_bytes;  /* distinct cache lines that are read or written, in bytes */
    double cache_bytes;   /* all that passes between the L2 cache and the compute units */
    double requests;      /* to the first-level caches: one for each line that a wave's access touches */
    double instructions;  /* vector instructions that waves issue */
    double matrix_cycles; /* for which they keep one SIMD's matrix pipe busy */
    double lds_cycles;    /* for which they keep one compute unit's LDS busy */

    double groups;
    int block;
    int registers, lds_bytes;     /* that a thread and a workgroup hold */
    double round_trips, barriers; /* that one workgroup waits for, one after another */
} wf_demand;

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

/* The vector instructions that one value of the step takes. For a load or a store: to unpack or pack it. */
double wf_step_instructions(const wf_target *target, const wf_plan *plan, uint32_t step);

#endif
