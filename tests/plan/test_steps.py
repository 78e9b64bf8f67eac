"""Each trace of cases/ beside the steps that it plans to on gfx942.

After a change that is meant to alter plans, run with WAVEFUSE_UPDATE_STEPS=1 and read the diff.
"""

import os
from pathlib import Path

import pytest

from tests.traces.suite import report_of

CASES = Path(__file__).parent / "cases"


def steps_of(text, *options):
    return report_of("jitdump", text, "--show", "steps", *options)["steps"]


@pytest.mark.parametrize("trace", sorted(CASES.glob("*.trace")), ids=lambda path: path.stem)
def test_a_trace_plans_to_its_steps(trace):
    steps, expected = steps_of(trace.read_text()), trace.with_suffix(".steps")
    if os.environ.get("WAVEFUSE_UPDATE_STEPS"):
        expected.write_text(steps)
    assert steps == expected.read_text()


def test_a_spill_changes_only_its_own_plan():
    product = "a = input f16[64, 64]\nw = input f16[64, 64]\noutput z = matmul(a, w)\n"
    lines = [f"x{i} = input f32[4096, 4096]" for i in range(20)] + ["s0 = sin(x0)"]
    lines += [f"s{i} = add(s{i - 1}, sin(x{i}))" for i in range(1, 20)] + ["output y = softmax(s19)"]
    options = "--target=gfx1151", "--batch-invariant"
    text = product + "\n".join(lines)
    both = steps_of(text, *options)
    assert both.startswith(steps_of(product, *options))
    assert both.count("spills=") == 1
    assert steps_of(text, *options) == both  # planned again from what the cache keeps


def test_the_manual_shows_todays_steps():
    manual = (CASES.parents[2] / "docs/architecture.md").read_text()
    assert (CASES / "add_rmsnorm.steps").read_text() in manual
