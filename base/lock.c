#include "base/lock.h"

/* Each thread that is in a section holds this to read, and a fork holds it to write. */
static pthread_rwlock_t sections = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Thread_local unsigned depth;

static pthread_mutex_t claims = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t claim_released = PTHREAD_COND_INITIALIZER;
static unsigned generation = 1; /* one more in each child than in its parent */

void wf_defer_fork(void)
{
    if (depth++ == 0)
        pthread_rwlock_rdlock(&sections);
}

void wf_run_alone(void)
{
    if (depth++ == 0)
        pthread_rwlock_wrlock(&sections);
}

void wf_allow_fork(void)
{
    if (depth == 1)
        pthread_rwlock_unlock(&sections);
    depth--;
}

void wf_lock(pthread_mutex_t *mutex)
{
    wf_defer_fork();
    pthread_mutex_lock(mutex);
}

void wf_unlock(pthread_mutex_t *mutex)
{
    pthread_mutex_unlock(mutex);
    wf_allow_fork();
}

void wf_claim_take(wf_claim *claim)
{
    pthread_mutex_lock(&claims);
    while (claim->generation == generation)
        pthread_cond_wait(&claim_released, &claims);
    claim->generation = generation;
    pthread_mutex_unlock(&claims);
}

void wf_claim_release(wf_claim *claim)
{
    pthread_mutex_lock(&claims);
    claim->generation = 0;
    pthread_cond_broadcast(&claim_released);
    pthread_mutex_unlock(&claims);
}

/* The locks are made anew, since they still count the parent's waiting threads. */
static void start_child(void)
{
    sections = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    claims = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    claim_released = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    generation++;
    if (--depth)
        pthread_rwlock_rdlock(&sections);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(wf_run_alone, wf_allow_fork, start_child);
}
