"""Kills training with SIGKILL at chosen moments, then lets it finish.

TensorFlow is imported once, and each attempt is a forked process. The arguments are a JSON object,
{run folder: [moment, ...]}, and the command's flags. A moment is ["step", n], or ["save", n] for
the n-th change to the disk from the start of the checkpoint of epoch 1 on.
"""

import json
import os
import signal
import sys

from newbob.utils.runtime import configure_tensorflow

configure_tensorflow(onednn=True)

from newbob.main import main  # noqa: E402
from newbob.utils.commands import launch  # noqa: E402, F401
from newbob.utils.runs.checkpoint import Checkpoint  # noqa: E402
from newbob.utils.training.training_session import TrainingSession  # noqa: E402


def arm(folder, kind, count):
    saving = False

    def moment(what):
        nonlocal count
        count -= 1
        if count == 0:
            os.write(2, f"KILLED at {what}\n".encode())
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, arguments):
        nonlocal saving
        changes = event in ("os.rename", "os.remove") or (event == "open" and arguments[1] == "w")
        if changes and folder in str(arguments[0]):
            saving = saving or "epoch1_lr" in str(arguments[0])
            if saving:
                moment(f"{event} {arguments[0]}")

    def step(*arguments, real=TrainingSession.step):
        moment("step")
        return real(*arguments)

    def write(checkpoint, file, real=Checkpoint.write):
        real(checkpoint, file)
        if saving and count == 1:
            file.truncate(file.tell() // 2)
        if saving:
            moment("half a checkpoint")

    if kind == "step":
        TrainingSession.step = step
    else:
        sys.addaudithook(audit)
        Checkpoint.write = write


if __name__ == "__main__":
    for folder, moments in json.loads(sys.argv[1]).items():
        for each in [*moments, None]:
            if (child := os.fork()) == 0:
                if each:
                    arm(folder, *each)
                os._exit(main([*sys.argv[2:], "--run-dir", folder]))
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status == (-signal.SIGKILL if each else 0), (folder, each, status)
