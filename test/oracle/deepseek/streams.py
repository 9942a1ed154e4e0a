"""Hyper-connections: how a sublayer reads and writes the residual streams."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .weights import Scope


@dataclass
class Streams:
    vectors: Tensor  # [tokens, streams, width]
    read_weights: Tensor  # [tokens, streams], left by the sublayer before


def read(scope: Scope, norm: str, streams: Streams) -> Tensor:
    collapsed = (streams.read_weights[..., None] * streams.vectors).sum(1)
    return scope.norm(norm, scope.numerics.bf(collapsed))


def _sinkhorn(logits: Tensor, iterations: int, eps: float) -> Tensor:
    matrix = logits.softmax(2) + eps
    matrix = matrix / (matrix.sum(1, keepdim=True) + eps)
    for _ in range(iterations - 1):
        matrix = matrix / (matrix.sum(2, keepdim=True) + eps)
        matrix = matrix / (matrix.sum(1, keepdim=True) + eps)
    return matrix


def write(scope: Scope, sublayer: str, vectors: Tensor, y: Tensor) -> Streams:
    """The streams after the sublayer `attn` or `ffn` has produced `y` from `vectors`."""
    config = scope.config
    n = config.hc_mult
    flat = vectors.flatten(1)
    mixes = flat @ scope[f"hc_{sublayer}_fn"].T * scope.mean_square(flat).rsqrt()
    sizes = [n, n, n * n]
    scales = zip(scope[f"hc_{sublayer}_scale"], sizes, strict=True)
    scale = torch.cat([value.expand(size) for value, size in scales])
    pre, post, comb = torch.split(mixes * scale + scope[f"hc_{sublayer}_base"], sizes, 1)

    comb = _sinkhorn(comb.reshape(-1, n, n), config.hc_sinkhorn_iters, config.hc_eps)
    mixed = torch.einsum("tij,tic->tjc", comb, vectors)
    written = 2 * post.sigmoid()[..., None] * y[:, None] + mixed
    return Streams(scope.numerics.bf(written), pre.sigmoid() + config.hc_eps)
