/* compiler.h: from a DAG to an executable. */
#ifndef WF_EMIT_COMPILER_H
#define WF_EMIT_COMPILER_H

#include "emit/executable.h"
#include "plan/request.h"

/* Plans, emits and links. Release with wf_arena_free(&executable->arena). Threads may build at once. */
wf_status wf_build(const wf_dag *dag, const wf_request *request, bool keep_ir, wf_executable *executable);

#endif
