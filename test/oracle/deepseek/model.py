"""The forward pass."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from . import engram, experts, streams
from .attention import Attention, Shared
from .choice import Choice
from .config import Config
from .numerics import Numerics
from .streams import Streams
from .weights import Checkpoint, Scope


@dataclass
class Trace:
    """What a forward pass gave, under the names that `tenon compile --taps` uses."""

    values: dict[str, Tensor]
    choices: dict[str, Choice]


class Model:
    def __init__(
        self, folder: Path, *, exact: bool, revision: str = "1017", device: str = "cpu"
    ) -> None:
        self.folder, self.revision = folder, revision
        self.config = Config.load(folder / "config.json")
        self.scope = Scope(Checkpoint(folder, device), self.config, Numerics(exact))

    @cached_property
    def compressed_ids(self) -> Tensor:
        return engram.compressed_ids(self.folder / "tokenizer.json", self.config)

    def layer(self, number: int) -> Scope:
        return self.scope / f"layers.{number}"

    def embed(self, tokens: Tensor) -> Streams:
        vectors = self.scope.matrix("embed")[tokens, None].expand(-1, self.config.hc_mult, -1)
        read_weights = torch.zeros_like(vectors[..., 0])
        read_weights[:, 0] = 1
        return Streams(vectors, read_weights)

    def engram(self, number: int, tokens: Tensor, vectors: Tensor) -> Tensor:
        rows = engram.table_rows(self.config, number, self.compressed_ids, tokens)
        return engram.update(self.layer(number) / "engram", vectors, rows)

    def attention(self, number: int, x: Tensor, shared: Shared) -> Tensor:
        attention = Attention(self.scope, number, x, shared)
        attention.publish()
        return attention.output(self.revision)

    def mixture(self, scope: Scope, x: Tensor, picks: Tensor) -> Tensor:
        return experts.mixture(scope, x, picks)

    def head(self, state: Streams) -> Tensor:
        return streams.read(self.scope, "norm", state) @ self.scope.matrix("head").T

    def forward(self, tokens: Tensor) -> Trace:
        trace, shared = Trace({}, {}), Shared()
        state = self.embed(tokens)
        for number in range(self.config.num_hidden_layers):
            layer, taps = self.layer(number), {}
            if number in self.config.engram_layer_ids:
                state.vectors = taps["engram_out"] = self.engram(number, tokens, state.vectors)

            x = taps["attn_in"] = streams.read(layer, "attn_norm", state)
            y = taps["attn_out"] = self.attention(number, x, shared)
            state = streams.write(layer, "attn", state.vectors, y)

            x = taps["ffn_in"] = streams.read(layer, "ffn_norm", state)
            picks = trace.choices[f"layers.{number}.experts"] = experts.route(layer / "ffn", x)
            y = taps["ffn_out"] = self.mixture(layer / "ffn", x, picks.indices)
            state = streams.write(layer, "ffn", state.vectors, y)

            taps |= {"out": state.vectors, "pre": state.read_weights}
            trace.values |= {f"layers.{number}.{name}": tap for name, tap in taps.items()}

        trace.values["logits"] = self.head(state)
        for number, choice in shared.selected.items():
            trace.choices[f"layers.{number}.selected"] = choice
        for number, choice in shared.candidate_blocks.items():
            trace.choices[f"layers.{number}.candidate_blocks"] = choice
        return trace
