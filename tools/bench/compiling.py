"""How long it takes to get from a trace to a code object, beside Triton and hipRTC."""

import ctypes
import ctypes.util
import multiprocessing
import os
import tempfile
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import wavefuse
from tools.bench import peer
from tools.bench.section import (
    WORKLOADS,
    Data,
    Section,
    Skipped,
    chosen_workloads,
    medians,
    progress,
    table,
    timed,
)
from tools.harness.commands import report_of

REPEATS = 21


def compile_time(text: str) -> tuple[float, float]:
    return timed(partial(wavefuse.Trace.parse(text).compile, "gfx942", no_cache=True))


def triton_time(kernels: list[Data]) -> tuple[float, float]:
    sources = [peer.parse(kernel) for kernel in kernels]
    return timed(lambda: [peer.build(*pair, "gfx942") for pair in zip(sources, kernels, strict=True)])


def measure_compile(options: Namespace) -> Data:
    """Timed on the host, as the CPU time of all threads: from a recorded trace to a loadable gfx942 code object, with
    no cache, in a warm process. Triton compiles the kernels that Inductor writes for the same workload and chip, each
    with only the first of the block sizes that its autotuner would compile. The two take turns in one process, and
    each figure is the median of 21. Most of our time is LLVM's code generator, and grows with a kernel's length."""
    workloads = chosen_workloads(options)
    data: Data = {"workloads": {}}
    try:
        data["triton"] = peer.version()
        rows = {
            name: wavefuse.Trace.parse(text).compile("ref").dims[0].default
            for name, text in workloads.items()
        }
        cases = peer.inductor_cases("gfx942", rows)
    except Skipped as reason:
        cases, data["without_triton"] = {}, str(reason)
    for name, text in workloads.items():
        progress(name)
        ways = {"wavefuse": partial(compile_time, text)}
        if cases:
            ways["triton"] = partial(triton_time, peer.choices(cases[name])[0])
        rounds = [{who: way() for who, way in ways.items()} for _ in range(REPEATS + 1)]
        data["workloads"][name] = {who: medians(r[who] for r in rounds[1:]) for who in ways}
    return data


def speedups(data: Data) -> dict[str, float]:
    return {
        name: row["triton"]["cpu_ms"] / row["wavefuse"]["cpu_ms"] for name, row in data["workloads"].items()
    }


def render_compile(data: Data) -> str:
    if "triton" not in data:
        rows = ((name, row["wavefuse"]["cpu_ms"]) for name, row in data["workloads"].items())
        return f"{table(['workload', 'CPU ms'], rows)}\n\nTriton was skipped: {data['without_triton']}."
    faster = speedups(data)
    body = table(
        ["workload", "wavefuse, CPU ms", f"Triton {data['triton']}, CPU ms", "times faster"],
        (
            (n, r["wavefuse"]["cpu_ms"], r["triton"]["cpu_ms"], faster[n])
            for n, r in data["workloads"].items()
        ),
    )
    mean, least = geometric_mean(faster.values()), min(faster.values())
    return f"{body}\n\nGeometric mean: {mean:.1f} times faster. The least is {least:.1f}."


HIP_SOURCE = b"""
typedef unsigned short bf16x8 __attribute__((ext_vector_type(8)));
__device__ float widen(unsigned short h) { return __uint_as_float((unsigned)h << 16); }
__device__ unsigned short narrow(float f) {
    unsigned u = __float_as_uint(f);
    return f != f ? 0x7fc0 : (u + 0x7fff + (u >> 16 & 1)) >> 16;
}
extern "C" __global__ void __launch_bounds__(512) add_rmsnorm(const bf16x8 *x, bf16x8 *r, const bf16x8 *w, bf16x8 *y) {
    __shared__ float partial[8];
    size_t at = (size_t)blockIdx.x * 512 + threadIdx.x;
    bf16x8 a = x[at], b = r[at], weight = w[threadIdx.x];
    float sum[8], squares = 0;
    for (int i = 0; i < 8; i++) {
        sum[i] = widen(a[i]) + widen(b[i]);
        squares += sum[i] * sum[i];
        b[i] = narrow(sum[i]);
    }
    r[at] = b;
    for (int step = 32; step; step /= 2) squares += __shfl_xor(squares, step);
    partial[threadIdx.x / 64] = squares;
    __syncthreads();
    squares = 0;
    for (int i = 0; i < 8; i++) squares += partial[i];
    float scale = rsqrtf(squares / 4096 + 1e-6f);
    for (int i = 0; i < 8; i++) a[i] = narrow(sum[i] * scale * widen(weight[i]));
    y[at] = a;
}
"""


def hiprtc_time(library: str) -> tuple[float, float] | None:
    """None if it fails."""
    os.environ["AMD_COMGR_CACHE"] = "0"
    hip, program, statuses = ctypes.CDLL(library), ctypes.c_void_p(), []
    flags = (ctypes.c_char_p * 2)(b"--gpu-architecture=gfx942", b"-O3")
    hip.hiprtcCreateProgram(ctypes.byref(program), HIP_SOURCE, b"add_rmsnorm.hip", 0, None, None)
    times = timed(lambda: statuses.append(hip.hiprtcCompileProgram(program, len(flags), flags)))
    hip.hiprtcDestroyProgram(ctypes.byref(program))
    return times if statuses == [0] else None


def measure_hiprtc(options: Namespace) -> Data:
    """Timed on the host: bf16 add + RMSNorm for gfx942, as a trace and as 25 lines of HIP source, with no cache. The
    two take turns, each in a warm process, and each figure is the median of 21."""
    library = options.hiprtc or ctypes.util.find_library("hiprtc")
    if not library:
        raise Skipped("there is no libhiprtc; see --hiprtc")
    ours, theirs = [], []
    # hipRTC gets a process of its own, so that each side works with its own comgr.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for _ in range(REPEATS + 1):
            ours.append(compile_time(WORKLOADS["add_rmsnorm_8192x4096"]))
            if not (times := pool.submit(hiprtc_time, library).result()):
                raise Skipped(f"{library} cannot compile for gfx942; see --hiprtc")
            theirs.append(times)
    return {
        "library": Path(library).resolve().name,
        "wavefuse": medians(ours[1:]),
        "hiprtc": medians(theirs[1:]),
    }


def render_hiprtc(data: Data) -> str:
    ours, theirs = data["wavefuse"]["ms"], data["hiprtc"]["ms"]
    header = ["beside", "wavefuse, ms", "hipRTC, ms", "times faster"]
    return table(header, [(data["library"], ours, theirs, theirs / ours)])


def measure_start(_: Namespace) -> Data:
    """Timed on the host: a whole `jitrun` process that runs one row of add + RMSNorm on the simulator, from its start
    to its exit. Each figure is the median of 21."""
    samples: dict[str, list[float]] = {"empty cache": [], "disk cache hit": []}
    for _repeat in range(REPEATS):
        with tempfile.TemporaryDirectory() as cache:
            run = partial(report_of, "jitrun", WORKLOADS["add_rmsnorm_1x4096"], "--device", "sim")
            for times in samples.values():
                times.append(timed(partial(run, env={"WAVEFUSE_CACHE_DIR": cache}))[0])
    return {state: median(times) for state, times in samples.items()}


def render_start(data: Data) -> str:
    return table(["process", "ms"], data.items())


def layers(nodes: int) -> str:
    lines = ["v0 = input f32[64, 64]", "w = input f32[64]"]
    for i in range(nodes // 6):
        lines.append(f"v{i + 1} = permute(add(silu(rmsnorm(mul(v{i}, w))), v{i}), [1, 0])")
    return "\n".join([*lines, f"output v{nodes // 6}"])


def chain(nodes: int) -> str:
    lines = ["v0 = input f32[64, 64]", "w = input f32[64]"]
    lines += [f"v{i + 1} = add(mul(v{i}, w), w)" for i in range(nodes // 2)]
    return "\n".join([*lines, f"output v{nodes // 2}"])


def measure_scale(_: Namespace) -> Data:
    """Timed on the host, as the median of 3: recording a graph from its text, and then planning and compiling it with
    no cache. One graph repeats a norm, an activation and a transpose; the other is one elementwise chain. Equal
    plans share a kernel, so what grows with the graph is the planning."""
    rows = []
    for graph in layers, chain:
        for nodes in 1_000, 10_000, 100_000:
            progress(f"{graph.__name__} of {nodes}")
            text = graph(nodes)
            launches = wavefuse.Trace.parse(text).compile(no_cache=True).inspect().launches
            compiling = medians(compile_time(text) for _ in range(3))
            rows.append(
                {
                    "graph": graph.__name__,
                    "nodes": nodes,
                    "record, ms": median(timed(partial(wavefuse.Trace.parse, text))[0] for _ in range(3)),
                    "plan and compile, ms": compiling["ms"],
                    "its CPU time, ms": compiling["cpu_ms"],
                    "launches": len(launches),
                    "kernels": len({launch.kernel for launch in launches}),
                }
            )
    return {"rows": rows}


def render_scale(data: Data) -> str:
    return table(list(data["rows"][0]), (list(row.values()) for row in data["rows"]))


COMPILE = Section("compile", "Compile time, beside Triton", measure_compile, render_compile)
HIPRTC = Section("hiprtc", "Compile time, beside hipRTC", measure_hiprtc, render_hiprtc)
START = Section("start", "From a new process to a result", measure_start, render_start)
SCALE = Section("scale", "Large graphs", measure_scale, render_scale)
