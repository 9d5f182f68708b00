"""Replacements for AddN, in which TensorFlow adds up the gradients of what is used several times.

Each function takes a new operation, and gives the tensor that stands for it or None.
"""

import functools

import tensorflow as tf

from newbob.utils.graphs.habits.tracing import upstream
from newbob.utils.tf_internals import is_nested_or_eager, stop_waiting

#: So many products become one. More would gain little, and keep more operands in memory.
_JOINED = 32
#: These never give the memory of an input as their result.
_COMPUTING = {"MatMul", "Conv2D", "GatherV2", "AddV2", "BiasAdd", "Mul", "Tanh", "Sigmoid", "Relu"}
_COMPUTING |= {"TanhGrad", "SigmoidGrad", "ReluGrad", "Shape"}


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
    thin: list[tf.Tensor] = []
    others: list[tf.Tensor] = []
    for term in op.inputs:
        (thin if _is_joinable(_gated(term), op.device) else others).append(term)
    if len(thin) <= 2 or is_nested_or_eager():
        return list(op.inputs)
    return [_join(thin[start : start + _JOINED]) for start in range(0, len(thin), _JOINED)] + others


def _gated(term: tf.Tensor) -> tf.Operation:
    """What makes `term`. An optimiser hands it on only once its operation's gradients are done."""
    is_gate = term.op.type == "Identity" and [op.type for op in term.op.control_inputs] == ["NoOp"]
    return term.op.inputs[0].op if is_gate else term.op


def _is_joinable(op: tf.Operation, device: str) -> bool:
    # A product of the user's own may be fed, or asked for its gradient.
    if op.type != "MatMul" or "_grad/" not in op.name or op.device != device or op.control_inputs:
        return False
    if not op.get_attr("transpose_a") or op.get_attr("transpose_b"):
        return False
    sizes = [each.shape.num_elements() for each in (*op.inputs, *op.outputs)]
    is_thin = None not in sizes and sizes[0] + sizes[1] <= sizes[2]
    return is_thin and not any(map(_may_change, op.inputs))


def _may_change(operand: tf.Tensor) -> bool:
    """Whether it may share the memory of an old-style variable, which an update overwrites."""
    needed = upstream(
        operand, lambda op: [] if op.type in _COMPUTING else [t.op for t in op.inputs]
    )
    return any(op.type == "VariableV2" for op in needed)


def _join(terms: list[tf.Tensor]) -> tf.Tensor:
    products, gates = list(map(_gated, terms)), []
    for term, product in zip(terms, products, strict=True):
        for gate in term.op.control_inputs:
            stop_waiting(gate, product)
            gates.append(gate)
    a, b = (tf.concat([each.inputs[side] for each in products], 0) for side in range(2))
    with tf.control_dependencies(gates):  # or the matrix might be updated while it is still read
        return tf.matmul(a, b, transpose_a=True)
