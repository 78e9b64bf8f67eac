#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

enum { MAX_THREADS = 8, STACK_BYTES = 8 << 20 };

typedef struct {
    wf_status (*job)(void *user, size_t number);
    void *user;
    size_t count;
    atomic_size_t next; /* the first job that no thread has taken */
} queue;

typedef struct {
    queue *jobs;
    pthread_t thread;
    size_t last; /* the job that `status` and `message` are about */
    wf_status status;
    char message[WF_MAX_MESSAGE];
} worker;

static void *work(void *argument)
{
    worker *w = argument;
    queue *q = w->jobs;
    while (w->status == WF_OK && (w->last = q->next++) < q->count)
        w->status = q->job(q->user, w->last);
    if (w->status != WF_OK) {
        q->next = q->count;
        (void)snprintf(w->message, sizeof w->message, "%s", wf_last_error());
    }
    return NULL;
}

/* The host's signals are not for our threads. A thread that cannot start only costs time. */
static bool start(worker *w, queue *jobs)
{
    sigset_t all;
    sigset_t before;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    w->jobs = jobs;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&w->thread, &attributes, work, w) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

static size_t processor_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 1;
}

wf_status wf_in_parallel(size_t count, wf_status (*job)(void *user, size_t number), void *user)
{
    queue jobs = {.job = job, .user = user, .count = count};
    worker workers[MAX_THREADS] = {{.jobs = &jobs}};
    size_t processors = count > 1 ? processor_count() : 1, running = 1;
    while (running < MAX_THREADS && running < processors && running < count &&
           start(&workers[running], &jobs))
        running++;
    work(workers);
    const worker *first = workers;
    for (worker *w = workers + 1; w < workers + running; w++) {
        pthread_join(w->thread, NULL);
        if (w->status != WF_OK && (first->status == WF_OK || w->last < first->last))
            first = w;
    }
    return first->status == WF_OK ? WF_OK : wf_fail(first->status, "%s", first->message);
}
