#include "jit/dtype.h"

#define FLOAT(id, name, bytes, compute) [id] = {name, WF_KIND_FLOAT, bytes, 1, compute, false}
#define SIGNED(id, name, bytes) [id] = {name, WF_KIND_INT, bytes, 1, id, false}
#define UNSIGNED(id, name, bytes) [id] = {name, WF_KIND_INT, bytes, 1, id, true}
#define BLOCK(id, name, bytes, elements) [id] = {name, WF_KIND_BLOCK, bytes, elements, id, false}

const wf_dtype_info wf_dtypes[WF_DTYPE_COUNT] = {
    FLOAT(WF_F64, "f64", 8, WF_F64),
    FLOAT(WF_F32, "f32", 4, WF_F32),
    FLOAT(WF_F16, "f16", 2, WF_F32),
    FLOAT(WF_BF16, "bf16", 2, WF_F32),
    FLOAT(WF_F8E4M3FN, "f8e4m3fn", 1, WF_F32),
    FLOAT(WF_F8E4M3FNUZ, "f8e4m3fnuz", 1, WF_F32),
    FLOAT(WF_F8E5M2, "f8e5m2", 1, WF_F32),
    FLOAT(WF_F8E5M2FNUZ, "f8e5m2fnuz", 1, WF_F32),
    SIGNED(WF_I64, "i64", 8),
    SIGNED(WF_I32, "i32", 4),
    SIGNED(WF_I16, "i16", 2),
    SIGNED(WF_I8, "i8", 1),
    UNSIGNED(WF_U32, "u32", 4),
    UNSIGNED(WF_U16, "u16", 2),
    UNSIGNED(WF_U8, "u8", 1),
    [WF_BOOL] = {"bool", WF_KIND_BOOL, 1, 1, WF_BOOL, true},
    BLOCK(WF_PTQ1_0, "ptq1_0", WF_PTQ1_0_BYTES, WF_PTQ1_0_ELEMENTS),
    BLOCK(WF_Q8_1, "q8_1", WF_Q8_1_BYTES, WF_Q8_1_ELEMENTS),
    BLOCK(WF_Q8_0, "q8_0", 34, 32),
    BLOCK(WF_Q4_0, "q4_0", 18, 32),
    BLOCK(WF_Q4_1, "q4_1", 20, 32),
    BLOCK(WF_Q5_0, "q5_0", 22, 32),
    BLOCK(WF_Q5_1, "q5_1", 24, 32),
    BLOCK(WF_Q2_K, "q2_k", 84, 256),
    BLOCK(WF_Q3_K, "q3_k", 110, 256),
    BLOCK(WF_Q4_K, "q4_k", 144, 256),
    BLOCK(WF_Q5_K, "q5_k", 176, 256),
    BLOCK(WF_Q6_K, "q6_k", 210, 256),
    BLOCK(WF_IQ4_NL, "iq4_nl", 18, 32),
    BLOCK(WF_IQ4_XS, "iq4_xs", 136, 256),
    BLOCK(WF_MXFP4, "mxfp4", 17, 32),
    BLOCK(WF_TQ1_0, "tq1_0", 54, 256),
    BLOCK(WF_TQ2_0, "tq2_0", 66, 256),
};

const char *wf_dtype_name(wf_dtype dtype)
{
    return (unsigned)dtype < WF_DTYPE_COUNT ? wf_dtypes[dtype].name : NULL;
}

int wf_dtype_bytes(wf_dtype dtype) { return wf_dtype_name(dtype) ? wf_dtypes[dtype].bytes : 0; }
int wf_dtype_elements(wf_dtype dtype) { return wf_dtype_name(dtype) ? wf_dtypes[dtype].elements : 0; }
