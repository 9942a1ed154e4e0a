"""Spellings that mean the same give the same model, and what is unknown is refused by name."""

import pytest

from support.configs import changed, tiny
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
