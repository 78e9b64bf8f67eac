"""Planner cases that are too long to write out, or that compare two traces."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.traces.suite import TRACES, command, report_of


def test_many_dynamic_temporaries_add_up_to_one_workspace():
    lines = ["dim n = 8"]
    for i in range(10, 100):
        lines += [f"x{i} = input f32[n, {i}, 9]", f"output y{i} = max(max(x{i}), axis=1)"]
    report = report_of("jitdump", "\n".join(lines), "--target", "sm_90")
    assert 0 < report["workspace_bytes"] <= sum(8 * i * 4 for i in range(10, 100))


def test_a_batch_invariant_column_has_the_same_bits_alone(device):
    x = np.random.default_rng(0).standard_normal((1000, 70))
    sums = [
        device.compute(
            f"x = input f32[1000, {n}]\noutput y = sum(x, axis=0)", "--batch-invariant", x=x[:, -n:]
        )["y"]
        for n in (1, 2, 70)
    ]
    for y in sums[1:]:
        assert_array_equal(y[:, -1:], sums[0])


def layers(count):
    lines = ["dim n = 8192", "x0 = input bf16[n, 4096]"]
    for i in range(count):
        lines += [f"a{i} = input bf16[n, 4096]", f"w{i} = input bf16[4096]", f"x{i + 1} = add(x{i}, a{i})"]
        lines += [f"output h{i} = rmsnorm(x{i + 1}, w{i})"]
    return report_of("jitdump", "\n".join(lines))


def test_a_residual_stream_takes_one_tensor_however_many_layers():
    few, many = layers(20), layers(80)
    assert few["workspace_bytes"] == many["workspace_bytes"] == 8192 * 4096 * 4
    assert sum(launch["model_bytes"] for launch in many["launches"]) < 1.3 * many["min_bytes"]


def test_workspace_is_freed_as_soon_as_it_can_be():
    inputs = [
        f"x{i} = input f32[512, 2048]\nu{i} = sum(reshape(exp(x{i}), [512, 2, 1024]), axis=1)"
        for i in range(12)
    ]
    users = [f"output y{i} = softmax(permute(u{i}, [1, 2, 0]))" for i in range(12)]
    assert report_of("jitdump", "\n".join(inputs + users))["workspace_bytes"] <= 2 * 512 * 1024 * 4


@pytest.mark.parametrize("sizes", [[700], [64, 1000, 40000]])
def test_300_norms_share_a_few_launches(device, sizes):
    lines = [f"g{i} = input f32[{sizes[i % len(sizes)]}]\nn{i} = sum(mul(g{i}, g{i}))" for i in range(300)]
    lines += ["t0 = neg(neg(n0))"] + [f"t{i} = add(t{i - 1}, n{i})" for i in range(1, 300)] + ["output t299"]
    report = device.run("\n".join(lines), "--check")
    assert report["check"] == "passed"
    assert len(report["launches"]) <= 7
    assert not any(launch["scratch_bytes"] for launch in report["launches"])


def test_a_selection_that_moves_still_gives_zeros_for_rows_that_do_not_exist(device):
    text = "t = input f32[64, 40]\ni = input i32[2, 2]\noutput y = gather(softmax(t), i)"
    got = device.compute(text, t=np.zeros((64, 40)), i=np.array([[3, -1], [64, 63]]))
    assert len(got["launches"]) == 1
    assert_array_equal(got["y"][..., 0], np.array([[1 / 40, 0], [0, 1 / 40]], np.float32))


@pytest.mark.parametrize("centre", [1e6, np.inf, -np.inf, np.nan])
def test_squared_distances_that_do_not_wait_for_their_centre(device, centre):
    """Each channel has something else in it: nothing, either infinity, both, or a NaN."""
    text = """x = input f32[40, 5, 784]
        shift = input f32[1]
        m = add(shift, minimum(sum(sum(where(eq(x, x), 0, 1)), axis=0), 0))
        d = sub(x, m)
        output squares = sum(sum(mul(d, d)), axis=0)
        output distances = sum(sum(d), axis=0)"""
    x = (1e6 + np.random.default_rng(0).uniform(1, 9, (40, 5, 784))).astype(np.float32)
    x[7, 1, 5], x[8, 2, 6], x[9, 3, 7:9], x[10, 4, 0] = np.inf, -np.inf, (np.inf, -np.inf), np.nan
    got = device.compute(text, "--compute-units=2", x=x, shift=np.array([centre], np.float32))
    assert len(got["launches"]) <= 3
    with np.errstate(invalid="ignore"):
        d = x.astype(np.float64) - centre
        assert_allclose(got["squares"].ravel(), (d * d).sum((0, 2)), rtol=1e-5)
        assert_allclose(got["distances"].ravel(), d.sum((0, 2)), rtol=1e-5)


def test_a_selection_does_not_follow_a_value_along_every_axis(device):
    lines = ["a = input i32[4, 4, 4, 32]", "x0 = reshape(sum(a), [4, 4, 4])"]
    for i in range(16):
        lines += [f"x{i + 1} = add(add(permute(x{i}, [1, 2, 0]), x{i}), permute(x{i}, [2, 0, 1]))"]
    report = device.run("\n".join([*lines, "output y = slice(x16, axis=0, stop=1)"]), "--check")
    assert report["check"] == "passed"
    assert len(report["launches"]) <= 17


@pytest.mark.parametrize("count", [2, 64])
def test_several_slices_of_a_product_read_its_weights_once(count):
    lines = ["x = input bf16[128, 1024]", "w = input bf16[1024, 1024]", "y = matmul(rmsnorm(x), w)"]
    lines += [f"output y{i} = slice(y, axis=0, start={i}, stop={i + 1})" for i in range(count)]
    steps = report_of("jitdump", "\n".join(lines), "--show", "steps")["steps"]
    assert steps.count("= product") == 1


def test_a_gather_that_moves_may_take_more_rows_than_there_are():
    """At m = 2^20 the gathered rows have 2^32 elements, though no tensor of the trace is large."""
    text = "dim m = 4\nx = input f32[4096, 4096]\ni = input i32[m]\noutput y = gather(max(x), i)"
    assert "index64" in report_of("jitdump", text, "--show", "steps")["steps"]
    text = text.replace("max(x)", "softmax(x)")
    assert "index64" not in report_of("jitdump", text, "--show", "steps")["steps"]


def test_products_that_share_an_operand_beside_a_selection_that_moved_far():
    lines = [
        "x = input f32[16, 64]",
        "t0 = input f32[16, 64]",
        "v = input f32[64, 64]",
        "w = input f32[64, 64]",
    ]
    lines += ["g = matmul(x, v)", "first = slice(sum(x), axis=0, stop=1)", "u = matmul(x, w)"]
    lines += ["output y = mul(mul(g, first), u)"] + [f"t{i + 1} = layernorm(t{i})" for i in range(1500)]
    assert report_of("jitdump", "\n".join([*lines, "output t1500"]))["launches"]


def test_distances_from_a_given_centre_are_summed_as_they_are(device):
    """The batch statistics beside them are recentred, which would make these whole numbers round."""
    text = """x = input f32[40, 5, 784]
        y = input f32[40, 5, 784]
        d = sub(x, mean(mean(x), axis=0))
        output variance = sum(sum(mul(d, d)), axis=0)
        output count = sum(sub(y, 1))"""
    x, y = np.random.default_rng(0).integers(0, 3, (2, 40, 5, 784)).astype(np.float32)
    got = device.compute(text, "--compute-units=2", x=x, y=y)
    assert_array_equal(got["count"], (y - 1).sum(-1, keepdims=True))


def test_a_rewrite_that_is_given_up_leaves_nothing_in_the_report():
    text = command("jitdump", TRACES / "planning/typical_below_zero.trace").stdout
    assert "a cast of v = input" in text


@pytest.mark.parametrize("view", ["permute({}, [1, 0])", "neg(permute({}, [1, 0]))"])
def test_a_long_chain_of_shuffles_is_cut(device, view):
    """Each one doubles the terms of an index."""
    lines = ["x0 = input i8[6, 35]", "w = input i8[15, 8]"]
    lines += [f"x{i + 1} = reshape({view.format(f'x{i}')}, [{(14, 10, 6)[i % 3]}, -1])" for i in range(40)]
    report = device.run("\n".join([*lines, "output y = matmul(x40, w)", "output z = sum(x40)"]), "--check")
    assert report["check"] == "passed"
