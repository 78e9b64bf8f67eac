/* builder.c: a builder's life, its types and constants, calls, index arithmetic and control flow. */
#include "emit/llvm/builder.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { MAX_CALL_ARGS = 10 };

/* ---- A builder's life ---- */

void wf_builder_fail(wf_builder *b, wf_status status, const char *format, ...)
{
    if (b->status != WF_OK)
        return;
    b->status = status;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(b->message, sizeof b->message, format, args);
    va_end(args);
}

/* Without a handler LLVM prints, and exits on an error. */
static void on_diagnostic(LLVMDiagnosticInfoRef info, void *builder)
{
    if (wf_llvm.GetDiagInfoSeverity(info) != LLVMDSError)
        return;
    char *text = wf_llvm.GetDiagInfoDescription(info);
    wf_builder_fail(builder, WF_ERR_COMPILE, "LLVM: %s", text);
    wf_llvm.DisposeMessage(text);
}

void wf_builder_take_diagnostics(wf_builder *b)
{
    wf_llvm.ContextSetDiagnosticHandler(b->context, on_diagnostic, b);
}

static void open_module(wf_builder *b, LLVMContextRef context)
{
    b->context = context;
    wf_builder_take_diagnostics(b);
    wf_llvm.ContextSetDiscardValueNames(context, true);
    b->module = wf_llvm.ModuleCreateWithNameInContext("wavefuse", context);
    wf_llvm.SetTarget(b->module, b->chip->triple);
    b->at = wf_llvm.CreateBuilderInContext(context);
    b->none = wf_llvm.VoidTypeInContext(context);
    b->i1 = wf_llvm.IntTypeInContext(context, 1);
    b->i8 = wf_llvm.IntTypeInContext(context, 8);
    b->i16 = wf_llvm.IntTypeInContext(context, 16);
    b->i32 = wf_llvm.IntTypeInContext(context, 32);
    b->i64 = wf_llvm.IntTypeInContext(context, 64);
    b->f16 = wf_llvm.HalfTypeInContext(context);
    b->f32 = wf_llvm.FloatTypeInContext(context);
    b->f64 = wf_llvm.DoubleTypeInContext(context);
}

wf_builder *wf_builder_new(LLVMContextRef context, const wf_target *target, uint32_t flags,
                           const wf_kernel_signature *signature)
{
    wf_builder *b = wf_calloc(1, sizeof *b);
    if (!b)
        return NULL;
    b->name = signature->name;
    b->target = target;
    b->chip = wf_chip_of(target);
    b->fast_math = flags & WF_FAST_MATH;
    b->block = signature->block;
    b->waves_per_simd = signature->waves_per_simd;
    open_module(b, context);
    b->kernel = wf_llvm.AddFunction(b->module, "body", wf_llvm.FunctionType(b->none, NULL, 0, false));
    wf_ir_enter(b, wf_ir_new_block(b));
    return b;
}

/* A function's type is fixed, so until the end each parameter belongs to a declaration of its own. */
static wf_ir param_holder(wf_builder *b, unsigned number, LLVMTypeRef type)
{
    char name[32];
    (void)snprintf(name, sizeof name, "param.%u", number);
    return type ? wf_llvm.AddFunction(b->module, name, wf_llvm.FunctionType(b->none, &type, 1, false))
                : wf_llvm.GetNamedFunction(b->module, name);
}

wf_ir wf_ir_new_param(wf_builder *b, wf_type type)
{
    assert(type != WF_BOOL); /* it would take one byte of the argument block, not four */
    return wf_llvm.GetParam(param_holder(b, b->param_count++, wf_llvm_type(b, type)), 0);
}

void wf_builder_finish(wf_builder *b)
{
    wf_llvm.BuildRetVoid(b->at);
    LLVMTypeRef *types = (LLVMTypeRef *)wf_calloc(b->param_count + 1, sizeof(LLVMTypeRef));
    if (!types) {
        wf_builder_fail(b, WF_ERR_MEMORY, "out of memory");
        return;
    }
    for (unsigned i = 0; i < b->param_count; i++)
        types[i] = type_of(wf_llvm.GetParam(param_holder(b, i, NULL), 0));
    wf_ir body = b->kernel;
    b->kernel =
        wf_llvm.AddFunction(b->module, b->name, wf_llvm.FunctionType(b->none, types, b->param_count, false));
    free((void *)types);
    for (wf_block block; (block = wf_llvm.GetFirstBasicBlock(body));) {
        wf_llvm.RemoveBasicBlockFromParent(block);
        wf_llvm.AppendExistingBasicBlock(b->kernel, block);
    }
    wf_llvm.DeleteFunction(body);
    for (unsigned i = 0; i < b->param_count; i++) {
        wf_ir holder = param_holder(b, i, NULL);
        wf_llvm.ReplaceAllUsesWith(wf_llvm.GetParam(holder, 0), wf_llvm.GetParam(b->kernel, i));
        wf_llvm.DeleteFunction(holder);
    }
}

void wf_builder_close(wf_builder *b) { wf_llvm.DisposeBuilder(b->at); }

/* ---- Types, constants and calls ---- */

LLVMTypeRef wf_llvm_type(wf_builder *b, wf_type type)
{
    switch (type) {
    case WF_POINTER: return wf_llvm.PointerTypeInContext(b->context, WF_GLOBAL_SPACE);
    case WF_F64: return b->f64;
    case WF_F32: return b->f32;
    case WF_I64: return b->i64;
    case WF_BOOL: return b->i1;
    default: assert(wf_dtypes[type].kind == WF_KIND_INT); return b->i32;
    }
}

wf_ir wf_ir_constant(wf_builder *b, wf_type type, wf_number value)
{
    return is_real(type) ? wf_llvm.ConstReal(wf_llvm_type(b, type), value.f) : wf_ir_int(b, type, value.i);
}

wf_ir wf_ir_int(wf_builder *b, wf_type type, int64_t value)
{
    switch (type) {
    case WF_F64:
    case WF_F32: return wf_llvm.ConstReal(wf_llvm_type(b, type), (double)value);
    case WF_I64: return wf_llvm.ConstInt(b->i64, (uint64_t)value, false);
    case WF_I16: return word(b, (uint32_t)(int16_t)value);
    case WF_U16: return word(b, (uint16_t)value);
    case WF_I8: return word(b, (uint32_t)(int8_t)value);
    case WF_U8: return word(b, (uint8_t)value);
    case WF_BOOL: return truth(b, value != 0);
    default: return word(b, (uint32_t)value);
    }
}

wf_ir wf_ir_zero_like(wf_ir x) { return wf_llvm.ConstNull(type_of(x)); }

wf_ir wf_ir_unused_like(wf_ir x) { return wf_llvm.GetPoison(type_of(x)); }
wf_ir wf_ir_unfolded(wf_builder *b, wf_ir x) { return wf_llvm.BuildFreeze(b->at, x, ""); }

wf_ir wf_real_like(wf_ir x, double value)
{
    if (!is_vector(x))
        return wf_llvm.ConstReal(type_of(x), value);
    wf_ir element = wf_llvm.ConstReal(wf_llvm.GetElementType(type_of(x)), value);
    return wf_llvm.ConstVector((wf_ir[]){element, element}, 2);
}

/* The vector of `count` elements that x is element i of, if it was taken from one. */
static wf_ir taken_from(wf_builder *b, wf_ir x, int i, int count)
{
    if (!wf_llvm.IsAExtractElementInst(x) || wf_llvm.GetOperand(x, 1) != word(b, (uint32_t)i))
        return NULL;
    wf_ir vector = wf_llvm.GetOperand(x, 0);
    return wf_llvm.GetVectorSize(type_of(vector)) == (unsigned)count ? vector : NULL;
}

wf_ir wf_vector(wf_builder *b, const wf_ir *elements, int count)
{
    if (count == 1)
        return elements[0];
    wf_ir vector = taken_from(b, elements[0], 0, count);
    for (int i = 1; vector && i < count; i++)
        if (taken_from(b, elements[i], i, count) != vector)
            vector = NULL;
    if (vector)
        return vector;
    vector = wf_llvm.GetPoison(wf_llvm.VectorType(type_of(elements[0]), (unsigned)count));
    for (int i = 0; i < count; i++)
        vector = wf_llvm.BuildInsertElement(b->at, vector, elements[i], word(b, (uint32_t)i), "");
    return vector;
}

wf_ir wf_pair(wf_builder *b, wf_ir low, wf_ir high) { return wf_vector(b, (wf_ir[]){low, high}, 2); }

wf_ir wf_element(wf_builder *b, wf_ir x, int i)
{
    if (!is_vector(x))
        return x;
    wf_ir index = word(b, (uint32_t)i);
    for (; wf_llvm.IsAInsertElementInst(x) && wf_llvm.IsAConstantInt(wf_llvm.GetOperand(x, 2));
         x = wf_llvm.GetOperand(x, 0))
        if (wf_llvm.ConstIntGetZExtValue(wf_llvm.GetOperand(x, 2)) == (unsigned)i)
            return wf_llvm.GetOperand(x, 1);
    return wf_llvm.BuildExtractElement(b->at, x, index, "");
}

void wf_set_attribute(wf_builder *b, wf_ir function, const char *name, const char *value)
{
    unsigned length = (unsigned)strlen(name);
    unsigned kind = wf_llvm.GetEnumAttributeKindForName(name, length);
    LLVMAttributeRef attribute =
        kind ? wf_llvm.CreateEnumAttribute(b->context, kind, 0)
             : wf_llvm.CreateStringAttribute(b->context, name, length, value, (unsigned)strlen(value));
    wf_llvm.AddAttributeAtIndex(function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex, attribute);
}

wf_ir wf_call_named(wf_builder *b, const char *name, LLVMTypeRef result, int count, const wf_ir *args)
{
    assert(count <= MAX_CALL_ARGS);
    wf_ir function = wf_llvm.GetNamedFunction(b->module, name);
    if (!function) {
        LLVMTypeRef params[MAX_CALL_ARGS];
        for (int i = 0; i < count; i++)
            params[i] = type_of(args[i]);
        function =
            wf_llvm.AddFunction(b->module, name, wf_llvm.FunctionType(result, params, (unsigned)count, 0));
    }
    return wf_llvm.BuildCall2(b->at, wf_llvm.GlobalGetValueType(function), function, (wf_ir *)args,
                              (unsigned)count, "");
}

bool wf_calls(wf_ir x, const char *prefix)
{
    size_t length = 0;
    return wf_llvm.IsACallInst(x) &&
           strncmp(wf_llvm.GetValueName2(wf_llvm.GetCalledValue(x), &length), prefix, strlen(prefix)) == 0;
}

wf_ir wf_call_overloaded(wf_builder *b, const char *name, int count, const wf_ir *args)
{
    LLVMTypeRef type = type_of(args[0]);
    const char *suffix = type == b->f32   ? ".f32"
                         : type == b->f64 ? ".f64"
                         : type == b->i32 ? ".i32"
                         : type == b->i64 ? ".i64"
                                          : ".v2f32";
    char full[64];
    assert(strlen(name) + strlen(suffix) < sizeof full);
    stpcpy(stpcpy(full, name), suffix);
    return wf_call_named(b, full, type, count, args);
}

/* ---- Index arithmetic ---- */

static bool equals(wf_ir x, int64_t value) { return x == int_like(x, value); }

wf_ir wf_ir_add(wf_builder *b, wf_ir x, wf_ir y)
{
    return equals(x, 0) ? y : equals(y, 0) ? x : binary(b, LLVMAdd, x, y);
}

wf_ir wf_ir_sub(wf_builder *b, wf_ir x, wf_ir y)
{
    return x == y ? int_like(x, 0) : equals(y, 0) ? x : binary(b, LLVMSub, x, y);
}

wf_ir wf_ir_mul(wf_builder *b, wf_ir x, wf_ir y)
{
    if (wf_llvm.IsAConstantInt(x) && !wf_llvm.IsAConstantInt(y))
        return wf_ir_mul(b, y, x);
    if (!wf_llvm.IsAConstantInt(y))
        return binary(b, LLVMMul, x, y);
    uint64_t factor = wf_llvm.ConstIntGetZExtValue(y);
    if (factor <= 1)
        return factor ? x : y;
    return factor & (factor - 1) ? binary(b, LLVMMul, x, y)
                                 : binary_by(b, LLVMShl, x, __builtin_ctzll(factor));
}

wf_ir wf_ir_mul_high(wf_builder *b, wf_ir x, wf_ir y)
{
    unsigned bits = wf_llvm.GetIntTypeWidth(type_of(x));
    LLVMTypeRef wide = wf_llvm.IntTypeInContext(b->context, 2 * bits);
    wf_ir wide_x = resize(b, x, wide, false);
    wf_ir product = binary(b, LLVMMul, wide_x, resize(b, y, wide, false));
    return resize(b, binary_by(b, LLVMLShr, product, bits), type_of(x), false);
}

static bool exceeds_type(wf_builder *b, wf_ir x, int64_t value)
{
    return type_of(x) == b->i32 && value > UINT32_MAX;
}

/* The code generator turns other constant divisors into a multiplication and a shift. */
wf_ir wf_ir_div(wf_builder *b, wf_ir x, int64_t divisor)
{
    assert(divisor > 0);
    if (exceeds_type(b, x, divisor))
        return int_like(x, 0);
    if (divisor & (divisor - 1))
        return binary_by(b, LLVMUDiv, x, divisor);
    return wf_ir_shr(b, x, int_like(x, __builtin_ctzll((uint64_t)divisor)));
}

wf_ir wf_ir_mod(wf_builder *b, wf_ir x, int64_t divisor)
{
    if (exceeds_type(b, x, divisor))
        return x;
    if (divisor & (divisor - 1))
        return wf_ir_sub(b, x, wf_ir_mul(b, wf_ir_div(b, x, divisor), int_like(x, divisor)));
    return wf_ir_and(b, x, int_like(x, divisor - 1));
}

wf_ir wf_ir_shr(wf_builder *b, wf_ir x, wf_ir y)
{
    return equals(y, 0) ? x : binary(b, LLVMLShr, x, resize(b, y, type_of(x), false));
}

wf_ir wf_ir_min(wf_builder *b, wf_ir x, wf_ir y)
{
    if (x == y || (wf_llvm.IsAConstantInt(x) && wf_llvm.IsAConstantInt(y)))
        return wf_ir_select(b, wf_ir_below(b, x, y), x, y);
    return WF_INTRINSIC(b, "llvm.umin", x, y);
}

wf_ir wf_ir_below(wf_builder *b, wf_ir x, wf_ir y)
{
    return x == y ? truth(b, false) : icmp(b, LLVMIntULT, x, y);
}

wf_ir wf_ir_equal(wf_builder *b, wf_ir x, wf_ir y)
{
    return x == y ? truth(b, true) : icmp(b, LLVMIntEQ, x, y);
}

wf_ir wf_ir_and(wf_builder *b, wf_ir x, wf_ir y)
{
    if (x == y || equals(x, 0) || equals(y, -1))
        return x;
    return equals(y, 0) || equals(x, -1) ? y : binary(b, LLVMAnd, x, y);
}

wf_ir wf_ir_or(wf_builder *b, wf_ir x, wf_ir y)
{
    if (x == y || equals(x, -1) || equals(y, 0))
        return x;
    return equals(y, -1) || equals(x, 0) ? y : binary(b, LLVMOr, x, y);
}

wf_ir wf_ir_xor(wf_builder *b, wf_ir x, wf_ir y) { return equals(y, 0) ? x : binary(b, LLVMXor, x, y); }

wf_ir wf_ir_not(wf_builder *b, wf_ir x) { return binary_by(b, LLVMXor, x, -1); }

wf_ir wf_ir_select(wf_builder *b, wf_ir condition, wf_ir yes, wf_ir no)
{
    if (yes == no || equals(condition, -1))
        return yes;
    return equals(condition, 0) ? no : wf_llvm.BuildSelect(b->at, condition, yes, no, "");
}

wf_ir wf_ir_resize(wf_builder *b, wf_ir x, wf_type type)
{
    return resize(b, x, wf_llvm_type(b, type), false);
}

/* ---- Control flow ---- */

wf_block wf_ir_new_block(wf_builder *b)
{
    return wf_llvm.AppendBasicBlockInContext(b->context, b->kernel, "");
}
wf_block wf_ir_current_block(wf_builder *b) { return wf_llvm.GetInsertBlock(b->at); }
void wf_ir_enter(wf_builder *b, wf_block block) { wf_llvm.PositionBuilderAtEnd(b->at, block); }
void wf_ir_jump(wf_builder *b, wf_block to) { wf_llvm.BuildBr(b->at, to); }

void wf_ir_branch(wf_builder *b, wf_ir condition, wf_block yes, wf_block no)
{
    wf_llvm.BuildCondBr(b->at, condition, yes, no);
}

wf_ir wf_ir_phi(wf_builder *b, wf_ir value, wf_block from)
{
    wf_ir phi = wf_llvm.BuildPhi(b->at, type_of(value), "");
    wf_ir_phi_add(b, phi, value, from);
    return phi;
}

void wf_ir_phi_add(wf_builder *b, wf_ir phi, wf_ir value, wf_block from)
{
    (void)b;
    wf_llvm.AddIncoming(phi, &value, &from, 1);
}

/* ---- The chip ---- */

static wf_ir id_below(wf_builder *b, const char *intrinsic, uint32_t limit)
{
    if (limit == 1)
        return word(b, 0);
    wf_ir id = wf_call_named(b, intrinsic, b->i32, 0, NULL);
    LLVMMetadataRef range[] = {wf_llvm.ValueAsMetadata(word(b, 0)), wf_llvm.ValueAsMetadata(word(b, limit))};
    wf_llvm.SetMetadata(id, wf_llvm.GetMDKindIDInContext(b->context, "range", strlen("range")),
                        wf_llvm.MetadataAsValue(b->context, wf_llvm.MDNodeInContext2(b->context, range, 2)));
    return id;
}

wf_ir wf_ir_thread(wf_builder *b) { return id_below(b, b->chip->thread, (uint32_t)b->block); }
wf_ir wf_ir_group(wf_builder *b, int axis) { return id_below(b, b->chip->group[axis], INT32_MAX); }
void wf_ir_barrier(wf_builder *b) { b->chip->barrier(b); }

wf_ir wf_ir_uniform(wf_builder *b, wf_ir x)
{
    return b->chip->uniform && !wf_llvm.IsAConstantInt(x) ? WF_CALL(b, b->chip->uniform, b->i32, x) : x;
}
