"""A transformers model with its layers under `torch.compile`, and decode as one CUDA graph.

python -m peers.dense CONFIG PROMPT_TOKENS
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AutoConfig, AutoModelForCausalLM

from .timing import DEPTH, STEPS, await_turn, capture, seconds

SLOTS = DEPTH + STEPS


def attend_to_slots(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """One token's attention on a static cache, which is shorter than any window.

    With the cache here, layers do not differ by their number, and so share one compilation.
    """
    module.keys.index_copy_(2, module.position, key)
    module.values.index_copy_(2, module.position, value)
    seen = torch.arange(SLOTS, device=key.device) <= module.position
    groups = query.reshape(1, key.shape[1], -1, key.shape[3])
    heads = scaled_dot_product_attention(
        groups, module.keys, module.values, seen[None], scale=scaling
    )
    return heads.reshape(1, 1, -1, key.shape[3]), None


class Dense:
    def __init__(self, config: dict[str, Any], device: str, backend: str = "inductor") -> None:
        AttentionInterface.register("slots", attend_to_slots)
        with torch.device(device):
            settings = AutoConfig.for_model(**config)
            create: Any = AutoModelForCausalLM.from_config
            self.model = create(settings, dtype=torch.bfloat16).eval().requires_grad_(False)
            self.token = torch.ones(1, 1, dtype=torch.long)
            self.position = torch.zeros(1, dtype=torch.long)
            for layer in self.model.model.layers:
                attention = layer.self_attn
                shape = (1, settings.num_key_value_heads, SLOTS, attention.head_dim)
                attention.keys = torch.randn(shape, dtype=torch.bfloat16)
                attention.values = torch.randn(shape, dtype=torch.bfloat16)
                attention.position = self.position
                layer.forward = torch.compile(layer.forward, backend=backend, dynamic=False)

    def prefill(self, tokens: Tensor) -> Tensor:
        self.model.config._attn_implementation = "sdpa"
        logits: Tensor = self.model(tokens, use_cache=False, logits_to_keep=1).logits
        return logits

    def decode(self) -> Tensor:
        self.model.config._attn_implementation = "slots"
        logits: Tensor = self.model(
            self.token, position_ids=self.position[None], use_cache=False
        ).logits
        return logits

    def step(self) -> None:
        self.token.copy_(self.decode().argmax(-1))
        self.position += 1


def main() -> None:
    config, length = json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2])
    await_turn()
    peer = Dense(config, "cuda")
    prompt = torch.randint(config["vocab_size"], (1, length), device="cuda")
    peer.prefill(prompt)
    step = capture(peer.step)
    torch.cuda.synchronize()
    await_turn()
    decode = seconds(step, STEPS, lambda: peer.position.fill_(DEPTH))
    prefill = seconds(lambda: peer.prefill(prompt), 1, lambda: None)
    await_turn({"decode_ms": 1e3 * decode, "prefill_tokens_per_s": length / prefill})


if __name__ == "__main__":
    main()
