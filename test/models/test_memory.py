"""A long prefill stays within the memory that was planned for it."""

import json
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pytest

from support import configs
from support.tenon import SEED, Artifact, RefusalError, Tenon

from .conftest import Tiny

MIB = 2**20


def host_bytes(process: int) -> int:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text()):
            return int(found[1]) * 1024
    return 0


def gpu_meter() -> Callable[[int], int]:
    nvml = pytest.importorskip("pynvml")
    nvml.nvmlInit()
    gpus = [nvml.nvmlDeviceGetHandleByIndex(i) for i in range(nvml.nvmlDeviceGetCount())]
    return lambda process: sum(
        user.usedGpuMemory or 0
        for gpu in gpus
        for user in nvml.nvmlDeviceGetComputeRunningProcesses(gpu)
        if user.pid == process
    )


def peak_bytes(artifact: Artifact, folder: Path, length: int, **limits: int) -> int:
    """The most that the target's memory holds during a prefill of `length` tokens."""
    measure = host_bytes if artifact.tenon.target == "cpu" else gpu_meter()
    tokens = folder / "tokens.json"
    tokens.write_text(json.dumps([7 * i % 383 for i in range(length)]))
    command = artifact.tenon.command(
        "run", artifact.path, "-n", 200, tokens=tokens, random_weights=SEED, threads=2, **limits
    )
    peak = 0
    with subprocess.Popen([*command, "--ignore-eos"], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, measure(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.001)
    assert process.returncode == 0
    assert peak > 0
    return peak


def test_the_longest_prefill_stays_within_the_plan(tenon: Tenon, tmp_path: Path) -> None:
    """All the scores of this one chunk would take 256 MiB."""
    artifact = tenon.compile_config(
        configs.changed(configs.tiny("deepseek-ratios"), index_n_heads=1)
    )
    limits = {"context": 16384, "chunk": 16384, "slab_bytes": 4 * MIB}
    plan = artifact.inspect(**limits)["memory"]
    assert plan["slab"] <= 4 * MIB
    assert plan["total"] < 128 * MIB

    # The short run measures what the process and the driver take. Allocators round up.
    overhead = peak_bytes(artifact, tmp_path, 16, context=256)
    assert peak_bytes(artifact, tmp_path, 16383, **limits) - overhead <= plan["total"] + 16 * MIB


def test_what_cannot_fit_is_refused_with_both_sizes(tiny: Tiny) -> None:
    artifact = tiny.native("llama")
    limits = {"context": 2**24, "batch": 1024}
    needed = artifact.inspect(**limits)["memory"]["total"]
    with pytest.raises(
        RefusalError, match=r"(\d+) bytes.*needed.* \d+ bytes.*available"
    ) as refusal:
        tiny.tenon.call("bench", artifact.path, random_weights=SEED, **limits)
    reported = re.search(r"(\d+) bytes", str(refusal.value))
    assert reported and int(reported[1]) == pytest.approx(needed, rel=0.01)
