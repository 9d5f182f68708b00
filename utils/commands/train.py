"""Training: open the run folder, check that it may continue, run the loop, finish."""

import contextlib
import dataclasses
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from newbob.utils.arrays import LARGE
from newbob.utils.contract.source import Corpus
from newbob.utils.devices import log_device
from newbob.utils.errors import UserError
from newbob.utils.experiment import Experiment
from newbob.utils.export.exporter import export, require_packages
from newbob.utils.inference.input_ranges import measure_ranges
from newbob.utils.inference.trained import TrainedModel, read_trained, served_weights, why_untrained
from newbob.utils.log import LogFile, log, logging_to
from newbob.utils.params import Params
from newbob.utils.params.stored import differences
from newbob.utils.params.unread import warn_of_unread
from newbob.utils.runs.checkpoint import Checkpoint
from newbob.utils.runs.folder import RunFolder
from newbob.utils.runs.record import (
    continue_record,
    make_record,
    note_workers,
    with_former_defaults,
)
from newbob.utils.runs.state import State
from newbob.utils.schedule import Cause, Schedule, Stop
from newbob.utils.signals import Interrupted, on_stop_signals
from newbob.utils.tf_internals import uses_onednn
from newbob.utils.training import same_run
from newbob.utils.training.advice import warn_at_the_end
from newbob.utils.training.borrowing import borrow, inherited_defaults
from newbob.utils.training.corpus import describe_corpus, load_corpus
from newbob.utils.training.loop import train_epochs
from newbob.utils.training.recorder import Recorder, refuse_foreign_files, status
from newbob.utils.training.run import Run, TimeIsUp
from newbob.utils.training.time_limit import commit_interim
from newbob.utils.training.training_session import TrainingSession
from newbob.utils.workers.agreement import refuse_other_corpus, refuse_other_params
from newbob.utils.workers.team import Team, WorkerLost


@dataclass
class CheckedRun:
    """What a worker has once its data is checked. Only the chief has more than the corpus."""

    corpus: Corpus
    record: dict[str, Any]
    checkpoint: Checkpoint | None = None
    #: Why the run has ended, if it has and its folder is up to date.
    ended: Stop | None = None


def train(experiment: Experiment, folder: RunFolder, team: Team, fresh: bool = False) -> Params:
    """Train `experiment` into `folder`, or continue it there. Returns the settings that it had."""
    log_file = LogFile()
    if experiment.params.deterministic_ops:
        tf.config.experimental.enable_op_determinism()
    with contextlib.ExitStack() as stack:
        stack.enter_context(logging_to(log_file))
        refuse_other_params(team, experiment.params, experiment.code_digest())
        stored = team.together(lambda: _open(experiment, folder, fresh, stack, team))
        former = team.gather(team.together(lambda: _former_defaults(experiment, stored, team)))[0]
        params = with_former_defaults(experiment.params, former)
        experiment = dataclasses.replace(experiment, params=params)
        checked = team.together(lambda: _check_run(experiment, folder, stored, team, stack))
        if former:  # a new run that inherited them must find them again when it continues
            checked.record["former_defaults"] = former
        refuse_other_corpus(team, checked.corpus.fingerprint)
        ended = team.any(bool(checked.ended))[0]
        if not ended:
            onednn = team.gather(stored.get("onednn", uses_onednn()))[0]
            team.together(lambda: same_run.refuse_other_kernels(onednn, folder.path))
        if not ended or same_run.has_own_code(params):
            scratch = folder.path if team.is_chief else None
            session = team.together(lambda: TrainingSession(params, checked.corpus, team, scratch))
            stack.callback(session.close)
            first = team.together(lambda: _start(checked, stored, session, experiment, folder))
        if ended:
            if stop := checked.ended:
                remedy = "Leave out on_epoch" if stop.cause is Cause.HOOK else "Raise that limit"
                log.info("%s is already finished: %s.", folder.path, stop)
                log.info("%s to train on, or add --fresh to start again.", remedy)
            return params
        model, facts = params.model, checked.corpus.facts
        description = team.together(lambda: model and model.describe_network(params, facts))
        start = _from_chief(first, team)

        recorder = Recorder(folder, params) if team.is_chief else None
        if recorder:
            stack.callback(recorder.close)
            note_workers(start.record, params, team.size)
            sizes = (each.shape.num_elements() for each in session.training.trainable)
            start.record |= {"trainable_weights": sum(sizes), "onednn": uses_onednn()}
            recorder.begin(start, experiment, checked.corpus)
            log_file.open(folder.path / "train.log")
            log.info("%s", session.training.variable_table())
            if description:
                log.info("%s", description)
            log_device(params.device)
            log.info("%s", _opening_line(start.state, folder, team))
        run = Run(session, start, recorder)
        stack.callback(run.hooks.close)
        with on_stop_signals(run.watch.note_signal):
            _run_loop(run, folder)
            if recorder:
                _finish(start.state, recorder, checked.corpus)
    return params


def _open(
    experiment: Experiment, folder: RunFolder, fresh: bool, stack: contextlib.ExitStack, team: Team
) -> dict[str, Any]:
    """The chief locks the folder, and gets the record of the run in it; empty for a new run."""
    if not team.is_chief:
        return {}
    params = experiment.params
    require_packages(params.export_when_done)
    if fresh:
        folder.move_aside(needed=filter(None, [params.data, params.init_from]))
    if not folder.holds_run():
        refuse_foreign_files(folder, experiment)
    stack.enter_context(folder.locked())
    return folder.record() if folder.holds_run() else {}


def _former_defaults(experiment: Experiment, stored: dict[str, Any], team: Team) -> dict[str, Any]:
    """Those of the stored run or, for a new run, those that come with its first weights."""
    if stored or not team.is_chief:
        return stored.get("former_defaults", {})
    return inherited_defaults(experiment.params)


def _check_run(
    experiment: Experiment,
    folder: RunFolder,
    stored: dict[str, Any],
    team: Team,
    stack: contextlib.ExitStack,
) -> CheckedRun:
    params = experiment.params
    if not team.is_chief:
        cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="newbob-"))
        return CheckedRun(load_corpus(params, Path(cache)), {})
    if not stored:
        warn_of_unread(params, experiment.changed)
        corpus = load_corpus(params, folder.cache)
        describe_corpus(corpus, params)
        assert params.model
        record = make_record(experiment, corpus)
        described = params.model.describe_inputs(params, corpus.facts)
        record["data"]["ranges"] = measure_ranges(corpus, described)
        return CheckedRun(corpus, record)

    same_run.refuse_other_settings(stored, params, folder.path)
    if (checkpoint := folder.checkpoints.latest()) is None:
        raise UserError(
            f"{folder.path} has a history but no checkpoint. Restore checkpoints/ from a copy, "
            "or start again with --fresh."
        )
    corpus = load_corpus(params, folder.cache)
    same_run.refuse_other_data(stored, params, corpus, folder.path)
    reason = checkpoint.state.end(params)
    published = status(checkpoint.state, params).items() <= folder.status().items()
    intact = folder.has_record() and len(folder.history()) == checkpoint.state.epoch
    if reason and published and intact and not differences(stored["settings"], params):
        return CheckedRun(corpus, stored, checkpoint, reason)
    refuse_foreign_files(folder, experiment, checkpoint.state.history)
    describe_corpus(corpus, params)
    record = continue_record(stored, experiment, corpus, checkpoint.state.epoch - 1)
    return CheckedRun(corpus, record, checkpoint)


def _start(
    checked: CheckedRun,
    stored: dict[str, Any],
    session: TrainingSession,
    experiment: Experiment,
    folder: RunFolder,
) -> Checkpoint | None:
    """The chief's checkpoint to go on from, if the model is still the one that wrote it."""
    if not session.team.is_chief:
        return None
    if start := checked.checkpoint:
        same_run.refuse_other_variables(start, session, folder.path)
    else:
        params, graph = session.params, session.training
        given = params.init_from and borrow(params, session.corpus.facts, graph.model_variables)
        weights = session.initial_weights(given or {})
        start = Checkpoint({}, State(Schedule(graph.initial_rates(0), {})), weights, weights)
    probe = same_run.checked_probe(stored, session, folder.path)
    # The step could not be compared, as after an edit of how the data is read.
    if stored and stored.get("probe", {}).get("step_conditions") != probe.get("step_conditions"):
        sources = experiment.sources
        if folder.has_other_source(sources) if sources else "probe" not in stored:
            same_run.refuse_worse_validation(start, session, folder.path)
    start.record = checked.record | {"probe": probe}
    return start


def _from_chief(checkpoint: Checkpoint | None, team: Team) -> Checkpoint:
    """The chief's checkpoint on every worker. It travels in pieces, to take little memory."""
    if checkpoint and team.size == 1:
        return checkpoint
    with tempfile.NamedTemporaryFile() as file:
        if checkpoint:
            checkpoint.write(file)
            file.seek(0)
        while piece := team.gather_bytes(file.read(LARGE) if checkpoint else b"")[0]:
            if not checkpoint:
                file.write(piece)
        file.flush()
        return checkpoint or Checkpoint.read(Path(file.name))


def _opening_line(state: State, folder: RunFolder, team: Team) -> str:
    workers = f" on {team.size} workers" if team.size > 1 else ""
    if not state.history:
        return f"Training into {folder.path}{workers}."
    return f"Continuing {folder.path}{workers} at epoch {state.epoch}, step {state.position.steps}."


def _run_loop(run: Run, folder: RunFolder) -> None:
    try:
        if not run.state.history:
            run.commit_initial()
        try:
            (run.params.loop or train_epochs)(run)
            run.save(only_new_steps=True)
        except TimeIsUp:
            commit_interim(run)
        run.session.team.wait_for_all()
    except Interrupted:
        run.session.team.wait_for_all()
        state = run.state
        log.info(
            "Stopped by a signal at epoch %d, step %d; all work is saved in %s. To continue, run "
            "the same command again (without --fresh).",
            state.epoch,
            state.position.steps,
            folder.path,
        )
        raise
    except (WorkerLost, UserError, OSError):
        # A step that fails has changed nothing, so the steps before it can still be saved.
        with contextlib.suppress(UserError, OSError):
            run.save(only_new_steps=True)
        raise


def _finish(state: State, recorder: Recorder, corpus: Corpus) -> None:
    params, folder = recorder.params, recorder.folder
    log.info("Training stopped: %s.", status(state, params)["stop_reason"])
    if not (fault := why_untrained(state, vars(params))):
        log.info("The %s.", served_weights(state, vars(params)))
    if fault and params.loop:
        log.warning("%s", fault)
    else:
        warn_at_the_end(state, params)
    if params.export_when_done and fault:
        log.warning("Nothing is exported, since there are no trained weights.")
    elif params.export_when_done and params.model:
        record, weights, label = read_trained(folder.path)
        trained = TrainedModel({"weights": label, **record}, params, params.model, weights, label)
        for kind in params.export_when_done:
            export(trained, kind, folder.path / "export", folder.name, corpus)
    recorder.finish(state)
