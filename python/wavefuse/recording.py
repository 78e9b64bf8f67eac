"""The Trace under a jit function: how its numbers become literals, scalars and dims, and its writes stores."""

from __future__ import annotations

import enum
import operator
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._library import FIRST_DYNAMIC_SIZE, OPS, Error, lib
from .dtypes import DType, as_dtype, bool_, f32, f64, i64
from .symbols import NUMBERS, Formulas, Symbol, value_of
from .trace import Extent, Operand, Tensor, Trace
from .traced import Storage, Store, Traced, as_number, fits
from .watch import Probe

_SIZE_OPS: dict[Any, str] = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.floordiv: "floordiv",
    min: "minimum",
    max: "maximum",
}


class Sizes(enum.Enum):
    """How general a trace's sizes are. Where shapes do not match under one, the next is tried."""

    CLAMPED = enum.auto()  # a constant bound of a slice is clamped by a formula, which serves every size
    GUARDED = enum.auto()  # it is clamped as in this call, under a guard
    FIXED = enum.auto()  # no size is dynamic, and the function gets plain numbers


class History:
    """The numbers that earlier traces of a function met, to learn which of them change."""

    def __init__(self) -> None:
        self._first: dict[Hashable, str] = {}
        self._changed: set[Hashable] = set()

    def changes(self, where: Hashable, value: object) -> bool:
        if self._first.setdefault(where, repr(value)) != repr(value):
            self._changed.add(where)
        return where in self._changed


class Check(NamedTuple):
    """An extra result, by which a call finds a fault that depends on data."""

    value: Tensor
    kind: str  # of the fault, if the value is not true throughout


class Recording(Trace):
    def __init__(self, family: str, on_host: bool, has_f64: bool, history: History, sizes: Sizes) -> None:
        super().__init__()
        self.family, self.on_host, self.sizes = family, on_host, sizes
        self.formulas = Formulas()
        self.dim_places: list[int] = []  # the formula of each dim, in order
        self.dim_signs: list[int] = []
        self.scalars: dict[tuple[int, DType], Tensor] = {}  # by formula and dtype, in order
        self.checks: list[Check] = []
        self.probes: set[Probe] = set()  # for the settings that its operations have read
        self.is_row_major = True  # while every array and every result is surely laid out so
        self.storages: list[Storage] = []
        self._float = f64 if has_f64 else f32
        self._history, self._literals = history, 0
        self._token_at: dict[int, int] = {}
        self._symbols: dict[int, Symbol] = {}
        self._labels = {"dim", "input", "output", "scalar", "store", "inf", "nan", "true", "false"}

    def label(self, name: str) -> str:
        """A Python name as a new name that trace text allows."""
        base = label = re.sub(r"\W|^\d", "_", name, flags=re.ASCII)[:48]
        number = len(self._labels)
        while label in self._labels:
            label, number = f"{base}_{number}", number + 1
        self._labels.add(label)
        return label

    def argument(self, name: str, dtype: DType, shape: Sequence[Extent], strides: Any) -> Traced:
        x = self.input(self.label(name), dtype, shape, strides)
        assert isinstance(x, Traced)
        x._storage.input, x._is_dense, x._is_numpy_scalar = x._value, strides is None, False
        self.is_row_major &= strides is None
        self.storages.append(x._storage)
        return x

    def result(self, x: Any) -> Tensor:
        y = self.cast(x, f64) if isinstance(x, float) else self.constant(x)
        self.output(self.label("out"), y)
        return y

    def check(self, value: Tensor, kind: str) -> None:
        if all(value._value != check.value._value for check in self.checks):
            self.checks.append(Check(value, kind))

    def emit_stores(self) -> None:
        for storage in self.storages:
            self._emit_new_stores(storage)

    def _emit_new_stores(self, storage: Storage) -> None:
        if storage.stores[: len(storage.emitted)] != storage.emitted:
            raise Error("after stored(), an argument can be written only by index")
        for store in storage.stores[len(storage.emitted) :]:
            self._store(storage.input, store.value, store.index, store.accumulates)
        storage.emitted = list(storage.stores)
        lib.wf_trace_status(self._handle)

    def stored(self, target: Tensor) -> Tensor:
        assert isinstance(target, Traced)
        if not target._storage.input or target.shape != target._storage.shape or target._moves():
            raise Error("stored() takes a whole argument of the function; take views afterwards")
        self._emit_new_stores(target._storage)
        return self._record(lib.wf_stored, target._storage.input)

    def store(
        self, target: Tensor, x: Operand, index: Tensor | None = None, accumulate: bool = False
    ) -> None:
        assert isinstance(target, Traced)
        if not target._storage.input or target.shape != target._storage.shape or target._moves():
            raise Error("only a whole argument of the function can be stored to")
        if isinstance(x, NUMBERS):
            x = self.constant(self._operand(x, [target]))
        target._storage.stores.append(Store(self._value(x), self._value(index), True, accumulate))

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        axis = operator.index(axis)
        lengths: list[Any] = [x.shape[axis] for x in parts if -x.ndim <= axis < x.ndim]
        self._token(sum(lengths))
        return super().concat(parts, axis)

    # ---- Numbers as operands ----

    def place_of(self, x: Any) -> int:
        if type(x) is not Symbol:
            return self.formulas.constant(x, varies=False)
        if x.trace is not self:
            raise Error("this number belongs to another trace", "handle")
        return x.place

    def lifted(self, x: Any) -> Any:
        """A number that was another one at this point of an earlier trace becomes a Symbol.

        It comes from a global, say, or from math.sqrt of an argument. The function is then traced for each
        value, but the traces are alike and share one program.
        """
        if isinstance(x, bool) or not isinstance(x, NUMBERS):
            return x
        self._literals += 1
        changes = not isinstance(x, Symbol) and self._history.changes(f"literal {self._literals}", x)
        return Symbol(self, self.formulas.constant(x, varies=True)) if changes else x

    def apply(self, op: str, *operands: Operand) -> Tensor:
        tensors = [x for x in operands[op == "where" :] if isinstance(x, Tensor)]
        if any(isinstance(x, Tensor) for x in operands):
            operands = tuple(self._operand(x, tensors) for x in operands)
        return super().apply(op, *operands)

    def _operand(self, number: Any, tensors: Sequence[Tensor]) -> Any:
        x = self.lifted(as_number(number))
        if type(x) is not Symbol:
            return x
        if isinstance(x.value, float | np.floating):
            return self._scalar(x, f64 if any(t.dtype is f64 for t in tensors) else f32)
        dtypes = [t.dtype for t in tensors if not t.dtype.is_float and t.dtype is not bool_]
        return self._scalar(x, i64) if all(fits(x, dtype) for dtype in (i64, *dtypes)) else x.fixed()

    def _scalar(self, x: Symbol, dtype: DType) -> Tensor:
        key = self.place_of(x), dtype
        if key not in self.scalars:
            self.scalars[key] = self.scalar(self.label("number"), dtype)
        return self.scalars[key]

    def constant(self, x: Operand) -> Tensor:
        if type(x) is not Symbol:
            return super().constant(x)
        if isinstance(x.value, float | np.floating):
            return self._scalar(x, self._float)
        return self._record(lib.wf_size_value, self._token(x))

    def cast(self, x: Operand, dtype: object) -> Tensor:
        number = self.lifted(x) if not isinstance(x, Tensor) else x
        if type(number) is Symbol:
            is_float = isinstance(number.value, float | np.floating)
            wide = f32 if as_dtype(dtype) is f32 else f64
            number = self._scalar(number, wide if is_float else i64) if is_float or fits(number, i64) else x
        return super().cast(value_of(number), dtype)

    # ---- Numbers as sizes ----

    def clamps_by_formula(self, size: Extent, *bounds: object) -> bool:
        return self.sizes is Sizes.CLAMPED and type(size) is Symbol and Symbol not in map(type, bounds)

    def named_dim(self, name: str, source: Hashable, value: int) -> Symbol:
        x = Symbol(self, self.formulas.input(source, value))
        self._token(x, name)
        return x

    def _token(self, size: Extent, name: str = "size") -> int:
        if type(size) is not Symbol:
            return super()._token(size)
        if self.sizes is Sizes.FIXED or not isinstance(size.value, int | np.integer):
            return super()._token(operator.index(size))
        if self.place_of(size) not in self._token_at:
            token = self._token_at[size.place] = self._formula(size, name)
            self._symbols.setdefault(token, size)
        return self._token_at[size.place]

    def _formula(self, size: Symbol, name: str) -> int:
        """Sums and products stay formulas, so that equal sizes are seen to be equal. All else is a new dim."""
        step = self.formulas.steps.get(size.place)
        if step and step.function in _SIZE_OPS:
            op, (a, b) = _SIZE_OPS[step.function], map(self._token_of_place, step.operands)
        else:
            sign = -1 if size < 0 else 1
            op, a, b = "mul", sign, lib.wf_dim(self._handle, self.label(name).encode(), sign * size.value)
            self.dim_places.append(size.place)
            self.dim_signs.append(sign)
        token: int = lib.wf_size_op(self._handle, OPS[op], a, b)
        lib.wf_trace_status(self._handle)
        return token

    def _token_of_place(self, place: int) -> int:
        return self._token(
            self.formulas.values[place] if place in self.formulas.literals else Symbol(self, place)
        )

    def _extent(self, token: int) -> Extent:
        if token < FIRST_DYNAMIC_SIZE:
            return token
        if token not in self._symbols:
            raise Error("a size of this result is not known while tracing", "shape")
        return self._symbols[token]

    def _tensor(self, value: int) -> Tensor:
        return Traced(self, value)
