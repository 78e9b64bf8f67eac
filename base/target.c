#include "base/target.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"

wf_target_list wf_list_targets(bool amd_only)
{
    wf_target_list list = {""};
    for (size_t i = 0; i < wf_target_count; i++) {
        size_t used = strlen(list.text);
        if (!amd_only || wf_targets[i].family == WF_AMDGPU)
            (void)snprintf(list.text + used, sizeof list.text - used, "%s%s", used ? ", " : "",
                           wf_targets[i].name);
    }
    return list;
}

/* The rest of a target ID, such as ":sramecc+:xnack-". Our code objects suit every setting. */
static wf_status check_features(const wf_target *target, const char *text)
{
    static const char *const features[] = {":sramecc", ":xnack"};
    const char *rest = text;
    for (size_t i = 0; target->id_features && i < WF_COUNT(features); i++) {
        size_t length = strlen(features[i]);
        if (strncmp(rest, features[i], length) == 0 && (rest[length] == '+' || rest[length] == '-'))
            rest += length + 1;
    }
    if (!*rest)
        return WF_OK;
    return wf_fail(WF_ERR_UNSUPPORTED, "there is no target '%s%.64s'; write %s%s", target->name, text,
                   target->name,
                   target->id_features ? ", alone or with features as in :sramecc+:xnack-" : "");
}

wf_status wf_find_target(const char *name, const wf_target **target)
{
    size_t length = strcspn(name, ":");
    for (size_t i = 0; i < wf_target_count; i++) {
        if (strlen(wf_targets[i].name) == length && memcmp(wf_targets[i].name, name, length) == 0) {
            *target = &wf_targets[i];
            return check_features(*target, name + length);
        }
    }
    return wf_fail(WF_ERR_UNSUPPORTED, "there is no target '%.64s'; choose one of %s", name,
                   wf_list_targets(false).text);
}
