/* libraries.c: how the compiler lives with LLVM, comgr, ocml and its host. A library is opened once in a
 * process, so each case runs in a process of its own, whose output must stay empty. */
#include <dlfcn.h>
#include <elf.h>
#include <glob.h>
#include <malloc.h>
#include <signal.h>
#include <sys/wait.h>

#include "tests/emit/faulty_comgr.h"
#include "tests/emit/harness.h"

#define ONE_KERNEL "x = input f32[64]\ny = add(x, 1)\noutput y\n"
#define TWO_KERNELS ONE_KERNEL "a = input f32[8, 300]\nb = softmax(a)\noutput b\n"
#define NEEDS_LIBRARY "x = input f32[64]\ny = sin(x)\noutput y\n"

/* Gives the code object if `code` is not NULL. */
static wf_status compile(const char *text, const char *target, char **code, size_t *length)
{
    wf_trace *trace = NULL;
    wf_program *program = NULL;
    wf_compile_options options = {.size = sizeof options, .target = target, .flags = WF_NO_CACHE};
    CHECK_EQ(wf_trace_parse(text, strlen(text), "test", &trace), WF_OK);
    wf_status status = wf_compile(trace, &options, &program);
    if (status == WF_OK && code)
        status = wf_show(program, NULL, 0, WF_VIEW_CODE, code, length);
    wf_program_free(program);
    wf_trace_free(trace);
    return status;
}

static void refused(const char *text, const char *target, wf_status status, const char *words)
{
    CHECK_EQ(compile(text, target, NULL, NULL), status);
    CHECK_CONTAINS(wf_last_error(), words);
}

static void adds_one(void)
{
    array x = array_of(WF_F32, (number[]){1, 2}, 2);
    for (const char *const *device = devices(); *device; device++)
        EXPECT((setting){*device, WF_NO_CACHE, 0}, "add(a, 1)", &x, 1, (number[]){2, 3});
    free(x.bytes);
}

/* ---- Libraries that are missing or wrong ---- */

static void missing_libraries(void)
{
    setenv("WAVEFUSE_LLVM_LIBRARY", "/nonexistent/libLLVM.so", 1);
    refused(ONE_KERNEL, "gfx942", WF_ERR_LIBRARY, "/nonexistent/libLLVM.so");
    setenv("WAVEFUSE_LLVM_LIBRARY", "libm.so.6", 1);
    refused(ONE_KERNEL, "gfx942", WF_ERR_LIBRARY, "is not LLVM");
    unsetenv("WAVEFUSE_LLVM_LIBRARY");
    setenv("WAVEFUSE_COMGR_LIBRARY", "/nonexistent/comgr.so", 1);
    refused(ONE_KERNEL, "gfx942", WF_ERR_LIBRARY, "cannot open comgr");
    setenv("WAVEFUSE_COMGR_LIBRARY", "libm.so.6", 1);
    refused(ONE_KERNEL, "gfx942", WF_ERR_LIBRARY, "lacks amd_comgr_");
    unsetenv("WAVEFUSE_COMGR_LIBRARY");
    setenv("WAVEFUSE_OCML_BITCODE", "/nonexistent/ocml.bc", 1);
    setenv("WAVEFUSE_LIBDEVICE_BITCODE", "/nonexistent/libdevice.bc", 1);
    refused(NEEDS_LIBRARY, "gfx942", WF_ERR_LIBRARY, "needs ocml.bc");
    refused(NEEDS_LIBRARY, "sm_90", WF_ERR_LIBRARY, "needs libdevice.10.bc");
    adds_one();
    unsetenv("WAVEFUSE_OCML_BITCODE");
    CHECK_EQ(compile(NEEDS_LIBRARY, "gfx942", NULL, NULL), WF_OK);
    setenv("WAVEFUSE_LIBDEVICE_BITCODE", WF_SOURCE_DIR "/LICENSE", 1);
    refused(NEEDS_LIBRARY, "sm_90", WF_ERR_COMPILE, "is not bitcode");
}

static void no_temporary_folder(void)
{
    setenv("TMPDIR", "/dev/null/none", 1);
    refused(ONE_KERNEL, "gfx942", WF_ERR_COMPILE, "TMPDIR");
    unsetenv("TMPDIR");
    adds_one();
}

/* ---- comgr ---- */

/* Its file name makes it pass for the host's own copy. */
static faulty_comgr_state *load_faulty_comgr(void)
{
    return dlsym(dlopen(FAULTY_COMGR, RTLD_NOW | RTLD_LOCAL), "faulty_comgr");
}

static void comgr_faults(void)
{
    faulty_comgr_state *comgr = load_faulty_comgr();
    long call = 1;
    for (;; call++) {
        comgr->failing_call = call;
        wf_status status = compile(TWO_KERNELS, "gfx1151", NULL, NULL);
        CHECK_EQ(comgr->live_handles, 0);
        CHECK_EQ(status, comgr->failing_call ? WF_OK : WF_ERR_COMPILE);
        if (comgr->failing_call)
            break;
        CHECK_CONTAINS(wf_last_error(), "comgr failed");
    }
    CHECK_EQ(call, 17); /* 4 for each object, and 8 for the link */
    CHECK_CONTAINS(comgr->first_isa, "amdgcn-amd-amdhsa--gfx1151");
    comgr->failing_call = 0;
    const size_t checked[] = {EI_ABIVERSION, offsetof(Elf64_Ehdr, e_type), offsetof(Elf64_Ehdr, e_flags),
                              offsetof(Elf64_Ehdr, e_shoff) + 5};
    for (size_t i = 0; i < COUNT(checked); i++) {
        comgr->damaged_at = checked[i];
        refused(ONE_KERNEL, "gfx942", WF_ERR_COMPILE, "comgr's result");
    }
}

static void comgr_versions(void)
{
    faulty_comgr_state *comgr = load_faulty_comgr();
    comgr->major = 4;
    refused(ONE_KERNEL, "gfx942", WF_ERR_LIBRARY, "comgr 4.0 is not supported");
    comgr->major = 3;
    adds_one();
}

/* HIP learns a module's kernels from comgr, which must merge the notes of the objects that were linked. */
static void comgr_finds_every_kernel(void)
{
    typedef struct {
        uint64_t handle;
    } handle;
    const char *named = getenv("WAVEFUSE_COMGR_LIBRARY");
    void *comgr = dlopen(named ? named : REAL_COMGR, RTLD_NOW | RTLD_LOCAL);
#define COMGR(name, ...) ((int (*)(__VA_ARGS__))dlsym(comgr, "amd_comgr_" #name))
    char *code = NULL;
    size_t length = 0, count = 0;
    handle data, root, kernels;
    CHECK_EQ(compile(TWO_KERNELS, "gfx90a", &code, &length), WF_OK);
    CHECK_EQ(COMGR(create_data, int, handle *)(8, &data), 0);
    CHECK_EQ(COMGR(set_data, handle, size_t, const char *)(data, length, code), 0);
    CHECK_EQ(COMGR(get_data_metadata, handle, handle *)(data, &root), 0);
    CHECK_EQ(COMGR(metadata_lookup, handle, const char *, handle *)(root, "amdhsa.kernels", &kernels), 0);
    CHECK_EQ(COMGR(get_metadata_list_size, handle, size_t *)(kernels, &count), 0);
    CHECK_EQ(count, 2);
    CHECK_EQ(code[EI_ABIVERSION], 3);
    CHECK(!memmem(code, length, "hidden_", strlen("hidden_")));
    COMGR(destroy_metadata, handle)(kernels);
    COMGR(destroy_metadata, handle)(root);
    COMGR(release_data, handle)(data);
    wf_free(code);
}

/* ---- The host ---- */

static void on_signal(int number_of_signal) { (void)number_of_signal; }

static void signals_stay(void)
{
    struct sigaction before[NSIG] = {0}, after;
    stack_t stack_before, stack_after;
    signal(SIGINT, on_signal);
    signal(SIGPIPE, SIG_IGN);
    sigaltstack(NULL, &stack_before);
    for (int i = 1; i < NSIG; i++)
        sigaction(i, NULL, &before[i]);
    for (int turn = 0; turn < 2; turn++) {
        CHECK_EQ(compile(TWO_KERNELS, "gfx942", NULL, NULL), WF_OK);
        for (int i = 1; i < NSIG; i++)
            CHECKF(sigaction(i, NULL, &after) != 0 || after.sa_handler == before[i].sa_handler, "signal %d",
                   i);
        sigaltstack(NULL, &stack_after);
        CHECK(stack_after.ss_sp == stack_before.ss_sp && stack_after.ss_flags == stack_before.ss_flags);
    }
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
    adds_one();
}

static void other_llvm_later(void)
{
    adds_one();
    load_other_llvms();
    adds_one();
}

static long compile_count = 100;

/* The bytes kept by `compile_count` compiles, after a few to warm up. With `comgr`, each stops short of the
 * link. */
static long bytes_kept(faulty_comgr_state *comgr)
{
    size_t start = 0;
    for (long i = -20; i < compile_count; i++) {
        char text[128];
        sprintf(text, "x = input f32[64]\ny = %s(add(x, %ld))\noutput y\n", i % 10 ? "neg" : "sin", i + 100);
        if (comgr)
            comgr->failing_call = 1;
        CHECK_EQ(compile(text, "gfx942", NULL, NULL), comgr ? WF_ERR_COMPILE : WF_OK);
        start = i < 0 ? mallinfo2().uordblks : start;
    }
    return (long)(mallinfo2().uordblks - start);
}

enum { ALLOCATOR_SLACK = 64 * 1024 };

static void code_generation_keeps_nothing(void)
{
    long kept = bytes_kept(load_faulty_comgr());
    CHECKF(kept < ALLOCATOR_SLACK, "%ld compiles kept %ld bytes", compile_count, kept);
}

/* comgr keeps some of each link for any caller: about 150 bytes in version 2.4, and 1,500 in 2.8. */
static void links_keep_little(void)
{
    long kept = bytes_kept(NULL);
    CHECKF(kept < ALLOCATOR_SLACK + 2000 * compile_count, "%ld links kept %ld bytes", compile_count, kept);
}

static void run_alone(const char *name, void (*test)(void))
{
    FILE *output = tmpfile();
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(output), STDOUT_FILENO);
        dup2(fileno(output), STDERR_FILENO);
        check_failures = 0;
        test();
        exit(check_status());
    }
    int status = 0;
    char text[4096] = "";
    waitpid(child, &status, 0);
    fseek(output, 0, SEEK_SET);
    size_t length = fread(text, 1, sizeof text - 1, output);
    CHECKF(status == 0 && length == 0, "%s ended with status %#x and said:\n%s", name, (unsigned)status,
           text);
    fclose(output);
}

/* The argument is the number of compiles over which memory must stay flat. */
int main(int argc, char **argv)
{
    if (argc > 1)
        compile_count = strtol(argv[1], NULL, 10);
#define RUN(test) run_alone(#test, test)
    if (!getenv("WAVEFUSE_COMGR_LIBRARY")) {
        RUN(missing_libraries);
        RUN(comgr_faults);
        RUN(comgr_versions);
        RUN(code_generation_keeps_nothing);
    }
    RUN(no_temporary_folder);
    RUN(comgr_finds_every_kernel);
    RUN(signals_stay);
    RUN(other_llvm_first);
    RUN(other_llvm_later);
    RUN(links_keep_little);
    return check_status();
}
