"""Measures the table of docs/benchmarks.md.

  compile   needs the compiler but no GPU, and fills the folder
  run       needs a GPU and the folder, and adds to its results.json
  report    writes those results into docs/

With no stage, all three are done.
"""

import argparse
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

import pytorch
import report
from jobs import JOBS, Job
from kit import BENCH, Compiler, Kit
from rows import V41, key

STAGES = ["compile", "run", "report"]
COMPILE_JOB = key("compile", V41)
NAMES = [COMPILE_JOB, *(job.name for job in JOBS), *(key("peer", m) for m in pytorch.MODELS)]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="jobs:\n  " + "\n  ".join(NAMES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("stage", nargs="?", choices=STAGES)
    parser.add_argument("--folder", type=Path, default=BENCH.parent / "build/table")
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build")
    parser.add_argument("--docs", type=Path, default=BENCH.parent / "docs")
    parser.add_argument("--target", default="sm_90a")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="JOB", help="as 'decode/*'")
    parser.add_argument("--skip", nargs="+", default=[], metavar="JOB")
    arguments = parser.parse_args()
    for pattern in arguments.only + arguments.skip:
        if not any(fnmatch(name, pattern) for name in NAMES):
            parser.error(f"no job is called '{pattern}'")
    return arguments


def run(kit: Kit, jobs: list[Job], peer_models: list[str]) -> list[str]:
    """Returns the names of the jobs that failed."""
    # Their imports take long, and need no GPU.
    peers = [pytorch.Peer(kit, model) for model in peer_models]
    failed = []
    for job in jobs:
        start = time.perf_counter()
        try:
            kit.record(job.measure(kit, job.artifact))
        except RuntimeError as error:
            print(error, file=sys.stderr)
            failed.append(job.name)
        print(f"{job.name} took {time.perf_counter() - start:.1f} s", flush=True)
    return failed + [key("peer", model) for model in pytorch.measure(peers)]


def main() -> None:
    arguments = parse()
    stages = [arguments.stage] if arguments.stage else STAGES
    kit = Kit(arguments.folder.resolve())

    def wanted(name: str) -> bool:
        only, skip = (any(fnmatch(name, p) for p in ps) for ps in (arguments.only, arguments.skip))
        return only and not skip

    jobs = [job for job in JOBS if wanted(job.name)]
    peer_models = [model for model in pytorch.MODELS if wanted(key("peer", model))]
    if "compile" in stages:
        compiler = Compiler(arguments.build, arguments.target, kit)
        compiler.copy_programs()
        # The V4.1 peer takes its list of tensors from the artifact.
        artifacts = {job.artifact for job in jobs} | ({V41} & set(peer_models))
        if wanted(COMPILE_JOB):
            compiler.measure(V41)
            artifacts.discard(V41)
        compiler.compile(sorted(artifacts))
    failed = run(kit, jobs, peer_models) if "run" in stages else []
    if "report" in stages:
        results, device = kit.results(), (kit.folder / "device.txt").read_text()
        page, tables = arguments.docs / "benchmarks.md", report.tables(results, device)
        page.write_text(report.replace_tables(page.read_text(), tables))
        (arguments.docs / "benchmarks.svg").write_text(report.plot(results, device))
        print(tables)
    if failed:
        sys.exit(f"error: these jobs failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
