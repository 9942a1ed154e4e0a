"""Top-k decisions, and how close they were."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad


def as_mask(indices: Tensor, width: int) -> Tensor:
    """Which of `width` columns each row of indices names. -1 names none."""
    mask = torch.zeros(len(indices), width + 1, dtype=torch.bool, device=indices.device)
    return mask.scatter_(1, torch.where(indices < 0, width, indices), True)[:, :width]


@dataclass
class Choice:
    """For each row of `scores`, the `indices` chosen: ascending, and padded with -1."""

    scores: Tensor
    indices: Tensor

    @classmethod
    def best(cls, count: int, scores: Tensor) -> "Choice":
        """The `count` best finite scores. Equal ones go to the lowest index."""
        # Adding zero turns -0 into +0, which a radix sort would tell apart.
        padded = pad(scores, (0, count), value=-math.inf) + 0.0
        values, order = padded.sort(descending=True, stable=True)
        unused = padded.shape[1]
        indices = torch.where(values[:, :count].isfinite(), order[:, :count], unused).sort().values
        return cls(scores, torch.where(indices == unused, -1, indices))

    def margin(self) -> Tensor:
        """How far each row's worst winner is above its best loser, as a share of the row's scale.

        It is infinite if nothing lost, and negative if the indices are not the best.
        """
        scores = pad(self.scores, (0, 1), value=-math.inf)
        chosen = as_mask(self.indices, scores.shape[1])
        winner = scores.masked_fill(~chosen, math.inf).amin(1)
        loser = scores.masked_fill(chosen, -math.inf).amax(1)
        ordinary = scores.abs() < torch.finfo(scores.dtype).max
        scale = (torch.where(ordinary, scores, 0).square().sum(1) / ordinary.sum(1)).sqrt()
        return ((winner - loser) / scale).nan_to_num(nan=math.inf, posinf=math.inf)
