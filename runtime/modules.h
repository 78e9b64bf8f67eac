/* modules.h: the variants that are loaded on each device.
 *
 * Finding one takes no lock. A graph keeps raw pointers to code, so a module that was captured stays for the
 * life of the process.
 */
#ifndef WF_RUNTIME_MODULES_H
#define WF_RUNTIME_MODULES_H

#include "runtime/device.h"

/* One variant's code on one device. */
typedef struct wf_module {
    wf_device_state *_Atomic device; /* NULL once that is closed; the entry is then free for another */
    wf_variant *variant;
    struct wf_module *next_of_variant, *next_of_device, **link_of_device;
    atomic_bool captured;
    void *handle;
    void *functions[]; /* per kernel */
} wf_module;

wf_status wf_module_for(wf_device_state *device, wf_variant *variant, wf_module **module);
void wf_module_captured(wf_module *module);

void wf_unload_variant(wf_variant *variant);
/* False if captured modules remain, for which the device must stay open. */
bool wf_unload_device(wf_device_state *device);

#endif
