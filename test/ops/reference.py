"""The ops in NumPy. Arithmetic is float64, and every rounding is written out."""

import ml_dtypes
import numpy as np

from support.tensors import BF16, E4M3, Array, Tensors

from .program import FP4_FINE_ROWS, FP8_ROWS

E2M1 = np.dtype(ml_dtypes.float4_e2m1fn)


def wide(x: Array) -> Array:
    return x.astype(np.float64)


def bf(x: Array) -> Array:
    return wide(x.astype(BF16))


def round_trip(x: Array, format: str = FP8_ROWS) -> Array:
    element, limit = (E4M3, 448) if format == FP8_ROWS else (E2M1, 6)
    blocks = wide(x).reshape(*x.shape[:-1], -1, 16 if format == FP4_FINE_ROWS else 32)
    scale = np.abs(blocks).max(-1, keepdims=True) / limit
    if format == FP4_FINE_ROWS:
        scale = wide(scale.clip(2.0**-9, 448).astype(E4M3))
    else:
        floor = 1e-4 / limit if format == FP8_ROWS else 2.0**-126
        scale = 2 ** np.ceil(np.log2(np.maximum(scale, floor)))
    codes = (blocks / scale).clip(-limit, limit).astype(element)
    return wide(wide(codes) * scale).reshape(x.shape)


def matrix(weights: Tensors, name: str) -> Array:
    codes = weights[f"{name}.weight"]
    if f"{name}.scale" not in weights:
        return wide(codes)
    if codes.dtype == np.int8:
        pairs = codes.view(np.uint8)
        codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(len(pairs), -1).view(E2M1)
    scales = wide(weights[f"{name}.scale"])
    if len(scales) != len(codes):
        scales = scales.repeat(32, 0)[: len(codes)]
    return wide(codes) * scales.repeat(32, 1)


def contract(x: Array, weights: Tensors, name: str, routes: Array | None = None) -> Array:
    """Dense, grouped or routed, as the shapes say. The sums are not rounded."""
    x = wide(x)
    if routes is None:
        weight = matrix(weights, name)
        groups = x.shape[1] // weight.shape[1]
        parts = zip(np.split(x, groups, 1), np.split(weight, groups), strict=True)
        return np.concatenate([part @ own.T for part, own in parts], 1)
    picks = np.broadcast_to(x.reshape(len(x), -1, x.shape[-1]), (*routes.shape, x.shape[-1]))
    result = np.zeros((*routes.shape, len(weights[f"{name.format(0)}.weight"])))
    for expert in np.unique(routes):
        result[routes == expert] = picks[routes == expert] @ matrix(weights, name.format(expert)).T
    return result


def norm(x: Array, weight: Array) -> Array:
    return bf(wide(weight) * wide(x) / np.sqrt(np.square(wide(x)).mean(-1, keepdims=True) + 1e-20))


def attend(q: Array, keys: Array, values: Array, sink: Array | None = None) -> Array:
    """One row: `q` is [heads, width], and `keys` and `values` are [count, groups, width]."""
    heads, width = q.shape
    grouped = wide(q).reshape(keys.shape[1], -1, width)
    logits = grouped @ wide(keys).transpose(1, 2, 0) / np.sqrt(width)
    peak = logits.max(-1, keepdims=True)
    shares = np.exp(logits - peak)
    total = shares.sum(-1, keepdims=True)
    if sink is not None:
        total += np.exp(sink.reshape(peak.shape) - peak)
    return bf(bf(shares) @ wide(values).transpose(1, 0, 2) / total).reshape(heads, width)


def index_scores(q: Array, weights: Array, keys: Array) -> Array:
    """One row: `q` is [heads, width], and `keys` [count, width]."""
    return bf(bf(np.maximum(bf(wide(q) @ wide(keys).T), 0) * wide(weights)[:, None]).sum(0))


def padded(x: Array, width: int, fill: float) -> Array:
    return np.pad(x, (0, width - len(x)), constant_values=fill)


def top_k(scores: Array, count: int, block: int = 1) -> Array:
    """One row, by a full sort of its visible scores. A choice of blocks keeps the newest."""
    scores = wide(scores)
    scores = np.where(np.isfinite(scores), scores, -np.inf)
    if block > 1 and len(scores):
        scores = padded(scores, -(-len(scores) // block) * block, -np.inf).reshape(-1, block).max(1)
        scores[-1] = np.inf
    best = np.argsort(-scores, kind="stable")[:count]
    return padded(np.sort(best[scores[best] > -np.inf]), count, -1).astype(np.int32)
