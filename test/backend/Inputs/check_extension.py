"""Holds the output of new-epilogue.mlir or new-format.mlir to a plain loop.

check_extension.py epilogue|format WEIGHTS INPUTS OUTPUTS
"""

import math
import sys
from pathlib import Path

from tensors import read

case, folder, inputs, outputs = sys.argv[1:]
weights = read(Path(folder) / "model.safetensors")


def weight(row: int, column: int) -> float:
    if case == "epilogue":
        return weights["w"][row][column]
    code = weights["codes"][row][column]
    scale = weights["scales"][row // 2][column // 32]
    return code * abs(code) * scale + weights["offsets"][row][column // 64]


for x, y in zip(read(Path(inputs))["x"], read(Path(outputs))["y"], strict=True):
    for row, got in enumerate(y):
        want = sum(value * weight(row, column) for column, value in enumerate(x))
        if case == "epilogue":
            want = math.sin(want) + weights["bias"][row][0]
        if not abs(got - want) < 1e-4:
            sys.exit(f"column {row} is {got}, and should be {want}")
