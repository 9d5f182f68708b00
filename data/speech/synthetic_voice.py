"""Synthetic voices: a train of pulses and a hiss, shaped syllable by syllable like speech."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

FRAME_RATE = 100
#: F1, F2 and F3 in Hz, for a long vocal tract, spread over the vowel space.
VOWELS = (
    (280, 2250, 2950), (400, 1950, 2550), (540, 1800, 2480), (680, 1650, 2400), (720, 1100, 2450),
    (560, 850, 2450), (440, 1030, 2250), (310, 950, 2250), (620, 1200, 2400), (490, 1400, 2300),
)  # fmt: skip


class Voice(NamedTuple):
    """What stays the same for one speaker."""

    pitch: float  # Hz
    formant_scale: float
    tilt: float  # dB an octave, above 500 Hz
    bass: float  # strength of the lowest harmonics
    breathiness: float
    pace: float  # scales durations


class _Phone(NamedTuple):
    frames: float
    voicing: float = 0.0
    hiss: float = 0.0
    f1: float = 450.0
    f2: float = 1450.0
    f3: float = 2450.0
    openness: float = 1.0  # a closed mouth damps the higher formants
    hiss_centre: float = 4000.0
    hiss_width: float = 1.0  # octaves
    semitones: float = 0.0


def draw_voice(rng: np.random.Generator) -> Voice:
    """A speaker, low or high with equal chance."""
    high = rng.random() < 0.5
    return Voice(
        pitch=rng.uniform(155, 265) if high else rng.uniform(85, 150),
        formant_scale=rng.uniform(1.08, 1.25) if high else rng.uniform(0.92, 1.08),
        tilt=rng.uniform(-9, -3.5),
        bass=10 ** rng.uniform(-0.9, 0.1),
        breathiness=10 ** rng.uniform(-1.5, -0.8),
        pace=rng.uniform(0.75, 1.2),
    )


def speak(voice: Voice, seconds: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    """An utterance with pauses, as float32 with an RMS of 1."""
    hop, length = rate // FRAME_RATE, round(seconds * rate)
    count = -(-length // hop) + 1
    track = _tracks(voice, count, rng)
    frequencies = np.fft.rfftfreq(2 * hop, 1 / rate).astype(np.float32)
    tract = _vocal_tract(voice, track, frequencies, rng)  # [frames, bins]
    octaves = np.log2(frequencies + 1) - np.log2(track["hiss_centre"] * voice.formant_scale)
    hiss = track["hiss"] / (1 + np.square(np.square(octaves / track["hiss_width"])) * 4)
    # The higher the frequency, the more of a vowel is breath and the less is harmonics.
    airy = np.minimum(voice.breathiness * (0.4 + np.square(frequencies / 1600)), 0.9)
    voiced = track["voicing"] * tract

    window = np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))
    pulses = _pulses(voice, track["semitones"][:, 0], (count + 1) * hop, rate, rng)
    spectra = scipy.fft.rfft(sliding_window_view(pulses, 2 * hop)[::hop] * window)
    white = rng.standard_normal((count, 2 * hop + 2), np.float32).view(np.complex64) * hop**0.5
    spectra = spectra * voiced * np.sqrt(1 - airy**2) + white * (voiced * airy + hiss)
    frames = scipy.fft.irfft(spectra) * window
    wave = (frames[1:, :hop] + frames[:-1, hop:]).reshape(-1)[:length]
    return (wave / wave.std()).astype(np.float32)


def _tracks(voice: Voice, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each field of `_Phone` as a smooth [count, 1] curve."""
    phones = [_Phone(rng.uniform(3, 45))]
    while sum(phone.frames for phone in phones) * voice.pace < count:
        syllables = int(rng.integers(3, 12))
        for place in np.linspace(0, 1, syllables):  # a phrase falls in pitch and level
            phones += _syllable(rng, level=10 ** (-0.3 * place), semitones=1.5 - 3.5 * place)
        phones.append(_Phone(rng.uniform(8, 65), semitones=-2))
    table = np.array(phones, np.float32)
    curves = np.repeat(table, np.ceil(table[:, 0] * voice.pace).astype(int), axis=0)[:count]
    smoothing = {"voicing": 1.0, "hiss": 0.8, "openness": 1.2, "semitones": 5.0}  # in frames
    track = {
        name: scipy.ndimage.gaussian_filter1d(curve, smoothing.get(name, 2.2))[:, None]
        for name, curve in zip(_Phone._fields, curves.T, strict=True)
    }
    decay = rng.uniform(0.25, 0.7)  # a sound starts faster than it dies away
    tail = ((1 - decay) * decay ** np.arange(30)).astype(np.float32)
    track["voicing"] = np.convolve(track["voicing"][:, 0], tail)[:count, None]
    return track


def _syllable(rng: np.random.Generator, level: float, semitones: float) -> list[_Phone]:
    stress = rng.random()
    level *= 10 ** (0.75 * (stress - 1))
    semitones += 3 * (stress - 0.5) + rng.normal(0, 1.2)
    phones = _consonant(rng, level, semitones) if rng.random() < 0.85 else []
    vowel = np.array(VOWELS[rng.integers(len(VOWELS))])
    for part_level in (1.0, rng.uniform(0.5, 1.0)):
        f1, f2, f3 = vowel * rng.normal(1, 0.06, 3)
        frames = rng.uniform(2, 5) + 6 * stress**2
        pitch = semitones + rng.normal(0, 1.2)
        phones.append(_Phone(frames, level * part_level, f1=f1, f2=f2, f3=f3, semitones=pitch))
        if rng.random() < 0.3:  # a diphthong
            vowel = np.array(VOWELS[rng.integers(len(VOWELS))])
    return phones + (_consonant(rng, level, semitones) if rng.random() < 0.45 else [])


def _consonant(rng: np.random.Generator, level: float, semitones: float) -> list[_Phone]:
    base = _Phone(rng.uniform(4, 9), f1=rng.uniform(230, 380), f2=rng.uniform(800, 2100))
    base = base._replace(semitones=semitones)
    hum = 0.12 * level if rng.random() < 0.35 else 0.0
    kind = rng.random()
    if kind < 0.4:  # nasal or glide
        return [
            base._replace(voicing=level * rng.uniform(0.3, 0.7), openness=rng.uniform(0.1, 0.6))
        ]
    base = base._replace(voicing=hum, openness=0.1)
    if kind < 0.62:  # sibilant
        hiss, centre = 10 ** rng.uniform(-1.9, -1.1), rng.uniform(3000, 6800)
        return [
            base._replace(frames=rng.uniform(7, 13), hiss=hiss, hiss_centre=centre, hiss_width=0.7)
        ]
    base = base._replace(hiss_centre=rng.uniform(900, 4500), hiss_width=rng.uniform(1, 2.5))
    if kind < 0.72:  # weak fricative
        return [base._replace(hiss=10 ** rng.uniform(-2.5, -1.9))]
    burst = base._replace(frames=rng.uniform(1, 4), hiss=10 ** rng.uniform(-2.1, -1.3))
    return [base, burst]  # plosive


def _vocal_tract(
    voice: Voice, track: dict[str, np.ndarray], frequencies: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    def resonance(centre: np.ndarray | float, half_width: float) -> np.ndarray:
        return 1 / (1 + np.square((frequencies - centre * voice.formant_scale) / half_width))

    width = rng.uniform(0.8, 1.4)
    upper = 1.2 * resonance(track["f2"], 110 * width) + 0.8 * resonance(track["f3"], 130 * width)
    for centre, strength in ((3400, 0.7), (4400, 0.4), (5600, 0.2), (6900, 0.15)):
        upper += rng.uniform(0.15, 1) * strength * resonance(centre * rng.uniform(0.9, 1.1), 220)
    tract = resonance(track["f1"], 80 * width) + voice.bass * resonance(170.0, 110)
    tract += track["openness"] * (upper + 0.04)
    microphone = np.interp(np.log2(frequencies + 1), range(7, 14), 10 ** rng.normal(0, 0.15, 7))
    tilt = np.maximum(frequencies / 500, 1) ** (voice.tilt / 6)
    return tract * (tilt * microphone).astype(np.float32)


def _pulses(
    voice: Voice, semitones: np.ndarray, length: int, rate: int, rng: np.random.Generator
) -> np.ndarray:
    """All harmonics below half the rate, equally strong, with a total power of 1."""
    jitter = rng.normal(0, rng.uniform(0.1, 0.35), len(semitones))
    contour = voice.pitch * 2 ** ((semitones * rng.uniform(0.7, 1.8) + jitter) / 12)
    pitch = np.interp(np.arange(length) / (rate // FRAME_RATE) - 1, range(len(contour)), contour)
    turns = np.cumsum(pitch / rate)
    half_angle = (np.pi * (turns - np.rint(turns))).astype(np.float32)
    half_angle[half_angle == 0] = 1e-6
    harmonics = np.floor(rate / 2 / pitch).astype(np.float32)
    cosines = (np.sin((2 * harmonics + 1) * half_angle) / np.sin(half_angle) - 1) / 2
    return cosines * np.sqrt(2 / harmonics)
