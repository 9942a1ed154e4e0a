"""Jinja as transformers sets it up."""

import json
import re
import time
from functools import cache
from typing import Any

import jinja2.ext
import jinja2.sandbox

from .chats import dumps

BOS = {
    "<｜User｜>": "<｜begin▁of▁sentence｜>",
    "<start_of_turn>": "<bos>",
    "<|turn>": "<bos>",
    "": "<|begin_of_text|>",
}


@cache
def compile_template(source: str) -> jinja2.Template:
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


def render(source: str, request: dict[str, Any]) -> str:
    """`request` is one for Driver.cpp."""
    messages = json.loads(json.dumps(request["chat"]))
    for message in messages:
        for entry in message.get("tool_calls", []):
            entry["function"]["arguments"] = json.loads(entry["function"]["arguments"])
    variables = {"tools": [json.loads(tool) for tool in request.get("tools", [])] or None}
    if "thinking" in request:
        variables |= dict.fromkeys(["thinking", "enable_thinking"], request["thinking"])
    if "effort" in request:
        variables["reasoning_effort"] = request["effort"]
    return compile_template(source).render(
        messages=messages, add_generation_prompt=True, **variables
    )
