"""Attention as an operation; docs/attention.md defines it."""

from __future__ import annotations

import operator
from ctypes import byref

from ._library import AttentionOptions, lib
from .ops import _trace_of
from .symbols import Symbol
from .trace import Operand, Tensor


def _with_fixed_heads(x: Tensor) -> Tensor:
    """Kernels are built for one size and number of heads, so a jit function is traced anew for another."""
    heads = x.shape[-2:]
    if all(type(size) is not Symbol for size in heads):
        return x
    return x.reshape(*x.shape[:-2], *map(operator.index, heads))  # type: ignore[arg-type]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: Operand | None = None,
    causal: bool = False,
    window: Operand | None = -1,
    softcap: float = 0,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    sink: Tensor | None = None,
    q_start: Tensor | None = None,
    kv_start: Tensor | None = None,
    kv_len: Operand | None = None,
    pages: Tensor | None = None,
) -> Tensor:
    """softmax(scale q k) v, for q [.., Lq, H, D], k [.., Lk, Hkv, D] and v [.., Lk, Hkv, Dv]."""
    trace = _trace_of(q, k, v)
    if isinstance(softcap, Tensor):
        raise TypeError("softcap must be a number, not a tensor")
    values = {"scale": scale, "window": window, "bias": bias, "mask": mask, "sink": sink}
    values |= {"q_start": q_start, "kv_start": kv_start, "kv_len": kv_len, "pages": pages}
    options = AttentionOptions(
        causal=bool(causal), softcap=float(softcap), **{name: trace._value(x) for name, x in values.items()}
    )
    operands = (trace._value(_with_fixed_heads(x)) for x in (q, k, v))
    return trace._record(lib.wf_attention, *operands, byref(options))


def attention_lse(o: Tensor) -> Tensor:
    """For o = attention(...): the natural logarithm of each query's sum of exponentials, f32 [.., Lq, H]."""
    trace = _trace_of(o)
    return trace._record(lib.wf_attention_lse, trace._value(o))
