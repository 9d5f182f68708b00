"""What newbob uses of TensorFlow's and Keras' private parts.

A private part can change in any release, and often without raising an error. So each function here
is tried on a tiny example before its first use, and refuses to work if the result is wrong.
"""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.eager import context, record
from tensorflow.python.framework import op_callbacks, random_seed
from tensorflow.python.ops import control_flow_v2_func_graphs as bodies
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable
from tensorflow.python.util import _pywrap_util_port

from newbob.utils.errors import UserError

tf1 = tf.compat.v1
Function = TypeVar("Function", bound=Callable[..., Any])


def checked_by(works: Callable[[Any], bool]) -> Callable[[Function], Function]:
    """Call `works(function)` once, in a graph of its own, before the function is first used."""

    def decorate(function: Function) -> Function:
        @functools.cache
        def check() -> None:
            try:
                with tf.Graph().as_default():
                    passed = works(function)
            except Exception as error:
                raise _unsupported(function.__name__) from error
            if not passed:
                raise _unsupported(function.__name__)

        @functools.wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            check()
            return function(*arguments, **options)

        return cast(Function, checked)

    return decorate


def _unsupported(name: str) -> UserError:
    return UserError(
        f"newbob's {name} does not work with TensorFlow {tf.__version__} and its Keras. Install "
        "the versions in newbob's constraints.txt, or a newer newbob."
    )


# Editing a graph


def _replaces_input(replace: Any) -> bool:
    negated, other = -tf.constant(1), tf.constant(2, name="other")
    replace(negated.op, 0, other)
    return negated.op.node_def.input[0].startswith("other") and negated.op.inputs[0] is other


@checked_by(_replaces_input)
def replace_input(op: tf.Operation, index: int, tensor: tf.Tensor) -> None:
    """Make `tensor` the input number `index` of an operation that exists already."""
    op._update_input(index, tensor)


def _adds_wait(add: Any) -> bool:
    later = tf.no_op()
    add(later, [tf.no_op("earlier")])
    return later.node_def.input == ["^earlier"]


@checked_by(_adds_wait)
def run_after(op: tf.Operation, earlier: Sequence[tf.Operation]) -> None:
    """Give control dependencies to an operation that exists already."""
    op._add_control_inputs(earlier)


def _removes_wait(remove: Any) -> bool:
    earlier = [tf.no_op("kept"), tf.no_op()]
    later = tf.group(earlier)
    remove(later, earlier[1])
    return later.node_def.input == ["^kept"]


@checked_by(_removes_wait)
def stop_waiting(op: tf.Operation, earlier: tf.Operation) -> None:
    """Take one control dependency from an operation."""
    kept = [each for each in op.control_inputs if each is not earlier]
    op._remove_all_control_inputs()
    op._add_control_inputs(kept)


def _sets_attribute(set_it: Any) -> bool:
    op = tf1.matmul([[1.0]], [[1.0]]).op
    set_it(op, "transpose_a", tf1.AttrValue(b=True))
    return op.node_def.attr["transpose_a"].b


@checked_by(_sets_attribute)
def set_attribute(op: tf.Operation, name: str, value: Any) -> None:
    """Change an attribute of an operation that exists already."""
    op._set_attr(name, value)


def record_on_tapes(outputs: list[tf.Tensor], inputs: list[tf.Tensor], gradient: Any) -> None:
    """Tell each GradientTape of an operation that `Graph.create_op` made."""
    record.record_operation(outputs[0].op.type, outputs, inputs, gradient)


# Watching a graph grow


def is_nested_or_eager() -> bool:
    """Whether an operation made now is eager, or in a function, or a loop or branch of any kind."""
    graph = tf1.get_default_graph()
    return tf.executing_eagerly() or graph.building_function or bool(graph._control_flow_context)


def _replaces_output(replacing: Any) -> bool:
    other = tf.constant(2)
    with replacing(lambda op: other if op.type == "Neg" else None):
        return -tf.constant(1) is other


@checked_by(_replaces_output)
@contextlib.contextmanager
def replacing_outputs(replace: Callable[[tf.Operation], tf.Tensor | None]) -> Iterator[None]:
    """Show `replace` each new operation. A tensor that it returns stands for the only output."""

    def callback(
        kind: str,
        inputs: Any,
        attributes: Any,
        outputs: Any,
        op_name: Any = None,
        graph: Any = None,
    ) -> Any:
        tensor = replace(outputs[0].op) if graph is not None and outputs else None
        return list(outputs) if tensor is None else [tensor]  # a further callback gets this

    op_callbacks.add_op_callback(callback)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(callback)


def is_loop_or_branch(graph: tf.Graph) -> bool:
    """Whether `graph` is the body of a while_loop or a cond, and not that of a tf.function."""
    return isinstance(graph, bodies.ControlFlowFuncGraph)


def _finds_counter(iteration: Any) -> bool:
    counters = []

    def body(value: tf.Tensor) -> tf.Tensor:
        counters.append(iteration(tf1.get_default_graph()))
        return value * 2

    tf.while_loop(lambda value: value < 9, body, [tf.constant(1.0)])
    (step,) = counters[0].consumers()
    return step.type == "AddV2" and tf.get_static_value(step.inputs[1]) == 1


@checked_by(_finds_counter)
def _loop_counter(body: tf.Graph) -> tf.Tensor:
    return body.get_operations()[0].outputs[0]


def _finds_body(body_of: Any) -> bool:
    graph = tf1.get_default_graph()
    tf.while_loop(lambda value: value < 9, tf.exp, [tf.constant(1.0)])
    (loop,) = (op for op in graph.get_operations() if op.type.endswith("While"))
    return any(op.type == "Exp" for op in body_of(loop).get_operations())


@checked_by(_finds_body)
def body_of(loop: tf.Operation) -> tf.Graph:
    """What a While operation repeats."""
    return loop._body_graph


def iteration_of(body: tf.Graph) -> tf.Tensor | None:
    """Within the body of a loop, the number of the iteration. None within a branch."""
    return _loop_counter(body) if isinstance(body, bodies.WhileBodyFuncGraph) else None


# Variables


def _adds_to_variable(allowing: Any) -> bool:
    variable = tf1.Variable(0.0, use_resource=True)
    with allowing():
        variable += 1.0
    return variable.op.type == "AddV2"


@checked_by(_adds_to_variable)
@contextlib.contextmanager
def augmented_assignments() -> Iterator[None]:
    """Within the block `variable += x` gives a new tensor, as in TF1, where it now raises."""
    names = ("add", "sub", "mul", "truediv", "pow")
    plain = {f"__i{name}__": getattr(BaseResourceVariable, f"__{name}__") for name in names}
    with mock.patch.multiple(BaseResourceVariable, **plain):
        yield


# Keras


def keras_weight_request() -> Mapping[str, Any]:
    """The arguments of the `Layer.add_weight` that is under way, if any.

    Keras tells the graph neither a weight's layer (`self`), nor its constraint or regulariser.
    """
    modules = [sys.modules.get(name) for name in ("keras", "tf_keras")]
    for layers in filter(None, (getattr(each, "layers", None) for each in modules)):
        _check_add_weight(layers.Layer)
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "add_weight":
        frame = frame.f_back
    return frame.f_locals if frame else {}


@functools.cache
def _check_add_weight(layer: Any) -> None:
    code = inspect.unwrap(layer.add_weight).__code__
    if code.co_name != "add_weight" or {"self", "constraint", "regularizer"} - {*code.co_varnames}:
        raise _unsupported("keras_weight_request")


def _restarts_names(fresh: Any) -> bool:
    names = set()
    for _ in range(2 if "keras" in sys.modules else 0):
        with fresh():
            names.add(sys.modules["keras"].layers.Identity().name)
    return len(names) <= 1


@checked_by(_restarts_names)
@contextlib.contextmanager
def fresh_keras_names() -> Iterator[None]:
    """Within the block Keras 3 numbers its layers from 0, and makes its seed generator anew.

    Its own reset, clear_session, would also reset the host's default graph and settings.
    """
    state = sys.modules.get("keras.src.backend.common.global_state")
    values = vars(state.GLOBAL_STATE_TRACKER) if state else {}
    with mock.patch.dict(values, object_name_uids=None, global_seed_generator=None):
        yield


# tf.data


def _runs_eagerly(eager: Any) -> bool:
    with eager():
        return tf.executing_eagerly()


@checked_by(_runs_eagerly)
def eager_mode() -> contextlib.AbstractContextManager[None]:
    """Within the block operations run at once, even after disable_v2_behavior()."""
    return context.eager_mode()


class DatasetStep(NamedTuple):
    """The last transformation of a dataset."""

    #: Such as "BatchDataset".
    kind: str
    inputs: list[Any]
    #: Of sample_from_datasets and its kin, whose first input makes the choices.
    stop_on_empty: bool


def _names_steps(last: Any) -> bool:
    data = tf.data.Dataset.range(2)
    mixed = tf.data.Dataset.choose_from_datasets([data, data], data, stop_on_empty_dataset=True)
    made = {"Batch": data.batch(2), "Repeat": data.repeat(), "Take": data.take(1)}
    made |= {"Unbatch": made["Batch"].unbatch(), "Zip": tf.data.Dataset.zip((data, data))}
    named = all(last(each).kind.startswith(kind) for kind, each in made.items())
    kind, inputs, stops = last(mixed)
    named &= len(last(tf.data.TextLineDataset("unread")).inputs) == 1
    return named and stops and kind.startswith("DirectedInterleave") and inputs[1:] == [data] * 2


@checked_by(_names_steps)
def last_step(dataset: Any) -> DatasetStep:
    """What made `dataset`, and from which others."""
    while isinstance(dataset, dataset_ops.DatasetV1Adapter):
        dataset = dataset._dataset
    kind = type(dataset).__name__.lstrip("_")
    stops = kind.startswith("DirectedInterleave") and dataset._stop_on_empty_dataset
    files = getattr(dataset, "_filenames", None)  # which a reader of lines does not list
    inputs = list(dataset._inputs()) or ([files] if isinstance(files, tf.data.Dataset) else [])
    return DatasetStep(kind, inputs, stops)


def _keeps_own_seeds(seeding: Any) -> bool:
    def draws(seed: int) -> list[float]:
        with seeding(seed, 1):
            return [float(tf.random.uniform([], seed=own)) for own in (None, 5)]

    first, again, other = map(draws, (2, 2, 3))
    return first == again and first[0] != other[0] and first[1] == other[1]


@checked_by(_keeps_own_seeds)
@contextlib.contextmanager
def seeding(seed: int, plain_seed: int) -> Iterator[None]:
    """Within the block, which is eager, `seed` is the global seed. One thread may enter at a time.

    A draw with a seed of its own gets `plain_seed` in its place, and so gives the same for every
    `seed`. The exception is a shuffle that TensorFlow would redo for each iteration.
    """
    get_seed, shuffle, thread = random_seed.get_seed, tf.data.Dataset.shuffle, threading.get_ident()

    def own_seed(op_seed: Any) -> Any:
        pair = get_seed(op_seed)
        # The state has another generator once the block has set a global seed of its own.
        if op_seed is None or state["_rng"] is not ours or threading.get_ident() != thread:
            return pair
        both_zero = not plain_seed and isinstance(op_seed, int) and not op_seed  # means "any"
        return plain_seed, 2**31 - 1 if both_zero else pair[1]

    def reshuffle(*arguments: Any, **options: Any) -> Any:
        given = inspect.signature(shuffle).bind(*arguments, **options).arguments
        fixed = given.get("reshuffle_each_iteration") not in (None, True)
        with mock.patch.object(random_seed, "get_seed", own_seed if fixed else get_seed):
            return shuffle(*arguments, **options)

    with (
        context.eager_mode(),
        mock.patch.object(random_seed, "get_seed", own_seed),
        mock.patch.object(tf.data.Dataset, "shuffle", reshuffle),
    ):
        state = vars(context.context())
        before = {name: state.get(name) for name in ("_seed", "_rng")}
        tf.random.set_seed(seed)
        ours = state["_rng"]
        try:
            yield
        finally:
            state.update(before)


# Sessions


@checked_by(lambda uses: isinstance(uses(), bool))
def uses_onednn() -> bool:
    """Whether this process computes with oneDNN, which is settled as TensorFlow loads."""
    return _pywrap_util_port.IsMklEnabled()


def _runs_prepared(prepare: Any) -> bool:
    fed = tf1.placeholder(tf.int32, [])
    config = tf1.ConfigProto(device_count={"GPU": 0}, intra_op_parallelism_threads=1)
    config.use_per_session_threads, config.inter_op_parallelism_threads = True, 1
    with tf1.Session(config=config) as session:
        return list(prepare(session, [-fed, fed + 1], [fed])([2])) == [-2, 3]


@checked_by(_runs_prepared)
def prepare(
    session: tf.compat.v1.Session, fetches: Sequence[tf.Tensor], fed: Sequence[tf.Tensor]
) -> Callable[[Iterable[Any]], list[np.ndarray]]:
    """A function from the values of `fed` to those of `fetches`.

    `Session.run` works out its arguments anew each time, which takes a fifth of a small step. So
    does the public `make_callable`, if anything is fed.
    """
    options = CallableOptions(feed=[t.name for t in fed], fetch=[t.name for t in fetches])
    translating_errors = session._do_call  # it gives an error its operation
    call = translating_errors(session._make_callable_from_options, options)
    types = [each.dtype.as_numpy_dtype for each in fed]
    return lambda values: translating_errors(call, *map(np.asarray, values, types))
