"""The settings that choose a speech loss and its constants."""

from typing import Literal

from newbob import Condition, Params, Settings, UserError, group, none_of, one_of, setting
from newbob.data.speech.settings import Signal

LossName = Literal[
    "SPEC_MSE",
    "SPEC_MSE_FLEXIBLE_POW_C",
    "FAIR_SPEC_MSE",
    "RELATED_MSE",
    "AUTO_RELATED_MSE",
    "AUTO_RELATED_MSE2",
    "AUTO_RELATED_MSE3",
    "AUTO_RELATED_MSE4",
    "AUTO_RELATED_MSE5",
    "AUTO_RELATED_MSE6",
    "AUTO_RELATED_MSE7",
    "AUTO_RELATED_MSE8",
    "AUTO_RELATED_MSE_USE_COS",
    "MEL_MAG_MSE",
    "MFCC_SPEC_MSE",
    "MEL_AUTO_RELATED_MSE",
    "SPEC_MSE_LOWF_EN",
    "LOG_BIAS_DE",
    "COMPRESSED_MSE",
    "SI_SDR",
]
PhaseLossName = Literal[
    "ABSOLUTE",
    "COS",
    "MAG_WEIGHTED_ABSOLUTE",
    "MAG_WEIGHTED_COS",
    "MIXMAG_WEIGHTED_ABSOLUTE",
    "MIXMAG_WEIGHTED_COS",
]

DUAL = one_of("model", "DualNet")


def _of(*names: str) -> Condition:
    return one_of("loss", *names)


def _of_either_net(name: str, *others: str) -> Condition:
    return _of(name, *others) | (DUAL & one_of("log_bias_loss", name))


_BY_AFD = _of("AUTO_RELATED_MSE", "AUTO_RELATED_MSE2", "AUTO_RELATED_MSE4", "MEL_AUTO_RELATED_MSE")
_POWER = _of_either_net("SPEC_MSE_FLEXIBLE_POW_C")
_FLOORED = _of_either_net("RELATED_MSE", "AUTO_RELATED_MSE5")
_COSINE = _of("AUTO_RELATED_MSE_USE_COS")
_COMPRESSED = _of("COMPRESSED_MSE")
_WITH_MEL = _of("MEL_MAG_MSE", "MFCC_SPEC_MSE")
_LABELLED = none_of("loss", "SI_SDR", "COMPRESSED_MSE") | one_of("model", "LogBiasNet", "DualNet")
_MASKED = none_of("loss", "SI_SDR", "COMPRESSED_MSE", "MEL_AUTO_RELATED_MSE") | DUAL
_POW_FIX = Condition(
    "the loss uses mask_type PowFixPSM", (one_of("mask_type", "PowFixPSM") & _MASKED).holds
)
_PHASE = none_of("phase_loss", None)
_ON_LOG_SCALE = Condition(
    "an input, label or mask position is logmag",
    lambda params: params.uses_log_bias or params.decoding_mask_position == "logmag",
)


@group("loss", when=_of(*(f"AUTO_RELATED_MSE{number}" for number in (3, 6, 7, 8))))
class LossFamily(Settings):
    """Constants of a family of relative losses; docs/speech.md has the formulas."""

    loss_a: float | None = setting(None, "A; None for 1, 1, 0.5 and 1.5 in turn.", above=0)
    loss_a2: float = setting(0.5, "A2 in the formula.", minimum=0, when=_of("AUTO_RELATED_MSE7"))
    loss_b: float | None = setting(None, "B; None for 0.1, 0.05, 0.01 and 0.01.", above=0)
    loss_c1: float = setting(1.0, "C1, the inner exponent.", above=0, maximum=10)
    loss_c2: float = setting(2.0, "C2, the outer exponent.", above=0, maximum=10)


@group("loss")
class BinErrors(LossFamily):
    """Constants of the other errors of a bin."""

    loss_power: float = setting(2.0, "The error's exponent.", above=0, maximum=10, when=_POWER)
    loss_tau: float = setting(1e-6, "Floor of the divisors.", minimum=1e-9, when=_FLOORED)
    loss_afd: float = setting(
        100.0, "The most that an error is amplified.", minimum=1, maximum=1e9, when=_BY_AFD
    )
    loss_lambda: float = setting(
        1.1, "The error's exponent.", above=0, maximum=10, when=_of("AUTO_RELATED_MSE2")
    )
    loss_w: float | None = setting(None, "The cosine's frequency.", above=0, when=_COSINE)


@group("loss", when=_ON_LOG_SCALE)
class LogScale(Settings):
    """The log bias."""

    init_log_bias: float = setting(
        0.0, "logmag is linear below this magnitude, for audio in ±32767.", minimum=0, maximum=1e7
    )
    log_bias_trainable: bool = setting(False, "Learn one log bias for all clips.")


@group("loss")
class SpeechLossParams(BinErrors, LogScale, Signal, Params):
    """What an estimate is compared with, and how."""

    loss: LossName = setting("SPEC_MSE", "The main loss.")
    label_type: Literal["mag", "logmag"] = setting(
        "mag", "The scale of the spectra.", when=_LABELLED
    )
    mask_type: Literal["IRM", "PSM", "fixPSM", "AcutePM", "PowFixPSM"] = setting(
        "PSM", "How the label shrinks where the phases differ; IRM for not at all.", when=_MASKED
    )
    mask_power: float = setting(2.0, "PowFixPSM's exponent.", above=0, maximum=10, when=_POW_FIX)
    compression_exponent: float = setting(
        0.3, "Magnitudes are raised to this power.", above=0, maximum=1, when=_COMPRESSED
    )
    complex_share: float = setting(
        0.0, "The share that compares complex values.", minimum=0, maximum=1, when=_COMPRESSED
    )
    consistent_spectrum: bool = setting(
        False,
        "COMPRESSED_MSE and the envelope see the estimate after it is turned into audio and back.",
        when=_COMPRESSED | none_of("envelope_weight", 0),
    )
    magnitude_weight: float = setting(1.0, "Weight of the main loss's first term.", minimum=0)
    mel_weight: float = setting(1.0, "Weight of the second term.", minimum=0, when=_WITH_MEL)
    si_sdr_weight: float = setting(0.0, "Adds negative SI-SDR in dB, times this.", minimum=0)
    si_sdr_ceiling: float | None = setting(
        None,
        "SI-SDR levels off at this many dB, so that easy clips do not dominate.",
        above=0,
        maximum=100,
        when=_of("SI_SDR") | none_of("si_sdr_weight", 0),
    )
    si_sdr_offset: float = setting(
        0.0,
        "SI-SDR is subtracted from this many dB, which keeps the loss positive.",
        minimum=0,
        when=_of("SI_SDR") | none_of("si_sdr_weight", 0),
    )
    perceptual_weight: float = setting(0.0, "Adds a likeness of PESQ, times this.", minimum=0)
    stoi_weight: float = setting(0.0, "Adds 1 minus a likeness of STOI, times this.", minimum=0)
    envelope_weight: float = setting(
        0.0, "Adds the distance between the spectra's shapes, in pauses too, times this.", minimum=0
    )
    phase_loss: PhaseLossName | None = setting(None, "Adds a loss on the estimated phase.")
    phase_weight: float = setting(1.0, "Weight of phase_loss.", minimum=0, when=_PHASE)
    phase_power: float = setting(2.0, "Exponent of phase_loss.", above=0, maximum=10, when=_PHASE)

    def check(self) -> None:
        super().check()
        if _COSINE.holds(self) and self.loss_w is None:
            raise UserError(f"loss='{self.loss}' has no default frequency. Set loss_w.")
        if self.complex_share and self.loss != "COMPRESSED_MSE":
            raise UserError("complex_share needs loss='COMPRESSED_MSE'. Set that, or set it to 0.")
        needed = {"MEL_AUTO_RELATED_MSE": "mag", "LOG_BIAS_DE": "logmag"}.get(self.loss)
        if needed and self.label_type != needed:
            raise UserError(f"loss='{self.loss}' needs label_type='{needed}'. Set that.")
        has_mel_term = self.mel_weight and _WITH_MEL.holds(self)
        has_phase_term = self.phase_weight and self.phase_loss
        weights = (
            self.magnitude_weight,
            self.si_sdr_weight,
            self.perceptual_weight,
            self.stoi_weight,
            self.envelope_weight,
        )
        if not (any(weights) or has_mel_term or has_phase_term):
            raise UserError("Every term of the loss has weight 0. Raise magnitude_weight.")
