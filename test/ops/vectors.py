"""Inputs and outputs of V4.1's ops, from the model's reference code."""

from collections.abc import Callable

import numpy as np

from support.tensors import Tensors

Vectors = Callable[[str], Tensors]


def repeated(vectors: Tensors, *names: str) -> Tensors:
    """Repeats the rows of these tensors, which are otherwise too few to leave the decode path."""
    return vectors | {name: np.concatenate([vectors[name]] * 3) for name in names}
