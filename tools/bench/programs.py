"""Benchmarks that are programs of their own, each of which prints one JSON object."""

import json
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from tools.bench.section import Data, Section, Skipped, table
from tools.harness.commands import BUILD, ROOT


def output_of(program: Path) -> Data:
    if not program.exists():
        raise Skipped(f"{program} is not built")
    module = (
        [sys.executable, "-m", ".".join(program.relative_to(ROOT).with_suffix("").parts)]
        if program.suffix
        else []
    )
    data: Data = json.loads(subprocess.check_output(module or [str(program)], cwd=ROOT))
    return data


def measure_host(_: Namespace) -> Data:
    """Timed on the host, as CPU time and the median of 15 batches: a hit in the disk cache, recording a trace again
    and finding it in memory, and the library's share of a launch, to a driver that does nothing. Resident memory is
    read while different traces are compiled and released."""
    return output_of(BUILD / "bin/bench_host")


def measure_simulator(_: Namespace) -> Data:
    """Timed on the host: millions of wave-instructions a second, on one core."""
    return output_of(BUILD / "bin/bench_sim")


def measure_intrinsics(_: Namespace) -> Data:
    """Counted on the simulator, not timed."""
    return output_of(ROOT / "tools/bench/intrinsics.py")


def measure_block(_: Namespace) -> Data:
    """Timed on the GPU named below: a Llama-style block in bf16 under eager PyTorch, Inductor and our `torch.compile`
    backend. A first result is timed in a new process, with empty caches; every backend pays alike for importing
    Dynamo. Steady state is the wall time of a call in a queue of calls; the backends take turns, and the median round
    counts."""
    probe = subprocess.run([sys.executable, "-c", "import torch; torch.cuda.init()"], capture_output=True)
    if probe.returncode != 0:
        raise Skipped("it needs PyTorch and a GPU")
    return output_of(ROOT / "tools/bench/llama_block.py")


def render_block(data: Data) -> str:
    first = ([backend, *seconds.values()] for backend, seconds in data["first_result_s"].items())
    steady = {case: [row["us"] for row in rows.values()] for case, rows in data["steady_state"].items()}
    backends = next(iter(data["steady_state"].values()))
    return "\n\n".join(
        [
            f"{data['gpu']}, PyTorch {data['torch']}.",
            table(["first result, s", "in all", "after importing Dynamo"], first),
            table(["steady state, us", *backends], ([case, *times] for case, times in steady.items())),
        ]
    )


def render_figures(data: Data) -> str:
    """Plain members make one table; so does each member that is a list of rows."""
    plain = [(key.replace("_", " "), value) for key, value in data.items() if not isinstance(value, list)]
    tables = [table(["figure", "value"], plain)] if plain else []
    for title, rows in data.items():
        if isinstance(rows, list):
            header = [key.replace("_", " ") for key in rows[0]]
            tables.append(f"{title}:\n\n{table(header, (list(row.values()) for row in rows))}")
    return "\n\n".join(tables)


BLOCK = Section("block", "A Llama-style block under torch.compile", measure_block, render_block)
HOST = Section("host", "Cache hits and launches", measure_host, render_figures)
SIMULATOR = Section("simulator", "The simulator's speed", measure_simulator, render_figures)
INTRINSICS = Section("intrinsics", "The hand-written kernels", measure_intrinsics, render_figures)
