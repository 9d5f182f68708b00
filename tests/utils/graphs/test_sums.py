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

    run = trial(build, drop_remainder=True)
    graph = run.session.training
    assert len(products_of_gradients(graph.outputs.train_op or graph.steps[0].finite)) == products
    run.epoch()
    before = run.first["matrix"]
    expected = gradient_by_hand(np.tile(trial.x, 43)[:, :WIDTH], before, steps)
    np.testing.assert_allclose((before - run.weights()["matrix"]) / 0.1, expected, atol=1e-3)


def test_no_update_overtakes_a_product_that_reads_its_old_style_variable():
    with tf.Graph().as_default() as graph, replacing_outputs(in_fixed_order):
        first = tf1.get_variable("first", [2 * WIDTH], use_resource=False)
        matrix = tf1.get_variable("matrix", [WIDTH, WIDTH], use_resource=False)
        loss = loss_of(rows := tf.reshape(first, [2, WIDTH]), matrix, 4)
        (of_first, _), (of_matrix, _) = tf1.train.AdamOptimizer().compute_gradients(loss)
    products = [op for op in graph.get_operations() if op.type == "MatMul"]
    backward = {op for op in products if op.get_attr("transpose_b")}
    assert len(backward) == 4 and backward <= needed_by(of_matrix)
    assert len(products_of_gradients(of_matrix)) == 2
    assert {op for op in needed_by(of_matrix) if rows.op in [t.op for t in op.inputs]} <= needed_by(
        of_first
    )


@pytest.mark.parametrize(("rows", "products"), [(2, 1), (WIDTH, 3), (None, 3)])
def test_only_products_that_are_known_to_be_thin_are_joined(rows, products):
    with tf.Graph().as_default(), replacing_outputs(in_fixed_order):
        matrix = tf.ones([WIDTH, WIDTH])
        loss = loss_of(tf1.placeholder(tf.float32, [rows, WIDTH]), matrix, 3)
        assert len(products_of_gradients(tf.gradients(loss, matrix))) == products


def test_the_products_of_a_users_own_sum_keep_their_gradients():
    with tf.Graph().as_default(), replacing_outputs(in_fixed_order):
        x = tf.ones([2, WIDTH])
        grams = [tf.matmul(x, x, transpose_a=True) for _ in range(3)]
        assert None not in tf.gradients(tf.add_n(grams), grams)
