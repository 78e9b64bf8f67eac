/* The caches: keys, damage, bounds, and other processes. Given an argument, this program is one of those. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "jit/intrinsic.h"
#include "runtime/files.h"
#include "tests/runtime/support.h"

static wf_device *sim;
static char last_warning[WF_MAX_MESSAGE];

static void keep_warning(wf_log_level level, const char *message, void *user)
{
    (void)user;
    if (level == WF_LOG_WARNING)
        (void)snprintf(last_warning, sizeof last_warning, "%s", message);
}

static void forget_all(void) { MUST(wf_cache_clear(WF_CACHE_MEMORY | WF_CACHE_DISK)); }

/* Compiles and runs ADD_ONE as a new process would, and checks where it came from. */
static void expect_fresh(const char *reason)
{
    MUST(wf_cache_clear(WF_CACHE_MEMORY));
    wf_program *p = compile(ADD_ONE, "gfx942", 0);
    CHECK_CONTAINS(inspect(p, -1)->reason, reason);
    adds_one(p, sim);
    wf_program_free(p);
}

static bool is_hit(const char *text, const char *target, uint32_t flags)
{
    wf_program *p = compile(text, target, flags);
    bool hit = inspect(p, -1)->cache_hit;
    wf_program_free(p);
    return hit;
}

static const char *in_scratch(const char *name)
{
    static char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", scratch_folder, name);
    return path;
}

static const char *only_entry(void)
{
    static char path[PATH_MAX];
    glob_t found;
    if (!CHECK(glob(in_scratch("*"), 0, NULL, &found) == 0 && found.gl_pathc == 1))
        exit(1);
    (void)snprintf(path, sizeof path, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static void write_file(const char *path, const void *bytes, size_t length)
{
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(bytes, 1, length, file) == length && fclose(file) == 0);
}

/* ---- Other processes ---- */

static int is_compiler(struct dl_phdr_info *object, size_t size, void *user)
{
    (void)size, (void)user;
    return strstr(object->dlpi_name, "libLLVM") || strstr(object->dlpi_name, "comgr");
}

static int child(const char *role)
{
    wf_program *p = compile(ADD_ONE, "gfx942", 0);
    if (strcmp(role, "hit") == 0)
        CHECK(inspect(p, -1)->cache_hit && !dl_iterate_phdr(is_compiler, NULL));
    adds_one(p, open_device("sim"));
    return check_status();
}

static pid_t start(const char *role)
{
    pid_t pid;
    char *arguments[] = {"cache", (char *)role, NULL};
    CHECK_EQ(posix_spawn(&pid, "/proc/self/exe", NULL, NULL, arguments, environ), 0);
    return pid;
}

static bool succeeds(pid_t pid)
{
    int status;
    return waitpid(pid, &status, 0) == pid && status == 0;
}

static void sixteen_processes_share_an_empty_cache(void)
{
    pid_t children[16];
    for (size_t i = 0; i < WF_COUNT(children); i++)
        children[i] = start("run");
    for (size_t i = 0; i < WF_COUNT(children); i++)
        CHECK(succeeds(children[i]));
    only_entry();
    CHECK(succeeds(start("hit")));
}

/* The writer does nothing but publish the entry, so it is killed at some point of that. */
static void killed_writers_leave_the_entry_whole(void)
{
    char path[PATH_MAX];
    void *bytes;
    size_t length;
    (void)snprintf(path, sizeof path, "%s", only_entry());
    MUST(wf_read_file(path, SIZE_MAX, &bytes, &length));
    for (int round = 0; round < 40; round++) {
        pid_t writer = fork();
        if (writer == 0)
            for (;;)
                wf_publish_file(scratch_folder, strrchr(path, '/') + 1, bytes, length);
        usleep(500 + 37 * round);
        CHECK(writer > 0 && kill(writer, SIGKILL) == 0 && !succeeds(writer));
        expect_fresh("found in the disk cache");
    }
    free(bytes);
    CHECK_EQ(cache_info().entries, 1);
    forget_all();
    CHECK_EQ(cache_info().bytes, 0);
}

/* ---- This process ---- */

static void the_key_covers_what_changes_the_code(void)
{
    CHECK(!is_hit(ADD_ONE, "gfx942", 0));
    wf_cache_info before = cache_info();
    CHECK(is_hit("# the same\nx=input f32[2]\nunused = neg(x)\ny=add(x,1)\noutput y", "gfx942:xnack+", 0));
    CHECK_EQ(cache_info().memory_hits, before.memory_hits + 1);
    MUST(wf_cache_clear(WF_CACHE_MEMORY));
    CHECK(is_hit(ADD_ONE, "gfx942", 0));
    CHECK_EQ(cache_info().disk_hits, before.disk_hits + 1);
    CHECK(!is_hit(ADD_ONE, "gfx90a", 0));
    CHECK(!is_hit(ADD_ONE, "gfx942", WF_FAST_MATH));
    CHECK(!is_hit(ADD_ONE, "gfx942", WF_UNFUSED));
    CHECK(!is_hit(ADD_ONE, "gfx942", WF_BATCH_INVARIANT));
    CHECK(!is_hit("x = input f32[2]\ny = add(x, 2)\noutput y\n", "gfx942", 0));
    CHECK(!is_hit("x = input f32[3]\ny = add(x, 1)\noutput y\n", "gfx942", 0));
    CHECK(!is_hit("x = input f16[2]\ny = add(x, 1)\noutput y\n", "gfx942", 0));
    CHECK_EQ(cache_info().entries, 8);
    CHECK(!is_hit(ADD_ONE, "gfx942", WF_NO_CACHE) && !is_hit(ADD_ONE, "gfx1151", WF_NO_CACHE));
    CHECK_EQ(cache_info().entries, 8);

    /* LLVM is loaded by now, so only the key sees this. */
    setenv("WAVEFUSE_LLVM_LIBRARY", "/proc/self/exe", 1);
    expect_fresh("no entry for it from this build of wavefuse and LLVM");
    unsetenv("WAVEFUSE_LLVM_LIBRARY");
    forget_all();
}

static void traces_that_differ_in_names_share_code(uint32_t forget)
{
    CHECK(!is_hit("first = input f32[2]\nk = scalar f32 = 7\ny = add(first, k)\noutput y\n", "gfx942", 0));
    MUST(wf_cache_clear(forget));
    wf_program *p =
        compile("second = input f32[2]\nc = scalar f32 = 1\nz = add(second, c)\noutput z\n", "gfx942", 0);
    CHECK(inspect(p, -1)->cache_hit && strcmp(inspect(p, -1)->buffers[0]->name, "second") == 0);
    adds_one(p, sim);
    char *plan;
    MUST(wf_show(p, NULL, 0, WF_VIEW_PLAN, &plan, NULL));
    CHECK(strstr(plan, "second") && !strstr(plan, "first"));
    wf_free(plan);
    wf_program_free(p);
    forget_all();
}

/* A copy of a built-in intrinsic, whose rule changes as if its plugin had been rebuilt. */
static enum { AS_BUILT_IN, MORE_GROUPS, YET_MORE_GROUPS, MORE_LDS, FEWER_WAVES, A_PARAMETER, EDITS } edit;

static void edited_geometry(const wf_intrinsic_call *call, wf_intrinsic_geometry *g)
{
    ((const wf_intrinsic *)call->user)->geometry(call, g);
    if (edit == MORE_GROUPS || edit == YET_MORE_GROUPS) /* the same token, for another formula */
        g->groups = call->compute(call, WF_OP_ADD, g->groups, 1000 + edit);
    g->lds_bytes += edit == MORE_LDS ? 16 : 0;
    g->waves_per_simd += edit == FEWER_WAVES;
    g->params[WF_MAX_INTRINSIC_PARAMS - 1] += edit == A_PARAMETER;
}

static void register_copy(const char *original, const char *name, const char *outer, bool edited)
{
    wf_intrinsic copy = *wf_find_intrinsic(original);
    copy.user = (void *)wf_find_intrinsic(original);
    copy.name = name;
    copy.outer = outer;
    copy.geometry = edited ? edited_geometry : copy.geometry;
    MUST(wf_register_intrinsic(&copy));
}

static void each_edit_is_one_miss(const char *text)
{
    for (int round = 0; round < 2; round++) {
        for (edit = AS_BUILT_IN; edit < EDITS; edit++) {
            MUST(wf_cache_clear(WF_CACHE_MEMORY));
            CHECKF(is_hit(text, "gfx942", 0) == round, "round %d, edit %d of\n%s", round, edit, text);
        }
    }
    forget_all();
}

static void the_key_covers_a_geometry_rule(void)
{
    register_copy("quantize_q8_1", "edited", NULL, true);
    each_edit_is_one_miss("dim n = 2\nx = input f32[n, 1024]\noutput y = edited(x)\n");
    register_copy("quantize_q8_1", "outer", NULL, false);
    register_copy("hadamard_q8_1", "edited_pair", "outer", true);
    each_edit_is_one_miss("dim n = 2\nx = input f32[n, 1024]\noutput y = outer(hadamard(x))\n");
}

static void damaged_entries_are_rebuilt(void)
{
    CHECK(!is_hit("x = input f32[2]\ny = add(x, 5)\noutput y\n", "gfx942", 0));
    void *other, *bytes;
    size_t other_length, length;
    MUST(wf_read_file(only_entry(), SIZE_MAX, &other, &other_length));
    forget_all();
    expect_fresh("no entry");
    const char *path = only_entry();
    MUST(wf_read_file(path, SIZE_MAX, &bytes, &length));
    const size_t places[] = {0, 9, 20, 40, length / 2, length - 1};
    for (size_t i = 0; i < WF_COUNT(places); i++) {
        write_file(path, bytes, places[i]);
        expect_fresh("damaged");
        ((char *)bytes)[places[i]] ^= 4;
        write_file(path, bytes, length);
        ((char *)bytes)[places[i]] ^= 4;
        expect_fresh("damaged");
        expect_fresh("found in the disk cache");
    }
    write_file(path, other, other_length); /* sound, but another program's */
    expect_fresh("damaged");
    CHECK(unlink(path) == 0 && mkfifo(path, 0600) == 0);
    expect_fresh("no entry");
    expect_fresh("found in the disk cache");
    free(other);
    free(bytes);
    forget_all();
}

static void unusable_folders_cost_only_a_warning(void)
{
    write_file(in_scratch("file"), "", 0);
    /* Root may write to any ordinary folder, but not to these. */
    const char *folders[] = {"/proc/self", in_scratch("file/below")};
    for (size_t i = 0; i < WF_COUNT(folders); i++) {
        MUST(wf_cache_configure(folders[i], -1));
        last_warning[0] = '\0';
        expect_fresh("no entry");
        CHECK_CONTAINS(last_warning, "the disk cache was not updated");
    }
    CHECK_EQ(unlink(in_scratch("file")), 0);

    MUST(wf_cache_configure(in_scratch("not/yet/made"), -1));
    CHECK_EQ(cache_info().entries, 0);
    expect_fresh("no entry");
    expect_fresh("found in the disk cache");
    MUST(wf_cache_configure(NULL, -1));
}

/* The linker sends the library's writes here. A disk fills up in the middle of one. */
static long disk_space = LONG_MAX;
// NOLINTBEGIN(bugprone-reserved-identifier)
ssize_t __real_write(int file, const void *bytes, size_t length);
ssize_t __wrap_write(int file, const void *bytes, size_t length)
{
    if (disk_space == 0) {
        errno = ENOSPC;
        return -1;
    }
    ssize_t written = __real_write(file, bytes, length < (size_t)disk_space ? length : (size_t)disk_space);
    disk_space -= written > 0 ? written : 0;
    return written;
}
// NOLINTEND(bugprone-reserved-identifier)

static void a_full_disk_leaves_nothing_behind(void)
{
    disk_space = 1000;
    expect_fresh("no entry");
    disk_space = LONG_MAX;
    CHECK_CONTAINS(last_warning, "No space left");
    CHECK_EQ(cache_info().bytes, 0);

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max});
    wf_status status = wf_publish_file(scratch_folder, "large", "12345", 5);
    setrlimit(RLIMIT_FSIZE, &usual);
    REFUSED(status, WF_ERR_IO, "too large");
}

/* Several compiles may fit in one tick of the file system's clock. */
static void let_a_minute_pass(void)
{
    glob_t found;
    struct stat about;
    CHECK_EQ(glob(in_scratch("*.wfp"), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc && CHECK_EQ(stat(found.gl_pathv[i], &about), 0); i++) {
        struct timespec then = {about.st_mtime - 60, 0};
        CHECK_EQ(utimensat(AT_FDCWD, found.gl_pathv[i], (struct timespec[]){then, then}, 0), 0);
    }
    globfree(&found);
}

static void the_bound_evicts_the_least_used(void)
{
    expect_fresh("no entry");
    uint64_t bound = cache_info().bytes * 6;
    const char *abandoned = in_scratch("0123456789abcdef0123456789abcdef.wfp.0.partial");
    write_file(abandoned, "x", 1);
    utimensat(AT_FDCWD, abandoned, (struct timespec[]){{1, 0}, {1, 0}}, 0);
    write_file(in_scratch("notes.wfp"), "mine", 4);
    MUST(wf_cache_configure(NULL, (int64_t)bound));
    for (int i = 2; i < 16; i++) {
        char text[128];
        (void)snprintf(text, sizeof text, "x = input f32[2]\ny = add(x, %d)\noutput y\n", i);
        let_a_minute_pass();
        CHECK(!is_hit(text, "gfx942", 0));
        CHECK(cache_info().bytes <= bound);
        expect_fresh("found in the disk cache");
    }
    CHECK(cache_info().entries >= 4);
    CHECK(access(in_scratch("0123456789abcdef0123456789abcdef.wfp.0.partial"), F_OK) != 0);
    forget_all();
    CHECK_EQ(access(in_scratch("notes.wfp"), F_OK), 0);
    MUST(wf_cache_configure(NULL, -1));
}

static void the_environment_moves_and_stops_it(void)
{
    setenv("WAVEFUSE_CACHE_MB", "0", 1);
    expect_fresh("the disk cache is off");
    CHECK_EQ(cache_info().directory[0], '\0');
    setenv("WAVEFUSE_CACHE_MB", "3", 1);
    CHECK(cache_info().max_bytes == 3 << 20 && cache_info().entries == 0);
    setenv("WAVEFUSE_CACHE_MB", "lots", 1);
    CHECK_EQ(cache_info().max_bytes, 256 << 20);
    CHECK_CONTAINS(last_warning, "WAVEFUSE_CACHE_MB");

    unsetenv("WAVEFUSE_CACHE_DIR");
    setenv("HOME", "/home/someone", 1);
    setenv("XDG_CACHE_HOME", "/no/such", 1);
    CHECK_EQ(strcmp(cache_info().directory, "/no/such/wavefuse"), 0);
    setenv("XDG_CACHE_HOME", "relative", 1);
    CHECK_EQ(strcmp(cache_info().directory, "/home/someone/.cache/wavefuse"), 0);
}

int main(int count, char **arguments)
{
    if (count > 1)
        return child(arguments[1]);
    use_empty_cache();
    wf_set_log(keep_warning, NULL);
    sim = open_device("sim");
    sixteen_processes_share_an_empty_cache();
    killed_writers_leave_the_entry_whole();
    the_key_covers_what_changes_the_code();
    traces_that_differ_in_names_share_code(WF_CACHE_MEMORY);
    traces_that_differ_in_names_share_code(WF_CACHE_DISK);
    the_key_covers_a_geometry_rule();
    damaged_entries_are_rebuilt();
    unusable_folders_cost_only_a_warning();
    a_full_disk_leaves_nothing_behind();
    the_bound_evicts_the_least_used();
    the_environment_moves_and_stops_it();
    wf_device_close(sim);
    return check_status();
}
