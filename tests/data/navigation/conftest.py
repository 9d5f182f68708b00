import numpy as np
import pytest

from newbob.data.navigation.catalog import find_flights, read_flight
from newbob.data.navigation.demo import synthetic_topics, write_ulog
from newbob.data.navigation.settings import NavigationDataParams


@pytest.fixture
def topics():
    """A 10 s flight that starts at 10 s. The IMU runs at 50 Hz, all else at 10 Hz."""
    return synthetic_topics(0, 10)


@pytest.fixture
def read():
    """The one flight at a path."""

    def run(path, **settings):
        params = NavigationDataParams(**settings)
        (entry,) = find_flights([path], params, pytest.fail)
        return read_flight(entry, params)

    return run


@pytest.fixture
def read_topics(tmp_path, read):
    def run(topics, **settings):
        write_ulog(tmp_path / "log.ulg", topics)
        return read(tmp_path / "log.ulg", **settings)

    return run


@pytest.fixture
def write_table():
    def run(path, columns):
        path.parent.mkdir(parents=True, exist_ok=True)
        values = np.column_stack(list(columns.values()))
        np.savetxt(path, values, "%.12g", ",", header=",".join(columns), comments="")
        return path

    return run


@pytest.fixture
def flight_columns():
    """A flight file's columns. The sensors count rows, and the flight speeds up northward."""

    def make(rows=30, start=0):
        time = 0.2 * np.arange(rows)
        sensors = ["w_x", "w_y", "w_z", "a_x", "a_y", "a_z", "m_x", "m_y", "m_z"]
        columns = {name: start + np.arange(rows) + place / 10 for place, name in enumerate(sensors)}
        columns |= {"h": np.arange(rows) ** 2.0, "T": np.full(rows, 20.0), "q0": np.ones(rows)}
        columns |= {
            name: np.zeros(rows) for name in ("q1", "q2", "q3", "Vn", "Ve", "Vd", "Pn", "Pe")
        }
        return columns | {"Vn": time, "Pn": time**2 / 2, "Pd": np.full(rows, -5.0)}

    return make
