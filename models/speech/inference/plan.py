"""Which recordings to enhance, where each one goes, and which reference it has."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from newbob.data.speech.audio import AUDIO_SUFFIXES
from newbob.utils.errors import UserError
from newbob.utils.files import find_files

#: What scores, plots and samples call the user's files.
SET_NAME = "input"
#: Audio that libsndfile cannot read. It is found too, so that it is named instead of passed over.
FOREIGN_SUFFIXES = (".aac", ".amr", ".m4a", ".webm", ".wma")


class Recording(NamedTuple):
    """One of the user's files."""

    #: The path relative to the folder that was given, or the file's own name.
    name: str
    source: Path
    target: Path
    #: The clean files that match its name. Exactly one is needed for scores.
    references: tuple[Path, ...]


class Plan(NamedTuple):
    """The work of one command."""

    recordings: list[Recording]
    #: Every input and reference, matched or not. None of them may be replaced or removed.
    originals: list[Path]


def make_plan(
    inputs: Sequence[Path], output: Path, reference: Path | None, earlier_outputs: Collection[Path]
) -> Plan:
    """Find the recordings, and refuse before anything is written if a file would be lost."""
    sources: dict[str, Path] = {}
    for root in inputs:
        holds_output = _real(root) in _real(output).parents
        for name, path in _find_audio(root, earlier_outputs if holds_output else ()).items():
            if _real(sources.setdefault(name, path)) != _real(path):
                raise UserError(
                    f"{sources[name]} and {path} would both be written to {output / name}. Give "
                    "a folder that holds both, or enhance them with a different --output each."
                )
    clean = _find_audio(reference, ()) if reference else {}
    matches = _match_references(list(sources), reference, clean) if reference else {}
    recordings = [
        Recording(name, path, output / name, matches.get(name, ()))
        for name, path in sources.items()
    ]
    plan = Plan(recordings, [*sources.values(), *clean.values()])
    _refuse_overwriting(plan, set(earlier_outputs))
    return plan


def file_identity(path: Path) -> tuple[int, int] | None:
    """What all names and links of one file share; None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, this survives a loop of links


def _find_audio(root: Path, ignored: Collection[Path]) -> dict[str, Path]:
    if root.is_file():
        return {root.name: root}
    ours = set(map(_real, ignored))
    found = find_files(root, (*AUDIO_SUFFIXES, *FOREIGN_SUFFIXES))
    named = {path.relative_to(root).as_posix(): path for path in found if _real(path) not in ours}
    if not named:
        raise UserError(
            f"{root} holds no audio files, such as .wav, .flac, .ogg or .mp3. Check the path."
        )
    return named


def _match_references(
    names: Sequence[str], reference: Path, clean: dict[str, Path]
) -> dict[str, tuple[Path, ...]]:
    if reference.is_file():
        if len(names) > 1:
            raise UserError(
                f"--reference {reference} is one file, but there are {len(names)} inputs. Give a "
                "folder of clean files that are named like the inputs."
            )
        return {names[0]: (reference,)}
    by_stem = defaultdict(list)
    for name, path in clean.items():
        by_stem[os.path.splitext(name)[0]].append(path)
    matches = {
        name: (clean[name],) if name in clean else tuple(by_stem[os.path.splitext(name)[0]])
        for name in names
    }
    if not any(matches.values()):
        raise UserError(
            f"No file in --reference {reference} is named like an input: it has "
            f"'{next(iter(clean))}' where the inputs have '{names[0]}'. Names and subfolders "
            "must be the same, apart from the extension."
        )
    return matches


def _refuse_overwriting(plan: Plan, earlier_outputs: Collection[Path]) -> None:
    originals = {file_identity(path): path for path in plan.originals}
    originals.pop(None, None)
    for recording in plan.recordings:
        if original := originals.get(file_identity(recording.target)):
            raise UserError(
                f"The output {recording.target} would overwrite your file {original}. Choose "
                "another folder with --output."
            )
    for recording in plan.recordings:
        if os.path.isfile(recording.target) and recording.target not in earlier_outputs:
            raise UserError(
                f"{recording.target} exists and is no earlier output, so it is not overwritten. "
                "Move it, or choose another folder with --output."
            )
