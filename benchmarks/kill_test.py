"""Kill training with SIGKILL at random moments, and compare the result with an undisturbed run.

python -m benchmarks.kill_test [--kills 50] [--model NAME | --params FILE] [--set NAME=VALUE]...

An attempt is a forked process, so that TensorFlow is imported once, or two MPI workers.
The chief reports the phase that it is in, so that kills can be aimed at short phases and counted.
"""

import argparse
import collections
import contextlib
import itertools
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from newbob.main import main as run_command
from newbob.utils.files import PARTIAL
from newbob.utils.runs.folder import RunFolder
from newbob.utils.runtime import configure_tensorflow, import_tensorflow
from newbob.utils.workers.discovery import local_rank
from newbob.utils.workers.supervisor import supervise

ROOT = Path(__file__).resolve().parents[1]
LENGTH = "max_epochs=20 min_epochs=20 export_when_done=h5,checkpoint"
#: A params file and settings. Each has a rate at which some epochs are rejected.
MODELS = {
    # A tiny network with dropout and batch normalisation.
    "toy": (
        "tests/toys/regression.py",
        "learning_rate=0.1 export_when_done=h5,checkpoint,savedmodel",
    ),
    # A BLSTM with enough rows and units for the fused kernel's threads to share them.
    "kernel": (
        "tests/conformance/enrolled/speech.py",
        "rnn_size=48 batch_size=40 examples_per_epoch=120 threads=2 validation_scores=() "
        "learning_rate=0.05",
    ),
    # Sparse gradients, and a table so large that the best copy is kept on disk.
    "embedding": (
        "benchmarks/networks_params.py",
        "network=embedding table_rows=70000 optimizer=adagrad learning_rate=5 threads=2",
    ),
    "convolutional": (
        "benchmarks/networks_params.py",
        "network=convolutional width=16 learning_rate=0.02 threads=2",
    ),
}
#: The phases that kills aim at in one run, by the number of workers. Export comes last.
AIMS = {
    1: ["start-up"] * 3 + ["training"] * 5 + ["checkpoint"] * 4 + ["report"] * 4 + ["export"] * 4,
    2: ["start-up", "training", "checkpoint", "report", "export"],
}
COLD_STARTS = 3
AS_WORKER = "--as-worker"
#: The other worker is killed too, within this many seconds.
SURVIVAL = 3.0


def result(folder: RunFolder) -> tuple[list[str], dict[str, bytes]]:
    """The history but for its times, and the bytes of every variable, exported ones included."""
    from newbob.utils.runs.h5_model import read_h5

    latest = folder.checkpoints.latest()
    assert latest
    rows = [repr({**row, "seconds": 0}) for row in folder.history()]
    weights = dict(latest.current)
    for file in folder.path.glob("export/*.h5"):
        weights |= {f"exported/{name}": value for name, value in read_h5(file)[1].items()}
    return rows, {name: value.tobytes() for name, value in weights.items()}


def _require_kernel(folder: RunFolder) -> None:
    if "run on the fused kernel" not in (folder.path / "train.log").read_text("utf-8"):
        sys.exit("The fused kernel is not in use. The log of any recurrent model says why.")


def _report_phases(pipe: int) -> None:
    from newbob.utils.commands import train
    from newbob.utils.runs.store import CheckpointStore
    from newbob.utils.training.recorder import Recorder

    phases = ["start-up"]

    @contextlib.contextmanager
    def phase(name: str) -> Iterator[None]:
        phases.append(name)
        os.write(pipe, f"{name} {time.monotonic()} begins\n".encode())
        try:
            yield
        finally:
            phases.pop()
            os.write(pipe, f"{phases[-1]} {time.monotonic()} resumes\n".encode())

    for owner, function, name in (
        (train, "_run_loop", "training"),
        (train, "_finish", "report"),
        (train, "export", "export"),
        (CheckpointStore, "save", "checkpoint"),
        (Recorder, "_publish", "report"),
    ):
        setattr(owner, function, phase(name)(getattr(owner, function)))
    os.write(pipe, f"start-up {time.monotonic()} begins\n".encode())


def _work(argv: list[str], rank: int) -> NoReturn:
    """Be one process of an attempt. Standard output carries its id, and the chief's phases."""
    pipe = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.write(pipe, f"{rank} {os.getpid()} starts\n".encode())
    try:
        if not rank:
            _report_phases(pipe)
        os._exit(run_command(argv))
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        os._exit(3)


class Attempt:
    """One start of the command: a forked process, or MPI workers."""

    def __init__(self, argv: list[str], workers: int) -> None:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            os.dup2(writing, 1)
            if workers == 1:
                _work(argv, 0)
            os._exit(supervise(workers, [sys.executable, __file__, AS_WORKER, *argv]))
        os.close(writing)
        self._child, self._pipe = child, reading
        #: Triples of a phase, a time, and whether it "begins" or "resumes".
        self.events = self._read()
        #: By their ranks.
        self.processes: dict[int, int] = {}
        early = []
        while len(self.processes) < workers:
            if (event := next(self.events))[2] == "starts":
                self.processes[int(event[0])] = int(event[1])
            else:
                early.append(event)
        self.events = itertools.chain(early, self.events)

    def status(self) -> int:
        """Wait for the end."""
        return os.waitstatus_to_exitcode(os.waitpid(self._child, 0)[1])

    def _read(self) -> Iterator[list[str]]:
        with open(self._pipe) as lines:  # MPI may add lines of its own
            ours = (line for line in lines if line.endswith(("starts\n", "begins\n", "resumes\n")))
            yield from map(str.split, ours)


def run_to_the_end(argv: list[str], workers: int) -> dict[str, float]:
    """Return the mean seconds that the chief spends in each phase at a time."""
    attempt = Attempt(argv, workers)
    events = list(attempt.events)
    if attempt.status():
        sys.exit("A run that was left alone failed.")
    spans = collections.defaultdict(list)
    for (name, start, _), (_, end, _) in itertools.pairwise(events):
        spans[name].append(float(end) - float(start))
    del spans["start-up"][1:]  # the others are the moments between later phases
    return {name: statistics.mean(each) for name, each in spans.items() if each}


def kill_during(
    aim: str, seconds: float, argv: list[str], workers: int, rng: random.Random
) -> str | None:
    """Kill a process within `seconds` of entering the phase `aim`. Say where it was struck."""
    attempt = Attempt(argv, workers)
    victim, phase = rng.randrange(workers), "start-up"
    wait = rng.randint(1, {"start-up": 1, "export": 3}.get(aim, 4))
    for phase, _, event in attempt.events:
        wait -= phase == aim and (event == "begins" or aim == "training")
        if not wait:
            break
    time.sleep(rng.uniform(0, seconds))
    struck = time.monotonic()
    for rank in sorted(attempt.processes, key=lambda rank: rank != victim):
        time.sleep(rng.uniform(0, SURVIVAL) * (rank != victim))
        with contextlib.suppress(ProcessLookupError):
            os.kill(attempt.processes[rank], signal.SIGKILL)
    for name, when, _ in attempt.events:
        phase = name if float(when) < struck else phase
    if (status := attempt.status()) in (2, 3):
        sys.exit(f"The command failed after a kill, with the status {status}.")
    if not status:
        return None  # it had finished
    return phase if workers == 1 else f"{phase}, worker {victim} of {workers}"


def kill_cold_start(argv: list[str], rng: random.Random) -> str | None:
    """Kill a new interpreter, which takes seconds to load TensorFlow."""
    command = [sys.executable, str(ROOT / "main.py"), *argv]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        time.sleep(rng.uniform(0, 5))
        process.kill()
    return "a new interpreter" if process.returncode < 0 else None


def main() -> int:
    """Return 0 if the runs are identical."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--workers", type=int, choices=AIMS, help="by default, runs alternate")
    parser.add_argument("--seed", type=int, default=0)
    experiment = parser.add_mutually_exclusive_group()
    experiment.add_argument("--params")
    experiment.add_argument("--model", choices=MODELS, default="toy")
    parser.add_argument("--set", action="append", default=[])
    flags = parser.parse_args()
    file, preset = MODELS[flags.model]
    settings = flags.set if flags.params else [*f"{LENGTH} {preset}".split(), *flags.set]
    command = [f"--params={flags.params or ROOT / file}", *(f"--set={each}" for each in settings)]
    configure_tensorflow(onednn=True)
    import_tensorflow()
    import newbob.utils.commands.launch  # noqa: F401  (once, for all attempts)

    rng, kills = random.Random(flags.seed), collections.Counter[str]()
    calm: dict[int, tuple[Any, dict[str, float]]] = {}
    runs = different = 0
    with tempfile.TemporaryDirectory() as scratch:
        while kills.total() < flags.kills:
            workers, runs = flags.workers or 1 + runs % 2, runs + 1
            if workers not in calm:
                folder = RunFolder(Path(scratch, f"calm{workers}"))
                seconds = run_to_the_end([*command, f"--run-dir={folder.path}"], workers)
                calm[workers] = result(folder), seconds
                if flags.model == "kernel":
                    _require_kernel(folder)
            expected, seconds = calm[workers]
            folder = RunFolder(Path(scratch, f"rough{runs}"))
            argv = [*command, f"--run-dir={folder.path}", "--set=checkpoint_seconds=0.01"]
            aims = rng.sample(AIMS[workers], len(AIMS[workers]))
            if workers == 1 and runs < 2 * COLD_STARTS:
                aims[aims.index("start-up")] = "cold"
            for aim in sorted(aims, key=lambda aim: aim == "export"):
                if kills.total() == flags.kills or folder.status().get("stop_reason"):
                    break
                if aim == "cold":
                    kills.update(filter(None, [kill_cold_start(argv, rng)]))
                elif aim in seconds:
                    kills.update(filter(None, [kill_during(aim, seconds[aim], argv, workers, rng)]))
            run_to_the_end(argv, workers)
            same, drafts = result(folder) == expected, list(folder.path.rglob(f"*{PARTIAL}"))
            different += bool(drafts) or not same
            rows, weights = expected
            print(
                f"Run {runs}, workers {workers}, kills so far {kills.total()}: {len(rows)} rows of "
                f"history ({sum('rejected' in row for row in rows)} rejected) and {len(weights)} "
                f"variables are {'identical' if same else 'DIFFERENT'}.",
                *(f"A draft was left: {each.name}" for each in drafts),
                flush=True,
            )
    for phase, count in sorted(kills.items()):
        print(f"{count:5}  {phase}")
    print(f"After {kills.total()} kills, {different} of {runs} runs differ.")
    return int(different > 0)


if __name__ == "__main__":
    if sys.argv[1:2] == [AS_WORKER]:
        configure_tensorflow(onednn=True)
        import_tensorflow()
        _work(sys.argv[2:], local_rank() or 0)
    sys.exit(main())
