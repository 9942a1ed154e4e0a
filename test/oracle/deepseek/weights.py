"""A checkpoint that is read and decoded one tensor at a time, and the maps that its tensors are."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from .config import Config
from .numerics import Numerics

E2M1_VALUES = [sign * value for sign in (1, -1) for value in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]
BLOCK = 32


class Checkpoint:
    def __init__(self, folder: Path, device: str) -> None:
        self.device = device
        index = folder / "model.safetensors.index.json"
        shards = {"model.safetensors"}
        if index.exists():
            shards = set(json.loads(index.read_text())["weight_map"].values())
        files: list[Any] = [safe_open(folder / shard, framework="pt") for shard in shards]
        self._files = {name: file for file in files for name in list(file.keys())}

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def read(self, name: str) -> Tensor:
        stored: Tensor = self._files[name].get_tensor(name)
        return stored.to(self.device)


def dequantize(codes: Tensor, scales: Tensor) -> Tensor:
    """Decodes FP8 tiles, FP8 rows or FP4 rows, which their types and shapes tell apart."""
    if codes.dtype == torch.int8:
        pairs = codes.view(torch.uint8).int()
        table = torch.tensor(E2M1_VALUES, device=codes.device)
        values = table[torch.stack([pairs & 15, pairs >> 4], -1)].flatten(-2)
    else:
        values = codes.float()
    factors = scales.float()
    if len(factors) != len(values):
        factors = factors.repeat_interleave(BLOCK, 0)[: len(values)]
    return (values.reshape(len(values), -1, BLOCK) * factors[..., None]).flatten(-2)


@dataclass(frozen=True)
class Scope:
    """The tensors under one prefix. `scope / "attn"` goes one level down."""

    checkpoint: Checkpoint
    config: Config
    numerics: Numerics
    prefix: str = ""

    def __truediv__(self, name: str) -> "Scope":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> Tensor:
        return self.checkpoint.read(self.prefix + name).to(self.numerics.dtype)

    def matrix(self, name: str) -> Tensor:
        weight, scale = f"{self.prefix}{name}.weight", f"{self.prefix}{name}.scale"
        values = self.checkpoint.read(weight)
        if scale in self.checkpoint:
            values = dequantize(values, self.checkpoint.read(scale))
        return values.to(self.numerics.dtype)

    def linear(self, name: str, x: Tensor) -> Tensor:
        return self.numerics.bf(x @ self.matrix(name).T)

    def quantized_linear(self, name: str, x: Tensor) -> Tensor:
        return self.linear(name, self.numerics.q8(x))

    def mean_square(self, x: Tensor) -> Tensor:
        return x.square().mean(-1, keepdim=True) + self.config.rms_norm_eps

    def norm(self, name: str, x: Tensor) -> Tensor:
        return self.numerics.bf(self[f"{name}.weight"] * (x * self.mean_square(x).rsqrt()))
