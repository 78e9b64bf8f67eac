"""The cost model's counts against the simulator's, on kernels of many kinds."""

import zlib

import pytest

from tests.traces.suite import CHIPS, simulator
from tools.bench.shapes import draw_traces

TRACES = draw_traces(seed=3, each=1, most_bytes=1 << 20)


@pytest.mark.parametrize("name", TRACES)
def test_a_kernel_touches_the_lines_that_the_model_says(name):
    report = simulator(CHIPS[zlib.crc32(name.encode()) % len(CHIPS)]).run(TRACES[name], "--check")
    assert report["check"] == "passed"
    touched, modelled, scratch = (
        sum(launch[key] for launch in report["launches"])
        for key in ("bytes_touched", "model_bytes", "scratch_bytes")
    )
    assert 0.9 * modelled <= touched <= 1.1 * modelled
    assert scratch == 0
