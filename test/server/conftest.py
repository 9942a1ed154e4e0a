from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from client import Server, serve
from support import configs
from support.tenon import SEED, Artifact, Tenon


@contextmanager
def serving(artifact: Artifact, **options: object) -> Iterator[Server]:
    artifact.tenon.done_compiling()
    if "weights" not in options:
        options["random_weights"] = SEED
    options = {"context": 4096, "threads": 1} | options
    with serve(artifact.tenon.command("serve", artifact.path, **options)) as server:
        yield server


@pytest.fixture(scope="session")
def deepseek(tenon: Tenon) -> Artifact:
    """It has every kind of cache, and a tokenizer."""
    return tenon.compile_config(configs.tiny("deepseek-owners"), numerics="exact", taps=True)
