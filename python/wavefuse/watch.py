"""What a function can read beside its arrays: globals, closures, attributes, and what those hold.

We follow every name that its code mentions, through every object that those names reach. That finds more than
it really reads, which at worst costs another trace. Each finding is a probe, which the Dispatcher asks again
before each launch. What cannot be probed, such as a clock or an iterator, gives a probe that never holds.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import itertools
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import arrays

Probe: TypeAlias = (
    "tuple[Callable[..., object], tuple[Any, ...] | None, object]"  # function, arguments, result
)
NEVER: Probe = bool, (), True

_MOST_PROBES = 10_000
_MOST_ELEMENTS_READ = 4096  # of a tensor; a larger one is known by its version
_ABSENT = object()
_LIBRARIES = sys.stdlib_module_names | {"wavefuse", "numpy", "ml_dtypes", "torch"}
_RESTLESS = {
    "random",
    "time",
    "datetime",
    "os",
    "posix",
    "secrets",
    "uuid",
    "contextvars",
    "thread",
    "queue",
    "sys",
}
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "globals", "eval", "attrgetter", "asdict", "astuple"}
_CONSTRUCTORS = {"__init__", "__new__", "__post_init__"}
_NAMED_BY_USE = {"__eq__", "__repr__"}  # in a dataclass these read every field, so they count only if used
_WRAPPED = "__wrapped__", "__func__", "__self__", "fget", "func", "args", "keywords"
_WRAPPERS = (
    types.MethodType,
    staticmethod,
    classmethod,
    property,
    functools.partial,
    functools.cached_property,
)
_PLAIN = (int, float, complex, str, bytes, type(None), np.generic, np.dtype, range)


class _Mentions(NamedTuple):
    globals: set[str]
    cells: set[str]
    attributes: set[str]
    imports: set[str]


@functools.lru_cache(maxsize=1024)
def _mentions(code: types.CodeType) -> _Mentions:
    """The names that this code reads. A list that it only appends to, such as a log, is not read."""
    found = _Mentions(set(), set(), set(), set())
    for now, then in itertools.pairwise(dis.get_instructions(code)):
        if then.opname in ("LOAD_ATTR", "LOAD_METHOD") and then.argval == "append":
            continue
        if now.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            found.globals.add(now.argval)
        elif now.opname.startswith("LOAD") and now.opname.endswith("DEREF"):
            found.cells.add(now.argval)
        elif now.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            found.attributes.add(now.argval)
        elif now.opname == "IMPORT_NAME":
            found.imports.add(now.argval)
        elif now.opname == "MATCH_CLASS":
            found.attributes.add("getattr")
        if now.argval in ("==", "!=", "index", "count") or now.opname == "CONTAINS_OP":
            found.attributes.add("__eq__")
        if now.argval in ("str", "repr", "format") or now.opname.startswith("FORMAT"):
            found.attributes.add("__repr__")
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            for ours, theirs in zip(found, _mentions(inner), strict=True):
                ours |= theirs
    return found


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _is_restless(module: object) -> bool:
    """Whether it gives something new each time."""
    name = str(module)
    return name.lstrip("_") in _RESTLESS or name.startswith("numpy.random")


def _items(container: Any) -> Iterable[object]:
    is_mapping = isinstance(container, dict | types.MappingProxyType)
    return itertools.chain(container, container.values()) if is_mapping else container


def _holds_items(container: Any, length: int, items: list[object]) -> bool:
    return len(container) == length and all(map(operator.is_, _items(container), items))


def _contents(x: Any) -> object:
    if isinstance(x, np.ndarray):
        return repr((x.shape, x.dtype)).encode() + x.tobytes()
    if x.is_cpu and x.numel() <= _MOST_ELEMENTS_READ and not arrays.has_own_operators(x):
        return repr(x.tolist())
    return repr((x._version, x.data_ptr()))


class _Walk:
    def __init__(self, roots: Iterable[object]) -> None:
        self.probes: list[Probe] = []
        self._names = {"forward"}  # of attributes; calling a torch.nn.Module reads this one
        self._pending = list(roots)
        self._seen: dict[int, object] = {}
        self._spaces: list[Mapping[str, Any]] = []  # whose entries count if the code mentions them
        self._slots: list[tuple[Any, object]] = []
        self._libraries: set[str] = set()
        self._probed: set[tuple[int, object]] = set()
        while self._pending and len(self.probes) < _MOST_PROBES:
            x = self._pending.pop()
            if id(x) not in self._seen and not (isinstance(x, _PLAIN) and not hasattr(x, "__dict__")):
                self._seen[id(x)] = x
                self._visit(x)
            if not self._pending:
                self._follow_names()
        if self._pending or self._draws_random_numbers():
            self.probes.append(NEVER)

    def _draws_random_numbers(self) -> bool:
        draws = any(name.startswith(("rand", "normal_", "uniform_", "bernoulli")) for name in self._names)
        return draws and bool(self._libraries & {"numpy", "torch"})

    def _probe(self, function: Callable[..., object], *args: object) -> object:
        try:
            value = function(*args)
        except Exception:  # an empty cell or slot, or a tensor that keeps no version
            self.probes.append(NEVER)
            return None
        self.probes.append((function, args, value))
        return value

    def _entry(self, space: Mapping[str, Any], name: str) -> None:
        if (id(space), name) not in self._probed:
            self._probed.add((id(space), name))
            self._pending.append(self._probe(space.get, name, _ABSENT))

    def _follow_names(self) -> None:
        everything = bool(self._names & _REFLECTION)
        for space in self._spaces:
            for name in list(space):
                if name in self._names or (everything and not str(name).startswith("__")):
                    self._entry(space, name)
        for slot, owner in self._slots:
            if (everything or slot.__name__ in self._names) and (id(owner), slot) not in self._probed:
                self._probed.add((id(owner), slot))
                self._pending.append(self._probe(slot.__get__, owner))

    def _visit(self, x: Any) -> None:
        if isinstance(x, types.FunctionType):
            self._function(x)
        elif isinstance(x, types.ModuleType):
            self._module(x)
        elif isinstance(x, type):
            self._class(x, constructed=True)
        elif isinstance(x, _WRAPPERS):
            self._pending += [getattr(x, name, None) for name in _WRAPPED]
        elif isinstance(x, types.BuiltinFunctionType | types.MethodWrapperType):
            self._pending.append(x.__self__)
        elif isinstance(x, weakref.ref):
            self._pending.append(self._probe(x))
        elif isinstance(x, np.ndarray) or arrays.is_tensor(x):
            self._probe(_contents, x)
            self._pending += x.flat if isinstance(x, np.ndarray) and x.dtype.hasobject else ()
        elif isinstance(x, Iterator) or _is_restless(type(x).__module__) or _is_random_method(x):
            self.probes.append(NEVER)
        elif type(x).__module__.startswith("wavefuse."):
            self._pending += [vars(x).get("__wrapped__")] if hasattr(x, "__dict__") else []
        else:
            self._container(x)
            self._instance(x)

    def _function(self, function: types.FunctionType) -> None:
        self._pending.append(vars(function).get("__wrapped__"))
        module = function.__globals__.get("__name__")
        if _is_library(module):
            self.probes += [NEVER] if _is_restless(module) else []
            self._names |= {function.__name__} & _REFLECTION
            return
        code = function.__code__
        names = _mentions(code)
        self._names |= names.attributes | (names.globals & _REFLECTION)
        self._pending += [function.__defaults__, function.__kwdefaults__]
        self._spaces.append(vars(function))
        if names.globals & {"globals", "eval"}:
            self._spaces.append(function.__globals__)
        if names.globals & {"open", "input"}:
            self.probes.append(NEVER)
        for name in names.globals:
            self._entry(function.__globals__, name)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name in names.cells:
                self._pending.append(self._probe(getattr, cell, "cell_contents"))
        package = function.__globals__.get("__package__")
        for name in names.imports:
            self._pending += map(sys.modules.get, (name, f"{package}.{name}".rstrip(".")))

    def _module(self, module: types.ModuleType) -> None:
        if _is_restless(module.__name__):
            self.probes.append(NEVER)
        elif _is_library(module.__name__):
            self._libraries.add(module.__name__)
        else:
            self._spaces.append(vars(module))

    def _class(self, kind: type, constructed: bool) -> None:
        self.probes += [NEVER] if _is_restless(kind.__module__) else []
        for base in kind.__mro__:
            if _is_library(base.__module__):
                continue
            space = vars(base)
            if (id(base), None) not in self._probed:
                self._probed.add((id(base), None))
                self._spaces.append(space)
                self._probe(len, space)
            for name, member in space.items():
                is_special = name.startswith("__") and isinstance(member, types.FunctionType)
                if is_special and name not in _NAMED_BY_USE and (constructed or name not in _CONSTRUCTORS):
                    self._pending.append(member)

    def _container(self, x: Any) -> None:
        if isinstance(x, tuple | frozenset):
            self._pending += x
        elif isinstance(x, list | dict | set | collections.deque | types.MappingProxyType | MappingView):
            items = list(_items(x))
            self._probe(_holds_items, x, len(x), items)
            self._pending += items
        elif _is_library(type(x).__module__):
            with contextlib.suppress(TypeError), memoryview(x):
                self._probe(bytes, x)

    def _instance(self, x: Any) -> None:
        kind = type(x)
        self._class(kind, constructed=False)
        members = (member for base in kind.__mro__ for member in vars(base).values())
        self._slots += [(member, x) for member in members if isinstance(member, types.MemberDescriptorType)]
        if not kind.__dictoffset__:
            return
        space = vars(x)
        self._probe(vars, x)
        self._probe(len, space)  # a new attribute may hide one of the class
        self._spaces.append(space)
        self._pending.append(space.get("__wrapped__"))
        # We do not read a library's code, so these two kinds of method may reach whatever the object holds.
        if _is_library(getattr(getattr(kind, "__getitem__", None), "__module__", None)):
            for name in list(space):
                self._entry(space, name)
        elif hasattr(kind, "__getattr__"):
            self._spaces += [inner for inner in space.values() if isinstance(inner, dict)]


def _is_random_method(x: object) -> bool:
    return callable(x) and _is_restless(getattr(x, "__module__", None))


def names_global(function: object, name: str) -> bool:
    code = getattr(function, "__code__", None)
    return isinstance(code, types.CodeType) and name in _mentions(code).globals


def probes(*roots: object) -> tuple[Probe, ...]:
    """Probes that hold while nothing changes that a call of these functions, on these objects, may read."""
    return tuple(_Walk(roots).probes)
