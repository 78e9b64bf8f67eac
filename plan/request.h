/* request.h: everything besides the DAG that decides what code is built. */
#ifndef WF_PLAN_REQUEST_H
#define WF_PLAN_REQUEST_H

#include "base/target.h"
#include "jit/dag.h"

enum { WF_TUNINGS = 6 };

typedef struct {
    const wf_target *target;
    uint32_t flags;
    const int64_t *typical_dims; /* the geometry suits these, and the code is right for all */
    bool index64;                /* right even when wf_largest_extent reaches WF_NARROW_LIMIT */
    bool unaligned;              /* right for buffers that are not 16-byte aligned, on any target */
    int tuning;                  /* 0 for the planner's geometry; up to WF_TUNINGS - 1 for others to time */
    int64_t thinnest_dims[WF_MAX_DIMS]; /* the smallest batch that the code will serve, at its longest */
} wf_request;

/* Kernels index in 32 bits while every tensor they span stays below this many bytes. */
#define WF_NARROW_LIMIT (INT64_C(1) << 31)

/* The most bytes that any tensor of dynamic size spans, as a size in `sizes`, a clone of the DAG's. */
wf_size wf_largest_extent(const wf_dag *dag, wf_sizes *sizes);

#endif
