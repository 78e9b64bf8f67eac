"""--in and --out, with files as NumPy writes them."""

import io

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.traces.suite import Device, command

REF = Device("ref")
NUMERIC = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "g", "c8", "c16", "G"]
FLOATS = ["f64", "f32", "f16", "bf16", "f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz"]


def copier(dtype, shape):
    return f"x = input {dtype}{list(shape)}\ny = reshape(x, {list(shape)})\noutput y\n"


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def run_on(folder, trace, data, option="--in"):
    (folder / "x.npy").write_bytes(data)
    return command(
        "jitrun", "-", "--device=ref", f"{option}=x={folder}/x.npy", f"--out={folder}/a/b", stdin=trace
    )


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", NUMERIC)
def test_every_numeric_dtype(code, order):
    dtype = np.dtype(code).newbyteorder(order)
    x = (np.arange(24).reshape(2, 3, 4) - (0 if dtype.kind == "u" else 7)).astype(dtype)
    for layout in x, np.asfortranarray(x):
        assert_array_equal(REF.compute(copier("f64", x.shape), x=layout)["y"], x.real)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (5,), (1, 2, 1, 2, 1, 2, 1, 2)])
def test_versions_and_shapes(tmp_path, version, shape):
    x = np.asarray(np.random.default_rng(0).standard_normal(shape), np.float32)
    assert run_on(tmp_path, copier("f32", shape), saved(x, version)).returncode == 0
    assert_array_equal(np.load(tmp_path / "a/b/y.npy"), x, strict=True)


@pytest.mark.parametrize(
    ("dtype", "written"),
    {
        "f16": "f2",
        "bf16": "f4",
        "f8e5m2": "f4",
        "i64": "i8",
        "i32": "i4",
        "i8": "i1",
        "u8": "u1",
        "bool": "?",
    }.items(),
)
def test_what_is_written(dtype, written):
    x = np.array([0, 1, 96])
    assert_array_equal(REF.compute(copier(dtype, [3]), x=x)["y"], x.astype(written), strict=True)


def test_64_bit_integers_are_exact():
    x = np.array([2**63 - 1, -(2**63), 2**53 + 1])
    assert_array_equal(REF.compute(copier("i64", [3]), x=x)["y"], x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_conversion_rounds_as_cast_does(dtype):
    """Every f16 value, which takes in every tie of the narrower types, and the ends of f32."""
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = np.concatenate(
        [x, np.nextafter(x[:0x7C00], np.float32(0)), np.array([3.4e38, -65520, 1e-40, 1e-45], "f4")]
    )
    read = REF.compute(copier(dtype, x.shape), x=x)["y"]
    cast = REF.compute(f"x = input f32[{x.size}]\ny = cast(x, {dtype})\noutput y", x=x)["y"]
    assert_array_equal(read, cast)
    assert_array_equal(np.signbit(read[read == 0]), np.signbit(cast[read == 0]))


@pytest.mark.parametrize(("dtype", "bits"), [("bf16", 8), ("f32", 24)])
def test_a_wide_integer_rounds_once(dtype, bits):
    tie = 2**62 + 2 ** (62 - bits)
    read = REF.compute(copier(dtype, [3]), x=np.array([tie - 1, tie, tie + 1]))["y"]
    assert read.tolist() == [2**62, 2**62, 2**62 + 2 ** (63 - bits)]


FOREIGN = {"bf16": ml_dtypes.bfloat16} | {f: getattr(ml_dtypes, f"float8_{f[2:]}") for f in FLOATS[4:]}


def every_code(dtype):
    size = np.dtype(FOREIGN[dtype]).itemsize
    return np.arange(1 << 8 * size).astype(f"u{size}").view(FOREIGN[dtype])


@pytest.mark.parametrize("dtype", FOREIGN)
def test_files_from_ml_dtypes(dtype):
    x = every_code(dtype)
    for declared in [dtype, *(["f32", "f64"] if dtype in ("bf16", "f8e5m2") else [])]:
        assert_array_equal(REF.compute(copier(declared, x.shape), x=x)["y"], x.astype(np.float32))


@pytest.mark.parametrize("kind", "iu")
@pytest.mark.parametrize("dtype", FOREIGN)
def test_integers_that_may_be_bits(tmp_path, dtype, kind):
    floats = every_code(dtype)
    x = floats.view(f"{kind}{floats.itemsize}")
    trace = copier(dtype, x.shape)
    done = run_on(tmp_path, trace, saved(x))
    assert done.returncode == 2 and not (tmp_path / "a").exists()
    assert f"--in-bits x={tmp_path}/x.npy or --in-values x={tmp_path}/x.npy" in done.stderr
    as_values = REF.compute(trace, x=x.astype(np.float32))["y"]
    for option, want in ("--in-bits", floats.astype(np.float32)), ("--in-values", as_values):
        assert run_on(tmp_path, trace, saved(x), option).returncode == 0
        assert_array_equal(np.load(tmp_path / "a/b/y.npy"), want)


@pytest.mark.parametrize("code", ["i4", "u1", "f2"])
def test_bits_are_integers_of_the_same_width(tmp_path, code):
    done = run_on(tmp_path, copier("bf16", [2]), saved(np.zeros(2, code)), "--in-bits")
    assert done.returncode == 2 and "the bits of bf16 are integers of 2 bytes" in done.stderr


def test_items_that_share_memory_must_agree(tmp_path):
    trace = "x = input f32[2, 3] strides [0, 1]\noutput y = neg(x)"
    assert REF.compute(trace, x=np.array([[1, 2, 3]] * 2))["y"].tolist() == [[-1, -2, -3]] * 2
    done = run_on(tmp_path, trace, saved(np.array([[1, 2, 3], [1, 5, 3]])))
    assert done.returncode == 2 and "item 1 differs from another" in done.stderr


def test_block_types_are_bytes_in_any_shape():
    x = np.random.default_rng(0).standard_normal((2, 64))
    blocks = REF.compute("x = input f32[2, 64]\nq = quantize_q8_1(x)\noutput q", x=x)["q"]
    assert (blocks.dtype, blocks.shape) == (np.uint8, (2, 72))
    back = REF.compute("q = input q8_1[2, 64]\ny = dequantize(q)\noutput y", q=blocks.reshape(4, 36))["y"]
    assert np.abs(back - x).max() < 0.02


GOOD = saved(np.zeros((2, 3), np.float32))
BAD_FILES = {
    "has shape [3, 2], but x has shape [2, 3]": saved(np.zeros((3, 2))),
    "has shape [6], but x has shape [2, 3]": saved(np.zeros(6)),
    "not a .npy file": b"1, 2, 3\n4, 5, 6\n",
    "zip archive": b"PK\x03\x04",
    "version": GOOD[:6] + b"\x04" + GOOD[7:],
    "ends inside its header": GOOD[:40],
    "cut short": GOOD[:-1],
    "needs more data": GOOD.replace(b"(2, 3), }" + b" " * 22, b"(4294967296, 4294967296), }".ljust(31)),
    "malformed": GOOD.replace(b"(2, 3)", b"(2,-3)"),
    "not numeric": saved(np.full((2, 3), "text")),
    "save bools": saved(np.zeros((2, 3), [("a", "f4")])),
    "integers or floats": saved(np.full((2, 3), None)),
    "x is i8, not fp8; save it with astype": saved(np.zeros((2, 3), "V1")),
    "dtype is not numeric": saved(np.zeros((2, 3), "V4")),
    "imaginary": saved(np.full((2, 3), 1j)),
    "is 128, which does not fit i8": saved(np.full((2, 3), 128)),
    "is nan, which does not fit i8": saved(np.full((2, 3), np.nan)),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_file(tmp_path, message):
    done = run_on(tmp_path, copier("i8", (2, 3)), BAD_FILES[message])
    assert done.returncode == 2 and message in done.stderr and "x.npy" in done.stderr


def test_wrong_bytes_for_a_block_type(tmp_path):
    done = run_on(
        tmp_path, "x = input ptq1_0[2, 128]\ny = dequantize(x)\noutput y", saved(np.zeros(55, np.uint8))
    )
    assert done.returncode == 2 and "55" in done.stderr and "56 bytes" in done.stderr
