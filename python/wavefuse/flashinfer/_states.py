"""Merging attention states inside a trace. A state is a result [.., D] and its lse [..], in base 2."""

from __future__ import annotations

import math

import wavefuse as wf

from ._tracing import Value


def _reference(largest: Value) -> Value:
    return wf.where(largest == -math.inf, 0, largest)


def _share(v: Value, weight: Value, total: Value) -> Value:
    """A state of no weight adds nothing, whatever its result holds."""
    return wf.where(weight[..., None] == 0, 0, v.cast(wf.f32) * (weight / total)[..., None])


def merge_pair(v_a: Value, s_a: Value, v_b: Value, s_b: Value) -> tuple[Value, Value]:
    s_a, s_b = s_a.cast(wf.f32), s_b.cast(wf.f32)
    reference = _reference(wf.maximum(s_a, s_b))
    a, b = wf.exp2(s_a - reference), wf.exp2(s_b - reference)
    return _share(v_a, a, a + b) + _share(v_b, b, a + b), reference + wf.log2(a + b)


def merge_along(v: Value, s: Value, axis: int) -> tuple[Value, Value]:
    s = s.cast(wf.f32)
    reference = _reference(s.max(axis).values)
    weights: Value = wf.exp2(s - reference)
    total = weights.sum(axis)
    merged = _share(v, weights, total).sum(axis, keepdims=False)
    return merged.cast(v.dtype), (reference + wf.log2(total)).reshape(merged.shape[:-1])
