"""Matrix products, alone and with what models fuse around them."""

from dataclasses import dataclass

import numpy as np
import pytest

from support.tenon import Tenon
from support.tensors import Array, Tensors

from . import reference
from .program import FP4_ROWS, FP8_TILES, Program, Value
from .reference import bf, wide
from .twins import FLOAT32, QUANTIZED, ROUNDED, Random, check

# More than one tile of rows, and not a whole number of them.
ROWS = 203
LIMIT = 2.0


@dataclass(frozen=True)
class Product:
    storage: str
    n: int
    k: int
    groups: int = 1
    experts: int = 0
    picks: int = 0

    @property
    def packed(self) -> bool:
        return self.storage in (FP8_TILES, FP4_ROWS)

    @property
    def large(self) -> bool:
        return self.k > 1000

    def name(self, base: str) -> str:
        return base + ".{}" * bool(self.experts)

    def weight(self, program: Program, base: str) -> Value:
        shape = [self.experts, self.n, self.k] if self.experts else [self.n, self.k]
        return program.matrix(self.name(base), *shape, storage=self.storage)

    def routes_input(self, program: Program) -> Value | None:
        return program.input("routes", self.picks, of="i32") if self.experts else None

    def routes(self, random: Random) -> Tensors:
        """Uneven: every row picks expert 0, and none picks the last."""
        if not self.experts:
            return {}
        routes = np.stack([random.subset(self.experts - 1, self.picks) for _ in range(ROWS)])
        routes[:, 0] = 0
        return {"routes": routes}


def products(**cases: Product) -> pytest.MarkDecorator:
    return pytest.mark.parametrize(
        "product",
        [
            pytest.param(case, id=name, marks=[pytest.mark.large] * case.large)
            for name, case in cases.items()
        ],
    )


@products(
    bf16=Product("bf16", 192, 320),
    fp8=Product(FP8_TILES, 192, 320),
    fp4=Product(FP4_ROWS, 192, 320),
    grouped_bf16=Product("bf16", 192, 320, groups=3),
    grouped_fp8=Product(FP8_TILES, 192, 320, groups=3),
    # Several blocks share each tile, and not equally.
    deep_bf16=Product("bf16", 40, 67 * 64),
    deep_grouped_fp8=Product(FP8_TILES, 192, 67 * 64, groups=3),
    routed_bf16=Product("bf16", 192, 320, experts=7, picks=3),
    routed_fp8=Product(FP8_TILES, 192, 320, experts=7, picks=3),
    routed_fp4=Product(FP4_ROWS, 192, 320, experts=7, picks=3),
    llama_query=Product("bf16", 2048, 2048),
    v41_query_down=Product(FP8_TILES, 1280, 5120),
    v41_query_up=Product(FP8_TILES, 32768, 1280),
    v41_output_down=Product(FP8_TILES, 8192, 4096, groups=8),
    v41_output_up=Product(FP8_TILES, 5120, 8192),
    v41_experts_down=Product(FP4_ROWS, 5120, 2304, experts=384, picks=6),
)
def test_product(tenon: Tenon, product: Product) -> None:
    shape = [product.picks, product.k] if product.experts else [product.groups * product.k]
    p = Program()
    x = p.input("x", *shape)
    x = p.round_trip(x) if product.packed else x
    y = p.contract(x, product.weight(p, "w"), product.routes_input(p))

    def inputs(random: Random) -> Tensors:
        return {"x": random.normal(ROWS, *shape)} | product.routes(random)

    def expected(given: Tensors, weights: Tensors) -> Array:
        x = reference.round_trip(given["x"]) if product.packed else given["x"]
        return bf(reference.contract(x, weights, product.name("w"), given.get("routes")))

    check(tenon, p, y, inputs, expected, ROUNDED, large=product.large)


@products(
    bf16=Product("bf16", 389, 320),
    f32=Product("f32", 15, 576),
    llama_head=Product("bf16", 128256, 2048),
    v41_router=Product("bf16", 384, 5120),
    v41_stream_mix=Product("f32", 24, 20480),
)
def test_unrounded_product(tenon: Tenon, product: Product) -> None:
    p = Program()
    y = p.contract(p.input("x", product.k), product.weight(p, "w"), of="f32")
    check(
        tenon,
        p,
        y,
        lambda random: {"x": random.normal(ROWS, product.k)},
        lambda given, weights: reference.contract(given["x"], weights, "w"),
        FLOAT32,
        large=product.large,
    )


@products(
    bf16=Product("bf16", 192, 320),
    grouped_fp8=Product(FP8_TILES, 192, 320, groups=3),
    llama_down=Product("bf16", 2048, 8192),
    gemma_down=Product("bf16", 1152, 6912),
    v41_output_down=Product(FP8_TILES, 8192, 4096, groups=8),
)
def test_unquantized_input_and_residual(tenon: Tenon, product: Product) -> None:
    width = product.groups * product.k
    p = Program()
    update = p.contract(p.input("x", width), product.weight(p, "w"))
    y = p.elementwise("arith.addf", p.input("residual", product.n), update)

    def inputs(random: Random) -> Tensors:
        return {"x": random.normal(ROWS, width), "residual": random.normal(ROWS, product.n)}

    def expected(given: Tensors, weights: Tensors) -> Array:
        return bf(wide(given["residual"]) + bf(reference.contract(given["x"], weights, "w")))

    check(tenon, p, y, inputs, expected, ROUNDED, large=product.large)


@products(
    bf16=Product("bf16", 192, 320),
    fp8=Product(FP8_TILES, 192, 320),
    routed_fp4=Product(FP4_ROWS, 192, 320, experts=7, picks=3),
    llama=Product("bf16", 8192, 2048),
    gemma=Product("bf16", 6912, 1152),
    v41_shared_expert=Product(FP8_TILES, 2304, 5120),
    v41_experts=Product(FP4_ROWS, 2304, 5120, experts=384, picks=6),
)
def test_norm_before_and_gate_after(tenon: Tenon, product: Product) -> None:
    """With packed weights, the input and the result are quantized as well."""
    p = Program()
    x = p.norm(p.input("x", product.k), "norm")
    x = p.round_trip(x) if product.packed else x
    routes = product.routes_input(p)
    operands = [p.contract(x, product.weight(p, name), routes) for name in ("gate", "up")]
    if routes:
        operands.append(p.input("scale", product.picks, of="f32"))
    y = p.op(
        f"gated_activation silu {{}}, {{}}{' scale {}' * bool(routes)} limit {LIMIT}", *operands
    )
    y = p.round_trip(y) if product.packed else y

    def inputs(random: Random) -> Tensors:
        given = {"x": random.normal(ROWS, product.k, deviation=3)} | product.routes(random)
        if routes:
            given["scale"] = random.generator.random((ROWS, product.picks), np.float32)
        return given

    def expected(given: Tensors, weights: Tensors) -> Array:
        x = reference.norm(given["x"], weights["norm"])
        x = reference.round_trip(x) if product.packed else x
        gate, up = (
            bf(reference.contract(x, weights, product.name(name), given.get("routes")))
            for name in ("gate", "up")
        )
        gate, up = np.minimum(gate, LIMIT), up.clip(-LIMIT, LIMIT)
        y = bf(gate / (1 + np.exp(-gate)) * up * (given["scale"][..., None] if routes else 1))
        return reference.round_trip(y) if product.packed else y

    bounds = QUANTIZED if product.packed else ROUNDED
    check(tenon, p, y, inputs, expected, bounds, large=product.large)
