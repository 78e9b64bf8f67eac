/* cuda_mock.h: a libcuda that runs nothing. The test sets what it answers, and reads what it was asked. */
#ifndef WF_TESTS_RUNTIME_CUDA_MOCK_H
#define WF_TESTS_RUNTIME_CUDA_MOCK_H

#include <stdint.h>

typedef struct {
    unsigned long long context_id, stream_id;
    uint64_t capture;          /* 0 for none */
    int allocations, releases; /* so far; allocations are numbered from 1 */
    int launched_on;           /* the allocation that the last launch was given */
    int launches, unloads;
    void (*destroy)(void *user); /* of the last user object */
    void *user;
} cuda_mock_state;

extern __attribute__((visibility("default"))) cuda_mock_state cuda_mock;

#endif
