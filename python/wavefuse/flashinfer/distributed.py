"""Attention and norms over several ranks. torch.distributed moves the data, and a trace does the rest.

These names are ours, not FlashInfer's.
"""

from __future__ import annotations

import torch
import torch.distributed as dist

import wavefuse as wf

from . import norm
from ._arguments import check_shape
from ._states import merge_along
from ._tracing import Value


@wf.jit(dynamic={name: {1: "n"} for name in "vs"})
def _merge_ranks(v: Value, s: Value) -> tuple[Value, Value]:
    return merge_along(v, s, 0)


def _from_all_ranks(x: torch.Tensor, group: dist.ProcessGroup | None) -> torch.Tensor:
    gathered = x.new_empty(dist.get_world_size(group), *x.shape)
    dist.all_gather_into_tensor(gathered, x.contiguous()[None], group)
    return gathered


def all_merge_state(
    v: torch.Tensor, s: torch.Tensor, group: dist.ProcessGroup | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each rank gives the state of the same queries over its own keys, and gets the state over all keys."""
    check_shape("v", v, None, None, None)
    check_shape("s", s, *v.shape[:-1])
    v, s = _merge_ranks(_from_all_ranks(v, group), _from_all_ranks(s, group))
    return v, s


def all_reduce_add_rmsnorm(
    input: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    eps: float = 1e-6,
    group: dist.ProcessGroup | None = None,
) -> None:
    """Sums input over the ranks, then does fused_add_rmsnorm."""
    norm._check(input, weight, residual=residual)
    if not input.is_contiguous():
        raise ValueError("input must be contiguous, since it is summed in place")
    dist.all_reduce(input, group=group)
    norm.fused_add_rmsnorm(input, residual, weight, eps)
