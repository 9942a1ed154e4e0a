"""Released sizes and real weights against transformers. These need PyTorch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support import configs
from support.compare import assert_close, row_errors
from support.expected import spread
from support.tenon import Artifact, Tenon
from support.tensors import Array

from .conftest import oracle_device

NUMERICS = ["exact", "native"]
QUESTION = "What is the capital of France?"


def check_logits(tenon: Tenon, artifacts: list[Artifact], weights: Path, tokens: Array) -> None:
    """The last rows are decoded, and are judged apart from the far more numerous prefilled ones."""
    device = oracle_device(tenon)
    import torch

    from oracle import dense

    want = dense.logits(weights, tokens, torch.float32, device)
    noise = spread(row_errors(dense.logits(weights, tokens, torch.bfloat16, device), want))
    prompt = len(tokens) - 32
    exact, native = (a.score(tokens, weights=weights, steps=[prompt, 1]) for a in artifacts)
    assert_close(exact["logits"], want, 2e-4)
    errors = row_errors(native["logits"], want)
    print(f"native error {spread(errors)}, and that of transformers in bfloat16 {noise}")
    for part in (errors[:prompt], errors[prompt:]):
        np.testing.assert_array_less(spread(part), 2 * noise)


@pytest.mark.large
@pytest.mark.parametrize("name", ["llama-3.2-1b", "gemma-3-1b"])
def test_released_size(tenon: Tenon, name: str) -> None:
    """The tokens are enough for Gemma's rings to wrap."""
    config = configs.preset(name)
    artifacts = [tenon.compile_config(config, numerics=numerics) for numerics in NUMERICS]
    oracle_device(tenon)
    tokens = np.random.default_rng(0).integers(config["vocab_size"], size=601)
    with tenon.folder() as folder:
        check_logits(tenon, artifacts, artifacts[0].synth(folder), tokens)


@pytest.fixture(scope="module")
def real_weights(pytestconfig: pytest.Config) -> Path:
    if not pytestconfig.option.real_weights:
        pytest.skip("needs --real-weights")
    from oracle.slice_model import find

    return find(pytestconfig.option.real_weights)


def compile_real(tenon: Tenon, folder: Path) -> list[Artifact]:
    identity = (folder / "config.json").read_text()
    return [tenon.compile(identity, lambda _: folder, numerics=numerics) for numerics in NUMERICS]


def test_real_logits(tenon: Tenon, real_weights: Path) -> None:
    from oracle.slice_model import sample_tokens

    artifacts = compile_real(tenon, real_weights)
    check_logits(tenon, artifacts, real_weights, np.array(sample_tokens(real_weights)))


def test_real_chat(tenon: Tenon, real_weights: Path) -> None:
    if not (real_weights / "tokenizer.json").exists():
        pytest.skip("a slice cannot chat")
    exact, native = compile_real(tenon, real_weights)
    device = oracle_device(tenon)
    import torch
    from transformers import AutoTokenizer

    from oracle import dense

    prompt: Any = AutoTokenizer.from_pretrained(real_weights).apply_chat_template(
        [{"role": "user", "content": QUESTION}], add_generation_prompt=True, return_tensors="pt"
    )
    ids = prompt["input_ids"][0].tolist()
    assert json.loads(tenon.call("tokenize", native.path, chat=True, prompt=QUESTION)) == ids

    model = dense.load(real_weights, torch.float32, device)
    want = model.generate(**prompt.to(device), do_sample=False, max_new_tokens=32)[0, len(ids) :]
    options = {"chat": True, "prompt": QUESTION, "temperature": 0, "weights": real_weights}
    reply = json.loads(tenon.call("run", exact.path, "-n", 32, json=True, **options))
    assert reply["tokens"] == want.tolist()
    assert "Paris" in tenon.call("run", native.path, "-n", 32, **options)


LAGUNA = configs.changed(
    configs.tiny("qwen3"),
    model_type="laguna",
    num_hidden_layers=3,
    num_key_value_heads=2,
    head_dim=32,
    layer_types=["full_attention", "sliding_attention", "sliding_attention"],
    num_attention_heads_per_layer=[4, 6, 2],
    sliding_window=11,
    num_experts=5,
    num_experts_per_tok=2,
    moe_intermediate_size=24,
    shared_expert_intermediate_size=40,
    rope_theta=None,
    rope_scaling=None,
    rope_parameters=None,
)


GEMMA4 = {
    "model_type": "gemma4_text",
    "vocab_size": 320,
    "vocab_size_per_layer_input": 320,
    "hidden_size": 48,
    "hidden_size_per_layer_input": 8,
    "intermediate_size": 40,
    "num_hidden_layers": 5,
    "layer_types": ["sliding_attention", "full_attention"] + ["sliding_attention"] * 3,
    "num_kv_shared_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 11,
}
OPTIONS = {
    "laguna": LAGUNA,
    "gate-per-element": LAGUNA | {"gating": "per-element"},
    "capped-router": LAGUNA | {"moe_router_logit_softcapping": 0.5, "attention_bias": True},
    "gemma4": GEMMA4,
    "keys-as-values": GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
    "plain-gemma4": GEMMA4 | {"hidden_size_per_layer_input": 0, "num_kv_shared_layers": 0},
    "qwen3-moe": configs.changed(
        configs.tiny("qwen3-moe"),
        norm_topk_prob=False,
        decoder_sparse_step=2,
        mlp_only_layers=None,
        use_sliding_window=True,
        sliding_window=11,
    ),
    "per-layer-config": GEMMA4 | {"per_layer_config": {n: {"head_dim": 24} for n in "14"}},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_options(tenon: Tenon, name: str) -> None:
    artifact = tenon.compile_config(OPTIONS[name], numerics="exact")
    device = oracle_device(tenon)
    import torch

    from oracle import dense

    tokens = np.random.default_rng(0).integers(OPTIONS[name]["vocab_size"], size=50)
    with tenon.folder() as folder:
        want = dense.logits(artifact.synth(folder), tokens, torch.float32, device)
    assert_close(artifact.score(tokens, steps=[30, 1, 5])["logits"], want, 2e-4)
