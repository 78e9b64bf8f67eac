"""Norms over the last axis, one launch each. The first axis is a run-time size."""

from __future__ import annotations

import torch

import wavefuse as wf

from ._arguments import Number, as_number, check_shape
from ._tracing import Value, deliver, leading


@wf.jit(dynamic=leading(n="x residual out"))
def _rmsnorm(x: Value, residual: Value, weight: Value, eps: Value, is_gemma: bool, out: Value) -> Value:
    """With a residual, the result replaces x."""
    y = _normalized(x, residual, weight.cast(wf.f32) + 1 if is_gemma else weight, eps).cast(x.dtype)
    return deliver(y, out if residual is None else x)


@wf.jit(dynamic=leading(n="x residual out"))
def _rmsnorm_quant(
    x: Value, residual: Value, weight: Value, eps: Value, scale: Value, largest: Value, out: Value
) -> None:
    out[...] = wf.clamp(_normalized(x, residual, weight, eps) / scale, -largest, largest)


def _normalized(x: Value, residual: Value, weight: Value, eps: Value) -> Value:
    """The norm takes the sum in f32, before it is rounded into the residual."""
    total = x.cast(wf.f32)
    if residual is not None:
        total = total + residual
        residual[...] = total
    return total * wf.rsqrt((total * total).mean(-1) + eps) * weight


@wf.jit(dynamic=leading(n="x"))
def _layernorm(x: Value, weight: Value, bias: Value, *, eps: float) -> Value:
    return wf.layernorm(x.cast(wf.f32), weight, bias, eps).cast(x.dtype)


def _check(x: torch.Tensor, weight: torch.Tensor, **alike: torch.Tensor | None) -> None:
    if x.ndim < 2:
        raise ValueError(f"input has shape {list(x.shape)}, but needs an axis of rows before the last")
    check_shape("weight", weight, x.shape[-1])
    for name, other in alike.items():
        check_shape(name, other, *x.shape)


def _run(
    x: torch.Tensor,
    residual: torch.Tensor | None,
    weight: torch.Tensor,
    eps: float,
    is_gemma: bool,
    out: torch.Tensor | None,
) -> torch.Tensor:
    _check(x, weight, residual=residual, out=out)
    y = _rmsnorm(x, residual, weight.detach(), float(eps), is_gemma, out)
    return y if out is None else out


def _run_quant(
    out: torch.Tensor,
    x: torch.Tensor,
    residual: torch.Tensor | None,
    weight: torch.Tensor,
    scale: Number,
    eps: float,
) -> None:
    _check(x, weight, residual=residual, out=out)
    largest = torch.finfo(out.dtype).max
    _rmsnorm_quant(x, residual, weight.detach(), float(eps), as_number("scale", scale), largest, out)


def rmsnorm(
    input: torch.Tensor,
    weight: torch.Tensor,
    eps: float = 1e-6,
    out: torch.Tensor | None = None,
    enable_pdl: bool | None = None,
) -> torch.Tensor:
    return _run(input, None, weight, eps, False, out)


def gemma_rmsnorm(
    input: torch.Tensor,
    weight: torch.Tensor,
    eps: float = 1e-6,
    out: torch.Tensor | None = None,
    enable_pdl: bool | None = None,
) -> torch.Tensor:
    """rmsnorm by 1 + weight."""
    return _run(input, None, weight, eps, True, out)


def fused_add_rmsnorm(
    input: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """Adds input to residual, and puts the norm of that sum into input."""
    _run(input, residual, weight, eps, False, None)


def gemma_fused_add_rmsnorm(
    input: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    _run(input, residual, weight, eps, True, None)


def rmsnorm_quant(
    out: torch.Tensor,
    input: torch.Tensor,
    weight: torch.Tensor,
    scale: Number,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """Writes rmsnorm / scale into out, saturating at the ends of its dtype."""
    _run_quant(out, input, None, weight, scale, eps)


def fused_add_rmsnorm_quant(
    out: torch.Tensor,
    input: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    scale: Number,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    _run_quant(out, input, residual, weight, scale, eps)


def layernorm(
    input: torch.Tensor, gemma: torch.Tensor, beta: torch.Tensor, eps: float = 1e-6
) -> torch.Tensor:
    """`gemma` is FlashInfer's name for the weight."""
    _check(input, gemma)
    check_shape("beta", beta, *gemma.shape)
    return _layernorm(input, gemma.detach(), beta.detach(), eps=float(eps))
