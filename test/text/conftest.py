"""The fixture that runs Driver.cpp."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from support.tenon import Tenon


@dataclass(frozen=True)
class Driver:
    program: Path

    def run(self, folder: Path, requests: list[dict[str, Any]]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.program, folder],
            input=json.dumps(requests),
            capture_output=True,
            encoding="utf-8",
            check=False,
        )

    def ask_all(self, folder: Path, requests: list[dict[str, Any]]) -> list[Any]:
        result = self.run(folder, requests)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def ask(self, folder: Path, **request: Any) -> Any:
        return self.ask_all(folder, [request])[0]

    def refusal(self, folder: Path, **request: Any) -> str:
        result = self.run(folder, [request])
        assert result.returncode == 1, result.stdout
        return result.stderr


@pytest.fixture
def driver(tenon: Tenon) -> Driver:
    return Driver(tenon.binary.with_name("tenon-test-text"))
