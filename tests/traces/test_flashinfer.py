"""The traces of examples/flashinfer against formulas in f64 NumPy, over the grids and at the tolerances of
FlashInfer's own tests (flashinfer-ai/flashinfer, tests/utils and tests/attention).

A seeded sample of each grid runs by default, and all of it with --full.
"""

import itertools
import math
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.traces.suite import ROOT, substitute

SAMPLES, SAMPLE_ELEMENTS = 3, 400_000
ROWS = (1, 19, 99, 989)
WIDTHS = (111, 500, 1024, 3072, 3584, 4096, 8192, 16384)
VOCABULARY = {"n": (1, 99, 989), "d": (111, 32000, 128256)}


def grid(**axes):
    """Parametrises a test over the product of the axes. The first goes through its values in the sample."""
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    random.Random(repr(axes)).shuffle(points)
    small = [
        p for p in points if math.prod(p.get(k, 1) for k in ("n", "length", "heads", "d")) <= SAMPLE_ELEMENTS
    ]
    first, values = next(iter(axes.items()))
    per_value = max(1, SAMPLES // len(values))
    sample = [p for value in values for p in [p for p in small if p[first] == value][:per_value]]
    marked = [pytest.param(*p.values(), marks=() if p in sample else pytest.mark.full) for p in points]
    return pytest.mark.parametrize(list(axes), marked)


def example(name, words):
    return substitute((ROOT / f"examples/flashinfer/{name}.trace").read_text(), words)


def with_row_stride(trace, d, stride):
    return trace.replace(f"[n, {d}]", f"[n, {d}] strides [{stride}, 1]")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal(rng, dtype, *shape):
    """Standard normal values that the dtype holds exactly, in f64."""
    x = rng.standard_normal(shape, np.float32)
    if dtype == "bf16":
        x = (x.view(np.uint32) & 0xFFFF0000).view(np.float32)
    return x.astype(np.float16 if dtype == "f16" else np.float32).astype(np.float64)


def run(device, trace, launches=1, **values):
    result = device.compute(trace, **values)
    assert len(result["launches"]) <= launches
    return result


def close(got, want, tolerance):
    assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def normalised(x):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-6)


@grid(name=("rmsnorm", "gemma_rmsnorm"), n=ROWS, d=WIDTHS, spacing=(1, 2))
def test_rmsnorm(device, rng, name, n, d, spacing):
    x, w = normal(rng, "f16", n, d), normal(rng, "f16", d)
    result = run(device, with_row_stride(example(name, {4096: d}), d, spacing * d), n=n, x=x, w=w)
    close(result["y"], normalised(x) * (w + ("gemma" in name)), 1e-3)


@grid(spacing=(1, 2), name=("fused_add_rmsnorm", "gemma_fused_add_rmsnorm"), n=ROWS, d=WIDTHS)
def test_fused_add_rmsnorm(device, rng, name, n, d, spacing):
    x, residual, w = normal(rng, "f16", n, d), normal(rng, "f16", n, d), normal(rng, "f16", d)
    trace = with_row_stride(example(name, {4096: d}), d, spacing * d)
    result = run(device, trace, n=n, x=x, residual=residual, w=w)
    assert_array_equal(result["residual"], (x + residual).astype(np.float32).astype(np.float16))
    close(result["x"], normalised(x + residual) * (w + ("gemma" in name)), 1e-3)


@grid(heads=(4, 7, 16), n=ROWS, d=(64, 128, 256, 512))
def test_rmsnorm_per_head(device, rng, heads, n, d):
    x, w = normal(rng, "f16", n, heads, d), normal(rng, "f16", d)
    result = run(device, example("rmsnorm_per_head", {16: heads, 128: d}), n=n, x=x, w=w)
    close(result["y"], normalised(x) * w, 1e-3)


@grid(
    name=("rmsnorm_quant", "fused_add_rmsnorm_quant"),
    n=ROWS,
    d=WIDTHS,
    spacing=(1, 2),
    dtype=("f16", "bf16"),
    scale=(0.01, 1, 10),
)
def test_rmsnorm_quant(device, rng, name, n, d, spacing, dtype, scale):
    """FlashInfer allows an error of 1 + |y|. This allows the rounding to fp8 and no more."""
    rows = {key: normal(rng, dtype, n, d) for key in ("x", "residual")[: 1 + ("add" in name)]}
    w = normal(rng, dtype, d)
    trace = with_row_stride(example(name, {4096: d, "f16": dtype}), d, spacing * d)
    result = run(device, trace, n=n, scale=scale, w=w, **rows)
    want = np.clip(normalised(sum(rows.values())) * w / scale, -448, 448)
    assert_allclose(result["y"], want, rtol=2**-4, atol=2**-10)


@grid(d=(128, 129, 1024, 16384), n=(1, 2, 3, 128))
def test_layernorm(device, rng, d, n):
    x, gamma, beta = normal(rng, "bf16", n, d), normal(rng, "f32", d), normal(rng, "f32", d)
    result = run(device, example("layernorm", {4096: d}), n=n, x=x, gamma=gamma, beta=beta)
    close(result["y"], normalised(x - x.mean(-1, keepdims=True)) * gamma + beta, 1e-2)


ACTIVATIONS = {
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}


# Batches of 1 to 16 by lengths of 1 to 512 are rows of every power of two.
@grid(name=tuple(ACTIVATIONS), n=tuple(2**i for i in range(14)), d=(128, 256, 512, 2048, 4096, 11008, 16384))
def test_act_and_mul(device, rng, name, n, d):
    x = normal(rng, "f16", n, 2 * d)
    result = run(device, example(f"{name}_and_mul", {4096: d, 8192: 2 * d}), n=n, x=x)
    close(result["y"], ACTIVATIONS[name](x[:, :d]) * x[:, d:], 1e-3)


@grid(
    name=("rope", "rope_interleaved", "rope_llama31", "rope_llama31_interleaved"),
    n=ROWS,
    length=(1, 4, 19, 204),
    offset=(0, 15, 99),
    heads=(3,),
    d=(64, 128, 256),
    share=(0.25, 0.5, 0.75, 1),
)
def test_rope(device, rng, name, n, length, offset, heads, d, share):
    r = int(d * share)
    x, position = normal(rng, "f16", n * length, heads, d), np.tile(offset + np.arange(length), n)
    trace = example(name, {8: heads, 128: d, 96: r, 48: r // 2})
    launches = 2 if "llama" in name else 1  # its costly frequencies may be worked out once, beforehand
    result = run(device, trace, launches=launches, n=n * length, x=x, position=position)

    frequency = (5e5 if "llama" in name else 1e4) ** (-np.arange(0, r, 2) / r)
    if "llama" in name:
        blend = np.clip((8192 * frequency / (2 * np.pi) - 1) / 3, 0, 1)
        frequency = (1 - blend) * frequency / 8 + blend * frequency
    u, v = (
        (np.s_[..., 0:r:2], np.s_[..., 1:r:2])
        if "inter" in name
        else (np.s_[..., : r // 2], np.s_[..., r // 2 : r])
    )
    turned = (x[u] + 1j * x[v]) * np.exp(1j * position[:, None, None] * frequency)
    x[u], x[v] = turned.real, turned.imag
    close(result["y"], x, 1e-3)


def logits_of(rng, kind, n, d):
    x = rng.gumbel(size=(n, d)) if kind == "gumbel" else rng.normal(0, 5 if kind == "wide" else 1, (n, d))
    if kind == "masked":
        x[:, 1:][rng.random((n, d - 1)) < 0.3] = -np.inf
    return x.astype(np.float32).astype(np.float64)


@grid(kind=("normal", "wide", "gumbel", "masked"), temperature=(1, 0.5, 0.1), **VOCABULARY)
def test_softmax(device, rng, kind, temperature, n, d):
    x = logits_of(rng, kind, n, d)
    result = run(device, example("softmax", {32000: d}), launches=2, n=n, temperature=temperature, logits=x)
    weights = np.exp((x - x.max(-1, keepdims=True)) / temperature)
    close(result["p"], weights / weights.sum(-1, keepdims=True), 1e-5)
    assert_allclose(result["p"].sum(-1, dtype=np.float64), 1, rtol=1e-5)


def test_softmax_at_temperature_zero(device, rng):
    result = run(
        device, example("softmax", {32000: 500}), temperature=0, logits=logits_of(rng, "wide", 1, 500)
    )
    assert_allclose(result["p"], 1 / 500, rtol=1e-6)


@grid(kind=("normal", "masked"), **VOCABULARY)
def test_sample_greedy(device, rng, kind, n, d):
    x = logits_of(rng, kind, n, d).round(1)
    result = run(device, example("sample_greedy", {32000: d}), launches=2, n=n, logits=x)
    assert_array_equal(result["token"][:, 0], x.argmax(-1))


@grid(temperature=(1, 0.5, 0.1), kind=("normal", "masked"), **VOCABULARY)
def test_sample_gumbel(device, rng, temperature, kind, n, d):
    x, noise = logits_of(rng, kind, n, d), rng.integers(1, 2**24, (n, d)) / 2**24
    trace = example("sample_gumbel", {32000: d})
    result = run(device, trace, launches=2, n=n, temperature=temperature, logits=x, noise=noise)
    scores = x / temperature - np.log(-np.log(noise))
    close(np.take_along_axis(scores, result["token"], -1)[:, 0], scores.max(-1), 1e-6)


@grid(page_size=(1, 5, 16), heads=(4, 8), d=(64, 128))
def test_paged_kv_append(device, rng, page_size, heads, d):
    held, added = np.array([0, 45, 7, 16]), np.array([19, 8, 0, 25])
    first_page = np.concatenate([[0], np.cumsum(-(-(held + added) // page_size))])
    page_table = rng.permutation(first_page[-1] + 3)
    request = np.repeat(np.arange(4), added)
    position = np.concatenate([np.arange(h, h + a) for h, a in zip(held, added, strict=True)])
    new = {name: normal(rng, "f16", len(request), heads, d) for name in "kv"}
    caches = {f"{name}_cache": normal(rng, "f16", len(page_table) * page_size, heads, d) for name in "kv"}
    sizes = {"n": len(request), "pages": len(page_table), "slots": len(page_table) * page_size}
    indices = {"request": request, "position": position, "first_page": first_page, "page_table": page_table}
    trace = example("paged_kv_append", {16: page_size, 8: heads, 128: d})
    result = run(device, trace, **sizes, **indices, **new, **caches)
    for name in "kv":
        pages = caches[f"{name}_cache"].reshape(-1, page_size, heads, d)
        for token, (r, at) in enumerate(zip(request, position, strict=True)):
            pages[page_table[first_page[r] + at // page_size], at % page_size] = new[name][token]
        assert_array_equal(result[f"{name}_cache"], pages.reshape(-1, heads, d))


@grid(heads=(1, 7, 32), n=ROWS, d=(64, 128, 256))
def test_merge_state(device, rng, heads, n, d):
    v = {f"v_{side}": normal(rng, "f16", n, heads, d) for side in "ab"}
    s = {f"s_{side}": 4 * normal(rng, "f32", n, heads) for side in "ab"}
    result = run(device, example("merge_state", {32: heads, 128: d}), n=n, **v, **s)
    total = np.logaddexp2(s["s_a"], s["s_b"])
    close(result["s"], total, 1e-5)
    close(result["v"], sum(v[f"v_{x}"] * np.exp2(s[f"s_{x}"] - total)[..., None] for x in "ab"), 1e-3)


@grid(name=("int8", "fp8"), n=ROWS, d=WIDTHS)
def test_dequantize(device, rng, name, n, d):
    fp8 = [m * 2.0**e for m in range(-15, 16) for e in range(-9, 6) if abs(m * 2.0**e) <= 448]
    q = rng.choice(np.array(fp8 if name == "fp8" else range(-128, 128), np.float32), (n, d))
    scale = rng.uniform(0.001, 0.1, (n, 1)).astype(np.float32)
    result = run(device, example(f"dequantize_{name}", {4096: d}), n=n, q=q, scale=scale)
    assert_array_equal(result["y"], (q * scale).astype(np.float16))
