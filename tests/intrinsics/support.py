"""What the tests of the intrinsics share: upstream's vectors, and NumPy models."""

import math

import numpy as np

from tests.markers import need_shared
from tools.harness.commands import Device

REFERENCE = Device("ref")


def vector(name):
    return np.load(need_shared("facts/data") / f"{name}.npy")


# ---- Models, written from the definitions ----


def transform(a, b):
    return np.einsum("...ijk,ia,jb,kc->...abc", a, b, b, b, optimize=True)


def relative_error(got, want):
    assert got.shape == want.shape
    return np.abs(got - want).max() / np.abs(want).max()


def half(two_bytes):
    return np.ascontiguousarray(two_bytes).view(np.float16).astype(np.float64)


def ternary_values(blocks):
    """[..., blocks, 28] bytes to [..., k] values."""
    runs = []
    for first, end, digits in ((0, 16, 5), (16, 24, 5), (24, 26, 4)):
        runs += [(blocks[..., first:end].astype(int) * 3**n % 256 * 3 >> 8) - 1 for n in range(digits)]
    return (np.concatenate(runs, -1) * half(blocks[..., 26:])).reshape(*blocks.shape[:-2], -1)


def q8_1_values(blocks):
    return (blocks[..., 4:].view(np.int8) * half(blocks[..., :2])).reshape(*blocks.shape[:-2], -1)


def random_blocks(rng, shape, scale_at):
    blocks = rng.integers(0, 256, shape, np.uint8)
    scales = rng.uniform(0.01, 0.03, (*shape[:-1], 1)).astype(np.float16)
    blocks[..., scale_at : scale_at + 2] = scales.view(np.uint8)
    return blocks


def random_weights(rng, m, k):
    return random_blocks(rng, (m, k // 128, 28), 26)


def random_tokens(rng, n, k):
    return random_blocks(rng, (n, k // 32, 36), 0)


def hadamard(x, size):
    """H(size) is the Kronecker product of two smaller ones, which keeps the matrices small."""

    def matrix(order):
        return np.array([[(-1) ** (r & c).bit_count() for c in range(order)] for r in range(order)])

    inner = min(size, 128)
    runs = x.astype(np.float64).reshape(-1, size // inner, inner)
    return (matrix(size // inner) @ runs @ matrix(inner)).reshape(x.shape) / math.sqrt(size)
