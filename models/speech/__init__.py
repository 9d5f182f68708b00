"""Speech enhancement by spectral masking."""

from newbob.models.speech.band_net import BandNet
from newbob.models.speech.base import SpeechModel
from newbob.models.speech.estimate import Estimate
from newbob.models.speech.log_bias_nets import DualNet, LogBiasNet
from newbob.models.speech.mask_net import MaskNet
from newbob.models.speech.phase_net import PhaseNet
from newbob.models.speech.settings import SpeechParams
from newbob.models.speech.spectrum import Spectrum

__all__ = [
    "BandNet",
    "DualNet",
    "Estimate",
    "LogBiasNet",
    "MaskNet",
    "PhaseNet",
    "SpeechModel",
    "SpeechParams",
    "Spectrum",
]
