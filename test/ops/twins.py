"""Holds a program to NumPy and, on a GPU, to its twin: the same program compiled for the CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from support.compare import assert_close, assert_same_bits
from support.tenon import Tenon
from support.tensors import BF16, Array, Tensors, read_folder

from .program import Program, Value


class Random:
    def __init__(self) -> None:
        self.generator = np.random.default_rng(0)

    def normal(self, *shape: int, deviation: float = 1.0) -> Array:
        """Its size varies along the last axis, so that neighbouring blocks differ in scale."""
        blocks = 2 ** self.generator.uniform(-1, 1, (*shape[:-1], -(-shape[-1] // 16)))
        sizes = blocks.astype(np.float32).repeat(16, -1)[..., : shape[-1]]
        return (self.generator.standard_normal(shape, np.float32) * sizes * deviation).astype(BF16)

    def subset(self, size: int, count: int) -> Array:
        """Up to `count` of the numbers below `size`, as a selection lists them."""
        chosen = np.sort(self.generator.choice(size, min(size, count), replace=False))
        return np.pad(chosen, (0, count - len(chosen)), constant_values=-1).astype(np.int32)


@dataclass(frozen=True)
class Bounds:
    worst: float
    median: float


IDENTICAL = Bounds(0, 0)
# Sums of float32 in another order, or on tensor cores, whose adders truncate.
FLOAT32 = Bounds(2e-5, 1e-5)
# The same sums rounded to bfloat16: a few elements are off by one step, of at most 2^-7.
ROUNDED = Bounds(4e-3, 1e-3)
# Such an element then now and then flips an FP8 code, whose steps are sixteen times as large.
QUANTIZED = Bounds(3e-2, 5e-3)
# Each share of a softmax is rounded to bfloat16 against the running maximum of its own tiling.
SOFTMAX = Bounds(8e-3, 4e-3)


def _compare(got: Array, want: Array, bounds: Bounds, what: str) -> None:
    if bounds == IDENTICAL:
        np.testing.assert_array_equal(got, want, what)
        return
    # Scores end in minus infinity.
    unscored = np.isneginf(want.astype(np.float32))
    np.testing.assert_array_equal(np.isneginf(got.astype(np.float32)), unscored, what)
    got, want = np.where(unscored, 0, got), np.where(unscored, 0, want)
    assert_close(got, want, bounds.worst, bounds.median, what)


def check(
    tenon: Tenon,
    program: Program,
    y: Value,
    make_inputs: Callable[[Random], Tensors],
    reference: Callable[[Tensors, Tensors], Array],
    bounds: Bounds,
    *,
    large: bool,
    history: int = 0,
    read: Callable[[Path], Tensors] = read_folder,
) -> None:
    """Checks `y` after the first `history` rows, in steps of 1, 5 and 27, and in one chunk.

    `reference` takes the inputs and the weights. At released sizes it is too slow to repeat on a
    GPU machine, where the twin stands in for it.
    """
    artifact = program.compile(tenon, {"y": y})
    twin = program.compile(tenon, {"y": y}, target="cpu")
    tenon.done_compiling()

    inputs = make_inputs(Random())
    total = len(next(iter(inputs.values())))
    options: dict[str, Any] = {"last": total - history, "context": total}
    wanted = {}
    if twin != artifact:
        wanted["the CPU twin"] = twin.eval(inputs, **options)["y"]
    if twin == artifact or not large:
        wanted["NumPy"] = reference(inputs, artifact.seeded_weights(read))

    got = {}
    for size in (total, 1, 5, 27):
        steps = [history, size] if history else [size]
        got[size] = artifact.eval(inputs, steps=steps, **options)["y"]
        for name, want in wanted.items():
            _compare(got[size], want, bounds, f"steps of {size} against {name}")
    assert_same_bits(got[5], got[1], "steps of 5 against steps of 1")
