"""Sensors and labels from PX4's topics, whichever firmware logged them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from newbob.data.navigation.flight import POSITION, VELOCITY
from newbob.data.navigation.recording import (
    INVALID,
    Recording,
    Stream,
    Truth,
    finite_stream,
    first_at_each_time,
    number_segments,
    segments_at,
)
from newbob.data.navigation.settings import ReadingParams
from newbob.data.navigation.ulog import Topics
from newbob.utils.errors import UserError

Topic = Mapping[str, np.ndarray]


def _array(name: str, start: int, stop: int) -> list[str]:
    return [f"{name}[{index}]" for index in range(start, stop)]


# Each sensor's topic and fields. Old firmware keeps them all in sensor_combined.
_SENSORS = {
    "gyroscope": ("sensor_combined", _array("gyro_rad", 0, 3)),
    "accelerometer": ("sensor_combined", _array("accelerometer_m_s2", 0, 3)),
    "magnetometer": ("vehicle_magnetometer", _array("magnetometer_ga", 0, 3)),
    "barometer": ("vehicle_air_data", ["baro_alt_meter"]),
}
TOPICS = (
    *dict.fromkeys(topic for topic, _ in _SENSORS.values()),
    "vehicle_attitude",
    "vehicle_local_position",
    "estimator_states",
    "estimator_status",
)
_LOCAL_STATE = ["vx", "vy", "vz", "x", "y", "z"]
_LOCAL_FLAGS = ["v_xy_valid", "v_z_valid", "xy_valid", "z_valid"]
_LOCAL_RESETS = ["vxy_reset_counter", "vz_reset_counter", "xy_reset_counter", "z_reset_counter"]
_STATUS_RESETS = [f"reset_count_{end}" for end in ("vel_ne", "vel_d", "pos_ne", "pod_d")]  # sic
# Bits of solution_status_flags: horizontal and vertical velocity, horizontal position (relative
# or absolute), vertical position.
_GOOD_SOLUTION = (2, 4, 8 | 16, 32)
#: Every field that is read from any topic, but for the timestamp.
FIELDS = (
    *(field for _, fields in _SENSORS.values() for field in fields),
    *(_LOCAL_STATE + _LOCAL_FLAGS + _LOCAL_RESETS + _STATUS_RESETS),
    *(_array("q", 0, 4) + _array("states", 0, 10)),
    "solution_status_flags",
)


def px4_recording(
    topics: Topics, warnings: tuple[str, ...], params: ReadingParams, path: Path
) -> Recording:
    """A log without usable labels is no error here: inference needs none."""
    sensors = {name: _sensor(topics, name, path) for name in params.instruments()}
    readers = {"local_position": _local_position, "states": _states}
    tracks, reasons = [], []
    for source, read in readers.items():
        if params.label_source in ("auto", source):
            try:
                tracks.append(read(topics, params.step_seconds))
            except _Unusable as reason:
                reasons.append(str(reason))
    truth = max(tracks, key=lambda track: np.sum(track.segment != INVALID), default=None)
    unlabelled = "" if truth else ", and ".join(reasons)
    return Recording(sensors, truth, unlabelled, _attitude(topics), warnings)


class _Unusable(Exception):
    """Why a source gives no labels."""


def _find(topics: Topics, names: Sequence[str], fields: Sequence[str]) -> Topic | None:
    """The first of the topics `names` that has all `fields`, in time order and without repeats."""
    for name in names:
        topic = topics.get(name, {})
        if all(field in topic for field in ("timestamp", *fields)):
            rows = first_at_each_time(topic["timestamp"])
            rows = rows[topic["timestamp"][rows] > 0]  # 0: never published
            if len(rows):
                return {field: values[rows] for field, values in topic.items()}
    return None


def _time(topic: Topic) -> np.ndarray:
    return topic["timestamp"] / 1e6


def _stack(topic: Topic, fields: Sequence[str]) -> np.ndarray:
    return np.stack([topic[field] for field in fields], axis=1).astype(np.float64)


def _sensor(topics: Topics, name: str, path: Path) -> Stream:
    home, fields = _SENSORS[name]
    topic = _find(topics, (home, "sensor_combined"), fields)
    if topic is None:
        raise UserError(
            f"{path} has no {name} ({home}.{fields[0]}). Leave out the log, or train with "
            "sensors that it has."
        )
    return finite_stream(_time(topic), _stack(topic, fields))


def _attitude(topics: Topics) -> Stream | None:
    for name, array in (("vehicle_attitude", "q"), ("estimator_status", "states")):
        fields = _array(array, 0, 4)
        if topic := _find(topics, (name,), fields):
            return finite_stream(_time(topic), _stack(topic, fields))
    return None


def _local_position(topics: Topics, step_seconds: float) -> Truth:
    topic = _find(topics, ("vehicle_local_position",), _LOCAL_STATE + _LOCAL_FLAGS)
    if topic is None:
        raise _Unusable("vehicle_local_position is not logged")
    time, state = _time(topic), _stack(topic, _LOCAL_STATE)
    valid = (_stack(topic, _LOCAL_FLAGS) == 1).all(axis=1) & np.isfinite(state).all(axis=1)
    if not valid.any():
        raise _Unusable("vehicle_local_position is never flagged valid")
    resets = _stack(topic, _LOCAL_RESETS) if topic.keys() >= set(_LOCAL_RESETS) else None
    return Truth(time, state, number_segments(time, valid, resets, step_seconds))


def _states(topics: Topics, step_seconds: float) -> Truth:
    fields = _array("states", 0, 10)
    topic = _find(topics, ("estimator_states", "estimator_status"), fields)
    if topic is None:
        raise _Unusable("the estimator's states are not logged")
    time, states = _time(topic), _stack(topic, fields)
    epochs = _estimator_epochs(topics, time, step_seconds)
    valid = (epochs != INVALID).all(axis=1) & np.isfinite(states).all(axis=1)
    if not valid.any():
        raise _Unusable("the estimator's states are never flagged valid")
    truth = Truth(time, states[:, 4:], number_segments(time, valid, epochs, step_seconds))
    _check_layout(states[valid, :4], truth)
    return truth


def _estimator_epochs(topics: Topics, moments: np.ndarray, step_seconds: float) -> np.ndarray:
    """[moments, any]: INVALID where the states are not flagged valid; a change marks a reset."""
    status = _find(topics, ("estimator_status",), ["solution_status_flags"])
    if status is None:
        raise _Unusable("the estimator's states come without solution_status_flags")
    flags = np.nan_to_num(status["solution_status_flags"]).astype(np.int64)
    good = np.all([flags & bits for bits in _GOOD_SOLUTION], axis=0)
    watched: list[tuple[Topic, np.ndarray, np.ndarray | None]] = [(status, good, None)]
    # Old firmware runs a single estimator, and counts its resets in vehicle_local_position.
    for name, counters in (
        ("estimator_status", _STATUS_RESETS),
        ("vehicle_local_position", _LOCAL_RESETS),
    ):
        if topic := _find(topics, (name,), counters):
            watched.append((topic, np.ones(len(_time(topic)), bool), _stack(topic, counters)))
            break
    columns = []
    for each, valid, resets in watched:
        segment = number_segments(_time(each), valid, resets, step_seconds)
        columns.append(segments_at(moments, _time(each), segment))
    return np.stack(columns, axis=1)


def _check_layout(quaternions: np.ndarray, truth: Truth) -> None:
    """The vector's layout is not logged, and v1.16 leaves its horizontal position at zero."""
    if np.median(np.abs(np.linalg.norm(quaternions, axis=1) - 1)) > 0.01:
        raise _Unusable("the estimator's states do not start with a quaternion")
    joined = (truth.segment[1:] == truth.segment[:-1]) & (truth.segment[1:] != INVALID)
    if not joined.any():
        raise _Unusable("the estimator's states are too far apart")
    rate = np.diff(truth.state[:, POSITION], axis=0) / np.diff(truth.time)[:, None]
    velocity = (truth.state[1:, VELOCITY] + truth.state[:-1, VELOCITY]) / 2
    mismatch = np.abs(rate - velocity)[joined].mean()
    if mismatch > 0.05 + 0.5 * np.abs(velocity[joined]).mean():  # 0.05 m/s: noise in a hover
        raise _Unusable("the estimator's states hold no position that follows their velocity")
