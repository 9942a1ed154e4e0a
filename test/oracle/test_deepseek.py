"""Holds the V4.1 oracle to the outputs of the model's reference code."""

import json
from pathlib import Path

import numpy as np
import pytest

from support import tensors
from support.compare import assert_close, assert_same_bits, row_errors

pytest.importorskip("torch")

import torch

from .deepseek import engram
from .deepseek.attention import Shared
from .deepseek.model import Model
from .deepseek.numerics import Numerics

both_cases = pytest.mark.parametrize("case", ["deepseek-v41-small", "deepseek-v41-wide"])


def as_torch(array: tensors.Array) -> torch.Tensor:
    return torch.tensor(array.astype(np.float32))


@both_cases
def test_exact_logits_and_choices(conformance: Path, case: str) -> None:
    expected = tensors.read(conformance / case / "expected.safetensors")
    taps = tensors.read(conformance / case / "taps.safetensors")
    trace = Model(conformance / case, exact=True).forward(torch.tensor(expected["tokens"]))
    assert_close(trace.values["logits"].numpy(), expected["logits_exact"], 1e-6)
    for name, choice in trace.choices.items():
        np.testing.assert_array_equal(choice.indices.numpy(), taps[f"exact.{name}"], name)


@both_cases
def test_native_logits(conformance: Path, case: str) -> None:
    expected = tensors.read(conformance / case / "expected.safetensors")
    limits = json.loads((conformance / case / "case.json").read_text())["tolerance"]["native"]
    trace = Model(conformance / case, exact=False).forward(torch.tensor(expected["tokens"]))
    errors = row_errors(trace.values["logits"].numpy(), expected["logits"])
    assert np.median(errors) <= limits["median_rel_l2"]
    assert np.quantile(errors, 0.9) <= limits["p90_rel_l2"]


@both_cases
def test_engram_rows(conformance: Path, case: str) -> None:
    tokens = torch.tensor(tensors.read(conformance / case / "expected.safetensors")["tokens"])
    taps = tensors.read(conformance / case / "taps.safetensors")
    model = Model(conformance / case, exact=True)
    np.testing.assert_array_equal(model.compressed_ids.numpy(), taps["engram.token_map"])
    for layer in model.config.engram_layer_ids:
        rows = engram.table_rows(model.config, layer, model.compressed_ids, tokens)
        np.testing.assert_array_equal(rows.numpy(), taps[f"engram.{layer}.hash_ids"])


@pytest.mark.parametrize(("revision", "agrees"), [("1017", True), ("0910", False)])
def test_attention_chain_is_that_of_1017(conformance: Path, revision: str, agrees: bool) -> None:
    chain = tensors.read(conformance / "ops-deepseek-v41/attention_chain.safetensors")
    model = Model(conformance / "deepseek-v41-small", exact=False, revision=revision)
    shared = Shared()
    for layer in range(model.config.num_hidden_layers):
        got = model.attention(layer, as_torch(chain[f"layers.{layer}.attn_in"]), shared)
        errors = row_errors(got.numpy(), chain[f"layers.{layer}.attn_out"])
        assert (np.quantile(errors, 0.75) <= 0.01) == agrees


@pytest.mark.parametrize(
    ("file", "quantizer"),
    [("quant_fp8", "q8"), ("quant_fp4_index", "q4_index"), ("quant_fp4_kv", "q4_entry")],
)
def test_quantizers(conformance: Path, file: str, quantizer: str) -> None:
    vectors = tensors.read(conformance / f"ops-deepseek-v41/{file}.safetensors")
    got = getattr(Numerics(exact=False), quantizer)(as_torch(vectors["x"]))
    assert_same_bits(got.numpy(), vectors["y"].astype(np.float32))
