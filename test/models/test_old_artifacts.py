"""Artifacts of a release keep running.

`released/` has one for each version of the format: `configs/llama.json`, without a tokenizer,
compiled for `cpu:x86-64`. They are never made again.
"""

from pathlib import Path

import pytest

from support.expected import Expected
from support.tenon import Artifact, Tenon

RELEASED = Path(__file__).parent / "released"

pytestmark = pytest.mark.parametrize("version", [1, 2])


def released(tenon: Tenon, version: int) -> Artifact:
    path = RELEASED / f"llama-v{version}.tenon"
    assert path.read_bytes()[8] == version
    return Artifact(tenon, path)


def test_gives_the_oracles_logits(tenon: Tenon, version: int) -> None:
    expected = Expected.load("llama")
    expected.check_native(released(tenon, version).score(expected.tokens, steps=[100, 1, 8]))


def test_generates_and_is_benchmarked(tenon: Tenon, version: int) -> None:
    old, prompt = released(tenon, version), Expected.load("llama").tokens[:20]
    (first, *_) = old.run(prompt, 4)["tokens"]
    assert first == old.score(prompt)["logits"][-1].argmax()
    assert old.bench(prefill=16, decode=2)[0]["decode_ms"] is not None
