"""Writes test/models/expected/. Run it when a tiny config or the seeded weights change.

PYTHONPATH=test python -m oracle.make_expected [--tenon build/bin/tenon] [NAME...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

from support import configs, expected, tensors
from support.tenon import Tenon
from support.tensors import BF16, Array, Tensors

from . import dense
from .deepseek.model import Model

LENGTHS = {"deepseek-ratios": 391, expected.LONG: 3100}
DEFAULT_LENGTH = 163
# Float32 moves a score by about 1e-6 of its row's scale, which must not change any choice.
LEAST_MARGIN = 1e-4
REVISION_ROWS = 24


def tokens_without_near_ties(model: Model, tokens: Array, generator: np.random.Generator) -> Array:
    """Redraws the first token with a close top-k decision until there is none."""
    while True:
        choices = model.forward(torch.tensor(tokens)).choices.values()
        close = torch.stack([choice.margin() for choice in choices]).amin(0) < LEAST_MARGIN
        if not close.any():
            return tokens
        tokens[int(close.nonzero()[0])] = generator.integers(model.config.vocab_size)


def stored_logits(exact: Array, native: Array) -> Tensors:
    folded = expected.fold(exact)
    noise = expected.spread(expected.folded_errors(native, folded))
    return {"logits": folded.astype(np.float32), "native_spread": noise.astype(np.float32)}


def run_dense(folder: Path, tokens: Array) -> Tensors:
    exact, native = (dense.logits(folder, tokens, t) for t in (torch.float64, torch.bfloat16))
    return stored_logits(exact, native)


def run_deepseek(folder: Path, tokens: Array) -> Tensors:
    ids = torch.tensor(tokens)
    exact = Model(folder, exact=True).forward(ids)
    native = {r: Model(folder, exact=False, revision=r).forward(ids) for r in ("0910", "1017")}
    outputs = stored_logits(exact.values["logits"].numpy(), native["1017"].values["logits"].numpy())
    for name, choice in exact.choices.items():
        outputs[name] = choice.indices.numpy().astype(np.int16)
    for revision, trace in native.items():
        first = trace.values["layers.0.attn_out"][:REVISION_ROWS]
        outputs[f"{revision}.attn_out"] = first.numpy().astype(BF16)
    return outputs


def make(tenon: Tenon, name: str) -> Tensors:
    config = configs.tiny(name)
    generator = np.random.default_rng(0)
    with tenon.folder() as folder:
        tenon.synth(config, folder)
        stored = {"weights_digest": expected.digest(tensors.read_folder(folder))}
        for sequence in range(1 if name == expected.LONG else 2):
            length = LENGTHS.get(name, DEFAULT_LENGTH)
            tokens = generator.integers(configs.text_part(config)["vocab_size"], size=length)
            if name in expected.DEEPSEEK:
                tokens = tokens_without_near_ties(Model(folder, exact=True), tokens, generator)
                outputs = run_deepseek(folder, tokens)
            else:
                outputs = run_dense(folder, tokens)
            outputs["tokens"] = tokens.astype(np.int16)
            stored |= {f"{sequence}.{key}": array for key, array in outputs.items()}
    return stored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--tenon", type=Path, default=configs.ROOT / "build/bin/tenon")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        tenon = Tenon(arguments.tenon, "cpu", artifacts=scratch, scratch=scratch, cache=scratch)
        for name in arguments.names or [*expected.HUB, expected.LONG, *expected.DEEPSEEK]:
            stored = make(tenon, name)
            tensors.write(expected.path_of(name), stored)
            print(f"{name}: the oracle's native error is {stored['0.native_spread']}")


if __name__ == "__main__":
    main()
