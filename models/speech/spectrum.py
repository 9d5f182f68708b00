"""The short-time Fourier transform inside a graph, for clips of any length.

Shapes: B clips, S samples, T frames, F frequency bins.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from newbob.models.speech import fourier


class Spectrum(NamedTuple):
    """Complex values [B, T, F] of audio in ±1, as two real tensors: ONNX has no complex type."""

    real: tf.Tensor
    imag: tf.Tensor

    @classmethod
    def polar(cls, magnitude: tf.Tensor, phase: tf.Tensor) -> "Spectrum":
        """The values with this magnitude and this phase in radians."""
        return cls(magnitude * tf.cos(phase), magnitude * tf.sin(phase))

    def scaled(self, gain: tf.Tensor) -> "Spectrum":
        """These values times a real `gain`."""
        return Spectrum(self.real * gain, self.imag * gain)

    def power(self) -> tf.Tensor:
        """The squared magnitude."""
        return tf.square(self.real) + tf.square(self.imag)

    def magnitude(self) -> tf.Tensor:
        """The absolute value, whose gradient is finite at zero too."""
        power = self.power()
        return power * _inverse_root(power)

    def with_magnitude(self, magnitude: tf.Tensor) -> "Spectrum":
        """Keep the phase, or flip it where `magnitude` is negative. Zeros stay zero."""
        return self.scaled(_inverse_root(self.power())).scaled(magnitude)

    def phase(self) -> tf.Tensor:
        """The angle in radians, from -π to π."""
        width = tf.abs(self.real)
        acute = tf.atan(tf.abs(self.imag) / (width + 1e-12))
        upper = tf.where(self.real < 0, np.pi - acute, acute)
        # The first and last bins are real: rounding must not toss them between π and -π.
        return tf.where(self.imag < -1e-6 * width, -upper, upper)


def _inverse_root(power: tf.Tensor) -> tf.Tensor:
    return tf.math.rsqrt(tf.maximum(power, 1e-20))


def valid_steps(x: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """True on the first `counts` [B] steps of axis 1, shaped to broadcast against `x`."""
    valid = tf.sequence_mask(counts, tf.shape(x)[1])
    return valid if x.shape.rank == 2 else valid[:, :, None]


def zero_padding(x: tf.Tensor, counts: tf.Tensor | None) -> tf.Tensor:
    """Zero `x` ([B, S] or [B, T, width]) after its first `counts` steps; None keeps all."""
    return x if counts is None else tf.where(valid_steps(x, counts), x, 0.0)


def time_mean(x: tf.Tensor, counts: tf.Tensor | None) -> tf.Tensor:
    """The mean over the first `counts` steps of axis 1, which is kept with size 1."""
    if counts is None:
        return tf.reduce_mean(x, 1, keepdims=True)
    divisor = tf.reshape(tf.maximum(counts, 1), [-1] + [1] * (x.shape.rank - 1))
    return tf.reduce_sum(zero_padding(x, counts), 1, keepdims=True) / tf.cast(divisor, x.dtype)


@dataclass(frozen=True)
class Stft:
    """An unscaled transform with a symmetric Hann window.

    Frame t ends at sample (t + 1) * hop_size, and frames go on while they touch the clip. So the
    first and last samples lie under as many windows as any other, and are restored as well.
    """

    fft_size: int
    hop_size: int
    #: Continue a clip past its ends with its mirror image, or else with zeros.
    reflect: bool = True
    #: Use matrix products, which convert to ONNX, in place of TensorFlow's FFT.
    portable: bool = False

    @property
    def overlap(self) -> int:
        """Samples that neighbouring frames share, and that the first frame has before the clip."""
        return self.fft_size - self.hop_size

    def frame_count(self, length: tf.Tensor) -> tf.Tensor:
        """The frames of a clip of `length` samples."""
        return (length + self.fft_size - 1) // self.hop_size

    def forward(self, audio: tf.Tensor, length: tf.Tensor | None = None) -> Spectrum:
        """[B, S] to [B, T, F]. With `length` [B], each clip is transformed as if it were alone."""
        spectrum = self.analyze(self._extended(zero_padding(audio, length), length))
        if length is None:
            return spectrum
        return Spectrum(*(zero_padding(part, self.frame_count(length)) for part in spectrum))

    def inverse(self, spectrum: Spectrum, samples: tf.Tensor) -> tf.Tensor:
        """[B, T, F] to [B, samples]."""
        return self.synthesize(spectrum)[:, self.overlap : self.overlap + samples]

    def analyze(self, audio: tf.Tensor) -> Spectrum:
        """Transform every whole frame of `audio`, without padding."""
        frames = tf.signal.frame(audio, self.fft_size, self.hop_size)
        frames *= np.hanning(self.fft_size).astype(np.float32)
        if self.portable:
            return Spectrum(*fourier.rfft(frames, self.fft_size))
        values = tf.signal.rfft(frames, [self.fft_size])
        return Spectrum(tf.math.real(values), tf.math.imag(values))

    def synthesize(self, spectrum: Spectrum) -> tf.Tensor:
        """Overlap and add. The first and last `overlap` samples lack their neighbouring frames."""
        window = np.hanning(self.fft_size)
        offsets = np.arange(self.fft_size) % self.hop_size
        window = window / np.bincount(offsets, window**2)[offsets]
        if self.portable:
            frames = fourier.irfft(*spectrum, self.fft_size)
        else:
            frames = tf.signal.irfft(tf.complex(*spectrum), [self.fft_size])
        return tf.signal.overlap_and_add(frames * window.astype(np.float32), self.hop_size)

    def _extended(self, audio: tf.Tensor, length: tf.Tensor | None) -> tf.Tensor:
        """`audio` with the samples that its first and last frames need."""
        before, after = self.overlap, self.fft_size - 1
        if not self.reflect:
            return tf.pad(audio, [[0, 0], [before, after]])
        if length is None:
            size = tf.shape(audio)[1]
            head = tf.gather(audio, _mirrored(tf.range(-before, 0), size), axis=1)
            tail = tf.gather(audio, _mirrored(size + tf.range(after), size), axis=1)
            return tf.concat([head, audio, tail], 1)
        size = length[:, None]
        beyond = size + tf.range(after)  # [B, after]: each clip ends at a place of its own
        head = tf.gather(audio, _mirrored(tf.range(-before, 0), size), batch_dims=1)
        tail = tf.gather(audio, _mirrored(beyond, size), batch_dims=1)
        rows = tf.broadcast_to(tf.range(tf.shape(audio)[0])[:, None], tf.shape(beyond))
        places = tf.stack([rows, beyond], -1)
        audio = tf.tensor_scatter_nd_update(tf.pad(audio, [[0, 0], [0, after]]), places, tail)
        return tf.concat([head, audio], 1)


def _mirrored(positions: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Fold `positions` into [0, size), as often as a very short clip needs."""
    period = tf.maximum(2 * (size - 1), 1)
    positions = tf.abs(positions) % period
    return tf.minimum(positions, period - positions)


def griffin_lim(
    stft: Stft,
    magnitude: tf.Tensor,
    noisy: Spectrum,
    iterations: int,
    samples: tf.Tensor,
    length: tf.Tensor | None = None,
) -> tf.Tensor:
    """Audio [B, samples] with about this `magnitude` (Griffin and Lim, 1984).

    The first iteration takes the phase of `noisy`, each further one that of the audio so far.
    """

    def impose(spectrum: Spectrum) -> tf.Tensor:
        audio = stft.inverse(spectrum.with_magnitude(magnitude), samples)
        return tf.ensure_shape(audio, [None, None])

    _, audio = tf.while_loop(
        lambda done, _: done < iterations,
        lambda done, audio: (done + 1, impose(stft.forward(audio, length))),
        (tf.constant(1), impose(noisy)),
    )
    return audio
