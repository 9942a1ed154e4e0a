"""Small safetensors files, with the standard library alone.

tensors.py write FILE x:F32:2x3:1,2,3 ...    The values repeat to fill the shape.
tensors.py print FILE                        One line for each row of each tensor.
"""

import itertools
import json
import math
import struct
import sys
from pathlib import Path

CODES = {"F32": "f", "F16": "e", "BF16": "f", "I8": "b", "U8": "B", "I32": "i"}


def encode(dtype: str, text: str) -> bytes:
    data = struct.pack("<" + CODES[dtype], float(text) if "F" in dtype else int(text))
    return data[2:] if dtype == "BF16" else data


def decode(dtype: str, data: bytes) -> list[float]:
    if dtype == "BF16":
        data = b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2))
    return [value for (value,) in struct.iter_unpack("<" + CODES[dtype], data)]


def write(path: Path, descriptions: list[str]) -> None:
    header, body = {}, b""
    for description in descriptions:
        name, dtype, extents, values = description.split(":")
        shape = [int(extent) for extent in extents.split("x")]
        cycle = itertools.cycle(encode(dtype, value) for value in values.split(","))
        start = len(body)
        body += b"".join(itertools.islice(cycle, math.prod(shape)))
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, len(body)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


def read(path: Path) -> dict[str, list[list[float]]]:
    """Each tensor as a list of rows."""
    data = path.read_bytes()
    (size,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + size])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in sorted(header.items()):
        values = decode(entry["dtype"], data[8 + size :][slice(*entry["data_offsets"])])
        width = math.prod(entry["shape"][1:])
        tensors[name] = [values[i : i + width] for i in range(0, len(values), width)]
    return tensors


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]), sys.argv[3:])
    else:
        for name, rows in read(Path(sys.argv[2])).items():
            for row in rows:
                print(f"{name}: [{', '.join(f'{value:.9g}' for value in row)}]")
