/* access.c: loads and stores, of global memory and of LDS. */
#include "emit/llvm/access.h"

#include <string.h>

#include "emit/llvm/arithmetic.h"

static wf_ir advance(wf_builder *b, wf_ir pointer, wf_ir bytes)
{
    return bytes == int_like(bytes, 0) ? pointer : wf_llvm.BuildGEP2(b->at, b->i8, pointer, &bytes, 1, "");
}

wf_ir wf_ir_advance(wf_builder *b, wf_ir pointer, wf_ir bytes)
{
    return advance(b, pointer, resize(b, bytes, b->i64, false));
}

/* What does not fit the immediate goes into the offset, where it costs one 32-bit addition for all the
 * buffers. */
static wf_ir split_offset(wf_builder *b, const wf_access *access, int64_t *immediate)
{
    *immediate = b->chip->immediate_limit ? access->extra % b->chip->immediate_limit : access->extra;
    return wf_ir_add(b, access->offset, int_like(access->offset, access->extra - *immediate));
}

/* base + zext(offset) + immediate is the form of an instruction with a scalar base and a vector offset. */
static wf_ir address(wf_builder *b, const wf_access *access)
{
    int64_t immediate = 0;
    wf_ir offset = split_offset(b, access, &immediate);
    wf_ir pointer = access->stepped ? wf_ir_advance(b, access->base, access->stepped) : access->base;
    pointer = advance(b, pointer, resize(b, offset, b->i64, false));
    return advance(b, pointer, wf_ir_int(b, WF_I64, immediate));
}

static wf_ir mark_streaming(wf_builder *b, wf_ir instruction, const wf_access *access)
{
    if (access->streaming) {
        LLVMMetadataRef one = wf_llvm.ValueAsMetadata(word(b, 1));
        wf_llvm.SetMetadata(
            instruction, wf_llvm.GetMDKindIDInContext(b->context, "nontemporal", strlen("nontemporal")),
            wf_llvm.MetadataAsValue(b->context, wf_llvm.MDNodeInContext2(b->context, &one, 1)));
    }
    return instruction;
}

static wf_ir describe(wf_builder *b, wf_ir instruction, const wf_access *access)
{
    wf_llvm.SetAlignment(instruction, (unsigned)access->align);
    return mark_streaming(b, instruction, access);
}

static LLVMTypeRef raw_type(wf_builder *b, const wf_access *access)
{
    return wf_raw_type(b, access->count * wf_dtypes[access->dtype].bytes);
}

wf_ir wf_ir_load(wf_builder *b, const wf_access *access)
{
    return describe(b, wf_llvm.BuildLoad2(b->at, raw_type(b, access), address(b, access), ""), access);
}

bool wf_ir_can_mask_loads(wf_builder *b) { return b->chip->masked_load; }

wf_ir wf_ir_masked_load(wf_builder *b, const wf_access *access, wf_ir condition)
{
    int64_t immediate = 0;
    wf_ir offset = split_offset(b, access, &immediate);
    wf_ir raw = b->chip->masked_load(b, raw_type(b, access), access, offset, (int)immediate, condition);
    return mark_streaming(b, raw, access);
}

void wf_ir_store(wf_builder *b, const wf_access *access, wf_chunk values, bool plain_nans)
{
    for (; values.count < access->count; values.count++)
        values.at[values.count] = values.at[0];
    wf_ir raw = wf_pack(b, access->dtype, &values, plain_nans);
    describe(b, wf_llvm.BuildStore(b->at, raw, address(b, access)), access);
}

/* ---- LDS ---- */

wf_ir wf_ir_shared(wf_builder *b, int bytes)
{
    LLVMTypeRef type = wf_llvm.ArrayType2(b->i8, (uint64_t)bytes);
    wf_ir array = wf_llvm.AddGlobalInAddressSpace(b->module, type, "wf_lds", WF_SHARED_SPACE);
    wf_llvm.SetLinkage(array, LLVMInternalLinkage);
    wf_llvm.SetInitializer(array, wf_llvm.GetUndef(type));
    wf_llvm.SetAlignment(array, 16);
    return array;
}

wf_ir wf_ir_shared_load(wf_builder *b, wf_ir array, wf_ir offset, wf_type type)
{
    LLVMTypeRef held = type == WF_BOOL ? b->i32 : wf_llvm_type(b, type);
    wf_ir value = wf_llvm.BuildLoad2(b->at, held, advance(b, array, offset), "");
    return type == WF_BOOL ? resize(b, value, b->i1, false) : value;
}

void wf_ir_shared_store(wf_builder *b, wf_ir array, wf_ir offset, wf_ir value)
{
    if (type_of(value) == b->i1)
        value = resize(b, value, b->i32, false);
    wf_llvm.BuildStore(b->at, value, advance(b, array, offset));
}

wf_ir wf_ir_shared_add(wf_builder *b, wf_ir array, wf_ir offset, wf_ir value)
{
    return wf_llvm.BuildAtomicRMW(b->at, LLVMAtomicRMWBinOpAdd, advance(b, array, offset), value,
                                  LLVMAtomicOrderingMonotonic, false);
}

void wf_ir_shared_raise(wf_builder *b, wf_ir array, wf_ir offset, wf_ir value)
{
    wf_llvm.BuildAtomicRMW(b->at, LLVMAtomicRMWBinOpUMax, advance(b, array, offset), value,
                           LLVMAtomicOrderingMonotonic, false);
}

/* ---- Keeping addresses beside their accesses ---- */

static bool is_address_step(wf_ir x) { return wf_llvm.IsAGetElementPtrInst(x) || wf_llvm.IsAZExtInst(x); }

static void copy_steps(wf_builder *b, wf_ir user, unsigned operand)
{
    wf_ir step = wf_llvm.GetOperand(user, operand);
    if (!is_address_step(step))
        return;
    if (wf_llvm.GetInstructionParent(step) != wf_llvm.GetInstructionParent(user)) {
        step = wf_llvm.InstructionClone(step);
        wf_llvm.PositionBuilderBefore(b->at, user);
        wf_llvm.InsertIntoBuilder(b->at, step);
        wf_llvm.SetOperand(user, operand, step);
    }
    if (wf_llvm.IsAGetElementPtrInst(step)) {
        copy_steps(b, step, 0);
        copy_steps(b, step, 1);
    }
}

/* The same for the constant that a masked load's offset ends in, which becomes an immediate. */
static void copy_immediate(wf_builder *b, wf_ir load)
{
    wf_ir sum = wf_llvm.GetOperand(load, 1);
    if (wf_llvm.GetInstructionOpcode(sum) != LLVMAdd || !wf_llvm.IsAConstantInt(wf_llvm.GetOperand(sum, 1)) ||
        wf_llvm.ConstIntGetZExtValue(wf_llvm.GetOperand(sum, 1)) >= (unsigned)b->chip->immediate_limit ||
        wf_llvm.GetInstructionParent(sum) == wf_llvm.GetInstructionParent(load))
        return;
    sum = wf_llvm.InstructionClone(sum);
    wf_llvm.PositionBuilderBefore(b->at, load);
    wf_llvm.InsertIntoBuilder(b->at, sum);
    wf_llvm.SetOperand(load, 1, sum);
}

void wf_localise_addresses(wf_builder *b)
{
    for (wf_block block = wf_llvm.GetFirstBasicBlock(b->kernel); block;
         block = wf_llvm.GetNextBasicBlock(block))
        for (wf_ir x = wf_llvm.GetFirstInstruction(block); x; x = wf_llvm.GetNextInstruction(x))
            if (wf_llvm.IsALoadInst(x) || wf_llvm.IsAStoreInst(x))
                copy_steps(b, x, wf_llvm.IsAStoreInst(x) ? 1 : 0);
            else if (b->has_tiles && wf_calls(x, "llvm.amdgcn.raw.buffer.load."))
                copy_immediate(b, x);
}
