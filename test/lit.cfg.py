"""Configures lit, which gives this file `config` and `lit_config`. ctest passes the parameters."""

# ruff: noqa: F821
import os
import sys
from pathlib import Path

import lit.formats

SUITES = {"backend", "dialect", "import", "passes"}
source = Path(__file__).parent
build = Path(lit_config.params.get("build", source.parent / "build")).resolve()
llvm_tools = lit_config.params.get("llvm_tools", "/usr/lib/llvm-22/bin")

config.name = "tenon"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", *(path.name for path in source.iterdir() if path.name not in SUITES)]
config.test_source_root = str(source)
config.test_exec_root = str(build / "test/lit")
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), llvm_tools, os.environ["PATH"]])
config.environment["TENON_CACHE_DIR"] = str(build / "test/lit/cache")
config.substitutions += [
    ("%examples", str(source.parent / "examples")),
    ("%import", f"{sys.executable} {source / 'import/Inputs/import_model.py'}"),
]
