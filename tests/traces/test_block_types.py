"""dequantize against the decoder of the gguf package, and what its kernels cost."""

import numpy as np
import pytest

from tests.traces.suite import CHIPS, Device, report_of, simulator

gguf = pytest.importorskip("gguf")

TYPES = "q8_0 q4_0 q4_1 q5_0 q5_1 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs mxfp4 tq1_0 tq2_0".split()  # noqa: SIM905
REFERENCE = Device("ref")


def random_blocks(dtype, rows, k):
    """Any bytes at all, so scales are also negative, subnormal, infinite and NaN; and their values."""
    kind = gguf.GGMLQuantizationType[dtype.upper()]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(size).integers(0, 256, (rows, k // elements * size), np.uint8)
    blocks[0] = 0
    blocks[1] = 255
    blocks[2] = 1
    blocks[3] = np.resize([0, 0x7C], blocks.shape[1])
    with np.errstate(all="ignore"):
        return blocks, gguf.dequantize(blocks, kind)


def assert_same_bits(got, want):
    def bits(x):
        return np.where(np.isnan(x), np.float32("nan"), x).view(np.uint32)

    np.testing.assert_array_equal(bits(got), bits(want))


@pytest.mark.parametrize("dtype", TYPES)
def test_reference(dtype):
    blocks, values = random_blocks(dtype, 64, 1024)
    text = f"w = input {dtype}[64, 1024]\noutput y = dequantize(w)"
    assert_same_bits(REFERENCE.compute(text, w=blocks)["y"], values)


@pytest.mark.parametrize("dtype", TYPES)
def test_kernel(device, dtype):
    blocks, values = random_blocks(dtype, 23, 768)
    result = device.compute(f"w = input {dtype}[23, 768]\noutput y = dequantize(w)", w=blocks)
    assert_same_bits(result["y"], values)
    assert len(result["launches"]) == 1


@pytest.mark.parametrize("dtype", TYPES)
def test_from_bytes_through_views_at_run_time_sizes(dtype, chosen_device):
    blocks, values = random_blocks(dtype, 9, 512)
    text = f"""
        dim n = 3
        dim k = 1
        b = input u8[n, k * {blocks.shape[1] // 2}]
        i = input i32[4]
        w = gather(bitcast(b, {dtype}), i)
        output y = permute(slice(dequantize(w), axis=1, start=3, step=5), [1, 0])
    """
    rows = np.array([8, 4, 2, 5], np.int32)
    device = chosen_device or simulator(CHIPS[TYPES.index(dtype) % len(CHIPS)])
    assert_same_bits(device.compute(text, b=blocks, i=rows, n=9, k=2)["y"], values[rows, 3::5].T)


@pytest.mark.parametrize("dtype", [*TYPES, "q8_1", "ptq1_0"])
def test_weights_are_never_written_out(dtype):
    text = f"""
        w = input {dtype}[32000, 4096]
        i = input i32[4]
        x = input f32[16, 1, 4096]
        v = dequantize(w)
        output rows = gather(v, i), products = sum(mul(cast(v, f16), x))
        output joined = concat(v, dequantize(slice(w, 0, 9)), dequantize(slice(w, 0, 99)), axis=0)
    """
    assert report_of("jitdump", text, "--target", "sm_90")["workspace_bytes"] == 0


@pytest.mark.simulated
def test_quantize_as_a_formula_has_the_kernels_bytes(device):
    x = np.random.default_rng(0).standard_normal((12, 96)).astype(np.float32)
    x[:8] *= np.array([0, 1e-44, 1e-38, 1e-6, 1e5, 1e7, 1e37, 1], np.float32)[:, None]
    x[8, :3], x[9, 40], x[10, 70] = (127, 0.49999997, -2.5), np.nan, -np.inf
    text = "x = input f32[12, 96]\noutput q = quantize_q8_1(x)"
    result = device.compute(text, "--unfused", "--fast-math", x=x)
    assert not any(launch["plan"] == "IntrinsicPlan" for launch in result["launches"])
    np.testing.assert_array_equal(result["q"], REFERENCE.compute(text, x=x)["q"])
    assert report_of("jitdump", text, "--target", "sm_90")["launches"]
