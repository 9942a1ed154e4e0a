"""Codebook quantizers against bitsandbytes' vectors, and codebooks that are easy to confuse."""

from pathlib import Path

import numpy as np
import pytest

from support import tensors
from support.tenon import Artifact, Tenon
from support.tensors import Array, Tensors

from .program import Program, rows

WIDTH = 4096
BLOCKS = {"dynamic-64": 64, "dynamic-256": 256, "dynamic-4096": 4096, "dynamic-tiny-values": 256}
PACKED = {
    "nf4-64": 64,
    "nf4-64-nested": 64,
    "nf4-128-nested": 128,
    "fp4-64": 64,
    "fp4-64-nested": 64,
}


@pytest.fixture(scope="module")
def stored(conformance: Path) -> Tensors:
    return tensors.read(conformance / "ops-codebook/vectors.safetensors")


def part(stored: Tensors, name: str) -> Tensors:
    return {k.removeprefix(f"{name}."): x for k, x in stored.items() if k.startswith(f"{name}.")}


def quantizer(tenon: Tenon, bits: int, block: int) -> Artifact:
    p = Program()
    p.declare(f"""
        tenon.format @book [#tenon.plane<i{bits}, 1, 1>, #tenon.plane<f32, 1, {block}>]
        codebook {2**bits} decode {{
        ^bb0(%entry: f32, %scale: f32):
          %value = arith.mulf %entry, %scale : f32
          tenon.yield %value : f32
        }} scale {{
        ^bb0(%peak: f32):
          tenon.yield %peak : f32
        }} encode {{
        ^bb0(%value: f32, %scale: f32):
          %target = arith.divf %value, %scale : f32
          tenon.yield %target : f32
        }}""")
    x, book = p.input("x", WIDTH, of="f32"), p.plain("book", 2**bits, of="f32")
    to = [rows(WIDTH, of=f"i{bits}"), rows(WIDTH // block, of="f32")]
    codes, scales = p.ops("quantize {} format @book codebook {}", x, book, to=to)
    y = p.op("dequantize {}, {} format @book codebook {}", codes, scales, book, to=x.type)
    codes = p.map(f"%y = arith.extui %x0 : i{bits} to i32", codes, to=rows(WIDTH, of="i32"))
    return p.compile(tenon, {"codes": codes, "scales": scales, "y": y})


def quantize(artifact: Artifact, x: Array, book: Array) -> Tensors:
    """A short last block is filled up with zeros."""
    padded = np.pad(x.ravel(), (0, -x.size % WIDTH)).reshape(-1, WIDTH)
    return {k: y.ravel() for k, y in artifact.eval({"x": padded}, {"book": book}).items()}


def check_blockwise(got: Tensors, want: Tensors, block: int) -> None:
    count = want["input"].size
    np.testing.assert_array_equal(got["scales"][: len(want["absmax"])], want["absmax"])
    # Any code is right in a block of zeros.
    matters = want["absmax"].repeat(block)[:count] > 0
    np.testing.assert_array_equal(got["codes"][:count][matters], want["codes_nearest"][matters])
    np.testing.assert_array_equal(got["y"][:count], want["output"])


@pytest.mark.parametrize("name", BLOCKS)
def test_blockwise(tenon: Tenon, stored: Tensors, name: str) -> None:
    want = part(stored, name)
    got = quantize(quantizer(tenon, 8, BLOCKS[name]), want["input"], want["code"])
    check_blockwise(got, want, BLOCKS[name])


def test_twin_codebooks(tenon: Tenon, stored: Tensors) -> None:
    """They agree at the entries that another library's cache of tables looks at."""
    artifact = quantizer(tenon, 8, 256)
    for name in "abacb":
        want = part(stored, f"twin-{name}")
        check_blockwise(quantize(artifact, want["input"], want["code"]), want, 256)


@pytest.mark.parametrize("name", PACKED)
def test_four_bit_codes(tenon: Tenon, stored: Tensors, name: str) -> None:
    want = part(stored, name)
    book = want["weight.quant_map"]
    got = quantize(quantizer(tenon, 4, PACKED[name]), want["input"], book)["codes"]
    # FP4 has zero twice.
    np.testing.assert_array_equal(book[got[: want["input"].size]], book[want["codes_nearest"]])


@pytest.mark.compiler
@pytest.mark.parametrize("name", PACKED)
def test_four_bit_weights(tenon: Tenon, stored: Tensors, tmp_path: Path, name: str) -> None:
    """The matrix is a model's embedding, which passes through layers that add nothing."""
    want = part(stored, name)
    count, width = want["output"].shape
    config = {"model_type": "llama", "vocab_size": count, "hidden_size": width}
    config |= {"intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 4}
    weights = tensors.read_folder(tenon.synth(config, tmp_path))
    weights = {name: np.zeros_like(tensor) for name, tensor in weights.items()}
    weights |= {f"model.embed_tokens.{k}": x for k, x in want.items() if k.startswith("weight")}
    tensors.write(tmp_path / "model.safetensors", weights)
    path = tmp_path / "model.tenon"
    tenon.call("compile", tmp_path, "-o", path, numerics="exact", taps=True, target=tenon.target)
    got = Artifact(tenon, path).score(np.arange(count), weights=tmp_path, context=128)
    np.testing.assert_array_equal(got["layers.0.out"], want["output"])
