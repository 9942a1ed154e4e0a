"""Roundings and quantizers."""

from dataclasses import dataclass

import torch
from torch import Tensor

E4M3_MAX = 448.0
E2M1_MAX = 6.0


def _divide(x: Tensor, divisor: float) -> Tensor:
    # On a GPU, PyTorch turns division by a number into multiplication, which moves ties.
    return x / torch.full_like(x, divisor)


def _power_of_two_above(x: Tensor) -> Tensor:
    fraction, _ = torch.frexp(x)
    return torch.where(fraction == 0.5, x, x / fraction)


def _round_e4m3(x: Tensor) -> Tensor:
    return x.clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn).to(x.dtype)


def _round_e2m1(x: Tensor) -> Tensor:
    x = x.clamp(-E2M1_MAX, E2M1_MAX)
    step = torch.where(x.abs() < 2, 0.5, torch.where(x.abs() < 4, 1.0, 2.0))
    return torch.round(x / step) * step


def _blocks(x: Tensor, size: int, floor: float) -> tuple[Tensor, Tensor]:
    blocks = x.reshape(*x.shape[:-1], x.shape[-1] // size, size)
    return blocks, blocks.abs().amax(-1, keepdim=True).clamp_min(floor)


@dataclass(frozen=True)
class Numerics:
    """Native numerics are float32 with the model's roundings. Exact ones are float64 with none."""

    exact: bool

    @property
    def dtype(self) -> torch.dtype:
        return torch.float64 if self.exact else torch.float32

    def bf(self, x: Tensor) -> Tensor:
        return x if self.exact else x.bfloat16().float()

    def q8(self, x: Tensor) -> Tensor:
        """For window keys and the inputs of quantized matrices."""
        if self.exact:
            return x
        blocks, peak = _blocks(x, 32, floor=1e-4)
        scale = _power_of_two_above(_divide(peak, E4M3_MAX))
        return (_round_e4m3(blocks / scale) * scale).flatten(-2)

    def q4_index(self, x: Tensor) -> Tensor:
        """For the indexer's queries and keys."""
        if self.exact:
            return x
        blocks, peak = _blocks(x, 32, floor=E2M1_MAX * 2.0**-126)
        scale = _power_of_two_above(_divide(peak, E2M1_MAX))
        return (_round_e2m1(blocks / scale) * scale).flatten(-2)

    def q4_entry(self, x: Tensor) -> Tensor:
        """For compressed entries."""
        if self.exact:
            return x
        blocks, peak = _blocks(x, 16, floor=E2M1_MAX * 2.0**-9)
        scale = _round_e4m3(_divide(peak, E2M1_MAX))
        return (_round_e2m1(blocks / scale) * scale).flatten(-2)
