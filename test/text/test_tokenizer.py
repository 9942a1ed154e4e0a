"""Ids and text equal those of the `tokenizers` library. A round trip alone would prove nothing."""

import json

import pytest

from . import families
from .families import FAMILIES, RARE_TEXTS, TEXTS, add_tokens, mixtures, save, split, step

each_family = pytest.mark.parametrize("family", FAMILIES)


def samples(tokenizer):
    added = [token.content for token in tokenizer.added_tokens.values()]
    return TEXTS + RARE_TEXTS + mixtures(added, 400)


def assert_same_ids(driver, description, folder, texts=None, add_bos=False, parse_special=True):
    for version in (1, 2):
        tokenizer = save(description, folder, version)
        texts = texts or samples(tokenizer)
        options = {"add_bos": add_bos, "parse_special": parse_special}
        answers = driver.ask_all(folder, [{"encode": text, **options} for text in texts])
        for text, ids in zip(texts, answers, strict=True):
            want = tokenizer.encode(
                text, add_special_tokens=add_bos, encode_special_tokens=not parse_special
            )
            assert ids == want.ids, (version, text[:200])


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
    description = families.llama2()
    description["post_processor"] = families.frame(description, "<s>", "A", "</s>")
    assert_same_ids(driver, description, tmp_path, TEXTS, add_bos=True)


@pytest.mark.parametrize("family", [families.llama2, families.llama2_metaspace, families.qwen3])
def test_added_token_flags(family, driver, tmp_path):
    description = family()
    add_tokens(description, "<left>", lstrip=True)
    add_tokens(description, "<right>", rstrip=True)
    add_tokens(description, "<right>most")
    add_tokens(description, "alone", single_word=True)
    add_tokens(description, "e\u0301 a", normalized=True)
    assert_same_ids(driver, description, tmp_path)


@pytest.mark.parametrize(
    "stage",
    [
        *(
            split({"Regex": r"[\se]"}, behavior, invert)
            for behavior in ("Isolated", "Removed", "MergedWithPrevious", "MergedWithNext")
            for invert in (False, True)
        ),
        split({"String": "."}, "Removed"),
        split({"Regex": r"^\S"}),
        step("Digits", individual_digits=False),
        families.metaspace("always"),
        families.metaspace("never"),
    ],
)
def test_other_pre_tokenizers(stage, driver, tmp_path):
    assert_same_ids(driver, families.llama2_metaspace() | {"pre_tokenizer": stage}, tmp_path)


def test_bytes_with_a_prefix_space(driver, tmp_path):
    stage = families.to_bytes(use_regex=True, add_prefix_space=True)
    assert_same_ids(driver, families.smollm2() | {"pre_tokenizer": stage}, tmp_path)


@pytest.mark.parametrize(
    "stage",
    [*map(step, ["NFD", "NFKC", "NFKD"]), step("Replace", pattern={"Regex": " {2,}"}, content=" ")],
)
def test_other_normalizers(stage, driver, tmp_path):
    assert_same_ids(driver, families.smollm2() | {"normalizer": stage}, tmp_path)


@pytest.mark.parametrize(("unknown", "fuse"), [("<unk>", True), ("<unk>", False), (None, False)])
def test_characters_without_a_token(unknown, fuse, driver, tmp_path):
    description = families.llama2()
    description["model"] |= {"byte_fallback": False, "unk_token": unknown, "fuse_unk": fuse}
    assert_same_ids(driver, description, tmp_path)


def test_merges_written_as_strings(driver, tmp_path):
    description = families.deepseek()
    description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
    assert_same_ids(driver, description, tmp_path, TEXTS)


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
    alphabet = [tokenizer.token_to_id(character) for character in sorted(families.BYTES)]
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
        ("piece_normalizer", {"type": "Novel"}, "piece normalizer 'Novel'"),
        ("pre_tokenizer", {"type": "Whitespace"}, "pre-tokenizer 'Whitespace'"),
        ("post_processor", {"type": "BertProcessing"}, "post-processor 'BertProcessing'"),
        ("decoder", {"type": "WordPiece"}, "decoder 'WordPiece'"),
    ],
)
def test_refusals_name_the_cause(stage, change, cause, driver, tmp_path):
    description = families.qwen3()
    description[stage] = description.get(stage, {}) | change
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    assert cause in driver.refusal(tmp_path, encode="")


@pytest.mark.parametrize("text", ["", '{"model": {"vo', "[]", "[" * 100_000], ids=len)
def test_damaged_file_is_refused(text, driver, tmp_path):
    (tmp_path / "tokenizer.json").write_text(text)
    assert "cannot load tokenizer.json" in driver.refusal(tmp_path, encode="")


def test_a_later_version_is_refused(driver, tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps(families.qwen3() | {"version": "3.0"}))
    assert "version 3.0 is not supported" in driver.refusal(tmp_path, encode="")
