"""@wavefuse.jit. A call is served at one of three depths:

1. the Dispatcher has seen these exact shapes and strides, and launches without entering Python;
2. a program for this structure exists, and is only bound to the new sizes;
3. the function is traced and compiled.
"""

from __future__ import annotations

import functools
import inspect
import operator
import re
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, overload

from . import arrays
from ._library import Error
from .arrays import Layout
from .devices import Device
from .dtypes import f32, f64
from .ops import current_trace
from .program import Finish, Program, Runner, Variant, compile_flags, find_site, runner
from .strides import apply_rules, stride_rules
from .trace import Extent, Trace

from . import _native  # isort: skip (_library finds it)

Dynamic = Mapping[str, Mapping[int, str]]


class _Constant(NamedTuple):
    """Hides a keyword-only float from the Dispatcher, which would make it a run-time scalar."""

    value: float


class _Compiled(NamedTuple):
    program: Program
    finish: Finish


class Function:
    """A traced function; see `jit`."""

    def __init__(
        self, function: Callable[..., Any], device: str | None, dynamic: Dynamic, options: Mapping[str, int]
    ) -> None:
        functools.update_wrapper(self, function)
        compile_flags(options)
        self._function, self._device, self._dynamic, self._options = function, device, dynamic, options
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        if any(p.kind is p.VAR_KEYWORD for p in parameters):
            raise TypeError("a jit function cannot take **kwargs")
        for name in dynamic.keys() - self._signature.parameters.keys():
            raise TypeError(f"dynamic names {name!r}, which is not a parameter")
        self._positional = [
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
        self._keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
        self._plain_count = -1 if self._keywords else len(self._positional)
        self._programs: dict[Hashable, _Compiled] = {}
        self._call = _native.Dispatcher().call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != self._plain_count:
            args = self._flatten(args, kwargs)
        return self._call(self._specialize, args)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def inspect(self, *args: Any, target: str | None = None, **kwargs: Any) -> Variant:
        """The plan, ISA and launches for these arguments, without running anything."""
        flat = self._flatten(args, kwargs)
        layouts = _layouts(flat)
        chip = target or find_site([x for x in layouts if x], self._device).device
        return self._variant(flat, layouts, chip)[0]

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        keywords = (bound.arguments[name] for name in self._keywords)
        return *bound.args, *(_Constant(x) if isinstance(x, float) else x for x in keywords)

    def _names(self, count: int) -> list[str]:
        extra = count - len(self._positional) - len(self._keywords)
        return [*self._positional, *(f"arg{i}" for i in range(extra)), *self._keywords]

    def _specialize(self, args: tuple[Any, ...]) -> Runner:
        layouts = _layouts(args)
        present = [x for x in layouts if x]
        site = find_site(present, self._device)
        variant, finish = self._variant(args, layouts, site.device)
        return runner(variant, site, present, finish)

    def _variant(
        self, args: tuple[Any, ...], layouts: Sequence[Layout | None], target: str | Device
    ) -> tuple[Variant, Finish]:
        dims: dict[str, int] = {}
        structure: list[Hashable] = [target]
        for name, arg, x in zip(self._names(len(args)), args, layouts, strict=True):
            if x:
                structure.append((x.dtype, self._shape(name, x, dims), stride_rules(x.shape, x.strides)))
            else:
                structure.append(float if isinstance(arg, float) else arrays.constant_key(arg))
        key = tuple(structure)
        if key not in self._programs:
            trace, finish = self._record(args, layouts, dims)
            self._programs[key] = _Compiled(trace.compile(target, **self._options), finish)
        program, finish = self._programs[key]
        return Variant(program, list(dims.values())), finish

    def _shape(self, name: str, x: Layout, dims: dict[str, int]) -> tuple[int | str, ...]:
        """The shape with names for its dynamic sizes, whose values go into `dims`."""
        shape: list[int | str] = list(x.shape)
        for axis, dim in self._dynamic.get(name, {}).items():
            if not -len(shape) <= axis < len(shape):
                raise Error(f"dynamic names axis {axis} of {name}, which has {len(shape)} axes", "shape")
            if dims.setdefault(dim, x.shape[axis]) != x.shape[axis]:
                raise Error(f"{dim} is {dims[dim]}, but axis {axis} of {name} is {x.shape[axis]}", "shape")
            shape[axis] = dim
        return tuple(shape)

    def _record(
        self, args: tuple[Any, ...], layouts: Sequence[Layout | None], dims: dict[str, int]
    ) -> tuple[Trace, Finish]:
        trace, labels = Trace(), _Labels()
        sizes: dict[int | str, Extent] = {
            name: trace.dim(labels.fresh(name), value) for name, value in dims.items()
        }
        scalar_dtype = f64 if any(x and x.dtype is f64 for x in layouts) else f32
        values: list[Any] = []
        for name, arg, x in zip(self._names(len(args)), args, layouts, strict=True):
            if x:
                shape = [
                    sizes[size] if isinstance(size, str) else size for size in self._shape(name, x, dims)
                ]
                strides = apply_rules(stride_rules(x.shape, x.strides), shape)
                values.append(trace.input(labels.fresh(name), x.dtype, shape, strides))
            elif isinstance(arg, float):
                values.append(trace.scalar(labels.fresh(name), scalar_dtype))
            else:
                values.append(arg.value if isinstance(arg, _Constant) else arg)
        split = len(values) - len(self._keywords)
        token = current_trace.set(trace)
        try:
            result = self._function(*values[:split], **dict(zip(self._keywords, values[split:], strict=True)))
        finally:
            current_trace.reset(token)
        outputs, finish = _unpack(result)
        for output in outputs:
            trace.output(labels.fresh("out"), output)
        return trace, finish


class _Labels:
    """Python names as distinct names that trace text allows."""

    def __init__(self) -> None:
        self._taken = {"dim", "input", "output", "scalar", "store", "inf", "nan", "true", "false"}

    def fresh(self, name: str) -> str:
        base = label = re.sub(r"\W|^\d", "_", name, flags=re.ASCII)[:48]
        while label in self._taken:
            label = f"{base}_{len(self._taken)}{label.removeprefix(base)}"
        self._taken.add(label)
        return label


def _layouts(args: tuple[Any, ...]) -> list[Layout | None]:
    return [array.layout if array else None for array in map(arrays.borrow, args)]


def _unpack(result: Any) -> tuple[Sequence[Any], Finish]:
    """The values that a function returned, and how to put their arrays back in that form."""
    if result is None:
        return (), lambda outputs: None
    if isinstance(result, dict):
        keys = list(result)
        return list(result.values()), lambda outputs: dict(zip(keys, outputs, strict=True))
    if isinstance(result, list):
        return result, list
    if isinstance(result, tuple):
        return result, getattr(type(result), "_make", None)
    return (result,), operator.itemgetter(0)


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    device: str | None = None,
    dynamic: Dynamic | None = None,
    **options: int,
) -> Function: ...
@overload
def jit(
    *, device: str | None = None, dynamic: Dynamic | None = None, **options: int
) -> Callable[[Callable[..., Any]], Function]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    device: str | None = None,
    dynamic: Dynamic | None = None,
    **options: int,
) -> Any:
    """Traces `function` on its first call with each structure of arguments, and runs it as fused kernels.

    Arrays become inputs and floats become run-time scalars. Anything else, and a keyword-only float, is a
    constant. `device` says where arrays in host memory run. `dynamic={"x": {0: "n"}}` makes axis 0 of `x` the
    run-time size n. `options` are those of Trace.compile.
    """
    decorate = functools.partial(Function, device=device, dynamic=dynamic or {}, options=options)
    return decorate if function is None else decorate(function)
