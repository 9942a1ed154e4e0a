import pytest

from support import configs, expected
from support.tenon import Artifact, Tenon


class Tiny:
    """The tiny models' artifacts. Tests ask for the same few, so that each is compiled once."""

    def __init__(self, tenon: Tenon) -> None:
        self.tenon = tenon

    def native(self, name: str, **options: object) -> Artifact:
        return self.tenon.compile_config(configs.tiny(name), **options)

    def exact(self, name: str) -> Artifact:
        """A V4.1 has taps, so that its choices are checked along with its logits."""
        return self.native(name, numerics="exact", taps=name in expected.DEEPSEEK)


@pytest.fixture(scope="session")
def tiny(tenon: Tenon) -> Tiny:
    return Tiny(tenon)


def oracle_device(tenon: Tenon) -> str:
    """Where PyTorch is to run. Ends a test that only compiles, or that has no PyTorch for it."""
    tenon.done_compiling()
    torch = pytest.importorskip("torch")
    if tenon.target == "cpu":
        return "cpu"
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    return "cuda"
