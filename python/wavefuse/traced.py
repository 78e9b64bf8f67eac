"""What a jit function sees in place of an array. It acts as that array would in NumPy or PyTorch, or raises.

A Traced is a chain of views over a Storage. A write goes back up the chain and replaces the storage's value,
and every view of it is recorded anew when it is next read.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_int
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from . import ops
from ._library import Error, c_array, lib
from .dtypes import DType, bool_, f32, i8, i64, u8
from .symbols import NUMBERS, Symbol, value_of
from .trace import Extent, Operand, Tensor, _spread

if TYPE_CHECKING:
    from .recording import Recording

_COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"


@dataclass(frozen=True)
class Store:
    value: int
    index: int  # or 0
    is_explicit: bool  # made by wavefuse.store or an indexed assignment
    accumulates: bool = False


@dataclass(eq=False)
class Storage:
    value: int  # in C
    shape: tuple[Extent, ...]
    input: int = 0  # if it is an argument
    version: int = 0
    is_scattered: bool = False
    stores: list[Store] = field(default_factory=list)
    emitted: list[Store] = field(default_factory=list)  # those that the trace has already


class View(NamedTuple):
    read: Callable[[Tensor], Tensor]  # the parent -> the view
    write: Callable[[Tensor, Tensor], Tensor] | None  # the parent and the view's new value -> the parent's
    rows: tuple[Any, int] | None = None  # the start and the step, for a slice of axis 0
    may_copy: bool = False  # it depends on the layout whether this is a view at all
    is_reshape: bool = False


def fits(number: Any, dtype: DType) -> bool:
    limits = np.iinfo(dtype.long_name)
    return bool(int(limits.min) <= number <= int(limits.max))


def _is_float(number: Any) -> bool:
    return isinstance(number, float | np.floating)


def _kind(dtype: DType) -> int:
    return 2 if dtype.is_float else int(dtype is not bool_)


def _as_float(number: Any) -> Any:
    return number._derive(float, number) if type(number) is Symbol else float(number)


def as_number(x: Any) -> Any:
    is_numpy = type(x) is not Symbol and isinstance(x, np.ndarray | np.generic) and not isinstance(x, Tensor)
    return x.item() if is_numpy and x.shape == () else x


def _fitted(number: Any, dtype: DType) -> Any:
    if not fits(number, dtype):
        raise OverflowError(f"{value_of(number)} does not fit {dtype}; cast the array to a wider dtype")
    return number


def _operator(op: str, reflected: bool = False) -> Callable[[Traced, Any], Any]:
    def method(self: Traced, other: Any) -> Tensor:
        other = as_number(other)
        if not isinstance(other, Tensor) and isinstance(other, NUMBERS):
            if op == "pow" and not reflected and (power := self._special_power(other)) is not None:
                return power
            other = self._meet(op, other, reflected)
        own = self._in_default_float(op, other)
        a, b = (other, own) if reflected else (own, other)
        if op in _COMPARISONS and (common := self._compared_in(other)):
            a, b = self.trace.cast(a, common), self.trace.cast(b, common)
        result = self.trace.apply(op, a, b)
        if isinstance(b, Tensor) and not result.dtype.is_float:
            self._check_integers(op, b)
        if op == "mod" and result.dtype.is_float and self.trace.family == "torch":
            return ops.where(ops.eq(result, 0), ops.mul(ops.cast(a, result.dtype), 0), result)  # a's sign
        return result

    return method


def _in_place(op: str) -> Callable[[Traced, Any], Any]:
    compute = _operator(op)

    def method(self: Traced, other: Any) -> Any:
        result = compute(self, other)
        if self._is_numpy_scalar:
            return result
        if _kind(result.dtype) > _kind(self.dtype):
            raise TypeError(f"{op} gives {result.dtype}, which cannot go into {self.dtype} in place; cast it")
        self._assign(result)
        return self

    return method


def _operators(op: str) -> tuple[Any, Any, Any]:
    return _operator(op), _operator(op, True), _in_place(op)


def _reduction(op: str) -> Callable[..., Any]:
    along = getattr(Tensor, op)

    def method(
        self: Traced, axis: Any = None, *, dim: Any = None, keepdims: Any = None, keepdim: Any = None
    ) -> Tensor:
        """Over the given axes, or all. They stay with size 1, unless keepdims is False."""
        axis, keep = dim if axis is None else axis, keepdim if keepdims is None else keepdims
        axes = self._axes(axis)
        kept = [1 if place in axes else size for place, size in enumerate(self.shape)]
        others = [place for place in range(self.ndim) if place not in axes]
        if len(axes) == 1:
            y = along(self, axes[0])
        else:
            sizes: list[Any] = [self.shape[place] for place in axes]
            rows = _reshape(_permute(self, others + axes), [*(kept[i] for i in others), math.prod(sizes)])
            y = _reshape(along(rows, -1), kept)
        if keep is not None and not keep:
            y = _reshape(y, [kept[place] for place in others])
        if op in ("max", "min") and axis is not None and self.trace.family == "torch":
            return _Extreme(self.trace, y._value)
        y._is_numpy_scalar = self.trace.family == "numpy" and not others and not keep
        return y  # type: ignore[no-any-return]

    return method


def _none_of(faults: Any) -> Tensor:
    return ops.logical_not(faults.sum())


def _reshape(x: Tensor, shape: Sequence[Extent]) -> Tensor:
    return x.trace._record(lib.wf_reshape, x.trace._value(x), len(shape), x.trace._tokens(shape))


def _permute(x: Tensor, order: Sequence[int]) -> Tensor:
    return x.trace._record(lib.wf_permute, x.trace._value(x), len(order), c_array(c_int, order))


def _expand(x: Tensor, shape: Sequence[Extent]) -> Tensor:
    return x.trace._record(lib.wf_expand, x.trace._value(x), len(shape), x.trace._tokens(shape))


def _slice(x: Tensor, axis: int, start: Any, stop: Any, step: int = 1) -> Tensor:
    """The bounds are in order and within the axis."""
    token = x.trace._token
    token((stop - start + (step - 1)) // step)  # so that the result's length has a Symbol
    return x.trace._record(lib.wf_slice, x.trace._value(x), axis, token(start), token(stop), step)


def _replace(x: Tensor, part: Tensor, axis: int, start: Any, stop: Any, step: int) -> Tensor:
    """x with `part` in the place of a slice."""
    if step > 1:
        before, length, after = part.shape[:axis], part.shape[axis], part.shape[axis + 1 :]
        spread = _expand(_reshape(part, [*before, length, 1, *after]), [*before, length, step, *after])
        spread = _slice(_reshape(spread, [*before, length * step, *after]), axis, 0, stop - start)
        is_kept = ops.mod(x.trace.iota(spread.shape, axis), step)
        part = ops.where(is_kept, _slice(x, axis, start, stop), spread)
    return ops.concat(_slice(x, axis, 0, start), part, _slice(x, axis, stop, x.shape[axis]), axis=axis)


class Traced(Tensor):
    __slots__ = ("_born", "_is_dense", "_is_numpy_scalar", "_latest", "_read_at", "_storage", "_views")
    trace: Recording
    _latest: int

    def __init__(self, trace: Recording, value: int) -> None:
        super().__init__(trace, value)
        self._storage = Storage(value, self.shape)
        self._views: tuple[View, ...] = ()
        self._read_at = 0  # these two are versions of the storage
        self._born: int | None = None  # when the first view that may be a copy was taken
        self._is_dense = trace.is_row_major or self.ndim < 2
        self._is_numpy_scalar = trace.family == "numpy" and not self.ndim  # `+=` gives a new one

    @property
    def _value(self) -> int:
        storage = self._storage
        if self._read_at != storage.version:
            if self._born is not None:
                self._refuse_doubt()
            if storage.is_scattered:
                raise Error(
                    "an input cannot be read after an indexed assignment; read it before, or use stored()"
                )
            self._latest, self._read_at = self._chain()[-1]._value, storage.version
        return self._latest

    @_value.setter
    def _value(self, value: int) -> None:
        self._latest = value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For isinstance. PyTorch's C++ would crash on a false torch.Tensor, so that question is refused."""
        caller = sys._getframe(1)
        if caller.f_globals.get("__package__") != __package__:
            if self.trace.family == "numpy":
                return np.ndarray
            if self.trace.family == "torch" and {"isinstance", "Tensor"} <= set(caller.f_code.co_names):
                raise TypeError("a traced value is no torch.Tensor; test for None, or for wavefuse.Tensor")
        return Traced

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("NumPy's functions cannot take a traced value; use wavefuse's")

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("a traced value cannot be copied or pickled; x * 1 makes a new one")

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a value of rank 0 has no length")
        return operator.index(self.shape[0])  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    # ---- Arithmetic ----

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floordiv")
    __mod__, __rmod__, __imod__ = _operators("mod")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("bit_and")
    __or__, __ror__, __ior__ = _operators("bit_or")
    __xor__, __rxor__, __ixor__ = _operators("bit_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("shl")
    __rshift__, __rrshift__, __irshift__ = _operators("shr")
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_operator, _COMPARISONS)
    sum, mean, max, min, argmax = map(_reduction, ("sum", "mean", "max", "min", "argmax"))

    def __matmul__(self, other: Any) -> Any:
        """A vector stands for a row on the left and a column on the right, and i8 wraps."""
        if not isinstance(other, Tensor):
            return NotImplemented
        a = _reshape(self, [1, *self.shape]) if self.ndim == 1 else self
        b = _reshape(other, [*other.shape, 1]) if other.ndim == 1 else other
        y: Any = ops.matmul(a, b)
        if not y.dtype.is_float:
            y = self.trace.cast(y, i8)
        if 1 in (self.ndim, other.ndim):
            kept = [size for size, x in zip(y.shape[-2:], (self, other), strict=True) if x.ndim > 1]
            y = _reshape(y, [*y.shape[:-2], *kept])
        return y

    def __imatmul__(self, other: Any) -> Any:
        if self.trace.family == "torch":  # it has no such operator, so Python binds the name anew
            return self @ other
        y = self @ other
        if y.shape != self.shape or _kind(y.dtype) > _kind(self.dtype):
            raise TypeError(f"matmul gives {y!r}, which cannot go into {self!r} in place")
        self._assign(y)
        return self

    def _meet(self, op: str, number: Any, reflected: bool) -> Any:
        """A Python number, as the operand that it is beside this array."""
        if _is_float(number) or isinstance(number, bool):
            return number
        if self.dtype.is_float or op == "div":
            return _as_float(number)
        is_torch = self.trace.family == "torch"
        if op == "pow" and not reflected and number < 0:
            raise ValueError("an integer cannot be raised to a negative power; cast it to a float")
        if op in ("floordiv", "mod") and is_torch and not reflected and number == 0:
            raise ZeroDivisionError("integer division by zero")
        is_exact = op in _COMPARISONS and not is_torch  # NumPy compares as it stands, but PyTorch would wrap
        return _fitted(number, i64 if is_exact or self.dtype is bool_ else self.dtype)

    def _in_default_float(self, op: str, other: Any) -> Tensor:
        """Where integers turn into floats by themselves, torch.set_default_dtype says which."""
        has_float = self.dtype.is_float or (isinstance(other, Tensor) and other.dtype.is_float)
        if has_float or self.trace.family != "torch" or not (op == "div" or _is_float(other)):
            return self
        ask = sys.modules["torch"].get_default_dtype
        self.trace.probes.add((ask, (), ask()))
        return self if f32 == ask() else self.cast(ask())

    def _check_integers(self, op: str, second: Tensor) -> None:
        """PyTorch on the CPU raises for a divisor of 0, and NumPy for a negative exponent."""
        if op in ("floordiv", "mod") and self.trace.family == "torch" and self.trace.on_host:
            self.trace.check(_none_of(ops.eq(second, 0)), "divisor")
        elif op == "pow" and self.trace.family == "numpy" and second.dtype not in (bool_, u8):
            self.trace.check(_none_of(ops.lt(second, 0)), "exponent")

    def _special_power(self, exponent: Any) -> Tensor | None:
        """Both libraries take 2 and 0.5 exactly. PyTorch's -0.5 differs from a power at -0 and -inf."""
        if self.dtype.is_float and self.trace.family == "torch" and exponent == -0.5:
            return ops.rsqrt(self)
        if self.dtype.is_float and exponent == 2:
            return ops.mul(self, self)
        return ops.sqrt(self) if self.dtype.is_float and exponent == 0.5 else None

    def _compared_in(self, other: Any) -> DType | None:
        """The narrow float that both sides are rounded to, if there is one."""
        dtype = ops.maximum(self, other).dtype if isinstance(other, Tensor) else self.dtype
        return dtype if dtype.is_float and dtype.bytes < 4 else None

    def _axes(self, axis: Any) -> list[int]:
        if axis is None or (axis in ((), []) and self.trace.family == "torch"):
            return list(range(self.ndim))
        axes = sorted(map(self._axis, axis if isinstance(axis, tuple | list) else [axis]))
        if len(set(axes)) < len(axes):
            raise Error(f"{axis} names an axis twice", "shape")
        return axes

    def _axis(self, axis: int) -> int:
        if not -self.ndim <= operator.index(axis) < self.ndim:
            raise Error(f"there is no axis {axis} in {self!r}", "shape")
        return operator.index(axis) % self.ndim

    # ---- Views ----

    def _viewed(self, view: View, is_dense: bool) -> Traced:
        x = view.read(self)
        assert isinstance(x, Traced)
        if not self._is_numpy_scalar:
            x._storage, x._views, x._read_at = self._storage, (*self._views, view), self._storage.version
            x._born = x._read_at if self._born is None and view.may_copy else self._born
        x._is_dense, x._is_numpy_scalar = is_dense, False
        return x

    def _chain(self) -> list[Tensor]:
        """What the storage holds now, and then each view of that."""
        chain = [self.trace._tensor(self._storage.value)]
        for view in self._views:
            chain.append(view.read(chain[-1]))
        return chain

    def _moves(self) -> bool:
        return not all(view.is_reshape for view in self._views) or self._born is not None

    def _refuse_doubt(self) -> NoReturn:
        raise Error(
            "an update would reach a reshape that may be a view or a copy; reshape after the update, "
            "or make it a copy with * 1",
            "unsupported",
        )

    def reshape(self, *shape: Extent | Sequence[Extent]) -> Tensor:
        sizes, old = list(_spread(shape)), self.shape
        unknown = [place for place, size in enumerate(sizes) if size == -1]
        known: Any = math.prod(size for size in sizes if size != -1)
        if len(unknown) == 1 and known != 0:
            sizes[unknown[0]] = math.prod(old) // known
        # Axes of size 1 come and go in a view of any layout.
        ours, theirs = ([n for n in map(self.trace._token, each) if n != 1] for each in (old, sizes))
        may_copy = not self._is_dense and ours != theirs and len(ours) > 1
        view = View(lambda x: _reshape(x, sizes), lambda _, y: _reshape(y, old), None, may_copy, True)
        return self._viewed(view, self._is_dense)

    def permute(self, *axes: int | Sequence[int]) -> Tensor:
        order = [self._axis(axis) for axis in _spread(axes)]
        back = sorted(range(len(order)), key=order.__getitem__)
        stays = order == sorted(order)
        self.trace.is_row_major &= stays
        return self._viewed(
            View(lambda x: _permute(x, order), lambda _, y: _permute(y, back)), stays and self._is_dense
        )

    def expand(self, *shape: Extent | Sequence[Extent]) -> Tensor:
        given = _spread(shape)
        sizes = [self.shape[i - len(given)] if size == -1 else size for i, size in enumerate(given)]
        return self._viewed(View(lambda x: _expand(x, sizes), None), False)

    def slice(self, axis: int, start: Extent, stop: Extent, step: int = 1) -> Tensor:
        axis = self._axis(axis)
        return self._sliced(axis, *self._bounds(slice(start, stop, step), self.shape[axis]))

    def _sliced(self, axis: int, start: Any, stop: Any, step: int) -> Traced:
        read = functools.partial(_slice, axis=axis, start=start, stop=stop, step=step)
        view = View(
            read, lambda x, y: _replace(x, y, axis, start, stop, step), None if axis else (start, step)
        )
        return self._viewed(view, self._is_dense and axis == 0 and step == 1)

    def _bounds(self, item: Any, size: Any) -> tuple[Any, Any, int]:
        if not isinstance(item, slice):
            index = self._integer(item)
            if not -size <= index < size:
                raise IndexError(f"index {value_of(index)} is outside an axis of size {value_of(size)}")
            start = index + size if index < 0 else index
            return start, start + 1, 1
        step = 1 if item.step is None else operator.index(item.step)
        if step < 1:
            raise ValueError(f"a slice's step must be 1 or more, not {step}")
        start, stop = (None if bound is None else self._integer(bound) for bound in (item.start, item.stop))
        by_formula = self.trace.clamps_by_formula(size, start, stop)

        def choose(function: Any, a: Any, b: Any) -> Any:
            return size._derive(function, a, b) if by_formula else function(a, b)

        def clamped(bound: Any) -> Any:
            return choose(max, bound + size, 0) if bound < 0 else choose(min, bound, size)

        start = 0 if start is None else clamped(start)
        return start, size if stop is None else choose(max, clamped(stop), start), step

    def _integer(self, x: Any) -> Any:
        if type(x) is Symbol and not _is_float(x):
            return x
        index = operator.index(x)
        return self.trace.lifted(index) if abs(index) < 1 << 48 else (1 << 48) * (1 if index > 0 else -1)

    def _select(self, key: Any) -> Traced:
        x, shape, axes = self, [], iter(range(self.ndim))
        for item in self._one_item_per_axis(key if isinstance(key, tuple) else (key,)):
            axis = 0 if item is None else next(axes)
            if item is not None and not (
                isinstance(item, slice) and item.start is item.stop is item.step is None
            ):
                x = x._sliced(axis, *self._bounds(item, self.shape[axis]))
            if item is None or isinstance(item, slice):
                shape.append(1 if item is None else x.shape[axis])
        old = x.shape
        return x._viewed(
            View(lambda y: _reshape(y, shape), lambda _, y: _reshape(y, old), is_reshape=True), x._is_dense
        )

    def __getitem__(self, key: Any) -> Tensor:
        if isinstance(key, Tensor):
            rows = functools.partial(ops.gather, index=self._rows(key)[0])
            is_view = self.trace.family == "torch" and not key.ndim
            return self._viewed(View(rows, None), False) if is_view else rows(self)
        x = self._select(key)
        has_ellipsis = any(item is ... for item in (key if isinstance(key, tuple) else (key,)))
        is_element = self.trace.family == "numpy" and not x.ndim and not has_ellipsis  # NumPy copies it
        return self.trace._tensor(x._value) if is_element else x

    def _rows(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """The indices counted from the start, and whether all are in range. The call raises if not."""
        is_mask = index.dtype is bool_ or (index.dtype.bytes == 1 and self.trace.family == "torch")
        if index.dtype.is_float or is_mask or not self.ndim:
            raise IndexError(f"{self!r} cannot be indexed by {index.dtype}; for a mask, use wavefuse.where")
        given, count = index.cast(i64), self.shape[0]
        rows = ops.where(ops.lt(given, 0), ops.add(given, count), given)
        in_range = _none_of(ops.bit_or(ops.lt(rows, 0), ops.ge(rows, count)))
        self.trace.check(in_range, "range")
        return rows, in_range

    # ---- Writes ----

    def __setitem__(self, key: Any, x: Operand) -> None:
        if self._is_numpy_scalar and not self.ndim:
            raise TypeError("a NumPy scalar cannot be assigned to")
        if not isinstance(key, Tensor):
            part = self._select(key)
            is_done = isinstance(x, Traced) and x._storage is part._storage and x._value == part._value
            if not is_done:  # as it is after x[1:] += 1
                part._assign(self._converted(x, part.ndim))
        elif key.dtype is bool_ and key.shape == self.shape[: key.ndim] and not isinstance(x, Tensor):
            mask = _reshape(key, [*key.shape, *[1] * (self.ndim - key.ndim)])
            self._assign(ops.where(mask, self._converted(x, 0), self))
        else:
            rows, in_range = self._rows(key)
            self._scatter(ops.where(in_range, rows, -1), self._converted(x, key.ndim + self.ndim - 1))

    def _converted(self, operand: Any, rank: int) -> Tensor:
        x = as_number(operand)
        if isinstance(x, Tensor):
            extra = max(x.ndim - rank, 0)
            return _reshape(x, x.shape[extra:]) if extra and all(n == 1 for n in x.shape[:extra]) else x
        if isinstance(x, NUMBERS) and self.dtype is not bool_:
            x = _as_float(x) if self.dtype.is_float else _fitted(int(x) if _is_float(x) else x, self.dtype)
        return self.trace.cast(x, self.dtype)

    def _assign(self, x: Tensor) -> None:
        if self._born is not None:
            self._refuse_doubt()
        if self._storage.is_scattered:
            raise Error("an input cannot be written again after an indexed assignment, but by index")
        value = _expand(x if x.dtype is self.dtype else x.cast(self.dtype), self.shape)
        new_rows = None
        for view, parent in zip(self._views[::-1], self._chain()[-2::-1], strict=True):
            if not view.write:
                raise Error("a view from expand() or from a tensor index cannot be written", "unsupported")
            new_rows, value = value, view.write(parent, value)
        storage = self._storage
        storage.value, storage.version = value._value, storage.version + 1
        # Rows of an argument are stored alone, so that appending to a cache does not rewrite it.
        rows = self._views[0].rows if self._views else None
        if rows and new_rows is not None and storage.input and all(s.index for s in storage.stores):
            index = ops.add(ops.mul(self.trace.iota(new_rows.shape[:1], 0).cast(i64), rows[1]), rows[0])
            storage.stores.append(Store(new_rows._value, index._value, False))
        else:
            storage.stores = [
                *(store for store in storage.stores if store.is_explicit),
                Store(storage.value, 0, False),
            ]

    def _scatter(self, rows: Tensor, x: Tensor) -> None:
        storage = self._storage
        if not storage.input or self._moves() or self.shape != storage.shape:
            raise Error("only a whole argument of the function can be assigned to by a tensor of indices")
        storage.stores.append(Store(x._value, rows._value, True))
        storage.is_scattered, storage.version = True, storage.version + 1


class _Extreme(Traced):
    """For x.max(dim), PyTorch gives a pair of values and indices. We give the values, so [0] is ambiguous."""

    __slots__ = ()

    @property
    def values(self) -> Tensor:
        return self.trace._tensor(self._value)

    def __getitem__(self, key: Any) -> Tensor:
        if not isinstance(key, tuple):
            raise TypeError("max and min give values alone here, not a pair; use .values, and argmax")
        return super().__getitem__(key)
