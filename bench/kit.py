"""The folder that carries everything from the machine that compiles to the one that runs."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rows import IN_FORMAT, TENON, Results

BENCH = Path(__file__).resolve().parent
CANDIDATES = ".candidates"


def call(*words: object, **options: Any) -> "subprocess.CompletedProcess[str]":
    command = list(map(str, words))
    done = subprocess.run(command, capture_output=True, errors="replace", check=False, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} ended with {done.returncode}: {done.stderr}")
    return done


def preset(model: str) -> Path:
    return BENCH / "presets" / f"{model}.json"


def kernel_source(name: str) -> Path:
    return BENCH / "kernels" / f"{name}.mlir"


@dataclass(frozen=True)
class Kit:
    folder: Path

    def artifact(self, model: str) -> Path:
        return self.folder / f"{model}.tenon"

    def tenon(self, command: str, model: str, *words: object) -> Any:
        """The JSON that a command prints for an artifact with seeded weights."""
        arguments = [self.artifact(model), "--random-weights", 1, "--json", *words]
        return json.loads(call(self.folder / "tenon", command, *arguments).stdout)

    def results(self) -> Results:
        path = self.folder / "results.json"
        known: Results = json.loads(path.read_text()) if path.exists() else {}
        return known

    def record(self, figures: dict[str, float], engine: str = TENON) -> None:
        results = self.results()
        for key, value in figures.items():
            results.setdefault(key, {})[engine] = value
            print(f"  {key}: {value:.4g} ({engine})", flush=True)
        (self.folder / "results.json").write_text(json.dumps(results, indent=1))

    def save(self, name: str, details: object) -> None:
        (self.folder / "details").mkdir(exist_ok=True)
        (self.folder / "details" / f"{name}.json").write_text(json.dumps(details))


@dataclass(frozen=True)
class Compiler:
    build: Path
    target: str
    kit: Kit

    def copy_programs(self) -> None:
        self.kit.folder.mkdir(parents=True, exist_ok=True)
        (library,) = (self.build / "lib").glob("libtenon.so.?")
        for path in (self.build / "bin/tenon", self.build / "bin/tenon-bench-generate", library):
            call("strip", shutil.copy(path, self.kit.folder))
        self.kit.record({"binary": (self.kit.folder / "tenon").stat().st_size / 1e6})

    def compile(self, names: Iterable[str]) -> None:
        for name in names:
            print(f"compiling {name}", file=sys.stderr)
            with tempfile.TemporaryDirectory() as scratch:
                call(*self._command(name, Path(scratch)))

    def measure(self, name: str) -> None:
        """Compiles on two cores, with an empty kernel cache and then with a full one."""
        cores = sorted(os.sched_getaffinity(0))[:2]
        with tempfile.TemporaryDirectory() as scratch:
            command = list(map(str, self._command(name, Path(scratch))))
            for cache in ("cold", "warm"):
                start = time.perf_counter()
                process = subprocess.Popen(
                    command,
                    env=os.environ | {"TENON_CACHE_DIR": f"{scratch}/cache"},
                    preexec_fn=lambda: os.sched_setaffinity(0, cores),
                )
                _, status, usage = os.wait4(process.pid, 0)
                if status:
                    raise RuntimeError(f"{' '.join(command)} failed")
                self.kit.record({f"compile/{cache}": time.perf_counter() - start})
                if cache == "cold":
                    self.kit.record({"compile/memory": usage.ru_maxrss * 1024 / 1e9})

    def _command(self, name: str, scratch: Path) -> list[object]:
        tenon, model = self.build / "bin/tenon", name.removesuffix(CANDIDATES)
        source = kernel_source(model)
        if not source.exists():
            source = scratch / "model"
            base, _, format = model.partition(IN_FORMAT)
            quantized = ["--format", format] * bool(format)
            call(tenon, "synth", preset(base), "-o", source, "--headers-only", *quantized)
        options = ["--target", self.target, *["--candidates"] * (name != model)]
        return [tenon, "compile", source, *options, "-o", self.kit.artifact(name)]
