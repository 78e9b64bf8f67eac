"""Attention for one request as plain f64 formulas, and batches to try it on."""

import itertools
import math
from typing import Any

import torch

ROUNDING = {torch.float16: 2.0**-11, torch.bfloat16: 2.0**-8}


def rotated(x, positions, scale, theta):
    half = x.shape[-1] // 2
    angles = positions[:, None, None] / scale * theta ** (-torch.arange(half).double() / half)
    turned = torch.complex(x[..., :half], x[..., half:]) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1)


def slopes(heads):
    n = 2 ** int(math.log2(heads))
    return torch.tensor(
        [2 ** (-8 * (h + 1) / n if h < n else -4 * (2 * (h - n) + 1) / n) for h in range(heads)]
    )


def attention(
    q, k, v, causal=False, window_left=-1, logits_soft_cap=None, sm_scale=None, pos_encoding_mode="NONE",
    rope_scale=1, rope_theta=1e4, mask=None, sinks=None,
):  # fmt: skip
    """The result, the lse in base 2, and the bound on each element's error."""
    unit, heads = ROUNDING[q.dtype], q.shape[1]
    q, k, v = (x.double().repeat_interleave(heads // x.shape[1], 1) for x in (q, k, v))
    i, j = torch.arange(len(q))[:, None], torch.arange(len(k))
    p = i + len(k) - len(q)
    if pos_encoding_mode == "ROPE_LLAMA":
        q, k = rotated(q, p[:, 0], rope_scale, rope_theta), rotated(k, j, rope_scale, rope_theta)
        q, k = (x.to(next(d for d in ROUNDING if ROUNDING[d] == unit)).double() for x in (q, k))
    s = torch.einsum("ihd,jhd->hij", q, k) * (sm_scale or q.shape[-1] ** -0.5)
    if logits_soft_cap:
        s = logits_soft_cap * torch.tanh(s / logits_soft_cap)
    if pos_encoding_mode == "ALIBI":
        s = s + slopes(heads)[:, None, None] * (j - i)
    seen = mask if mask is not None else (j <= p) | (not causal)
    s = s.masked_fill(~(seen & ((j >= p - window_left) | (window_left < 0))), -math.inf)
    lse = s.logsumexp(-1) if sinks is None else s.logsumexp(-1).logaddexp(sinks.double()[:, None])
    weights = (s - lse[..., None]).exp().nan_to_num(0)
    o, spread = (torch.einsum("hij,jhd->ihd", weights, x) for x in (v, v.abs()))
    return o, lse.T / math.log(2), unit * (o.abs() + spread)


def check(result, expected):
    o, lse = (result, None) if isinstance(result, torch.Tensor) else result
    exact, exact_lse, bound = expected
    assert o.shape == exact.shape
    assert ((o.double() - exact).abs() <= bound).all()
    if lse is not None:
        torch.testing.assert_close(lse, exact_lse.float(), rtol=1e-4, atol=1e-3)


def indptr(lengths):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)


class Batch:
    """Requests whose keys lie in shuffled pages. Unused slots hold NaN."""

    def __init__(self, q_lens, kv_lens, page_size=5, heads=6, kv_heads=2, size=32, dtype=torch.float16):
        self.qs = [torch.randn(n, heads, size).to(dtype) for n in q_lens]
        self.ks, self.vs = ([torch.randn(n, kv_heads, size).to(dtype) for n in kv_lens] for _ in "kv")
        self.q, self.k, self.v = map(torch.cat, (self.qs, self.ks, self.vs))
        self.qo_indptr, self.kv_indptr = indptr(q_lens), indptr(kv_lens)
        counts = [-(-n // page_size) for n in kv_lens]
        pages = torch.randperm(sum(counts) + 2).int()[2:].clone()
        last = torch.tensor([(n - 1) % page_size + 1 for n in kv_lens], dtype=torch.int32)
        self.lists: tuple[Any, Any, Any] = indptr(counts), pages, last
        self.sizes: tuple[int, int, int, int] = heads, kv_heads, size, page_size
        self.cache = torch.full((len(pages) + 2, 2, page_size, kv_heads, size), math.nan, dtype=dtype)
        for own, k, v in zip(pages.split(counts), self.ks, self.vs, strict=True):
            j = torch.arange(len(k))
            self.cache[own[j // page_size], :, j % page_size] = torch.stack([k, v], 1)

    def cache_as(self, layout, is_pair=False):
        cache = self.cache.transpose(2, 3).contiguous() if layout == "HND" else self.cache
        return tuple(x.contiguous() for x in cache.unbind(1)) if is_pair else cache

    def expected(self, masks=None, **options):
        requests = zip(self.qs, self.ks, self.vs, masks or [None] * len(self.qs), strict=True)
        each = [attention(q, k, v, mask=mask, **options) for q, k, v, mask in requests]
        return [torch.cat(parts) for parts in zip(*each, strict=True)]
