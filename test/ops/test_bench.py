"""What `tenon bench` counts. No test here depends on how long anything takes."""

import json
from pathlib import Path
from typing import Any

import pytest

from support.tenon import Tenon

from .program import FP4_ROWS, Program


def total(profile: Any, figure: str) -> int:
    return sum(kernel[figure] for kernel in profile)


def test_a_model_without_tokens_is_fed_seeded_rows(tenon: Tenon) -> None:
    p = Program()
    artifact = p.compile(tenon, {"y": p.linear(p.input("x", 128), "w", 64)})
    results = artifact.bench(depth=[0, 100], batch=[1, 2], prefill=20, decode=3, profile=True)
    assert [(r["depth"], r["batch"]) for r in results] == [(0, 1), (0, 2), (100, 1), (100, 2)]
    for result in results:
        assert result["bytes_per_step"] == 64 * 128 * 2
        for part, each in (("decode", 1), ("prefill", 20)):
            profile, rows = result[f"{part}_profile"], each * result["batch"]
            assert total(profile, "flops") == 2 * rows * 64 * 128
            assert total(profile, "bytes") == 2 * (64 * 128 + rows * (128 + 64))


def test_a_batch_counts_the_experts_that_it_is_expected_to_touch(tenon: Tenon) -> None:
    p = Program()
    weight = p.matrix("experts.{}", 16, 64, 128, storage=FP4_ROWS)
    y = p.contract(p.input("x", 128), weight, p.input("routes", 4, of="i32"))
    results = p.compile(tenon, {"y": y}).bench(batch=[1, 2, 64], prefill=0, decode=1)
    expert = 64 * (128 // 2 + 128 // 32)
    assert [result["bytes_per_step"] for result in results] == [4 * expert, 7 * expert, 16 * expert]


def test_attention_counts_the_rows_that_it_sees(tenon: Tenon) -> None:
    p = Program()
    x = p.input("x", 1, 64)
    views = [p.ring("window", x, 16), p.append("history", x, p.space("pairs", 2))]
    artifact = p.compile(tenon, {"y": p.attention(p.input("q", 4, 64), views, views)})
    (result,) = artifact.bench(depth=99, batch=2, prefill=30, decode=1, profile=True)
    assert result["bytes_per_step"] == 2 * (16 + 50) * 64 * 2
    assert total(result["decode_profile"], "stored_bytes") == result["bytes_per_step"]
    assert total(result["prefill_profile"], "stored_bytes") == 2 * (16 + 29 + 129 // 2) * 64 * 2
    pairs = sum(16 + (position + 1) // 2 for position in range(99, 129))
    assert total(result["prefill_profile"], "flops") == 2 * pairs * 4 * (4 * 64)


def test_the_trace_has_every_launch_of_the_profile(tenon: Tenon, tmp_path: Path) -> None:
    p = Program()
    y = p.linear(p.linear(p.input("x", 128), "up", 256), "down", 64)
    options = {"prefill": 0, "decode": 4, "peak_bandwidth": 2, "peak_flops": 1000}
    (result,) = p.compile(tenon, {"y": y}).bench(**options, profile=True, trace=tmp_path / "t.json")
    profile, events = result["decode_profile"], json.loads((tmp_path / "t.json").read_text())
    spans = [event for event in events["traceEvents"] if event["ph"] == "X"]
    assert len(spans) == 4 * total(profile, "launches")
    charged = sum(span["args"]["charged_us"] for span in spans)
    assert charged / 4e3 == pytest.approx(total(profile, "ms"))
    assert total(profile, "roofline_ms") == pytest.approx(total(profile, "bytes") / 2e6)
