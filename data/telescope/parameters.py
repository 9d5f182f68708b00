"""Which columns of a parameter table a model may read, and the statistics that scale them."""

import re
from collections.abc import Sequence

import numpy as np

from newbob.data.telescope.events import column_names, require_columns
from newbob.utils.errors import UserError
from newbob.utils.formats.hdf5 import Hdf5File

# What is computed from the image alone: ctapipe's prefixes, then lstchain's names.
_MEASURED = re.compile(
    r"(camera_frame_)?(hillas|timing|leakage|concentration|morphology|intensity|peak_time)_.*"
    r"|intensity|x|y|r|phi|psi|wl|(length|width)(_uncertainty)?|skewness|kurtosis"
    r"|time_gradient|intercept|n_pixels|n_islands"
)
# Ids give the class away, since a simulation run holds one kind of particle.
_FORBIDDEN = re.compile(r".*_id|(log_)?(true|mc|disp|src)_.*")


def choose_columns(file: Hdf5File, tables: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """`wanted`, checked; or, if that is empty, every image parameter of the tables."""
    columns = list(wanted or filter(_MEASURED.fullmatch, column_names(file, tables[0])))
    if not columns:
        raise UserError(
            f"{file.path}: {tables[0]} has no known image parameter. Set parameter_columns."
        )
    if forbidden := list(filter(_FORBIDDEN.fullmatch, columns)):
        raise UserError(
            f"{forbidden} are ids or simulation truth, which a real event does not reveal. "
            "Leave them out of parameter_columns."
        )
    for table in tables:
        require_columns(file, table, columns)
        for column in columns:
            if file.dtype(table)[column].kind not in "biuf":
                raise UserError(
                    f"{file.path}: '{column}' in {table} is not a single number. "
                    "Leave it out of parameter_columns."
                )
    return columns


def parameter_statistics(rows: np.ndarray) -> dict[str, list[float]]:
    """For each column of `rows`, what standardises it as (asinh(x / unit) - mean) / deviation.

    The unit is a typical size of the column, so that only long tails are compressed.
    """
    statistics: dict[str, list[float]] = {"unit": [], "mean": [], "deviation": []}
    for column in rows.T.astype(np.float64):
        values = column[np.isfinite(column)]
        values = values if values.any() else np.array([-1.0, 1.0])
        unit = np.median(np.abs(values[values != 0]))
        compressed = np.arcsinh(values / unit)
        statistics["unit"].append(float(unit))
        statistics["mean"].append(float(compressed.mean()))
        statistics["deviation"].append(float(compressed.std() if np.ptp(values) else 1))
    return statistics
