/* rows.h: the reference's operations on whole rows. */
#ifndef WF_JIT_REFERENCE_ROWS_H
#define WF_JIT_REFERENCE_ROWS_H

#include "jit/dag.h"
#include "jit/reference/strided.h"

/* Any node of WF_CLASS_ROW, given its first and its last operand. */
wf_status wf_evaluate_rows(const wf_node *node, const wf_tensor *first, const wf_tensor *last,
                           const wf_tensor *result, wf_interruption *interruption);
/* The result starts as zeros. */
void wf_take_along_tensor(const wf_tensor *x, const wf_tensor *index, int axis, const wf_tensor *result);

#endif
