import dataclasses

import numpy as np
import pytest

from newbob.data.navigation.flight import Flight
from newbob.models.navigation.baselines import constant_velocity, strapdown
from newbob.models.navigation.tracks import ScoredFlight, rank_folders, set_scores, summary_rows


def scored(name, size):
    """Drifts by (3, 4, 0) x size metres and comes back, and gains 2 m/s for good."""
    predicted = np.array([[0, 0, 1, 3 * size, 4 * size, 0], [0, 0, 1, -3 * size, -4 * size, 0]])
    return ScoredFlight(name, np.arange(2), np.ones((2, 6)), {"model": predicted + 1}, minutes=10)


@pytest.fixture
def circle():
    """A level right turn of radius 10 m at 2 m/s, starting eastward."""
    time = 0.2 * np.arange(100)
    course, zero = np.pi / 2 + 0.2 * time, np.zeros(100)
    cos, sin = np.cos(course), np.sin(course)
    readings = {"gyroscope": [0, 0, 0.2], "accelerometer": [0, 0.4, -9.80665]}
    return Flight(
        time,
        {name: np.tile(each, (100, 1)) for name, each in readings.items()},
        state=np.stack([2 * cos, 2 * sin, zero, 10 * sin, -10 * cos, zero], axis=1),
        segment=zero,
        attitude=np.stack([np.cos(course / 2), zero, zero, np.sin(course / 2)], axis=1),
    )


def test_errors_are_the_largest_distances_not_the_last():
    assert scored("a", 1).errors() == {"mpe": 5, "mve": 2}


def test_summaries():
    flights = [scored("a", 1), scored("b", 2), scored("c", 6)]
    rows = [(row["flight"], row["mpe"]) for row in summary_rows(flights)]
    assert rows[2:] == [("c", 30), ("mean", 15), ("median", 10), ("max", 30), ("min", 5)]
    scores = set_scores(flights, "model")
    assert (scores["median_mpe"], scores["p90_mpe"], scores["hours"]) == (10, 26, 0.5)


@pytest.mark.parametrize(("count", "sizes"), [(1, [1, 0, 0]), (5, [3, 0, 2]), (83, [30, 23, 30])])
def test_any_number_of_flights_is_ranked(count, sizes):
    assert [rank_folders(count).count(name) for name in ("best", "other", "worst")] == sizes


def test_constant_velocity_holds_the_velocity_before_the_first_step(circle):
    np.testing.assert_allclose(
        constant_velocity(circle, np.array([1, 5]), 0.2), [[0, 0, 0, 0, 0.4, 0]] * 2, atol=1e-12
    )


def test_strapdown_follows_a_turn_also_through_steps_that_are_not_scored(circle):
    rows = np.array([*range(7, 30), *range(50, 100)])
    np.testing.assert_allclose(strapdown(circle, rows, 0.2), circle.increments()[rows], atol=2e-4)


def test_strapdown_needs_an_attitude_and_prefers_the_imus_own(circle):
    rows = np.arange(1, 3)
    blind = dataclasses.replace(circle, attitude=circle.attitude * np.nan)
    assert strapdown(blind, rows, 0.2) is None
    blind.sensors["earth_acceleration"] = np.tile([1, 0, -9.80665], (100, 1))
    expected = [[0.2, 0, 0, 0.02, 0.4, 0], [0.2, 0, 0, 0.06, 0.4, 0]]
    np.testing.assert_allclose(strapdown(blind, rows, 0.2), expected, atol=1e-12)
