/* comgr_declarations.c: compiles only if our declarations agree with comgr's own header. */
#include <amd_comgr.h>

#define WF_COMGR_REAL_TYPES
typedef amd_comgr_data_t wf_comgr_data;
typedef amd_comgr_data_set_t wf_comgr_set;
typedef amd_comgr_action_info_t wf_comgr_info;
typedef amd_comgr_status_t wf_comgr_status;
typedef amd_comgr_data_kind_t wf_comgr_kind;
typedef amd_comgr_action_kind_t wf_comgr_action;
#include "emit/llvm/comgr_api.h"

#define SAME_TYPE(a, b) _Static_assert(__builtin_types_compatible_p(a, b), #a)
#define SAME_FUNCTION(name, result, ...) SAME_TYPE(__typeof__(amd_comgr_##name), result(__VA_ARGS__));
#define IS_HANDLE(type) _Static_assert(sizeof(type) == 8 && sizeof(((type *)0)->handle) == 8, #type)
#define SAME_NUMBER(theirs, ours) _Static_assert((int)(theirs) == (int)(ours), #theirs)

WF_COMGR_FUNCTIONS(SAME_FUNCTION)
IS_HANDLE(wf_comgr_data);
IS_HANDLE(wf_comgr_set);
IS_HANDLE(wf_comgr_info);
SAME_TYPE(wf_comgr_status, unsigned);
SAME_TYPE(wf_comgr_kind, unsigned);
SAME_TYPE(wf_comgr_action, unsigned);
SAME_NUMBER(AMD_COMGR_STATUS_SUCCESS, 0);
SAME_NUMBER(AMD_COMGR_DATA_KIND_LOG, WF_COMGR_KIND_LOG);
SAME_NUMBER(AMD_COMGR_DATA_KIND_RELOCATABLE, WF_COMGR_KIND_RELOCATABLE);
SAME_NUMBER(AMD_COMGR_DATA_KIND_EXECUTABLE, WF_COMGR_KIND_EXECUTABLE);
SAME_NUMBER(AMD_COMGR_ACTION_LINK_RELOCATABLE_TO_EXECUTABLE,
            AMD_COMGR_INTERFACE_VERSION_MAJOR == 2 ? WF_COMGR_2_LINK : WF_COMGR_3_LINK);
