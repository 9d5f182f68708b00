"""Resampled flights, kept so that a long log is parsed once."""

import contextlib
import dataclasses
import zipfile
from pathlib import Path

import numpy as np

from newbob.data.navigation.catalog import Entry, read_flight
from newbob.data.navigation.flight import Flight
from newbob.data.navigation.settings import ReadingParams
from newbob.utils.errors import UserError
from newbob.utils.files import atomic_path
from newbob.utils.fingerprint import digest, fingerprint_files
from newbob.utils.params import Params

#: Raise this when the stored arrays or the way they are computed change.
FORMAT_VERSION = 1
_SETTINGS = sorted(
    {field.name for field in dataclasses.fields(ReadingParams)}
    - {field.name for field in dataclasses.fields(Params)}
)


def cached_flight(entry: Entry, params: ReadingParams, cache: Path) -> Flight:
    """`read_flight`, unless the same files have been read with the same settings before."""
    content = fingerprint_files([entry.path, *entry.tables.values()], cache)
    key = digest(content, entry.clock_offset, [getattr(params, name) for name in _SETTINGS])
    path = cache / f"flights-v{FORMAT_VERSION}" / f"{key}.npz"
    with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return _load(path)
    flight = read_flight(entry, params)
    with contextlib.suppress(UserError):  # a read-only cache only loses the shortcut
        _save(path, flight)
    return flight


def _save(path: Path, flight: Flight) -> None:
    arrays = {**vars(flight), **flight.sensors, "sensors": list(flight.sensors)}
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def _load(path: Path) -> Flight:
    with path.open("rb") as file, np.load(file) as stored:
        return Flight(
            time=stored["time"],
            sensors={name: stored[name] for name in stored["sensors"].tolist()},
            state=stored["state"],
            segment=stored["segment"],
            attitude=stored["attitude"],
            unlabelled=stored["unlabelled"].item(),
            warnings=tuple(stored["warnings"].tolist()),
        )
