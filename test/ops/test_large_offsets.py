"""Markers on both sides of 2^31 bytes, 2^32 bytes and 2^31 elements, through the real kernels."""

from pathlib import Path

import numpy as np
import pytest

from support import tensors
from support.compare import assert_close, assert_same_bits
from support.tenon import Tenon
from support.tensors import BF16, Array

from . import reference
from .program import Program, rows
from .twins import Random

# Each takes 4 to 9 GiB of the target's memory.
pytestmark = pytest.mark.large


def marked_rows(row_elements: int) -> Array:
    """The first row, and those around 2^30 and 2^31 elements, which are two bytes each."""
    edges = np.array([2**30, 2**31]) // row_elements
    return np.concatenate([[0], edges - 1, edges, edges + 1]).astype(np.int32)


def sparse_weights(folder: Path, shapes: dict[str, tuple[int, ...]]) -> tensors.Tensors:
    zeros = {name: np.broadcast_to(np.zeros((), BF16), shape) for name, shape in shapes.items()}
    return tensors.allocate(folder / "model.safetensors", zeros)


def test_embedding_table(tenon: Tenon, tmp_path: Path, steps: int) -> None:
    width, count = 1024, 2**21 + 64
    p = Program()
    y = p.gather(p.plain("table", count, width), p.input("row", of="i32"))
    artifact = p.compile(tenon, {"y": y})
    tenon.done_compiling()

    marked = marked_rows(width)
    table = sparse_weights(tmp_path, {"table": (count, width)})["table"]
    table[marked] = Random().normal(len(marked), width)
    wanted = np.concatenate([marked, marked + 2])
    got = artifact.eval({"row": wanted}, weights=tmp_path, steps=steps)
    assert_same_bits(got["y"], table[wanted])


def test_matrix(tenon: Tenon, tmp_path: Path, steps: int) -> None:
    n, k = 2**17 + 64, 2**14
    p = Program()
    artifact = p.compile(tenon, {"y": p.contract(p.input("x", k), p.plain("w", n, k), of="f32")})
    tenon.done_compiling()

    random, marked = Random(), marked_rows(k)
    x, markers = random.normal(9, k), random.normal(len(marked), k)
    sparse_weights(tmp_path, {"w": (n, k)})["w"][marked] = markers
    want = np.zeros((len(x), n))
    want[:, marked] = reference.wide(x) @ reference.wide(markers).T
    assert_close(artifact.eval({"x": x}, weights=tmp_path, steps=steps)["y"], want, 1e-4)


def test_experts(tenon: Tenon, tmp_path: Path, steps: int) -> None:
    count, n, k = 2**11 + 2, 1024, 1024
    p = Program()
    y = p.contract(p.input("x", k), p.plain("w{}", count, n, k), p.input("routes", 1, of="i32"))
    artifact = p.compile(tenon, {"y": y})
    tenon.done_compiling()

    random, marked = Random(), marked_rows(n * k)
    weights = sparse_weights(tmp_path, {f"w{expert}": (n, k) for expert in range(count)})
    for expert in marked:
        weights[f"w{expert}"][...] = random.normal(n, k)
    routes = np.tile(marked, 2)
    x = random.normal(len(routes), k)
    want = [reference.wide(weights[f"w{e}"]) @ reference.wide(x[i]) for i, e in enumerate(routes)]
    got = artifact.eval({"x": x, "routes": routes[:, None]}, weights=tmp_path, steps=steps)
    assert_close(got["y"][:, 0], np.stack(want), 4e-3)


def test_cache_pool(tenon: Tenon, steps: int) -> None:
    """Attention to one entry returns it. Each entry is a short row, repeated to fill 64 KiB."""
    groups, width = 256, 128
    random, marked = Random(), marked_rows(groups * width)
    p = Program()
    space = p.space("tokens", 1)
    wide_rows = p.map("%y = arith.negf %x0 : bf16", p.input("x", width), to=rows(groups, width))
    chosen = p.as_selection(p.input("chosen", 1, of="i32"), space)
    view = p.select(p.append("pool", wide_rows, space), chosen)
    artifact = p.compile(tenon, {"y": p.attention(wide_rows, [view], [view])})
    tenon.done_compiling()

    history = int(marked.max()) + 1
    wanted = np.concatenate([marked, random.subset(history, 200)])
    x = random.normal(history + len(wanted), width, deviation=0.1)
    got = artifact.eval(
        {"x": x, "chosen": np.pad(wanted, (history, 0))[:, None]},
        steps=[history, steps],
        last=len(wanted),
        context=len(x),
        chunk=512,
    )
    assert_same_bits(got["y"], (-x[wanted])[:, None].repeat(groups, 1))


def test_activation(tenon: Tenon) -> None:
    """131,075 rows of 16,384 values pass between two products."""
    count, width = 2**17 + 3, 2**14
    p = Program()
    y = p.linear(p.linear(p.input("x", 64), "up", width), "down", 64)
    artifact = p.compile(tenon, {"y": y})
    memory = artifact.inspect(context=count, chunk=count)["memory"]
    assert memory["arena"] > 2**32

    x = Random().normal(count, 64)
    weights = artifact.seeded_weights()
    both = reference.matrix(weights, "down") @ reference.matrix(weights, "up")
    got = artifact.eval({"x": x}, context=count, chunk=count)
    assert_close(got["y"], reference.wide(x) @ both.T, 8e-3)


def test_score_matrix(tenon: Tenon) -> None:
    """4,099 rows score 524,288 entries at once. Each matches one marked key, and the rest none."""
    count, history, kinds, width = 4099, 2**19, 61, 64
    p = Program()
    space = p.space("tokens", 1)
    table = p.plain("table", width, width)
    keys = p.append("keys", p.gather(table, p.input("key", of="i32")), space)
    q = p.gather(table, p.input("query", 1, of="i32"))
    best = p.top_k(p.index_scores(q, p.input("w", 1), keys, space), space, 1)
    artifact = p.compile(tenon, {"best": p.to_tensor(best, 1)})
    total = history + count
    limits = {"context": total, "chunk": count, "slab_bytes": 2**34}
    assert artifact.inspect(**limits)["memory"]["slab"] > 2**32

    markers = Random().subset(history, kinds)
    key = np.full(total, kinds, np.int32)
    key[markers] = np.arange(kinds)
    query = np.arange(total, dtype=np.int32)[:, None] % kinds
    got = artifact.eval(
        {"key": key, "query": query, "w": np.ones((total, 1), BF16)},
        {"table": np.eye(width, dtype=BF16)},
        steps=[history, count],
        last=count,
        **limits,
    )
    np.testing.assert_array_equal(got["best"], markers[query[history:]])
