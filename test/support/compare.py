"""Comparisons that say which row is wrong."""

import numpy as np

from .tensors import Array


def row_errors(got: Array, want: Array) -> Array:
    """|got - want| / |want| over the last axis. A row that should be zero must be zero."""
    assert got.shape == want.shape
    got, want = got.astype(np.float64), want.astype(np.float64)
    assert np.isfinite(got).all(), f"not finite at {np.argwhere(~np.isfinite(got))[0]}"
    distance, size = np.linalg.norm(got - want, axis=-1), np.linalg.norm(want, axis=-1)
    errors: Array = distance / np.maximum(size, 1e-100)
    return errors


def assert_within(errors: Array, worst: float, median: float | None = None, what: str = "") -> None:
    over = np.argwhere(~(errors <= worst))
    assert not len(over), (
        f"{what}: {len(over)} of {errors.size} rows are over {worst:g}, the first at {over[0]}; "
        f"the worst is {errors.max():.3g} and the median {np.median(errors):.3g}"
    )
    if median is not None:
        assert np.median(errors) <= median, f"{what}: the median is {np.median(errors):.3g}"


def assert_close(
    got: Array, want: Array, worst: float, median: float | None = None, what: str = ""
) -> None:
    assert_within(row_errors(got, want), worst, median, what)


def assert_same_bits(got: Array, want: Array, what: str = "") -> None:
    np.testing.assert_array_equal(
        np.ascontiguousarray(got).view(np.uint8), np.ascontiguousarray(want).view(np.uint8), what
    )
