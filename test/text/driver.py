"""Runs Driver.cpp."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("TENON_BUILD", Path(__file__).parents[2] / "build"))


def _run(folder: Path, requests: list[dict[str, Any]]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [BUILD / "bin/tenon-test-text", folder],
        input=json.dumps(requests),
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


def ask_all(folder: Path, requests: list[dict[str, Any]]) -> list[Any]:
    result = _run(folder, requests)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def ask(folder: Path, **request: Any) -> Any:
    return ask_all(folder, [request])[0]


def refusal(folder: Path, **request: Any) -> str:
    result = _run(folder, [request])
    assert result.returncode == 1, result.stdout
    return result.stderr
