"""Summing increments into tracks, and how far two tracks drift apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from newbob.data.navigation.flight import POSITION, VELOCITY

STATISTICS: dict[str, Callable[[list[float]], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "max": np.max,
    "min": np.min,
}
#: How many flights count as the best, and how many as the worst.
EXTREME_FLIGHTS = 30


@dataclass(frozen=True)
class ScoredFlight:
    """The steps of one flight that have both a window and a label."""

    name: str
    time: np.ndarray  # [steps], seconds
    truth: np.ndarray  # [steps, 6] increments
    systems: Mapping[str, np.ndarray]  # the same, from the model and each baseline
    minutes: float

    def errors(self, system: str = "model") -> dict[str, float]:
        """The largest distances between the tracks: mpe in metres, mve in metres a second."""
        drift = integrate(self.systems[system]) - integrate(self.truth)
        return {
            "mpe": float(np.linalg.norm(drift[:, POSITION], axis=1).max()),
            "mve": float(np.linalg.norm(drift[:, VELOCITY], axis=1).max()),
        }


def integrate(increments: np.ndarray) -> np.ndarray:
    """The change since the start, after each step. Position does not come from velocity."""
    return np.cumsum(increments, axis=0, dtype=np.float64)


def set_scores(flights: Sequence[ScoredFlight], system: str) -> dict[str, float]:
    """One system's entry in scores.json."""
    errors = [flight.errors(system) for flight in flights]
    scores = {
        f"{statistic}_{error}": float(function([each[error] for each in errors]))
        for error in ("mpe", "mve")
        for statistic, function in STATISTICS.items()
    }
    scores["p90_mpe"] = float(np.quantile([each["mpe"] for each in errors], 0.9))
    return scores | {"flights": len(flights), "hours": sum(f.minutes for f in flights) / 60}


def summary_rows(flights: Sequence[ScoredFlight]) -> list[dict[str, object]]:
    """The model's errors on each flight, followed by their statistics."""
    figures = [{"duration_minutes": flight.minutes, **flight.errors()} for flight in flights]
    named = list(zip([flight.name for flight in flights], figures, strict=True))
    for statistic, function in STATISTICS.items():
        columns = {key: float(function([each[key] for each in figures])) for key in figures[0]}
        named.append((statistic, columns))
    return [{"flight": name, **columns} for name, columns in named]


def rank_folders(count: int) -> list[str]:
    """best, other or worst, for each of `count` flights in order of their error."""
    best = min(EXTREME_FLIGHTS, (count + 1) // 2)
    worst = min(EXTREME_FLIGHTS, count - best)
    return ["best"] * best + ["other"] * (count - best - worst) + ["worst"] * worst
