/* guest.c: a compile does no harm to its process, whatever the other threads do meanwhile. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "tests/emit/alone.h"

/* ---- Files ---- */

static void no_temporary_folder(void)
{
    setenv("TMPDIR", "/dev/null/none", 1);
    adds_one(0);
}

/* As on a full disk. Writing one byte to any file would end the process with SIGXFSZ. */
static void no_room_for_files(void)
{
    CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}), 0);
    adds_one(0);
}

/* ---- A thread that keeps compiling ---- */

static atomic_int compiles;
static atomic_bool must_stop;

/* A compile fails once the process is exiting. The thread then goes on trying, as a careless host's would. */
static void *keep_compiling(void *unused)
{
    while (!must_stop)
        compiles += compile(TWO_KERNELS, "gfx942", 0, NULL) == WF_OK;
    return unused;
}

static pthread_t start_compiling(void)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, keep_compiling, NULL), 0);
    return thread;
}

static void stop_compiling(pthread_t thread)
{
    must_stop = true;
    pthread_join(thread, NULL);
}

/* ---- Signals ---- */

static void one_handler(int signal_number) { (void)signal_number; }
static void other_handler(int signal_number) { _exit(signal_number); }

static void signals_stay(void)
{
    struct sigaction before[NSIG] = {0}, after;
    stack_t stack_before, stack_after;
    signal(SIGINT, one_handler);
    signal(SIGPIPE, SIG_IGN);
    sigaltstack(NULL, &stack_before);
    for (int i = 1; i < NSIG; i++)
        sigaction(i, NULL, &before[i]);
    for (int turn = 0; turn < 4; turn++) {
        CHECK_EQ(compile(TWO_KERNELS, "gfx942", turn < 2 ? 0 : WF_LINK_WITH_COMGR, NULL), WF_OK);
        for (int i = 1; i < NSIG; i++)
            CHECKF(sigaction(i, NULL, &after) != 0 || after.sa_handler == before[i].sa_handler, "signal %d",
                   i);
        sigaltstack(NULL, &stack_after);
        CHECK(stack_after.ss_sp == stack_before.ss_sp && stack_after.ss_flags == stack_before.ss_flags);
    }
}

/* A handler that is swapped out and put back, however briefly, would undo one of these changes. */
static void handlers_change_meanwhile(void)
{
    enum { COMPILES = 4, PAUSE_US = 50 };
    const sighandler_t handlers[] = {one_handler, other_handler};
    signal(SIGTERM, handlers[0]);
    pthread_t thread = start_compiling();
    for (int turn = 0; compiles < COMPILES; turn = !turn) {
        if (!CHECK(signal(SIGTERM, handlers[!turn]) == handlers[turn]))
            break;
        usleep(PAUSE_US);
    }
    stop_compiling(thread);
}

/* ---- fork and exit ---- */

/* The pauses only spread the moments over a compile, the first of which loads LLVM. */
enum { MOMENTS = 8, MOMENT_US = 7000 };

static void fork_meanwhile(void)
{
    pthread_t thread = start_compiling();
    for (int moment = 0; moment < MOMENTS; moment++) {
        usleep(moment * MOMENT_US);
        pid_t child = fork();
        if (child == 0) {
            alarm(SECONDS_TO_HANG / 2);
            _exit(compile(ONE_KERNEL, "gfx942", 0, NULL) != WF_OK);
        }
        int status = -1;
        waitpid(child, &status, 0);
        CHECK_EQ(status, 0);
    }
    stop_compiling(thread);
}

static int exit_moment;

static atomic_bool cuts_a_compile_short;

/* What a compile held when the process ended is no leak. */
int __lsan_is_turned_off(void); // NOLINT(bugprone-reserved-identifier)
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) { return cuts_a_compile_short; }

static void *pause_and_exit(void *unused)
{
    (void)unused;
    cuts_a_compile_short = true;
    usleep(exit_moment * MOMENT_US);
    exit(0);
}

static void exit_meanwhile(void)
{
    if (exit_moment % 2)
        CHECK_EQ(compile(ONE_KERNEL, "gfx942", 0, NULL), WF_OK);
    pthread_detach(start_compiling());
    pause_and_exit(NULL);
}

static void another_thread_exits_meanwhile(void)
{
    pthread_t thread;
    CHECK_EQ(compile(TWO_KERNELS, "gfx942", 0, NULL), WF_OK);
    CHECK_EQ(pthread_create(&thread, NULL, pause_and_exit, NULL), 0);
    keep_compiling(NULL);
}

int main(void)
{
    RUN(no_temporary_folder);
    RUN(no_room_for_files);
    RUN(signals_stay);
    RUN(handlers_change_meanwhile);
    RUN(fork_meanwhile);
    for (exit_moment = 0; exit_moment < MOMENTS; exit_moment++) {
        RUN(exit_meanwhile);
        RUN(another_thread_exits_meanwhile);
    }
    return check_status();
}
