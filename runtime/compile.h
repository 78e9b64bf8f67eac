/* compile.h: the half of the runtime that turns traces into programs. The runtime-only library leaves it out.
 */
#ifndef WF_RUNTIME_COMPILE_H
#define WF_RUNTIME_COMPILE_H

#include "base/text.h"
#include "plan/request.h"
#include "runtime/program.h"

/* The flags that change what is built. */
enum { WF_CODE_FLAGS = WF_UNFUSED | WF_BATCH_INVARIANT | WF_FAST_MATH | WF_LINK_WITH_COMGR };

/* signature.c */

wf_status wf_derive_signature(const wf_dag *dag, wf_arena *arena, wf_signature *signature);

/* compile.c */

/* The request points at `dims`, which get the typical ones. */
wf_request wf_variant_request(const wf_compiled *compiled, int id, int tuning, int64_t dims[WF_MAX_DIMS]);
/* Compiles, without a look at the caches. */
wf_status wf_build_variant(const wf_compiled *compiled, int id, int tuning, bool keep_ir,
                           wf_variant **variant);

/* explain.c */

/* The plan, the steps or the summary of the bound variant, at the bound dims. */
wf_status wf_show_plans(const wf_compiled *compiled, const wf_binding *b, wf_view view, wf_text *text);
/* The plan at the variant's typical dims, for free(). */
wf_status wf_plan_for_file(const wf_compiled *compiled, int id, const wf_variant *variant, char **plan);

/* dump.c. It is called before compiling, so that the file is there even if the compiler crashes. */

wf_status wf_dump_trace(const wf_compiled *compiled, const wf_compile_options *options);

/* tune.c */

wf_status wf_tune(wf_compiled *compiled, wf_device_state *device, const wf_binding *binding,
                  wf_variant **winner);

#endif
