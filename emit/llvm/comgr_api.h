/* comgr_api.h: the little of comgr's interface that a link needs. Its own header cannot serve, since the
 * numbers of the actions differ between the major versions that we open. A test holds this file against that
 * header. */
#ifndef WF_EMIT_LLVM_COMGR_API_H
#define WF_EMIT_LLVM_COMGR_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef WF_COMGR_REAL_TYPES
typedef struct {
    uint64_t handle;
} wf_comgr_data, wf_comgr_set, wf_comgr_info;
typedef unsigned wf_comgr_status, wf_comgr_kind, wf_comgr_action;
#endif

enum {
    WF_COMGR_KIND_LOG = 5,
    WF_COMGR_KIND_RELOCATABLE = 7,
    WF_COMGR_KIND_EXECUTABLE = 8,
    WF_COMGR_2_JOIN = 8, /* AMD_COMGR_ACTION_LINK_RELOCATABLE_TO_RELOCATABLE */
    WF_COMGR_3_JOIN = 6,
    WF_COMGR_2_LINK = 9, /* AMD_COMGR_ACTION_LINK_RELOCATABLE_TO_EXECUTABLE */
    WF_COMGR_3_LINK = 7
};

/* The name after amd_comgr_, the result and the parameters. A status of 0 is success. */
#define WF_COMGR_FUNCTIONS(X)                                                                      \
    X(get_version, void, size_t *, size_t *)                                                       \
    X(status_string, wf_comgr_status, wf_comgr_status, const char **)                              \
    X(create_data, wf_comgr_status, wf_comgr_kind, wf_comgr_data *)                                \
    X(release_data, wf_comgr_status, wf_comgr_data)                                                \
    X(set_data, wf_comgr_status, wf_comgr_data, size_t, const char *)                              \
    X(set_data_name, wf_comgr_status, wf_comgr_data, const char *)                                 \
    X(get_data, wf_comgr_status, wf_comgr_data, size_t *, char *)                                  \
    X(create_data_set, wf_comgr_status, wf_comgr_set *)                                            \
    X(destroy_data_set, wf_comgr_status, wf_comgr_set)                                             \
    X(data_set_add, wf_comgr_status, wf_comgr_set, wf_comgr_data)                                  \
    X(action_data_get_data, wf_comgr_status, wf_comgr_set, wf_comgr_kind, size_t, wf_comgr_data *) \
    X(create_action_info, wf_comgr_status, wf_comgr_info *)                                        \
    X(destroy_action_info, wf_comgr_status, wf_comgr_info)                                         \
    X(action_info_set_isa_name, wf_comgr_status, wf_comgr_info, const char *)                      \
    X(action_info_set_logging, wf_comgr_status, wf_comgr_info, bool)                               \
    X(do_action, wf_comgr_status, wf_comgr_action, wf_comgr_info, wf_comgr_set, wf_comgr_set)

#endif
