"""The streaming graph of any causal speech model, and the check that it equals the whole clip."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from newbob import Batch, Facts, Outputs, Predictor, Tensors, UserError
from newbob.models.speech.inference.enhancer import Enhancer
from newbob.models.speech.memory import Memory
from newbob.models.speech.settings import SpeechSettings
from newbob.models.speech.sketch import sketch
from newbob.models.speech.spectrum import Spectrum
from newbob.utils.graphs.sketch import untrained_weights


@functools.cache
def streaming_form(model: type) -> type[Any]:
    """A subclass of `model`, over the same variables, that takes and returns its state."""
    return type(f"Streaming{model.__name__}", (Streaming, model), {})


class Streaming:
    """Put before a SpeechModel, this takes whole hops of audio and the state, and returns both.

    The state starts as zeros. After `delay` samples the output is that of the whole clip; to get
    the last of it, feed zeros.
    """

    @classmethod
    def delay(cls, params: SpeechSettings) -> int:
        """Samples by which the output lags behind the input."""
        return params.fft_size + (params.look_ahead - 1) * params.hop_size

    def inputs(self: Any) -> Mapping[str, tf.TensorSpec]:
        widths = {
            "noisy": None,
            "state_input": self.delay(self.params),
            "state_output": self.stft.overlap,
            **sketch(type(self), self.params, self.facts)[0].memory.widths,
        }
        return {name: tf.TensorSpec([None, width], tf.float32) for name, width in widths.items()}

    def build(self: Any, batch: Tensors) -> Outputs:
        params, stft = self.params, self.stft
        memory = self.memory = Memory(batch)
        clips, samples = tf.unstack(tf.shape(batch["noisy"]))
        noisy = answered = stft.analyze(
            memory.with_past(batch["noisy"], self.delay(params), "input")
        )
        if ahead := params.look_ahead:
            answered = memory.held_back = Spectrum(*(part[:, :-ahead] for part in noisy))
            noisy = Spectrum(*(part[:, ahead:] for part in noisy))
        unfinished = tf.pad(memory.recall("output", [clips, stft.overlap]), [[0, 0], [0, samples]])
        spectrum = self._output_spectrum(self.estimate(noisy, None, None), answered)
        output = stft.synthesize(spectrum) + unfinished
        memory.keep("output", output[:, samples:])

        if unpaired := memory.widths.keys() ^ memory.kept.keys():
            raise UserError(f"'{min(unpaired)}' needs both memory.recall and memory.keep.")
        state = {
            f"next_{name}": tf.reshape(memory.kept[name], [clips, width])
            for name, width in memory.widths.items()
        }
        return Outputs(predictions={"enhanced": output[:, :samples], **state})

    def example_inputs(self: Any) -> list[Batch]:
        rng = np.random.default_rng(0)
        widths = {name: spec.shape[1] for name, spec in self.inputs().items()}
        return [
            {
                name: rng.uniform(-0.2, 0.2, (clips, width or samples)).astype(np.float32)
                for name, width in widths.items()
            }
            for clips, samples in ((1, self.params.hop_size), (2, 5 * self.params.hop_size))
        ]


def refuse_unequal_stream(params: Any, facts: Facts) -> None:
    """Try the untrained network on noise, as a whole and hop by hop."""
    params = dataclasses.replace(params, attenuation_limit_db=None)  # only Enhancer applies it
    weights = untrained_weights(params, facts)
    hops = np.random.default_rng(0).uniform(-0.2, 0.2, (20, params.hop_size, 2)).astype(np.float32)
    with Predictor(params, facts, weights) as predictor:
        whole = predictor.predict(noisy=np.concatenate(hops).T)["enhanced"].T
        enhancer = Enhancer(predictor)
        streamed = np.concatenate(list(enhancer.enhance(hops)))
        enhancer.close()
    if np.abs(streamed - whole).max() > 1e-4 * np.abs(whole).max():
        raise UserError(
            f"{params.model.__name__} has can_stream = True, but hop by hop it gives other audio "
            "than on a whole clip. Let estimate read no later frame, reach earlier ones only "
            "through self.memory, and leave look_ahead at 0; or set can_stream = False."
        )
