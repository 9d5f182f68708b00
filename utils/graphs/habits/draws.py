"""Random operations made exact: each stateful draw is replaced as it is added to the graph.

The replacement is a function of the operation's own seeds, the batch's key and, within loops, the
iteration. With the key at 0, as for initial weights, it gives the original's first values.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import tensorflow as tf

from newbob.utils.graphs.habits.tracing import origin
from newbob.utils.graphs.sums import in_fixed_order
from newbob.utils.log import log
from newbob.utils.tf_internals import is_loop_or_branch, iteration_of, replacing_outputs

_PRIME = 6364136223846793005  # Knuth's multiplier for 64 bits
_PHILOX = 1
_raw = tf.raw_ops


def _philox(make: Callable[..., tf.Tensor], *inputs: str, dtype: bool = True) -> Any:
    def replace(op: tf.Operation, seed: tf.Tensor) -> tf.Tensor:
        words = tf.bitcast(seed, tf.uint64)
        counter = tf.bitcast(seed * tf.constant([0, 1], tf.int64), tf.uint64)
        arguments = dict(zip(inputs, op.inputs, strict=True))
        arguments |= {"dtype": op.outputs[0].dtype} if dtype else {}
        return make(key=words[:1], counter=counter, alg=_PHILOX, **arguments)

    return replace


def _each_parameter(op: tf.Operation) -> tf.Tensor:
    """The shape of a draw that is made once for each element of its second input."""
    shape, parameter = op.inputs
    return tf.concat([shape, tf.shape(parameter, shape.dtype)], 0)


_STATELESS: dict[str, Callable[[tf.Operation, tf.Tensor], tf.Tensor]] = {
    "RandomUniform": _philox(_raw.StatelessRandomUniformV2, "shape"),
    "RandomStandardNormal": _philox(_raw.StatelessRandomNormalV2, "shape"),
    "TruncatedNormal": _philox(_raw.StatelessTruncatedNormalV2, "shape"),
    "RandomUniformInt": _philox(
        _raw.StatelessRandomUniformIntV2, "shape", "minval", "maxval", dtype=False
    ),
    "RandomShuffle": _philox(_raw.StatelessShuffle, "value", dtype=False),
    "Multinomial": lambda op, seed: tf.random.stateless_categorical(
        *op.inputs, seed, op.outputs[0].dtype
    ),
    "RandomGamma": lambda op, seed: _raw.StatelessRandomGammaV2(
        shape=_each_parameter(op), seed=seed, alpha=op.inputs[1]
    ),
    "RandomPoissonV2": lambda op, seed: _raw.StatelessRandomPoisson(
        shape=_each_parameter(op), seed=seed, lam=op.inputs[1], dtype=op.outputs[0].dtype
    ),
}


class Draws:
    """The draws of the default graph."""

    def __init__(self, training: bool) -> None:
        self._training = training
        #: Feed a number that belongs to the batch.
        self.key = tf.compat.v1.placeholder_with_default(tf.constant(0, tf.int64), [], "draw_key")
        #: Whether there is a draw for the key to reach.
        self.any = False
        self._bodies: dict[tf.Graph, int] = {}
        self._inexact: list[tf.Operation] = []
        #: By the type of operation, since looking it up is slow.
        self._may_draw: dict[str, bool] = {}

    def replacing(self) -> AbstractContextManager[None]:
        """Replace the draws that are made within the block, and the sums of no fixed order."""
        return replacing_outputs(self._replace)

    def warn_of_inexact(self, needed: set[tf.Operation]) -> None:
        """Name each draw that was left as it is, and that training runs."""
        run = [op for op in self._inexact if op in needed or op.graph is not self.key.graph]
        for place, kind in dict.fromkeys((origin(op), op.type) for op in run):
            cause = "Python code that may draw" if "PyFunc" in kind else f"{kind} draws"
            log.warning(
                "%s: %s random numbers that newbob cannot repeat, so a resumed run may differ from "
                "an undisturbed one. To be exact, draw from batch['seeds'].",
                place,
                cause,
            )

    def _replace(self, op: tf.Operation) -> tf.Tensor | None:
        if (total := in_fixed_order(op)) is not None:
            return total
        if op.type not in self._may_draw:
            seeded = any(each.name == "seed2" for each in op.op_def.attr)
            self._may_draw[op.type] = op.op_def.is_stateful and (seeded or "PyFunc" in op.type)
        # Other modes are given their weights, so their initialisers are not worth the time.
        if not self._may_draw[op.type] or (not self._training and "/Initializer/" in op.name):
            return None
        key = self._key_within(op.graph) if op.type in _STATELESS else None
        if key is None:
            self._inexact.append(op)
            return None
        seed = tf.stack([key + op.get_attr("seed"), op.get_attr("seed2")])
        draw = _STATELESS[op.type](op, seed)
        draw.set_shape(op.outputs[0].shape)
        self.any = True
        return draw

    def _key_within(self, graph: tf.Graph) -> tf.Tensor | None:
        """None in a tf.function, whose one body serves every call."""
        if graph is self.key.graph:
            return self.key
        if not is_loop_or_branch(graph):
            return None
        if (key := self._key_within(graph.outer_graph)) is None:
            return None
        # Each body numbers its operations, and so their seeds, from the start.
        key = key * _PRIME + self._bodies.setdefault(graph, len(self._bodies) + 1)
        if (iteration := iteration_of(graph)) is not None:
            key = key * _PRIME + tf.cast(iteration, tf.int64)
        return key
