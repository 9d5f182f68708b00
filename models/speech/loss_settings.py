"""The settings that choose a speech loss and its constants."""

from dataclasses import dataclass
from typing import Any, Literal

from newbob.utils.errors import UserError
from newbob.utils.params import Params, setting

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


def _of_loss(default: Any, meaning: str, **bounds: Any) -> Any:
    return setting(default, meaning, defines_loss=True, **bounds)


@dataclass(frozen=True, kw_only=True)
class SpeechLossParams(Params):
    """What an estimate is compared with, and how. docs/speech.md has the formulas."""

    loss: LossName = _of_loss("SPEC_MSE", "The main loss.")
    label_type: Literal["mag", "logmag"] = _of_loss("mag", "The scale of the spectra in the loss.")
    mask_type: Literal["IRM", "PSM", "fixPSM", "AcutePM", "PowFixPSM"] = _of_loss(
        "PSM", "How the label shrinks where noisy and clean phase differ; IRM for not at all."
    )
    mask_power: float = _of_loss(2.0, "PowFixPSM's exponent.", above=0, maximum=10)

    # Constants of single losses
    loss_power: float = _of_loss(2.0, "p of SPEC_MSE_FLEXIBLE_POW_C.", above=0, maximum=10)
    loss_tau: float = _of_loss(
        1e-6, "Floor of the divisors of RELATED_MSE and AUTO_RELATED_MSE5.", minimum=1e-9
    )
    loss_afd: float = _of_loss(
        100.0, "The most that AUTO_RELATED_MSE, 2 and 4 amplify an error.", minimum=1, maximum=1e9
    )
    loss_lambda: float = _of_loss(
        1.1, "Exponent of AUTO_RELATED_MSE2's error.", above=0, maximum=10
    )
    loss_a: float | None = _of_loss(
        None, "A of AUTO_RELATED_MSE3, 6, 7 and 8; None for 1, 1, 0.5 and 1.5.", above=0
    )
    loss_a2: float = _of_loss(0.5, "A2 of AUTO_RELATED_MSE7.", minimum=0)
    loss_b: float | None = _of_loss(
        None, "B of AUTO_RELATED_MSE3, 6, 7 and 8; None for 0.1, 0.05, 0.01 and 0.01.", above=0
    )
    loss_c1: float = _of_loss(1.0, "C1 of AUTO_RELATED_MSE3, 6, 7 and 8.", above=0, maximum=10)
    loss_c2: float = _of_loss(2.0, "C2 of AUTO_RELATED_MSE3, 6, 7 and 8.", above=0, maximum=10)
    loss_w: float | None = _of_loss(None, "w of AUTO_RELATED_MSE_USE_COS, which needs it.", above=0)
    compression_exponent: float = _of_loss(
        0.3, "COMPRESSED_MSE raises magnitudes to this power.", above=0, maximum=1
    )
    complex_share: float = _of_loss(
        0.0, "The share of COMPRESSED_MSE that compares complex values.", minimum=0, maximum=1
    )

    # Sums of losses
    magnitude_weight: float = _of_loss(1.0, "Weight of the main loss's first term.", minimum=0)
    mel_weight: float = _of_loss(
        1.0, "Weight of the second term of MEL_MAG_MSE and MFCC_SPEC_MSE.", minimum=0
    )
    si_sdr_weight: float = _of_loss(0.0, "Adds negative SI-SDR in dB, times this.", minimum=0)
    si_sdr_ceiling: float | None = _of_loss(
        None,
        "SI-SDR in a loss levels off at this many dB, so that easy clips do not dominate.",
        above=0,
        maximum=100,
    )
    phase_loss: PhaseLossName | None = _of_loss(None, "Adds a loss on the estimated phase.")
    phase_weight: float = _of_loss(1.0, "Weight of phase_loss.", minimum=0)
    phase_power: float = _of_loss(2.0, "Exponent of phase_loss.", above=0, maximum=10)

    def check(self) -> None:
        super().check()
        if self.loss == "AUTO_RELATED_MSE_USE_COS" and self.loss_w is None:
            raise UserError(f"loss='{self.loss}' has no default frequency. Set loss_w.")
        if self.complex_share and self.loss != "COMPRESSED_MSE":
            raise UserError("complex_share needs loss='COMPRESSED_MSE'. Set that, or set it to 0.")
        needed = {"MEL_AUTO_RELATED_MSE": "mag", "LOG_BIAS_DE": "logmag"}.get(self.loss)
        if needed and self.label_type != needed:
            raise UserError(f"loss='{self.loss}' needs label_type='{needed}'.")
        has_mel_term = self.mel_weight and self.loss in ("MEL_MAG_MSE", "MFCC_SPEC_MSE")
        has_phase_term = self.phase_weight and self.phase_loss
        if not (self.magnitude_weight or self.si_sdr_weight or has_mel_term or has_phase_term):
            raise UserError("Every term of the loss has weight 0. Raise magnitude_weight.")
