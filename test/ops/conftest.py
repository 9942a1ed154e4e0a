from pathlib import Path

import pytest

from support import tensors

from .vectors import Vectors


@pytest.fixture(scope="session")
def vectors(conformance: Path) -> Vectors:
    return lambda name: tensors.read(conformance / "ops-deepseek-v41" / f"{name}.safetensors")


@pytest.fixture(params=[1, 10000], ids=["decode", "prefill"])
def steps(request: pytest.FixtureRequest) -> int:
    size: int = request.param
    return size
