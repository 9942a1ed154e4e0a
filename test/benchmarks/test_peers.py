"""The peers' decode steps compute the models that they stand for."""

from pathlib import Path

import pytest

from support import configs
from support.compare import assert_close
from support.tenon import Tenon

pytest.importorskip("torch")
pytest.importorskip("transformers")

import torch

from oracle.deepseek.model import Model
from peers.deepseek import Decoder, make_step, random_tensors
from peers.dense import Dense


@pytest.mark.parametrize("name", ["llama", "gemma3"])
def test_dense_decode_matches_prefill(name: str) -> None:
    peer = Dense(configs.tiny(name), "cpu", backend="eager")
    tokens = torch.arange(3, 9)[None]
    for token in tokens[0, :-1]:
        peer.token.fill_(token)
        peer.step()
    peer.token.fill_(tokens[0, -1])
    assert_close(peer.decode()[0].float().numpy(), peer.prefill(tokens)[0].float().numpy(), 0.03)


@pytest.mark.compiler
def test_deepseek_decode_matches_the_oracle(tenon: Tenon, tmp_path: Path) -> None:
    config = configs.tiny("deepseek-owners")
    weights = tenon.compile_config(config).inspect()["weights"]
    oracle = Model(tenon.synth(config, tmp_path), exact=True)
    tensors = {}
    for weight in weights:
        name, read = weight["name"], oracle.scope.checkpoint.read
        if "{}" in name:
            parts = [read(name.format(number)) for number in range(weight["slices"])]
            is_scale = name.endswith(".scale")
            tensors[name] = torch.stack([x.double() if is_scale else x.byte() for x in parts])
        elif name.endswith(".weight"):
            tensors[name] = oracle.scope.matrix(name.removesuffix(".weight"))
        else:
            tensors[name] = read(name)
    tokens = torch.arange(40) * 7 % oracle.config.vocab_size
    peer = Decoder(oracle.config, tensors, oracle.compressed_ids, exact=True, context=len(tokens))
    logits = torch.cat([peer.decode(token[None]) for token in tokens])
    assert_close(logits.numpy(), oracle.forward(tokens).values["logits"].numpy(), 1e-9)

    timed = Decoder(oracle.config, random_tensors(weights, "cpu"), peer.ids, False, context=8)
    make_step(timed)()
    assert timed.position == 1
