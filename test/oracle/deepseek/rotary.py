"""Rotary embedding of the last components of a vector, in adjacent pairs."""

import math

import torch
from torch import Tensor

from .config import Config
from .numerics import Numerics


def frequencies(config: Config, compressed: bool) -> Tensor:
    """A layer that attends to entries has its own base and YaRN, for everything it rotates."""
    width = config.qk_rope_head_dim
    base = config.compress_rope_theta if compressed else config.rope_theta
    pairs = torch.arange(width // 2, dtype=torch.float32)
    plain: Tensor = 1 / base ** (2 * pairs / width)
    if not compressed:
        return plain

    yarn = config.rope_scaling

    def pair_that_turns(times: float) -> float:
        wavelength = yarn["original_max_position_embeddings"] / (2 * math.pi * times)
        return width * math.log(wavelength) / (2 * math.log(base))

    low = max(math.floor(pair_that_turns(yarn["beta_fast"])), 0)
    high = min(math.ceil(pair_that_turns(yarn["beta_slow"])), width - 1)
    ramp = ((pairs - low) / max(high - low, 0.001)).clamp(0, 1)
    return plain * (1 - ramp) + plain / yarn["factor"] * ramp


def rotate(numerics: Numerics, x: Tensor, positions: Tensor, table: Tensor) -> Tensor:
    """Row `i` of `x` turns to `positions[i]`. A negative position undoes a rotation."""
    angles = (positions.float()[:, None] * table.to(x.device)).double()
    angles = angles.reshape(len(x), *[1] * (x.dim() - 2), len(table))
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    kept = x.shape[-1] - 2 * len(table)
    u, v = x[..., kept::2], x[..., kept + 1 :: 2]
    turned = torch.stack([u * cos - v * sin, u * sin + v * cos], -1).flatten(-2)
    return torch.cat([x[..., :kept], numerics.bf(turned)], -1)
