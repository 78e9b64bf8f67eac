/* chips.c: the chips that wavefuse compiles for. The numbers are the maker's, for the model in the comment.
 * CMake and the tests read the names from this file, so a row starts with its name. */
#include "base/error.h"
#include "base/target.h"

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* clang-format off */
#define AMD .family = WF_AMDGPU, .simds = 4, .unaligned_access = true, .separate_lds = true
#define CDNA AMD, .llvm_features = "+wavefrontsize64", .wave_size = 64, .max_waves = 8, .registers = 512, \
    .simd_lanes = 16, .line_bytes = 128, \
    .register_granule = 8, .buffer_flags = 0x27000, .lds_wait = 0xC07F, .id_features = true,              \
    .packed_f32 = true, .fast_f64 = true, .f64_matrix = true, .row_broadcast = true, .wait_states = true
#define RDNA AMD, .llvm_features = "+wavefrontsize32", .wave_size = 32, .max_waves = 16, \
    .simd_lanes = 32, .line_bytes = 128, .slow_f64 = true, \
    .lds_per_unit = 128 * KIB, .lds_per_group = 64 * KIB, .buffer_flags = 0x31027000, .lds_wait = 0xFC07

const wf_target wf_targets[] = {
    {.name = "gfx942", CDNA, .elf_machine = 0x4C, .isa_version = 9402, /* MI300X */
     .compute_units = 304, .l2_bytes = 4 * MIB, .cache_bytes = 256L * MIB, .bytes_per_second = 5.3e12,
     .clock_hz = 2.1e9, .lds_per_unit = 64 * KIB, .lds_per_group = 64 * KIB,
     .dies = 8, .matrix_sets = WF_MFMA_3 | WF_MFMA_FNUZ,
     .forwarding_hazards = true, .fp8_dtypes = 1U << WF_F8E4M3FNUZ | 1U << WF_F8E5M2FNUZ},
    {.name = "gfx90a", CDNA, .elf_machine = 0x3F, .isa_version = 9010, /* one die of an MI250X */
     .compute_units = 110, .l2_bytes = 8 * MIB, .cache_bytes = 8L * MIB, .bytes_per_second = 1.6e12,
     .matrix_sets = WF_MFMA_2,
     .clock_hz = 1.7e9, .lds_per_unit = 64 * KIB, .lds_per_group = 64 * KIB},
    {.name = "gfx1151", RDNA, .elf_machine = 0x4A, .isa_version = 11501, /* Radeon 8060S */
     .compute_units = 20, .l2_bytes = 2 * MIB, .cache_bytes = 32L * MIB, .bytes_per_second = 256e9,
     .matrix_sets = WF_WMMA_11,
     .clock_hz = 2.9e9, .registers = 1536, .register_granule = 24, .integrated = true},
    {.name = "sm_90", .family = WF_NVPTX, .llvm_features = "+ptx81", /* H100 SXM */
     .compute_units = 132, .l2_bytes = 50 * MIB, .cache_bytes = 50L * MIB, .bytes_per_second = 3.35e12,
     .matrix_sets = WF_MMA_SYNC,
     .clock_hz = 1.98e9, .wave_size = 32, .simds = 4, .max_waves = 16, .registers = 512,
     .register_granule = 8, .lds_per_unit = 228 * KIB, .lds_per_group = 48 * KIB, .nan_extremes = true,
     .simd_lanes = 32, .line_bytes = 64, .fp8_saturates = true, .fp8_dtypes = 1U << WF_F8E4M3FN},
};
/* clang-format on */
const size_t wf_target_count = WF_COUNT(wf_targets);
