"""Writing to a paged cache, and the lists that go with it."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch

import wavefuse as wf

from ._arguments import Cache, check_list, check_shape, pages_as_nhd
from ._tracing import Value, count_up, deliver, leading, owners


class _Layout(NamedTuple):
    """A cache as tables with a row for each head of each slot. Steps lead from page, slot and head to that row."""

    page_count: int
    page_size: int
    k_steps: tuple[int, ...]
    v_steps: tuple[int, ...]
    v_start: int  # if V lies in K's table


@wf.jit(dynamic=leading(n="keys values requests positions", pages="indices", starts="indptr"))
def _append(
    k_table: Value,
    v_table: Value,
    layout: _Layout,
    keys: Value,
    values: Value,
    requests: Value,
    positions: Value,
    indices: Value,
    indptr: Value,
) -> None:
    place = wf.gather(indptr, requests).cast(wf.i64) + positions // layout.page_size
    page: Value = wf.gather(indices, place).cast(wf.i64)
    is_listed = (requests >= 0) & (positions >= 0) & (place < wf.gather(indptr, requests + 1))
    is_valid = (
        is_listed & (place >= 0) & (place < indices.shape[0]) & (page >= 0) & (page < layout.page_count)
    )
    slot, head = (positions % layout.page_size).cast(wf.i64), count_up(keys.shape[1]).cast(wf.i64)

    def rows(steps: tuple[int, ...], head: Value, start: Value = 0) -> Value:
        first = page * steps[0] + slot * steps[1]
        return wf.where(is_valid[:, None], first[:, None] + head * steps[2] + start, -1)

    if v_table is None:
        both = count_up(2 * keys.shape[1]).cast(wf.i64)
        index = rows(layout.k_steps, both % keys.shape[1], both // keys.shape[1] * layout.v_start)
        wf.store(k_table, wf.concat(keys, values, axis=1), index)
    else:
        wf.store(k_table, keys, rows(layout.k_steps, head))
        wf.store(v_table, values, rows(layout.v_steps, head))


def _as_table(pages: torch.Tensor) -> tuple[torch.Tensor, tuple[int, ...]]:
    """A view of rank 2 whose rows include every head of every slot, whatever the order of the axes."""
    *shape, width = pages.shape
    strides = [stride if size > 1 else 0 for size, stride in zip(shape, pages.stride()[:-1], strict=True)]
    pitch = math.gcd(*strides) or width
    if pitch < width or (width > 1 and pages.stride(-1) != 1):
        raise ValueError(
            f"paged_kv_cache has strides {pages.stride()}; its heads must be dense, aligned rows"
        )
    steps = tuple(stride // pitch for stride in strides)
    last = sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
    return pages.as_strided((last + 1 if pages.numel() else 0, width), (pitch, 1)), steps


def _tables(k: torch.Tensor, v: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None, _Layout]:
    """Tables that a trace writes may not overlap, so a K and a V that share a tensor share a table."""
    gap = v.storage_offset() - k.storage_offset()
    is_shared = k.untyped_storage().data_ptr() == v.untyped_storage().data_ptr()
    if is_shared and gap > 0 and (k.shape, k.stride()) == (v.shape, v.stride()):
        table, steps = _as_table(k.as_strided((2, *k.shape), (gap, *k.stride())))
        return table, None, _Layout(len(k), k.shape[1], steps[1:], steps[1:], steps[0])
    (k_table, k_steps), (v_table, v_steps) = _as_table(k), _as_table(v)
    return k_table, v_table, _Layout(len(k), k.shape[1], k_steps, v_steps, 0)


def append_paged_kv_cache(
    append_key: torch.Tensor,
    append_value: torch.Tensor,
    batch_indices: torch.Tensor,
    positions: torch.Tensor,
    paged_kv_cache: Cache,
    kv_indices: torch.Tensor,
    kv_indptr: torch.Tensor,
    kv_last_page_len: torch.Tensor,
    kv_layout: str = "NHD",
) -> None:
    """Puts row i at positions[i] of request batch_indices[i]. A row with no such slot is skipped."""
    k, v = pages_as_nhd(paged_kv_cache, kv_layout)
    check_shape("append_key", append_key, None, *k.shape[2:])
    check_shape("append_value", append_value, len(append_key), *v.shape[2:])
    check_list("batch_indices", batch_indices, len(append_key))
    check_list("positions", positions, len(append_key))
    check_list("kv_indices", kv_indices)
    check_list("kv_indptr", kv_indptr, len(kv_last_page_len) + 1)
    _append(*_tables(k, v), append_key, append_value, batch_indices, positions, kv_indices, kv_indptr)


@wf.jit(dynamic=leading(starts="indptr", batch="last_page_len"))
def _lengths(indptr: Value, last_page_len: Value, page_size: Value) -> Value:
    batch = last_page_len.shape[0]
    pages = indptr[1 : batch + 1] - indptr[:batch]
    return wf.where(pages > 0, (pages - 1) * page_size + last_page_len, 0)


def get_seq_lens(kv_indptr: torch.Tensor, kv_last_page_len: torch.Tensor, page_size: int) -> torch.Tensor:
    check_list("kv_last_page_len", kv_last_page_len)
    check_list("kv_indptr", kv_indptr, len(kv_last_page_len) + 1)
    return _lengths(kv_indptr, kv_last_page_len, page_size)


@wf.jit(dynamic=leading(starts="indptr", batch="lengths", n="requests positions"))
def _place_rows(indptr: Value, lengths: Value, requests: Value, positions: Value) -> None:
    count = requests.shape[0]
    owner = owners(indptr, count)
    is_held = (owner >= 0) & (owner < lengths.shape[0])
    position = count_up(count) - wf.gather(indptr, owner + 1) + wf.gather(lengths, owner)
    deliver(wf.where(is_held, owner, -1), requests)
    deliver(wf.where(is_held, position, 0), positions)


def get_batch_indices_positions(
    append_indptr: torch.Tensor,
    seq_lens: torch.Tensor,
    nnz: int,
    batch_indices: torch.Tensor | None = None,
    positions: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The request and position of each new row, where seq_lens counts the new rows too. Padding gets -1."""
    check_list("seq_lens", seq_lens)
    check_list("append_indptr", append_indptr, len(seq_lens) + 1)
    requests, places = (
        append_indptr.new_empty(nnz, dtype=torch.int32) if x is None else x
        for x in (batch_indices, positions)
    )
    check_list("batch_indices", requests, nnz)
    check_list("positions", places, nnz)
    _place_rows(append_indptr, seq_lens, requests, places)
    return requests, places
