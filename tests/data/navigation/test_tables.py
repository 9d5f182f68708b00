import numpy as np
import pytest

from newbob.utils.errors import UserError

TABLES = {"imu_file": "imu.csv", "sensors": ("gyroscope", "accelerometer")}


@pytest.fixture
def imu():
    time = np.arange(201) / 50
    values = {"w_x": 0.1, "w_y": 0.2, "w_z": 0.3, "a_x": 1, "a_y": 2, "a_z": -9}
    return {"time": time} | {name: value + time / 100 for name, value in values.items()}


@pytest.fixture
def truth():
    time = np.arange(-10, 61) / 10
    return {"time": time, "Pn": time**2, "Pe": 3 * time, "Pd": -time}


@pytest.fixture
def read_pair(tmp_path, write_table, read):
    def run(imu, truth, **settings):
        write_table(tmp_path / "day" / "flight" / "imu.csv", imu)
        write_table(tmp_path / "day" / "flight" / "truth.csv", truth)
        return read(tmp_path, **TABLES | settings)

    return run


def assert_same(flight, other):
    np.testing.assert_allclose(
        flight.features(TABLES["sensors"]), other.features(TABLES["sensors"])
    )
    np.testing.assert_allclose(flight.state, other.state, atol=1e-8)


def test_velocity_is_the_positions_derivative_on_the_imus_clock(imu, truth, read_pair):
    flight = read_pair(imu, truth, clock_offsets={"day/fl*": 0.5})
    t, one = flight.time - 0.5, np.ones(20)
    np.testing.assert_allclose(flight.state.T, [2 * t, 3 * one, -one, t**2, 3 * t, -t], atol=1e-9)


def test_other_names_units_and_axes_give_the_same_flight(imu, truth, read_pair):
    foreign_imu, time = {"ms": imu["time"] * 1000}, truth["time"]
    for axis, sign in zip("xyz", (1, -1, -1), strict=True):
        foreign_imu[f"g{axis}"] = sign * np.degrees(imu[f"w_{axis}"])
        foreign_imu[f"f{axis}"] = sign * imu[f"a_{axis}"] / 9.80665
    foreign_truth = {"us": time * 1e6, "E": 300 * time, "N": 100 * time**2, "U": 100 * time}
    foreign_truth |= {"vE": 300 + 0 * time, "vN": 200 * time, "vU": 100 + 0 * time}
    foreign = read_pair(
        foreign_imu,
        foreign_truth,
        imu_time_column="ms",
        imu_time_unit="ms",
        gyroscope_columns=("gx", "gy", "gz"),
        gyroscope_unit="deg/s",
        accelerometer_columns=("fx", "fy", "fz"),
        accelerometer_unit="g",
        imu_axes="flu",
        truth_time_column="us",
        truth_time_unit="us",
        position_columns=("E", "N", "U"),
        velocity_columns=("vE", "vN", "vU"),
        position_unit="cm",
        truth_axes="enu",
    )
    assert_same(foreign, read_pair(imu, truth))
    assert foreign.warnings == ()


def test_pressure_becomes_height(imu, truth, read_pair):
    imu["h"] = np.full(201, 898.75)  # the standard atmosphere at 1000 m
    flight = read_pair(imu, truth, sensors=("barometer",), barometer_unit="hPa")
    np.testing.assert_allclose(flight.sensors["barometer"], 1000, atol=0.5)


@pytest.mark.parametrize(
    ("axes", "angles", "expected"),
    [
        ("frd", (0, 0, 90), (-2, 1, -9)),
        ("frd", (90, 0, 90), (-9, 1, 2)),
        ("flu", (0, 0, 0), (2, 1, 9)),
    ],
)
def test_earth_acceleration(imu, truth, read_pair, axes, angles, expected):
    imu |= {name: np.full(201, angle) for name, angle in zip("rpy", angles, strict=True)}
    settings = {"attitude_columns": ("r", "p", "y"), "attitude_unit": "deg", "imu_axes": axes}
    flight = read_pair(imu, truth, **settings)
    np.testing.assert_allclose(flight.sensors["earth_acceleration"][0], expected, atol=0.01)


def test_wrapped_reversed_swapped_and_repeated_times_change_nothing(imu, truth, read_pair):
    clean = read_pair(imu, truth)
    assert_same(
        read_pair(imu | {"time": imu["time"] - 4294.967296 * (imu["time"] > 2)}, truth), clean
    )
    untidy = [1, 0, 2, *range(2, 71)]
    reversed_imu = {name: values[::-1] for name, values in imu.items()}
    assert_same(read_pair(reversed_imu, {k: v[untidy] for k, v in truth.items()}), clean)


def test_a_clock_that_starts_again_is_refused(imu, truth, read_pair):
    with pytest.raises(UserError, match="imu.csv, line 152: 'time' goes back by 2.98 s"):
        read_pair(imu | {"time": imu["time"] % 3}, truth)


def test_a_gap_in_the_truth_is_not_bridged(imu, truth, read_pair):
    truth["Pn"][31:35] = np.nan  # 2.1 to 2.4 s
    flight = read_pair(imu, truth)
    unknown = np.isnan(flight.increments()).any(axis=1)
    assert flight.time[unknown].round(1).tolist() == [0.2, 2.2, 2.4, 2.6]


def test_wrong_units_and_axes_are_pointed_out(imu, truth, read_pair):
    assert "accelerometer_unit" in read_pair(imu, truth, accelerometer_unit="g").warnings[0]
    assert "imu_axes" in read_pair(imu, truth, imu_axes="flu").warnings[0]
    assert "gyroscope_unit" in read_pair(imu | {"w_x": imu["w_x"] + 50}, truth).warnings[0]
    with pytest.raises(UserError, match="imu_time_unit"):
        read_pair(imu | {"time": imu["time"] * 1e6}, truth)


def test_a_flight_file_needs_only_the_sensors_asked_for(
    tmp_path, write_table, flight_columns, read
):
    columns = {name: flight_columns()[name] for name in ("w_x", "w_y", "w_z")}
    flight = read(write_table(tmp_path / "f.csv", columns), sensors=("gyroscope",))
    assert flight.features(("gyroscope",))[2].tolist() == pytest.approx([2, 2.1, 2.2])
    assert "no row has all of" in flight.unlabelled


def test_rows_left_out_of_a_flight_file_are_not_bridged(
    tmp_path, write_table, flight_columns, read
):
    columns = {name: np.delete(each, range(20, 25)) for name, each in flight_columns().items()}
    flight = read(write_table(tmp_path / "f.csv", columns))
    assert np.flatnonzero(np.isnan(flight.increments()[:, 0])).tolist() == [0, 20]
    assert "line 22" in flight.warnings[0]


def test_a_flight_file_at_another_rate_is_refused(tmp_path, write_table, flight_columns, read):
    columns = {name: each[::5] for name, each in flight_columns(100).items()}
    path = write_table(tmp_path / "f.csv", columns)
    with pytest.raises(UserError, match="1 s apart, not 0.2 s"):
        read(path)
    assert len(read(path, step_seconds=1)) == 20


def test_an_empty_row_is_a_gap_but_a_stray_empty_line_is_not(
    tmp_path, write_table, flight_columns, read
):
    path = write_table(tmp_path / "f.csv", flight_columns())
    lines = path.read_text().splitlines()
    lines[5] += "\n"
    lines[11] = "nan," * 20 + "nan"
    path.write_text("\n".join(lines))
    assert np.flatnonzero(np.isnan(read(path).increments()[:, 0])).tolist() == [0, 10]
