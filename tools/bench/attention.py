"""Attention: its counts and compile time beside Triton's, and its time on a GPU beside PyTorch's FlashAttention."""

import json
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import wavefuse
from tools.bench import peer
from tools.bench.compiling import compile_time, triton_time
from tools.bench.programs import render_figures
from tools.bench.section import Data, Section, Skipped, medians, need_peers, peer_script, progress
from tools.harness.attention import Problem
from tools.harness.commands import Device

UNITS = 16
COMPILES = 5
MOST_ERROR = 2.0**-7  # relative L2, against attention in f32
#: By the start of the names of Triton's cases.
COUNTED = {
    "prefill_bf16_d128": Problem(((2048, 2048),), 4, 2, 128, dtype="bf16", causal=True),
    "prefill_bf16_d64": Problem(((2048, 2048),), 4, 2, 64, dtype="bf16", causal=True),
    "decode_bf16_d128": Problem(
        ((1, 4096), (1, 8191), (1, 3001), (1, 77)), 16, 2, 128, dtype="bf16", layout="nhd"
    ),
}
DECODES = [
    Problem(((1, keys),) * batch, 32, 8, 128, dtype="bf16", layout="nhd")
    for batch, keys in ((1, 32768), (1, 131072), (16, 16384), (64, 4096), (256, 1024))
]
PREFILLS = [
    Problem(((tokens, tokens),) * batch, 32, 8, size, dtype="bf16", causal=True)
    for batch, tokens, size in ((1, 2048, 128), (4, 4096, 128), (1, 16384, 128), (4, 4096, 64))
]


def totals(launches: list[Data]) -> Data:
    keys = ("instructions", "bytes_requested", "bytes_touched", "lds_conflict_cycles", "scratch_bytes")
    return {key: sum(launch.get(key, 0) for launch in launches) for key in keys}


def count(chip: str, problem: Problem) -> Data:
    device = Device(f"sim:{chip}", ("--bounds-only", "--compute-units", str(UNITS)))
    return totals(device.compute(problem.text(), **problem.inputs())["launches"])


def triton_instructions(peers: Path, name: str) -> dict[str, int]:
    """For each chip, the fewest of any of its kernels."""
    cases = json.loads((peers / "foreign_matrix/counts.json").read_text())
    runs = [case for other, case in cases.items() if other.startswith(name)]
    return {
        chip: min(totals(run[chip]["launches"])["instructions"] for run in runs if chip in run)
        for chip in runs[0]
    }


def counted_rows(peers: Path) -> list[Data]:
    rows = []
    for name, problem in COUNTED.items():
        for chip, theirs in triton_instructions(peers, name).items():
            ours = count(chip, problem)
            rows.append(
                {
                    "case": name.replace("_", " "),
                    "chip": chip,
                    "instructions": ours["instructions"],
                    "of_Triton's": ours["instructions"] / theirs,
                    "bytes_requested_/_touched": ours["bytes_requested"] / ours["bytes_touched"],
                    "conflicts": ours["lds_conflict_cycles"],
                    "scratch": ours["scratch_bytes"],
                }
            )
    return rows


def triton_kernel(source: str, name: str, types: dict[str, str], constants: Data, waves: int) -> Data:
    return {
        "name": name,
        "source": source,
        "signature": types | dict.fromkeys(constants, "constexpr"),
        "constants": constants,
        "attributes": {name: [["tt.divisibility", 16]] for name, kind in types.items() if kind[0] == "*"},
        "options": {"num_warps": waves, "num_stages": 1},
    }


def compile_rows(options: Namespace) -> list[Data]:
    types = dict.fromkeys(("q", "k", "v", "out"), "*bf16") | {"lse": "*fp32"}
    types |= dict.fromkeys(("length", "heads", "kv_heads"), "i32") | {"scale": "fp32"}
    source = peer_script(options, "matrix_peers").SOURCE.partition("@triton.jit\n")[2]
    rows = []
    for size in (128, 64):
        kernel = triton_kernel(source, "prefill", types, {"D": size, "BM": 128, "BN": 64}, 4)
        problem = Problem(((4096, 4096),), 32, 8, size, dtype="bf16", causal=True)
        ways = {"wavefuse": partial(compile_time, problem.text()), "triton": partial(triton_time, [kernel])}
        rounds = [{who: way() for who, way in ways.items()} for _ in range(COMPILES + 1)]
        ours, theirs = (medians(r[who] for r in rounds[1:])["cpu_ms"] for who in ways)
        rows.append(
            {
                "head_size": size,
                "wavefuse,_ms": ours,
                f"Triton_{peer.version()},_ms": theirs,
                "times_faster": theirs / ours,
            }
        )
    return rows


def measure_attention(options: Namespace) -> Data:
    """Instructions and bytes are counted on the simulator, planned for 16 compute units, beside the leanest of
    Triton's code objects for the same problem. Prefill is causal, with 2048 tokens and 4 heads on 2. Decode has
    15,365 keys in shuffled pages of 16, with 16 heads on 2, and its merge is counted. Compile time is timed on the
    host, as CPU time with no cache: the two take turns in one warm process."""
    peer.version()
    return {
        "Attention, counted": counted_rows(need_peers(options)),
        "Compiling causal prefill for gfx942, timed": compile_rows(options),
    }


def gpu_inputs(torch: Any, problem: Problem) -> Data:
    lists = problem.lists(np.random.default_rng(0))
    return {
        name: torch.tensor(lists[name], device="cuda")
        if name in lists
        else torch.randn(shape, device="cuda", dtype=torch.bfloat16)
        for name, (_, shape) in problem.shapes().items()
    }


def in_pytorch(torch: Any, q: Any, k: Any, v: Any, causal: bool = True) -> Any:
    heads_first = (x.transpose(-3, -2) for x in (q, k, v))
    o = torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=causal, enable_gqa=True)
    return o.transpose(-3, -2)


def check(problem: Problem, got: Any, right: Any) -> None:
    error = float((got.float() - right).norm() / right.norm())
    assert error < MOST_ERROR, f"{problem} is wrong by {error:.2g}"


def time_decode(timer: Any, target: str, problem: Problem, copy: float) -> Data:
    least_bytes = 4 * sum(problem.lengths) * problem.kv_heads * problem.size
    sets = [gpu_inputs(timer.torch, problem) for _ in range(max(2, timer.ROTATE_BYTES // least_bytes))]
    ours, x = wavefuse.Trace.parse(problem.text()).compile(target).bind(), sets[0]
    k, v = (x[name][x["pages"][x["kv_start"][-1] :]].flatten(0, 1).float() for name in "kv")
    check(
        problem, ours(*x.values())[0][-1:], in_pytorch(timer.torch, x["q"][-1:].float(), k, v, causal=False)
    )
    us = timer.device_us(ours, [list(x.values()) for x in sets])["median"]
    speed = least_bytes / us / 1e3
    return {
        "requests_x_keys": f"{len(problem.requests)} x {problem.lengths[0]}",
        "us": us,
        "GB/s": speed,
        "of_a_copy": speed / copy,
    }


def time_prefill(timer: Any, target: str, problem: Problem) -> Data:
    torch, batch, tokens = timer.torch, len(problem.requests), problem.lengths[0]
    sets = [list(gpu_inputs(torch, problem).values()) for _ in range(2)]
    ours, theirs = wavefuse.Trace.parse(problem.text()).compile(target).bind(), partial(in_pytorch, torch)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.FLASH_ATTENTION):
        check(problem, ours(*sets[0])[0], theirs(*sets[0]).float())
        us, their_us = (timer.device_us(call, sets)["median"] for call in (ours, theirs))
    return {
        "requests_x_tokens_x_head_size": f"{batch} x {tokens} x {problem.size}",
        "wavefuse,_us": us,
        "FlashAttention-2,_us": their_us,
        "of_its_speed": their_us / us,
        "TFLOPS": 2e-6 * batch * tokens * (tokens + 1) * problem.heads * problem.size / us,
    }


def measure_attention_gpu(options: Namespace) -> Data:
    """Timed on the GPU named below, with a copy and PyTorch's FlashAttention-2 back end in the same run: bf16, 32
    heads on 8, as the median of 21 replays of a graph over rotating buffers. Decode reads shuffled pages of 16 keys,
    and its bandwidth counts k and v once. No autotuning on our side."""
    timer = peer_script(options, "time_torch")
    torch = timer.torch
    if not torch.cuda.is_available():
        raise Skipped("PyTorch sees no GPU")
    target = wavefuse.device("hip" if torch.version.hip else "cuda").target
    copy = max(timer.copy_gb_s().values())
    data = {
        "GPU": torch.cuda.get_device_name(),
        "a_copy,_GB/s": copy,
        "Paged decode": [],
        "Causal prefill": [],
    }
    for problem in (*DECODES, *PREFILLS):
        progress(f"{len(problem.requests)} x {problem.requests[0]}")
        if problem.causal:
            data["Causal prefill"].append(time_prefill(timer, target, problem))
        else:
            data["Paged decode"].append(time_decode(timer, target, problem, copy))
        torch.cuda.empty_cache()
    return data


ATTENTION = Section("attention", "Attention, beside Triton", measure_attention, render_figures)
ATTENTION_GPU = Section("attention_gpu", "Attention on a real GPU", measure_attention_gpu, render_figures)
