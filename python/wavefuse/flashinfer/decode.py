"""Attention for one new token of each request."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ._arguments import Cache, DataType, Number, check_backend, check_shape, refuse
from ._attention import score_scale, variant
from ._wrapper import Plan, Wrapper, paged_lists, plan_dtypes
from .prefill import single_prefill_with_kv_cache


def single_decode_with_kv_cache(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    kv_layout: str = "NHD",
    pos_encoding_mode: str = "NONE",
    use_tensor_cores: bool = False,
    q_scale: Number | None = None,
    k_scale: Number | None = None,
    v_scale: Number | None = None,
    window_left: int = -1,
    logits_soft_cap: float | None = None,
    sm_scale: float | None = None,
    rope_scale: float | None = None,
    rope_theta: float | None = None,
    return_lse: bool = False,
) -> Any:
    """q is [heads, D]."""
    check_shape("q", q, None, None)
    result = single_prefill_with_kv_cache(
        q[None], k, v, kv_layout=kv_layout, pos_encoding_mode=pos_encoding_mode,
        sm_scale=score_scale(q, sm_scale, q_scale, k_scale), window_left=window_left,
        logits_soft_cap=logits_soft_cap, rope_scale=rope_scale, rope_theta=rope_theta, return_lse=return_lse,
        v_scale=v_scale,
    )  # fmt: skip
    return (result[0][0], result[1][0]) if return_lse else result[0]


class BatchDecodeWithPagedKVCacheWrapper(Wrapper):
    def __init__(
        self,
        float_workspace_buffer: torch.Tensor,
        kv_layout: str = "NHD",
        use_cuda_graph: bool = False,
        use_tensor_cores: bool = False,
        paged_kv_indptr_buffer: torch.Tensor | None = None,
        paged_kv_indices_buffer: torch.Tensor | None = None,
        paged_kv_last_page_len_buffer: torch.Tensor | None = None,
        backend: str = "auto",
        **others: object,
    ) -> None:
        refuse(others)
        check_backend(backend)
        super().__init__(
            float_workspace_buffer,
            kv_layout,
            use_cuda_graph,
            kv_indptr=paged_kv_indptr_buffer,
            indices=paged_kv_indices_buffer,
            last_page_len=paged_kv_last_page_len_buffer,
        )
        self.use_tensor_cores = use_tensor_cores

    def plan(
        self,
        indptr: torch.Tensor,
        indices: torch.Tensor,
        last_page_len: torch.Tensor,
        num_qo_heads: int,
        num_kv_heads: int,
        head_dim: int,
        page_size: int,
        pos_encoding_mode: str = "NONE",
        window_left: int = -1,
        logits_soft_cap: float | None = None,
        q_data_type: DataType = "float16",
        kv_data_type: DataType = None,
        o_data_type: DataType = None,
        data_type: DataType = None,
        sm_scale: float | None = None,
        rope_scale: float | None = None,
        rope_theta: float | None = None,
        non_blocking: bool = True,
        *,
        disable_split_kv: bool = False,
        q_len_per_req: int = 1,
        **others: object,
    ) -> None:
        """With q_len_per_req above 1, each request has so many queries, and they are causal."""
        refuse(others)
        if q_len_per_req < 1:
            raise ValueError(f"q_len_per_req is {q_len_per_req}, but must be 1 or more")
        lists = paged_lists(indptr, indices, last_page_len)
        if q_len_per_req > 1:
            starts = torch.arange(len(indptr), dtype=torch.int32, device=self.device) * q_len_per_req
            lists["qo_indptr"] = starts
            self._buffers.setdefault("qo_indptr", starts)
        how = variant(
            q_len_per_req > 1, pos_encoding_mode, window_left, logits_soft_cap, rope_scale, rope_theta
        )
        dtypes = plan_dtypes(q_data_type or data_type, kv_data_type or data_type, o_data_type)
        sizes = num_qo_heads, num_kv_heads, (head_dim, head_dim), page_size
        tokens = len(last_page_len) * q_len_per_req
        self._keep(Plan(how, sm_scale, *sizes, dtypes, disable_split_kv, tokens), lists, non_blocking)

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
        q_len_per_req: int | None = None,
        **others: object,
    ) -> Any:
        refuse(others)
        if q_len_per_req and self._planned().tokens != q_len_per_req * len(self._lists["last_page_len"]):
            raise ValueError(f"q_len_per_req is {q_len_per_req}, unlike the plan's; give it to plan()")
        scales = q_scale, k_scale, v_scale
        return self._run(q, self._pages(paged_kv_cache), scales, out, lse, return_lse, window_left, sinks)

    def forward(
        self,
        q: torch.Tensor,
        paged_kv_cache: Cache,
        pos_encoding_mode: str = "NONE",
        q_scale: Number | None = None,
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
        causal = self._planned().how.causal
        self._replan(
            variant(causal, pos_encoding_mode, window_left, logits_soft_cap, rope_scale, rope_theta), sm_scale
        )
        return self._run(q, self._pages(paged_kv_cache), (q_scale, k_scale, v_scale), return_lse=return_lse)

    begin_forward = plan
    run_return_lse = functools.partialmethod(run, return_lse=True)
    forward_return_lse = functools.partialmethod(forward, return_lse=True)


class CUDAGraphBatchDecodeWithPagedKVCacheWrapper(BatchDecodeWithPagedKVCacheWrapper):
    def __init__(
        self,
        workspace_buffer: torch.Tensor,
        indptr_buffer: torch.Tensor,
        indices_buffer: torch.Tensor,
        last_page_len_buffer: torch.Tensor,
        kv_layout: str = "NHD",
        use_tensor_cores: bool = False,
    ) -> None:
        buffers = indptr_buffer, indices_buffer, last_page_len_buffer
        super().__init__(workspace_buffer, kv_layout, True, use_tensor_cores, *buffers)
