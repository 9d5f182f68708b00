"""Opening sessions, and moving values in and out of their variables."""

import ctypes
import os
import platform
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import tensorflow as tf

from newbob.utils.arrays import LARGE, Arrays, Lazy
from newbob.utils.runtime import OWN_POOLS
from newbob.utils.tf_internals import replace_input, uses_onednn

_AS_BUILT = "newbob_run_as_built"
#: More groups would save more memory, but a session takes time to prepare each.
_GROUPS = 12


def session_config(threads: int | None = None) -> tf.compat.v1.ConfigProto:
    """The options of every session."""
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = threads or 0
    # Otherwise the first session's number holds for the whole process.
    config.use_per_session_threads = bool(threads)
    config.gpu_options.allow_growth = True
    # This pass merges sums into AddN, whose order of addition depends on thread timing.
    rewrites = config.graph_options.rewrite_options
    rewrites.arithmetic_optimization = rewrites.OFF
    return config


def open_session(
    graph: tf.Graph, threads: int | None = None, as_built: bool = False
) -> tf.compat.v1.Session:
    """A session in this process. `as_built` spares it every optimisation of the graph."""
    config = session_config(threads)
    rewrites = config.graph_options.rewrite_options
    rewrites.disable_meta_optimizer = as_built or bool(graph.get_collection(_AS_BUILT))
    if as_built:
        config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    if not tf.config.get_visible_devices("GPU"):
        # These passes take half of the wait for a first step, and save a CPU nothing.
        rewrites.layout_optimizer, rewrites.memory_optimization = rewrites.OFF, rewrites.NO_MEM_OPT
        rewrites.meta_optimizer_iterations = rewrites.ONE
        if uses_onednn():  # its ReLU turns NaN into 0 once this pass has fused it into a layer
            rewrites.remapping = rewrites.OFF
    return tf.compat.v1.Session(graph=graph, config=config)


def run_as_built() -> None:
    """Spare the default graph Grappler, where that takes longer than the time it saves."""
    tf.compat.v1.add_to_collection(_AS_BUILT, True)


def ask_for_own_pools() -> None:
    """Let `threads` count in another's process, unless TensorFlow has computed there already."""
    if OWN_POOLS not in os.environ:
        os.environ[OWN_POOLS] = "1"
        try:
            open_session(tf.Graph()).close()
        finally:
            del os.environ[OWN_POOLS]


def give_own_initial_values(variables: Iterable[tf.Variable]) -> None:
    """`assign` feeds the initial value, so two variables may not share that tensor."""
    for each in variables:
        with tf.init_scope():  # an optimiser makes its slots within a branch
            replace_input(each.initializer, 1, tf.identity(each.initializer.inputs[1]))


def assign(
    session: tf.compat.v1.Session,
    variables: Mapping[str, tf.Variable],
    values: Mapping[str, np.ndarray],
) -> None:
    """Set `variables` by feeding their initialisers, which works in a finalized graph."""
    for group in _groups(variables):
        _make_room(group)
        feed = {each.initializer.inputs[1]: _unaligned(values[k]) for k, each in group.items()}
        session.run([each.initializer for each in group.values()], feed)
        feed.clear()


def values_of(session: tf.compat.v1.Session, variables: Mapping[str, tf.Variable]) -> Arrays:
    """The values of `variables`, fetched as they are used. Use them in the order of their names,
    and before the next step."""
    groups = {name: group for group in _groups(variables) for name in group}
    fetched: dict[str, np.ndarray] = {}

    def load(name: str) -> np.ndarray:
        if name not in fetched:
            fetched.clear()
            _make_room(groups[name])
            fetched.update(session.run(groups[name]))
        return np.asarray(fetched[name])

    return Lazy(groups, load)


def bytes_of(variables: Iterable[tf.Variable]) -> int:
    """The memory that their values take."""
    return sum((each.shape.num_elements() or 0) * each.dtype.size for each in variables)


def _unaligned(value: np.ndarray) -> np.ndarray:
    """A copy that a session cannot adopt. It would hold the memory of an aligned array, and the
    next step would then need room for the variable twice."""
    copy = np.empty(value.size + 1, value.dtype)[1:].reshape(value.shape)
    copy[...] = value
    return copy


def _make_room(group: Mapping[str, tf.Variable]) -> None:
    """glibc keeps freed memory for the thread that had it, while the copies go to another."""
    if bytes_of(group.values()) > LARGE // 2 and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _groups(variables: Mapping[str, tf.Variable]) -> list[dict[str, tf.Variable]]:
    """`variables` in the order of their names, in as many as may be copied at once."""
    limit = max(LARGE, bytes_of(variables.values()) // _GROUPS)
    groups, start = defaultdict[int, dict[str, tf.Variable]](dict), 0
    for name in sorted(variables):
        groups[start // limit][name] = variables[name]
        start += bytes_of([variables[name]])
    return list(groups.values())
