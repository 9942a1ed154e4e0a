"""Runs the PyTorch peers: they start and compile side by side, and are timed one at a time."""

import json
import os
import subprocess
import sys
from typing import Any

from kit import BENCH, Kit, preset
from rows import DENSE, DEPTH, PROMPT, V41, K, key

MODELS = [*DENSE, V41]


class Peer:
    """Leaves the GPU alone until its first turn."""

    def __init__(self, kit: Kit, model: str) -> None:
        self.kit, self.model = kit, model
        self.engine, self.depth = "Transformers, compiled", DEPTH
        words: list[object] = ["peers.dense", preset(model), PROMPT]
        if model == V41:
            self.engine, self.depth = "PyTorch, CUDA graph", 4 * K
            tensors = kit.folder / f"{model}.inspect.json"
            tensors.write_text(json.dumps({"weights": kit.tenon("inspect", model)["weights"]}))
            words = ["peers.deepseek", preset(model), tensors, self.depth]
        self.process = subprocess.Popen(
            [sys.executable, "-m", *map(str, words)],
            env=os.environ | {"PYTHONPATH": f"{BENCH}:{BENCH.parent / 'test'}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def hear(self) -> Any:
        """Waits for the end of a stage. Gives None if the peer has failed."""
        assert self.process.stdout
        return json.loads(self.process.stdout.readline() or "null")

    def give_turn(self) -> None:
        assert self.process.stdin
        self.process.stdin.write(b"\n")

    def measure(self) -> bool:
        self.give_turn()
        said = self.hear() or {}
        keys = {
            "decode_ms": key("decode", self.model, self.depth),
            "prefill_tokens_per_s": key("prefill", self.model, PROMPT),
        }
        self.kit.record({keys[name]: value for name, value in said.items()}, self.engine)
        self.process.communicate()
        return bool(said)


def measure(peers: list[Peer]) -> list[str]:
    """Returns the models that failed."""
    measured = []
    # V4.1 needs the whole card.
    for is_large in (False, True):
        group = [peer for peer in peers if (peer.model == V41) == is_large and peer.hear()]
        for peer in group:
            peer.give_turn()
        compiled = [peer for peer in group if peer.hear()]
        measured += [peer for peer in compiled if peer.measure()]
    return [peer.model for peer in peers if peer not in measured]
