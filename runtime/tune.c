/* tune.c: WF_AUTOTUNE. Times the planner's geometries on a GPU, on memory of its own, and keeps the fastest.
 */
#include <stdlib.h>
#include <string.h>

#include "runtime/binding.h"
#include "runtime/cache/cache.h"
#include "runtime/compile.h"
#include "runtime/device.h"

enum { LAUNCHES = 16, ROUNDS = 3, CHUNK_BYTES = 1 << 20 };

/* What another geometry must gain over the best so far, so that noise does not choose. */
#define MARGIN 0.98

typedef struct {
    wf_device_state *device;
    wf_binding binding; /* the launch's dims, on `buffers` */
    void **buffers;
} trial;

/* ---- Data ---- */

/* Where the elements of an index come from, if they all differ once that counts 0, 1, 2 and so on; else NULL.
 * It is a single element, a dense input or an iota, under views that repeat nothing, casts and one offset for
 * all. */
static const wf_node *source_of(const wf_dag *dag, wf_ref index, const int64_t *dims)
{
    for (const wf_node *node = &dag->nodes.at[index];; node = &dag->nodes.at[node->args[0]]) {
        int long_axes = 0;
        for (int axis = 0; axis < node->rank; axis++)
            long_axes += wf_size_at(dag->sizes, node->shape[axis], dims) > 1;
        if (long_axes == 0)
            return node;
        if (node->dtype != WF_I32 && node->dtype != WF_I64)
            return NULL;
        if (node->op == WF_OP_INPUT)
            return dag->buffers.at[node->decl].is_dense && !dag->buffers.at[node->decl].is_stored ? node
                                                                                                  : NULL;
        if (node->op == WF_OP_IOTA)
            return long_axes == 1 && wf_size_at(dag->sizes, node->shape[node->axis], dims) > 1 ? node : NULL;
        bool offset =
            (node->op == WF_OP_ADD || node->op == WF_OP_SUB) && dag->nodes.at[node->args[1]].rank == 0;
        if (!offset && node->op != WF_OP_RESHAPE && node->op != WF_OP_PERMUTE && node->op != WF_OP_SLICE &&
            node->op != WF_OP_CAST)
            return NULL;
    }
}

static bool holds_indices(const wf_dag *dag, uint32_t buffer, const int64_t *dims)
{
    for (uint32_t i = 0; i < dag->results.count; i++) {
        wf_ref index = dag->results.at[i].index;
        const wf_node *source = index == WF_NO_REF ? NULL : source_of(dag, index, dims);
        if (source && source->op == WF_OP_INPUT && source->decl == buffer)
            return true;
    }
    return false;
}

/* With numbers of `width` bytes that count up, or with zeros if that is 0. */
static wf_status allocate_filled(wf_driver *driver, size_t bytes, size_t width, char *chunk, void **memory)
{
    if (bytes)
        WF_TRY(driver->calls->alloc(driver, bytes, memory));
    for (size_t done = 0; done < bytes; done += CHUNK_BYTES) {
        size_t length = bytes - done < CHUNK_BYTES ? bytes - done : CHUNK_BYTES;
        memset(chunk, 0, length);
        for (size_t at = 0; width && at < length; at += width)
            memcpy(chunk + at, &(uint64_t){(done + at) / width}, width);
        WF_TRY(driver->calls->write(driver, (char *)*memory + done, chunk, length));
    }
    return WF_OK;
}

static wf_status allocate_buffers(trial *t, const wf_dag *dag)
{
    char *chunk = wf_malloc(CHUNK_BYTES);
    wf_status status = chunk ? WF_OK : wf_out_of_memory();
    for (uint32_t i = 0; i < dag->buffers.count && status == WF_OK; i++) {
        size_t width =
            holds_indices(dag, i, t->binding.dims) ? wf_dtypes[dag->buffers.at[i].type.dtype].bytes : 0;
        status =
            allocate_filled(t->device->driver, (size_t)t->binding.spans[i], width, chunk, &t->buffers[i]);
    }
    free(chunk);
    return status;
}

static void release_buffers(trial *t)
{
    wf_driver *driver = t->device->driver;
    for (uint32_t i = 0; i < t->binding.signature->buffer_count; i++)
        if (t->buffers[i])
            (void)driver->calls->release(driver, t->buffers[i]);
    free((void *)t->buffers);
}

/* ---- Trials ---- */

static wf_status queue_launches(void *user)
{
    trial *t = user;
    for (int i = 0; i < LAUNCHES; i++)
        WF_TRY(wf_run(t->device, &t->binding));
    return WF_OK;
}

static wf_status time_variant(trial *t, wf_variant *variant, double *best)
{
    wf_driver *driver = t->device->driver;
    WF_TRY(wf_bind_variant(&t->binding, variant));
    WF_TRY(wf_run(t->device, &t->binding)); /* loads it */
    for (int round = 0; round < ROUNDS; round++) {
        double seconds;
        WF_TRY(driver->calls->time(driver, t->binding.args.stream, queue_launches, t, &seconds));
        if (round == 0 || seconds < *best)
            *best = seconds;
    }
    return WF_OK;
}

/* A rival must differ, and must allow the same outputs to lie on inputs. */
static bool worth_timing(const wf_executable *rival, const wf_executable *planned)
{
    if (rival->aliases.count != planned->aliases.count ||
        (rival->aliases.count &&
         memcmp(rival->aliases.at, planned->aliases.at, rival->aliases.count * sizeof(wf_alias)) != 0))
        return false;
    return !wf_same_code(rival, planned);
}

/* `winner` starts as the planned variant, with a reference of its own. */
static wf_status hold_trials(const wf_compiled *compiled, int id, trial *t, wf_variant **winner)
{
    const wf_variant *planned = *winner;
    double best = 0;
    WF_TRY(time_variant(t, *winner, &best));
    for (int tuning = 1; tuning < WF_TUNINGS; tuning++) {
        wf_variant *rival;
        WF_TRY(wf_build_variant(compiled, id, tuning, false, &rival));
        double seconds = best;
        wf_status status =
            worth_timing(&rival->executable, &planned->executable) ? time_variant(t, rival, &seconds) : WF_OK;
        bool wins = status == WF_OK && seconds < best * MARGIN;
        wf_log(WF_LOG_DEBUG, "tuning: geometry %d takes %.2f us against %.2f", tuning,
               seconds * 1e6 / LAUNCHES, best * 1e6 / LAUNCHES);
        wf_variant_release(wins ? *winner : rival);
        WF_TRY(status);
        if (wins) {
            *winner = rival;
            best = seconds;
        }
    }
    return WF_OK;
}

static wf_status measure(const wf_compiled *compiled, wf_device_state *device, const wf_binding *launch,
                         wf_variant **winner)
{
    const wf_signature *s = &compiled->signature;
    trial t = {.device = device, .buffers = (void **)wf_calloc(s->buffer_count, sizeof(void *))};
    if (!t.buffers)
        return wf_out_of_memory();
    t.binding.args = (wf_launch_args){.buffers = t.buffers, .stream = launch->args.stream};
    wf_status status = wf_bind_dims(&t.binding, s, launch->dims, s->dim_count);
    t.binding.args.simulation = launch->args.simulation;
    if (status == WF_OK)
        status = allocate_buffers(&t, compiled->dag);
    if (status == WF_OK)
        status = hold_trials(compiled, launch->variant_id, &t, winner);
    release_buffers(&t);
    wf_unbind(&t.binding);
    return status;
}

static bool has_work(const wf_binding *b)
{
    const wf_executable *e = &b->variant->executable;
    for (uint32_t i = 0; i < e->launches.count; i++)
        if (wf_size_lookup(b->variant_values, e->launches.at[i].groups) > 0)
            return true;
    return false;
}

wf_status wf_tune(wf_compiled *compiled, wf_device_state *device, const wf_binding *binding,
                  wf_variant **winner)
{
    const char *gpu = device->driver->description, *miss;
    if (!has_work(binding))
        return WF_OK;
    WF_TRY(wf_find_cached(compiled, binding->variant_id, binding->variant->key, gpu, winner, &miss));
    if (*winner)
        return WF_OK;
    *winner = binding->variant;
    (*winner)->references++;
    const char *name = wf_variant_name(binding->variant_id);
    wf_log(WF_LOG_INFO, "tuning the \"%s\" variant on %s", name, device->name);
    wf_status status = measure(compiled, device, binding, winner);
    if (status == WF_OK)
        return wf_keep_cached(compiled, binding->variant_id, binding->variant->key, gpu, *winner);
    if (status != WF_ERR_MEMORY)
        return status;
    /* A full GPU can still run the launch itself. */
    wf_log(WF_LOG_WARNING, "tuning stopped early: %s", wf_last_error());
    return WF_OK;
}
