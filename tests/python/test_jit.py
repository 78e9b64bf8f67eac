"""@wavefuse.jit on NumPy arrays and DLPack, on the simulator."""

import enum
import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import wavefuse as wf

ROOT = Path(__file__).parents[2]
jit = wf.jit(device="sim")


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def run_python(code, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), **environment}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def counted(function, **options):
    """A jit function, and a list that grows each time it is traced."""
    traces: list[None] = []

    def note(x, *rest):
        traces.append(None)
        return function(x, *rest)

    return wf.jit(note, device="sim", **options), traces


def test_importing_does_not_import_torch():
    run_python("import sys, wavefuse; assert 'torch' not in sys.modules")


@pytest.mark.parametrize("target", ["gfx942", "gfx90a", "gfx1151"])
def test_residual_norm_is_one_launch_and_updates_in_place(target):
    @wf.jit(device=f"sim:{target}")
    def step(x, r, w, *, eps=1e-6):
        r += x
        return wf.rmsnorm(r, w, eps)

    x, r, w = random(5, 200), random(5, 200, seed=1), random(200, seed=2)
    total = x + r
    y = step(x, r, w)
    np.testing.assert_array_equal(r, total)
    np.testing.assert_allclose(y, total / np.sqrt((total**2).mean(-1, keepdims=True) + 1e-6) * w, rtol=1e-5)
    variant = step.inspect(x, r, w)
    assert [launch.plan for launch in variant.launches] == ["RowNormPlan"]
    assert "RowNormPlan" in variant.plan and "s_endpgm" in variant.isa and variant.code[:4] == b"\x7fELF"


def test_operators_match_numpy():
    def floats(a, b):
        return (
            a + b,
            2 - a,
            a * b,
            1 / b,
            a // b,
            a % b,
            -abs(a),
            (a < b) & ~(a >= 0) | (a == b),
            np.float32(2) * a,
        )

    def integers(a, b):
        return a // b, a % b, a ^ b, ~a, a << 2, a >> 1, 7 - a

    i = np.arange(-20, 20, dtype=np.int32)
    for function, args in ((floats, (random(3, 40), random(40, seed=1))), (integers, (i, i[::-1] | 1))):
        for got, want in zip(jit(function)(*args), function(*args), strict=True):
            np.testing.assert_array_equal(got, want)
            assert got.dtype == want.dtype


def test_every_operation_of_the_library_has_a_function():
    assert set(wf._library.OPS) <= set(wf.__all__)


@pytest.mark.parametrize(
    "key", [1, -1, np.s_[1:], np.s_[..., ::2], np.s_[:, None, -2:, 1], np.s_[5:2], np.s_[-9:99]]
)
def test_indexing_matches_numpy(key):
    x = random(3, 4, 5)
    np.testing.assert_array_equal(jit(lambda x: x[key])(x), x[key], strict=True)


def test_views_reductions_and_rows_by_index():
    @jit
    def f(x, index):
        both = wf.concat(x.T, wf.iota([6, 2], 0).cast(wf.f32), axis=1)
        return {"both": both.reshape(-1), "rows": x[index], "top": x.argmax(0), "least": wf.min(x)}

    x, index = random(4, 6), np.array([3, 0, 3])
    got = f(x, index)
    np.testing.assert_array_equal(got["both"], np.hstack([x.T, np.indices((6, 2))[0]]).ravel())
    np.testing.assert_array_equal(got["rows"], x[index])
    np.testing.assert_array_equal(got["top"], x.argmax(0, keepdims=True))
    np.testing.assert_array_equal(got["least"], x.min(-1, keepdims=True))


def test_assignments():
    @jit
    def f(a, b, table, index):
        a *= 2
        a += 1
        wf.store(b, a)
        table[index] = b

    a, b, table = np.ones(3, np.float32), np.full(3, 7, np.float32), np.zeros((2, 3), np.float32)
    assert f(a, b, table, np.array([1])) is None
    assert (a.tolist(), b.tolist(), table.tolist()) == ([3] * 3, [3] * 3, [[0] * 3, [7] * 3])


def test_assignments_that_would_be_lost_are_refused():
    def to_a_view(x, index):
        rows = x.expand(4, 2, 3)
        rows += 1

    def read_after_scatter(x, index):
        x[index] = 1.0
        return x + 1

    with pytest.raises(wf.Error, match="cannot be written"):
        jit(to_a_view)(random(2, 3), np.array([1]))
    with pytest.raises(wf.Error, match="after an indexed assignment"):
        jit(read_after_scatter)(random(2, 3), np.array([1]))


def test_it_traces_once_per_structure():
    f, traces = counted(lambda x, scale, axis: (x * scale).max(axis))
    x = random(4, 4)
    cases = [(x, 2.0, 0, 1), (x + 1, 3.0, 0, 1), (x, 2.0, 1, 2), (x.T, 2.0, 1, 3), (x[:2], 2.0, 1, 4)]
    cases += [(x.astype(np.float64), 0.1, 1, 5), (x.T, -1.0, 1, 5)]
    for array, scale, axis, count in cases:
        np.testing.assert_array_equal(f(array, scale, axis), (array * scale).max(axis, keepdims=True))
        assert len(traces) == count


def test_constants_that_compare_equal_are_told_apart():
    f = jit(lambda x, *, k: 1 / (x * k))
    x = np.ones(1, np.float32)
    assert [f(x, k=k)[0] for k in (0.0, -0.0)] == [np.inf, -np.inf]


@pytest.mark.parametrize("transposed", [False, True])
def test_dynamic_sizes_share_one_trace(transposed):
    f, traces = counted(lambda x: x[1:] * x.shape[0], dynamic={"x": {0: "n"}})
    for n in (5, 2, 70) if transposed else (5, 1, 0, 70):
        x = random(6, n).T if transposed else random(n, 6)
        np.testing.assert_array_equal(f(x), x[1:] * n)
    assert len(traces) == 1


def test_odd_layouts():
    base = random(6, 8)
    f = jit(lambda x: x + 1)
    misaligned = np.frombuffer(b"\0" + base.tobytes(), np.float32, offset=1)
    for x in (
        base[::-1],
        base[1::2, 1:],
        np.broadcast_to(base[0], (3, 8)),
        base.astype(">f4"),
        misaligned,
        base[0, 0, ...],
    ):
        np.testing.assert_array_equal(f(x), x + 1)


def test_dlpack_is_used_in_place_and_results_outlive_their_array():
    @jit
    def f(x):
        x += 1
        return x * 2

    x = random(4, 6)
    want = x[:, ::2] + 1
    result = f(OnlyDLPack(x[:, ::2]))
    np.testing.assert_array_equal(x[:, ::2], want)
    y, alive = np.from_dlpack(result), weakref.ref(result)
    assert y.ctypes.data == result.pointer
    del result
    np.testing.assert_array_equal(y, want * 2)
    del y
    gc.collect()
    assert alive() is None


def test_block_types():
    x = random(2, 64)
    q = jit(wf.quantize_q8_1)(x)
    assert (q.dtype, q.data.shape, q.data.dtype) == (wf.q8_1, (2, 72), np.uint8)
    np.testing.assert_allclose(jit(wf.dequantize)(q), x, atol=np.abs(x).max() / 200)


def test_gguf_blocks_and_bitcast():
    data = np.zeros((1, 18), np.uint8)
    data[0, :2], data[0, 2:] = np.array([0.5], np.float16).view(np.uint8), 0xF0
    values = [[-4] * 16 + [3.5] * 16]
    np.testing.assert_array_equal(jit(wf.dequantize)(wf.Blocks(data, wf.q4_0)), values)
    Kinds = enum.IntEnum("Kinds", {"Q4_0": 2})  # as in the gguf package
    np.testing.assert_array_equal(jit(wf.dequantize)(wf.Blocks(data, Kinds.Q4_0)), values)
    with pytest.raises(wf.Error, match="18 bytes apart; copy them"):
        jit(wf.dequantize)(wf.Blocks(np.zeros((2, 20), np.uint8)[:, :18], wf.q4_0))
    decode = jit(lambda x: wf.dequantize(wf.bitcast(x, wf.q4_0)))
    np.testing.assert_array_equal(decode(data.view(np.uint16)), values)


def test_errors_carry_the_message_of_the_library():
    add = wf.jit(lambda a, b: a + b, device="sim")
    with pytest.raises(wf.Error, match=r"add.*3.*4") as caught:
        add(random(3), random(4))
    assert caught.value.status == "shape"
    with pytest.raises(wf.Error, match="complex64"):
        add(random(3), np.zeros(3, np.complex64))
    with pytest.raises(wf.Error, match="gfx0"):
        wf.jit(lambda a: a, device="sim:gfx0")(random(3))
    with pytest.raises(wf.Error, match="n is 3, but axis 0 of b is 4"):
        wf.jit(lambda a, b: a, dynamic={"a": {0: "n"}, "b": {0: "n"}})(random(3), random(4))
    with pytest.raises(TypeError, match="not if"):
        jit(lambda a: a if a > 0 else -a)(random(3))
    with pytest.raises(TypeError, match="argument of its own"):
        add(random(3), [random(3)])
    with pytest.raises(TypeError, match="no option 'fast'"):
        wf.jit(lambda a: a, fast=True)


def test_stores_are_checked():
    f = jit(lambda a, b: wf.store(a, b))
    x = random(8)
    with pytest.raises(wf.Error) as caught:
        f(x[1:], x[:-1])
    assert caught.value.status == "alias"
    x.flags.writeable = False
    with pytest.raises(wf.Error, match="read-only"):
        f(x, random(8))


def test_many_arguments_and_many_threads():
    f = jit(lambda *xs: sum(xs[1:], xs[0]))

    def total(value):
        return f(*[np.full(3, value, np.int32)] * 40).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(16))) == [[40 * value] * 3 for value in range(16)]


def test_trace_text_as_a_program():
    trace = wf.Trace.parse("dim n = 4\nx = input f32[n, 3]\nk = scalar f32 = 2\ny = mul(x, k)\noutput y\n")
    program = wf.Program.from_bytes(trace.compile("gfx1151").to_bytes())
    x = random(9, 3)
    np.testing.assert_array_equal(program(x[:4])[0], x[:4] * 2)
    np.testing.assert_array_equal(program.bind(n=9, k=-1)(x)[0], -x)
    assert program.inspect(n=9).min_bytes == 2 * x.nbytes
    with pytest.raises(wf.Error, match=r"x must be f32\[4, 3\], not f32\[9, 3\]"):
        program(x)
    with pytest.raises(wf.Error, match=r"bad\.trace:1:"):
        wf.Trace.parse("x = nonsense", "bad.trace")


def test_a_hip_device_takes_its_own_memory_and_copies_the_hosts():
    code = """if True:
        import numpy as np, wavefuse as wf

        @wf.jit
        def f(a, b, k):
            a += k
            b -= k
            return a * b

        assert wf.device().name == "hip:0"
        x = np.arange(8, dtype=np.float32)
        assert f(x[:4], x[4:], 1.0).tolist() == [3, 8, 15, 24] and x.tolist() == [1, 2, 3, 4, 3, 4, 5, 6]
        f(x[::2], x[1::2], 1.0)
        assert x.tolist() == [2, 1, 4, 3, 4, 3, 6, 5]

        a, b = wf.Array.from_numpy(x[:2]), wf.Array.from_numpy(x[2:4])
        class Foreign:
            __dlpack__, __dlpack_device__ = a.__dlpack__, a.__dlpack_device__
        y = f(Foreign(), b, 1.0)
        assert y.__dlpack_device__() == (10, 0)
        assert y.numpy().tolist() == [9, 4] and a.numpy().tolist() == [3, 2]
    """
    build = Path(os.environ.get("WAVEFUSE_BUILD_DIR", ROOT / "build"))
    run_python(code, WAVEFUSE_HIP_LIBRARY=str(build / "lib/hipsim/libamdhip64.so"))


def test_scans_and_sampling():
    @jit
    def work(x, index):
        drawn = wf.sample(wf.keep_top_p(wf.keep_top_k(wf.softmax(x), 5), 1e-6), wf.uniform([3, 1], 7, 0))
        picked = wf.take_along(x, wf.argtopk(x, 4))
        return drawn, picked, wf.topk(x, 4), wf.cumsum(x > 0, 0), wf.gather(x, index, axis=1)

    x, index = random(3, 40), np.array([39, 0])
    largest = -np.sort(-x)[:, :4]
    wanted = x.argmax(-1, keepdims=True), largest, largest, (x > 0).cumsum(0), x[:, index]
    for got, values in zip(work(x, index), wanted, strict=True):
        np.testing.assert_array_equal(got, values)
