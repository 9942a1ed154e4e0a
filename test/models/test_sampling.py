"""Tokens drawn above temperature 0 follow the truncated softmax of the model's own logits."""

import numpy as np
import pytest

from support.tensors import Array

from .conftest import Tiny

PROMPT = np.array([5])
DRAWS = 1000
SETTINGS: list[dict[str, float]] = [
    {"temperature": 0.7},
    {"temperature": 1.5, "top_k": 8},
    {"temperature": 1.3, "top_p": 0.6},
]
# Kolmogorov's bound, which a right sampler passes with all but 1 seed in 10,000.
BOUND = 2.23 / np.sqrt(DRAWS)


def truncated_softmax(
    logits: Array, temperature: float, top_k: float = np.inf, top_p: float = 1
) -> Array:
    """Each row is in falling order. Tokens that tie with the last one kept are kept too."""
    mass = np.exp((logits - logits[:, :1]) / temperature)
    mass /= mass.sum(axis=1, keepdims=True)
    # The slack is for the sampler's float32 sums.
    kept = (np.arange(logits.shape[1]) < top_k) & (mass.cumsum(axis=1) - mass < top_p + 1e-4)
    mass *= logits >= np.where(kept, logits, np.inf).min(axis=1, keepdims=True)
    chances: Array = mass / mass.sum(axis=1, keepdims=True)
    return chances


def misfit(chances: Array, ranks: Array) -> float:
    """How far the randomized probability integral transform of the draws is from uniform."""
    rows = np.arange(DRAWS)
    jitter = np.random.default_rng(0).random(DRAWS)
    points = np.sort(chances.cumsum(axis=1)[rows, ranks] - jitter * chances[rows, ranks])
    return float(np.abs(points - (rows + 0.5) / DRAWS).max())


@pytest.mark.parametrize("draft", ["none", "lookup"])
def test_draws_follow_the_truncated_softmax(tiny: Tiny, draft: str) -> None:
    """One test for all settings, so that they share a launch of `score`."""
    artifact = tiny.native("llama")
    draws = [
        artifact.run(PROMPT, DRAWS, seed=seed, draft=draft, **setting)["tokens"]
        for seed, setting in enumerate(SETTINGS)
    ]
    assert artifact.run(PROMPT, DRAWS, seed=0, **SETTINGS[0])["tokens"] == draws[0]

    # A row at a time, as `run` computes them.
    scored = artifact.score_batch([np.append(PROMPT, tokens[:-1]) for tokens in draws], steps=1)
    for setting, tokens, outputs in zip(SETTINGS, draws, scored, strict=True):
        order = np.argsort(-outputs["logits"], axis=1, kind="stable")
        logits = np.take_along_axis(outputs["logits"], order, axis=1).astype(np.float64)
        ranks = (order == np.array(tokens)[:, None]).argmax(axis=1)
        chances = truncated_softmax(logits, **setting)
        assert chances[np.arange(DRAWS), ranks].all(), f"{setting}: a token is not in the kept set"
        assert misfit(chances, ranks) < BOUND, setting
        # The draws are enough to tell a sampler that ignores its setting.
        assert misfit(truncated_softmax(logits, temperature=1), ranks) > BOUND, setting


def test_a_vanishing_temperature_is_greedy(tiny: Tiny) -> None:
    artifact = tiny.native("llama")
    greedy = artifact.run(PROMPT, 8, temperature=0)["tokens"]
    assert artifact.run(PROMPT, 8, temperature=1e-40)["tokens"] == greedy
