"""What a call must honour beside the elements of its arrays: autograd, PyTorch's recorders, shared memory."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import arrays
from ._library import Error
from .watch import Probe


def _data(x: Any) -> Any:
    return x.data if type(x) is arrays.Blocks else x


def _tensors(args: Sequence[Any]) -> list[Any]:
    return [x for x in map(_data, args) if arrays.is_tensor(x)]


def _records_before_dispatch() -> Any:
    torch = sys.modules["torch"]
    return torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch)


def is_recorded(args: Sequence[Any]) -> bool:
    """Whether PyTorch is taking down the operators that run, as make_fx, export and jit.trace do."""
    tensors = _tensors(args)
    if not tensors:
        return False
    torch = sys.modules["torch"]
    if torch._C._is_tracing():
        raise Error("torch.jit.trace cannot record a wavefuse call; use torch.compile", "unsupported")
    stand_ins = torch._subclasses.FakeTensor, torch._subclasses.functional_tensor.FunctionalTensor
    for x in tensors:
        if arrays.has_own_operators(x) and not isinstance(x, stand_ins):
            raise Error(f"a {type(x).__name__} has operators of its own; pass a plain tensor", "unsupported")
    has_mode = torch._C._len_torch_dispatch_stack() or _records_before_dispatch()
    return has_mode or any(isinstance(x, stand_ins) for x in tensors)


def torch_probes(args: Sequence[Any], makes_floats: bool) -> tuple[Probe, ...]:
    """Refuses a call that would cut a gradient's path. The probes hold while PyTorch's modes stay as they are."""
    tensors = _tensors(args)
    if not tensors:
        return ()
    torch = sys.modules["torch"]
    forward_ad = torch.autograd.forward_ad
    modes = [
        torch._C._len_torch_dispatch_stack,
        torch._C._is_tracing,
        torch._C._is_torch_function_mode_enabled,
    ]
    if torch._C._is_torch_function_mode_enabled():
        modes.append(_records_before_dispatch)
    needs_gradient = makes_floats and any(x.requires_grad for x in tensors)
    if needs_gradient:
        modes.append(torch.is_grad_enabled)
    is_forward = forward_ad._current_level >= 0
    has_tangent = is_forward and any(forward_ad.unpack_dual(x).tangent is not None for x in tensors)
    if (needs_gradient and torch.is_grad_enabled()) or (makes_floats and has_tangent):
        raise Error(
            "an argument requires a gradient, and a wavefuse call has none: call it under torch.no_grad(), "
            "detach() the argument, or wrap the call in a torch.autograd.Function",
            "unsupported",
        )
    outside_forward_ad = vars(forward_ad).get, ("_current_level",), -1
    return *((mode, (), mode()) for mode in modes), outside_forward_ad


def _host_memory(x: Any) -> Any:
    """Where an argument's elements are, as a NumPy array."""
    if isinstance(x, np.ndarray):
        return x
    found = arrays.borrow(x)
    assert found
    shape, strides, size = found.layout.shape, found.layout.strides, found.layout.dtype.bytes
    memory: Any = (ctypes.c_char * (arrays.extent(shape, strides) * size)).from_address(found.pointer)
    return np.ndarray(shape, f"V{size}", memory, strides=[stride * size for stride in strides])


def before_writes(
    args: Sequence[Any], written: Sequence[int], is_staged: bool
) -> Callable[[tuple[Any, ...]], None] | None:
    """What must precede each launch that writes these of the arrays among `args`."""
    found = {place: x.layout for place, x in enumerate(map(arrays.borrow, args)) if x}
    targets = [place for number, place in enumerate(found) if number in written]
    tensors = [place for place in targets if found[place].family == "torch"]
    # The library refuses buffers that overlap, but it cannot tell from a copy.
    copied = [place for place, x in found.items() if is_staged or (x.family == "numpy" and not x.writable)]
    pairs = [(a, b) for a in targets for b in copied if a != b]
    tell_autograd: Any = sys.modules["torch"]._C._increment_version if tensors else None

    def prepare(args: tuple[Any, ...]) -> None:
        for a, b in pairs:
            if np.shares_memory(_host_memory(_data(args[a])), _host_memory(_data(args[b]))):
                raise Error(f"argument {a} is written and overlaps argument {b}; pass a copy of one", "alias")
        if tensors:
            tell_autograd([_data(args[place]) for place in tensors])

    return prepare if tensors or pairs else None
