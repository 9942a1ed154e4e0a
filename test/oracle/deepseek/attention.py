"""The attention sublayer: window, compressor, indexer and output projection."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from . import indexer
from .choice import Choice
from .numerics import Numerics
from .rotary import frequencies, rotate
from .weights import Scope

# Rows scored or attended at once, which bounds the memory of a long sequence.
ROWS_AT_ONCE = 256


@dataclass
class Shared:
    """What attention layers leave for later ones, under the number of the layer that made it."""

    entries: dict[int, Tensor] = field(default_factory=dict)
    index_keys: dict[int, Tensor] = field(default_factory=dict)
    selected: dict[int, Choice] = field(default_factory=dict)
    candidate_blocks: dict[int, Choice] = field(default_factory=dict)


def compress(scope: Scope, x: Tensor, ratio: int) -> Tensor:
    """One latent for each complete group of `ratio` tokens."""
    if ratio == 1:
        return scope.norm("norm", scope.linear("wkv", x))
    count = len(x) // ratio
    groups = x[: count * ratio].reshape(count, ratio, x.shape[1])
    values, gates = groups @ scope.matrix("wkv").T, groups @ scope.matrix("wgate").T
    return scope.norm("norm", scope.numerics.bf((gates.softmax(1) * values).sum(1)))


def attend(numerics: Numerics, q: Tensor, rows: Tensor, indices: Tensor, sink: Tensor) -> Tensor:
    """Token `t` attends to `rows[indices[t]]`, as keys and as values. -1 is an empty slot."""
    seen = rows[indices.clamp_min(0)]
    logits = q @ seen.transpose(1, 2) / math.sqrt(q.shape[-1])
    logits = logits.masked_fill(indices[:, None] < 0, -math.inf)
    peak = logits.amax(-1, keepdim=True).nan_to_num(neginf=0.0)
    shares = (logits - peak).exp()
    total = shares.sum(-1, keepdim=True) + (sink[:, None] - peak).exp()
    return numerics.bf(numerics.bf(shares) @ seen / total)


class Attention:
    """One layer's attention on the normalized inputs `x` of a whole sequence.

    Call `publish` and then `output`. In between, a caller may replace the choices in `shared`.
    """

    def __init__(self, model: Scope, layer: int, x: Tensor, shared: Shared) -> None:
        self.scope = model / f"layers.{layer}.attn"
        self.config, self.numerics = model.config, model.numerics
        self.layer, self.x, self.shared = layer, x, shared
        self.ratio = self.config.compress_ratios[layer]
        self.table = frequencies(self.config, compressed=self.ratio > 0)
        self.positions = torch.arange(len(x), device=x.device)
        self.low_rank_query = self.scope.norm("q_norm", self.scope.quantized_linear("wq_a", x))

    def publish(self) -> None:
        """Adds this layer's entries, index keys and choices to `shared`, if it makes any."""
        if self.layer in self.config.kv_source_layer_ids:
            self._write_entries()
        if self.layer in self.config.index_source_layer_ids:
            self._choose_entries()

    def output(self, revision: str) -> Tensor:
        scope, config, numerics = self.scope, self.config, self.numerics
        rows = scope.norm("kv_norm", scope.quantized_linear("wkv", self.x))
        rows, indices = self._visible(numerics.q8(self._rotate(rows, self.positions)))

        sink = scope["attn_sink"]
        parts = zip(
            torch.split(self._queries(scope, config.head_dim), ROWS_AT_ONCE),
            torch.split(indices, ROWS_AT_ONCE),
            strict=True,
        )
        heads = torch.cat([attend(numerics, q, rows, seen, sink) for q, seen in parts])

        groups = self._rotate(heads, -self.positions).reshape(len(heads), config.o_groups, -1)
        if revision != "0910":
            groups = numerics.q8(groups)
        down = scope.matrix("wo_a").reshape(config.o_groups, -1, groups.shape[-1])
        low_rank = numerics.bf(torch.einsum("tgk,gok->tgo", groups, down))
        return scope.quantized_linear("wo_b", low_rank.flatten(1))

    def _visible(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Given the tokens' window rows: all rows to attend to, and each token's indices there."""
        config = self.config
        back = torch.arange(1 - config.sliding_window, 1, device=rows.device)
        indices = (self.positions[:, None] + back).clamp_min(-1)
        if self.ratio:
            chosen = self.shared.selected[config.selector(self.layer)].indices
            indices = torch.cat([indices, torch.where(chosen < 0, -1, chosen + len(rows))], 1)
            rows = torch.cat([rows, self.shared.entries[config.owner(self.layer)]])
        return rows, indices

    def _rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        return rotate(self.numerics, x, positions, self.table)

    def _queries(self, scope: Scope, width: int) -> Tensor:
        q = scope.quantized_linear("wq_b", self.low_rank_query)
        return self._rotate(q.reshape(len(q), -1, width), self.positions)

    def _entries(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """An entry and an index key for each complete group."""
        latents = compress(self.scope / "compressor", x, self.ratio)
        starts = positions[:: self.ratio][: len(latents)]
        scope = self.scope / "indexer"
        keys = scope.norm("k_norm", scope.linear("wk", latents))
        entries = self.numerics.q4_entry(self._rotate(latents, starts))
        return entries, self.numerics.q4_index(self._rotate(keys, starts))

    def _write_entries(self) -> None:
        made = self._entries(self.x, self.positions)
        self.shared.entries[self.layer], self.shared.index_keys[self.layer] = made

    def _choose_entries(self) -> None:
        scope, config, numerics = self.scope / "indexer", self.config, self.numerics
        queries = numerics.q4_index(self._queries(scope, config.index_head_dim))
        scale = (config.index_head_dim * config.index_n_heads) ** -0.5
        weights = numerics.bf(scope.linear("weights_proj", self.x) * scale)
        keys = self.shared.index_keys[config.owner(self.layer)]
        visible = (self.positions + 1) // self.ratio
        parts = zip(
            *(torch.split(t, ROWS_AT_ONCE) for t in (queries, weights, visible)), strict=True
        )
        scores = torch.cat([indexer.index_scores(numerics, q, w, keys, v) for q, w, v in parts])

        source, size = config.candidate_source_layer_id, config.candidate_block_size
        if self.layer == source:
            blocks = indexer.block_scores(scores, visible, size)
            self.shared.candidate_blocks[source] = Choice.best(config.candidate_topk_blocks, blocks)
        elif 0 <= source < self.layer:
            candidates = self.shared.candidate_blocks[source].indices
            scores = indexer.within_blocks(scores, candidates, size)
        self.shared.selected[self.layer] = Choice.best(config.index_topk, scores)
