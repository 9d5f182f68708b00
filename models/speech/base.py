"""Everything that speech models share: data, transforms, losses, phase and inference."""

import functools
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from newbob import (
    Batch,
    Corpus,
    Facts,
    InferenceJob,
    InputDescription,
    Loss,
    Mode,
    Model,
    Outputs,
    Tensors,
    UserError,
)
from newbob.data.speech.corpus import load_corpus, save_corpus
from newbob.data.speech.stft import FULL_SCALE
from newbob.models.layers.foreign import Arrays
from newbob.models.speech.estimate import Estimate
from newbob.models.speech.inference import infer
from newbob.models.speech.losses import Clips, Comparison
from newbob.models.speech.memory import Memory
from newbob.models.speech.original import from_wfb_se
from newbob.models.speech.scores import validation_scorer
from newbob.models.speech.settings import RUMBLE_HZ, SpeechSettings
from newbob.models.speech.sketch import macs_per_second
from newbob.models.speech.spectrum import Spectrum, Stft, griffin_lim, zero_padding
from newbob.models.speech.streaming import refuse_unequal_stream, streaming_form
from newbob.utils.graphs.sketch import run_as_built


class SpeechModel(Model[SpeechSettings]):
    """Noisy audio in, enhanced audio out. A subclass supplies `estimate`."""

    params_class = SpeechSettings
    #: False if the estimate always keeps the noisy phase.
    estimates_phase: ClassVar[bool] = True
    #: True if `estimate` reads no later frame, and earlier ones only through `memory`. A subclass
    #: that replaces `estimate`, `build` or `stft` has to say so again.
    can_stream: ClassVar[bool] = False
    _has_two_networks: ClassVar[bool] = False

    @abstractmethod
    def estimate(
        self, noisy: Spectrum, frames: tf.Tensor | None, seeds: tf.Tensor | None
    ) -> Estimate:
        """Map the noisy spectrum [B, T, F] to an estimate of the clean one.

        Clip i has `frames[i]` frames and zeros after them, which must not affect its estimate.
        At inference `frames` is None: all frames count. `seeds` is for `dropout`.
        """

    @classmethod
    def check_params(cls, params: SpeechSettings) -> None:
        """Refuse settings that this class cannot follow. Overrides call super()."""
        if not cls.estimates_phase and (params.phase == "ESTIMATE" or params.phase_loss):
            raise UserError(
                f"{cls.__name__} does not estimate a phase, which phase='ESTIMATE' and "
                "phase_loss need. Leave them unset, or use model=PhaseNet."
            )
        if params.train_type != "BOTH" and (params.stages or not cls._has_two_networks):
            raise UserError(
                f"train_type='{params.train_type}' needs model=DualNet and no stages. Leave it at "
                "'BOTH'; a stage names its own losses, 'mask' or 'log_bias'."
            )

    def losses(self, comparison: Comparison) -> Mapping[str, Loss]:
        """The objectives: by default one, which trains every variable."""
        return {"loss": Loss(comparison.total(), reduction="sum")}

    @property
    def stft(self) -> Stft:
        """The transform. A stream cannot mirror its ends, so forward-only networks see zeros."""
        params = self.params
        reflect = bool(self.why_not_causal(params)) and not params.forward_only
        return Stft(params.fft_size, params.hop_size, reflect, self.portable)

    @functools.cached_property
    def memory(self) -> Memory:
        """The state that `estimate` carries along a stream."""
        return Memory()

    @classmethod
    def why_not_causal(cls, params: SpeechSettings) -> list[str]:
        """What keeps this model from streaming, with remedies. Overrides call super()."""
        deciding = {"can_stream", "estimate", "build", "stft"}
        nearest = next(vars(each) for each in cls.__mro__ if deciding & vars(each).keys())
        if not nearest.get("can_stream"):
            return [f"{cls.__name__} does not declare can_stream (see Streaming in docs/speech.md)"]
        if params.phase == "GRIFFIN_LIM":
            return ["phase='GRIFFIN_LIM' iterates over the whole clip (set it to None)"]
        return []

    @classmethod
    def streaming(cls, params: SpeechSettings) -> type[Model] | None:
        return None if cls.why_not_causal(params) else streaming_form(cls)

    @classmethod
    def describe_network(cls, params: SpeechSettings, facts: Facts) -> str:
        try:
            cost = f"{macs_per_second(cls, params, facts) / 1e6:,.2f} million MACs a second"
        except Exception:  # a figure for the log is no reason to refuse a network
            cost = "a number of MACs that its graph does not show"
        streaming: Any = cls.streaming(params)
        reasons = "; ".join(cls.why_not_causal(params))
        if not streaming:
            return f"The network takes {cost}. It is not causal: {reasons}."
        if not reasons and not cls.estimate.__module__.startswith(f"{__package__}."):
            refuse_unequal_stream(params, facts)
        latency = 1000 * (streaming.delay(params) + params.hop_size) / params.sample_rate
        return f"The network takes {cost}. It is causal, with a latency of {latency:.0f} ms."

    def build(self, batch: Tensors) -> Outputs:
        if self.mode is Mode.INFER:
            if not self.portable:
                run_as_built()
            noisy = self.stft.forward(batch["noisy"])
            estimate = self.estimate(noisy, None, None)
            enhanced = self._audio(estimate, noisy, tf.shape(batch["noisy"])[1], None)
            return Outputs(predictions={"enhanced": enhanced, "mask": _mask(estimate, noisy)})

        params = self.params
        clips = self._from_audio(batch) if "noisy" in batch else self._from_spectra(batch)
        estimate = self.estimate(clips.noisy, clips.frames, batch.get("seeds"))
        losses = self.losses(Comparison(estimate, clips, self.stft, params))
        metrics = {}
        if estimate.log_bias is not None and params.uses_log_bias:
            each_clip = tf.broadcast_to(tf.reshape(estimate.log_bias, [-1]), tf.shape(clips.frames))
            metrics["log_bias"] = each_clip
        if self.training:
            return Outputs(losses, metrics)

        samples = tf.shape(clips.clean_audio)[1]
        enhanced = self._audio(estimate, clips.noisy, samples, clips.length)
        names = params.validation_scores
        return Outputs(
            losses,
            metrics,
            predictions={"enhanced": enhanced, "clean": clips.clean_audio, "length": clips.length},
            scorer=validation_scorer(names, params.sample_rate) if names else None,
            pictures=_pictures(estimate, clips),
        )

    def _from_audio(self, batch: Tensors) -> Clips:
        stft, length = self.stft, tf.cast(batch["length"], tf.int32)
        noisy, clean = (stft.forward(batch[name], length) for name in ("noisy", "clean"))
        clean_audio = zero_padding(batch["clean"], length)
        return Clips(noisy, clean, clean_audio, stft.frame_count(length), length)

    def _from_spectra(self, batch: Tensors) -> Clips:
        stft, frames = self.stft, tf.cast(batch["frames"], tf.int32)

        def spectrum(magnitude: str, phase: str) -> Spectrum:
            scaled = zero_padding(batch[magnitude], frames) / FULL_SCALE
            return Spectrum.polar(scaled, zero_padding(batch[phase], frames))

        noisy, clean = spectrum("inputs", "xtheta"), spectrum("labels", "ytheta")
        # The audio is as long as the stored frames cover it fully.
        length = tf.maximum(frames * stft.hop_size - stft.overlap, 0)
        samples = tf.maximum(tf.shape(clean.real)[1] * stft.hop_size - stft.overlap, 0)
        clean_audio = zero_padding(stft.inverse(clean, samples), length)
        return Clips(noisy, clean, clean_audio, frames, length)

    def _audio(
        self, estimate: Estimate, noisy: Spectrum, samples: tf.Tensor, length: tf.Tensor | None
    ) -> tf.Tensor:
        """[B, samples], with the phase that the settings ask for."""
        if self.params.phase == "GRIFFIN_LIM":
            iterations = self.params.griffin_lim_iterations
            audio = griffin_lim(self.stft, estimate.magnitude(), noisy, iterations, samples, length)
        else:
            audio = self.stft.inverse(self._output_spectrum(estimate, noisy), samples)
        return zero_padding(audio, length)

    def _output_spectrum(self, estimate: Estimate, noisy: Spectrum) -> Spectrum:
        """The spectrum of the output, with its phase and its rumble as the settings ask."""
        params = self.params
        mixed = params.phase == "MIXED"
        output = noisy.with_magnitude(estimate.magnitude()) if mixed else estimate.spectrum
        if params.rumble_cut_db is None:
            return output
        is_rumble = np.fft.rfftfreq(params.fft_size, 1 / params.sample_rate) < RUMBLE_HZ
        kept, gain = np.array([~is_rumble, is_rumble * 10 ** (-params.rumble_cut_db / 20)], "f")
        return Spectrum(*(y * kept + x * gain for x, y in zip(noisy, output, strict=True)))

    @classmethod
    def load_data(cls, params: SpeechSettings, cache: Path) -> Corpus:
        return load_corpus(params, cache)

    @classmethod
    def save_data(cls, params: SpeechSettings, cache: Path, folder: Path) -> None:
        save_corpus(params, cache, folder)

    @classmethod
    def convert_weights(cls, params: SpeechSettings, facts: Facts, weights: Arrays) -> Arrays:
        return from_wfb_se(params, weights)

    @classmethod
    def infer(cls, job: InferenceJob) -> None:
        infer(job)

    def inputs(self) -> Mapping[str, tf.TensorSpec]:
        return {"noisy": tf.TensorSpec([None, None], tf.float32)}

    @classmethod
    def describe_inputs(cls, params: Any, facts: Facts) -> Mapping[str, InputDescription]:
        # Recordings that are 40 dB louder or quieter than any in training are still ordinary.
        return {
            "noisy": InputDescription(tolerance=100.0),
            "clean": InputDescription(tolerance=None),
        }

    def example_inputs(self) -> list[Batch]:
        rng = np.random.default_rng(0)
        shapes = [(1, self.params.sample_rate), (2, 801), (1, self.params.hop_size + 3)]
        return [{"noisy": rng.uniform(-0.2, 0.2, shape).astype(np.float32)} for shape in shapes]


def _mask(estimate: Estimate, noisy: Spectrum) -> tf.Tensor:
    if estimate.mask is not None:
        return estimate.mask
    return estimate.magnitude() / (noisy.magnitude() + 1e-4)


def _pictures(estimate: Estimate, clips: Clips) -> Tensors:
    """Grey images of the first three clips, with low frequencies at the bottom."""

    def image(values: tf.Tensor) -> tf.Tensor:
        upright = tf.reverse(tf.transpose(values[:3], [0, 2, 1]), [1])
        return tf.clip_by_value(upright, 0, 1)[..., None]

    spectra = {"noisy": clips.noisy, "enhanced": estimate.spectrum, "clean": clips.clean}
    # Black is -60 dB and white about 27 dB.
    levels = {name: tf.math.log(1 + 1e6 * each.power()) / 20 for name, each in spectra.items()}
    levels["mask"] = _mask(estimate, clips.noisy)
    return {name: image(values) for name, values in levels.items()}
