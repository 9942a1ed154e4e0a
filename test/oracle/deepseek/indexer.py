"""The scores by which each token chooses the entries that it attends to."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from .choice import as_mask
from .numerics import Numerics


def index_scores(
    numerics: Numerics, queries: Tensor, weights: Tensor, keys: Tensor, visible: Tensor
) -> Tensor:
    """[rows, entries], with minus infinity from entry `visible[row]` on."""
    bf = numerics.bf
    scores = bf(bf(bf(queries @ keys.T).relu() * weights[..., None]).sum(1))
    entries = torch.arange(len(keys), device=keys.device)
    return scores.masked_fill(entries >= visible[:, None], -math.inf)


def block_scores(scores: Tensor, visible: Tensor, size: int) -> Tensor:
    """The best score of each block. The newest gets one that nothing beats."""
    count = scores.shape[1] // size + 1
    padded = pad(scores, (0, count * size - scores.shape[1]), value=-math.inf)
    best = padded.reshape(len(scores), count, size).amax(-1)
    newest = torch.arange(count, device=scores.device) == (visible[:, None] - 1) // size
    return best.masked_fill(newest, torch.finfo(best.dtype).max)


def within_blocks(scores: Tensor, blocks: Tensor, size: int) -> Tensor:
    """The scores with minus infinity outside each row's candidate blocks."""
    width = scores.shape[1]
    allowed = as_mask(blocks, width // size + 1).repeat_interleave(size, 1)[:, :width]
    return scores.masked_fill(~allowed, -math.inf)
