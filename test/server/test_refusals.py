"""What the server cannot honour is refused by name, and it goes on serving."""

import socket
from collections.abc import Iterator

import pytest

from client import Server, completion
from support import configs
from support.tenon import Artifact, RefusalError, Tenon

from .conftest import serving

CHAT = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
TOOL = {"type": "function", "function": {"name": "f", "strict": True}}


@pytest.fixture(scope="module")
def server(deepseek: Artifact) -> Iterator[Server]:
    with serving(deepseek, max_body_bytes="1MiB") as started:
        yield started


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"n": 2}, "n"),
        ({"frequency_penalty": 0.5}, "frequency_penalty"),
        ({"logit_bias": {"5": 1}}, "logit_bias"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [TOOL]}, "tools[0].function.strict"),
        ({"min_p": 0.1}, "min_p"),
        ({"temperature": -1}, "temperature"),
        ({"max_tokens": 1.5}, "max_tokens"),
        ({"max_tokens": 2**64 - 1}, "max_tokens"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"stop": [""]}, "stop"),
        ({"stream_options": {"novel": 1}}, "stream_options.novel"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "robot", "content": ""}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "messages[0].content[0].type"),
    ],
)
def test_chat_fields(server: Server, fields: dict, name: str) -> None:
    status, answer = server.call("/v1/chat/completions", CHAT | fields)
    assert (status, answer["error"]["param"]) == (400, name)


def test_neutral_values_are_taken(server: Server) -> None:
    neutral = {"n": 1, "presence_penalty": 0.0, "tools": [], "audio": None, "user": "a"}
    assert server.call("/v1/chat/completions", CHAT | neutral)[0] == 200


@pytest.mark.parametrize("prompt", [[], [384], [-1], [1.5], ["a", "b"], None])
def test_prompts(server: Server, prompt: object) -> None:
    status, answer = server.call("/v1/completions", completion(prompt, 1))
    assert (status, answer["error"]["param"]) == (400, "prompt")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"prompt": ', 400, "not JSON"),
        (b'{"prompt": "\xff"}', 400, "not JSON"),
        (b"[1]", 400, "must be a JSON object"),
        (b"[" * 500_000, 400, "nested more than 64"),
        ({str(i): 0 for i in range(50_000)}, 400, "more than 1024 members"),
        (b" " * 2_000_000, 413, "limit of 1048576 bytes"),
        ({"model": "other", "prompt": "a"}, 404, "'other' is not here"),
    ],
    ids=["cut", "bytes", "list", "deep", "wide", "large", "model"],
)
def test_bodies(server: Server, body: object, status: int, cause: str) -> None:
    got, answer = server.call("/v1/completions", body)
    assert got == status
    assert cause in answer["error"]["message"]
    assert server.call("/health") == (200, {"status": "ok"})


def test_what_is_not_an_endpoint(server: Server) -> None:
    assert server.call("/v1/embeddings", {"input": "a"})[0] == 404
    assert server.call("/v1/completions")[0] == 405
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"Hello\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 400"


@pytest.mark.parametrize("headers", [{"Origin": "https://example.com"}, {"Host": "example.com"}])
def test_a_web_page_is_not_a_local_client(server: Server, headers: dict) -> None:
    assert server.call("/v1/chat/completions", CHAT, headers)[0] == 403


def test_an_api_key(deepseek: Artifact, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TENON_API_KEY", "sesame")
    with serving(deepseek) as server:
        for path in ("/v1/models", "/metrics"):
            assert server.call(path)[0] == 401
        assert server.call("/v1/models", headers={"Authorization": "Bearer sesam"})[0] == 401
        assert server.call("/v1/models", headers={"Authorization": "Bearer sesame"})[0] == 200
        assert server.call("/health")[0] == 200


def test_addresses(tenon: Tenon, deepseek: Artifact, server: Server) -> None:
    with pytest.raises(RefusalError, match="needs an API key"):
        tenon.call("serve", deepseek.path, host="0.0.0.0", port=0)
    with pytest.raises(RefusalError, match="already in use"):
        tenon.call("serve", deepseek.path, port=server.port)


def test_a_model_without_a_tokenizer(tenon: Tenon) -> None:
    with serving(tenon.compile_config(configs.tiny("llama"))) as server:
        assert "no tokenizer" in server.call("/v1/chat/completions", CHAT)[1]["error"]["message"]
        assert (
            "no tokenizer" in server.call("/v1/completions", {"prompt": "a"})[1]["error"]["message"]
        )
