"""Draws from a large vocabulary, token for token against a full sort."""

import numpy as np
import pytest

from support import tensors
from support.tenon import Artifact, RefusalError, Tenon
from support.tensors import Array

from .program import Program

VOCABULARY, DRAWS, SEED = 20012, 21, 7
SETTINGS: list[dict[str, float]] = [
    {"temperature": 0},
    {"temperature": 0.9},
    {"temperature": 1, "top_p": 0.9},
    {"temperature": 2, "top_p": 0.05},
    {"temperature": 1.5, "top_k": 40},
    {"temperature": 1.2, "top_k": 50, "top_p": 0.5},
    {"temperature": 1, "top_k": 9000, "top_p": 0.3},
]


def kinds_of_logits() -> Array:
    normal = np.random.default_rng(0).standard_normal((7, VOCABULARY))
    return np.stack(
        [
            normal[0],
            4 * normal[1],
            # Many tie with each cut, and with the largest.
            np.round(normal[2].clip(max=2)),
            # All lie in a bin or two, so more are in doubt than can be listed.
            normal[3] * 1e-4,
            # Fewer are allowed than top-k asks for.
            np.where(normal[4] > 3.1, normal[0], -np.inf),
            # One stands far above the rest.
            np.where(np.arange(VOCABULARY) == 77, 9, normal[5]),
            normal[6] - 300,
        ]
    ).astype(np.float32)


def mix(key: Array, index: Array) -> Array:
    """`abi::fillHash`."""
    x = index * np.uint32(0x9E3779B1) + key
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15 ^ key) * np.uint32(0x846CA68B)
    mixed: Array = x ^ x >> 16
    return mixed


def draw(
    logits: Array, position: int, temperature: float, top_k: float = 0, top_p: float = 1
) -> int:
    if temperature == 0:
        return int(logits.argmax())
    scaled = (logits.astype(np.float64) - logits.max()) / temperature
    kept = np.sort(scaled)[::-1]
    if top_k:
        kept = kept[kept >= kept[int(top_k) - 1]]
    if top_p < 1:
        mass = np.exp(kept).cumsum()
        kept = kept[: np.searchsorted(mass, top_p * mass[-1]) + 1]
    stream = mix(np.array([SEED], np.uint32), np.array([position], np.uint32))
    uniform = (mix(stream, np.arange(VOCABULARY, dtype=np.uint32)) >> 8 | 1) * 2.0**-24
    return int(np.where(scaled >= kept[-1], scaled - np.log(-np.log(uniform)), -np.inf).argmax())


def compile_table(tenon: Tenon, table: Array) -> Artifact:
    """A model whose logits are the rows of a weight of this shape, in turn."""
    p = Program()
    p.input("tokens", of="i32")
    turn = f"%kinds = arith.constant {len(table)} : i32\n%y = arith.remui %x0, %kinds : i32"
    logits = p.gather(p.plain("table", *table.shape, of="f32"), p.map(turn, p.positions()))
    artifact = p.compile(tenon, {"logits": logits})
    tenon.done_compiling()
    return artifact


def test_draws_are_those_of_a_full_sort(tenon: Tenon) -> None:
    """The first draw is made in a long step. The kinds of logits take turns."""
    table = kinds_of_logits()
    artifact = compile_table(tenon, table)
    prompt = np.zeros(43, np.int32)
    positions = range(len(prompt) - 1, len(prompt) - 1 + DRAWS)
    with tenon.folder() as folder:
        tensors.write(folder / "model.safetensors", {"table": table})
        for setting in SETTINGS:
            got = artifact.run(prompt, DRAWS, weights=folder, seed=SEED, **setting)["tokens"]
            want = [draw(table[at % len(table)], at, **setting) for at in positions]
            assert got == want, setting


@pytest.mark.parametrize(
    ("tokens", "value"),
    [(slice(None), np.nan), (slice(None), -np.inf), (15000, np.nan), (15000, np.inf)],
)
def test_broken_logits_give_no_token(tenon: Tenon, tokens: slice | int, value: float) -> None:
    table = kinds_of_logits()
    artifact = compile_table(tenon, table)
    table[5, tokens] = value
    with tenon.folder() as folder:
        tensors.write(folder / "model.safetensors", {"table": table})
        for setting in SETTINGS:
            with pytest.raises(RefusalError, match="logits after 6 tokens are not finite"):
                artifact.run(np.zeros(3, np.int32), DRAWS, weights=folder, **setting)
