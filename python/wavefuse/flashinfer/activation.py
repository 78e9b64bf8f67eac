"""Gated activations: f(the first half of the last axis) times its second half."""

from __future__ import annotations

import functools

import torch

import wavefuse as wf

from ._arguments import check_shape
from ._tracing import Value, deliver


def _gated(x: Value, activation: str, out: Value) -> Value:
    half = x.shape[-1] // 2
    function = {"silu": wf.silu, "gelu": wf.gelu, "gelu_tanh": wf.gelu_tanh}[activation]
    return deliver(function(x[..., :half]) * x[..., half:], out)


@functools.cache
def _trace(rank: int) -> wf.Function:
    rows = {axis: f"n{axis}" for axis in range(rank - 1)}
    return wf.jit(_gated, dynamic={"x": rows, "out": rows})


def _run(x: torch.Tensor, activation: str, out: torch.Tensor | None) -> torch.Tensor:
    if not x.ndim or x.shape[-1] % 2:
        raise ValueError(f"input has shape {list(x.shape)}, but its last axis must have two equal halves")
    check_shape("out", out, *x.shape[:-1], x.shape[-1] // 2)
    y = _trace(x.ndim)(x, activation, out)
    return y if out is None else out


def silu_and_mul(
    input: torch.Tensor, out: torch.Tensor | None = None, enable_pdl: bool | None = None
) -> torch.Tensor:
    return _run(input, "silu", out)


def gelu_and_mul(
    input: torch.Tensor, out: torch.Tensor | None = None, enable_pdl: bool | None = None
) -> torch.Tensor:
    return _run(input, "gelu", out)


def gelu_tanh_and_mul(
    input: torch.Tensor, out: torch.Tensor | None = None, enable_pdl: bool | None = None
) -> torch.Tensor:
    return _run(input, "gelu_tanh", out)
