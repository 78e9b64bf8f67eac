"""Dropout inside our kernels, on a GPU.

One call of PyTorch's generator draws a seed for each dropout of a graph. So torch.manual_seed, saved generator
states and captured graphs work as they do in eager. The mask is another one than eager's, as it is with Inductor.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import fx
from torch._inductor import config as inductor_config

from ..dtypes import i32, i64
from ..trace import Tensor
from .editing import Before
from .indexing import FLOATS, expect
from .lowering import RULES, UNPROBED, Call
from .operators import rule
from .partition import OWN_BUFFER, is_view, readers

aten = torch.ops.aten
DEVICES = {"cuda"}
_SEEDS = 1 << 62
_BITS = 30
_STEP, _ROUNDS = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def _eager(x: torch.Tensor, p: float, seed: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Runs only if PyTorch gets the region back."""
    y, kept = torch.native_dropout(x, p, True)
    return y, kept


torch.library.custom_op(
    "wavefuse::dropout", _eager, mutates_args=(), tags=[torch.Tag.nondeterministic_seeded]
).register_fake(_eager)


def _random_bits(places: Tensor, seed: Tensor) -> Tensor:
    """The top bits of SplitMix64 (Steele and others, 2014). With a Philox for each element, a kernel would
    no longer be bound by memory."""

    def top(z: Tensor, bits: int) -> Tensor:
        return (z >> (64 - bits)) & ((1 << bits) - 1)

    z = seed + places.cast(i64) * (_STEP - (1 << 64))
    for shift, multiplier in _ROUNDS:
        z = (z ^ top(z, 64 - shift)) * (multiplier - (1 << 64))
    return top(z, _BITS).cast(i32)


@rule("wavefuse::dropout", UNPROBED)
def dropout(c: Call, x: Tensor, p: float, seed: Tensor) -> list[Tensor]:
    expect(x, FLOATS)
    places = c.trace.iota([math.prod(c.shape)], 0).reshape(c.shape)
    kept = _random_bits(places, seed) >= round(p * (1 << _BITS))
    return [x * kept.cast(x.dtype) * (1 / (1 - p)), kept]


def _fuses(node: fx.Node) -> bool:
    """Whether it has a neighbour of ours, which makes up for the launch that draws the seeds."""
    x, p, training = node.args
    example = node.meta["val"][0]
    if example.device.type not in DEVICES or not example.dim() or training is False:
        return False
    after = [reader for result in node.users if result.args[1] == 0 for reader in readers(result)]
    neighbours: Any = [x, *after]
    return (
        isinstance(p, float) and 0 < p < 1 and any(n.target in RULES and not is_view(n) for n in neighbours)
    )


def seed_dropouts(graph: fx.Graph) -> None:
    """For a forward graph. One that a checkpoint repeats is inside another operator by now, and stays eager's."""
    nodes = [*filter(_fuses, graph.find_nodes(op="call_function", target=aten.native_dropout.default))]
    devices = {node.meta["val"][0].device for node in nodes}
    if len(devices) != 1 or inductor_config.fallback_random:
        return
    add = Before(nodes[0])
    seeds = add(aten.randint.default, _SEEDS, [len(nodes)], device=devices.pop())
    for place, node in enumerate(nodes):
        seed = add(aten.select.int, seeds, 0, place)
        seed.meta[OWN_BUFFER] = True  # so that layers that are alike share a program
        node.target, node.args = torch.ops.wavefuse.dropout.default, (*node.args[:2], seed)
