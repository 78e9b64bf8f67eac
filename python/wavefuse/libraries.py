"""The modules whose code the watch on a function's state does not read, and what we know of them instead."""

from __future__ import annotations

import functools
import os
import re
import sys
import sysconfig

_PACKAGES = {"wavefuse", "numpy", "ml_dtypes", "torch"}
_RESTLESS = re.compile(
    r"_?(random|time|datetime|os|posix|secrets|uuid|contextvars|thread|queue|sys)|numpy\.random.*"
)
_STEADY = re.compile(
    r"_?(builtins|c?math|operator|functools|itertools|collections|dataclasses|typing|types|enum|abc|copy|"
    r"fractions|numbers|statistics|string|re|bisect|heapq|contextlib|weakref|warnings|logging|"
    r"wavefuse|ml_dtypes|numpy|torch\.(nn|_C|_tensor|functional))(\..*)?|torch"
)
_READERS = re.compile(
    r"get(?!item|attr)\w+|(is|are)\w*([eE]nabled|available)\w*|load\w*|\w*from_?(file|txt)|memmap|open|input|"
    r"__import__|(named_)?(parameters|buffers|children|modules)|state_dict"
)


@functools.cache
def _is_standard(path: str) -> bool:
    path, home = os.path.realpath(path), os.path.realpath(sysconfig.get_path("stdlib"))
    return path.startswith(home + os.sep) and "-packages" not in path[len(home) :]


def is_library(module: object) -> bool:
    """A file of the user's that has the name of a standard module is none."""
    name = str(module).partition(".")[0]
    if name not in sys.stdlib_module_names:
        return name in _PACKAGES
    path = getattr(sys.modules.get(name), "__file__", None)
    return not path or _is_standard(path)


def is_restless(module: object) -> bool:
    """Whether it gives something new each time."""
    return bool(_RESTLESS.fullmatch(str(module)))


def is_steady(module: object, function: str) -> bool:
    """Whether a function is known to depend on its arguments alone, and not on a setting or a file."""
    return (
        bool(_STEADY.fullmatch(str(module))) and not is_restless(module) and not _READERS.fullmatch(function)
    )
