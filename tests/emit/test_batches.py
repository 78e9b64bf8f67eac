"""Kernels go through LLVM in batches. That must not show in the code."""

import os
import re

import pytest

import wavefuse as wf
from tests.traces.suite import CHIPS


def compiled(text, chip="gfx942", **options):
    return wf.Trace.parse(text).compile(chip, no_cache=True, **options).inspect()


def bodies(variant):
    """Each kernel's instructions, by name and without the padding after them."""
    parts = re.split(r"^(wf_\w+):\n", variant.isa, flags=re.MULTILINE)
    return {
        name: text[: text.rindex("s_endpgm")] for name, text in zip(parts[1::2], parts[2::2], strict=True)
    }


def chain(widths):
    """Each norm waits for the last, so each is a kernel of its own."""
    lines = ["s0 = input f32[1, 1]"]
    for i, width in enumerate(widths):
        lines += [
            f"x{i} = input bf16[64, {width}]",
            f"s{i + 1} = sum(sum(silu(rmsnorm(mul(x{i}, s{i})))), axis=0)",
        ]
    return "\n".join([*lines, f"output s{len(widths)}"])


@pytest.mark.parametrize("chip", ["gfx942", "sm_90"])
def test_the_file_is_the_same_on_one_thread(chip):
    text, allowed = chain(range(1024, 5120, 512)), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        alone = compiled(text, chip).code
    finally:
        os.sched_setaffinity(0, allowed)
    assert compiled(text, chip).code == alone


def test_kernels_share_objects():
    variant = compiled(chain(range(1024, 5120, 512)))
    assert 1 < variant.code.count(b"amdhsa.kernels") <= len(bodies(variant)) // 2


@pytest.mark.parametrize("chip", CHIPS)
def test_a_kernel_is_the_same_beside_others(chip):
    first = "x = input bf16[64, 4096]\noutput y = neg(rmsnorm(x))\n"
    second = "z = input f32[33, 777]\noutput w = exp(softmax(z))\n"
    alone = [
        *bodies(compiled(first, chip, unfused=True)).values(),
        *bodies(compiled(second, chip, unfused=True)).values(),
    ]
    assert sorted(bodies(compiled(first + second, chip, unfused=True)).values()) == sorted(alone)


def test_a_kernel_that_spilled_is_left_out():
    """The product's kernel is small, so it shares its first object with the one that spills."""
    lines = [
        "a = input f16[64, 64]",
        "output z = matmul(a, a)",
        *(f"x{i} = input f32[4096, 4096]" for i in range(20)),
    ]
    lines += ["s0 = sin(x0)", *(f"s{i} = add(s{i - 1}, sin(x{i}))" for i in range(1, 20))]
    variant = compiled("\n".join([*lines, "output y = softmax(s19)"]), "gfx1151", batch_invariant=True)
    assert "spills=" in variant.steps
    assert set(bodies(variant)) == {launch.kernel for launch in variant.launches}


@pytest.mark.parametrize("chip", CHIPS)
def test_a_kernel_of_many_plans_needs_no_scratch(chip):
    text = "\n".join(
        f"g{i} = input f32[{4096 + 64 * i}]\noutput s{i} = sum(mul(g{i}, g{i}))" for i in range(64)
    )
    assert [launch.scratch_bytes for launch in compiled(text, chip).launches] == [0]
