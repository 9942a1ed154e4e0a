"""What the tests of chat formats share: a tokenizer for all of them, and OpenAI's messages."""

import json
from pathlib import Path
from typing import Any

from tokenizers import CompiledTokenizer

from . import families

Message = dict[str, Any]

# As in the released tokenizers, some markers are special and some are not.
SPECIAL = """<|begin_of_text|> <|start_header_id|> <|end_header_id|> <|eot_id|> <|eom_id|>
    <|python_tag|> <|im_start|> <|im_end|> <bos> <start_of_turn> <end_of_turn> <|turn> <turn|>
    <|think|> <|channel> <channel|> <|tool> <tool|> <|tool_call> <tool_call|> <|tool_response>
    <tool_response|> <|"|> <｜begin▁of▁sentence｜> <｜end▁of▁sentence｜> 〈|EOS|〉"""
ORDINARY = """<think> </think> <tool_call> </tool_call> <tool_response> </tool_response> <｜User｜>
    <｜Assistant｜> ｜DSML｜ <｜latest_reminder｜> <assistant> </assistant>"""


def checkpoint(folder: Path, template: str = "", system_marker: bool = True) -> CompiledTokenizer:
    """DeepSeek's `system_marker` is what tells V4.1 from V4."""
    description = families.add_tokens(families.llama3(), *SPECIAL.split(), special=True)
    families.add_tokens(description, *ORDINARY.split(), *["<｜System｜>"] * system_marker)
    description["added_tokens"] = list({t["id"]: t for t in description["added_tokens"]}.values())
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    return families.save(description, folder)


def dumps(value: object, **options: Any) -> str:
    return json.dumps(value, **{"ensure_ascii": False} | options)


def tool(name: str, **properties: object) -> str:
    parameters = {"type": "object", "properties": properties}
    return dumps({"type": "function", "function": {"name": name, "parameters": parameters}})


def system(content: str) -> Message:
    return {"role": "system", "content": content}


def user(content: str) -> Message:
    return {"role": "user", "content": content}


def call(name: str, arguments: object, id_: str = "") -> dict[str, Any]:
    text = arguments if isinstance(arguments, str) else dumps(arguments)
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": text}}


def assistant(content: str, *calls: dict[str, Any], reasoning: str = "") -> Message:
    optional = {"tool_calls": list(calls), "reasoning_content": reasoning}
    return {"role": "assistant", "content": content} | {k: v for k, v in optional.items() if v}


def result(content: str, id_: str = "") -> Message:
    return {"role": "tool", "content": content, "tool_call_id": id_}
