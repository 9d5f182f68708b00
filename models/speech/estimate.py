"""What a network makes of a noisy spectrum."""

from dataclasses import dataclass

import tensorflow as tf

from newbob.models.speech.features import LogBias, to_feature
from newbob.models.speech.spectrum import Spectrum


@dataclass(frozen=True)
class Estimate:
    """The clean spectrum as a network sees it. Only `spectrum` is needed; all are [B, T, F]."""

    spectrum: Spectrum
    #: What the network multiplied by; left out, the gain from noisy to estimated magnitude.
    mask: tf.Tensor | None = None
    #: The magnitude with the sign of a mask that can be negative.
    signed_magnitude: tf.Tensor | None = None
    #: The phase before it is wrapped into ±π.
    unwrapped_phase: tf.Tensor | None = None
    #: The estimate as `logmag`, if that is where the mask was applied.
    logmag: tf.Tensor | None = None
    #: A scalar or [B, 1, 1]; left out, the setting init_log_bias.
    log_bias: tf.Tensor | None = None

    def magnitude(self) -> tf.Tensor:
        """The estimated magnitude, negative where it flips the phase."""
        if self.signed_magnitude is None:
            return self.spectrum.magnitude()
        return self.signed_magnitude

    def phase(self) -> tf.Tensor:
        """The estimated phase in radians."""
        return self.spectrum.phase() if self.unwrapped_phase is None else self.unwrapped_phase

    def feature(self, kind: str, log_bias: LogBias) -> tf.Tensor:
        """The estimated magnitude as `mag` or `logmag`."""
        if kind == "logmag" and self.logmag is not None:
            return self.logmag
        return to_feature(self.magnitude(), kind, log_bias)
