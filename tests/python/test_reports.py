"""Naming values, and the cost model's estimates, from Python."""

import numpy as np
import pytest

import wavefuse as wf


def test_names_reach_the_plan_and_leave_the_code_alone():
    def layers(x, name):
        for _ in range(3):
            x = name(wf.tanh(x))
        return x + 1

    x = np.ones(1024, np.float32)
    plain = wf.jit(lambda x: layers(x, lambda y: y)).inspect(x)
    named = wf.jit(lambda x: layers(x, lambda y: y.named("act").named("act"))).inspect(x)
    assert named.cache_hit and named.code == plain.code
    (estimate,) = named.estimates
    assert estimate.values[0] == "act" and len({*estimate.values}) == 4
    assert all(name.startswith("act.") and f"{name} = tanh" in named.plan for name in estimate.values[1:3])
    assert (estimate.bound, estimate.bytes, estimate.redone, estimate.lines) == ("latency", 8192, {}, [])
    assert f"{estimate.seconds * 1e6:.1f} us by the model" in named.summary
    assert str(wf.Trace.parse(named.trace)) == named.trace


@pytest.mark.parametrize("name", ["", "two words", "<b>", "nan", "a\0b", "a" * 201])
def test_a_bad_name_is_refused(name):
    with pytest.raises(wf.Error, match="name"):
        wf.Trace().input("x", wf.f32, [4]).named(name)


def test_texts_that_differ_in_layout_keep_their_own_lines():
    for blank in range(3):
        program = wf.Trace.parse("\n" * blank + "x = input f32[4]\noutput y = neg(x)").compile()
        assert program.inspect().estimates[0].lines == [blank + 2]
