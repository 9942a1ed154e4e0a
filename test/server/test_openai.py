"""The official client against the server."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from support import tensors
from support.tenon import Artifact, Tenon

from .conftest import serving

openai = pytest.importorskip("openai")

NAME = "maker/model"
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": PARAMETERS}}]
QUESTION = [{"role": "user", "content": "Is it warm in 東京?"}]
ARGUMENTS = {"city": 'Tō"kyō\n'}
CALL = f"<tool_call>\n{json.dumps({'name': 'weather', 'arguments': ARGUMENTS})}\n</tool_call>"


@contextmanager
def client_of(artifact: Artifact, **options: object) -> Iterator["openai.OpenAI"]:
    with serving(artifact, alias=NAME, **options) as server:
        url = f"http://127.0.0.1:{server.port}/v1"
        http_client = openai.DefaultHttpxClient(trust_env=False)
        with openai.OpenAI(
            base_url=url, api_key="none", max_retries=0, http_client=http_client
        ) as client:
            yield client


class Scripted:
    """Qwen3's format, and replies that are set beforehand."""

    def __init__(self, tenon: Tenon, folder: Path) -> None:
        from text.formats import FORMATS

        self.tokenizer = FORMATS["qwen3"].save(folder)
        self.script = tensors.allocate(
            folder / "model.safetensors", {"script": np.zeros((2048, 2048), np.float32)}
        )["script"]
        source = Path(__file__).with_name("scripted.mlir")
        tenon.call("compile", source, "-o", folder / "m.tenon", weights=folder, target="cpu")
        self.artifact, self.folder = Artifact(tenon, folder / "m.tenon"), folder

    def say(self, reply: str, **request: object) -> None:
        with self.client() as client:
            start = client.chat.completions.create(
                model=NAME, max_tokens=0, **request
            ).usage.prompt_tokens
        ids = self.tokenizer.encode(reply + "<|im_end|>").ids
        self.script[np.arange(len(ids)) + start - 1, ids] = 100

    def client(self):
        return client_of(self.artifact, weights=self.folder, context=2048)


@pytest.mark.compiler
@pytest.mark.parametrize("streams", [False, True])
def test_a_round_trip_with_a_tool(tenon: Tenon, tmp_path: Path, streams: bool) -> None:
    model = Scripted(tenon, tmp_path)

    def ask(messages: list):
        with model.client() as client:
            if not streams:
                return client.chat.completions.create(
                    model=NAME, messages=messages, tools=TOOLS
                ).choices[0]
            # The client's own way to gather a stream.
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in client.chat.completions.create(
                model=NAME, messages=messages, tools=TOOLS, stream=True
            ):
                state.handle_chunk(chunk)
            return state.current_completion_snapshot.choices[0]

    model.say(f"<think>\nI should look.\n</think>\n\n{CALL}", messages=QUESTION, tools=TOOLS)
    choice = ask(QUESTION)
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.reasoning_content) == (
        "tool_calls",
        "I should look.",
    )
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", ARGUMENTS)

    messages = [
        *QUESTION,
        choice.message,
        {"role": "tool", "tool_call_id": call.id, "content": "31"},
    ]
    model.say("Yes: 31 °C 🙂", messages=messages, tools=TOOLS)
    choice = ask(messages)
    assert (choice.finish_reason, choice.message.content) == ("stop", "Yes: 31 °C 🙂")


@pytest.fixture(scope="module")
def client(deepseek: Artifact) -> Iterator["openai.OpenAI"]:
    with client_of(deepseek) as made:
        yield made


def test_models(client) -> None:
    assert (
        [model.id for model in client.models.list()] == [client.models.retrieve(NAME).id] == [NAME]
    )


def test_a_stream_joins_to_the_whole_reply(client) -> None:
    request = {"model": NAME, "messages": QUESTION, "max_completion_tokens": 200, "seed": 2**40}
    whole = client.chat.completions.create(**request)
    *chunks, last = client.chat.completions.create(
        **request, stream=True, stream_options={"include_usage": True}
    )
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        == whole.choices[0].message.content
    )
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason
    assert last.usage.total_tokens == whole.usage.total_tokens
    assert last.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens - 1
    assert client.chat.completions.create(**request | {"seed": 0}).choices != whole.choices


def test_stop_strings(client) -> None:
    request = {
        "model": NAME,
        "prompt": "Once",
        "max_tokens": 100,
        "seed": 1,
        "extra_body": {"ignore_eos": True},
    }
    text = client.completions.create(**request).choices[0].text
    # The first begins in the text, but never comes.
    stops = [text[5:9] + "never", text[40:47]]
    (choice,) = client.completions.create(**request, stop=stops).choices
    assert (choice.text, choice.finish_reason) == (text[: text.index(stops[1])], "stop")
    chunks = client.completions.create(**request, stop=stops, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == choice.text
    assert client.completions.create(**request, stop=text[-2:] + "never").choices[0].text == text


def test_logprobs_are_those_of_score(client, deepseek: Artifact) -> None:
    prompt = json.loads(deepseek.tenon.call("tokenize", deepseek.path, chat=True, prompt="Hi"))
    request = {
        "model": NAME,
        "max_tokens": 9,
        "seed": 1,
        "extra_body": {"return_token_ids": True, "ignore_eos": True},
    }
    messages = [{"role": "user", "content": "Hi"}]
    (chat,) = client.chat.completions.create(
        messages=messages, logprobs=True, top_logprobs=3, **request
    ).choices
    logits = deepseek.score(np.array(prompt + chat.token_ids[:-1]), last=9)["logits"].astype(float)
    want = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    drawn = want[np.arange(9), chat.token_ids]
    np.testing.assert_allclose([entry.logprob for entry in chat.logprobs.content], drawn, atol=1e-3)
    top = [[other.logprob for other in entry.top_logprobs] for entry in chat.logprobs.content]
    np.testing.assert_allclose(top, -np.sort(-want)[:, :3], atol=1e-3)
    (text,) = client.completions.create(prompt=prompt, logprobs=0, **request).choices
    np.testing.assert_allclose(text.logprobs.token_logprobs, drawn, atol=1e-3)
