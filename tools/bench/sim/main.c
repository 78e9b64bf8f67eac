/* main.c: the simulator's speed on one core, in millions of wave-instructions for each second of CPU time.
 * Prints one JSON object. The headline figures are over all kernels and chips, with equal time for each. */
#include "base/error.h"
#include "runtime/sim/sim.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BLOCK = 256, GROUPS = 256, FLOATS = 4 * BLOCK * GROUPS, MAX_IMAGE = 1 << 16, SMALL_LAUNCHES = 1000 };

static const char *const chips[] = {"gfx942", "gfx90a", "gfx1151"};
static const char *const kernels[] = {"axpy", "swiglu", "rmsnorm", "matmul"};
static const struct {
    const char *name;
    unsigned checks;
    bool counts;
} settings[] = {
    {"bounds_only", 0, false},
    {"race_checks_off", WF_SIM_CHECK_WAITS | WF_SIM_CHECK_UNINITIALISED, false},
    {"all_checks_and_counts", WF_SIM_CHECK_ALL, true},
};

static float x[FLOATS], y[FLOATS];
static wf_sim_counts counts;

static void must(bool ok, const char *otherwise)
{
    if (ok)
        return;
    fprintf(stderr, "bench_sim: %s\n", otherwise);
    exit(1);
}

static double cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

static wf_sim_module *load(const char *chip)
{
    static char image[MAX_IMAGE], path[4096];
    snprintf(path, sizeof path, "%s/%s.hsaco", OBJECT_DIR, chip);
    FILE *file = fopen(path, "rb");
    must(file != NULL, "the kernels are not built");
    size_t length = fread(image, 1, sizeof image, file);
    fclose(file);
    wf_sim_module *module;
    must(wf_sim_load(image, length, &module) == WF_OK, wf_last_error());
    return module;
}

static void launch(const wf_sim_kernel *kernel, uint32_t groups, unsigned checks, bool counting)
{
    float *arguments[] = {x, y};
    wf_sim_range ranges[] = {{x, sizeof x, false, "x"}, {y, sizeof y, true, "y"}};
    wf_sim_dispatch dispatch = {.grid = {groups, 1, 1},
                                .block = {BLOCK, 1, 1},
                                .kernarg = (const void *)arguments,
                                .kernarg_bytes = sizeof arguments,
                                .ranges = ranges,
                                .range_count = WF_COUNT(ranges),
                                .options = {.checks = checks, .threads = 1}};
    must(wf_sim_launch(kernel, &dispatch, counting ? &counts : NULL) == WF_OK, wf_last_error());
}

static double rate(const wf_sim_kernel *kernel, size_t setting)
{
    launch(kernel, GROUPS, 0, true);
    double instructions = 0, start = cpu_seconds();
    do {
        launch(kernel, GROUPS, settings[setting].checks, settings[setting].counts);
        instructions += (double)counts.instructions;
    } while (cpu_seconds() - start < 0.1);
    return instructions / (cpu_seconds() - start) / 1e6;
}

/* Load, decode, run one workgroup with every check, and unload. */
static double small_launch_microseconds(void)
{
    double start = cpu_seconds();
    for (int i = 0; i < SMALL_LAUNCHES; i++) {
        wf_sim_module *module = load(chips[0]);
        launch(wf_sim_find_kernel(module, "rmsnorm"), 1, WF_SIM_CHECK_ALL, true);
        wf_sim_unload(module);
    }
    return (cpu_seconds() - start) * 1e6 / SMALL_LAUNCHES;
}

int main(void)
{
    for (size_t i = 0; i < FLOATS; i++)
        x[i] = (float)(i % 251) / 64 - 2;
    double means[WF_COUNT(settings)] = {0};
    const size_t cases = WF_COUNT(chips) * WF_COUNT(kernels);
    printf("{\"kernels\": [");
    for (size_t i = 0; i < cases; i++) {
        const char *chip = chips[i / WF_COUNT(kernels)], *name = kernels[i % WF_COUNT(kernels)];
        wf_sim_module *module = load(chip);
        printf("%s\n  {\"chip\": \"%s\", \"kernel\": \"%s\"", i ? "," : "", chip, name);
        for (size_t setting = 0; setting < WF_COUNT(settings); setting++) {
            double millions = rate(wf_sim_find_kernel(module, name), setting);
            means[setting] += millions / (double)cases;
            printf(", \"%s\": %.1f", settings[setting].name, millions);
        }
        printf("}");
        wf_sim_unload(module);
    }
    printf("]");
    for (size_t setting = 0; setting < WF_COUNT(settings); setting++)
        printf(",\n \"mean_%s\": %.1f", settings[setting].name, means[setting]);
    printf(",\n \"load_and_run_one_workgroup_us\": %.0f}\n", small_launch_microseconds());
    return 0;
}
