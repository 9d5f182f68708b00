"""A trained causal model as users run it: in a pipe, and frame by frame in onnxruntime."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import newbob
from newbob.main import main

FFT, HOP = 128, 64
PARAMS = f"""
from newbob.models.speech import BandNet, SpeechParams

PARAMS = SpeechParams(
    model=BandNet, network="UNIGRU", rnn_layers=1, rnn_size=4, fft_size={FFT}, hop_size={HOP},
    input_type="lognorm", input_mean="running", demo_speakers=4, clip_seconds=0.1,
    band_encoder_size=3, rumble_cut_db=10,
    batch_size=2, examples_per_epoch=4, validation_examples=0, max_epochs=1, learning_rate=0.2,
)
"""
SAMPLES = (np.random.default_rng(0).integers(-9000, 9000, 3001) * np.hanning(3001)).astype("<i2")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("causal")
    (folder / "tiny.py").write_text(PARAMS)
    assert main(["--params", str(folder / "tiny.py"), "--run-dir", str(folder / "run")]) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def offline(run):
    with newbob.load(run) as model:
        result = model.predict(noisy=SAMPLES[None] / 32768)
    assert result["mask"].std(axis=1).max() > 0.01  # or a lost state would not show
    return result["enhanced"][0]


def test_training_logs_the_latency(run):
    assert "a second. It is causal, with a latency of 16 ms." in (run / "train.log").read_text()


@pytest.mark.slow
def test_a_pipe_answers_before_its_input_ends_and_equals_the_offline_result(root, run, offline):
    command = [sys.executable, root / "main.py", "--infer", "-", "--run-dir", run]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        watchdog = threading.Timer(300, process.kill)  # held-back output would block for ever
        watchdog.start()
        try:
            process.stdin.write(SAMPLES[:1000].tobytes())
            process.stdin.flush()
            output = process.stdout.read(2 * (1000 - FFT))
            process.stdin.write(SAMPLES[1000:].tobytes())
            process.stdin.close()
            output += process.stdout.read()
            log = process.stderr.read().decode()
        finally:
            watchdog.cancel()
    assert process.returncode == 0 and "latency is 16 ms" in log, log
    np.testing.assert_allclose(np.frombuffer(output, "<i2"), 32768 * offline, atol=0.6)


@pytest.mark.slow
def test_the_streaming_onnx_model_frame_by_frame_equals_the_offline_result(cli, run, offline):
    pytest.importorskip("tf2onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    cli("--export", "onnx", "--run-dir", run)
    session = onnxruntime.InferenceSession(run / "export" / "model_streaming.onnx")
    state = {
        each.name: np.zeros((1, each.shape[1]), np.float32)
        for each in session.get_inputs()
        if each.name.startswith("state_")
    }
    delay = FFT - HOP
    audio = np.pad(SAMPLES / np.float32(32768), (0, delay + -(len(SAMPLES) + delay) % HOP))
    outputs, hops = ["enhanced", *(f"next_{name}" for name in state)], []
    for hop in audio.reshape(-1, 1, HOP):
        enhanced, *values = session.run(outputs, {"noisy": hop, **state})
        state = dict(zip(state, values, strict=True))
        hops.append(enhanced[0])
    streamed = np.concatenate(hops)[delay : delay + len(SAMPLES)]
    np.testing.assert_allclose(streamed, offline, atol=1e-5)


def test_an_export_names_the_streaming_graph_of_another_model(cli, train):
    train("plain", max_epochs=1)
    Path("out/savedmodel_streaming").mkdir(parents=True)
    done = cli("--export", "savedmodel", "--run-dir", "plain", "--output", "out")
    assert "savedmodel_streaming is another model's" in done.out + done.err
