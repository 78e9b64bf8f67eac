/* compile.h: the half of the runtime that turns traces into programs. The runtime-only library leaves it out.
 */
#ifndef WF_RUNTIME_COMPILE_H
#define WF_RUNTIME_COMPILE_H

#include "plan/request.h"
#include "runtime/program.h"

/* The flags that change what is built. */
enum { WF_CODE_FLAGS = WF_UNFUSED | WF_BATCH_INVARIANT | WF_FAST_MATH | WF_LINK_WITH_COMGR };

/* signature.c */

wf_status wf_derive_signature(const wf_dag *dag, wf_arena *arena, wf_signature *signature);

/* compile.c */

/* Compiles, without a look at the caches. */
wf_status wf_build_variant(const wf_compiled *compiled, int id, int tuning, bool keep_ir,
                           wf_variant **variant);
/* A new reference to `variant`, or to an equal one that is built now if it is explained in another trace's
 * names. */
wf_status wf_with_own_names(const wf_compiled *compiled, int id, wf_variant *variant, wf_variant **own);

/* dump.c. It is called before compiling, so that the file is there even if the compiler crashes. */

wf_status wf_dump_trace(const wf_compiled *compiled, const wf_compile_options *options);

/* tune.c */

wf_status wf_tune(wf_compiled *compiled, wf_device_state *device, const wf_binding *binding,
                  wf_variant **winner);

#endif
