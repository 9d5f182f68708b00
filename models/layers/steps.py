"""The compiled loops over the steps of one block, whose tensors are [steps * rows, size]."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import dynamic_slice, dynamic_update_slice

from newbob.models.layers.cells import Cell, State, Tensors


@tf.function(jit_compile=True, autograph=False)
def forward_steps(
    cell: Cell, w: Tensors, x: tf.Tensor, remaining: tf.Tensor, state: State
) -> tuple[State, tf.Tensor, Tensors]:
    """The state after the block, its outputs, and what `backward_steps` needs."""

    def step(x: tf.Tensor, real: tf.Tensor, state: State) -> tuple[State, Any]:
        new, saved = cell.step(w, x, state)
        return select(real, new, state), (tf.where(real, new[-1], 0.0), saved)

    state, (outputs, saved) = _scan(step, x, remaining, state, descending=False)
    return state, outputs, saved


@tf.function(jit_compile=True, autograph=False)
def backward_steps(
    cell: Cell,
    w: Tensors,
    saved: Tensors,
    d_outputs: tf.Tensor,
    remaining: tf.Tensor,
    d_state: State,
) -> tuple[State, Tensors]:
    """The gradient of the state before the block, and the terms of all other gradients."""

    def step(inputs: Any, real: tf.Tensor, d_state: State) -> tuple[State, Tensors]:
        saved, d_output = inputs
        d_new = tuple(tf.where(real, each, 0.0) for each in (*d_state[:-1], d_state[-1] + d_output))
        d_old, terms = cell.step_gradient(w, saved, d_new)
        return select(real, d_old, d_state), terms

    return _scan(step, (saved, d_outputs), remaining, d_state, descending=True)


def select(real: tf.Tensor, new: State, old: State) -> State:
    """Rows past their length, where `real` [rows, 1] is false, keep the old state."""
    return tuple(tf.where(real, *pair) for pair in zip(new, old, strict=True))


def _scan(
    step: Callable[..., Any], inputs: Any, remaining: tf.Tensor, state: State, descending: bool
) -> tuple[State, Any]:
    """Run the steps that any row still has. The results of the others are zeros."""
    each = tf.nest.map_structure
    rows = tf.size(remaining)
    inputs = each(lambda value: tf.reshape(value, [-1, rows, value.shape[1]]), inputs)
    steps = tf.shape(tf.nest.flatten(inputs)[0])[0]
    count = tf.minimum(tf.reduce_max(remaining), steps)

    def run(t: tf.Tensor, state: State) -> tuple[State, Any]:
        return step(each(lambda value: _take(value, t), inputs), t < remaining[:, None], state)

    def body(done: tf.Tensor, state: State, results: Any) -> tuple[Any, ...]:
        t = count - 1 - done if descending else done
        state, values = run(t, state)
        return done + 1, state, each(lambda all_, one: _put(all_, t, one), results, values)

    _, example = run(0, state)  # only its sizes are used, so it is never computed
    results = each(lambda value: tf.zeros([steps, rows, value.shape[1]]), example)
    _, state, results = tf.while_loop(lambda done, *_: done < count, body, (0, state, results))
    return state, each(lambda value: tf.reshape(value, [-1, value.shape[2]]), results)


def _put(values: tf.Tensor, index: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    return dynamic_update_slice(values, value[None], tf.stack([index, 0, 0]))


def _take(values: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """`values[index]`, which as written would make XLA compile for each value of the lengths."""
    shape = [1, tf.shape(values)[1], values.shape[2]]
    return tf.reshape(dynamic_slice(values, tf.stack([index, 0, 0]), shape), shape[1:])
