"""import_model.py NAME [CHANGES] [OPTION...]

Prints the IR of the config NAME.json beside this file, compiled from seeded headers. CHANGES holds
JSON members that replace those of its text model.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def main(name: str, changes: str = "", *options: str) -> int:
    config = json.loads(Path(__file__).with_name(f"{name}.json").read_text())
    config.get("text_config", config).update(json.loads("{" + changes + "}"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "given.json"
        path.write_text(json.dumps(config))
        synth = ["tenon-compile", "synth", str(path), "-o", folder, "--headers-only"]
        emit = ["tenon-compile", "compile", folder, "--target=cpu"]
        emit += options if "--emit" in options else ["--emit", "model", *options]
        return subprocess.call(synth) or subprocess.call(emit)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
