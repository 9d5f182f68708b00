"""The XLA-compiled work on one block, whose tensors are [steps * rows, size]."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from newbob.models.layers.cells import Cell, State, Tensors, Times, select

_SMALL_MATRIX = 2**16  # elements that stay in a core's own cache
_compiled = tf.function(jit_compile=True, autograph=False)


@_compiled
def forward_block(
    cell: Cell, w: Tensors, flipped: Tensors, x: tf.Tensor, remaining: tf.Tensor, state: State
) -> tuple[State, tf.Tensor, Tensors]:
    """The state after the block, its outputs, and what `backward_block` needs."""

    def step(x: tf.Tensor, real: tf.Tensor, state: State) -> tuple[State, Any]:
        new, saved = cell.step(w, _multiplier(w, flipped), x, state)
        return select(real, new, state), (tf.where(real, new[-1], 0.0), saved)

    state, (outputs, saved) = _scan(step, x @ w["kernel"], remaining, state, descending=False)
    return state, outputs, saved


@_compiled
def backward_block(
    cell: Cell,
    w: Tensors,
    flipped: Tensors,
    x: tf.Tensor,
    remaining: tf.Tensor,
    saved: Tensors,
    d_outputs: tf.Tensor,
    d_state: State,
    d_w: Tensors,
) -> tuple[State, tf.Tensor, Tensors]:
    """The gradients of the earlier state and of `x @ kernel`, and `d_w` plus this block's share."""

    def step(inputs: Any, real: tf.Tensor, d_state: State) -> tuple[State, Tensors]:
        saved, d_output = inputs
        d_new = tuple(tf.where(real, each, 0.0) for each in (*d_state[:-1], d_state[-1] + d_output))
        d_old, terms = cell.step_gradient(w, _multiplier(flipped, w), saved, d_new)
        return select(real, d_old, d_state), terms

    d_state, terms = _scan(step, (saved, d_outputs), remaining, d_state, descending=True)
    factors = {"kernel": (x, terms["d_x"]), "bias": (None, terms["d_x"])}
    shares = {
        name: tf.reduce_sum(d_product, 0) if inputs is None else _transpose(inputs) @ d_product
        for name, (inputs, d_product) in (factors | cell.factors(saved, terms)).items()
    }
    return d_state, terms["d_x"], {name: d_w[name] + share for name, share in shares.items()}


@_compiled
def product(x: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    """On one thread, XLA's product is much faster than TensorFlow's own."""
    return x @ matrix


def _multiplier(w: Tensors, flipped: Tensors) -> Times:
    """Products of a few rows with the matrices `w`, whose transposes are `flipped`."""

    def times(x: tf.Tensor, name: str) -> tf.Tensor:
        if w[name].shape.num_elements() <= _SMALL_MATRIX:
            return x @ w[name]
        # The right operand is repacked for every product, so a large matrix belongs on the left.
        return _transpose(_barrier(tf.matmul(flipped[name], x, transpose_b=True)))

    return times


def _transpose(x: tf.Tensor) -> tf.Tensor:
    """A transpose that is carried out: folded into a product, it halves that product's speed."""
    return _barrier(tf.transpose(x))


def _barrier(x: tf.Tensor) -> tf.Tensor:
    return xla.optimization_barrier(x)[0]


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
    return xla.dynamic_update_slice(values, value[None], tf.stack([index, 0, 0]))


def _take(values: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """`values[index]`, which as written would make XLA compile for each value of the lengths."""
    shape = [1, tf.shape(values)[1], values.shape[2]]
    return tf.reshape(xla.dynamic_slice(values, tf.stack([index, 0, 0]), shape), shape[1:])
