"""A family as transformers computes it."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from support.tensors import Array


def load(folder: Path, dtype: torch.dtype, device: str = "cpu") -> Any:
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=dtype,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    model, report = loaded
    if report["missing_keys"] or report["unexpected_keys"]:
        raise ValueError(f"transformers expects other tensors than {folder} has: {report}")
    return model.to(device)


def logits(folder: Path, tokens: Array, dtype: torch.dtype, device: str = "cpu") -> Array:
    ids = torch.tensor([tokens.tolist()], device=device)
    with torch.inference_mode():
        rows: Array = load(folder, dtype, device)(ids).logits[0].float().cpu().numpy()
    return rows
