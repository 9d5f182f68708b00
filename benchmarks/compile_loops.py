"""Time an experiment's step on each path of its recurrent layers, on this device.

    python -m benchmarks.compile_loops --params FILE [--set NAME=VALUE]... [--steps N]

The paths are the default, XLA's loops if that is the fused kernel, and plain loops. All train on
the same first batches and take turns, so that a change in the machine's load reaches them alike.
The first pass, which compiles, is timed apart. No run folder is touched.
"""

import argparse
import contextlib
import dataclasses
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

from newbob.utils.commands.outcome import exit_status
from newbob.utils.log import format_table, log, terminal_log
from newbob.utils.runtime import configure_tensorflow

if TYPE_CHECKING:
    from newbob.utils.training.training_session import TrainingSession

PASSES = 5
ON, XLA, OFF = "True", "True, without the kernel", "False"


def seconds_per_step(session: "TrainingSession", steps: int) -> float:
    """One pass over the first `steps` steps, without the time spent waiting for input."""
    rates, times = session.training.initial_rates(0), []
    session.start_epoch(1, 0)
    for step in itertools.takewhile(session.batches_of, range(steps)):
        start = time.perf_counter()
        waited = session.step(0, step, rates).waited
        times.append(time.perf_counter() - start - waited)
    return statistics.mean(times)


def verdict(on: Sequence[float], off: Sequence[float]) -> str:
    """A side wins only if its slowest pass beats the other's fastest."""
    if min(on) <= max(off) and min(off) <= max(on):
        return "Neither is clearly faster on this device."
    ratio = statistics.median(off) / statistics.median(on)
    return f"compile_loops={ratio > 1} is {max(ratio, 1 / ratio):.2f} times as fast on this device."


def measure(params_file: Path, overrides: Sequence[str], steps: int) -> int:
    from newbob.models.layers.kernel import graph, library
    from newbob.utils.devices import log_device
    from newbob.utils.experiment import load_experiment
    from newbob.utils.training.corpus import load_corpus
    from newbob.utils.training.training_session import TrainingSession
    from newbob.utils.workers.team import Team

    params = load_experiment(params_file, overrides).params
    log_device(params.device)
    with contextlib.ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="newbob-"))
        corpus = load_corpus(params, Path(cache))

        def start(on: bool) -> TrainingSession:
            settings = dataclasses.replace(params, compile_loops=on)
            session = TrainingSession(settings, corpus, Team(params.threads))
            stack.callback(session.close)
            session.restore(session.initial_weights({}))
            return session

        sessions = {ON: start(True)}
        if any(op.type == graph.FORWARD for op in sessions[ON].training.graph.get_operations()):
            with mock.patch.dict(os.environ, {library.CHOICE: "off"}):
                sessions[XLA] = start(True)
        sessions[OFF] = start(False)
        first, *passes = (
            {on: seconds_per_step(session, steps) for on, session in sessions.items()}
            for _ in range(1 + PASSES)
        )
    times = {on: [each[on] for each in passes] for on in sessions}
    header = ["compile_loops", "step, s", "fastest", "slowest", "first pass"]
    rows: list[list[Any]] = [
        [on, statistics.median(s), min(s), max(s), first[on]] for on, s in times.items()
    ]
    log.info("%s\n%s", format_table([header, *rows]), verdict(times[ON], times[OFF]))
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--params", type=Path, required=True, help="the params file")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--steps", type=int, default=4, help="steps in a pass (default: 4)")
    flags = parser.parse_args(argv)
    if flags.steps < 1:
        parser.error("--steps must be at least 1")
    configure_tensorflow(onednn=True)
    with terminal_log(sys.stdout):
        return exit_status(lambda: measure(flags.params, flags.set, flags.steps))


if __name__ == "__main__":
    sys.exit(main())
