/* graphs.h: random graphs, run on a device and held to the reference.
 *
 * A case is trace text and a seed, which gives its data, its pointers and a second set of dims. The text is
 * all that passes between the parts, so any trace file can be checked and shrunk.
 */
#ifndef WF_TESTS_GRAPHS_H
#define WF_TESTS_GRAPHS_H

#include "jit/dag.h"
#include "jit/reference/strided.h"

#include <stdio.h>
#include <stdlib.h>

static inline void *or_die(void *memory)
{
    if (!memory) {
        fprintf(stderr, "out of memory\n");
        abort();
    }
    return memory;
}

/* ---- generate.c ---- */

/* At first most graphs are small, to be quick. Large seeds give long ones, more of them with large tensors.
 * Dense seeds give exact expressions alone, and each runs fused, on one device. */
enum { FIRST_LARGE_SEED = 1000000, FIRST_DENSE_SEED = 1000000000 };
/* The text of a seed's graph, for free(). */
char *generate_graph(uint64_t seed);

/* ---- dense.c ---- */

char *generate_dense(uint64_t seed);

/* ---- data.c ---- */

/* A launch's arguments on the host. Each buffer lies inside a block, with bytes around it that must not
 * change. */
typedef struct {
    const wf_dag *dag;
    wf_arena arena;
    int64_t dims[WF_MAX_DIMS];
    wf_number *scalars;
    void **buffers;
    char **blocks;
    size_t *block_bytes;
    wf_tensor *tensors;
} arguments;

wf_tensor_type type_at(const wf_dag *dag, wf_tensor_type type, const int64_t *dims);
/* Whether no tensor has more elements than this, nor spans far more. */
bool fits_in(const wf_dag *dag, const int64_t *dims, int64_t elements);
/* Equal seeds give an input of one name the same values, whatever else the trace holds. */
void make_arguments(arguments *a, const wf_dag *dag, const int64_t *dims, uint64_t seed);

/* ---- bounds.c ---- */

/* How far each element of each buffer may be from the reference's: 0 for the same bits, infinity for any
 * value. The tensors are dense f64 in `arena`, with no data where all is exact. */
wf_tensor *error_bounds(const arguments *before, wf_arena *arena);

/* ---- trial.c ---- */

typedef enum { PASSED, CHANGED_BY_PRINTING, REFUSED, FAULTED, WRONG, CRASHED } outcome;

enum { MAX_DEVICES = 4 };

typedef struct {
    const char *devices[MAX_DEVICES];
    int device_count;
    /* What has been done so far. */
    uint64_t launches, results, exact, bounded, unbounded;
    /* The latest device, and what went wrong there. */
    int device;
    char message[1400];
} trials;

/* On every device, or on `only` if that is not negative; fused and unfused. Stops at the first failure. */
outcome run_case(trials *t, const char *text, uint64_t seed, int only);

/* ---- shrink.c ---- */

/* The smallest text found for which `fails` is still true, for free(). */
char *shrink_graph(const char *text, bool (*fails)(const char *text, void *user), void *user);

#endif
