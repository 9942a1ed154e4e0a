"""Ids and text equal those of the `tokenizers` library. A round trip alone would prove nothing."""

import json

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from . import families
from .families import FAMILIES, RARE_TEXTS, TEXTS, mixtures

each_family = pytest.mark.parametrize("family", FAMILIES)


def save(tokenizer, folder):
    """Returns the tokenizer as the library reads it from that file."""
    tokenizer.save(str(folder / "tokenizer.json"))
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def samples(tokenizer):
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    return TEXTS + RARE_TEXTS + mixtures(added, 400)


def assert_same_ids(driver, tokenizer, folder, texts=None, add_bos=False, parse_special=True):
    tokenizer = save(tokenizer, folder)
    tokenizer.encode_special_tokens = not parse_special
    texts = texts or samples(tokenizer)
    options = {"add_bos": add_bos, "parse_special": parse_special}
    answers = driver.ask_all(folder, [{"encode": text, **options} for text in texts])
    for text, ids in zip(texts, answers, strict=True):
        assert ids == tokenizer.encode(text, add_special_tokens=add_bos).ids, repr(text[:200])


@each_family
@pytest.mark.parametrize("parse_special", [True, False])
def test_ids(family, parse_special, driver, tmp_path):
    assert_same_ids(driver, family(), tmp_path, parse_special=parse_special)


@each_family
def test_ids_with_bos(family, driver, tmp_path):
    assert_same_ids(driver, family(), tmp_path, TEXTS, add_bos=True)


@each_family
def test_long_runs(family, driver, tmp_path):
    runs = [" " * 100_000 + "x", "\n " * 50_000, "e" * 100_000, "7" * 100_000]
    assert_same_ids(driver, family(), tmp_path, [*runs, "a" + "\u0301\u0323" * 50_000])


def test_bos_is_not_doubled(driver, tmp_path):
    tokenizer = save(families.llama3(), tmp_path)
    assert driver.ask(tmp_path, encode="<|begin_of_text|>Hello") == tokenizer.encode("Hello").ids


def test_post_processor_with_a_suffix(driver, tmp_path):
    tokenizer = families.llama2()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    assert_same_ids(driver, tokenizer, tmp_path, TEXTS, add_bos=True)


@pytest.mark.parametrize("family", [families.llama2, families.llama2_metaspace, families.qwen3])
def test_added_token_flags(family, driver, tmp_path):
    tokenizer = family()
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<right>most", normalized=False),
            AddedToken("alone", single_word=True, normalized=False),
            AddedToken("e\u0301 a", normalized=True),
        ]
    )
    assert_same_ids(driver, tokenizer, tmp_path)


@pytest.mark.parametrize(
    "step",
    [
        *(
            pre.Split(Regex(r"[\se]"), behavior, invert)
            for behavior in ("isolated", "removed", "merged_with_previous", "merged_with_next")
            for invert in (False, True)
        ),
        pre.Split(".", "removed"),
        pre.Digits(individual_digits=False),
        pre.Metaspace(prepend_scheme="always"),
        pre.Metaspace(prepend_scheme="never"),
        pre.ByteLevel(add_prefix_space=True),
    ],
    ids=str,
)
def test_other_pre_tokenizers(step, driver, tmp_path):
    tokenizer = families.llama2_metaspace()
    tokenizer.pre_tokenizer = step
    assert_same_ids(driver, tokenizer, tmp_path)


@pytest.mark.parametrize(
    "step", [norm.NFD(), norm.NFKC(), norm.NFKD(), norm.Replace(Regex(" {2,}"), " ")], ids=str
)
def test_other_normalizers(step, driver, tmp_path):
    tokenizer = families.smollm2()
    tokenizer.normalizer = step
    assert_same_ids(driver, tokenizer, tmp_path)


@pytest.mark.parametrize(("unknown", "fuse"), [("<unk>", True), ("<unk>", False), (None, False)])
def test_characters_without_a_token(unknown, fuse, driver, tmp_path):
    description = json.loads(families.llama2().to_str())
    description["model"] |= {"byte_fallback": False, "unk_token": unknown, "fuse_unk": fuse}
    assert_same_ids(driver, Tokenizer.from_str(json.dumps(description)), tmp_path)


def test_merges_written_as_strings(driver, tmp_path):
    tokenizer = families.deepseek()
    description = json.loads(tokenizer.to_str())
    description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    assert driver.ask(tmp_path, encode="".join(TEXTS)) == tokenizer.encode("".join(TEXTS)).ids


@each_family
@pytest.mark.parametrize("keep_special", [True, False])
def test_streamed_pieces_join_to_the_text(family, keep_special, driver, tmp_path):
    tokenizer = save(family(), tmp_path)
    sequences = [tokenizer.encode(text).ids for text in samples(tokenizer)]
    answers = driver.ask_all(
        tmp_path, [{"decode": s, "keep_special": keep_special} for s in sequences]
    )
    for ids, pieces in zip(sequences, answers, strict=True):
        assert "".join(pieces) == tokenizer.decode(ids, skip_special_tokens=not keep_special)


def test_character_waits_for_its_last_byte(driver, tmp_path):
    tokenizer = save(families.gemma3(), tmp_path)
    ids = [tokenizer.token_to_id(f"<0x{byte:02X}>") for byte in "ᚠ".encode()]
    assert driver.ask(tmp_path, decode=ids) == ["", "", "ᚠ", ""]
    assert driver.ask(tmp_path, decode=ids[:2]) == ["", "", "\ufffd"]


def test_stray_bytes_become_replacement_characters(driver, tmp_path):
    tokenizer = save(families.smollm2(), tmp_path)
    alphabet = [tokenizer.token_to_id(character) for character in sorted(pre.ByteLevel.alphabet())]
    ids = [token for lead in alphabet for next_ in alphabet[::5] for token in (lead, next_, next_)]
    assert "".join(driver.ask(tmp_path, decode=ids)) == tokenizer.decode(ids)


def test_continuation_keeps_its_space(driver, tmp_path):
    ids = save(families.llama2(), tmp_path).encode("two").ids
    assert "".join(driver.ask(tmp_path, decode=ids)) == "two"
    assert "".join(driver.ask(tmp_path, decode=ids, continuation=True)) == " two"


def test_padding_ids_have_no_text(driver, tmp_path):
    size = save(families.qwen3(), tmp_path).get_vocab_size()
    assert driver.ask(tmp_path, decode=[size - 1, size, -1]) == ["</think>", "", "", ""]


@pytest.mark.parametrize("bad", [b"\xff", b"\xe4\xbd", b"\xc0\x80", b"\xed\xa0\x80"])
def test_invalid_utf8_is_refused(bad, driver, tmp_path):
    save(families.smollm2(), tmp_path)
    (tmp_path / "prompt").write_bytes(b"abc" + bad)
    error = driver.refusal(tmp_path, encode_file=str(tmp_path / "prompt"))
    assert f"not valid UTF-8: byte 0x{bad[0]:02x} at offset 3" in error


@pytest.mark.parametrize(
    ("stage", "change", "cause"),
    [
        ("model", {"type": "Unigram"}, "model 'Unigram'"),
        ("model", {"dropout": 0.1}, "'dropout'"),
        ("model", {"end_of_word_suffix": "</w>"}, "'end_of_word_suffix'"),
        ("model", {"merges": [["a", "missing"]]}, "missing', which is not in the vocabulary"),
        ("model", {"merges": [["a"]]}, "'merges'"),
        ("model", {"vocab": {"a": -1}}, "'vocab'"),
        ("model", {"vocab": {"a": 0, "b": 0}}, "both have id 0"),
        ("normalizer", {"type": "Precompiled"}, "normalizer 'Precompiled'"),
        ("normalizer", {"type": "Replace", "pattern": {"Regex": "(a"}}, "pattern '(a'"),
        ("pre_tokenizer", {"type": "Whitespace"}, "pre-tokenizer 'Whitespace'"),
        ("post_processor", {"type": "BertProcessing"}, "post-processor 'BertProcessing'"),
        ("decoder", {"type": "WordPiece"}, "decoder 'WordPiece'"),
    ],
)
def test_refusals_name_the_cause(stage, change, cause, driver, tmp_path):
    description = json.loads(families.qwen3().to_str())
    description[stage] |= change
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    assert cause in driver.refusal(tmp_path, encode="")


@pytest.mark.parametrize("text", ["", '{"model": {"vo', "[]", "[" * 100_000], ids=len)
def test_damaged_file_is_refused(text, driver, tmp_path):
    (tmp_path / "tokenizer.json").write_text(text)
    assert "cannot load tokenizer.json" in driver.refusal(tmp_path, encode="")
