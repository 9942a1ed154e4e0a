"""The configs that tests compile."""

import json
from pathlib import Path

from .tenon import Config

ROOT = Path(__file__).parents[2]


def tiny(name: str) -> Config:
    return _load(ROOT / "test/models/configs" / f"{name}.json")


def preset(name: str) -> Config:
    return _load(ROOT / "bench/presets" / f"{name}.json")


def text_part(config: Config) -> Config:
    part: Config = config.get("text_config", config)
    return part


def changed(config: Config, **values: object) -> Config:
    """A copy with other values in its text part. None removes a key."""
    merged = {key: v for key, v in (text_part(config) | values).items() if v is not None}
    return config | {"text_config": merged} if "text_config" in config else merged


def _load(path: Path) -> Config:
    config: Config = json.loads(path.read_text())
    return config
