#include "base/target.h"

#include <stdio.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"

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

/* A unit keeps its share of the bandwidth: smaller models and partitions of a chip have less of both. */
wf_status wf_resize_target(const wf_target **target, uint32_t compute_units)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct resized {
        wf_target target;
        struct resized *next;
    } *all;
    if (compute_units > WF_MAX_COMPUTE_UNITS)
        return wf_fail(WF_ERR_ARGUMENT, "a chip has 1 to %d compute units, not %u", WF_MAX_COMPUTE_UNITS,
                       compute_units);
    const wf_target *row = *target;
    int units = (int)compute_units;
    if (!row || !units || units == row->compute_units)
        return WF_OK;
    wf_lock(&lock);
    struct resized *found = all;
    while (found && !(wf_same_chip(&found->target, row) && found->target.compute_units == units))
        found = found->next;
    if (!found && (found = wf_malloc(sizeof *found))) {
        *found = (struct resized){*row, all};
        found->target.compute_units = units;
        found->target.bytes_per_second *= (double)units / row->compute_units;
        all = found;
    }
    wf_unlock(&lock);
    if (!found)
        return wf_out_of_memory();
    *target = &found->target;
    return WF_OK;
}
