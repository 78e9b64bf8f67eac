#include "emit/llvm/compile.h"

#include <setjmp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "emit/llvm/access.h"
#include "emit/llvm/bitcode.h"
#include "emit/llvm/harden.h"
#include "emit/llvm/wait_states.h"

/* ---- Target machines ---- */

/* A machine builds its tables at first use, which takes longer than a small kernel does. It serves one thread
 * at a time, so idle ones wait here. */
enum { MAX_IDLE_MACHINES = 32 };

typedef struct {
    const char *chip;
    LLVMCodeGenOptLevel level;
    LLVMTargetMachineRef llvm;
} machine;

static struct {
    pthread_mutex_t lock;
    machine at[MAX_IDLE_MACHINES];
    int count;
} idle = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Generated kernels are already unrolled and in order, and gain nothing from the higher level's passes. */
static machine take_machine(wf_builder *b)
{
    machine m = {b->target->name, b->hand_written ? LLVMCodeGenLevelDefault : LLVMCodeGenLevelLess, NULL};
    wf_lock(&idle.lock);
    for (int i = idle.count - 1; i >= 0 && !m.llvm; i--) {
        if (strcmp(idle.at[i].chip, m.chip) == 0 && idle.at[i].level == m.level) {
            m = idle.at[i];
            idle.at[i] = idle.at[--idle.count];
        }
    }
    wf_unlock(&idle.lock);
    if (m.llvm)
        return m;
    LLVMTargetRef target = NULL;
    char *message = NULL;
    if (wf_llvm.GetTargetFromTriple(b->chip->triple, &target, &message)) {
        wf_builder_fail(b, WF_ERR_UNSUPPORTED, "this LLVM cannot compile for %s: %s", b->target->name,
                        message);
        wf_llvm.DisposeMessage(message);
        return m;
    }
    m.llvm = wf_llvm.CreateTargetMachine(target, b->chip->triple, b->target->name, b->target->llvm_features,
                                         m.level, LLVMRelocPIC, LLVMCodeModelDefault);
    return m;
}

static void return_machine(machine m)
{
    wf_lock(&idle.lock);
    bool kept = idle.count < MAX_IDLE_MACHINES;
    if (kept)
        idle.at[idle.count++] = m;
    wf_unlock(&idle.lock);
    if (!kept)
        wf_llvm.DisposeTargetMachine(m.llvm);
}

/* ---- Passes ---- */

static void use_layout(LLVMModuleRef module, machine m)
{
    LLVMTargetDataRef layout = wf_llvm.CreateTargetDataLayout(m.llvm);
    wf_llvm.SetModuleDataLayout(module, layout);
    wf_llvm.DisposeTargetData(layout);
}

static void run_passes(wf_builder *b, machine m, LLVMModuleRef module, const char *pipeline)
{
    if (b->status != WF_OK)
        return;
    LLVMPassBuilderOptionsRef options = wf_llvm.CreatePassBuilderOptions();
    wf_llvm.PassBuilderOptionsSetLoopVectorization(options, false);
    wf_llvm.PassBuilderOptionsSetLoopInterleaving(options, false);
    LLVMErrorRef error = wf_llvm.RunPasses(module, pipeline, m.llvm, options);
    wf_llvm.DisposePassBuilderOptions(options);
    if (error) {
        char *message = wf_llvm.GetErrorMessage(error);
        wf_builder_fail(b, WF_ERR_COMPILE, "LLVM: %s", message);
        wf_llvm.DisposeErrorMessage(message);
    }
}

void wf_run_passes(wf_builder *b, LLVMModuleRef module, const char *pipeline)
{
    machine m = take_machine(b);
    if (!m.llvm)
        return;
    use_layout(module, m);
    run_passes(b, m, module, pipeline);
    return_machine(m);
}

static const char *pipeline_for(const wf_builder *b)
{
    if (b->hand_written)
        return "always-inline,default<O2>";
    if (b->calls_library)
        return "always-inline,function(sroa,early-cse,sccp,simplifycfg,instsimplify,adce),globaldce";
    return "function(early-cse,adce)";
}

/* Anything still called would be an undefined symbol, or need a stack. */
static void refuse_calls(wf_builder *b)
{
    for (wf_ir f = wf_llvm.GetFirstFunction(b->module); f; f = wf_llvm.GetNextFunction(f)) {
        size_t length = 0;
        const char *name = wf_llvm.GetValueName2(f, &length);
        if (f == b->kernel || wf_llvm.GetIntrinsicID(f) || !wf_llvm.GetFirstUse(f) ||
            strcmp(name, "__nvvm_reflect") == 0)
            continue;
        wf_builder_fail(b, WF_ERR_COMPILE, "the device code calls '%.200s', which %s", name,
                        wf_llvm.IsDeclaration(f) ? "is not defined" : "cannot be inlined; is it recursive?");
    }
}

/* The kernels of a program share one file, and each may bring its own copy of a table. */
static void qualify_globals(wf_builder *b)
{
    size_t length = 0;
    const char *kernel = wf_llvm.GetValueName2(b->kernel, &length);
    int count = 0;
    for (wf_ir g = wf_llvm.GetFirstGlobal(b->module); g; g = wf_llvm.GetNextGlobal(g)) {
        char name[256];
        (void)snprintf(name, sizeof name, "data%d_%.200s", count++, kernel);
        if (wf_llvm.GetLinkage(g) == LLVMInternalLinkage)
            wf_llvm.SetValueName2(g, name, strlen(name));
    }
}

static void optimise(wf_kernel_code *k, machine m)
{
    wf_builder *b = k->builder;
    use_layout(b->module, m);
    if (b->calls_library)
        wf_link_math_library(b);
    if (b->calls_library || b->hand_written)
        wf_bitcode_internalise(b, b->module, b->kernel);
    b->chip->mark_kernel(b);
    run_passes(b, m, b->module, pipeline_for(b));
    if (b->has_tiles)
        run_passes(b, m, b->module, "function(loop-mssa(licm),early-cse)");
    refuse_calls(b);
    qualify_globals(b);
    wf_harden(b);
    wf_localise_addresses(b);
}

/* ---- Surviving LLVM's fatal errors ---- */

static _Thread_local struct {
    jmp_buf exit;
    wf_builder *builder;
} escape;

/* For a thread that is not ours, LLVM ends the process once this returns, as it would have without us. It
 * then prints nothing, so the reason goes to the log. */
static void on_fatal_error(const char *reason)
{
    if (!escape.builder) {
        wf_log(WF_LOG_WARNING, "LLVM is ending the process: %s", reason);
        return;
    }
    wf_builder_fail(escape.builder, WF_ERR_COMPILE, "LLVM cannot compile this for %s: %.400s",
                    escape.builder->target->name, reason);
    longjmp(escape.exit, 1);
}

static void install_handler(void) { wf_llvm.InstallFatalErrorHandler(on_fatal_error); }

/* ---- Code ---- */

/* The code generator takes and releases megabytes at the top of the heap. malloc would return them to the
 * kernel and fault them in again, for a quarter of a small kernel's time. One block of ours above them stops
 * that, and leaves malloc's settings alone. Larger blocks would be mapped apart from the heap. */
static void hold_heap(void)
{
    enum { BLOCKS = 80, BLOCK_BYTES = 64 << 10 };
    static void *_Atomic top;
    void *volatile below[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        below[i] = malloc(BLOCK_BYTES);
    free(atomic_exchange(&top, malloc(BLOCK_BYTES)));
    for (int i = 0; i < BLOCKS; i++)
        free(below[i]);
}

static void generate(wf_kernel_code *k, machine m)
{
    char *message = NULL;
    wf_builder *b = k->builder;
    LLVMCodeGenFileType kind = b->chip->assembly ? LLVMAssemblyFile : LLVMObjectFile;
    if (wf_llvm.TargetMachineEmitToMemoryBuffer(m.llvm, b->module, kind, &message, &k->object)) {
        wf_builder_fail(b, WF_ERR_COMPILE, "LLVM: %s", message);
        wf_llvm.DisposeMessage(message);
    }
    if (b->status == WF_OK)
        wf_restore_wait_states(b, &k->object);
}

static wf_status status_of(const wf_builder *b)
{
    return b->status == WF_OK ? WF_OK : wf_fail(b->status, "%s", b->message);
}

/* An intrinsic may ask for an instruction that the chip lacks, and LLVM has bugs. After a jump, the context
 * and the machine are beyond releasing. */
static wf_status run_step(wf_batch *batch, wf_kernel_code *k, void (*step)(wf_kernel_code *k, machine m))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    wf_builder_take_diagnostics(k->builder);
    escape.builder = k->builder;
    if (setjmp(escape.exit) == 0) {
        machine m = take_machine(k->builder);
        if (m.llvm) {
            step(k, m);
            return_machine(m);
        }
    } else {
        batch->context = NULL;
    }
    escape.builder = NULL;
    return status_of(k->builder);
}

/* Each kernel is optimised in a module of its own, and then the generated ones move into the first of them.
 * An intrinsic's code has another level, and may define anything, so it stays alone. */
static wf_status optimise_and_merge(wf_batch *batch, wf_kernel_code *kernels, bool keep_ir)
{
    uint32_t shared = batch->end;
    for (uint32_t i = batch->first; i < batch->end; i++) {
        wf_builder *b = kernels[i].builder;
        WF_TRY(run_step(batch, &kernels[i], optimise));
        if (keep_ir)
            kernels[i].ir = wf_llvm.PrintModuleToString(b->module);
        if (!b->hand_written && shared == batch->end)
            shared = i;
        kernels[i].holder = b->hand_written ? i : shared;
        if (kernels[i].holder != i && wf_llvm.LinkModules2(kernels[shared].builder->module, b->module))
            return wf_fail(WF_ERR_COMPILE, "%s cannot join the other kernels (%s)", b->name, b->message);
    }
    return WF_OK;
}

wf_status wf_compile_batch(wf_batch *batch, wf_kernel_code *kernels, bool keep_ir)
{
    WF_TRY(optimise_and_merge(batch, kernels, keep_ir));
    hold_heap();
    for (uint32_t i = batch->first; i < batch->end; i++)
        if (kernels[i].holder == i)
            WF_TRY(run_step(batch, &kernels[i], generate));
    wf_batch_close(batch, kernels);
    return WF_OK;
}

void wf_batch_close(wf_batch *batch, const wf_kernel_code *kernels)
{
    if (!batch->context)
        return;
    for (uint32_t i = batch->first; i < batch->end; i++)
        wf_builder_close(kernels[i].builder);
    wf_llvm.ContextDispose(batch->context); /* and with it the modules */
    batch->context = NULL;
}
