"""Accuracy, the ROC curve and its area: over all events, and by energy and multiplicity."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from newbob.utils.errors import require


class Classified(NamedTuple):
    """Events of known class, with what a system made of them; each array is [events]."""

    labels: np.ndarray
    probabilities: np.ndarray
    energies: np.ndarray
    multiplicities: np.ndarray

    def where(self, chosen: np.ndarray) -> "Classified":
        return Classified(*(column[chosen] for column in self))

    @property
    def has_both_classes(self) -> bool:
        return 0 < self.labels.sum() < len(self.labels)


def score(events: Classified) -> dict[str, Any]:
    """The counts, the accuracy, and the AUC, which is None unless both classes are there."""
    auc = None
    if events.has_both_classes:
        metrics = require("sklearn.metrics", "telescope")
        auc = float(metrics.roc_auc_score(events.labels, events.probabilities))
    return {
        "auc": auc,
        "accuracy": float(np.mean((events.probabilities > 0.5) == events.labels)),
        "events": len(events.labels),
        "gamma_events": int(events.labels.sum()),
    }


def roc_curve(events: Classified) -> list[dict[str, float]]:
    """The share of each class whose probability reaches a threshold, at each corner."""
    curve = require("sklearn.metrics", "telescope").roc_curve(events.labels, events.probabilities)
    return [
        {"threshold": threshold, "background_efficiency": false, "gamma_efficiency": true}
        for false, true, threshold in np.transpose(curve).tolist()
    ]


def by_energy(events: Classified, edges: Sequence[float]) -> list[dict[str, Any]]:
    """A row for each occupied bin of true energy, which includes its lower edge."""
    bounds = [0.0, *edges, np.inf]
    rows = []
    for low, high in zip(bounds, bounds[1:], strict=False):
        inside = (low <= events.energies) & (events.energies < high)
        if inside.any():
            rows.append({"from_tev": low, "to_tev": high, **score(events.where(inside))})
    return rows


def by_multiplicity(events: Classified) -> list[dict[str, Any]]:
    """A row for each number of triggered telescopes that occurs."""
    return [
        {"multiplicity": count, **score(events.where(events.multiplicities == count))}
        for count in np.unique(events.multiplicities).tolist()
    ]
