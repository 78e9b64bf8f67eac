"""Program.prepare builds all that a range of dims needs."""

import numpy as np
import pytest

import wavefuse as wf

CHAT = "dim past = 16\nx = input f32[2, past]\noutput y = softmax(x)"


def test_the_65th_token_compiles_nothing():
    program = wf.Trace.parse(CHAT).compile("gfx942", no_cache=True)
    before = wf.cache_info().compiles
    program.prepare("sim", past=range(1, 1025))
    assert wf.cache_info().compiles == before + 1
    for past in 1, 64, 65, 1024:
        (y,) = program.bind("sim", past=past)(np.zeros((2, past), np.float32))
        np.testing.assert_allclose(y, 1 / past, rtol=1e-6)
    assert wf.cache_info().compiles == before + 1
    program.prepare("sim", past=1025)
    assert wf.cache_info().compiles == before + 2


def test_bad_dims_are_refused():
    program = wf.Trace.parse(CHAT).compile("gfx942")
    with pytest.raises(TypeError, match="no dim 'n'"):
        program.prepare("sim", n=range(4))
    with pytest.raises(wf.Error, match="cannot be negative"):
        program.prepare("sim", past=range(-1, 4))
    with pytest.raises(TypeError, match="past takes an integer or a range"):
        program.prepare("sim", past=(1, 64))  # type: ignore[arg-type]
    for call in program.prepare, program.inspect, program.bind:
        with pytest.raises(wf.Error, match="does not fit in 64 bits"):
            call(past=2**64 + 5)
