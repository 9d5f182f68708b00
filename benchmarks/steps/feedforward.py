"""The networks without recurrence, as a user writes them in TensorFlow 1."""

from typing import Any

from benchmarks.steps import Step
from benchmarks.steps import feedforward_cases as cases
from benchmarks.steps.graph import model_step
from newbob import Loss, Outputs
from newbob.models import tf1 as tf


def newbob(case: str) -> Step:
    def build(training: bool, x: Any, labels: Any) -> Outputs:
        if case in cases.CONVOLUTIONS:
            features = _convolutions(x, cases.CONVOLUTIONS[case], training)
        else:
            features = {"transformer": _transformer, "dilated": _dilated}[case](x)
        logits = tf.layers.dense(features, cases.CLASSES)
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        return Outputs({"cross_entropy": Loss(loss)})

    return model_step(build, *cases.random_batch(case), clip_norm=None)


def _convolutions(x: Any, layers: list[cases.Convolution], training: bool) -> Any:
    for index, (channels, stride, size, depthwise) in enumerate(layers):
        if depthwise:
            kernel = tf.get_variable(f"depthwise{index}", [size, size, channels, 1])
            x = tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], "SAME")
        else:
            x = tf.layers.conv2d(x, channels, size, stride, "same", use_bias=False)
        x = tf.nn.relu(tf.layers.batch_normalization(x, training=training))
    return tf.reduce_mean(x, [1, 2])


def _dilated(x: Any) -> Any:
    for dilation in cases.DILATIONS:
        x += tf.layers.conv1d(
            x, x.shape[-1], 3, 1, "same", dilation_rate=dilation, activation=tf.tanh
        )
    return tf.reduce_mean(x, 1)


def _transformer(x: Any) -> Any:
    for _ in range(cases.BLOCKS):
        x = tf.contrib.layers.layer_norm(x + _attention(x), begin_norm_axis=-1)
        inner = tf.layers.dense(x, cases.INNER_WIDTH, tf.nn.relu)
        x += tf.layers.dense(inner, cases.WIDTH)
        x = tf.contrib.layers.layer_norm(x, begin_norm_axis=-1)
    return tf.reduce_mean(x, 1)


def _attention(x: Any) -> Any:
    rows, steps, width = x.shape.as_list()
    depth = width // cases.HEADS

    def heads() -> Any:  # [rows, heads, steps, depth]
        split = tf.reshape(tf.layers.dense(x, width), [rows, steps, cases.HEADS, depth])
        return tf.transpose(split, [0, 2, 1, 3])

    weights = tf.nn.softmax(tf.matmul(heads(), heads(), transpose_b=True) * depth**-0.5)
    mixed = tf.transpose(tf.matmul(weights, heads()), [0, 2, 1, 3])
    return tf.layers.dense(tf.reshape(mixed, [rows, steps, width]), width)
