"""Recording: a Trace, and the Tensors and Sizes that stand for its values.

The C builder's errors are sticky. Here the call that fails raises at once, so the traceback names the line.
"""

from __future__ import annotations

import math
import operator
import os
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from ._library import (
    FIRST_DYNAMIC_SIZE,
    OPS,
    CompileOptions,
    Error,
    TensorType,
    c_array,
    lib,
    take_bytes,
)
from .devices import Device
from .dtypes import BY_CODE, DType, as_dtype, bool_, f32
from .program import Program, compile_flags

Extent: TypeAlias = "int | Size"
Operand: TypeAlias = "Tensor | Size | float"


class Trace:
    """A graph under construction. `@wavefuse.jit` makes one for you; build one by hand for a Program."""

    def __init__(self, handle: int | None = None) -> None:
        self._handle = handle or lib.wf_trace_new()
        self._assigned: dict[int, Tensor] = {}  # an input's value in C -> the Tensor that was assigned to
        weakref.finalize(self, lib.wf_trace_free, self._handle)

    @classmethod
    def parse(cls, text: str, file: str = "<text>") -> Trace:
        handle, data = c_void_p(), text.encode()
        lib.wf_trace_parse(data, len(data), os.fsencode(file), byref(handle))
        return cls(handle.value)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Trace:
        return cls.parse(Path(path).read_text(), os.fspath(path))

    def dim(self, name: str, default: int) -> Extent:
        """A size that each launch chooses."""
        return self._size(lib.wf_dim(self._handle, name.encode(), _int64(default)))

    def input(
        self, name: str, dtype: object, shape: Sequence[Extent], strides: Sequence[Extent] | None = None
    ) -> Tensor:
        layout = len(shape), self._tokens(shape), self._strides(strides, len(shape))
        x = self._record(lib.wf_input, name.encode(), as_dtype(dtype).code, *layout)
        x._input = x._value
        return x

    def scalar(self, name: str, dtype: object = f32, default: float = 0) -> Tensor:
        """A number that each launch chooses."""
        kind = as_dtype(dtype)
        return self._record(lib.wf_scalar, name.encode(), kind.code, kind.number(default).i)

    def constant(self, x: Operand) -> Tensor:
        """A number or a size as a value. A Tensor comes back as it is."""
        if isinstance(x, Tensor):
            return x
        if isinstance(x, Size):
            return self._record(lib.wf_size_value, self._token(x))
        if hasattr(x, "item") and getattr(x, "shape", None) == () and hasattr(x, "__array_interface__"):
            x = x.item()
        if isinstance(x, float):
            return self._record(lib.wf_float, x)
        if isinstance(x, int):
            number = self._record(lib.wf_int, _int64(x))
            return number.cast(bool_) if isinstance(x, bool) else number
        raise TypeError(f"{type(x).__name__} cannot be an operand; pass arrays as arguments of the function")

    def iota(self, shape: Sequence[Extent], axis: int = -1) -> Tensor:
        return self._record(lib.wf_iota, len(shape), self._tokens(shape), axis)

    def apply(self, op: str, *operands: Operand) -> Tensor:
        """An operation of one, two or three operands, by its name in trace text."""
        function = (lib.wf_unary, lib.wf_binary, lib.wf_ternary)[len(operands) - 1]
        return self._record(function, OPS[op], *map(self._value, operands))

    def cast(self, x: Operand, dtype: object) -> Tensor:
        return self.constant(x).cast(dtype)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return self._record(lib.wf_concat, len(parts), c_array(c_uint64, [*map(self._value, parts)]), axis)

    def output(self, name: str, x: Operand, strides: Sequence[Extent] | None = None) -> None:
        x = self.constant(x)
        lib.wf_output(self._handle, name.encode(), self._value(x), self._strides(strides, x.ndim))
        lib.wf_trace_status(self._handle)

    def store(
        self, target: Tensor, x: Operand, index: Tensor | None = None, accumulate: bool = False
    ) -> None:
        """Writes into an input, or into the rows `index` of it. The trace still reads what it held before."""
        self._store(target._input or self._value(target), self._value(x), self._value(index), accumulate)

    def _store(self, destination: int, value: int, index: int, accumulate: bool) -> None:
        if index:
            (lib.wf_store_add_at if accumulate else lib.wf_store_at)(self._handle, destination, index, value)
        elif accumulate:
            raise Error("accumulate needs an index; for a whole tensor, store target + x", "argument")
        else:
            lib.wf_store(self._handle, destination, value)
        lib.wf_trace_status(self._handle)

    def stored(self, target: Tensor) -> Tensor:
        """An input as the stores so far leave it."""
        if target._input in self._assigned:
            return self._tensor(self._value(target))
        return self._record(lib.wf_stored, target._input or self._value(target))

    def compile(self, target: str | Device | None = None, **options: int) -> Program:
        """`options` are fast_math, batch_invariant, autotune, unfused, no_cache, link_with_comgr and compute_units.

        A Device gives both the target and the default for compute_units.
        """
        units = operator.index(options.get("compute_units") or 0)
        if not 0 <= units < 2**32:
            raise Error(f"compute_units is {units}; give the chip's count", "argument")
        if isinstance(target, Device):
            units, target = units or target.compute_units, target.target
        self._store_assigned()
        handle = c_void_p()
        settings = CompileOptions(flags=compile_flags(options), compute_units=units)
        settings.target = None if target is None else target.encode()
        lib.wf_compile(self._handle, byref(settings), byref(handle))
        return Program(handle.value or 0)

    def __str__(self) -> str:
        self._store_assigned()
        text = c_void_p()
        lib.wf_trace_print(self._handle, byref(text))
        return take_bytes(text).decode()

    def _store_assigned(self) -> None:
        while self._assigned:
            x = self._assigned.pop(next(iter(self._assigned)))
            self.store(x, x)

    def _record(self, function: Any, *args: object) -> Tensor:
        value = function(self._handle, *args)
        if not value:
            lib.wf_trace_status(self._handle)
        return self._tensor(value)

    def _tensor(self, value: int) -> Tensor:
        return Tensor(self, value)

    def _extent(self, token: int) -> Extent:
        return Size(self, token) if token >= FIRST_DYNAMIC_SIZE else token

    def _value(self, x: Operand | None) -> int:
        if x is None:
            return 0
        x = self.constant(x)
        if x._scattered:
            raise Error(
                "an input cannot be read after an indexed assignment; read it before, or use stored()"
            )
        return x._value

    def _size(self, token: int) -> Extent:
        lib.wf_trace_status(self._handle)
        return self._extent(token)

    def _size_op(self, op: str, a: Extent, b: Extent) -> Extent:
        return self._size(lib.wf_size_op(self._handle, OPS[op], self._token(a), self._token(b)))

    def _token(self, size: Extent) -> int:
        if isinstance(size, Size):
            if size.trace is not self:
                raise Error("this size belongs to another trace", "handle")
            return size._token
        if abs(operator.index(size)) >= FIRST_DYNAMIC_SIZE:
            raise Error(f"the size {size} is too large", "limit")
        return operator.index(size)

    def _tokens(self, sizes: Sequence[Extent]) -> Any:
        return c_array(c_int64, [self._token(size) for size in sizes])

    def _strides(self, strides: Sequence[Extent] | None, rank: int) -> Any:
        if strides is not None and len(strides) != rank:
            raise Error(f"{len(strides)} strides for {rank} axes", "shape")
        return None if strides is None else self._tokens(strides)


def _int64(number: int) -> int:
    if not -(1 << 63) <= number < 1 << 63:
        raise Error(f"{number} does not fit 64 bits")
    return number


def _size_operator(op: str, reflected: bool = False) -> Callable[[Size, Any], Any]:
    def method(self: Size, other: Any) -> Any:
        a, b = (other, self) if reflected else (self, other)
        if isinstance(other, int | Size) and op != "div":
            return self.trace._size_op(op, a, b)
        return self.trace.apply(op, a, b)

    return method


class Size:
    """A size that is known only at launch. Two are equal when they stand for the same formula."""

    __slots__ = ("_token", "trace")

    def __init__(self, trace: Trace, token: int) -> None:
        self.trace, self._token = trace, token

    __add__, __radd__ = _size_operator("add"), _size_operator("add", True)
    __sub__, __rsub__ = _size_operator("sub"), _size_operator("sub", True)
    __mul__, __rmul__ = _size_operator("mul"), _size_operator("mul", True)
    __floordiv__, __rfloordiv__ = _size_operator("floordiv"), _size_operator("floordiv", True)
    __truediv__, __rtruediv__ = _size_operator("div"), _size_operator("div", True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and (self.trace, self._token) == (other.trace, other._token)

    def __hash__(self) -> int:
        return self._token

    def __bool__(self) -> NoReturn:
        raise TypeError("a dynamic size is not known while tracing")

    def __repr__(self) -> str:
        return "<dynamic>"


def _operator(op: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        return self.trace.apply(op, other, self) if reflected else self.trace.apply(op, self, other)

    return method


def _in_place(op: str) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        self[...] = self.trace.apply(op, self, other)
        return self

    return method


def _reduction(op: str) -> Callable[..., Tensor]:
    def method(self: Tensor, axis: int = -1) -> Tensor:
        """Over one axis, which stays with size 1."""
        return self.trace._record(lib.wf_reduce, OPS[op], self.trace._value(self), axis)

    return method


def _spread(items: tuple[Any, ...]) -> Sequence[Any]:
    """Lets a method take f(a, b) and f([a, b]) alike."""
    return items[0] if len(items) == 1 and isinstance(items[0], Sequence) else items


class Tensor:
    """A value in a trace: a dtype and a shape, but no data."""

    __slots__ = ("_input", "_is_view", "_scattered", "_value", "dtype", "shape", "trace")
    __array_ufunc__ = None  # so that NumPy scalars defer to our reflected operators

    def __init__(self, trace: Trace, value: int) -> None:
        kind = TensorType()
        lib.wf_value_type(trace._handle, value, byref(kind))
        self.trace, self._value = trace, value
        self.dtype: DType = BY_CODE[kind.dtype]
        self.shape: tuple[Extent, ...] = tuple(map(trace._extent, kind.shape[: kind.rank]))
        self._input = 0  # the input that an assignment to this Tensor writes
        self._is_view = self._scattered = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    __add__, __radd__, __iadd__ = _operator("add"), _operator("add", True), _in_place("add")
    __sub__, __rsub__, __isub__ = _operator("sub"), _operator("sub", True), _in_place("sub")
    __mul__, __rmul__, __imul__ = _operator("mul"), _operator("mul", True), _in_place("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operator("div"), _operator("div", True), _in_place("div")
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __ifloordiv__ = _in_place("floordiv")
    __mod__, __rmod__, __imod__ = _operator("mod"), _operator("mod", True), _in_place("mod")
    __pow__, __rpow__, __ipow__ = _operator("pow"), _operator("pow", True), _in_place("pow")
    __and__, __rand__, __iand__ = _operator("bit_and"), _operator("bit_and", True), _in_place("bit_and")
    __or__, __ror__, __ior__ = _operator("bit_or"), _operator("bit_or", True), _in_place("bit_or")
    __xor__, __rxor__, __ixor__ = _operator("bit_xor"), _operator("bit_xor", True), _in_place("bit_xor")
    __lshift__, __rlshift__, __ilshift__ = _operator("shl"), _operator("shl", True), _in_place("shl")
    __rshift__, __rrshift__, __irshift__ = _operator("shr"), _operator("shr", True), _in_place("shr")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    sum, mean, argmax = _reduction("sum"), _reduction("mean"), _reduction("argmax")
    max, min = _reduction("max"), _reduction("min")

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.trace._record(lib.wf_matmul, self.trace._value(self), self.trace._value(other))

    def __neg__(self) -> Tensor:
        return self.trace.apply("neg", self)

    def __abs__(self) -> Tensor:
        return self.trace.apply("abs", self)

    def __invert__(self) -> Tensor:
        if self.dtype is bool_:
            return self.trace.apply("logical_not", self)
        return self ^ self.trace.constant(-1).cast(self.dtype)

    def __bool__(self) -> NoReturn:
        raise TypeError("a traced value is not known until the kernel runs; use wavefuse.where, not if")

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}{list(self.shape)})"

    def cast(self, dtype: object) -> Tensor:
        """The one operation that rounds to a narrow float."""
        return self.trace._record(lib.wf_cast, self.trace._value(self), as_dtype(dtype).code)

    def named(self, name: str) -> Tensor:
        """Gives this tensor back, with a name for printed traces and plans. One that is taken gets a number."""
        if "\0" in name:
            raise Error("a name may not hold a NUL")
        lib.wf_name(self.trace._handle, self.trace._value(self), name.encode())
        lib.wf_trace_status(self.trace._handle)
        return self

    def reshape(self, *shape: Extent | Sequence[Extent]) -> Tensor:
        sizes = list(_spread(shape))
        if sizes.count(-1) == 1 and 0 not in sizes:
            known: Any = math.prod(size for size in sizes if size != -1)
            sizes[sizes.index(-1)] = math.prod(self.shape) // known
        return self._view(lib.wf_reshape, len(sizes), self.trace._tokens(sizes))

    def permute(self, *axes: int | Sequence[int]) -> Tensor:
        order = _spread(axes)
        return self._view(lib.wf_permute, len(order), c_array(c_int, order))

    @property
    def T(self) -> Tensor:
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        return self.swapaxes(-2, -1)

    def swapaxes(self, first: int, second: int) -> Tensor:
        if not all(-self.ndim <= axis < self.ndim for axis in (first, second)):
            raise Error(f"{self!r} has no axes {first} and {second} to swap", "shape")
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.permute(order)

    def expand(self, *shape: Extent | Sequence[Extent]) -> Tensor:
        sizes = _spread(shape)
        return self._view(lib.wf_expand, len(sizes), self.trace._tokens(sizes))

    def slice(self, axis: int, start: Extent, stop: Extent, step: int = 1) -> Tensor:
        return self._view(lib.wf_slice, axis, self.trace._token(start), self.trace._token(stop), step)

    def _view(self, function: Any, *args: object) -> Tensor:
        view = self.trace._record(function, self.trace._value(self), *args)
        view._is_view = True
        return view

    def __getitem__(self, key: Any) -> Tensor:
        """NumPy's basic indexing with positive steps, or rows by a Tensor of indices."""
        if isinstance(key, Tensor):
            return self.trace._record(lib.wf_gather, self.trace._value(self), self.trace._value(key))
        x = self
        shape: list[Extent] = []
        axes = iter(range(self.ndim))
        for item in self._one_item_per_axis(key if isinstance(key, tuple) else (key,)):
            if item is None:
                shape.append(1)
                continue
            axis = next(axes)
            x = x.slice(axis, *self._bounds(item, self.shape[axis]))
            if isinstance(item, slice):
                shape.append(x.shape[axis])
        return x.reshape(shape)

    def _one_item_per_axis(self, key: tuple[Any, ...]) -> list[Any]:
        if any(isinstance(item, Tensor | list | bool) for item in key):
            raise IndexError("only x[index] takes a tensor of indices; lists and masks are not supported")
        ellipses = [place for place, item in enumerate(key) if item is ...]
        missing = self.ndim - len([item for item in key if item is not None and item is not ...])
        if missing < 0 or len(ellipses) > 1:
            raise IndexError(f"too many indices for {self!r}")
        place = ellipses[0] if ellipses else len(key)
        return [*key[:place], *[slice(None)] * missing, *key[place + 1 :]]

    def _bounds(self, item: Any, size: Extent) -> tuple[Extent, Extent, int]:
        limit = self.trace._size_op

        def from_end(index: Extent) -> Any:
            return size + index if not isinstance(index, Size) and index < 0 else index

        def clamped(index: Extent) -> Extent:
            return limit("minimum", limit("maximum", from_end(index), 0), size)

        if not isinstance(item, slice):
            if isinstance(size, int) and isinstance(item, int) and not -size <= item < size:
                raise IndexError(f"index {item} is outside an axis of size {size}")
            return from_end(item), from_end(item) + 1, 1
        start = 0 if item.start is None else clamped(item.start)
        stop = size if item.stop is None else limit("maximum", clamped(item.stop), start)
        return start, stop, 1 if item.step is None else item.step

    def __setitem__(self, key: Any, x: Operand) -> None:
        """`t[...] = x`, which later lines see, or `t[index] = x` for rows of an input."""
        if isinstance(key, Tensor):
            if not self._input:
                raise Error("only an input can be assigned to by index")
            self.trace.store(self, x, key)
            self._scattered = True
            return
        if self._is_view or not (key is ... or (isinstance(key, slice) and key == slice(None))):
            raise IndexError(
                "part of a tensor cannot be assigned to; pass that part as an argument of its own"
            )
        value = self.trace.constant(x)
        if value.dtype is not self.dtype or not isinstance(x, Tensor):
            value = value.cast(self.dtype)
        self._value = self.trace._value(value.expand(self.shape))
        if self._input:
            self.trace._assigned[self._input] = self
