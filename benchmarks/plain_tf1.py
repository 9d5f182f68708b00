"""Compare newbob.train with a plain TF1 loop on the same network, in CPU time and peak memory.

    python -m benchmarks.plain_tf1 [embedding] [memory] [start-up] [--weights MILLIONS]

The plain loop runs on the same TensorFlow. It feeds its batches, validates before and after each
epoch, and saves with a Saver. It does not clip, check for finite values, or keep a best copy.
Each measurement has a process of its own.
"""

import argparse
import contextlib
import dataclasses
import io
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import newbob
from newbob.utils.runtime import configure_tensorflow, import_tensorflow

SIDES = ("newbob", "plain")
#: 2,048 x 2,048 weights are 4.2 million a layer.
WIDTH = 2048


def train_with_newbob(params: Any, folder: str) -> list[float]:
    """The CPU seconds of a step, in each epoch."""
    seconds = []

    def loop(run: newbob.Run) -> None:
        while not run.is_over():
            rates, began = run.state.schedule.rates, time.process_time()
            for step in run.steps():
                run.count(run.session.step(0, step, rates))
            seconds.append((time.process_time() - began) / run.state.position.steps)
            validation = run.validate()
            run.state.schedule = newbob.judge(run.state.schedule, validation.losses, params)
            # Both branches of the real loop, since either may need the most memory.
            if run.state.epoch % 2:
                run.keep_as_best(validation)
            else:
                run.session.restore(run.best)
            run.commit_epoch(rates, validation)

    with contextlib.redirect_stdout(io.StringIO()):
        newbob.train(dataclasses.replace(params, loop=loop), folder)
    return seconds


def train_plainly(params: Any, folder: str) -> list[float]:
    """The CPU seconds of a step, in each epoch."""
    import tensorflow as tf

    from benchmarks.networks_params import examples, logits_of

    tf1, seconds = tf.compat.v1, []
    train, validation = examples(params, params.examples, 0), examples(params, 32, 1)
    rule = tf1.train.AdagradOptimizer if params.optimizer == "adagrad" else tf1.train.AdamOptimizer
    with tf.Graph().as_default(), tf1.Session() as session:
        fed = {k: tf1.placeholder(v.dtype, [None, *v.shape[1:]]) for k, v in train.items()}
        logits = logits_of(fed["x"], params, training=True)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(fed["y"], logits))
        step, saver = rule(params.learning_rate).minimize(loss), tf1.train.Saver(max_to_keep=1)
        session.run(tf1.global_variables_initializer())
        session.run(loss, {fed[k]: v for k, v in validation.items()})
        for epoch in range(params.max_epochs):
            began, starts = time.process_time(), range(0, params.examples, params.batch_size)
            for start in starts:
                rows = slice(start, start + params.batch_size)
                session.run([loss, step], {fed[k]: v[rows] for k, v in train.items()})
            seconds.append((time.process_time() - began) / len(starts))
            session.run(loss, {fed[k]: v for k, v in validation.items()})
            saver.save(session, f"{folder}/model", epoch, write_meta_graph=False)
    return seconds


def measure_here(side: str, settings: dict[str, Any]) -> dict[str, float]:
    """Train in this process. The first epoch's steps count only if there is no other epoch."""
    configure_tensorflow(onednn=True)
    import_tensorflow()
    from benchmarks.networks_params import PARAMS

    params = dataclasses.replace(PARAMS, keep_checkpoints=0, **settings)
    with tempfile.TemporaryDirectory() as folder:
        steps = (train_with_newbob if side == "newbob" else train_plainly)(params, folder)
    return {
        "step": statistics.median(steps[1:] or steps),
        "seconds": time.process_time(),
        "bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }


def measure(side: str, **settings: Any) -> dict[str, float]:
    """`measure_here` in a new process."""
    command = [sys.executable, "-m", __spec__.name, "--here", side, json.dumps(settings)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def embedding() -> None:
    """Adagrad on a table of 64 columns, with 32 x 20 ids a batch."""
    for rows in (5_000, 500_000):
        settings = {"table_rows": rows, "optimizer": "adagrad", "examples": 16_000, "max_epochs": 4}
        ours, plain = (1000 * measure(side, **settings)["step"] for side in SIDES)
        print(
            f"Embedding of {rows:,} rows: {ours:.2f} CPU-ms a step, and {plain:.2f} in the plain "
            f"loop ({ours / plain:.2f} times)."
        )


def memory(millions: float) -> None:
    """The peak with Adam, above that of a tiny model."""
    layers = round(millions * 1e6 / WIDTH**2)
    weights, settings = layers * WIDTH**2, {"network": "dense", "examples": 64, "max_epochs": 2}
    for side in SIDES:
        empty = measure(side, **settings)["bytes"]
        peak = measure(side, **settings, layers=layers, width=WIDTH)["bytes"]
        print(
            f"Memory of {side} for {weights:,} weights: {peak / 1e9:.2f} GB, which is "
            f"{(peak - empty) / (4 * weights):.1f} times the weights above an empty run."
        )


def start_up() -> None:
    """A whole process that trains one step, on 1,001 small variables."""
    settings = {"network": "dense", "layers": 500, "width": 8, "examples": 32, "max_epochs": 1}
    ours, plain = (measure(side, **settings)["seconds"] for side in SIDES)
    print(
        f"Start-up with 1,001 variables: {ours:.1f} CPU-s, and {plain:.1f} in the plain loop "
        f"({ours / plain:.2f} times)."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="embedding|memory|start-up")
    parser.add_argument("--weights", type=float, default=50, help="millions, for the case memory")
    parser.add_argument("--here", nargs=2, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.here:
        print(json.dumps(measure_here(flags.here[0], json.loads(flags.here[1]))))
        return
    cases = {"embedding": embedding, "memory": lambda: memory(flags.weights), "start-up": start_up}
    if unknown := set(flags.cases) - cases.keys():
        parser.error(f"There is no case {unknown.pop()}.")
    for name in flags.cases or cases:
        cases[name]()


if __name__ == "__main__":
    main()
