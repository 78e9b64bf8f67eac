"""bitcast and the dtypes i16, u16 and u32, against NumPy."""

from typing import Any

import numpy as np
import pytest

from tests.traces.suite import Device, command

REFERENCE = Device("ref")
INTEGERS: dict[str, Any] = {
    "u8": np.uint8,
    "i8": np.int8,
    "u16": np.uint16,
    "i16": np.int16,
    "u32": np.uint32,
    "i64": np.int64,
}
DTYPES = INTEGERS | {"i32": np.int32, "f16": np.float16, "f32": np.float32, "f64": np.float64}


def random_bits(dtype, *shape):
    return (
        np.random.default_rng(1)
        .integers(0, 256, (*shape[:-1], shape[-1] * dtype().itemsize), np.uint8)
        .view(dtype)
    )


def check(device, text, want, **values):
    text += "".join(f"\noutput y{i} = {call}" for i, call in enumerate(want))
    for each in (REFERENCE, device):
        result = each.compute(text, **values)
        for i, (call, expected) in enumerate(want.items()):
            got = result[f"y{i}"]
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape), call
            assert got.tobytes() == expected.tobytes(), f"{call} on {each.name}"


@pytest.mark.parametrize("source", ["i8", "i16", "f16", "u32", "f32", "f64"])
def test_every_pair_of_widths(device, source):
    x = random_bits(DTYPES[source], 40, 27)
    turned = np.ascontiguousarray(x.T)
    want = {f"bitcast(permute(x, [1, 0]), {name})": turned.view(dtype) for name, dtype in DTYPES.items()}
    check(device, f"x = input {source}[40, 27]", want, x=x)


@pytest.mark.parametrize("narrow", ["f16", "bf16", "f8e5m2"])
def test_every_nan_keeps_its_bits(device, narrow):
    x = np.arange(0, 1 << 16, dtype=np.uint16).reshape(256, 256)[[0, 0x7C, 0x7D, 0x7F, 0xFC, 0xFF]]
    text = f"x = input u16[6, 256]\nh = bitcast(x, {narrow})"
    check(
        device,
        text,
        {"bitcast(concat(slice(h, axis=0, start=1), h, axis=0), u16)": np.vstack([x[1:], x])},
        x=x,
    )


def test_a_narrow_float_is_rounded_first(device):
    x = np.linspace(-3, 3, 50, dtype=np.float16)
    want = {
        "bitcast(mul(x, 3), i16)": (x * np.float16(3)).view(np.int16),
        "bitcast(gt(x, 0), u16)": (x > 0).view(np.uint16),
        "bitcast(x, bool)": x.view(np.uint8) != 0,
        "bitcast(1.0, i32)": np.array(0x3F800000, np.int32),
    }
    check(device, "x = input f16[50]", want, x=x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("bitcast(x, f32)", "has 6 bytes, but f32 needs a multiple of 4"),
        ("bitcast(x, q4_0)", "q4_0 needs a multiple of 18"),
        ("bitcast(1.0, u8)", "reshape to [1] first"),
        ("dequantize(x)", "it takes a block type, not u16"),
    ],
)
def test_refusals(call, message):
    done = command("jitdump", "-", stdin=f"x = input u16[2, 3]\noutput y = {call}")
    assert done.returncode != 0 and message in done.stderr


@pytest.mark.parametrize("name", ["i16", "u16", "u32"])
def test_integers(device, name):
    dtype, limits = INTEGERS[name], np.iinfo(INTEGERS[name])
    a, b = random_bits(dtype, 2, 3, 70)
    a[0, :4], b[0, :4] = (limits.min, limits.max, limits.max, 5), (limits.max, limits.max, 1, 0)
    f = np.array([-1e10, -40000.5, -1.5, np.nan, 40000.5, 70000, 3e9, 1e10], np.float32)
    with np.errstate(all="ignore"):
        want = {
            "add(a, s)": a + dtype(limits.max),
            "mul(a, b)": a * b,
            "floordiv(a, b)": a // b,
            "mod(a, b)": a % b,
            "pow(a, 3)": a**3,
            "lt(a, b)": a < b,
            "abs(a)": abs(a),
            "maximum(a, b)": np.maximum(a, b),
            "shr(a, bit_and(b, 15))": a >> (b & 15),
            "max(a)": a.max(-1, keepdims=True),
            "min(a, axis=0)": a.min(0, keepdims=True),
            "argmax(a)": a.argmax(-1, keepdims=True),
            "sum(a)": a.sum(-1, np.int64, keepdims=True),
            "cast(a, f32)": a.astype(np.float32),
            "cast(a, f16)": a.astype(np.float16),
            "add(a, cast(b, i8))": a + b.astype(np.int8),
            f"cast(f, {name})": np.nan_to_num(f).astype(float).clip(limits.min, limits.max).astype(dtype),
        }
    text = f"a = input {name}[3, 70]\nb = input {name}[3, 70]\nf = input f32[8]\ns = scalar {name} = {limits.max}"
    check(device, text, want, a=a, b=b, f=f)
