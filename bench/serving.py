"""Measurements of the server and of saved sequences."""

import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from client import Server, serve
from kit import Kit
from rows import DEPTH, STREAMS, K, key


def random_tokens(count: int) -> list[int]:
    return random.choices(range(1000, 30_000), k=count)


def arrivals(server: Server, count: int) -> list[float]:
    tokens = server.stream(random_tokens(DEPTH), count, temperature=1, top_p=0.9)
    return [time.perf_counter() for _ in tokens]


def command(kit: Kit, model: str, *words: object) -> list[str]:
    return list(
        map(
            str, [kit.folder / "tenon", "serve", kit.artifact(model), "--random-weights", 1, *words]
        )
    )


def streams(kit: Kit, model: str, plain_ms: float) -> dict[str, float]:
    with serve(command(kit, model, "--context", 4 * K)) as server:
        runs = [arrivals(server, 129) for _ in range(4)][1:]
        step_ms = statistics.median(1e3 * (run[-1] - run[0]) / 128 for run in runs)
        figures = {key("serve/one", model): 100 * (step_ms / plain_ms - 1)}
        for count in STREAMS:
            with ThreadPoolExecutor(count) as pool:
                # The first round records a graph for each size of batch.
                for length in (32, 256):
                    start = time.perf_counter()
                    tokens = sum(map(len, pool.map(arrivals, [server] * count, [length] * count)))
            figures[key("serve", model, count)] = tokens / (time.perf_counter() - start)
    return figures


def restore(kit: Kit, model: str) -> dict[str, float]:
    """The file is one that the server kept, and that the operating system has cached."""
    prompt, context = random_tokens(128 * K), ["--context", 130 * K]
    with tempfile.TemporaryDirectory() as folder:
        with serve(
            command(kit, model, *context, "--parallel", 1, "--state-folder", folder)
        ) as server:
            server.complete(prompt, 1)
            waits = []
            for _ in range(3):
                prompt += random_tokens(100)
                start = time.perf_counter()
                server.complete(prompt, 1)
                waits.append(time.perf_counter() - start)
        file = max(Path(folder).iterdir(), key=lambda path: path.stat().st_size)
        timings = kit.tenon("run", model, *context, "--load-state", file, "-n", 1)["timings"]
    return {
        key("restore", model): timings["restore_ms"] / 1e3,
        key("follow", model): statistics.median(waits),
    }
