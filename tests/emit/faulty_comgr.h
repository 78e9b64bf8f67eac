/* faulty_comgr.h: a comgr that passes each call to the real one, unless told to go wrong. */
#ifndef WF_TESTS_BACKEND_FAULTY_COMGR_H
#define WF_TESTS_BACKEND_FAULTY_COMGR_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t major;      /* the version that it claims, and whose number for a link it expects */
    long failing_call; /* counts down; the call that takes it to 0 fails */
    size_t damaged_at; /* if not 0, this byte of the result is inverted */
    long live_handles;
    char first_isa[64];
} faulty_comgr_state;

#endif
