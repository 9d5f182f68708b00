"""From parsed flags to one command, and from its outcome to an exit status."""

import argparse
import sys
from pathlib import Path

from newbob.utils.errors import UserError
from newbob.utils.reporting.log import log, terminal_log
from newbob.utils.runtime import configure_tensorflow
from newbob.utils.training.signals import Interrupted
from newbob.utils.workers.team import Team, WorkerLost


def dispatch(flags: argparse.Namespace) -> int:
    """Run the command: 0 for success, 2 for the user's mistake, 1 otherwise."""
    configure_tensorflow()
    # With `--infer -`, standard output carries the result.
    with terminal_log(sys.stderr if flags.infer == [Path("-")] else sys.stdout):
        try:
            return _run(flags)
        except UserError as error:
            log.error("%s", error)
            return 2
        except OSError as error:
            if error.filename is None:
                raise
            log.error("%s: %s. Check the path and the disk.", error.filename, error.strerror)
            return 2
        except WorkerLost as error:
            log.error("%s Run the same command again to continue.", error)
        except KeyboardInterrupt:
            log.info("Stopped. To continue, run the same command again.")
        except Interrupted:
            pass
        return 1


def _run(flags: argparse.Namespace) -> int:
    # Imports wait until here: TensorFlow must be configured first, and --compare needs none.
    if flags.action == "infer":
        from newbob.utils.commands.infer import infer

        return infer(flags)

    from newbob.utils.params.loading import load_experiment
    from newbob.utils.runs.folder import RunFolder

    experiment = load_experiment(flags.params, flags.set)
    folder = RunFolder.choose(flags.run_dir, flags.params)
    if flags.action == "show_params":
        from newbob.utils.params.listing import list_params

        log.info("%s", list_params(experiment.params))
    elif flags.action == "prepare":
        from newbob.utils.training.start import describe_corpus, load_corpus

        describe_corpus(load_corpus(experiment.params, folder.cache), experiment.params)
    else:
        from newbob.utils.commands.train import train

        if experiment.params.deterministic_ops:
            import tensorflow as tf

            tf.config.experimental.enable_op_determinism()
        train(experiment, folder, Team(), flags.fresh)
    return 0
