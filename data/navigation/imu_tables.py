"""An IMU table and a ground-truth table, with their columns, units and axes as settings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from newbob.data.navigation.recording import (
    GRAVITY,
    INVALID,
    Recording,
    Stream,
    Truth,
    finite_stream,
    first_at_each_time,
    number_segments,
)
from newbob.data.navigation.rotations import from_euler_angles
from newbob.data.navigation.settings import ReadingParams
from newbob.utils.errors import UserError
from newbob.utils.formats.text_table import read_table

# What one of each unit is in seconds, radians, metres, pascals or gauss.
_SCALES = {
    **{"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9},
    **{"rad": 1, "deg": np.pi / 180, "rad/s": 1, "deg/s": np.pi / 180},
    **{"m": 1, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "m/s2": 1, "g": GRAVITY},
    **{"Pa": 1, "hPa": 100, "gauss": 1, "uT": 0.01, "nT": 1e-5},
}
_TO_FRD = {"frd": np.eye(3), "flu": np.diag([1.0, -1, -1])}
_TO_NED = {"ned": np.eye(3), "enu": np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])}
_COUNTER_SECONDS = 2**32 / 1e6  # after which a 32-bit count of microseconds starts again
_MAX_DISORDER_SECONDS = 1.0
_MAX_TURN_RATE = 35.0  # rad/s, the 2000 deg/s at which common gyroscopes saturate


def read_imu_tables(
    imu: Path, truth: Path | None, clock_offset: float, params: ReadingParams
) -> Recording:
    """Both tables on the IMU's clock, which reads `clock_offset` when the other reads 0."""
    sensors = _read_sensors(imu, params)
    warnings = _implausible(sensors)
    if truth is None:
        reason = f"no table beside it matches truth_file={params.truth_file!r}"
        return Recording(sensors, None, reason, warnings=warnings)
    return Recording(sensors, _read_truth(truth, clock_offset, params), warnings=warnings)


def _read_sensors(path: Path, params: ReadingParams) -> dict[str, Stream]:
    layout: dict[str, tuple[Sequence[str], str]] = {
        "gyroscope": (params.gyroscope_columns, params.gyroscope_unit),
        "accelerometer": (params.accelerometer_columns, params.accelerometer_unit),
        "magnetometer": (params.magnetometer_columns, params.magnetometer_unit),
        "barometer": ((params.barometer_column,), params.barometer_unit),
    }
    wanted = {name: layout[name] for name in params.instruments()}
    if params.attitude_columns and "accelerometer" in wanted:
        wanted["attitude"] = (params.attitude_columns, params.attitude_unit)
    time, readings = _read_timed(
        path, params.imu_time_column, params.imu_time_unit, list(wanted.values())
    )
    values = dict(zip(wanted, readings, strict=True))

    sensors = {}
    if "attitude" in values:
        to_ned = _TO_NED["enu" if params.imu_axes == "flu" else "ned"]
        rotations = to_ned @ from_euler_angles(values.pop("attitude"))
        sensors["earth_acceleration"] = np.einsum("nij,nj->ni", rotations, values["accelerometer"])
    for name, each in values.items():
        if name != "barometer":
            sensors[name] = each @ _TO_FRD[params.imu_axes]
        elif params.barometer_unit in ("Pa", "hPa"):  # the standard atmosphere
            sensors[name] = 44330.8 * (1 - (np.where(each > 0, each, np.nan) / 101325) ** 0.190263)
        else:
            sensors[name] = each
    return {name: finite_stream(time, each) for name, each in sensors.items()}


def _read_truth(path: Path, clock_offset: float, params: ReadingParams) -> Truth:
    groups = [each for each in (params.velocity_columns, params.position_columns) if each]
    time, vectors = _read_timed(
        path,
        params.truth_time_column,
        params.truth_time_unit,
        [(columns, params.position_unit) for columns in groups],
    )
    turned = np.hstack([each @ _TO_NED[params.truth_axes].T for each in vectors])
    # Rows left blank are dropped, not marked: in a joint table most rows are the IMU's alone.
    time, state = finite_stream(time + clock_offset, turned)
    rows = first_at_each_time(time)
    if len(rows) < 2:
        raise UserError(f"{path} has fewer than two complete rows. Check position_columns.")
    time, state = time[rows], state[rows]
    segment = number_segments(time, np.ones(len(time), bool), None, params.step_seconds)
    if params.velocity_columns is None:
        state = np.hstack([_differentiate(time, state, segment, params.step_seconds), state])
    return Truth(time, state, np.where(np.isfinite(state).all(axis=1), segment, INVALID))


def _read_timed(
    path: Path, time_column: str, time_unit: str, groups: Sequence[tuple[Sequence[str], str]]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Seconds, and each group of (columns, unit) in SI units. Rows may be slightly out of order."""
    names = [time_column, *(name for columns, _ in groups for name in columns)]
    table = read_table(path, names, extra="navigation").dropna(subset=time_column)
    if table[time_column].is_monotonic_decreasing:
        table = table[::-1]
    time = table[time_column].to_numpy() * _SCALES[time_unit]
    wraps = np.abs(np.diff(time, prepend=time[:1]) + _COUNTER_SECONDS) < _MAX_DISORDER_SECONDS
    time = time + _COUNTER_SECONDS * np.cumsum(wraps)
    # Sorting would shuffle two recordings into each other, so a long way back is refused.
    behind = np.maximum.accumulate(time) - time
    if (late := np.flatnonzero(behind > _MAX_DISORDER_SECONDS)).size:
        raise UserError(
            f"{path}, line {table.index[late[0]]}: {time_column!r} goes back by "
            f"{behind[late[0]]:.3g} s. Sort the rows by time or, if the clock started again, "
            "make two flights of it."
        )
    return time, [table[list(columns)].to_numpy() * _SCALES[unit] for columns, unit in groups]


def _differentiate(
    time: np.ndarray, position: np.ndarray, segment: np.ndarray, step_seconds: float
) -> np.ndarray:
    """The mean velocity over a step centred on each sample, which tames a fast source's noise."""
    first = time[np.searchsorted(segment, segment, "left")]
    last = time[np.searchsorted(segment, segment, "right") - 1]
    start = np.maximum(time - step_seconds / 2, first)
    stop = np.minimum(time + step_seconds / 2, last)
    moved = [np.interp(stop, time, axis) - np.interp(start, time, axis) for axis in position.T]
    return np.stack(moved, axis=1) / np.where(stop > start, stop - start, np.nan)[:, None]


def _implausible(sensors: dict[str, Stream]) -> tuple[str, ...]:
    """Warnings about values that suggest a wrong unit or wrong axes."""
    readings = {name: stream.values for name, stream in sensors.items() if len(stream.time)}
    warnings = []
    if "accelerometer" in readings:
        force = np.median(readings["accelerometer"], axis=0)
        if not GRAVITY / 2 < (size := np.linalg.norm(force)) < GRAVITY * 2:
            warnings.append(f"shows a gravity of {size:.2g} m/s2; check accelerometer_unit")
        elif force[2] > GRAVITY / 2:
            warnings.append("seems to fly upside down; check imu_axes")
    if "gyroscope" in readings and np.quantile(abs(readings["gyroscope"]), 0.99) > _MAX_TURN_RATE:
        warnings.append(f"turns faster than {_MAX_TURN_RATE:.0f} rad/s; check gyroscope_unit")
    return tuple(warnings)
