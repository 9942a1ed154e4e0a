"""Faults of other engines that leave the text fluent: wrong owners, wrapped rings, cut groups."""

import numpy as np
import pytest

from support import configs
from support.compare import assert_close
from support.expected import DEEPSEEK, EXACT_BOUND, LONG, Expected

from .conftest import Tiny


@pytest.mark.parametrize("prompt", [100, 101])
def test_each_owner_scores_its_own_keys(tiny: Tiny, prompt: int) -> None:
    """Three owners of ratio 2 come before one of ratio 1, and add no key on every other step."""
    want, length = Expected.load("deepseek-owners"), prompt + 16
    got = tiny.exact("deepseek-owners").score(want.tokens[:length], steps=[prompt, 1])
    assert (got["layers.1.selected"][-1] != got["layers.3.selected"][-1]).any()
    want.check_exact(got, length)


@pytest.mark.parametrize("prompt", [100, 101])
@pytest.mark.parametrize("chunk", [None, 1], ids=["together", "taking-turns"])
def test_each_sequence_scores_its_own_keys(tiny: Tiny, prompt: int, chunk: int | None) -> None:
    wanted, length = [Expected.load("deepseek-owners", i) for i in range(2)], prompt + 16
    batch = [want.tokens[:length] for want in wanted]
    results = tiny.exact("deepseek-owners").score_batch(batch, steps=[prompt, 1], chunk=chunk)
    for want, got in zip(wanted, results, strict=True):
        want.check_exact(got, length)


def test_generation_goes_on_past_the_ring(tiny: Tiny) -> None:
    artifact, prompt = tiny.exact(LONG), Expected.load(LONG).tokens[:1000]
    reply = artifact.run(prompt, 2100, context=16384)
    assert (len(reply["tokens"]), reply["stop"]) == (2100, "length")

    logits = artifact.score(np.concatenate([prompt, reply["tokens"][:-1]]))["logits"][999:]
    shortfall = logits.max(1) - logits[np.arange(2100), reply["tokens"]]
    assert shortfall.max() <= EXACT_BOUND * logits.std()


@pytest.mark.parametrize(
    "steps", [[1000, 1], [1000, 100], [3100]], ids=["decode", "across-the-end", "three-laps"]
)
def test_a_ring_that_wraps_keeps_the_window(tiny: Tiny, steps: list[int]) -> None:
    want = Expected.load(LONG)
    want.check_exact(tiny.exact(LONG).score(want.tokens, steps=steps, context=16384, chunk=4096))


@pytest.mark.parametrize("name", ["gemma3", *DEEPSEEK])
def test_chunks_around_the_window(tiny: Tiny, name: str) -> None:
    window = configs.text_part(configs.tiny(name))["sliding_window"]
    want, length = Expected.load(name), 4 * window + 3
    for size in (1, 3, window - 1, window, window + 1, 2 * window):
        want.check_exact(tiny.exact(name).score(want.tokens[:length], steps=size), length)


@pytest.mark.parametrize("boundary", [2, 4, 12, 128, 256])
@pytest.mark.parametrize("offset", [-1, 0, 1])
def test_chunks_and_prompts_that_end_around_a_group(tiny: Tiny, boundary: int, offset: int) -> None:
    artifact, want = tiny.exact("deepseek-ratios"), Expected.load("deepseek-ratios")
    cut = boundary + offset
    whole = artifact.score(want.tokens, steps=[cut, 1000], caches=True)
    want.check_exact(whole)
    prompt = artifact.score(want.tokens[:cut], caches=True)
    want.check_exact(prompt, cut)

    growing = [cache for cache in artifact.inspect()["caches"] if cache["kind"] == "append"]
    assert {cache["ratio"] for cache in growing} == {2, 4, 128}
    for cache in growing:
        rows, later = (got[f"caches.{cache['name']}.0"].view(np.float32) for got in (prompt, whole))
        assert len(rows) == cut // cache["ratio"]
        assert len(later) == len(want.tokens) // cache["ratio"]
        assert_close(rows, later[: len(rows)], EXACT_BOUND, what=cache["name"])


# A row of this model's scores takes one or two KiB.
@pytest.mark.parametrize("slab_bytes", [None, 1, 5000, 40000])
@pytest.mark.parametrize("chunk", [None, 47])
@pytest.mark.parametrize("last", [None, 20], ids=["all-rows", "tail"])
def test_the_indexer_does_not_depend_on_how_its_work_is_cut(
    tiny: Tiny, slab_bytes: int | None, chunk: int | None, last: int | None
) -> None:
    """A ragged batch: no entries yet, no tokens at all, a short one and two long ones.

    In the second step, only the long ones have new tokens, and those follow a cached prefix. The
    tail is longer than two of the sequences, and in chunks of 47 it spans two steps.
    """
    first, second = (Expected.load("deepseek-owners", i) for i in range(2))
    batch = [(second, 1), (first, 0), (first, 163), (first, 13), (second, 90)]
    results = tiny.exact("deepseek-owners").score_batch(
        [want.tokens[:length] for want, length in batch],
        steps=[51, 1000],
        slab_bytes=slab_bytes,
        chunk=chunk,
        last=last,
        context=256,
    )
    assert (results[0]["layers.1.selected"] == -1).all()
    for (want, length), got in zip(batch, results, strict=True):
        assert {len(rows) for rows in got.values()} == {min(length, last or length)}
        if length:
            want.check_exact(got, length)
