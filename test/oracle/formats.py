"""Decodes quantized checkpoints: GGUF by its own package, and the others from their layouts."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np

from support import tensors
from support.tensors import E4M3, E8M0, Array, Tensors

_E2M1 = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)
_SCALES = ["weight_scale", "weight_scale_inv", "scale", "scales"]


def _nibbles(packed: Array, high_first: bool = False) -> Array:
    octets = np.ascontiguousarray(packed).view(np.uint8)
    pairs = np.stack([octets & 15, octets >> 4][:: -1 if high_first else 1], -1)
    return pairs.reshape(*packed.shape[:-1], -1)


def _spread(scales: Array, shape: tuple[int, ...], block: int) -> Array:
    """`block` is the size of blocks that do not divide their axis."""
    wide = scales.astype(np.float32).reshape(scales.shape + (1,) * (len(shape) - scales.ndim))
    for axis, extent in enumerate(shape):
        count = wide.shape[axis]
        size = extent // count if extent % count == 0 and -(-extent // block) != count else block
        wide = wide.take(np.arange(extent) // size, axis)
    return wide


def _codebook(own: Tensors) -> Array:
    entries, scales = own["weight.quant_map"], own["weight.absmax"]
    if len(entries) == 256:
        codes, block = own["weight"], 256
    else:
        (text,) = (x for name, x in own.items() if "quant_state" in name)
        state = json.loads(text.tobytes())
        codes = _nibbles(own["weight"].ravel(), True)[: np.prod(state["shape"])]
        codes, block = codes.reshape(state["shape"]), state["blocksize"]
        if "nested_offset" in state:
            outer = own["weight.nested_absmax"].repeat(state["nested_blocksize"])[: len(scales)]
            scales = own["weight.nested_quant_map"][scales] * outer + state["nested_offset"]
    values: Array = entries[codes] * scales.repeat(block)[: codes.size].reshape(codes.shape)
    return values


def decode(own: Tensors) -> Array:
    """One matrix, from its tensors by what follows the module's name."""
    if "weight.quant_map" in own:
        return _codebook(own)
    codes = own.get("weight_packed", own.get("weight"))
    (scales,) = (own[name] for name in _SCALES if name in own)
    assert codes is not None
    if codes.dtype == E4M3:
        values = codes.astype(np.float32)
    elif codes.dtype == np.int32:
        values = _nibbles(codes).astype(np.float32) - 8
        if "weight_zero_point" in own:
            zeros = _nibbles(own["weight_zero_point"].T).T[: len(values)]
            values -= _spread(zeros, values.shape, 128) - 8
    else:
        values = _E2M1[_nibbles(codes)]
        if scales.dtype == np.uint8:
            scales = scales.view(E4M3 if 16 * scales.size == values.size else E8M0)
    scales = _spread(scales, values.shape, 128) * own.get("weight_scale_2", 1)
    decoded: Array = values * (scales / own.get("weight_global_scale", 1))
    return decoded.astype(np.float32)


def decoded(folder: Path) -> Tensors:
    """All weights of a checkpoint, with the quantized ones in float32."""
    if (folder / "model.gguf").exists():
        import gguf

        stored = gguf.GGUFReader(folder / "model.gguf").tensors
        return {x.name: gguf.dequantize(x.data, x.tensor_type).astype(np.float32) for x in stored}
    weights = tensors.read_folder(folder)
    ends = tuple(f".{name}" for name in [*_SCALES, "weight.quant_map"])
    for name in [name for name in weights if name.endswith(ends)]:
        prefix = name.removesuffix(".quant_map").rpartition(".")[0] + "."
        own = {
            n.removeprefix(prefix): weights.pop(n) for n in list(weights) if n.startswith(prefix)
        }
        weights[prefix + "weight"] = decode(own)
        weights |= {prefix + "bias": own["bias"]} if "bias" in own else {}
    return weights
