"""The sizes and the layer plan."""

import json
from dataclasses import dataclass, fields
from pathlib import Path


@dataclass(frozen=True)
class Config:
    """The keys of `text_config` that affect the arithmetic."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    rms_norm_eps: float

    head_dim: int
    qk_rope_head_dim: int
    o_groups: int
    sliding_window: int
    rope_theta: float
    compress_rope_theta: float
    rope_scaling: dict[str, float]

    compress_ratios: list[int]
    kv_source_layer_ids: list[int]
    index_source_layer_ids: list[int]
    index_n_heads: int
    index_head_dim: int
    index_topk: int
    candidate_source_layer_id: int
    candidate_topk_blocks: int
    candidate_block_size: int

    hc_mult: int
    hc_sinkhorn_iters: int
    hc_eps: float

    num_experts_per_tok: int
    norm_topk_prob: bool
    routed_scaling_factor: float
    swiglu_limit: float

    engram_layer_ids: list[int]
    engram_max_ngram_size: int
    engram_n_heads: int
    engram_vocab_size: int
    engram_compressed_vocab_size: int
    engram_pad_token_id: int

    @classmethod
    def load(cls, path: Path) -> "Config":
        text = json.loads(path.read_text())["text_config"]
        return cls(**{field.name: text[field.name] for field in fields(cls)})

    def owner(self, layer: int) -> int:
        """The layer whose entries and index keys `layer` reads."""
        return max(source for source in self.kv_source_layer_ids if source <= layer)

    def selector(self, layer: int) -> int:
        """The layer that chooses the entries that `layer` attends to."""
        return max(source for source in self.index_source_layer_ids if source <= layer)
