"""Small tokenizers with the pipeline of each family's released one."""

import json
import random
from collections.abc import Sequence

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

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


def _train(tokenizer: Tokenizer, special: list[str], alphabet: Sequence[str] = ()) -> None:
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=special,
        initial_alphabet=list(alphabet),
        max_token_length=8,
        show_progress=False,
    )
    tokenizer.train_from_iterator(TEXTS, trainer)


def byte_level(steps: list[pre.PreTokenizer], special: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    _train(tokenizer, special, pre.ByteLevel.alphabet())
    return tokenizer


def _splits(*patterns: str) -> list[pre.PreTokenizer]:
    steps = [pre.Split(Regex(pattern), "isolated") for pattern in patterns]
    return [*steps, pre.ByteLevel(add_prefix_space=False, use_regex=False)]


def _adds(tokenizer: Tokenizer, bos: str) -> processors.TemplateProcessing:
    return processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
    )


def _byte_fallback(special: list[str], strips: bool) -> Tokenizer:
    """`special` starts with the BOS."""
    trained = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    trained.normalizer = norm.Replace(" ", "▁")
    _train(trained, ["<unk>", *special])
    description = json.loads(trained.to_str())
    vocabulary = description["model"]["vocab"]
    for byte in range(256):
        vocabulary.setdefault(f"<0x{byte:02X}>", len(vocabulary))
    tokenizer = Tokenizer.from_str(json.dumps(description))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)] if strips else steps)
    tokenizer.post_processor = _adds(tokenizer, special[0])
    return tokenizer


def llama3() -> Tokenizer:
    special = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    trained = byte_level(_splits(_WORDS + r"|\p{N}{1,3}|" + _OTHERS), special)
    description = json.loads(trained.to_str())
    # Some tokens can then be reached only as whole words.
    description["model"]["ignore_merges"] = True
    del description["model"]["merges"][::5]
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(trim_offsets=False), _adds(tokenizer, special[0])]
    )
    return tokenizer


def llama2() -> Tokenizer:
    tokenizer = _byte_fallback(["<s>", "</s>"], strips=True)
    tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    return tokenizer


def llama2_metaspace() -> Tokenizer:
    tokenizer = _byte_fallback(["<s>", "</s>"], strips=True)
    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    return tokenizer


def smollm2() -> Tokenizer:
    steps = [pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)]
    return byte_level(steps, ["<|im_start|>", "<|im_end|>"])


def qwen3() -> Tokenizer:
    tokenizer = byte_level(_splits(_WORDS + r"|\p{N}|" + _OTHERS), ["<|im_start|>", "<|im_end|>"])
    tokenizer.normalizer = norm.NFC()
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<think>", "</think>")])
    return tokenizer


def gemma3() -> Tokenizer:
    tokenizer = _byte_fallback(["<bos>", "<start_of_turn>", "<end_of_turn>"], strips=False)
    tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    runs = ["\n", "\n\n", "\n\n\n", "\t\t", "▁▁", "▁▁▁"]
    tokenizer.add_tokens([AddedToken(run, normalized=False) for run in runs])
    return tokenizer


def deepseek() -> Tokenizer:
    special = ["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"]
    tokenizer = byte_level(_splits(*_DEEPSEEK_SPLITS), special)
    tokenizer.normalizer = norm.Sequence([])
    tokenizer.post_processor = processors.ByteLevel(add_prefix_space=True)
    tokenizer.add_tokens(["<｜System｜>", "<｜User｜>", "<｜Assistant｜>", "<think>", "</think>"])
    return tokenizer


FAMILIES = [llama3, llama2, llama2_metaspace, smollm2, qwen3, gemma3, deepseek]
