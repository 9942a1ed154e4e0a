"""Cuts a Llama checkpoint down to its first layers and tokens, to carry real weights in 25 MB.

PYTHONPATH=test python -m oracle.slice_model HuggingFaceTB/SmolLM2-135M-Instruct -o FOLDER
"""

import argparse
import json
import re
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from support import tensors

TEXT = """Paris is the capital of France. It lies on the river Seine, in the north of the country,
and has been a centre of trade and learning for more than a thousand years. In 1889 the city built
an iron tower for a world's fair. It was meant to stand for twenty years, but it proved useful for
radio, and so it was kept.

def area(width, height):
    return width * height

A river carries sand and stones from the hills to the sea. Where it slows, it drops the heaviest
of them first, so that the size of a grain tells how fast the water was moving when it fell."""


def find(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    return Path(snapshot_download(model, allow_patterns=["*.json", "*.jinja", "*.safetensors"]))


def sample_tokens(folder: Path) -> list[int]:
    """The ids of some real text. A slice has no tokenizer, and keeps them in a file."""
    tokens: list[int]
    if (folder / "tokens.json").exists():
        tokens = json.loads((folder / "tokens.json").read_text())
    else:
        tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids
    return tokens


def write_slice(source: Path, output: Path, layers: int, vocabulary: int) -> None:
    kept = {}
    for name, tensor in tensors.read_folder(source).items():
        layer = re.match(r"model\.layers\.(\d+)\.", name)
        if name in ("model.embed_tokens.weight", "lm_head.weight"):
            kept[name] = tensor[:vocabulary]
        elif not layer or int(layer[1]) < layers:
            kept[name] = tensor
    config = json.loads((source / "config.json").read_text())
    config |= {"num_hidden_layers": layers, "vocab_size": vocabulary}
    tokens = [token for token in sample_tokens(source) if token < vocabulary]

    output.mkdir(parents=True, exist_ok=True)
    tensors.write(output / "model.safetensors", kept)
    (output / "config.json").write_text(json.dumps(config, indent=2))
    (output / "tokens.json").write_text(json.dumps(tokens))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a checkpoint folder or a Hub name")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--vocabulary", type=int, default=4096)
    arguments = parser.parse_args()
    write_slice(find(arguments.model), arguments.output, arguments.layers, arguments.vocabulary)


if __name__ == "__main__":
    main()
