"""Tenon's prompts against Jinja's, on random conversations and on templates that only look known.

The makers' templates are not in the repository. TENON_TEMPLATES may name a folder of `NAME.jinja`
files. A `NAME.json` beside one is its tokenizer.
"""

import json
import os
import random
from functools import partial
from pathlib import Path

import jinja2
import pytest

from . import chats, families
from .chats import assistant, call, dumps, result, system, user
from .formats import FORMATS
from .reference import render

FOLDER = os.environ.get("TENON_TEMPLATES")
PATHS = sorted(Path(FOLDER).glob("*.jinja")) if FOLDER else []

TEXTS = [*families.TEXTS[:9], *families.RARE_TEXTS, 'a "quote", a \\ and {} {0}', "Yes.", "\nNo.\n"]
VALUES = [*TEXTS, "12", 0, -7, 2**63, 1.0, 0.1, 1e15, 1e16, 2.5e-5, -0.0, True, None, [], {}]
VALUES += [[1, "two", [None, False]], {"b": {"Z": 1, "y": "é"}, "A": [{}]}]
SCHEMAS = [
    {},
    {"type": "string", "description": 'A "name"\non two lines', "enum": ["b", "a"]},
    {"type": "integer", "minimum": 0.5, "nullable": True},
    {"type": ["string", "null"]},
    {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
    {"type": "array"},
    {"type": "array", "items": {"type": ["string", "number"], "default": None, "x": {"k": 1}}},
    {"type": "array", "items": {"type": "object", "properties": {"a": {}}, "required": ["a"]}},
    {"type": "object", "additionalProperties": False, "description": "Anything"},
    {"type": "object", "properties": {"type": {"type": "string"}, "n": {}}, "required": ["n"]},
]
KEYS = ["path", "Query", "type", "description", "été", "n"]


def random_tool(rng, name):
    properties = {key: rng.choice(SCHEMAS) for key in rng.sample(KEYS, rng.randrange(4))}
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:2]}
    parameters = {key: value for key, value in parameters.items() if rng.random() < 0.9}
    function = {"description": rng.choice(TEXTS), "parameters": parameters}
    function = {key: value for key, value in function.items() if rng.random() < 0.9}
    return dumps({"type": "function", "function": {"name": name} | function})


def random_request(rng):
    def text():
        return rng.choice(TEXTS)

    def thought():
        return rng.choice(["", text()])

    def calls_and_results():
        ids = [f"id{rng.randrange(10**6)}" for _ in range(rng.choice([1, 1, 1, 2, 3]))]
        calls = []
        for id_ in ids:
            arguments = {key: rng.choice(VALUES) for key in rng.sample(KEYS, rng.randrange(4))}
            calls.append(call(rng.choice(["find", "run"]), arguments, id_))
        rng.shuffle(ids)
        return [assistant(thought(), *calls, reasoning=thought())] + [
            result(text(), id_) for id_ in ids
        ]

    uses_tools, is_odd = rng.random() < 0.6, rng.random() < 0.4
    messages = [system(text())] * rng.randrange(2)
    for _ in range(rng.randrange(1, 4)):
        messages.append(user(text()))
        if is_odd:
            extra = [user(text()), system(text()), assistant(text(), reasoning=thought())]
            messages += rng.sample(extra, rng.randrange(3))
        for _ in range(rng.randrange(3) * uses_tools):
            messages += calls_and_results()
        messages += [assistant(text(), reasoning=thought())] * (not is_odd or rng.random() < 0.7)
    while messages[-1]["role"] == "assistant" or (
        messages[-1]["role"] == "system" and messages[-2]["role"] == "assistant"
    ):
        messages.pop()

    request = {"chat": messages, "may_fail": True}
    if uses_tools and rng.random() < 0.8:
        request["tools"] = [random_tool(rng, name) for name in ["find", "run"][rng.randrange(2) :]]
    request |= rng.choice([{}, {}, {"thinking": False}, {"thinking": True}])
    if request.get("thinking") and rng.random() < 0.3:
        request["effort"] = rng.choice(["low", "high", "max"])
    return request


def compare(source, tokenizer, driver, folder):
    """Checks the prompts that Tenon gives, and returns the errors in which it blames `source`."""
    rng = random.Random(0)
    requests = [random_request(rng) for _ in range(300)]
    spell = partial(tokenizer.decode, skip_special_tokens=False)
    blamed = []
    for request, answer in zip(requests, driver.ask_all(folder, requests), strict=True):
        if "error" not in answer:
            ids = tokenizer.encode(render(source, request), add_special_tokens=False).ids
            # A difference is easier to read in the texts.
            assert spell(answer["ids"]) == spell(ids), request
            assert answer["ids"] == ids, request
        elif "cannot chat with this model" in answer["error"]:
            blamed.append((request, answer["error"]))
        elif "this model's chat format" not in answer["error"]:
            # It is not a feature that the format lacks, so the template must refuse it too.
            with pytest.raises(jinja2.TemplateError):
                render(source, request)
    return blamed


@pytest.mark.parametrize("name", [name for name in FORMATS if FORMATS[name].template])
def test_own_templates_are_followed(name, driver, tmp_path):
    blamed = compare(FORMATS[name].template, FORMATS[name].save(tmp_path), driver, tmp_path)
    # The template for Gemma 4 knows only simple schemas.
    assert not [error for request, error in blamed if "gemma" not in name or "tools" not in request]


@pytest.mark.parametrize("name", [name for name in FORMATS if FORMATS[name].template])
def test_a_template_saved_on_windows_is_the_same(name, driver, tmp_path):
    rng = random.Random(0)
    requests = [random_request(rng) for _ in range(30)]
    FORMATS[name].save(tmp_path)
    answers = driver.ask_all(tmp_path, requests)
    assert any("ids" in answer for answer in answers)
    path = tmp_path / "chat_template.jinja"
    path.write_text(FORMATS[name].template, encoding="utf-8-sig", newline="\r\n")
    assert driver.ask_all(tmp_path, requests) == answers


@pytest.mark.skipif(not FOLDER, reason="TENON_TEMPLATES does not name a folder of chat templates")
@pytest.mark.parametrize("path", PATHS or [None], ids=lambda path: path and path.stem)
def test_ids_are_the_templates_or_refused(path, driver, tmp_path):
    source = path.read_text(encoding="utf-8")
    tokenizer = chats.checkpoint(tmp_path, source)
    if (own := path.with_suffix(".json")).exists():
        tokenizer = families.save(json.loads(own.read_text(encoding="utf-8")), tmp_path)
    if blamed := compare(source, tokenizer, driver, tmp_path):
        pytest.skip(f"{path.stem}, {len(blamed)} times: {blamed[0][1]}")


LOOK_ALIKES = {
    "drops-an-empty-system-message": (
        "qwen3",
        ("{% for m in turns %}", "{% for m in turns if m.content or m.role != 'system' %}"),
        {"chat": [system(""), user("Q")]},
    ),
    "drops-a-later-system-message": (
        "qwen2.5",
        ("else 0:] %}", "else 0:] if m.role != 'system' %}"),
        {"chat": [user("Q"), system("S"), user("Q")]},
    ),
    "obeys-a-word-in-a-message": (
        "qwen3",
        ("is false }}", "is false or '/quick' in turns[-1].content }}"),
        {"chat": [user("Q /quick")]},
    ),
    "rewrites-a-reply": (
        "llama3.1",
        ("m.content | trim }}\n  {%- endif", "m.content | trim | replace('**', '') }}{%- endif"),
        {"chat": [user("Q"), assistant("**A**"), user("Q")]},
    ),
    "opens-a-turn-for-each-reply": (
        "gemma4",
        (" if state.previous != m.role", ""),
        {"chat": [user("Q"), assistant("", call("f", {})), result("T"), assistant("A"), user("Q")]},
    ),
    "ignores-the-switch": (
        "laguna",
        ("{{ '<think>' if thinks else '</think>' }}", "<think>"),
        {"chat": [user("Q")], "thinking": False},
    ),
    "unwraps-tools": (
        "laguna-lines",
        ("tools | map(", "tools | map(attribute='function') | map("),
        {"chat": [user("Q")], "tools": [chats.tool("f")]},
    ),
}


@pytest.mark.parametrize("change", LOOK_ALIKES)
def test_a_look_alike_is_refused_where_it_differs(change, driver, tmp_path):
    name, (old, new), request = LOOK_ALIKES[change]
    source = FORMATS[name].template.replace(old, new)
    assert render(source, request) != render(FORMATS[name].template, request)
    tokenizer = chats.checkpoint(tmp_path, source)
    assert "departs from the format that Tenon knows" in driver.refusal(tmp_path, **request)

    plain = {"chat": [user("Q")]}
    ids = tokenizer.encode(render(source, plain), add_special_tokens=False).ids
    assert driver.ask(tmp_path, **plain)["ids"] == ids


def test_a_refusal_shows_the_difference(driver, tmp_path):
    chats.checkpoint(tmp_path, "é" * 30 + FORMATS["qwen3"].template)
    assert (
        f'it writes "{"é" * 20}" where Tenon would write "<|im_start|>user\\nHello<|im_end|>'
        in driver.refusal(tmp_path, chat=[user("Q")])
    )


def test_a_wrapped_result_is_no_new_request(driver, tmp_path):
    tokenizer = FORMATS["qwen3"].save(tmp_path)
    chat = [user("Q"), assistant("A", reasoning="Hm"), user("<tool_response>T</tool_response>")]
    assert "Hm" in tokenizer.decode(driver.ask(tmp_path, chat=chat)["ids"])
