from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from newbob.models.speech import BandNet, Spectrum, SpeechParams
from newbob.models.speech.band_net import _full_band, _taps
from newbob.models.speech.memory import Memory
from newbob.utils.contract.model import Mode
from newbob.utils.errors import UserError
from newbob.utils.export.frozen import freeze
from newbob.utils.export.graph_formats import open_onnx, write_onnx
from newbob.utils.graphs.modes import InferenceGraph
from newbob.utils.session import assign, open_session

PARAMS = SpeechParams(
    model=BandNet,
    network="BGRU",
    rnn_layers=1,
    rnn_size=4,
    full_band_size=6,
    band_encoder_size=5,
    input_type="lognorm",
    input_mean="both",
    loss="COMPRESSED_MSE",
    si_sdr_weight=0.01,
)


@pytest.mark.parametrize("memory", [None, Memory()])
def test_the_neighbours_of_a_steady_tone_are_in_phase_with_it(memory):
    tone = np.cos(2 * np.pi * 7 / 256 * np.arange(1024) + 0.4)
    frames = np.lib.stride_tricks.sliding_window_view(tone, 256)[::128]
    spectrum = np.fft.rfft(frames * np.hanning(256))[None].astype(np.complex64)
    taps = _taps(Spectrum(tf.constant(spectrum.real), tf.constant(spectrum.imag)), 32, memory)
    own, *others = (complex(tap.real[0, 3, 7], tap.imag[0, 3, 7]) for tap in taps)
    np.testing.assert_allclose(np.array(others) / own, [1, 1, 0.5, 0.5], atol=0.02)


@pytest.mark.slow
def test_padding_changes_nothing_silence_is_finite_and_onnx_agrees(tmp_path):
    rng = np.random.default_rng(0)
    with tf.Graph().as_default() as graph, open_session(graph) as session:
        batch = {
            name: tf.compat.v1.placeholder(tf.float32, [None, None]) for name in ("noisy", "clean")
        }
        batch["length"] = tf.compat.v1.placeholder(tf.int32, [None])
        outputs = BandNet(PARAMS, {}, Mode.VALIDATION).build(batch)
        (loss,) = (each.value for each in outputs.losses.values())
        variables = {each.op.name: each for each in tf.compat.v1.global_variables()}
        gradient = tf.linalg.global_norm(tf.gradients(loss, list(variables.values())))
        weights = {k: rng.normal(0, 0.3, v.shape).astype(np.float32) for k, v in variables.items()}
        assign(session, variables, weights)

        def run(noisy, clean, length):
            feed = dict(zip(batch.values(), (noisy, clean, length), strict=True))
            return session.run([loss, outputs.predictions["enhanced"], gradient], feed)

        noisy, clean = rng.normal(0, 0.1, (2, 2, 1500)).astype(np.float32)
        beside = run(noisy, clean, [900, 1500])
        alone = run(noisy[:1, :900], clean[:1, :900], [900])
        silent = run(0 * noisy, 0 * clean, [900, 1500])
    np.testing.assert_allclose(beside[0][0], alone[0][0], rtol=1e-4)
    np.testing.assert_allclose(beside[1][0, :900], alone[1][0], atol=1e-5)
    assert np.isfinite([*silent[0], silent[2]]).all()
    assert not silent[1].any()

    built = InferenceGraph(BandNet, PARAMS, {}, portable=True, tf1_loops=True)
    write_onnx(tmp_path / "net.onnx", freeze(built, weights), {})
    with open_onnx(tmp_path / "net.onnx") as predict:
        exported = predict({"noisy": noisy[:1, :900]})["enhanced"]
    np.testing.assert_allclose(exported, alone[1], atol=1e-4)


@pytest.mark.parametrize("encoder", [0, 5])
def test_each_weight_counts_and_padding_does_not(encoder):
    params = replace(PARAMS, band_encoder_size=encoder, normalize_input=False)
    parts = np.random.default_rng(0).normal(size=(2, 1, 4, params.bins)).astype(np.float32)
    with tf.Graph().as_default() as graph, open_session(graph) as session:
        noisy = Spectrum(
            *(tf.compat.v1.placeholder(tf.float32, [1, None, params.bins]) for _ in parts)
        )
        mask = BandNet(params, {}, Mode.VALIDATION).estimate(noisy, tf.constant([4]), None).mask
        variables = tf.compat.v1.trainable_variables()
        used = [each for each in variables if not each.op.name.startswith("taps")]
        gradients = tf.gradients(mask, used)
        session.run(tf.compat.v1.global_variables_initializer())
        alone, gradients = session.run([mask, gradients], {noisy: tuple(parts)})
        padded = session.run(mask, {noisy: tuple(np.pad(parts, [(0, 0), (0, 0), (0, 2), (0, 0)]))})
    assert any("encoder/gate" in each.op.name for each in used) == bool(encoder)
    assert all(each.any() for each in gradients)
    np.testing.assert_allclose(padded[:, :4], alone, atol=1e-6)


def test_the_full_band_layer_matches_numpy():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 3, 24, 4)).astype(np.float32)
    with tf.Graph().as_default() as graph, open_session(graph) as session:
        y = _full_band(tf.constant(x), 6)
        variables = {each.op.name: each for each in tf.compat.v1.global_variables()}
        w = {k: rng.normal(0, 0.3, v.shape).astype(np.float32) for k, v in variables.items()}
        assign(session, variables, w)
        actual = session.run(y)

    def layer(values, name):
        return values @ w[f"full_band/{name}/kernel"] + w[f"full_band/{name}/bias"]

    for clip, frame in np.ndindex(2, 3):
        hidden = np.maximum(layer(layer(x[clip, frame], "narrow").ravel(), "in"), 0)
        expected = layer(layer(hidden, "out").reshape(24, 16), "widen")
        np.testing.assert_allclose(actual[clip, frame], expected, atol=1e-4)


@pytest.mark.parametrize(
    "change", [{"network": "TRANSFORMER", "rnn_size": 8}, {"hop_size": 64}, {"look_ahead": 1}]
)
def test_settings_that_it_cannot_follow_are_refused(change):
    with pytest.raises(UserError, match="BandNet"):
        replace(PARAMS, **change)
