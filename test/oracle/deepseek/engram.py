"""Engram: hashed n-gram rows, gated into the streams."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, normalizers
from torch import Tensor

from .config import Config
from .weights import Scope


def compressed_ids(tokenizer_file: Path, config: Config) -> Tensor:
    """Numbers the tokens so that those differing only in case, accents or spaces are the same."""
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    lone_space = "\ue000"  # Stands in for a token of white space alone, which would be trimmed.
    steps = normalizers.Sequence(
        [
            normalizers.NFKC(),
            normalizers.NFD(),
            normalizers.StripAccents(),
            normalizers.Lowercase(),
            normalizers.Replace(Regex(r"[ \t\r\n]+"), " "),
            normalizers.Replace(Regex(r"\A \z"), lone_space),
            normalizers.Strip(),
            normalizers.Replace(lone_space, " "),
        ]
    )
    numbers: dict[str | None, int] = {}
    result = []
    for token in range(config.vocab_size):
        text = tokenizer.decode([token], skip_special_tokens=False)
        key = (
            tokenizer.id_to_token(token) if "\ufffd" in text else steps.normalize_str(text) or text
        )
        result.append(numbers.setdefault(key, len(numbers)))
    if len(numbers) != config.engram_compressed_vocab_size:
        raise ValueError(
            f"{tokenizer_file} has {len(numbers)} compressed ids, "
            f"but the config says {config.engram_compressed_vocab_size}"
        )
    return torch.tensor(result)


def _primes_from(start: int) -> Iterator[int]:
    for number in itertools.count(max(start, 2)):
        if all(number % divisor for divisor in range(2, math.isqrt(number) + 1)):
            yield number


def primes(config: Config, layer: int) -> list[int]:
    """The size of each column's part of the layer's table."""
    columns = (config.engram_max_ngram_size - 1) * config.engram_n_heads
    first = config.engram_layer_ids.index(layer) * columns
    return list(itertools.islice(_primes_from(config.engram_vocab_size), first, first + columns))


def multipliers(config: Config, layer: int) -> list[int]:
    bound = (2**63 - 1) // config.engram_compressed_vocab_size // 2
    draws = np.random.default_rng(10007 * layer).integers(bound, size=config.engram_max_ngram_size)
    return [2 * int(draw) + 1 for draw in draws]


def table_rows(config: Config, layer: int, id_of_token: Tensor, tokens: Tensor) -> Tensor:
    """[tokens, columns]"""
    id_of_token = id_of_token.to(tokens.device)
    ids, padding = id_of_token[tokens], id_of_token[config.engram_pad_token_id]
    terms = [
        torch.cat([padding.expand(back), ids])[: len(ids)] * multiplier
        for back, multiplier in enumerate(multipliers(config, layer))
    ]
    hashes = torch.stack(list(itertools.accumulate(terms, torch.bitwise_xor))[1:], 1)
    sizes = torch.stack([ids.new_full((), prime) for prime in primes(config, layer)])
    return sizes.cumsum(0) - sizes + hashes.repeat_interleave(config.engram_n_heads, 1) % sizes


def update(scope: Scope, vectors: Tensor, rows: Tensor) -> Tensor:
    width = vectors.shape[-1]
    projected = scope.quantized_linear("wkv", scope.matrix("embed")[rows].flatten(1))
    projected = projected.reshape(len(vectors), -1, width)
    keys, value = projected[:, :-1], projected[:, -1:]

    match = (vectors * scope["q_weight"] * scope["k_weight"] * keys).sum(-1, keepdim=True)
    match = match * (width * scope.mean_square(vectors) * scope.mean_square(keys)).rsqrt()
    gate = match.abs().clamp_min(1e-6).sqrt().copysign(match).sigmoid()
    return scope.numerics.bf(vectors + gate * value)
