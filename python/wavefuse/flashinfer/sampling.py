"""Filters and draws over rows [batch, vocabulary]. docs/sampling.md defines the operations underneath."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import torch

import wavefuse as wf

from ._arguments import Number, check_choice, check_list, check_shape
from ._tracing import Value, count_up, leading

Integer: TypeAlias = "int | torch.Tensor"

_SMALLEST = 2.0**-149  # positive f32
_LEAST_TOP_P = 2.0**-100  # keeps the likeliest token and no other
_SEEDS = 1 << 64


def _per_row(x: Value, rows: Value) -> Value:
    """A number as it is, and a list of one value or of one for each row as a column."""
    if not isinstance(x, wf.Tensor):
        return x
    length: Value = x.shape[0]
    return wf.gather(x, wf.minimum(wf.iota([rows, 1], 0), length - 1))


def _top_k(p: Value, k: Value) -> Value:
    k = wf.cast(wf.minimum(wf.cast(_per_row(k, p.shape[0]), wf.f32), p.shape[1]), wf.i32)
    return wf.keep_top_k(p, wf.where(k > 0, k, p.shape[1]))


def _top_p(p: Value, top_p: Value) -> Value:
    return wf.keep_top_p(p, wf.maximum(wf.cast(_per_row(top_p, p.shape[0]), wf.f32), _LEAST_TOP_P))


def _uniform(rows: Value, count: Value, seed: Value, offset: Value) -> Value:
    return wf.uniform([rows, count], _per_row(seed, rows), _per_row(offset, rows))


class _Method(NamedTuple):
    from_logits: bool = False
    joint: bool = False
    bounds_by_draw: bool = (
        False  # with `indices`, FlashInfer has some bounds for each draw and some for each row
    )


def _filtered(p: Value, top_k: Value, top_p: Value, min_p: Value, joint: bool) -> Value:
    if joint:
        return wf.where(_top_k(p, top_k) > 0, _top_p(p, top_p), 0)
    if top_k is not None:
        p = _top_k(p, top_k)
    if top_p is not None:
        p = _top_p(p, top_p)
    if min_p is not None:
        p = wf.where(p >= p.max(-1).values * _per_row(min_p, p.shape[0]), p, 0)
    return p


@wf.jit(dynamic=leading(n="x", draws="indices", ks="top_k", ps="top_p min_p", seeds="seed", offsets="offset"))
def _draw(
    x: Value,
    indices: Value,
    top_k: Value,
    top_p: Value,
    min_p: Value,
    seed: Value,
    offset: Value,
    method: _Method,
    wants_valid: bool,
) -> Value:
    p = wf.softmax(x.cast(wf.f32)) if method.from_logits else x.cast(wf.f32)
    if indices is not None and method.bounds_by_draw:
        p = wf.gather(p, indices)
    p = _filtered(p, top_k, top_p, min_p, method.joint)
    if indices is not None and not method.bounds_by_draw:
        p = wf.gather(p, indices)
    rows = p.shape[0]
    place = wf.sample(p, _uniform(rows, 1, seed, offset))
    token = place.reshape(rows).cast(wf.i32 if indices is None else indices.dtype)
    return (token, (wf.take_along(p, place) > 0).reshape(rows)) if wants_valid else token


@wf.jit(dynamic=leading(n="logits", count="temperature"))
def _softmax(logits: Value, temperature: Value) -> Value:
    """A temperature of 0 makes all tokens equally likely, as it does in FlashInfer."""
    heat = wf.cast(_per_row(temperature, logits.shape[0]), wf.f32)
    return wf.softmax(logits.cast(wf.f32) * wf.where(heat == 0, 0, 1 / heat))


@wf.jit(dynamic=leading(n="probs", count="top_k top_p"))
def _renormalize(probs: Value, top_k: Value, top_p: Value) -> Value:
    kept = _filtered(probs.cast(wf.f32), top_k, top_p, None, False)
    total = kept.sum(-1)
    return wf.where(total == 0, 0, kept / total).cast(probs.dtype if top_p is None else wf.f32)


@wf.jit(dynamic=leading(n="logits", count="top_k"))
def _mask_logits(logits: Value, top_k: Value) -> Value:
    """The filter marks what it drops with 0, so a logit of 0 goes in as its neighbour."""
    kept = _top_k(wf.where(logits == 0, _SMALLEST, logits.cast(wf.f32)), top_k)
    return wf.where(kept != 0, logits, -math.inf)


@wf.jit(dynamic=leading(n="draft tokens target accepted emitted", seeds="seed", offsets="offset"))
def _speculate(
    draft: Value, tokens: Value, target: Value, accepted: Value, emitted: Value, seed: Value, offset: Value
) -> Value:
    rows, steps, width = draft.shape
    draft, target = draft.cast(wf.f32), target.cast(wf.f32)
    u = _uniform(rows, steps + 1, seed, offset)
    proposed, wanted = (
        wf.take_along(p, tokens[..., None]).reshape(rows, steps) for p in (draft, target[:, :steps])
    )
    passes = u[:, :steps] * proposed < wanted
    place = count_up(steps + 1)
    chain: Value = wf.where(wf.gather(passes, place, 1), steps, place)
    stop = chain.min(-1).values
    draft_row, target_row = (
        wf.take_along(p, stop[..., None], 1).reshape(rows, width) for p in (draft, target)
    )
    extra = wf.sample(wf.relu(target_row - draft_row), u[:, steps:])  # past the last step, draft_row is 0
    accepted += passes.sum(-1, keepdims=False)
    emitted += stop.reshape(rows)
    result = wf.where(place < stop, wf.gather(tokens, place, 1), wf.where(place == stop, extra, -1))
    return result.cast(wf.i32)


def _bound(name: str, x: Number | None, rows: int) -> Any:
    """A float, which a trace takes at run time, or a list for _per_row."""
    if not isinstance(x, torch.Tensor):
        return None if x is None else float(x)
    if x.numel() != 1:
        check_shape(name, x, rows)
    return x.reshape(-1)


def _stream(
    x: torch.Tensor,
    rows: int,
    generator: torch.Generator | None,
    seed: Integer | None,
    offset: Integer | None,
) -> list[torch.Tensor]:
    """The seed and the offset on x's device. PyTorch draws them there, so a captured graph gets new ones."""
    if seed is None and offset is None:
        drawn = torch.randint(_SEEDS // 4, (1,), generator=generator, device=x.device)
        return [drawn, drawn]
    if seed is None or offset is None:
        raise ValueError("give both seed and offset, or neither")
    return [_word("seed", seed, x, rows), _word("offset", offset, x, rows)]


def _word(name: str, value: Integer, x: torch.Tensor, rows: int) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        return x.new_full((1,), (int(value) + _SEEDS // 2) % _SEEDS - _SEEDS // 2, dtype=torch.int64)
    if value.dtype not in (torch.int64, torch.uint64):
        raise ValueError(f"{name} is {value.dtype}, but must be int64 or uint64")
    return _bound(name, value, rows).view(torch.int64)


def _sample(
    x: torch.Tensor,
    indices: torch.Tensor | None,
    method: _Method,
    check_nan: bool,
    source: tuple[torch.Generator | None, Integer | None, Integer | None],
    return_valid: bool = False,
    top_k: Integer | None = None,
    top_p: Number | None = None,
    min_p: Number | None = None,
) -> Any:
    name = "logits" if method.from_logits else "probs"
    check_shape(name, x, None, None)
    if check_nan and x.isnan().any():
        raise ValueError(f"{name} holds NaN")
    if indices is not None:
        check_list("indices", indices)
    draws = len(x if indices is None else indices)
    rows = draws if method.bounds_by_draw else len(x)
    bounds = _bound("top_k", top_k, rows), _bound("top_p", top_p, rows), _bound("min_p", min_p, rows)
    return _draw(x, indices, *bounds, *_stream(x, draws, *source), method, bool(return_valid))


def _is_joint(filter_apply_order: str) -> bool:
    check_choice("filter_apply_order", filter_apply_order, "top_k_first", "joint")
    return filter_apply_order == "joint"


def softmax(
    logits: torch.Tensor, temperature: Number | None = None, enable_pdl: bool | None = None
) -> torch.Tensor:
    check_shape("logits", logits, None, None)
    return _softmax(logits, _bound("temperature", 1 if temperature is None else temperature, len(logits)))


def sampling_from_logits(
    logits: torch.Tensor,
    indices: torch.Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Integer | None = None,
    offset: Integer | None = None,
) -> torch.Tensor:
    method = _Method(from_logits=True)
    return _sample(logits, indices, method, check_nan, (generator, seed, offset))


def sampling_from_probs(
    probs: torch.Tensor,
    indices: torch.Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Integer | None = None,
    offset: Integer | None = None,
    return_valid: bool = False,
) -> Any:
    return _sample(probs, indices, _Method(), check_nan, (generator, seed, offset), return_valid)


def top_p_sampling_from_probs(
    probs: torch.Tensor,
    top_p: Number,
    indices: torch.Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Integer | None = None,
    offset: Integer | None = None,
    return_valid: bool = False,
) -> Any:
    return _sample(probs, indices, _Method(), check_nan, (generator, seed, offset), return_valid, top_p=top_p)


def top_k_sampling_from_probs(
    probs: torch.Tensor,
    top_k: Integer,
    indices: torch.Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Integer | None = None,
    offset: Integer | None = None,
    return_valid: bool = False,
) -> Any:
    method = _Method(bounds_by_draw=True)
    return _sample(probs, indices, method, check_nan, (generator, seed, offset), return_valid, top_k=top_k)


def min_p_sampling_from_probs(
    probs: torch.Tensor,
    min_p: Number,
    indices: torch.Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Integer | None = None,
    offset: Integer | None = None,
    return_valid: bool = False,
) -> Any:
    method = _Method(bounds_by_draw=True)
    return _sample(probs, indices, method, check_nan, (generator, seed, offset), return_valid, min_p=min_p)


def top_k_top_p_sampling_from_logits(
    logits: torch.Tensor,
    top_k: Integer,
    top_p: Number,
    indices: torch.Tensor | None = None,
    filter_apply_order: str = "top_k_first",
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Integer | None = None,
    offset: Integer | None = None,
) -> torch.Tensor:
    method = _Method(from_logits=True, joint=_is_joint(filter_apply_order))
    return _sample(logits, indices, method, check_nan, (generator, seed, offset), top_k=top_k, top_p=top_p)


def top_k_top_p_sampling_from_probs(
    probs: torch.Tensor,
    top_k: Integer,
    top_p: Number,
    indices: torch.Tensor | None = None,
    filter_apply_order: str = "top_k_first",
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Integer | None = None,
    offset: Integer | None = None,
    return_valid: bool = False,
) -> Any:
    method = _Method(joint=_is_joint(filter_apply_order))
    return _sample(
        probs, indices, method, check_nan, (generator, seed, offset), return_valid, top_k=top_k, top_p=top_p
    )


def top_p_renorm_probs(probs: torch.Tensor, top_p: Number, is_deterministic: bool = False) -> torch.Tensor:
    check_shape("probs", probs, None, None)
    return _renormalize(probs, None, _bound("top_p", top_p, len(probs)))


def top_k_renorm_probs(probs: torch.Tensor, top_k: Integer) -> torch.Tensor:
    check_shape("probs", probs, None, None)
    return _renormalize(probs, _bound("top_k", top_k, len(probs)), None)


def top_k_mask_logits(logits: torch.Tensor, top_k: Integer) -> torch.Tensor:
    check_shape("logits", logits, None, None)
    return _mask_logits(logits, _bound("top_k", top_k, len(logits)))


top_p_renorm_prob, top_k_renorm_prob = top_p_renorm_probs, top_k_renorm_probs


def chain_speculative_sampling(
    draft_probs: torch.Tensor,
    draft_token_ids: torch.Tensor,
    target_probs: torch.Tensor,
    maybe_output_accepted_token_num: torch.Tensor | None = None,
    maybe_output_emitted_draft_token_num: torch.Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    seed: Integer | None = None,
    offset: Integer | None = None,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The draft's tokens up to the first refusal, one more token, and then -1; and two counts, which are added to.

    The first counts the draft's tokens that pass, each taken alone. The second counts those before the refusal.
    """
    check_shape("draft_probs", draft_probs, None, None, None)
    rows, steps, width = draft_probs.shape
    check_shape("draft_token_ids", draft_token_ids, rows, steps)
    check_shape("target_probs", target_probs, rows, steps + 1, width)
    accepted, emitted = (
        draft_probs.new_zeros(rows, dtype=torch.int32) if x is None else x
        for x in (maybe_output_accepted_token_num, maybe_output_emitted_draft_token_num)
    )
    check_list("maybe_output_accepted_token_num", accepted, rows)
    check_list("maybe_output_emitted_draft_token_num", emitted, rows)
    stream = _stream(draft_probs, rows, generator, seed, offset)
    return (
        _speculate(draft_probs, draft_token_ids, target_probs, accepted, emitted, *stream),
        accepted,
        emitted,
    )
