"""The intrinsics' counts on the simulator, beside upstream's. Prints one JSON object.

    python -m tools.bench.intrinsics

Upstream's transform figures follow from transform_blocked.h in ahurta92/transformbench-cublasdx at 614c518. Its
mat-vec figures are static counts of vec_dot_ptq1_0_q8_1 in PrismML-Eng/llama.cpp at 04e39de, compiled alone with
clang 22, so they leave out the loop and the reduction that ours include.
"""

import json
import math
import re

from tools.bench.section import Data
from tools.harness.chips import CHIPS, WAVE_SIZE
from tools.harness.commands import ROOT, Device

FEED_FORWARD = (ROOT / "examples/bonsai_ffn.trace").read_text()
UPSTREAM_TRANSFORM = {16: "192 MFMAs, 4 barriers, 36864 B of LDS", 20: "64000 B of LDS"}
UPSTREAM_MATVEC = dict.fromkeys(CHIPS, "357 VALU, 100 VGPRs") | {"gfx1151": "299 VALU, 135 VGPRs"}


def transform_trace(n: int, k: int, result: str = "transform(a, b)", inputs: str = "") -> str:
    return f"dim n = {n}\na = input f64[n, {k}, {k}, {k}]\nb = input f64[{k}, {k}]\n{inputs}\nc = {result}\noutput c"


def matmul_trace(m: int, n: int, k: int) -> str:
    return (
        f"dim n = {n}\nw = input ptq1_0[{m}, {k}]\nq = input q8_1[n, {k}]\ny = ptq1_0_matmul(w, q)\noutput y"
    )


def waves(launch: Data, chip: str) -> int:
    return int(math.prod(launch["grid"]) * -(-math.prod(launch["block"]) // WAVE_SIZE[chip]))


def executed(launch: Data, pattern: str) -> int:
    return sum(count for opcode, count in launch["opcodes"].items() if re.match(pattern, opcode))


def valu_per_block(launch: Data, chip: str, m: int, k: int) -> float:
    """Everything counts: setup, reduction and idle lanes too, and both halves of a v_dual."""
    return executed(launch, "v_") * WAVE_SIZE[chip] / (m * k // 128)


def run(chip: str, trace: str) -> Data:
    return Device(f"sim:{chip}").run(trace, "--check")


def resources(launch: Data) -> Data:
    return {key: launch[key] for key in ("vgprs", "lds_bytes", "scratch_bytes", "lds_conflict_cycles")}


def transform(chip: str, k: int, n: int = 16) -> Data:
    report = run(chip, transform_trace(n, k))
    (launch,) = report["launches"]
    return {
        "chip": chip,
        "k": k,
        "mfmas": executed(launch, "v_mfma") // n,
        "barriers": executed(launch, "s_barrier") // waves(launch, chip),
        "requested_over_minimum": round(launch["bytes_requested"] / report["min_bytes"], 3),
        **resources(launch),
        "upstream": "" if chip == "gfx1151" else UPSTREAM_TRANSFORM.get(k, ""),
    }


def matmul(chip: str, n: int, m: int = 1024, k: int = 5120) -> Data:
    (launch,) = run(chip, matmul_trace(m, n, k))["launches"]
    return {
        "chip": chip,
        "n": n,
        "valu_per_block": round(valu_per_block(launch, chip, m, k), 1),
        "instructions_per_token": round(launch["instructions"] / n),
        **resources(launch),
        "upstream": UPSTREAM_MATVEC[chip] if n == 1 else "",
    }


def feed_forward(chip: str) -> Data:
    report = run(chip, FEED_FORWARD)
    sums = ("instructions", "bytes_touched", "bytes_requested")
    return {
        "chip": chip,
        "launches": len(report["launches"]),
        "min_bytes": report["min_bytes"],
        **{key: sum(launch[key] for launch in report["launches"]) for key in sums},
    }


def measure() -> Data:
    return {
        "transform, counted on the simulator; MFMAs and barriers are for one tensor": [
            transform(chip, k) for chip in CHIPS for k in (8, 16, 20, 24, 32)
        ],
        "ptq1_0_matmul at m = 1024, k = 5120, counted on the simulator; VALU is for one block and lane": [
            matmul(chip, n) for chip in CHIPS for n in (1, 4, 32)
        ],
        "The feed-forward block of Bonsai 2 for one token, counted on the simulator": [
            feed_forward("gfx942")
        ],
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
