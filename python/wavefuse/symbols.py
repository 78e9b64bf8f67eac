"""Python numbers that differ from call to call: float arguments, integers that change, and dynamic sizes.

A Symbol acts as the number that it is in the call being traced. Its arithmetic is written down, and Python
does it again for each later call, so the precision and the errors are Python's own. Whatever needs the number
itself, such as an `if`, leaves a guard: the trace serves only the calls that get the same answer.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .trace import Size, Tensor

if TYPE_CHECKING:
    from .recording import Recording

NUMBERS = int, float, np.integer, np.floating, np.bool_


class Step(NamedTuple):
    result: int  # these are places in Formulas.values
    function: Callable[..., Any]
    operands: tuple[int, ...]
    is_guard: bool


class Formulas:
    """The arithmetic and the guards of one trace, over a list of values: inputs, constants and results."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.steps: dict[int, Step] = {}  # by result
        self.inputs: dict[int, Hashable] = {}  # a place, and what a call puts there
        self.on_floats: set[int] = set()  # the places that depend on a float argument
        self.literals: set[int] = set()  # the constants that other traces are expected to share
        self._known: dict[Hashable, int] = {}

    def input(self, source: Hashable, value: Any) -> int:
        place = len(self.values)
        self.values.append(value)
        self.inputs[place] = source
        if isinstance(value, float):
            self.on_floats.add(place)
        return place

    def constant(self, value: Any, varies: bool) -> int:
        place = self._known.setdefault((type(value).__name__, repr(value), varies), len(self.values))
        if place == len(self.values):
            self.values.append(value)
        if not varies:
            self.literals.add(place)
        return place

    def compute(self, function: Callable[..., Any], operands: tuple[int, ...], is_guard: bool) -> int:
        key = function, operands, is_guard
        if key not in self._known:
            self.values.append(function(*(self.values[place] for place in operands)))
            place = self._known[key] = len(self.values) - 1
            self.steps[place] = Step(place, function, operands, is_guard)
            if self.on_floats.intersection(operands):
                self.on_floats.add(place)
        return self._known[key]

    def evaluate(self, inputs: Any, steps: Sequence[Step] | None = None) -> list[Any] | None:
        """The values for another call, or None if a guard fails. `inputs` has an item for each source."""
        values = self.values.copy()
        for place, source in self.inputs.items():
            values[place] = inputs[source]
        return values if run(list(self.steps.values()) if steps is None else steps, values) else None

    def steps_for(self, places: Iterable[int]) -> list[Step]:
        """The guards, and the steps that they and these places need."""
        needed, steps = set(places), []
        for step in reversed(self.steps.values()):
            if step.is_guard or step.result in needed:
                needed.update(step.operands)
                steps.append(step)
        return steps[::-1]


def run(steps: Sequence[Step], values: list[Any]) -> bool:
    for result, function, operands, is_guard in steps:
        value = function(*[values[place] for place in operands])
        if not is_guard:
            values[result] = value
        elif value != values[result]:
            return False
    return True


def _arithmetic(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if isinstance(other, Tensor):
            return NotImplemented
        if not isinstance(other, NUMBERS):
            return function(other, self.fixed()) if reflected else function(self.fixed(), other)
        return self._derive(function, *((other, self) if reflected else (self, other)))

    return method


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _arithmetic(function), _arithmetic(function, True)


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if isinstance(other, Tensor):
            return NotImplemented
        if isinstance(other, NUMBERS):
            return self._ask(function, self, other)
        return function(self.value if isinstance(other, str | None) else self.fixed(), other)

    return method


def _question(function: Any) -> Callable[..., Any]:
    return lambda self, *rest: self._ask(function, self, *rest)


def _conversion(function: Any) -> Callable[..., Any]:
    return lambda self, *rest: function(self.fixed(), *rest)


class Symbol(Size):
    __slots__ = ("place",)
    trace: Recording

    def __init__(self, trace: Recording, place: int) -> None:
        self.trace, self.place = trace, place

    @property
    def value(self) -> Any:
        """In the call being traced. Using it leaves no guard."""
        return self.trace.formulas.values[self.place]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For isinstance."""
        return type(self.value)

    def fixed(self) -> Any:
        """The number itself. The trace then serves no other."""
        self._ask(operator.index if isinstance(self.value, int) else repr, self)
        return self.value

    def _compute(self, function: Callable[..., Any], operands: Sequence[Any], is_guard: bool) -> Symbol:
        places = tuple(map(self.trace.place_of, operands))
        return Symbol(self.trace, self.trace.formulas.compute(function, places, is_guard))

    def _ask(self, function: Callable[..., Any], *operands: Any) -> Any:
        return self._compute(function, operands, True).value

    def _derive(self, function: Callable[..., Any], *operands: Any) -> Any:
        result = self._compute(function, operands, False)
        if function is operator.pow and not isinstance(operands[1], float):
            self._ask(operator.lt, operands[1], 0)  # an integer's power is a float from there on
        return result if isinstance(result.value, NUMBERS) else result.fixed()

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __bool__, __int__, __index__ = map(_question, (bool, int, operator.index))
    __floor__, __ceil__, __trunc__ = map(_question, (math.floor, math.ceil, math.trunc))
    __float__, __complex__, __round__, __format__ = map(_conversion, (float, complex, round, format))
    __hash__, __repr__, __str__ = map(_conversion, (hash, repr, str))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self._derive(operator.neg, self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return self._derive(abs, self)

    def __invert__(self) -> Any:
        return self._derive(operator.invert, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        given = [x.fixed() if type(x) is Symbol else x for x in operands]
        return getattr(ufunc, method)(*given, **options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.fixed(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.value, name):
            raise AttributeError(f"{type(self.value).__name__!r} object has no attribute {name!r}")
        return getattr(self.fixed(), name)

    def cast(self, dtype: object) -> Tensor:
        return self.trace.cast(self, dtype)


def value_of(x: Any) -> Any:
    return x.value if type(x) is Symbol else x
