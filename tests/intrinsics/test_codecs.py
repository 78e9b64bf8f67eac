"""dequantize, quantize_q8_1 and hadamard. All three are exact, or agree with their reference to the bit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.intrinsics.support import (
    REFERENCE,
    hadamard,
    q8_1_values,
    random_tokens,
    random_weights,
    relative_error,
    ternary_values,
    vector,
)
from tests.traces.suite import CHIPS, simulator

everywhere = pytest.mark.parametrize("device", [REFERENCE, *map(simulator, CHIPS)], ids=lambda d: d.name)


def compute(device, dtype, shape, result, x, *flags):
    got = device.compute(
        f"dim n = {shape[0]}\nx = input {dtype}[n, {shape[1]}]\ny = {result}\noutput y", *flags, x=x
    )
    assert device is REFERENCE or len(got["launches"]) == 1
    return got["y"]


def quantize(device, x, *flags):
    return compute(device, "f32", x.shape, "quantize_q8_1(x)", x, *flags).reshape(-1, 36)


def assert_same_bits(got, want):
    assert_array_equal(got.view(np.uint32), want.astype(np.float32).view(np.uint32))


@everywhere
def test_dequantize_every_byte(device):
    blocks, want = (
        np.concatenate([vector(f"ptq1_0/{name}_{part}") for name in ("allbytes", "codec")])[:-1]
        for part in ("blocks", "dequant")
    )
    assert_same_bits(compute(device, "ptq1_0", want.shape, "dequantize(x)", blocks), want)


@everywhere
def test_dequantize_follows_the_definition(device, rng):
    blocks = random_weights(rng, 99, 256)
    assert_same_bits(compute(device, "ptq1_0", (99, 256), "dequantize(x)", blocks), ternary_values(blocks))


@everywhere
def test_dequantize_q8_1(device, rng):
    blocks = random_tokens(rng, 37, 128)
    assert_same_bits(compute(device, "q8_1", (37, 128), "dequantize(x)", blocks), q8_1_values(blocks))


@everywhere
def test_quantize_vectors(device):
    names = [("q8_x", "q8_blocks_cpu"), ("matmul_m37_n5_k384_x", "matmul_m37_n5_k384_xq")]
    x = np.concatenate([vector(f"ptq1_0/{name}").reshape(-1, 32) for name, _ in names])
    want = np.concatenate([vector(f"ptq1_0/{name}").reshape(-1, 36) for _, name in names])
    assert_array_equal(quantize(device, x), want)
    assert_array_equal(quantize(device, x, "--fast-math"), want)


def test_quantize_every_magnitude(sim, rng):
    """Enough blocks for a sum that is rounded once, not twice, to show."""
    x = (rng.normal(size=(20000, 32)) * 2.0 ** rng.uniform(-12, 8, (20000, 1))).astype(np.float32)
    x[:280] = rng.uniform(-1, 1, (280, 32)) * 2.0 ** np.arange(-152, 128)[:, None]
    x[280, :6] = 127, 0.49999997, -0.49999997, 0.5, 126.5, -2.5
    x[280, 6:] = 0
    got = quantize(sim, x)
    assert_array_equal(got, quantize(REFERENCE, x))
    assert_array_equal(got[280, 4:10].view(np.int8), [127, 0, 0, 1, 127, -3])


@everywhere
def test_quantize_keeps_an_infinity_or_a_nan_in_the_scale(device):
    x = np.ones((3, 32), np.float32)
    x[0, 7], x[1, 0], x[2, 31] = -np.inf, np.nan, -np.nan
    got = quantize(device, x)
    assert_array_equal(got[:, :4].copy().view(np.uint16), [[0x7C00, 0x7E00], [0x7E00] * 2, [0x7E00] * 2])
    assert not got[:, 4:].any()


@pytest.mark.parametrize(
    "size", [pytest.param(1 << i, marks=[pytest.mark.full] * (i not in (1, 7, 10, 13))) for i in range(16)]
)
def test_hadamard(sim, size, rng):
    x = rng.normal(size=(3, size * (3 if size <= 1024 else 1))).astype(np.float32)
    got = compute(sim, "f32", x.shape, f"hadamard(x, size={size})", x)
    assert relative_error(got, hadamard(x, size)) <= 1e-6
    assert_same_bits(got, compute(REFERENCE, "f32", x.shape, f"hadamard(x, size={size})", x))


@pytest.mark.parametrize(("size", "width"), [(8, 96), (1024, 5120), (8192, 8192)])
def test_signs_rotation_and_quantization_are_one_launch(sim, size, width, rng):
    x = rng.normal(size=(3, width)).astype(np.float32)
    signs = f"sub(mul(mod(iota([{width}], axis=0), 2), 2), 1)"
    rotated = compute(REFERENCE, "f32", x.shape, f"hadamard(mul(x, {signs}), size={size})", x)
    got = compute(sim, "f32", x.shape, f"quantize_q8_1(hadamard(mul(x, {signs}), size={size}))", x)
    assert_array_equal(got.reshape(-1, 36), quantize(REFERENCE, rotated))


def test_narrow_floats_and_a_rotation_that_is_also_an_output(sim):
    sim.run("x = input bf16[2, 2048]\nh = hadamard(x)\nq = quantize_q8_1(h)\noutput h\noutput q", "--check")


def test_embedding_rows_take_the_inverse_rotation(sim):
    trace = """
        table = input ptq1_0[9, 1024]
        index = input i32[4]
        signs = input f32[1024]
        y = cast(mul(hadamard(dequantize(gather(table, index))), signs), f16)
        output y
    """
    sim.run(trace, "--check")
