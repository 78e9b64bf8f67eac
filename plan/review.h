/* review.h: what the model says of finished plans, for people who tune a trace. No compile needs it. */
#ifndef WF_PLAN_REVIEW_H
#define WF_PLAN_REVIEW_H

#include "plan/cost.h"
#include "plan/planner.h"

/* A value that a launch works out more often than it has elements, or that an earlier launch worked out. */
typedef struct {
    wf_ref node;
    double times;   /* for each element, in this launch */
    double share;   /* of the launch's vector instructions, that go into the repeats */
    uint32_t first; /* the launch that first works it out */
    bool is_cast;   /* most of the work only converts the value */
} wf_repeat;

typedef WF_ARRAY(uint32_t) wf_numbers;

typedef struct {
    const char *kernel; /* set by the caller */
    int64_t groups;     /* with 0 the launch is skipped, and costs nothing */
    wf_demand demand;
    wf_estimate estimate;
    WF_ARRAY(wf_repeat) repeats; /* the costliest first */
    double redone;               /* the sum of their shares */
    wf_numbers nodes, lines;     /* rising, each once */
} wf_launch_review;

typedef struct {
    wf_schedule *s;
    wf_launch_review *launches;
    double seconds;
    bool *is_inner;        /* per primitive: it is only on the way to its node's value */
    const wf_plan **homes; /* per node: the plan that holds its value as an anchor, or NULL */
} wf_review;

/* review.c: at the schedule's dims, and in its arena. */
wf_review wf_review_schedule(wf_schedule *s);
void wf_sort_numbers(wf_numbers *numbers);
const char *wf_bound_name(wf_bound bound);

/* explain.c: launch by launch, and the whole program in a few lines. */
void wf_explain_launches(const wf_review *r, wf_text *text);
void wf_summarise(const wf_review *r, wf_text *text);
/* Such as "at n=8 past=100"; nothing if the trace has no dims. */
void wf_explain_dims(const wf_schedule *s, const char *before, wf_text *text);

/* One that the trace does not spell out, as of a product's operand. */
static inline bool wf_is_added_cast(const wf_schedule *s, const wf_primitive *prim)
{
    return prim->node.op == WF_OP_CAST && s->dag->nodes.at[prim->origin].op != WF_OP_CAST;
}

static inline const char *wf_node_op(const wf_node *node)
{
    return node->op == WF_OP_CALL ? node->intrinsic->name : wf_ops[node->op].name;
}

#endif
