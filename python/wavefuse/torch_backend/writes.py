"""AOTAutograd turns a write to part of an input into two copies of all of it. This turns it back."""

from __future__ import annotations

from typing import Any

import torch
from torch import fx

from .editing import Before
from .partition import (
    IN_PLACE,
    OWN_BUFFER,
    STORE,
    aliases_of,
    bytes_of,
    is_view,
    mutates,
    readers,
    same_layout,
)

aten = torch.ops.aten
_VIEW_OF = {aten.slice_scatter.default: aten.slice.Tensor, aten.select_scatter.default: aten.select.int}
_LEAST_SAVING = 4096  # bytes; below this, rewriting the whole input inside a region is as quick
Path = list[tuple[Any, tuple[Any, ...]]]  # views, each with its arguments


def update_in_place(graph: fx.Graph) -> None:
    for store in graph.find_nodes(op="call_function", target=STORE):
        target, update = store.args[:2]
        if not store.users and (
            _index_in_place(store, target, update) or _slices_in_place(store, target, update)
        ):
            graph.erase_node(store)


def _can_overwrite(store: fx.Node, target: fx.Node, update: fx.Node) -> bool:
    sees_old_values = any(n > update and n is not store for n in readers(target))
    escapes = any(n.op == "output" or (mutates(n) and n is not store) for n in readers(update))
    return not (sees_old_values or escapes)


def _index_in_place(store: fx.Node, target: fx.Node, update: fx.Node) -> bool:
    if update.target not in IN_PLACE or update.args[0] is not target:
        return False
    reads_itself = (
        any(n in aliases_of(target) for n in update.all_input_nodes[1:]) or target in update.args[1:]
    )
    if reads_itself or not _can_overwrite(store, target, update):
        return False
    update.target = IN_PLACE[update.target]
    return True


def _slices_in_place(store: fx.Node, target: fx.Node, update: fx.Node) -> bool:
    """Whether all of them now are. Where only the first few are, the store still does the rest."""
    scatters = []
    while update.target in _VIEW_OF:
        scatters.append(update)
        update = update.all_input_nodes[0]
    if update is not target or target.op != "placeholder" or not scatters:
        return False
    if not all(_slice_in_place(store, target, scatter) for scatter in reversed(scatters)):
        return False
    writes = [reader for reader in readers(target) if reader.target is STORE and reader is not store]
    if len(writes) == 1 and {*readers(target)} <= {store, *readers(window := writes[0].all_input_nodes[0])}:
        window.meta[OWN_BUFFER] = True  # no kernel is given the rest of the target, so ours can do the store
    return True


def _path(node: fx.Node, base: fx.Node) -> Path | None:
    if node is base:
        return []
    outer = _path(node.all_input_nodes[0], base) if node.target in _VIEW_OF.values() else None
    return None if outer is None else [*outer, (node.target, node.args[1:])]


def _written_part(scatter: fx.Node, target: fx.Node) -> tuple[Path, fx.Node]:
    """x[0, 2:4] = y is a scatter of a scatter."""
    path: Path = []
    while scatter.target in _VIEW_OF and _path(scatter.all_input_nodes[0], target) == path:
        path.append((_VIEW_OF[scatter.target], scatter.args[2:]))
        scatter = scatter.args[1]
    return path, scatter


def _slice_in_place(store: fx.Node, target: fx.Node, scatter: fx.Node) -> bool:
    path, value = _written_part(scatter, target)
    aliases, add = aliases_of(target), Before(scatter)
    is_small = bytes_of(target) - bytes_of(value) < _LEAST_SAVING and isinstance(
        target.meta["val"].numel(), int
    )
    if is_small or not same_layout(scatter, target):
        return False
    if not _can_overwrite(store, target, scatter):
        return False
    source: Any = value.args[1] if value.target is aten.copy.default else value
    if _path(source, target) != path:  # x[key] += y ends by assigning the slice to itself
        if value in aliases:
            return False
        add(STORE, _window(add, target, path), value if source in aliases else source)
    operands = scatter.all_input_nodes
    add.replace(target)
    _erase_unused(operands)
    return True


def _window(add: Before, target: fx.Node, path: Path) -> fx.Node:
    """One node for all the views of the target that have this path."""
    found = sorted(view for view in aliases_of(target) if view < add.node and _path(view, target) == path)
    for view in found[1:]:
        view.replace_all_uses_with(found[0])
    if found:
        return found[0]
    for operator, arguments in path:
        target = add(operator, target, *arguments)
    return target


def _erase_unused(nodes: list[fx.Node]) -> None:
    for node in nodes:
        is_step = is_view(node) or node.target is aten.copy.default or node.target in _VIEW_OF
        if is_step and not node.users and not node._erased:
            operands = node.all_input_nodes
            node.graph.erase_node(node)
            _erase_unused(operands)
