"""Time forward, backward and update of the product's layers beside their peers.

    python -m benchmarks.train_step [--json FILE] [--cases CASE...] [--without NAME...]
        [--tf1-python FILE]

Each implementation has a process of its own and all cores. They take turns, so that a change in the
machine's load reaches them alike. The first run installs PyTorch into build/pytorch.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.steps import CASES, WITHOUT_ONEDNN
from newbob.utils.runtime import ONEDNN, configure_tensorflow

ROOT = Path(__file__).parent.parent
PYTORCH_VERSION = "2.13.0"
# Slow implementations stop early, once their timed steps have taken this long.
ENOUGH_SECONDS, MIN_REPEATS, MAX_REPEATS = 10, 3, 11


def pytorch_python() -> Path:
    """The interpreter of an environment that holds PyTorch, made on first use."""
    folder = ROOT / "build" / "pytorch"
    python, marker = folder / "bin" / "python", folder / f"torch-{PYTORCH_VERSION}"
    if not marker.exists():
        print(f"Installing PyTorch {PYTORCH_VERSION} into {folder}", flush=True)
        venv.create(folder, with_pip=True)
        packages = [f"torch=={PYTORCH_VERSION}", "numpy"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        marker.touch()
    return python


class Contender:
    """One implementation of one case, in its own process."""

    def __init__(self, case: str, name: str, python: Path | str) -> None:
        self.case, self.name = case, name
        self._process = subprocess.Popen(
            [python, "-m", "benchmarks.steps.worker", case, name],
            cwd=ROOT,
            env=os.environ | ({ONEDNN: "0"} if name == WITHOUT_ONEDNN else {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.times: list[float] = []
        self.first_seconds = 0.0
        self.peak_bytes = 0

    def step(self) -> float:
        """Run a step and return its seconds. The first also builds and compiles."""
        assert self._process.stdin and self._process.stdout
        print(file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            sys.exit(f"{self.name} failed on {self.case}: see its message above.")
        seconds, self.peak_bytes = json.loads(answer)
        return seconds

    def close(self) -> None:
        self._process.communicate()


def measure(case: str, without: list[str], tf1_python: str | None) -> list[Contender]:
    with contextlib.ExitStack() as stack:
        contenders = []
        for name in CASES[case]:
            if name in without:
                continue
            python = pytorch_python() if name == "pytorch" else sys.executable
            if name == "tensorflow_1.15":
                if tf1_python is None:
                    print(f"Skipping {name} on {case}: it needs --tf1-python.", file=sys.stderr)
                    continue
                python = tf1_python
            each = stack.enter_context(contextlib.closing(Contender(case, name, python)))
            each.first_seconds = each.step()
            contenders.append(each)
        for repeat in range(MAX_REPEATS):
            for each in contenders:
                if repeat < MIN_REPEATS or sum(each.times) < ENOUGH_SECONDS:
                    each.times.append(each.step())
    return contenders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", type=Path, help="write {case: {implementation: seconds}} here")
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    peers = sorted({name for case in CASES.values() for name in case} - {"newbob"})
    parser.add_argument("--without", nargs="+", choices=peers, default=[], help="leave these out")
    parser.add_argument("--tf1-python", help="an interpreter that has TensorFlow 1.15")
    arguments = parser.parse_args()
    if arguments.tf1_python:
        found = shutil.which(arguments.tf1_python)
        if not found:
            parser.error(f"there is no interpreter {arguments.tf1_python}")
        arguments.tf1_python = str(Path(found).absolute())
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent}")
    configure_tensorflow(onednn=True)

    print("| case | implementation | step, s | range, s | ÷ newbob | compile, s | peak, MB |")
    print("|---|---|---|---|---|---|---|")
    results = {}
    for case in arguments.cases:
        contenders = measure(case, arguments.without, arguments.tf1_python)
        results[case] = medians = {each.name: statistics.median(each.times) for each in contenders}
        for each in contenders:
            median = medians[each.name]
            print(
                f"| {case} | {each.name} | {median:.3g} "
                f"| {min(each.times):.3g}–{max(each.times):.3g} | {median / medians['newbob']:.2f} "
                f"| {max(each.first_seconds - median, 0):.1f} | {each.peak_bytes / 1e6:.0f} |",
                flush=True,
            )
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
