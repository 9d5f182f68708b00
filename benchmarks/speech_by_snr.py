"""A trained speech run beside RNNoise, on test_oc at each SNR and on clean speech.

    python -m benchmarks.speech_by_snr RUN [--pairs 30]

The speech and noise are the run's own held-out data. Every pair is mixed at every SNR.
"""

import argparse
import dataclasses
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

import newbob
from benchmarks.speech_peers import run_peer
from newbob.utils.runtime import configure_tensorflow

SNRS = (0, 5, 10, 15, 20)
NAMES = {"pesq": "PESQ", "stoi": "STOI", "si_sdr": "SI-SDR, dB"}
SYSTEMS = ("input", "RNNoise", "newbob")


def compare(run: Path, pairs: int, scratch: Path) -> None:
    """Print the table."""
    from newbob.data.speech.corpus import load_test_sets
    from newbob.models.speech.inference.enhancer import Enhancer
    from newbob.models.speech.scores import score

    with newbob.load(run) as predictor:
        params = dataclasses.replace(
            predictor.params, test_snrs=SNRS, test_examples=pairs * len(SNRS)
        )
        rate = params.sample_rate
        clips = list(load_test_sets(params, scratch / "cache")["test_oc"])
        cases = [(f"{clip.snr:g} dB", clip.noisy, clip.clean) for clip in clips]
        cases += [("clean", clip.clean, clip.clean) for clip in clips if clip.snr == SNRS[-1]]
        (scratch / "in").mkdir()
        for index, (_, noisy, _) in enumerate(cases):
            soundfile.write(scratch / "in" / f"{index}.wav", noisy, rate, "FLOAT")
        run_peer("RNNoise", scratch / "in", scratch / "out")

        enhancer = Enhancer(predictor)
        results = defaultdict(list)
        for index, (condition, noisy, clean) in enumerate(cases):
            peer, _ = soundfile.read(scratch / "out" / f"{index}.wav")
            outputs = noisy, peer, enhancer.enhance_clip(noisy)
            values = [[score(name, clean, each, rate) for each in outputs] for name in NAMES]
            if np.isfinite(values).all():
                results[condition].append(values)

    print(f"Each cell: {' / '.join(SYSTEMS)}\n")
    print("| SNR | clips |", " | ".join(NAMES.values()), "|\n|---|---|---|---|---|")
    for condition, scored in results.items():
        cells = [" / ".join(f"{mean:.3f}" for mean in row) for row in np.mean(scored, axis=0)]
        print(f"| {condition} | {len(scored)} |", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("--pairs", type=int, default=30, help="pairs of speech and noise")
    arguments = parser.parse_args()
    configure_tensorflow(onednn=True)
    with tempfile.TemporaryDirectory() as scratch:
        compare(arguments.run, arguments.pairs, Path(scratch))


if __name__ == "__main__":
    main()
