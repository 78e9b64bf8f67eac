/* libraries.c: how the compiler lives with LLVM and the maths libraries. */
#include <dlfcn.h>
#include <glob.h>
#include <malloc.h>

#include "tests/emit/alone.h"

#define NEEDS_LIBRARY "x = input f32[64]\ny = sin(x)\noutput y\n"

static void missing_libraries(void)
{
    setenv("WAVEFUSE_LLVM_LIBRARY", "/nonexistent/libLLVM.so", 1);
    refused(ONE_KERNEL, "gfx942", 0, WF_ERR_LIBRARY, "/nonexistent/libLLVM.so");
    setenv("WAVEFUSE_LLVM_LIBRARY", "libm.so.6", 1);
    refused(ONE_KERNEL, "gfx942", 0, WF_ERR_LIBRARY, "is not LLVM");
    unsetenv("WAVEFUSE_LLVM_LIBRARY");
    setenv("WAVEFUSE_COMGR_LIBRARY", "/nonexistent/comgr.so", 1);
    setenv("WAVEFUSE_OCML_BITCODE", "/nonexistent/ocml.bc", 1);
    setenv("WAVEFUSE_LIBDEVICE_BITCODE", "/nonexistent/libdevice.bc", 1);
    refused(NEEDS_LIBRARY, "gfx942", 0, WF_ERR_LIBRARY, "needs ocml.bc");
    refused(NEEDS_LIBRARY, "sm_90", 0, WF_ERR_LIBRARY, "needs libdevice.10.bc");
    adds_one(0);
    unsetenv("WAVEFUSE_OCML_BITCODE");
    CHECK_EQ(compile(NEEDS_LIBRARY, "gfx942", 0, NULL), WF_OK);
    setenv("WAVEFUSE_LIBDEVICE_BITCODE", WF_SOURCE_DIR "/LICENSE", 1);
    refused(NEEDS_LIBRARY, "sm_90", 0, WF_ERR_COMPILE, "is not bitcode");
}

/* Every LLVM that is installed, which includes comgr's where that is a shared library. */
static void load_other_llvms(void)
{
    glob_t found;
    if (glob("/usr/lib/*/libLLVM-[0-9][0-9].so*", 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        CHECKF(dlopen(found.gl_pathv[i], RTLD_LAZY | RTLD_GLOBAL), "%s", dlerror());
    globfree(&found);
}

static void other_llvm_first(void)
{
    load_other_llvms();
    adds_one(0);
    adds_one(WF_LINK_WITH_COMGR);
}

static void other_llvm_later(void)
{
    adds_one(WF_LINK_WITH_COMGR);
    other_llvm_first();
}

static long compile_count = 100;

static void compiles_keep_nothing(void)
{
    enum { WARM_UP = 20, ALLOCATOR_SLACK = 64 * 1024 };
    size_t start = 0;
    for (long i = -WARM_UP; i < compile_count; i++) {
        char text[128];
        sprintf(text, "x = input f32[64]\ny = %s(add(x, %ld))\noutput y\n", i % 10 ? "neg" : "sin", i + 100);
        CHECK_EQ(compile(text, "gfx942", 0, NULL), WF_OK);
        start = i < 0 ? mallinfo2().uordblks : start;
    }
    long kept = (long)(mallinfo2().uordblks - start);
    CHECKF(kept < ALLOCATOR_SLACK, "%ld compiles kept %ld bytes", compile_count, kept);
}

/* The argument is the number of compiles over which memory must stay flat. */
int main(int argc, char **argv)
{
    if (argc > 1)
        compile_count = strtol(argv[1], NULL, 10);
    RUN(missing_libraries);
    RUN(other_llvm_first);
    RUN(other_llvm_later);
    RUN(compiles_keep_nothing);
    return check_status();
}
