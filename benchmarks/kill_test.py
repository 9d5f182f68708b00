"""Kill training with SIGKILL at random moments, and compare the result with an undisturbed run.

python -m benchmarks.kill_test [--kills 50] [--params FILE [--set NAME=VALUE]...]
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from newbob.utils.runs.folder import RunFolder

ROOT = Path(__file__).resolve().parents[1]
# exp1 in short epochs, at a rate that has some of them rejected.
SHORT_EXP1 = (
    "batch_size=4 clip_seconds=1 demo_speakers=12 steps_per_epoch=8 validation_examples=16 "
    "learning_rate=0.03 max_epochs=60 min_epochs=60 min_learning_rate=0.002 threads=2"
)
#: The share of kills that strike during start-up; the others wait for training to begin.
EARLY = 0.15


def result(folder: RunFolder) -> tuple[list[str], dict[str, bytes]]:
    """The history but for its times, and the bytes of every variable."""
    latest = folder.checkpoints.latest()
    assert latest
    rows = [repr({**row, "seconds": 0}) for row in folder.history()]
    return rows, {name: value.tobytes() for name, value in latest.current.items()}


def attempt(command: list[str], kill_after: float | None, wait_for_step: RunFolder | None) -> int:
    """Run `command`, and kill it some seconds after its start, or after its first save."""
    before = wait_for_step.checkpoints.files()[:1] if wait_for_step else None
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while wait_for_step and process.poll() is None:
            if wait_for_step.checkpoints.files()[:1] != before:
                break
            time.sleep(0.02)
        try:
            return process.wait(kill_after)
        except subprocess.TimeoutExpired:
            process.kill()
            return process.wait()


def main() -> int:
    """Return 0 if the runs are identical."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--params")
    parser.add_argument("--set", action="append", default=[])
    flags = parser.parse_args()
    settings = flags.set if flags.params else [*SHORT_EXP1.split(), *flags.set]
    params = flags.params or ROOT / "params/exp1.py"
    command = [sys.executable, str(ROOT / "main.py"), f"--params={params}"]
    command += [f"--set={each}" for each in settings]
    rng = random.Random(flags.seed)

    with tempfile.TemporaryDirectory() as scratch:
        calm, rough = RunFolder(Path(scratch, "calm")), RunFolder(Path(scratch, "rough"))
        began = time.monotonic()
        subprocess.run([*command, f"--run-dir={calm.path}"], stdout=subprocess.DEVNULL, check=True)
        training = calm.status()["training_seconds"]
        start_up = time.monotonic() - began - training

        command += [f"--run-dir={rough.path}", "--set=checkpoint_seconds=0.05"]
        for kill in range(1, flags.kills + 1):
            if rng.random() < EARLY:
                status = attempt(command, rng.uniform(0, start_up), None)
            else:
                status = attempt(command, rng.uniform(0, training / flags.kills), rough)
            if status >= 0:
                sys.exit(f"Training ended with status {status} before kill {kill}. Lengthen it.")
            newest = [file.stem for file in rough.checkpoints.files()[:1]]
            print(f"kill {kill}: the newest checkpoint is {newest}", flush=True)
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

        (rows, weights), same = result(calm), result(rough) == result(calm)
        rejected = sum("rejected" in row for row in rows)
        print(
            f"After {flags.kills} kills, {len(rows)} rows of history ({rejected} rejected) and "
            f"{len(weights)} variables are {'identical' if same else 'DIFFERENT'}."
        )
        return int(not same)


if __name__ == "__main__":
    sys.exit(main())
