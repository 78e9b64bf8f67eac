/* stored.c: an input as the stores so far have left it.
 *
 * There is a node for each of those stores. Its operands are the input as it was before that store, the
 * value, and the index if there is one. Its `step` is the store's place among the results, and its `number`
 * whether it adds.
 */
#include "jit/number.h"
#include "jit/recorder.h"

static wf_ref after_store(wf_recorder *r, wf_ref before, uint32_t number)
{
    wf_result store = r->dag.results.at[number];
    wf_node node = *wf_node_at(r, before);
    node.op = WF_OP_STORED;
    node.decl = 0;
    node.step = number;
    node.number.i = store.adds;
    node.arity = store.index == WF_NO_REF ? 2 : 3;
    node.args[0] = before;
    node.args[1] = store.value;
    node.args[2] = store.index == WF_NO_REF ? 0 : store.index;
    return wf_intern(r, node);
}

uint64_t wf_rule_stored(wf_recorder *r, const wf_recording *step)
{
    wf_ref latest = wf_ref_of(r, step->operands[0]);
    const wf_node *input = wf_node_at(r, latest);
    if (input->op != WF_OP_INPUT)
        wf_refuse(r, WF_ERR_ARGUMENT,
                  "it takes an input, and this is the result of %s; take views afterwards",
                  wf_ops[input->op].name);
    uint32_t buffer = input->decl;
    for (uint32_t i = 0; i < r->dag.results.count; i++)
        if (r->dag.results.at[i].buffer == buffer)
            latest = after_store(r, latest, i);
    return wf_value_of(r, latest);
}

wf_value wf_stored(wf_trace *t, wf_value input)
{
    return wf_record_op(t, &(wf_recording){WF_OP_STORED, .count = 1, .operands = &input});
}
