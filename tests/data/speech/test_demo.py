import numpy as np
import pytest

from newbob.data.speech.stft import stft
from newbob.data.speech.synthetic_noise import NOISES, make_noise
from newbob.data.speech.synthetic_voice import draw_voice, speak


def test_the_demo_is_synthetic_reproducible_and_has_every_set(studio):
    settings = {"data": None, "demo_speakers": 4, "reverb_share": 0.5}
    corpus = studio.corpus(**settings)
    assert corpus.synthetic and list(studio.test_sets(**settings)) == ["test_cc", "test_oc"]
    assert not set(corpus.splits["train"]["rooms"]) & set(corpus.splits["test_oc"]["rooms"])
    studio.cache = studio.cache.with_name("another")
    assert studio.corpus(**settings).fingerprint == corpus.fingerprint


@pytest.mark.parametrize("seed", range(4))
def test_a_voice_has_its_pitch_pauses_and_a_falling_spectrum(seed):
    rng = np.random.default_rng(seed)
    voice = draw_voice(rng)
    power = np.abs(stft(speak(voice, 6, 16000, rng), 1024, 256)) ** 2
    energy = power.sum(1)
    lags = np.fft.irfft(power[energy > np.median(energy)])[:, 40:260].argmax(1) + 40
    assert np.median(16000 / lags) == pytest.approx(voice.pitch, rel=0.2)
    assert 0.05 < np.mean(energy < 1e-3 * energy.max()) < 0.5
    assert power[:, :64].sum() > 5 * power[:, 256:].sum()


@pytest.mark.parametrize("rate", [4000, 22050, 48000])
@pytest.mark.parametrize("kind", NOISES)
def test_every_noise_can_be_made_at_any_rate(kind, rate):
    wave = make_noise(kind, rate + 1, rate, np.random.default_rng(0))
    assert wave.shape == (rate + 1,) and wave.dtype == np.float32
    assert wave.std() == pytest.approx(1, rel=1e-3)
