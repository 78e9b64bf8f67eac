"""Asks PyTorch's Inductor which Triton kernels it would launch for the workloads on an AMD chip. No GPU is needed.

    python -m tools.bench.inductor CHIP WORKLOAD=ROWS..

It prints {workload: {"buffers": .., "launches": ..}} as JSON. To make PyTorch believe in the chip it patches it for
good, so it is a process of its own. The patches are for the version in requirements/torch.txt.
"""

import contextlib
import json
import sys
from types import SimpleNamespace
from typing import Any

import torch
import torch._dynamo
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import wavefuse
from tools.bench.section import WORKLOADS, Data
from tools.harness.chips import CDNA, WAVE_SIZE

# ---- The workloads, as a PyTorch user writes them. Each takes its trace's inputs and gives its outputs. ----


def normed(x: Any) -> tuple[Any, Any]:
    rstd = (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    return x.float() * rstd, rstd


def add_inject(moe: Any, shared: Any, w: Any, x: Any) -> list[Any]:
    x += w.unsqueeze(2) * (moe + shared).unsqueeze(1)
    return []


def add_rmsnorm(x: Any, r: Any, w: Any) -> list[Any]:
    total = x.float() + r
    r.copy_(total)
    return [normed(total)[0] * w]


def rope(x: Any, cos: Any, sin: Any) -> list[Any]:
    turned = torch.cat([-x[..., 64:].float(), x[..., :64].float()], -1)
    return [x * cos.unsqueeze(1) + turned * sin.unsqueeze(1)]


def rmsnorm_quant(x: Any, w: Any) -> list[Any]:
    y = normed(x)[0] * w
    scale = y.abs().amax(-1, keepdim=True).clamp_min(1e-12) / 448
    return [(y / scale).clamp(-448, 448), scale]


def rmsnorm_bwd(dy: Any, x: Any, w: Any) -> list[Any]:
    (n, rstd), g = normed(x), dy.float() * w
    return [(g - n * (g * n).mean(-1, keepdim=True)) * rstd, (dy * n).sum(0)]


#: By the start of a workload's name.
DEFINITIONS: Data = {
    "adaln": lambda x, scale, shift: [
        F.layer_norm(x.float(), scale.shape, eps=1e-6) * (scale.float() + 1) + shift
    ],
    "add_inject": add_inject,
    "add_rmsnorm": add_rmsnorm,
    "bias_gelu": lambda x, b: [F.gelu(x.float() + b, approximate="tanh")],
    "qk_norm": lambda x, w: [normed(x)[0] * w],
    "rmsnorm_bwd": rmsnorm_bwd,
    "rmsnorm_quant": rmsnorm_quant,
    "rope": rope,
    "softmax": lambda x: [x.softmax(-1)],
    "swiglu": lambda gu: [F.silu(gu[:, :14336].float()) * gu[:, 14336:]],
    "vae_norm_silu": lambda x, g: [F.silu(normed(x)[0] * g)],
}
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "f8e4m3fn": torch.float8_e4m3fn}

# ---- A chip that is not there ----


class Written(Exception):
    """Carries Inductor's Python module out of it, before it is loaded."""


def pretend(chip: str) -> None:
    from torch._dynamo.device_interface import CudaInterface
    from torch._inductor import config, graph, scheduler
    from torch._inductor.runtime import hints, triton_helpers
    from torch.utils import _triton

    def stop_at_source(lowering: Any) -> None:
        raise Written(lowering.codegen()[0].value)

    properties = SimpleNamespace(
        name=chip, gcnArchName=chip, major=9 if chip in CDNA else 11, minor=0, warp_size=WAVE_SIZE[chip],
        multi_processor_count=wavefuse.device(f"sim:{chip}").compute_units, regs_per_multiprocessor=65536,
        max_threads_per_multi_processor=2048,
    )  # fmt: skip
    torch.version.hip = "7.0"
    torch.cuda.get_device_properties = CudaInterface.get_device_properties = lambda *_: properties
    torch.cuda._DeviceGuard = torch.cuda.device = lambda _: contextlib.nullcontext()
    torch.cuda.set_device = triton_helpers.set_driver_to_gpu = lambda *_: None
    torch.cuda.current_device = lambda: 0
    CudaInterface.get_compute_capability = lambda *_: chip
    scheduler.has_triton = lambda: True
    _triton.triton_hash_with_backend = lambda: chip
    hints.TRITON_MAX_BLOCK["X"] = 8192  # ROCm's value; the module chose it on import
    graph.GraphLowering.compile_to_module = stop_at_source
    config.compile_threads, config.force_disable_caches = 1, True


def module_source(workload: str, buffers: Data) -> str:
    from torch._inductor.compile_fx import compile_fx

    definition = next(f for start, f in DEFINITIONS.items() if workload.startswith(start))
    results = [DTYPES[b["dtype"]] for b in buffers.values() if b["role"] == "output"]
    with FakeTensorMode(), torch.no_grad():
        inputs = allocate(buffers, "cuda:0")
        graph = make_fx(lambda *x: [y.to(t) for y, t in zip(definition(*x), results, strict=True)])(*inputs)
        try:
            compile_fx(graph, inputs)
        except Exception as error:
            if isinstance(cause := getattr(error, "inner_exception", error), Written):
                return str(cause)
            raise
    raise RuntimeError(f"Inductor wrote no module for {workload}")


def allocate(buffers: Data, device: str) -> list[Any]:
    inputs = (b for b in buffers.values() if b["role"] != "output")
    return [torch.empty(b["shape"], dtype=DTYPES[b["dtype"]], device=device) for b in inputs]


# ---- Its launches ----


def candidates(kernel: Any, arguments: Data) -> list[Data]:
    """What the autotuner would choose among, each as tools.bench.peer takes it."""
    from torch._inductor.runtime.triton_heuristics import GridExpr

    found = []
    for config in kernel.configs:
        meta = kernel._create_compile_meta(config)
        sizes = {name: value for name, value in arguments.items() if isinstance(value, int)}
        found.append(
            {
                "name": kernel.fn.__name__,
                "source": kernel.fn.src,
                "signature": meta["signature"],
                "constants": meta["constants"],
                "attributes": {kernel.fn.arg_names[i]: a for (i,), a in meta["configs"][0].items()},
                "options": kernel._create_compile_options(config, meta),
                "grid": GridExpr.from_meta(kernel.inductor_meta, config).eval_slow(sizes),
                "arguments": arguments,
            }
        )
    return found


def record_launches(source: str, buffers: Data) -> list[list[Data]]:
    """Runs the module on host memory that it never touches. Its temporaries are added to `buffers`."""
    from torch._inductor.codecache import PyCodeCache
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    calls = []
    CachingAutotuner.precompile = lambda *_, **__: None
    CachingAutotuner.run = lambda kernel, *values, stream: calls.append((kernel, values))
    module = PyCodeCache.load(source)
    module.empty_strided_cuda = lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype)
    module.get_raw_stream = lambda _: 0
    inputs = allocate(buffers, "cpu")
    outputs = module.call(list(inputs))
    names = {x.data_ptr(): name for name, x in zip(buffers, [*inputs, *outputs], strict=True)}

    def argument(value: Any) -> Any:
        if isinstance(value, int):
            return value
        name = names.setdefault(value.data_ptr(), f"temporary{len(names)}")
        buffers.setdefault(
            name, {"role": "temporary", "dtype": "u8", "shape": [value.untyped_storage().nbytes()]}
        )
        return name

    return [
        candidates(k, dict(zip(k.fn.arg_names, map(argument, values), strict=False))) for k, values in calls
    ]


def describe(workload: str, rows: int) -> Data:
    declared = wavefuse.Trace.parse(WORKLOADS[workload]).compile("ref").inspect(n=rows).buffers
    buffers = {b.name: {"role": b.role, "dtype": b.dtype.name, "shape": b.shape} for b in declared}
    return {"launches": record_launches(module_source(workload, buffers), buffers), "buffers": buffers}


if __name__ == "__main__":
    pretend(sys.argv[1])
    wanted = (argument.split("=") for argument in sys.argv[2:])
    json.dump({workload: describe(workload, int(rows)) for workload, rows in wanted}, sys.stdout)
