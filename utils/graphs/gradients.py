"""Gradients, which stay sparse where a model only looks up rows of a variable."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from newbob.utils.graphs.sums import in_fixed_order
from newbob.utils.tf_internals import replacing_outputs

#: The rows of a sparse one may repeat.
Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices


def gradients_of(
    objective: tf.Tensor, variables: Sequence[tf.Variable]
) -> list[tuple[tf.Variable, Gradient]]:
    """Each of `variables` that `objective` depends on, with its gradient."""
    with replacing_outputs(in_fixed_order):
        gradients = tf.compat.v1.gradients(objective, variables)
    pairs = zip(variables, gradients, strict=True)
    return [(v, _with_shape(each, v.shape)) for v, each in pairs if each is not None]


def values_of(gradient: Gradient) -> tf.Tensor:
    """The numbers that `gradient` holds."""
    return gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient


def global_norm(gradients: Sequence[Gradient]) -> tf.Tensor:
    """In float32. As in TensorFlow 1, a repeated row counts before it is added up."""
    halves = [tf.cast(tf.nn.l2_loss(values_of(each)), tf.float32) for each in gradients]
    return tf.sqrt(2 * tf.reduce_sum(tf.stack(halves)))


def scaled(gradient: Gradient, scale: tf.Tensor) -> Gradient:
    """`gradient` times a scalar."""
    values = tf.multiply(values_of(gradient), tf.cast(scale, gradient.dtype))
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)
    return values


def dense(gradient: Gradient) -> tf.Tensor:
    """`gradient` with all of its variable's rows."""
    if isinstance(gradient, tf.IndexedSlices):
        rows = tf.get_static_value(gradient.dense_shape)[0]
        return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, rows)
    return gradient


def unique_rows(gradient: tf.IndexedSlices) -> tuple[tf.Tensor, tf.Tensor]:
    """The values and indices of `gradient`, with repeated rows added up."""
    indices, places = tf.unique(gradient.indices)
    return tf.math.unsorted_segment_sum(gradient.values, places, tf.size(indices)), indices


def dense_and_rows(nest: Any) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """The dense tensors in `nest`, and the indices and values of its sparse gradients."""
    leaves = tf.nest.flatten(nest)
    sparse = [each for each in leaves if isinstance(each, tf.IndexedSlices)]
    rows = [part for each in sparse for part in (each.indices, each.values)]
    return [each for each in leaves if isinstance(each, tf.Tensor)], rows


def _with_shape(gradient: Gradient, shape: tf.TensorShape) -> Gradient:
    if isinstance(gradient, tf.IndexedSlices):
        gradient.values.set_shape([None, *shape[1:]])
        return tf.IndexedSlices(gradient.values, gradient.indices, tf.constant(shape.as_list()))
    gradient.set_shape(shape)
    return gradient
