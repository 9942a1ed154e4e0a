"""Runs `tenon serve` on a free port of loopback, for benchmarks and tests."""

import http.client
import json
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Server:
    process: "subprocess.Popen[str]"
    port: int

    @contextmanager
    def request(
        self, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        """Leaving early hangs up."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("POST" if data else "GET", path, data, headers or {})
            with connection.getresponse() as response:
                yield response

    def call(
        self, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> tuple[int, Any]:
        with self.request(path, body, headers) as response:
            return response.status, json.load(response)

    def complete(self, prompt: object, count: int, **fields: object) -> Any:
        status, answer = self.call("/v1/completions", completion(prompt, count, **fields))
        assert status == 200, answer
        return answer

    def stream(self, prompt: object, count: int, **fields: object) -> Iterator[int]:
        """The token ids, as they arrive."""
        with self.request(
            "/v1/completions", completion(prompt, count, stream=True, **fields)
        ) as response:
            assert response.status == 200, response.read()
            for line in response:
                if line.startswith(b"data: {"):
                    yield from json.loads(line[6:])["choices"][0]["token_ids"]

    def metric(self, name: str) -> float:
        with self.request("/metrics") as response:
            (value,) = re.findall(rf"^tenon_{name} (.*)$", response.read().decode(), re.M)
        return float(value)


def completion(prompt: object, count: int, **fields: object) -> dict[str, object]:
    plain = {"temperature": 0, "ignore_eos": True, "return_token_ids": True}
    return {"prompt": prompt, "max_tokens": count} | plain | fields


@contextmanager
def serve(command: list[str]) -> Iterator[Server]:
    """Fails unless the server then ends cleanly."""
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            said = ""
            while not (found := re.search(r"^Serving .*:(\d+)$", said, re.M)):
                said += (line := process.stderr.readline())
                if not line:
                    raise RuntimeError(said)
            yield Server(process, int(found[1]))
        finally:
            process.terminate()
            said = process.communicate(timeout=120)[1]
    assert process.returncode == 0, said
