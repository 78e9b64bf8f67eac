"""Kernels of many kinds at sizes drawn from a seed, for checking the cost model against timings."""

import math
import random
from collections.abc import Callable

FLOATS = {"bf16": 2, "f16": 2, "f32": 4}
WIDTHS = (64, 77, 96, 128, 197, 256, 384, 768, 1000, 1024, 1536, 2309, 3072, 4096, 5120, 8192, 14336)
LONG = (20000, 32000, 50257, 65536, 128256, 262144)
LEAST_BYTES, MOST_BYTES = 1 << 17, 1 << 28


class Draw:
    """A dtype, a width and a number of rows that together come to a size between the limits."""

    def __init__(self, rng: random.Random, most_bytes: int) -> None:
        self.rng, self.t = rng, rng.choice(list(FLOATS))
        share = math.sqrt(rng.random())  # more of the large, where geometries differ most
        self.elements = int(LEAST_BYTES * (most_bytes / LEAST_BYTES) ** share) // FLOATS[self.t] // 2

    def sides(self, widths: tuple[int, ...] = WIDTHS) -> tuple[int, int]:
        width = self.rng.choice(widths)
        return max(1, self.elements // width), width

    def rows(self, formula: str, widths: tuple[int, ...] = WIDTHS) -> str:
        """With the matrices x and r, and the vector w, as far as the formula names them."""
        n, d = self.sides(widths)
        shapes = {"x": f"{n}, {d}", "r": f"{n}, {d}", "w": f"{d}"}
        words = formula.replace("(", " ").replace(")", " ").replace(",", " ").split()
        inputs = [f"{name} = input {self.t}[{shape}]\n" for name, shape in shapes.items() if name in words]
        return "".join(inputs) + f"output y = {formula}\n"

    def cube(self, formula: str, middles: tuple[int, ...], inners: tuple[int, ...]) -> str:
        middle, inner = self.rng.choice(middles), self.rng.choice(inners)
        outer = max(1, self.elements // (middle * inner))
        return f"x = input {self.t}[{outer}, {middle}, {inner}]\noutput y = {formula}\n"

    def all_pairs(self) -> str:
        n, m = (int(math.sqrt(self.elements * 4) * self.rng.uniform(0.5, 2)) for _ in range(2))
        return (
            f"a = input f32[{n}, 1]\nb = input f32[1, {m}]\nd = sub(a, b)\n"
            "output y = sum(rsqrt(add(mul(d, d), 0.01)))\n"
        )

    def gather(self) -> str:
        n, d = self.sides()
        return f"t = input {self.t}[{max(n, 4096)}, {d}]\ni = input i32[{n}]\noutput y = neg(gather(t, i))\n"


KINDS: dict[str, Callable[[Draw], str]] = {
    "add": lambda d: d.rows("add(x, r)"),
    "bias_gelu": lambda d: d.rows("gelu(add(x, w))"),
    "sines": lambda d: d.rows("mul(sin(x), tanh(exp(r)))"),
    "to_fp8": lambda d: d.rows("cast(mul(silu(x), r), f8e4m3fn)"),
    "concat": lambda d: d.rows("concat(relu(x), mul(r, 2), axis=1)"),
    "difference": lambda d: d.rows("sub(slice(x, axis=1, start=1), slice(x, axis=1, stop=-1))"),
    "gather": Draw.gather,
    "rmsnorm": lambda d: d.rows("rmsnorm(x, w)"),
    "add_layernorm": lambda d: d.rows("layernorm(add(x, r), w)"),
    "softmax": lambda d: d.rows("softmax(x)"),
    "long_softmax": lambda d: d.rows("log_softmax(x)", LONG),
    "argmax": lambda d: d.rows("argmax(x)", WIDTHS + LONG),
    "row_dot": lambda d: d.rows("sum(mul(x, w))"),
    "total": lambda d: d.rows("sum(reshape(mul(x, x), [-1]))"),
    "column_sum": lambda d: d.rows("sum(x, axis=0)"),
    "middle_max": lambda d: d.cube("max(x, axis=1)", (3, 8, 21, 49, 300), (64, 100, 768, 4096)),
    "middle_norm": lambda d: d.cube("div(x, sum(abs(x), axis=1))", (3, 10, 21, 64, 200), (256, 3136, 16384)),
    "transpose": lambda d: d.rows("neg(permute(x, [1, 0]))"),
    "channels_last": lambda d: d.cube("relu(permute(x, [0, 2, 1]))", (3, 4, 24, 96), (1024, 3249, 50176)),
    "all_pairs": Draw.all_pairs,
}


def draw_traces(seed: int, each: int, most_bytes: int = MOST_BYTES) -> dict[str, str]:
    rng = random.Random(seed)
    return {f"{kind}_{i}": make(Draw(rng, most_bytes)) for kind, make in KINDS.items() for i in range(each)}
