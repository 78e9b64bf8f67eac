"""The two attention traces: one for a single request, and one for a ragged or paged batch."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

import wavefuse as wf

from ._arguments import Number, as_number, check_choice
from ._states import merge_pair
from ._tracing import Value, count_up, deliver, leading, owners
from .page import _lengths

_LOG2_E = math.log2(math.e)
BITS_IN_BYTE = 8


class Variant(NamedTuple):
    """What shapes a trace. FlashInfer too builds a kernel for each of these."""

    causal: bool
    encoding: str
    window: int
    softcap: float
    rope_scale: float
    rope_theta: float


def variant(
    causal: bool,
    pos_encoding_mode: str,
    window_left: int,
    logits_soft_cap: float | None,
    rope_scale: float | None,
    rope_theta: float | None,
) -> Variant:
    check_choice("pos_encoding_mode", pos_encoding_mode, "NONE", "ROPE_LLAMA", "ALIBI")
    softcap = max(float(logits_soft_cap or 0), 0.0)
    if softcap and pos_encoding_mode == "ALIBI":
        raise NotImplementedError("wavefuse.flashinfer does not support logits_soft_cap together with ALIBI")
    rope = float(rope_scale or 1), float(rope_theta or 1e4)
    return Variant(bool(causal), pos_encoding_mode, max(int(window_left), -1), softcap, *rope)


def score_scale(
    q: torch.Tensor, sm_scale: Number | None, q_scale: Number | None, k_scale: Number | None
) -> Any:
    scale = q.shape[-1] ** -0.5 if sm_scale is None else as_number("sm_scale", sm_scale)
    for name, factor in ("q_scale", q_scale), ("k_scale", k_scale):
        if factor is not None:
            scale = scale * as_number(name, factor)
    return scale


def _rotated(x: Value, positions: Value, how: Variant) -> Value:
    """RoPE for x [.., heads, D] at positions [..]."""
    half = x.shape[-1] // 2
    speeds = wf.exp2(count_up(half).cast(wf.f32) * (-math.log2(how.rope_theta) / half)) / how.rope_scale
    angles = positions.cast(wf.f32)[..., None, None] * speeds
    cos, sin = wf.cos(angles), wf.sin(angles)
    low, high = x[..., :half].cast(wf.f32), x[..., half:].cast(wf.f32)
    return wf.concat(low * cos - high * sin, high * cos + low * sin, axis=-1)


def _alibi(heads: int, queries: Value, key_count: Value) -> Value:
    """[heads, queries, keys], where `queries` holds each query's place among those of its request."""
    whole = 1 << (heads.bit_length() - 1)
    head = count_up(heads).cast(wf.f32)
    powers = wf.where(head < whole, (head + 1) * -8, ((head - whole) * 2 + 1) * -4) / whole
    slopes: Value = wf.exp2(powers)
    return slopes[:, None, None] * (count_up(key_count) - queries[:, None]).cast(wf.f32)


def _unpacked(mask: Value, first_bits: Value, key_count: Value) -> Value:
    """[queries, keys] from packed bits, given where each query's bits start."""
    bit = first_bits[:, None] + count_up(key_count)
    return (wf.gather(mask, bit >> 3).cast(wf.i32) >> (bit & 7).cast(wf.i32)) & 1 != 0


@wf.jit(dynamic=leading(n="mask"))
def pack_bits(mask: Value) -> Value:
    places: Value = (
        wf.iota([(mask.shape[0] + BITS_IN_BYTE - 1) // BITS_IN_BYTE, 1], 0).cast(wf.i64) * BITS_IN_BYTE
    )
    bits = wf.gather(mask != 0, places + count_up(BITS_IN_BYTE)).cast(wf.i32) << count_up(BITS_IN_BYTE)
    return bits.sum(1, keepdims=False).cast(wf.u8)


def _query_dtype(q: Value) -> wf.DType:
    """f16 holds every fp8 value."""
    return wf.f16 if q.dtype.bytes == 1 else q.dtype


@wf.jit(dynamic={**leading(queries="q", keys="k v", size="packed"), "mask": {0: "queries", 1: "keys"}})
def attend_single(
    q: Value,
    k: Value,
    v: Value,
    mask: Value,
    packed: Value,
    scale: Value,
    v_scale: Value,
    how: Variant,
    dtype: torch.dtype,
    wants_lse: bool,
) -> Value:
    inner, queries, key_count = _query_dtype(q), count_up(q.shape[0]), k.shape[0]
    if how.encoding == "ROPE_LLAMA":
        q, k = _rotated(q, queries + key_count - q.shape[0], how), _rotated(k, count_up(key_count), how)
    bias = _alibi(q.shape[1], queries, key_count) if how.encoding == "ALIBI" else None
    if packed is not None:
        mask = _unpacked(packed, queries.cast(wf.i64) * key_count, key_count)
    elif mask is not None:
        mask = mask != 0
    causal = how.causal and mask is None
    o = wf.attention(q.cast(inner), k, v, scale, causal, how.window, how.softcap, bias, mask)
    result = (o if v_scale is None else o * v_scale).cast(dtype)
    return (result, wf.attention_lse(o) * _LOG2_E) if wants_lse else result


class _Batch(NamedTuple):
    """The lists of a batch inside a trace. Keys start at a row of k, or at a place in `pages`."""

    q_start: Value
    kv_start: Value
    kv_len: Value
    pages: Value

    def places(self, tokens: Value) -> tuple[Value, Value]:
        """Each query's request, and its place among the queries of that request."""
        request = owners(self.q_start, tokens)
        return request, count_up(tokens) - wf.gather(self.q_start, request)

    def q_len(self) -> Value:
        count = self.kv_len.shape[0]
        return self.q_start[1 : count + 1] - self.q_start[:count]


def _rotated_batch(q: Value, k: Value, v: Value, batch: _Batch, how: Variant) -> tuple[Value, ...]:
    """Requests may list one page at different positions, so it is the listed pages that turn, not the pool."""
    request, place = batch.places(q.shape[0])
    q = _rotated(q, place + wf.gather(batch.kv_len - batch.q_len(), request), how)
    if batch.pages is not None:
        k, v = wf.gather(k, batch.pages), wf.gather(v, batch.pages)
        batch = batch._replace(pages=count_up(k.shape[0]))
    positions = count_up(k.shape[0]) - wf.gather(batch.kv_start, owners(batch.kv_start, k.shape[0]))
    if batch.pages is not None:
        positions = positions[:, None] * k.shape[1] + count_up(k.shape[1])
    return q, _rotated(k, positions, how), v, batch


def _batch_mask(mask: Value, unit: Value, batch: _Batch, tokens: Value, key_count: Value) -> Value:
    """Each request's bits start at a multiple of `unit`."""
    request, place = batch.places(tokens)
    lengths = batch.kv_len.cast(wf.i64)
    sizes = (batch.q_len() * lengths + unit - 1) & -unit
    first = wf.gather(wf.cumsum(sizes) - sizes, request) + place * wf.gather(lengths, request)
    return _unpacked(mask, first, key_count)


def _attend_batch(
    q: Value,
    k: Value,
    v: Value,
    q_start: Value,
    kv_start: Value,
    pages: Value,
    last_page_len: Value,
    mask: Value,
    mask_unit: Value,
    sinks: Value,
    scale: Value,
    v_scale: Value,
    earlier: Value,
    earlier_lse: Value,
    out: Value,
    lse: Value,
    how: Variant,
    dtype: torch.dtype,
    wants_lse: bool,
) -> list[Value]:
    """Gives those of the result and the lse that are wanted and have no tensor to go into.

    Without q_start, each request has one query. An earlier state over other keys is merged in.
    """
    inner, tokens = _query_dtype(q), q.shape[0]
    if pages is None:
        kv_len, key_count = kv_start[1:] - kv_start[:-1], k.shape[0]
    else:
        kv_len, key_count = _lengths(kv_start, last_page_len, k.shape[1]), pages.shape[0] * k.shape[1]
    if q_start is None:
        q_start, kv_len = count_up(tokens + 1), kv_len[:tokens]
    batch = _Batch(q_start[: kv_len.shape[0] + 1], kv_start, kv_len, pages)
    if how.encoding == "ROPE_LLAMA":
        q, k, v, batch = _rotated_batch(q, k, v, batch, how)
    bias = _alibi(q.shape[1], batch.places(tokens)[1], key_count) if how.encoding == "ALIBI" else None
    if mask is not None:
        mask = _batch_mask(mask, mask_unit, batch, tokens, key_count)
    causal = how.causal and mask is None
    o = wf.attention(q.cast(inner), k, v, scale, causal, how.window, how.softcap, bias, mask, sinks, *batch)
    result, log_sum = o if v_scale is None else o * v_scale, wf.attention_lse(o) * _LOG2_E
    if earlier is not None:
        result, log_sum = merge_pair(result, log_sum, earlier, earlier_lse)
    left = deliver(result.cast(dtype), out), deliver(log_sum, lse) if wants_lse else None
    return [x for x in left if x is not None]


_BATCH_DIMS = leading(
    tokens="q earlier earlier_lse out lse",
    pool="k v",
    starts="q_start kv_start",
    listed="pages",
    batch="last_page_len",
    size="mask",
)
attend_batch = wf.jit(_attend_batch, dynamic=_BATCH_DIMS)
attend_batch_unsplit = wf.jit(_attend_batch, dynamic=_BATCH_DIMS, batch_invariant=True)
