/* on_host.h: what the sim and ref devices share. Their memory is the host's, and work ends before its call
 * returns. */
#ifndef WF_RUNTIME_ON_HOST_H
#define WF_RUNTIME_ON_HOST_H

#include "runtime/drivers/driver.h"

/* Takes the calls that run code, if there are any, and supplies the rest. */
wf_status wf_open_on_host(wf_driver_calls calls, const char *target, const char *description,
                          wf_driver **driver);

#endif
