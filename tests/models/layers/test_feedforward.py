import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from newbob.models.layers import dense, prelu

VALUES = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)


def test_dense_acts_on_the_last_axis(graph, start):
    x = tf.compat.v1.placeholder(tf.float32, [None, 3, 4])
    y = dense(x, 5, "dense", activation=tf.tanh)
    assert y.shape.as_list() == [None, 3, 5]
    session, w = start()
    expected = np.tanh(VALUES @ w["dense/kernel"] + w["dense/bias"])
    assert_allclose(session.run(y, {x: VALUES}), expected, atol=1e-6)


def test_a_bias_initializer_needs_a_bias(graph):
    with pytest.raises(ValueError, match="use_bias=False"):
        dense(tf.constant(VALUES), 5, "a", use_bias=False, bias_initializer=tf.ones_initializer())


def test_prelu_scales_negative_values(graph, start):
    y = prelu(tf.constant(VALUES), "prelu")
    session, w = start()
    assert_allclose(session.run(y), np.where(VALUES > 0, VALUES, VALUES * w["prelu/slope"]))
