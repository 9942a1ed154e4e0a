"""Small tokenizers with the pipeline of each family's released one, as version 1 of the file."""

import json
import random
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from tokenizers import CompiledTokenizer, Tokenizer

Description = dict[str, Any]

TEXTS = [
    "",
    " ",
    "\n",
    "Hello, world! It's 12345 o'clock; WE'LL see, they'Ve 3.14159 of them.",
    "  two leading spaces, and three trailing   ",
    "one\ntwo\n\nthree\n\n\n\n\nfour\r\n\r\nfive \n \n\t\nsix",
    "def f(x):\n    if x:\n\t\treturn [x ** 2 for _ in range(1000000)]  # done\n\n\n",
    "你好，世界。日本語のテキストとカタカナ、한국어 문장 12월",
    "naïve café cafe\u0301 A\u030a \u212b o\u0302\u0323 \u1112\u1161\u11ab ﬁ ½ ²³ Ⅻ",
    "Привет, ΟΔΥΣΣΕΥΣ ς İ ß مرحبا ٣٤٥٦ שלום नमस्ते १२३ สวัสดี",
    "a\u00a0b\u2003\u2003c\u3000d\u2028e\u0085f \u180e\u180e g\u200bh\x0b\x0c\x1c\x1f i",
    "▁already▁▁marked Ġ Ċ <0x41> snake_case --flag=value /usr/bin $HOME",
]
# Never trained on, so these need bytes.
RARE_TEXTS = ["ᚠᚢᚦ ⴰⵣ ꦲꦤ 𐌰𐌱𐌲 𒀀", "👩‍👩‍👧 🇫🇷 🙂🙂", "\x00\x01\x7f\ufffd\ufeff\U0010ffff"]

_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_OTHERS = r" ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES
_DEEPSEEK_SPLITS = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + _SPACES,
]


def mixtures(pieces: Sequence[str], count: int) -> list[str]:
    """Random cuts of the texts, with `pieces` in between."""
    rng = random.Random(0)
    whole = "".join(TEXTS + RARE_TEXTS)

    def part() -> str:
        start = rng.randrange(len(whole))
        cut = whole[start : start + rng.randrange(12)]
        return rng.choice([cut, cut, rng.choice([" ", "  ", "\n", *pieces])])

    return ["".join(part() for _ in range(rng.randrange(1, 9))) for _ in range(count)]


def save(description: Description, folder: Path, version: int = 1) -> CompiledTokenizer:
    """Returns the tokenizer as the library reads it. The library itself writes version 2."""
    text = json.dumps(description)
    tokenizer = Tokenizer.from_str(text)
    (folder / "tokenizer.json").write_text(text if version == 1 else tokenizer.to_str(), "utf-8")
    return tokenizer.compile()


_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_MOVED = [byte for byte in range(256) if byte not in _VISIBLE]
BYTES = [chr(byte if byte in _VISIBLE else 256 + _MOVED.index(byte)) for byte in range(256)]


def in_bytes(text: str) -> str:
    return "".join(BYTES[byte] for byte in text.encode())


@cache
def _train(*texts: str) -> list[tuple[str, str]]:
    """Merges the most frequent pair until none is left that makes at most eight characters."""
    words, merges = [list(text) for text in texts], []
    while counts := Counter(p for word in words for p in pairwise(word) if len("".join(p)) <= 8):
        merges.append(counts.most_common(1)[0][0])
        for word in words:
            for i in range(len(word)):
                if tuple(word[i : i + 2]) == merges[-1]:
                    word[i : i + 2] = [word[i] + word[i + 1]]
    return merges


def step(kind: str, **options: object) -> Description:
    return {"type": kind, **options}


def split(pattern: Description, behavior: str = "Isolated", invert: bool = False) -> Description:
    return step("Split", pattern=pattern, behavior=behavior, invert=invert)


def to_bytes(use_regex: bool = False, add_prefix_space: bool = False) -> Description:
    return step(
        "ByteLevel", add_prefix_space=add_prefix_space, trim_offsets=False, use_regex=use_regex
    )


def metaspace(scheme: str, splits: bool = True) -> Description:
    return step("Metaspace", replacement="▁", prepend_scheme=scheme, split=splits)


def _replace(text: str, content: str) -> Description:
    return step("Replace", pattern={"String": text}, content=content)


def add_tokens(description: Description, *contents: str, **flags: bool) -> Description:
    vocabulary, added = description["model"]["vocab"], description["added_tokens"]
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    for content in contents:
        unused = max([len(vocabulary), *(token["id"] + 1 for token in added)])
        added.append({"id": vocabulary.get(content, unused), "content": content} | plain | flags)
    return description


def describe(tokens: Sequence[str], merges: Sequence[tuple[str, str]] = ()) -> Description:
    tokens = [*tokens, *map("".join, merges)]
    vocabulary = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
    model = step("BPE", vocab=vocabulary, merges=list(merges))
    return {"version": "1.0", "added_tokens": [], "model": model, "decoder": to_bytes()}


def frame(description: Description, *names: str) -> Description:
    """A post-processor that puts tokens around the text, which is named `A`."""
    single = [
        {"Sequence" if name == "A" else "SpecialToken": {"id": name, "type_id": 0}}
        for name in names
    ]
    vocabulary = description["model"]["vocab"]
    special = {n: {"id": n, "ids": [vocabulary[n]], "tokens": [n]} for n in names if n != "A"}
    pair = [*single, {"Sequence": {"id": "B", "type_id": 1}}]
    return step("TemplateProcessing", single=single, pair=pair, special_tokens=special)


def _byte_level(steps: list[Description], special: list[str]) -> Description:
    words = re.findall(r" ?\w+| ?[^\s\w]+\n*|\s+", "".join(TEXTS))
    description = describe([*special, *BYTES], _train(*map(in_bytes, words)))
    description["pre_tokenizer"] = step("Sequence", pretokenizers=steps)
    return add_tokens(description, *special, special=True)


def _splits(*patterns: str) -> list[Description]:
    return [*(split({"Regex": pattern}) for pattern in patterns), to_bytes()]


def _byte_fallback(special: list[str], strips: bool) -> Description:
    """`special` starts with the BOS."""
    texts = [text.replace(" ", "▁").replace("<0x41>", "") for text in TEXTS]
    letters = [*(f"<0x{byte:02X}>" for byte in range(256)), *"".join(texts)]
    description = describe(["<unk>", *special, *letters], _train(*texts))
    description["model"] |= {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    decoders = [_replace("▁", " "), step("ByteFallback"), step("Fuse")]
    decoders += [step("Strip", content=" ", start=1, stop=0)] * strips
    return add_tokens(description, "<unk>", *special, special=True) | {
        "normalizer": _replace(" ", "▁"),
        "decoder": step("Sequence", decoders=decoders),
        "post_processor": frame(description, special[0], "A"),
    }


def llama3() -> Description:
    special = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    description = _byte_level(_splits(_WORDS + r"|\p{N}{1,3}|" + _OTHERS), special)
    # Some tokens can then be reached only as whole words.
    description["model"]["ignore_merges"] = True
    del description["model"]["merges"][::5]
    processors = [to_bytes(), frame(description, special[0], "A")]
    return description | {"post_processor": step("Sequence", processors=processors)}


def llama2() -> Description:
    steps = [step("Prepend", prepend="▁"), _replace(" ", "▁")]
    description = _byte_fallback(["<s>", "</s>"], strips=True)
    return description | {"normalizer": step("Sequence", normalizers=steps)}


def llama2_metaspace() -> Description:
    return llama2() | {"normalizer": None, "pre_tokenizer": metaspace("first", splits=False)}


def smollm2() -> Description:
    steps = [step("Digits", individual_digits=True), to_bytes(use_regex=True)]
    return _byte_level(steps, ["<|im_start|>", "<|im_end|>"])


def qwen3() -> Description:
    special = ["<|im_start|>", "<|im_end|>"]
    description = _byte_level(_splits(_WORDS + r"|\p{N}|" + _OTHERS), special)
    description |= {"normalizer": step("NFC"), "post_processor": to_bytes()}
    return add_tokens(description, "<think>", "</think>")


def gemma3() -> Description:
    description = _byte_fallback(["<bos>", "<start_of_turn>", "<end_of_turn>"], strips=False)
    description["pre_tokenizer"] = split({"String": " "}, "MergedWithPrevious")
    return add_tokens(description, "\n", "\n\n", "\n\n\n", "\t\t", "▁▁", "▁▁▁")


def deepseek() -> Description:
    special = ["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"]
    description = _byte_level(_splits(*_DEEPSEEK_SPLITS), special)
    description["normalizer"] = step("Sequence", normalizers=[])
    description["post_processor"] = to_bytes(add_prefix_space=True)
    markers = ["<｜System｜>", "<｜User｜>", "<｜Assistant｜>", "<think>", "</think>"]
    return add_tokens(description, *markers, normalized=True)


FAMILIES = [llama3, llama2, llama2_metaspace, smollm2, qwen3, gemma3, deepseek]
