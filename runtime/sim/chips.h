/* chips.h: how each chip behaves, from AMD's ISA guides. The compiler's table (base/chips.c) gives only the
 * ELF number, so that a mistake there cannot make the simulator agree with it. */
#ifndef WF_SIM_CHIPS_H
#define WF_SIM_CHIPS_H

#include "wavefuse.h"

typedef struct {
    const char *name;
    bool rdna; /* it has RDNA's encodings, kernel descriptor and buffer resources; else CDNA's */
    uint32_t lds_bytes;
    bool keeps_halves;          /* a 16-bit result always leaves the register's other half alone */
    bool stores_counted_apart;  /* vmcnt counts only what returns a value */
    bool scattered_lds_reads;   /* the widest LDS reads do not serve adjacent lanes together */
    bool scratch_offset_sgpr;   /* a wave starts with its offset into scratch in an SGPR */
    bool flushes_half_products; /* dot and matrix instructions flush 16-bit denormals */
    bool split_matrix_units;    /* f32 MFMA has a unit of its own, and narrower types run twice as fast */
    bool wait_states;           /* CDNA's pairs of instructions are not interlocked; see hazards.c */
    bool forwarding_hazards;    /* nor are some that forward a result */
    bool dgemm_memory_hazard;   /* nor a memory read across an f64 MFMA */
} sim_chip;

enum { CHIP_COUNT = 3 };
extern const sim_chip wf_sim_chips[CHIP_COUNT];
/* The rows by name, for a driver that builds a module by hand around code that is in no ELF file. */
#define GFX942 (&wf_sim_chips[0])
#define GFX90A (&wf_sim_chips[1])
#define GFX1151 (&wf_sim_chips[2])

wf_status wf_sim_find_chip(unsigned elf_machine, const sim_chip **chip);

#endif
