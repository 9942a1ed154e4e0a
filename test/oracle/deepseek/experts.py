"""The mixture-of-experts sublayer."""

import torch
from torch import Tensor
from torch.nn.functional import silu, softplus

from .choice import Choice
from .weights import Scope


def _affinities(scope: Scope, x: Tensor) -> Tensor:
    return softplus(x @ scope.matrix("gate").T).sqrt()


def route(scope: Scope, x: Tensor) -> Choice:
    """The bias affects which experts are chosen, but not their weights."""
    return Choice.best(scope.config.num_experts_per_tok, _affinities(scope, x) + scope["gate.bias"])


def expert(scope: Scope, x: Tensor, weight: Tensor | float) -> Tensor:
    gate, up = scope.quantized_linear("w1", x), scope.quantized_linear("w3", x)
    if limit := scope.config.swiglu_limit:
        gate, up = gate.clamp_max(limit), up.clamp(-limit, limit)
    return scope.quantized_linear("w2", scope.numerics.bf(weight * (silu(gate) * up)))


def pick_weights(scope: Scope, x: Tensor, picks: Tensor) -> Tensor:
    config = scope.config
    weights = _affinities(scope, x).gather(1, picks)
    if config.norm_topk_prob and config.num_experts_per_tok > 1:
        weights = weights / (weights.sum(1, keepdim=True) + 1e-20)
    return weights * config.routed_scaling_factor


def mixture(scope: Scope, x: Tensor, picks: Tensor) -> Tensor:
    weights = pick_weights(scope, x, picks)
    total = torch.zeros_like(x)
    for number in sorted(set(picks.flatten().tolist())):
        rows, slots = torch.where(picks == number)
        total[rows] += expert(scope / f"experts.{number}", x[rows], weights[rows, slots, None])
    return scope.numerics.bf(total + expert(scope / "shared_experts", x, 1.0))
