"""wavefuse.flashinfer's attention, merging and page calls, against plain formulas."""

import math

import numpy as np
import pytest
import torch

import wavefuse as wf
from tests.pytorch.flashinfer_reference import Batch, attention, check, indptr
from wavefuse import flashinfer

WORKSPACE = torch.empty(0, dtype=torch.uint8)
ROPE = {"pos_encoding_mode": "ROPE_LLAMA", "rope_scale": 2.0, "rope_theta": 500.0}
OPTIONS = [{"window_left": 7, "logits_soft_cap": 1.5, "sm_scale": 0.3}, ROPE, {"pos_encoding_mode": "ALIBI"}]
each_option = pytest.mark.parametrize("options", OPTIONS, ids=["window", "rope", "alibi"])


def packed(mask):
    return torch.from_numpy(np.packbits(mask.numpy().ravel(), bitorder="little"))


def decoder(batch, layout="NHD", **options):
    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(WORKSPACE, layout)
    wrapper.plan(*batch.lists, *batch.sizes, **options)
    return wrapper


@each_option
def test_single_request(options):
    b = Batch([9], [21])
    k, v = (x.transpose(0, 1).contiguous() for x in (b.k, b.v))
    state = flashinfer.single_prefill_with_kv_cache_return_lse(
        b.q, k, v, causal=True, kv_layout="HND", **options
    )
    check(state, b.expected(causal=True, **options))
    o, lse = flashinfer.single_decode_with_kv_cache(b.q[0], b.k, b.v, return_lse=True, **options)
    check((o[None], lse[None]), attention(b.q[:1], b.k, b.v, **options))


def test_a_single_mask_replaces_causal():
    b, mask = Batch([9], [21]), torch.rand(9, 21) < 0.5
    mask[3] = False
    for given in {"custom_mask": mask}, {"packed_custom_mask": packed(mask)}:
        o = flashinfer.single_prefill_with_kv_cache(b.q, b.k, b.v, causal=True, **given)
        check(o, b.expected([mask]))


@each_option
def test_batch_decode(options):
    b = Batch([1] * 4, [23, 0, 1, 40])
    check(decoder(b, **options).run(b.q, b.cache, return_lse=True), b.expected(**options))


@each_option
def test_paged_prefill(options):
    b = Batch([7, 0, 3, 20], [23, 4, 2, 20], dtype=torch.bfloat16)
    wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(WORKSPACE, "HND")
    wrapper.plan(b.qo_indptr, *b.lists, *b.sizes, causal=True, q_data_type="bfloat16", **options)
    check(wrapper.run_return_lse(b.q, b.cache_as("HND", True)), b.expected(causal=True, **options))


@pytest.mark.parametrize("options", [{}, ROPE], ids=["plain", "rope"])
def test_ragged_prefill_with_a_smaller_v_by_the_older_calls(options):
    b = Batch([7, 2, 20], [23, 0, 20])
    b.vs = [v[..., :16] for v in b.vs]
    wrapper = flashinfer.BatchPrefillWithRaggedKVCacheWrapper(WORKSPACE)
    wrapper.begin_forward(b.qo_indptr, b.kv_indptr, *b.sizes[:3], head_dim_vo=16)
    state = wrapper.forward_return_lse(b.q, b.k, b.v[..., :16], causal=True, **options)
    check(state, b.expected(causal=True, **options))


def test_batch_masks_plain_and_packed():
    b = Batch([3, 5, 2], [7, 13, 30])
    masks = [torch.rand(len(q), len(k)) < 0.5 for q, k in zip(b.qs, b.ks, strict=True)]
    paged = flashinfer.BatchPrefillWithPagedKVCacheWrapper(WORKSPACE)
    ragged = flashinfer.BatchPrefillWithRaggedKVCacheWrapper(WORKSPACE)
    for name, form in ("custom_mask", torch.flatten), ("packed_custom_mask", packed):
        given = {name: torch.cat([form(mask) for mask in masks])}
        paged.plan(b.qo_indptr, *b.lists, *b.sizes, causal=True, **given)
        check(paged.run(b.q, b.cache), b.expected(masks))
        ragged.plan(b.qo_indptr, b.kv_indptr, *b.sizes[:3], **given)
        check(ragged.run(b.q, b.k, b.v), b.expected(masks))


def test_sinks_given_outputs_and_several_queries_in_decode():
    b, sinks = Batch([2] * 3, [23, 2, 9]), torch.nn.Parameter(torch.randn(6))
    out, lse = torch.empty_like(b.q), torch.empty(6, 6)
    wrapper = decoder(b, q_len_per_req=2, disable_split_kv=True)
    state = wrapper.run(b.q, b.cache, out=out, lse=lse, return_lse=True, sinks=sinks, window_left=5)
    assert state[0] is out and state[1] is lse
    check(state, b.expected(causal=True, sinks=sinks.detach(), window_left=5))


@pytest.mark.parametrize("number", [float, torch.tensor])
def test_an_fp8_cache_with_scales(number):
    b, fp8 = Batch([1] * 2, [23, 40], page_size=16), torch.float8_e4m3fn
    b.ks, b.vs = [k.to(fp8).half() * 0.5 for k in b.ks], [v.to(fp8).half() * 4 for v in b.vs]
    o = decoder(b, kv_data_type=fp8).run(b.q, b.cache.to(fp8), k_scale=number(0.5), v_scale=number(4.0))
    check(o, b.expected())


def test_pages_of_one_token_need_no_axis():
    b = Batch([1] * 2, [3, 18], page_size=1)
    check(decoder(b).run(b.q, b.cache[:, :, 0]), b.expected())


def test_new_batches_are_not_traced_or_compiled_again():
    def step(kv_lens):
        b = Batch([1] * len(kv_lens), kv_lens, heads=2)
        check(decoder(b).run(b.q, b.cache), b.expected())
        return wf.cache_info()

    assert step([23, 5, 9, 1, 4]) == step([3, 31, 8, 2, 2, 17]) == step([9] * 7)


def test_graph_mode_keeps_the_lists_at_fixed_addresses():
    buffers = [torch.full((n,), 1 << 30, dtype=torch.int32) for n in (3, 20, 2)]
    wrapper = flashinfer.CUDAGraphBatchDecodeWithPagedKVCacheWrapper(WORKSPACE, *buffers)
    for kv_lens in [23, 9], [4, 11]:
        b = Batch([1, 1], kv_lens)
        wrapper.plan(*b.lists, *b.sizes)
        assert all(torch.equal(x[: len(given)], given) for x, given in zip(buffers, b.lists, strict=True))
        for x in b.lists:
            x.zero_()
        check(wrapper.run(b.q, b.cache), b.expected())
    with pytest.raises(ValueError, match="use_cuda_graph fixed"):
        wrapper.plan(*Batch([1], [4]).lists, *b.sizes)


def test_cascade_of_three_levels():
    q_lens = [2, 1, 3]
    b = Batch(
        [*q_lens, 0, 0, 0], [6, 1, 9, 17, 0, 8]
    )  # three requests, a prefix for all, and one for each group
    starts, pages, last = b.lists
    levels = [(3, 4), (4, 6), (0, 3)]
    wrapper = flashinfer.MultiLevelCascadeAttentionWrapper(3, WORKSPACE)
    qo_indptrs = [indptr([6]), indptr([2, 4]), indptr(q_lens)]
    lists = [starts[i : j + 1] for i, j in levels], [pages] * 3, [last[i:j] for i, j in levels]
    wrapper.plan(qo_indptrs, *lists, *b.sizes, causal=True)
    for i, (o, group) in enumerate(zip(wrapper.run(b.q, b.cache).split(q_lens), [4, 5, 5], strict=True)):
        k, v = (torch.cat([x[3], x[group], x[i]]) for x in (b.ks, b.vs))
        check(o, attention(b.qs[i], k, v, causal=True))


def test_a_prefix_outside_the_pages():
    b, prefix = Batch([1] * 2, [6, 0]), Batch([0], [19])
    b.ks, b.vs = [torch.cat([prefix.k, k]) for k in b.ks], [torch.cat([prefix.v, v]) for v in b.vs]
    decode = flashinfer.BatchDecodeWithSharedPrefixPagedKVCacheWrapper(WORKSPACE)
    decode.begin_forward(*b.lists, *b.sizes)
    check(decode.forward(b.q, prefix.k, prefix.v, b.cache), b.expected())
    b = Batch([3, 2], [6, 2])
    b.ks, b.vs = [torch.cat([prefix.k, k]) for k in b.ks], [torch.cat([prefix.v, v]) for v in b.vs]
    prefill = flashinfer.BatchPrefillWithSharedPrefixPagedKVCacheWrapper(WORKSPACE)
    prefill.begin_forward(b.qo_indptr, *b.lists, *b.sizes)
    o = prefill.forward(b.q, prefix.k, prefix.v, b.cache, causal=True, sm_scale=0.3)
    check(o, b.expected(causal=True, sm_scale=0.3))


def test_merging_states():
    v, s = torch.randn(5, 3, 2, 16).half(), torch.randn(5, 3, 2) * 4 - 245000
    s[0], s[1, 0], v[1, 0] = -math.inf, -math.inf, math.nan

    def expected(count):
        logs = s[:, :count].double() * math.log(2)
        weights = logs.softmax(1).nan_to_num(0)[..., None]
        return (weights * v[:, :count].nan_to_num(0)).sum(1).half(), (logs.logsumexp(1) / math.log(2)).float()

    torch.testing.assert_close(flashinfer.merge_states(v, s), expected(3))
    torch.testing.assert_close(flashinfer.merge_states(v[:, :0], s[:, :0]), expected(0))
    torch.testing.assert_close(flashinfer.merge_state(v[:, 0], s[:, 0], v[:, 1], s[:, 1]), expected(2))
    state, mask = (v[:, 0].clone(), s[:, 0].clone()), torch.tensor([True, True, False, True, False])
    flashinfer.merge_state_in_place(*state, v[:, 1], s[:, 1], mask)
    for got, merged, old in zip(state, expected(2), (v[:, 0], s[:, 0]), strict=True):
        torch.testing.assert_close(got[mask], merged[mask])
        assert torch.equal(got[~mask], old[~mask])


@pytest.mark.parametrize(("layout", "is_pair"), [("NHD", False), ("HND", False), ("NHD", True)])
def test_append(layout, is_pair):
    new, b = [7, 0, 3], Batch([1] * 3, [12, 0, 3])
    starts, pages, last = b.lists
    lengths = flashinfer.get_seq_lens(starts, last, 5)
    requests, positions = flashinfer.get_batch_indices_positions(indptr(new), lengths, 12)
    assert lengths.tolist() == [12, 0, 3]
    assert requests.tolist() == [0] * 7 + [2] * 3 + [-1] * 2
    assert positions.tolist() == [*range(5, 12), 0, 1, 2, 0, 0]
    requests[-1], positions[-1] = 0, 15  # past its pages, where the next request's begin
    k, v = (torch.cat([x[0][5:], x[2], torch.ones(2, 2, 32).half()]) for x in (b.ks, b.vs))
    expected = b.cache_as(layout, is_pair)
    b.cache = b.cache.clone()
    b.cache[pages[1:]] = math.nan
    cache = b.cache_as(layout, is_pair)
    flashinfer.append_paged_kv_cache(k, v, requests, positions, cache, pages, starts, last, layout)
    torch.testing.assert_close(cache, expected, rtol=0, atol=0, equal_nan=True)


def test_refusals_name_the_argument():
    b = Batch([1], [4])
    decoder(b, block_tables=None, window_right=0)
    cascade = flashinfer.MultiLevelCascadeAttentionWrapper(1, WORKSPACE)
    for name, call in {
        "fixed_split_size": lambda: decoder(b, fixed_split_size=4),
        "kv_cache_sf": lambda: decoder(b).run(b.q, b.cache, kv_cache_sf=b.cache),
        "k_scale": lambda: decoder(b).run(b.q, b.cache, k_scale=torch.ones(2)),
        "scale_q": lambda: flashinfer.single_prefill_with_kv_cache(b.q, b.k, b.v, torch.ones(6)),
        "backend": lambda: flashinfer.BatchPrefillWithRaggedKVCacheWrapper(WORKSPACE, backend="cudnn"),
        "window_left": lambda: cascade.plan([], [], [], [], *b.sizes, window_left=3),
    }.items():
        with pytest.raises(NotImplementedError, match=name):
            call()
    for message, call in {
        "kv_layout": lambda: decoder(b, "DHN"),
        "q_data_type": lambda: decoder(b).run(b.q.bfloat16(), b.cache),
        "in NHD order": lambda: decoder(b, "HND").run(b.q, b.cache),
        "q has shape": lambda: decoder(b).run(b.q.repeat(2, 1, 1), b.cache),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="casual"):
        decoder(b, casual=True)
    with pytest.raises(RuntimeError, match="plan"):
        flashinfer.BatchDecodeWithPagedKVCacheWrapper(WORKSPACE).run(b.q, b.cache)
