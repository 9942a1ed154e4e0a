"""Where a ring's rows land, and what readers see while they do."""

import numpy as np
import pytest

from support.tenon import Tenon

from .program import Program, rows

WIDTH = 8


@pytest.mark.parametrize(
    ("capacity", "window", "schedule"),
    [
        pytest.param(1024, 1024, [1000, 100], id="across-the-end"),
        pytest.param(512, 512, [513], id="one-more-than-fits"),
        pytest.param(512, 512, [1024], id="twice-what-fits"),
        pytest.param(512, 512, [1537], id="three-laps"),
        pytest.param(512, 512, [37, 1024], id="from-the-middle"),
        pytest.param(512, 512, [509, 1, 1, 1, 1, 8, 8], id="short-steps-without-spare-slots"),
        pytest.param(512, 505, [509, 8, 9, 8, 1024, 1], id="steps-that-just-fit-in-place"),
    ],
)
def test_ring_holds_the_newest_rows(
    tenon: Tenon, capacity: int, window: int, schedule: list[int]
) -> None:
    p = Program()
    view = p.ring("ring", p.input("x", WIDTH, of="f32"), window, spare=capacity - window)
    artifact = p.compile(
        tenon, {"seen": p.op("history {}", view, to=rows(window, WIDTH, of="f32"))}
    )

    total = sum(schedule)
    x = np.arange(1, total * WIDTH + 1, dtype=np.float32).reshape(total, WIDTH)
    newest = np.arange(total - capacity, total)
    seen = np.pad(x, [(window - 1, 0), (0, 0)])[np.arange(total)[:, None] + np.arange(window)]
    # Two writers of one slot would finish in a different order from run to run.
    for _ in range(3):
        got = artifact.eval({"x": x}, steps=schedule, chunk=2048, caches=True)
        np.testing.assert_array_equal(got["seen"], seen)
        stored = got["caches.ring.0"].view(np.float32)
        np.testing.assert_array_equal(stored[newest % capacity], x[newest])
