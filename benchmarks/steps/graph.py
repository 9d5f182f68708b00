"""A training step of a graph, under the product's session options."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.steps import Step
from newbob import ArraySource, Corpus, Model, Outputs, Params, Tensors
from newbob.utils.contract.updates import deferred_updates
from newbob.utils.session import open_session
from newbob.utils.training.training_session import TrainingSession
from newbob.utils.workers.team import Team

tf1 = tf.compat.v1

#: More than a benchmark takes.
_STEPS = 64


def adam_step(build_loss: Callable[..., tf.Tensor], *batch: np.ndarray) -> Step:
    """Minimise `build_loss(*placeholders)`, which are fed `batch` and have its shapes."""
    with tf.Graph().as_default() as graph:
        inputs = [tf1.placeholder(each.dtype, each.shape) for each in batch]
        loss = build_loss(*inputs)
        with tf.control_dependencies([tf1.train.AdamOptimizer(1e-3).minimize(loss)]):
            update = tf.group([variable.assign(value) for variable, value in deferred_updates()])
        session = open_session(graph)
        session.run(tf1.global_variables_initializer())
    graph.finalize()
    feed = dict(zip(inputs, batch, strict=True))
    return lambda: float(session.run([loss, update], feed)[0])


def model_step(build: Callable[..., Outputs], *batch: np.ndarray, **settings: Any) -> Step:
    """The step of a run whose model is `build(training, *fields)`, with its input and checks."""
    fields = {f"field{index}": each for index, each in enumerate(batch)}

    class Network(Model):
        def build(self, batch: Tensors) -> Outputs:
            return build(self.training, *(batch[name] for name in fields))

        def inputs(self) -> dict[str, tf.TensorSpec]:
            return {name: tf.TensorSpec(each.shape, each.dtype) for name, each in fields.items()}

        @classmethod
        def load_data(cls, params: Params, cache: Path) -> Corpus:
            repeated = {name: np.concatenate([each] * _STEPS) for name, each in fields.items()}
            return Corpus(ArraySource(**repeated), ArraySource(**fields), synthetic=True)

    params = Params(model=Network, batch_size=len(batch[0]), drop_remainder=True, **settings)
    return run_step(params, Network.load_data(params, Path()))


def run_step(params: Params, corpus: Corpus) -> Step:
    """The step of a run, on one batch after another."""
    session = TrainingSession(params, corpus, Team(params.threads))
    session.restore(session.initial_weights({}))
    session.start_epoch(1, 0)
    steps, rates = itertools.count(), session.training.initial_rates(0)
    return lambda: sum(session.step(0, next(steps), rates).sums.values())
