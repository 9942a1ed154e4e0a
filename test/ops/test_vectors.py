"""V4.1's reference vectors for the ops outside attention. Rows of image spans are left out."""

import numpy as np
import pytest

from support.compare import assert_close, assert_same_bits
from support.tenon import Tenon

from .program import FP4_FINE_ROWS, FP4_ROWS, FP8_ROWS, FP8_TILES, Program, Value, rows
from .vectors import Vectors, repeated


@pytest.mark.parametrize(
    ("file", "format"),
    [("quant_fp8", FP8_ROWS), ("quant_fp4_index", FP4_ROWS), ("quant_fp4_kv", FP4_FINE_ROWS)],
)
def test_quantizer(tenon: Tenon, vectors: Vectors, steps: int, file: str, format: str) -> None:
    v = vectors(file)
    p = Program()
    x = p.input("x", 128)
    view = p.ring("stored", x, window=1, spare=255, format=format)
    outputs = {"y": p.round_trip(x, format), "read": p.op("history {}", view, to=rows(1, 128))}
    artifact = p.compile(tenon, outputs)

    got = artifact.eval(v, steps=steps, caches=True)
    assert_same_bits(got["y"], v["y"])
    assert_same_bits(got["read"][:, 0], v["y"])
    assert_same_bits(got["caches.stored.0"][: len(v["x"])], v["codes"])
    assert_same_bits(got["caches.stored.1"][: len(v["x"])], v["scale"])
    if format == FP4_FINE_ROWS:
        assert_same_bits(artifact.eval({"x": v["overflow.x"]})["y"], v["overflow.y"])


@pytest.mark.parametrize(
    ("numerics", "element", "result", "bound"),
    [("native", "bf16", "y", 5e-3), ("exact", "f32", "y_exact", 1e-5)],
)
def test_linear(
    tenon: Tenon,
    vectors: Vectors,
    steps: int,
    numerics: str,
    element: str,
    result: str,
    bound: float,
) -> None:
    v = vectors("linear")
    p = Program()
    x = p.input("x", 640, of=element)
    outputs = {"fp8": p.linear(x, "fp8", 192, FP8_TILES), "fp4": p.linear(x, "fp4", 192, FP4_ROWS)}
    given = {"x": v["x"].astype(v[f"fp8.{result}"].dtype)}
    got = p.compile(tenon, outputs, numerics=numerics).eval(given, v, steps=steps)
    for name in outputs:
        assert_close(got[name], v[f"{name}.{result}"], bound, what=name)


def test_rope(tenon: Tenon, vectors: Vectors, steps: int) -> None:
    v = vectors("rope")
    p = Program()
    x, positions = p.input("x", 2, 128), p.input("positions", of="i32")
    outputs = {}
    for table in ("plain", "yarn"):
        frequencies = p.plain(f"{table}.freq", 32, of="f32")
        outputs[f"{table}.y"] = p.rope(x, positions, frequencies)
        outputs[f"{table}.y_inverse"] = p.rope(x, positions, frequencies, inverse=True)
    got = p.compile(tenon, outputs).eval(v, v, steps=steps)
    for name in outputs:
        assert_close(got[name], v[name], 5e-3, what=name)


def sinkhorn(p: Program, mixes: Value) -> dict[str, Value]:
    results = p.ops(
        "hyper_sinkhorn {}, {}, {} iterations 20 epsilon 1.0e-6",
        mixes,
        p.plain("scale", 3, of="f32"),
        p.plain("base", 24, of="f32"),
        to=[rows(4, of="f32"), rows(4, of="f32"), rows(4, 4, of="f32")],
    )
    return dict(zip(["pre", "post", "comb"], results, strict=True))


def test_sinkhorn(tenon: Tenon, vectors: Vectors, steps: int) -> None:
    v = vectors("sinkhorn")
    p = Program()
    outputs = sinkhorn(p, p.input("mixes", 24, of="f32"))
    got = p.compile(tenon, outputs).eval(v, v, steps=steps)
    for name in outputs:
        np.testing.assert_allclose(got[name], v[name], rtol=0, atol=1e-5, err_msg=name)


def test_hyper_connection(tenon: Tenon, vectors: Vectors, steps: int) -> None:
    results = ["pre", "post", "comb", "collapsed", "stream_out"]
    v = repeated(vectors("hyper_connection"), "stream", "pre_in", "y", *results)
    p = Program()
    stream, fn = p.input("stream", 4, 128), p.plain("fn", 24, 512, of="f32")
    mix = sinkhorn(p, p.op("hyper_mix {}, {} epsilon 1.0e-20", stream, fn, to=rows(24, of="f32")))
    pre, y = p.input("pre_in", 4, of="f32"), p.input("y", 128)
    rounded = {
        "collapsed": p.op("hyper_read {}, {}", stream, pre, to=rows(128)),
        "stream_out": p.op("hyper_write {}, {}, {}, {}", stream, y, mix["post"], mix["comb"]),
    }
    got = p.compile(tenon, mix | rounded).eval(v, v, steps=steps)
    for name in mix:
        np.testing.assert_allclose(got[name], v[name], rtol=0, atol=1e-5, err_msg=name)
    for name in rounded:
        assert_close(got[name], v[name], 5e-3, what=name)


def test_gate(tenon: Tenon, vectors: Vectors, steps: int) -> None:
    v = vectors("gate")
    p = Program()
    experts, weights = p.ops(
        "router sqrt_softplus {} bias {} scale 1.5 normalize",
        p.contract(p.input("x", 128), p.plain("weight", 384, 128), of="f32"),
        p.plain("bias", 384, of="f32"),
        to=[rows(6, of="i32"), rows(6, of="f32")],
    )
    got = p.compile(tenon, {"experts": experts, "weights": weights}).eval(v, v, steps=steps)
    text = v["is_image"] == 0
    np.testing.assert_array_equal(got["experts"][text], v["experts"][text])
    assert_close(got["weights"][text], v["weights"][text], 1e-4)


@pytest.mark.parametrize(("kind", "storage"), [("routed", FP4_ROWS), ("shared", FP8_TILES)])
def test_expert(tenon: Tenon, vectors: Vectors, steps: int, kind: str, storage: str) -> None:
    v = repeated(vectors("expert"), "x", "route_weight", f"{kind}.hidden", f"{kind}.y")
    p = Program()
    x = p.input("x", 256)
    gate, up = (p.linear(x, f"{kind}.{name}", 128, storage) for name in ("w1", "w3"))
    scale = [p.input("route_weight", of="f32")] if kind == "routed" else []
    template = f"gated_activation silu {{}}, {{}}{' scale {}' * len(scale)} limit 10.0"
    outputs = {
        "hidden": p.op(template, gate, up, *scale),
        "y": p.linear(p.input("stored", 128), f"{kind}.w2", 256, storage),
    }
    got = p.compile(tenon, outputs).eval(v | {"stored": v[f"{kind}.hidden"]}, v, steps=steps)
    assert_close(got["hidden"], v[f"{kind}.hidden"], 1e-2)
    assert_close(got["y"], v[f"{kind}.y"], 5e-3)


def test_expert_in_a_mixture(tenon: Tenon, vectors: Vectors, steps: int) -> None:
    """The routed expert is the second of three, and the others are zero."""
    v = repeated(vectors("expert"), "x", "route_weight", "routed.y")
    p = Program()
    y = p.op(
        f"experts silu {{}} routes {{}} weights {{}} gate {{}} up {{}} down {{}} limit 10.0 "
        f"format @{FP8_ROWS}",
        p.input("x", 256),
        p.input("routes", 2, of="i32"),
        p.input("weights", 2, of="f32"),
        p.matrix("{}.w1", 3, 128, 256, storage=FP4_ROWS),
        p.matrix("{}.w3", 3, 128, 256, storage=FP4_ROWS),
        p.matrix("{}.w2", 3, 256, 128, storage=FP4_ROWS),
    )
    weights = {
        name.replace("routed", str(expert)): array if expert == 1 else np.zeros_like(array)
        for name, array in v.items()
        for expert in range(3)
        if name.startswith("routed.w")
    }
    given = {
        "x": v["x"],
        "routes": np.array([[0, 1], [1, 2]] * (len(v["x"]) // 2), np.int32),
        "weights": v["route_weight"][:, None].repeat(2, 1),
    }
    got = p.compile(tenon, {"y": y}).eval(given, weights, steps=steps)
    assert_close(got["y"], v["routed.y"], 1e-2)


def test_engram_rows(tenon: Tenon, vectors: Vectors, steps: int) -> None:
    v = vectors("engram_hash")
    p = Program()
    ids = p.ring("ids", p.input("compressed_ids", of="i32"), window=4)
    outputs = {
        str(layer): p.op(
            f"engram_rows {{}} multipliers {v['multipliers'][layer].tolist()} "
            f"primes {v['primes'][layer].tolist()} pad 2",
            ids,
            to=rows(24, of="i32"),
        )
        for layer in range(2)
    }
    got = p.compile(tenon, outputs).eval(v, steps=steps)
    text = np.convolve(v["is_image"], np.ones(4))[:-3] == 0
    for layer in range(2):
        np.testing.assert_array_equal(got[str(layer)][text], v["rows"][text, layer])


def test_engram_gate(tenon: Tenon, vectors: Vectors, steps: int) -> None:
    v = repeated(vectors("engram_gate"), "stream", "rows", "is_image", "stream_out")
    p = Program()
    found = p.gather(p.matrix("embed", 40, 64, storage=FP8_ROWS), p.input("rows", 3, of="i64"))
    y = p.op(
        "engram_gate {}, {}, {}, {} epsilon 1.0e-20",
        p.input("stream", 4, 128),
        p.linear(p.flatten(found), "wkv", 640, FP8_TILES),
        p.plain("q_weight", 4, 128),
        p.plain("k_weight", 4, 128),
    )
    got = p.compile(tenon, {"y": y}).eval(v, v, steps=steps)
    text = v["is_image"] == 0
    assert_close(got["y"][text], v["stream_out"][text], 6e-3)
