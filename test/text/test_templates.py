"""Random conversations against the makers' own templates, which are not in the repository.

TENON_TEMPLATES names a folder of `NAME.jinja` files. A `NAME.json` beside one is its tokenizer.
"""

import json
import os
import random
import re
import time
from functools import partial
from pathlib import Path

import jinja2.ext
import jinja2.sandbox
import pytest

from . import chats, families
from .chats import assistant, call, dumps, result, system, user

FOLDER = os.environ.get("TENON_TEMPLATES")
PATHS = sorted(Path(FOLDER).glob("*.jinja")) if FOLDER else []
BOS = {
    "<｜User｜>": "<｜begin▁of▁sentence｜>",
    "<start_of_turn>": "<bos>",
    "<|turn>": "<bos>",
    "": "<|begin_of_text|>",
}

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


def compile_template(source):
    """As transformers does."""

    def raise_exception(message):
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = dumps
    environment.globals |= {"raise_exception": raise_exception, "strftime_now": time.strftime}
    environment.globals["bos_token"] = next(bos for key, bos in BOS.items() if key in source)
    # These tags only mark what the assistant wrote.
    source = re.sub(r"(\{%-? *)generation", r"\1if true", source)
    return environment.from_string(re.sub(r"(\{%-? *)endgeneration", r"\1endif", source))


def render(template, request):
    messages = json.loads(json.dumps(request["chat"]))
    for message in messages:
        for entry in message.get("tool_calls", []):
            entry["function"]["arguments"] = json.loads(entry["function"]["arguments"])
    variables = {"tools": [json.loads(tool) for tool in request.get("tools", [])] or None}
    if "thinking" in request:
        variables |= dict.fromkeys(["thinking", "enable_thinking"], request["thinking"])
    if "effort" in request:
        variables["reasoning_effort"] = request["effort"]
    return template.render(messages=messages, add_generation_prompt=True, **variables)


@pytest.mark.skipif(not FOLDER, reason="TENON_TEMPLATES does not name a folder of chat templates")
@pytest.mark.parametrize("path", PATHS or [None], ids=lambda path: path and path.stem)
def test_ids_are_the_templates_or_refused(path, driver, tmp_path):
    source = path.read_text(encoding="utf-8")
    tokenizer = chats.checkpoint(tmp_path, source)
    if (own := path.with_suffix(".json")).exists():
        tokenizer = families.save(json.loads(own.read_text(encoding="utf-8")), tmp_path)
    rng = random.Random(0)
    requests = [random_request(rng) for _ in range(300)]
    answers = driver.ask_all(tmp_path, requests)
    if all("error" in answer for answer in answers):
        pytest.skip(answers[0]["error"])

    template = compile_template(source)
    spell = partial(tokenizer.decode, skip_special_tokens=False)
    for request, answer in zip(requests, answers, strict=True):
        if "error" not in answer:
            ids = tokenizer.encode(render(template, request), add_special_tokens=False).ids
            # A difference is easier to read in the texts.
            assert spell(answer["ids"]) == spell(ids), request
            assert answer["ids"] == ids, request
        elif "this model's chat format" not in answer["error"]:
            # It is not a feature that the format lacks, so the template must refuse it too.
            with pytest.raises(jinja2.TemplateError):
                render(template, request)
