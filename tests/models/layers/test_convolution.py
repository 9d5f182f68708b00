import numpy as np
import pytest
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from newbob.models.layers import conv2d, depthwise_conv2d, separable_conv2d

IMAGES = np.random.default_rng(0).normal(size=(2, 5, 7, 3)).astype(np.float32)
PADDED = np.pad(IMAGES, [(0, 0), (1, 1), (1, 1), (0, 0)])


def patches(images, size):
    return sliding_window_view(images, size, axis=(1, 2))


@pytest.mark.parametrize(
    "size, padding, images", [((3, 3), "SAME", PADDED), ((2, 3), "VALID", IMAGES)]
)
def test_conv2d(graph, start, size, padding, images):
    x = tf.constant(IMAGES)
    y = conv2d(x, 4, size, "conv", strides=(1, 2), padding=padding, activation=tf.tanh)
    session, w = start()
    sums = np.einsum("byxcij,ijcf->byxf", patches(images, size)[:, :, ::2], w["conv/kernel"])
    assert_allclose(session.run(y), np.tanh(sums + w["conv/bias"]), atol=1e-5)


def test_separable_conv2d(graph, start):
    y = separable_conv2d(tf.constant(IMAGES), 4, 3, "conv", strides=2, between=tf.nn.relu)
    session, w = start()
    strided = patches(PADDED, (3, 3))[:, ::2, ::2]
    filtered = np.einsum("byxcij,ijc->byxc", strided, w["conv/depthwise/kernel"][..., 0])
    expected = np.maximum(filtered, 0) @ w["conv/pointwise/kernel"][0, 0]
    assert_allclose(session.run(y), expected, atol=1e-5)


def test_zero_rows_keep_the_shape_of_the_output(graph, start):
    x = tf.compat.v1.placeholder(tf.float32, [None, 5, 7, 3])
    outputs = [conv2d(x, 4, 3, "full", strides=2), depthwise_conv2d(x, 3, "each", strides=2)]
    session, _ = start()
    shapes = [each.shape for each in session.run(outputs, {x: IMAGES[:0]})]
    assert shapes == [(0, 3, 4, 4), (0, 3, 4, 3)]
