"""What the sections share."""

import importlib
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from tools.harness.commands import TRACES

Data = dict[str, Any]
WORKLOADS = {path.stem: path.read_text() for path in sorted((TRACES / "workloads").glob("*.trace"))}


class Section(NamedTuple):
    name: str
    title: str
    measure: Callable[[Namespace], Data]  # its docstring is the method, as the docs page gives it
    render: Callable[[Data], str]


class Skipped(Exception):
    """This machine lacks something that a section needs."""


def chosen_workloads(options: Namespace) -> dict[str, str]:
    return {name: WORKLOADS[name] for name in options.only or WORKLOADS}


def need_peers(options: Namespace) -> Path:
    folder: Path = options.peers
    if not (folder / "workloads.py").exists():
        raise Skipped(f"the peers' scripts are not in {folder}; see --peers")
    return folder


def peer_script(options: Namespace, name: str) -> Any:
    sys.path.append(str(need_peers(options)))
    sys.dont_write_bytecode = True
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise Skipped(f"{error.name} is not installed") from error


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Milliseconds on the clock, and of this process's CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return (time.perf_counter() - wall) * 1e3, (time.process_time() - cpu) * 1e3


def medians(samples: Iterable[tuple[float, float]]) -> Data:
    wall, cpu = zip(*samples, strict=True)
    return {"ms": median(wall), "cpu_ms": median(cpu)}


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{1 if abs(value) >= 10 else 2}f}"
    return f"{value:,}" if type(value) is int else str(value)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown that reads well in a terminal too."""
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)
