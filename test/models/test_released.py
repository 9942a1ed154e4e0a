"""The released DeepSeek-V4.1-Flash compiles from its tensors' headers, on a small machine."""

import pytest

from support import configs
from support.tenon import Artifact, Tenon

pytestmark = pytest.mark.compiler

CONTEXT = 2**20


@pytest.fixture(scope="module")
def released(tenon: Tenon) -> Artifact:
    return tenon.compile_config(configs.preset("deepseek-v4.1-flash"))


def layers(numbers: range) -> list[str]:
    return [f"layers.{number}" for number in numbers]


def test_caches_and_their_owners(released: Artifact) -> None:
    caches = released.inspect(context=CONTEXT)["caches"]

    def with_row_bytes(size: int) -> list[tuple[str, int, list[str]]]:
        return [(c["owner"], c["ratio"], c["readers"]) for c in caches if c["row_bytes"] == size]

    assert with_row_bytes(528) == [(layer, 1, []) for layer in layers(range(40))]
    assert with_row_bytes(288) == [
        ("layers.2", 2, layers(range(3, 8))),
        ("layers.8", 2, layers(range(9, 14))),
        ("layers.14", 2, layers(range(15, 20))),
        ("layers.20", 1, layers(range(21, 40))),
    ]
    assert with_row_bytes(68) == [
        ("layers.2", 2, []),
        ("layers.8", 2, []),
        ("layers.14", 2, []),
        ("layers.20", 1, layers(range(24, 40, 4))),
    ]
    assert sum(cache["bytes"] for cache in caches if cache["kind"] == "append") == 890 * CONTEXT


def test_weights_stay_packed(released: Artifact) -> None:
    """The download has 510.3 GB, of which the draft head and the vision tower are 8.9."""
    report = released.inspect()
    stored = sum(weight["bytes"] for weight in report["weights"])
    assert stored == pytest.approx(501.4e9, abs=0.1e9)
    assert report["rank_weight_bytes"] == [pytest.approx(stored, rel=0.01)]


def test_scratch_does_not_grow_with_the_context(released: Artifact) -> None:
    """16,384 rows of scores for the whole context would take 32 GiB."""
    short, long = (released.inspect(context=n, chunk=16384)["memory"] for n in (16384, CONTEXT))
    assert long["arena"] == short["arena"]
    assert long["slab"] <= 256 * 2**20


def test_the_report_for_people(released: Artifact) -> None:
    report = released.tenon.call("inspect", released.path, context=CONTEXT)
    for fact in ("Caches", "layers.20", "288", "Kernels", f"Memory for 1 x {CONTEXT} tokens"):
        assert fact in report
