"""Times a Llama-style block in bf16 on a GPU under eager PyTorch, Inductor and wavefuse, and prints JSON.

    PYTHONPATH=python python tools/bench/llama_block.py

A first result is timed in a new process with empty caches, after one eager call has started CUDA's libraries.
It is given in all, and without the import of torch._dynamo, which every backend pays for alike.
Steady state is wall time per call in a queue of calls; the backends take turns, and the median round counts.
"""

import argparse
import importlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH, HEADS, KV_HEADS, HEAD, HIDDEN = 4096, 32, 8, 128, 14336  # Llama 3 8B
CASES = {"prefill": (1, 2048, False), "one token": (1, 1, False), "training": (2, 1024, True)}
ROUND_SECONDS = 0.05


class Norm(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(WIDTH) + 0.5)

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return x * cos + torch.cat((-b, a), -1) * sin


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.before_attention, self.before_mlp = Norm(), Norm()
        self.q, self.k, self.v = (nn.Linear(WIDTH, n * HEAD, False) for n in (HEADS, KV_HEADS, KV_HEADS))
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, False) for _ in range(2))
        self.o, self.down = nn.Linear(WIDTH, WIDTH, False), nn.Linear(HIDDEN, WIDTH, False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        h = self.before_attention(x)
        q, k, v = (f(h).view(*x.shape[:2], -1, HEAD).transpose(1, 2) for f in (self.q, self.k, self.v))
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.o(mixed.transpose(1, 2).reshape(x.shape))
        h = self.before_mlp(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


def make_step(case: str, backend: str, dtype: torch.dtype = torch.bfloat16) -> Callable[[], Tensor]:
    """A function that runs the case once, and gives the block's output or its input's gradient."""
    batch, tokens, training = CASES[case]
    torch.manual_seed(0)
    with torch.device("cuda"):
        block = Block().bfloat16().to(dtype)
        angles = torch.outer(torch.arange(tokens), 500000 ** -(torch.arange(0, HEAD, 2) / HEAD)).repeat(1, 2)
        made = (*torch.randn(2, batch, tokens, WIDTH), angles.cos(), angles.sin())
    x, seed, cos, sin = (tensor.bfloat16().to(dtype).clone() for tensor in made)
    x.requires_grad_(training)
    model = block
    if backend == "inductor":
        model = torch.compile(block, dynamic=False)
    elif backend == "wavefuse":
        import wavefuse.torch_backend  # here, so that a first result pays for it

        model = torch.compile(block, dynamic=False, backend=wavefuse.torch_backend.backend)

    def step() -> Tensor:
        with torch.set_grad_enabled(training):
            y = model(x, cos, sin)
            return torch.autograd.grad(y, [x, *block.parameters()], seed)[0] if training else y

    return step


def seconds(function: Callable[[], object], calls: int = 1) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        function()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def progress(result: Any) -> Any:
    print(result, file=sys.stderr, flush=True)
    return result


def first_result(case: str, backend: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        names = ("WAVEFUSE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
        environment = {**os.environ, **{name: f"{folder}/{name}" for name in names}}
        command = [sys.executable, __file__, "--first", case, backend]
        return progress(json.loads(subprocess.check_output(command, env=environment)))


def steady_state(case: str) -> Any:
    steps = {backend: make_step(case, backend) for backend in ("eager", "inductor", "wavefuse")}
    exact = make_step(case, "eager", torch.float32)()
    errors = {backend: ((step() - exact).norm() / exact.norm()).item() for backend, step in steps.items()}
    assert errors["wavefuse"] < 1.5 * errors["eager"], errors
    calls = max(3, round(ROUND_SECONDS / seconds(steps["eager"], 10)))
    orders = list(itertools.permutations(steps)) * 3  # a turn inherits the GPU's heat from the one before
    rounds = [{backend: seconds(steps[backend], calls) * 1e6 for backend in order} for order in orders]
    result = {}
    for backend in steps:
        quartiles = statistics.quantiles([times[backend] for times in rounds])
        result[backend] = {"us": round(quartiles[1], 1), "spread_us": round(quartiles[2] - quartiles[0], 1)}
        result[backend]["error_against_f32"] = round(errors[backend], 5)
    return progress(result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--first", nargs=2, metavar=("CASE", "BACKEND"), help="print one first result's seconds"
    )
    if first := parser.parse_args().first:
        make_step(first[0], "eager")()
        importing = seconds(lambda: importlib.import_module("torch._dynamo"))
        compiling = seconds(lambda: make_step(*first)())
        print(json.dumps({"in_all": round(importing + compiling, 2), "after_import": round(compiling, 2)}))
        return
    result = {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "steady_state": {case: steady_state(case) for case in CASES},
        "first_result_s": {backend: first_result("prefill", backend) for backend in ("inductor", "wavefuse")},
    }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
