"""The weight formats, as `tenon synth` is asked for each."""

from .tenon import Config

GGUF = ["q4_0", "q5_0", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k"]
PRESETS = ["nf4", "fp4", "codebook8", "fp8", "int4", "mxfp4", "nvfp4"]


def compressed(**weights: object) -> Config:
    group = {"targets": ["Linear"], "weights": weights}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}


QUANTIZATION_CONFIGS = {
    "nested-nf4": {
        "quant_method": "bitsandbytes",
        "bnb_4bit_quant_type": "nf4",
        "bnb_4bit_use_double_quant": True,
    },
    "fp8-powers": {"quant_method": "fp8", "scale_fmt": "ue8m0", "weight_block_size": [128, 128]},
    "fp8-channel": compressed(type="float", num_bits=8, strategy="channel"),
    "fp8-tensor": compressed(type="float", num_bits=8, strategy="tensor"),
    "int4-zeros": compressed(type="int", num_bits=4, group_size=128, symmetric=False),
    "mlx-nvfp4": {"mode": "nvfp4", "bits": 4, "group_size": 16},
}
ALL = [*GGUF, *PRESETS, *QUANTIZATION_CONFIGS]


def in_format(config: Config, name: str) -> tuple[Config, dict[str, object]]:
    """The config and the options."""
    if name in QUANTIZATION_CONFIGS:
        return config | {"quantization_config": QUANTIZATION_CONFIGS[name]}, {}
    return config, {"format": name}
