"""The throughput of two one-core workers against that of one, and estimates for more.

python -m benchmarks.scaling [--per-worker 16] [--steps 40] [--repeats 3]

Each worker gets the same share of a batch in both cases, and each process group is pinned to as
many cores as it has workers (Linux only).
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from newbob.utils.runs.folder import RunFolder

ROOT = Path(__file__).resolve().parents[1]
# The network that the estimates assume.
BYTES_A_SECOND = 10e9 / 8
SECONDS_A_HOP = 0.3e-3


def throughput(workers: int, per_worker: int, steps: int, folder: Path) -> float:
    """Examples a second in exp1's second epoch; the first one compiles."""
    settings = {
        "batch_size": per_worker * workers,
        "threads": workers,
        "examples_per_epoch": per_worker * workers * steps,
        "validation_examples": per_worker * workers,
        "max_epochs": 2,
    }
    command = [sys.executable, str(ROOT / "main.py"), f"--params={ROOT / 'params/exp1.py'}"]
    command += ["--fresh", f"--run-dir={folder}", f"--workers={workers}"]
    command += [f"--set={name}={value}" for name, value in settings.items()]
    cores = sorted(os.sched_getaffinity(0))[:workers]
    log = subprocess.check_output(
        command, text=True, preexec_fn=lambda: os.sched_setaffinity(0, cores)
    )
    return float(re.findall(r"([\d,.]+) examples/s", log)[-1].replace(",", ""))


def estimate(workers: int, step: float, overhead: float, gradient_bytes: int) -> float:
    """The speed-up over one worker, with a ring all-reduce that does not overlap the step."""
    transfer = 2 * (workers - 1) / workers * gradient_bytes / BYTES_A_SECOND
    hops = 2 * 2 * (workers - 1)  # a step has two collectives: the gradients and the stop flags
    return workers * step / (step + overhead + transfer + hops * SECONDS_A_HOP)


def main() -> None:
    """Measure, and print."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-worker", type=int, default=16)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=3)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        pairs = [
            [throughput(workers, flags.per_worker, flags.steps, folder) for workers in (1, 2)]
            for _ in range(flags.repeats)
        ]
        latest = RunFolder(folder).checkpoints.latest()
    assert latest
    gradient_bytes = sum(value.nbytes for value in latest.best_model().values())
    one, two = (statistics.median(each) for each in zip(*pairs, strict=True))
    step = flags.per_worker / one
    overhead = max(0.0, 2 * flags.per_worker / two - step)
    print(f"examples/s of each repeat, one and two workers: {pairs}")
    print(f"one worker: {one:.1f} examples/s; two: {two:.1f}, which is {two / one:.2f} times")
    print(
        f"step {step * 1e3:.0f} ms, overhead {overhead * 1e3:.0f} ms, {gradient_bytes / 1e6:.1f} MB"
    )
    for workers in (8, 64):
        speed_up = estimate(workers, step, overhead, gradient_bytes)
        print(f"estimate for {workers} workers on 10 Gbit/s: {speed_up:.1f} times")


if __name__ == "__main__":
    main()
