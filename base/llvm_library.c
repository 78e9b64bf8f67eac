#include "base/llvm_library.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/library.h"
#include "base/lock.h"

#define OVERRIDE "WAVEFUSE_LLVM_LIBRARY"

static void *_Atomic library;

/* ---- Exit ---- */

static atomic_bool exiting;

static void close_for_exit(void)
{
    exiting = true;
    wf_run_alone();
    wf_allow_fork();
}

/* `exit` calls the newest handler first, and LLVM keeps adding destructors: as it loads, and when it first
 * uses some of its tables. A handler is never removed, so ours is added again ever less often. */
static void stay_ahead_of_destructors(void)
{
    static atomic_uint_fast64_t uses;
    uint_fast64_t count = ++uses;
    if ((count & (count - 1)) == 0 && !exiting)
        (void)atexit(close_for_exit);
}

static void on_main_thread_end(void *unused)
{
    (void)unused;
    close_for_exit();
}

/* What C++ compilers call for a thread_local object. */
int __cxa_thread_atexit_impl(void (*)(void *), void *, void *); // NOLINT(bugprone-reserved-identifier)

/* The main thread's own destructors run only when it calls `exit`, and then before every handler. That also
 * covers the destructors which LLVM is adding at that very moment. */
__attribute__((constructor)) static void watch_main_thread(void)
{
    if (gettid() == getpid())
        __cxa_thread_atexit_impl(on_main_thread_end, NULL, (void *)&exiting);
}

/* ---- Opening ---- */

static void *open_file(void)
{
    const char *named = secure_getenv(OVERRIDE);
    if (named && *named)
        return wf_library_open(named);
    void *handle = wf_library_open(WF_LLVM_LIBRARY);
    return handle ? handle : wf_library_open(strrchr(WF_LLVM_LIBRARY, '/') + 1);
}

static unsigned major_version(void *handle)
{
    void (*get)(unsigned *, unsigned *, unsigned *) = dlsym(handle, "LLVMGetVersion");
    unsigned major = 0;
    if (get)
        get(&major, NULL, NULL);
    return major;
}

static bool initialise_target(void *handle, const char *target)
{
    static const char *const parts[] = {"TargetInfo", "Target", "TargetMC", "AsmPrinter", "Disassembler"};
    for (size_t i = 0; i < WF_COUNT(parts); i++) {
        char name[64];
        (void)snprintf(name, sizeof name, "LLVMInitialize%s%s", target, parts[i]);
        void (*initialise)(void) = dlsym(handle, name);
        if (!initialise)
            return false;
        initialise();
    }
    return true;
}

static wf_status open_library(void)
{
    void *handle = open_file();
    if (!handle)
        return wf_fail(WF_ERR_LIBRARY, "cannot open LLVM %d: %s; install it, or set " OVERRIDE " to its path",
                       WF_LLVM_MAJOR, dlerror());
    if (major_version(handle) != WF_LLVM_MAJOR)
        return wf_fail(WF_ERR_LIBRARY,
                       "the library opened is not LLVM %d, which wavefuse was built for; check " OVERRIDE,
                       WF_LLVM_MAJOR);
    if (!initialise_target(handle, "AMDGPU"))
        return wf_fail(WF_ERR_LIBRARY, "this LLVM has no AMDGPU target; set " OVERRIDE " to one that has");
    initialise_target(handle, "NVPTX"); /* optional, and it has no disassembler */
    (void)atexit(close_for_exit);
    library = handle;
    return WF_OK;
}

static wf_status open_once(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    wf_lock(&lock);
    wf_status status = library ? WF_OK : open_library();
    wf_unlock(&lock);
    return status;
}

/* Ends the section that the caller began, unless LLVM can be used. */
static wf_status admit(void)
{
    if (!library)
        stay_ahead_of_destructors();
    wf_status status = exiting   ? wf_fail(WF_ERR_LIBRARY, "the process is exiting, and LLVM with it")
                       : library ? WF_OK
                                 : open_once();
    if (status != WF_OK)
        wf_allow_fork();
    return status;
}

wf_status wf_llvm_enter(void)
{
    wf_defer_fork();
    return admit();
}

wf_status wf_llvm_enter_alone(void)
{
    wf_run_alone();
    return admit();
}

void wf_llvm_leave(void)
{
    stay_ahead_of_destructors();
    wf_allow_fork();
}

wf_status wf_llvm_bind(const char *names, void *pointers)
{
    const char *missing = wf_library_bind(library, names, pointers);
    return missing ? wf_fail(WF_ERR_LIBRARY, "this LLVM lacks %s; check " OVERRIDE, missing) : WF_OK;
}

const char *wf_llvm_path(void)
{
    const char *named = secure_getenv(OVERRIDE);
    return named && access(named, R_OK) == 0 ? named : WF_LLVM_LIBRARY;
}
