import numpy as np
import pytest
import tensorflow as tf

from newbob.data.speech.stft import istft, stft
from newbob.models.speech.spectrum import Spectrum, Stft, griffin_lim


def noise(*shape):
    return np.random.default_rng(shape).uniform(-0.5, 0.5, shape).astype(np.float32)


def as_complex(spectrum):
    return np.asarray(spectrum.real) + 1j * np.asarray(spectrum.imag)


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("samples", [1, 2, 5, 64, 75])
def test_at_half_overlap_it_is_the_centred_transform(portable, samples):
    audio = noise(2, samples)
    ours = as_complex(Stft(32, 16, portable=portable).forward(tf.constant(audio)))
    expected = stft(audio, 32, 16)
    assert ours.shape[1] == expected.shape[1] + (samples % 16 > 0)
    np.testing.assert_allclose(ours[:, : expected.shape[1]], expected, atol=1e-5)


def test_any_clip_comes_back_from_any_transform():
    rng = np.random.default_rng(0)
    for _ in range(40):
        size = 2 * int(rng.integers(8, 40))
        transform = Stft(size, int(rng.integers(1, size // 2 + 1)), *rng.random(2) < 0.5)
        audio = noise(2, int(rng.integers(1, 150)))
        restored = transform.inverse(transform.forward(tf.constant(audio)), audio.shape[1])
        np.testing.assert_allclose(restored, audio, atol=1e-5, err_msg=str(transform))


def test_the_last_samples_are_not_amplified():
    transform = Stft(64, 32)
    spectrum = transform.forward(tf.constant(noise(1, 127)))
    mask = noise(*spectrum.real.shape) + 0.5
    assert np.abs(transform.inverse(spectrum.scaled(mask), 127)).max() < 1


@pytest.mark.parametrize("reflect", [False, True])
def test_each_clip_is_continued_from_its_own_end(reflect):
    transform, lengths, audio = Stft(32, 8, reflect), [90, 41, 3, 1], noise(4, 90)
    together = as_complex(transform.forward(tf.constant(audio), tf.constant(lengths)))
    for row, length in enumerate(lengths):
        alone = as_complex(transform.forward(tf.constant(audio[row : row + 1, :length])))[0]
        np.testing.assert_allclose(together[row, : len(alone)], alone, atol=1e-6)
        assert not together[row, len(alone) :].any()


def test_phase_is_the_angle_and_survives_storage():
    real, imag = noise(2, 500)
    phase = Spectrum(tf.constant(real), tf.constant(imag)).phase()
    np.testing.assert_allclose(phase, np.arctan2(imag, real), atol=1e-6)
    stored = tf.constant([np.pi, 0.0, -1.0])
    np.testing.assert_allclose(Spectrum.polar(2.0, stored).phase(), stored, atol=1e-6)


@pytest.mark.parametrize("iterations", [1, 2, 4])
def test_griffin_lim_runs_the_stated_iterations(iterations):
    audio = noise(1, 96)
    magnitude = np.abs(stft(audio, 32, 16)) * (noise(1, 7, 17) + 0.4)  # some are negative
    expected = audio
    for _ in range(iterations):
        phase = np.angle(stft(expected, 32, 16))
        expected = istft(magnitude * np.exp(1j * phase), 32, 16, 96)
    transform = Stft(32, 16)
    noisy = transform.forward(tf.constant(audio))
    ours = griffin_lim(transform, tf.constant(magnitude, tf.float32), noisy, iterations, 96)
    np.testing.assert_allclose(ours, expected, atol=1e-4)
