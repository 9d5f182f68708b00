"""A shipped experiment on its synthetic data, with the time that its input takes."""

import atexit
import importlib
import tempfile
from pathlib import Path

from benchmarks.steps import EXPERIMENTS, Step
from benchmarks.steps.graph import run_step
from newbob.utils.training.corpus import load_corpus


def newbob(case: str) -> Step:
    params = importlib.import_module(f"newbob.params.{EXPERIMENTS[case]}").PARAMS
    cache = tempfile.TemporaryDirectory(prefix="newbob-")
    atexit.register(cache.cleanup)
    return run_step(params, load_corpus(params, Path(cache.name)))
