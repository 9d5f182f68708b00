"""--infer: each event's gamma probability and, where its class is known, the scores."""

import os
from pathlib import Path

import numpy as np

from newbob.data.telescope.corpus import load_sets
from newbob.data.telescope.events import InputFormat
from newbob.data.telescope.source import SUFFIXES, EventSource, open_events
from newbob.models.telescope import plots, scores
from newbob.models.telescope.baseline import boosted_trees
from newbob.models.telescope.scores import Classified
from newbob.utils.errors import UserError
from newbob.utils.files import find_files
from newbob.utils.formats.csv_file import write_csv
from newbob.utils.inference.job import InferenceJob
from newbob.utils.inference.predictor import Predictor
from newbob.utils.reporting.log import log, progress


def infer(job: InferenceJob) -> None:
    """Classify the user's files or, if there are none, the run's held-out events."""
    if job.reference:
        raise UserError("Telescope files hold their own labels. Leave out --reference.")
    if job.inputs:
        _infer_files(job)
    else:
        _infer_held_out(job)


def _infer_held_out(job: InferenceJob) -> None:
    params, facts = job.predictor.params, job.predictor.facts
    parameters = bool(facts["format"]["columns"])
    sets = load_sets(params, job.cache, parameters)
    name = params.scored_set
    if name == "test" and not len(sets["test"]):
        log.info("There are no test events, so the validation events are scored.")
        name = "validation"
    source = sets[name]
    if not len(source):
        raise UserError(f"This run has no {name} events. Name the files to classify after --infer.")
    probabilities = _predict(job.predictor, source)
    _write_events(job.output / f"{name}_events.csv", source, probabilities)
    systems = {"model": _classified(source, probabilities)}
    if parameters and (baseline := boosted_trees(sets["training"], source)) is not None:
        systems["boosted_trees"] = _classified(source, baseline)
    _report(job, name, systems, synthetic=params.data is None)


def _infer_files(job: InferenceJob) -> None:
    params, like = job.predictor.params, InputFormat(**job.predictor.facts["format"])
    parts = []
    for path, name in _output_names(job).items():
        try:
            file = open_events(path, params, bool(like.columns), like)
            source = EventSource([file], [np.arange(len(file.events.ids))])
            if not len(source):
                raise UserError(f"{path} holds no events.")
            probabilities = _predict(job.predictor, source)
        except UserError as error:
            job.skip(str(error))
            continue
        _write_events(job.output / "events" / name, source, probabilities)
        parts.append(_classified(source, probabilities))
    if parts:
        events = Classified(*map(np.concatenate, zip(*parts, strict=True)))
        scored = events.where((events.labels >= 0) & (events.multiplicities >= params.min_triggers))
        log.info("Classified %d events; %d can be scored.", len(events.labels), len(scored.labels))
        if len(scored.labels):
            _report(job, "inputs", {"model": scored}, synthetic=False)


def _output_names(job: InferenceJob) -> dict[Path, Path]:
    """For each input file, its table's name: its path below what all inputs have in common."""
    paths, folders = [], []
    for given in map(Path, map(os.path.abspath, job.inputs)):
        found = find_files(given, SUFFIXES) if given.exists() else []
        if not found:
            job.skip(f"There is no {', '.join(SUFFIXES)} file at {given}. Check the path.")
            continue
        paths += found
        folders.append(given if given.is_dir() else given.parent)
    names = {path: path.relative_to(os.path.commonpath(folders)) for path in paths}
    tables = {path: name.with_suffix(".csv") for path, name in names.items()}
    if len(set(tables.values())) < len(tables):  # such as a.h5 beside a.hdf5
        return {path: Path(f"{name}.csv") for path, name in names.items()}
    return tables


def _predict(predictor: Predictor, source: EventSource) -> np.ndarray:
    size = predictor.params.batch_size
    batches = np.split(np.arange(len(source)), range(size, len(source), size))
    return np.concatenate(
        [
            predictor.predict(**source.inputs(indices))["gamma_probability"]
            for indices in progress(batches, "Classifying")
        ]
    )


def _classified(source: EventSource, probabilities: np.ndarray) -> Classified:
    return Classified(source.labels, probabilities, source.energies, source.triggers.sum(1))


def _write_events(path: Path, source: EventSource, probabilities: np.ndarray) -> None:
    names = [file.path.name for file in source.files]
    columns = {
        "file": [names[number] for number in source.file_numbers],
        "obs_id": source.ids[:, 0].tolist(),
        "event_id": source.ids[:, 1].tolist(),
        "gamma_probability": probabilities,
        "multiplicity": source.triggers.sum(1).tolist(),
        "is_gamma": [None if label < 0 else label for label in source.labels.tolist()],
        "true_energy": [None if np.isnan(each) else each for each in source.energies.tolist()],
    }
    rows = zip(*columns.values(), strict=True)
    write_csv(path, (dict(zip(columns, row, strict=True)) for row in rows))


def _report(job: InferenceJob, name: str, systems: dict[str, Classified], synthetic: bool) -> None:
    for system, events in systems.items():
        job.add_scores(name, system, scores.score(events))
    model = systems["model"]
    title = f"{name} (synthetic events)" if synthetic else name
    if model.has_both_classes:
        write_csv(job.output / f"{name}_roc.csv", scores.roc_curve(model))
        job.save_plot(f"{name}_roc", plots.roc_figure(systems, title))
    breakdowns = {
        "energy": ("true energy, TeV", scores.by_energy(model, job.predictor.params.energy_edges)),
        "multiplicity": ("triggered telescopes", scores.by_multiplicity(model)),
    }
    for key, (axis, rows) in breakdowns.items():
        if rows:
            write_csv(job.output / f"{name}_by_{key}.csv", rows)
            job.save_plot(f"{name}_by_{key}", plots.binned_figure(rows, axis, title))
