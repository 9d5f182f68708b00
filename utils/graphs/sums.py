"""Replacements for AddN, in which TensorFlow adds up the gradients of what is used several times.

Each function takes a new operation, and gives the tensor that stands for it or None.
"""

import functools

import tensorflow as tf

from newbob.utils.tf_internals import is_nested_or_eager, stop_waiting

#: So many products become one. More would gain little, and keep more operands in memory.
_JOINED = 32
#: With a narrower matrix, joining the operands can cost more than it saves.
_MIN_WIDTH = 128


def in_fixed_order(op: tf.Operation) -> tf.Tensor | None:
    """AddN starts from whichever input it may overwrite, which depends on thread timing."""
    if not _is_long_sum(op):
        return None
    total = functools.reduce(tf.add, _joined_terms(op))
    total.set_shape(op.outputs[0].shape)
    return total


def with_joined_products(op: tf.Operation) -> tf.Tensor | None:
    """For a graph that need not repeat bit for bit."""
    if not _is_long_sum(op) or len(terms := _joined_terms(op)) == len(op.inputs):
        return None
    return functools.reduce(tf.add, terms)


def _is_long_sum(op: tf.Operation) -> bool:
    return op.type == "AddN" and len(op.inputs) > 2 and op.outputs[0].dtype.is_floating


def _joined_terms(op: tf.Operation) -> list[tf.Tensor]:
    """A cell in a Python loop gets a thin product aᵀb for each step, as large as its matrix.

    Their sum is one product of all the rows of `a` with all those of `b`.
    """
    thin = [each for each in op.inputs if _is_joinable(_gated(each), op.device)]
    if len(thin) <= 2 or is_nested_or_eager():
        return list(op.inputs)
    joined = [_join(thin[start : start + _JOINED]) for start in range(0, len(thin), _JOINED)]
    return joined + [each for each in op.inputs if not _is_joinable(_gated(each), op.device)]


def _gated(term: tf.Tensor) -> tf.Operation:
    """What makes `term`. An optimiser hands it on only once its operation's gradients are done."""
    is_gate = term.op.type == "Identity" and [op.type for op in term.op.control_inputs] == ["NoOp"]
    return term.op.inputs[0].op if is_gate else term.op


def _is_joinable(op: tf.Operation, device: str) -> bool:
    if op.type != "MatMul" or not op.get_attr("transpose_a") or op.get_attr("transpose_b"):
        return False
    is_wide = all((size or 0) >= _MIN_WIDTH for size in op.outputs[0].shape.as_list())
    return is_wide and op.device == device and not op.control_inputs


def _join(terms: list[tf.Tensor]) -> tf.Tensor:
    products, gates = list(map(_gated, terms)), []
    for term, product in zip(terms, products, strict=True):
        for gate in term.op.control_inputs:
            stop_waiting(gate, product)
            gates.append(gate)
    a, b = (tf.concat([each.inputs[side] for each in products], 0) for side in range(2))
    with tf.control_dependencies(gates):  # or the matrix might be updated while it is still read
        return tf.matmul(a, b, transpose_a=True)
