"""The everyday and the unseen workloads on the AMD chips: the cache lines that they touch, beside the model's."""

import importlib
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from tools.bench import everyday
from tools.bench.section import Data, Section, peer_script, progress, table
from tools.harness.chips import CHIPS
from tools.harness.commands import Device

SHRINK, TOLERANCE = 16, 1.1


def smaller_inputs(torch: Any, function: Callable[..., Any], like: Sequence[Any]) -> list[Any]:
    """On the host, with the first axis shortened wherever its length appears, if the function allows that."""

    def inputs(rows: int, device: str) -> list[Any]:
        tensors = []
        for t in like:
            shape = [rows if size == like[0].shape[0] else size for size in t.shape]
            order = t.dim_order()
            tensors.append(torch.empty_permuted(shape, order, dtype=t.dtype, device=device).zero_())
        return tensors

    rows = -(-like[0].shape[0] // SHRINK)
    try:
        function(*inputs(rows, "meta"))
    except (RuntimeError, ValueError):
        rows = like[0].shape[0]
    return inputs(rows, "cpu")


def traces_of(torch: Any, function: Callable[..., Any], make: Callable[[], Any]) -> list[str]:
    """There are none if the backend leaves anything to PyTorch."""
    with importlib.import_module("torch._subclasses").FakeTensorMode():
        like = make()
    backend = importlib.import_module("wavefuse.torch_backend")
    report = backend.explain(function, smaller_inputs(torch, function, like), {}, None)
    return [] if report.unfused else [region.variant.trace for region in report.regions]


def measure_lines(options: Namespace) -> Data:
    """Counted on the simulator: the workloads of the two sections above, most with a sixteenth of their first axis. A
    ratio is the cache lines that a workload's launches touch, over those that the model says they need."""
    wider = peer_script(options, "wider")
    data: Data = {chip: {} for chip in CHIPS}
    for name, (function, make) in (wider.OPS | everyday.unseen_functions()).items():
        progress(name)
        traces = traces_of(wider.torch, function, make)
        for chip in CHIPS if traces else ():
            launches = [launch for text in traces for launch in Device(f"sim:{chip}").run(text)["launches"]]
            touched, modelled, scratch = (
                sum(launch[key] for launch in launches)
                for key in ("bytes_touched", "model_bytes", "scratch_bytes")
            )
            data[chip][name] = {"ratio": round(touched / modelled, 3), "scratch": scratch}
    return data


def render(data: Data) -> str:
    def row(chip: str, workloads: Data) -> list[object]:
        over = [
            f"{name} ({each['ratio']:.2f})" for name, each in workloads.items() if each["ratio"] > TOLERANCE
        ]
        spilling = [name for name, each in workloads.items() if each["scratch"]]
        worst = max(each["ratio"] for each in workloads.values())
        return [chip, len(workloads), worst, ", ".join(over) or "none", ", ".join(spilling) or "none"]

    header = ["chip", "workloads", "largest ratio", f"over {TOLERANCE}", "with scratch"]
    return table(header, (row(*item) for item in data.items()))


LINES = Section("lines", "Cache lines on the AMD chips, beside the model's", measure_lines, render)
