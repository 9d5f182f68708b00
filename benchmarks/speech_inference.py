"""Waiting, speed, memory and block-wise quality of --infer, beside RNNoise and noisereduce.

    python -m benchmarks.speech_inference RUN DATA [--minutes 10] [--parts PART...]

RUN is a trained speech run. DATA holds clean/ and noise/, which are mixed at 5 dB. The part `peers`
installs them into build/speech_peers.
"""

import argparse
import dataclasses
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

import newbob
from benchmarks.speech_peers import PEERS, ROOT, run_peer
from newbob.data.speech.audio import AUDIO_SUFFIXES, read_mono
from newbob.utils.files import find_files
from newbob.utils.inference.job import InferenceJob

RATE = 16000
SNR_DB = 5
SCENE_SECONDS = 45  # then the noise changes
CLIP_SECONDS = (2, 6)
REPEATS = 3
LOADING = (
    "from newbob.utils import runtime; runtime.configure_tensorflow(onednn=True); "
    "runtime.import_tensorflow()"
)


def write_mixture(data: Path, minutes: float, folder: Path) -> tuple[Path, Path]:
    """Write one long noisy recording and its clean speech, each in a folder of its own."""
    rng = np.random.default_rng(0)
    speeches, noises = (find_files(data / name, AUDIO_SUFFIXES) for name in ("clean", "noise"))
    paths = folder / "noisy" / "long.wav", folder / "clean" / "long.wav"
    for path in paths:
        path.parent.mkdir(parents=True)
    total = round(minutes * 60 * RATE)
    with (
        soundfile.SoundFile(paths[0], "w", RATE, 1) as noisy_file,
        soundfile.SoundFile(paths[1], "w", RATE, 1) as clean_file,
    ):
        for start in range(0, total, SCENE_SECONDS * RATE):
            size = min(SCENE_SECONDS * RATE, total - start)
            clean = np.zeros(0)
            while len(clean) < size:
                clean = np.append(clean, read_mono(speeches[rng.integers(len(speeches))], RATE))
            clean = 0.03 * clean[:size] / clean[:size].std()
            noise = np.resize(read_mono(noises[rng.integers(len(noises))], RATE), size)
            noisy_file.write(clean + noise * clean.std() / noise.std() / 10 ** (SNR_DB / 20))
            clean_file.write(clean)
    return paths


def write_clips(recording: Path, folder: Path) -> None:
    """Cut `recording` into short clips of many lengths."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    with soundfile.SoundFile(recording) as file:
        while len(clip := file.read(int(rng.uniform(*CLIP_SECONDS) * RATE))):
            soundfile.write(folder / f"{file.tell()}.wav", clip, RATE)


def memory(run: Path, data: Path, minutes: float, scratch: Path) -> None:
    """The peak resident memory of the whole command, on a short and a ten times longer file."""
    print("\n| recording, min | peak memory, MB | ratio |\n|---|---|---|")
    peaks = []
    for length in (0.3 * minutes, 3 * minutes):
        noisy, _ = write_mixture(data, length, scratch / f"{length:g}")
        arguments = ["--infer", noisy, "--run-dir", run, "--output", scratch / "out"]
        command = [str(each) for each in (sys.executable, ROOT / "main.py", *arguments)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit("--infer failed: see its message above.")
        peaks.append(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
        print(f"| {length:g} | {peaks[-1] / 1e6:.0f} | {peaks[-1] / peaks[0]:.2f} |", flush=True)


def waiting(run: Path, data: Path, minutes: float, scratch: Path) -> None:
    """The whole command on one clip, beside a process that only loads TensorFlow as it does."""
    noisy, _ = write_mixture(data, statistics.mean(CLIP_SECONDS) / 60, scratch)
    copy = shutil.copytree(run, scratch / "run", ignore=shutil.ignore_patterns("cache", "infer"))
    arguments = ["--infer", noisy, "--run-dir", copy]  # with its plots, samples and report
    commands = {"loading TensorFlow": ["-c", LOADING], "one clip": [ROOT / "main.py", *arguments]}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(REPEATS):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *command], stdout=subprocess.DEVNULL, check=True)
            times[name].append(time.perf_counter() - start)
    loading, whole = map(statistics.median, times.values())
    print(f"\n| {' | '.join(commands)} | added |\n|---|---|---|")
    print(f"| {loading:.2f} s | {whole:.2f} s | {whole - loading:.2f} s |")


def speed(run: Path, data: Path, minutes: float, scratch: Path) -> None:
    """Seconds of audio a second, from file to file, after loading the model and one warm-up."""
    folders = _long_and_short(data, minutes, scratch)
    with newbob.load(run) as predictor:
        # The report's plots and samples cost the same for any amount of audio.
        predictor.params = dataclasses.replace(predictor.params, spectra_plots=0, audio_samples=0)

        def seconds(folder: Path) -> float:
            with tempfile.TemporaryDirectory(dir=scratch) as output:
                job = InferenceJob(predictor, [folder], Path(output), None, scratch)
                start = time.perf_counter()
                predictor.params.model.infer(job)
                return time.perf_counter() - start

        rounds = [[seconds(folder) for folder in folders] for _ in range(1 + REPEATS)]
    _print_speeds({"newbob": np.median(rounds[1:], axis=0).tolist()}, minutes)


def peers(run: Path, data: Path, minutes: float, scratch: Path) -> None:
    """The same for other programs."""
    folders = _long_and_short(data, minutes, scratch)
    rows = {name: [run_peer(name, each, scratch / name) for each in folders] for name in PEERS}
    _print_speeds(rows, minutes)


def _long_and_short(data: Path, minutes: float, scratch: Path) -> tuple[Path, Path]:
    noisy, _ = write_mixture(data, minutes, scratch)
    write_clips(noisy, scratch / "clips")
    return noisy.parent, scratch / "clips"


def _print_speeds(rows: dict[str, list[float]], minutes: float) -> None:
    print(f"\n| × real time | one file of {minutes:g} min | the same as short clips | share |")
    print("|---|---|---|---|")
    for name, (long, short) in rows.items():
        speeds = " | ".join(f"{60 * minutes / each:.0f}" for each in (long, short))
        print(f"| {name} | {speeds} | {long / short:.0%} |")


def blocks(run: Path, data: Path, minutes: float, scratch: Path) -> None:
    """SI-SDR with the run's own blocks, and with one block that holds the whole recording."""
    noisy, clean = write_mixture(data, 0.3 * minutes, scratch)
    print(f"\n| {0.3 * minutes:g} min | SI-SDR, dB |\n|---|---|")
    with newbob.load(run) as predictor:
        own = dataclasses.replace(predictor.params, scores=("si_sdr",))
        whole = dataclasses.replace(own, block_seconds=60 * minutes + own.block_seconds)
        for name, params in [("in blocks", own), ("in one piece", whole)]:
            predictor.params = params
            job = InferenceJob(predictor, [noisy], scratch / "out", clean, scratch)
            params.model.infer(job)
            print(f"| {name} | {job.scores['input']['model']['si_sdr']:.3f} |")


# Memory comes first: a child's peak starts from its parent's size, which TensorFlow would swell.
PARTS = {"memory": memory, "waiting": waiting, "speed": speed, "peers": peers, "blocks": blocks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--minutes", type=float, default=10, help="of the timed audio; other lengths scale with it"
    )
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    arguments = parser.parse_args()
    for name, part in PARTS.items():
        if name in arguments.parts:
            with tempfile.TemporaryDirectory() as scratch:
                part(arguments.run, arguments.data, arguments.minutes, Path(scratch))


if __name__ == "__main__":
    main()
