"""Engram's compressed vocabulary, and synthetic tokenizers."""

import json

import pytest
from safetensors import safe_open
from tokenizers import Tokenizer

from .families import RARE_TEXTS, TEXTS, add_tokens, describe, in_bytes

# The tokens of a group share an id.
GROUPS = [
    ["the", " The", "THE\n", "\u00a0thé\u3000", "ｔｈｅ"],
    [" ", "\t", "\r\n", "  \n ", "\u00a0", "\ue000"],
    ["a b", "a \t\nb", "a\ue000b"],
    ["σ", "Σ"],
    ["ς"],
    ["ß"],
    ["ss"],
    ["fi", "ﬁ", "Fİ"],
    ["क", "का"],
    # Nothing is left of these, so each keeps its own text.
    ["\u0301"],
    ["\u0302"],
    ["\x0b"],
    ["a\ufffd"],
    ["A\ufffd"],
]


def test_what_compression_joins(driver, tmp_path):
    spellings = [in_bytes(text) for group in GROUPS for text in group]
    spellings += ["ä", "Ä"]  # Each is the first byte of a longer character.
    description = add_tokens(describe(spellings), "<｜User｜>", "<|user|>", special=True)
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))

    count = len(GROUPS)
    ids = [number for number, group in enumerate(GROUPS) for _ in group]
    assert driver.ask(tmp_path, compress=True) == {
        "ids": [*ids, count, count + 1, count + 2, count + 2],
        "count": count + 3,
    }


@pytest.mark.parametrize("case", ["deepseek-v41-small", "deepseek-v41-wide"])
def test_conformance_map(case, driver, conformance):
    folder = conformance / case
    with safe_open(folder / "taps.safetensors", "numpy") as taps:
        assert (
            driver.ask(folder, compress=True)["ids"] == taps.get_tensor("engram.token_map").tolist()
        )


def ids_of(tokenizer):
    """The library lists an added token that is not ASCII under two spellings."""
    return set(tokenizer.get_vocab().values())


def synthesize(driver, folder, size, compressed=None):
    text = driver.ask(folder, synthesize=size, compressed=compressed)
    (folder / "tokenizer.json").write_text(text, encoding="utf-8")
    return Tokenizer.from_str(text).compile()


@pytest.mark.parametrize(
    ("size", "compressed"), [(129280, 99092), (512, 401), (384, 311), (256, 227), (999, 230)]
)
def test_synthetic_tokenizer_compresses_as_asked(size, compressed, driver, tmp_path):
    tokenizer = synthesize(driver, tmp_path, size, compressed)
    assert driver.ask(tmp_path, compress=True)["count"] == compressed
    assert ids_of(tokenizer) == set(range(size))
    text = "".join(TEXTS + RARE_TEXTS)
    ids = driver.ask(tmp_path, encode=text)
    assert ids == tokenizer.encode(text).ids
    assert tokenizer.decode(ids) == text


@pytest.mark.parametrize("size", [100, 256, 257, 1000])
def test_synthetic_tokenizer_has_the_size(size, driver, tmp_path):
    assert ids_of(synthesize(driver, tmp_path, size)) == set(range(size))


@pytest.mark.parametrize("name", ["chatml", "llama3", "gemma", "deepseek"])
def test_synthetic_tokenizer_can_chat(name, driver, tmp_path):
    tokenizer = synthesize(driver, tmp_path, 384, 311)
    answer = driver.ask(tmp_path, chat=[{"role": "user", "content": "Hello"}], format=name)
    assert "Hello" in tokenizer.decode(answer["ids"])


@pytest.mark.parametrize("compressed", [226, 484])
def test_impossible_count_is_refused(compressed, driver, tmp_path):
    error = driver.refusal(tmp_path, synthesize=512, compressed=compressed)
    assert f"512 tokens that compress to {compressed}" in error
