"""Each weight format in a contraction and in a lookup, against an independent decoder."""

import numpy as np
import pytest

from oracle.formats import decoded
from support import formats
from support.compare import assert_close
from support.tenon import Tenon
from support.tensors import Array, Tensors

from .program import Program
from .twins import Bounds, Random, check

ROWS, EXPERTS, PICKS = 75, 5, 3
# A schedule may round each weight to bfloat16, which moves it by 2^-8 at most.
DECODED = Bounds(4e-3, 2.5e-3)


def matrix_of(weights: Tensors) -> Array:
    """Experts may be stacked or apart."""
    found = [weights[name].astype(np.float64) for name in sorted(weights)]
    return np.stack(found) if len(found) > 1 else found[0]


def check_product(tenon: Tenon, format: str, outputs: int, inputs: int, large: bool) -> None:
    p = Program()
    y = p.contract(p.input("x", inputs), p.imported(format, outputs, inputs), of="f32")
    check(
        tenon,
        p,
        y,
        lambda random: {"x": random.normal(ROWS, inputs)},
        lambda given, weights: given["x"].astype(np.float64) @ matrix_of(weights).T,
        DECODED,
        large=large,
        read=decoded,
    )


@pytest.mark.parametrize("format", [*formats.ALL, "f16"])
def test_product(tenon: Tenon, format: str) -> None:
    """The rows end within a tile and within a block of scales."""
    check_product(tenon, format, 200, 768, large=False)


@pytest.mark.parametrize(
    ("format", "inputs"),
    [
        ("q5_0", 576),
        ("q8_0", 96),
        ("fp8", 576),
        ("nested-nf4", 160),
        ("codebook8", 192),
        ("nf4", 77),
    ],
)
def test_blocks_that_do_not_fit_the_rows(tenon: Tenon, format: str, inputs: int) -> None:
    check_product(tenon, format, 201, inputs, large=False)


@pytest.mark.large
@pytest.mark.parametrize("format", ["q4_k", "q6_k", "nf4"])
def test_released_size(tenon: Tenon, format: str) -> None:
    check_product(tenon, format, 4096, 14336, large=True)


@pytest.mark.parametrize("format", ["q4_k", "q6_k", "nested-nf4", "fp8", "int4", "nvfp4"])
def test_routed_product(tenon: Tenon, format: str) -> None:
    p = Program()
    routes = p.input("routes", PICKS, of="i32")
    y = p.contract(p.input("x", PICKS, 512), p.imported(format, EXPERTS, 256, 512), routes)

    def inputs(random: Random) -> Tensors:
        picked = np.stack([random.subset(EXPERTS, PICKS) for _ in range(ROWS)])
        return {"x": random.normal(ROWS, PICKS, 512), "routes": picked}

    def expected(given: Tensors, weights: Tensors) -> Array:
        every = np.einsum("rpk,enk->rpen", given["x"].astype(np.float64), matrix_of(weights))
        return np.take_along_axis(every, given["routes"][..., None, None], 2)[:, :, 0]

    # The result is rounded as well.
    check(tenon, p, y, inputs, expected, Bounds(6e-3, 3.5e-3), large=False, read=decoded)


@pytest.mark.parametrize("format", formats.ALL)
def test_exact_values(tenon: Tenon, format: str) -> None:
    """Rows of the identity pick out every value, as a contraction's packed copy has it."""
    p = Program()
    weight = p.imported(format, 40, 256)
    outputs = {
        "rows": p.gather(weight, p.input("i", of="i32")),
        "columns": p.contract(p.input("x", 256), weight),
    }
    artifact = p.compile(tenon, outputs, numerics="exact")
    indices = np.arange(256, dtype=np.int32) % 40
    want = matrix_of(artifact.seeded_weights(decoded))
    assert want.std() == pytest.approx(1 / 16, rel=0.5)
    for size in (1, 5, 256):
        got = artifact.eval({"i": indices, "x": np.eye(256, dtype=np.float32)}, steps=[size])
        assert_close(got["rows"], want[indices], 2e-7)
        assert_close(got["columns"], want.T, 2e-7)
