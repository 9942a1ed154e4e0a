"""What the PyTorch peers share. Each is a process that does one stage for each line of input."""

import json
import statistics
import sys
import time
from collections.abc import Callable

import torch

DEPTH = STEPS = 128
REPETITIONS = 3


def await_turn(said: object = "ready") -> None:
    print(json.dumps(said), flush=True)
    if not sys.stdin.readline():
        sys.exit()


def capture(step: Callable[[], None]) -> Callable[[], None]:
    """`step` as a CUDA graph. It runs once before, so that all it compiles or creates is there."""
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def seconds(work: Callable[[], object], count: int, reset: Callable[[], object]) -> float:
    """The median wall time of one call in `count`."""
    times = []
    for _ in range(REPETITIONS):
        reset()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / count)
    return statistics.median(times)
