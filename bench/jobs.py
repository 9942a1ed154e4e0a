"""Tenon's measurements. A job loads one artifact, and gives the figures of some rows."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import rows
import serving
from kit import CANDIDATES, Kit, call, kernel_source
from rows import DEPTH, INDEXER, LLAMA_1B, MILLION, PROMPT, SPARSE, V41, K, key

Figures = dict[str, float]


@dataclass(frozen=True)
class Job:
    kind: str
    artifact: str
    measure: Callable[[Kit, str], Figures]

    @property
    def name(self) -> str:
        return key(self.kind, self.artifact.removesuffix(CANDIDATES))


def bench(kit: Kit, model: str, **options: int | Sequence[int] | None) -> Any:
    """An option of None is a flag."""
    words = []
    for name, value in ({"prefill": 0, "decode": 0} | options).items():
        values = [value] if isinstance(value, int) else value
        words.append(f"--{name}" + (f"={','.join(map(str, values))}" if values else ""))
    results = kit.tenon("bench", model, *words)
    kit.save(model + "".join(words), results)
    (kit.folder / "device.txt").write_text(results[0]["device"])
    return results


def off_plan(result: Any) -> float:
    return float(100 * abs(result.get("used_bytes", 0) / result["planned_bytes"] - 1))


def decode(kit: Kit, model: str, depths: Sequence[int] = (DEPTH,)) -> Figures:
    results = bench(kit, model, depth=depths, decode=128, profile=None)
    return {key("decode", model, result["depth"]): result["decode_ms"] for result in results}


def prefill(kit: Kit, model: str, tokens: int = PROMPT) -> Figures:
    (result,) = bench(kit, model, prefill=tokens, repetitions=3 if tokens <= PROMPT else 1)
    return {
        key("prefill", model, tokens): result["prefill_tokens_per_s"],
        key("memory", "million" if tokens == MILLION else model): off_plan(result),
    }


def batches(kit: Kit, model: str) -> Figures:
    return {
        key("batch", model, result["batch"]): roofline(result, "decode", flops=False)
        for result in bench(kit, model, depth=DEPTH, batch=rows.BATCHES, decode=16, profile=None)
    }


def roofline(result: Any, part: str, flops: bool = True) -> float:
    """The least time that weights, cache rows and products could take, in % of the wall time."""
    floor = sum(
        max(
            kernel["stored_bytes"] / result["peak_gb_per_s"] / 1e9,
            flops * kernel["flops"] / result["peak_tflop_per_s"] / 1e12,
        )
        for kernel in result[f"{part}_profile"]
    )
    if part == "decode":
        return float(100 * floor / (result["decode_ms"] / 1e3))
    return float(100 * floor / (result["prefill"] / result["prefill_tokens_per_s"]))


def untuned(kit: Kit, model: str, batch: int, prompts: Sequence[int]) -> Figures:
    (step,) = bench(kit, model, depth=DEPTH, batch=batch, decode=32, profile=None)
    return {key("roofline", model, "decode", batch): roofline(step, "decode")} | {
        key("roofline", model, "prefill", result["prefill"]): roofline(result, "prefill")
        for result in bench(kit, model, prefill=prompts, profile=None)
    }


def kernel(kit: Kit, name: str, op: str, depths: Sequence[int]) -> Figures:
    """Times the kernels that carry out `op`, for one of the times that the source has it."""
    repeats = kernel_source(name).read_text().count(f"= tenon.{op} ")
    wanted = {k["name"] for k in kit.tenon("inspect", name)["kernels"] if op in k["fused"]}

    def microseconds(profile: Any) -> float:
        return float(1e3 * sum(k["ms"] for k in profile if k["kernel"] in wanted) / repeats)

    # The last step sees all the keys.
    steps = 8
    results = bench(kit, name, depth=[n - steps for n in depths], decode=steps, profile=None)
    figures = {
        key(name, 1, keys): microseconds(result["decode_profile"])
        for keys, result in zip(depths, results, strict=True)
    }
    # The rows see `depths[0]` keys on average.
    (result,) = bench(kit, name, depth=depths[0] - 2 * K, prefill=4 * K, profile=None)
    return figures | {key(name, 4 * K, depths[0]): microseconds(result["prefill_profile"])}


def generate(kit: Kit, model: str, *weights: object) -> dict[str, float]:
    """Streams a reply from `tenon run`, and returns the seconds that each part took."""
    with tempfile.NamedTemporaryFile("w") as prompt:
        prompt.write(json.dumps(list(range(DEPTH))))
        prompt.flush()
        words = ["run", kit.artifact(model), *weights, "--tokens", prompt.name, "--ignore-eos"]
        words += ["--context", 4 * K, "-n", 129, "--temperature", 1, "--top-p", 0.9]
        start = time.perf_counter()
        with subprocess.Popen(
            [kit.folder / "tenon", *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            assert process.stdout
            process.stdout.read(1)
            first = time.perf_counter() - start
            summary = process.communicate()[1].decode()
    found = re.search(r"driver ([\d.]+) s, weights ([\d.]+) s.* at ([\d.]+) ms each", summary, re.S)
    if not found:
        raise RuntimeError(summary)
    driver, loading, step = map(float, found.groups())
    return {"start": first - driver - loading, "weights": loading, "step": step / 1e3}


def plain_decode_ms(kit: Kit, model: str) -> float:
    known = kit.results().get(key("decode", model, DEPTH))
    return known[rows.TENON] if known else decode(kit, model)[key("decode", model, DEPTH)]


def interfaces(kit: Kit, model: str) -> Figures:
    plain = plain_decode_ms(kit, model)
    seconds = generate(kit, model, "--random-weights", 1)
    paths = [str(kit.folder), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    environment = os.environ | {"LD_LIBRARY_PATH": ":".join(paths)}
    api = call(kit.folder / "tenon-bench-generate", kit.artifact(model), env=environment).stdout
    return {
        key("start", model): seconds["start"],
        key("run", model): 100 * (1e3 * seconds["step"] / plain - 1),
        key("api", model): 100 * (float(api) / plain - 1),
    }


def serve(kit: Kit, model: str) -> Figures:
    plain = plain_decode_ms(kit, model)
    (step,) = bench(kit, model, depth=DEPTH, prefill=6, repetitions=21)
    figures = {key("verify", model): 6e3 / step["prefill_tokens_per_s"]}
    return figures | serving.streams(kit, model, plain)


def load(kit: Kit, model: str) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        call(kit.folder / "tenon", "synth", kit.artifact(model), "-o", folder)
        size = sum(path.stat().st_size for path in Path(folder).glob("*.safetensors"))
        seconds = generate(kit, model, "--weights", folder)
    return {key("load", model): size / 1e9 / seconds["weights"]}


def tune(kit: Kit, artifact: str) -> Figures:
    model = artifact.removesuffix(CANDIDATES)
    output = kit.folder / f"{model}.tuning.json"
    report = kit.tenon("tune", artifact, "--depth", DEPTH, "--prefill", PROMPT, "-o", output)
    kit.save(f"{model}--tune", report)
    return {
        key("tune", part, model): 100 * (workload["default_ms"] / workload["tuned_ms"] - 1)
        for part, workload in zip(("decode", "prefill"), report, strict=True)
    }


JOBS = [
    Job("decode", V41, partial(decode, depths=[DEPTH, 4 * K, 128 * K, MILLION])),
    *(Job("decode", model, decode) for model in [*rows.AIMS, *rows.FORMATS]),
    Job("prefill", V41, partial(prefill, tokens=rows.LONG_PROMPT)),
    *(Job("prefill", model, prefill) for model in [*rows.AIMS, *rows.FORMATS]),
    Job("kernel", INDEXER, partial(kernel, op="top_k", depths=[128 * K, K * K])),
    Job("kernel", SPARSE, partial(kernel, op="attention", depths=[32 * K])),
    *(Job("batch", model, batches) for model in rows.BATCHED),
    *(Job("interfaces", model, interfaces) for model in (V41, LLAMA_1B)),
    *(Job("serve", model, serve) for model in rows.SERVED),
    Job("restore", V41, serving.restore),
    Job("load", LLAMA_1B, load),
    *(Job("tune", model + CANDIDATES, tune) for model in (V41, LLAMA_1B)),
    *(
        Job("untuned", model, partial(untuned, batch=1, prompts=[PROMPT]))
        for model in (rows.QWEN_SMALL, rows.QWEN_8B, rows.V41_OTHER)
    ),
    *(
        Job("untuned", model, partial(untuned, batch=3, prompts=rows.ODD_PROMPTS))
        for model in (V41, LLAMA_1B)
    ),
    Job("million", V41, partial(prefill, tokens=MILLION)),
]
