"""Time the trainer's own cost: epochs of a small network, and epochs after a long history.

    python -m benchmarks.small_model [--epochs 7] [--threads N] [--rows 2000]

The first table has a 784-128-10 network on 60,000 synthetic examples, at batch 32 with Adam. The
trainer and a plain feed_dict loop take turns, so that a change in the machine's load reaches them
alike. The trainer's time is that of the whole epoch, with clipping, the checkpoint and the report;
the plain loop has none of those. The second table has epochs of one step.
"""

import argparse
import contextlib
import dataclasses
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import newbob
from newbob.utils.runtime import configure_tensorflow

configure_tensorflow(onednn=True)

import tensorflow as tf  # noqa: E402

from newbob.utils.runs.folder import RunFolder  # noqa: E402

tf1 = tf.compat.v1

EXAMPLES, INPUTS, HIDDEN, CLASSES, BATCH_SIZE, RATE = 60_000, 784, 128, 10, 32, 1e-3
#: Epochs of one step that are timed at each length of the history.
SHORT_EPOCHS = 200


def examples(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Synthetic pixels, with labels that a linear map gives them."""
    rng = np.random.default_rng(0)
    x = rng.random((count, INPUTS), np.float32)
    return x, ((x - 0.5) @ rng.standard_normal((INPUTS, CLASSES), np.float32)).argmax(1)


def cross_entropy(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """The network and its loss, [B]."""

    def layer(inputs: tf.Tensor, units: int, name: str) -> tf.Tensor:
        kernel = tf1.get_variable(f"{name}/kernel", [inputs.shape[1], units])
        bias = tf1.get_variable(f"{name}/bias", [units], initializer=tf1.zeros_initializer())
        return tf.nn.bias_add(inputs @ kernel, bias)

    logits = layer(tf.nn.relu(layer(x, HIDDEN, "hidden")), CLASSES, "output")
    return tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits)


class Classifier(newbob.Model):
    """The network, for the trainer."""

    @classmethod
    def load_data(cls, params: Any, cache: Path) -> newbob.Corpus:
        x, y = examples(BATCH_SIZE if params.steps_per_epoch else EXAMPLES)
        source = newbob.ArraySource(x=x, y=y)
        return newbob.Corpus(source, source if params.steps_per_epoch else None, synthetic=True)

    def inputs(self) -> dict[str, tf.TensorSpec]:
        return {"x": tf.TensorSpec([None, INPUTS]), "y": tf.TensorSpec([None], tf.int64)}

    def build(self, batch: Any) -> newbob.Outputs:
        return newbob.Outputs({"entropy": newbob.Loss(cross_entropy(batch["x"], batch["y"]))})


def plain_loop(threads: int | None) -> Callable[[], float]:
    """A function that trains an epoch as a TensorFlow 1 script does, and gives its mean loss."""
    (x, y), rng = examples(EXAMPLES), np.random.default_rng(0)
    with tf.Graph().as_default():
        inputs, labels = (
            tf1.placeholder(tf.float32, [None, INPUTS]),
            tf1.placeholder(tf.int64, [None]),
        )
        loss = tf.reduce_mean(cross_entropy(inputs, labels))
        step = tf1.train.AdamOptimizer(RATE).minimize(loss)
        config = tf1.ConfigProto()
        config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = threads or 0
        session = tf1.Session(config=config)
        session.run(tf1.global_variables_initializer())

    def epoch() -> float:
        batches = rng.permutation(EXAMPLES).reshape(-1, BATCH_SIZE)
        losses = [session.run([loss, step], {inputs: x[i], labels: y[i]})[0] for i in batches]
        return float(np.mean(losses))

    return epoch


def epoch_seconds(
    params: newbob.Params, folder: Path, between: Callable[[], object] = lambda: None
) -> list[float]:
    """Train, and time everything from each epoch's hook to the next, but for `between`."""
    marks = []

    def hook(_: newbob.Epoch) -> None:
        marks.append(time.perf_counter())
        between()
        marks.append(time.perf_counter())

    with contextlib.redirect_stdout(io.StringIO()):
        newbob.train(params, folder, hook)
    return np.diff(marks)[1::2].tolist()


def beside_the_plain_loop(params: newbob.Params, folder: Path) -> None:
    """Print the first table."""
    plain_epoch, plain, losses = plain_loop(params.threads), [], []

    def take_turn() -> None:
        began = time.perf_counter()
        losses.append(plain_epoch())
        plain.append(time.perf_counter() - began)

    ours = epoch_seconds(params, folder, take_turn)
    our_loss = RunFolder(folder).history()[-1]["train_loss"]
    print("| loop | epoch, s | range, s | last training loss |\n|---|---|---|---|")
    for name, times, loss in (("newbob", ours, our_loss), ("feed_dict", plain[1:], losses[-1])):
        median = statistics.median(times)
        print(f"| {name} | {median:.2f} | {min(times):.2f}–{max(times):.2f} | {loss:.3f} |")


def after_a_history(params: newbob.Params, folder: Path, rows: int) -> float:
    """The mean seconds of a one-step epoch. The history gets its `rows` by repeating one."""
    params = dataclasses.replace(params, steps_per_epoch=1, max_epochs=1)
    epoch_seconds(params, folder)
    store = RunFolder(folder).checkpoints
    checkpoint = store.latest()
    assert checkpoint
    history = checkpoint.state.history
    history += [history[1] | {"epoch": epoch} for epoch in range(2, rows)]
    store.save(checkpoint, params)
    params = dataclasses.replace(params, max_epochs=2 + SHORT_EPOCHS)
    return statistics.mean(epoch_seconds(params, folder))


def main() -> None:
    """Measure, and print."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=7, help="timed epochs; 0 skips the table")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--rows", type=int, nargs="*", default=[5, 2000], help="of the history")
    flags = parser.parse_args()
    params = newbob.Params(
        model=Classifier,
        batch_size=BATCH_SIZE,
        learning_rate=RATE,
        schedule="constant",
        max_epochs=1 + flags.epochs,  # the first one prepares the graph
        threads=flags.threads,
    )
    with tempfile.TemporaryDirectory(prefix="newbob-") as scratch:
        if flags.epochs:
            beside_the_plain_loop(params, Path(scratch, "small"))
        print("\n| rows of history | epoch, ms |\n|---|---|")
        for rows in flags.rows:
            seconds = after_a_history(params, Path(scratch, f"rows{rows}"), rows)
            print(f"| {rows} | {seconds * 1e3:.1f} |")


if __name__ == "__main__":
    main()
