"""V4.1's reference vectors for whole attention sublayers that share caches and selections."""

import json
from pathlib import Path

import numpy as np
import pytest

from support import tensors
from support.compare import row_errors
from support.tenon import Config, Tenon
from support.tensors import Array

from .program import FP4_FINE_ROWS, FP4_ROWS, FP8_ROWS, FP8_TILES, Program, Value, number
from .vectors import Vectors


class AttentionChain:
    """A model's attention sublayers alone, each with an input of its own."""

    def __init__(self, config: Config) -> None:
        self.config, self.p = config, Program()
        self.tables = [self.p.plain(name, 32, of="f32") for name in ("plain", "yarn")]
        self.positions = self.p.positions()
        self.candidates: Value | None = None

    def sublayer(self, layer: int) -> Value:
        c, p, name = self.config, self.p, f"layers.{layer}.attn"
        heads, width, ratio = c["num_attention_heads"], c["head_dim"], c["compress_ratios"][layer]
        table = self.tables[ratio > 0]
        x = p.input(f"x{layer}", c["hidden_size"])
        u = p.norm(
            p.linear(x, f"{name}.wq_a", c["q_lora_rank"], FP8_TILES), f"{name}.q_norm.weight"
        )
        q = p.split(p.linear(u, f"{name}.wq_b", heads * width, FP8_TILES), width)
        kv = p.norm(p.linear(x, f"{name}.wkv", width, FP8_TILES), f"{name}.kv_norm.weight")
        kv = p.split(p.rope(kv, self.positions, table), width)
        views = [p.ring(f"window{layer}", kv, c["sliding_window"], format=FP8_ROWS)]
        if layer in c["kv_source_layer_ids"]:
            self._write_entries(layer, x)
        if layer in c["index_source_layer_ids"]:
            self._choose_entries(layer, x, u)
        if ratio:
            views.append(p.select(self.entries, self.selection))

        o = p.attention(p.rope(q, self.positions, table), views, views, sink=f"{name}.attn_sink")
        o = p.round_trip(p.flatten(p.rope(o, self.positions, table, inverse=True)))
        shape = c["o_groups"] * c["o_lora_rank"], heads * width // c["o_groups"]
        low_rank = p.contract(o, p.matrix(f"{name}.wo_a", *shape, storage=FP8_TILES))
        return p.linear(low_rank, f"{name}.wo_b", c["hidden_size"], FP8_TILES)

    def _write_entries(self, layer: int, x: Value) -> None:
        c, p, name = self.config, self.p, f"layers.{layer}.attn"
        width, ratio = c["head_dim"], c["compress_ratios"][layer]
        parts = ["wkv", "wgate"] if ratio > 1 else ["wkv"]
        weights = [p.matrix(f"{name}.compressor.{w}", width, c["hidden_size"]) for w in parts]
        latent = p.compressor(f"open{layer}", x, weights, ratio)
        latent = p.norm(latent, f"{name}.compressor.norm.weight")
        key = p.linear(latent, f"{name}.indexer.wk", c["index_head_dim"])
        key = p.norm(key, f"{name}.indexer.k_norm.weight")
        starts = p.positions(multiple=ratio)
        entry, key = (p.rope(row, starts, self.tables[1]) for row in (latent, key))
        self.space = p.space(f"groups{layer}", ratio)
        self.entries = p.append(f"entries{layer}", p.split(entry, width), self.space, FP4_FINE_ROWS)
        self.keys = p.append(f"keys{layer}", key, self.space, FP4_ROWS)

    def _choose_entries(self, layer: int, x: Value, u: Value) -> None:
        c, p, name = self.config, self.p, f"layers.{layer}.attn.indexer"
        heads, width = c["index_n_heads"], c["index_head_dim"]
        q = p.split(p.linear(u, f"{name}.wq_b", heads * width, FP8_TILES), width)
        q = p.round_trip(p.rope(q, self.positions, self.tables[1]), FP4_ROWS)
        scaling = f"""
            %scale = arith.constant {number((heads * width) ** -0.5)} : f32
            %weight = arith.extf %x0 : bf16 to f32
            %scaled = arith.mulf %weight, %scale : f32
            %y = arith.truncf %scaled : f32 to bf16"""
        weights = p.map(scaling, p.linear(x, f"{name}.weights_proj", heads))
        scores = p.index_scores(q, weights, self.keys, self.space, self.candidates)
        self.selection = p.top_k(scores, self.space, c["index_topk"])
        if layer == c["candidate_source_layer_id"]:
            count, block = c["candidate_topk_blocks"], c["candidate_block_size"]
            self.candidates = p.top_k(scores, self.space, count, block)


@pytest.mark.parametrize("schedule", [[201], [1], [3, 1, 37, 1, 1, 64, 2, 7]], ids=str)
def test_attention_chain(
    tenon: Tenon, vectors: Vectors, conformance: Path, schedule: list[int]
) -> None:
    case = conformance / "deepseek-v41-small"
    config = json.loads((case / "config.json").read_text())["text_config"]
    layers = range(config["num_hidden_layers"])
    chain = AttentionChain(config)
    artifact = chain.p.compile(tenon, {f"y{layer}": chain.sublayer(layer) for layer in layers})

    v = vectors("attention_chain")
    plain = vectors("rope")["plain.freq"]
    weights = tensors.read_folder(case) | {"plain": plain, "yarn": yarn_frequencies(config)}
    given = {f"x{layer}": v[f"layers.{layer}.attn_in"] for layer in layers}
    got = artifact.eval(given, weights, steps=schedule)
    for layer in layers:
        errors = row_errors(got[f"y{layer}"], v[f"layers.{layer}.attn_out"])
        assert np.quantile(errors, 0.75) <= 0.03, f"layer {layer}"


def yarn_frequencies(config: Config) -> Array:
    width, base = config["qk_rope_head_dim"], config["compress_rope_theta"]
    yarn = config["rope_scaling"]
    turns = 2 * np.pi * np.array([yarn["beta_fast"], yarn["beta_slow"]])
    low, high = width * np.log(yarn["original_max_position_embeddings"] / turns) / np.log(base) / 2
    pairs = np.arange(width // 2)
    slowing = np.interp(pairs, [np.floor(low), np.ceil(high)], [1, 1 / yarn["factor"]])
    return np.asarray(base ** (-2 * pairs / width) * slowing, np.float32)
