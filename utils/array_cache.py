"""Arrays that are slow to compute, kept in a file."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from newbob.utils.errors import UserError
from newbob.utils.files import atomic_path


def cached_arrays(path: Path, compute: Callable[[], Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """The arrays in the .npz file `path`. If it is absent or damaged, `compute` makes them.

    Put a format version, and whatever the content depends on, into the path.
    """
    unreadable = suppress(OSError, ValueError, EOFError, BadZipFile)
    with unreadable, path.open("rb") as file, np.load(file) as stored:
        return dict(stored)
    arrays: dict[str, Any] = {name: np.asarray(value) for name, value in compute().items()}
    # A read-only cache only loses the shortcut.
    with suppress(UserError), atomic_path(path) as partial, partial.open("wb") as output:
        np.savez(output, **arrays)
    return arrays
