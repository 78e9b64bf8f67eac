/* devices.c: the simulated devices, one for each target ID in WAVEFUSE_SIM_TARGET. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/hipsim/state.h"

enum { MAX_DEVICES = 8 };

wf_hipsim_device wf_hipsim_devices[MAX_DEVICES];
int wf_hipsim_device_count;
_Thread_local int wf_hipsim_current;

static bool skip(const char **text, const char *start)
{
    bool found = strncmp(*text, start, strlen(start)) == 0;
    *text += found ? strlen(start) : 0;
    return found;
}

static bool parse_feature(const char **text, const char *name, bool *on)
{
    if (!skip(text, name))
        return true;
    *on = skip(text, "+");
    return *on || skip(text, "-");
}

static bool parse_units(const char **text, wf_hipsim_device *device)
{
    if (!skip(text, "/"))
        return true;
    char *end = NULL;
    long units = strtol(*text, &end, 10);
    *text = end;
    return units > 0 && units <= INT32_MAX && wf_resize_target(&device->chip, (uint32_t)units) == WF_OK;
}

static bool parse_device(const char **text, wf_hipsim_device *device)
{
    const wf_target *chip = wf_targets;
    while (chip->family != WF_AMDGPU || !skip(text, chip->name))
        if (++chip == wf_targets + wf_target_count)
            return false;
    *device = (wf_hipsim_device){.chip = chip, .sramecc = chip->id_features};
    if (!chip->id_features) {
        snprintf(device->id, sizeof device->id, "%s", chip->name);
        return parse_units(text, device);
    }
    if (!parse_feature(text, ":sramecc", &device->sramecc) || !parse_feature(text, ":xnack", &device->xnack))
        return false;
    snprintf(device->id, sizeof device->id, "%s:sramecc%c:xnack%c", chip->name, device->sramecc ? '+' : '-',
             device->xnack ? '+' : '-');
    return parse_units(text, device);
}

/* The variable is read until it has given a device, and then never again. */
wf_hip_error wf_hipsim_init(unsigned flags)
{
    REQUIRE(flags == 0);
    if (wf_hipsim_device_count)
        return wf_hipSuccess;
    const char *setting = getenv("WAVEFUSE_SIM_TARGET");
    const char *text = setting && *setting ? setting : wf_targets[0].name;
    for (int count = 1; count <= MAX_DEVICES && parse_device(&text, &wf_hipsim_devices[count - 1]); count++) {
        if (!*text) {
            wf_hipsim_device_count = count;
            return wf_hipSuccess;
        }
        if (!skip(&text, ","))
            break;
    }
    return FAIL(wf_hipErrorNoDevice,
                "WAVEFUSE_SIM_TARGET is \"%s\"; give up to %d of %s, with commas between "
                "and optional features and compute units as in %s:sramecc+:xnack-/228",
                setting, MAX_DEVICES, wf_list_targets(true).text, wf_targets[0].name);
}

static wf_hip_error check_device(int device)
{
    if (device < 0 || device >= wf_hipsim_device_count)
        return FAIL(wf_hipErrorInvalidDevice, "there is no device %d among %d", device,
                    wf_hipsim_device_count);
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_get_device(int *device)
{
    REQUIRE(device);
    *device = wf_hipsim_current;
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_set_device(int device)
{
    HIP_TRY(check_device(device));
    wf_hipsim_current = device;
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_attribute(int *value, unsigned which, int device)
{
    REQUIRE(value);
    HIP_TRY(check_device(device));
    const wf_target *chip = wf_hipsim_devices[device].chip;
    switch (which) {
    case wf_hipDeviceAttributeIntegrated: *value = chip->integrated; break;
    case wf_hipDeviceAttributeL2CacheSize: *value = chip->l2_bytes; break;
    case wf_hipDeviceAttributeMaxBlockDimX:
    case wf_hipDeviceAttributeMaxBlockDimY:
    case wf_hipDeviceAttributeMaxBlockDimZ:
    case wf_hipDeviceAttributeMaxThreadsPerBlock: *value = WF_HIPSIM_MAX_BLOCK; break;
    case wf_hipDeviceAttributeMaxGridDimX: *value = INT32_MAX; break;
    case wf_hipDeviceAttributeMaxGridDimY:
    case wf_hipDeviceAttributeMaxGridDimZ: *value = UINT16_MAX; break;
    case wf_hipDeviceAttributeMultiprocessorCount: *value = chip->compute_units; break;
    case wf_hipDeviceAttributeMaxSharedMemoryPerBlock: *value = chip->lds_per_group; break;
    case wf_hipDeviceAttributeWarpSize: *value = chip->wave_size; break;
    default: return FAIL(wf_hipErrorInvalidValue, "hipsim does not model attribute %u", which);
    }
    return wf_hipSuccess;
}

wf_hip_error wf_hipsim_properties(char *properties, wf_hip_layout layout, int device)
{
    REQUIRE(properties);
    HIP_TRY(check_device(device));
    const wf_hipsim_device *d = &wf_hipsim_devices[device];
#define SET(field, type, ...) \
    memcpy(properties + layout.field, (type[]){__VA_ARGS__}, sizeof(type[]){__VA_ARGS__})
    memset(properties, 0, layout.size);
    snprintf(properties + layout.name, 256, "Simulated %s", d->chip->name);
    snprintf(properties + layout.gcnArchName, 256, "%s", d->id);
    SET(totalGlobalMem, size_t, WF_HIPSIM_MEMORY_BYTES);
    SET(sharedMemPerBlock, size_t, (size_t)d->chip->lds_per_group);
    SET(warpSize, int, d->chip->wave_size);
    SET(maxThreadsPerBlock, int, WF_HIPSIM_MAX_BLOCK);
    SET(maxThreadsDim, int, WF_HIPSIM_MAX_BLOCK, WF_HIPSIM_MAX_BLOCK, WF_HIPSIM_MAX_BLOCK);
    SET(maxGridSize, int, INT32_MAX, UINT16_MAX, UINT16_MAX);
    SET(multiProcessorCount, int, d->chip->compute_units);
    return wf_hipSuccess;
}

void wf_hipsim_keep_fault(int device, wf_hip_error error)
{
    wf_hipsim_device *d = &wf_hipsim_devices[device];
    if (error && !d->fault) {
        d->fault = error;
        snprintf(d->fault_reason, sizeof d->fault_reason, "%s", wf_last_error());
    }
}

wf_hip_error wf_hipsim_take_fault(int device)
{
    wf_hipsim_device *d = &wf_hipsim_devices[device];
    wf_hip_error fault = d->fault;
    d->fault = wf_hipSuccess;
    return fault ? FAIL(fault, "%s", d->fault_reason) : wf_hipSuccess;
}
