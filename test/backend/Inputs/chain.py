"""Prints a model that adds its input to itself as many times as the argument says."""

import sys

ROWS = "tensor<?x16xf32>"
length = int(sys.argv[1])
print(f'func.func @model(%step: !tenon.step, %0: {ROWS} {{tenon.name = "x"}})')
print(f'    -> ({ROWS} {{tenon.name = "y"}}) {{')
for i in range(length):
    print(f"  %{i + 1} = arith.addf %{i}, %0 : {ROWS}")
print(f"  return %{length} : {ROWS}\n}}")
