"""`tenon run --chat` over several turns."""

import json
import os
import pty
import select
import signal
import subprocess
import termios
import time
from collections.abc import Callable
from pathlib import Path

from support.tenon import SEED, Artifact

from .conftest import serving


def chat(artifact: Artifact, count: int) -> list[str]:
    artifact.tenon.done_compiling()
    return artifact.tenon.command(
        "run", artifact.path, "-n", count, chat=True, random_weights=SEED, context=100_000
    )


def test_turns_build_on_each_other(deepseek: Artifact) -> None:
    lines = ["Hello", "And 你好?"]
    done = subprocess.run(
        chat(deepseek, 20),
        input="\r\n\n".join(["Oops", "/clear", *lines]).encode(),
        capture_output=True,
        check=True,
    )
    messages = []
    with serving(deepseek) as server:
        for line in lines:
            messages.append({"role": "user", "content": line})
            request = {"messages": messages, "max_tokens": 20, "temperature": 0}
            messages.append(
                server.call("/v1/chat/completions", request)[1]["choices"][0]["message"]
            )
    assert done.stdout.decode().endswith(
        "".join(reply["content"] + "\n" for reply in messages[1::2])
    )


def test_a_saved_chat_takes_another_turn(deepseek: Artifact, tmp_path: Path) -> None:
    tenon, file = deepseek.tenon, tmp_path / "state"
    tenon.done_compiling()
    options = {
        "chat": True,
        "json": True,
        "random_weights": SEED,
        "context": 4096,
        "save_state": file,
    }
    first = json.loads(tenon.call("run", deepseek.path, "-n", 5, prompt="One", **options))
    tenon.call("run", deepseek.path, "-n", 0, prompt="Two", load_state=file, **options)
    one, two = (
        json.loads(tenon.call("tokenize", deepseek.path, chat=True, prompt=text))
        for text in ("One", "Two")
    )
    # The end of the reply stands where a first turn has its BOS.
    want = [*one, *first["tokens"], 1, *two[1:]]
    assert memoryview(file.read_bytes()[64 : 64 + 4 * len(want)]).cast("i").tolist() == want


def test_ctrl_c_stops_only_the_reply(deepseek: Artifact) -> None:
    terminal, other_end = pty.openpty()

    def read_until(done: Callable[[bytes], bool]) -> None:
        shown, deadline = b"", time.monotonic() + 60
        while not done(shown):
            assert time.monotonic() < deadline, shown[-200:]
            if select.select([terminal], [], [], 0.01)[0]:
                shown += os.read(terminal, 65536)

    def is_editing(shown: bytes) -> bool:
        return shown.endswith(b"> ") and not termios.tcgetattr(other_end)[3] & termios.ICANON

    command = [*chat(deepseek, -1), "--ignore-eos"]
    with subprocess.Popen(command, stdin=other_end, stdout=other_end, stderr=other_end) as process:
        try:
            for _ in range(2):
                read_until(is_editing)
                os.write(terminal, b"Hello\n")
                read_until(lambda shown: len(shown) > 50)
                process.send_signal(signal.SIGINT)
            read_until(is_editing)
            os.write(terminal, b"\x04")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(terminal)
            os.close(other_end)
