"""MFMA and WMMA put every element where AMD says."""

import re

import numpy as np
import pytest

from tests.markers import need_shared
from tests.sim import matrix, matrix_shapes, toolchain
from tools.harness.chips import CHIPS
from tools.harness.simulator import Finding

CASES = [
    pytest.param(chip, instruction, id=f"{chip}-{instruction.name}-{instruction.a}-{instruction.b}")
    for chip, instructions in matrix.INSTRUCTIONS.items()
    for instruction in instructions
]


@pytest.mark.parametrize(("chip", "instruction"), CASES)
def test_layout(chip, instruction):
    matrix.check(chip, instruction)


def test_the_layouts_are_those_of_amds_calculator():
    tables = list(need_shared("facts/data/layouts").glob("*.?.csv"))
    tested = {i.name for some in matrix.INSTRUCTIONS.values() for i in some}
    assert tables
    for table in tables:
        _, name, operand, _ = table.name.split(".")
        lanes = [line.split(",")[1:] for line in table.read_text().splitlines()[1:]]
        cells = [[[*map(int, re.findall(r"\d+", cell)), 0][:3] for cell in lane] for lane in lanes]
        block, row, column = matrix.layouts(name)["ABD".index(operand)]
        assert name in tested and cells == np.stack([row, column, block], -1).tolist(), table.name


@pytest.mark.parametrize("chip", CHIPS)
def test_other_shapes(chip):
    matrix_shapes.check_all(chip)


@pytest.mark.parametrize("blgp", range(8))
def test_broadcasts(blgp):
    cbsz = blgp % 3
    matrix_shapes.check_mfma("gfx942", "v_mfma_f32_16x16x4_4b_f16", cbsz, 2**cbsz - 1, blgp)


@pytest.mark.parametrize("register", [8, 23])
def test_wmma_needs_both_halves_of_the_wave_to_agree(register):
    fill = "; ".join(f"v_mov_b32 v{r}, 0" for r in range(8, 24))
    wmma = "v_wmma_f32_16x16x16_f16 v[24:31], v[8:15], v[16:23], 0"
    broken = f"{fill}; v_writelane_b32 v{register}, 1, 21"
    kernels = {
        "broken": f"{broken}; {wmma}",
        "repaired": f"{broken}; v_writelane_b32 v{register}, 1, 5; {wmma}",
    }
    module = toolchain.assemble("gfx1151", kernels)
    with pytest.raises(Finding, match=rf"^bad operand: .* v{register} .*`v_wmma_.*, lane 21$"):
        module.launch("broken", {}, block=32)
    module.launch("repaired", {}, block=32)
