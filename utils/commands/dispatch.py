"""From parsed flags to one command."""

import argparse
import sys
from pathlib import Path

from newbob.utils.commands.cache import manage_cache
from newbob.utils.commands.outcome import exit_status
from newbob.utils.errors import UserError
from newbob.utils.experiment import load_experiment
from newbob.utils.log import log, terminal_log
from newbob.utils.params.listing import list_params
from newbob.utils.params.unread import warn_of_unread
from newbob.utils.runs.folder import RunFolder
from newbob.utils.runtime import configure_tensorflow, import_tensorflow
from newbob.utils.signals import interrupt, on_stop_signals, signals_held
from newbob.utils.workers.children import follow_parent
from newbob.utils.workers.discovery import mpi_size
from newbob.utils.workers.sharing import take_own_gpu


def dispatch(flags: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    configure_tensorflow(_wants_onednn(flags))
    follow_parent()
    take_own_gpu()
    # With `--infer -`, standard output carries the result.
    with terminal_log(sys.stderr if flags.infer == [Path("-")] else sys.stdout):
        return exit_status(lambda: _run(flags))


def _wants_onednn(flags: argparse.Namespace) -> bool | None:
    """A run keeps the choice that it began with."""
    if flags.action == "sweep":
        return None  # its runs would inherit the choice
    if flags.action or flags.fresh:
        return True
    record = RunFolder.choose(flags.run_dir, flags.params).peek_at_record()
    return record.get("onednn") if record else True


@on_stop_signals(interrupt)
def _run(flags: argparse.Namespace) -> int:
    if flags.action == "sweep" and mpi_size() > 1:
        raise UserError("Every task would run the whole sweep. Start one, and give it --workers.")
    # Imports wait until here: TensorFlow must be configured first, and --compare needs none.
    if flags.action == "compare":
        from newbob.utils.commands.compare import compare

        return compare(flags.compare, flags.output)
    if flags.action == "cache" and not flags.params:
        return manage_cache(flags, None)
    with signals_held():
        import_tensorflow()
    if flags.action == "export":
        from newbob.utils.commands.export import export_model

        return export_model(flags)
    if flags.action == "infer":
        from newbob.utils.commands.infer import infer

        return infer(flags)

    experiment = load_experiment(flags.params, flags.set)
    folder = RunFolder.choose(flags.run_dir, flags.params)
    if flags.action == "cache":
        return manage_cache(flags, experiment.params)
    if flags.action == "show_params":
        log.info("%s", list_params(experiment.params))
        return 0
    if flags.action == "prepare":
        from newbob.utils.commands.prepare import prepare

        warn_of_unread(experiment.params, experiment.changed)
        return prepare(experiment.params, folder.cache, flags.output)
    if flags.action == "sweep":
        from newbob.utils.commands.sweep import sweep

        return sweep(flags, experiment, folder)

    from newbob.utils.commands.launch import launch

    return launch(flags, experiment, folder)
