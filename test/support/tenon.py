"""Drives the `tenon` command as a user would."""

import fcntl
import hashlib
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from . import tensors
from .tensors import Array, Tensors

Config = dict[str, Any]
SEED = 1


def spell(options: Mapping[str, object]) -> list[str]:
    """`slab_bytes=8, taps=True, steps=[3, 1]` is `--slab-bytes 8 --taps --steps 3,1`."""
    words = []
    for name, value in sorted(options.items()):
        if value is None or value is False:
            continue
        words.append("--" + name.replace("_", "-"))
        if value is not True:
            words.append(",".join(map(str, value)) if isinstance(value, list) else str(value))
    return words


class RefusalError(Exception):
    """The command exited with status 1. The text is what it wrote to stderr."""


@dataclass(frozen=True)
class Tenon:
    binary: Path
    target: str
    artifacts: Path
    scratch: Path
    cache: Path
    compiles: bool = True
    runs: bool = True

    def command(self, *words: object, **options: object) -> list[str]:
        return [str(self.binary), *map(str, words), *spell(options)]

    def call(self, *words: object, **options: object) -> str:
        """Returns stdout."""
        return self._finish(*words, **options).stdout

    def warnings(self, *words: object, **options: object) -> str:
        """Returns stderr."""
        return self._finish(*words, **options).stderr

    def _finish(self, *words: object, **options: object) -> subprocess.CompletedProcess[str]:
        command = self.command(*words, **options)
        done = subprocess.run(
            command,
            capture_output=True,
            errors="replace",
            env=os.environ | {"TENON_CACHE_DIR": str(self.cache)},
            check=False,
        )
        if done.returncode == 1:
            assert not done.stdout, "a command that fails must give no results"
            assert done.stderr.count("error:") == 1, f"not one error: {done.stderr}"
            error = RefusalError(done.stderr)
            error.add_note(" ".join(command))
            raise error
        assert done.returncode == 0, f"{' '.join(command)}: {done.returncode}\n{done.stderr}"
        return done

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            yield Path(name)

    def synth(self, config: Config, folder: Path, **options: object) -> Path:
        with self.folder() as scratch:
            (scratch / "config.json").write_text(json.dumps(config))
            self.call("synth", scratch / "config.json", "-o", folder, seed=SEED, **options)
        return folder

    def emit_model(self, config: Config, format: object = None, **options: object) -> str:
        """The IR that the compiler imports."""
        with self.folder() as folder:
            self.synth(config, folder, headers_only=True, format=format)
            self.call("compile", folder, "-o", folder / "model.mlir", emit="model", **options)
            return (folder / "model.mlir").read_text()

    def compile(
        self, identity: str, write_model: Callable[[Path], Path], **options: object
    ) -> "Artifact":
        """Compiles the model that `write_model` puts in a folder, unless that is done already.

        `identity` stands for the model's content, so that a machine without the compiler can find
        the artifact too.
        """
        options = {"target": self.target, "numerics": "native"} | options
        digest = hashlib.sha256("\0".join([identity, *spell(options)]).encode()).hexdigest()
        path = self.artifacts / f"{digest[:16]}.{options['target']}.tenon"
        if self.compiles:
            with path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                built = self.binary.with_name("tenon-compile").stat().st_mtime
                if not path.exists() or path.stat().st_mtime < built:
                    with self.folder() as folder:
                        self.call("compile", write_model(folder), "-o", path, **options)
        assert path.exists(), f"{path} is missing: make it with --compile-only"
        return Artifact(self, path)

    def compile_config(
        self, config: Config, format: object = None, **options: object
    ) -> "Artifact":
        def write_headers(folder: Path) -> Path:
            self.synth(config, folder, headers_only=True, format=format)
            # Only Engram needs the tokenizer, which would be most of a large model's artifact.
            if config["model_type"] != "deepseek_v41":
                (folder / "tokenizer.json").unlink(missing_ok=True)
            return folder

        return self.compile(json.dumps([config, format], sort_keys=True), write_headers, **options)

    def done_compiling(self) -> None:
        """Ends the test if it is only to compile. A test compiles all it needs before this."""
        if not self.runs:
            pytest.skip("--compile-only")


@dataclass(frozen=True)
class Artifact:
    """Its methods use seeded weights unless they are given `weights`."""

    tenon: Tenon
    path: Path

    def inspect(self, **options: object) -> Any:
        return json.loads(self._call("inspect", json=True, **options))

    def synth(self, folder: Path) -> Path:
        self._call("synth", "-o", folder, seed=SEED)
        return folder

    def seeded_weights(self, read: Callable[[Path], Tensors] = tensors.read_folder) -> Tensors:
        with self.tenon.folder() as folder:
            return read(self.synth(folder))

    def run(self, tokens: Array | None, count: int, **options: object) -> Any:
        options = {"temperature": 0, "ignore_eos": True, "json": True} | options
        with self.tenon.folder() as folder:
            files = self._token_files(folder, [] if tokens is None else [tokens])
            return json.loads(self._load("run", *files, "-n", count, **options))

    def bench(self, **options: object) -> Any:
        return json.loads(self._load("bench", json=True, repetitions=1, **options))

    def score(self, tokens: Array, **options: object) -> Tensors:
        return self._score([tokens], options)

    def score_batch(self, sequences: Sequence[Array], **options: object) -> list[Tensors]:
        """Scores the sequences as one ragged batch."""
        outputs = self._score(sequences, options)
        prefixes = [f"{number}." for number in range(len(sequences))]
        return [
            {name.removeprefix(p): rows for name, rows in outputs.items() if name.startswith(p)}
            for p in prefixes
        ]

    def eval(
        self, inputs: Tensors, weights: Tensors | Path | None = None, **options: object
    ) -> Tensors:
        with self.tenon.folder() as folder:
            tensors.write(folder / "inputs.safetensors", inputs)
            if isinstance(weights, dict):
                tensors.write(folder / "model.safetensors", weights)
                weights = folder
            path = folder / "inputs.safetensors"
            return self._outputs("eval", "--inputs", path, weights=weights, **options)

    def _score(self, sequences: Sequence[Array], options: dict[str, object]) -> Tensors:
        with self.tenon.folder() as folder:
            return self._outputs("score", *self._token_files(folder, sequences), **options)

    @staticmethod
    def _token_files(folder: Path, sequences: Sequence[Array]) -> list[object]:
        words: list[object] = []
        for number, tokens in enumerate(sequences):
            path = folder / f"tokens{number}.json"
            path.write_text(json.dumps(tokens.tolist()))
            words += ["--tokens", path]
        return words

    def _outputs(self, command: str, *words: object, **options: object) -> Tensors:
        with self.tenon.folder() as folder:
            try:
                self._load(command, *words, "-o", folder / "out.safetensors", **options)
            except RefusalError:
                assert not any(folder.iterdir()), "a command that fails must leave no file"
                raise
            return tensors.read(folder / "out.safetensors")

    def _load(self, command: str, *words: object, **options: object) -> str:
        if not options.get("weights"):
            options.setdefault("random_weights", SEED)
        # The default context of a released model would take most of a GPU that tests share.
        options.setdefault("context", 4096)
        return self._call(command, *words, **options)

    def _call(self, command: str, *words: object, **options: object) -> str:
        self.tenon.done_compiling()
        return self.tenon.call(command, self.path, *words, **options)
