"""Checks of arguments. None of them reads a tensor's values, so none waits for the device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch

Cache: TypeAlias = "torch.Tensor | Sequence[torch.Tensor]"
Number: TypeAlias = "float | torch.Tensor"
DataType: TypeAlias = "str | torch.dtype | None"

# FlashInfer's arguments that we do not honour, each with the value that turns it off.
_OFF: dict[str, object] = {"token_pos_in_items_len": 0, "window_right": 0} | dict.fromkeys(
    (
        "block_tables", "fixed_split_size", "jit_args", "jit_kwargs", "kv_cache_sf", "max_item_len_ptr",
        "max_sequence_kv", "max_token_per_sequence", "o_indptr", "o_scale", "prefix_len_ptr", "scale_k",
        "scale_q", "scale_v", "seq_lens", "seq_lens_q", "skip_softmax_threshold_scale_factor",
        "token_pos_in_items_ptr", "use_fp16_softmax", "uses_spcompress", "v_indptr",
    )
)  # fmt: skip


def refuse(given: Mapping[str, object]) -> None:
    for name, value in given.items():
        if name not in _OFF:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if isinstance(value, torch.Tensor) or value != _OFF[name]:
            raise NotImplementedError(f"wavefuse.flashinfer does not support {name}; leave it out")


def check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(choices)}")


def check_backend(backend: str) -> None:
    if backend not in ("auto", "fa2"):
        raise NotImplementedError(f"wavefuse.flashinfer does not support backend={backend!r}; use 'auto'")


def check_shape(name: str, x: torch.Tensor | None, *shape: int | None) -> None:
    """A size of None may be anything."""
    if x is None:
        return
    if x.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, x.shape, strict=True)):
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise ValueError(f"{name} has shape {list(x.shape)}, but must be [{wanted}]")


def check_list(name: str, x: torch.Tensor, length: int | None = None) -> None:
    if x.dtype not in (torch.int32, torch.int64):
        raise ValueError(f"{name} is {x.dtype}, but must be int32 or int64")
    check_shape(name, x, length)


def check_dtype(name: str, x: torch.Tensor | None, dtype: torch.dtype, source: str) -> None:
    if x is not None and x.dtype != dtype:
        raise ValueError(f"{name} is {x.dtype}, but {source} is {dtype}")


def as_dtype(name: DataType, default: torch.dtype) -> torch.dtype:
    dtype = getattr(torch, name, None) if isinstance(name, str) else name or default
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"{name!r} is not one of PyTorch's dtypes")
    return dtype


def as_number(name: str, x: Number | None) -> Any:
    """A float, which a trace takes at run time, or a tensor of rank 0."""
    if not isinstance(x, torch.Tensor):
        return None if x is None else float(x)
    if x.numel() != 1:
        raise NotImplementedError(f"wavefuse.flashinfer supports only one {name} for the whole tensor")
    return x.reshape(())


def pages_as_nhd(cache: Cache, kv_layout: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Views [pages, page size, heads, head size]. Pages of one token may come without that axis."""
    check_choice("kv_layout", kv_layout, "NHD", "HND")
    if isinstance(cache, torch.Tensor):
        if cache.ndim not in (4, 5) or cache.shape[1] != 2:
            raise ValueError(f"paged_kv_cache has shape {list(cache.shape)}; give [pages, 2, ...] or (k, v)")
        cache = cache.unbind(1)
    k, v = (x.unsqueeze(1) if x.ndim == 3 else x.transpose(1, 2) if kv_layout == "HND" else x for x in cache)
    check_shape("the cache's k", k, None, None, None, None)
    check_shape("the cache's v", v, *k.shape[:-1], None)
    return k, v


def rows_as_nhd(k: torch.Tensor, v: torch.Tensor, kv_layout: str) -> tuple[torch.Tensor, torch.Tensor]:
    check_choice("kv_layout", kv_layout, "NHD", "HND")
    check_shape("k", k, None, None, None)
    check_shape("v", v, *k.shape[:-1], None)
    return (k.transpose(0, 1), v.transpose(0, 1)) if kv_layout == "HND" else (k, v)
