"""The cost model against timings on a real GPU."""

import math
from argparse import Namespace
from collections import defaultdict
from statistics import median
from typing import Any

import wavefuse
from tools.bench.everyday import MOST_SETS, ROTATED_BYTES, gpu_timer
from tools.bench.section import Data, Section, progress, table
from tools.bench.shapes import draw_traces

SEED, EACH = 2, 6  # the constants were fitted to kernels of seeds 0 and 1
TORCH_NAMES = {"bf16": "bfloat16", "f16": "float16", "f32": "float32"}


def random_inputs(torch: Any, buffers: list[Any]) -> list[Any]:
    """Integers are rows of the first input."""
    return [
        torch.randn(b.shape, device="cuda", dtype=getattr(torch, TORCH_NAMES[str(b.dtype)]))
        if str(b.dtype) in TORCH_NAMES
        else torch.randint(buffers[0].shape[0], b.shape, device="cuda", dtype=torch.int32)
        for b in buffers
        if b.role != "output"
    ]


def measure_model(options: Namespace) -> Data:
    """Timed on the GPU named below, beside the [cost model](cost-model.md)'s estimate: 20 kinds of kernel at sizes
    drawn from 128 KiB to 256 MiB, with a seed that the model's constants were not fitted to. Each time is the median
    of 21 replays of a graph over rotating buffers, with the caches flushed."""
    timer = gpu_timer(options)
    torch = timer.torch
    device = wavefuse.device("hip" if torch.version.hip else "cuda")
    data: Data = {"gpu": torch.cuda.get_device_name(), "programs": {}}
    for name, text in draw_traces(SEED, EACH).items():
        progress(name)
        program = wavefuse.Trace.parse(text).compile(device)
        variant, call = program.inspect(), program.bind()
        count = min(MOST_SETS, max(3, ROTATED_BYTES // variant.min_bytes))
        sets = [random_inputs(torch, variant.buffers) for _ in range(count)]
        call(*sets[0])
        data["programs"][name] = [
            1e6 * sum(launch.seconds for launch in variant.estimates),
            timer.device_us(call, sets)["median"],
        ]
    return data


def render_model(data: Data) -> str:
    by_kind = defaultdict(list)
    for name, (modelled, timed) in data["programs"].items():
        by_kind[name.rsplit("_", 1)[0]].append(abs(modelled / timed - 1))
    errors = sorted(error for kind in by_kind.values() for error in kind)
    rows = ([kind, f"{median(own):.0%}", f"{max(own):.0%}"] for kind, own in by_kind.items())
    return "\n\n".join(
        [
            f"{data['gpu']}. Over {len(errors)} programs the median error is {median(errors):.0%}, and nine in ten "
            f"are within {errors[len(errors) * 9 // 10]:.0%}.",
            "![Modelled against timed microseconds](cost-model.svg)",
            table(["kind", "median error", "largest"], rows),
        ]
    )


def scatter_plot(data: Data) -> str:
    """Both axes are logarithmic. The band is 20% to either side of the diagonal."""
    side, margin, points = 380, 50, list(data["programs"].values())
    decades = math.ceil(math.log10(max(map(max, points))))

    def at(timed: float, modelled: float) -> tuple[float, float]:
        x, y = (math.log10(us) / decades * side for us in (timed, modelled))
        return round(margin + x, 1), round(20 + side - y, 1)

    top = 10.0**decades
    corners = (at(1, 1), at(1, 1.2), at(top / 1.2, top), at(top, top), at(top, top * 0.8), at(1.25, 1))
    shapes = [
        f'<rect width="{side + 80}" height="{side + 70}" fill="white"/>',
        f'<polygon points="{" ".join(f"{x},{y}" for x, y in corners)}" fill="#e4ecf5"/>',
        f'<rect x="{margin}" y="20" width="{side}" height="{side}" fill="none" stroke="#333"/>',
        f'<text x="{margin + side / 2}" y="{side + 58}" text-anchor="middle">timed on {data["gpu"]}, us</text>',
        f'<text transform="translate(14 {20 + side / 2}) rotate(-90)" text-anchor="middle">modelled, us</text>',
    ]
    for us in (10**decade for decade in range(decades + 1)):
        x, y = at(us, us)
        shapes.append(f'<text x="{x}" y="{side + 37}" text-anchor="middle">{us}</text>')
        shapes.append(f'<text x="{margin - 5}" y="{y + 4}" text-anchor="end">{us}</text>')
    for modelled, timed in points:
        x, y = at(timed, modelled)
        shapes.append(f'<circle cx="{x}" cy="{y}" r="2.5" fill="#2a6fb0" fill-opacity="0.7"/>')
    size = f'width="{side + 80}" height="{side + 70}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])


MODEL = Section("model", "The cost model, beside timings", measure_model, render_model)
