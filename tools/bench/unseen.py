"""Workloads that the planner was not tuned on. Their figure counts only while that stays true: before tuning on
one of them, write others to take their place."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as nn

BF, HF, F32, F64, U8, I8 = (
    torch.bfloat16,
    torch.float16,
    torch.float32,
    torch.float64,
    torch.uint8,
    torch.int8,
)
FP8 = torch.float8_e4m3fn


class Workload(NamedTuple):
    function: Callable[..., Any]
    rows: int
    inputs: str  # each as dtype:shape, with n for the rows, and a final * for channels last

    def make(self, device: str, rows: int | None = None) -> tuple[Tensor, ...]:
        def tensor(word: str) -> Tensor:
            name, sizes = word.rstrip("*").split(":")
            dtype = {"bf16": BF, "f16": HF, "f32": F32, "f64": F64, "u8": U8, "i8": I8}[name]
            shape = [(rows or self.rows) if size == "n" else int(size) for size in sizes.split(",")]
            x = torch.randn(shape, device=device)
            x = (x if dtype.is_floating_point else (x.abs() * 40).clamp(max=127)).to(dtype)
            return x.contiguous(memory_format=torch.channels_last) if word.endswith("*") else x

        return tuple(map(tensor, self.inputs.split()))


WORKLOADS: dict[str, Workload] = {}


def workload(rows: int, inputs: str) -> Callable[[Callable[..., Any]], None]:
    return lambda function: WORKLOADS.update({function.__name__: Workload(function, rows, inputs)})


def _rms(x: Tensor, dims: Any = -1) -> Tensor:
    y = x.float()
    return y * torch.rsqrt(y.square().mean(dims, keepdim=True) + 1e-6)


def _standardised(x: Tensor, dims: tuple[int, ...]) -> Tensor:
    variance, mean = torch.var_mean(x.float(), dims, keepdim=True, correction=0)
    return (x - mean) * torch.rsqrt(variance + 1e-5)


# ---- Language models ----


@workload(5555, "bf16:n,3584 bf16:n,3584 bf16:3584 bf16:3584")
def sandwich_norm(x: Tensor, r: Tensor, after: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
    total = r + (_rms(x) * (1 + after.float())).to(BF)
    return total, (_rms(total) * (1 + before.float())).to(BF)


@workload(21000, "f16:n,1153 f16:1153 f16:1153")
def layernorm_then_gelu(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return nn.gelu(nn.layer_norm(x, (1153,), w, b))


@workload(2700, "bf16:n,48,112 bf16:n,48,112")
def head_cosine(q: Tensor, k: Tensor) -> Tensor:
    return (_rms(q) * _rms(k)).mean(-1)


@workload(4300, "bf16:n,9472")
def geglu_halves(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return nn.gelu(gate, approximate="tanh") * up


@workload(5001, "bf16:n,5120")
def group_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
    groups = x.float().unflatten(-1, (40, 128))
    scale = groups.abs().amax(-1, keepdim=True).clamp_min(1e-4) / 448
    return (groups / scale).clamp(-448, 448).to(FP8).flatten(1), scale


@workload(7001, "f16:n,3200")
def asymmetric_uint8(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = x.float().amin(-1, keepdim=True), x.float().amax(-1, keepdim=True)
    return ((x - low) * (255 / (high - low))).round().to(U8), low, high


@workload(410, "bf16:n,32003 bf16:n,32003")
def distillation_loss(student: Tensor, teacher: Tensor) -> Tensor:
    s, t = torch.log_softmax(student.float() / 2, -1), torch.log_softmax(teacher.float() / 2, -1)
    return (t.exp() * (t - s)).sum(-1)


@workload(70, "bf16:n,201088")
def z_loss(x: Tensor) -> Tensor:
    return torch.logsumexp(x.float(), -1).square().mean()


@workload(60, "bf16:n,700,700")
def windowed_softmax(x: Tensor) -> Tensor:
    at = torch.arange(700, device=x.device)
    behind = at[:, None] - at
    return torch.softmax(x.float().masked_fill((behind < 0) | (behind > 256), -math.inf), -1).to(BF)


@workload(8100, "bf16:n,1536 bf16:n,1536 bf16:1536")
def layer_scale_gradient(grad: Tensor, x: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
    return grad * gamma, (grad.float() * x).sum(0)


@workload(3100, "bf16:n,4864 bf16:n,4864 bf16:n,4864")
def swiglu_gradient(grad: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    s = torch.sigmoid(gate.float())
    return (grad * up * s * (1 + gate * (1 - s))).to(BF), (grad * gate * s).to(BF)


@workload(6100, "f16:n,20,96 f16:n,1,16 f16:n,1,16")
def partial_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b, rest = x[..., :16], x[..., 16:32], x[..., 32:]
    return torch.cat((a * cos - b * sin, b * cos + a * sin, rest), -1)


@workload(2300, "bf16:n,6,2048 f32:n,6 bf16:n,2048")
def combine_experts(outputs: Tensor, weight: Tensor, shared: Tensor) -> Tensor:
    weight = weight.abs() / weight.abs().sum(-1, keepdim=True)
    return ((outputs * weight[..., None]).sum(1) + shared).to(BF)


@workload(9, "bf16:n,1333,18,104")
def heads_first(x: Tensor) -> Tensor:
    return (x * 104**-0.5).transpose(1, 2).contiguous()


@workload(40, "f32:n,80,64,48 f32:n,80 f32:n,80,64 f32:n,48 f32:n,48")
def state_space_step(state: Tensor, dt: Tensor, x: Tensor, b: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    step = nn.softplus(dt)[..., None, None]
    state = state * torch.exp(-step) + step * x[..., None] * b[:, None, None]
    return state, (state * c[:, None, None]).sum(-1)


@workload(260_000, "f32:n,60")
def router_balance(x: Tensor) -> Tensor:
    return torch.softmax(x, -1).mean(0)


# ---- Images and sound ----


@workload(15, "u8:n,719,1279,3")
def luma(x: Tensor) -> Tensor:
    return (0.299 * x[..., 0] + 0.587 * x[..., 1] + 0.114 * x[..., 2]).to(HF)


@workload(5, "f32:n,1001,1203,4 f32:n,1001,1203,3")
def alpha_blend(front: Tensor, back: Tensor) -> Tensor:
    alpha = front[..., 3:].sigmoid()
    return front[..., :3] * alpha + back * (1 - alpha)


@workload(44, "f16:n,58,58,160")
def merge_patches(x: Tensor) -> Tensor:
    return torch.cat((x[:, ::2, ::2], x[:, 1::2, ::2], x[:, ::2, 1::2], x[:, 1::2, 1::2]), -1)


@workload(30, "bf16:n,352,45,47 bf16:n,352")
def excite_channels(x: Tensor, gate: Tensor) -> Tensor:
    return x * torch.sigmoid(gate)[..., None, None]


@workload(26, "f16:n,224,62,62")
def spatial_attention_inputs(x: Tensor) -> tuple[Tensor, Tensor]:
    return x.mean(1), x.amax(1)


@workload(6, "f16:n,384,88,104 f16:384 f16:384")
def groupnorm_mish(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return nn.mish(nn.group_norm(x, 24, w, b))


@workload(18, "f32:n,72,110,90* f32:n,72,1,1 f32:n,72,1,1")
def adaptive_instance_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return _standardised(x, (2, 3)) * scale + shift


@workload(7, "f32:n,3,907,1111")
def total_variation(x: Tensor) -> Tensor:
    return (x[..., 1:] - x[..., :-1]).abs().mean() + (x[..., 1:, :] - x[..., :-1, :]).abs().mean()


@workload(210, "f32:n,17,72,54")
def keypoint_expectation(x: Tensor) -> Tensor:
    weights = torch.softmax(x.flatten(2), -1)
    return (weights * (torch.arange(72 * 54, device=x.device) % 54)).sum(-1)


@workload(120_087, "f32:n,91 f32:n,91")
def focal_loss(x: Tensor, truth: Tensor) -> Tensor:
    signed = torch.where(truth > 2, x, -x)
    return (torch.sigmoid(-signed).square() * nn.softplus(-signed)).sum()


@workload(52, "f16:n,1499,322")
def glu_then_channels_first(x: Tensor) -> Tensor:
    return nn.glu(x, -1).transpose(1, 2).contiguous()


@workload(110, "f32:n,1203,80")
def cepstral_normalise(x: Tensor) -> Tensor:
    return _standardised(x, (1,))


@workload(33, "f32:n,441001")
def pre_emphasis_and_peak(x: Tensor) -> Tensor:
    y = x[:, 1:] - 0.97 * x[:, :-1]
    return y / y.abs().amax(-1, keepdim=True)


# ---- Science and optimisers ----


@workload(6007, "f32:n,3 f32:n")
def gravity(x: Tensor, mass: Tensor) -> Tensor:
    d = x - x[:, None]
    return (d * (mass[:, None] * torch.rsqrt(d.square().sum(-1, keepdim=True) + 0.1) ** 3)).sum(1)


@workload(30011, "f32:n,2 f32:2503,2")
def kernel_density(x: Tensor, samples: Tensor) -> Tensor:
    return torch.exp(-2 * (x[:, None] - samples).square().sum(-1)).mean(1)


@workload(2_500_009, "f32:n,4 f32:n,4")
def quaternion_blend(a: Tensor, b: Tensor) -> Tensor:
    mixed = 0.7 * a + 0.3 * b * torch.sign((a * b).sum(-1, keepdim=True))
    return mixed * torch.rsqrt(mixed.square().sum(-1, keepdim=True))


@workload(1_200_007, "f32:n,19 f32:19")
def lattice_relaxation(f: Tensor, weight: Tensor) -> Tensor:
    return f + 0.6 * (weight * f.sum(-1, keepdim=True) - f)


@workload(203, "f64:n,201,205")
def heat_step(u: Tensor) -> Tensor:
    m = slice(1, -1)
    around = u[2:, m, m] + u[:-2, m, m] + u[m, 2:, m] + u[m, :-2, m] + u[m, m, 2:] + u[m, m, :-2]
    return 0.4 * u[m, m, m] + 0.1 * around


@workload(7_000_003, "f32:n f32:n f32:n")
def black_scholes(spot: Tensor, strike: Tensor, years: Tensor) -> Tensor:
    s, k, width = spot.abs() + 1, strike.abs() + 1, 0.3 * (years.abs() + 0.1).sqrt()
    d = (s / k).log() / width + width / 2
    return (s * (1 + torch.erf(d * math.sqrt(0.5))) - k * (1 + torch.erf((d - width) * math.sqrt(0.5)))) / 2


@workload(4507, "f64:n,3001 f64:3001 f64:n")
def residual_norm(a: Tensor, x: Tensor, b: Tensor) -> Tensor:
    return ((a * x).sum(-1) - b).square().sum().sqrt()


@workload(1_500_001, "f32:n,13")
def min_max_scale(x: Tensor) -> Tensor:
    low = x.amin(0)
    return (x - low) / (x.amax(0) - low)


@workload(3907, "f32:n,3907")
def symmetrise(a: Tensor) -> Tensor:
    return (a + a.T) / 2


@workload(6_000_011, "f32:n f32:n f32:n")
def lamb_step(p: Tensor, m: Tensor, v: Tensor) -> Tensor:
    update = m / (v.abs().sqrt() + 1e-3) + 0.01 * p
    return p - 0.1 * update * (p.norm() / update.norm())


@workload(1700, "f32:n,850,3,3 f32:n,1,1,1")
def weight_norm(v: Tensor, gain: Tensor) -> Tensor:
    return (v * gain * torch.rsqrt(v.square().sum((1, 2, 3), keepdim=True))).to(BF)
