#include "runtime/sim/chips.h"

#include "base/error.h"
#include "base/target.h"

// clang-format off
#define CDNA .wait_states = true, .scattered_lds_reads = true
#define RDNA .rdna = true, .lds_bytes = 64 << 10, .keeps_halves = true, .stores_counted_apart = true

const sim_chip wf_sim_chips[] = {
    {.name = "gfx942", CDNA, .lds_bytes = 64 << 10, .split_matrix_units = true, .forwarding_hazards = true},
    {.name = "gfx90a", CDNA, .lds_bytes = 64 << 10, .scratch_offset_sgpr = true, .flushes_half_products = true,
     .dgemm_memory_hazard = true},
    {.name = "gfx1151", RDNA},
};
// clang-format on

wf_status wf_sim_find_chip(unsigned elf_machine, const sim_chip **chip)
{
    for (*chip = wf_sim_chips; *chip < wf_sim_chips + CHIP_COUNT; ++*chip) {
        const wf_target *target;
        WF_TRY(wf_find_target((*chip)->name, &target));
        if (target->elf_machine == elf_machine)
            return WF_OK;
    }
    return wf_fail(WF_ERR_UNSUPPORTED, "the code object is for chip 0x%02x; the simulator runs %s",
                   elf_machine, wf_list_targets(true).text);
}
