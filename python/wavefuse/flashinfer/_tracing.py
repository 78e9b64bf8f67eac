"""What the traces share."""

from __future__ import annotations

from typing import Any, TypeAlias

import wavefuse as wf

Value: TypeAlias = Any  # inside a jit function: an array, a run-time number or None


def leading(**dims: str) -> dict[str, dict[int, str]]:
    """For `dynamic`: leading(n="x y") makes the first axis of x and of y the run-time size n."""
    return {name: {0: dim} for dim, names in dims.items() for name in names.split()}


def count_up(length: Value) -> Value:
    return wf.iota([length])


def deliver(x: Value, out: Value) -> Value:
    """Writes x into `out` if the caller gave one. What is left to return is x or nothing."""
    if out is None:
        return x
    out[...] = x
    return None


def owners(indptr: Value, count: Value) -> Value:
    """For each of `count` rows, the request that holds it. That is out of range for a row that none holds."""
    has_begun = indptr[None, :] <= count_up(count)[:, None]
    return has_begun.sum(1, keepdims=False).cast(wf.i32) - 1
