/* dequantize(w): the f32 values of a ptq1_0 or q8_1 tensor. Every one of them is exact. */
#include "emit/intrinsics/dequantize/params.h"
#include "emit/intrinsics/rules.h"

static wf_status infer(const wf_intrinsic_call *call, wf_tensor_type *result, char *why, size_t why_bytes)
{
    *result = call->operands[0];
    if (result->dtype != WF_PTQ1_0 && result->dtype != WF_Q8_1)
        return wf_rule_broken(WF_ERR_DTYPE, why, why_bytes, "w must be ptq1_0 or q8_1, but is %s; use cast",
                              wf_dtype_name(result->dtype));
    result->dtype = WF_F32;
    return WF_OK;
}

static float ptq1_0_value(const ptq1_0_block *blocks, int64_t index)
{
    const ptq1_0_block *block = &blocks[index / PTQ1_0_ELEMENTS];
    ptq1_0_position at = ptq1_0_locate((int)(index % PTQ1_0_ELEMENTS));
    return (float)ptq1_0_weight(block->digits[at.byte], at.place) * (float)block->scale;
}

static float q8_1_value(const q8_1_block *blocks, int64_t index)
{
    const q8_1_block *block = &blocks[index / Q8_1_ELEMENTS];
    return (float)block->quants[index % Q8_1_ELEMENTS] * (float)block->scale;
}

static wf_status reference(const wf_intrinsic_call *call, const void *const *operands, void *result)
{
    float *values = result;
    int64_t count = wf_outer_count(call, &call->operands[0], 0);
    for (int64_t i = 0; i < count; i++)
        values[i] =
            call->operands[0].dtype == WF_PTQ1_0 ? ptq1_0_value(operands[0], i) : q8_1_value(operands[0], i);
    return WF_OK;
}

static void geometry(const wf_intrinsic_call *call, wf_intrinsic_geometry *g)
{
    wf_size elements = wf_outer_count(call, &call->operands[0], 0);
    *g = (wf_intrinsic_geometry){
        .entry = call->operands[0].dtype == WF_PTQ1_0 ? "dequantize_ptq1_0" : "dequantize_q8_1",
        .groups = wf_groups_for(call, elements, BLOCK * PER_THREAD),
        .block = BLOCK,
        .params = {[PARAM_ELEMENTS] = elements},
    };
}

const wf_intrinsic wf_dequantize_intrinsic = {
    .size = sizeof(wf_intrinsic),
    .name = "dequantize",
    .operand_count = 1,
    .infer = infer,
    .reference = reference,
    .geometry = geometry,
    .exact = true,
};
