"""V4.1's two revisions share a config, and differ in one rounding of the attention output."""

from pathlib import Path

import numpy as np
import pytest

from support import configs
from support.compare import row_errors
from support.expected import Expected
from support.tenon import RefusalError, Tenon

from .conftest import Tiny

NAME = "deepseek-odd"
FIRST_SHARD = "model-00001-of-00048.safetensors"
FIRST_SHARD_OF_0910 = "886aebdafa08cc27bbae2165ed35bdfe0de9370bf88c1411283c155c6ae4ff89"


def pass_off_as_0910(checkpoint: Path) -> Path:
    """The Hub's cache names a file by its SHA-256, which is all that tells the revisions apart."""
    blob = checkpoint / "blobs" / FIRST_SHARD_OF_0910
    blob.parent.mkdir()
    blob.touch()
    (checkpoint / FIRST_SHARD).symlink_to(blob)
    return checkpoint


@pytest.mark.parametrize(
    ("asked", "own", "other"), [(None, "1017", "0910"), ("0910", "0910", "1017")]
)
@pytest.mark.parametrize("steps", [1, 100])
def test_each_revision_has_its_own_arithmetic(
    tiny: Tiny, asked: str | None, own: str, other: str, steps: int
) -> None:
    artifact, want = tiny.native(NAME, taps=True, revision=asked), Expected.load(NAME)
    assert artifact.inspect()["revision"] == own
    rows = len(want.stored[f"{own}.attn_out"])
    got = artifact.score(want.tokens[:rows], steps=steps)["layers.0.attn_out"]
    near, far = (np.median(row_errors(got, want.stored[f"{r}.attn_out"])) for r in (own, other))
    assert near < 0.035 < far


def test_weights_of_the_other_revision_are_refused(tiny: Tiny, tmp_path: Path) -> None:
    artifact = tiny.native(NAME)
    with pytest.raises(RefusalError, match="revision 0910.*revision 1017.*--revision 0910"):
        artifact.score(np.array([5]), weights=pass_off_as_0910(artifact.synth(tmp_path)))


@pytest.mark.compiler
def test_the_shards_decide_the_revision(tenon: Tenon, tmp_path: Path) -> None:
    config = configs.tiny(NAME)
    pass_off_as_0910(tenon.synth(config, tmp_path))
    tenon.call("compile", tmp_path, "-o", tmp_path / "model.mlir", emit="model")
    assert (tmp_path / "model.mlir").read_text() == tenon.emit_model(config, revision="0910")
    assert (tmp_path / "model.mlir").read_text() != tenon.emit_model(config)


@pytest.mark.compiler
def test_an_unknown_revision_is_refused(tenon: Tenon) -> None:
    with pytest.raises(RefusalError, match="1225.*0910.*1017"):
        tenon.emit_model(configs.tiny(NAME), revision="1225")
