"""Random small functions, to be run traced and untraced. They use only what both libraries and we share.

Each is grown a line at a time, and a line stays only if it runs untraced on the first call's arguments. Values
are small multiples of 1/4, so that every sum and product is exact and the two runs must agree to the bit.
"""

import random
from typing import Any

import numpy as np

import wavefuse as wf

REFUSALS = wf.Error, TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError
PARAMETERS = "a, b, c, index, k, s"


def arguments(seed, call, convert):
    """a and b are floats with n rows, c is integers, k an int and s a float. Sometimes b is a."""
    rng = np.random.default_rng([seed, call])
    n, width = int(rng.integers(3 if call == 0 else 0, 6)), 4 + call * (seed % 3 == 0)
    a, b = (convert((rng.integers(-8, 9, (n, width)) / 4).astype(np.float32))[:, :4] for _ in range(2))
    c = convert(rng.integers(-5, 6, (4, 4), np.int32))
    index = convert(rng.permutation(3)[:2] - 3 * rng.integers(0, 2))
    k, s = int(rng.integers(-4, 5)), float(rng.integers(-6, 7) / 2)
    return a, a if seed % 7 == 0 else b, c.T if seed % 2 else c, index, k, s


def _line(rng, names, new):
    pick, x, y = rng.choice, rng.choice(names), rng.choice(names)

    def integer():
        return pick(["0", "1", "2", "-1", "-2", "7", "k", "-k", "k + 1", "a.shape[0] - 2", "-a.shape[0]"])

    def number():
        return pick([integer(), "s", "1 - s", "s * k", "0.5", "a.shape[0]", "max(s, k)", "k // 2", "k % 3"])

    def item():
        bounds = [pick(["", integer()]) for _ in range(2)]
        return pick(
            [integer(), ":".join(bounds), ":".join(bounds), ":".join(bounds) + ":2", ":", "None", "..."]
        )

    key, operand = ", ".join(item() for _ in range(pick([1, 1, 2]))), pick([y, f"({number()})"])
    condition = pick([f"{number()} {pick(['==', '<', '!='])} {number()}", "a.shape[0] == 1", "k", "s"])
    reduction = pick(["sum", "sum", "max", "min", "argmax"])
    return pick(
        [
            f"{new} = {x} {pick('+-*')} {operand}",
            f"{new} = {operand} {pick('+-')} {x}",
            f"{new} = ({x} {pick(['<', '==', '>='])} {operand}) * {x}",
            f"{new} = {x}[{key}]",
            f"{new} = {x}[{key}]",
            f"{new} = {x}[index]",
            f"{new} = {pick([f'{x}.reshape(-1)', f'{x}.reshape(2, -1)', x, f'{x} * 1', f'-{x}', f'abs({x})'])}",
            f"{new} = {x}.T if {x}.ndim == 2 else {x}",
            f"{new} = {x}.sum({pick(['0', '-1'])}, keepdims=True)",
            f"{new} = {x}.{reduction}().reshape(1)",
            f"{new} = {x} if {condition} else -{x}",
            f"{x} {pick('+-*')}= {operand} * 1",
            f"{x}[{key}] = {operand} * 1",
            f"{x}[{key}] {pick('+-')}= {operand} * 1",
        ]
    )


def _define(lines, results):
    source = f"def f({PARAMETERS}):\n" + "".join(f"    {line}\n" for line in [*lines, f"return {results},"])
    space: dict[str, Any] = {}
    exec(source, space)
    return space["f"], source


def function(seed, convert):
    rng, lines, names = random.Random(seed), list[str](), ["a", "b", "c"]
    while len(lines) < 5:
        new = f"v{len(lines)}"
        line = _line(rng, names + names[3:], new)
        try:
            _define([*lines, line], "a")[0](*arguments(seed, 0, convert))
        except (*REFUSALS, RuntimeError):
            continue
        lines.append(line)
        names += [new] if line.startswith(f"{new} =") else []
    if seed % 5 == 0:  # c cannot be read after this
        lines += [f"{name} = {name} * 1" for name in names[3:]] + ["c[index] = k + c[:2] * 0"]
    return _define(lines, ", ".join(names[3:] or ["a"]))


def compare(seed, convert, device):
    """Calls one function four times both ways. Gives how many calls ran untraced, and how many of those traced."""
    plain, source = function(seed, convert)
    traced = wf.jit(plain, device=device, dynamic={"a": {0: "n"}, "b": {0: "n"}} if seed % 4 else None)
    ran = answered = 0
    for call in range(4):
        theirs, ours = arguments(seed, call, convert), arguments(seed, call, convert)
        context = f"seed {seed}, call {call}, shape {ours[0].shape}, k and s {ours[4:]}\n{source}"
        try:
            want = plain(*theirs)
            ran += 1
        except (*REFUSALS, RuntimeError):
            want = None
        try:
            got = traced(*ours)
        except REFUSALS:
            continue
        assert want is not None, f"only the untraced function raises: {context}"
        answered += 1
        for x, y in zip([*got, *ours[:3]], [*want, *theirs[:3]], strict=True):
            assert tuple(x.shape) == tuple(y.shape) and x.tolist() == y.tolist(), f"{x} is not {y}: {context}"
    return ran, answered


def check(seeds, convert, device):
    ran, answered = np.sum([compare(seed, convert, device) for seed in seeds], axis=0)
    assert answered > 0.9 * ran, f"{ran - answered} of {ran} calls were refused"
