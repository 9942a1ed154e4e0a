"""What the oracles gave for the tiny configs with seeded weights: see oracle/make_expected.py.

Logits are stored folded into a few columns. That keeps the files small, and an error in any
logit still shows.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import tensors
from .compare import assert_within
from .configs import ROOT
from .tensors import Array, Tensors

# Their oracle is transformers.
HUB = ["llama", "qwen3", "gemma3", "gemma4", "laguna", "qwen3-moe", "deepseek-v4"]
DEEPSEEK = ["deepseek-owners", "deepseek-odd", "deepseek-ratios"]
# Its ring has 1,024 rows.
LONG = "gemma3-long"

COLUMNS = 8
EXACT_BOUND = 1e-4
# Two native runs that round in different places are about equally far from the exact one.
NATIVE_FACTOR = 1.5


def path_of(name: str) -> Path:
    return ROOT / "test/models/expected" / f"{name}.safetensors"


def fold(logits: Array) -> Array:
    padded = np.pad(logits.astype(np.float64), [(0, 0), (0, -logits.shape[1] % COLUMNS)])
    folded: Array = padded.reshape(len(logits), -1, COLUMNS).sum(1)
    return folded


def folded_errors(logits: Array, want: Array) -> Array:
    """Relative to a typical row, since so few columns are now and then all small by chance."""
    assert len(logits) == len(want)
    errors: Array = np.linalg.norm(fold(logits) - want, axis=1) / np.sqrt(
        COLUMNS * np.mean(want**2)
    )
    return errors


def spread(errors: Array) -> Array:
    """The median and the 90th percentile. One changed expert can move a few rows far."""
    return np.quantile(errors, [0.5, 0.9])


def digest(weights: Tensors) -> Array:
    content = b"".join(name.encode() + weights[name].tobytes() for name in sorted(weights))
    return np.frombuffer(hashlib.sha256(content).digest(), np.uint8)


@dataclass(frozen=True)
class Expected:
    """One of a model's two sequences."""

    stored: Tensors

    @classmethod
    def load(cls, name: str, sequence: int = 0) -> "Expected":
        prefix, stored = f"{sequence}.", tensors.read(path_of(name))
        return cls({k.removeprefix(prefix): x for k, x in stored.items() if k.startswith(prefix)})

    @property
    def tokens(self) -> Array:
        return self.stored["tokens"]

    def check_exact(self, got: Tensors, length: int | None = None) -> None:
        """`got` has the last rows of the first `length` tokens, and perhaps taps."""
        end = length or len(self.tokens)
        rows = slice(end - len(got["logits"]), end)
        if "layers.0.out" in got:
            for name in filter(lambda name: name.startswith("layers."), self.stored):
                np.testing.assert_array_equal(got[name], self.stored[name][rows], name)
        errors = folded_errors(got["logits"], self.stored["logits"][rows])
        assert_within(errors, EXACT_BOUND, what="logits")

    def check_native(self, got: Tensors) -> None:
        errors = folded_errors(got["logits"], self.stored["logits"])
        assert np.isfinite(errors).all()
        np.testing.assert_array_less(spread(errors), NATIVE_FACTOR * self.stored["native_spread"])
