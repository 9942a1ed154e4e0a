"""Attention over whole histories, windows and selections."""

import numpy as np
import pytest

from support.tenon import Tenon
from support.tensors import Array, Tensors

from . import reference
from .program import FP4_FINE_ROWS, FP8_ROWS, Program
from .twins import SOFTMAX, Random, check

ROWS = 203
large = pytest.mark.large


@pytest.mark.parametrize(
    ("heads", "groups", "width", "window", "history"),
    [
        pytest.param(6, 2, 64, None, 0, id="64-causal"),
        pytest.param(3, 3, 64, 37, 0, id="64-windowed"),
        pytest.param(4, 2, 128, None, 0, id="128-causal"),
        pytest.param(5, 1, 128, 64, 0, id="128-windowed"),
        pytest.param(2, 1, 256, None, 0, id="256-causal"),
        pytest.param(4, 2, 256, 129, 0, id="256-windowed"),
        pytest.param(7, 1, 10, None, 0, id="narrow"),
        pytest.param(34, 2, 24, 70, 0, id="many-heads"),
        pytest.param(32, 8, 64, None, 4001, id="llama-1b", marks=large),
        pytest.param(32, 8, 128, None, 4001, id="llama-8b", marks=large),
        pytest.param(4, 1, 256, None, 4001, id="gemma-global", marks=large),
        pytest.param(4, 1, 256, 512, 1001, id="gemma-local", marks=large),
    ],
)
def test_dense(
    tenon: Tenon, heads: int, groups: int, width: int, window: int | None, history: int
) -> None:
    total = history + ROWS
    p = Program()
    space = p.space("tokens", 1)
    keys, values = (
        p.ring(name, x, window) if window else p.append(name, x, space)
        for name in "kv"
        for x in [p.input(name, groups, width)]
    )
    y = p.attention(p.input("q", heads, width), [keys], [values])

    def inputs(random: Random) -> Tensors:
        # Queries are large enough that a few keys take most of the softmax.
        return {"q": random.normal(total, heads, width, deviation=2)} | {
            name: random.normal(total, groups, width) for name in "kv"
        }

    def expected(given: Tensors, _: Tensors) -> Array:
        def row(position: int) -> Array:
            seen = slice(max(0, position + 1 - (window or total)), position + 1)
            return reference.attend(given["q"][position], given["k"][seen], given["v"][seen])

        return np.stack([row(position) for position in range(history, total)])

    check(tenon, p, y, inputs, expected, SOFTMAX, large=history > 0, history=history)


@pytest.mark.parametrize(
    ("heads", "width", "window", "count", "ratio", "history"),
    [
        pytest.param(9, 192, 13, 11, 3, 0, id="odd"),
        pytest.param(96, 256, 16, 24, 1, 0, id="many-heads"),
        pytest.param(64, 384, 128, 384, 1, 0, id="384", marks=large),
        pytest.param(64, 512, 16, 24, 1, 0, id="v41-heads"),
        pytest.param(64, 512, 128, 512, 2, 0, id="v41-start", marks=large),
        pytest.param(64, 512, 128, 512, 2, 1501, id="v41", marks=large),
    ],
)
def test_sparse(
    tenon: Tenon, heads: int, width: int, window: int, count: int, ratio: int, history: int
) -> None:
    """One softmax over a packed ring and selected packed entries, with a sink."""
    total = history + ROWS
    p = Program()
    space = p.space("groups", ratio)
    ring = p.ring("window", p.input("window", 1, width), window, format=FP8_ROWS)
    entries = p.append("entries", p.input("entries", 1, width), space, FP4_FINE_ROWS)
    views = [ring, p.select(entries, p.as_selection(p.input("chosen", count, of="i32"), space))]
    y = p.attention(p.input("q", heads, width), views, views, sink="sink")

    def inputs(random: Random) -> Tensors:
        return {
            "q": random.normal(total, heads, width, deviation=2),
            "window": random.normal(total, 1, width),
            "entries": random.normal(total, 1, width),
            "chosen": np.stack([random.subset((row + 1) // ratio, count) for row in range(total)]),
        }

    def expected(given: Tensors, weights: Tensors) -> Array:
        recent = reference.round_trip(given["window"])
        distant = reference.round_trip(given["entries"][ratio - 1 :: ratio], FP4_FINE_ROWS)

        def row(position: int) -> Array:
            chosen = given["chosen"][position]
            seen = np.concatenate(
                [recent[max(0, position + 1 - window) : position + 1], distant[chosen[chosen >= 0]]]
            )
            return reference.attend(given["q"][position], seen, seen, weights["sink"])

        return np.stack([row(position) for position in range(history, total)])

    check(tenon, p, y, inputs, expected, SOFTMAX, large=count > 100, history=history)
