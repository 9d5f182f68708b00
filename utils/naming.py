"""Naming users' files: in outputs, in settings and on plots."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path


def absolute(path: Path) -> Path:
    """`path` without `..`, but with its links, whose names the user chose."""
    return Path(os.path.abspath(path))


def common_folder(inputs: Iterable[Path]) -> Path:
    """The deepest folder that holds all `inputs`. Paths below it tell their files apart."""
    folders = [each if each.is_dir() else each.parent for each in map(absolute, inputs)]
    return Path(os.path.commonpath(folders))


def without_suffix(name: str, suffixes: Iterable[str]) -> str:
    """`name` without the longest of the lower-case `suffixes` that it ends in, in any case."""
    lengths = [len(suffix) for suffix in suffixes if name.lower().endswith(suffix)]
    return name[: len(name) - max(lengths, default=0)]


def composed(name: str) -> str:
    """Accents as they are typed; macOS stores them in file names as separate characters."""
    return unicodedata.normalize("NFC", name)


def plot_label(text: str) -> str:
    """`text` for Matplotlib, which reads $...$ as a formula and fails on invalid Unicode."""
    return text.encode("utf-8", "replace").decode().replace("$", r"\$")
