"""--script, end to end. Each run is a process, so one script shows many things."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from newbob.models.tf1.scripts.imports import is_own

HERE = Path(__file__).parent
NETWORKS = ["bidirectional", "wrapped_stack", "static", "slim_network"]

TRAIN = f"""
import collections, json, signal, sys
import numpy as np
import tensorflow as tf
import library, utils
from tensorflow.python.ops import control_flow_ops
from tensorflow.python.platform import flags

sys.path += [{str(HERE)!r}, {str(HERE / "old_libraries")!r}]
import calls, networks

flags.DEFINE_integer("output", 0, "A name that newbob has too.")
flags.DEFINE_string("log_dir", "ours", "A name that absl has too.")
tf.disable_v2_behavior()
seen = dict(argv=sys.argv, version=tf.__version__, utils=utils.OURS, library=library.SEES)
seen["signals"] = [signal.getsignal(signal.SIGTERM) == signal.SIG_DFL, collections.Mapping.__name__]

def queues():
    number = tf.train.input_producer([1.0, 2.0, 3.0], num_epochs=1, shuffle=False).dequeue()
    total = tf.Variable(0.0)
    add = tf.assign_add(total, number)
    supervisor = tf.train.Supervisor(logdir="supervised", save_summaries_secs=0)
    with supervisor.managed_session() as session:
        while True:
            seen["queue"] = float(session.run(add))

def monitored():
    w = tf.get_variable("w", initializer=[8.0])
    step = tf.train.get_or_create_global_step()
    descend = tf.train.GradientDescentOptimizer(0.25).minimize(w * w, step)
    size, shifted = w.shape[0].value, w
    shifted += 1
    doubled = control_flow_ops.while_loop(lambda x: x < 5, lambda x: 2 * x, [1])
    with tf.train.MonitoredTrainingSession(checkpoint_dir="monitored") as session:
        for _ in range(2):
            session.run(descend)
        seen["monitored"] = [size, float(session.run(shifted)[0]), int(session.run(doubled))]

def inside_a_loop():
    x, gru = tf.random.stateless_normal([4, 3, 6], [0, 0]), tf.nn.rnn_cell.GRUCell(6)
    outside = tf.nn.dynamic_rnn(gru, x, dtype=tf.float32)[0]
    inside = tf.map_fn(lambda x: tf.nn.dynamic_rnn(gru, x, dtype=tf.float32)[0], x[None])
    gap = tf.gradients(outside, x)[0] - tf.gradients(inside, x)[0]
    with tf.Session() as session:
        tf.global_variables_initializer().run()
        seen["gap"] = float(np.abs(session.run(gap)).max())

def python_loop():
    x, cell = tf.random.stateless_normal([5, 2, 128], [0, 0]), tf.nn.rnn_cell.BasicRNNCell(128)
    state = cell.zero_state(2, tf.float32)
    for step in range(5):
        state = cell(x[step], state)[1]
    looped = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32, time_major=True)[1]
    ours, theirs = (tf.train.AdamOptimizer().compute_gradients(y)[0][0] for y in (state, looped))
    rows = [op.inputs[0].shape[0].value for op in x.graph.get_operations() if op.type == "MatMul"]
    with tf.Session() as session:
        tf.global_variables_initializer().run()
        seen["python_loop"] = [rows.count(10), float(np.abs(session.run(ours - theirs)).max())]

def main(rest):
    seen["flags"] = [flags.FLAGS.output, rest[1:], flags.FLAGS.log_dir]
    for part in (queues, monitored, inside_a_loop, python_loop):
        with tf.Graph().as_default():
            part()
    for name in {NETWORKS}:
        with tf.Graph().as_default() as graph, tf.Session() as session:
            built = networks.build(name)
            tf.train.Saver().restore(session, {str(HERE / "recorded")!r} + "/" + name)
            np.savez(name, **networks.values(session, *built))
            seen[name] = sum(op.type == "NewbobRecurrent" for op in graph.get_operations())
    np.savez("calls", *calls.results())
    tf.logging.set_verbosity(tf.logging.INFO)
    tf.logging.info("The script's own log.")
    print(json.dumps(seen))
    return 7

if __name__ == "__main__":
    tf.app.run()
"""
LIBRARY = """
import numpy, tensorflow
SEES = [tensorflow.__name__, tensorflow.__version__[0], numpy.float is float]
"""
ARGUMENTS = ["--output", "5", "--", "--script", "--help"]


def start(folder, files, *words):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    path = os.pathsep.join([str(folder / "site-packages"), os.environ.get("PYTHONPATH", "")])
    return subprocess.Popen(
        [sys.executable, HERE.parents[2] / "main.py", *words],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path.rstrip(os.pathsep)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run(folder, files, *words):
    process = start(folder, files, *words)
    out, err = process.communicate()
    return process.returncode, out, err


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The folder of a finished script, what the script saw, and its standard error."""
    folder = tmp_path_factory.mktemp("project")
    files = {
        "code/train.py": TRAIN,
        "code/utils.py": "import tensorflow.contrib.slim as slim\nOURS = slim.__name__",
        "site-packages/library.py": LIBRARY,
    }
    status, out, err = run(folder, files, "--script", "code/train.py", *ARGUMENTS)
    assert status == 7, err
    return folder, json.loads(out), err


def test_arguments_flags_signals_and_the_log_are_the_scripts(project):
    _, seen, err = project
    assert seen["argv"] == ["code/train.py", *ARGUMENTS]
    output, rest, log_dir = seen["flags"]
    assert (output, rest[-2:], log_dir) == (5, ["--script", "--help"], "ours")
    assert seen["signals"] == [True, "Mapping"]
    assert "The script's own log." in err and "deprecated" not in err


def test_a_cell_in_a_python_loop_gets_its_gradient_from_one_product(project):
    products, error = project[1]["python_loop"]
    assert products == 1 and error < 1e-4


def test_the_project_gets_tensorflow_1_and_libraries_the_real_one(project):
    _, seen, _ = project
    assert (seen["version"], seen["utils"]) == ("1.15.5", "newbob.models.tf1.contrib.slim")
    assert seen["library"] == ["tensorflow", "2", True]


def test_queues_supervisors_and_monitored_sessions_work(project):
    folder, seen, _ = project
    assert seen["queue"] == 1 + 2 + 3
    assert seen["monitored"] == [1, 8 / 2 / 2 + 1, 8]
    assert (folder / "monitored/model.ckpt-2.index").exists()
    assert seen["gap"] < 1e-5


def assert_alike(file, recorded, rtol, atol):
    with np.load(file) as found, np.load(recorded) as expected:
        assert sorted(found) == sorted(expected)
        for key in expected:
            np.testing.assert_allclose(found[key], expected[key], rtol, atol, err_msg=key)
            assert (found[key].dtype, found[key].shape) == (
                expected[key].dtype,
                expected[key].shape,
            )


@pytest.mark.parametrize("name", NETWORKS)
def test_a_saver_continues_from_a_checkpoint_of_tf115_as_that_did(project, name):
    assert_alike(project[0] / f"{name}.npz", HERE / "recorded" / f"{name}.npz", 0, 1e-4)


def test_the_kernel_runs_although_the_script_disables_v2_behaviour(project):
    _, seen, err = project
    assert seen["bidirectional"] > 0 and "fused kernel" in err


def test_removed_numpy_and_scipy_names_give_what_they_gave(project):
    assert_alike(project[0] / "calls.npz", HERE / "old_libraries/recorded.npz", 1e-6, 0)


@pytest.mark.parametrize(
    ("file", "home", "own"),
    [
        ("beside/ops.py", "code", True),
        ("code/env/site-packages/library.py", "code", False),
        ("target/library/ops.py", "code", False),
        ("site-packages/project/ops.py", "site-packages/project", True),
        ("site-packages/library/ops.py", "site-packages/project", False),
        (json.__file__, "code", False),
        (HERE.parents[2] / "models/tf1/nn.py", HERE.parents[3], False),
    ],
)
def test_which_files_are_the_projects_own(tmp_path, monkeypatch, file, home, own):
    (tmp_path / "target/library-1.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "target")
    assert is_own(str(tmp_path / file), tmp_path / home) == own


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "status", "parts"),
    [
        ("\nprint 'hello'", 2, ["model.py, line 2: this is not Python 3", "fissix --write"]),
        ("import tensorflow as tf\ntf.contrib.absent", 2, ["line 2: tf.contrib.absent", "--check"]),
        ("import tensorflow.contrib.absent", 2, ["line 1: No module named 'tensorflow.contrib.a"]),
        ("open('absent')", 1, ["Traceback", 'model.py", line 1', "FileNotFoundError"]),
    ],
)
def test_what_newbob_lacks_gets_one_line_and_other_errors_their_traceback(
    tmp_path, source, status, parts
):
    found, _, err = run(tmp_path, {"a.py": "import model", "model.py": source}, "--script=a.py")
    assert found == status and all(part in err for part in parts), err
    assert "imports.py" not in err and (status == 1 or len(err.splitlines()) == 1)


@pytest.mark.slow
def test_a_module_runs_on_plain_loops_until_a_signal_ends_it(tmp_path):
    source = """
import sys, time
from .model import tf
tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(2), tf.ones([1, 2, 2]), dtype=tf.float32)
print(sys.argv[1:], "Newbob" in str(tf.get_default_graph().as_graph_def()), flush=True)
time.sleep(600)
"""
    files = {"pack/train.py": source, "pack/model.py": "import tensorflow.compat.v1 as tf"}
    words = ["--set", "compile_loops=False", "--script", "-m", "pack.train", "-x"]
    with start(tmp_path, files, *words) as process:
        line = process.stdout.readline()
        process.terminate()
        assert line == "['-x'] False\n", process.stderr.read()
    assert process.returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--script", "expected one argument"),
        ("--script absent.py", "There is no script absent.py"),
        ("--script -m", "Name the module"),
        ("--script -m absent.train", "There is no module absent"),
        ("--set seed=1 --script a.py", "--set seed=1 does not apply to a script"),
        ("--params p.py --script a.py", "neither --params nor --run-dir"),
        ("--prepare --script a.py", "not allowed with"),
    ],
)
def test_mistakes_on_the_command_line(cli, words, message):
    assert message in cli(*words.split(), status=2).err
