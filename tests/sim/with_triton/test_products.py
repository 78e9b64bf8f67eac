"""Triton's matrix products are right. It places the operands itself, so this proves the layouts from outside."""

import pytest

from tests.sim.with_triton import formulas
from tools.harness.chips import CDNA, CHIPS

pytest.importorskip("triton")

PRODUCT = """
def product(a, b, c, depth, TILE: tl.constexpr):
    across, step = tl.arange(0, TILE), tl.arange(0, 32)
    rows = (tl.program_id(0) * TILE + across)[:, None]
    total = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for start in range(0, depth, 32):
        left = tl.load(a + rows * depth + start + step)
        right = tl.load(b + (start + step)[:, None] * TILE + across)
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=total.dtype)
    tl.store(c + rows * TILE + across, total)
"""
TO_FP8 = """
def to_fp8(x, y):
    at = tl.arange(0, 4096)
    tl.store(y + at, (16 * tl.load(x + at)).to(y.dtype.element_ty))
"""
ALIGNED, UNDER_2_GIB = ["tt.divisibility", 16], ["tt.pointer_range", 32]
RESULTS = {"f16": "f32", "bf16": "f32", "i8": "i32", "f32": "f32", "f64": "f64"}


def case_of(source, tensors, sizes, constants, *, pointers, warps, groups):
    """The last tensor is the output."""
    spelled = {"f16": "fp16", "f32": "fp32", "f64": "fp64", "f8e4m3fnuz": "fp8e4b8"}
    signature = {name: f"*{spelled.get(dtype, dtype)}" for name, (dtype, _) in tensors.items()}
    kernel = {
        "name": source.split()[1].split("(")[0],
        "source": source.lstrip(),
        "signature": signature | dict.fromkeys(sizes, "i32") | dict.fromkeys(constants, "constexpr"),
        "constants": constants,
        "attributes": dict.fromkeys(tensors, pointers) | {name: [ALIGNED] for name in sizes},
        "options": {"num_warps": warps},
        "grid": [groups, 1, 1],
        "arguments": {name: name for name in tensors} | sizes,
    }
    buffers = {
        name: {"role": "input", "dtype": dtype, "shape": shape} for name, (dtype, shape) in tensors.items()
    }
    buffers[list(tensors)[-1]]["role"] = "output"
    return {"buffers": buffers, "launches": [[kernel]]}


@pytest.mark.parametrize(
    ("tile", "warps", "hints"),
    [(16, 1, []), (64, 4, []), (64, 4, [UNDER_2_GIB])],
    ids=["small", "large", "buffers"],
)
@pytest.mark.parametrize(
    ("chip", "dtype"),
    [(chip, t) for chip in CHIPS for t in RESULTS if chip in CDNA or t not in ("f32", "f64")],
)
def test_product(chip, dtype, tile, warps, hints):
    tensors = {
        "a": (dtype, [2 * tile, 96]),
        "b": (dtype, [96, tile]),
        "c": (RESULTS[dtype], [2 * tile, tile]),
    }
    case = case_of(
        PRODUCT, tensors, {"depth": 96}, {"TILE": tile}, pointers=[ALIGNED, *hints], warps=warps, groups=2
    )
    [[counts]] = formulas.run("dot", case, chip)
    assert any(opcode.startswith(("v_mfma", "v_wmma")) for opcode in counts.opcodes)


def test_fp8_conversion():
    tensors = {"x": ("f32", [4096]), "y": ("f8e4m3fnuz", [4096])}
    case = case_of(TO_FP8, tensors, {}, {}, pointers=[ALIGNED], warps=4, groups=1)
    [[counts]] = formulas.run("to_fp8", case, "gfx942")
    assert "v_cvt_pk_fp8_f32" in counts.opcodes
