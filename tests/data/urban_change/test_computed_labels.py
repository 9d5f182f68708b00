import math

import numpy as np
import pytest
from scipy.stats import chi2

from newbob.data.urban_change.bands import ERS, SENTINEL, Bands
from newbob.data.urban_change.computed_labels import Labeller, built_up_index
from newbob.data.urban_change.omnibus import acquired, detect_changes
from newbob.data.urban_change.settings import UrbanChangeDataParams
from newbob.data.urban_change.windows import Window
from newbob.utils.errors import UserError


def one_pixel(series, n, level):
    """The frames at which a pixel [T, f] changes, by the formulas written out."""
    found, run, f = [], [series[0]], series.shape[1]
    for time, new in enumerate(series[1:], 1):
        j = len(run) + 1
        ratio = (j**j / (j - 1) ** (j - 1)) ** f * np.prod(sum(run)) ** (j - 1) * np.prod(new)
        ratio /= np.prod(sum(run) + new) ** j
        rho = 1 - (1 + 1 / (j * (j - 1))) / (6 * n)
        omega, z = -(f / 4) * (1 - 1 / rho) ** 2, -2 * rho * n * math.log(ratio)
        if 1 - (1 - omega) * chi2.cdf(z, f) - omega * chi2.cdf(z, f + 4) <= level:
            found, run = [*found, time], []
        run.append(new)
    return found


@pytest.mark.parametrize("polarizations", [1, 2])
def test_changes_follow_the_formulas(polarizations):
    intensities = np.random.default_rng(0).gamma(2, 1, (12, 20, polarizations))
    changes = detect_changes(intensities, 4, 0.05)
    assert changes.sum() > 20
    for pixel in range(20):
        assert list(np.flatnonzero(changes[:, pixel])) == one_pixel(intensities[:, pixel], 4, 0.05)


@pytest.mark.parametrize(("polarizations", "looks", "level"), [(1, 3, 0.1), (2, 4, 0.001)])
def test_false_alarms_on_speckle_match_the_level(polarizations, looks, level):
    speckle = np.random.default_rng(1).gamma(looks, 0.03, (21, 10_000, polarizations))
    alarms = detect_changes(speckle, looks, level)[1:]
    tests = alarms[alarms.cumsum(0) - alarms == 0]  # later runs start with a selected outlier
    assert tests.mean() == pytest.approx(level, abs=4 * math.sqrt(level / len(tests)))
    assert alarms.mean() < 1.6 * level


@pytest.mark.parametrize("channel", [0, 1])
def test_a_step_in_either_channel_is_one_change(channel):
    series = np.ones((9, 1, 2))
    series[4:, 0, channel] = 50
    assert list(np.flatnonzero(detect_changes(series, 4, 0.001))) == [4]


def test_acquisitions_only_equals_the_series_without_repeats():
    real = np.random.default_rng(2).gamma(2, 1, (8, 50, 2))
    stack = np.concatenate([np.zeros((2, 50, 2)), np.repeat(real, 3, axis=0)])
    changes = detect_changes(stack, 4, 0.05, acquired(stack))
    np.testing.assert_array_equal(changes[2::3], detect_changes(real, 4, 0.05))
    assert changes.sum() == changes[2::3].sum() > 0
    assert detect_changes(stack, 4, 0.05)[2].all()  # by default, the first image is a change


def test_built_up_index_by_hand():
    # Water index -1/3, ratio 2, beta 0.09: the enhanced index is (0.3 - 0.19) / (0.3 + 0.19).
    pixels = np.array([[0.3, 0.2, 0.4, 0.2], [0.1, 0.3, 0.01, 0.01], [0, 0, 0, 0]])
    index = built_up_index(pixels, np.array([0.09, 1.5, 0.5]), 0.25)
    np.testing.assert_allclose(index, [0.11 / 0.49 + 0.25 - 1 / 7, 0, 0.25])


@pytest.mark.parametrize(
    ("site", "offset", "bands", "chosen"),
    [("limassol", 0.5, ERS, [2, 3, 6, 8]), ("Rotterdam", 0.25, SENTINEL, [5, 6, 15, 16])],
)
def test_label_uses_the_whole_site_and_all_three_periods(site, offset, bands, chosen):
    tiles = np.random.default_rng(3).uniform(0.05, 1, (2, 12, 3, 3, bands.total))
    window = Window(range(1, 4), range(4, 9), range(9, 12))
    params = UrbanChangeDataParams(significance=0.3, label_gain=6)
    labeller = Labeller(site, bands, [window], params)
    for tile in tiles:
        labeller.survey(tile)

    def index(period):
        blue, green, swir1, swir2 = np.moveaxis(tiles[:, period].mean(1)[..., chosen], -1, 0)
        w, r = (green - swir1) / (green + swir1), swir1 / swir2
        other = 2 * blue.mean() / (r.mean() + (w**2).mean()) * (r + w**2)
        positive = np.maximum((blue - other) / (blue + other) + offset, 0)
        soil = np.maximum((swir1 - blue) / (swir1 + blue), 0)
        return np.clip(positive - 2 * np.maximum(w, 0) - soil, 0, 1)[0]

    orbits = np.split(tiles[0, 4:9, ..., : bands.sar].reshape(5, 9, -1), 2, axis=2)
    counts = [[len(one_pixel(orbit[:, pixel], 4, 0.3)) for pixel in range(9)] for orbit in orbits]
    rate = np.mean(counts, 0).reshape(3, 3) / 5
    expected = np.clip(6 * rate * abs(index(window.after) - index(window.before)), 0, 1)
    assert ((expected > 0) & (expected < 1)).any()
    np.testing.assert_allclose(labeller.label(tiles[0], window), expected, atol=1e-6)


@pytest.mark.parametrize(("bands", "text"), [(Bands(0, 7), "masks"), (Bands(1, 5), "index_bands")])
def test_bands_that_cannot_give_a_label_are_refused(bands, text):
    with pytest.raises(UserError, match=text):
        Labeller("a", bands, [], UrbanChangeDataParams())
