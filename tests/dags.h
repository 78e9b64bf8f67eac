/* dags.h: from trace text to a DAG and back, for the tests of the recorder. */
#ifndef WF_TESTS_DAGS_H
#define WF_TESTS_DAGS_H

#include "jit/dag.h"

#include <stdlib.h>
#include <string.h>

static inline wf_status dag_from_bytes(const char *text, size_t length, wf_dag **dag)
{
    wf_trace *t;
    *dag = NULL;
    wf_status status = wf_trace_parse(text, length, "t", &t);
    if (status == WF_OK)
        status = wf_trace_finish(t, dag);
    wf_trace_free(t);
    return status;
}

/* NULL if it is refused. */
static inline wf_dag *dag_from_text(const char *text)
{
    wf_dag *dag;
    dag_from_bytes(text, strlen(text), &dag);
    return dag;
}

/* Sizes are compared by value, since two tables may number the same formulas differently. */
static inline bool same_sizes(const wf_dag *a, const wf_size *x, const wf_dag *b, const wf_size *y, int count)
{
    int64_t dims[WF_MAX_DIMS];
    for (int probe = 0; probe < 3; probe++) {
        for (uint32_t i = 0; i < a->dims.count; i++)
            dims[i] = a->dims.at[i].default_value + (int64_t)probe * (i + 3);
        for (int i = 0; i < count; i++)
            if (wf_size_at(a->sizes, x[i], dims) != wf_size_at(b->sizes, y[i], dims))
                return false;
    }
    return true;
}

static inline bool same_node(const wf_dag *a, const wf_node *x, const wf_dag *b, const wf_node *y)
{
    return x->op == y->op && x->arity == y->arity && x->rank == y->rank && x->tier == y->tier &&
           x->dtype == y->dtype && x->operand_dtype == y->operand_dtype && x->axis == y->axis &&
           x->step == y->step && x->number.i == y->number.i && x->decl == y->decl &&
           x->intrinsic == y->intrinsic && memcmp(x->args, y->args, x->arity * sizeof(wf_ref)) == 0 &&
           memcmp(x->axes, y->axes, x->rank) == 0 && same_sizes(a, x->shape, b, y->shape, x->rank) &&
           same_sizes(a, &x->start, b, &y->start, 1);
}

static inline bool same_dag(const wf_dag *a, const wf_dag *b)
{
    bool same = a->nodes.count == b->nodes.count && a->buffers.count == b->buffers.count &&
                a->scalars.count == b->scalars.count && a->dims.count == b->dims.count &&
                a->results.count == b->results.count &&
                memcmp(a->results.at, b->results.at, a->results.count * sizeof(wf_result)) == 0;
    for (wf_ref ref = 0; same && ref < a->nodes.count; ref++)
        same = same_node(a, &a->nodes.at[ref], b, &b->nodes.at[ref]);
    for (uint32_t i = 0; same && i < a->buffers.count; i++) {
        const wf_buffer *x = &a->buffers.at[i], *y = &b->buffers.at[i];
        same = strcmp(x->name, y->name) == 0 && x->type.dtype == y->type.dtype &&
               x->type.rank == y->type.rank && same_sizes(a, x->type.shape, b, y->type.shape, x->type.rank) &&
               same_sizes(a, x->strides, b, y->strides, x->type.rank);
    }
    return same;
}

/* Whether printing and parsing again gives the same DAG. */
static inline bool survives_printing(const wf_dag *dag)
{
    char *text = NULL;
    wf_dag *again = wf_dag_print(dag, &text) == WF_OK ? dag_from_text(text) : NULL;
    bool same = again && same_dag(dag, again);
    wf_dag_free(again);
    free(text);
    return same;
}

#endif
