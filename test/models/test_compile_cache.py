"""A warm kernel cache changes nothing but the time, and an artifact needs nothing beside it."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support import configs
from support.compare import assert_same_bits
from support.tenon import Artifact, Config, Tenon

from .conftest import Tiny

BASE = configs.changed(configs.tiny("gemma3-long"), num_hidden_layers=1)


def compiled(tenon: Tenon, cache: Path, checkpoint: Path, **options: object) -> bytes:
    with tenon.folder() as folder:
        output = folder / "model.tenon"
        options = {"target": tenon.target} | options
        replace(tenon, cache=cache).call("compile", checkpoint, "-o", output, **options)
        return output.read_bytes()


@pytest.fixture(scope="module")
def warm_cache(tenon: Tenon, tmp_path_factory: pytest.TempPathFactory) -> Path:
    cache = tmp_path_factory.mktemp("warm")
    with tenon.folder() as checkpoint:
        compiled(tenon, cache, tenon.synth(BASE, checkpoint))
    assert any(path.is_file() for path in cache.rglob("*"))
    return cache


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("values", "options"),
    [
        ({}, {}),
        ({"rms_norm_eps": 1e-5}, {}),
        ({"rope_local_base_freq": 20000}, {}),
        ({"sliding_window": 1023}, {}),
        ({"max_position_embeddings": 8192}, {}),
        ({}, {"numerics": "exact"}),
        ({}, {"taps": True}),
    ],
    ids=str,
)
def test_a_warm_cache_gives_what_an_empty_one_does(
    tenon: Tenon, warm_cache: Path, tmp_path: Path, values: Config, options: dict[str, object]
) -> None:
    checkpoint = tenon.synth(BASE | values, tmp_path / "checkpoint")
    moved = shutil.copytree(warm_cache, tmp_path / "moved")
    cold = compiled(tenon, tmp_path / "empty", checkpoint, **options)
    assert compiled(tenon, moved, checkpoint, **options) == cold


@pytest.mark.compiler
def test_a_damaged_cache_is_not_trusted(tenon: Tenon, warm_cache: Path, tmp_path: Path) -> None:
    checkpoint = tenon.synth(BASE, tmp_path / "checkpoint")
    damaged = shutil.copytree(warm_cache, tmp_path / "damaged")
    for path in filter(Path.is_file, damaged.rglob("*")):
        path.write_bytes(path.read_bytes()[:-100])
    assert compiled(tenon, damaged, checkpoint) == compiled(tenon, warm_cache, checkpoint)


@pytest.mark.compiler
def test_an_unwritable_cache_is_one_warning(tenon: Tenon, warm_cache: Path, tmp_path: Path) -> None:
    checkpoint, output = tenon.synth(BASE, tmp_path / "checkpoint"), tmp_path / "model.tenon"
    # Permissions would not stop root, but nobody can make a folder inside a file.
    blocked = replace(tenon, cache=checkpoint / "config.json")
    (warning,) = blocked.warnings(
        "compile", checkpoint, "-o", output, target=tenon.target
    ).splitlines()
    assert warning.startswith("warning:") and "TENON_CACHE_DIR" in warning
    assert output.read_bytes() == compiled(tenon, warm_cache, checkpoint)


def test_a_moved_artifact_runs_without_the_compiler(tiny: Tiny, tmp_path: Path) -> None:
    artifact, tokens = tiny.native("deepseek-owners"), np.arange(40)
    binary, path = (
        Path(shutil.copy(file, tmp_path)) for file in (tiny.tenon.binary, artifact.path)
    )
    alone = replace(tiny.tenon, binary=binary, cache=tmp_path / "cache")
    got = Artifact(alone, path).score(tokens, weights=artifact.synth(tmp_path / "weights"))
    assert_same_bits(got["logits"], artifact.score(tokens)["logits"])
    assert not alone.cache.exists()
