"""A dual-path network whose weights are shared across frequency, so it learns from little data.

The ideas are from dual-path RNNs (Luo et al., 2020), band-split RNNs (Luo and Yu, 2023) and deep
filtering (Mack and Habets, 2020). Shapes: B clips, T frames, F bins, K bands, C channels.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from newbob import UserError
from newbob.models.layers import dense, dropout, recurrent
from newbob.models.speech.base import SpeechModel
from newbob.models.speech.estimate import Estimate
from newbob.models.speech.features import network_input
from newbob.models.speech.memory import Memory
from newbob.models.speech.parts import settings_that_look_ahead
from newbob.models.speech.settings import SpeechSettings
from newbob.models.speech.spectrum import Spectrum, zero_padding

tf1 = tf.compat.v1

#: The bands in the first quarter of the spectrum, in the second, and in the upper half.
BANDS = (16, 4, 4)
#: Where each bin of the first quarter finds its neighbours, as (frames, bins) away.
NEIGHBOURS = ((-1, 0), (1, 0), (0, -1), (0, 1))
CAUSAL_NEIGHBOURS = ((-1, 0), (-2, 0), (0, -1), (0, 1))
#: The channels of each band that a full-band layer reads and writes.
FULL_BAND_CHANNELS = 16
_A_FRAME_AROUND = ((0, 0), (1, 1), (0, 0))


class BandNet(SpeechModel):
    """Recurrent layers run in turn across the bands of a frame and along the frames of a band.

    Every bin gets a gain. Those in the first quarter, where voices have their harmonics, also get
    a complex filter over themselves and their four neighbours, which mends the phase. With a
    forward-only `network`, nothing reads a later frame.
    """

    can_stream = True

    @classmethod
    def check_params(cls, params: SpeechSettings) -> None:
        super().check_params(params)
        if params.fft_size % 128 or params.hop_size * 2 != params.fft_size:
            raise UserError(
                "For BandNet, make fft_size a multiple of 128, and hop_size half of it."
            )
        if params.network == "TRANSFORMER":
            raise UserError("BandNet needs network='BGRU', 'BLSTM', 'UNIGRU' or 'UNILSTM'.")
        unused = ("projection", "look_ahead", "time_convolution", "estimate_bias", "uses_log_bias")
        if any(getattr(params, name) for name in unused):
            raise UserError(
                f"BandNet cannot use the scale 'logmag' or any of {', '.join(unused[:-1])}. "
                "Leave them at their defaults."
            )

    @classmethod
    def why_not_causal(cls, params: SpeechSettings) -> list[str]:
        return super().why_not_causal(params) + settings_that_look_ahead(params)

    def estimate(
        self, noisy: Spectrum, frames: tf.Tensor | None, seeds: tf.Tensor | None
    ) -> Estimate:
        params = self.params
        quarter = params.fft_size // 8
        memory = self.memory if params.forward_only else None
        taps = _taps(noisy, quarter, memory)
        levels = network_input(noisy.magnitude(), frames, params, memory=memory)
        # A recording's silence can be far longer than any in training, and the state would drift.
        skips = params.normalize_input and frames is None and not memory
        order, places, frames = _silence_last(levels) if skips else (None, None, frames)
        if memory:  # each band's first layer is then a convolution over two frames
            levels = tf.concat([levels, memory.with_past(levels, 1, "levels")[:, :-1]], -1)
        elif params.band_encoder_size:  # or over three
            beside = tf.pad(
                zero_padding(levels[:, :, -params.bins :], None if skips else frames),
                _A_FRAME_AROUND,
            )
            levels = tf.concat([levels, beside[:, :-2], beside[:, 2:]], -1)
        levels = tf.split(levels, levels.shape[-1] // params.bins, -1)
        edges = (0, quarter, 2 * quarter, 4 * quarter)  # the Nyquist bin is left out
        groups = [[each[:, :, edges[i] : edges[i + 1]] for each in levels] for i in range(3)]
        groups[0] += _phase_differences(taps)

        def embedded(units: int, name: str) -> list[tf.Tensor]:  # each [B, T, bands, units]
            bands = map(_to_bands, groups, BANDS)
            return [dense(each, units, f"{name}{index}") for index, each in enumerate(bands)]

        split = embedded(params.rnn_size, "split")
        shape = [sum(BANDS), params.rnn_size]
        identity = tf1.get_variable(
            "bands", shape, initializer=tf1.random_normal_initializer(0, 0.1)
        )
        x = tf.concat(split, 2) + identity
        if params.band_encoder_size:
            encoded = tf.nn.relu(tf.concat(embedded(params.band_encoder_size, "encoder/in"), 2))
            x += dense(encoded, params.rnn_size, "encoder/out")
        x = tf.gather(x, order, batch_dims=1) if skips else x
        for block in range(params.rnn_layers):
            if params.full_band_size and block == params.rnn_layers - 1:
                x += _full_band(x, params.full_band_size)
            x += self._path(x, None, seeds, f"block{block}/frequency")
            along_time = self._path(
                tf.transpose(x, [0, 2, 1, 3]), frames, seeds, f"block{block}/time", memory
            )
            x += tf.transpose(along_time, [0, 2, 1, 3])
        x = tf.gather(x, places, batch_dims=1) if skips else x

        merged = dense(x, 2 * params.rnn_size, "merge", activation=tf.nn.relu)
        if params.band_encoder_size:  # the detail within a band then need not pass every layer
            small = tf1.random_normal_initializer(0, 0.03)
            merged *= 1 + dense(encoded, merged.shape[-1], "encoder/gate", kernel_initializer=small)
        hidden = tf.split(merged, BANDS, 2)
        logits = [_to_bins(hidden[i], edges[i + 1] - edges[i], f"gain{i}")[0] for i in range(3)]
        gain = tf.sigmoid(tf.concat([*logits, logits[-1][:, :, -1:]], -1))
        return Estimate(_filtered(noisy, taps, hidden[0]).scaled(gain), mask=gain)

    def _path(
        self,
        x: tf.Tensor,
        lengths: tf.Tensor | None,
        seeds: tf.Tensor | None,
        name: str,
        memory: Memory | None = None,
    ) -> tf.Tensor:
        """One layer along axis 2 of [B, sequences, steps, C]; `lengths` [B] counts the steps.

        With `memory` it runs forward only, with the units of both directions.
        """
        params, shape = self.params, tf.shape(x)
        rows = tf.reshape(x, [-1, x.shape[2] or shape[2], params.rnn_size])
        lstm, units, scope = params.network.endswith("LSTM"), params.rnn_size, f"{name}/recurrent"
        layer = partial(memory.recurrent, sequences=sum(BANDS)) if memory else recurrent
        outputs = layer(
            rows,
            None if lengths is None else tf.repeat(lengths, shape[1]),
            2 * units if memory else units,
            scope,
            cell="lstm" if lstm else "gru",
            bidirectional=not memory,
            peepholes=params.peepholes and lstm,
            compiled=not self.portable,
        ).outputs
        y = tf.reshape(dense(outputs, params.rnn_size, f"{name}/output"), shape)
        y.set_shape(x.shape)
        return dropout(y, params.dropout, seeds, name)


def _silence_last(features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The order [B, T] that puts frames of zeros last, its inverse, and how many precede them."""
    sounds = tf.sign(tf.reduce_max(tf.abs(features), -1))
    count = tf.reduce_sum(sounds, 1, keepdims=True)
    places = sounds * tf.cumsum(sounds, 1) + (1 - sounds) * (count + tf.cumsum(1 - sounds, 1)) - 1
    order = tf.math.top_k(-places, tf.shape(places)[1]).indices
    return order, tf.cast(places, tf.int32), tf.cast(count[:, 0], tf.int32)


def _full_band(x: tf.Tensor, units: int) -> tf.Tensor:
    """A perceptron over all bands of each frame of [B, T, K, C], to see all harmonics at once."""
    narrow = dense(x, FULL_BAND_CHANNELS, "full_band/narrow")
    width = sum(BANDS) * FULL_BAND_CHANNELS
    hidden = dense(tf.reshape(narrow, [-1, width]), units, "full_band/in", activation=tf.nn.relu)
    spread = tf.reshape(dense(hidden, width, "full_band/out"), [-1, FULL_BAND_CHANNELS])
    small = tf1.random_normal_initializer(0, 0.02)
    wide = dense(spread, x.shape[-1], "full_band/widen", kernel_initializer=small)
    return tf.ensure_shape(tf.reshape(wide, tf.shape(x)), x.shape)


def _taps(noisy: Spectrum, bins: int, memory: Memory | None = None) -> list[Spectrum]:
    """The lowest `bins` bins, then their neighbours, turned to be in phase for a steady tone."""
    before, after = (2, 0) if memory else (1, 1)

    def extended(part: tf.Tensor, name: str) -> tf.Tensor:
        part = tf.pad(part[:, :, : bins + 1], [[0, 0], [0, 0] if memory else [1, 1], [1, 0]])
        return memory.with_past(part, before, f"taps_{name}") if memory else part

    padded = list(map(extended, noisy, Spectrum._fields))

    def shifted(time: int, frequency: int) -> Spectrum:
        columns = (part[:, :, 1 + frequency : 1 + frequency + bins] for part in padded)
        return Spectrum(*(part[:, before + time : time - after or None] for part in columns))

    # Half a frame later, bin f has turned by f half turns; neighbouring bins differ by one.
    return [shifted(0, 0)] + [
        shifted(time, frequency).scaled(np.float32((-1.0) ** (time * np.arange(bins) + frequency)))
        for time, frequency in (CAUSAL_NEIGHBOURS if memory else NEIGHBOURS)
    ]


def _phase_differences(taps: Sequence[Spectrum]) -> list[tf.Tensor]:
    """Cosine and sine from a bin to each neighbour, scaled down to start as the lesser input."""
    # The floor fades out phases that are only rounding noise.
    own, *others = (tap.scaled(0.5 * tf.math.rsqrt(tap.power() + 1e-6)) for tap in taps)
    cosines = [own.real * each.real + own.imag * each.imag for each in others]
    return cosines + [own.imag * each.real - own.real * each.imag for each in others]


def _to_bands(features: Sequence[tf.Tensor], bands: int) -> tf.Tensor:
    """Features [B, T, bins] to [B, T, bands, everything of that band]."""
    shape = tf.shape(features[0])
    split = [shape[0], shape[1], bands, features[0].shape[-1] // bands]
    return tf.concat([tf.reshape(each, split) for each in features], -1)


def _to_bins(hidden: tf.Tensor, bins: int, name: str, count: int = 1) -> list[tf.Tensor]:
    """[B, T, bands, C] to `count` tensors [B, T, bins], which start near zero."""
    small = tf1.random_normal_initializer(0, 0.01 / count)
    values = dense(hidden, count * bins // hidden.shape[2], name, kernel_initializer=small)
    shape = [tf.shape(hidden)[0], tf.shape(hidden)[1], bins]
    return [tf.reshape(each, shape) for each in tf.split(values, count, -1)]


def _filtered(noisy: Spectrum, taps: Sequence[Spectrum], hidden: tf.Tensor) -> Spectrum:
    """`noisy` plus its taps times complex coefficients, which `hidden` predicts."""
    bins = taps[0].real.shape[-1]
    coefficients = _to_bins(hidden, bins, "taps", 2 * len(taps))
    real = imag = 0.0
    for tap, a, b in zip(taps, coefficients[::2], coefficients[1::2], strict=True):
        real += a * tap.real - b * tap.imag
        imag += a * tap.imag + b * tap.real
    # Damped, so that the gain learns first.
    real, imag = 0.3 * real, 0.3 * imag
    rest = [[0, 0], [0, 0], [0, noisy.real.shape[-1] - bins]]
    return Spectrum(noisy.real + tf.pad(real, rest), noisy.imag + tf.pad(imag, rest))
