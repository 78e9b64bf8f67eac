/* The host side of forked_tile(x: f32[64], rows: [live]), for test_wait_states.py, which has its model. */
#include "wavefuse.h"

extern const wf_bitcode forked_tile_bitcode[];
extern const int forked_tile_bitcode_count;

static wf_status infer(const wf_intrinsic_call *call, wf_tensor_type *result, char *why, size_t why_bytes)
{
    (void)why, (void)why_bytes;
    *result = call->operands[0];
    return WF_OK;
}

static wf_status reference(const wf_intrinsic_call *call, const void *const *operands, void *result)
{
    (void)call, (void)operands, (void)result;
    return WF_ERR_UNSUPPORTED;
}

static void geometry(const wf_intrinsic_call *call, wf_intrinsic_geometry *g)
{
    *g = (wf_intrinsic_geometry){.entry = "forked_tile",
                                 .groups = 1,
                                 .block = 64,
                                 .lds_bytes = 1024,
                                 .params = {call->operands[1].shape[0]}};
}

wf_status wavefuse_plugin(void)
{
    return wf_register_intrinsic(&(wf_intrinsic){.size = sizeof(wf_intrinsic),
                                                 .name = "forked_tile",
                                                 .operand_count = 2,
                                                 .infer = infer,
                                                 .reference = reference,
                                                 .geometry = geometry,
                                                 .bitcode = forked_tile_bitcode,
                                                 .bitcode_count = forked_tile_bitcode_count});
}
