"""Each format with tools. Tenon only searches a template, so these have just what it looks for."""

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

_QWEN = f"{QWEN_BEFORE_TOOLS} {QWEN_AFTER_TOOLS} <tool_response> "
_REPLY = " add_generation_prompt <|im_start|>assistant\n"
_GEMMA4 = (
    "<|turn> <turn|> <|think|> declaration: <|tool_call>call: tool_call_id {} "
    "add_generation_prompt <|channel>thought\n<channel|>"
)
_LAGUNA = (
    "〈|EOS|〉 </assistant> <available_tools> <arg_key> {} add_generation_prompt <think> </think>"
)

FORMATS = {
    "qwen2.5": Format(f"<|im_start|>system\nBe kind.<|im_end|>\n\n{_QWEN}{_REPLY}", thinks=False),
    "qwen3": Format(
        f"{_QWEN} last_query_index split('</think>') arguments is string {_REPLY}"
        "enable_thinking is false <think>\n\n</think>\n\n"
    ),
    "llama3.1": Format(
        "<|start_header_id|> <|eot_id|> | trim set date_string = '02 Jan 2021' "
        f"Cutting Knowledge Date: May 2020\nToday Date: {LLAMA_BEFORE_TOOLS}",
        thinks=False,
    ),
    "gemma4-early": Format(_GEMMA4.format("")),
    "gemma4": Format(_GEMMA4.format("continues_into_next")),
    "laguna-lines": Format(_LAGUNA.format("<user>\n <tool_call>function-name")),
    "laguna": Format(
        _LAGUNA.format('enable_thinking | default(true) set system_message = "Be kind."')
    ),
    "deepseek-v4": Format(system_marker=False),
    "deepseek-v4.1": Format(),
}
