"""Each template here is rendered by Jinja, as transformers does it, and encoded by `tokenizers`."""

import json

import pytest

from . import families
from .reference import render


def turns(body: str, source: str = "messages") -> str:
    return "{% for m in " + source + " %}" + body + "{% endfor %}"


def reply(text: str) -> str:
    return "{% if add_generation_prompt %}" + text + "{% endif %}"


HAS_SYSTEM = "{% set given = messages[0].role == 'system' %}"
NOT_SYSTEM = "messages if m.role != 'system'"
CHATML_TURNS = turns(r"{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}")
CHATML_REPLY = reply(r"{{ '<|im_start|>assistant\n' }}")
CHATML = CHATML_TURNS + CHATML_REPLY
CHATML_WITH_DEFAULT = (
    HAS_SYSTEM
    + r"{% if not given %}{{ '<|im_start|>system\nIt\'s a test.<|im_end|>\n' }}{% endif %}"
    + CHATML
)
CHATML_WITH_THOUGHTS = turns(
    "<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' and '</think>' in m.content %}"
    r"{{ m.content.split('</think>')[-1].lstrip('\n') }}"
    "{% else %}{{ m.content }}{% endif %}<|im_end|>\n"
) + reply(
    "<|im_start|>assistant\n{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
)
LLAMA_TURN = "<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}<|eot_id|>"
LLAMA_REPLY = reply("<|start_header_id|>assistant<|end_header_id|>\n\n")
LLAMA_DATED = (
    HAS_SYSTEM
    + "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\n"
    + "Cutting Knowledge Date: May 2020\nToday Date: {{ date_string }}\n\n"
    + "{{ messages[0].content | trim if given }}<|eot_id|>"
    + turns(LLAMA_TURN, NOT_SYSTEM)
    + LLAMA_REPLY
)
GEMMA = (
    HAS_SYSTEM
    + "<bos>"
    + turns(
        "<start_of_turn>{{ 'user' if m.role == 'user' else 'model' }}\n"
        r"{{ messages[0].content + '\n\n' if given and loop.first }}"
        "{{ m.content | trim }}<end_of_turn>\n",
        NOT_SYSTEM,
    )
    + reply("<start_of_turn>model\n")
)


def deepseek(system: str, earlier: str, next_: str) -> str:
    body = turns(
        "{% if m.role == 'system' %}" + system + "{{ m.content }}"
        "{% elif m.role == 'user' %}<｜User｜>{{ m.content }}"
        "{% else %}<｜Assistant｜>" + earlier + "{{ m.content.split('</think>')[-1] }}"
        "<｜end▁of▁sentence｜>{% endif %}"
    )
    return "<｜begin▁of▁sentence｜>" + body + reply("<｜Assistant｜>" + next_)


DEEPSEEK_V41 = deepseek("<｜System｜>", "</think>", "{{ '<think>' if thinking else '</think>' }}")
TEMPLATES = {
    "chatml": (families.smollm2, CHATML),
    "chatml-default-system": (families.smollm2, CHATML_WITH_DEFAULT),
    "chatml-thoughts": (families.qwen3, CHATML_WITH_THOUGHTS),
    "chatml-always-thinks": (
        families.qwen3,
        CHATML_TURNS + reply(r"{{ '<|im_start|>assistant\n<think>\n' }}"),
    ),
    "llama3": (families.llama3, "<|begin_of_text|>" + turns(LLAMA_TURN) + LLAMA_REPLY),
    "llama3-fixed-date": (families.llama3, "{% set date_string = '02 Jan 2021' %}" + LLAMA_DATED),
    "gemma": (families.gemma3, GEMMA),
    "deepseek-v3": (families.deepseek, deepseek("", "", "")),
    "deepseek-r1": (families.deepseek, deepseek("", "", "<think>\n")),
    "deepseek-v4.1": (families.deepseek, DEEPSEEK_V41),
}


def conversation(*contents: str) -> list[dict[str, str]]:
    """An even number of messages starts with the system's."""
    roles = ["system", "user", "assistant", "user"][len(contents) % 2 :]
    return [{"role": role, "content": text} for role, text in zip(roles, contents, strict=False)]


CONVERSATIONS = [
    conversation(""),
    conversation("\n\n  indented\n\n\n\tcode ᚠᚢᚦ 你好\x1f\u3000\n"),
    conversation(" Be brief.\n", "Hello"),
    conversation("", "One?", " Two.\n", "Three?"),
]
WITH_REASONING = conversation("One?", "<think>\nHm.\n</think>\n\nTwo.", "Three?")


def checkpoint(folder, description, template=None):
    if template:
        (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    return families.save(description, folder)


def expected(tokenizer, template, messages):
    return tokenizer.encode(render(template, {"chat": messages}), add_special_tokens=False).ids


@pytest.mark.parametrize("name", TEMPLATES)
def test_ids_follow_the_template(name, driver, tmp_path):
    family, template = TEMPLATES[name]
    tokenizer = checkpoint(tmp_path, family(), template)
    for messages in CONVERSATIONS + [WITH_REASONING] * ("split(" in template):
        assert driver.ask(tmp_path, chat=messages)["ids"] == expected(tokenizer, template, messages)


def test_a_thought_ends_at_the_first_tag_or_the_last(driver, tmp_path):
    last = deepseek("", "", "")
    messages = conversation("One?", "Hm.</think>Write </think> there.", "Two?")
    for template in (last, last.replace("'</think>')", "'</think>', 1)")):
        tokenizer = checkpoint(tmp_path, families.deepseek(), template)
        ids = driver.ask(tmp_path, chat=messages)["ids"]
        assert tokenizer.decode(ids) == tokenizer.decode(expected(tokenizer, template, messages))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("chatml", r"'<|im_end|>\n'", r"(eos_token if m.role == 'user' else '<|im_end|>') + '\n'"),
        ("llama3", "<|begin_of_text|>", ""),
        ("gemma", "<bos>", ""),
        ("deepseek-r1", "<｜begin▁of▁sentence｜>", ""),
        ("deepseek-r1", "<｜end▁of▁sentence｜>", "{{ eos_token }}"),
    ],
)
def test_a_template_may_leave_bos_and_eos_to_the_tokenizer(name, old, new, driver, tmp_path):
    family, template = TEMPLATES[name]
    assert old in template
    tokenizer = checkpoint(tmp_path, family(), template.replace(old, new))
    messages = CONVERSATIONS[-1]
    assert driver.ask(tmp_path, chat=messages)["ids"] == expected(tokenizer, template, messages)


def test_only_a_bos_may_be_left_out(driver, tmp_path):
    template = CHATML.replace("'<|im_start|>' +", "('' if loop.first else '<|im_start|>') +")
    checkpoint(tmp_path, families.smollm2(), template)
    assert "departs from the format" in driver.refusal(tmp_path, chat=conversation("Hi"))


def test_todays_date(driver, tmp_path):
    template = "{% set date_string = strftime_now('%d %b %Y') %}" + LLAMA_DATED
    tokenizer = checkpoint(tmp_path, families.llama3(), template)
    messages = conversation("Hi")
    before = expected(tokenizer, template, messages)
    ids = driver.ask(tmp_path, chat=messages)["ids"]
    assert ids in (before, expected(tokenizer, template, messages))


def test_template_decides_and_not_the_tokenizer(driver, tmp_path):
    description = families.add_tokens(families.llama3(), "<|im_start|>", special=True)
    families.add_tokens(description, "<|im_end|>", special=True, lstrip=True, rstrip=True)
    template = "{{ bos_token }}" + CHATML
    tokenizer = checkpoint(tmp_path, description, template)
    messages = CONVERSATIONS[-1]
    want = expected(tokenizer, template, messages)
    assert driver.ask(tmp_path, chat=messages, format="llama3")["ids"] == want


@pytest.mark.parametrize(
    ("name", "like", "end"),
    [
        ("chatml", "chatml", "<|im_end|>"),
        ("llama3", "llama3", "<|eot_id|>"),
        ("gemma", "gemma", "<end_of_turn>"),
        ("deepseek", "deepseek-v4.1", "<｜end▁of▁sentence｜>"),
    ],
)
def test_format_by_name(name, like, end, driver, tmp_path):
    family, template = TEMPLATES[like]
    tokenizer = checkpoint(tmp_path, family())
    for messages in CONVERSATIONS:
        assert driver.ask(tmp_path, chat=messages, format=name) == {
            "ids": expected(tokenizer, template, messages),
            "end": tokenizer.token_to_id(end),
        }


@pytest.mark.parametrize("name", ["chatml-thoughts", "llama3", "gemma", "deepseek-v4.1"])
def test_markers_in_a_message_stay_text(name, driver, tmp_path):
    family, template = TEMPLATES[name]
    tokenizer = checkpoint(tmp_path, family(), template)
    added = tokenizer.added_tokens.items()
    markers = {id_: token.content for id_, token in added if token.content.startswith("<")}
    text = "".join(markers.values())
    plain, marked = (driver.ask(tmp_path, chat=conversation(t))["ids"] for t in ("Hi", text))
    assert [i for i in marked if i in markers] == [i for i in plain if i in markers]
    assert text in tokenizer.decode(marked)


@pytest.mark.parametrize(
    "entry",
    [CHATML, [{"name": "tool_use", "template": GEMMA}, {"name": "default", "template": CHATML}]],
    ids=["one", "several"],
)
def test_template_in_the_tokenizer_config(entry, driver, tmp_path):
    tokenizer = checkpoint(tmp_path, families.smollm2())
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": entry}))
    messages = conversation("Hi")
    assert driver.ask(tmp_path, chat=messages)["ids"] == expected(tokenizer, CHATML, messages)

    checkpoint(tmp_path, families.smollm2(), CHATML_WITH_DEFAULT)
    assert driver.ask(tmp_path, chat=messages)["ids"] == expected(
        tokenizer, CHATML_WITH_DEFAULT, messages
    )


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (None, "has no chat template"),
        (
            turns("[INST] {{ m.content }} [/INST]"),
            "is not ChatML, Llama 3, Gemma, DeepSeek or Laguna",
        ),
        (CHATML_TURNS + reply("<|im_start|>assistant<|im_sep|>"), "departs from the format"),
        ("You are a bot." + CHATML, 'it writes "You are a bot.'),
        (CHATML + "{{ eos_token }}", r'it writes "im_start|>assistant\n<|im_end|>"'),
        (CHATML + "{{ raise_exception('Not today') }}", "it says: Not today"),
        (CHATML + "{% include 'more' %}", "cannot be read: Tenon did not expect 'include'"),
        (GEMMA, "needs the token '<bos>'"),
    ],
    ids=["none", "unknown", "reply", "own-text", "eos", "raises", "syntax", "missing-marker"],
)
def test_unusable_template_is_refused(template, cause, driver, tmp_path):
    checkpoint(tmp_path, families.smollm2(), template)
    assert cause in driver.refusal(tmp_path, chat=conversation("Hi"))


def test_damaged_tokenizer_config_is_refused(driver, tmp_path):
    checkpoint(tmp_path, families.smollm2())
    (tmp_path / "tokenizer_config.json").write_text('{"chat_te')
    assert "tokenizer_config.json" in driver.refusal(tmp_path, chat=conversation("Hi"))


@pytest.mark.parametrize("roles", ["", "system", "user assistant", "user assistant system"])
def test_messages_out_of_turn_are_refused(roles, driver, tmp_path):
    checkpoint(tmp_path, families.smollm2(), CHATML)
    messages = [{"role": role, "content": "Hi"} for role in roles.split()]
    assert "in turn" in driver.refusal(tmp_path, chat=messages)
