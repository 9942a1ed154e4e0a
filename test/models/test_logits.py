"""Every family against its oracle, however the tokens are cut into steps."""

from pathlib import Path

import numpy as np
import pytest

from support import expected, tensors
from support.compare import assert_same_bits
from support.expected import DEEPSEEK, HUB, LONG, Expected

from .conftest import Tiny

every_model = pytest.mark.parametrize("name", HUB + DEEPSEEK)
every_schedule = pytest.mark.parametrize(
    "steps", [[1000], [1], [3, 1, 37, 1, 1, 64, 2, 9, 7]], ids=["prefill", "decode", "uneven"]
)


@pytest.mark.parametrize("name", [*HUB, LONG, *DEEPSEEK])
def test_stored_outputs_are_for_these_weights(tiny: Tiny, name: str) -> None:
    got = expected.digest(tiny.exact(name).seeded_weights())
    want = tensors.read(expected.path_of(name))["weights_digest"]
    assert (got == want).all(), "the seeded weights have changed: run oracle/make_expected.py"


@every_model
@every_schedule
def test_exact(tiny: Tiny, name: str, steps: list[int]) -> None:
    want = Expected.load(name)
    want.check_exact(tiny.exact(name).score(want.tokens, steps=steps))


@every_model
@every_schedule
def test_native(tiny: Tiny, name: str, steps: list[int]) -> None:
    want = Expected.load(name)
    want.check_native(tiny.native(name).score(want.tokens, steps=steps))


@pytest.mark.parametrize("name", HUB)
def test_a_long_step_mixes_prompts_and_single_rows(tiny: Tiny, name: str) -> None:
    """In the second step, sequences with one row lie between others with many."""
    batch = [(Expected.load(name, i % 2), 70 + rows) for i, rows in enumerate([1, 30, 1, 1, 9, 2])]
    sequences = [want.tokens[:length] for want, length in batch]
    results = tiny.exact(name).score_batch(sequences, steps=[70, 1000])
    for (want, length), got in zip(batch, results, strict=True):
        want.check_exact(got, length)


@pytest.mark.parametrize("name", ["llama", "deepseek-odd"])
@pytest.mark.parametrize(("level", "flag"), [("x86-64", "sse2"), ("x86-64-v3", "avx2")])
def test_older_processors(tiny: Tiny, name: str, level: str, flag: str) -> None:
    """They have fewer registers, so smaller tiles, and the oldest have no fused multiply-add."""
    artifact, want = tiny.native(name, numerics="exact", target=f"cpu:{level}"), Expected.load(name)
    if flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"needs {level}")
    want.check_exact(artifact.score(want.tokens, steps=[70, 1, 5, 1000]))


@pytest.mark.parametrize("name", [*HUB, "deepseek-owners"])
@pytest.mark.parametrize(("last", "chunk"), [(1, None), (1, 40), (30, 50)])
def test_skipping_unneeded_rows_changes_nothing(
    tiny: Tiny, name: str, last: int, chunk: int | None
) -> None:
    """Without taps, the last layers run only on the rows that the wanted ones reach."""
    want = Expected.load(name)
    got = tiny.native(name, numerics="exact").score(want.tokens, last=last, chunk=chunk)
    assert len(got["logits"]) == last
    want.check_exact(got)


@pytest.mark.parametrize("name", [*HUB, "deepseek-owners"])
@pytest.mark.parametrize("chunk", [None, 40])
def test_greedy_tokens_are_the_best_logits(tiny: Tiny, name: str, chunk: int | None) -> None:
    """Decoding depends on the state that a prefill leaves, rows that it skipped included."""
    artifact, prompt = tiny.native(name, numerics="exact"), Expected.load(name).tokens[:131]
    tokens = artifact.run(prompt, 24, chunk=chunk)["tokens"]
    logits = artifact.score(np.concatenate([prompt, tokens[:-1]]))["logits"]
    assert tokens == logits[len(prompt) - 1 :].argmax(1).tolist()


@every_model
def test_a_row_has_the_same_bits_in_steps_of_one_to_eight(tiny: Tiny, name: str) -> None:
    artifact, tokens = tiny.native(name), Expected.load(name).tokens
    alone = artifact.score(tokens, steps=1)["logits"]
    for size in range(2, 9):
        assert_same_bits(artifact.score(tokens, steps=size)["logits"], alone, f"steps of {size}")


@every_model
def test_a_row_has_the_same_bits_in_a_small_batch(tiny: Tiny, name: str) -> None:
    artifact = tiny.native(name)
    sequences = [Expected.load(name, 0).tokens, Expected.load(name, 1).tokens[:70]]
    for got, tokens in zip(artifact.score_batch(sequences, steps=3), sequences, strict=True):
        assert_same_bits(got["logits"], artifact.score(tokens, steps=1)["logits"])


@every_model
def test_two_runs_give_the_same_bits(tiny: Tiny, name: str) -> None:
    artifact, tokens = tiny.native(name), Expected.load(name).tokens
    first, second = (
        artifact.score(tokens, steps=[100, 1, 1, 50], caches=True, threads=n) for n in (1, 3)
    )
    for output in first:
        assert_same_bits(second[output], first[output], output)


@every_model
def test_weights_from_a_checkpoint_equal_those_seeded_on_the_device(tiny: Tiny, name: str) -> None:
    artifact, tokens = tiny.native(name), Expected.load(name).tokens
    with tiny.tenon.folder() as folder:
        loaded = artifact.score(tokens, weights=artifact.synth(folder))
    assert_same_bits(loaded["logits"], artifact.score(tokens)["logits"])
