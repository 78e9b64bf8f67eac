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


@workload(6001, "bf16:n,2880 bf16:n,2880 bf16:2880")
def gated_rmsnorm(x: Tensor, gate: Tensor, w: Tensor) -> Tensor:
    return (_rms(x * nn.silu(gate)) * w).to(BF)


@workload(9000, "f16:n,1601 f16:n,1601 f16:1601 f16:1601")
def residual_layernorm_odd(x: Tensor, r: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return nn.layer_norm(x + r, (1601,), w, b)


@workload(3000, "bf16:n,40,80 bf16:80")
def head_norm_80(x: Tensor, w: Tensor) -> Tensor:
    return (_rms(x) * (1 + w.float())).to(BF)


@workload(5000, "bf16:n,5760")
def clamped_swiglu(x: Tensor) -> Tensor:
    gate, up = x[:, ::2].clamp(max=7), x[:, 1::2].clamp(-7, 7)
    return gate * torch.sigmoid(1.702 * gate) * (up + 1)


@workload(4099, "bf16:n,6144 f32:6144")
def smooth_int8(x: Tensor, smooth: Tensor) -> tuple[Tensor, Tensor]:
    y = x * smooth
    scale = y.abs().amax(-1, keepdim=True) / 127
    return (y / scale).round().to(I8), scale


@workload(6000, "bf16:n,4608")
def tensor_amax_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
    return (x.float() * 16).clamp(-448, 448).to(FP8), x.abs().amax()


@workload(300, "bf16:n,100277")
def token_entropy(x: Tensor) -> Tensor:
    logs = torch.log_softmax(x.float(), -1)
    return -(logs.exp() * logs).sum(-1)


@workload(48, "f32:n,262144")
def softcap_softmax(x: Tensor) -> Tensor:
    return torch.softmax(30 * torch.tanh(x / 30), -1)


@workload(96, "f16:n,577,577 f16:577,577")
def biased_softmax_577(x: Tensor, bias: Tensor) -> Tensor:
    return torch.softmax(x * 0.125 + bias, -1)


@workload(70000, "bf16:n,333 bf16:n,333")
def softmax_gradient(grad: Tensor, y: Tensor) -> Tensor:
    return (y * (grad.float() - (grad.float() * y).sum(-1, keepdim=True))).to(BF)


@workload(12000, "bf16:n,1792 bf16:n,1792")
def gelu_gradient_and_bias(grad: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    y = x.float()
    slope = 0.5 * (1 + torch.erf(y * math.sqrt(0.5))) + y * torch.exp(-0.5 * y * y) / math.sqrt(2 * math.pi)
    return (grad * slope).to(BF), (grad * slope).sum(0)


@workload(2500, "bf16:n,28,128 f32:n")
def rope_from_positions(x: Tensor, position: Tensor) -> Tensor:
    frequency = 1e6 ** (torch.arange(64, device=x.device) / -64)
    angle = (position * 1000)[:, None, None] * frequency
    a, b = x.chunk(2, -1)
    return torch.cat((a * angle.cos() - b * angle.sin(), b * angle.cos() + a * angle.sin()), -1).to(BF)


@workload(97, "f16:n,510,768 f16:n,510")
def masked_mean_pool(x: Tensor, scores: Tensor) -> Tensor:
    mask = (scores > -1).float()[..., None]
    return (x * mask).sum(1) / mask.sum(1).clamp_min(1)


@workload(11008, "i8:n,4096 f16:n,64 f16:4096")
def int8_group_matvec(w: Tensor, scale: Tensor, x: Tensor) -> Tensor:
    return ((w.float().unflatten(-1, (64, 64)) * scale[..., None]).flatten(1) * x).sum(-1)


@workload(11, "bf16:n,1500,2560 bf16:4,2560")
def causal_conv4(x: Tensor, w: Tensor) -> Tensor:
    return nn.silu(x[:, :-3] * w[0] + x[:, 1:-2] * w[1] + x[:, 2:-1] * w[2] + x[:, 3:] * w[3])


@workload(1900, "f32:n,24,6,96 f32:n,24,6")
def merge_six_states(values: Tensor, lse: Tensor) -> Tensor:
    return (values * torch.softmax(lse, -1)[..., None]).sum(2).to(BF)


# ---- Images and sound ----


@workload(37, "u8:n,481,641,3 f32:3 f32:3")
def image_to_planes(x: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    return ((x / 255 - mean) * scale).permute(0, 3, 1, 2).to(HF).contiguous()


@workload(9, "f16:n,3,1080,1350")
def planes_to_image(x: Tensor) -> Tensor:
    return ((x.float() / 2 + 0.5).clamp(0, 1) * 255).round().to(U8).permute(0, 2, 3, 1).contiguous()


@workload(120, "bf16:n,3,224,224")
def patchify_14(x: Tensor) -> Tensor:
    return (x * 2 - 1).view(-1, 3, 16, 14, 16, 14).permute(0, 2, 4, 1, 3, 5).reshape(-1, 256, 588)


@workload(24, "f16:n,192,57,61 f16:192,1,1")
def channel_layernorm(x: Tensor, w: Tensor) -> Tensor:
    return (_standardised(x, (1,)) * w).to(HF)


@workload(14, "f32:n,48,150,150")
def instance_norm_leaky(x: Tensor) -> Tensor:
    return nn.leaky_relu(_standardised(x, (2, 3)), 0.2)


@workload(5, "bf16:n,640,72,56* bf16:640 bf16:640")
def groupnorm_nhwc_640(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return nn.group_norm(x, 32, w, b)


@workload(96, "f16:n,144,35,35*")
def batch_moments_nhwc(x: Tensor) -> Any:
    return torch.var_mean(x.float(), (0, 2, 3))


@workload(50, "bf16:n,28,28,512 bf16:512")
def response_norm(x: Tensor, gamma: Tensor) -> Tensor:
    energy = x.float().square().sum((1, 2), keepdim=True).sqrt()
    return (gamma * x * (energy / (energy.mean(-1, keepdim=True) + 1e-6)) + x).to(BF)


@workload(200, "f16:n,960,14,14")
def global_average_pool(x: Tensor) -> Tensor:
    return nn.hardswish(x).mean((2, 3))


@workload(7, "f16:n,19,513,513")
def segmentation_argmax(x: Tensor) -> Tensor:
    return x.argmax(1)


@workload(12, "f32:n,14,96,96,33 f32:n,14,96,96,33")
def dice_loss(x: Tensor, truth: Tensor) -> Tensor:
    p, t = torch.sigmoid(x), (truth > 0).float()
    return 1 - 2 * (p * t).sum((2, 3, 4)) / (p.sum((2, 3, 4)) + t.sum((2, 3, 4)) + 1)


@workload(21, "f32:n,3001,201,2")
def log_spectrogram(x: Tensor) -> Tensor:
    return x.square().sum(-1).clamp_min(1e-10).log().transpose(1, 2).contiguous()


@workload(6, "f16:n,384,12001 f16:384,1")
def snake(x: Tensor, alpha: Tensor) -> Tensor:
    return x + torch.sin(alpha * x).square() / (alpha.abs() + 0.5)


@workload(5003, "f32:n,4 f32:3001,4")
def box_overlap(a: Tensor, b: Tensor) -> Tensor:
    sides = (torch.minimum(a[:, None, 2:], b[:, 2:]) - torch.maximum(a[:, None, :2], b[:, :2])).clamp_min(0)
    return (sides[..., 0] * sides[..., 1]).amax(1)


# ---- Science and optimisers ----


@workload(10007, "f32:n,3 f32:9001,3 f32:9001")
def coulomb_potential(a: Tensor, b: Tensor, charge: Tensor) -> Tensor:
    return (charge * torch.rsqrt((a[:, None] - b).square().sum(-1) + 0.01)).sum(1)


@workload(500_000, "f32:n,6 f32:50,6")
def kmeans_assign(x: Tensor, centres: Tensor) -> Tensor:
    return (x[:, None] - centres).square().sum(-1).argmin(1)


@workload(4_000_037, "f32:n,3")
def unit_vectors(x: Tensor) -> Tensor:
    return x / x.norm(dim=-1, keepdim=True)


@workload(1_000_003, "f64:n,3,3 f64:n,3")
def rotate_vectors(m: Tensor, v: Tensor) -> Tensor:
    return (m * v[:, None]).sum(-1)


@workload(4001, "f32:n,4003 f32:n,4003")
def wave_step(u: Tensor, before: Tensor) -> Tensor:
    centre = u[1:-1, 1:-1]
    return (
        2 * centre
        - before[1:-1, 1:-1]
        + 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * centre)
    )


@workload(9_000_011, "f64:n f64:n f64:n")
def conjugate_gradient_update(r: Tensor, q: Tensor, m: Tensor) -> tuple[Tensor, Tensor]:
    after = r - 0.37 * q
    return after, (after * after * m).sum()


@workload(5000, "f32:n,5003 f32:n,1")
def sinkhorn_columns(cost: Tensor, potential: Tensor) -> Tensor:
    scores = (potential - cost) * 10
    top = scores.amax(0)
    return (scores - top).exp().sum(0).log() + top


@workload(700_001, "f32:n,29")
def standardise_table(x: Tensor) -> Tensor:
    return _standardised(x, (0,))


@workload(5120, "f32:n,3457")
def adafactor_moments(grad: Tensor) -> tuple[Tensor, Tensor]:
    squares = grad.square() + 1e-30
    return squares.mean(1), squares.mean(0)


@workload(13_000_003, "bf16:n bf16:n f32:n")
def lion_step(p: Tensor, grad: Tensor, m: Tensor) -> tuple[Tensor, Tensor]:
    return (p * 0.999 - 1e-2 * torch.sign(0.9 * m + 0.1 * grad)).to(BF), 0.99 * m + 0.01 * grad
