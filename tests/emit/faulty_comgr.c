#include "tests/emit/faulty_comgr.h"

#include <dlfcn.h>
#include <stdio.h>

#include "emit/llvm/comgr_api.h"

#pragma GCC visibility push(default)

faulty_comgr_state faulty_comgr = {.major = 2};

#define DECLARE(name, result, ...) result amd_comgr_##name(__VA_ARGS__);
WF_COMGR_FUNCTIONS(DECLARE)

static void *real(const char *name)
{
    static void *library;
    if (!library)
        library = dlopen(REAL_COMGR, RTLD_LAZY | RTLD_LOCAL);
    return dlsym(library, name);
}

static bool must_fail(void) { return faulty_comgr.failing_call > 0 && --faulty_comgr.failing_call == 0; }

static wf_comgr_status counted(wf_comgr_status status, long handles)
{
    faulty_comgr.live_handles += status == 0 ? handles : 0;
    return status;
}

enum { ERROR = 1, OUT_OF_RESOURCES = 3 };
#define REAL(name) ((__typeof__(&amd_comgr_##name))real("amd_comgr_" #name))
#define FALLIBLE(name, handles, parameters, ...)                                           \
    wf_comgr_status amd_comgr_##name parameters                                            \
    {                                                                                      \
        return must_fail() ? OUT_OF_RESOURCES : counted(REAL(name)(__VA_ARGS__), handles); \
    }
#define RELEASE(name, type) \
    wf_comgr_status amd_comgr_##name(type handle) { return counted(REAL(name)(handle), -1); }

FALLIBLE(create_data, 1, (wf_comgr_kind kind, wf_comgr_data *data), kind, data)
FALLIBLE(create_data_set, 1, (wf_comgr_set * set), set)
FALLIBLE(create_action_info, 1, (wf_comgr_info * info), info)
FALLIBLE(action_data_get_data, 1, (wf_comgr_set set, wf_comgr_kind kind, size_t i, wf_comgr_data *data), set,
         kind, i, data)
FALLIBLE(set_data, 0, (wf_comgr_data data, size_t length, const char *bytes), data, length, bytes)
FALLIBLE(set_data_name, 0, (wf_comgr_data data, const char *name), data, name)
FALLIBLE(data_set_add, 0, (wf_comgr_set set, wf_comgr_data data), set, data)
FALLIBLE(action_info_set_logging, 0, (wf_comgr_info info, bool on), info, on)
RELEASE(release_data, wf_comgr_data)
RELEASE(destroy_data_set, wf_comgr_set)
RELEASE(destroy_action_info, wf_comgr_info)

void amd_comgr_get_version(size_t *major, size_t *minor)
{
    *major = faulty_comgr.major;
    *minor = 0;
}

wf_comgr_status amd_comgr_status_string(wf_comgr_status status, const char **name)
{
    return REAL(status_string)(status, name);
}

/* A refusal here is not yet a failure, so it is not injected. */
wf_comgr_status amd_comgr_action_info_set_isa_name(wf_comgr_info info, const char *name)
{
    if (!faulty_comgr.first_isa[0])
        snprintf(faulty_comgr.first_isa, sizeof faulty_comgr.first_isa, "%s", name);
    return REAL(action_info_set_isa_name)(info, name);
}

wf_comgr_status amd_comgr_get_data(wf_comgr_data data, size_t *length, char *bytes)
{
    wf_comgr_status status = must_fail() ? OUT_OF_RESOURCES : REAL(get_data)(data, length, bytes);
    if (status == 0 && bytes && faulty_comgr.damaged_at)
        bytes[faulty_comgr.damaged_at] = (char)~bytes[faulty_comgr.damaged_at];
    return status;
}

wf_comgr_status amd_comgr_do_action(wf_comgr_action action, wf_comgr_info info, wf_comgr_set input,
                                    wf_comgr_set output)
{
    size_t major = 0, minor = 0;
    REAL(get_version)(&major, &minor);
    if (must_fail() || action != (faulty_comgr.major == 2 ? WF_COMGR_2_LINK : WF_COMGR_3_LINK))
        return ERROR;
    return REAL(do_action)(major == 2 ? WF_COMGR_2_LINK : WF_COMGR_3_LINK, info, input, output);
}
