"""Replies in each format, parsed from the model's usual tokens and from single bytes."""

import json

import pytest
from tokenizers import Tokenizer

from . import chats, families
from .chats import assistant, call, result, tool, user
from .formats import FORMATS

TOOLS = [tool("f", s={"type": "string"}, n={"type": "array"})]
# It has the space, the quotes and the closing tags that a careless parser would trip over.
STRING = ' 1 "é"\\n 🙂 </tool_call><tool_call|></assistant>}}\n'


def json_call(key, text):
    return f'{{"name": "f", "{key}": {chats.dumps({"n": [1.5, True], "s": text})}}}'


def qwen_call(text):
    return f"<tool_call>\n{json_call('arguments', text)}\n</tool_call>"


def gemma_call(text):
    return f'<|tool_call>call:f{{n:[1.5,true],s:<|"|>{text}<|"|>}}<tool_call|>'


def laguna_call(text, gap=""):
    n = f"<arg_key>n</arg_key>{gap}<arg_value>[1.5, true]</arg_value>{gap}"
    s = f"<arg_key>s</arg_key>{gap}<arg_value>{text}</arg_value>{gap}"
    return f"<tool_call>f{gap}{n}{s}</tool_call>"


def dsml_calls(block, space, *texts):
    def invoke(text):
        return (
            '<@invoke name="f">\n<@parameter name="n" string="false">[1.5, true]</@parameter>\n'
            f'<@parameter name="s" string="true">{text}</@parameter>\n</@invoke>\n'
        ).replace("@", "｜DSML｜" + space)

    return f"<｜DSML｜{block}>\n{''.join(map(invoke, texts))}</｜DSML｜{block}>"


CALLS = {
    "qwen2.5": qwen_call,
    "qwen3": qwen_call,
    "llama3.1": lambda text: json_call("parameters", text),
    "gemma4-early": gemma_call,
    "gemma4": gemma_call,
    "laguna-lines": lambda text: laguna_call(text, "\n"),
    "laguna": laguna_call,
    "deepseek-v4": lambda text: dsml_calls("tool_calls", "", text),
    "deepseek-v4.1": lambda text: dsml_calls(" calls", " ", text),
}
# With the reasoning `R é` and the content `C <b`, where the format has a place for them.
REPLIES = {
    "qwen2.5": "C <b\n{}",
    "qwen3": "<think>\nR é\n</think>\n\nC <b\n{}",
    "llama3.1": "{}",
    "gemma4-early": "<|channel>thought\nR é\n<channel|>{}",
    "gemma4": "<|channel>thought\nR é\n<channel|>{}",
    "laguna-lines": "\nR é\n</think>\nC <b\n{}\n",
    "laguna": "R é</think>C <b{}",
    "deepseek-v4": "R é</think>C <b\n\n{}",
    "deepseek-v4.1": "R é</think>C <b\n\n{}",
}


def arguments(text):
    return ("f", {"n": [1.5, True], "s": text})


class Model:
    def __init__(self, driver, folder, name):
        self.driver, self.folder = driver, folder
        self.tokenizer = FORMATS[name].save(folder)

    def ask(self, **request):
        defaults = {"chat": [user("Q")], "format": "deepseek", "tools": TOOLS, "thinking": False}
        return self.driver.ask(self.folder, **defaults | request)

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def in_bytes(self, text):
        return [self.tokenizer.token_to_id(byte) for byte in families.in_bytes(text)]

    def parse(self, text, **options):
        """The reasoning, the content and the calls."""
        usual = join(self.ask(reply=self.encode(text), **options))
        assert usual == join(self.ask(reply=self.in_bytes(text), **options))
        return usual


def join(pieces):
    calls = [(c["name"], json.loads(c["arguments"])) for piece in pieces for c in piece["calls"]]
    return *("".join(piece[part] for piece in pieces) for part in ("reasoning", "content")), calls


@pytest.fixture
def model(name, driver, tmp_path):
    return Model(driver, tmp_path, name)


@pytest.mark.parametrize("name", FORMATS)
def test_reasoning_content_and_call(name, model):
    layout = REPLIES[name]
    assert model.parse(layout.format(CALLS[name](STRING)), thinking=FORMATS[name].thinks) == (
        "R é" * ("R é" in layout),
        "C <b" * ("C <b" in layout),
        [arguments(STRING)],
    )


@pytest.mark.parametrize("name", FORMATS)
def test_parsed_reply_gives_the_models_tokens_again(name, model):
    thinking = FORMATS[name].thinks
    reply = model.encode(REPLIES[name].format(CALLS[name](' 1 "é"\n')))
    reasoning, content, calls = join(model.ask(reply=reply, thinking=thinking))
    message = assistant(content, *(call(*entry) for entry in calls), reasoning=reasoning)
    before = model.ask(thinking=thinking)["ids"] + reply
    after = model.ask(chat=[user("Q"), message, result("T")], thinking=thinking)["ids"]
    assert after[: len(before)] == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen3", f"{qwen_call('a')}\n\n{qwen_call('b')}\n"),
        ("gemma4", gemma_call("a") + gemma_call("b")),
        ("laguna", laguna_call("a") + laguna_call("b")),
        ("deepseek-v4.1", dsml_calls(" calls", " ", "a", "b")),
    ],
    ids=lambda value: value[:13],
)
def test_two_calls(name, text, model):
    assert model.parse(text) == ("", "", [arguments("a"), arguments("b")])


@pytest.mark.parametrize("name", FORMATS)
def test_call_without_tools_is_content(name, model):
    text = CALLS[name]("a")
    assert model.parse(text, tools=[]) == ("", text, [])


@pytest.mark.parametrize("name", FORMATS)
def test_unfinished_call_is_content(name, model):
    whole = CALLS[name]("é")
    cuts = [whole[:end].rstrip("\n") for end in range(len(whole))]
    request = {"chat": [user("Q")], "format": "deepseek", "tools": TOOLS, "thinking": False}
    requests = [request | {"reply": model.encode(cut)} for cut in cuts]
    answers = model.driver.ask_all(model.folder, requests)
    assert [join(pieces) for pieces in answers] == [("", cut, []) for cut in cuts]


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "llama3.1"])
def test_malformed_call_is_content_and_the_next_is_read(name, model):
    bad = CALLS[name]("a").replace("[1.5", "[oops").replace("<arg_value>", "", 1)
    assert model.parse(bad + CALLS[name]("b")) == ("", bad, [arguments("b")])


@pytest.mark.parametrize("name", ["qwen3", "llama3.1", "gemma4", "deepseek-v4.1"])
def test_deep_call_is_content(name, model):
    text = CALLS[name]("a").replace("1.5", "[" * 20_000 + "]" * 20_000)
    assert model.parse(text) == ("", text, [])


@pytest.mark.parametrize("name", ["qwen3"])
def test_text_streams_and_a_call_comes_with_its_last_token(name, model):
    ids = model.encode(f"Say <tool_call> to call it, as I do here:\n{qwen_call('a')}")
    *pushed, finished = model.ask(reply=ids)
    assert join(pushed[:-1]) == ("", "Say <tool_call> to call it, as I do here:", [])
    assert join(pushed[-1:]) == ("", "", [arguments("a")])
    assert join([finished]) == ("", "", [])


@pytest.mark.parametrize("name", ["qwen3"])
def test_thought_opens_only_at_the_start(name, model):
    assert model.parse("A <think>b</think>", thinking=True) == ("", "A <think>b</think>", [])
    assert model.parse("<think>\nCut\n</thi", thinking=True) == ("Cut\n</thi", "", [])


@pytest.mark.parametrize("name", ["llama3.1"])
def test_llama_tells_calls_from_answers_by_the_name(name, model):
    answer = '{"name": "Bob", "parameters": {}}'
    assert model.parse(answer) == ("", answer, [])
    ids = model.encode('<|python_tag|>{"type": "function", "parameters": {}, "name": "f"}')
    assert join(model.ask(reply=ids)) == ("", "", [("f", {})])


@pytest.mark.parametrize("name", ["gemma4"])
def test_gemma_goes_on_after_a_result(name, model):
    chat = [user("Q"), assistant("C", call("f", {})), result("T")]
    assert model.parse("R\n<channel|>A", chat=chat, thinking=True) == ("R", "A", [])
    assert model.parse("<|turn>model\nA", chat=chat) == ("", "A", [])


@pytest.mark.parametrize("name", ["laguna"])
@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "12", "12"),
        ({"type": "string"}, '"a"', '"a"'),
        ({"type": "integer"}, str(2**70 + 1), 2**70 + 1),
        ({"type": "integer"}, "many", "many"),
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "[1]", "[1]"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/properties/other"}, "true", "true"),
        ({"$ref": "#/properties/v"}, "true", True),
        ({}, "12", 12),
    ],
)
def test_schema_says_what_is_a_string(name, schema, text, value, model):
    reply = f"<tool_call>g<arg_key>v</arg_key><arg_value>{text}</arg_value></tool_call>"
    tools = [tool("g", v=schema, other={"type": "string"})]
    assert model.parse(reply, tools=tools) == ("", "", [("g", {"v": value})])


@pytest.mark.parametrize("name", ["laguna-lines"])
def test_spelled_out_end_marker(name, model):
    ids = model.in_bytes("\nDone.\n</assistant>")
    pieces = model.ask(reply=ids + model.encode("\n<user>"))
    assert join(pieces) == ("", "Done.", [])
    assert [piece["ended"] for piece in pieces].index(True) == len(ids) - 1


def test_synthetic_tokenizer_spells_out_what_it_lacks(driver, tmp_path):
    text = driver.ask(tmp_path, synthesize=1000, compressed=None)
    (tmp_path / "tokenizer.json").write_text(text, encoding="utf-8")
    tokenizer = Tokenizer.from_str(text).compile()
    request = {"chat": [user("Q")], "format": "deepseek", "tools": TOOLS}
    assert "<｜DSML｜ calls>" in tokenizer.decode(driver.ask(tmp_path, **request)["ids"])
    reply = tokenizer.encode(f"R</think>C<bos>\n\n{CALLS['deepseek-v4.1']('a')}").ids
    pieces = driver.ask(tmp_path, reply=reply, thinking=True, **request)
    assert join(pieces) == ("R", "C", [arguments("a")])
