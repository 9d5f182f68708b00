"""RNNoise and noisereduce, run on folders of mono WAV files in an environment of their own."""

import subprocess
import sys
import time
import venv
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).parent.parent
PACKAGES = ("pyrnnoise==0.4.5", "noisereduce==3.0.3", "soundfile")
RNNOISE_LAG_SECONDS = 0.02


def run_peer(name: str, source: Path, target: Path) -> float:
    """Enhance the files of `source` into `target`. Returns the seconds, start-up aside."""
    command = [_python(), "-m", "benchmarks.speech_peers", name, source, target]
    return float(subprocess.check_output([str(word) for word in command], cwd=ROOT))


def _python() -> Path:
    folder = ROOT / "build" / "speech_peers"
    python, marker = folder / "bin" / "python", folder / "+".join(PACKAGES)
    if not marker.exists():
        print(f"Installing {', '.join(PACKAGES)} into {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
        marker.touch()
    return python


def _rnnoise(noisy: np.ndarray, rate: int) -> np.ndarray:
    from pyrnnoise import RNNoise

    lag = round(RNNOISE_LAG_SECONDS * rate)
    padded = np.pad(noisy, (0, 2 * lag))
    pcm = np.clip(np.round(padded * 32768), -32768, 32767).astype(np.int16)
    frames = [frame[0] for _, frame in RNNoise(rate).denoise_chunk(pcm, partial=True)]
    return np.concatenate(frames)[lag : lag + len(noisy)] / 32768


def _noisereduce(noisy: np.ndarray, rate: int) -> np.ndarray:
    import noisereduce

    return noisereduce.reduce_noise(noisy, rate)


PEERS = {"RNNoise": _rnnoise, "noisereduce": _noisereduce}


def main() -> None:
    name, source, target = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    PEERS[name](np.random.default_rng(0).normal(0, 0.1, 16000), 16000)  # loads the library
    target.mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    for path in source.glob("*.wav"):
        noisy, rate = soundfile.read(path, dtype="float32")
        soundfile.write(target / path.name, PEERS[name](noisy, rate), rate)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
