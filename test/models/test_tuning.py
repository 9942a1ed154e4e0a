"""Offline tuning. Which candidate wins is up to the clock, so nothing here depends on it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support import configs
from support.compare import assert_same_bits
from support.tenon import SEED, Artifact, RefusalError, Tenon

from .conftest import Tiny

MODEL = "gemma3"
TOKENS = np.arange(90) % 61


def tune(artifact: Artifact, output: Path) -> Any:
    artifact.tenon.done_compiling()
    options = {"prefill": 40, "decode": 2, "repetitions": 1, "random_weights": SEED, "json": True}
    return json.loads(artifact.tenon.call("tune", artifact.path, "-o", output, **options))


def compile_with(
    tenon: Tenon, folder: Path, tuning: object, candidates: bool = False
) -> tuple[Artifact, str]:
    """Also returns the warnings."""
    (folder / "tuning.json").write_text(json.dumps(tuning))
    model = tenon.synth(configs.tiny(MODEL), folder / "model", headers_only=True)
    options = {"target": tenon.target, "tuning": folder / "tuning.json", "candidates": candidates}
    warnings = tenon.warnings("compile", model, "-o", folder / "tuned.tenon", **options)
    return Artifact(tenon, folder / "tuned.tenon"), warnings


def test_candidates_share_the_weights_and_leave_the_defaults_alone(tiny: Tiny) -> None:
    plain, several = tiny.native(MODEL), tiny.native(MODEL, candidates=True)
    assert any(program["candidate"] for program in several.inspect()["programs"])
    assert several.inspect()["rank_weight_bytes"] == plain.inspect()["rank_weight_bytes"]
    assert_same_bits(several.score(TOKENS)["logits"], plain.score(TOKENS)["logits"])


def test_tune_times_each_workload(tiny: Tiny, tmp_path: Path) -> None:
    decode, prefill = tune(tiny.native(MODEL, candidates=True), tmp_path / "tuning.json")
    assert prefill["candidates"] > 1
    for workload in (decode, prefill):
        gain = sum(change["gain_ms"] for change in workload["changes"])
        assert workload["compiled_ms"] - workload["tuned_ms"] == pytest.approx(gain, abs=1e-9)


def test_tune_needs_a_workload(tiny: Tiny, tmp_path: Path) -> None:
    several = tiny.native(MODEL, candidates=True)
    several.tenon.done_compiling()
    with pytest.raises(RefusalError, match="nothing to time"):
        several.tenon.call("tune", several.path, "-o", tmp_path / "t.json", prefill=0, decode=0)


def test_tune_needs_candidates(tiny: Tiny, tmp_path: Path) -> None:
    with pytest.raises(RefusalError, match="--candidates"):
        tune(tiny.native(MODEL), tmp_path / "tuning.json")


@pytest.mark.compiler
def test_a_later_compile_takes_the_choices_and_gives_the_same_bits(
    tenon: Tenon, tiny: Tiny, tmp_path: Path
) -> None:
    several = tiny.native(MODEL, candidates=True)
    tune(several, tmp_path / "tuning.json")
    chosen = {p["name"]: p["choices"] for p in several.inspect()["programs"]}["chunk_candidate_1"]
    assert chosen
    tuning = json.loads((tmp_path / "tuning.json").read_text()) | {"schedules": chosen}
    tuned, warnings = compile_with(tenon, tmp_path, tuning)
    assert not warnings
    assert tuned.inspect()["programs"][-1]["choices"] == chosen
    assert_same_bits(tuned.score(TOKENS)["logits"], several.score(TOKENS)["logits"])

    again, _ = compile_with(tenon, tmp_path, tuning, candidates=True)
    choices = {p["name"]: p["choices"] for p in again.inspect()["programs"]}
    assert (choices["chunk"], choices["chunk_candidate_1"]) == (chosen, {})

    _, warnings = compile_with(tenon, tmp_path, tuning | {"schedules": {"0": {"rows": 3}}})
    assert "no choice in" in warnings


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("tuning", "words"),
    [
        ({"target": "sm_80", "device": "A100", "schedules": {}}, "tuned for sm_80, but"),
        ({"target": "sm_90a"}, "not a file from `tenon tune`"),
        ({"target": "sm_90a", "device": "", "schedules": {"": {}}}, "a name in it is empty"),
    ],
)
def test_a_wrong_file_is_refused(tenon: Tenon, tmp_path: Path, tuning: object, words: str) -> None:
    with pytest.raises(RefusalError, match=words):
        compile_with(tenon, tmp_path, tuning)
