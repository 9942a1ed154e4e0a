"""V4.1's reference vectors for the parts of attention."""

import numpy as np
import pytest

from support.compare import assert_close, assert_same_bits
from support.tenon import Tenon
from support.tensors import Array

from . import reference
from .program import FP4_FINE_ROWS, FP4_ROWS, FP8_TILES, Program
from .vectors import Vectors, repeated


@pytest.mark.parametrize("ratio", [1, 2])
def test_compressor(tenon: Tenon, vectors: Vectors, ratio: int) -> None:
    v = vectors("compressor") | {"freq": vectors("rope")["yarn.freq"]}
    p = Program()
    weights = [p.plain(name, 512, 128) for name in ("wkv", "wgate")]
    latent = p.norm(p.compressor("open", p.input("x", 128), weights, ratio), "norm")
    key = p.norm(p.contract(latent, p.plain("index_wk", 128, 512)), "index_k_norm")
    starts, frequencies = p.positions(multiple=ratio), p.plain("freq", 32, of="f32")
    outputs = {
        "latent": latent,
        "entry_unquantized": p.rope(latent, starts, frequencies),
        "key_unquantized": p.rope(key, starts, frequencies),
    }
    artifact = p.compile(tenon, outputs)

    for steps in [[size] for size in range(1, 12)] + [[cut, 11] for cut in range(1, 6)]:
        got = artifact.eval(v, v, steps=steps)
        for name in outputs:
            ends = got[name][ratio - 1 :: ratio]
            assert_close(ends, v[f"r{ratio}.{name}"], 1e-2, what=f"{name} in steps of {steps}")
    if ratio == 2:
        got = artifact.eval({"x": v["x"][:5]}, v, caches=True)
        assert_close(got["caches.open_values.0"].view(np.float32)[4:5], v["r2.carry_kv"], 1e-5)
        assert_close(got["caches.open_gates.0"].view(np.float32)[4:5], v["r2.carry_score"], 1e-5)


def test_compressed_rows_are_quantized(tenon: Tenon, vectors: Vectors, steps: int) -> None:
    v = vectors("compressor")
    p = Program()
    outputs = {
        "entry": p.round_trip(p.input("entry_unquantized", 512), FP4_FINE_ROWS),
        "key": p.round_trip(p.input("key_unquantized", 128), FP4_ROWS),
    }
    names = ["entry", "key", "entry_unquantized", "key_unquantized"]
    both = {name: np.concatenate([v[f"r1.{name}"], v[f"r2.{name}"]]) for name in names}
    got = p.compile(tenon, outputs).eval(both, steps=steps)
    for name in outputs:
        assert_same_bits(got[name], both[name], name)


def spread(positions: Array, chosen: Array, fill: int = 0) -> Array:
    """The rows of a whole sequence, of which the vectors give only those at `positions`."""
    whole = np.full((positions[-1] + 1, *chosen.shape[1:]), fill, chosen.dtype)
    whole[positions] = chosen
    return whole


def assert_scores(got: Array, want: Array) -> None:
    got, want = reference.wide(got), reference.wide(want)
    np.testing.assert_array_equal(np.isneginf(got), np.isneginf(want))
    got, want = np.nan_to_num(got, nan=np.nan, neginf=0), np.nan_to_num(want, neginf=0)
    assert (np.abs(got - want).max(1) <= 0.01 * np.abs(want).max(1)).all()


@pytest.mark.parametrize(("kind", "ratio"), [("r2", 2), ("source", 1), ("reindex", 1)])
@pytest.mark.parametrize(
    ("numerics", "element", "result"),
    [("native", "bf16", "scores"), ("exact", "f32", "scores_exact")],
)
def test_index_scores(
    tenon: Tenon,
    vectors: Vectors,
    steps: int,
    kind: str,
    ratio: int,
    numerics: str,
    element: str,
    result: str,
) -> None:
    v = vectors("indexer")
    p = Program()
    space = p.space("groups", ratio)
    keys = p.append("keys", p.input("keys", 128, of=element), space, FP4_ROWS)
    q = p.round_trip(p.input("q", 32, 128, of=element), FP4_ROWS)
    scores = p.index_scores(q, p.input("w", 32, of=element), keys, space)
    artifact = p.compile(tenon, {"scores": p.to_tensor(scores, 700, element)}, numerics=numerics)

    want = v[f"{kind}.{result}"]
    given = {name: spread(v["positions"], v[f"{kind}.{name}"]) for name in "qw"}
    given["keys"] = v["keys"].repeat(ratio, 0)[:700]
    got = artifact.eval({name: x.astype(want.dtype) for name, x in given.items()}, steps=steps)
    assert_scores(got["scores"][v["positions"]], want)


@pytest.mark.parametrize(("kind", "ratio"), [("r2", 2), ("source", 1)])
def test_selection(tenon: Tenon, vectors: Vectors, steps: int, kind: str, ratio: int) -> None:
    v = vectors("indexer")
    p = Program()
    space = p.space("groups", ratio)
    scores = p.as_scores(p.input("scores", 700), space)
    outputs = {f"{kind}.selected": p.to_tensor(p.top_k(scores, space, 64), 64)}
    if kind == "source":
        outputs["candidate_blocks"] = p.to_tensor(p.top_k(scores, space, 16, block=8), 16)
    given = {"scores": spread(v["positions"], v[f"{kind}.scores"])}
    got = p.compile(tenon, outputs).eval(given, steps=steps)
    for name in outputs:
        np.testing.assert_array_equal(got[name][v["positions"]], v[name], name)


def test_selection_within_candidates(tenon: Tenon, vectors: Vectors, steps: int) -> None:
    """Scores that come from outside cannot be limited to candidates, so they are made here.

    With products of FP4 values, only the order of the sum over heads is left to differ.
    """
    v = vectors("indexer")
    p = Program()
    space = p.space("tokens", 1)
    keys = p.append("keys", p.input("keys", 128), space, FP4_ROWS)
    blocks = p.as_selection(p.input("blocks", 16, of="i32"), space, block=8)
    q = p.round_trip(p.input("q", 32, 128), FP4_ROWS)
    scores = p.index_scores(q, p.input("w", 32), keys, space, within=blocks)
    artifact = p.compile(tenon, {"selected": p.to_tensor(p.top_k(scores, space, 64), 64)})

    given = {name: spread(v["positions"], v[f"reindex.{name}"]) for name in "qw"}
    given |= {"keys": v["keys"], "blocks": spread(v["positions"], v["candidate_blocks"], fill=-1)}
    got = artifact.eval(given, steps=steps)
    np.testing.assert_array_equal(got["selected"][v["positions"]], v["reindex.selected"])


@pytest.mark.parametrize(
    ("numerics", "element", "result", "bound"),
    [("native", "bf16", "o", 6e-3), ("exact", "f32", "o_exact", 1e-4)],
)
def test_sparse_attention(
    tenon: Tenon,
    vectors: Vectors,
    steps: int,
    numerics: str,
    element: str,
    result: str,
    bound: float,
) -> None:
    """The keys go in first, and the queries follow them."""
    v = repeated(vectors("sparse_attention"), "q", "indices", result)
    p = Program()
    space = p.space("tokens", 1)
    view = p.append("kv", p.input("kv", 1, 512, of=element), space)
    view = p.select(view, p.as_selection(p.input("indices", 640, of="i32"), space))
    o = p.attention(p.input("q", 64, 512, of=element), [view], [view], sink="sink")
    artifact = p.compile(tenon, {"o": o}, numerics=numerics)

    history, count, dtype = len(v["kv"]), len(v["q"]), v[result].dtype
    positions = np.arange(history, history + count)
    ascending = np.sort(v["indices"].view(np.uint32)).view(np.int32)
    given = {
        "kv": np.concatenate([v["kv"], v["kv"][:count]])[:, None].astype(dtype),
        "q": spread(positions, v["q"].astype(dtype)),
        "indices": spread(positions, ascending, fill=-1),
    }
    got = artifact.eval(given, v, steps=[history, steps], last=count)
    assert_close(got["o"], v[result], bound)


@pytest.mark.parametrize("revision", ["rev1017", "rev0910"])
def test_output_projection(tenon: Tenon, vectors: Vectors, steps: int, revision: str) -> None:
    v = vectors("output_projection") | {"freq": vectors("rope")["yarn.freq"]}
    v |= {name: v[f"{revision}.{name}"] for name in ("low_rank", "y")}
    v = repeated(v, "o", "positions", "unrotated", "low_rank", "y")
    p = Program()
    frequencies = p.plain("freq", 32, of="f32")
    o = p.rope(p.input("o", 8, 128), p.input("positions", of="i32"), frequencies, inverse=True)
    unrotated = p.input("unrotated", 1024)
    if revision == "rev1017":
        unrotated = p.round_trip(unrotated)
    outputs = {
        "unrotated": p.flatten(o),
        "low_rank": p.contract(unrotated, p.matrix("wo_a", 256, 256, storage=FP8_TILES)),
        "y": p.linear(p.input("low_rank", 256), "wo_b", 128, FP8_TILES),
    }
    got = p.compile(tenon, outputs).eval(v, v, steps=steps)
    for name in outputs:
        assert_close(got[name], v[name], 5e-3, what=name)
