/* kernel.h: one launch's plans as one kernel. */
#ifndef WF_EMIT_KERNEL_H
#define WF_EMIT_KERNEL_H

#include "emit/emitter.h"
#include "emit/unit.h"

/* Adds the kernel to the unit and lists its parameters. `scratch` has `on_failure` set, and is emptied. */
wf_status wf_emit_kernel(wf_unit *unit, wf_schedule *schedule, const wf_planned_launch *launch,
                         const char *name, wf_arena *scratch, wf_parameters *params);

#endif
