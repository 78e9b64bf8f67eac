/* trial.c: one case on each device, fused and unfused.
 *
 * One device, chosen by the seed, does more with the fused program: other dims, an output on top of an input,
 * and now and then the code that only a huge launch or the autotuner would pick. */
#include "base/error.h"
#include "base/handle.h"
#include "jit/number.h"
#include "runtime/compile.h"
#include "tests/dags.h"
#include "tests/graphs/graphs.h"
#include "tests/random.h"

#include <math.h>
#include <stdarg.h>

/* What a launch at some dims must give. */
typedef struct {
    arguments before, after;
    wf_status status; /* the reference's; a device must refuse what it refuses */
    wf_tensor *bounds;
} expectation;

typedef struct {
    trials *t;
    wf_trace *trace;
    const wf_dag *dag;
    uint64_t seed;
    wf_device *device;
    uint32_t flags;
    const expectation *expected;
    const char *twist;      /* for messages */
    uint32_t output, input; /* buffers that share memory, unless they are equal */
} trial;

static WF_PRINTF(3) outcome fail(const trial *c, outcome kind, const char *format, ...)
{
    char *message = c->t->message;
    size_t room = sizeof c->t->message;
    int length = snprintf(message, room, "%s, %s%s%s", c->t->devices[c->t->device],
                          c->flags & WF_UNFUSED ? "unfused" : "fused",
                          c->flags & WF_BATCH_INVARIANT ? ", batch-invariant" : "", c->twist);
    for (uint32_t i = 0; c->expected && i < c->dag->dims.count && i < 4; i++)
        length += snprintf(message + length, room - (size_t)length, ", %s=%lld", c->dag->dims.at[i].name,
                           (long long)c->expected->before.dims[i]);
    length += snprintf(message + length, room - (size_t)length, ": ");
    va_list args;
    va_start(args, format);
    vsnprintf(message + length, room - (size_t)length, format, args);
    va_end(args);
    return kind;
}

static void expect(expectation *e, const wf_dag *dag, const int64_t *dims, uint64_t seed)
{
    make_arguments(&e->before, dag, dims, seed);
    make_arguments(&e->after, dag, dims, seed);
    e->status = wf_dag_evaluate(dag, e->after.buffers, e->after.scalars, dims);
    e->bounds = e->status == WF_OK ? error_bounds(&e->before, &e->after.arena) : NULL;
}

/* ---- Comparing ---- */

static bool agrees(wf_dtype dtype, const char *got, const char *want, double bound)
{
    if (bound == INFINITY || memcmp(got, want, (size_t)wf_dtypes[dtype].bytes) == 0)
        return true;
    if (!wf_dtype_is_float(dtype))
        return false;
    wf_number x, y;
    wf_numbers_load(&x, 1, dtype, got, 0);
    wf_numbers_load(&y, 1, dtype, want, 0);
    return (isnan(x.f) && isnan(y.f)) || (bound > 0 && fabs(x.f - y.f) <= bound);
}

static outcome fail_element(const trial *c, uint32_t slot, const wf_tensor *got, const int64_t *index,
                            double bound)
{
    const wf_buffer *buffer = &c->dag->buffers.at[slot];
    char place[WF_MAX_RANK * 24] = "";
    for (int i = wf_tensor_axis(buffer->type.rank, 0); i < WF_MAX_RANK; i++)
        snprintf(place + strlen(place), sizeof place - strlen(place), *place ? ", %lld" : "%lld",
                 (long long)index[i]);
    if (wf_dtypes[got->dtype].kind == WF_KIND_BLOCK)
        return fail(c, WRONG, "block [%s] of %s differs", place, buffer->name);
    wf_number x, y;
    wf_read_row(got, index, 1, wf_dtype_is_float(got->dtype) ? WF_F64 : WF_I64, &x);
    wf_read_row(&c->expected->after.tensors[slot], index, 1, wf_dtype_is_float(got->dtype) ? WF_F64 : WF_I64,
                &y);
    if (wf_dtype_is_float(got->dtype))
        return fail(c, WRONG, "%s[%s] is %.17g, not %.17g within %g", buffer->name, place, x.f, y.f, bound);
    return fail(c, WRONG, "%s[%s] is %lld, not %lld", buffer->name, place, (long long)x.i, (long long)y.i);
}

/* Each element that agrees is set to the reference's, after which every byte of the block must be the same.
 */
static outcome compare(const trial *c, const arguments *result, uint32_t slot)
{
    const wf_buffer *buffer = &c->dag->buffers.at[slot];
    const wf_tensor *got = &result->tensors[slot], *want = &c->expected->after.tensors[slot];
    wf_tensor bounds = c->expected->bounds[slot];
    bounds.strides[WF_LAST_AXIS] *= wf_dtypes[got->dtype].elements;
    for (wf_walk walk = wf_walk_of(got, 1); (buffer->is_output || buffer->is_stored) && wf_walk_on(&walk);) {
        double bound = bounds.data ? *(double *)wf_address(&bounds, walk.index) : 0;
        if (!agrees(got->dtype, wf_address(got, walk.index), wf_address(want, walk.index), bound))
            return fail_element(c, slot, got, walk.index, bound);
        memcpy(wf_address(got, walk.index), wf_address(want, walk.index),
               (size_t)wf_dtypes[got->dtype].bytes);
        ++*(bound == 0 ? &c->t->exact : bound < INFINITY ? &c->t->bounded : &c->t->unbounded);
    }
    if (memcmp(result->blocks[slot], c->expected->after.blocks[slot], result->block_bytes[slot]) != 0)
        return fail(c, WRONG, "bytes in or around %s changed that were not to be written", buffer->name);
    return PASSED;
}

/* ---- Running ---- */

static wf_status launch(const trial *c, wf_program *program, const arguments *host, void **blocks,
                        void **buffers)
{
    uint32_t count = c->dag->buffers.count;
    for (uint32_t i = 0; i < count; i++) {
        WF_TRY(wf_device_alloc(c->device, host->block_bytes[i], &blocks[i]));
        WF_TRY(wf_device_write(c->device, blocks[i], host->blocks[i], host->block_bytes[i]));
        buffers[i] = (char *)blocks[i] + ((char *)host->buffers[i] - host->blocks[i]);
    }
    buffers[c->output] = buffers[c->input];
    wf_simulation simulation = {.size = sizeof simulation,
                                .flags = WF_CHECK_RACES,
                                .threads = 1,
                                .shuffle_seed = c->seed,
                                .perturb_seed = c->seed % 5 ? 0 : c->seed};
    wf_launch_args args = {.size = sizeof args,
                           .buffers = buffers,
                           .buffer_count = count,
                           .scalars = host->scalars,
                           .scalar_count = c->dag->scalars.count,
                           .dims = host->dims,
                           .dim_count = c->dag->dims.count,
                           .simulation = &simulation};
    WF_TRY(wf_launch(program, c->device, &args));
    WF_TRY(wf_device_wait(c->device, NULL));
    for (uint32_t i = 0; i < count; i++)
        WF_TRY(wf_device_read(c->device, host->blocks[i], blocks[i], host->block_bytes[i]));
    return WF_OK;
}

static outcome run_program(const trial *c, wf_program *program)
{
    arguments result;
    uint32_t count = c->dag->buffers.count;
    make_arguments(&result, c->dag, c->expected->before.dims, c->seed);
    void **pointers = (void **)or_die(WF_NEW(&result.arena, void *, 2 * (size_t)count));
    wf_status status = launch(c, program, &result, pointers, pointers + count);
    outcome kind = PASSED;
    bool shared = c->output != c->input;
    if (shared && status == WF_OK) { /* as if the output had had memory of its own */
        wf_copy_tensor(&result.tensors[c->output], &result.tensors[c->input]);
        wf_copy_tensor(&result.tensors[c->input], &c->expected->before.tensors[c->input]);
    }
    if (status != c->expected->status && !(shared && status == WF_ERR_ALIAS))
        kind = fail(c, status == WF_ERR_FAULT ? FAULTED : REFUSED, "%s",
                    status ? wf_last_error() : "it ran what the reference refuses");
    for (uint32_t i = 0; status == WF_OK && kind == PASSED && i < count; i++)
        kind = compare(c, &result, i);
    for (uint32_t i = 0; i < count && pointers[i]; i++)
        wf_device_release(c->device, pointers[i]);
    wf_arena_free(&result.arena);
    c->t->launches++;
    c->t->results += c->dag->results.count;
    return kind;
}

/* Puts some output on an input of the same layout, if there is such a pair. The launch must be right or
 * refused. */
static outcome run_in_place(trial c, wf_program *program)
{
    const wf_buffer *buffers = c.dag->buffers.at;
    const wf_tensor *tensors = c.expected->before.tensors;
    c.twist = ", an output on an input";
    for (c.output = c.dag->buffers.count - 1; buffers[c.output].is_output && c.output > 0; c.output--) {
        for (c.input = 0; !buffers[c.input].is_output; c.input++) {
            const wf_tensor *a = &tensors[c.output], *b = &tensors[c.input];
            if (!buffers[c.input].is_stored && a->dtype == b->dtype &&
                memcmp(a->shape, b->shape, sizeof a->shape) == 0 &&
                memcmp(a->strides, b->strides, sizeof a->strides) == 0)
                return run_program(&c, program);
        }
    }
    return PASSED;
}

/* Any variant is right for all dims, in any of its geometries; so another one may take the compiled one's
 * place. */
static wf_status swap_variant(wf_program *program, uint64_t seed)
{
    wf_compiled *compiled = ((wf_program_handle *)wf_handle_get(WF_HANDLE_PROGRAM, program))->compiled;
    for (int id = 0; id < WF_VARIANT_IDS; id++) {
        if (!compiled->variants[id])
            continue;
        int batch = random_in(&seed, 0, WF_BATCH_CLASSES - 1);
        int other = wf_variant_id(batch, random_in(&seed, 0, WF_LENGTH_CLASSES - 1));
        other += random_chance(&seed, 50) ? WF_VARIANT_INDEX64 : 0;
        wf_variant *variant;
        WF_TRY(wf_build_variant(compiled, other, random_in(&seed, 0, WF_TUNINGS - 1), false, &variant));
        wf_variant_release(atomic_exchange(&compiled->variants[id], variant));
    }
    return WF_OK;
}

static bool calls_intrinsic(const wf_dag *dag)
{
    for (wf_ref ref = 0; ref < dag->nodes.count; ref++)
        if (dag->nodes.at[ref].op == WF_OP_CALL)
            return true;
    return false;
}

static outcome run_compiled(trial *c, const expectation *expected, bool does_more)
{
    wf_program *program;
    wf_compile_options options = {
        .size = sizeof options, .target = wf_device_target(c->device), .flags = c->flags | WF_NO_CACHE};
    options.compute_units = c->seed / 2 % 3; /* on a small chip, small graphs get the plans of large ones */
    wf_status status = wf_compile(c->trace, &options, &program);
    c->expected = expected;
    c->twist = "";
    if (status == WF_ERR_UNSUPPORTED && calls_intrinsic(c->dag) && strncmp(options.target, "gfx", 3) != 0)
        return PASSED; /* the built-in intrinsics have kernels for AMD chips alone */
    if (status != WF_OK)
        return status == expected->status ? PASSED : fail(c, REFUSED, "%s", wf_last_error());
    if (does_more && c->seed % 4 == 2) {
        c->twist = ", another variant";
        status = swap_variant(program, c->seed);
    }
    outcome kind = status == WF_OK ? run_program(c, program) : fail(c, REFUSED, "%s", wf_last_error());
    if (does_more && kind == PASSED)
        kind = run_in_place(*c, program);
    c->expected++;
    if (does_more && kind == PASSED && c->dag->dims.count)
        kind = run_program(c, program);
    wf_program_free(program);
    return kind;
}

static wf_device *device_of(trials *t, int index)
{
    static wf_device *devices[MAX_DEVICES];
    if (!devices[index] && wf_device_open(t->devices[index], &devices[index]) != WF_OK)
        return NULL;
    return devices[index];
}

static outcome run_everywhere(trial *c, const expectation *expected, int only)
{
    bool dense = c->seed >= FIRST_DENSE_SEED;
    if (dense)
        only = (int)(c->seed % (uint64_t)c->t->device_count);
    for (int device = 0; device < c->t->device_count; device++) {
        if (only >= 0 && device != only)
            continue;
        c->t->device = device;
        c->device = device_of(c->t, device);
        if (!c->device)
            return fail(c, REFUSED, "%s", wf_last_error());
        for (int unfused = 0; unfused <= !dense; unfused++) {
            c->flags = unfused ? WF_UNFUSED : c->seed % 8 == 7 ? WF_BATCH_INVARIANT : 0;
            bool does_more = !unfused && c->seed % (uint64_t)c->t->device_count == (uint64_t)device;
            outcome kind = run_compiled(c, expected, does_more && !dense);
            if (kind != PASSED)
                return kind;
        }
    }
    return PASSED;
}

outcome run_case(trials *t, const char *text, uint64_t seed, int only)
{
    trial c = {.t = t, .seed = seed, .twist = ""};
    wf_dag *dag = NULL;
    if (wf_trace_parse(text, strlen(text), "graph", &c.trace) != WF_OK ||
        wf_trace_finish(c.trace, &dag) != WF_OK) {
        wf_trace_free(c.trace);
        return fail(&c, REFUSED, "%s", wf_last_error());
    }
    c.dag = dag;
    int64_t dims[2][WF_MAX_DIMS];
    uint64_t random = seed;
    for (uint32_t i = 0; i < dag->dims.count; i++) {
        int64_t n = dims[0][i] = dag->dims.at[i].default_value;
        int64_t others[] = {0, 1, n + 1, n ? n - 1 : 5, n / 2, 2 * n, 3 * n + 2, n + 8, 40 * n};
        dims[1][i] = RANDOM_OF(&random, others);
    }
    expectation expected[2] = {0};
    expect(&expected[0], dag, dims[0], seed);
    if (dag->dims.count)
        expect(&expected[1], dag, dims[fits_in(dag, dims[1], 1 << 19)], seed);
    outcome kind = survives_printing(dag) ? run_everywhere(&c, expected, only)
                                          : fail(&c, CHANGED_BY_PRINTING, "the printed trace is another DAG");
    for (int i = 0; i < 2; i++) {
        wf_arena_free(&expected[i].before.arena);
        wf_arena_free(&expected[i].after.arena);
    }
    wf_dag_free(dag);
    wf_trace_free(c.trace);
    return kind;
}
