"""A private part of TensorFlow that has changed is refused, and gives no wrong result."""

import pytest
import tensorflow as tf

from newbob import UserError
from newbob.utils import tf_internals


@pytest.mark.parametrize("changed", [lambda *_: None, None], ids=["does nothing", "raises"])
@pytest.mark.parametrize(
    ("private", "function", "check"),
    [
        ("_update_input", tf_internals.replace_input, tf_internals._replaces_input),
        ("_add_control_inputs", tf_internals.run_after, tf_internals._adds_wait),
        ("_remove_all_control_inputs", tf_internals.stop_waiting, tf_internals._removes_wait),
    ],
)
def test_a_changed_method_is_refused(monkeypatch, changed, private, function, check):
    monkeypatch.setattr(tf.Operation, private, changed)
    unused = tf_internals.checked_by(check)(function.__wrapped__)
    with pytest.raises(UserError, match=f"{function.__name__} does not work with TensorFlow"):
        unused()


def test_another_operation_is_not_taken_for_the_counter_of_a_loop():
    def second(body):
        return body.get_operations()[2].outputs[0]

    with pytest.raises(UserError, match="does not work"):
        tf_internals.checked_by(tf_internals._finds_counter)(second)(None)


def test_a_replacement_leaves_eager_code_and_a_second_replacement_working():
    with tf_internals.replacing_outputs(lambda op: None):
        assert tf.add(1, 2) == 3
        with tf.Graph().as_default():
            other = tf.constant(2)
            with tf_internals.replacing_outputs(lambda op: other if op.type == "Neg" else None):
                assert -tf.constant(1) is other
