"""A graph-mode TensorFlow trainer that accepts or rejects each epoch."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from newbob.utils.inference.predictor import Predictor

__version__ = "0.1.0"


def load(
    path: str | os.PathLike[str],
    *,
    params: str | os.PathLike[str] | None = None,
    checkpoint: str | None = None,
) -> Predictor:
    """The best model of a run folder, checkpoint file or .h5 model, ready to predict on arrays.

    `params` is the params file, needed only for a model class of your own. `checkpoint` picks
    another checkpoint of a run folder.
    """
    from newbob.utils.runtime import configure_tensorflow

    configure_tensorflow()
    from newbob.utils.runs.trained import open_trained

    params_file = None if params is None else Path(params)
    return open_trained(Path(path), params_file, checkpoint=checkpoint).predictor()
