/* The simulator's code object loader: what it says of a module that it accepts is whole and consistent. */
#include "runtime/sim/sim.h"
#include "tests/fuzz/programs.h"

bool fuzz_one(const uint8_t *bytes, size_t length)
{
    wf_sim_module *module;
    if (wf_sim_load(bytes, length, &module) != WF_OK)
        return false;
    FUZZ_ASSERT(strncmp(wf_sim_target(module), "gfx", 3) == 0);
    for (size_t i = 0; i < wf_sim_kernel_count(module); i++) {
        const wf_sim_kernel *kernel = wf_sim_kernel_at(module, i);
        FUZZ_ASSERT(wf_sim_find_kernel(module, kernel->name));
        for (uint32_t k = 0; k < kernel->argument_count; k++) {
            const wf_kernel_argument *argument = &kernel->arguments[k];
            FUZZ_ASSERT(strlen(argument->name) < length && strlen(argument->kind) < length);
            FUZZ_ASSERT((uint64_t)argument->offset + argument->size <= kernel->kernarg_bytes);
        }
    }
    size_t size;
    wf_sim_find_global(module, "table", &size);
    wf_sim_unload(module);
    return true;
}

void fuzz_samples(fuzz_sink *add)
{
    for (int i = 0; i < SAMPLE_PROGRAMS; i++) {
        wf_program *program = sample_program(i);
        char *bytes;
        size_t length;
        FUZZ_ASSERT(wf_show(program, NULL, 0, WF_VIEW_CODE, &bytes, &length) == WF_OK);
        add(bytes, length);
        wf_free(bytes);
        wf_program_free(program);
    }
}
