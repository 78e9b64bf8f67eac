"""Merging attention states, and attention to prefixes that requests share.

A state is a result v [tokens, heads, D] and its lse s [tokens, heads], in base 2. An empty one has an s of -inf.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

import wavefuse as wf

from ._arguments import Cache, DataType, check_shape
from ._states import merge_along, merge_pair
from ._tracing import Value, leading
from ._wrapper import Wrapper
from .decode import BatchDecodeWithPagedKVCacheWrapper
from .prefill import BatchPrefillWithPagedKVCacheWrapper, single_prefill_with_kv_cache


@wf.jit(dynamic=leading(n="v_a s_a v_b s_b"))
def _merge(v_a: Value, s_a: Value, v_b: Value, s_b: Value) -> tuple[Value, Value]:
    v, s = merge_pair(v_a, s_a, v_b, s_b)
    return v.cast(v_a.dtype), s


@wf.jit(dynamic=leading(n="v s v_other s_other mask"))
def _merge_in_place(v: Value, s: Value, v_other: Value, s_other: Value, mask: Value) -> None:
    new_v, new_s = merge_pair(v, s, v_other, s_other)
    if mask is not None:
        new_v, new_s = wf.where(mask[:, None, None], new_v, v), wf.where(mask[:, None], new_s, s)
    v[...], s[...] = new_v, new_s


@wf.jit(dynamic={name: {0: "n", 1: "states"} for name in "vs"})
def _merge_all(v: Value, s: Value) -> tuple[Value, Value]:
    return merge_along(v, s, 1)


def _check_pair(v_a: torch.Tensor, s_a: torch.Tensor, v_b: torch.Tensor, s_b: torch.Tensor) -> None:
    check_shape("the first v", v_a, None, None, None)
    check_shape("the second v", v_b, *v_a.shape)
    check_shape("the first s", s_a, *v_a.shape[:-1])
    check_shape("the second s", s_b, *v_a.shape[:-1])


def merge_state(
    v_a: torch.Tensor, s_a: torch.Tensor, v_b: torch.Tensor, s_b: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    _check_pair(v_a, s_a, v_b, s_b)
    v, s = _merge(v_a, s_a, v_b, s_b)
    return v, s


def merge_state_in_place(
    v: torch.Tensor,
    s: torch.Tensor,
    v_other: torch.Tensor,
    s_other: torch.Tensor,
    mask: torch.Tensor | None = None,
) -> None:
    """Tokens whose `mask` is false keep their state."""
    _check_pair(v, s, v_other, s_other)
    check_shape("mask", mask, len(v))
    _merge_in_place(v, s, v_other, s_other, mask)


def merge_states(v: torch.Tensor, s: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """v is [tokens, states, heads, D], and s is [tokens, states, heads]."""
    check_shape("v", v, None, None, None, None)
    check_shape("s", s, *v.shape[:-1])
    if not s.shape[1]:
        return v.sum(1), s.logsumexp(1).float()  # no states give the empty one
    v, s = _merge_all(v, s)
    return v, s


class MultiLevelCascadeAttentionWrapper:
    """Each level merges the state of the levels before it into its own result, which stays f32 until the last."""

    def __init__(
        self,
        num_levels: int,
        float_workspace_buffer: torch.Tensor,
        kv_layout: str = "NHD",
        use_cuda_graph: bool = False,
        qo_indptr_buf_arr: Sequence[torch.Tensor] | None = None,
        paged_kv_indptr_buf_arr: Sequence[torch.Tensor] | None = None,
        paged_kv_indices_buf_arr: Sequence[torch.Tensor] | None = None,
        paged_kv_last_page_len_buf_arr: Sequence[torch.Tensor] | None = None,
    ) -> None:
        if num_levels < 1:
            raise ValueError(f"num_levels is {num_levels}, but must be 1 or more")
        given = (
            qo_indptr_buf_arr,
            paged_kv_indptr_buf_arr,
            paged_kv_indices_buf_arr,
            paged_kv_last_page_len_buf_arr,
        )
        self.is_cuda_graph_enabled = use_cuda_graph
        self._levels = [
            BatchPrefillWithPagedKVCacheWrapper(float_workspace_buffer, kv_layout, use_cuda_graph, *buffers)
            for buffers in _by_level(num_levels, [[None] * num_levels if x is None else x for x in given])
        ]

    def reset_workspace_buffer(
        self, float_workspace_buffer: torch.Tensor, int_workspace_buffers: Sequence[torch.Tensor]
    ) -> None:
        """Does nothing, since no workspace is kept."""

    def plan(
        self,
        qo_indptr_arr: Sequence[torch.Tensor],
        paged_kv_indptr_arr: Sequence[torch.Tensor],
        paged_kv_indices_arr: Sequence[torch.Tensor],
        paged_kv_last_page_len: Sequence[torch.Tensor],
        num_qo_heads: int,
        num_kv_heads: int,
        head_dim: int,
        page_size: int,
        causal: bool = False,
        pos_encoding_mode: str = "NONE",
        use_fp16_qk_reduction: bool = False,
        sm_scale: float | None = None,
        window_left: int = -1,
        logits_soft_cap: float | None = None,
        rope_scale: float | None = None,
        rope_theta: float | None = None,
        q_data_type: DataType = "float16",
        kv_data_type: DataType = None,
    ) -> None:
        """Only the last level is causal."""
        for name, is_on in (
            ("pos_encoding_mode", pos_encoding_mode != "NONE"),
            ("window_left", window_left >= 0),
        ):
            if is_on:
                raise NotImplementedError(
                    f"a cascade does not support {name}, as its levels know no positions"
                )
        given = qo_indptr_arr, paged_kv_indptr_arr, paged_kv_indices_arr, paged_kv_last_page_len
        for level, lists in zip(self._levels, _by_level(len(self._levels), given), strict=True):
            is_last = level is self._levels[-1]
            level.plan(
                *lists, num_qo_heads, num_kv_heads, head_dim, page_size, causal=causal and is_last,
                sm_scale=sm_scale, logits_soft_cap=logits_soft_cap, q_data_type=q_data_type,
                kv_data_type=kv_data_type, o_data_type=None if is_last else torch.float32,
            )  # fmt: skip

    def run(self, q: torch.Tensor, paged_kv_cache: Cache) -> torch.Tensor:
        *shared, last = self._levels
        kv, state = last._pages(paged_kv_cache), (None, None)
        for level in shared:
            state = level._run(q, kv, return_lse=True, earlier=state)
        return last._run(q, kv, earlier=state)

    begin_forward = plan
    forward = run


def _after_prefix(
    own: Wrapper, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, cache: Cache
) -> torch.Tensor:
    prefix = single_prefill_with_kv_cache(
        q,
        k,
        v,
        o_dtype=torch.float32,
        kv_layout=own._kv_layout,
        sm_scale=own._planned().sm_scale,
        return_lse=True,
    )
    return own._run(q, own._pages(cache), earlier=prefix)


class BatchDecodeWithSharedPrefixPagedKVCacheWrapper:
    """The older cascade of two levels, whose prefix is not in pages."""

    def __init__(self, float_workspace_buffer: torch.Tensor, kv_layout: str = "NHD") -> None:
        self._own = BatchDecodeWithPagedKVCacheWrapper(float_workspace_buffer, kv_layout)
        self.reset_workspace_buffer, self.end_forward = (
            self._own.reset_workspace_buffer,
            self._own.end_forward,
        )

    def begin_forward(
        self,
        unique_kv_indptr: torch.Tensor,
        unique_kv_indices: torch.Tensor,
        unique_kv_last_page_len: torch.Tensor,
        num_qo_heads: int,
        num_kv_heads: int,
        head_dim: int,
        page_size: int,
        data_type: DataType = "float16",
    ) -> None:
        lists = unique_kv_indptr, unique_kv_indices, unique_kv_last_page_len
        self._own.plan(*lists, num_qo_heads, num_kv_heads, head_dim, page_size, q_data_type=data_type)

    def forward(
        self, q: torch.Tensor, k_shared: torch.Tensor, v_shared: torch.Tensor, unique_kv_cache: Cache
    ) -> torch.Tensor:
        return _after_prefix(self._own, q, k_shared, v_shared, unique_kv_cache)


class BatchPrefillWithSharedPrefixPagedKVCacheWrapper:
    """The same for any number of queries in a request."""

    def __init__(self, float_workspace_buffer: torch.Tensor, kv_layout: str = "NHD") -> None:
        self._own = BatchPrefillWithPagedKVCacheWrapper(float_workspace_buffer, kv_layout)
        self.reset_workspace_buffer, self.end_forward = (
            self._own.reset_workspace_buffer,
            self._own.end_forward,
        )

    def begin_forward(
        self,
        qo_indptr: torch.Tensor,
        paged_kv_indptr: torch.Tensor,
        paged_kv_indices: torch.Tensor,
        paged_kv_last_page_len: torch.Tensor,
        num_qo_heads: int,
        num_kv_heads: int,
        head_dim: int,
        page_size: int,
    ) -> None:
        lists = qo_indptr, paged_kv_indptr, paged_kv_indices, paged_kv_last_page_len
        self._own.plan(*lists, num_qo_heads, num_kv_heads, head_dim, page_size)

    def forward(
        self,
        q: torch.Tensor,
        k_shared: torch.Tensor,
        v_shared: torch.Tensor,
        unique_kv_cache: Cache,
        causal: bool = False,
        use_fp16_qk_reduction: bool = False,
        sm_scale: float | None = None,
        rope_scale: float | None = None,
        rope_theta: float | None = None,
    ) -> torch.Tensor:
        """Nothing is rotated, here or in FlashInfer, so the two numbers for RoPE have no effect."""
        self._own._replan(self._own._planned().how._replace(causal=bool(causal)), sm_scale)
        return _after_prefix(self._own, q, k_shared, v_shared, unique_kv_cache)


def _by_level(count: int, lists: Sequence[Sequence[Any]]) -> list[tuple[Any, Any, Any, Any]]:
    if any(len(each) != count for each in lists):
        raise ValueError(f"each list needs a tensor for each of {count} levels, not {list(map(len, lists))}")
    return list(zip(*lists, strict=True))
