"""GGUF files that the `gguf` package wrote: their names, settings, types, parts and tokenizers."""

import json
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import gguf
import numpy as np
import pytest

from support import configs, gguf_files
from support.compare import assert_close, assert_same_bits
from support.gguf_files import Type
from support.tenon import Artifact, Config, RefusalError, Tenon
from support.tensors import Array, Tensors

pytestmark = pytest.mark.compiler

TOKENS = np.arange(3, 90)
LLAMA = configs.changed(configs.tiny("llama"), rope_scaling=None, head_dim=64)
FAMILIES = {
    "llama": LLAMA,
    "qwen3": configs.tiny("qwen3"),
    "qwen3-moe": configs.changed(configs.tiny("qwen3-moe"), mlp_only_layers=None),
    "gemma3": configs.tiny("gemma3")
    | {"query_pre_attn_scalar": configs.tiny("gemma3")["head_dim"]},
    "gemma4": configs.tiny("gemma4"),
    "laguna": configs.tiny("laguna"),
}


def compile(tenon: Tenon, model: Path) -> Artifact:
    path = model.with_name("model.tenon")
    tenon.call("compile", model, "-o", path, numerics="exact", target=tenon.target)
    return Artifact(tenon, path)


def logits(tenon: Tenon, model: Path) -> Array:
    return compile(tenon, model).score(TOKENS, weights=model, steps=[60, 1, 5])["logits"]


@pytest.fixture(scope="module")
def llama(tenon: Tenon, tmp_path_factory: pytest.TempPathFactory) -> tuple[Config, Tensors]:
    return gguf_files.read_checkpoint(tenon.synth(LLAMA, tmp_path_factory.mktemp("llama")))


@pytest.mark.parametrize("name", FAMILIES)
def test_the_same_model_as_on_the_hub(tenon: Tenon, tmp_path: Path, name: str) -> None:
    hub = tenon.synth(FAMILIES[name], tmp_path / "hub")
    file = gguf_files.write(tmp_path / "model.gguf", *gguf_files.read_checkpoint(hub))
    assert_close(logits(tenon, file), logits(tenon, hub), 2e-5)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("laguna", {"laguna.rope.scaling.yarn_attn_factor": 1.0}),
        ("gemma3", {"gemma3.mm.tokens_per_image": 256, "gemma3.vision.block_count": 27}),
    ],
)
def test_keys_of_released_files(tenon: Tenon, tmp_path: Path, name: str, keys: dict) -> None:
    hub = tenon.synth(FAMILIES[name], tmp_path / "hub")
    file = gguf_files.write(tmp_path / "model.gguf", *gguf_files.read_checkpoint(hub), keys)
    assert_close(logits(tenon, file), logits(tenon, hub), 2e-5)


def test_a_config_does_not_cross_containers(tenon: Tenon, tmp_path: Path) -> None:
    hub = tenon.synth(LLAMA, tmp_path / "hub")
    file = gguf_files.write(tmp_path / "model.gguf", *gguf_files.read_checkpoint(hub))
    for model, weights in ((hub, file), (file, hub)):
        with pytest.raises(RefusalError, match="only one of them is GGUF"):
            tenon.call("compile", model, "-o", tmp_path / "m.tenon", weights=weights)


def test_types_mix_freely(tenon: Tenon, tmp_path: Path) -> None:
    config, weights = gguf_files.read_checkpoint(tenon.synth(FAMILIES["laguna"], tmp_path / "hub"))
    types = dict(zip(weights, cycle([Type.Q4_0, Type.F16, Type.Q5_0, Type.BF16, Type.Q8_0])))
    mixed = gguf_files.write(tmp_path / "mixed.gguf", config, weights, type_of=types.get)
    stored = gguf.GGUFReader(mixed).tensors
    decoded = {x.name: gguf.dequantize(x.data, x.tensor_type) for x in stored}
    plain = gguf_files.write(tmp_path / "plain.gguf", config, decoded)
    assert_close(logits(tenon, mixed), logits(tenon, plain), 1e-5)


def test_parts(tenon: Tenon, tmp_path: Path, llama: tuple[Config, Tensors]) -> None:
    want = logits(tenon, gguf_files.write(tmp_path / "whole.gguf", *llama))
    folder = tmp_path / "parts, with a space"
    folder.mkdir()
    gguf_files.write(folder / "m.gguf", *llama, tensors_in_part=7)
    first, second, *_ = sorted(folder.iterdir())
    assert_same_bits(logits(tenon, second), want)
    assert_same_bits(logits(tenon, folder), want)

    second.unlink()
    with pytest.raises(RefusalError, match=second.name):
        compile(tenon, first)
    with pytest.raises(RefusalError, match="is one of . parts"):
        compile(tenon, first.rename(tmp_path / "renamed.gguf"))
    with pytest.raises(RefusalError, match="several GGUF models.*renamed.gguf, whole.gguf"):
        compile(tenon, tmp_path / ".")


def test_rotary_divisors_come_from_the_weights(
    tenon: Tenon, tmp_path: Path, llama: tuple[Config, Tensors]
) -> None:
    config, weights = llama

    def with_divisor(divisor: float) -> Path:
        divisors = {"rope_freqs.weight": np.full(32, divisor, np.float32)}
        return gguf_files.write(tmp_path / f"{divisor}.gguf", config, weights | divisors)

    got = compile(tenon, with_divisor(1)).score(TOKENS, weights=with_divisor(4))["logits"]
    linear = {"llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 4.0}
    assert_close(got, logits(tenon, gguf_files.write(tmp_path / "m.gguf", *llama, linear)), 1e-5)
    without = compile(tenon, gguf_files.write(tmp_path / "m.gguf", *llama))
    with pytest.raises(RefusalError, match="rope_freqs.weight"):
        without.score(TOKENS, weights=with_divisor(4))


@pytest.mark.parametrize(
    ("keys", "extra", "cause"),
    [
        ({"llama.expert_count": 8}, {}, "llama.expert_count is 8"),
        ({"llama.attention.value_length": 32}, {}, "llama.attention.value_length is 32"),
        ({"llama.rope.scaling.type": "longrope", "llama.rope.scaling.factor": 2.0}, {}, "longrope"),
        ({"llama.block_count": "two"}, {}, "llama.block_count"),
        ({}, {"blk.0.attn_q.scale": np.ones(1, np.float32)}, "blk.0.attn_q.scale"),
    ],
)
def test_unknown_arithmetic_is_refused(
    tenon: Tenon,
    tmp_path: Path,
    llama: tuple[Config, Tensors],
    keys: dict,
    extra: Tensors,
    cause: str,
) -> None:
    with pytest.raises(RefusalError, match=cause):
        compile(tenon, gguf_files.write(tmp_path / "m.gguf", llama[0], llama[1] | extra, keys))


def test_another_type_is_refused_by_name(
    tenon: Tenon, tmp_path: Path, llama: tuple[Config, Tensors]
) -> None:
    def with_query(type: Type) -> Path:
        types = {"blk.0.attn_q.weight": type}
        path = tmp_path / f"{type.name}.gguf"
        return gguf_files.write(path, *llama, type_of=lambda name: types.get(name, Type.F32))

    with pytest.raises(RefusalError, match="'blk.0.attn_q.weight' .* is Q4_1, which is not"):
        compile(tenon, with_query(Type.Q4_1))
    with pytest.raises(RefusalError, match="is Q8_0 .* needs the type and shape Q4_0"):
        compile(tenon, with_query(Type.Q4_0)).score(TOKENS, weights=with_query(Type.Q8_0))


def test_a_file_that_is_cut_short(
    tenon: Tenon, tmp_path: Path, llama: tuple[Config, Tensors]
) -> None:
    file = gguf_files.write(tmp_path / "m.gguf", *llama)
    whole, start = file.read_bytes(), gguf.GGUFReader(file).data_offset
    for size, cause in [(0, "not a GGUF file"), (20, "truncated"), (start - 50, "truncated")]:
        file.write_bytes(whole[:size])
        with pytest.raises(RefusalError, match=cause):
            compile(tenon, file)
    file.write_bytes(whole[:start])
    with pytest.raises(RefusalError, match="headers only"):
        logits(tenon, file)


def check_tokenizer(
    tenon: Tenon, folder: Path, config: Config, family: str, keys: dict, untyped: Sequence[str] = ()
) -> None:
    """A file with `keys` and the tokens of `family` must give the ids of its tokenizer.json."""
    pytest.importorskip("tokenizers", minversion="1.0")
    from text import families

    described = getattr(families, family)()
    reference = families.save(described, folder)
    tokens = [reference.id_to_token(i) for i in range(reference.get_vocab_size())]
    added = [token for token in described["added_tokens"] if token["content"] not in untyped]
    types = {token["id"]: 3 if token["special"] else 4 for token in added}
    keys = keys | {
        "tokens": tokens,
        "token_type": [types.get(i, 1) for i in range(len(tokens))],
        "bos_token_id": int(keys["model"] != "gpt2"),
        "eos_token_id": 2,
    }
    if keys["model"] == "llama":
        keys["scores"] = [-float(i) for i in range(len(tokens))]
    else:
        keys["merges"] = [" ".join(pair) for pair in described["model"]["merges"]]
    sizes = {key: len(tokens) for key in config if key.startswith("vocab_size")}
    hub = tenon.synth(config | sizes, folder / "hub")
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    file = gguf_files.write(folder / "m.gguf", *gguf_files.read_checkpoint(hub), keys)
    artifact = compile(tenon, file)
    for text in [
        *families.TEXTS[1:],
        *families.RARE_TEXTS[:2],
        f"a{tokens[1]} b{''.join(untyped)}",
    ]:
        (folder / "text").write_text(text, newline="")
        got = json.loads(tenon.call("tokenize", artifact.path, prompt_file=folder / "text"))
        assert got == reference.encode(text).ids, text


@pytest.mark.parametrize(
    ("family", "model", "pre"),
    [
        ("llama3", "gpt2", "llama-bpe"),
        ("qwen3", "gpt2", "qwen2"),
        ("smollm2", "gpt2", "smollm"),
        ("llama2", "llama", "default"),
        ("gemma3", "gemma4", "default"),
    ],
)
def test_tokenizers(tenon: Tenon, tmp_path: Path, family: str, model: str, pre: str) -> None:
    check_tokenizer(tenon, tmp_path, LLAMA, family, {"model": model, "pre": pre})


@pytest.mark.parametrize(
    ("architecture", "keys", "untyped"),
    [
        ("gemma3", {"model": "llama"}, []),
        (
            "gemma3",
            {"model": "llama", "add_space_prefix": False},
            ["<start_of_turn>", "<end_of_turn>"],
        ),
        ("gemma4", {"model": "gemma4", "add_bos_token": False}, []),
    ],
    ids=["no-word-on-the-space", "markers-without-a-type", "bos-turned-off"],
)
def test_what_gemma_files_leave_out(
    tenon: Tenon, tmp_path: Path, architecture: str, keys: dict, untyped: list[str]
) -> None:
    check_tokenizer(tenon, tmp_path, FAMILIES[architecture], "gemma3", keys, untyped)


def test_an_unknown_tokenizer_is_not_guessed(
    tenon: Tenon, tmp_path: Path, llama: tuple[Config, Tensors]
) -> None:
    keys = {"model": "gpt2", "pre": "novel", "tokens": ["a"], "merges": ["a a"]}
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    file = gguf_files.write(tmp_path / "m.gguf", *llama, keys)
    warning = tenon.warnings("compile", file, "-o", tmp_path / "m.tenon")
    assert 'takes only token ids: tokenizer.ggml.pre is "novel"' in warning
