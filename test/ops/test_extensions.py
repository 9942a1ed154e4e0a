"""Formats and an epilogue that exist only in this file must end up inside the usual kernels."""

import numpy as np

from support.tenon import Tenon
from support.tensors import Array, Tensors

from . import reference
from .program import Program, source, tensor
from .reference import bf, wide
from .twins import ROUNDED, SOFTMAX, Random, check

ROWS = 203

AFFINE_BYTES = """
tenon.format @affine_bytes
    [#tenon.plane<i8, 1, 1>, #tenon.plane<f16, 1, 64>, #tenon.plane<bf16, 2, 32>] decode {
^bb0(%code: i8, %step: f16, %offset: bf16):
  %0 = arith.sitofp %code : i8 to f32
  %1 = arith.extf %step : f16 to f32
  %2 = arith.extf %offset : bf16 to f32
  %3 = arith.mulf %0, %1 : f32
  %4 = arith.addf %3, %2 : f32
  tenon.yield %4 : f32
}"""

SCALED_BYTES = """
tenon.format @scaled_bytes [#tenon.plane<i8, 1, 1>, #tenon.plane<f32, 1, 64>] decode {
^bb0(%code: i8, %scale: f32):
  %0 = arith.sitofp %code : i8 to f32
  %1 = arith.mulf %0, %scale : f32
  tenon.yield %1 : f32
} scale {
^bb0(%peak: f32):
  %limit = arith.constant 127.0 : f32
  %0 = arith.divf %peak, %limit : f32
  tenon.yield %0 : f32
} encode {
^bb0(%value: f32, %scale: f32):
  %0 = arith.divf %value, %scale : f32
  %1 = math.roundeven %0 : f32
  %2 = arith.fptosi %1 : f32 to i8
  tenon.yield %2 : i8
}"""

# x0 / (1 + |x0|), plus tanh(x1) where x1 is positive.
EPILOGUE = """
  %one = arith.constant 1.0 : f32
  %zero = arith.constant 0.0 : f32
  %product = arith.extf %x0 : bf16 to f32
  %other = arith.extf %x1 : bf16 to f32
  %size = math.absf %product : f32
  %divisor = arith.addf %size, %one : f32
  %soft = arith.divf %product, %divisor : f32
  %positive = arith.cmpf ogt, %other, %zero : f32
  %bend = math.tanh %other : f32
  %extra = arith.select %positive, %bend, %zero : f32
  %sum = arith.addf %soft, %extra : f32
  %y = arith.truncf %sum : f32 to bf16"""


def test_weight_format_and_epilogue(tenon: Tenon) -> None:
    n, k = 192, 320
    p = Program()
    p.declare(AFFINE_BYTES)
    sources = [source("codes", 0, 40), source("steps", 1e-3, 2e-4), source("offsets", 0, 0.02)]
    storage = f"[{', '.join(sources)}] format @affine_bytes"
    (weight,) = p.emit(f"tenon.weight {storage} : {tensor(n, k)}", tensor(n, k))
    y = p.map(EPILOGUE, p.contract(p.input("x", k), weight), p.input("other", n))

    def inputs(random: Random) -> Tensors:
        return {"x": random.normal(ROWS, k), "other": random.normal(ROWS, n)}

    def expected(given: Tensors, weights: Tensors) -> Array:
        steps, offsets = wide(weights["steps"]), wide(weights["offsets"])
        matrix = bf(weights["codes"] * steps.repeat(64, 1) + offsets.repeat(2, 0).repeat(32, 1))
        product = bf(wide(given["x"]) @ matrix.T)
        return bf(product / (1 + np.abs(product)) + np.tanh(np.maximum(wide(given["other"]), 0)))

    check(tenon, p, y, inputs, expected, ROUNDED, large=False)
    for program in p.compile(tenon, {"y": y}).inspect()["programs"]:
        assert len(program["launches"]) == 1, program


def test_cache_format(tenon: Tenon) -> None:
    heads, groups, width = 4, 2, 128
    p = Program()
    p.declare(SCALED_BYTES)
    view = p.append("kv", p.input("kv", groups, width), p.space("tokens", 1), "scaled_bytes")
    y = p.attention(p.input("q", heads, width), [view], [view])

    def inputs(random: Random) -> Tensors:
        return {"q": random.normal(ROWS, heads, width), "kv": random.normal(ROWS, groups, width)}

    def expected(given: Tensors, _: Tensors) -> Array:
        blocks = given["kv"].astype(np.float32).reshape(ROWS, -1, 64)
        scale = np.abs(blocks).max(-1, keepdims=True) / np.float32(127)
        kv = bf(np.round(blocks / scale) * scale).reshape(ROWS, groups, width)
        seen = [kv[: row + 1] for row in range(ROWS)]
        return np.stack([reference.attend(q, x, x) for q, x in zip(given["q"], seen, strict=True)])

    check(tenon, p, y, inputs, expected, SOFTMAX, large=False)
    (cache,) = p.compile(tenon, {"y": y}).inspect()["caches"]
    assert cache["planes"] == [groups * width, groups * width // 64 * 4]
