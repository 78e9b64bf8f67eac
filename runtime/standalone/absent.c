/* absent.c: takes the place of the sim and ref drivers in the runtime-only library, which runs programs on
 * GPUs alone. */
#include "runtime/device.h"

static wf_status absent(const char *what)
{
    return wf_fail(WF_ERR_UNSUPPORTED, "the runtime-only library has no %s; link libwavefuse for that", what);
}

wf_status wf_open_sim(const wf_target *target, wf_driver **driver)
{
    (void)target, (void)driver;
    return absent("simulator");
}

wf_status wf_open_ref(wf_driver **driver)
{
    (void)driver;
    return absent("reference evaluator");
}

wf_status wf_evaluate(const wf_compiled *compiled, const wf_binding *b)
{
    (void)compiled, (void)b;
    return absent("reference evaluator");
}
