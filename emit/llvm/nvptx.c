/* nvptx.c: the primitives of NVIDIA's chips. */
#include <stdio.h>

#include "emit/llvm/builder.h"

static void mark_kernel(wf_builder *b)
{
    char threads[16];
    (void)snprintf(threads, sizeof threads, "%d", b->block);
    wf_llvm.SetFunctionCallConv(b->kernel, LLVMPTXKernelCallConv);
    wf_set_attribute(b, b->kernel, "nvvm.maxntid", threads);
}

static void barrier(wf_builder *b)
{
    wf_ir number = word(b, 0);
    wf_call_named(b, wf_llvm_ptx_barrier, b->none, 1, &number);
}

/* A shuffle names the lanes that take part, and other runs of the warp may be idle. */
static wf_ir exchange(wf_builder *b, wf_ir x, int distance, int width)
{
    wf_ir lanes = word(b, UINT32_MAX >> (32 - width));
    if (width < 32)
        lanes = binary(b, LLVMShl, lanes, binary_by(b, LLVMAnd, wf_ir_thread(b), 32 - width));
    return WF_CALL(b, "llvm.nvvm.shfl.sync.bfly.i32", b->i32, lanes, x, word(b, (uint32_t)distance),
                   word(b, 31));
}

static wf_ir from_lane(wf_builder *b, wf_ir x, wf_ir lane)
{
    return WF_CALL(b, "llvm.nvvm.shfl.sync.idx.i32", b->i32, word(b, UINT32_MAX), x, lane, word(b, 31));
}

static wf_ir pick_bytes(wf_builder *b, wf_ir low, wf_ir high, unsigned picks)
{
    return WF_CALL(b, "llvm.nvvm.prmt", b->i32, low, high, word(b, picks));
}

/* The instruction takes its picks as hex digits. */
static wf_ir look_up_bytes(wf_builder *b, wf_ir low, wf_ir high, wf_ir picks)
{
    wf_ir pairs = wf_ir_or(b, picks, binary_by(b, LLVMLShr, picks, 4));
    return WF_CALL(b, "llvm.nvvm.prmt", b->i32, low, high, pick_bytes(b, pairs, pairs, 0x20));
}

static wf_ir to_half(wf_builder *b, wf_ir x) { return convert(b, LLVMFPTrunc, x, b->f16); }

static wf_ir pack_bf16(wf_builder *b, wf_ir low, wf_ir high, bool plain_nans)
{
    (void)plain_nans;
    LLVMTypeRef pair = wf_llvm.VectorType(wf_llvm.BFloatTypeInContext(b->context), 2);
    return reinterpret(b, WF_CALL(b, "llvm.nvvm.ff2bf16x2.rn", pair, high, low), b->i32);
}

static wf_ir pack_fp8(wf_builder *b, wf_dtype dtype, const wf_ir *x)
{
    (void)dtype;
    wf_ir low = WF_CALL(b, "llvm.nvvm.ff.to.e4m3x2.rn", b->i16, x[1], x[0]);
    wf_ir high = WF_CALL(b, "llvm.nvvm.ff.to.e4m3x2.rn", b->i16, x[3], x[2]);
    return reinterpret(b, wf_pair(b, low, high), b->i32);
}

static wf_ir unpack_fp8(wf_builder *b, wf_dtype dtype, wf_ir codes, int half)
{
    (void)dtype;
    wf_ir two = wf_element(b, reinterpret(b, codes, wf_llvm.VectorType(b->i16, 2)), half);
    wf_ir halves = wf_call_named(b, "llvm.nvvm.e4m3x2.to.f16x2.rn", wf_llvm.VectorType(b->f16, 2), 1, &two);
    return convert(b, LLVMFPExt, halves, wf_llvm.VectorType(b->f32, 2));
}

const wf_chip wf_nvptx = {
    .triple = "nvptx64-nvidia-cuda",
    .assembly = true,
    .library = WF_LIBDEVICE,
    .approx = {wf_llvm_ptx_exp2, "llvm.nvvm.rcp.approx.ftz.f", "llvm.nvvm.rsqrt.approx.ftz.f",
               "llvm.nvvm.sqrt.approx.ftz.f"},
    .thread = "llvm.nvvm.read.ptx.sreg.tid.x",
    .group = {"llvm.nvvm.read.ptx.sreg.ctaid.x", "llvm.nvvm.read.ptx.sreg.ctaid.y",
              "llvm.nvvm.read.ptx.sreg.ctaid.z"},
    .mark_kernel = mark_kernel,
    .barrier = barrier,
    .exchange = exchange,
    .from_lane = from_lane,
    .pick_bytes = pick_bytes,
    .look_up_bytes = look_up_bytes,
    .to_half = to_half,
    .pack_bf16 = pack_bf16,
    .pack_fp8 = pack_fp8,
    .unpack_fp8 = unpack_fp8,
};
