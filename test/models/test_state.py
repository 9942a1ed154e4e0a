"""Saved sequences, drafts and the interactive chat. StateTest.cpp has the cases of the runtime."""

import contextlib
import json
import os
import resource
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import xxhash

from support import configs, expected, tensors
from support.compare import assert_close, row_errors
from support.tenon import SEED, Artifact, RefusalError, Tenon

from .conftest import Tiny

FAMILIES = [*expected.HUB, "deepseek-owners", "deepseek-ratios"]
TOKENS = np.random.default_rng(0).integers(20, 300, 200)
each_family = pytest.mark.parametrize("name", FAMILIES)


def restamped(file: Path, version: int) -> Path:
    """With another version, and with caches that are wrong but whole."""
    data = bytearray(file.read_bytes())
    struct.pack_into("<I", data, 8, version)
    rows = 64 + 4 * struct.unpack_from("<I", data, 12)[0]
    checksum = xxhash.xxh3_64_intdigest(data[64:rows], xxhash.xxh3_64_intdigest(data[:56]))
    struct.pack_into("<Q", data, 56, checksum)
    zeros = bytes(len(data) - rows - 8)
    data[rows:] = zeros + struct.pack("<Q", xxhash.xxh3_64_intdigest(zeros))
    file.with_name("restamped").write_bytes(data)
    return file.with_name("restamped")


@each_family
def test_the_runtimes_cases(tenon: Tenon, tiny: Tiny, name: str) -> None:
    artifact = tiny.exact(name)
    tenon.done_compiling()
    done = subprocess.run(
        [tenon.binary.with_name("tenon-test-state"), "--gtest_brief=1"],
        env=os.environ | {"TENON_TEST_ARTIFACT": str(artifact.path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@each_family
def test_a_turn_after_a_restart(tiny: Tiny, tmp_path: Path, name: str) -> None:
    """Known faults 3 and 12."""
    artifact, file = tiny.exact(name), tmp_path / "a state"
    first = artifact.run(TOKENS[:150], 9, save_state=file)["tokens"]
    want = artifact.run(np.concatenate([TOKENS[:150], first, TOKENS[150:]]), 9)
    for state, cached in ((file, 158), (restamped(file, 0), 0)):
        got = artifact.run(TOKENS[150:], 9, load_state=state)
        assert (got["tokens"], got["cached_tokens"]) == (want["tokens"], cached)
        assert got["prompt_tokens"] == want["prompt_tokens"]
    with pytest.raises(RefusalError, match="has state version 2, but"):
        artifact.run(TOKENS, 1, load_state=restamped(file, 2))


@each_family
def test_a_file_of_another_model(tenon: Tenon, tiny: Tiny, tmp_path: Path, name: str) -> None:
    """Known fault 12."""
    artifact, file = tiny.native(name), tmp_path / "state"
    other = tiny.exact(name) if "deepseek-" in name else tiny.native(name, cache_format="fp8")
    weights = artifact.synth(tmp_path / "weights")
    artifact.score(TOKENS, weights=weights, save_state=file)
    with pytest.raises(RefusalError, match="another config, revision, numerics or cache format"):
        other.score(TOKENS, weights=weights, load_state=file)

    whole = file.read_bytes()
    flipped = [
        whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in (41, 99, len(whole) - 50)
    ]
    for damaged in (whole[:-1], whole[:70], *flipped):
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(RefusalError, match="truncated|corrupt"):
            artifact.score(TOKENS, weights=weights, load_state=tmp_path / "damaged")

    stored = tensors.read(weights / "model.safetensors", writable=True)
    largest = max(stored.values(), key=lambda tensor: tensor.nbytes).reshape(-1).view(np.uint8)
    largest[len(largest) // 2] ^= 1
    with pytest.raises(RefusalError, match="saved with other weights"):
        artifact.score(TOKENS, weights=weights, load_state=file)


def test_going_on_without_a_prompt(tiny: Tiny, tmp_path: Path) -> None:
    artifact, file = tiny.exact("gemma3"), tmp_path / "state"
    options = {"temperature": 1, "seed": 4}
    want = artifact.run(TOKENS, 12, **options)["tokens"]
    artifact.score(TOKENS, save_state=file)
    first = artifact.run(None, 5, load_state=file, save_state=file, **options)["tokens"]
    assert (
        first + artifact.run(None, 4, load_state=file, save_state=file, **options)["tokens"]
        == want[:9]
    )
    got = artifact.score(np.array(want[9:]), load_state=file)["logits"]
    assert_close(got, artifact.score(np.append(TOKENS, want))["logits"][-3:], 1e-4)
    with pytest.raises(RefusalError, match="holds 209 tokens, but the context at most 100"):
        artifact.run(None, 1, load_state=file, context=100)


def test_a_failed_save_leaves_the_earlier_file(tenon: Tenon, tiny: Tiny, tmp_path: Path) -> None:
    artifact, file = tiny.native("llama"), tmp_path / "saved" / "state"
    file.parent.mkdir()
    artifact.run(TOKENS[:5], 1, save_state=file)
    earlier = file.read_bytes()
    (tmp_path / "tokens").write_text(" ".join(map(str, np.tile(TOKENS, 20))))
    command = tenon.command(
        "run",
        artifact.path,
        "-n",
        1,
        tokens=tmp_path / "tokens",
        save_state=file,
        random_weights=SEED,
        context=4096,
    )

    def fill_the_disk() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = subprocess.run(
        command, preexec_fn=fill_the_disk, capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert f"cannot write '{file}'" in done.stderr
    assert list(file.parent.iterdir()) == [file]
    assert file.read_bytes() == earlier

    def has_begun() -> bool:
        return any(
            entry.stat().st_size for entry in os.scandir(file.parent) if entry.name != file.name
        )

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        with contextlib.suppress(FileNotFoundError):
            while process.poll() is None and not has_begun():
                time.sleep(0.0001)
        process.send_signal(signal.SIGKILL)
    # If it was killed too late, the new file is whole.
    assert artifact.run(None, 1, load_state=file)["prompt_tokens"] in (6, 4001)


@each_family
@pytest.mark.parametrize("temperature", [0, 0.1])
def test_lookup_changes_no_token(tiny: Tiny, name: str, temperature: float) -> None:
    """In native numerics too, since a row's bits are the same in every step of up to eight."""
    artifact = tiny.native(name)
    options = {"temperature": temperature, "seed": 1}
    # The prompt holds much of what the model tends to say.
    prompt = np.append(TOKENS[:9], artifact.run(TOKENS[:9], 200, **options)["tokens"])
    got = artifact.run(prompt, 200, draft="lookup", **options)
    assert got["tokens"] == artifact.run(prompt, 200, **options)["tokens"]


class TestDraftHead:
    @pytest.fixture
    def case(self, conformance: Path) -> Path:
        return conformance / "deepseek-v41-small"

    def compile(self, tenon: Tenon, case: Path, numerics: str) -> Artifact:
        return tenon.compile(
            case.name, lambda _: case, draft_head=True, taps=True, numerics=numerics
        )

    @pytest.mark.parametrize("numerics", ["exact", "native"])
    def test_vectors(self, tenon: Tenon, case: Path, numerics: str) -> None:
        artifact = self.compile(tenon, case, numerics)
        want = tensors.read(case / "expected.safetensors")
        limits = json.loads((case / "case.json").read_text())["tolerance"][numerics]
        errors = []
        for i, position in enumerate(want["draft_positions"]):
            tokens = want["tokens"][: position + 2]
            got = artifact.score(
                tokens, weights=case, draft=True, last=1, steps=[[999], [37, 1]][i % 2]
            )
            if numerics == "native":
                errors += list(row_errors(got["draft_base_logits"], want["draft_base_logits"][i]))
                continue
            np.testing.assert_array_equal(got["draft_tokens"], want["draft_tokens_exact"][i])
            np.testing.assert_allclose(
                got["draft_confidence"][:, 0], want["draft_confidence_exact"][i], rtol=0, atol=1e-4
            )
            for name in ("draft_base_logits", "draft_logits"):
                assert_close(got[name], want[f"{name}_exact"][i], limits["max_rel_l2"])
        if numerics == "native":
            assert np.median(errors) <= limits["median_rel_l2"]
            assert np.quantile(errors, 0.9) <= limits["p90_rel_l2"]

    @pytest.mark.parametrize("temperature", [0, 1])
    def test_it_changes_no_token(self, tenon: Tenon, case: Path, temperature: float) -> None:
        artifact = self.compile(tenon, case, "native")
        options = {"weights": case, "temperature": temperature, "seed": 1}
        got = artifact.run(TOKENS, 60, draft="head", **options)
        assert got["drafted_tokens"] > 0
        assert got["tokens"] == artifact.run(TOKENS, 60, **options)["tokens"]

    def test_its_context_is_saved(self, tenon: Tenon, case: Path, tmp_path: Path) -> None:
        artifact = self.compile(tenon, case, "exact")
        artifact.score(TOKENS[:-2], weights=case, last=0, save_state=tmp_path / "state")
        got = artifact.score(TOKENS[-2:], weights=case, draft=True, load_state=tmp_path / "state")
        want = artifact.score(TOKENS, weights=case, draft=True)
        assert_close(got["draft_logits"], want["draft_logits"], 1e-4)

    def test_a_model_without_one(self, tenon: Tenon, tiny: Tiny) -> None:
        with pytest.raises(RefusalError, match="has no draft head.*--draft-head"):
            tiny.native("llama").run(TOKENS, 5, draft="head")

    @pytest.mark.compiler
    def test_a_family_without_one(self, tenon: Tenon) -> None:
        with pytest.raises(RefusalError, match="--draft-head does not apply to 'llama'"):
            tenon.emit_model(configs.tiny("llama"), draft_head=True)
