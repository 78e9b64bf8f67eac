"""Scans, selections and draws: exact answers, what they take, and what they refuse."""

import math

import numpy as np
import pytest

from tests.traces.suite import CHIPS, ROOT, Device, command, report_of, simulator

VOCABULARY = 151936
REFERENCE = Device("ref")
each_target = pytest.mark.parametrize("target", [*CHIPS, "sm_90"])


def row(*values, length=0, fill=0):
    return np.array([[*values, *[fill] * (length - len(values))]], "f4")


def launches(text, target):
    return report_of("jitdump", text, "--target", target)["launches"]


def sampler(filters, rows=1, length=VOCABULARY):
    """`filters` is a formula of p."""
    return f"""
        logits = input f32[{rows}, {length}]
        t = scalar f32 = 0.8; k = scalar i32 = 50; top_p = scalar f32 = 0.9; seed = scalar i64 = 7
        p = softmax(div(logits, t))
        output token = sample({filters}, uniform([{rows}, 1], seed, 0))"""


def min_p(p):
    return f"where(ge({p}, mul(max({p}), 0.05)), {p}, 0)"


FILTERS = {
    "none": "p",
    "top_k": "keep_top_k(p, k)",
    "top_p": "keep_top_p(p, top_p)",
    "min_p": min_p("p"),
    "top_k_top_p": "keep_top_p(keep_top_k(p, k), top_p)",
    "all": min_p("keep_top_p(keep_top_k(p, k), top_p)"),
}
ROUTERS = {
    "softmax": "p = softmax(x); i = argtopk(p, 8); v = topk(p, 8); w = div(v, sum(v))",
    "softmax_after": "i = cast(argtopk(x, 8), i32); w = softmax(topk(x, 8))",
    "biased": "p = sigmoid(x); i = argtopk(add(p, bias), 8); v = take_along(p, i); w = div(v, sum(v))",
}


def router(name):
    return f"dim n = 37\nx = input bf16[n, 256]\nbias = input f32[256]\n{ROUTERS[name]}\noutput i, w"


# ---- The reference is NumPy's ----


def test_the_reference():
    random = np.random.default_rng(15)
    x, index = random.integers(0, 9, (3, 4, 40)).astype("f4"), random.integers(0, 4, (3, 5, 1))
    got = REFERENCE.compute(
        """x = input f32[3, 4, 40]; index = input i64[3, 5, 1]
        output sums = cumsum(x, axis=1), values = topk(x, 7), places = argtopk(x, 7)
        output along = take_along(x, index, 1), taken = gather(x, index, axis=2)
        output by_k = keep_top_k(x, 7), by_p = keep_top_p(x, 0.6), drawn = sample(x, 0.3)""",
        x=x,
        index=index,
    )
    places, total = np.argsort(-x, stable=True)[..., :7], x.sum(-1, keepdims=True, dtype="f8")
    above = x[..., None, :] > x[..., None]
    wanted = {
        "sums": x.cumsum(1),
        "values": np.take_along_axis(x, places, -1),
        "places": places,
        "along": np.take_along_axis(x, index, 1),
        "taken": x.take(index, 2),
        "by_k": x * (above.sum(-1) < 7),
        "by_p": x * ((above * x[..., None, :]).sum(-1) < 0.6 * total),
        "drawn": (x.cumsum(-1) > 0.3 * total).argmax(-1, keepdims=True),
    }
    for name, values in wanted.items():
        np.testing.assert_array_equal(got[name], values, name)


# ---- Pitfalls. Short rows and long ones are filtered and ranked in different ways. ----

each_length = pytest.mark.parametrize("length", [6, 5000])


@each_length
def test_the_top_p_edge(device, length):
    text = f"p = input f32[3, {length}]\ntop_p = input f32[3, 1]\noutput y = keep_top_p(p, top_p)"
    p = row(0.125, 0.5, 0.125, 0.25, length=length).repeat(3, 0)
    y = device.compute(text, p=p, top_p=row(0.75, 0.1, 0.76).T)["y"]
    assert [list(kept.nonzero()[0]) for kept in y] == [[1, 3], [1], [0, 1, 2, 3]]


@each_length
def test_ties(device, length):
    text = f"x = input f32[1, {length}]\noutput v = topk(x, 2), i = argtopk(x, 2), y = keep_top_k(x, 2)"
    got = device.compute(text, x=row(1, 3, 2, 2, 2, 0, length=length))
    assert (got["v"].tolist(), got["i"].tolist()) == ([[3, 2]], [[1, 2]])
    np.testing.assert_array_equal(got["y"], row(0, 3, 2, 2, 2, 0, length=length))


@each_length
def test_nan_rows_and_the_ends_of_u(device, length):
    text = f"""p = input f32[4, {length}]; u = input f32[4, 1]
        output i = argtopk(p, 5), drawn = sample(p, u), filtered = sample(keep_top_p(keep_top_k(p, 3), 0.99), u)"""
    plain = row(0, 0.25, 0.5, 0.25, length=length)
    p = np.concatenate([row(length=length, fill=np.nan), plain, plain, row(length=length)])
    got = device.compute(text, p=p, u=row(0.5, 0, 1 - 2**-24, 0.5).T)
    assert got["i"].tolist() == [[0, 1, 2, 3, 4], [2, 1, 3, 0, 4], [2, 1, 3, 0, 4], [0, 1, 2, 3, 4]]
    assert got["drawn"].ravel().tolist() == got["filtered"].ravel().tolist() == [0, 1, 3, 0]


def test_a_long_scan(device):
    got = device.compute("x = input bool[300001]\noutput y = cumsum(x)", x=np.ones(300001, bool))
    np.testing.assert_array_equal(got["y"], np.arange(1, 300002))
    assert len(got["launches"]) == 2 and all(math.prod(k["grid"]) > 32 for k in got["launches"])


def test_philox_has_its_known_answer(device):
    got = device.compute("output all = uniform([2, 4], 0, 0), later = uniform([2, 1], 0, 3)")
    words = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    np.testing.assert_array_equal(got["all"][0], (words >> 8) * 2.0**-24)
    np.testing.assert_array_equal(got["later"], got["all"][:, 3:])
    assert len(set(got["all"].ravel())) == 8


# ---- Against the reference, on awkward values. Each case runs on one chip. ----

AWKWARD = [np.nan, np.inf, -np.inf, 0, -0.0, 1e-40, 3e-39, 1, 1, 3e38]
CALLS = {
    "ranks": "output v = topk(x, {k}), i = argtopk(x, {k})",
    "filters": """k = input i32[5, 1]; s = input f32[5, 1]
        output a = keep_top_k(x, k), b = keep_top_p(x, s), c = keep_top_p(keep_top_k(abs(x), k), s)""",
    "draws": "s = input f32[5, 1]\noutput y = sample(x, s), z = cumsum(gt(x, 0))",
}
CASES = [
    *(
        ("ranks", "f32", n, k)
        for n, k in [(1, 1), (3, 3), (111, 10), (1002, 1002), (9001, 100), (9001, 9001)]
    ),
    *(("ranks", dtype, 300, 7) for dtype in ("f64", "i64", "u32", "i8")),
    *(("filters", "f32", n, 0) for n in (1, 97, 257, 1002, 12288)),
    *(("filters", dtype, 300, 0) for dtype in ("f64", "i32")),
    *(("draws", "f32", n, 0) for n in (1, 24, 1002, 4097, 32000)),
]


def awkward_inputs(calls, dtype, length):
    random = np.random.default_rng(length)
    x: np.ndarray = random.normal(0, 1, (5, length)) ** 3
    x[1], x[2] = random.choice(AWKWARD, length), x[2].round()
    x[3] = 1 + random.integers(0, 1 << 23 >> random.integers(0, 23, length)) * 2.0**-23
    if dtype[0] != "f":
        x = random.integers(-(1 << 40), 1 << 40, (5, length)) >> random.integers(0, 44, (5, 1))
    inputs = {"x": x.astype(f"{dtype[0]}{int(dtype[1:]) // 8}")}
    if calls != "ranks":
        inputs["s"] = row(0.9, 0.4, 0.31, 0.77, 1).T
    if calls == "filters":
        inputs["k"] = np.array([[50], [length // 2], [length + 1], [length // 3], [0]], "i4")
    return inputs


def assert_like_reference(device, text, **values):
    got, wanted = device.compute(text, **values), REFERENCE.compute(text, **values)
    for name in wanted.keys() - {"launches"}:
        np.testing.assert_array_equal(got[name], wanted[name], name)


@pytest.mark.parametrize(("calls", "dtype", "length", "k"), CASES)
def test_awkward_rows(chosen_device, calls, dtype, length, k):
    device = chosen_device or simulator(CHIPS[CASES.index((calls, dtype, length, k)) % len(CHIPS)])
    text = f"x = input {dtype}[5, {length}]\n" + CALLS[calls].format(k=k)
    assert_like_reference(device, text, **awkward_inputs(calls, dtype, length))


@pytest.mark.parametrize(("length", "chip"), list(zip((9, 700, 20011), CHIPS, strict=False)))
@pytest.mark.parametrize("calls", CALLS)
def test_run_time_lengths(chosen_device, calls, length, chip):
    text = "dim n = 5000\nx = input f32[5, n]\n" + CALLS[calls].format(k="n // 2" if length < 1000 else 9)
    assert_like_reference(
        chosen_device or simulator(chip), text, n=length, **awkward_inputs(calls, "f32", length)
    )


def test_a_long_row_is_merged_in_levels(chosen_device):
    x = np.random.default_rng(1).integers(0, 999, (1, 200001)).astype("f4")
    device = chosen_device or Device(f"sim:{CHIPS[0]}")
    assert_like_reference(device, "x = input f32[1, 200001]\noutput i = argtopk(x, 1000)", x=x)


def test_a_filter_of_costly_values(device):
    """They are worth keeping for the next launch, which a threshold's launches cannot do."""
    assert_like_reference(device, "output y = keep_top_k(uniform([1, 512], 3, 4), 7)")


def test_a_batch_does_not_change_a_scan(device):
    x = np.random.default_rng(2).normal(0, 1, (20, 9000)).astype("f4")
    text, flags = (
        "dim n = 1\nx = input f32[n, 9000]\noutput y = cumsum(x)",
        ("--batch-invariant", "--compute-units", 4),
    )
    alone, together = (device.compute(text, *flags, n=n, x=x[:n])["y"] for n in (1, 20))
    np.testing.assert_array_equal(alone, together[:1])


# ---- Draws ----


@pytest.mark.parametrize(("length", "draws"), [(24, 6000), (4200, 300)])
def test_draws_pass_a_chi_square_test(chosen_device, length, draws):
    """Of 16 tokens, top-k leaves 12 and top-p 10. With 9 degrees of freedom, chance passes 27.9 once in 1,000."""
    places = np.random.default_rng(3).permutation(length)[:16]
    p = np.zeros((1, length), "f4")
    p[0, places] = np.arange(24, 8, -1)
    text = f"""p = input f32[1, {length}]; kept = expand(keep_top_p(keep_top_k(p, 12), 0.85), [{draws}, -1])
        output y = sample(kept, uniform([{draws}, 1], 2024, 5))"""
    tokens = (chosen_device or Device(f"sim:{CHIPS[0]}")).compute(text, p=p)["y"]
    counts, weights = np.bincount(tokens.ravel(), minlength=length)[places[:10]], p[0, places[:10]]
    expected = draws * weights / weights.sum()
    assert counts.sum() == draws and ((counts - expected) ** 2 / expected).sum() < 27.9


# ---- Counts ----


@each_target
@pytest.mark.parametrize(
    ("filters", "rows", "length"),
    [*((name, 1, VOCABULARY) for name in FILTERS), ("all", 64, 50257), ("all", 99, 111), ("all", 3, "n")],
)
def test_a_sampler_takes_six_launches_at_most(target, filters, rows, length):
    planned = launches("dim n = 32000" + sampler(FILTERS[filters], rows, length), target)
    assert len(planned) <= 6 and not any(launch.get("scratch_bytes") for launch in planned)


@pytest.mark.parametrize(
    ("filters", "spread", "allowed", "chip"),
    [
        ("all", 2, 1, 0),
        ("top_k", 1, 1, 1),
        ("top_p", 2, 1, 2),
        ("top_k_top_p", 0, 1, 1),
        ("top_k_top_p", 1, 9000, 2),
    ],
)
def test_a_sampler_reads_its_row_five_times_at_most(filters, spread, allowed, chip):
    """All bytes count: those of the workspace too, and those that are written. One token in `allowed` is not masked."""
    text, logits = (
        sampler(FILTERS[filters]),
        np.random.default_rng(4).normal(0, spread, (1, VOCABULARY)).astype("f4"),
    )
    logits[0, np.arange(VOCABULARY) % allowed > 0] = -np.inf
    got = simulator(CHIPS[chip]).compute(text, logits=logits)
    assert got["token"] == REFERENCE.compute(text, logits=logits)["token"]
    assert sum(launch["bytes_requested"] for launch in got["launches"]) <= 5 * logits.nbytes
    for launch in got["launches"]:
        assert math.prod(launch["grid"]) >= 32 or launch["bytes_requested"] < logits.nbytes


def test_the_example(device):
    text = (ROOT / "examples/flashinfer/sample_top_k_top_p.trace").read_text().replace("151936", "5000")
    logits = np.random.default_rng(5).normal(0, 1, (2, 5000)).astype("f4")
    tokens = device.compute(
        text, n=2, logits=logits, top_k=np.array([[1], [5000]], "i4"), top_p=row(1, 1e-6).T
    )["token"]
    np.testing.assert_array_equal(tokens, logits.argmax(-1, keepdims=True))


@pytest.mark.parametrize("name", ROUTERS)
def test_routing_is_one_launch(device, name):
    assert len(device.run(router(name), "--check")["launches"]) == len(launches(router(name), "sm_90")) == 1


# ---- Refusals ----


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("topk(x, 9)", "k must not exceed"),
        ("argtopk(x, -1)", "k must not be negative"),
        ("keep_top_k(x, 1.5)", "k is not an integer"),
        ("keep_top_p(x, x)", "top_p"),
        ("sample(slice(x, 1, 0, 0), 0.5)", "nothing to draw"),
        ("uniform([2], 0.5, 0)", "the seed is not an integer"),
        ("take_along(x, iota([2], 0), 1)", "one rank"),
        ("take_along(x, x, 1)", "cast it to an integer"),
        ("gather(x, iota([2], 0), axis=2)", "axis"),
        ("cumsum(1.0)", "axis"),
    ],
)
def test_refusals(call, message):
    done = command("jitdump", "-", stdin=f"x = input f32[3, 8]\noutput y = {call}")
    assert done.returncode == 2 and message in done.stderr
