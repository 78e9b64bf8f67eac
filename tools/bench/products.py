"""Matrix products: their counts and compile time beside Triton's, and their time on a GPU beside cuBLAS."""

import json
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import wavefuse
from tools.bench import peer
from tools.bench.compiling import compile_time, triton_time
from tools.bench.intrinsics import executed
from tools.bench.programs import render_figures
from tools.bench.section import Data, Section, Skipped, medians, need_peers, peer_script, progress
from tools.harness.chips import WAVE_SIZE
from tools.harness.commands import Device

MIB = 1 << 20
COMPILES = 7
MOST_ERROR = 2.0**-7  # relative L2, against an f32 product
#: The weights' layout, m, n, k, and the compute units to plan for.
COUNTED = (("nk", 512, 512, 4096, 4), ("kn", 512, 512, 4096, 4), ("nk", 16, 1024, 4096, 16))
BLOCK_TYPES = "q4_0", "q8_0", "q4_k", "q6_k"
TIMED = (
    *(("nk", m, n, k) for m in (1, 16) for n, k in ((14336, 4096), (4096, 14336), (128256, 4096))),
    *(("nk", m, 14336, 4096) for m in (64, 512)),
    *((layout, size, size, size) for layout in ("nk", "kn") for size in (4096, 8192)),
)
TRITON_SOURCE = """def product(a, b, c, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        along = start + tl.arange(0, DEPTH)
        total = tl.dot(tl.load(a + rows * k + along[None, :]), tl.load(b + columns * k + along[:, None]), total)
    tl.store(c + rows * n + columns, total.to(tl.bfloat16))
"""
TRITON_KERNEL = {
    "name": "product",
    "source": TRITON_SOURCE,
    "signature": dict.fromkeys("abc", "*bf16")
    | dict.fromkeys("nk", "i32")
    | dict.fromkeys(("TILE", "DEPTH"), "constexpr"),
    "constants": {"TILE": 256, "DEPTH": 64},
    "attributes": {name: [["tt.divisibility", 16]] for name in "abcnk"},
    "options": {"num_warps": 8, "num_stages": 2, "matrix_instr_nonkdim": 16},
}


def product_trace(layout: str, m: int, n: int, k: int, dtype: str = "bf16") -> str:
    """The layout names the axes of the weights: nk is a linear layer's."""
    shape, b = (f"{n}, {k}", "permute(w, [1, 0])") if layout == "nk" else (f"{k}, {n}", "w")
    return f"x = input {dtype}[{m}, {k}]\nw = input {dtype}[{shape}]\ny = matmul(x, {b})\noutput y\n"


def totals(launches: list[Data]) -> Data:
    keys = ("instructions", "bytes_requested", "lds_conflict_cycles", "scratch_bytes")
    return {key: sum(launch.get(key, 0) for launch in launches) for key in keys}


def count(chip: str, text: str, units: int) -> Data:
    return totals(Device(f"sim:{chip}").run(text, "--bounds-only", "--compute-units", units)["launches"])


def count_blocks(chip: str, dtype: str, tokens: int) -> Data:
    """Weights of a block type by Q8_1 activations. Every instruction counts once for each lane of its wave."""
    n, k, units = (512, 4096, 8) if tokens == 1 else (256, 1024, 2)
    text = f"x = input q8_1[{tokens}, {k}]\nw = input {dtype}[{n}, {k}]\n"
    text += "y = matmul(dequantize(x), permute(dequantize(w), [1, 0]))\noutput y\n"
    report = Device(f"sim:{chip}").run(text, "--check", "--compute-units", units)
    ours = totals(report["launches"])
    return ours | {
        "per_multiply_add": ours["instructions"] * WAVE_SIZE[chip] / (tokens * n * k),
        "over_minimum": ours["bytes_requested"] / report["min_bytes"],
        "dot4": sum(executed(launch, "v_dot4") for launch in report["launches"]),
        "matrix": sum(executed(launch, "v_mfma|v_wmma") for launch in report["launches"]),
    }


def block_row(chip: str, dtype: str) -> Data:
    one, many = (count_blocks(chip, dtype, tokens) for tokens in (1, 128))
    return {
        "weights": dtype,
        "chip": chip,
        "1_token": one["per_multiply_add"],
        "its_bytes_over_the_minimum": one["over_minimum"],
        "128_tokens": many["per_multiply_add"],
    }


def triton_counts(peers: Path, layout: str, m: int, n: int, k: int) -> Data:
    """For each chip, those of the Triton kernel that ran the fewest instructions."""
    cases = json.loads((peers / "foreign_matrix/counts.json").read_text())
    runs = [case for name, case in cases.items() if name.startswith(f"gemm_bf16_{layout}_{m}x{n}x{k}")]
    return {
        chip: min(
            (totals(run[chip]["launches"]) for run in runs if chip in run), key=lambda c: c["instructions"]
        )
        for chip in runs[0]
    }


def counted_rows(peers: Path) -> list[Data]:
    rows = []
    for layout, m, n, k, units in COUNTED:
        for chip, theirs in triton_counts(peers, layout, m, n, k).items():
            ours = count(chip, product_trace(layout, m, n, k), units)
            rows.append(
                {
                    "product": f"{m} x {n} x {k}, {layout}",
                    "chip": chip,
                    "instructions": ours["instructions"],
                    "of_Triton's": ours["instructions"] / theirs["instructions"],
                    "MiB_requested": ours["bytes_requested"] / MIB,
                    "by_Triton": theirs["bytes_requested"] / MIB,
                    "conflicts": ours["lds_conflict_cycles"],
                    "scratch": ours["scratch_bytes"],
                }
            )
    return rows


def compile_rows() -> list[Data]:
    ways = {"wavefuse": partial(compile_time, product_trace("nk", 8192, 8192, 8192))}
    ways["triton"] = partial(triton_time, [TRITON_KERNEL])
    rounds = [{who: way() for who, way in ways.items()} for _ in range(COMPILES + 1)]
    ours, theirs = (medians(r[who] for r in rounds[1:])["cpu_ms"] for who in ways)
    return [{"wavefuse,_ms": ours, f"Triton_{peer.version()},_ms": theirs, "times_faster": theirs / ours}]


def measure_products(options: Namespace) -> Data:
    """Instructions and bytes are counted on the simulator, beside the leanest of Triton's code objects for the same
    product. Compile time is timed on the host, as CPU time with no cache: the two take turns in one warm process."""
    peer.version()
    return {
        "bf16 products, counted": counted_rows(need_peers(options)),
        "Block types by Q8_1, counted as lane-instructions for each multiply-add": [
            block_row(chip, dtype) for dtype in BLOCK_TYPES for chip in ("gfx942", "gfx90a", "gfx1151")
        ],
        "Compiling a bf16 product of 8192 cubed for gfx942, timed": compile_rows(),
    }


def time_product(timer: Any, target: str, layout: str, m: int, n: int, k: int) -> Data:
    torch = timer.torch
    least_bytes = 2 * (m * k + n * k + m * n)
    shapes = (m, k), (n, k) if layout == "nk" else (k, n)
    copies = min(timer.MAX_SETS, max(2, timer.ROTATE_BYTES // least_bytes))
    sets = [
        [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes] for _ in range(copies)
    ]
    ours = wavefuse.Trace.parse(product_trace(layout, m, n, k)).compile(target).bind()
    theirs = torch.nn.functional.linear if layout == "nk" else torch.matmul
    right = theirs(*(x.float() for x in sets[0]))
    error = float((ours(*sets[0])[0] - right).norm() / right.norm())
    assert error < MOST_ERROR, f"{m} x {n} x {k} is wrong by {error:.2g}"
    us, their_us = (timer.device_us(call, sets)["median"] for call in (ours, theirs))
    return {
        "product": f"{m} x {n} x {k}, {layout}",
        "wavefuse,_us": us,
        "library,_us": their_us,
        "of_its_speed": their_us / us,
        "TFLOPS": 2e-6 * m * n * k / us,
        "GB/s": least_bytes / us / 1e3,
    }


def measure_products_gpu(options: Namespace) -> Data:
    """Timed on the GPU named below, with PyTorch's library (cuBLAS on NVIDIA) in the same run: bf16, as the median of
    21 replays of a graph over rotating buffers, with the caches flushed. No autotuning on our side."""
    timer = peer_script(options, "time_torch")
    torch = timer.torch
    if not torch.cuda.is_available():
        raise Skipped("PyTorch sees no GPU")
    target = wavefuse.device("hip" if torch.version.hip else "cuda").target
    copy, rows = max(timer.copy_gb_s().values()), []
    for case in TIMED:
        progress(str(case))
        rows.append(time_product(timer, target, *case))
        rows[-1]["of_a_copy"] = rows[-1].pop("GB/s") / copy
        torch.cuda.empty_cache()
    return {"GPU": torch.cuda.get_device_name(), "a_copy,_GB/s": copy, "Products, as m x n x k": rows}


PRODUCTS = Section("products", "Matrix products, beside Triton", measure_products, render_figures)
PRODUCTS_GPU = Section("products_gpu", "Matrix products on a real GPU", measure_products_gpu, render_figures)
