import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from newbob.models.layers import dropout


def dropped(shape, seeds, name="dropout", rate=0.25):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        return session.run(dropout(tf.ones(shape), rate, seeds, name))


def test_the_share_dropped_is_the_rate_and_the_mean_is_kept():
    y = dropped([8, 100, 100], list(range(8)))
    assert_allclose(np.unique(y), [0, 4 / 3])
    assert_allclose((y == 0).mean(), 0.25, atol=0.005)


def test_masks_are_uncorrelated_along_each_axis_and_between_layers():
    y, other = (dropped([8, 100, 100], list(range(8)), name) for name in "ab")
    for partner in other, *(np.roll(y, 1, axis) for axis in range(3)):
        assert abs(np.corrcoef(y.ravel(), partner.ravel())[0, 1]) < 0.015


def test_a_mask_depends_on_neither_other_rows_nor_padding():
    assert_array_equal(dropped([1, 5, 6], [2**40]), dropped([2, 9, 8], [7, 2**40])[1:, :5, :6])


def test_without_seeds_nothing_is_dropped():
    assert_array_equal(dropped([4, 50], None), 1)


@pytest.mark.parametrize("rate", [-0.1, 1])
def test_an_impossible_rate_is_refused(rate):
    with pytest.raises(ValueError, match="at least 0 and below 1"):
        dropped([1, 1], [0], rate=rate)
