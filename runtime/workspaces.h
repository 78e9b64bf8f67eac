/* workspaces.h: the device memory that carries values between the kernels of one launch.
 *
 * Launches share a block only where one stream puts them in order: the plain launches on a stream, or those
 * that one capture records from it. A device reset frees our blocks without telling us, so each is checked
 * before it is used or released.
 */
#ifndef WF_RUNTIME_WORKSPACES_H
#define WF_RUNTIME_WORKSPACES_H

#include "runtime/device.h"

/* Memory for one launch, to be returned once its kernels are queued, also after a failure. Until then no
 * other thread gets it, whose kernels could fall between ours. */
typedef struct wf_workspace wf_workspace;
wf_status wf_borrow_workspace(wf_device_state *device, const wf_stream_info *stream, size_t bytes,
                              wf_workspace **workspace, void **memory);
void wf_return_workspace(wf_workspace *workspace); /* may be NULL */

/* For closing the device. What graphs may still use is left for the next handle of the same GPU. */
void wf_release_workspaces(wf_device_state *device);

#endif
