"""Whatever else the server is doing, a request gets the tokens of `tenon run`."""

import http.client
import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from client import Server, completion
from support import configs, expected
from support.tenon import Artifact, Tenon

from .conftest import serving

TOKENS = np.random.default_rng(0).integers(20, 300, 900).tolist()


def ids(answer: dict) -> list[int]:
    return answer["choices"][0]["token_ids"]


def cached(answer: dict) -> int:
    return answer["usage"]["prompt_tokens_details"]["cached_tokens"]


def plain(artifact: Artifact, prompt: list[int], count: int, **options: object) -> list[int]:
    return artifact.run(np.array(prompt), count, **options)["tokens"]


def await_metric(server: Server, name: str, value: int) -> None:
    deadline = time.monotonic() + 60
    while server.metric(name) != value:
        assert time.monotonic() < deadline, f"{name} stays at {server.metric(name)}"
        time.sleep(0.01)


@pytest.mark.parametrize("name", [*expected.HUB, "deepseek-owners"])
@pytest.mark.parametrize("draft", ["none", "lookup"])
def test_the_end_of_the_context(tenon: Tenon, name: str, draft: str) -> None:
    """Known fault 15."""
    artifact = tenon.compile_config(
        configs.tiny(name), numerics="exact", taps=name in expected.DEEPSEEK
    )
    with serving(artifact, context=64, draft=draft) as server:
        for length in (30, 63, 64):
            answer = server.complete(TOKENS[:length], 100)
            assert answer["choices"][0]["finish_reason"] == "length"
            assert len(ids(answer)) == 64 - length
        status, answer = server.call("/v1/completions", completion(TOKENS[:65], 1))
        assert (status, answer["error"]["code"]) == (400, "context_length_exceeded")
        assert re.search("65 tokens.* at most 64", answer["error"]["message"])
        assert ids(server.complete(TOKENS[:3], 9)) == plain(artifact, TOKENS[:3], 9)


def test_prefixes_are_reused(deepseek: Artifact) -> None:
    """Known fault 11."""
    with serving(deepseek) as server:

        def reused(prompt: list[int]) -> int:
            answer = server.complete(prompt, 30)
            assert ids(answer) == plain(deepseek, prompt, 30)
            return cached(answer)

        first = TOKENS[:200]
        assert reused(first) == 0
        assert reused(first) == 199
        assert reused(first + plain(deepseek, first, 30) + [5, 6]) == 229
        assert reused(first[:-3] + [5, 6]) == 197
        # The rings have lost this point, but the second prompt that parts there leaves a snapshot.
        assert reused(first[:101] + [5] * 40) == 0
        assert reused(first[:101] + [6] * 40) == 101
        assert server.metric("cached_tokens_total") == 199 + 229 + 197 + 101


def test_a_long_prompt_leaves_snapshots_on_the_way(deepseek: Artifact) -> None:
    prompt = TOKENS * 37
    with serving(deepseek, context=40_000) as server:
        server.complete(prompt, 1)
        assert cached(server.complete([*prompt[:32_790], 5, 6], 1)) == 32_768


def test_the_folder_survives_a_restart(deepseek: Artifact, tmp_path: Path) -> None:
    folder, want = tmp_path / "kept", plain(deepseek, TOKENS[:300], 5)

    def reused(**options: object) -> int:
        with serving(deepseek, state_folder=folder, **options) as server:
            answer = server.complete(TOKENS[:300], 5)
        assert (ids(answer) == want) == ("weights" not in options)
        return cached(answer)

    assert [reused(), reused()] == [0, 299]
    assert folder.stat().st_mode & 0o077 == 0
    for file in folder.iterdir():
        data = bytearray(file.read_bytes())
        data[-100] ^= 1
        file.write_bytes(data)
    assert [reused(), reused()] == [0, 299]
    other = tmp_path / "other"
    deepseek.tenon.call("synth", deepseek.path, "-o", other, seed=2)
    assert reused(weights=other) == 0
    assert reused(state_folder_bytes=1000) == 0
    assert not any(folder.iterdir())


def test_requests_wait_for_pages(deepseek: Artifact) -> None:
    prompts = [TOKENS[i : i + 200] for i in range(6)]
    with (
        serving(deepseek, context=1024, cache_tokens=1536) as server,
        ThreadPoolExecutor(6) as pool,
    ):
        got = list(pool.map(lambda p: ids(server.complete(p, 700, temperature=1, seed=3)), prompts))
        assert server.metric("preemptions_total") > 0
    assert got == [plain(deepseek, p, 700, temperature=1, seed=3) for p in prompts]


def test_a_full_queue_and_clients_that_leave(deepseek: Artifact) -> None:
    with (
        serving(deepseek, parallel=1, queue=1, context=100_000) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        endless = server.stream([5], 99_000)
        next(endless)
        waiting = pool.submit(server.complete, [6], 4)
        await_metric(server, "requests_waiting", 1)
        status, answer = server.call("/v1/completions", completion([7], 1))
        assert (status, answer["error"]["code"]) == (429, "queue_full")
        endless.close()
        assert ids(waiting.result()) == plain(deepseek, [6], 4)

        # One that does not stream, and so is never written to.
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("POST", "/v1/completions", json.dumps(completion([5], 99_000)))
        await_metric(server, "requests_total", 3)
        connection.close()
        await_metric(server, "requests_running", 0)
        assert server.metric("generated_tokens_total") < 50_000


def test_shutting_down_tells_those_who_wait(deepseek: Artifact) -> None:
    with ThreadPoolExecutor(1) as pool:
        with serving(deepseek, context=100_000) as server:
            waiting = pool.submit(server.call, "/v1/completions", completion([5], 99_000))
            await_metric(server, "requests_running", 1)
        assert waiting.result()[0] == 503


def test_sixteen_clients_that_come_and_go(deepseek: Artifact, pytestconfig: pytest.Config) -> None:
    """--soak says for how long."""
    prompts = [TOKENS[: 150 * (i % 4)] + TOKENS[-1 - 9 * i :] for i in range(24)]
    settings = [{"temperature": i % 2, "seed": i} for i in range(24)]
    want = [plain(deepseek, prompts[i], 48, **settings[i]) for i in range(24)]

    def resident_bytes() -> int:
        return 4096 * int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])

    def client(seed: int, seconds: float) -> int:
        rng, end, served = random.Random(seed), time.monotonic() + seconds, 0
        while time.monotonic() < end or not served:
            i, patience = rng.randrange(24), rng.choice([48, rng.randrange(1, 48)])
            tokens = server.stream(prompts[i], 48, **settings[i])
            assert list(islice(tokens, patience)) == want[i][:patience]
            tokens.close()
            served += 1
        return served

    options = {
        "parallel": 12,
        "snapshots": 8,
        "context": 1024,
        "cache_tokens": 8192,
        "draft": "lookup",
    }
    sizes, served = [], 0
    with serving(deepseek, **options) as server, ThreadPoolExecutor(16) as pool:
        for lap in range(4):
            seeds = range(16 * lap, 16 * lap + 16)
            served += sum(pool.map(client, seeds, [pytestconfig.option.soak / 4] * 16))
            await_metric(server, "requests_running", 0)
            sizes.append(resident_bytes())
        assert server.metric("cache_pages_used") == 0
    print(f"{served} requests; resident bytes after each quarter: {sizes}")
    assert sizes[3] < sizes[1] + (4 << 20)
