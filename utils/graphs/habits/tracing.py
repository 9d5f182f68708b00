"""Reading a graph: what an operation needs, and which line of the user's code made it."""

import functools
import importlib.util
import re
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf

from newbob.utils.errors import UserError

_NEWBOB = Path(__file__).parents[3]
_LIBRARIES = ("tensorflow", "keras", "tf_keras", "tf_slim")
#: A model is in the user's own files, or in an installed package.
_MODELS = ("user", "package")
#: Our files that TensorFlow calls in the middle of making a variable.
_HOOKS = ("variables.py", "tf_internals.py")
_SHAPES = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")

Line = tuple[str, int]


class BuildError(UserError):
    """An error that arose in a line of the user's model."""


def needed_by(roots: Any) -> set[tf.Operation]:
    """The operations that run when `roots`, any nest of tensors and operations, are fetched."""
    return upstream(roots, _waits_for)


def sources_of(roots: Any) -> set[tf.Operation]:
    """The operations whose values, and not just their shapes or their effects, enter `roots`."""
    return upstream(roots, lambda op: [] if op.type in _SHAPES else [t.op for t in op.inputs])


def in_order(needed: set[tf.Operation]) -> list[tf.Operation]:
    """In the order of the code, except that a value in `feed` comes before what reads it."""
    done: dict[tf.Operation, None] = {}
    waiting = [op for op in tf.compat.v1.get_default_graph().get_operations() if op in needed]
    waiting.reverse()
    while waiting:
        before = [op for op in _waits_for(waiting[-1]) if op.type != "NextIteration"]
        if missing := [op for op in before if op not in done]:
            waiting += missing
        else:
            done[waiting.pop()] = None
    return list(done)


def model_lines(frames: Iterable[Any], owners: Iterable[str] = _MODELS) -> list[Line]:
    """The frames of a stack that are a model's code, innermost first."""
    lines = [(frame.filename, frame.lineno) for frame in _below_newbob(frames)]
    return [line for line in reversed(lines) if _owner(line[0]) in owners]


def origin(op: tf.Operation) -> str:
    """Where `op` was made, to begin a message with."""
    lines = model_lines(op.traceback, ["user"]) or model_lines(op.traceback)
    return "{}, line {}".format(*lines[0]) if lines else f"The operation '{op.name}'"


def maker(op: tf.Operation) -> str:
    """Whose code asked TensorFlow for `op`: "user", "package", "newbob", "keras" or "tf_keras"."""
    owners = (_owner(frame.filename) for frame in reversed(_below_newbob(op.traceback)))
    return next(each for each in owners if each not in ("tensorflow", "tf_slim", "python", "hook"))


def explained(error: Exception) -> Exception:
    """`error` as one message with the user's line. One that arose in no such line is kept."""
    failed = error.op if isinstance(error, tf.errors.OpError) else None
    frames = failed.traceback if failed is not None else traceback.extract_tb(error.__traceback__)
    lines = model_lines(frames, ["user"])
    if not lines:
        return error
    text = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    if isinstance(error, tf.errors.OpError):  # its text has a stack before and after the cause
        cause = re.split(r"\nNode: '.*'\n", error.message)[-1].partition("\n\t [[")[0]
        text = f"{type(error).__name__}: {cause}"
    return BuildError("{}, line {}: {}".format(*lines[0], text.strip()[:800]))


def upstream(roots: Any, before: Callable[[tf.Operation], Any]) -> set[tf.Operation]:
    """The operations of `roots`, and all to which `before` leads from them."""
    flat = tf.nest.flatten(roots, expand_composites=True)
    waiting = [getattr(each, "op", each) for each in flat]
    waiting, found = [each for each in waiting if isinstance(each, tf.Operation)], set()
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            waiting += before(op)
    return found


def _waits_for(op: tf.Operation) -> list[tf.Operation]:
    return [*(each.op for each in op.inputs), *op.control_inputs]


def _below_newbob(frames: Iterable[Any]) -> list[Any]:
    """The frames that newbob called, without those of a script that called newbob."""
    frames = list(frames)
    ours = [i for i, frame in enumerate(frames) if _owner(frame.filename) == "newbob"]
    return frames[ours[0] :] if ours else frames


@functools.cache
def _owner(file: str) -> str:
    path = Path(file)
    for name in _LIBRARIES:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and path.is_relative_to(Path(spec.origin).parent):
            return name
    if any(path.is_relative_to(_NEWBOB / top) for top in ("utils", "models", "data", "main.py")):
        return "hook" if path.name in _HOOKS else "newbob"
    if {"site-packages", "dist-packages"} & set(path.parts):
        return "package"
    standard = file.startswith("<frozen") or path.is_relative_to(sysconfig.get_path("stdlib"))
    return "python" if standard or path.name.startswith("__autograph_generated") else "user"
