"""V4.1's reference vectors for the constants that the compiler derives from a config."""

import json
import re

import numpy as np
import pytest

from support import configs
from support.tenon import Tenon

from .vectors import Vectors

pytestmark = pytest.mark.compiler


def lists_after(keyword: str, model: str) -> list[list[int]]:
    return [json.loads(text) for text in re.findall(rf" {keyword} (\[[\d, ]+\])", model)]


def test_released_constants(tenon: Tenon, vectors: Vectors) -> None:
    rope, engram = vectors("rope"), vectors("engram_hash")
    model = tenon.emit_model(configs.preset("deepseek-v4.1-flash"))
    assert lists_after("primes", model) == engram["primes"].tolist()
    assert lists_after("multipliers", model) == engram["multipliers"].tolist()

    tables = dict.fromkeys(re.findall(r"dense<\[(.*)\]> : tensor<32xf32>", model))
    got = [[float(word) for word in table.split(",")] for table in tables]
    np.testing.assert_allclose(got, [rope["plain.freq"], rope["yarn.freq"]], rtol=1e-6)


@pytest.mark.parametrize("vocabulary", [311, 401, 99092])
def test_engram_multipliers(tenon: Tenon, vectors: Vectors, vocabulary: int) -> None:
    v = vectors("engram_hash")
    wanted = v["rng.layer_and_vocab"][:, 1] == vocabulary
    layers = v["rng.layer_and_vocab"][wanted, 0].tolist()
    primes = [n for n in range(2, 100) if all(n % d for d in range(2, n))]
    config = configs.changed(
        configs.preset("deepseek-v4.1-one-gpu"),
        vocab_size=vocabulary + 64,
        engram_compressed_vocab_size=vocabulary,
        engram_layer_ids=layers,
        engram_n_heads=1,
        engram_vocab_size=2,
        engram_num_embeddings=[sum(primes[3 * i : 3 * i + 3]) for i in range(len(layers))],
    )
    model = tenon.emit_model(config)
    assert lists_after("multipliers", model) == v["rng.multipliers"][wanted].tolist()
