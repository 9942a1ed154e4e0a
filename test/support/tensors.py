"""Safetensors files as NumPy arrays.

The library's NumPy reader has no 8-bit floats, and its writer cannot leave a file sparse.
"""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]

BF16 = np.dtype(ml_dtypes.bfloat16)
E4M3 = np.dtype(ml_dtypes.float8_e4m3fn)
E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)

_DTYPES: dict[str, np.dtype[Any]] = {
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": BF16,
    "F8_E4M3": E4M3,
    "F8_E8M0": E8M0,
    "U8": np.dtype(np.uint8),
    "I8": np.dtype(np.int8),
    "I16": np.dtype(np.int16),
    "I32": np.dtype(np.int32),
    "U32": np.dtype(np.uint32),
    "I64": np.dtype(np.int64),
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def read(path: Path, writable: bool = False) -> Tensors:
    """Maps the file, so that only the parts that are used take memory."""
    data = np.asarray(np.memmap(path, np.uint8, mode="r+" if writable else "r"))
    (size,) = struct.unpack("<Q", data[:8].tobytes())
    header = json.loads(data[8 : 8 + size].tobytes())
    header.pop("__metadata__", None)
    body = data[8 + size :]
    return {
        name: body[slice(*entry["data_offsets"])]
        .view(_DTYPES[entry["dtype"]])
        .reshape(entry["shape"])
        for name, entry in header.items()
    }


def read_folder(folder: Path) -> Tensors:
    """The weights of a checkpoint, single or sharded."""
    shards = sorted(folder.glob("model*.safetensors"))
    return {name: tensor for shard in shards for name, tensor in read(shard).items()}


def allocate(path: Path, like: Mapping[str, Array]) -> Tensors:
    """Makes a sparse file of zeros, and maps it for writing."""
    header, end = {}, 0
    for name, array in sorted(like.items(), key=lambda item: -item[1].itemsize):
        span = [end, end + array.nbytes]
        header[name] = {"dtype": _NAMES[array.dtype], "shape": array.shape, "data_offsets": span}
        end += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
    return read(path, writable=True)


def write(path: Path, tensors: Mapping[str, Array]) -> None:
    for name, stored in allocate(path, tensors).items():
        stored[...] = tensors[name]
