"""Options and fixtures of the Python tests. README.md says how to run them."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.configs import ROOT  # noqa: E402
from support.tenon import Tenon  # noqa: E402


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tenon").addoption
    add("--tenon", type=Path, default=ROOT / "build/bin/tenon", help="the command to test")
    add("--target", default="cpu", help="cpu, sm_90a, ...")
    add("--artifacts", type=Path, help="keep compiled artifacts in this folder")
    add("--compile-only", action="store_true", help="fill --artifacts, and run nothing")
    add("--no-compile", action="store_true", help="run the artifacts in --artifacts")
    add("--large", action="store_true", help="run the large tests on the CPU too")
    add("--soak", type=float, default=8, help="seconds that sixteen clients keep a server busy")
    add("--real-weights", help="the Hub name or folder of SmolLM2-135M-Instruct, or a slice")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "large: released sizes; needs a GPU target or --large")
    config.addinivalue_line("markers", "compiler: runs the compiler itself, not just an artifact")
    if (config.option.compile_only or config.option.no_compile) and not config.option.artifacts:
        raise pytest.UsageError("--compile-only and --no-compile need --artifacts")


def pytest_runtest_setup(item: pytest.Item) -> None:
    option = item.config.option
    if item.get_closest_marker("large") and option.target == "cpu" and not option.large:
        pytest.skip("needs a GPU target, or --large")
    if item.get_closest_marker("compiler") and (option.compile_only or option.no_compile):
        pytest.skip("must compile and run on one machine")


@pytest.fixture(scope="session")
def tenon(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Tenon:
    option = pytestconfig.option
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    artifacts = (option.artifacts or shared / "artifacts").resolve()
    artifacts.mkdir(parents=True, exist_ok=True)
    return Tenon(
        binary=option.tenon.resolve(),
        target=option.target,
        artifacts=artifacts,
        scratch=tmp_path_factory.mktemp("scratch"),
        cache=Path(os.environ.get("TENON_CACHE_DIR", shared / "cache")),
        compiles=not option.no_compile,
        runs=not option.compile_only,
    )


@pytest.fixture(scope="session")
def conformance() -> Path:
    if not os.environ.get("TENON_CONFORMANCE"):
        pytest.skip("TENON_CONFORMANCE does not name a folder of conformance cases")
    return Path(os.environ["TENON_CONFORMANCE"])
