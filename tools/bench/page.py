"""docs/performance.md and its chart, made from docs/performance.json."""

import inspect
import json
import math
import textwrap
from collections.abc import Iterable, Iterator

from tools.bench import compiling, gpu, kernels, model
from tools.bench.section import Data, Section
from tools.harness.commands import ROOT

DOCS = ROOT / "docs"
INTRODUCTION = """# Performance

Nothing here was timed on an AMD GPU. Each section says whether its figures are timed, and on what, or counted on the
[simulator](simulator.md). The 15 named workloads are the traces in [tests/traces/workloads](../tests/traces/workloads).

![Each workload beside its peer; the tables below hold the same figures](performance.svg)

`./dev bench SECTION --publish` measures a section again and rewrites this page from `performance.json`.
"""


def panels(results: Data) -> Iterator[tuple[str, str, dict[str, float]]]:
    """A title, a subtitle and, for each workload, how many times better we are."""
    if "triton" in results.get("compile", {}).get("data", {}):
        yield (
            "Faster to compile than Triton",
            "gfx942, CPU time on the host",
            compiling.speedups(results["compile"]["data"]),
        )
    if "kernels" in results:
        cases = results["kernels"]["data"]["gfx942"]
        fewer = {name: 1 / kernels.ratio(row) for name, row in cases.items()}
        yield "Fewer instructions than Triton", "gfx942, a few rows, simulated", fewer
    if "gpu" in results:
        data = results["gpu"]["data"]
        faster = {name: gpu.speedup(row) for name, row in data["workloads"].items()}
        yield "Faster than torch.compile", f"timed on {data['gpu']}", faster


def chart(results: Data) -> str:
    """Bars on a logarithmic scale, from the line where both are equal."""
    left, top, panel_width, pitch = 178, 56, 250, 20
    names, drawn = list(kernels.FEW_ROWS), list(panels(results))
    width, height = left + panel_width * max(1, len(drawn)), top + pitch * len(names) + 10
    shapes = [f'<rect width="{width}" height="{height}" fill="white"/>']
    shapes += [f'<text x="10" y="{top + pitch * row + 12}">{name}</text>' for row, name in enumerate(names)]
    for column, (title, subtitle, ratios) in enumerate(drawn):
        x = left + panel_width * column
        logs = [0, *map(math.log, ratios.values())]
        scale = (panel_width - 70) / max(max(logs) - min(logs), 0.5)
        equal = x - min(logs) * scale
        shapes.append(f'<text x="{x}" y="22" font-weight="bold">{title}</text>')
        shapes.append(f'<text x="{x}" y="40" fill="#555">{subtitle}</text>')
        for name, ratio in ratios.items():
            y, end = top + pitch * names.index(name), equal + math.log(ratio) * scale
            place = f'x="{min(equal, end):.1f}" y="{y}" width="{abs(end - equal):.1f}" height="15"'
            shapes.append(f'<rect {place} fill="{"#2a6fb0" if ratio >= 1 else "#d9822b"}"/>')
            label = f"{ratio:.{1 if ratio >= 5 else 2}f}&#215;"
            shapes.append(f'<text x="{max(equal, end) + 5:.1f}" y="{y + 12}">{label}</text>')
        shapes.append(f'<path d="M{equal:.1f} {top - 4}V{height - 10}" stroke="#333"/>')
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])


def publish(sections: Iterable[Section], fresh: Data) -> None:
    """Sections that were not measured this time keep their figures."""
    store = DOCS / "performance.json"
    results = (json.loads(store.read_text()) if store.exists() else {}) | fresh
    results = {section.name: results[section.name] for section in sections if section.name in results}
    parts = [INTRODUCTION]
    for section in sections:
        if result := results.get(section.name):
            method = inspect.getdoc(section.measure) or ""
            host = "" if method.startswith("Counted") else f" Host: {result['host']}."
            text = textwrap.fill(f"{method}{host} Section `{section.name}`.", 120, break_on_hyphens=False)
            parts.append(f"## {section.title}\n\n{text}\n\n{section.render(result['data'])}\n")
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.6g}"))
    store.write_text(
        "{\n" + ",\n".join(f'"{name}": {json.dumps(r)}' for name, r in rounded.items()) + "\n}\n"
    )
    (DOCS / "performance.md").write_text("\n".join(parts))
    (DOCS / "performance.svg").write_text(chart(results))
    if "model" in results:
        (DOCS / "cost-model.svg").write_text(model.scatter_plot(results["model"]["data"]))
