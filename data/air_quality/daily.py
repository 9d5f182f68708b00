"""One value a day from hourly values."""

from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Statistic = Literal["dma8eu", "mean", "maximum", "minimum", "evening"]

_MIN_VALID_SHARE = 0.75  # the EU rule: 6 of 8 hours, 18 of 24 hours or running means


def daily_statistic(hours: np.ndarray, statistic: Statistic) -> np.ndarray:
    """[days, 24] to [days], NaN where too much is missing. Column h covers h:00 to h+1:00."""
    if statistic == "dma8eu":
        return daily_statistic(_running_means(hours), "maximum")
    if statistic == "evening":
        return _mean(hours[:, 18:])
    if statistic == "mean":
        return _mean(hours)
    extreme = np.fmax if statistic == "maximum" else np.fmin
    return np.where(_enough(hours), extreme.reduce(hours, -1), np.nan)


def _running_means(hours: np.ndarray) -> np.ndarray:
    """The mean of the 8 hours that end with each hour, reaching back into the previous day."""
    series = np.concatenate([np.full(7, np.nan), hours.ravel()])
    return _mean(sliding_window_view(series, 8)).reshape(hours.shape)


def _mean(values: np.ndarray) -> np.ndarray:
    counts = np.where(_enough(values), np.isfinite(values).sum(-1), np.nan)
    return np.nansum(values, -1) / counts


def _enough(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values).mean(-1) >= _MIN_VALID_SHARE
