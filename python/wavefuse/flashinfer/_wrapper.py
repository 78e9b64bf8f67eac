"""What the batch wrappers share. plan() keeps the lists on the device, and run() launches one trace."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import torch

from . import _attention
from ._arguments import (
    Cache,
    DataType,
    Number,
    as_dtype,
    as_number,
    check_choice,
    check_dtype,
    check_list,
    check_shape,
    pages_as_nhd,
)
from ._attention import Variant

Lists = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Plan:
    how: Variant
    sm_scale: float | None
    heads: int
    kv_heads: int
    head_dims: tuple[int, int]  # of q and k, and of v
    page_size: int | None  # None for ragged keys
    dtypes: tuple[torch.dtype, torch.dtype, torch.dtype]  # of q, of k and v, and of the result
    unsplit: bool
    tokens: int | None = None  # if the host knows how many queries there are


def plan_dtypes(q: DataType, kv: DataType, o: DataType) -> tuple[torch.dtype, torch.dtype, torch.dtype]:
    first = as_dtype(q, torch.float16)
    return first, as_dtype(kv, first), as_dtype(o, first)


def paged_lists(indptr: torch.Tensor, indices: torch.Tensor, last_page_len: torch.Tensor) -> Lists:
    check_list("last_page_len", last_page_len)
    check_list("indptr", indptr, len(last_page_len) + 1)
    check_list("indices", indices)
    return {"kv_indptr": indptr, "indices": indices, "last_page_len": last_page_len}


class Wrapper:
    def __init__(
        self, workspace: torch.Tensor, kv_layout: str, use_cuda_graph: bool, **buffers: torch.Tensor | None
    ) -> None:
        """The workspace only names the device: a launch takes what it needs from PyTorch's allocator."""
        check_choice("kv_layout", kv_layout, "NHD", "HND")
        self.device, self._kv_layout, self._use_cuda_graph = workspace.device, kv_layout, use_cuda_graph
        self._buffers = {name: x for name, x in buffers.items() if x is not None}
        self._lists: Lists = {}
        self._plan: Plan | None = None
        self._mask_unit = torch.ones((), dtype=torch.int64, device=self.device)

    @property
    def is_cuda_graph_enabled(self) -> bool:
        return self._use_cuda_graph

    def reset_workspace_buffer(
        self, float_workspace_buffer: torch.Tensor, int_workspace_buffer: torch.Tensor
    ) -> None:
        """Does nothing, since no workspace is kept."""

    def end_forward(self) -> None:
        """Does nothing, as in FlashInfer."""

    def _keep(
        self,
        plan: Plan,
        lists: Lists,
        non_blocking: bool,
        mask: torch.Tensor | None = None,
        packed: torch.Tensor | None = None,
    ) -> None:
        """A caller's packed mask starts each request on a byte. Ours has no gaps, so the host knows its size."""
        if plan.kv_heads < 1 or plan.heads % plan.kv_heads:
            raise ValueError(f"num_qo_heads {plan.heads} is no multiple of num_kv_heads {plan.kv_heads}")
        check_dtype("packed_custom_mask", packed, torch.uint8, "a packed mask")
        if packed is not None:
            lists["custom_mask"] = packed.reshape(-1)
        elif mask is not None:
            lists["custom_mask"] = _attention.pack_bits(mask.to(self.device).reshape(-1))
        self._lists = self._on_device(lists, non_blocking and self.device.type != "cpu")
        if "custom_mask" in lists:
            self._mask_unit.fill_(1 if packed is None else _attention.BITS_IN_BYTE)
        self._plan = plan

    def _on_device(self, lists: Lists, non_blocking: bool) -> Lists:
        """A captured graph reads the same addresses at every step, so its lists go into the buffers."""
        if not self._use_cuda_graph:
            return {name: x.to(self.device, non_blocking=non_blocking) for name, x in lists.items()}
        for name, x in lists.items():
            self._check_buffer(name, len(x))
        for name, x in lists.items():
            self._buffers[name][: len(x)].copy_(x, non_blocking=non_blocking)
        return {name: self._buffers[name] for name in lists}

    def _check_buffer(self, name: str, length: int) -> None:
        if name not in self._buffers:
            raise ValueError(f"with use_cuda_graph, the wrapper must be given a buffer for {name}")
        room = len(self._buffers[name])
        if length > room or (length < room and name not in ("indices", "custom_mask")):
            raise ValueError(f"{name} has {length} entries, but use_cuda_graph fixed its buffer at {room}")

    def _planned(self) -> Plan:
        if self._plan is None:
            raise RuntimeError("call plan() before run()")
        return self._plan

    def _replan(self, how: Variant, sm_scale: float | None) -> None:
        """The older forward() calls bring these options themselves."""
        self._plan = replace(self._planned(), how=how, sm_scale=sm_scale)

    def _pages(self, cache: Cache) -> tuple[torch.Tensor, torch.Tensor]:
        return pages_as_nhd(cache, self._kv_layout)

    def _run(
        self,
        q: torch.Tensor,
        kv: tuple[torch.Tensor, torch.Tensor],
        scales: tuple[Number | None, Number | None, Number | None] = (None, None, None),
        out: torch.Tensor | None = None,
        lse: torch.Tensor | None = None,
        return_lse: bool = False,
        window_left: int | None = None,
        sinks: torch.Tensor | None = None,
        earlier: tuple[torch.Tensor | None, torch.Tensor | None] = (None, None),
    ) -> Any:
        plan = self._planned()
        _check_operands(plan, q, *kv)
        check_shape("out", out, len(q), plan.heads, plan.head_dims[1])
        check_dtype("out", out, plan.dtypes[2], "the plan's o_data_type")
        check_shape("lse", lse, len(q), plan.heads)
        check_shape("sinks", sinks, plan.heads)
        how = plan.how if window_left is None else plan.how._replace(window=max(window_left, -1))
        lists = map(self._lists.get, ("qo_indptr", "kv_indptr", "indices", "last_page_len", "custom_mask"))
        numbers = _attention.score_scale(q, plan.sm_scale, *scales[:2]), as_number("v_scale", scales[2])
        sinks = None if sinks is None else sinks.detach()
        attend = _attention.attend_batch_unsplit if plan.unsplit else _attention.attend_batch
        operands = q, *kv, *lists, self._mask_unit, sinks, *numbers, *earlier, out, lse
        made = attend(*operands, how, plan.dtypes[2], return_lse or lse is not None)
        result = made[0] if out is None else out
        return (result, made[-1] if lse is None else lse) if return_lse else result


def _check_operands(plan: Plan, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> None:
    keys = (None,) if plan.page_size is None else (None, plan.page_size)
    check_shape("q", q, plan.tokens, plan.heads, plan.head_dims[0])
    check_shape("k, in NHD order,", k, *keys, plan.kv_heads, plan.head_dims[0])
    check_shape("v, in NHD order,", v, *keys, plan.kv_heads, plan.head_dims[1])
    check_dtype("q", q, plan.dtypes[0], "the plan's q_data_type")
    check_dtype("k", k, plan.dtypes[1], "the plan's kv_data_type")
    check_dtype("v", v, plan.dtypes[1], "the plan's kv_data_type")
