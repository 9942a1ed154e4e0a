"""Prompts with reasoning and tools, against texts that are written out here."""

import json
import re

import pytest

from . import chats, formats
from .chats import assistant, call, result, system, tool, user
from .formats import FORMATS

TOOL = tool("f", type={"type": "string"})
FUNCTION = json.dumps(json.loads(TOOL)["function"])
ARGUMENTS = '{"b": "x\\ny", "A": [1e-05, null]}'
ROUNDS = [
    user("Q1"),
    assistant("A1", reasoning="R1"),
    user("Q2"),
    assistant("", call("f", ARGUMENTS, "1"), reasoning="R2"),
    result("T", "1"),
]


def qwen(start, thought):
    return (
        f"<|im_start|>system\n{start}{formats.QWEN_BEFORE_TOOLS}\n{TOOL}{formats.QWEN_AFTER_TOOLS}"
        "<|im_start|>user\nQ1<|im_end|>\n<|im_start|>assistant\nA1<|im_end|>\n"
        f"<|im_start|>user\nQ2<|im_end|>\n<|im_start|>assistant\n{thought}"
        f'<tool_call>\n{{"name": "f", "arguments": {ARGUMENTS}}}\n</tool_call><|im_end|>\n'
        "<|im_start|>user\n<tool_response>\nT\n</tool_response><|im_end|>\n<|im_start|>assistant\n"
    )


def llama(*turns):
    header = "<|start_header_id|>{}<|end_header_id|>\n\n".format
    body = "".join(f"{header(role)}{text}<|eot_id|>" for role, text in turns)
    return f"<|begin_of_text|>{body}{header('assistant')}"


def gemma4(properties, null, end):
    return (
        "<bos><|turn>system\n<|think|>\n<|tool>declaration:f{description:'',parameters:{"
        f"properties:{{{properties}}},type:'OBJECT'}}}}<tool|><turn|>\n"
        "<|turn>user\nQ1<turn|>\n<|turn>model\nA1<turn|>\n<|turn>user\nQ2<turn|>\n"
        "<|turn>model\n<|channel>thought\nR2\n<channel|>"
        f"<|tool_call>call:f{{A:[1e-05,{null}],b:'x\ny'}}<tool_call|>"
        f"<|tool_response>response:f{{value:'T'}}<tool_response|>{end}"
    ).replace("'", '<|"|>')


def deepseek(start, block, space):
    return (
        f"<｜begin▁of▁sentence｜>{start}\n\n## Tools\n\n…### Available Tool Schemas\n\n{FUNCTION}"
        "\n\nYou MUST…\n<｜User｜>Q1<｜Assistant｜><think>R1</think>A1<｜end▁of▁sentence｜>"
        f"<｜User｜>Q2<｜Assistant｜><think>R2</think>\n\n<｜DSML｜{block}>\n"
        '<@invoke name="f">\n<@parameter name="b" string="true">x\ny</@parameter>\n'
        '<@parameter name="A" string="false">[1e-05, null]</@parameter>\n</@invoke>\n'
        f"</｜DSML｜{block}><｜end▁of▁sentence｜>"
        "<｜User｜><tool_result>T</tool_result><｜Assistant｜><think>"
    ).replace("@", "｜DSML｜" + space)


def effort(budget):
    scale = "range 1-100, the higher the value, the more thorough the reasoning"
    return f"<｜System｜>Reasoning Effort: {budget} ({scale})\n\n"


# `…` stands for instructions, which test_templates.py compares with the makers'.
PROMPTS = {
    "qwen2.5": qwen("Be kind.\n\n", ""),
    "qwen3": qwen("", "<think>\nR2\n</think>\n\n"),
    "llama3.1": llama(
        (
            "system",
            "Environment: ipython\nCutting Knowledge Date: May 2020\nToday Date: 02 Jan 2021\n\n",
        ),
        ("user", f"{formats.LLAMA_BEFORE_TOOLS}{json.dumps(json.loads(TOOL), indent=4)}\n\nQ1"),
        ("assistant", "A1"),
        ("user", "Q2"),
        ("assistant", f'{{"name": "f", "parameters": {ARGUMENTS}}}'),
        ("ipython", '"T"'),
    ),
    "gemma4-early": gemma4("", "None", ""),
    "gemma4": gemma4("type:{type:'STRING'}", "null", "<|channel>thought\n"),
    "laguna-lines": (
        f"〈|EOS|〉<system>\n\n\n### Tools\n\n…<available_tools>\n{TOOL}\n</available_tools>\n\n"
        "Wrap your thinking…</tool_call>\n</system>\n<user>\nQ1\n</user>\n"
        "<assistant>\n<think>\nR1\n</think>\nA1\n</assistant>\n<user>\nQ2\n</user>\n"
        "<assistant>\n<think>\nR2\n</think>\n<tool_call>f\n"
        "<arg_key>b</arg_key>\n<arg_value>x\ny</arg_value>\n"
        "<arg_key>A</arg_key>\n<arg_value>[1e-05, null]</arg_value>\n</tool_call>\n</assistant>\n"
        "<tool_response>\nT\n</tool_response>\n<assistant>\n<think>"
    ),
    "laguna": (
        f"〈|EOS|〉<system>Be kind.\n\n### Tools\n\n…<available_tools>\n{TOOL}\n</available_tools>"
        "</system>\n<user>Q1</user>\n<assistant><think>R1</think>A1</assistant>\n<user>Q2</user>\n"
        "<assistant><think>R2</think><tool_call>f<arg_key>b</arg_key><arg_value>x\ny</arg_value>"
        "<arg_key>A</arg_key><arg_value>[1e-05, null]</arg_value></tool_call></assistant>\n"
        "<tool_response>T</tool_response>\n<assistant><think>"
    ),
    "deepseek-v4": deepseek("", "tool_calls", ""),
    "deepseek-v4.1": deepseek(effort(75), " calls", " "),
}


@pytest.fixture
def prompt(driver, tmp_path):
    """The text of a prompt, whose ids must be those that `tokenizers` gives for that text."""

    def render(name, messages, **options):
        tokenizer = FORMATS[name].save(tmp_path)
        ids = driver.ask(tmp_path, chat=messages, format="deepseek", **options)["ids"]
        text = tokenizer.decode(ids, skip_special_tokens=False)
        assert ids == tokenizer.encode(text, add_special_tokens=False).ids
        return text

    return render


@pytest.mark.parametrize("name", FORMATS)
def test_rounds_with_a_call(name, prompt):
    text = prompt(name, ROUNDS, tools=[TOOL], thinking=FORMATS[name].thinks)
    assert re.fullmatch(".*".join(map(re.escape, PROMPTS[name].split("…"))), text, re.DOTALL), text


@pytest.mark.parametrize(
    ("name", "options", "end"),
    [
        ("qwen3", {}, "assistant\n"),
        ("qwen3", {"effort": "none"}, "assistant\n<think>\n\n</think>\n\n"),
        ("gemma4", {}, "model\n<|channel>thought\n<channel|>"),
        ("laguna", {}, "<assistant><think>"),
        ("laguna", {"thinking": False}, "<assistant></think>"),
        ("laguna-lines", {}, "<assistant>\n</think>"),
        ("deepseek-v4", {"effort": "low"}, "｜><｜User｜>Q<｜Assistant｜><think>"),
        ("deepseek-v4", {"effort": "max"}, "undiscovered.\n\n<｜User｜>Q<｜Assistant｜><think>"),
        ("deepseek-v4.1", {"effort": "low"}, effort(50) + "<｜User｜>Q<｜Assistant｜><think>"),
        ("deepseek-v4.1", {"effort": "medium"}, effort(75) + "<｜User｜>Q<｜Assistant｜><think>"),
    ],
)
def test_thinking_and_effort(name, options, end, prompt):
    assert prompt(name, [user("Q")], **options).endswith(end)


def test_deepseek_orders_results_and_joins_them_with_requests(prompt):
    calls = assistant("", call("f", {}, "1"), call("f", "", "2"))
    messages = [user("Q"), calls, result("two", "2"), user("And"), result("one", "1"), system("S")]
    assert prompt("deepseek-v4.1", messages, tools=[TOOL]).endswith(
        "<｜User｜><tool_result>one</tool_result>\n\nAnd\n\n<tool_result>two</tool_result>"
        "<｜System｜>S<｜Assistant｜></think>"
    )


def test_deepseek_v4_gathers_system_messages_and_drops_old_thoughts(prompt):
    messages = [system("S1"), user("Q1"), assistant("A", reasoning="R"), system("S2"), user("Q2")]
    assert prompt("deepseek-v4", messages, thinking=True) == (
        "<｜begin▁of▁sentence｜>S1\n\nS2<｜User｜>Q1<｜Assistant｜></think>A<｜end▁of▁sentence｜>"
        "<｜User｜>Q2<｜Assistant｜><think>"
    )


def test_json_is_written_as_python_does(prompt):
    numbers = "[1E2, 1e15, 1e16, 0.0001, 0.00001, -0.0, 5e-324, 1.10, 18446744073709551615]"
    arguments = '{"z":' + numbers + ',"a":{"\\u00e9\\/":"\\u001f\\u007f\\t"},"m":[{},[]]}'
    messages = [user("Q"), assistant("", call("f", arguments)), result("")]
    assert chats.dumps(json.loads(arguments)) in prompt("qwen2.5", messages)


@pytest.mark.parametrize("name", FORMATS)
def test_markers_stay_text_in_every_field(name, driver, tmp_path):
    tokenizer = FORMATS[name].save(tmp_path)

    def markers(text):
        # A template may take these two for the end of a thought.
        said = re.sub(r"</think>|<\|channel>", "", text)
        reply = assistant(said, call(text, {text: text, "list": [text]}), reasoning=text)
        ids = driver.ask(
            tmp_path,
            chat=[system(text), user(text), reply, result(text)],
            tools=[tool(text, **{text: {"type": "string", "description": text, "enum": [text]}})],
            thinking=FORMATS[name].thinks,
            format="deepseek",
        )["ids"]
        return [id_ for id_ in ids if id_ in tokenizer.added_tokens]

    assert markers(f"z {chats.SPECIAL} {chats.ORDINARY}") == markers("z")


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("llama3.1", ["<|eot_id|>", "<|eom_id|>"]),
        ("gemma4", ["<turn|>", "<|tool_response>"]),
        ("laguna", ["</assistant>", "〈|EOS|〉"]),
    ],
)
def test_end_tokens(name, ends, driver, tmp_path):
    tokenizer = FORMATS[name].save(tmp_path)
    assert driver.ask(tmp_path, chat=[], ends=True) == [tokenizer.token_to_id(end) for end in ends]


def with_calls(*arguments):
    return {"chat": [user("Q"), assistant("", *(call("f", a) for a in arguments)), result("")]}


@pytest.mark.parametrize(
    ("name", "request_", "cause"),
    [
        ("chatml", {"tools": [TOOL]}, "tools are not supported"),
        ("gemma", {"tools": [TOOL]}, "tools are not supported"),
        ("chatml", with_calls({}), "nor are their calls and results"),
        ("gemma", {"chat": [user("Q"), user("Q")]}, "in turn"),
        ("llama3.1", {"thinking": True}, "no way to turn thinking on"),
        ("llama3.1", with_calls({}, {}), "one tool call in a message, not 2"),
        ("gemma4", {"chat": [user("Q"), result("")]}, "must follow the call"),
        ("qwen3", {"effort": "high"}, "no reasoning effort 'high'"),
        ("deepseek", {"effort": "extreme"}, "expected one of minimal, low"),
        ("deepseek", {"effort": "high", "thinking": False}, "needs thinking to be on"),
        ("deepseek", {"tools": ['{"type": "function"}']}, "a function with a name"),
        ("deepseek", {"tools": ["{"]}, "a tool must be a JSON object"),
        ("deepseek", with_calls("[1]"), "arguments of a tool call must be a JSON object"),
        ("deepseek", with_calls('{"a":' * 65 + "1" + "}" * 65), "at most 64 levels"),
        ("deepseek", with_calls(dict.fromkeys(range(4097))), "at most 4096 keys"),
    ],
)
def test_refusals(name, request_, cause, driver, tmp_path):
    FORMATS.get(name, formats.Format()).save(tmp_path)
    assert cause in driver.refusal(tmp_path, **{"chat": [user("Q")], "format": name} | request_)
