"""A full context is told apart from the other ways for a reply to end."""

import pytest

from support import configs
from support.expected import Expected
from support.tenon import RefusalError, Tenon

from .conftest import Tiny

CONTEXT = 64
models = pytest.mark.parametrize("name", ["llama", "gemma3", "deepseek-owners"])


@models
@pytest.mark.parametrize("length", [40, CONTEXT - 1, CONTEXT])
def test_a_reply_stops_at_the_context(tiny: Tiny, name: str, length: int) -> None:
    artifact, prompt = tiny.native(name), Expected.load(name).tokens[:length]
    reply = artifact.run(prompt, 100, context=CONTEXT)
    assert (reply["prompt_tokens"], reply["stop"]) == (length, "context")
    assert reply["tokens"] == artifact.run(prompt, 100)["tokens"][: CONTEXT - length]


@models
def test_every_position_of_the_context_can_be_scored(tiny: Tiny, name: str) -> None:
    want = Expected.load(name)
    got = tiny.exact(name).score(want.tokens[:CONTEXT], context=CONTEXT, steps=[60, 1])
    want.check_exact(got, CONTEXT)


def test_a_prompt_that_is_too_long_is_refused_with_both_numbers(tiny: Tiny) -> None:
    artifact, prompt = tiny.native("llama"), Expected.load("llama").tokens[: CONTEXT + 1]
    with pytest.raises(RefusalError, match=rf"\b{CONTEXT + 1} tokens.*\b{CONTEXT}\b"):
        artifact.run(prompt, 1, context=CONTEXT)
    with pytest.raises(RefusalError, match=rf"\b{CONTEXT + 1} tokens.*\b{CONTEXT}\b"):
        artifact.score(prompt, context=CONTEXT, steps=1)


def test_the_other_stops_have_other_names(tenon: Tenon) -> None:
    config = configs.tiny("llama")
    artifact = tenon.compile_config(config | {"eos_token_id": list(range(config["vocab_size"]))})
    prompt = Expected.load("llama").tokens[:10]
    ended = artifact.run(prompt, 5, ignore_eos=False)
    assert (len(ended["tokens"]), ended["stop"]) == (1, "eos")
    cut = artifact.run(prompt, 5)
    assert (len(cut["tokens"]), cut["stop"]) == (5, "length")
