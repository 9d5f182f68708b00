"""The models that ship in the package."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import newbob
from newbob.params.speech import denoiser, denoiser_live
from newbob.utils.inference.pretrained import FOLDER, pretrained_names
from newbob.utils.inference.trained import open_trained
from newbob.utils.params.stored import differences, to_json
from newbob.utils.runs.h5_model import read_h5

EXPERIMENTS = {"denoiser": denoiser.PARAMS, "denoiser_live": denoiser_live.PARAMS}
EACH = pytest.mark.parametrize("name", EXPERIMENTS)
HISS = np.random.default_rng(0).normal(0, 0.03, 32000).astype(np.float32)


def decibels(wave):
    return 10 * np.log10(np.mean(np.square(wave)))


def high_band(wave, rate=48000):
    spectrum = np.fft.rfft(wave)
    return np.fft.irfft(spectrum * (np.fft.rfftfreq(len(wave), 1 / rate) > 8000), len(wave))


@EACH
def test_a_model_is_small_and_comes_from_its_params_file(name):
    assert pretrained_names() == list(EXPERIMENTS)
    file = FOLDER / f"{name}.h5"
    assert file.stat().st_size <= 3e6
    assert not differences(to_json(open_trained(file).params), EXPERIMENTS[name])
    assert '"/' not in json.dumps(read_h5(file)[0]), "a path of the machine that trained it"


@EACH
def test_real_pairs_improve_in_every_score(name, cli, real_data):
    pairs = real_data / "speech/paired_test"
    cli("--infer", pairs / "noisy", "--reference", pairs / "clean", "--model", name)
    scores = json.loads(Path("infer/scores.json").read_text())["input"]
    for score, gain in {"pesq": 0.6, "stoi": 0.03, "si_sdr": 8}.items():
        assert scores["model"][score] > scores["noisy"][score] + gain


@EACH
def test_the_high_band_stays_in_speech_and_falls_in_pauses(name, cli, real_data):
    file = sorted((real_data / "speech_48k/clean").rglob("*.flac"))[0]
    speech, rate = soundfile.read(file)
    soundfile.write("speech.wav", speech, rate, "FLOAT")
    pause = np.random.default_rng(0).normal(0, speech.std() / 5, 2 * rate)
    soundfile.write("pause.wav", np.hstack([speech + np.resize(pause, len(speech)), pause]), rate)
    cli("--infer", "speech.wav", "pause.wav", "--model", name, "--output", "out")
    kept = soundfile.read("out/speech.wav")[0]
    assert decibels(high_band(kept)) == pytest.approx(decibels(high_band(speech)), abs=3)
    rest = soundfile.read("out/pause.wav")[0][-rate:]
    assert decibels(high_band(rest)) < decibels(high_band(pause)) - 15


@EACH
def test_noise_without_speech_is_muted(name):
    hiss = np.resize(HISS, 160000)
    with newbob.load(name) as model:
        assert decibels(model.predict(noisy=hiss[None])["enhanced"]) < decibels(hiss) - 15


@EACH
def test_neither_silence_nor_a_low_level_switches_a_model_off(name):
    muted = np.concatenate([np.zeros(8000), HISS, np.zeros(16000), HISS], dtype=np.float32)
    with newbob.load(name) as model:
        loud, quiet = model.predict(noisy=np.stack([muted, muted / 50]))["enhanced"]
    for start in (8000, 56000):
        assert decibels(loud[start : start + 8000]) < decibels(HISS) - 15
    assert decibels(50 * quiet) == pytest.approx(decibels(loud), abs=4)


def test_the_length_of_a_mute_does_not_matter():
    def around_a_mute(hops):
        noisy = np.concatenate([HISS, np.zeros(256 * hops, np.float32), HISS[::-1]])
        enhanced = model.predict(noisy=noisy[None])["enhanced"][0]
        return np.concatenate([enhanced[: len(HISS)], enhanced[-len(HISS) :]])

    with newbob.load("denoiser") as model:
        short, long = around_a_mute(100), around_a_mute(400)
    np.testing.assert_allclose(long, short, atol=1e-3 * np.abs(short).max())


@EACH
def test_the_rumble_cut_sets_the_gain_of_the_lowest_frequencies_alone(name, cli):
    tones = np.sin(2 * np.pi * np.outer([3, 1000], np.arange(32000) / 16000))
    soundfile.write("tones.wav", 0.1 * tones.sum(0) + HISS, 16000, "FLOAT")
    cli("--infer", "tones.wav", "--model", name, "--output", "out", rumble_cut_db=6.02)
    low, high = tones @ soundfile.read("out/tones.wav")[0] / 16000
    assert low == pytest.approx(0.05, abs=0.003)
    assert abs(high) < 0.03


def test_the_cards_links_lead_to_files_that_are_installed():
    links = re.findall(r"\]\(([^)#]+)", (FOLDER / "README.md").read_text("utf-8"))
    assert links and all(each.endswith(".py") and (FOLDER / each).is_file() for each in links)


@pytest.mark.slow
def test_the_live_model_works_in_a_pipe_as_in_python(root, tmp_path):
    samples = np.round(HISS * 32768).astype("<i2")
    command = [sys.executable, root / "main.py", "--infer", "-", "--model", "denoiser_live"]
    done = subprocess.run(
        command, input=samples.tobytes(), stdout=subprocess.PIPE, cwd=tmp_path, check=True
    )
    with newbob.load("denoiser_live") as model:
        expected = model.predict(noisy=samples[None] / 32768)["enhanced"][0]
    np.testing.assert_allclose(np.frombuffer(done.stdout, "<i2"), 32768 * expected, atol=1)
    assert decibels(expected) < decibels(HISS) - 10
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_model_starts_a_run_and_exports(cli):
    small = {"demo_speakers": 8, "validation_examples": 2, "batch_size": 1, "clip_seconds": 0.5}
    small |= {"steps_per_epoch": 1, "max_epochs": 1, "learning_rate": 1e-9}
    finish = "params/speech/denoiser_finish.py"
    cli("--params", finish, "--run-dir", "run", init_from="denoiser", **small)
    cli("--export", "h5", "--model", "denoiser", "--output", "out")
    shipped = read_h5(FOLDER / "denoiser.h5")[1]
    for other in (Path("run"), *Path("out").glob("*.h5")):
        weights = open_trained(other).weights
        assert weights.keys() == shipped.keys()
        for name, value in shipped.items():
            np.testing.assert_allclose(weights[name], value, atol=1e-5)
    assert len(list(Path("out").glob("*.h5"))) == 1


def test_messages_name_the_shipped_models(cli):
    soundfile.write("talk.wav", HISS, 16000)
    assert "--model denoiser or" in cli("--infer", "talk.wav", status=2).err
    assert "denoiser_live" in cli("--infer", "talk.wav", "--model", "denoser", status=2).err
    assert "--infer INPUT" in cli("--infer", "--model", "denoiser", status=2).err
    assert [path.name for path in Path().iterdir()] == ["talk.wav"]


def test_a_users_run_of_the_same_name_comes_first(train):
    train("denoiser", max_epochs=1)
    assert open_trained(Path("denoiser")).params.max_epochs == 1


def test_a_folder_of_results_is_no_model_but_one_of_weights_is_not_passed_over(cli):
    soundfile.write("talk.wav", HISS, 16000)
    cli("--infer", "talk.wav", "--model", "denoiser", "--output", "denoiser")
    Path("denoiser/mine.h5").touch()
    assert "denoiser" in cli("--infer", "talk.wav", "--model", "denoiser", status=2).err
