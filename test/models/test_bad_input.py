"""Bad input gives one error that names the cause, status 1, and no output file.

`Tenon.call` and `Artifact.score` check the status, the single error and the missing file.
"""

import json
import os
import re
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from support import configs, tensors
from support.tenon import Artifact, RefusalError, Tenon

from .conftest import Tiny

TOKENS = np.array([5, 6, 7])
NAME = "model.layers.1.mlp.up_proj.weight"
Damage = Callable[[Path], None]


def with_bytes(change: Callable[[bytes], bytes]) -> Damage:
    def damage(path: Path) -> None:
        path.write_bytes(change(path.read_bytes()))

    return damage


def with_tensor(change: Callable[[tensors.Array], tensors.Tensors]) -> Damage:
    def damage(path: Path) -> None:
        weights = {name: tensor.copy() for name, tensor in tensors.read(path).items()}
        replacement = change(weights.pop(NAME))
        tensors.write(path, weights | replacement)

    return damage


def flip_a_bit(data: bytes) -> bytes:
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


BAD_HEADERS = {
    "missing tensor": (with_tensor(lambda _: {}), f"{NAME}.*missing"),
    "transposed tensor": (with_tensor(lambda x: {NAME: x.T}), rf"{NAME}.*192, 320.*320, 192"),
    "tensor of another type": (with_tensor(lambda x: {NAME: x.view(np.int8)}), f"{NAME}.*I8"),
    "cut in the header": (with_bytes(lambda data: data[:100]), "model.safetensors.*truncated"),
    "empty": (with_bytes(lambda _: b""), "model.safetensors.*truncated"),
    "not JSON": (with_bytes(lambda data: data[:8] + b"?" + data[9:]), "model.safetensors.*corrupt"),
    "no file": (Path.unlink, "model.safetensors"),
}
BAD_WEIGHTS = BAD_HEADERS | {
    "cut in the data": (with_bytes(lambda data: data[:-1]), "model.safetensors.*truncated")
}
BAD_ARTIFACTS = {
    "cut in the header": (with_bytes(lambda data: data[:20]), "truncated"),
    "cut in the body": (with_bytes(lambda data: data[:-1]), "truncated"),
    "flipped bit": (with_bytes(flip_a_bit), "checksum"),
    "newer version": (
        with_bytes(lambda data: data[:8] + struct.pack("<I", 999) + data[12:]),
        r"version 999.*version \d+.*[Cc]ompile",
    ),
    "another kind of file": (with_bytes(lambda _: b"GGUF" * 100), "not a Tenon artifact"),
    "no file": (Path.unlink, "damaged.tenon"),
}


@pytest.mark.parametrize("fault", BAD_WEIGHTS)
def test_bad_weights(tiny: Tiny, tmp_path: Path, fault: str) -> None:
    artifact, (damage, cause) = tiny.native("llama"), BAD_WEIGHTS[fault]
    damage(artifact.synth(tmp_path) / "model.safetensors")
    with pytest.raises(RefusalError, match=cause):
        artifact.score(TOKENS, weights=tmp_path)


def test_no_token_is_drawn_from_logits_that_are_not_finite(tiny: Tiny, tmp_path: Path) -> None:
    artifact, damage = tiny.native("llama"), with_tensor(lambda x: {NAME: np.full_like(x, np.nan)})
    damage(artifact.synth(tmp_path) / "model.safetensors")
    with pytest.raises(RefusalError, match="logits after 3 tokens are not finite"):
        artifact.run(TOKENS, 2, weights=tmp_path)


def test_weights_of_another_model(tiny: Tiny, tmp_path: Path) -> None:
    artifact, other = tiny.native("llama"), tiny.native("qwen3")
    with pytest.raises(RefusalError, match=r"tensor 'model\..* is BF16 \[.*needs"):
        artifact.score(TOKENS, weights=other.synth(tmp_path))


@pytest.mark.parametrize("fault", BAD_ARTIFACTS)
def test_bad_artifact(tiny: Tiny, tmp_path: Path, fault: str) -> None:
    path, (damage, cause) = tmp_path / "damaged.tenon", BAD_ARTIFACTS[fault]
    path.write_bytes(tiny.native("llama").path.read_bytes())
    damage(path)
    with pytest.raises(RefusalError, match=cause):
        Artifact(tiny.tenon, path).score(TOKENS)


@pytest.mark.parametrize("token", [-1, 389, 2**32 + 5])
def test_token_out_of_range(tiny: Tiny, token: int) -> None:
    artifact, tokens = tiny.native("llama"), np.array([5, token, 7])
    with pytest.raises(RefusalError, match=f"{token}.*out of range"):
        artifact.score(tokens)
    with pytest.raises(RefusalError, match=f"{token}.*out of range"):
        artifact.run(tokens, 1)


def test_no_tokens(tiny: Tiny) -> None:
    with pytest.raises(RefusalError, match="empty"):
        tiny.native("llama").run(TOKENS[:0], 1)


def test_a_gpu_that_is_not_there(tiny: Tiny, monkeypatch: pytest.MonkeyPatch) -> None:
    try:
        artifact = tiny.native("llama", target="sm_90a")
    except RefusalError as refusal:
        if "no CUDA toolkit" not in str(refusal):
            raise
        pytest.skip("this build has only the CPU target")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(RefusalError, match="needs an sm_90a GPU.*--target cpu"):
        artifact.score(TOKENS)


def test_wrong_usage_has_its_own_status(tenon: Tenon) -> None:
    done = subprocess.run(tenon.command("score", "--colour"), capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (2, b"")


def assert_not_compiled(tenon: Tenon, model: Path, cause: str, **options: object) -> None:
    """An artifact that was there before must be left as it was."""
    with tenon.folder() as folder:
        output = folder / "model.tenon"
        output.write_text("earlier")
        with pytest.raises(RefusalError, match=cause):
            tenon.call("compile", model, "-o", output, **options)
        assert [path.read_text() for path in folder.iterdir()] == ["earlier"]


@pytest.mark.compiler
@pytest.mark.parametrize("fault", BAD_HEADERS)
def test_compiling_bad_weights(tenon: Tenon, tmp_path: Path, fault: str) -> None:
    damage, cause = BAD_HEADERS[fault]
    damage(tenon.synth(configs.tiny("llama"), tmp_path) / "model.safetensors")
    assert_not_compiled(tenon, tmp_path, cause)


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps({"model_type": "mamba"}), "mamba"),
        ('{"model_type": "lla', "config.json"),
        ("[]", "config.json"),
    ],
)
def test_compiling_a_bad_config(tenon: Tenon, tmp_path: Path, text: str, cause: str) -> None:
    (tenon.synth(configs.tiny("llama"), tmp_path) / "config.json").write_text(text)
    assert_not_compiled(tenon, tmp_path, cause)


@pytest.mark.compiler
def test_compiling_with_the_wrong_tokenizer(tenon: Tenon, tmp_path: Path) -> None:
    config = configs.tiny("deepseek-odd")
    other = configs.changed(config, engram_compressed_vocab_size=319)
    (tenon.synth(other, tmp_path) / "config.json").write_text(json.dumps(config))
    assert_not_compiled(tenon, tmp_path, "engram_compressed_vocab_size")


@pytest.mark.compiler
def test_compiling_for_an_unknown_target(tenon: Tenon, tmp_path: Path) -> None:
    tenon.synth(configs.tiny("llama"), tmp_path)
    assert_not_compiled(tenon, tmp_path, "sm_20", target="sm_20")


@pytest.mark.parametrize("headers_only", [False, True])
@pytest.mark.parametrize("name", ["model.safetensors", "other.safetensors", "config.json"])
def test_synth_spares_a_real_checkpoint(
    tiny: Tiny, tmp_path: Path, name: str, headers_only: bool
) -> None:
    artifact, path = tiny.native("llama"), tmp_path / name
    tiny.tenon.done_compiling()
    if name == "config.json":
        path.write_text("{}")
    else:
        tensors.write(path, {NAME: TOKENS})
    before = path.read_bytes()
    with pytest.raises(RefusalError, match=f"{name}.*not written by `tenon synth`"):
        tiny.tenon.call("synth", artifact.path, "-o", tmp_path, headers_only=headers_only)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == {path: before}


@pytest.mark.compiler
def test_synth_writes_beside_its_config_and_over_its_own(tenon: Tenon, tmp_path: Path) -> None:
    config = tmp_path / "config.json"
    config.write_text(json.dumps(configs.tiny("llama")))
    tenon.call("synth", config, "-o", tmp_path, headers_only=True)
    tenon.synth(configs.tiny("qwen3"), tmp_path)
    assert json.loads(config.read_text()) == configs.tiny("qwen3")


@pytest.mark.compiler
def test_compiling_without_enough_memory(tenon: Tenon, tmp_path: Path) -> None:
    """Lowers the limit from what is enough, since what the libraries take varies."""
    tenon.synth(configs.tiny("llama"), tmp_path, headers_only=True)
    command = tenon.command("compile", tmp_path, "-o", tmp_path / "model.tenon", target="cpu")
    for kibibytes in range(800_000, 0, -20_000):
        limited = ["sh", "-c", f'ulimit -v {kibibytes}; exec "$@"', "sh", *command]
        environment = os.environ | {"TENON_CACHE_DIR": str(tenon.cache)}
        done = subprocess.run(limited, capture_output=True, text=True, env=environment, check=False)
        if done.returncode != 0:
            break
    if done.returncode == 127:
        pytest.skip("the libraries no longer load before compiling runs out of memory")
    assert (done.returncode, done.stderr.count("error:")) == (1, 1), done.stderr


@pytest.mark.compiler
def test_compiling_a_truncated_tokenizer(tenon: Tenon, tmp_path: Path) -> None:
    tenon.synth(configs.tiny("llama"), tmp_path)
    with_bytes(lambda data: data[:-50])(tmp_path / "tokenizer.json")
    assert_not_compiled(tenon, tmp_path, "tokenizer.json.*bad JSON")


@pytest.mark.compiler
def test_an_unsupported_tokenizer_is_left_out(tenon: Tenon, tmp_path: Path) -> None:
    tenon.synth(configs.tiny("llama"), tmp_path)
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"type": "Unigram"}}))
    artifact = Artifact(tenon, tmp_path / "model.tenon")
    warning = tenon.warnings("compile", tmp_path, "-o", artifact.path, target=tenon.target)
    assert re.fullmatch("warning: .*tokenizer.json.*left out.*\n", warning)
    assert len(artifact.run(TOKENS, 2)["tokens"]) == 2


@pytest.mark.compiler
def test_a_tokenizer_may_have_a_byte_order_mark(tenon: Tenon, tmp_path: Path) -> None:
    tenon.synth(configs.tiny("llama"), tmp_path)
    with_bytes(lambda data: b"\xef\xbb\xbf" + data)(tmp_path / "tokenizer.json")
    output = tmp_path / "model.tenon"
    tenon.call("compile", tmp_path, "-o", output, target=tenon.target)
    assert json.loads(tenon.call("tokenize", output, prompt="Hi", weights=tmp_path, context=8))


@pytest.mark.compiler
def test_a_template_may_end_turns_only_with_the_models_own_eos(
    tenon: Tenon, tmp_path: Path
) -> None:
    tenon.synth(configs.tiny("llama"), tmp_path)
    (tmp_path / "chat_template.jinja").write_text(
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{{ eos_token if m.role == 'user' else '<|im_end|>' }}\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    added = json.loads((tmp_path / "tokenizer.json").read_text())["added_tokens"]
    end = next(token["id"] for token in added if token["content"] == "<|im_end|>")

    def chat(eos: int) -> str:
        config = configs.changed(configs.tiny("llama"), eos_token_id=eos)
        (tmp_path / "config.json").write_text(json.dumps(config))
        return tenon.call("run", tmp_path, "-p", "Hi", "-n", 1, chat=True, target=tenon.target)

    assert chat(end)
    with pytest.raises(RefusalError, match="uses eos_token, but its config does not end on"):
        chat(end + 1)


@pytest.mark.compiler
def test_running_a_hand_written_model_uses_its_weights(tenon: Tenon, tmp_path: Path) -> None:
    """A prompt in text needs the tokenizer, which only the compiler takes from the checkpoint."""
    model = configs.ROOT / "examples/hand-written.mlir"
    tenon.call("synth", model, "-o", tmp_path)
    options = {"weights": tmp_path, "target": tenon.target, "ignore_eos": True, "json": True}
    assert len(json.loads(tenon.call("run", model, "-p", "Hi", "-n", 2, **options))["tokens"]) == 2


def test_a_folder_in_place_of_an_artifact(tenon: Tenon, tmp_path: Path) -> None:
    with pytest.raises(RefusalError, match="folder.*tenon compile"):
        Artifact(tenon, tmp_path).inspect(random_weights=1)
    with pytest.raises(RefusalError, match="folder.*tenon compile"):
        tenon.call("score", "--tokens", "ids.json", tmp_path, "-o", tmp_path / "out")
