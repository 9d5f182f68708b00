"""Each loss against NumPy. The graph functions run eagerly here, which costs no graph building."""

import typing

import numpy as np
import pytest
import scipy.fft
import tensorflow as tf

from newbob.data.speech.stft import istft, stft
from newbob.models.speech import Estimate, PhaseNet, Spectrum, SpeechParams
from newbob.models.speech.intelligibility import intelligibility
from newbob.models.speech.loss_settings import LossName, PhaseLossName
from newbob.models.speech.losses import Clips, Comparison, si_sdr
from newbob.models.speech.parts import masked
from newbob.models.speech.perceptual import disturbance
from newbob.models.speech.spectrum import Stft

M, BIAS, SAMPLES = 5e5, 2000.0, 640
RNG = np.random.default_rng(0)
CLEAN = RNG.normal(0, 0.1, SAMPLES)
NOISY = CLEAN + RNG.normal(0, 0.1, SAMPLES)
MASK = RNG.uniform(-0.2, 1.2, (6, 129))
X, Y = (np.abs(stft(wave, 256, 128)) * 32767 for wave in (NOISY, CLEAN))
THETA_X, THETA_Y = (np.angle(stft(wave, 256, 128)) for wave in (NOISY, CLEAN))
COSINE = np.cos(THETA_X - THETA_Y)


def compare(noisy=NOISY, clean=CLEAN, mask=MASK, bias=BIAS, padding=0, **settings):
    """A comparison of one clip, followed by `padding` hops of garbage."""
    params, transform, length = SpeechParams(**settings), Stft(256, 128), tf.constant([SAMPLES])
    noisy, clean = (
        tf.constant(np.pad(wave, (0, 128 * padding), constant_values=7)[None], tf.float32)
        for wave in (noisy, clean)
    )
    spectra = [transform.forward(wave, length) for wave in (noisy, clean)]
    clean *= tf.sequence_mask(length, clean.shape[1], tf.float32)
    mask = tf.pad(tf.cast(mask, tf.float32), [[0, padding], [0, 0]], constant_values=3)[None]
    estimate = masked(spectra[0], mask, tf.convert_to_tensor(bias), params, False)
    clips = Clips(*spectra, clean, transform.frame_count(length), length)
    return Comparison(estimate, clips, transform, params)


def summed(terms):
    return terms.mean(1).sum()


def logmag(magnitude):
    return np.log1p(magnitude / BIAS) / np.log1p(M / BIAS)


def mel(magnitude, bands):
    """Triangles that are evenly spaced on the HTK mel scale, from 125 to 3800 Hz."""
    bins, (low, high) = np.log1p(np.linspace(0, 4000, 129) / 700), np.log1p([125 / 700, 38 / 7])
    edges = np.linspace(low, high, bands + 2)
    triangles = [np.interp(bins, edges[i : i + 3], [0, 1, 0]) for i in range(bands)]
    return magnitude @ np.transpose(triangles)


def mfcc(magnitude):
    log_mel = np.log(np.maximum(mel(magnitude, 20), 0) + 1e-6)
    return scipy.fft.dct(log_mel)[:, :13] / np.sqrt(40)


def negative_si_sdr():
    audio = istft(MASK * stft(NOISY, 256, 128), 256, 128, SAMPLES)
    correlation = np.corrcoef(audio, CLEAN)[0, 1]
    return -10 * np.log10(correlation**2 / (1 - correlation**2))


def compressed(exponent, share):
    estimate, clean = (np.abs(x / 32767) ** exponent for x in (MASK * X, Y))
    difference = np.sign(MASK) * estimate * np.exp(1j * THETA_X) - clean * np.exp(1j * THETA_Y)
    return np.mean((1 - share) * (estimate - clean) ** 2 + share * np.abs(difference) ** 2)


def of_the_audio():
    """The magnitudes that the masked spectrum has after a trip through audio."""
    return np.abs(stft(istft(MASK * stft(NOISY, 256, 128), 256, 128, SAMPLES), 256, 128))


def itakura(magnitude):
    """Each bin from 90 Hz takes the mean power of its band."""
    hertz = np.arange(3, 128) * 4000 / 128
    band = np.where(hertz < 250, -1, hertz // 500)
    smooth = (band[:, None] == band) / (band[:, None] == band).sum(0)
    ratio = ((Y[:, 3:128] / 32767) ** 2 @ smooth) / (magnitude[:, 3:128] ** 2 @ smooth)
    return np.mean(np.log(ratio.mean(1)) - np.log(ratio).mean(1))


def expected_losses():
    """{name: (settings, value)}, for a real mask on mag and the label PSM."""
    y, estimate = Y / M * COSINE, MASK * X / M
    a, b, e = np.abs(y), np.abs(estimate), np.abs(y - estimate)
    s, mse = a + b, summed(e**2)
    over, under = np.maximum(estimate - y, 0), np.maximum(y - estimate, 0)
    mel_y, mel_estimate = mel(Y / M, 80), mel(estimate, 80)
    mel_size = mel_y + np.abs(mel_estimate)
    constants = {"loss_a": 2, "loss_b": 0.2, "loss_c1": 0.7, "loss_c2": 1.5}
    log_error = logmag(Y) * COSINE - MASK * logmag(X)
    per_bin = {
        "SPEC_MSE": ({}, e**2),
        "SPEC_MSE_FLEXIBLE_POW_C": ({"loss_power": 1.5}, e**1.5),
        "FAIR_SPEC_MSE": ({}, (e + 1) ** 2 - 1),
        "RELATED_MSE": ({"loss_tau": 1e-4}, (e / (s + 1e-4)) ** 2),
        "AUTO_RELATED_MSE": ({"loss_afd": 10}, (e / (0.1 + 0.9 * s)) ** 2),
        "AUTO_RELATED_MSE2": ({}, (e**1.1 / (0.01 + 0.99 * s)) ** 2),
        "AUTO_RELATED_MSE3": ({}, (e / (a + 0.1)) ** 2),
        "AUTO_RELATED_MSE3 tuned": (constants, (e / ((2 * a) ** 0.7 + 0.2)) ** 1.5),
        "AUTO_RELATED_MSE4": ({}, (e / (0.01 + 0.99 * (a + b * (y * estimate > 0)))) ** 2),
        "AUTO_RELATED_MSE5": (
            {},
            (over / (2 * a + over + 1e-6)) ** 2
            + (under / (a + np.maximum(a - y + estimate, 0) + 1e-6)) ** 2,
        ),
        "AUTO_RELATED_MSE6": ({}, (e / (np.sqrt(a * b) + 0.05)) ** 2),
        "AUTO_RELATED_MSE6 tuned": (constants, (e / (2 * (a * b) ** 0.35 + 0.2)) ** 1.5),
        "AUTO_RELATED_MSE7": ({}, (e / (0.5 * np.sqrt(a * s) + 0.5 * s + 0.01)) ** 2),
        "AUTO_RELATED_MSE7 tuned": (
            constants | {"loss_a2": 3},
            (e / ((2 * np.sqrt(a * s) + 3 * s) ** 0.7 + 0.2)) ** 1.5,
        ),
        "AUTO_RELATED_MSE8": ({}, (e / (1.5 * s + 0.01)) ** 2),
        "AUTO_RELATED_MSE8 tuned": (constants, (e / (2 * s**0.7 + 0.2)) ** 1.5),
        "AUTO_RELATED_MSE_USE_COS": ({"loss_w": 30}, (e / s * (1 - np.cos(30 * s)) / 2) ** 2),
        "MEL_AUTO_RELATED_MSE": ({}, ((mel_y - mel_estimate) / (0.01 + 0.99 * mel_size)) ** 2),
    }
    weights = {"magnitude_weight": 0.5, "mel_weight": 5, "batch_size": 2}
    return {name: (settings, summed(terms)) for name, (settings, terms) in per_bin.items()} | {
        "MEL_MAG_MSE": (weights, mse / 2 + 5 * np.mean(mel(MASK * X - Y, 80) ** 2) / 3.2e7 / 2),
        "MFCC_SPEC_MSE": (weights, mse / 2 + 5 * np.mean((mfcc(MASK * X) - mfcc(Y)) ** 2) / 80),
        "SPEC_MSE_LOWF_EN": ({}, mse + summed(e[:, :64] ** 2)),
        "LOG_BIAS_DE": (
            {"label_type": "logmag", "mask_position": "logmag"},
            np.mean(np.sum(log_error**2, 1)) + 0.4**2,
        ),
        "COMPRESSED_MSE": ({}, compressed(0.3, 0)),
        "COMPRESSED_MSE complex": (
            {"compression_exponent": 0.5, "complex_share": 0.3},
            compressed(0.5, 0.3),
        ),
        "COMPRESSED_MSE of the audio": (
            {"consistent_spectrum": True},
            np.mean((of_the_audio() ** 0.3 - (Y / 32767) ** 0.3) ** 2),
        ),
        "COMPRESSED_MSE with the envelope": (
            {"envelope_weight": 2},
            compressed(0.3, 0) + 2 * itakura(MASK * X / 32767),
        ),
        "SPEC_MSE replaced by the envelope of the audio": (
            {"magnitude_weight": 0, "envelope_weight": 1, "consistent_spectrum": True},
            itakura(of_the_audio()),
        ),
        "SI_SDR": ({}, negative_si_sdr()),
        "SPEC_MSE with SI-SDR": ({"si_sdr_weight": 0.1}, mse + 0.1 * negative_si_sdr()),
    }


EXPECTED = expected_losses()


def settings_of(case):
    return {"loss": case.split()[0], **EXPECTED[case][0]}


def test_no_loss_is_left_out():
    assert {case.split()[0] for case in EXPECTED} == set(typing.get_args(LossName))


@pytest.mark.parametrize("case", EXPECTED)
def test_a_loss_follows_its_formula_whatever_the_padding(case):
    for padding in (0, 3):
        loss = compare(padding=padding, **settings_of(case)).total()
        np.testing.assert_allclose(loss, [EXPECTED[case][1]], rtol=1e-3)


def assert_finite_on_silence(**settings):
    silence = np.zeros(SAMPLES)
    for noisy, clean, gain in [
        (silence, CLEAN, 1),
        (NOISY, silence, 1),
        (silence, silence, 1),
        (NOISY, silence, 0),
        (NOISY, CLEAN, 0),
    ]:
        variables = [tf.Variable(MASK * gain), tf.Variable(settings.get("init_log_bias", BIAS))]
        with tf.GradientTape() as tape:
            loss = compare(noisy, clean, *variables, **settings).total()
        norm = tf.linalg.global_norm(
            [tf.cast(g, tf.float32) for g in tape.gradient(loss, variables) if g is not None]
        )
        assert np.isfinite(loss) and np.isfinite(norm)


@pytest.mark.parametrize("case", EXPECTED)
def test_silence_gives_finite_losses_and_gradients(case):
    assert_finite_on_silence(**settings_of(case))


@pytest.mark.parametrize("bias", [0.0, BIAS])
@pytest.mark.parametrize("position, label", [("mag", "logmag"), ("logmag", "mag")])
def test_changing_the_scale_stays_finite(position, label, bias):
    settings = {"mask_position": position, "label_type": label, "init_log_bias": bias}
    assert_finite_on_silence(**settings)
    assert np.isfinite(compare(mask=MASK * 50, bias=bias, **settings).total())


@pytest.mark.parametrize("ceiling, expected", [(None, 20), (20, 16.990), (10, 9.586)])
def test_si_sdr_levels_off_at_its_ceiling(ceiling, expected):
    time = np.arange(800) * np.pi / 40
    clean = tf.constant([np.sin(time)], tf.float32)
    estimate = 3 * (clean + 0.1 * np.float32([np.cos(time)]))  # the error is 20 dB down
    np.testing.assert_allclose(si_sdr(estimate, clean, [800], ceiling), [expected], atol=1e-3)


def test_the_ceiling_reaches_the_loss():
    plain = float(compare(loss="SI_SDR").total()[0])
    expected = 10 * np.log10(10 ** (plain / 10) + 10 ** (-3 / 10))
    np.testing.assert_allclose(compare(loss="SI_SDR", si_sdr_ceiling=3).total(), [expected], 1e-4)


def test_silence_is_the_worst_si_sdr():
    np.testing.assert_allclose(compare(mask=MASK * 0, loss="SI_SDR").total(), [80], rtol=1e-4)


@pytest.mark.parametrize(
    "mask_type, factor",
    [
        ("IRM", 1),
        ("PSM", COSINE),
        ("fixPSM", (1 + COSINE) / 2),
        ("AcutePM", np.maximum(COSINE, 0)),
        ("PowFixPSM", np.sqrt((1 + COSINE) / 2)),
    ],
)
def test_the_mask_type_scales_the_label(mask_type, factor):
    loss = compare(mask_type=mask_type, mask_power=0.5).total()
    np.testing.assert_allclose(loss, [summed((Y / M * factor - MASK * X / M) ** 2)], rtol=1e-4)


def test_the_estimate_is_converted_to_the_scale_of_the_label():
    loss = compare(label_type="logmag", estimate_bias=0.01).total()
    estimate = logmag(np.maximum(MASK * (X + 0.01 * M), 0))
    np.testing.assert_allclose(loss, [summed((logmag(Y) * COSINE - estimate) ** 2)], rtol=1e-4)

    loss = compare(mask_position="logmag").total()
    estimate = BIAS * ((1 + M / BIAS) ** (MASK * logmag(X)) - 1)
    np.testing.assert_allclose(loss, [summed(((Y * COSINE - estimate) / M) ** 2)], rtol=1e-4)


@pytest.mark.parametrize("name", typing.get_args(PhaseLossName))
def test_a_phase_loss_is_weighted_and_added(name):
    settings = {"model": PhaseNet, "phase_loss": name, "phase_weight": 3, "magnitude_weight": 2}
    plain = compare(padding=2, **settings)
    phase = np.random.default_rng(1).uniform(-4, 4, (8, 129)).astype(np.float32)
    magnitude = plain.estimate.magnitude()
    spectrum = Spectrum.polar(magnitude, phase[None])
    estimate = Estimate(spectrum, signed_magnitude=magnitude, unwrapped_phase=phase[None])
    loss = Comparison(estimate, plain.clips, plain.stft, plain.params).total()

    difference = phase[:6] - THETA_Y
    distance = 1 - np.cos(difference) if "COS" in name else np.abs(difference)
    weight = {"MAG": 10 * Y / M, "MIXMAG": 10 * X / M}.get(name.split("_")[0], 1)
    expected = 2 * EXPECTED["SPEC_MSE"][1] + 3 * ((weight * distance) ** 2).mean(0).sum()
    np.testing.assert_allclose(loss, [expected], rtol=1e-4)
    assert_finite_on_silence(**settings)


@pytest.mark.parametrize("loss", ["MEL_MAG_MSE", "MFCC_SPEC_MSE"])
def test_accumulated_batches_have_the_loss_of_one_large_batch(loss):
    whole, accumulated, half = (
        compare(loss=loss, magnitude_weight=0, batch_size=size, accumulation_steps=steps).total()
        for size, steps in [(16, 1), (8, 2), (8, 1)]
    )
    assert whole[0] > 0
    np.testing.assert_array_equal(accumulated, whole)
    np.testing.assert_allclose(half, 2 * whole, rtol=1e-6)


@pytest.mark.parametrize(
    ("weight", "term"),
    [("perceptual_weight", disturbance), ("stoi_weight", lambda *pair: 1 - intelligibility(*pair))],
)
def test_a_perceptual_term_is_added_for_the_waveform_against_its_target(weight, term):
    audio = istft(MASK * stft(NOISY, 256, 128), 256, 128, SAMPLES)
    pair = (tf.constant(wave[None], tf.float32) for wave in (audio, CLEAN))
    expected = term(*pair, tf.constant([SAMPLES]), 8000)
    assert expected > 0.01
    added = compare(**{weight: 0.5}).total() - compare().total()
    np.testing.assert_allclose(added, 0.5 * expected, rtol=1e-3)
