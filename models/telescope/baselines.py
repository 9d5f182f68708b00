"""The field's usual classifier for image parameters, to score the network against."""

import numpy as np

from newbob.data.telescope.corpus import sample_parameters
from newbob.data.telescope.source import EventSource
from newbob.utils.errors import require

_EVENTS_AT_ONCE = 4096


def boosted_trees(training: EventSource, scored: EventSource) -> np.ndarray | None:
    """Gamma probabilities: trees judge each telescope's row, and an event takes their mean.

    None if the training rows lack one of the classes.
    """
    if not len(training):
        return None
    rows, labels = sample_parameters(training)
    if np.bincount(labels, minlength=2).min() < 2:
        return None
    filled = np.isfinite(rows).any(0)  # the trees cannot bin a column without values
    trees = require("sklearn.ensemble", "telescope").HistGradientBoostingClassifier(random_state=0)
    trees.fit(_infinite_as_missing(rows[:, filled]), labels)

    probabilities = np.full(len(scored), 0.5)
    (triggered,) = np.nonzero(scored.triggers.any(1))
    for start in range(0, len(triggered), _EVENTS_AT_ONCE):
        indices = triggered[start : start + _EVENTS_AT_ONCE]
        events, telescopes = np.nonzero(scored.triggers[indices])
        rows = scored.inputs(indices)["parameters"][events, telescopes]
        each = trees.predict_proba(_infinite_as_missing(rows[:, filled]))[:, 1]
        probabilities[indices] = np.bincount(events, each) / np.bincount(events)
    return probabilities


def _infinite_as_missing(rows: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(rows), rows, np.nan)
