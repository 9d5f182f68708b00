"""The Penn Treebank language model (Zaremba et al., 2014) on synthetic words, in TensorFlow 1.

Its cells are called in a Python loop, and it makes its own step. This file also runs on Python 3.7.
"""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

import numpy as np

from benchmarks.steps import Step

BATCH, LAYERS, WORDS = 20, 2, 10_000


class Size(NamedTuple):
    units: int
    steps: int
    keep: float


SIZES = {"ptb_small": Size(200, 20, 1.0), "ptb_medium": Size(650, 35, 0.5)}


def newbob(case: str) -> Step:
    from benchmarks.steps.graph import model_step
    from newbob import Loss, Outputs
    from newbob.models import tf1 as tf

    def build(training: bool, words: Any) -> Outputs:
        loss = _loss(tf, SIZES[case], words)
        return Outputs({"loss": Loss(loss)}, train_op=_update(tf, loss) if training else None)

    return model_step(build, _random_words(SIZES[case]))


def tensorflow(case: str) -> Step:
    tf = importlib.import_module("tensorflow.compat.v1")
    tf.logging.set_verbosity(tf.logging.ERROR)
    batch = _random_words(SIZES[case])
    with tf.Graph().as_default():
        words = tf.placeholder(batch.dtype, batch.shape)
        loss = _loss(tf, SIZES[case], words)
        update, session = _update(tf, loss), tf.Session()
        session.run(tf.global_variables_initializer())
    return lambda: float(session.run([loss, update], {words: batch})[0])


def _random_words(size: Size) -> np.ndarray:
    return np.random.default_rng(0).integers(WORDS, size=(BATCH, size.steps + 1), dtype=np.int32)


def _loss(tf: Any, size: Size, words: Any) -> Any:
    cells = tf.nn.rnn_cell
    layers = [cells.BasicLSTMCell(size.units, forget_bias=0.0) for _ in range(LAYERS)]
    x = tf.nn.embedding_lookup(tf.get_variable("embedding", [WORDS, size.units]), words[:, :-1])
    if size.keep < 1:
        layers = [cells.DropoutWrapper(each, output_keep_prob=size.keep) for each in layers]
        x = tf.nn.dropout(x, rate=1 - size.keep)
    cell = cells.MultiRNNCell(layers)
    state, outputs = cell.zero_state(BATCH, tf.float32), []
    for step in range(size.steps):
        output, state = cell(x[:, step], state)
        outputs.append(output)
    logits = tf.layers.dense(tf.reshape(tf.concat(outputs, 1), [-1, size.units]), WORDS)
    following = tf.reshape(words[:, 1:], [-1])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=following, logits=logits)
    return tf.reduce_sum(losses) / BATCH


def _update(tf: Any, loss: Any) -> Any:
    variables = tf.trainable_variables()
    gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, variables), 5)
    pairs = [(gradient, variables[index]) for index, gradient in enumerate(gradients)]
    return tf.train.GradientDescentOptimizer(1.0).apply_gradients(pairs)
