/* unit.c: compiles a program's kernels side by side, and joins them into one file.
 *
 * No thread outlives the unit that started it. A thread enters LLVM to build one kernel or to compile one, so
 * a fork or an exit waits for no more than that.
 */
#include "emit/unit.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "emit/llvm/bitcode.h"
#include "emit/llvm/code_object.h"
#include "emit/llvm/comgr.h"
#include "emit/llvm/compile.h"
#include "emit/llvm/link.h"

enum { MAX_HELPERS = 7, HELPER_STACK_BYTES = 8 << 20 };

typedef struct {
    wf_builder *builder;
    LLVMMemoryBufferRef code;
    char *ir;
} kernel;

struct wf_unit {
    const wf_target *target;
    uint32_t flags;
    wf_builder *building;
    kernel *kernels;
    size_t count, capacity;
    bool keep_ir;
    atomic_size_t next; /* the first kernel that no thread has taken */
};

/* ---- Threads ---- */

/* The host's signals are not for our threads. A thread that cannot start only costs time. */
static bool start_thread(pthread_t *thread, void *(*work)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, HELPER_STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, &attributes, work, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

static size_t processor_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 1;
}

static void *compile_kernels(void *argument)
{
    wf_unit *unit = argument;
    for (size_t i = unit->next++; i < unit->count; i = unit->next++) {
        kernel *k = &unit->kernels[i];
        if (wf_llvm_enter() != WF_OK) {
            wf_builder_fail(k->builder, WF_ERR_LIBRARY, "%s", wf_last_error());
            continue;
        }
        k->code = wf_compile_kernel(k->builder, unit->keep_ir ? &k->ir : NULL);
        wf_llvm_leave();
    }
    return NULL;
}

wf_status wf_unit_compile(wf_unit *unit)
{
    pthread_t helpers[MAX_HELPERS];
    size_t started = 0;
    size_t waiting = unit->count - unit->next;
    size_t threads = waiting > 1 ? processor_count() : 1;
    while (started < MAX_HELPERS && started + 1 < threads && started + 1 < waiting &&
           start_thread(&helpers[started], compile_kernels, unit))
        started++;
    compile_kernels(unit);
    while (started)
        pthread_join(helpers[--started], NULL);
    unit->next = unit->count;
    for (size_t i = 0; i < unit->count; i++)
        if (!unit->kernels[i].code)
            return wf_fail(unit->kernels[i].builder->status, "%s", unit->kernels[i].builder->message);
    return WF_OK;
}

/* ---- Building ---- */

wf_status wf_unit_new(const wf_target *target, uint32_t flags, bool keep_ir, wf_unit **unit)
{
    *unit = NULL;
    wf_unit *made = wf_calloc(1, sizeof *made);
    if (!made)
        return wf_out_of_memory();
    made->target = target;
    made->flags = flags;
    made->keep_ir = keep_ir;
    *unit = made;
    return WF_OK;
}

static void release_kernel(kernel *k)
{
    if (wf_llvm_enter() == WF_OK) { /* else the process is exiting */
        wf_builder_close(k->builder);
        if (k->code)
            wf_llvm.DisposeMemoryBuffer(k->code);
        wf_llvm.DisposeMessage(k->ir);
        wf_llvm_leave();
    }
    free(k->builder);
}

static void discard_kernel(wf_unit *unit)
{
    wf_builder_close(unit->building);
    free(unit->building);
    unit->building = NULL;
    wf_llvm_leave();
}

void wf_unit_free(wf_unit *unit)
{
    if (!unit)
        return;
    if (unit->building)
        discard_kernel(unit);
    for (size_t i = 0; i < unit->count; i++)
        release_kernel(&unit->kernels[i]);
    free(unit->kernels);
    free(unit);
}

wf_status wf_unit_begin_kernel(wf_unit *unit, const wf_kernel_signature *signature, wf_builder **b)
{
    assert(!unit->building);
    if (unit->count == unit->capacity) {
        size_t larger = (2 * unit->capacity) + 4;
        kernel *moved = wf_realloc(unit->kernels, larger * sizeof *moved);
        if (!moved)
            return wf_out_of_memory();
        unit->kernels = moved;
        unit->capacity = larger;
    }
    WF_TRY(wf_llvm_begin());
    *b = unit->building = wf_builder_new(unit->target, unit->flags, signature);
    if (*b)
        return WF_OK;
    wf_llvm_leave();
    return wf_out_of_memory();
}

/* Code generation takes malformed IR as licence to crash. */
static void verify(wf_builder *b)
{
    char *problem = NULL;
    if (b->status == WF_OK && wf_llvm.VerifyModule(b->module, LLVMReturnStatusAction, &problem))
        wf_builder_fail(b, WF_ERR_COMPILE, "a bug in wavefuse made malformed IR: %s", problem);
    wf_llvm.DisposeMessage(problem);
}

wf_status wf_unit_end_kernel(wf_unit *unit, wf_builder *b)
{
    wf_builder_finish(b);
    verify(b);
    if (b->status != WF_OK) {
        wf_status status = wf_fail(b->status, "%s", b->message);
        discard_kernel(unit);
        return status;
    }
    unit->kernels[unit->count++] = (kernel){.builder = b};
    unit->building = NULL;
    wf_llvm_leave();
    return WF_OK;
}

/* ---- Joining ---- */

static wf_bytes code_of(const kernel *k)
{
    return (wf_bytes){wf_llvm.GetBufferStart(k->code), wf_llvm.GetBufferSize(k->code)};
}

wf_status wf_unit_resources(const wf_unit *unit, uint32_t number, wf_kernel_info *info)
{
    return wf_chip_of(unit->target)->assembly ? WF_OK
                                              : wf_read_kernel_info(code_of(&unit->kernels[number]), info);
}

/* Moves the text, with its NUL, into the arena. */
static const char *keep_text(wf_text *text, wf_arena *arena)
{
    wf_text_append(text, "", 0);
    const char *copy = text->failed ? NULL : wf_arena_copy(arena, text->data, text->length + 1, 1);
    wf_text_free(text);
    return copy;
}

static wf_status link_objects(const wf_unit *unit, const uint32_t *numbers, wf_executable *executable)
{
    wf_bytes *objects = wf_calloc(executable->kernels.count, sizeof *objects);
    if (!objects)
        return wf_out_of_memory();
    for (size_t i = 0; i < executable->kernels.count; i++)
        objects[i] = code_of(&unit->kernels[numbers[i]]);
    wf_bytes linked = {0};
    wf_status status =
        unit->flags & WF_LINK_WITH_COMGR
            ? wf_comgr_link(unit->target, objects, executable->kernels.count, &executable->arena, &linked)
            : wf_link(objects, executable->kernels.count, &executable->arena, &linked);
    free(objects);
    executable->code = linked.at;
    executable->code_bytes = linked.length;
    return status == WF_OK ? wf_check_code_object(linked, unit->target, executable->kernels.count) : status;
}

/* PTX files join end to end, under the header of the first. */
static wf_status join_assembly(const wf_unit *unit, const uint32_t *numbers, wf_executable *executable)
{
    const char *header_end = ".address_size 64\n";
    wf_text text = {0};
    for (size_t i = 0; i < executable->kernels.count; i++) {
        wf_bytes ptx = code_of(&unit->kernels[numbers[i]]);
        const char *header = i ? memmem(ptx.at, ptx.length, header_end, strlen(header_end)) : NULL;
        size_t skipped = header ? (size_t)(header - ptx.at) + strlen(header_end) : 0;
        wf_text_append(&text, ptx.at + skipped, ptx.length - skipped);
    }
    executable->code_bytes = text.length + 1;
    executable->code = keep_text(&text, &executable->arena);
    return executable->code ? WF_OK : wf_out_of_memory();
}

static wf_status join_ir(const wf_unit *unit, const uint32_t *numbers, wf_executable *executable)
{
    wf_text text = {0};
    for (size_t i = 0; i < executable->kernels.count; i++)
        wf_text_printf(&text, "%s%s", i ? "\n" : "", unit->kernels[numbers[i]].ir);
    executable->ir = keep_text(&text, &executable->arena);
    return executable->ir ? WF_OK : wf_out_of_memory();
}

wf_status wf_unit_link(const wf_unit *unit, const uint32_t *numbers, wf_executable *executable)
{
    if (unit->keep_ir)
        WF_TRY(join_ir(unit, numbers, executable));
    if (executable->kernels.count == 0)
        return WF_OK;
    return wf_chip_of(unit->target)->assembly ? join_assembly(unit, numbers, executable)
                                              : link_objects(unit, numbers, executable);
}

/* ---- What the code depends on ---- */

static void append_file_identity(const char *path, wf_text *key)
{
    struct stat about;
    if (stat(path, &about) == 0)
        wf_text_printf(key, "%lld %lld", (long long)about.st_size, (long long)about.st_mtime);
    wf_text_printf(key, ";");
}

/* Even with WF_LINK_WITH_COMGR, comgr is left out: it only lays out what LLVM made, and any version's layout
 * loads. */
void wf_toolchain_identity(const wf_target *target, wf_text *key)
{
    char path[PATH_MAX];
    append_file_identity(wf_llvm_path(), key);
    append_file_identity(wf_math_library_path(wf_chip_of(target), path) ? path : "", key);
}
