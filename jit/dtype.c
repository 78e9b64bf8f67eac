#include "jit/dtype.h"

const wf_dtype_info wf_dtypes[WF_DTYPE_COUNT] = {
    [WF_F64] = {"f64", WF_KIND_FLOAT, 8, 1, WF_F64},
    [WF_F32] = {"f32", WF_KIND_FLOAT, 4, 1, WF_F32},
    [WF_F16] = {"f16", WF_KIND_FLOAT, 2, 1, WF_F32},
    [WF_BF16] = {"bf16", WF_KIND_FLOAT, 2, 1, WF_F32},
    [WF_F8E4M3FN] = {"f8e4m3fn", WF_KIND_FLOAT, 1, 1, WF_F32},
    [WF_F8E4M3FNUZ] = {"f8e4m3fnuz", WF_KIND_FLOAT, 1, 1, WF_F32},
    [WF_F8E5M2] = {"f8e5m2", WF_KIND_FLOAT, 1, 1, WF_F32},
    [WF_F8E5M2FNUZ] = {"f8e5m2fnuz", WF_KIND_FLOAT, 1, 1, WF_F32},
    [WF_I64] = {"i64", WF_KIND_INT, 8, 1, WF_I64},
    [WF_I32] = {"i32", WF_KIND_INT, 4, 1, WF_I32},
    [WF_I8] = {"i8", WF_KIND_INT, 1, 1, WF_I8},
    [WF_U8] = {"u8", WF_KIND_INT, 1, 1, WF_U8},
    [WF_BOOL] = {"bool", WF_KIND_BOOL, 1, 1, WF_BOOL},
    [WF_PTQ1_0] = {"ptq1_0", WF_KIND_BLOCK, WF_PTQ1_0_BYTES, WF_PTQ1_0_ELEMENTS, WF_PTQ1_0},
    [WF_Q8_1] = {"q8_1", WF_KIND_BLOCK, WF_Q8_1_BYTES, WF_Q8_1_ELEMENTS, WF_Q8_1},
};

const char *wf_dtype_name(wf_dtype dtype)
{
    return (unsigned)dtype < WF_DTYPE_COUNT ? wf_dtypes[dtype].name : NULL;
}

int wf_dtype_bytes(wf_dtype dtype) { return wf_dtype_name(dtype) ? wf_dtypes[dtype].bytes : 0; }
int wf_dtype_elements(wf_dtype dtype) { return wf_dtype_name(dtype) ? wf_dtypes[dtype].elements : 0; }
