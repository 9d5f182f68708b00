"""Wind components from speed and direction."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from newbob.utils.errors import UserError
from newbob.utils.formats.text_numbers import MISSING_MARKS

if TYPE_CHECKING:
    import pandas as pd

COMPASS = (
    *("N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE"),
    *("S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW"),
)
_NO_DIRECTION = ("C", "CALM", "CV", "VAR", "VRB")  # calm or variable


def wind_components(path: Path, speed: pd.Series, direction: pd.Series) -> dict[str, np.ndarray]:
    """Eastward `u` and northward `v`. `direction` is text: where the wind comes from."""
    codes, distinct = direction.factorize()
    headings = np.zeros((len(distinct), 2))
    for i, text in enumerate(distinct):
        if text.upper() in _NO_DIRECTION:
            continue
        try:
            angle = np.radians(_degrees(text))
        except ValueError:
            raise UserError(
                f"{path}, line {(direction == text).idxmax()}: {text[:40]!r} is not a wind "
                "direction. Write degrees or a compass point such as NNW, or add it to "
                "missing_values."
            ) from None
        headings[i] = -np.sin(angle), -np.cos(angle)
    speeds = speed.to_numpy()[:, None]
    u, v = np.where(speeds == 0, 0.0, speeds * headings[codes]).T  # a calm needs no direction
    return {"u": u, "v": v}


def _degrees(text: str) -> float:
    if text in MISSING_MARKS:
        return np.nan
    if text.upper() in COMPASS:
        return COMPASS.index(text.upper()) * 22.5
    degrees = float(text.replace(",", "."))
    return degrees if 0 <= degrees <= 360 else np.nan  # codes such as -999 and 990
