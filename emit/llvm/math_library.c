/* math_library.c: ocml and libdevice, the vendors' bitcode for the hard functions. Each is looked for when a
 * kernel first needs it, and its bytes are then kept. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/lock.h"
#include "emit/llvm/arithmetic.h"
#include "emit/llvm/bitcode.h"

#ifndef WF_OCML_BITCODE
#define WF_OCML_BITCODE NULL
#endif

static const struct library {
    const char *prefix, *f32_suffix, *f64_suffix;
    const char *file_variable, *built_with;
    const char *root_variable, *usual_root, *under_root;
    const char *package;
} libraries[] = {
    [WF_OCML] = {"__ocml_", "_f32", "_f64", "WAVEFUSE_OCML_BITCODE", WF_OCML_BITCODE, "ROCM_PATH",
                 "/opt/rocm", "/amdgcn/bitcode/ocml.bc", "rocm-device-libs"},
    [WF_LIBDEVICE] = {"__nv_", "f", "", "WAVEFUSE_LIBDEVICE_BITCODE", NULL, "CUDA_HOME", "/usr/local/cuda",
                      "/nvvm/libdevice/libdevice.10.bc", "the CUDA toolkit"},
};

wf_ir wf_call_library(wf_builder *b, const char *function, int count, const wf_ir *x)
{
    const struct library *library = &libraries[b->chip->library];
    char name[32];
    (void)snprintf(name, sizeof name, "%s%s%s", library->prefix, function,
                   type_of(x[0]) == b->f64 ? library->f64_suffix : library->f32_suffix);
    b->calls_library = true;
    return wf_call_named(b, name, type_of(x[0]), count, x);
}

static bool try_path(char path[PATH_MAX], const char *root, const char *rest)
{
    return root && snprintf(path, PATH_MAX, "%s%s", root, rest) < PATH_MAX && access(path, R_OK) == 0;
}

static bool locate(const struct library *library, char path[PATH_MAX])
{
    const char *named = secure_getenv(library->file_variable);
    if (named && *named)
        return try_path(path, named, "");
    return try_path(path, library->built_with, "") ||
           try_path(path, secure_getenv(library->root_variable), library->under_root) ||
           try_path(path, library->usual_root, library->under_root);
}

bool wf_math_library_path(const wf_chip *chip, char path[PATH_MAX])
{
    return locate(&libraries[chip->library], path);
}

static LLVMMemoryBufferRef contents(wf_math_library which)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static LLVMMemoryBufferRef files[WF_COUNT(libraries)];
    wf_lock(&lock);
    char path[PATH_MAX];
    char *message = NULL;
    if (!files[which] && locate(&libraries[which], path) &&
        wf_llvm.CreateMemoryBufferWithContentsOfFile(path, &files[which], &message))
        wf_llvm.DisposeMessage(message);
    LLVMMemoryBufferRef file = files[which];
    wf_unlock(&lock);
    return file;
}

/* ocml reads its settings from constants that it leaves undefined. */
static void define_ocml_settings(wf_builder *b)
{
    const struct {
        const char *name;
        unsigned value;
    } settings[] = {
        {"__oclc_finite_only_opt", false},
        {"__oclc_unsafe_math_opt", false},
        {"__oclc_daz_opt", false},
        {"__oclc_correctly_rounded_sqrt32", true},
        {"__oclc_wavefrontsize64", b->target->wave_size == 64},
        {"__oclc_ISA_version", b->target->isa_version},
    };
    for (size_t i = 0; i < WF_COUNT(settings); i++) {
        wf_ir global = wf_llvm.GetNamedGlobal(b->module, settings[i].name);
        if (global)
            wf_llvm.SetInitializer(
                global, wf_llvm.ConstInt(wf_llvm.GlobalGetValueType(global), settings[i].value, false));
    }
}

void wf_link_math_library(wf_builder *b)
{
    const struct library *library = &libraries[b->chip->library];
    const char *name = strrchr(library->under_root, '/') + 1;
    LLVMMemoryBufferRef file = contents(b->chip->library);
    if (!file) {
        wf_builder_fail(b, WF_ERR_LIBRARY,
                        "this trace needs %s, which was not found; install %s, or set %s or %s", name,
                        library->package, library->root_variable, library->file_variable);
        return;
    }
    LLVMModuleRef module =
        wf_bitcode_read(b, name, wf_llvm.GetBufferStart(file), wf_llvm.GetBufferSize(file), true);
    if (!module)
        return;
    /* The linker takes only what is used of such functions. */
    for (wf_ir f = wf_llvm.GetFirstFunction(module); f; f = wf_llvm.GetNextFunction(f))
        if (!wf_llvm.IsDeclaration(f) && wf_llvm.GetLinkage(f) == LLVMExternalLinkage)
            wf_llvm.SetLinkage(f, LLVMLinkOnceODRLinkage);
    if (wf_bitcode_link(b, name, module) && b->chip->library == WF_OCML)
        define_ocml_settings(b);
}
