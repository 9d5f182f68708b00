"""Figures of a classifier's scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from newbob.models.telescope.scores import Classified, roc_curve, score


def roc_figure(systems: Mapping[str, Classified], title: str) -> Figure:
    """Each system's ROC curve, and the model's probabilities for each class."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    figure.suptitle(title)
    curves, histogram = figure.subplots(1, 2)
    for name, events in systems.items():
        points = roc_curve(events)
        curves.plot(
            [point["background_efficiency"] for point in points],
            [point["gamma_efficiency"] for point in points],
            label=f"{name}, AUC {score(events)['auc']:.3f}",
        )
    curves.plot([0, 1], [0, 1], ":", color="grey")
    curves.set(xlabel="share of background accepted", ylabel="share of gamma rays accepted")
    curves.legend(loc="lower right")
    model = systems["model"]
    for label, name in enumerate(["background", "gamma rays"]):
        probabilities = model.probabilities[model.labels == label]
        histogram.hist(probabilities, bins=20, range=(0, 1), alpha=0.6, label=name)
    histogram.set(xlabel="the model's gamma probability", ylabel="events")
    histogram.legend()
    return figure


def binned_figure(rows: Sequence[Mapping[str, Any]], axis: str, title: str) -> Figure:
    """AUC and accuracy for the rows of `by_energy` or `by_multiplicity`."""
    figure = Figure(figsize=(max(6, min(0.6 * len(rows), 20)), 4), layout="constrained")
    axes = figure.subplots()
    for metric, name in {"auc": "AUC", "accuracy": "accuracy"}.items():
        axes.plot(np.array([row[metric] for row in rows], float), "o-", label=name)
    axes.set_xticks(range(len(rows)), [f"{_bin_name(row)}\n({row['events']})" for row in rows])
    axes.set(xlabel=f"{axis} (events)", title=title)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _bin_name(row: Mapping[str, Any]) -> str:
    if "multiplicity" in row:
        return str(row["multiplicity"])
    return f"{row['from_tev']:g}–{row['to_tev']:g}".replace("inf", "∞")
