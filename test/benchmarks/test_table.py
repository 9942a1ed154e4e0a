"""bench/table.py, with a tiny model in the place of a released one."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import kit
import report
import table
from rows import DEPTH, LLAMA_1B, PROMPT, TENON, key
from support.configs import ROOT
from support.tenon import Tenon


@pytest.mark.compiler
def test_the_stages_share_only_a_folder(
    tenon: Tenon, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(kit, "preset", lambda _: ROOT / "test/models/configs/llama.json")
    monkeypatch.setenv("TENON_CACHE_DIR", str(tenon.cache))
    page = tmp_path / "benchmarks.md"
    page.write_text(f"Before\n{report.BEGIN}\n| Prefill, tokens/s |\n{report.END}\nAfter\n")
    jobs = [key(kind, LLAMA_1B) for kind in ("decode", "interfaces", "load")]

    def stage(name: str, folder: Path, *words: object) -> None:
        arguments = [name, "--folder", folder, "--docs", tmp_path, *words, "--only", *jobs]
        monkeypatch.setattr(sys, "argv", ["table.py", *map(str, arguments)])
        table.main()

    stage(
        "compile", tmp_path / "here", "--build", tenon.binary.parents[1], "--target", tenon.target
    )
    there = (tmp_path / "here").rename(tmp_path / "there")
    stage("run", there, "--build", tmp_path / "absent")
    stage("report", there)

    kinds = {name.split("/")[0] for name in kit.Kit(there).results()}
    assert kinds == {"binary", "decode", "start", "run", "api", "load"}
    text = page.read_text()
    assert text.startswith("Before\n")
    assert text.endswith("\nAfter\n")
    assert "| Loading cached weights, GB/s |" in text
    assert "Prefill, tokens/s" not in text
    assert "Llama-3.2-1B" in "".join(
        ElementTree.parse(tmp_path / "benchmarks.svg").getroot().itertext()
    )


def test_a_missed_figure_says_so() -> None:
    text = report.tables(
        {
            key("decode", LLAMA_1B, DEPTH): {TENON: 0.98, "Other": 1.5},
            key("prefill", LLAMA_1B, PROMPT): {TENON: 200_001},
        },
        "card",
    )
    assert "| Llama-3.2-1B | 0.98 (missed) | 0.97 | 0.9 | 1.5 Other |" in text
    assert "| Llama-3.2-1B | 200,001 | 200,000 | 250,000 |" in text
