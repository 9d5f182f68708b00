"""Whether a command may continue a run: the same settings, data, variables and computation."""

import contextlib
import dataclasses
import functools
import shlex
from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from newbob.utils import runtime
from newbob.utils.contract.model import Facts
from newbob.utils.contract.source import Corpus
from newbob.utils.digests import digest
from newbob.utils.errors import UserError
from newbob.utils.inference import probe as probes
from newbob.utils.log import log
from newbob.utils.params import Params
from newbob.utils.params.fields import declarations
from newbob.utils.params.functions import edited_functions, function_digests
from newbob.utils.params.stored import class_name, differences, is_shipped, list_differences, show
from newbob.utils.params.unread import warn_of_unread
from newbob.utils.runs.checkpoint import Checkpoint
from newbob.utils.tf_internals import uses_onednn
from newbob.utils.training.training_session import TrainingSession
from newbob.utils.upgrade import is_read_differently
from newbob.utils.version import VERSION
from newbob.utils.workers.team import Team

_REMEDY = (
    "Undo the change to continue it, add --fresh to move it aside and start again, or choose "
    "another --run-dir."
)
#: A new release may shift a validation loss slightly. An edit of a trained network ruins it.
_VALIDATION_SLACK = 0.1


def refuse_other_settings(record: Mapping[str, Any], params: Params, folder: Path) -> None:
    """Only free settings may change. Data may move, which `refuse_other_data` checks."""
    changes, declared = differences(record["settings"], params), declarations(type(params))
    refused = [name for name in changes if not declared[name].may_change(params)]
    refused = [name for name in refused if name not in record.get("mending_settings", ())]
    if "stages" in refused and declared["max_epochs"].may_change(params):
        before, now = ([stage | {"max_epochs": 0} for stage in each] for each in changes["stages"])
        if before == now:
            refused.remove("stages")
    if "init_from" in changes and len({Path(each or "").name for each in changes["init_from"]}) > 1:
        refused.append("init_from")
    if refused:
        listing = list_differences(changes, refused)
        if record["versions"]["newbob"] != VERSION:  # a shipped experiment may have changed
            flags = (shlex.quote(f"--set={name}={show(changes[name][0])}") for name in refused)
            listing += f"\nIf upgrading newbob changed them, add {' '.join(flags)}"
        raise UserError(f"{folder} holds a run with other settings:{listing}\n{_REMEDY}")
    functions = record.get("probe", {}).get("functions", {})
    if edited := edited_functions(functions, params, "code", "numbers"):
        what = f"The function given as {edited[0]}, or a number that it reads,"
        raise probes.edit_refusal(what, folder, _REMEDY)
    warn_of_unread(params, changes)


def refuse_other_data(
    record: Mapping[str, Any], params: Params, corpus: Corpus, folder: Path
) -> None:
    """The corpus must have the content that the run began with."""
    if (stored := record["data"]["fingerprint"]) and not corpus.recognises(stored):
        changes, declared = differences(record["settings"], params), declarations(type(params))
        listing = list_differences(changes, [name for name in changes if declared[name].path])
        before, now = record["data"]["summary"], corpus.summary
        listing += "".join(f"\n  was: {line}" for line in before if line not in now)
        listing += "".join(f"\n  now: {line}" for line in now if line not in before)
        listing = listing or f"\n  files in {params.data or 'the data'} were edited or renamed"
        raise UserError(
            f"The data has changed since the run in {folder} began:{listing}\n{_REMEDY}"
        )
    if is_read_differently(record, corpus.facts, corpus.summary):
        raise UserError(
            f"The tables give other samples than they did when an earlier release began {folder}. "
            "Choose settings that keep the values which it kept. If its values were wrong, train "
            f"into another --run-dir with --set init_from={folder}."
        )


def refuse_other_kernels(onednn: bool, folder: Path) -> None:
    """oneDNN rounds in its own way, so it must be as the run has it, unless the user decides."""
    if onednn == uses_onednn():
        return
    was, now = ("on", "off") if onednn else ("off", "on")
    problem = f"The run in {folder} has oneDNN {was}, but this process has it {now}."
    if not runtime.USER_SET_ONEDNN:
        raise UserError(f"{problem} Start Python with {runtime.ONEDNN}={int(onednn)}.")
    log.warning(
        "%s Since you have set %s, it goes on with other rounding.", problem, runtime.ONEDNN
    )


def refuse_other_variables(checkpoint: Checkpoint, session: TrainingSession, folder: Path) -> None:
    """The model must make the variables that the checkpoint holds."""
    stored = {name: value.shape for name, value in checkpoint.current.items()}
    built = {name: tuple(each.shape) for name, each in session.training.stored.items()}
    built |= {name: each.shape for name, each in session.training.carried.stored().items()}
    for name in {**built, **stored}:
        if (was := stored.get(name, "absent")) != (now := built.get(name, "absent")):
            what = f"The variable '{name}' (it was {was} and is now {now})"
            raise probes.edit_refusal(what, folder, _REMEDY)


def refuse_worse_validation(checkpoint: Checkpoint, session: TrainingSession, folder: Path) -> None:
    """Where no probe can tell: the best weights must give the losses that they gave."""
    with _alone(session, session.params) as alone:
        alone.restore(checkpoint.best)
        losses = alone.validate().losses
    for name, was in checkpoint.state.best_losses.items():
        if name in losses and not losses[name] <= was + _VALIDATION_SLACK * abs(was):
            what = f"The best weights' loss '{name}' (it was {was:.4g} and is {losses[name]:.4g})"
            raise probes.edit_refusal(what, folder, _REMEDY)


def has_own_code(params: Params) -> bool:
    """Whether the user's code takes part in a step. Only then is a run probed."""
    classes = type(params), params.model or Params
    return callable(params.optimizer) or not all(is_shipped(class_name(each)) for each in classes)


def checked_probe(record: Mapping[str, Any], session: TrainingSession, folder: Path) -> Any:
    """The probe to store, unless it differs from that in `record`, which is empty for a new run.

    It leaves made-up weights in `session`.
    """
    params, stored = session.params, record.get("probe", {})
    if not has_own_code(params):
        return {"functions": function_digests(params)}
    facts = record["data"]["facts"] if record else session.corpus.facts  # as inference has them
    probe, changed = _probe(session, params, facts, stored)
    if changed and (before := _with_stored_settings(params, record["settings"])) != params:
        changed = _probe(session, before, facts, stored)[1]  # a graph may read a free setting
    if changed:
        raise probes.edit_refusal(changed[0], folder, _REMEDY)
    return probe


def _probe(
    session: TrainingSession, params: Params, facts: Facts, stored: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Today's probe, and in words what differs from the `stored` one."""
    predictions: probes.Sketches = {}
    changed: list[str] = []
    with contextlib.suppress(UserError):  # a model may be trained before it can infer
        predictions, changed = probes.probe_predictions(params, facts, stored)
    changed = [f"The prediction '{name}'" for name in changed]
    error = probes.rounding(params)
    with _alone(session, params) as alone:
        # Each of these can change a step although the model is the same.
        conditions = [VERSION, tf.__version__, session.team.size, _first_batch(alone), error]
        step = _first_step(alone, 0)
        if step and stored.get("step_conditions") == conditions:
            again = functools.partial(_first_step, alone)
            changed += probes.changed_results(stored["step"], again, error, step)
    predictions = predictions or stored.get("predictions", {})
    probe = {"predictions": predictions, "step": step, "step_conditions": conditions}
    return probe | {"rounding": error, "functions": function_digests(params)}, changed


def _first_batch(session: TrainingSession) -> str:
    """A digest of its values. Another machine may list the same files in another order."""
    session.start_epoch(1, 0)
    pipeline = session.training.pipeline
    feed = pipeline.feed(0, pipeline.parts(0)[0])
    return digest([probes.sketch("batch", each).tolist() for each in feed.values()])


def _first_step(session: TrainingSession, shake: float) -> probes.Sketches:
    """The losses of the first batch, and what one step on it does to made-up weights."""
    graph = session.training
    before: Any = probes.made_up_weights(graph.stored, shake)
    try:
        session.restore(ChainMap(graph.carried.stored(), before))
        session.start_epoch(1, 0)
        result = session.step(0, 0, graph.initial_rates(0))
    except UserError:  # the real weights may fare better
        return {}
    finally:
        session.start_epoch(1, 0)  # this ends the reading ahead
    sketches = {
        f"The loss '{name}'": probes.sketch(name, result.sums[f"loss_{name}"])
        for name in graph.losses
    }
    after = session.present()
    for name in sorted(graph.model_variables):
        if graph.stored[name].dtype.is_floating:
            kind = "trained" if graph.stored[name].trainable else "other"
            key = f"What a step does to the {kind} variables"
            sketches[key] = sketches.get(key, 0) + probes.sketch(name, after[name] - before[name])
    return {key: np.round(each, 12).tolist() for key, each in sketches.items()}


@contextlib.contextmanager
def _alone(session: TrainingSession, params: Params) -> Iterator[TrainingSession]:
    """A session of `params` that needs no other worker, with one worker's share of a batch."""
    team = session.team
    if team.size == 1 and params is session.params:
        yield session
        return
    share = dataclasses.replace(params, batch_size=max(params.batch_size // team.size, 1))
    with contextlib.closing(TrainingSession(share, session.corpus, Team(team.threads))) as alone:
        yield alone


def _with_stored_settings(params: Params, settings: Mapping[str, Any]) -> Params:
    """`params` with the values that the run last had, but on this machine and with these files."""
    declared, stored = declarations(type(params)), {}
    for name, (value, _) in differences(settings, params).items():
        affects = group.affects if (group := declared[name].group) else ()
        is_local = declared[name].path or {"running", "machine"}.intersection(affects)
        if not (is_local or callable(getattr(params, name))):
            stored[name] = value
    return dataclasses.replace(params, **stored)
