"""The settings of speech data."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from newbob.utils.errors import UserError
from newbob.utils.params import Params, setting

#: Settings, besides `data`, that say where recordings are.
RECORDING_SETTINGS = (
    *("clean", "noise", "noisy", "rir"),
    *("validation_data", "validation_clean", "validation_noise", "validation_noisy"),
    *("test_data", "test_clean", "test_noise", "test_noisy"),
)
#: Settings, besides augmentation, on which the content of a prepared example depends.
EXAMPLE_SETTINGS = (
    *("sample_rate", "fft_size", "hop_size", "clip_seconds", "split_seed"),
    *("mix_type", "snr_range", "reverb_share", "reverb_target"),
)
#: Settings that change training examples only. Those for noise need a corpus that is mixed here.
SPEECH_AUGMENTATIONS = ("speech_speed_change", "speech_filter_db", "level_range")
NOISE_AUGMENTATIONS = (
    "noise_speed_change",
    "noise_filter_db",
    "max_noises",
    "balance_noise_types",
    "synthetic_noise_share",
    "babble_share",
    "clean_share",
)


def _path(meaning: str) -> Any:
    return setting(None, meaning, path=True)


def _share(meaning: str) -> Any:
    return setting(0.0, meaning, minimum=0, maximum=1)


def _of_loss(default: Any, meaning: str, **bounds: Any) -> Any:
    """A setting that shapes the validation examples or their frames, and so the loss."""
    return setting(default, meaning, defines_loss=True, **bounds)


@dataclass(frozen=True, kw_only=True)
class SpeechDataParams(Params):
    """Where the recordings are, and how they are split, mixed and framed."""

    # Signal
    sample_rate: int = _of_loss(
        8000, "Audio is resampled to this, in Hz.", minimum=4000, maximum=96000
    )
    fft_size: int = _of_loss(256, "Samples in an STFT frame; even.", minimum=16, maximum=8192)
    hop_size: int = _of_loss(128, "Samples between frames; at most fft_size / 2.", minimum=1)
    clip_seconds: float = _of_loss(
        3.0, "Length of a training or validation example.", above=0, maximum=120
    )

    # Recordings: each path is a folder, a Kaldi wav.scp or a CSV manifest.
    clean: str | None = _path("Clean speech, in place of data/clean.")
    noise: str | None = _path("Noise to mix with it, in place of data/noise.")
    noisy: str | None = _path("Noisy speech, paired with it by name, in place of data/noisy.")
    rir: str | None = _path("Room impulse responses, in place of data/rir.")
    validation_data: str | None = _path("An official validation set, laid out like data.")
    validation_clean: str | None = _path("In place of validation_data/clean.")
    validation_noise: str | None = _path("In place of validation_data/noise.")
    validation_noisy: str | None = _path("In place of validation_data/noisy.")
    test_data: str | None = _path("An official test set, laid out like data; scored as test_oc.")
    test_clean: str | None = _path("In place of test_data/clean.")
    test_noise: str | None = _path("In place of test_data/noise.")
    test_noisy: str | None = _path("In place of test_data/noisy.")
    test_sets: dict[str, str] = setting(
        {}, "Further test sets by name, each laid out like data.", path=True, free=True
    )
    speaker_pattern: str | None = _of_loss(
        None, "A regular expression that finds the speaker in a file's name, as in 'p[0-9]+'."
    )
    demo_speakers: int = setting(
        120, "Voices in the synthetic demo set, and as many noises.", minimum=4, maximum=10000
    )

    # Splits
    split_seed: int = _of_loss(
        0, "Fixes the splits and the validation, test and prepared mixtures.", minimum=0
    )
    validation_fraction: float = _of_loss(
        0.05, "Share of utterances held out for validation.", above=0, below=0.5
    )
    test_fraction: float = _of_loss(
        0.05,
        "Share of utterances held out for each of test_cc and test_oc.",
        minimum=0,
        maximum=0.25,
    )
    noise_fraction: float = _of_loss(
        0.08,
        "Share of noises and rooms held out for each of validation and test_oc; 0 shares them all.",
        minimum=0,
        below=0.5,
    )
    split_counts: tuple[int, int] | None = _of_loss(
        None,
        "Split each speaker's sorted files by count: (train, validation), the rest to test_cc.",
        minimum=1,
    )

    # Mixing
    mix_type: Literal["SNR", "LINEAR"] = _of_loss(
        "SNR", "Scale the noise to an SNR, or by a factor uniform in [0, 1)."
    )
    snr_range: tuple[int, int] = _of_loss(
        (-5, 5), "Lowest and highest SNR, in whole dB.", minimum=-60, maximum=100
    )
    examples_per_epoch: int = setting(
        48000, "Training examples in an epoch.", minimum=1, maximum=10**8
    )
    validation_examples: int = _of_loss(
        12000, "Fixed validation examples; 0 trains without validation.", minimum=0, maximum=10**7
    )
    test_examples: int = setting(
        6000, "Mixtures in each test set.", minimum=1, maximum=10**7, free=True
    )
    test_snrs: tuple[float, ...] = setting(
        (),
        "Mix each test pair at all these SNRs; empty mixes as in training.",
        minimum=-60,
        maximum=100,
        free=True,
    )
    test_seconds: float = setting(
        10.0,
        "A test mixture is a whole utterance, up to this length.",
        minimum=0.1,
        maximum=3600,
        free=True,
    )
    reverb_share: float | None = _of_loss(
        None,
        "Share of mixtures in a room; None for half if there are impulse responses.",
        minimum=0,
        maximum=1,
    )
    reverb_target: Literal["dry", "reverberant"] = _of_loss(
        "dry", "Whether the model learns to remove the room too, or the noise only."
    )

    # Augmentation, in training only
    speech_speed_change: float = setting(
        0.0, "Speed and pitch of speech vary by up to this share.", minimum=0, maximum=0.5
    )
    noise_speed_change: float = setting(
        0.0, "Speed and pitch of noise vary by up to this share.", minimum=0, maximum=0.5
    )
    speech_filter_db: float = setting(
        0.0, "Each band of the speech is raised or lowered by up to this.", minimum=0, maximum=40
    )
    noise_filter_db: float = setting(
        0.0, "Each band of the noise is raised or lowered by up to this.", minimum=0, maximum=40
    )
    level_range: tuple[float, float] | None = setting(
        None,
        "Lowest and highest RMS level of an example, in dB of full scale.",
        minimum=-100,
        maximum=0,
    )
    max_noises: int = setting(
        1, "A mixture holds from 1 to this many noises.", minimum=1, maximum=16
    )
    balance_noise_types: bool = setting(
        False, "Draw each type of noise equally often, not each file."
    )
    synthetic_noise_share: float = _share("Share of noises that are synthesised.")
    babble_share: float = _share("Share of noises that are a crowd of training speakers.")
    clean_share: float = _share("Share of mixtures that are nearly clean (30 to 60 dB).")

    # Prepared corpora
    prepared_format: Literal["tfrecord", "hdf5"] | None = _of_loss(
        None, "Write the examples once in this format and train from there; None mixes afresh."
    )
    prepared_dir: str | None = setting(
        None, "Where prepared corpora go; None for the cache.", path=True, free=True
    )
    prepared_shards: int = setting(
        160, "TFRecord files for each prepared set.", minimum=1, maximum=10**5, free=True
    )

    @property
    def clip_samples(self) -> int:
        """Samples in a training or validation example."""
        return round(self.clip_seconds * self.sample_rate)

    def check(self) -> None:
        super().check()
        if self.fft_size % 2 or self.hop_size > self.fft_size // 2:
            raise UserError(
                f"fft_size={self.fft_size} must be even and at least twice "
                f"hop_size={self.hop_size}, or the STFT cannot be inverted."
            )
        if self.clip_samples < self.fft_size:
            raise UserError("clip_seconds is shorter than one frame of fft_size. Raise it.")
        for name in ("snr_range", "level_range"):
            bounds = getattr(self, name)
            if bounds and bounds[0] > bounds[1]:
                raise UserError(f"{name}={bounds} must give the lower value first.")
        for part in ("", "validation_", "test_"):
            if getattr(self, part + "noise") and getattr(self, part + "noisy"):
                raise UserError(f"Set {part}noise (to mix) or {part}noisy (for pairs), not both.")
        if self.synthetic_noise_share + self.babble_share > 1:
            raise UserError("synthetic_noise_share and babble_share exceed 1 together. Lower one.")
        for name in self.test_sets:
            taken = name in ("test_cc", "test_oc", "input")
            if taken or not re.fullmatch(r"\w[\w .+-]{0,99}", name):
                raise UserError(
                    f"test_sets cannot have the name {name!r}. Use letters, digits, '_' and '-', "
                    "and none of the names test_cc, test_oc and input."
                )
        try:
            re.compile(self.speaker_pattern or "")
        except re.error as error:
            raise UserError(f"speaker_pattern is no regular expression: {error}.") from None
