"""Writes a seeded Hub checkpoint as GGUF, with the `gguf` package's names, keys and quantizers."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from . import tensors
from .tenon import Config
from .tensors import Tensors

Type = gguf.GGMLQuantizationType
LOCAL, GLOBAL = "sliding_attention", "full_attention"
# The package does not know Laguna, whose names are otherwise those of Qwen2-MoE.
_ARCHITECTURES = {
    "llama": ("llama", gguf.MODEL_ARCH.LLAMA),
    "qwen3": ("qwen3", gguf.MODEL_ARCH.QWEN3),
    "qwen3_moe": ("qwen3moe", gguf.MODEL_ARCH.QWEN3MOE),
    "gemma3_text": ("gemma3", gguf.MODEL_ARCH.GEMMA3),
    "gemma4_text": ("gemma4", gguf.MODEL_ARCH.GEMMA4),
    "laguna": ("laguna", gguf.MODEL_ARCH.QWEN2MOE),
}
_LAGUNA_NAMES = {
    "self_attn.g_proj.weight": "attn_gate.weight",
    "self_attn.q_norm.weight": "attn_q_norm.weight",
    "self_attn.k_norm.weight": "attn_k_norm.weight",
    "mlp.experts.e_score_correction_bias": "exp_probs_b.bias",
} | {f"mlp.{name}_proj.weight": f"ffn_{name}.weight" for name in ("gate", "up", "down")}
_KEYS = {
    "num_hidden_layers": "block_count",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "max_position_embeddings": "context_length",
    "num_attention_heads": "attention.head_count",
    "num_attention_heads_per_layer": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "head_dim": "attention.key_length",
    "global_head_dim": "attention.key_length",
    "sliding_window": "attention.sliding_window",
    "num_kv_shared_layers": "attention.shared_kv_layers",
    "hidden_size_per_layer_input": "embedding_length_per_layer_input",
    "final_logit_softcapping": "final_logit_softcapping",
    "rope_theta": "rope.freq_base",
    "rope_local_base_freq": "rope.freq_base_swa",
    "num_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "shared_expert_intermediate_size": "expert_shared_feed_forward_length",
    "moe_routed_scaling_factor": "expert_weights_scale",
}


def settings(config: Config) -> dict[str, Any]:
    """The keys that follow the architecture's name."""
    config = {"max_position_embeddings": 4096, "rms_norm_eps": 1e-6} | config
    keys = {key: config[name] for name, key in _KEYS.items() if config.get(name) is not None}
    if "layer_types" in config:
        keys["attention.sliding_window_pattern"] = [t == LOCAL for t in config["layer_types"]]
    elif "sliding_window_pattern" in config:
        keys["attention.sliding_window_pattern"] = config["sliding_window_pattern"]
    if config["model_type"] == "gemma3_text":
        keys |= {"rope.scaling.type": "linear", "rope.scaling.factor": 8.0}
    if config["model_type"] == "gemma4_text":
        width, shared = config["intermediate_size"], config["num_kv_shared_layers"]
        owners = config["num_hidden_layers"] - shared
        keys |= {
            "attention.key_length_swa": config["head_dim"],
            "feed_forward_length": [width] * owners + [2 * width] * shared,
            "rope.freq_base": 1e6,
        }
    if config["model_type"] == "laguna":
        yarn = config["rope_parameters"][GLOBAL]
        keys |= {
            "leading_dense_block_count": 1,
            "rope.dimension_count": config["head_dim"] // 2,
            "rope.freq_base": yarn["rope_theta"],
            "rope.freq_base_swa": config["rope_parameters"][LOCAL]["rope_theta"],
            "rope.scaling.type": "yarn",
            "rope.scaling.factor": yarn["factor"],
            "rope.scaling.original_context_length": yarn["original_max_position_embeddings"],
            "rope.scaling.yarn_beta_fast": yarn["beta_fast"],
        }
    return keys


def converted(config: Config, weights: Tensors) -> Tensors:
    kind = config["model_type"]
    names = gguf.get_tensor_name_map(_ARCHITECTURES[kind][1], config["num_hidden_layers"])
    result: Tensors = {}
    for name, tensor in weights.items():
        tensor = tensor.astype(np.float32)
        if ".experts.0." in name:
            slices = [
                name.replace("experts.0", f"experts.{i}") for i in range(config["num_experts"])
            ]
            tensor = np.stack([weights[one] for one in slices]).astype(np.float32)
            name = name.replace("experts.0.", "experts.")
        elif re.search(r"experts\.\d", name):
            continue
        if kind == "llama" and re.search(r"[qk]_proj", name):
            halves = tensor.reshape(-1, 2, config["head_dim"] // 2, *tensor.shape[1:])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        if kind == "gemma3_text" and name.endswith("norm.weight"):
            tensor = tensor + 1
        layer, rest = re.fullmatch(r"(?:model\.layers\.(\d+)\.)?(.*)", name).groups()
        if kind == "laguna" and rest in _LAGUNA_NAMES:
            result[f"blk.{layer}.{_LAGUNA_NAMES[rest]}"] = tensor
        else:
            name += ".weight" * name.endswith("layer_scalar")
            result[names.get_name(name, try_suffixes=(".weight", ".bias"))] = tensor
    if kind == "gemma4_text":
        pairs = np.arange(config["global_head_dim"] // 2)
        result["rope_freqs.weight"] = np.where(pairs < len(pairs) / 4, 1, 1e30).astype(np.float32)
    return result


def write(
    path: Path,
    config: Config,
    weights: Tensors,
    keys: dict[str, Any] | None = None,
    type_of: Callable[[str], Type] = lambda name: Type.F32,
    tensors_in_part: int = 0,
) -> Path:
    """`keys` are whole ones. Only matrices get `type_of` their name."""
    architecture = _ARCHITECTURES[config["model_type"]][0]
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=tensors_in_part)
    own = {f"{architecture}.{key}": value for key, value in settings(config).items()}
    for key, value in (own | (keys or {})).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in weights.items():
        type = type_of(name) if tensor.ndim > 1 else Type.F32
        writer.add_tensor(name, gguf.quantize(tensor, type), raw_dtype=type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def read_checkpoint(folder: Path) -> tuple[Config, Tensors]:
    config = json.loads((folder / "config.json").read_text())
    return config, converted(config, tensors.read_folder(folder))
