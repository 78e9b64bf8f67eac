"""Batch norm, and with it instance norm, as steps that fuse with their neighbours."""

from __future__ import annotations

from typing import Any

import torch
from torch._decomp.decompositions import native_batch_norm_backward, native_batch_norm_helper

from .operators import decomposition


@decomposition("_native_batch_norm_legit_no_training")
def frozen(x: Any, weight: Any, bias: Any, mean: Any, var: Any, momentum: float, eps: float) -> Any:
    return native_batch_norm_helper(x, weight, bias, mean, var, False, momentum, eps, False)[:3]


@decomposition("_native_batch_norm_legit_functional")
def with_statistics(
    x: Any, weight: Any, bias: Any, mean: Any, var: Any, training: bool, momentum: float, eps: float
) -> Any:
    """The running statistics keep their dtype, as in eager's kernel."""
    if x.numel() <= x.shape[1]:
        return NotImplemented
    *results, new_mean, new_var = native_batch_norm_helper(
        x, weight, bias, mean, var, training, momentum, eps, True
    )
    assert new_mean is not None and new_var is not None
    return *results, new_mean.to(mean.dtype), new_var.to(var.dtype)


@decomposition("_native_batch_norm_legit.no_stats")
def without_statistics(x: Any, weight: Any, bias: Any, training: bool, momentum: float, eps: float) -> Any:
    if not training or x.numel() == 0:
        return NotImplemented
    return native_batch_norm_helper(x, weight, bias, None, None, training, momentum, eps, False)[:3]


@decomposition("native_batch_norm_backward")
def gradients(grad: Any, x: Any, *args: Any) -> Any:
    if not grad.numel():
        return NotImplemented
    weight, running_mean, running_var, mean, scale, training, eps, wanted = args
    if training and mean.element_size() == 2:  # the CPU saves them in the input's dtype, which is too coarse
        variance, mean = torch.var_mean(x.float(), [0, *range(2, x.dim())], correction=0)
        scale = (variance + eps).rsqrt()
    statistics = running_mean, running_var, mean, scale
    return native_batch_norm_backward(grad, x, weight, *statistics, training, eps, wanted)
