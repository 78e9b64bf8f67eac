/* profile.h: how a plan's values and addresses move across its space, in plain numbers at the schedule's
 * dims. From that, a geometry can tell what any way of sweeping the space would ask of the chip. */
#ifndef WF_PLAN_PROFILE_H
#define WF_PLAN_PROFILE_H

#include "plan/cost.h"

/* A way to walk the space: adding `step` to a variable each time. */
typedef struct {
    int variable;
    wf_size step;
} wf_direction;

/* What an index does on such a walk. A value that is not an index has only a `hold`. */
typedef struct {
    double hold;   /* it keeps each value for so many places; infinite if it never moves */
    double stride; /* and then grows by this much */
    double run;    /* places until it jumps */
    int align;     /* a power of two that divides it where a run starts */
} wf_motion;

typedef struct {
    wf_motion along[2];
    double instructions; /* for each value */
    double digits;       /* divisions in its index */
    double share;        /* of the threads, for which its guard holds */
    int neighbours;      /* accesses whose addresses differ from this one's by a constant, itself included */
    double distinct_bytes; /* its part of the cache lines that the plan touches */
    double from_memory;    /* the share of those that the cache does not hold already */
} wf_step_profile;

typedef struct {
    wf_schedule *s;
    const wf_target *target;
    const wf_plan *plan;
    wf_step_profile *steps;
    int depth;               /* the longest chain of loads */
    wf_step_demand *by_step; /* if not NULL, wf_sweep_step adds to it too */
} wf_profile;

wf_profile wf_profile_plan(wf_schedule *s, const wf_plan *plan, wf_direction first, wf_direction second);

/* How a wave covers its patch of the space, along each of the profile's directions. */
typedef struct {
    struct {
        int vector, lanes; /* neighbouring places for a thread, and threads side by side */
        double period;     /* no thread's places cross a multiple of this; 0 for none */
    } sides[2];
    bool shifted; /* chunks start where the accesses with the fact `aligned` are aligned */
} wf_sweep;

/* The bytes that one instruction moves for a thread. */
double wf_access_width(const wf_profile *profile, uint32_t number, const wf_sweep *sweep);
/* Adds what `patches` such patches ask for one step, apart from memory's own traffic. */
void wf_sweep_step(const wf_profile *profile, uint32_t number, const wf_sweep *sweep, double patches,
                   wf_demand *demand);
/* Adds memory's traffic for one step. `again` is how much more of it later passes fetch once more. */
void wf_touch_step(const wf_profile *profile, uint32_t step, double again, wf_demand *demand);

#endif
