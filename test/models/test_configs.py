"""Spellings that mean the same give the same model, and what is unknown is refused by name."""

import pytest

from support.configs import changed, tiny
from support.formats import compressed
from support.tenon import Config, RefusalError, Tenon

pytestmark = pytest.mark.compiler

GEMMA, LLAMA, DEEPSEEK = tiny("gemma3"), tiny("llama"), tiny("deepseek-owners")
LOCAL, GLOBAL = "sliding_attention", "full_attention"
GEMMA_ROTATIONS = {
    LOCAL: {"rope_type": "default", "rope_theta": 10000.0},
    GLOBAL: {"rope_type": "linear", "factor": 8, "rope_theta": 1e6},
}
NEWER_GEMMA = changed(
    GEMMA,
    rope_theta=None,
    rope_scaling=None,
    rope_local_base_freq=None,
    rope_parameters=GEMMA_ROTATIONS,
    sliding_window_pattern=None,
    layer_types=[LOCAL, LOCAL, GLOBAL, LOCAL],
)
LAGUNA, V4 = tiny("laguna"), tiny("deepseek-v4")
NEWER_V4 = changed(
    V4,
    compress_ratios=None,
    layer_types=[LOCAL, "compressed_sparse_attention", "heavily_compressed_attention"],
    compress_rates={"compressed_sparse_attention": 4, "heavily_compressed_attention": 128},
    num_hash_layers=None,
    mlp_layer_types=["hash_moe", "moe", "moe"],
    qk_rope_head_dim=None,
    partial_rotary_factor=0.25,
    rope_theta=None,
    compress_rope_theta=None,
    rope_scaling=None,
    rope_parameters={
        "main": {"rope_type": "default", "rope_theta": 10000},
        "compress": V4["rope_scaling"] | {"rope_theta": 160000, "attention_factor": 1.0},
    },
)
ROTATED = {"config_groups": {"R": {"apply": [{"location": "q_attn"}]}}}


def quantized(settings: Config) -> Config:
    return LLAMA | {"quantization_config": settings}


def cases(names: str, **values: tuple[object, ...]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize(names, values.values(), ids=list(values))


@cases(
    "one, other",
    gemma_rotations_by_layer_type=(GEMMA, NEWER_GEMMA),
    layer_types_win_over_the_pattern=(NEWER_GEMMA, changed(NEWER_GEMMA, sliding_window_pattern=2)),
    gemma_is_tied_by_default=(GEMMA, changed(GEMMA, tie_word_embeddings=None)),
    older_name_of_the_rope_type=(
        GEMMA,
        changed(GEMMA, rope_scaling={"type": "linear", "factor": 8}),
    ),
    llama_rope_parameters=(
        LLAMA,
        changed(
            LLAMA,
            rope_theta=None,
            rope_scaling=None,
            rope_parameters=LLAMA["rope_scaling"] | {"rope_theta": 5e5},
        ),
    ),
    laguna_gating=(LAGUNA, changed(LAGUNA, gating="per-head", gating_types=["per_head"] * 3)),
    laguna_rotation_by_layer_type_wins=(
        LAGUNA,
        changed(
            LAGUNA,
            partial_rotary_factor=0.5,
            rope_parameters=LAGUNA["rope_parameters"] | {"original_max_position_embeddings": 4096},
        ),
    ),
    gemma4_heads_by_layer=(
        tiny("gemma4"),
        changed(
            tiny("gemma4"),
            global_head_dim=None,
            per_layer_config={layer: {"head_dim": 128} for layer in "13"},
        ),
    ),
    deepseek_v4_layer_types=(V4, NEWER_V4),
    count_of_experts=(
        tiny("qwen3-moe"),
        changed(tiny("qwen3-moe"), num_experts=None, num_local_experts=7),
    ),
    unused_qwen3_window=(
        tiny("qwen3"),
        changed(tiny("qwen3"), sliding_window=4, use_sliding_window=False),
    ),
)
def test_same_model(tenon: Tenon, one: Config, other: Config) -> None:
    assert tenon.emit_model(one) == tenon.emit_model(other)


@pytest.mark.parametrize("kind", [LOCAL, GLOBAL])
def test_each_layer_type_has_its_own_base(tenon: Tenon, kind: str) -> None:
    rotations = GEMMA_ROTATIONS | {kind: GEMMA_ROTATIONS[kind] | {"rope_theta": 500}}
    other = changed(NEWER_GEMMA, rope_parameters=rotations)
    assert tenon.emit_model(other) != tenon.emit_model(NEWER_GEMMA)


@cases(
    "config, cause",
    architecture=(changed(LLAMA, model_type="mamba", architectures=["MambaForCausalLM"]), "mamba"),
    shorter_name_of_a_known_one=(DEEPSEEK | {"model_type": "deepseek_v"}, "deepseek_v"),
    rope_type=(changed(LLAMA, rope_scaling={"rope_type": "spiral", "factor": 2}), "rope_type"),
    rope_type_of_one_layer_type=(
        changed(NEWER_GEMMA, rope_parameters=GEMMA_ROTATIONS | {LOCAL: {"rope_type": "spiral"}}),
        "rope_type",
    ),
    layer_type=(changed(NEWER_GEMMA, layer_types=[LOCAL] * 3 + ["linear"]), "layer_types"),
    activation=(changed(LLAMA, hidden_act="relu6"), "hidden_act"),
    gating=(changed(LAGUNA, gating="per-row"), "gating"),
    gating_of_one_layer=(changed(LAGUNA, gating_types=["per_element"] * 3), "gating_types"),
    older_laguna_rotation=(
        changed(LAGUNA, swa_rope_parameters={"rope_theta": 9}),
        "swa_rope_parameters",
    ),
    one_laguna_rotation=(changed(LAGUNA, rope_parameters={"rope_theta": 9}), "rope_parameters"),
    laguna_sinks=(changed(LAGUNA, swa_attention_sink_enabled=True), "swa_attention_sink_enabled"),
    routing_weight_on_input=(
        changed(LAGUNA, moe_apply_router_weight_on_input=True),
        "moe_apply_router_weight_on_input",
    ),
    gemma4_experts=(changed(tiny("gemma4"), enable_moe_block=True), "enable_moe_block"),
    deepseek_v4_ratio=(changed(V4, compress_ratios=[0, 2, 128]), "compress_ratios"),
    deepseek_v4_router=(
        changed(NEWER_V4, mlp_layer_types=["moe", "dense", "moe"]),
        "mlp_layer_types",
    ),
    quantizer=(quantized({"quant_method": "awq"}), "quant_method"),
    llm_int8=(quantized({"quant_method": "bitsandbytes", "load_in_8bit": True}), "load_in_8bit"),
    mlx_affine=(quantized({"bits": 4, "group_size": 64, "mode": "affine"}), "mode"),
    eight_bit_integers=(quantized(compressed(type="int", num_bits=8)), "num_bits"),
    reordered_groups=(quantized(compressed(type="int", num_bits=4, actorder="group")), "actorder"),
    rotated_activations=(quantized(compressed() | {"transform_config": ROTATED}), "location"),
    softcap=(changed(GEMMA, attn_logit_softcapping=50.0), "attn_logit_softcapping"),
    uneven_heads=(changed(LLAMA, num_key_value_heads=4), "num_key_value_heads"),
    negative_size=(changed(LLAMA, intermediate_size=-64), "intermediate_size"),
    size_that_is_text=(changed(LLAMA, hidden_size="wide"), "hidden_size"),
    router=(changed(DEEPSEEK, scoring_func="softmax"), "scoring_func"),
    owner_without_an_indexer=(
        changed(DEEPSEEK, index_source_layer_ids=[1, 4, 5, 6]),
        "index_source_layer_ids",
    ),
    owner_of_another_ratio=(
        changed(DEEPSEEK, compress_ratios=[0, 2, 4, 2, 2, 1, 1, 1]),
        "compress_ratios",
    ),
    candidates_of_another_owner=(
        changed(DEEPSEEK, candidate_source_layer_id=4),
        "candidate_source_layer_id",
    ),
    too_few_candidates=(changed(DEEPSEEK, candidate_topk_blocks=2), "candidate_topk_blocks"),
    table_size=(changed(DEEPSEEK, engram_num_embeddings=[660, 865]), "engram_num_embeddings"),
)
def test_refused(tenon: Tenon, config: Config, cause: str) -> None:
    with pytest.raises(RefusalError, match=cause):
        tenon.emit_model(config)
