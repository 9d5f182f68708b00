"""oneDNN is on by default, stays as a run began, and changes no result beyond rounding."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import newbob
from newbob import ArraySource, Corpus, Loss, Model, Outputs, Params, Predictor
from newbob.utils import runtime
from newbob.utils.tf_internals import uses_onednn

tf1 = tf.compat.v1
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")


class Detector(Model):
    """Looks only at the images whose corner is not negative, of which a batch may have none."""

    @classmethod
    def load_data(cls, params, cache):
        images = np.ones([4, 6, 6, 2], np.float32) * np.float32([1, 1, -1, -1])[:, None, None, None]
        return Corpus(ArraySource(x=images), ArraySource(x=images), synthetic=True)

    def inputs(self):
        return {"x": tf.TensorSpec([None, 6, 6, 2])}

    def build(self, batch):
        found = tf.boolean_mask(batch["x"], ~(batch["x"][:, 0, 0, 0] < 0))
        maps = tf.nn.conv2d(found, tf1.get_variable("kernel", [3, 3, 2, 8]), 2, "SAME")
        plain = tf.nn.conv2d(found, tf.ones([3, 3, 2, 8]), 2, "SAME")
        maps = tf.nn.relu(tf.nn.bias_add(maps, tf1.get_variable("bias", [8])))
        loss = tf.reduce_sum(tf.nn.max_pool2d(maps, 2, 2, "SAME"))
        return Outputs({"size": Loss(loss)}, predictions={"maps": maps, "plain": plain})


PARAMS = Params(model=Detector, batch_size=2, batch_order="in_order", max_epochs=1)


def test_a_batch_without_rows_trains_and_keeps_its_shape(tmp_path):
    result = newbob.train(PARAMS, tmp_path / "run")
    assert (result.history[1]["steps"], result.history[1]["skipped_steps"]) == (2, 0)
    predicted = result.model.predict(x=-np.ones([1, 6, 6, 2]))
    assert predicted["maps"].shape == predicted["plain"].shape == (0, 3, 3, 8)


def test_a_relu_does_not_hide_weights_that_are_not_a_number():
    weights = {"kernel": np.full([3, 3, 2, 8], np.nan, np.float32), "bias": np.zeros(8, np.float32)}
    with Predictor(PARAMS, {}, weights) as model:
        assert np.isnan(model.predict(x=np.ones([1, 6, 6, 2]))["maps"]).all()


def test_a_process_that_cannot_follow_the_run_is_refused(train, monkeypatch):
    folder, _ = train(max_epochs=1)
    record = folder.record()
    assert record["onednn"] is uses_onednn()
    folder.record_file.write_text(json.dumps(record | {"onednn": not uses_onednn()}))
    monkeypatch.setattr(runtime, "USER_SET_ONEDNN", False)
    _, shown = train(max_epochs=2, status=2)
    assert f"Start Python with {runtime.ONEDNN}={int(not uses_onednn())}." in shown
    assert len(folder.history()) == 2


@pytest.mark.slow
def test_a_run_keeps_its_choice_until_the_user_makes_another(root, toy, tmp_path):
    def start(run, epochs, choice=None):
        command = [sys.executable, root / "main.py", "--params", toy, "--run-dir", run]
        environment = {k: v for k, v in os.environ.items() if k != runtime.ONEDNN}
        return subprocess.check_output(
            [*command, "--set", f"max_epochs={epochs}"],
            cwd=tmp_path,
            env=environment | ({runtime.ONEDNN: choice} if choice else {}),
            stderr=subprocess.STDOUT,
            text=True,
        )

    assert "oneDNN is on." in start("usual", 1)
    assert "oneDNN is off." in start("run", 1, "0")
    continued = start("run", 2)
    assert "oneDNN is off." in continued and "other rounding" not in continued
    changed = start("run", 3, "1")
    assert "oneDNN is on." in changed and "other rounding" in changed
