"""A _foreach operator is its plain operator on each tensor. The planner then gives those few launches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .operators import STEPS

aten = torch.ops.aten
_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
_SAME_NAME = "abs add clamp_max clamp_min div exp lerp log mul neg pow reciprocal rsqrt sigmoid sign sqrt sub"
PLAIN: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "copy": aten.copy.default,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "zero": torch.zeros_like,
}


def _each(plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    tensors = [x for x in pytree.tree_leaves(args) if isinstance(x, torch.Tensor)]
    if not all(x.dtype in _FLOATS and x.layout == torch.strided and x.numel() for x in tensors):
        return NotImplemented
    count = len(next(x for x in args if isinstance(x, list | tuple)))
    columns = [x if isinstance(x, list | tuple) else [x] * count for x in args]
    return [plain(*row, **kwargs) for row in zip(*columns, strict=True)]


for _name, _plain in PLAIN.items():
    _packet = getattr(aten, f"_foreach_{_name}")
    for _overload in _packet.overloads():
        # The Tensor form of these two takes its factors from a tensor on the host.
        if not _overload.endswith("out") and not (_name.startswith("addc") and _overload == "Tensor"):
            STEPS[getattr(_packet, _overload)] = functools.partial(_each, _plain)
