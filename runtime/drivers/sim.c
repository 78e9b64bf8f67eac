/* sim.c: the driver for the simulator. */
#include <stdlib.h>
#include <string.h>

#include "runtime/binding.h"
#include "runtime/device.h"
#include "runtime/drivers/on_host.h"
#include "runtime/public.h"
#include "runtime/sim/sim.h"

static wf_status sim_load(wf_driver *driver, const void *code, size_t bytes, void **module)
{
    wf_sim_module *loaded;
    WF_TRY(wf_sim_load(code, bytes, &loaded));
    *module = loaded;
    if (strcmp(wf_sim_target(loaded), driver->target) == 0)
        return WF_OK;
    wf_status status =
        wf_fail(WF_ERR_FORMAT, "the code object is for %s, not %s", wf_sim_target(loaded), driver->target);
    wf_sim_unload(loaded);
    return status;
}

static wf_status sim_unload(wf_driver *driver, void *module)
{
    (void)driver;
    wf_sim_unload(module);
    return WF_OK;
}

static wf_status sim_function(wf_driver *driver, void *module, const char *name, void **function)
{
    (void)driver;
    *function = (void *)wf_sim_find_kernel(module, name);
    return *function ? WF_OK : wf_fail(WF_ERR_FORMAT, "the code object has no kernel %s", name);
}

/* One kernel on the simulator. It is too large for the stack. */
typedef struct {
    wf_simulation settings;
    size_t launch;
    wf_sim_counts counts;
    const char *opcode_names[WF_SIM_MAX_OPCODES];
    wf_sim_range ranges[];
} sim_run;

static void pass_progress(uint64_t done, uint64_t total, void *user)
{
    const sim_run *run = user;
    run->settings.progress(run->launch, done, total, run->settings.user);
}

static bool pass_interrupted(void *user)
{
    const sim_run *run = user;
    return run->settings.interrupted && run->settings.interrupted(run->settings.user);
}

static void pass_counts(sim_run *run)
{
    wf_sim_counts *c = &run->counts;
    size_t used = 0;
    for (size_t i = 0; i < wf_sim_opcode_count(); i++) {
        if (c->opcodes[i]) {
            run->opcode_names[used] = wf_sim_opcode_name(i);
            c->opcodes[used++] = c->opcodes[i];
        }
    }
    wf_counts counts = {.size = sizeof counts,
                        .instructions = c->instructions,
                        .bytes_read = c->bytes_read,
                        .bytes_written = c->bytes_written,
                        .bytes_requested = c->bytes_requested,
                        .global_accesses = c->global_accesses,
                        .global_lines = c->global_lines,
                        .lds_conflict_cycles = c->lds_conflict_cycles,
                        .opcode_count = used,
                        .opcode_names = run->opcode_names,
                        .opcode_executions = c->opcodes};
    run->settings.counted(run->launch, &counts, run->settings.user);
}

/* Exactly the bytes that the tensors span, so that one byte outside is a fault. */
static size_t list_ranges(const wf_binding *b, wf_sim_range *ranges)
{
    size_t count = 0;
    for (uint32_t i = 0; i < b->signature->buffer_count; i++) {
        const wf_buffer *buffer = &b->signature->buffers[i];
        if (b->spans[i])
            ranges[count++] =
                (wf_sim_range){b->args.buffers[i], (size_t)b->spans[i], wf_is_written(buffer), buffer->name};
    }
    if (b->workspace_bytes)
        ranges[count++] = (wf_sim_range){b->args.workspace, b->workspace_bytes, true, "the workspace"};
    return count;
}

static unsigned checks_for(uint32_t flags)
{
    unsigned cheap = flags & WF_CHECK_BOUNDS_ONLY
                         ? 0
                         : WF_SIM_CHECK_WAITS | WF_SIM_CHECK_PATHS | WF_SIM_CHECK_UNINITIALISED;
    return cheap | (flags & WF_CHECK_RACES ? WF_SIM_CHECK_LDS_RACES | WF_SIM_CHECK_GLOBAL_RACES : 0);
}

static wf_status simulate(sim_run *run, const wf_dispatch *dispatch)
{
    wf_simulation *s = &run->settings;
    if (dispatch->binding->args.simulation)
        WF_TRY(wf_struct_in(s, sizeof *s, dispatch->binding->args.simulation, "wf_simulation"));
    if (s->flags & ~(uint32_t)(WF_CHECK_RACES | WF_CHECK_BOUNDS_ONLY))
        return wf_fail(WF_ERR_ARGUMENT, "wf_simulation.flags takes WF_CHECK_RACES and WF_CHECK_BOUNDS_ONLY");
    run->launch = dispatch->index;
    wf_sim_dispatch work = {.grid = {dispatch->grid[0], dispatch->grid[1], dispatch->grid[2]},
                            .block = {dispatch->block, 1, 1},
                            .kernarg = dispatch->args,
                            .kernarg_bytes = dispatch->arg_bytes,
                            .ranges = run->ranges,
                            .range_count = list_ranges(dispatch->binding, run->ranges),
                            .options = {.checks = checks_for(s->flags),
                                        .shuffle_seed = s->shuffle_seed,
                                        .perturb_seed = s->perturb_seed,
                                        .threads = s->threads,
                                        .progress = s->progress ? pass_progress : NULL,
                                        .interrupted = pass_interrupted,
                                        .progress_user = run}};
    WF_TRY(wf_sim_launch(dispatch->function, &work, s->counted ? &run->counts : NULL));
    if (s->counted)
        pass_counts(run);
    return WF_OK;
}

static wf_status sim_launch(wf_driver *driver, const wf_dispatch *dispatch)
{
    (void)driver;
    size_t ranges = (size_t)dispatch->binding->signature->buffer_count + 1;
    sim_run *run = wf_calloc(1, sizeof *run + ranges * sizeof(wf_sim_range));
    wf_status status = run ? simulate(run, dispatch) : wf_out_of_memory();
    free(run);
    return status;
}

wf_status wf_open_sim(const wf_target *target, wf_driver **driver)
{
    if (target->family != WF_AMDGPU)
        return wf_fail(WF_ERR_ARGUMENT, "the simulator runs AMD chips only; %s needs the cuda device",
                       target->name);
    wf_driver_calls calls = {
        .load = sim_load, .unload = sim_unload, .function = sim_function, .launch = sim_launch};
    WF_TRY(wf_open_on_host(calls, target->name, "the ISA simulator, on the host's cores", driver));
    (*driver)->compute_units = target->compute_units;
    return WF_OK;
}
