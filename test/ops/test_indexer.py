"""Index scores and top-k."""

import numpy as np
import pytest

from support.tenon import Tenon
from support.tensors import BF16, Array, Tensors

from . import reference
from .program import FP4_ROWS, Program
from .twins import IDENTICAL, Bounds, Random, check

ROWS = 203
# A row may have a single score, and be one step of bfloat16 off in it.
SCORE_BOUNDS = Bounds(8e-3, 1e-3)
large = pytest.mark.large


@pytest.mark.parametrize(
    ("heads", "width", "ratio", "blocks", "block", "history"),
    [
        pytest.param(11, 192, 3, 0, 0, 0, id="odd"),
        pytest.param(11, 192, 3, 7, 3, 0, id="odd-candidates"),
        pytest.param(32, 128, 2, 0, 0, 0, id="v41-heads"),
        pytest.param(32, 128, 1, 9, 8, 0, id="v41-heads-candidates"),
        pytest.param(32, 128, 2, 0, 0, 17001, id="v41", marks=large),
        pytest.param(32, 128, 1, 2048, 8, 17001, id="v41-candidates", marks=large),
    ],
)
def test_scores(
    tenon: Tenon, heads: int, width: int, ratio: int, blocks: int, block: int, history: int
) -> None:
    total = history + ROWS
    scored = blocks * block or total // ratio
    p = Program()
    space = p.space("groups", ratio)
    keys = p.append("keys", p.input("keys", width), space, FP4_ROWS)
    q = p.round_trip(p.input("q", heads, width), FP4_ROWS)
    within = p.as_selection(p.input("blocks", blocks, of="i32"), space, block) if blocks else None
    y = p.to_tensor(p.index_scores(q, p.input("w", heads), keys, space, within), scored, of="bf16")

    def inputs(random: Random) -> Tensors:
        wanted = {"q": random.normal(ROWS, heads, width), "w": random.normal(ROWS, heads)}
        if blocks:
            visible = [(row + 1) // ratio for row in range(history, total)]
            wanted["blocks"] = np.stack([random.subset(-(-v // block), blocks) for v in visible])
        given = {
            name: np.concatenate([np.zeros_like(x, shape=(history, *x.shape[1:])), x])
            for name, x in wanted.items()
        }
        return given | {"keys": random.normal(total, width)}

    def expected(given: Tensors, _: Tensors) -> Array:
        stored = reference.round_trip(given["keys"][ratio - 1 :: ratio], FP4_ROWS)

        def row(position: int) -> Array:
            entries = np.arange((position + 1) // ratio)
            if blocks:
                entries = entries[np.isin(entries // block, given["blocks"][position])]
            q = reference.round_trip(given["q"][position], FP4_ROWS)
            scores = reference.index_scores(q, given["w"][position], stored[entries])
            return reference.padded(scores, scored, -np.inf)

        return np.stack([row(position) for position in range(history, total)])

    check(tenon, p, y, inputs, expected, SCORE_BOUNDS, large=history > 0, history=history)


@pytest.mark.parametrize(
    ("count", "block", "ratio", "history"),
    [
        pytest.param(11, 1, 3, 0, id="entries"),
        pytest.param(7, 3, 1, 0, id="blocks"),
        pytest.param(512, 1, 2, 901, id="v41-entries", marks=large),
        pytest.param(256, 8, 1, 1951, id="v41-blocks", marks=large),
    ],
)
def test_top_k(tenon: Tenon, count: int, block: int, ratio: int, history: int) -> None:
    """The scores are coarse enough to tie often, and some are not finite."""
    total = history + ROWS
    p = Program()
    space = p.space("groups", ratio)
    scores = p.as_scores(p.input("scores", total // ratio), space)
    y = p.to_tensor(p.top_k(scores, space, count, block), count)

    def inputs(random: Random) -> Tensors:
        values = np.round(random.generator.normal(-3, 3, (total, total // ratio)))
        if block == 1:
            odd = random.generator.random(values.shape) < 0.1
            values[odd] = random.generator.choice([np.nan, np.inf, -np.inf], odd.sum())
        return {"scores": values.astype(BF16)}

    def expected(given: Tensors, _: Tensors) -> Array:
        visible = [given["scores"][row, : (row + 1) // ratio] for row in range(history, total)]
        return np.stack([reference.top_k(scores, count, block) for scores in visible])

    check(tenon, p, y, inputs, expected, IDENTICAL, large=history > 0, history=history)


def crowded_scores(length: int, element: str) -> Array:
    """Rows whose scores share a radix bucket, or tie at the cut."""
    generator = np.random.default_rng(0)
    dtype, bits = (np.float32, np.uint32) if element == "f32" else (BF16, np.uint16)
    one = np.ones(1, dtype).view(bits)
    # bfloat16 has only 128 values for each exponent.
    steps = np.arange(length) * min(length, 128 if element == "bf16" else length) // length
    rising = (one + steps.astype(bits)).view(dtype)

    tied = -generator.random(length)
    order = generator.permutation(length)
    tied[order[:5000]], tied[order[5000:5100]] = 1, 2
    zeros = np.where(generator.random(length) < 0.5, 0.0, -0.0)
    patterns = [np.full(length, 0.75), rising, -rising, generator.permutation(rising), tied, zeros]
    return np.stack([pattern.astype(dtype) for pattern in patterns])


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_top_k_keeps_every_winner_in_a_crowd(tenon: Tenon, element: str) -> None:
    """Each kind of row comes a hundred times, in decode steps and in a chunk."""
    history, count, block = 32768, 512, 8
    kinds = np.tile(np.arange(6, dtype=np.int32), 100)
    total = history + len(kinds)
    p = Program()
    space = p.space("tokens", 1)
    table = p.plain("table", 6, total, of=element)
    scores = p.as_scores(p.gather(table, p.input("kind", of="i32")), space)
    sizes = {"entries": 1, "blocks": block}
    outputs = {
        name: p.to_tensor(p.top_k(scores, space, count, sizes[name]), count) for name in sizes
    }
    artifact = p.compile(tenon, outputs)
    tenon.done_compiling()

    patterns = crowded_scores(total, element)
    visible = [patterns[kind, : history + row + 1] for row, kind in enumerate(kinds)]
    want = {name: [reference.top_k(row, count, sizes[name]) for row in visible] for name in sizes}
    for size in (1, len(kinds)):
        got = artifact.eval(
            {"kind": np.pad(kinds, (history, 0))},
            {"table": patterns},
            steps=[history, size],
            last=len(kinds),
            context=total,
        )
        for name in sizes:
            np.testing.assert_array_equal(got[name], want[name], f"{name} in steps of {size}")


def test_scores_are_the_same_at_any_scale(tenon: Tenon) -> None:
    """A GPU multiplies in FP8 only while that holds every query and key."""
    total, heads, width = 24, 32, 128
    p = Program()
    space = p.space("tokens", 1)
    keys = p.append("keys", p.input("keys", width), space, FP4_ROWS)
    scores = p.index_scores(p.input("q", heads, width), p.input("w", heads), keys, space)
    artifact = p.compile(tenon, {"y": p.to_tensor(scores, total, of="bf16")})
    tenon.done_compiling()

    # Small sums of these are exact in any order, so every bit can be compared.
    generator = np.random.default_rng(0)
    values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    k, q = (
        generator.choice([*values, *-values], shape)
        for shape in [(total, width), (total, heads, width)]
    )
    k[:, ::32] = 6
    k[3] = 0
    w = generator.choice([-1, 1], (total, heads))
    # Each factor is for one key or head, and lies at or just past what E5M2 holds.
    edges = [2.0**exponent for exponent in (-16, -15, -14, -13, 13, 14)]
    for key_factor, head_factor in [*((x, 1) for x in edges), *((1, x) for x in [*edges, 1.25])]:
        given = {"keys": k.copy(), "q": q.copy(), "w": w.astype(np.float64)}
        given["keys"][9] *= key_factor
        given["q"][:, 21] *= head_factor
        given["w"][:, 21] /= 2 ** np.floor(np.log2(head_factor))
        want = [
            reference.index_scores(given["q"][row], given["w"][row], given["keys"][: row + 1])
            for row in range(total)
        ]
        for size in (8, total):
            got = artifact.eval({name: x.astype(BF16) for name, x in given.items()}, steps=size)
            np.testing.assert_array_equal(
                reference.wide(got["y"]),
                [reference.padded(row, total, -np.inf) for row in want],
                f"a key times {key_factor} and a head times {head_factor} in steps of {size}",
            )


def test_long_rows_choose_by_their_own_scores(tenon: Tenon) -> None:
    """The rows take three rounds. Keys repeat, so that many scores tie at each cut."""
    history, wanted, kinds, heads, width = 140001, 10, 3000, 4, 64
    total = history + wanted
    p = Program()
    space = p.space("tokens", 1)
    kind = p.input("kind", of="i32")
    keys = p.append("keys", p.gather(p.plain("k", kinds, width), kind), space, FP4_ROWS)
    q = p.round_trip(p.gather(p.plain("q", kinds, heads, width), kind), FP4_ROWS)
    scores = p.index_scores(q, p.gather(p.plain("w", kinds, heads), kind), keys, space)
    choices = {"entries": (512, 1), "blocks": (2048, 8), "many": (20000, 1)}
    outputs = {
        name: p.to_tensor(p.top_k(scores, space, count, block), count)
        for name, (count, block) in choices.items()
    }
    artifact = p.compile(tenon, outputs | {"scores": p.to_tensor(scores, total, of="bf16")})
    tenon.done_compiling()

    inputs = {"kind": np.random.default_rng(0).integers(kinds, size=total, dtype=np.int32)}
    for size in (5, wanted):
        got = artifact.eval(inputs, steps=[history, size], last=wanted, context=total, chunk=1024)
        for name, (count, block) in choices.items():
            want = [
                reference.top_k(scores[: history + row + 1], count, block)
                for row, scores in enumerate(got["scores"])
            ]
            np.testing.assert_array_equal(got[name], want, f"{name} in steps of {size}")
