/* bridge.c: the simulator's interface, whose symbols are hidden, exported for simulator.py. */
#include "runtime/sim/sim.h"

#define EXPORT(function) WF_API __typeof__(function) *const bridge_##function = function

EXPORT(wf_last_error);
EXPORT(wf_sim_load);
EXPORT(wf_sim_unload);
EXPORT(wf_sim_kernel_count);
EXPORT(wf_sim_kernel_at);
EXPORT(wf_sim_find_kernel);
EXPORT(wf_sim_check_paths);
EXPORT(wf_sim_opcode_count);
EXPORT(wf_sim_opcode_name);
EXPORT(wf_sim_launch);

/* simulator.py compares these with its own copies of the structures. */
WF_API const size_t bridge_sizes[] = {sizeof(wf_sim_range), sizeof(wf_sim_dispatch), sizeof(wf_sim_counts)};
