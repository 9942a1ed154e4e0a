"""The tests' plain PyTorch V4.1, given caches so that a decode step can be one CUDA graph.

python -m peers.deepseek CONFIG INSPECT_JSON DEPTH

Matrices are bfloat16, but routed experts stay in FP4, since they would not fit otherwise.
"""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from oracle.deepseek import engram, experts
from oracle.deepseek.attention import Attention, Shared
from oracle.deepseek.config import Config
from oracle.deepseek.model import Model
from oracle.deepseek.numerics import Numerics
from oracle.deepseek.weights import BLOCK, E2M1_VALUES, Checkpoint, Scope

from .timing import await_turn, capture, seconds

STEPS = 8


class Resident(Checkpoint):
    """Tensors on the device. A layer's routed experts are stacked under the number `{}`."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.tensors = tensors

    def read(self, name: str) -> Tensor:
        return self.tensors[name]


class Plain(Scope):
    def matrix(self, name: str) -> Tensor:
        return self.checkpoint.read(f"{self.prefix}{name}.weight")


@dataclass(frozen=True, kw_only=True)
class Picked(Scope):
    """The experts that one token picked, as a batch."""

    picks: Tensor
    pairs: Tensor  # The two values of each byte.

    def linear(self, name: str, x: Tensor) -> Tensor:
        codes, scales = (
            self.checkpoint.read(f"{self.prefix}{name}.{part}")[self.picks]
            for part in ("weight", "scale")
        )
        values = self.pairs[codes.int()].reshape(*scales.shape, BLOCK)
        matrices = (values * scales[..., None]).flatten(-2)
        return self.numerics.bf((matrices @ x.expand(len(self.picks), -1)[..., None])[..., 0])


class Decoder(Model):
    def __init__(
        self, config: Config, tensors: Mapping[str, Tensor], ids: Tensor, exact: bool, context: int
    ) -> None:
        self.config, self.revision, self.ids, self.context = config, "1017", ids, context
        self.scope = Plain(Resident(tensors), config, Numerics(exact))
        self.position = ids.new_zeros(1)
        self.recent = ids.new_full((config.engram_max_ngram_size,), config.engram_pad_token_id)
        pairs = [[E2M1_VALUES[byte & 15], E2M1_VALUES[byte >> 4]] for byte in range(256)]
        self.pairs = torch.tensor(pairs).to(self.scope.matrix("head"))
        self._kept: dict[tuple[int, str], Tensor] = {}

    def keep(self, layer: int, name: str, make: Callable[[], Tensor]) -> Tensor:
        if (layer, name) not in self._kept:
            self._kept[layer, name] = make()
        return self._kept[layer, name]

    def decode(self, token: Tensor) -> Tensor:
        self.recent.copy_(torch.cat([self.recent[1:], token]))
        logits = self.forward(token).values["logits"]
        self.position += 1
        return logits

    def engram(self, number: int, tokens: Tensor, vectors: Tensor) -> Tensor:
        rows = engram.table_rows(self.config, number, self.ids, self.recent)[-1:]
        return engram.update(self.layer(number) / "engram", vectors, rows)

    def attention(self, number: int, x: Tensor, shared: Shared) -> Tensor:
        attention = CachedAttention(self, number, x, shared)
        attention.publish()
        return attention.output(self.revision)

    def mixture(self, scope: Scope, x: Tensor, picks: Tensor) -> Tensor:
        parts = scope.checkpoint, scope.config, scope.numerics, scope.prefix + "experts.{}."
        picked = Picked(*parts, picks=picks[0], pairs=self.pairs)
        routed = experts.expert(picked, x, experts.pick_weights(scope, x, picks).T).sum(0)
        return scope.numerics.bf(routed + experts.expert(scope / "shared_experts", x, 1.0))


class CachedAttention(Attention):
    def __init__(self, model: Decoder, layer: int, x: Tensor, shared: Shared) -> None:
        super().__init__(model.scope, layer, x, shared)
        self.model, self.positions = model, model.position
        self.table = model.keep(layer, "frequencies", lambda: self.table.to(x.device))

    def _store(self, name: str, length: int, place: Tensor, row: Tensor) -> Tensor:
        cache = self.model.keep(
            self.layer, name, lambda: row.new_empty(length, row.shape[1]).normal_()
        )
        return cache.index_copy_(0, place % length, row)

    def _write_entries(self) -> None:
        # An open group's entry is wrong, but no row sees it until it has been written again.
        group = self._store("group", self.ratio, self.positions, self.x)
        place, count = self.positions // self.ratio, self.model.context // self.ratio + 1
        entry, key = self._entries(group, place * self.ratio)
        self.shared.entries[self.layer] = self._store("entries", count, place, entry)
        self.shared.index_keys[self.layer] = self._store("keys", count, place, key)

    def _visible(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        rows = self._store("window", self.config.sliding_window, self.positions, rows)
        seen = torch.arange(len(rows), device=rows.device) <= self.positions
        if self.ratio:
            chosen = self.shared.selected[self.config.selector(self.layer)].indices[0]
            rows = torch.cat([rows, self.shared.entries[self.config.owner(self.layer)][chosen]])
            seen = torch.cat([seen, chosen >= 0])
        return rows, torch.where(seen, torch.arange(len(rows), device=rows.device), -1)[None]


def random_tensors(weights: list[dict[str, Any]], device: str) -> dict[str, Tensor]:
    """Takes the list that `tenon inspect --json` gives."""
    tensors = {}
    for weight in weights:
        name, shape = weight["name"], weight["shape"]
        if "{}" in name and name.endswith(".weight"):
            tensors[name] = torch.randint(
                256, (weight["slices"], *shape), dtype=torch.uint8, device=device
            )
        elif "{}" in name:
            scale = (8 * BLOCK * shape[-1]) ** -0.5
            tensors[name] = torch.full(
                (weight["slices"], *shape), scale, dtype=torch.bfloat16, device=device
            )
        elif not name.endswith(".scale"):
            values = torch.empty(shape, dtype=torch.bfloat16, device=device)
            tensors[name] = values.normal_(len(shape) == 1, shape[-1] ** -0.5)
    return tensors


def make_step(model: Decoder) -> Callable[[], None]:
    token = model.ids.new_ones(1)

    def step() -> None:
        with torch.autocast(token.device.type, torch.bfloat16, cache_enabled=False):
            token.copy_(model.decode(token).argmax(-1))

    return step


def main() -> None:
    config, depth = Config.load(Path(sys.argv[1])), int(sys.argv[3])
    weights = json.loads(Path(sys.argv[2]).read_text())["weights"]
    await_turn()
    ids = torch.arange(config.vocab_size, device="cuda") % config.engram_compressed_vocab_size
    model = Decoder(config, random_tensors(weights, "cuda"), ids, False, depth + STEPS)
    step = capture(make_step(model))
    await_turn()
    await_turn({"decode_ms": 1e3 * seconds(step, STEPS // 8, lambda: model.position.fill_(depth))})


if __name__ == "__main__":
    main()
