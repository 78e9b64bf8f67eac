"""That the observer tells apart what ./dev same-code says it does."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tests.same_code.__main__ import RECORDER, difference
from tests.same_code.observe import Job, Observer
from tests.traces.suite import BUILD

TRACE = "dim n = 1000\nx = input f32[n]\noutput y = neg(x)\n"


def observe(jobs):
    observer = Observer(BUILD / "lib/libwavefuse.so", RECORDER)
    return [observer.observe(job) for job in jobs]


def test_each_kind_of_difference_is_named():
    changes = [
        (TRACE, (), ""),
        (TRACE.replace("neg", "abs"), (), "machine code"),
        (TRACE, ("--set=n=999",), "launches"),  # the same grid, and another argument
        (TRACE.replace("y =", "z ="), (), "only the explanation"),
        (TRACE.replace("neg", "no_op"), (), "compiled before, refused with status 5 now"),
    ]
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        for target in ("gfx1151", "sm_90"):
            jobs = [Job("", text, options, target) for text, options, _ in [changes[0], *changes]]
            first, *others = pool.submit(observe, jobs).result()
            assert [difference(first, other) for other in others] == [verdict for *_, verdict in changes]
