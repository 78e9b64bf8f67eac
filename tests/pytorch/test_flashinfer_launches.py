"""What wavefuse.flashinfer's calls launch at a model's sizes. They are planned, and not run."""

import pytest
import torch

import wavefuse as wf
from wavefuse import flashinfer
from wavefuse.ops import current_trace

HEADS = 32, 8, 128, 16  # of q, of k and v, their size, and the page size
MEGABYTE = 1 << 20


@pytest.fixture
def planned(monkeypatch):
    variants, call = [], wf.Function.__call__

    def inspect(function, *args):
        if current_trace.get(None):
            return call(function, *args)
        variants.append(function.inspect(*args, target="gfx942"))
        return [None]

    monkeypatch.setattr(wf.Function, "__call__", inspect)
    return variants


def half(*shape):
    return torch.empty(shape, dtype=torch.float16)


def ints(*lengths):
    return [torch.empty(n, dtype=torch.int32) for n in lengths]


def test_a_step_of_decode(planned):
    cache, (indptr, indices, last) = half(1024, 2, 16, 8, 128), ints(33, 1000, 32)
    flashinfer.fused_add_rmsnorm(half(32, 4096), half(32, 4096), half(4096))
    flashinfer.silu_and_mul(half(32, 4096))
    flashinfer.append_paged_kv_cache(
        half(32, 8, 128), half(32, 8, 128), last, last.clone(), cache, indices, indptr, last
    )
    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(cache)
    wrapper.plan(indptr, indices, last, *HEADS)
    wrapper.run(half(32, 32, 128), cache)
    flashinfer.top_k_top_p_sampling_from_logits(half(8, 151936), 50, 0.9)
    most = [1, 1, 2, 2, 6]
    assert all(len(variant.launches) <= n for variant, n in zip(planned, most, strict=True))


def test_a_packed_mask_and_alibi_never_reach_memory(planned):
    cache, (starts, indptr, indices, last) = half(256, 2, 16, 8, 128), ints(5, 5, 256, 4)
    wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(cache)
    mask = torch.empty(MEGABYTE, dtype=torch.uint8)
    wrapper.plan(starts, indptr, indices, last, *HEADS, packed_custom_mask=mask, pos_encoding_mode="ALIBI")
    wrapper.run(half(4096, 32, 128), cache)
    assert planned[0].workspace_bytes < MEGABYTE
