"""Whole models from quantized safetensors: other libraries' files, and `tenon quantize`."""

import json
from pathlib import Path

import numpy as np
import pytest

from oracle.formats import decoded
from support import configs, formats, tensors
from support.compare import assert_close, assert_same_bits, row_errors
from support.tenon import Artifact, Config, RefusalError, Tenon
from support.tensors import Array, Tensors

from .conftest import oracle_device

TOKENS = np.arange(3, 90)
LLAMA = configs.changed(
    configs.tiny("llama"),
    hidden_size=256,
    intermediate_size=384,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    head_dim=64,
)
UP = "model.layers.0.mlp.up_proj."


def save(folder: Path, config: Config, weights: Tensors) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    tensors.write(folder / "model.safetensors", weights)
    return folder


def logits(tenon: Tenon, folder: Path) -> Array:
    tenon.call("compile", folder, "-o", folder / "m.tenon", numerics="exact", target=tenon.target)
    return Artifact(tenon, folder / "m.tenon").score(TOKENS, weights=folder)["logits"]


def check_as_decoded(tenon: Tenon, folder: Path, weights: Tensors) -> None:
    config = json.loads((folder / "config.json").read_text())
    config.pop("quantization_config", None)
    plain = save(folder.with_name("decoded"), config, weights)
    assert_close(logits(tenon, folder), logits(tenon, plain), 2e-5)


def copied(folder: Path) -> Tensors:
    return {name: tensor.copy() for name, tensor in tensors.read_folder(folder).items()}


@pytest.mark.parametrize(
    ("family", "format"), [("laguna", "q4_k_m"), ("llama", "nested-nf4"), ("qwen3-moe", "fp8")]
)
def test_rows_and_sources(tenon: Tenon, tmp_path: Path, family: str, format: str) -> None:
    """A row has the same bits in steps of one to eight, and from a file as from a seed."""
    config = configs.changed(configs.tiny(family), hidden_size=256, moe_intermediate_size=256)
    config, options = formats.in_format(config, format)
    artifact = tenon.compile_config(config, **options)
    exact = tenon.compile_config(config, numerics="exact", **options)
    alone = artifact.score(TOKENS, steps=1)["logits"]
    loaded = artifact.score(TOKENS, steps=[8, 2, 5], weights=artifact.synth(tmp_path))
    assert_same_bits(loaded["logits"], alone)
    want = exact.score(TOKENS)["logits"]
    for got in (alone, artifact.score(TOKENS, steps=[50, 20])["logits"]):
        assert np.median(row_errors(got, want)) < 0.02


@pytest.mark.compiler
@pytest.mark.parametrize("format", ["q4_k_m", "fp8"])
@pytest.mark.parametrize("family", ["qwen3-moe", "laguna", "gemma4"])
def test_schedules_for_hopper(tenon: Tenon, tmp_path: Path, family: str, format: str) -> None:
    """In these formats, steps of up to 32 rows run a long step's schedule with their epilogues."""
    config = configs.changed(configs.tiny(family), hidden_size=256, moe_intermediate_size=256)
    tenon.synth(config, tmp_path, headers_only=True, format=format)
    assert "plan.program @rows32" in tenon.call("compile", tmp_path, target="sm_90a", emit="plan")


@pytest.mark.parametrize("format", ["nested-nf4", "codebook8"])
def test_other_weights_bring_their_own_codebooks(tenon: Tenon, tmp_path: Path, format: str) -> None:
    """The changes leave alone the entries that another library's cache of tables looks at."""
    config, options = formats.in_format(LLAMA, format)
    artifacts = [tenon.compile_config(config, numerics=n, **options) for n in ("exact", "native")]
    plain = tenon.compile_config(LLAMA | {"dtype": "float32"}, numerics="exact")
    weights = copied(artifacts[0].synth(tmp_path / "first"))
    before = artifacts[0].score(TOKENS)["logits"]
    for number, (name, book) in enumerate(weights.items()):
        if name.endswith("quant_map"):
            book[2:-1] *= 0.5 + number % 7 / 7
            book[len(book) // 2 - 1] = 0
        if "quant_state" in name:
            state = json.loads(book.tobytes()) | {"nested_offset": 0.001 * number}
            weights[name] = np.frombuffer(json.dumps(state).encode(), np.uint8)
    # Weights with the other kind of codebook have the same layout.
    weights = {name.replace("__nf4", "__fp4"): tensor for name, tensor in weights.items()}
    other = save(tmp_path / "other", config, weights)
    wide = {name: tensor.astype(np.float32) for name, tensor in decoded(other).items()}
    want = plain.score(TOKENS, weights=save(tmp_path / "plain", LLAMA, wide))["logits"]
    assert np.median(row_errors(before, want)) > 0.2
    exact, native = (a.score(TOKENS, weights=other, steps=[60, 1, 5])["logits"] for a in artifacts)
    assert_close(exact, want, 1e-4)
    assert_close(native, want, 0.08, 0.03)


def test_a_state_of_another_shape_is_refused(tenon: Tenon, tmp_path: Path) -> None:
    config, options = formats.in_format(LLAMA, "nested-nf4")
    artifact = tenon.compile_config(config, **options)
    weights = copied(artifact.synth(tmp_path))
    name = UP + "weight.quant_state.bitsandbytes__nf4"
    state = json.loads(weights[name].tobytes())
    for text in (json.dumps(state | {"shape": state["shape"][::-1]}), "{"):
        save(tmp_path, config, weights | {name: np.frombuffer(text.encode(), np.uint8)})
        with pytest.raises(RefusalError, match=name):
            artifact.score(TOKENS, weights=tmp_path)


@pytest.mark.compiler
def test_formats_are_chosen_by_tensor(tenon: Tenon, tmp_path: Path) -> None:
    """ModelOpt's NVFP4, bitsandbytes' codes under another type, FP8 and plain in one file."""
    weights = copied(tenon.synth(LLAMA, tmp_path / "plain"))
    for format, module in [("nvfp4", "mlp.up"), ("nf4", "mlp.gate"), ("fp8", "q_proj")]:
        weights = {name: x for name, x in weights.items() if module not in name}
        own = copied(tenon.synth(LLAMA, tmp_path / format, format=format))
        weights |= {name: x for name, x in own.items() if module in name}
    weights[UP + "weight"] = weights.pop(UP + "weight_packed")
    weights[UP + "weight_scale_2"] = (1 / weights.pop(UP + "weight_global_scale")).reshape(())
    want = dict(decoded(save(tmp_path / "before", LLAMA, weights)))
    gate = "model.layers.0.mlp.gate_proj.weight"
    weights[gate] = weights[gate].ravel().view(tensors.BF16)[:, None]
    check_as_decoded(tenon, save(tmp_path / "mixed", LLAMA, weights), want)


@pytest.mark.compiler
def test_stacked_experts_of_mlx(tenon: Tenon, tmp_path: Path) -> None:
    config, _ = formats.in_format(configs.tiny("laguna"), "mlx-nvfp4")
    apart = tenon.synth(config, tmp_path / "apart")
    weights, stacked = copied(apart), {}
    for name, tensor in weights.items():
        if ".experts.0." in name:
            slices = [
                name.replace("experts.0", f"experts.{i}") for i in range(config["num_experts"])
            ]
            stacked[name.replace("experts.0", "switch_mlp")] = np.stack(
                [weights[n] for n in slices]
            )
        elif ".experts." not in name or "e_score" in name:
            stacked[name.replace("experts.e_score", "gate.e_score")] = tensor
    check_as_decoded(tenon, save(tmp_path / "mlx", config, stacked), decoded(apart))


@pytest.mark.compiler
def test_deepseek_v4_as_released(tenon: Tenon, tmp_path: Path) -> None:
    released = configs.preset("deepseek-v4-one-gpu")
    config = configs.tiny("deepseek-v4") | {
        k: released[k] for k in ("quantization_config", "expert_dtype")
    }
    folder = tenon.synth(config, tmp_path / "packed")
    types = {name: tensor.dtype for name, tensor in tensors.read_folder(folder).items()}
    assert types["layers.1.ffn.experts.0.w1.weight"] == np.int8
    assert types["layers.1.attn.indexer.wq_b.weight"] == tensors.E4M3
    check_as_decoded(tenon, folder, decoded(folder))


@pytest.mark.compiler
@pytest.mark.parametrize("suffix", ["weight_g_idx", "pre_quant_scale", "biases"])
def test_a_tensor_that_changes_the_decoding_is_refused(
    tenon: Tenon, tmp_path: Path, suffix: str
) -> None:
    weights = copied(tenon.synth(LLAMA, tmp_path, format="int4"))
    with pytest.raises(RefusalError, match=UP + suffix):
        logits(tenon, save(tmp_path, LLAMA, weights | {UP + suffix: np.zeros(256, np.int32)}))


@pytest.mark.compiler
def test_bound_weights_bring_no_unread_zero_points(tenon: Tenon, tmp_path: Path) -> None:
    weights = copied(tenon.synth(LLAMA, tmp_path, format="int4"))
    logits(tenon, tmp_path)
    zeros = {UP + "weight_zero_point": np.ones((48, 8), np.int32)}
    other = save(tmp_path / "other", LLAMA, weights | zeros)
    with pytest.raises(RefusalError, match=UP + "weight_zero_point"):
        Artifact(tenon, tmp_path / "m.tenon").score(TOKENS, weights=other)


@pytest.mark.compiler
@pytest.mark.parametrize(
    "scheme", ["FP8", "FP8_DYNAMIC", "FP8_BLOCK", "W4A16", "W4A16_ASYM", "NVFP4A16", "MXFP4A16"]
)
def test_checkpoints_of_compressed_tensors(tenon: Tenon, tmp_path: Path, scheme: str) -> None:
    oracle_device(tenon)
    pytest.importorskip("compressed_tensors")
    from oracle import compressed

    weights = compressed.write(tenon.synth(LLAMA, tmp_path / "plain"), tmp_path / "packed", scheme)
    if scheme == "NVFP4A16":
        # The library decodes this in bfloat16, which rounds a scale and then its products.
        unrounded = decoded(tmp_path / "packed")
        for name, tensor in unrounded.items():
            np.testing.assert_allclose(tensor, weights[name], rtol=2**-7)
        weights = unrounded
    check_as_decoded(tenon, tmp_path / "packed", weights)


QUANTIZERS = {"fp8": 0.03, "nf4": 0.1, "codebook8": 0.015}


@pytest.mark.compiler
@pytest.mark.parametrize("format", QUANTIZERS)
def test_quantize(tenon: Tenon, tmp_path: Path, format: str) -> None:
    plain, packed = tenon.synth(configs.tiny("laguna"), tmp_path / "plain"), tmp_path / "packed"
    tenon.call("quantize", plain, "-o", packed, format=format)
    before, after = tensors.read_folder(plain), decoded(packed)
    assert before.keys() == after.keys()
    for name, tensor in before.items():
        error = row_errors(after[name].reshape(1, -1), tensor.reshape(1, -1))[0]
        is_quantized = "_proj" in name and (format != "fp8" or "g_proj" not in name)
        assert 0 < error < QUANTIZERS[format] if is_quantized else error == 0, name
    assert (packed / "tokenizer.json").read_bytes() == (plain / "tokenizer.json").read_bytes()
    check_as_decoded(tenon, packed, after)


@pytest.mark.compiler
@pytest.mark.parametrize(("format", "inner"), [("fp8", 384), ("fp8", 192), ("nf4", 384)])
def test_transformers_loads_what_was_quantized(
    tenon: Tenon, tmp_path: Path, format: str, inner: int
) -> None:
    oracle_device(tenon)
    pytest.importorskip("bitsandbytes" if format == "nf4" else "accelerate")
    import torch

    from oracle import dense

    plain = tenon.synth(LLAMA | {"intermediate_size": inner}, tmp_path / "plain")
    tenon.call("quantize", plain, "-o", tmp_path / "packed", format=format)
    want = dense.logits(tmp_path / "packed", TOKENS, torch.bfloat16)
    assert_close(logits(tenon, tmp_path / "packed"), want, 0.03, 0.015)


@pytest.mark.compiler
def test_quantize_loses_nothing(tenon: Tenon, tmp_path: Path) -> None:
    plain, packed = tenon.synth(LLAMA, tmp_path / "plain"), tmp_path / "packed"
    with pytest.raises(RefusalError, match="not an empty folder"):
        tenon.call("quantize", plain, "-o", plain, format="nf4")
    with pytest.raises(RefusalError, match="quantized already"):
        tenon.call(
            "quantize",
            tenon.synth(LLAMA, tmp_path / "fp8", format="fp8"),
            "-o",
            packed,
            format="nf4",
        )
    for value in (np.inf, np.nan):
        weights = copied(plain)
        weights[UP + "weight"][3, 5] = value
        with pytest.raises(RefusalError, match=UP + "weight' has values that are not finite"):
            tenon.call(
                "quantize", save(tmp_path / "bad", LLAMA, weights), "-o", packed, format="nf4"
            )
        assert not any(packed.iterdir())
