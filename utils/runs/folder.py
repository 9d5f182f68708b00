"""A run folder: where it is, who may write to it, and its plain files."""

import contextlib
import fnmatch
import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from newbob.utils.errors import UserError
from newbob.utils.experiment import code_digest
from newbob.utils.files import DRAFT, acquire_lock, read_json
from newbob.utils.formats.csv_file import read_csv
from newbob.utils.log import log
from newbob.utils.output_folder import OutputFolder
from newbob.utils.runs.record import check_record
from newbob.utils.runs.store import CheckpointStore

RUNS = Path("runs")
#: In scores.json, the key among the model's scores under which it is compared with a baseline.
VERDICTS = "against_baseline"
#: What a crash or a power cut can leave of a file: nothing, zeros, or JSON cut short.
_WRECK = rb"[\0\s]*\Z|\{[^}]*\Z|"
#: How a run's files begin. The user may add notes to them, so a digest would be too strict.
_FORMS = {
    "params.json": _WRECK + rb'(?s:.*)"settings_class"',
    "history.csv": _WRECK + rb".*\bepoch\b.*\bverdict\b",
    "status.json": _WRECK + rb'(?s:.*)"stop_reason"',
    "report.html": _WRECK + rb"(?s:.{,999}) newbob</title>",
    "train.log": b"",  # it is only appended to
}
#: These are the run's by their form too, unless the record has a digest for them.
_FURTHER_FORMS = {"splits.json": rb"\{", "tensorboard/*": b""}
_LOCK_FORMS = dict.fromkeys((".lock", ".lease"), rb"\Z|filelock/|\d+\n")


class _RunFiles(OutputFolder):
    """A run's own files, which are known by their names and their form."""

    def __init__(self, path: Path, forms: Mapping[str, bytes]) -> None:
        super().__init__(path, "--run-dir")
        self._forms = forms

    def is_ours(self, name: str) -> bool:
        if name in self.files or not os.path.isfile(path := self.path / name):
            return super().is_ours(name)
        forms = [form for names, form in self._forms.items() if fnmatch.fnmatch(name, names)]
        return any(re.match(form, path.read_bytes()) for form in forms)


class RunFolder:
    """The paths of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cache = path / "cache"
        self.record_file = path / "params.json"
        self.history_file = path / "history.csv"
        self.status_file = path / "status.json"
        self.results = path / "infer"
        self.checkpoints = CheckpointStore(path / "checkpoints")

    @classmethod
    def choose(cls, run_dir: Path | None, params_file: Path | None) -> "RunFolder":
        """The folder that is given, or named after the params file, or was trained last."""
        if run_dir:
            return cls(run_dir)
        if params_file:
            parts = params_file.with_suffix("").parts if params_file.name else ("",)
            below = list(itertools.takewhile(lambda part: part != "params", parts[-2::-1]))
            nested = "params" in parts[:-1] and ".." not in below
            return cls(RUNS.joinpath(*(below[::-1] if nested else ()), parts[-1]))
        runs = list(runs_below(RUNS))
        if not runs:
            raise UserError(
                f"There is no run under {RUNS}/. Train one with --params FILE, or give --run-dir."
            )
        last = max(runs, key=lambda run: run.status().get("updated", 0))
        log.info("Using the run trained last: %s", last.path)
        return last

    @property
    def name(self) -> str:
        """The experiment's name."""
        return self.path.resolve().name

    def holds_run(self) -> bool:
        """Whether training has stored anything here."""
        return bool(self.checkpoints.files()) or (self.history_file.is_file() and self.has_record())

    def has_record(self) -> bool:
        """Whether params.json, the first file that training writes, is ours and whole."""
        return bool(self.peek_at_record())

    def peek_at_record(self) -> dict[str, Any]:
        """params.json as it is stored, without a check or an upgrade; empty if there is none."""
        record = _read_if_there(self.record_file)
        return record if "settings_class" in record else {}

    def has_begun(self) -> bool:
        """Whether training has written anything here."""
        return self.has_record() or self.holds_run()

    def files(self, model_files: Iterable[str] = ()) -> OutputFolder:
        """Which files are ours. Where no run has begun, none is taken for ours by its looks.

        `model_files` are the names of the model's `history_files`.
        """
        forms = dict.fromkeys(model_files, rb"[{[]") | _FURTHER_FORMS | _FORMS
        return _RunFiles(self.path, forms if self.has_begun() else {})

    def refuse_foreign_files(
        self, names: Iterable[str] = (), model_files: Collection[str] = ()
    ) -> None:
        """Refuse if a file of the user's has one of these names, or one that every run writes."""
        files = self.files(model_files)
        for name in (*_FORMS, "splits.json", *names, *model_files):
            files.check(name)

    def has_other_source(self, sources: Mapping[str, bytes]) -> bool:
        """Whether source/ holds the code that the run began with, and `sources` differ from it."""
        files = self.path.glob("source/**/*.py")
        first = [file.read_bytes() for file in files if "/from_epoch_" not in file.as_posix()]
        return bool(first) and code_digest(first) != code_digest(sources.values())

    def record(self) -> dict[str, Any]:
        """The content of params.json or, if that is unreadable, a checkpoint's copy of it."""
        try:
            record = read_json(self.record_file)
        except UserError:
            if (checkpoint := self.checkpoints.latest()) is None:
                raise UserError(
                    f"{self.path} holds no run. Check the path, or train with --params FILE."
                ) from None
            log.warning("Cannot read %s; using the checkpoint's copy.", self.record_file)
            record = checkpoint.record
        return check_record(record, self.record_file, self.path)

    def status(self) -> dict[str, Any]:
        """The content of status.json; empty if there is none yet."""
        return _read_if_there(self.status_file)

    def history(self) -> list[dict[str, Any]]:
        """The rows of history.csv, as numbers where they are, without the empty cells."""
        rows = read_csv(self.history_file)
        return [row for row in rows if isinstance(row.get("epoch"), int) and "verdict" in row]

    def scores(self) -> dict[str, Any]:
        """The figures of infer/scores.json; empty if there is none."""
        sets = self._scored_sets()
        for systems in sets.values():
            systems.get("model", {}).pop(VERDICTS, None)
        return sets

    def verdicts(self) -> dict[str, Any]:
        """For each set and metric of infer/scores.json, the model against its best baseline."""
        sets = self._scored_sets().items()
        return {name: systems.get("model", {}).get(VERDICTS, {}) for name, systems in sets}

    def _scored_sets(self) -> dict[str, Any]:
        return {
            name: {system: each for system, each in systems.items() if isinstance(each, dict)}
            for name, systems in _read_if_there(self.results / "scores.json").items()
            if isinstance(systems, dict)
        }

    def item_scores(self) -> list[dict[str, Any]]:
        """The rows of infer/scores_by_item.csv."""
        return read_csv(self.results / "scores_by_item.csv", texts=("set", "system", "item"))

    def scores_origin(self) -> dict[str, Any]:
        """The content of infer/scored_weights.json; empty if there is none."""
        return _read_if_there(self.results / "scored_weights.json")

    def doubts_about_scores(self) -> list[str]:
        """Why they are not the run's own whole scores. Each ends the sentence "The scores ..."."""
        origin, doubts = self.scores_origin(), []
        weights = " of ".join(origin[key] for key in ("weights", "model") if key in origin)
        if weights and weights != self.status().get("best_weights"):
            doubts.append(f"are of {weights}, not of the best weights. Run --infer again.")
        changed = origin.get("data_changed") and "data that changed after training"
        if other := ", ".join(filter(None, [changed, origin.get("data"), origin.get("settings")])):
            doubts.append(f"were made with {other}, not with the run's own data and settings.")
        if inputs := origin.get("inputs"):
            more = f" and {len(inputs) - 1} more" if inputs[1:] else ""
            doubts.append(f"are of {inputs[0]}{more}, not of the run's own sets.")
        if skipped := origin.get("skipped"):
            doubts.append(f"are not whole: --infer skipped {skipped} of its inputs.")
        return doubts

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer."""
        for name in _LOCK_FORMS:  # locking would empty a file of the user's
            _RunFiles(self.path, _LOCK_FORMS).check(name)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = acquire_lock(self.path / ".lock", 0)
        except TimeoutError:
            raise UserError(
                f"Another process is training in {self.path}. Wait for it, stop it, or choose "
                "another --run-dir."
            ) from None
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another --run-dir."
            ) from error
        try:
            self._remove_drafts()
            yield
        finally:
            lock.release()

    def _remove_drafts(self) -> None:
        """What a killed command left half-written."""
        places = ("", "checkpoints/", "export/", "source/**/", "tensorboard/embedding/")
        patterns = [f"{place}.*{DRAFT}" for place in (*places, "tensorboard/")]
        for draft in [each for pattern in patterns for each in self.path.glob(pattern)]:
            if draft.is_dir():
                shutil.rmtree(draft, ignore_errors=True)
            else:
                draft.unlink(missing_ok=True)

    def move_aside(self, needed: Iterable[str]) -> None:
        """Rename the folder if it holds a run, unless one of the `needed` paths lies in it."""
        if not self.holds_run():
            return
        path = self.path.resolve()
        if inside := [each for each in needed if Path(each).resolve().is_relative_to(path)]:
            raise UserError(f"--fresh would move {inside[0]} aside too. Choose another --run-dir.")
        if Path.cwd().is_relative_to(path):
            raise UserError(f"--fresh cannot move {path} from within. Change to its parent folder.")
        names = (f"{path.name}.old{number}" for number in itertools.count(1))
        aside = next(each for each in map(path.with_name, names) if not os.path.lexists(each))
        with self.locked():
            path.rename(aside)
        path.mkdir(exist_ok=True)  # `self.path` may be a link to it
        log.info("Moved the old run to %s.", aside)


def runs_below(root: Path) -> Iterator[RunFolder]:
    """Every run in `root` and its subfolders."""
    for folder, subfolders, _ in os.walk(root, followlinks=True):
        run = RunFolder(Path(folder))
        own = {"cache", "infer", "source", "export", "checkpoints"} if run.holds_run() else set()
        subfolders[:] = sorted(set(subfolders) - own)
        if own:
            yield run


def _read_if_there(file: Path) -> dict[str, Any]:
    with contextlib.suppress(UserError):
        if isinstance(content := read_json(file), dict):
            return content
    return {}
