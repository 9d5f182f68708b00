"""Layer normalisation (Ba et al., 2016) and batch normalisation (Ioffe and Szegedy, 2015)."""

import tensorflow as tf

from newbob.models.layers.feedforward import weights
from newbob.utils.training.updates import defer_update

tf1 = tf.compat.v1


def layer_norm(x: tf.Tensor, name: str, *, epsilon: float = 1e-8) -> tf.Tensor:
    """Standardise the last axis, then apply a learned scale and offset."""
    with tf1.variable_scope(name):
        scale = weights("scale", [x.shape[-1]], tf1.ones_initializer())
        offset = weights("offset", [x.shape[-1]], tf1.zeros_initializer())
        centred = x - tf.reduce_mean(x, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        return centred * tf.math.rsqrt(variance + epsilon) * scale + offset


def batch_norm(
    x: tf.Tensor,
    name: str,
    *,
    training: bool,
    momentum: float = 0.99,
    epsilon: float = 1e-3,
    scale: bool = True,
    mask: tf.Tensor | None = None,
    groups: tf.Tensor | None = None,
    group_count: int = 1,
) -> tf.Tensor:
    """Standardise each channel of `x` [rows, ..., C]: by the batch if `training`, else as learned.

    Rows where `mask` (bool [rows]) is false reach no statistic and come out as zeros. With `groups`
    (int32 [rows], below `group_count`) each group has batch statistics of its own, and the moving
    statistics follow their average, weighted by rows.
    """
    with tf1.variable_scope(name):
        channels = x.shape[-1]
        zeros, ones = tf1.zeros_initializer(), tf1.ones_initializer()
        offset = weights("offset", [channels], zeros)
        gain = weights("scale", [channels], ones) if scale else tf.ones([channels])
        moving = [
            tf1.get_variable("moving_mean", [channels], initializer=zeros, trainable=False),
            tf1.get_variable("moving_variance", [channels], initializer=ones, trainable=False),
        ]
        updates = tf1.get_variable("updates", [], initializer=zeros, trainable=False)
        x = _zero_rows(x, mask)
        if not training:
            factor = gain * tf.math.rsqrt(moving[1] + epsilon)
            return _zero_rows(x * factor + (offset - moving[0] * factor), mask)

        if mask is None and groups is None:
            y, *statistics = _by_batch(x, gain, offset, epsilon)
            seen = tf.size(x) > 0
        else:
            groups = tf.zeros(tf.shape(x)[:1], tf.int32) if groups is None else groups
            members = _zero_rows(tf.one_hot(groups, group_count), mask)
            y, *statistics = _by_group(x, gain, offset, epsilon, members)
            seen = tf.reduce_sum(members) > 0
        # At first the memory spans a tenth of the updates so far: initial values leave no trace.
        rate = 1 - tf.minimum(momentum, updates / (updates + 9))
        for variable, value in zip(moving, statistics, strict=True):
            defer_update(variable, tf.where(seen, variable + rate * (value - variable), variable))
        defer_update(updates, updates + tf.cast(seen, tf.float32))
        return tf.ensure_shape(_zero_rows(tf.reshape(y, tf.shape(x)), mask), x.shape)


def _zero_rows(x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    return x if mask is None else tf1.where(mask, x, tf.zeros_like(x))


def _by_batch(
    x: tf.Tensor, gain: tf.Tensor, offset: tf.Tensor, epsilon: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The normalised values, and the mean and variance [C], from the fused kernel."""
    pixels = x if x.shape.rank == 4 else tf.reshape(x, [-1, 1, 1, x.shape[-1]])
    y, mean, unbiased = tf1.nn.fused_batch_norm(pixels, gain, offset, epsilon=epsilon)
    count = tf.cast(tf.size(x) // x.shape[-1], tf.float32)
    return y, mean, unbiased * (count - 1) / count


def _by_group(
    x: tf.Tensor, gain: tf.Tensor, offset: tf.Tensor, epsilon: float, members: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The same for groups; `members` [rows, groups] is 1 where a row belongs to a group."""
    shape = tf.shape(x)
    x = tf.reshape(x, [shape[0], tf.reduce_prod(shape[1:-1]), x.shape[-1]])
    shares = members / tf.maximum(tf.reduce_sum(members, 0), 1)

    def group_mean(values: tf.Tensor) -> tf.Tensor:  # [rows, 1, C]: that of each row's group
        return (members @ tf.matmul(shares, tf.reduce_mean(values, 1), transpose_a=True))[:, None]

    mean = group_mean(x)
    centred = x - mean
    variance = group_mean(tf.square(centred))
    y = centred * (gain * tf.math.rsqrt(variance + epsilon)) + offset
    rows = tf.reduce_sum(members)
    return y, tf.reduce_sum(mean, [0, 1]) / rows, tf.reduce_sum(variance, [0, 1]) / rows
