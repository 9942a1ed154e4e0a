"""Long generations repeat bit for bit, which a race that strikes once in many steps would spoil."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support import configs
from support.tenon import Config, Tenon

ALONE, TOGETHER = 3, 3
FIVE_LAYERS = configs.changed(configs.preset("deepseek-v4.1-five-layers"), n_routed_experts=64)


@pytest.mark.parametrize(
    ("config", "length"),
    [
        pytest.param(configs.tiny("llama"), 200, id="tiny"),
        pytest.param(configs.preset("llama-3.2-1b"), 4000, id="llama", marks=pytest.mark.large),
        pytest.param(FIVE_LAYERS, 4000, id="deepseek", marks=pytest.mark.large),
    ],
)
def test_runs_leave_the_same_caches(
    tenon: Tenon, config: Config, length: int, tmp_path: Path
) -> None:
    artifact = tenon.compile_config(config)
    tenon.done_compiling()
    if tenon.target == "cpu" and length > 1000:
        pytest.skip("takes hours on a CPU")

    def run(number: int) -> tuple[list[int], int]:
        # The caches show a wrong bit that changes no token.
        state = tmp_path / f"{number}.state"
        tokens = artifact.run(np.arange(5), length, save_state=state)["tokens"]
        return tokens, hash(state.read_bytes())

    runs = [run(number) for number in range(ALONE)]
    with ThreadPoolExecutor(TOGETHER) as pool:
        runs += pool.map(run, range(ALONE, ALONE + TOGETHER))
    assert len(runs[0][0]) == length
    assert runs == runs[:1] * len(runs)
