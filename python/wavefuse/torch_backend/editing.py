"""Adds nodes to a graph of ATen operators, with the fake values that later passes need."""

from __future__ import annotations

from typing import Any

from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.utils.checkpoint import CheckpointPolicy

from .lowering import tensors_of
from .partition import is_view

_INHERITED = ("partitioner_tag", "recompute", "ac_graph_id", "stack_trace", "seq_nr")


class Before:
    """Calling it puts a node just before `node`, in the same pass and checkpoint."""

    def __init__(self, node: fx.Node) -> None:
        self.node, self._mode = node, tensors_of(node)[0].fake_mode

    def __call__(self, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
        with self.node.graph.inserting_before(self.node):
            new = self.node.graph.call_function(target, args, kwargs)
        new.meta.update({key: self.node.meta[key] for key in _INHERITED if key in self.node.meta})
        operands, keywords = fx.node.map_arg((args, kwargs), lambda operand: operand.meta["val"])
        with self._mode, enable_python_dispatcher():
            new.meta["val"] = target(*operands, **keywords)
        return new

    def replace(self, new: fx.Node) -> None:
        self.node.replace_all_uses_with(new)
        self.node.graph.erase_node(self.node)


def redone(node: fx.Node) -> fx.Node:
    """The backward pass computes it again, unless a checkpoint's policy has decided otherwise."""
    node.meta.setdefault("recompute", CheckpointPolicy.PREFER_RECOMPUTE)
    return node


def redo_with_views(node: fx.Node) -> None:
    """Or the partitioner could save one of those in its place."""
    for user in redone(node).users:
        if is_view(user):
            redo_with_views(user)
