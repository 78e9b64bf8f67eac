"""torch.compile's modes. Graphs are captured and replayed by PyTorch's own manager, as Inductor's are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._guards import TracingContext

from .checks import CHECKS
from .lowering import tensors_of


class Mode(NamedTuple):
    autotunes: bool
    captures: bool


_MODES = {
    "default": Mode(autotunes=False, captures=False),
    "reduce-overhead": Mode(autotunes=False, captures=True),
    "max-autotune": Mode(autotunes=True, captures=True),
    "max-autotune-no-cudagraphs": Mode(autotunes=True, captures=False),
}
_Run = Callable[[list[Any]], Any]


def find_mode(name: str | None) -> Mode:
    if name is not None and name not in _MODES:
        raise ValueError(f"there is no mode {name!r}; use one of {', '.join(_MODES)}")
    return _MODES[name or "default"]


def _gpu(module: fx.GraphModule) -> int | None:
    """The GPU that does all of a graph's work, if the host has no part in it."""
    from torch._inductor.utils import get_first_incompatible_cudagraph_node

    devices = {x.device for node in module.graph.nodes for x in tensors_of(node)}
    if len(devices) != 1 or (device := devices.pop()).type != "cuda":
        return None
    waits = CHECKS - {torch.ops.aten._assert_async.msg}
    if any(
        n.target in waits or isinstance(n.target, torch._ops.HigherOrderOperator) for n in module.graph.nodes
    ):
        return None
    return None if get_first_incompatible_cudagraph_node(module) else device.index


class Captures:
    """For the graphs of one compiled function."""

    def __init__(self) -> None:
        self._forward_gpu: int | None = None

    def wrap(self, kind: str, module: fx.GraphModule, examples: Sequence[Any], run: _Run) -> _Run:
        gpu = _gpu(module)
        if kind != "backward":
            self._forward_gpu = gpu
        if self._forward_gpu is None:
            return run
        wrapped = self._ending_step(run) if gpu is None else _captured(kind, module, examples, run, gpu)
        wrapped._boxed_call = True  # type: ignore[attr-defined]
        return wrapped

    def _ending_step(self, run: _Run) -> _Run:
        """The manager keeps a forward pass's memory until it hears of the backward pass."""
        from torch._inductor.cudagraph_trees import get_manager

        def backward(args: list[Any]) -> Any:
            assert self._forward_gpu is not None
            if manager := get_manager(self._forward_gpu, create_if_none_exists=False):
                manager.set_to_running_backward()
            return run(args)

        return backward


def _captured(kind: str, module: fx.GraphModule, examples: Sequence[Any], run: _Run, gpu: int) -> _Run:
    from torch._dynamo.backends.cudagraphs import find_input_mutations, get_stack_traces
    from torch._inductor.cudagraph_trees import cudagraphify_impl
    from torch._inductor.cudagraph_utils import get_placeholder_info
    from torch._inductor.utils import count_tangents

    if kind == "backward":
        static = list(range(count_tangents(module)))  # despite its name, it counts what was saved
    else:
        metadata = TracingContext.get().fw_metadata
        static = metadata.static_input_indices if metadata else []
    settings = {
        "device_index": gpu,
        "is_backward": kind == "backward",
        "is_inference": kind == "inference",
        "stack_traces": get_stack_traces(module),
        "placeholders": tuple(get_placeholder_info(module.graph)),
        "mutated_input_idxs": tuple(find_input_mutations(module.graph)),
    }
    # The manager tells shapes apart by the integers among its inputs, which are symbols in the examples.
    inputs = [0 if isinstance(x, torch.SymInt) else x for x in examples]
    captured: _Run = cudagraphify_impl(lambda args: list(run(args)), inputs, static, **settings)
    return captured
