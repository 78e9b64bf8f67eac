"""What was never written is followed along every path, and raises no alarm where it makes no difference."""

import functools

import numpy as np
import pytest

from tests.sim import toolchain
from tools.harness.simulator import Finding

#: v0 holds the lane, v1 four times that, and no other vector register anything. v2 is stored at the end.
REACHES_MEMORY = {
    "arithmetic": "v_mov_b32 v2, 0; v_add_u32 v2, v2, v9; v_xor_b32 v2, 5, v2",
    "idle_lanes_woken": "s_mov_b32 exec_hi, 0; v_mov_b32 v3, 1; s_mov_b64 exec, -1; v_add_u32 v2, 1, v3",
    "fresh_lds": "ds_read_b32 v2, v1; s_waitcnt 0; v_add_u32 v2, 1, v2",
    "through_lds": "ds_write_b32 v1, v9; v_mov_b32 v2, 0; ds_read_b32 v2, v1; s_waitcnt 0",
    "half_of_an_lds_word": "ds_write_b16 v1, v0; ds_read_b32 v2, v1; s_waitcnt 0",
    "lds_atomic": "ds_add_u32 v1, v0; ds_read_b32 v2, v1; s_waitcnt 0",
    "dpp_source": (
        "s_mov_b32 exec_hi, 0; v_mov_b32 v3, 1; s_mov_b64 exec, -1; v_mov_b32 v2, 0; "
        "v_mov_b32_dpp v2, v3 wave_shl:1 row_mask:3"
    ),
    "dpp_lane_with_no_source": "v_mov_b32_dpp v2, v0 row_shr:1",
    "scalar_source": "v_mov_b32 v2, s20",
    "through_a_scalar": "v_readlane_b32 s8, v9, 3; s_nop 0; s_add_u32 s8, s8, 1; v_mov_b32 v2, s8",
    "condition": "v_cndmask_b32 v2, 0, 1, vcc",
    "kept_half": "v_add_u32_sdwa v2, v0, v0 dst_sel:WORD_0 dst_unused:UNUSED_PRESERVE",
    "accumulator": "v_fmac_f32 v2, v0, v0",
    "implicit_vcc": "v_div_fmas_f32 v2, 1.0, 1.0, 1.0",
    "matrix_times_zero": (
        "v_mov_b32 v3, 0; s_nop 1; v_mfma_f32_16x16x4_f32 v[4:7], v3, v9, 0; s_nop 9; v_mov_b32 v2, v4"
    ),
    "permuted": "ds_bpermute_b32 v2, v1, v9; s_waitcnt 0",
    "indexed": (
        "v_mov_b32 v8, 0; s_mov_b32 s8, 1; s_set_gpr_idx_on s8, gpr_idx(SRC0); v_mov_b32 v2, v8; "
        "s_set_gpr_idx_off"
    ),
}
HARMLESS = {
    "masked_off": "v_and_b32 v2, 0, v9; v_add_u32 v2, v2, v0",
    "idle_lanes": "s_mov_b32 exec_hi, 0; v_mov_b32 v3, 1; v_add_u32 v2, 1, v3",
    "lanes_in_two_steps": (
        "s_mov_b32 exec_hi, 0; v_mov_b32 v2, 1; s_not_b64 exec, exec; v_mov_b32 v2, 2; "
        "s_mov_b64 exec, -1; v_add_u32 v2, 1, v2"
    ),
    "written_lds": "v_mov_b32 v3, v0; ds_write_b32 v1, v3; ds_read_b32 v2, v1; s_waitcnt 0",
    "half_of_an_lds_word_masked": "ds_write_b16 v1, v0; ds_read_b32 v2, v1; s_waitcnt 0; v_and_b32 v2, 0xffff, v2",
    "written_through_a_scalar": "v_readlane_b32 s8, v1, 3; s_nop 0; s_add_u32 s8, s8, 1; v_mov_b32 v2, s8",
    "written_condition": "v_cmp_lt_u32 vcc, 3, v0; s_nop 1; v_cndmask_b32 v2, 0, 1, vcc",
    "lanes_switched_off": "v_cmpx_lt_u32 vcc, 3, v0; v_mov_b32 v2, 1",
    "both_halves": (
        "v_add_u32_sdwa v2, v0, v0 dst_sel:WORD_0 dst_unused:UNUSED_PRESERVE; "
        "v_add_u32_sdwa v2, v0, v0 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE"
    ),
    "written_and_permuted": "ds_bpermute_b32 v2, v1, v0; s_waitcnt 0",
    "written_and_indexed": (
        "v_mov_b32 v9, 0; s_mov_b32 s8, 1; s_set_gpr_idx_on s8, gpr_idx(SRC0); v_mov_b32 v2, v8; "
        "s_set_gpr_idx_off"
    ),
}


@functools.cache
def module():
    start = "s_load_dwordx2 s[4:5], s[0:1], 0; v_lshlrev_b32 v1, 2, v0; s_waitcnt 0"
    kernels = {
        name: f"{start}; {body}; global_store_dword v1, v2, s[4:5]"
        for name, body in (REACHES_MEMORY | HARMLESS).items()
    }
    return toolchain.assemble("gfx942", kernels, lds=256)


@pytest.mark.parametrize("name", REACHES_MEMORY)
def test_it_is_found(name):
    with pytest.raises(Finding, match=r"^uninitialised value: what is written"):
        module().launch(name, {"out": np.zeros(64, "u4")}, block=64)


@pytest.mark.parametrize("name", HARMLESS)
def test_it_is_let_pass(name):
    assert module().launch(name, {"out": np.zeros(64, "u4")}, block=64).bytes_written > 0
