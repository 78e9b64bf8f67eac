"""Attention for any number of new tokens of each request."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ._arguments import (
    Cache,
    DataType,
    Number,
    as_dtype,
    as_number,
    check_backend,
    check_dtype,
    check_list,
    check_shape,
    refuse,
    rows_as_nhd,
)
from ._attention import attend_single, score_scale, variant
from ._wrapper import Plan, Wrapper, paged_lists, plan_dtypes


def single_prefill_with_kv_cache(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    scale_q: None = None,
    scale_k: None = None,
    scale_v: None = None,
    o_dtype: DataType = None,
    custom_mask: torch.Tensor | None = None,
    packed_custom_mask: torch.Tensor | None = None,
    causal: bool = False,
    kv_layout: str = "NHD",
    pos_encoding_mode: str = "NONE",
    use_fp16_qk_reduction: bool = False,
    sm_scale: Number | None = None,
    window_left: int = -1,
    logits_soft_cap: float | None = None,
    rope_scale: float | None = None,
    rope_theta: float | None = None,
    backend: str = "auto",
    return_lse: bool = False,
    kv_cache_sf: None = None,
    k_scale: Number | None = None,
    v_scale: Number | None = None,
) -> Any:
    """q is [queries, heads, D]. A mask takes the place of `causal`."""
    refuse({"scale_q": scale_q, "scale_k": scale_k, "scale_v": scale_v, "kv_cache_sf": kv_cache_sf})
    check_backend(backend)
    k, v = rows_as_nhd(k, v, kv_layout)
    check_shape("q", q, None, None, k.shape[-1])
    if packed_custom_mask is not None:
        check_dtype("packed_custom_mask", packed_custom_mask, torch.uint8, "a packed mask")
        check_shape("packed_custom_mask", packed_custom_mask, (len(q) * len(k) + 7) // 8)
        custom_mask = None
    elif custom_mask is not None:
        if custom_mask.shape == (len(q) * len(k),):
            custom_mask = custom_mask.reshape(len(q), len(k))
        check_shape("custom_mask", custom_mask, len(q), len(k))
    how = variant(causal, pos_encoding_mode, window_left, logits_soft_cap, rope_scale, rope_theta)
    scales = score_scale(q, sm_scale, None, k_scale), as_number("v_scale", v_scale)
    dtype = as_dtype(o_dtype, q.dtype)
    return attend_single(q, k, v, custom_mask, packed_custom_mask, *scales, how, dtype, bool(return_lse))


single_prefill_with_kv_cache_return_lse = functools.partial(single_prefill_with_kv_cache, return_lse=True)


class BatchPrefillWithPagedKVCacheWrapper(Wrapper):
    def __init__(
        self,
        float_workspace_buffer: torch.Tensor,
        kv_layout: str = "NHD",
        use_cuda_graph: bool = False,
        qo_indptr_buf: torch.Tensor | None = None,
        paged_kv_indptr_buf: torch.Tensor | None = None,
        paged_kv_indices_buf: torch.Tensor | None = None,
        paged_kv_last_page_len_buf: torch.Tensor | None = None,
        custom_mask_buf: torch.Tensor | None = None,
        mask_indptr_buf: torch.Tensor | None = None,
        backend: str = "auto",
        **others: object,
    ) -> None:
        refuse(others)
        check_backend(backend)
        super().__init__(
            float_workspace_buffer,
            kv_layout,
            use_cuda_graph,
            qo_indptr=qo_indptr_buf,
            kv_indptr=paged_kv_indptr_buf,
            indices=paged_kv_indices_buf,
            last_page_len=paged_kv_last_page_len_buf,
            custom_mask=custom_mask_buf,
        )

    def plan(
        self,
        qo_indptr: torch.Tensor,
        paged_kv_indptr: torch.Tensor,
        paged_kv_indices: torch.Tensor,
        paged_kv_last_page_len: torch.Tensor,
        num_qo_heads: int,
        num_kv_heads: int,
        head_dim_qk: int,
        page_size: int,
        head_dim_vo: int | None = None,
        custom_mask: torch.Tensor | None = None,
        packed_custom_mask: torch.Tensor | None = None,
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
        o_data_type: DataType = None,
        non_blocking: bool = True,
        *,
        disable_split_kv: bool = False,
        **others: object,
    ) -> None:
        refuse(others)
        lists = paged_lists(paged_kv_indptr, paged_kv_indices, paged_kv_last_page_len)
        check_list("qo_indptr", qo_indptr, len(paged_kv_indptr))
        how = variant(causal, pos_encoding_mode, window_left, logits_soft_cap, rope_scale, rope_theta)
        sizes = num_qo_heads, num_kv_heads, (head_dim_qk, head_dim_vo or head_dim_qk), page_size
        plan = Plan(
            how, sm_scale, *sizes, plan_dtypes(q_data_type, kv_data_type, o_data_type), disable_split_kv
        )
        self._keep(plan, lists | {"qo_indptr": qo_indptr}, non_blocking, custom_mask, packed_custom_mask)

    def run(
        self,
        q: torch.Tensor,
        paged_kv_cache: Cache,
        *,
        q_scale: Number | None = None,
        k_scale: Number | None = None,
        v_scale: Number | None = None,
        out: torch.Tensor | None = None,
        lse: torch.Tensor | None = None,
        return_lse: bool = False,
        enable_pdl: bool | None = None,
        window_left: int | None = None,
        sinks: torch.Tensor | None = None,
        **others: object,
    ) -> Any:
        refuse(others)
        scales = q_scale, k_scale, v_scale
        return self._run(q, self._pages(paged_kv_cache), scales, out, lse, return_lse, window_left, sinks)

    def forward(
        self,
        q: torch.Tensor,
        paged_kv_cache: Cache,
        causal: bool = False,
        pos_encoding_mode: str = "NONE",
        use_fp16_qk_reduction: bool = False,
        k_scale: Number | None = None,
        v_scale: Number | None = None,
        window_left: int = -1,
        logits_soft_cap: float | None = None,
        sm_scale: float | None = None,
        rope_scale: float | None = None,
        rope_theta: float | None = None,
        *,
        return_lse: bool = False,
    ) -> Any:
        """The older form of run(). Its options, given or not, replace those of the plan."""
        self._replan(
            variant(causal, pos_encoding_mode, window_left, logits_soft_cap, rope_scale, rope_theta), sm_scale
        )
        return self.run(q, paged_kv_cache, k_scale=k_scale, v_scale=v_scale, return_lse=return_lse)

    begin_forward = plan
    run_return_lse = functools.partialmethod(run, return_lse=True)
    forward_return_lse = functools.partialmethod(forward, return_lse=True)


class BatchPrefillWithRaggedKVCacheWrapper(Wrapper):
    def __init__(
        self,
        float_workspace_buffer: torch.Tensor,
        kv_layout: str = "NHD",
        use_cuda_graph: bool = False,
        qo_indptr_buf: torch.Tensor | None = None,
        kv_indptr_buf: torch.Tensor | None = None,
        custom_mask_buf: torch.Tensor | None = None,
        mask_indptr_buf: torch.Tensor | None = None,
        backend: str = "auto",
        **others: object,
    ) -> None:
        refuse(others)
        check_backend(backend)
        buffers = {"qo_indptr": qo_indptr_buf, "kv_indptr": kv_indptr_buf, "custom_mask": custom_mask_buf}
        super().__init__(float_workspace_buffer, kv_layout, use_cuda_graph, **buffers)

    def plan(
        self,
        qo_indptr: torch.Tensor,
        kv_indptr: torch.Tensor,
        num_qo_heads: int,
        num_kv_heads: int,
        head_dim_qk: int,
        head_dim_vo: int | None = None,
        custom_mask: torch.Tensor | None = None,
        packed_custom_mask: torch.Tensor | None = None,
        causal: bool = False,
        pos_encoding_mode: str = "NONE",
        use_fp16_qk_reduction: bool = False,
        window_left: int = -1,
        logits_soft_cap: float | None = None,
        sm_scale: float | None = None,
        rope_scale: float | None = None,
        rope_theta: float | None = None,
        q_data_type: DataType = "float16",
        kv_data_type: DataType = None,
        o_data_type: DataType = None,
        non_blocking: bool = True,
        *,
        disable_split_kv: bool = False,
        **others: object,
    ) -> None:
        refuse(others)
        check_list("qo_indptr", qo_indptr)
        check_list("kv_indptr", kv_indptr, len(qo_indptr))
        how = variant(causal, pos_encoding_mode, window_left, logits_soft_cap, rope_scale, rope_theta)
        sizes = num_qo_heads, num_kv_heads, (head_dim_qk, head_dim_vo or head_dim_qk), None
        plan = Plan(
            how, sm_scale, *sizes, plan_dtypes(q_data_type, kv_data_type, o_data_type), disable_split_kv
        )
        lists = {"qo_indptr": qo_indptr, "kv_indptr": kv_indptr}
        self._keep(plan, lists, non_blocking, custom_mask, packed_custom_mask)

    def run(
        self,
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        *,
        q_scale: Number | None = None,
        k_scale: Number | None = None,
        v_scale: Number | None = None,
        out: torch.Tensor | None = None,
        lse: torch.Tensor | None = None,
        return_lse: bool = False,
        enable_pdl: bool | None = None,
        **others: object,
    ) -> Any:
        refuse(others)
        return self._run(
            q, rows_as_nhd(k, v, self._kv_layout), (q_scale, k_scale, v_scale), out, lse, return_lse
        )

    def forward(
        self,
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        causal: bool = False,
        pos_encoding_mode: str = "NONE",
        use_fp16_qk_reduction: bool = False,
        window_left: int = -1,
        logits_soft_cap: float | None = None,
        sm_scale: float | None = None,
        rope_scale: float | None = None,
        rope_theta: float | None = None,
        *,
        return_lse: bool = False,
    ) -> Any:
        """The older form of run(). Its options, given or not, replace those of the plan."""
        self._replan(
            variant(causal, pos_encoding_mode, window_left, logits_soft_cap, rope_scale, rope_theta), sm_scale
        )
        return self.run(q, k, v, return_lse=return_lse)

    begin_forward = plan
    run_return_lse = functools.partialmethod(run, return_lse=True)
    forward_return_lse = functools.partialmethod(forward, return_lse=True)
