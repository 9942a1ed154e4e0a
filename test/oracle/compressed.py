"""A checkpoint that the compressed-tensors library quantized, and its own decoding of that."""

from pathlib import Path

import torch
from compressed_tensors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

from support.tensors import Tensors

from . import dense


def _calibrate(module: torch.nn.Module) -> None:
    arguments, weight = module.quantization_scheme.weights, module.weight
    rows, columns = module.weight_scale.reshape(len(module.weight_scale), -1).shape
    blocks = weight.reshape(rows, len(weight) // rows, columns, -1)
    whole = None
    if hasattr(module, "weight_global_scale"):
        whole = module.weight_global_scale.data = generate_gparam(weight.min(), weight.max())
    scales, zeros = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), arguments, whole)
    module.weight_scale.data = scales.reshape(module.weight_scale.shape)
    if hasattr(module, "weight_zero_point"):
        module.weight_zero_point.data = zeros.reshape(module.weight_zero_point.shape)
    if hasattr(module, "input_scale"):
        module.input_scale.data.fill_(1)


@torch.no_grad()
def write(plain: Path, folder: Path, scheme: str) -> Tensors:
    model = dense.load(plain, torch.float32)
    names = list(model.state_dict())
    config = QuantizationConfig(config_groups={scheme: ["Linear"]}, ignore=["lm_head"])
    apply_quantization_config(model, config)
    for module in model.modules():
        if hasattr(module, "quantization_scheme"):
            _calibrate(module)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    compressor.decompress_model(model)
    return {name: model.state_dict()[name].float().numpy() for name in names}
