"""A traced function gives what it gives untraced on NumPy, or raises."""

import copy
import dataclasses
import itertools
import math
import os
import subprocess
import sys
import weakref
from typing import Any

import numpy as np
import pytest

import wavefuse as wf
from tests.python import random_functions
from tests.traces.suite import hipsim

jit = wf.jit(device="sim")
SCALE = 2.0


def ramp(*shape, dtype=np.float32):
    return np.arange(1, math.prod(shape) + 1).astype(dtype).reshape(shape)


def agree(function, *calls, **options):
    """Both ways, on copies. The results and the arguments must end alike. Gives how many programs it took."""
    traced, programs = wf.jit(function, **{"device": "sim", **options}), set()
    for args in calls:
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        np.testing.assert_equal(traced(*ours), function(*theirs))
        np.testing.assert_equal(ours, theirs)
        programs |= set(traced._programs)
    return len(programs)


@pytest.mark.parametrize(("device", "seeds"), [("ref", range(300)), ("sim", range(300, 315))])
def test_random_functions(device, seeds):
    random_functions.check(seeds, np.asarray, device)


@pytest.mark.full
def test_many_random_functions():
    random_functions.check(range(1000, 6000), np.asarray, "ref")


# ---- Indices, sizes and reductions ----


def test_negative_and_repeated_rows():
    def write(table, index, rows):
        table[index] = rows

    agree(lambda t, i: t[i], (ramp(300, 2), np.array([-1, 0, -128], np.int8)), (ramp(3), np.array([[-3, 2]])))
    agree(write, (ramp(3, 2), np.array([-1, 0]), -ramp(2, 2)), (ramp(3, 2), np.arange(700) % 2, ramp(700, 2)))
    agree(write, (ramp(3), np.zeros(2000, np.int32), ramp(2000)))


@pytest.mark.parametrize("row", [3, -4])
def test_a_row_that_is_not_there(row):
    table, index = ramp(3, 2), np.array([0, row])
    for function in (lambda t, i: t[i], lambda t, i: t.__setitem__(i, 0), lambda t, i: t[row]):
        with pytest.raises(IndexError, match="outside"):
            wf.jit(function, device="sim", dynamic={"t": {0: "n"}})(table, index)
    assert jit(wf.gather)(table, index).tolist() == [[1, 2], [0, 0]]


def test_bounds_that_change():
    bounds = [(ramp(4), a, b) for a, b in itertools.product(range(-6, 7), repeat=2)]
    agree(lambda x, a, b: (x[a:b], x[a:b:3]), *bounds, device="ref")
    sizes = [(ramp(n),) for n in (5, 1, 0, 2, 9)]
    for function in (
        lambda x: x[x.shape[0] - 3 :],
        lambda x: x[1:] - x[:-1],
        lambda x: x[: -x.shape[0] // 2],
    ):
        agree(function, *sizes, device="ref", dynamic={"x": {0: "n"}})


def test_a_dynamic_reshape_that_does_not_fit():
    with pytest.raises(wf.Error, match="do not make the shape"):
        wf.jit(lambda x: x.reshape(x.shape[0] + 1, -1), dynamic={"x": {0: "n"}})(ramp(2, 2))


def test_a_branch_on_a_dynamic_size():
    def f(x, y):
        return x * (x.shape[0] == 1) + (x.shape[0] in (2, 3)) + 10 * (x.shape == y.shape)

    calls = [(ramp(n), ramp(m)) for n, m in [(1, 2), (2, 2), (5, 6), (7, 7), (1, 1), (8, 9)]]
    agree(f, *calls, device="ref", dynamic={"x": {0: "n"}, "y": {0: "m"}})


def test_methods_reduce_every_axis_and_wavefuse_functions_the_last():
    x = ramp(2, 3, 4) % 7
    for name in ("sum", "mean", "max", "min", "argmax"):
        got = wf.jit(lambda x, name: getattr(x, name)(), device="ref")(x, name)
        np.testing.assert_array_equal(got, getattr(x, name)(keepdims=True), strict=True)
    agree(lambda x: (x.sum((0, 2), keepdims=True), x.max(axis=1, keepdims=False)), (x,))
    assert jit(wf.sum)(x).shape == (2, 3, 1)


def test_questions_about_types():
    def f(x, s, k):
        return (
            x
            + (x.dtype == np.float32)
            + 2 * isinstance(x, np.ndarray)
            + 4 * isinstance(s, float)
            + len(x) * k
        )

    agree(f, (ramp(2), 0.5, 1), (ramp(2), 0.5, 2))
    with pytest.raises(TypeError, match="NumPy's functions"):
        jit(lambda x: np.asarray(x))(ramp(2))


def test_a_helper_that_asks_for_a_numbers_type():
    def factor(k):
        return {int: 1, float: 2, np.int64: 3}[type(k)]

    agree(lambda x, k: x * factor(k), *[(ramp(2), k) for k in (1, 2, 3, np.int64(3), 3.0)], device="ref")


# ---- Writes ----


def test_views_and_their_base_see_each_other():
    def f(x):
        head, flat, element = x[:1], x.reshape(-1), x[1, 1]
        x += 10
        column = x.T[2]
        column *= 2
        x[:, ::2] -= element
        x[x > 16] = 0
        return head * 1, flat * 1, element

    agree(f, (ramp(2, 3),))


def test_a_reshape_that_may_be_a_copy_is_refused_across_an_update():
    def f(x):
        flat = x.T.reshape(-1)
        x += 1
        return flat

    with pytest.raises(wf.Error, match="view or a copy"):
        jit(f)(ramp(2, 3))


def test_a_write_to_a_copy_stays_there():
    def by_index(x, index):
        (x * 1)[index] = 0

    def whole(x):
        y = x * 1
        y += 1
        return y

    agree(whole, (ramp(2),))
    for function in (by_index, lambda x, index: wf.store(x * 1, 0)):
        with pytest.raises(wf.Error, match="whole argument"):
            jit(function)(ramp(2), np.array([0]))


def test_the_same_array_twice():
    def f(a, b):
        a += b
        return b * 2

    x = ramp(3)
    agree(f, (x, x), (x, -x), (x, x))
    for other in (x[::-1], np.broadcast_to(x[:1], 3)):
        with pytest.raises(wf.Error, match="overlaps"):
            jit(f)(x, other)
    assert x.tolist() == [1, 2, 3]


def test_appending_to_a_cache_writes_one_row():
    def append(cache, row, position):
        cache[position] = row

    assert agree(append, *[(ramp(64, 4), -ramp(4), position) for position in range(12)]) == 2
    assert "store cache[" in jit(append).inspect(ramp(64, 4), ramp(4), 5).trace


# ---- Numbers ----


def test_floats_keep_their_precision_and_their_errors():
    def f(x, beta, step):
        return x * (1 - beta), x / (1 - beta**step), x * math.sqrt(1 - beta), x if beta > 0.5 else -x

    agree(f, *[(ramp(2), beta, step) for step, beta in enumerate([0.9999, 0.99999999, 0.25, 0.9], 1)])
    inverse = jit(lambda x, s: x * (1 / s))
    assert inverse(ramp(1), 4.0) == 0.25
    with pytest.raises(ZeroDivisionError):
        inverse(ramp(1), 0.0)
    assert jit(lambda x, s: s)(ramp(1), 0.1) == 0.1


def test_a_number_is_rounded_before_a_half_is_compared_with_it():
    halves = np.array([0.1, 0.3, 2048], np.float16)
    agree(lambda x, top: (x == 0.1, x <= top, x == 2049), (halves, 0.3), (halves, 0.1))


def test_numbers_that_do_not_fit():
    def halve(x):
        x *= 0.5

    def fill(x, k):
        x[...] = k

    small = ramp(2, dtype=np.int8)
    for function in (jit(lambda x, k: x + k), jit(fill)):
        for k in (1, 2, 127):
            function(small, k)
        with pytest.raises(OverflowError, match="128 does not fit i8"):
            function(small, 128)
    with pytest.raises(TypeError, match="in place"):
        jit(halve)(small)
    with pytest.raises(ValueError, match="negative power"):
        jit(lambda x: x**-1)(small)
    agree(lambda x, k: x < k, (small, 300), (small, -300), device="ref")
    agree(lambda x: x * 2**70, (ramp(2),), device="ref")


def test_an_array_of_exponents_or_divisors():
    k = np.array([3, 0, -2], np.int32)
    with pytest.raises(ValueError, match="negative power"):
        jit(lambda k: 2**k)(k)
    with np.errstate(divide="ignore"):
        agree(lambda k: (k ** abs(k), 7 // k, 7 % k), (k,))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x + k,
        lambda x, k: x[k] * (k % 5),
        lambda x, k: x[k : k + 2],
        lambda x, k: x[:k] * 2,
        lambda x, k: x * math.sqrt(k),
        lambda x, k: x * float(np.sqrt(k)),
        lambda x, k: x + k if type(k) is int else x,
        lambda x, k: x + int.bit_length(k),
        lambda x, k: x * int(str(k)[-1]),
    ],
)
def test_an_integer_that_changes_takes_two_programs(function):
    assert agree(function, *[(ramp(40), k) for k in range(3, 30)], device="ref") == 2


def test_a_stride_that_changes_takes_two_programs():
    f = jit(lambda x: x + 1)
    for width in range(5, 20):
        x = ramp(3, width)[:, :4]
        np.testing.assert_array_equal(f(x), x + 1)
    assert len(f._programs) == 2


# ---- State ----


@dataclasses.dataclass
class Settings:
    scale: float = 1.0
    shifts: list[int] = dataclasses.field(default_factory=lambda: [0])


class Slotted:
    __slots__ = ("scale",)
    scale: int


class Model:
    bias = 0

    def __init__(self):
        self.settings, self.slotted, self.table, self.steps = Settings(), Slotted(), {"k": np.ones(1)}, 0
        self.slotted.scale = 1

    @property
    def factor(self):
        return self.settings.scale * self.slotted.scale * self.table["k"][0] * SCALE

    def plain(self, x):
        return x * float(self.factor) + self.bias + sum(self.settings.shifts)

    traced = wf.jit(plain, device="ref")

    @wf.jit(device="ref")
    def count(self, x):
        self.steps += 1
        return x * self.steps


def test_state_is_never_stale(monkeypatch):
    model, x = Model(), ramp(2)
    for change in (
        lambda: setattr(model.settings, "scale", 0.5),
        lambda: model.settings.shifts.append(3),
        lambda: setattr(model, "settings", Settings(4.0)),
        lambda: setattr(model.slotted, "scale", 3),
        lambda: model.table["k"].fill(5),
        lambda: model.table.update(k=np.full(1, 7.0)),
        lambda: monkeypatch.setattr(Model, "bias", 1),
        lambda: setattr(model, "bias", 2),
        lambda: monkeypatch.setitem(globals(), "SCALE", -1.0),
    ):
        before = model.traced(x)
        change()
        assert model.traced(x).tolist() == model.plain(x).tolist() != before.tolist()


def test_closures_and_functions_that_change_what_they_read():
    k, numbers, model, x = 1, itertools.count(), Model(), ramp(1)
    scaled, counted = jit(lambda x: x * k), jit(lambda x: x * next(numbers))
    noisy = wf.jit(lambda x: x * np.random.rand(), device="ref")
    for k in range(1, 6):
        assert (scaled(x), counted(x), model.count(x)) == (k, k - 1, k)
    assert len({noisy(x).item() for _ in range(3)}) == 3
    assert len(scaled._programs) == 2


def test_state_behind_a_weak_reference_a_view_or_an_array():
    settings, table = Settings(), {"k": 1}
    weak, values, held = weakref.ref(settings), table.values(), np.array([settings])
    factors: list[Any] = [weak, lambda: held[0], lambda: Settings(sum(values))]
    for factor in factors:
        f = wf.jit(lambda x, factor: x * factor().scale, device="ref")
        for k in (2, 3):
            settings.scale = table["k"] = k
            assert f(ramp(1), factor) == k


def test_state_that_is_not_read_costs_no_trace():
    traces, settings = list[None](), Settings()

    @jit
    def f(x):
        traces.append(None)
        return x * settings.scale

    for step in range(3):
        settings.shifts, settings.scale = [step], float("1")
        f(ramp(2))
    assert len(traces) == 1


def test_arrays_with_arithmetic_of_their_own_are_refused():
    f = jit(lambda x: x * x)
    f(ramp(2, 2))
    for x in (np.ma.masked_less(ramp(2, 2), 2), ramp(2, 2).view(np.matrix)):
        with pytest.raises(wf.Error, match="of its own"):
            f(x)


def test_one_jit_function_calls_another():
    power = 2

    @jit
    def bump(x, *, by=1):
        x += by
        return x**power

    outer, x = jit(lambda x: bump(x) + bump(x, by=2)), ramp(1)
    assert (outer(x), x, len(outer.inspect(x).launches)) == (4 + 16, 4, 1)
    power = 1
    assert outer(x) == 5 + 7


# ---- The host ----


CTRL_C = """
import signal, sys, numpy as np, pytest, wavefuse as wf
device, is_product = sys.argv[1], "product" in sys.argv
f = wf.jit(lambda x: x @ x.T if is_product else wf.sum(x), device=device, autotune="autotune" in sys.argv)
x = np.broadcast_to(np.float32(1), (1 << 15, 512) if is_product else (1 << 20, 1 << 20))  # minutes or hours
f.inspect(x)
held = [wf.Array([1], wf.f32, device)]
def interrupt(*_):
    held.clear()  # a handler may use the device
    raise KeyboardInterrupt
signal.signal(signal.SIGALRM, interrupt)
signal.setitimer(signal.ITIMER_REAL, 0.3)
with pytest.raises(KeyboardInterrupt):
    f(x)
assert f(x[:1, :3]).tolist() == [[3]]
"""


@pytest.mark.parametrize("how", ["sim", "ref", "ref product", "hip", "hip autotune"])
def test_ctrl_c_ends_a_long_run(how):
    environment = os.environ | hipsim("gfx942").env | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", CTRL_C, *how.split()], env=environment, check=True, timeout=60)


def test_linking_with_comgr():
    agree(lambda x: x + 1, (ramp(3),), link_with_comgr=True)
    assert wf.program.compile_flags({"link_with_comgr": True}) == 32


@pytest.mark.parametrize(
    ("a", "b"),
    [((3, 4), (4, 5)), ((4,), (2, 4, 5)), ((2, 3, 4), (4,)), ((4,), (4,)), ((2, 1, 3, 4), (5, 4, 2))],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_matrix_products(a, b, dtype):
    agree(lambda x, y: x @ y, [ramp(*a, dtype=dtype), ramp(*b, dtype=dtype)])


def test_swapped_axes():
    def write(x):
        x.swapaxes(0, -1)[1] = 7

    agree(lambda x, y: x @ y.mT, [ramp(2, 3, 4), ramp(2, 5, 4)])
    agree(write, [ramp(2, 3, 4)])
    with pytest.raises(wf.Error, match="no axes -2 and -1"):
        jit(lambda x: x.mT)(ramp(3))


def test_a_product_in_place_and_one_that_does_not_wrap():
    def square(x):
        x @= x

    agree(square, [ramp(4, 4)])
    x = np.full((2, 2), 100, np.int8)
    np.testing.assert_equal(jit(lambda a: wf.matmul(a, a))(x), np.full((2, 2), 20000, np.int32))
