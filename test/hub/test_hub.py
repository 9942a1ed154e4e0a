"""Hub names resolve through the cache that huggingface_hub uses."""

import json
import os
import select
import subprocess
import sys
import threading
from pathlib import Path

import huggingface_hub
import pytest

from .mock_hub import NAME, MockHub, digest

NEEDED = {
    "config.json": b"{}",
    "tokenizer.json": b'{"model": {}}',
    "chat_template.jinja": b"template",
    "model.safetensors": bytes(range(256)) * 4096,
}
UNNEEDED = {"README.md": b"text", "pytorch_model.bin": b"1", "consolidated.safetensors": b"2"}


@pytest.fixture
def hub():
    server = MockHub(NEEDED | UNNEEDED)
    yield server
    server.stop()


@pytest.fixture
def run(tenon, hub, tmp_path):
    """Sees nothing of the user's settings or cache, and no Hub but the mock."""

    def run(name=NAME, stderr=subprocess.PIPE, **variables):
        return subprocess.run(
            [tenon.binary.with_name("tenon-test-hub"), name],
            env={"HOME": tmp_path, "HF_ENDPOINT": hub.url, **variables},
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            check=False,
        )

    return run


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


def folder(result):
    assert result.returncode == 0, result.stderr
    return Path(result.stdout)


def contents(result):
    return {path.name: path.read_bytes() for path in folder(result).iterdir()}


def refusal(result):
    assert result.returncode == 1
    return result.stderr


def index(*shards):
    weight_map = {f"tensor{i}": shard for i, shard in enumerate(shards)}
    return {"model.safetensors.index.json": json.dumps({"weight_map": weight_map}).encode()}


def test_downloads_only_what_is_needed_and_once(hub, run):
    assert contents(run()) == NEEDED
    assert contents(run()) == NEEDED
    assert sorted(hub.downloads) == sorted(NEEDED)


def test_shards_come_from_the_index(hub, run):
    needed = {"config.json": b"{}", "a.safetensors": b"a", "b.safetensors": b"b"}
    needed |= index("a.safetensors", "b.safetensors", "a.safetensors")
    hub.files = needed | UNNEEDED
    assert contents(run()) == needed


def test_huggingface_hub_reads_our_cache(run, cache):
    weights = folder(run()) / "model.safetensors"
    assert weights.readlink() == Path("../../blobs", digest(NEEDED[weights.name]))
    assert huggingface_hub.try_to_load_from_cache(NAME, weights.name, cache) == str(weights)
    assert not huggingface_hub.scan_cache_dir(cache).warnings


def test_we_read_the_cache_of_huggingface_hub(hub, run, tmp_path):
    script = f"import huggingface_hub as h; [h.hf_hub_download('{NAME}', f) for f in {[*NEEDED]}]"
    variables = {"HOME": tmp_path, "HF_ENDPOINT": hub.url, "HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, "-c", script], env=variables, check=True)
    hub.downloads.clear()
    assert contents(run()) == NEEDED
    assert not hub.downloads


def test_new_commit_fetches_only_what_changed(hub, run):
    first = folder(run())
    hub.downloads.clear()
    hub.files["config.json"] = b'{"new": 1}'
    assert contents(run())["config.json"] == b'{"new": 1}'
    assert hub.downloads == ["config.json"]
    assert (first / "config.json").read_bytes() == b"{}"


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")],
)
def test_cache_location(variable, below, hub, run, tmp_path):
    want = tmp_path / "chosen" / below / "models--org--model/snapshots" / hub.commit
    assert folder(run(**{variable: tmp_path / "chosen"})) == want


def test_offline_asks_nothing(hub, run):
    assert "HF_HUB_OFFLINE is set" in refusal(run(HF_HUB_OFFLINE="1"))
    assert not hub.credentials
    snapshot = folder(run())
    hub.credentials.clear()
    assert folder(run(HF_HUB_OFFLINE="True")) == snapshot
    (snapshot / "model.safetensors").unlink()
    assert "not all in the cache" in refusal(run(HF_HUB_OFFLINE="1"))
    assert not hub.credentials


def test_cache_serves_while_the_hub_is_down(hub, run):
    snapshot = folder(run())
    hub.stop()
    result = run()
    assert folder(result) == snapshot
    assert "warning: using the cached" in result.stderr


@pytest.mark.parametrize("size", [1000, 2_000_000])
def test_file_of_the_wrong_size_is_not_kept(size, hub, run, cache):
    hub.damaged["model.safetensors"] = bytes(size)
    assert f"got {size} bytes, but the file has 1048576" in refusal(run())
    assert all(blob.stat().st_size < 1000 for blob in cache.glob("*/blobs/*"))
    assert not list(cache.glob("*/refs/main"))
    hub.damaged.clear()
    assert contents(run()) == NEEDED


def test_truncated_blob_is_fetched_again(run):
    (folder(run()) / "model.safetensors").write_bytes(b"short")
    assert contents(run()) == NEEDED


def test_token_from_the_environment_or_the_file(hub, run, tmp_path):
    hub.token = "made-up"
    assert "HF_TOKEN" in refusal(run())
    assert contents(run(HF_TOKEN="made-up")) == NEEDED
    (tmp_path / "token").write_text("made-up\n")
    assert contents(run(HF_HOME=tmp_path)) == NEEDED


def test_token_does_not_follow_a_redirect(hub, run):
    storage = MockHub(hub.files)
    hub.storage_url = storage.url
    result = run(HF_TOKEN="made-up")
    storage.stop()
    assert contents(result) == NEEDED
    assert storage.credentials == [None]


def test_progress_bar_on_a_terminal(run):
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        process = threading.Thread(target=run, kwargs={"stderr": stderr})
        process.start()
        text = b""
        while b"100.0% of 1.0 MiB" not in text and select.select([shown], [], [], 60)[0]:
            text += shown.read(4096)
        process.join()
    assert b"=] 100.0% of 1.0 MiB" in text


def test_unknown_model(run, cache):
    assert "404" in refusal(run("org/other"))
    assert not cache.exists()


def test_model_without_safetensors(hub, run):
    del hub.files["model.safetensors"]
    assert "it has no model.safetensors" in refusal(run())


def test_shard_outside_the_snapshot_is_refused(hub, run):
    hub.files |= index("../x.safetensors")
    assert "'../x.safetensors'" in refusal(run())


@pytest.mark.parametrize("name", ["model", "a/b/c", "/b", "a/", "./b", "a/..", "a/b c"])
def test_not_a_hub_name(name, run):
    assert "is not a Hub name" in refusal(run(name))
