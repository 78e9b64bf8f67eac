"""@wavefuse.jit. A call is served at one of four depths:

1. the Dispatcher has seen these exact shapes, strides and integers, and launches;
2. an earlier trace serves it, and its program is only bound to the new sizes;
3. the function is traced again, and gives a trace that has a program;
4. it is traced and compiled.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from . import arrays, hidden
from ._library import Error
from .arrays import Layout
from .devices import Device
from .ops import current_trace
from .program import Program, Variant, compile_flags, find_site
from .recording import History
from .specialization import Constant, Pattern, Request, SameAs, Specialization
from .strides import stride_rules
from .watch import NEVER

from . import _native  # isort: skip (_library finds it)

Dynamic = Mapping[str, Mapping[int, str]]
T = TypeVar("T")

_MOST_KEPT = 1024  # structures of arguments, and programs, for one function
_MOST_TRACES = 16  # for one structure


def _kept(cache: dict[Hashable, T], key: Hashable, make: Callable[[], T]) -> T:
    found = cache.get(key)
    if found is None:
        if len(cache) >= _MOST_KEPT:
            cache.clear()
        found = cache[key] = make()
    return found


def _in_dynamo() -> Any:
    """Whether torch.compile is tracing this code."""
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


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
        self._histories: dict[Hashable, History] = {}  # by the dtypes and shapes of the arrays
        self._traces: dict[Hashable, list[tuple[Specialization, Program]]] = {}  # by structure, latest first
        self._programs: dict[Hashable, Program] = {}  # by target and trace text
        self._call = _native.Dispatcher(True).call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _in_dynamo():
            from . import torch_operator

            return torch_operator.call_in_graph(self, args, kwargs)
        if current_trace.get(None):  # it becomes part of the jit function that calls it
            return self._function(*args, **kwargs)
        if kwargs or len(args) != self._plain_count:
            args = self._flatten(args, kwargs)
        try:
            return self._call(self._specialize, args)
        except Error as error:
            if error.status != "alias":
                raise
        return self._call(self._specialize, _without_repeats(args))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return functools.partial(self, instance) if _in_dynamo() else types.MethodType(self, instance)

    def inspect(self, *args: Any, target: str | None = None, **kwargs: Any) -> Variant:
        """The plan, ISA and launches for these arguments, without running anything."""
        flat = self._flatten(args, kwargs)
        layouts = _layouts(flat)
        chip = target or find_site([x for x in layouts if x], self._device).device
        return self._variant(flat, layouts, chip)[1]

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        keywords = (bound.arguments[name] for name in self._keywords)
        return *bound.args, *(Constant(x) if isinstance(x, float) else x for x in keywords)

    def _call_flat(self, function: Callable[..., Any], values: Sequence[Any]) -> Any:
        split = len(values) - len(self._keywords)
        return function(*values[:split], **dict(zip(self._keywords, values[split:], strict=True)))

    def _specialize(self, args: tuple[Any, ...]) -> object:
        if hidden.is_recorded(args):
            from . import torch_operator

            return functools.partial(torch_operator.record, self), (NEVER,)
        layouts = _layouts(args)
        present = [x for x in layouts if x]
        site = find_site(present, self._device)
        found, variant, values = self._variant(args, layouts, site.device)
        return found.bind(variant, site, args, present, values)

    def _variant(
        self, args: Sequence[Any], layouts: Sequence[Layout | None], target: str | Device
    ) -> tuple[Specialization, Variant, list[Any]]:
        request, history = self._request(args, layouts)
        structure: list[Any] = [
            pattern
            or (isinstance(x, float) or type(x) if place in request.inputs else arrays.constant_key(x))
            for place, (x, pattern) in enumerate(zip(args, request.patterns, strict=True))
        ]
        first = request.first_array
        traces = _kept(self._traces, (target, first and (first.family, first.memory), *structure), list)
        for found, program in traces.copy():
            if (values := found.values_for(request.inputs)) is not None:
                with contextlib.suppress(Error):  # these sizes break a condition of the trace
                    return found, Variant(program, found.dims(values)), values
        found = self._trace(request, history)
        text = re.sub(r"^(dim \S+) = \d+", r"\1", str(found.trace), flags=re.MULTILINE)
        program = _kept(self._programs, (target, text), lambda: found.trace.compile(target, **self._options))
        traces[:] = [(found, program), *traces[: _MOST_TRACES - 1]]
        values = found.trace.formulas.values
        return found, Variant(program, found.dims(values)), values

    def _trace(self, request: Request, history: History) -> Specialization:
        constants = [x for x, pattern in zip(request.args, request.patterns, strict=True) if not pattern]
        return Specialization(request, history, [self._function, *constants])

    def _request(self, args: Sequence[Any], layouts: Sequence[Layout | None]) -> tuple[Request, History]:
        """An integer or a stride is a constant until it is seen to change. A float never is."""
        extra = len(args) - len(self._positional) - len(self._keywords)
        names = [*self._positional, *(f"arg{i}" for i in range(extra)), *self._keywords]
        inputs: dict[Hashable, Any] = {}
        shapes = [
            x and (x.dtype, self._shape(name, x, inputs)) for name, x in zip(names, layouts, strict=True)
        ]
        history = _kept(self._histories, tuple(shapes), History)
        patterns: list[Pattern | None] = []
        for place, (arg, x, shape) in enumerate(zip(args, layouts, shapes, strict=True)):
            patterns.append(x and shape and Pattern(*shape, _strides(place, x, history, inputs)))
            is_integer = type(arg) in (int, np.int64, np.int32)
            if isinstance(arg, float) or (is_integer and history.changes(place, arg)):
                inputs[place] = arg
        function, first = (
            functools.partial(self._call_flat, self._function),
            next(filter(None, layouts), None),
        )
        return Request(function, names, args, patterns, inputs, first), history

    def _shape(self, name: str, x: Layout, dims: dict[Hashable, Any]) -> tuple[int | str, ...]:
        """The shape with names for its dynamic sizes, whose values go into `dims`."""
        shape: list[int | str] = list(x.shape)
        for axis, dim in self._dynamic.get(name, {}).items():
            if not -len(shape) <= axis < len(shape):
                raise Error(f"dynamic names axis {axis} of {name}, which has {len(shape)} axes", "shape")
            if dims.setdefault(dim, x.shape[axis]) != x.shape[axis]:
                raise Error(f"{dim} is {dims[dim]}, but axis {axis} of {name} is {x.shape[axis]}", "shape")
            shape[axis] = dim
        return tuple(shape)


def _strides(place: int, x: Layout, history: History, dims: dict[Hashable, Any]) -> Any:
    """The rules for an array's strides, with the name of a dim for each stride that changes."""
    rules: list[Any] = list(stride_rules(x.shape, x.strides) or ())
    for axis, rule in enumerate(rules):
        if isinstance(rule, int) and rule > 1 and history.changes((place, axis), rule):
            rules[axis] = f"stride {place} {axis}"
            dims[rules[axis]] = rule
    return tuple(rules) or None


def _layouts(args: Sequence[Any]) -> list[Layout | None]:
    return [array.layout if array else None for array in map(arrays.borrow, args)]


def _without_repeats(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """An array that comes twice is one input, so that a write through one name shows through the other."""
    first: dict[Hashable, int] = {}
    found = list(map(arrays.borrow, args))
    places = [first.setdefault(x[:2], place) if x else place for place, x in enumerate(found)]
    return tuple(
        x if place == own else SameAs(place) for own, (place, x) in enumerate(zip(places, args, strict=True))
    )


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

    It gives what `function` gives on the arrays themselves, or raises; docs/python.md has the exceptions.
    `device` says where arrays in host memory run. `dynamic={"x": {0: "n"}}` makes axis 0 of `x` the
    run-time size n. `options` are those of Trace.compile.
    """
    decorate = functools.partial(Function, device=device, dynamic=dynamic or {}, options=options)
    return decorate if function is None else decorate(function)
