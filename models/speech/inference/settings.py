"""Settings of --infer for speech. None of them changes the trained weights."""

from dataclasses import dataclass
from typing import Literal

from newbob.utils.errors import UserError
from newbob.utils.params import Params, setting

ScoreName = Literal["pesq", "stoi", "estoi", "sdr", "si_sdr", "segmental_snr"]


@dataclass(frozen=True, kw_only=True)
class SpeechInferenceParams(Params):
    """How recordings are cut into blocks, and what is scored, drawn and saved."""

    block_seconds: float = setting(
        20.0, "Longer recordings are enhanced in blocks of this length.", minimum=1, free=True
    )
    overlap_seconds: float = setting(
        2.0, "Neighbouring blocks share this stretch, and fade over it.", minimum=0, free=True
    )
    infer_batch_size: int = setting(
        4, "Blocks or channels that are enhanced at once.", minimum=1, maximum=1024, free=True
    )
    scores: tuple[ScoreName, ...] = setting(
        ("pesq", "stoi", "estoi", "sdr", "si_sdr", "segmental_snr"),
        "What --infer measures against clean speech.",
        free=True,
    )
    spectra_plots: int = setting(
        2,
        "Clips of each set whose noisy, mask and enhanced spectra are drawn.",
        minimum=0,
        free=True,
    )
    audio_samples: int = setting(
        2, "Clips of each set that get audio players in the report.", minimum=0, free=True
    )
    save_test_audio: bool = setting(
        False, "Write every test clip as noisy, enhanced and clean WAV files.", free=True
    )

    def check(self) -> None:
        super().check()
        if self.overlap_seconds > self.block_seconds / 2:
            raise UserError(
                f"overlap_seconds={self.overlap_seconds:g} is more than half of "
                f"block_seconds={self.block_seconds:g}. Shorten the overlap or lengthen the block."
            )
