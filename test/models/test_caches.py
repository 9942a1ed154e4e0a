"""Faults of other engines that leave the text fluent: wrong owners, wrapped rings, cut groups."""

import numpy as np
import pytest

from support import configs
from support.compare import assert_close, assert_same_bits, row_errors
from support.expected import DEEPSEEK, EXACT_BOUND, LONG, Expected
from support.tenon import Artifact, Config

from .conftest import Tiny

RINGS = ["laguna", "gemma4", "deepseek-v4"]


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


@pytest.mark.parametrize("name", [*RINGS, "gemma3", *DEEPSEEK])
def test_chunks_around_the_window(tiny: Tiny, name: str) -> None:
    window = configs.text_part(configs.tiny(name))["sliding_window"]
    want, length = Expected.load(name), 4 * window + 3
    for size in (1, 3, window - 1, window, window + 1, 2 * window):
        want.check_exact(tiny.exact(name).score(want.tokens[:length], steps=size), length)


def with_window(name: str, window: int) -> Config:
    return configs.changed(configs.tiny(name), sliding_window=window)


LONG_TOKENS = np.random.default_rng(0).integers(300, size=3100)


@pytest.mark.parametrize("name", RINGS)
def test_each_family_goes_on_past_a_long_ring(tiny: Tiny, name: str) -> None:
    """One step of all tokens reads nothing from a ring. A near tie may change a few choices."""
    artifact = tiny.tenon.compile_config(with_window(name, 1024), numerics="exact")
    reply = artifact.run(LONG_TOKENS[:1000], 2100, context=16384)
    assert (len(reply["tokens"]), reply["stop"]) == (2100, "length")
    tokens = np.concatenate([LONG_TOKENS[:1000], reply["tokens"]])
    want = artifact.score(tokens, chunk=4096)["logits"]
    assert (want[999:-1].argmax(1) == reply["tokens"]).mean() > 0.995
    got = artifact.score(tokens, steps=[1000, 100], context=16384)["logits"]
    assert np.quantile(row_errors(got, want), 0.995) < EXACT_BOUND


@pytest.mark.parametrize("name", RINGS)
@pytest.mark.parametrize("cache_format", ["native", "fp8"])
def test_each_family_keeps_the_newest_rows(tiny: Tiny, name: str, cache_format: str) -> None:
    """The first layer's rows depend on nothing but their token and position. A ring that is longer
    than the sequence shows them all."""

    def compile(window: int) -> Artifact:
        config = with_window(name, window) | {"num_hidden_layers": 1 + (name == "gemma4")}
        if name != "deepseek-v4":
            config |= {"layer_types": ["sliding_attention", "full_attention"]}
            config |= {"num_kv_shared_layers": 0, "num_attention_heads_per_layer": None}
        return tiny.tenon.compile_config(config, cache_format=cache_format)

    short, long = compile(505), compile(2041)
    for steps in ([513], [1024], [1537], [37, 1024]):
        options = {"steps": steps, "chunk": 2048, "caches": True}
        tokens, newest = LONG_TOKENS[: sum(steps)], np.arange(sum(steps) - 512, sum(steps))
        want = long.score(tokens, **options)
        for _ in range(2):
            got = short.score(tokens, **options)
            rings = [name for name in got if name.startswith("caches.layers.0.")]
            assert len(rings) == (1 + (cache_format == "fp8")) * (1 + (name != "deepseek-v4"))
            for ring in rings:
                assert_same_bits(got[ring][newest % 512], want[ring][newest], ring)


@pytest.mark.parametrize("name", ["llama", *RINGS])
def test_fp8_caches(tiny: Tiny, name: str) -> None:
    """E4M3 keeps four bits of a value, so keys are off by about 3%."""
    config = configs.changed(configs.tiny(name), head_dim=configs.tiny(name).get("head_dim", 64))
    plain, packed = (tiny.tenon.compile_config(config, cache_format=f) for f in (None, "fp8"))
    for before, after in zip(plain.inspect()["caches"], packed.inspect()["caches"], strict=True):
        if before["name"].endswith((".keys", ".values", ".window", ".entries")):
            assert after["row_bytes"] == before["row_bytes"] * 33 // 64
    tokens = Expected.load(name).tokens
    got = packed.score(tokens, steps=[70, 1, 5, 20, 1, 1000])["logits"]
    error = np.median(row_errors(got, plain.score(tokens)["logits"]))
    assert 0 < error < (0.3 if name == "gemma4" else 0.06)


@pytest.mark.parametrize("boundary", [4, 8, 128])
@pytest.mark.parametrize("offset", [-1, 0, 1])
def test_overlapping_groups_cross_chunks(tiny: Tiny, boundary: int, offset: int) -> None:
    artifact, want = tiny.exact("deepseek-v4"), Expected.load("deepseek-v4")
    cut = boundary + offset
    want.check_exact(artifact.score(want.tokens, steps=[cut, 1000]))
    prompt = artifact.score(want.tokens[:cut], caches=True)
    assert len(prompt["caches.layers.1.entries.0"]) == cut // 4
    assert len(prompt["caches.layers.2.entries.0"]) == cut // 128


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
