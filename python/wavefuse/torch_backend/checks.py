"""Keeps the checks of Dynamo's graph that AOTAutograd would drop.

AOTAutograd traces with Dynamo's facts about sizes, so each assertion of such a fact is already true and
vanishes. We hide the assertions in an operator that it cannot see into. one_hot checks its classes only on
real tensors, so that check is written out. Other checks are dropped as dead code, since they give no result;
they are replaced by operators that are known to have an effect.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

aten = torch.ops.aten
_ASSERTIONS = (aten._assert_scalar.default, torch._check)
_ONE_HOT = (torch.nn.functional.one_hot, aten.one_hot, aten.one_hot.default)
_numbers = itertools.count()
_bodies: weakref.WeakValueDictionary[int, fx.GraphModule] = weakref.WeakValueDictionary()


def _run_check(number: int, tensors: list[torch.Tensor], sizes: list[int]) -> None:
    _bodies[number].forward(*tensors, *sizes)


_library = torch.library.Library("wavefuse", "FRAGMENT")


def _define(name: str, parameters: str, function: Callable[..., None]) -> Any:
    _library.define(f"{name}({parameters}) -> ()")
    _library.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"wavefuse::{name}", lambda *_, **__: None, lib=_library)
    return fx.node.has_side_effect(getattr(torch.ops.wavefuse, name).default)


_CHECK = _define("check", "int number, Tensor[] tensors, SymInt[] sizes", _run_check)
_CHECK_LINALG = _define("check_linalg", "Tensor info, str name, *, bool is_matrix", aten._linalg_check_errors)
CHECKS = {_CHECK, _CHECK_LINALG, aten._assert_scalar.default, aten._assert_async.msg}
LASTING_CHECKS = {
    aten._linalg_check_errors.default: _CHECK_LINALG,
    aten._assert_async.default: lambda x: aten._assert_async.msg(x, "torch._assert_async was given zero"),
}


def graphs_in(module: fx.GraphModule) -> list[fx.GraphModule]:
    """The module, and the bodies of its checkpoints, branches and the like."""
    return [m for m in module.modules() if isinstance(m, fx.GraphModule)]


def example(x: Any) -> Any:
    """The fake value of an argument in Dynamo's graph."""
    return fx.node.map_arg(x, lambda node: node.meta.get("example_value"))


def _is_tensor(node: fx.Node) -> bool:
    return isinstance(example(node), torch.Tensor)


def _gather(node: fx.Node, steps: dict[fx.Node, None], leaves: dict[fx.Node, None]) -> None:
    """The arithmetic on numbers that leads to `node`, and the tensors and inputs that it starts from."""
    if _is_tensor(node) or node.op == "placeholder":
        leaves[node] = None
    elif node not in steps:
        for operand in node.all_input_nodes:
            _gather(operand, steps, leaves)
        steps[node] = None


def _as_read(graph: fx.Graph, tensor: fx.Node, steps: dict[fx.Node, None]) -> fx.Node:
    """A copy of a tensor whose number is read, since it may be written before the check runs."""
    reads = [user for user in tensor.users if user in steps and user.target == "item"]
    if not reads:
        return tensor
    with graph.inserting_before(min(reads)):
        return graph.call_function(torch.clone, (tensor,))


def _hide(graph: fx.Graph, assertion: fx.Node, condition: fx.Node) -> fx.GraphModule:
    steps: dict[fx.Node, None] = {}
    leaves: dict[fx.Node, None] = {}
    _gather(condition, steps, leaves)
    tensors, sizes = [*filter(_is_tensor, leaves)], [*itertools.filterfalse(_is_tensor, leaves)]
    body = fx.Graph()
    new = {node: body.placeholder(node.name) for node in tensors + sizes}
    for node in steps:
        new[node] = body.node_copy(node, new.__getitem__)
    message = (
        str(assertion.args[1]) if assertion.target is aten._assert_scalar.default else "torch._check failed"
    )
    body.output(body.call_function(aten._assert_scalar.default, (new[condition], message)))
    number = next(_numbers)
    _bodies[number] = module = fx.GraphModule({}, body)
    operands = [_as_read(graph, tensor, steps) for tensor in tensors]
    with graph.inserting_before(assertion):
        graph.call_function(_CHECK, (number, operands, sizes))
    return module


def _checked(one_hot: Callable[..., Any]) -> Callable[..., Any]:
    def checked_one_hot(*args: Any, **kwargs: Any) -> Any:
        rows = one_hot(*args, **kwargs)
        torch._assert_async(rows.any(-1).all(), "Class values must be from 0 to num_classes - 1.")
        return rows

    return checked_one_hot


def keep_checks(module: fx.GraphModule) -> list[fx.GraphModule]:
    """Rewrites Dynamo's graph, and those inside it. The caller keeps the result for as long as that may run."""
    bodies = []
    for inner in graphs_in(module):
        for node in list(inner.graph.nodes):
            condition = next(iter(node.all_input_nodes), None)
            if node.target in _ASSERTIONS and condition and not _is_tensor(condition):
                bodies.append(_hide(inner.graph, node, condition))
            elif node.target in _ONE_HOT:
                node.target = _checked(node.target)
        inner.recompile()
    return bodies
