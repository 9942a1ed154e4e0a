"""A decode step is a chain of waits, so each layer may add only a few launches to it."""

import re

import pytest

from support import configs
from support.configs import Config
from support.tenon import Tenon

pytestmark = pytest.mark.compiler


def decode_launches(tenon: Tenon, config: Config) -> int:
    with tenon.folder() as folder:
        tenon.synth(config, folder, headers_only=True)
        plan = tenon.call("compile", folder, target="sm_90a", emit="plan")
    program = re.search(r"plan.program @rows1 (.*?)plan.program", plan, re.S)
    assert program
    return program[1].count("plan.launch")


def test_a_llama_layer(tenon: Tenon) -> None:
    llama = configs.preset("llama-3.2-1b")
    two, three = (
        decode_launches(tenon, configs.changed(llama, num_hidden_layers=n, vocab_size=1024))
        for n in (2, 3)
    )
    assert three - two == 5


def test_a_v41_layer_without_an_indexer(tenon: Tenon) -> None:
    five = configs.changed(configs.preset("deepseek-v4.1-five-layers"), n_routed_experts=64)
    six = configs.changed(five, num_hidden_layers=6, compress_ratios=[0, 2, 1, 1, 1, 1])
    assert decode_launches(tenon, six) - decode_launches(tenon, five) == 9
