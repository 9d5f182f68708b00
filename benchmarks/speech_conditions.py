"""PESQ of speech models under the conditions of real recordings.

    python -m benchmarks.speech_conditions PAIRS denoiser denoiser_live [--every 5] [--minutes 60]

PAIRS holds clean/ and noisy/. Only the pair's own stretch of each input is scored.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import newbob
from newbob.data.speech import conditions
from newbob.data.speech.audio import read_mono
from newbob.data.speech.listing import list_pairs
from newbob.utils.runtime import configure_tensorflow

RATE = 16000
#: From a pair [2, samples] and another noisy clip: what comes before, the pair, and what follows.
Condition = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
NOTHING = np.zeros(0)


def zeros(seconds: float) -> np.ndarray:
    return np.zeros(round(seconds * RATE))


def dither(seconds: float) -> np.ndarray:
    rng, count = np.random.default_rng(0), round(seconds * RATE)
    return np.round(rng.triangular(-1, 0, 1, count)) / 32768


def after(make: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Condition:
    return lambda pair, other: (make(pair[0], other), pair, NOTHING)


def changed(change: Callable[[np.ndarray], np.ndarray]) -> Condition:
    return lambda pair, other: (NOTHING, change(pair), NOTHING)


def drawn(condition: Callable[..., np.ndarray]) -> Condition:
    """A condition of training, with the same draws for each model."""
    return changed(lambda pair: condition(pair, RATE, np.random.default_rng(pair.shape[1])))


CONDITIONS: dict[str, Condition] = {
    "as it is": changed(lambda pair: pair),
    "after 45 ms of zeros": after(lambda own, other: zeros(0.045)),
    "after 0.3 s of zeros": after(lambda own, other: zeros(0.3)),
    "after 1.5 s of dither": after(lambda own, other: dither(1.5)),
    "after itself and a mute of 0.8 s": after(lambda own, other: np.r_[own, zeros(0.8)]),
    "after itself and a mute of 10 s": after(lambda own, other: np.r_[own, zeros(10)]),
    "before 4 s of zeros": lambda pair, other: (NOTHING, pair, zeros(4)),
    "35 dB quieter": changed(lambda pair: pair * 10 ** (-35 / 20)),
    "at full scale": changed(lambda pair: pair / np.abs(pair).max()),
    "after itself, 20 dB louder": lambda pair, other: (pair[0], pair / 10, NOTHING),
    "after itself, 20 dB quieter": after(lambda own, other: own / 10),
    "after other speech and noise": after(lambda own, other: other),
    "through a noise gate": drawn(conditions.gate),
    "clipped by 2 to 12 dB": drawn(conditions.clipping),
    "in a narrow band": drawn(conditions.narrow_band),
    "as MP3 of 12 to 40 kbit/s": drawn(conditions.low_rate_codec),
}
Enhance = Callable[[np.ndarray], np.ndarray]


def mean_pesq(enhance: Enhance, pairs: list[np.ndarray], condition: Condition) -> float:
    from newbob.models.speech.scores import score

    values = []
    for pair, other in zip(pairs, pairs[1:] + pairs[:1], strict=True):
        before, (noisy, clean), rest = condition(pair, other[0])
        enhanced = enhance(np.concatenate([before, noisy, rest], dtype=np.float32))
        values.append(score("pesq", clean, enhanced[len(before) :][: len(clean)], RATE))
    return float(np.nanmean(values))


def stream_pesq(enhancer: Any, pairs: list[np.ndarray], minutes: float) -> tuple[float, float]:
    """The pairs follow each other in rounds. Scores the round after 10 s, and the last one."""
    from newbob.models.speech.scores import score

    hop = enhancer.params.hop_size  # each round starts on a frame, so that both are cut alike
    noisy = np.concatenate([pair[0] for pair in pairs])
    noisy = np.pad(noisy, (0, -len(noisy) % hop))[:, None]
    lead_in = noisy[-(10 * RATE // hop * hop) :]
    rounds = 1 + int(np.ceil(60 * minutes * RATE / len(noisy)))
    chunks: Iterator[np.ndarray] = itertools.chain([lead_in], itertools.repeat(noisy, rounds))
    enhanced = np.concatenate(list(enhancer.enhance(chunks)))[len(lead_in) :].reshape(rounds, -1)
    ends = np.cumsum([pair.shape[1] for pair in pairs])

    def mean(audio: np.ndarray) -> float:
        clips = zip(pairs, np.split(audio, ends), strict=False)
        return float(np.nanmean([score("pesq", pair[1], clip, RATE) for pair, clip in clips]))

    return mean(enhanced[0]), mean(enhanced[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs", type=Path)
    parser.add_argument("models", nargs="+", help="names, run folders or .h5 files, at 16 kHz")
    parser.add_argument("--every", type=int, default=5, help="take every nth pair")
    parser.add_argument("--minutes", type=float, default=60, help="the length of the stream")
    flags = parser.parse_args()
    configure_tensorflow(onednn=True)
    from newbob.models.speech.inference.enhancer import Enhancer

    listed = list_pairs(flags.pairs / "clean", flags.pairs / "noisy")[:: flags.every]
    pairs = [
        np.stack([read_mono(path, RATE) for path in (p.noisy, p.path) if path]) for p in listed
    ]
    columns = {"unprocessed": [mean_pesq(np.copy, pairs, each) for each in CONDITIONS.values()]}
    streams = []
    for name in flags.models:
        with newbob.load(name) as model, closing(Enhancer(model)) as enhancer:
            columns[name] = [
                mean_pesq(enhancer.enhance_clip, pairs, c) for c in CONDITIONS.values()
            ]
            if enhancer.delay is not None and flags.minutes:
                streams.append((name, *stream_pesq(enhancer, pairs, flags.minutes)))
    print(f"| PESQ of {len(pairs)} pairs |", " | ".join(columns), "|")
    print("|---" * (1 + len(columns)) + "|")
    for condition, *values in zip(CONDITIONS, *columns.values(), strict=True):
        print(f"| {condition} |", " | ".join(f"{value:.2f}" for value in values), "|")
    for name, early, late in streams:
        print(
            f"\n{name} in a stream: {early:.3f} after 10 s, {late:.3f} after {flags.minutes:g} min"
        )


if __name__ == "__main__":
    main()
