"""Native V4.1 against the PyTorch oracle, each sublayer on the inputs that Tenon gave it."""

from typing import Any

import numpy as np
import pytest

from support import configs
from support.tenon import Config, Tenon

from .conftest import oracle_device

DECODED = 24

# The median and the largest error of a row.
ROUNDED = (2e-3, 8e-3)
LIMITS = {
    "attn_in": ROUNDED,
    "ffn_in": ROUNDED,
    "out": ROUNDED,
    "pre": ROUNDED,
    "logits": ROUNDED,
    # The gate takes a square root, which is steep near zero.
    "engram_out": (2e-3, 3e-2),
    # These round to FP8 on the way, and each rounding flips some codes of the next. The oracle's
    # own attention moves by 0.025 to 0.031 when only its softmax tiling and its sums change.
    "ffn_out": (1e-2, 5e-2),
    "attn_out": (4e-2, 1e-1),
    # How far the worst one chosen is below the best one passed over, in units of the row's scores.
    # A flipped FP4 code moves a score by a few hundredths, and a wrong choice gives 3 or more.
    "selected": (0.2, 1.0),
    "candidate_blocks": (0.2, 1.0),
    "experts": (0.0, 1e-4),
}


def errors_by_row(got: Any, result: Any) -> Any:
    from oracle.deepseek.choice import Choice

    if not isinstance(result, Choice):
        return (got - result).flatten(1).norm(dim=1) / result.flatten(1).norm(dim=1)
    assert ((got >= 0) == (result.indices >= 0)).all(), "chose another number of entries"
    assert ((got[:, 1:] > got[:, :-1]) | (got[:, 1:] < 0)).all(), "not in ascending order"
    return (-Choice(result.scores, got).margin()).clamp_min(0)


@pytest.mark.parametrize(
    ("config", "length"),
    [
        pytest.param(configs.tiny("deepseek-odd"), 163, id="odd"),
        pytest.param(configs.tiny("deepseek-owners"), 163, id="owners"),
        # Candidates are pruned only past 16,384 tokens.
        pytest.param(
            configs.preset("deepseek-v4.1-five-layers"),
            17025,
            id="released-widths",
            marks=pytest.mark.large,
        ),
    ],
)
def test_sublayers(tenon: Tenon, config: Config, length: int) -> None:
    artifact = tenon.compile_config(config, taps=True)
    if tenon.target == "cpu" and length > 10000:
        pytest.skip("needs a GPU with 60 GB")
    device = oracle_device(tenon)
    import torch

    from oracle.deepseek.model import Model
    from oracle.deepseek.replay import replay

    tokens = np.random.default_rng(0).integers(config["text_config"]["vocab_size"], size=length)
    taps = artifact.score(tokens, steps=[length - DECODED, 1], context=length)

    def tap(layer: int, name: str) -> torch.Tensor:
        stored = taps[name if name == "logits" else f"layers.{layer}.{name}"]
        rows = torch.tensor(stored, device=device)
        return rows if rows.is_floating_point() else rows.long()

    # Every figure is printed before any fails, since a run at released widths is expensive.
    failures = []
    with tenon.folder() as folder:
        model = Model(artifact.synth(folder), exact=False, device=device)
        for step in replay(model, torch.tensor(tokens, device=device), tap):
            errors = errors_by_row(tap(step.layer, step.name), step.result).cpu().numpy()
            # The last prefilled rows are the only ones that show pruning.
            parts = errors, errors[-DECODED - 100 : -DECODED], errors[-DECODED:]
            medians = np.array([np.median(part) for part in parts])
            line = (
                f"layer {step.layer} {step.name}: medians {medians.round(5)}, "
                f"worst {errors.max():.5f} in row {errors.argmax()}"
            )
            print(line)
            median, worst = LIMITS[step.name]
            if not (medians.max() <= median and errors.max() <= worst):
                failures.append(line)
    assert not failures, "\n".join(failures)
