"""Equal indices in one store: the last wins in `=`, and all count in `+=`. The simulator checks for races."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wavefuse as wf
from tests.traces.suite import CHIPS, Device, command, report_of, simulator


def trace(sign, rows, n, width, dtype="f32", index="i32", value="v"):
    return f"""
        dim n = {n}
        x = input {dtype}[{rows}, {width}]
        i = input {index}[n]
        v = input {dtype}[n, {width}]
        store x[i] {sign} {value}
    """


def draw(rows, n, width, dtype="f4", index="i4"):
    """Most rows that are chosen at all are chosen several times, and some indices are out of range."""
    rng = np.random.default_rng(n)
    chosen = np.r_[-1, rows, 0, rows - 1, rng.integers(0, rows, n // 3)]
    x, v = (rng.integers(-9, 10, (count, width)).astype(dtype) for count in (rows, n))
    return {"x": x, "i": rng.choice(chosen, n).astype(index), "v": v}


def run(device, text, data):
    """The reference must give the same bits."""
    got = device.compute(text, **data)
    assert_array_equal(got["x"], Device("ref").compute(text, **data)["x"])
    return got


def model(sign, x, i, v):
    x, inside = x.copy(), (i >= 0) & (i < len(x))
    if sign == "=":
        x[i[inside]] = v[inside]
    else:
        np.add.at(x, i[inside], v[inside])
    return x


@pytest.mark.parametrize(
    ("rows", "n", "width", "launches"),
    [
        (9, 3, 1, 1),
        (50, 19, 1024, 1),
        (50, 200, 96, 1),
        (50, 70, 67, 1),
        (50, 300, 8, 2),
        (40_000, 2500, 1, 1),
    ],
)
def test_the_last_wins(device, rows, n, width, launches):
    data = draw(rows, n, width)
    got = run(device, trace("=", rows, n, width), data)
    assert_array_equal(got["x"], model("=", **data))
    assert len(got["launches"]) == launches


@pytest.mark.parametrize(
    ("rows", "n", "width", "dtype", "index"),
    [
        (9, 3, 1, "f64", "i64"),
        (50, 70, 12, "f16", "i32"),
        (100, 1100, 5, "i32", "i8"),
        (3, 0, 4, "f32", "i32"),
    ],
)
def test_all_count(device, rows, n, width, dtype, index):
    data = draw(rows, n, width, *(f"{name[0]}{int(name[1:]) // 8}" for name in (dtype, index)))
    got = run(device, trace("+=", rows, n, width, dtype, index), data)
    assert_array_equal(got["x"], model("+=", **data))


def test_a_rows_values_are_summed_in_order_and_rounded_once(device):
    data = draw(7, 150, 3, "f2")
    data["v"] = np.random.default_rng(1).normal(0, 99, (150, 3)).astype("f2")
    sums = model("+=", np.zeros((7, 3), "f4"), data["i"], data["v"] * np.float32(0.3))
    got = run(device, trace("+=", 7, 150, 3, "f16", value="mul(v, 0.3)"), data)
    assert_array_equal(got["x"], (data["x"] + sums).astype("f2"))


def test_stores_apply_in_order_and_reads_come_first(device):
    text = trace("+=", 6, 40, 4, value="gather(x, i)") + "store x[2] = 5\nstore x[reshape(i, [1, n])] += 1"
    data = draw(6, 40, 4)
    x, i = data["x"], data["i"]
    want = model("+=", x, i, x[i.clip(0, 5)])
    want[2] = 5
    got = run(device, text, data)
    assert_array_equal(got["x"], model("+=", want, i, np.ones((40, 4))))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    "value",
    [
        "rmsnorm(v)",
        "concat(slice(v, axis=1, start=64), neg(slice(v, axis=1, stop=64)), axis=1)",
        "matmul(v, cast(eq(iota([128, 128], axis=0), iota([128, 128], axis=1)), f32))",
    ],
)
def test_the_search_fuses_with_what_makes_the_rows(chip, value):
    got = simulator(chip).compute(trace("=", 20, 33, 128, value=value), "--check", **draw(20, 33, 128))
    assert len(got["launches"]) == 1


def test_a_long_table_is_sorted_instead():
    rows, n = 5_000_000, 15_000
    data = draw(rows, n, 1, "i1")
    text = trace("=", rows, n, 1, "i8")
    got = simulator("gfx942").compute(text, **data)
    assert_array_equal(got["x"], model("=", **data))
    assert "merge_runs" in command("jitdump", "-", stdin=text).stdout


def test_positions_need_no_search():
    text = trace("=", 9000, 4096, 128).replace("x[i]", "x[add(iota([n], axis=0), past)]")
    assert "last" not in command("jitdump", "-", "--show", "steps", stdin="dim past = 5" + text).stdout


def test_a_cache_append_pays_little():
    """Against rows that are known to differ. K and V share the work on their index."""
    n = 1024
    caches = "".join(
        f"{c} = input f16[4096, 1024]\nnew_{c} = input f16[{n}, 1024]\nstore {c}[i] = new_{c}\n" for c in "kv"
    )
    device = Device("sim:gfx942", ("--bounds-only",))
    known, unknown = (
        device.run(f"i = {i}\n{caches}")["launches"] for i in (f"iota([{n}], axis=0)", f"input i32[{n}]")
    )
    assert len(unknown) == len(known) + 1
    assert unknown[0]["instructions"] < 0.05 * unknown[1]["instructions"]
    assert sum(launch["bytes_requested"] for launch in unknown) < 1.2 * known[0]["bytes_requested"]


@pytest.mark.parametrize(
    ("sign", "n", "most"),
    [
        ("=", 1 << 16, 5),
        ("+=", 1 << 14, 70),
        pytest.param("=", 1 << 20, 70, marks=pytest.mark.full),
        pytest.param("+=", 1 << 20, 160, marks=pytest.mark.full),
    ],
)
def test_many_indices_do_not_cost_their_square(sign, n, most):
    data = draw(n, n, 1)
    got = Device("sim:gfx942", ("--bounds-only",)).compute(trace(sign, n, n, 1), **data)
    assert_array_equal(got["x"], model(sign, **data))
    assert sum(launch["instructions"] for launch in got["launches"]) <= most * n


@pytest.mark.parametrize(("sign", "n"), [("=", 20), ("=", 5000), ("+=", 500)])
def test_it_compiles_for_sm_90(sign, n):
    assert report_of("jitdump", trace(sign, 100, n, 128), "--target", "sm_90")["launches"]


def test_stored_sees_the_sums():
    data = draw(9, 30, 2)
    got = Device("ref").compute(trace("+=", 9, 30, 2) + "output y = stored(x)", **data)
    assert_array_equal(got["y"], model("+=", **data))


def test_from_python():
    data = draw(9, 30, 2)
    want = model("+=", **data)
    wf.jit(lambda x, i, v: wf.store(x, v, i, accumulate=True), device="ref")(*data.values())
    assert_array_equal(data["x"], want)


def test_it_is_printed_as_it_was_written():
    assert "store x[i] += v" in command("jitdump", "-", "--show", "trace", stdin=trace("+=", 4, 4, 4)).stdout


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("x = input f32[4]\nstore x += 1", "store x = add(x, value)"),
        (trace("+=", 4, 4, 32, "q8_0"), "a block type cannot be added to"),
    ],
)
def test_refusals(text, advice):
    done = command("jitdump", "-", stdin=text)
    assert done.returncode == 2 and advice in done.stderr
