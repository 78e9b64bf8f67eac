"""Each trace of cases/ beside the steps that it plans to on gfx942.

After a change that is meant to alter plans, run with WAVEFUSE_UPDATE_STEPS=1 and read the diff.
"""

import os
from pathlib import Path

import pytest

from tests.traces.suite import report_of

CASES = Path(__file__).parent / "cases"


def steps_of(text):
    return report_of("jitdump", text, "--target", "gfx942", "--show", "steps")["steps"]


@pytest.mark.parametrize("trace", sorted(CASES.glob("*.trace")), ids=lambda path: path.stem)
def test_a_trace_plans_to_its_steps(trace):
    steps, expected = steps_of(trace.read_text()), trace.with_suffix(".steps")
    if os.environ.get("WAVEFUSE_UPDATE_STEPS"):
        expected.write_text(steps)
    assert steps == expected.read_text()


def test_a_spill_changes_only_its_own_plan():
    norm = "a = input bf16[64, 4096]\nw = input bf16[4096]\noutput z = rmsnorm(a, w)\n"
    lines = [f"x{i} = input f64[1, 8192]" for i in range(12)] + ["s0 = sin(x0)"]
    lines += [f"s{i} = pow(s{i - 1}, sin(x{i}))" for i in range(1, 12)] + ["m = sum(s11)", "t0 = mul(m, s0)"]
    lines += [f"t{i} = add(t{i - 1}, mul(m, s{i}))" for i in range(1, 12)] + ["output t11"]
    both = steps_of(norm + "\n".join(lines))
    assert both.startswith(steps_of(norm))
    assert "spills=" in both


def test_the_manual_shows_todays_steps():
    manual = (CASES.parents[2] / "docs/architecture.md").read_text()
    assert (CASES / "add_rmsnorm.steps").read_text() in manual
