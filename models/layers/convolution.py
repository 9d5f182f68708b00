"""Two-dimensional convolutions on [rows, height, width, channels]."""

import tensorflow as tf

from newbob.models.layers.feedforward import Activation, Initializer, weights

tf1 = tf.compat.v1

Size = int | tuple[int, int]


def _pair(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def _as_inferred(y: tf.Tensor) -> tf.Tensor:
    """Restore the shape of a convolution: given zero rows, oneDNN returns that of the input."""
    shape = tf.shape(y)
    return tf.reshape(y, [size or shape[axis] for axis, size in enumerate(y.shape)])


def conv2d(
    x: tf.Tensor,
    filters: int,
    kernel_size: Size,
    name: str,
    *,
    strides: Size = 1,
    padding: str = "SAME",
    use_bias: bool = True,
    activation: Activation | None = None,
    kernel_initializer: Initializer | None = None,
) -> tf.Tensor:
    """A convolution across all channels; `padding` is "SAME" or "VALID"."""
    with tf1.variable_scope(name):
        kernel = weights("kernel", [*_pair(kernel_size), x.shape[-1], filters], kernel_initializer)
        y = _as_inferred(tf.nn.conv2d(x, kernel, [1, *_pair(strides), 1], padding))
        if use_bias:
            y = tf.nn.bias_add(y, weights("bias", [filters], tf1.zeros_initializer()))
        return activation(y) if activation else y


def depthwise_conv2d(x: tf.Tensor, kernel_size: Size, name: str, *, strides: int = 1) -> tf.Tensor:
    """One filter for each channel, with "same" padding and no bias."""
    with tf1.variable_scope(name):
        kernel = weights("kernel", [*_pair(kernel_size), x.shape[-1], 1])
        return _as_inferred(tf.nn.depthwise_conv2d(x, kernel, [1, strides, strides, 1], "SAME"))


def separable_conv2d(
    x: tf.Tensor,
    filters: int,
    kernel_size: Size,
    name: str,
    *,
    strides: int = 1,
    between: Activation | None = None,
) -> tf.Tensor:
    """A depthwise convolution, `between`, then a 1×1 convolution; neither has a bias."""
    with tf1.variable_scope(name):
        x = depthwise_conv2d(x, kernel_size, "depthwise", strides=strides)
        x = between(x) if between else x
        # As a matrix product it takes as little as half the time of conv2d.
        kernel = weights("pointwise/kernel", [1, 1, x.shape[-1], filters])
        return tf.tensordot(x, kernel[0, 0], 1)
