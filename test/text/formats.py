"""Each format with tools. The templates have the phrases by which Tenon tells their variants."""

from dataclasses import dataclass
from pathlib import Path

from tokenizers import CompiledTokenizer

from . import chats


@dataclass(frozen=True)
class Format:
    template: str = ""
    system_marker: bool = True
    thinks: bool = True

    def save(self, folder: Path) -> CompiledTokenizer:
        return chats.checkpoint(folder, self.template, self.system_marker)


def template(name: str, **settings: object) -> str:
    """A file of `templates/`, with the `settings` in place of its `$names`."""
    text = (Path(__file__).with_name("templates") / f"{name}.jinja").read_text(encoding="utf-8")
    for key, value in settings.items():
        text = text.replace(f"${key}", str(value))
    return text


QWEN_BEFORE_TOOLS = (
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\n"
    "You are provided with function signatures within <tools></tools> XML tags:\n<tools>"
)
QWEN_AFTER_TOOLS = (
    "\n</tools>\n\nFor each function call, return a json object with function name and arguments "
    "within <tool_call></tool_call> XML tags:\n<tool_call>\n"
    '{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call><|im_end|>\n'
)
LLAMA_BEFORE_TOOLS = (
    "Given the following functions, please respond with a JSON for a function call with its proper "
    'arguments that best answers the given prompt.\n\nRespond in the format {"name": function name'
    ', "parameters": dictionary of argument name and its value}.Do not use variables.\n\n'
)

_QWEN = {"before_tools": QWEN_BEFORE_TOOLS, "after_tools": QWEN_AFTER_TOOLS}

FORMATS = {
    "qwen2.5": Format(template("qwen2.5", **_QWEN), thinks=False),
    "qwen3": Format(template("qwen3", **_QWEN)),
    "llama3.1": Format(template("llama3.1", before_tools=LLAMA_BEFORE_TOOLS), thinks=False),
    "gemma4-early": Format(template("gemma4", late="false")),
    "gemma4": Format(template("gemma4", late="'continues_into_next'")),
    "laguna-lines": Format(template("laguna-lines")),
    "laguna": Format(template("laguna")),
    "deepseek-v4": Format(system_marker=False),
    "deepseek-v4.1": Format(),
}
