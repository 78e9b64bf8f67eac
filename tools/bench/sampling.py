"""Top-k with top-p and the draw on a GPU, beside a compiled sampler that sorts."""

from argparse import Namespace
from functools import partial
from typing import Any

import wavefuse
from tools.bench.programs import render_figures
from tools.bench.section import Data, Section, Skipped, peer_script, progress

VOCABULARY, TEMPERATURE, SPREAD = 151936, 0.8, 3.0
COPIES = 4
#: Rows, k and top_p.
TIMED = ((1, 50, 0.9), (16, 50, 0.9), (128, 50, 0.9), (1, VOCABULARY, 0.9), (128, VOCABULARY, 0.9))
TRACE = f"""dim n = 1
logits = input f32[n, {VOCABULARY}]
k = input i32[n, 1]
top_p = input f32[n, 1]
u = input f32[n, 1]
output token = sample(keep_top_p(keep_top_k(softmax(mul(logits, {1 / TEMPERATURE})), k), top_p), u)
"""


def kept_by_sorting(cumsum: Any, logits: Any, k: Any, top_p: Any) -> tuple[Any, Any]:
    p, tokens = (logits / TEMPERATURE).softmax(-1).sort(-1, descending=True)
    p = p * (p >= p.gather(-1, k.long() - 1))
    sums = cumsum(p)
    return p * (sums - p < top_p * sums[:, -1:]), tokens


def sample_by_sorting(cumsum: Any, logits: Any, k: Any, top_p: Any, u: Any) -> Any:
    p, tokens = kept_by_sorting(cumsum, logits, k, top_p)
    sums = cumsum(p)
    return tokens.gather(-1, (sums <= u * sums[:, -1:]).sum(-1, keepdim=True).clamp(max=VOCABULARY - 1))


def time_sampler(timer: Any, device: str, target: str, rows: int, k: int, top_p: float) -> Data:
    torch = timer.torch
    torch._dynamo.reset()
    bounds = (
        torch.full((rows, 1), k, device=device, dtype=torch.int32),
        torch.full((rows, 1), top_p, device=device),
    )
    sets = [
        (SPREAD * torch.randn(rows, VOCABULARY, device=device), *bounds, torch.rand(rows, 1, device=device))
        for _ in range(COPIES)
    ]
    cumsum = torch.compiler.disable(lambda p: p.cumsum(-1))
    ours, theirs = (
        wavefuse.Trace.parse(TRACE).compile(target).bind(n=rows),
        partial(torch.compile(sample_by_sorting, dynamic=False), cumsum),
    )
    theirs(*sets[0])
    p, tokens = kept_by_sorting(cumsum, *sets[0][:-1])
    assert (p * (tokens == ours(*sets[0])[0])).sum(-1).all(), (
        f"with {rows} rows, a token was drawn that the filters drop"
    )
    us, their_us = (timer.device_us(call, sets)["median"] for call in (ours, theirs))
    return {
        "rows": rows,
        "k": k,
        "top_p": top_p,
        "wavefuse,_us": us,
        "sorting,_us": their_us,
        "times_faster": their_us / us,
    }


def measure_sampling_gpu(options: Namespace) -> Data:
    """Timed on the GPU named below, with a sampler that sorts, under `torch.compile`, in the same run. Both apply a
    temperature, top-k and top-p to normal f32 logits with a deviation of 3, and draw. A time is the median of 21
    replays of a graph, with the caches flushed. The sorting sampler's running sums are PyTorch's own kernel, because
    Inductor 2.11 fails to compile them at this length."""
    timer = peer_script(options, "time_torch")
    torch = timer.torch
    if not torch.cuda.is_available():
        raise Skipped("PyTorch sees no GPU")
    target, rows = wavefuse.device("hip" if torch.version.hip else "cuda").target, []
    torch.manual_seed(0)
    for case in TIMED:
        progress(str(case))
        rows.append(time_sampler(timer, "cuda", target, *case))
    return {"GPU": torch.cuda.get_device_name(), f"Rows of {VOCABULARY:,} logits": rows}


SAMPLING_GPU = Section("sampling_gpu", "Sampling on a real GPU", measure_sampling_gpu, render_figures)
