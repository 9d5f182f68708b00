"""The losses of speech enhancement. Each gives one value a clip [B], whatever the padding."""

import functools
from dataclasses import dataclass

import tensorflow as tf

from newbob.data.speech.stft import FULL_SCALE
from newbob.models.speech.bin_errors import bin_error, safe_power
from newbob.models.speech.envelope import envelope_distance
from newbob.models.speech.estimate import Estimate
from newbob.models.speech.features import LogBias, floored, to_feature
from newbob.models.speech.intelligibility import intelligibility
from newbob.models.speech.loss_settings import SpeechLossParams
from newbob.models.speech.perceptual import disturbance
from newbob.models.speech.spectrum import Spectrum, Stft, time_mean, zero_padding


@dataclass(frozen=True)
class Clips:
    """A batch of noisy clips and their targets. Everything is zero past a clip's end."""

    noisy: Spectrum
    clean: Spectrum
    #: [B, S]
    clean_audio: tf.Tensor
    #: [B] each
    frames: tf.Tensor
    length: tf.Tensor


@dataclass(frozen=True)
class Comparison:
    """An estimate beside its target."""

    estimate: Estimate
    clips: Clips
    stft: Stft
    params: SpeechLossParams

    def total(self) -> tf.Tensor:
        """The setting `loss`, with the phase, SI-SDR and perceptual terms that the settings add."""
        params = self.params
        loss = params.magnitude_weight * self.named(params.loss, params.label_type)
        if params.loss in ("MEL_MAG_MSE", "MFCC_SPEC_MSE"):
            loss += params.mel_weight * self._mel_term(params.loss)
        if params.phase_loss:
            loss += params.phase_weight * self._phase_error(params.phase_loss)
        if params.si_sdr_weight:
            loss += params.si_sdr_weight * self.named("SI_SDR", params.label_type)
        reference = self.clips.clean_audio, self.clips.length, params.sample_rate
        if params.perceptual_weight:
            loss += params.perceptual_weight * disturbance(self._audio, *reference)
        if params.stoi_weight:
            loss += params.stoi_weight * (1 - intelligibility(self._audio, *reference))
        if params.envelope_weight:
            estimate, clean = (each.power() for each in self._spectra)
            distances = envelope_distance(estimate, clean, params.sample_rate)
            loss += params.envelope_weight * self._time_mean(distances)
        return loss

    def named(self, name: str, label_type: str) -> tf.Tensor:
        """The main term of the loss `name`, with spectra compared as `label_type`."""
        if name == "SI_SDR":
            clean, length, params = self.clips.clean_audio, self.clips.length, self.params
            return params.si_sdr_offset - si_sdr(self._audio, clean, length, params.si_sdr_ceiling)
        if name == "COMPRESSED_MSE":
            return self._time_mean(tf.reduce_mean(self._compressed_error(), -1))

        label = to_feature(self.clips.clean.magnitude(), label_type, self._log_bias)
        estimate = self.estimate.feature(label_type, self._log_bias)
        if name == "MEL_AUTO_RELATED_MSE":
            label, estimate = self._mel(label, 80), self._mel(estimate, 80)
            return self._summed(bin_error("AUTO_RELATED_MSE", label, estimate, self.params))

        label *= self._mask_type_factor()
        squared = tf.square(label - estimate)
        if name in ("MEL_MAG_MSE", "MFCC_SPEC_MSE"):
            return self._summed(squared)
        if name == "SPEC_MSE_LOWF_EN":
            bins_below_2_khz = squared.shape[-1] * 4000 // self.params.sample_rate
            return self._summed(squared) + self._summed(squared[:, :, :bins_below_2_khz])
        if name == "LOG_BIAS_DE":
            penalty = tf.square(tf.reshape(floored(self._log_bias), [-1]) / 5000)
            return self._time_mean(tf.reduce_sum(squared, -1)) + penalty
        return self._summed(bin_error(name, label, estimate, self.params))

    @functools.cached_property
    def _audio(self) -> tf.Tensor:
        return self.stft.inverse(self.estimate.spectrum, tf.shape(self.clips.clean_audio)[1])

    @functools.cached_property
    def _spectra(self) -> list[Spectrum]:
        """The estimate's and the target's."""
        clips = self.clips
        if not self.params.consistent_spectrum:
            return [self.estimate.spectrum, clips.clean]
        return [self.stft.forward(each, clips.length) for each in (self._audio, clips.clean_audio)]

    @property
    def _log_bias(self) -> LogBias:
        bias = self.estimate.log_bias
        return self.params.init_log_bias if bias is None else bias

    def _summed(self, terms: tf.Tensor) -> tf.Tensor:
        """[B, T, F] to [B]: the mean over frequency, summed over time."""
        return tf.reduce_sum(zero_padding(tf.reduce_mean(terms, -1), self.clips.frames), 1)

    def _time_mean(self, terms: tf.Tensor) -> tf.Tensor:
        return time_mean(terms, self.clips.frames)[:, 0]

    def _mask_type_factor(self) -> tf.Tensor | float:
        """How much of the clean magnitude to aim for, given that the noisy phase is kept."""
        if self.params.mask_type == "IRM":
            return 1.0
        noisy = self.clips.noisy.with_magnitude(1.0)
        clean = self.clips.clean.with_magnitude(1.0)
        cosine = noisy.real * clean.real + noisy.imag * clean.imag
        if self.params.mask_type == "PSM":
            return cosine
        if self.params.mask_type == "AcutePM":
            return tf.nn.relu(cosine)
        exponent = self.params.mask_power if self.params.mask_type == "PowFixPSM" else 1
        return safe_power((1 + cosine) / 2, exponent)

    def _compressed_error(self) -> tf.Tensor:
        """[B, T, F]: the squared error after magnitudes are raised to a small power."""
        exponent, share = self.params.compression_exponent, self.params.complex_share

        def compress(spectrum: Spectrum) -> tuple[tf.Tensor, Spectrum]:
            power = spectrum.power() + 1e-8  # about the rounding noise of 16 bits
            magnitude = tf.exp(tf.math.log(power) * (exponent / 2))  # faster than tf.pow
            return magnitude, spectrum.scaled(magnitude * tf.math.rsqrt(power))

        clean_magnitude, clean = compress(self._spectra[1])
        magnitude, estimate = compress(self._spectra[0])
        error = tf.square(magnitude - clean_magnitude)
        if not share:
            return error
        difference = Spectrum(estimate.real - clean.real, estimate.imag - clean.imag)
        return (1 - share) * error + share * difference.power()

    def _mel(self, magnitude: tf.Tensor, bands: int) -> tf.Tensor:
        rate = self.params.sample_rate
        bins = magnitude.shape[-1]
        matrix = tf.signal.linear_to_mel_weight_matrix(bands, bins, rate, rate / 64, 0.475 * rate)
        return tf.matmul(magnitude, matrix)

    def _mfcc(self, magnitude: tf.Tensor) -> tf.Tensor:
        log_mel = tf.math.log(tf.nn.relu(self._mel(magnitude, 20)) + 1e-6)
        return tf.signal.mfccs_from_log_mel_spectrograms(log_mel)[:, :, :13]

    def _mel_term(self, name: str) -> tf.Tensor:
        clean = self.clips.clean.magnitude() * FULL_SCALE
        estimate = self.estimate.magnitude() * FULL_SCALE
        if name == "MEL_MAG_MSE":
            terms = tf.square(self._mel(estimate - clean, 80)) / 3.2e7
        else:
            terms = tf.square(self._mfcc(estimate) - self._mfcc(clean)) / 40
        # The divisors above balance a mean over a step's examples against the main term's sum.
        examples = self.params.batch_size * self.params.accumulation_steps
        return self._time_mean(tf.reduce_mean(terms, -1)) / examples

    def _phase_error(self, name: str) -> tf.Tensor:
        difference = self.estimate.phase() - self.clips.clean.phase()
        distance = 1 - tf.cos(difference) if name.endswith("COS") else tf.abs(difference)
        if "_WEIGHTED_" in name:
            weighting = self.clips.noisy if name.startswith("MIXMAG") else self.clips.clean
            distance *= 10 * to_feature(weighting.magnitude(), "mag")
        return self._time_mean(tf.reduce_sum(safe_power(distance, self.params.phase_power), -1))


def si_sdr(
    estimate: tf.Tensor, clean: tf.Tensor, length: tf.Tensor, ceiling: float | None = None
) -> tf.Tensor:
    """Scale-invariant SDR (Le Roux et al., 2019) in dB [B]; -80 if either side is silent.

    With a `ceiling` in dB, it levels off smoothly towards that (Wisdom et al., 2020).
    """
    estimate, clean = (zero_padding(x - time_mean(x, length), length) for x in (estimate, clean))

    def dot(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(a * b, 1, keepdims=True)

    target = clean * (dot(estimate, clean) / (dot(clean, clean) + 1e-8))
    residual = estimate - target
    ratio = dot(target, target) / (dot(residual, residual) + 1e-8)
    if ceiling is not None:
        ratio /= 1 + ratio * 10 ** (-ceiling / 10)
    return 10 * tf.math.log(ratio[:, 0] + 1e-8) / tf.math.log(10.0)
