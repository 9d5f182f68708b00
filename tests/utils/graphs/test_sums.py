"""The gradient of a matrix that a Python loop uses at every step."""

import numpy as np
import pytest
import tensorflow as tf

from newbob import Loss, Outputs
from newbob.utils.graphs.habits.tracing import needed_by
from newbob.utils.graphs.sums import in_fixed_order
from newbob.utils.tf_internals import replacing_outputs

tf1 = tf.compat.v1
WIDTH = 128


def loss_of(first, matrix, steps):
    for _ in range(steps):
        first = tf.tanh(first @ matrix)
    return tf.reduce_sum(first) + tf.reduce_sum(matrix**2) / 2


def gradient_by_hand(first, matrix, steps):
    states = [np.float64(first)]
    for _ in range(steps):
        states.append(np.tanh(states[-1] @ matrix))
    total, back = np.float64(matrix), 1.0
    for step in reversed(range(steps)):
        back = back * (1 - states[step + 1] ** 2)
        total, back = total + states[step].T @ back, back @ matrix.T
    return total


def products_of_gradients(roots):
    return [op for op in needed_by(roots) if op.type == "MatMul" and op.get_attr("transpose_a")]


@pytest.mark.parametrize("own_step", [False, True])
@pytest.mark.parametrize(("steps", "products"), [(5, 1), (35, 2)])
def test_a_step_takes_one_product_for_many(trial, own_step, steps, products):
    def build(model, batch):
        matrix = tf1.get_variable("matrix", [WIDTH, WIDTH])
        loss = loss_of(tf.tile(batch["x"], [1, 43])[:, :WIDTH], matrix, steps)
        update = tf1.train.GradientDescentOptimizer(0.1).minimize(loss) if own_step else None
        return Outputs({"loss": Loss(loss)}, train_op=update)

    run = trial(build)
    graph = run.session.training
    assert len(products_of_gradients(graph.outputs.train_op or graph.steps[0].finite)) == products
    run.epoch()
    before = run.first["matrix"]
    expected = gradient_by_hand(np.tile(trial.x, 43)[:, :WIDTH], before, steps)
    np.testing.assert_allclose((before - run.weights()["matrix"]) / 0.1, expected, atol=1e-3)


def test_the_update_still_waits_until_the_matrix_has_been_read():
    with tf.Graph().as_default() as graph, replacing_outputs(in_fixed_order):
        first, matrix = (tf1.get_variable(n, [WIDTH, WIDTH], use_resource=False) for n in "ab")
        pairs = tf1.train.AdamOptimizer().compute_gradients(loss_of(first, matrix, 3))
    backward = {op for op in graph.get_operations() if op.type == "MatMul"}
    backward = {op for op in backward if op.get_attr("transpose_b")}
    assert len(backward) == 3 and backward <= needed_by(pairs[1][0])


@pytest.mark.parametrize(("width", "devices"), [(8, 1), (WIDTH, 3)])
def test_narrow_products_and_those_of_other_devices_stay_apart(width, devices):
    with tf.Graph().as_default(), replacing_outputs(in_fixed_order):
        x, terms = tf.ones([2, width]), []
        for index in range(3):
            with tf.device(f"/cpu:{index % devices}"):
                terms.append(tf.matmul(x, x, transpose_a=True))
        with tf.device("/cpu:0"):
            assert len(products_of_gradients(tf.add_n(terms))) == 3
