/* rows.c: the dtype and shape of scans, selections and draws, and of the views that take an index for an
 * axis.
 */
#include "jit/number.h"
#include "jit/recorder.h"

static const int64_t LONGEST_RANKED_ROW = INT64_C(1) << 30;

static wf_ref plain_operand(wf_recorder *r, wf_value value)
{
    wf_ref ref = wf_ref_of(r, value);
    wf_check_plain(r, wf_node_at(r, ref)->dtype);
    return ref;
}

/* Adds an operand that says something about each part of `shape`. */
static void add_parameter(wf_recorder *r, wf_node *node, wf_value value, const char *what, bool is_whole,
                          const wf_size *shape)
{
    wf_ref ref = plain_operand(r, value);
    const wf_node *parameter = wf_node_at(r, ref);
    if (is_whole && wf_dtypes[parameter->dtype].kind != WF_KIND_INT)
        wf_refuse(r, WF_ERR_DTYPE, "%s is not an integer; cast it to one", what);
    wf_check_broadcast(r, what, parameter, node->rank, shape);
    node->args[node->arity++] = ref;
}

static wf_value finish(wf_recorder *r, wf_node node, const wf_tensor_type *type)
{
    wf_check_shape(r, type->dtype, type->rank, type->shape);
    node.tier = WF_TIER_RANK_0;
    node.dtype = type->dtype;
    node.rank = (uint8_t)type->rank;
    node.shape = type->shape;
    return wf_value_of(r, wf_intern(r, node));
}

static wf_value uniform(wf_recorder *r, const wf_recording *step)
{
    wf_tensor_type type = wf_given_shape(r, WF_F32, step);
    wf_node node = {.op = WF_OP_UNIFORM, .rank = (uint8_t)type.rank, .operand_dtype = WF_I64};
    add_parameter(r, &node, step->operands[0], "the seed", true, type.shape);
    add_parameter(r, &node, step->operands[1], "the offset", true, type.shape);
    return finish(r, node, &type);
}

uint64_t wf_rule_row(wf_recorder *r, const wf_recording *step)
{
    if (step->op == WF_OP_UNIFORM)
        return uniform(r, step);
    wf_node node = {.op = step->op, .arity = 1, .args = {plain_operand(r, step->operands[0])}};
    wf_tensor_type type = wf_type_of(wf_node_at(r, node.args[0])), per_row = type;
    node.rank = (uint8_t)type.rank;
    node.axis = wf_check_axis(r, node.op == WF_OP_CUMSUM ? step->axis : -1, type.rank);
    wf_size *length = &type.shape[node.axis];
    per_row.shape[node.axis] = 1;
    if (node.op != WF_OP_CUMSUM && node.op != WF_OP_SAMPLE)
        wf_require(r, *length, LONGEST_RANKED_ROW, "a row may have 2^30 elements; split it");
    if (!wf_dtype_is_float(type.dtype) && (node.op == WF_OP_CUMSUM || node.op == WF_OP_KEEP_TOP_P))
        type.dtype = node.op == WF_OP_CUMSUM ? WF_I64 : WF_F32;
    node.operand_dtype = wf_dtypes[type.dtype].compute;
    switch (node.op) {
    case WF_OP_TOPK:
    case WF_OP_ARGTOPK: {
        wf_size k = wf_check_size(r, step->stop);
        wf_require(r, 0, k, "k must not be negative");
        wf_require(r, k, *length, "k must not exceed the row's length");
        *length = k;
        break;
    }
    case WF_OP_KEEP_TOP_K: add_parameter(r, &node, step->operands[1], "k", true, per_row.shape); break;
    case WF_OP_KEEP_TOP_P: add_parameter(r, &node, step->operands[1], "top_p", false, per_row.shape); break;
    case WF_OP_SAMPLE:
        wf_require(r, 1, *length, "an empty row has nothing to draw");
        add_parameter(r, &node, step->operands[1], "u", false, per_row.shape);
        node.operand_dtype = WF_F64;
        *length = 1;
        break;
    default: break;
    }
    type.dtype = node.op == WF_OP_ARGTOPK || node.op == WF_OP_SAMPLE ? WF_I64 : type.dtype;
    return finish(r, node, &type);
}

uint64_t wf_rule_take_along(wf_recorder *r, const wf_recording *step)
{
    wf_node node = {.op = WF_OP_TAKE_ALONG, .arity = 2};
    for (int i = 0; i < 2; i++)
        node.args[i] = plain_operand(r, step->operands[i]);
    const wf_node *x = wf_node_at(r, node.args[0]), *index = wf_node_at(r, node.args[1]);
    if (wf_dtypes[index->dtype].kind != WF_KIND_INT)
        wf_refuse(r, WF_ERR_DTYPE, "the index is %s; cast it to an integer", wf_dtypes[index->dtype].name);
    node.axis = wf_check_axis(r, step->axis, x->rank);
    wf_tensor_type type = wf_type_of(index);
    bool fits = index->rank == x->rank;
    for (int i = 0; fits && i < type.rank; i++) {
        type.shape[i] = i != node.axis && index->shape[i] == 1 ? x->shape[i] : index->shape[i];
        fits = i == node.axis || x->shape[i] == 1 || x->shape[i] == type.shape[i];
    }
    if (!fits)
        wf_refuse(r, WF_ERR_SHAPE,
                  "x is %s and the index %s, but they need one rank, and sizes that are equal or 1 except on "
                  "axis %d",
                  wf_shape_text(r, x->rank, x->shape), wf_shape_text(r, index->rank, index->shape),
                  node.axis);
    type.dtype = x->dtype;
    node.operand_dtype = wf_dtypes[x->dtype].compute;
    return finish(r, node, &type);
}

/* Exchanges the first `front` axes with the `behind` axes that follow them. */
static wf_value exchange_axes(wf_recorder *r, wf_value x, int front, int behind)
{
    int axes[WF_MAX_RANK], rank = wf_node_at(r, (wf_ref)x)->rank;
    for (int i = 0; i < rank; i++)
        axes[i] = i < behind ? front + i : i < front + behind ? i - behind : i;
    return wf_rule_view(
        r, &(wf_recording){.op = WF_OP_PERMUTE, .count = 1, .operands = &x, .rank = rank, .axes = axes});
}

uint64_t wf_rule_gather_on_axis(wf_recorder *r, const wf_recording *step)
{
    int axis = wf_check_axis(r, step->axis, wf_node_at(r, wf_ref_of(r, step->operands[0]))->rank);
    wf_value operands[] = {exchange_axes(r, step->operands[0], axis, 1), step->operands[1]};
    wf_value rows = wf_rule_view(r, &(wf_recording){.op = WF_OP_GATHER, .count = 2, .operands = operands});
    return exchange_axes(r, rows, wf_node_at(r, (wf_ref)operands[1])->rank, axis);
}
