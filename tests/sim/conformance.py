"""Runs the cases of a kernels/*.c file on the host and on a chip, and compares the bits (see portable.h)."""

from __future__ import annotations

import ctypes
import functools
import re
import subprocess
from dataclasses import dataclass

import numpy as np

from tests.sim import toolchain
from tools.harness.chips import WAVE_SIZE
from tools.harness.simulator import CHECK_ALL, Array, Finding, Module, Options

ELEMENTS, BLOCK = 1024, 128
PROGRAM_WORDS = 4096
EDGES = 26  # a and b take every pair of these; the other elements are random


def _split(name: str) -> tuple[np.dtype[np.generic], int]:
    """'f16x2' is two of NumPy's f2."""
    element, _, count = name.partition("x")
    return np.dtype(f"{element[0]}{int(element[1:]) // 8}"), int(count or 1)


def _integer_values(bits: int, random: np.random.Generator) -> tuple[Array, Array]:
    top, half = 1 << bits - 1, 1 << bits // 2
    edges = [0, 1, 2, 3, 7, 15, 16, 31, 32, 63, 65, 100, 127, -1, -2, -16, top - 1, top, top + 1]
    edges += [half - 1, half, half // 2, -half, 0x800000, 0xFFFFFF, 0x1000001]
    anything = random.integers(0, 1 << bits, 3 * ELEMENTS, "u8")
    shorter = anything >> random.integers(0, bits, anything.size, "u8")
    others = np.choose(random.integers(0, 3, anything.size), [anything, shorter, ~shorter])
    return np.array([edge % (1 << bits) for edge in edges], "u8"), others


def _float_values(dtype: np.dtype[np.generic], random: np.random.Generator) -> tuple[Array, Array]:
    info, size = np.finfo(dtype.name), 3 * ELEMENTS
    tiny, least = info.smallest_normal, info.smallest_subnormal
    edges = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -3, 1 / 3, -0.3, 1 + info.eps, 2 - info.eps, 255.5]
    edges += [np.inf, -np.inf, np.nan, info.max, -info.max / 3, tiny, least - tiny, least, -3 * least]
    edges += [2.0**info.nmant - 0.5, 65520, -(2.0**31)]
    anything = random.integers(0, 1 << info.bits, size, "u8").astype(f"u{dtype.itemsize}").view(dtype)
    near_one = np.ldexp(random.standard_normal(size), random.integers(-3, 4, size))
    wide = np.ldexp(random.standard_normal(size), random.integers(-28, 66, size) * info.bits // 64)
    # Every NaN is quiet: C does not say what min and max make of a signalling one.
    kinds = [np.where(np.isnan(anything), np.nan, anything), near_one, wide]
    others = np.choose(random.integers(0, 3, size), kinds)
    return np.array(edges, "f8").astype(dtype), others.astype(dtype)


@functools.cache
def operands(type_name: str) -> Array:
    """ELEMENTS rows of three 64-bit slots. The bytes of a slot beyond its operand are random."""
    dtype, count = _split(type_name)
    random = np.random.default_rng(2)
    slots = random.integers(0, 1 << 64, (ELEMENTS, 3), "u8")
    for part in range(count):
        with np.errstate(all="ignore"):
            is_float = dtype.kind == "f"
            edges, others = (
                _float_values(dtype, random) if is_float else _integer_values(8 * dtype.itemsize, random)
            )
        assert len(edges) == EDGES
        rows, pairs = others.reshape(ELEMENTS, 3), np.arange(EDGES * EDGES)
        rows[pairs, 0], rows[pairs, 1] = np.roll(edges, 5 * part)[pairs // EDGES], edges[pairs % EDGES]
        rows[pairs[::2], 2] = random.choice(edges, len(pairs) // 2)
        slots.view(dtype).reshape(ELEMENTS, 3, -1)[:, :, part] = rows.astype(dtype)
    slots.flags.writeable = False
    return slots


@functools.cache
def _program_memory() -> tuple[Array, Array]:
    """A program's input, and what its output holds at first."""
    source, start = np.random.default_rng(3).integers(0, 1 << 32, (2, PROGRAM_WORDS), "u4")
    source.flags.writeable = False
    return source, start


def _differences(got: Array, want: Array, type_name: str) -> Array:
    dtype, count = _split(type_name)
    if dtype.kind != "f":
        return np.flatnonzero(got != want)
    bits = f"u{dtype.itemsize}"
    same = (got.view(bits) == want.view(bits)) | (np.isnan(got.view(dtype)) & np.isnan(want.view(dtype)))
    return np.flatnonzero(~same.reshape(ELEMENTS, -1)[:, :count].all(1))


@dataclass
class Suite:
    """One source file, with its host build."""

    source: str
    host: ctypes.CDLL
    names: list[str]

    def check(self, chip: str, level: int, options: Options | None = None, only: str = ".*") -> list[str]:
        """Runs every case that the chip has and `only` matches. Returns a line for each one that fails."""
        module = toolchain.compile_for_chip(self.source, chip, level)
        ctypes.c_uint.in_dll(self.host, "wave_size").value = WAVE_SIZE[chip]
        kernels = [
            (n, kind)
            for n in self.names
            for kind in ("lane", "uniform", "program")
            if f"{n}_{kind}" in module
        ]
        assert len(kernels) == len(module), "the chip has a case that the host lacks"
        kernels = [(name, kind) for name, kind in kernels if re.fullmatch(only, name)]
        assert kernels
        failures = []
        for name, kind in kernels:
            try:
                failure = self._compare(module, name, kind, options or Options(checks=CHECK_ALL, threads=1))
            except Finding as finding:
                failure = str(finding)
            if failure:
                failures.append(f"{name}_{kind}: {failure}")
        return failures

    def _compare(self, module: Module, name: str, kind: str, options: Options) -> str | None:
        types = ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(self.host, f"{name}_types")))
        result_type, operand_type = types.decode().split()
        source, start = (
            _program_memory() if kind == "program" else (operands(operand_type), np.zeros(ELEMENTS, "u8"))
        )
        got, want = start.copy(), start.copy()
        self.host[f"{name}_host"](ctypes.c_void_p(source.ctypes.data), ctypes.c_void_p(want.ctypes.data))
        grid, block = {"lane": (ELEMENTS // BLOCK, BLOCK), "uniform": (1, 1), "program": (1, BLOCK)}[kind]
        module.launch(f"{name}_{kind}", {"in": source, "out": got}, grid=grid, block=block, options=options)

        wrong = _differences(got, want, result_type)
        if not wrong.size:
            return None
        at = wrong[0]
        where = f"word {at}"
        if kind != "program":
            dtype, count = _split(operand_type)
            where = ", ".join(hex(int(slot) % 256 ** (dtype.itemsize * count)) for slot in source[at])
        return f"({where}) gives {got[at]:#x}, not {want[at]:#x}; {wrong.size} wrong"


@functools.cache
def suite(name: str) -> Suite:
    return suite_of((toolchain.KERNELS / f"{name}.c").read_text())


def suite_of(source: str) -> Suite:
    library = toolchain.compile_for_host(source)
    symbols = subprocess.check_output([toolchain.tool("llvm-nm"), "-D", "--defined-only", library], text=True)
    return Suite(source, ctypes.CDLL(str(library)), re.findall(r"(\w+)_types$", symbols, re.MULTILINE))
